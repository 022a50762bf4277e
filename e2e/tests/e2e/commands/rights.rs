//! A command that lacks a Kubernetes permission says which one, in a sentence with the remedy.

use std::path::PathBuf;

use anyhow::ensure;
use serde_json::{Value, json};
use sluice_e2e::WAREHOUSE;
use sluice_e2e::control_plane::ControlPlane;
use sluice_e2e::namespace::Namespace;
use sluice_e2e::operator::Operator;
use sluice_e2e::process::Scratch;
use sluice_e2e::sandbox::Sandbox;
use sluice_e2e::wait::eventually;
use sluice_e2e::world::World;

fn edited_kubeconfig(
    control_plane: &ControlPlane,
    files: &Scratch,
    edit: fn(&mut Value),
) -> PathBuf {
    let text = std::fs::read_to_string(&control_plane.kubeconfig).unwrap();
    let mut kubeconfig: Value = serde_saphyr::from_str(&text).unwrap();
    edit(&mut kubeconfig);
    files.write("kubeconfig", kubeconfig.to_string()).unwrap()
}

/// The user `analyst` has no permissions until a test grants them.
fn act_as_analyst(kubeconfig: &mut Value) {
    kubeconfig["users"][0]["user"]["as"] = "analyst".into();
}

#[test]
fn an_unknown_token_is_explained() {
    let namespace = Namespace::create(&Sandbox::shared().control_plane, "token");
    let files = Scratch::new().unwrap();
    let kubeconfig = edited_kubeconfig(namespace.control_plane, &files, |kubeconfig| {
        kubeconfig["users"][0]["user"] = json!({"token": "expired"});
    });
    namespace
        .sluice(
            &["import", "--kubeconfig", kubeconfig.to_str().unwrap()],
            "",
        )
        .says(1, &["does not accept the credentials; log in"]);
}

#[test]
fn the_operator_logs_a_missing_permission_in_words() {
    let files = Scratch::new().unwrap();
    let kubeconfig = edited_kubeconfig(&Sandbox::shared().control_plane, &files, act_as_analyst);
    for (flag, permission) in [
        ("--leader-elect=true", "leases"),
        ("--leader-elect=false", "workloadgroups"),
    ] {
        let operator = Operator::spawn(&kubeconfig, &[flag], "info").unwrap();
        eventually(|| {
            let log = operator.log();
            ensure!(
                log.contains(permission) && log.contains("ask the cluster's administrator"),
                "{log}"
            );
            Ok(())
        });
        assert!(!operator.log().contains("Status {"), "{}", operator.log());
    }
}

#[test]
fn each_missing_permission_is_named_with_the_remedy() {
    let mut world = World::start();
    world.crash_operator();
    let files = Scratch::new().unwrap();
    let kubeconfig = edited_kubeconfig(world.control_plane, &files, act_as_analyst);
    let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());

    let grant = |role: &str, verbs: &str, resources: &str| {
        let rule = [format!("--verb={verbs}"), format!("--resource={resources}")];
        world.kubectl(&["create", "role", role, &rule[0], &rule[1]]);
        world.kubectl(&[
            "create",
            "rolebinding",
            role,
            "--role",
            role,
            "--user=analyst",
        ]);
    };
    let assert_refused = |command: &[&str], permission: &str| {
        let ran = world
            .sluice(&[command, &[&kubeconfig]].concat(), "")
            .says(1, &[permission, "ask the cluster's administrator"]);
        let output = ran.stdout + &ran.stderr;
        assert_eq!(output.matches(permission).count(), 1, "{output}");
        assert!(!output.contains('{'), "{output}");
    };
    let engine_commands: [&[&str]; 4] = [
        &["top"],
        &["import"],
        &["explain", "--user=ann"],
        &["plan", "-f", "-", "--cluster", WAREHOUSE.name],
    ];
    let release = ["release", "--yes"];

    for command in engine_commands {
        assert_refused(command, "cannot list resource");
    }
    assert_refused(&release, "cannot list resource");

    let kinds = "engineclusters,workloadgroups.sluice.dev,workloadpolicies,sqlblockrules,\
                 accountroutings,workloadschedules,enginetenants";
    grant("resources", "get,list", kinds);
    for command in engine_commands {
        assert_refused(command, r#"cannot get resource "secrets""#);
    }
    assert_refused(&release, "cannot patch resource");

    // A Service's name does not resolve outside the cluster, so the command needs a tunnel.
    grant("secrets", "get", "secrets");
    world.patch(WAREHOUSE, "spec: {endpoint: {host: fe, port: 9030}}");
    assert_refused(&["top"], r#"cannot get resource "services""#);
    world.kubectl(&["create", "service", "clusterip", "fe", "--tcp=9030"]);
    grant("services", "get", "services");
    assert_refused(&["top"], r#"cannot list resource "pods""#);
    world.kubectl(&["run", "fe-0", "--image=fe", "--labels=app=fe"]);
    let ready = r#"--patch={"status": {"conditions": [{"type": "Ready", "status": "True"}]}}"#;
    world.kubectl(&["patch", "pod", "fe-0", "--subresource=status", ready]);
    grant("pods", "list", "pods");
    assert_refused(&["top"], "pods/portforward");
}
