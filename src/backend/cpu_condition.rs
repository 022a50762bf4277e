//! Decides whether CPU settings hold on a BE pod, and what the user should do if they do not.

use std::net::SocketAddr;

use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;

use super::mutation::{has_prefix, original_command};
use super::probe::{Cgroups, PATH_SETTING, Startup};
use super::selection::Selection;
use crate::api::{BackendStatus, CpuReason, CpuReason::*};
use crate::kubernetes_error::describe;

/// Where `prefix.bash` prepares the cgroup.
const CGROUP_PATH: &str = "/sys/fs/cgroup/cpu/doris";
/// The name that apache/doris-operator gives to the BE's HTTP port.
const HTTP_PORT_NAME: &str = "webserver-port";
const DEFAULT_HTTP_PORT: u16 = 8040;
/// The chart's webhook sees only the namespaces that have this label.
pub const PRIVILEGED: (&str, &str) = ("pod-security.kubernetes.io/enforce", "privileged");

/// The reason and the message of a `CpuEnforced` condition.
#[derive(Clone, Debug, PartialEq)]
pub struct CpuCondition {
    pub reason: CpuReason,
    pub message: String,
}

/// A patched BE container that is running, and so can be probed.
#[derive(Debug, PartialEq)]
pub struct RunningBackend<'a> {
    pub name: &'a str,
    pub id: &'a str,
    pub http: SocketAddr,
}

impl CpuCondition {
    pub fn new(reason: CpuReason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }

    /// The `status` of the condition.
    pub fn status(&self) -> &'static str {
        match self.reason.enforcing() {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        }
    }

    pub fn backends_not_set(cluster: &str) -> Self {
        let message = format!(
            "CPU settings do nothing unless each BE has a cgroup: set spec.backends on EngineCluster {cluster}"
        );
        Self::new(BackendsNotSet, message)
    }

    pub(super) fn namespace_not_listed(namespace: &str) -> Self {
        let message = format!(
            "Sluice may not change or see pods in namespace {namespace}: ask whoever installed \
             Sluice to add it to the chart's backends.namespaces"
        );
        Self::new(NamespaceNotAllowed, message)
    }

    pub(super) fn namespace_not_privileged(namespace: &str) -> Self {
        let (label, value) = PRIVILEGED;
        let message = format!(
            "namespace {namespace} is not labelled for privileged pods: run \
             `kubectl label --overwrite namespace {namespace} {label}={value}`"
        );
        Self::new(NamespaceNotAllowed, message)
    }

    /// The condition for all pods together, which is that of the worst one. `None` if there are
    /// none.
    pub(super) fn overall(backends: &[BackendStatus]) -> Option<Self> {
        let worst = backends.iter().min_by_key(|backend| backend.reason)?;
        let affected = backends
            .iter()
            .filter(|backend| backend.reason != Enforcing)
            .count();
        if affected == 0 {
            return Some(Self::new(Enforcing, "every BE enforces CPU settings"));
        }
        let mut message = format!("pod {}: {}", worst.pod, worst.message);
        if affected > 1 {
            message += &format!(" (and {} more in the EngineCluster's status)", affected - 1);
        }
        Some(Self::new(worst.reason, message))
    }
}

/// Returns the container to probe, or a condition if the pod's spec and status already give one.
pub fn find_running_backend<'a>(
    pod: &'a Pod,
    selection: &Selection,
    is_namespace_privileged: bool,
) -> Result<RunningBackend<'a>, CpuCondition> {
    let no_container = || {
        let names = selection.containers.join(" or ");
        let message = format!("it has no container {names}: correct spec.backends");
        CpuCondition::new(ContainerUnsuitable, message)
    };
    let spec = pod.spec.as_ref().ok_or_else(no_container)?;
    let index = selection.container_index(spec).ok_or_else(no_container)?;
    let container = &spec.containers[index];
    if has_prefix(container) {
        return running_backend(pod, container).ok_or_else(not_started);
    }
    if let Err(refusal) = original_command(spec, container) {
        return Err(CpuCondition::new(ContainerUnsuitable, refusal.to_string()));
    }
    if !is_namespace_privileged {
        let namespace = pod.namespace().unwrap_or_default();
        return Err(CpuCondition::namespace_not_privileged(&namespace));
    }
    let message = format!(
        "it was created without Sluice's webhook: {}",
        how_to_restart(pod)
    );
    Err(CpuCondition::new(RestartNeeded, message))
}

