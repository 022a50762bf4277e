//! Computes the patch that makes a BE container enforce CPU limits. The webhook and `sluice inject`
//! both use it.
//!
//! The patch makes the container privileged and puts `prefix.bash` before its command. For a
//! container that has been patched already, the patch is empty.

use std::path::Path;

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation};
use k8s_openapi::api::core::v1::{Container, PodSpec, Volume};
use serde_json::{Value, json};

/// The official entrypoints need Bash too, and `sh` would drop variables whose names hold a dot or
/// a dash.
const SHELL: &str = "/bin/bash";
/// The `$0` of the prefix, which shows that a command has been patched.
const MARKER: &str = "sluice";

/// The file in which the prefix sets the BE's cgroup path.
const CUSTOM_CONFIG: &str = "/opt/apache-doris/be/conf/be_custom.conf";

/// Why a container cannot be patched.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The image's entrypoint is not in the pod, so there is nothing to put the prefix before.
    #[error(
        "container {0} has no command, and Sluice cannot see the image's entrypoint: set `command` \
         to it, which for the apache/doris images is [bash, entry_point.sh]"
    )]
    NoCommand(String),
    #[error("container {container} cannot be a privileged root process: remove `{setting}`")]
    Confined { container: String, setting: String },
}

/// The patch for the container at `index` of a pod spec, which is at the path `location` in its
/// document.
pub fn patch(spec: &PodSpec, index: usize, location: &[&str]) -> Result<Patch, Refusal> {
    let container = &spec.containers[index];
    let command = prefixed(original_command(spec, container)?);
    let index = index.to_string();
    let set = |field: &[&str], value: Value| {
        let path = PointerBuf::from_tokens([location, &["containers", &index], field].concat());
        PatchOperation::Add(AddOperation { path, value })
    };
    let mut operations = Vec::new();
    if container.command.as_ref() != Some(&command) {
        operations.push(set(&["command"], json!(command)));
    }
    match &container.security_context {
        None => operations.push(set(&["securityContext"], json!({"privileged": true}))),
        Some(context) if context.privileged == Some(true) => {}
        Some(_) => operations.push(set(&["securityContext", "privileged"], json!(true))),
    }
    Ok(Patch(operations))
}

/// Whether the pod's spec shows that the prefix will be unable to set the BE's cgroup path. That is
/// no reason to refuse the container, since its configuration may set the path already.
pub fn has_read_only_config(spec: &PodSpec, container: &Container) -> bool {
    let mounts = container.volume_mounts.iter().flatten();
    let innermost_mount = mounts
        .filter(|mount| Path::new(CUSTOM_CONFIG).starts_with(&mount.mount_path))
        .max_by_key(|mount| mount.mount_path.len());
    let Some(mount) = innermost_mount else {
        let context = container.security_context.as_ref();
        return context.is_some_and(|context| context.read_only_root_filesystem == Some(true));
    };
    let mut volumes = spec.volumes.iter().flatten();
    mount.read_only == Some(true)
        || volumes.any(|volume| volume.name == mount.name && is_always_read_only(volume))
}

fn is_always_read_only(volume: &Volume) -> bool {
    volume.config_map.is_some() || volume.secret.is_some() || volume.projected.is_some()
}

/// Whether the command starts with the prefix of any release of Sluice.
pub fn has_prefix(container: &Container) -> bool {
    let command = container.command.as_deref().unwrap_or_default();
    after_prefix(command).is_some()
}

/// The container's command without the prefix, or the reason why it cannot get the prefix.
pub fn original_command<'a>(
    spec: &PodSpec,
    container: &'a Container,
) -> Result<&'a [String], Refusal> {
    if let Some(setting) = confining_setting(spec, container) {
        return Err(Refusal::Confined {
            container: container.name.clone(),
            setting,
        });
    }
    let command = container.command.as_deref().unwrap_or_default();
    match after_prefix(command).unwrap_or(command) {
        [] => Err(Refusal::NoCommand(container.name.clone())),
        own => Ok(own),
    }
}

