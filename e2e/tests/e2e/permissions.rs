//! What the chart's roles allow, by the API server's own verdict.

use anyhow::ensure;
use serde_json::{Value, json};
use sluice_e2e::engine::{Engine, PASSWORD};
use sluice_e2e::namespace::Namespace;
use sluice_e2e::operator::Operator;
use sluice_e2e::process::output;
use sluice_e2e::sandbox::{Sandbox, install_chart};
use sluice_e2e::tools::HELM_4;
use sluice_e2e::world::{ACCOUNT, CREDENTIALS, connection};
use sluice_e2e::{WAREHOUSE, eventually, group};

use crate::chart::render;

pub fn may(namespace: &Namespace, user: &str, request: &str) -> bool {
    output(
        namespace
            .kubectl_command()
            .args(["auth", "can-i", "--as", user])
            .args(request.split(' ')),
    )
    .is_ok()
}

#[track_caller]
fn assert_rights(namespace: &Namespace, user: &str, allowed: &[&str], refused: &[&str]) {
    for request in allowed {
        eventually(|| {
            ensure!(may(namespace, user, request), "{user} may not {request}");
            Ok(())
        });
    }
    for request in refused {
        assert!(!may(namespace, user, request), "{user} may {request}");
    }
}

#[test]
fn with_watched_namespaces_only_sluices_kinds_are_granted_cluster_wide() {
    let objects = render(
        HELM_4,
        &["--set=watchNamespaces={a},backends.namespaces={a},backends.certManager=true"],
    );
    // The roles for people are ClusterRoles too, but the chart binds them to nobody.
    let is_bound = |role: &Value| {
        objects.iter().any(|binding| {
            binding["kind"] == "ClusterRoleBinding"
                && binding["roleRef"]["name"] == role["metadata"]["name"]
        })
    };
    let roles = objects
        .iter()
        .filter(|object| object["kind"] == "ClusterRole" && is_bound(object));
    let groups: Vec<_> = roles
        .flat_map(|role| role["rules"].as_array().unwrap())
        .map(|rule| &rule["apiGroups"])
        .collect();
    assert!(
        !groups.is_empty() && groups.iter().all(|list| **list == json!(["sluice.dev"])),
        "{groups:?}"
    );
}

#[test]
fn a_watched_namespace_can_be_deleted_although_its_role_goes_first() {
    let control_plane = &Sandbox::shared().control_plane;
    let engine = Engine::fresh().unwrap();
    let [home, watched] = ["narrow", "watched"].map(|name| Namespace::create(control_plane, name));
    let kubeconfig = install_chart(
        control_plane,
        "narrow",
        &["--set=crds.install=false,watchNamespaces={watched}"],
    );
    let account = "system:serviceaccount:narrow:sluice";
    assert_rights(
        &home,
        account,
        &["update leases/sluice"],
        &["update leases/other", "get secrets"],
    );
    assert_rights(
        &watched,
        account,
        &["watch secrets"],
        &[
            "create secrets",
            "delete workloadgroups",
            "list pods",
            "get configmaps",
        ],
    );

    let operator = Operator::spawn(
        &kubeconfig.unwrap(),
        &["--watch-namespaces=watched"],
        "info",
    )
    .unwrap();
    operator.wait_until_ready();
    engine.add_administrator(ACCOUNT);
    watched.set_secret(
        CREDENTIALS,
        &[("username", ACCOUNT), ("password", PASSWORD)],
    );
    watched.apply(
        WAREHOUSE,
        &format!("{}, resyncInterval: 1s", connection(&engine)),
    );
    watched.install(group("adhoc"), "maxConcurrency: 1");
    engine.sql("ALTER WORKLOAD GROUP adhoc PROPERTIES ('max_concurrency'='9')");
    watched.event(group("adhoc"), "DriftRepaired", &[]);

    watched.kubectl(&["delete", "rolebindings,secrets", "--all"]);
    watched.kubectl(&["delete", "namespace", "watched", "--timeout=120s"]);
    assert_eq!(engine.group("adhoc"), None);
}

#[test]
fn people_view_edit_or_administer() {
    let namespace = Namespace::create(&Sandbox::shared().control_plane, "people");
    for (role, allowed, refused) in [
        ("view", "list engineclusters", "patch workloadgroups"),
        ("edit", "delete accountroutings", "patch engineclusters"),
        (
            "admin",
            "patch engineclusters",
            "patch workloadgroups --subresource=status",
        ),
    ] {
        let cluster_role = format!("--clusterrole=sluice.sluice-system.{role}");
        namespace.kubectl(&["create", "rolebinding", role, &cluster_role, "--user", role]);
        assert_rights(&namespace, role, &[allowed], &[refused]);
    }
}