/// Returns `None` if the cgroup is ready, in which case the BE's cgroup path decides.
pub fn from_startup(pod: &Pod, startup: anyhow::Result<Startup>) -> Option<CpuCondition> {
    let restart = how_to_restart(pod);
    let (reason, message) = match startup {
        Ok(Startup::Ready) => return None,
        Ok(Startup::Pending) => return Some(not_started()),
        Ok(Startup::Lost) => (
            Unverified,
            format!(
                "its log has been rotated, so Sluice cannot see how it started: to find out, {restart}"
            ),
        ),
        Ok(Startup::NoCpuController) => (
            NoCpuController,
            format!(
                "it has no cpu controller under /sys/fs/cgroup: check the node and the pod's mounts, then {restart}"
            ),
        ),
        Ok(Startup::Failed(cause)) => (
            CgroupFailed,
            format!("its cgroup could not be prepared ({cause:.200}): fix that, then {restart}"),
        ),
        Err(error) => (
            Unverified,
            format!("cannot read its log: {}", describe(&*error)),
        ),
    };
    Some(CpuCondition::new(reason, message))
}

pub fn from_cgroup_path(
    pod: &Pod,
    http: SocketAddr,
    path: anyhow::Result<Option<String>>,
) -> CpuCondition {
    let (reason, message) = match path {
        Ok(Some(path)) if path.trim_end_matches('/') == CGROUP_PATH => (Enforcing, String::new()),
        Ok(Some(path)) => (
            PathOverridden,
            format!(
                "its {PATH_SETTING} is \"{path:.200}\": set it to {CGROUP_PATH} in be.conf and nowhere else, then {}",
                how_to_restart(pod)
            ),
        ),
        Ok(None) => (
            ContainerUnsuitable,
            format!("its BE has no {PATH_SETTING}: use Doris 2.1 or later"),
        ),
        Err(error) => (
            NotAnswering,
            format!(
                "its cgroup is ready, but Sluice cannot read its configuration from http://{http} ({}): \
                 wait for the BE to start, or let Sluice reach that port",
                error.root_cause()
            ),
        ),
    };
    CpuCondition::new(reason, message)
}

/// For a BE that is set up rightly, but looks only for the files of cgroup v1.
pub fn of_old_backend(pod: &Pod, cgroups: Option<Cgroups>) -> CpuCondition {
    let (reason, message) = match cgroups {
        Some(Cgroups::V1) => (Enforcing, String::new()),
        Some(Cgroups::V2) => (
            ContainerUnsuitable,
            "its node has cgroup v2, which its BE cannot use: use Doris 2.1.7, 3.0.2 or later"
                .into(),
        ),
        None => (
            Unverified,
            format!(
                "its BE can use only cgroup v1, and its log does not show what the node has: to find out, {}",
                how_to_restart(pod)
            ),
        ),
    };
    CpuCondition::new(reason, message)
}

fn not_started() -> CpuCondition {
    CpuCondition::new(Starting, "its BE has not started")
}

fn how_to_restart(pod: &Pod) -> String {
    let namespace = pod.namespace().unwrap_or_default();
    let name = pod.name_any();
    format!("restart it with `kubectl delete pod --namespace {namespace} {name}`, one BE at a time")
}