/// The setting, if there is one, that stops the container from running as a privileged root
/// process.
fn confining_setting(spec: &PodSpec, container: &Container) -> Option<String> {
    let pod = spec.security_context.clone().unwrap_or_default();
    let container = container.security_context.clone().unwrap_or_default();
    if container.run_as_non_root.or(pod.run_as_non_root) == Some(true) {
        return Some("runAsNonRoot: true".into());
    }
    if let Some(user @ 1..) = container.run_as_user.or(pod.run_as_user) {
        return Some(format!("runAsUser: {user}"));
    }
    if container.allow_privilege_escalation == Some(false) {
        return Some("allowPrivilegeEscalation: false".into());
    }
    if spec.host_users == Some(false) {
        return Some("hostUsers: false".into());
    }
    None
}

fn after_prefix(command: &[String]) -> Option<&[String]> {
    match command {
        [shell, flag, _, mark, own @ ..] if shell == SHELL && flag == "-c" && mark == MARKER => {
            Some(own)
        }
        _ => None,
    }
}

fn prefixed(original: &[String]) -> Vec<String> {
    let code = include_str!("prefix.bash")
        .split_inclusive('\n')
        .filter(|line| !line.trim_start().starts_with('#'));
    // The kubelet expands `$(NAME)` in a command, and reads `$$` as one `$`.
    let script = code.collect::<String>().replace('$', "$$");
    let mut command = vec![SHELL.into(), "-c".into(), script, MARKER.into()];
    command.extend_from_slice(original);
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mutated(mut spec: Value) -> Result<Value, Refusal> {
        let patch = patch(&serde_json::from_value(spec.clone()).unwrap(), 1, &[])?;
        json_patch::patch(&mut spec, &patch).unwrap();
        Ok(spec)
    }

    fn pod(mut be: Value) -> Value {
        be["name"] = "be".into();
        json!({"containers": [{"name": "sidecar", "command": ["tail"]}, be]})
    }

    #[test]
    fn only_the_command_and_the_privilege_of_the_one_container_change() {
        let be = json!({"command": ["start", "$(A)"], "args": ["b c"], "securityContext": {"runAsGroup": 7, "new": 1}});
        let mut after = mutated(pod(be.clone())).unwrap();
        let changed = &mut after["containers"][1];
        assert_eq!(
            changed["securityContext"]
                .as_object_mut()
                .unwrap()
                .remove("privileged"),
            Some(json!(true))
        );
        changed["command"].as_array_mut().unwrap().drain(..4);
        assert_eq!(after, pod(be));
    }

    #[test]
    fn a_second_patch_is_empty() {
        let once =
            serde_json::from_value(mutated(pod(json!({"command": ["start"]}))).unwrap()).unwrap();
        assert_eq!(patch(&once, 1, &[]), Ok(Patch(vec![])));
        assert_eq!(
            once.containers.iter().map(has_prefix).collect::<Vec<_>>(),
            [false, true]
        );
    }

    #[test]
    fn the_prefix_of_another_release_is_replaced() {
        let older = pod(json!({"command": [SHELL, "-c", "exec \"$@\"", MARKER, "start"]}));
        assert_eq!(mutated(older), mutated(pod(json!({"command": ["start"]}))));
    }

    #[test]
    fn a_container_without_a_command_is_refused() {
        for be in [json!({"args": ["fe"]}), json!({"command": []})] {
            assert_eq!(mutated(pod(be)), Err(Refusal::NoCommand("be".into())));
        }
    }

    #[test]
    fn a_setting_against_root_is_named_unless_the_container_overrides_it() {
        let cases = [
            (
                json!({}),
                json!({"runAsNonRoot": true}),
                Some("runAsNonRoot: true"),
            ),
            (
                json!({"runAsNonRoot": true}),
                json!({}),
                Some("runAsNonRoot: true"),
            ),
            (
                json!({"runAsUser": 1000}),
                json!({}),
                Some("runAsUser: 1000"),
            ),
            (
                json!({}),
                json!({"allowPrivilegeEscalation": false}),
                Some("allowPrivilegeEscalation: false"),
            ),
            (
                json!({"runAsNonRoot": true, "runAsUser": 1000}),
                json!({"runAsNonRoot": false, "runAsUser": 0}),
                None,
            ),
        ];
        for (of_pod, of_container, setting) in cases {
            let mut spec = pod(json!({"command": ["start"], "securityContext": of_container}));
            spec["securityContext"] = of_pod;
            let refusal = setting.map(|setting| Refusal::Confined {
                container: "be".into(),
                setting: setting.into(),
            });
            assert_eq!(mutated(spec).err(), refusal);
        }
    }

    #[test]
    fn a_pod_in_a_user_namespace_is_refused() {
        let mut spec = pod(json!({"command": ["start"]}));
        spec["hostUsers"] = false.into();
        assert!(
            mutated(spec)
                .unwrap_err()
                .to_string()
                .ends_with("remove `hostUsers: false`")
        );
    }

    /// Runs the prefix on a folder that looks like a container's cgroup v1 tree, with a command
    /// that configures nothing, like the image's default entrypoint. Returns what the prefix
    /// logged.
    fn run_prefix_in(folder: &Path) -> String {
        let cgroups = folder.join("cgroup");
        std::fs::create_dir_all(cgroups.join("cpu")).unwrap();
        std::fs::write(cgroups.join("cpu/cpu.cfs_quota_us"), "-1").unwrap();
        let mut command = prefixed(&["true".into()]);
        command[2] = command[2]
            .replace("$$", "$")
            .replace("/sys/fs/cgroup", "cgroup");
        assert!(command[2].starts_with("root=cgroup\n"));
        let output = std::process::Command::new(SHELL)
            .args(["-c", r#"echo $$ >cgroup/cpu/cgroup.procs; exec "$@""#, "-"])
            .args(command)
            .current_dir(folder)
            .env("DORIS_ROOT", ".")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    #[test]
    fn the_prefix_sets_the_cgroup_path_once_or_says_why_not() {
        let folder = std::env::temp_dir().join(format!("sluice-prefix-{}", std::process::id()));
        let config = folder.join("be/conf/be_custom.conf");
        let log = run_prefix_in(&folder);
        assert!(log.starts_with("sluice: cgroup ready\n"), "{log}");
        assert!(log.contains("set doris_cgroup_cpu_path = "), "{log}");

        std::fs::create_dir_all(folder.join("be/conf")).unwrap();
        std::fs::write(&config, "a = 1").unwrap();
        for _ in 0..2 {
            assert_eq!(
                run_prefix_in(&folder),
                "sluice: cgroup ready\nsluice: cgroups are v1\n"
            );
            assert_eq!(
                std::fs::read_to_string(&config).unwrap(),
                "a = 1\ndoris_cgroup_cpu_path = cgroup/cpu/doris\n"
            );
        }
        std::fs::remove_dir_all(folder).unwrap();
    }

    /// With no program on the `PATH` the prefix can change nothing, so it leaves this machine's
    /// cgroups alone.
    #[test]
    #[cfg(target_os = "linux")]
    fn the_command_runs_as_given_when_no_cgroup_can_be_prepared() {
        let own = [
            SHELL,
            "-c",
            r#"printf '%s|' $ENABLE_WORKLOAD_GROUP "$@"; exit 7"#,
            "-",
            "a b",
            "",
            "'*\"",
        ];
        let mut command = prefixed(&own.map(String::from));
        command[2] = command[2].replace("$$", "$");
        let environment = [("PATH", "/nonexistent"), ("ENABLE_WORKLOAD_GROUP", "true")];
        let output = std::process::Command::new(&command[0])
            .args(&command[1..])
            .envs(environment)
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "false|a b||'*\"|");
        assert_eq!(output.status.code(), Some(7));
        assert!(
            output.stderr.starts_with(b"sluice: cgroup failed: "),
            "{output:?}"
        );
    }
}