fn running_backend<'a>(pod: &'a Pod, container: &'a Container) -> Option<RunningBackend<'a>> {
    let pod_status = pod.status.as_ref()?;
    let mut statuses = pod_status.container_statuses.iter().flatten();
    let status = statuses.find(|status| status.name == container.name)?;
    let is_running = status.state.as_ref()?.running.is_some();
    if !is_running {
        return None;
    }
    let ip = pod_status.pod_ip.as_ref()?.parse().ok()?;
    Some(RunningBackend {
        name: &container.name,
        id: status.container_id.as_deref()?,
        http: SocketAddr::new(ip, http_port(container)?),
    })
}

fn http_port(container: &Container) -> Option<u16> {
    let mut ports = container.ports.iter().flatten();
    match ports.find(|port| port.name.as_deref() == Some(HTTP_PORT_NAME)) {
        Some(port) => port.container_port.try_into().ok(),
        None => Some(DEFAULT_HTTP_PORT),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::Backends;
    use crate::backend::mutation::patch;

    fn selection() -> Selection {
        Selection::new(&Backends {
            container: Some("be".into()),
            ..Backends::default()
        })
        .unwrap()
    }

    fn patched_pod(ports: Value, state: Value) -> Pod {
        let mut pod = json!({
            "spec": {"containers": [{"name": "be", "command": ["start"], "ports": ports}]},
            "status": {"podIP": "fd00::7", "containerStatuses": [{"name": "be", "containerID": "c://1", "state": state}]},
        });
        let patch = patch(
            &serde_json::from_value(pod["spec"].clone()).unwrap(),
            0,
            &["spec"],
        )
        .unwrap();
        json_patch::patch(&mut pod, &patch).unwrap();
        serde_json::from_value(pod).unwrap()
    }

    #[test]
    fn a_running_backend_is_probed_on_its_named_port() {
        let ports =
            json!([{"containerPort": 9050}, {"name": "webserver-port", "containerPort": 18040}]);
        for (ports, address) in [(ports, "[fd00::7]:18040"), (json!([]), "[fd00::7]:8040")] {
            let expected = RunningBackend {
                name: "be",
                id: "c://1",
                http: address.parse().unwrap(),
            };
            assert_eq!(
                find_running_backend(
                    &patched_pod(ports, json!({"running": {}})),
                    &selection(),
                    false
                ),
                Ok(expected)
            );
        }
    }

    #[test]
    fn a_container_between_runs_is_not_probed() {
        assert_eq!(
            find_running_backend(
                &patched_pod(json!([]), json!({"waiting": {}})),
                &selection(),
                true
            ),
            Err(not_started())
        );
    }

    #[test]
    fn only_the_prepared_path_enforces() {
        let reason =
            |path| from_cgroup_path(&Pod::default(), ([127, 0, 0, 1], 8040).into(), path).reason;
        assert_eq!(reason(Ok(Some(format!("{CGROUP_PATH}/")))), Enforcing);
        assert_eq!(
            reason(Ok(Some("/sys/fs/cgroup/doris".into()))),
            PathOverridden
        );
        assert_eq!(reason(Ok(Some(String::new()))), PathOverridden);
        assert_eq!(reason(Ok(None)), ContainerUnsuitable);
        assert_eq!(reason(Err(anyhow::anyhow!("HTTP 401"))).enforcing(), None);
    }

    #[test]
    fn a_failing_pod_outweighs_an_unknown_one() {
        let backend = |pod: &str, reason| BackendStatus {
            pod: pod.into(),
            enforcing: None,
            reason,
            message: "why".into(),
            container_id: None,
        };
        let backends = [
            backend("a", Enforcing),
            backend("b", Starting),
            backend("c", RestartNeeded),
        ];
        let statuses = [0, 1, 2, 3].map(|count| {
            CpuCondition::overall(&backends[..count]).map(|condition| condition.status())
        });
        assert_eq!(
            statuses,
            [None, Some("True"), Some("Unknown"), Some("False")]
        );
        assert!(
            CpuCondition::overall(&backends)
                .unwrap()
                .message
                .starts_with("pod c: why (and 1 more")
        );
    }
}
