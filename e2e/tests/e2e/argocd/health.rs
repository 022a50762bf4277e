//! The health checks in Lua 5.1, with Argo CD's few libraries, on statuses that the operator wrote.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sluice_e2e::namespace::Namespace;
use sluice_e2e::object::Kind;
use sluice_e2e::process::{Scratch, output};
use sluice_e2e::sandbox::Sandbox;
use sluice_e2e::tools::LUA;
use sluice_e2e::{
    Object, WAREHOUSE, World, eventually, group, policy, repository, routing, rule, schedule,
    tenant,
};

use crate::CANCEL_SLOW;

const UNSEEN: &str = "Waiting for Sluice to see this spec";

/// The value as a Lua expression.
fn lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".into(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => format!(
            "'{}'",
            text.bytes()
                .map(|byte| format!("\\{byte}"))
                .collect::<String>()
        ),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(map) => table(
            map.iter()
                .map(|(key, value)| format!("[{}]={}", lua(&json!(key)), lua(value)))
                .collect(),
        ),
    }
}

/// The status and the message of each object.
fn judge(script: &str, objects: &[Object]) -> Result<Vec<[String; 2]>> {
    let files = Scratch::new()?;
    let objects = format!(
        "return {}",
        lua(&objects.iter().map(|object| object.0.clone()).collect())
    );
    let mut lua = LUA.command()?;
    lua.arg(repository("e2e/tests/e2e/argocd/restricted.lua"));
    let printed = output(lua.args([
        files.write("health.lua", script)?,
        files.write("objects.lua", objects)?,
    ]))?;
    let words: Vec<_> = printed.split_terminator('\0').map(String::from).collect();
    Ok(words.as_chunks().0.to_vec())
}

/// Takes a resource of each kind through waiting, Ready and Stalled.
fn go_through_every_state(world: &World) {
    let resources = [
        (tenant("x"), format!("namespaces: [{}-team]", world.name)),
        (group("x"), String::new()),
        (rule("x"), "partitionNum: 2".into()),
        (policy("x"), format!("groupRef: {{name: x}}, {CANCEL_SLOW}")),
        (routing("x"), "user: ann, defaultGroupRef: {name: x}".into()),
        (
            schedule("x"),
            "rules: [{ruleRef: {name: x}, enabled: false}]".into(),
        ),
    ];
    world.engine.add_user("ann");
    world.engine.proxy.cut();
    world.reports(WAREHOUSE, "ClusterUnreachable", &[]);
    for (id, spec) in &resources {
        world.apply(*id, spec);
        world.reports(*id, "ClusterUnreachable", &[]);
    }
    world.engine.proxy.heal();
    world.all_ready();
    for (id, spec) in &resources {
        let edit = if id.kind == Kind::TENANT {
            "users: [bob]"
        } else {
            "deletionPolicy: Retain"
        };
        world.install(*id, &format!("{edit}, {spec}"));
    }
    world.connect("drainTimeout: 1m");
    for id in resources.iter().map(|(id, _)| *id).chain([WAREHOUSE]) {
        world.annotate(id, "sluice.dev/pause-until", "\"tomorrow\"");
        world.reports(id, "InvalidSpec", &["tomorrow"]);
    }
}

#[test]
fn waiting_is_progressing_and_only_stalled_is_degraded() {
    let world = World::start();
    go_through_every_state(&world);
    let settings: Value =
        serde_saphyr::from_str(&world.kubectl(&["kustomize", "config/argocd"])).unwrap();
    for kind in Kind::ALL {
        let versions = eventually(|| {
            let mut versions = world.history.versions();
            versions.retain(|version| version["kind"] == kind.name);
            ensure!(
                versions.iter().any(|version| version.is("Stalled")),
                "the watch lags"
            );
            Ok(versions)
        });
        let script =
            &settings["data"][format!("resource.customizations.health.sluice.dev_{}", kind.name)];
        let verdicts = judge(script.as_str().unwrap(), &versions).unwrap();
        assert_eq!(verdicts.len(), versions.len());
        let mut seen = BTreeSet::new();
        for (version, [status, message]) in versions.iter().zip(&verdicts) {
            let expected = match version.reason() {
                _ if !version.is_observed() => ["Progressing", UNSEEN],
                "Applied" => ["Healthy", "Applied"],
                "InvalidSpec" => ["Degraded", &version.summary()],
                _ => ["Progressing", &version.summary()],
            };
            assert!(
                status == expected[0] && message.starts_with(expected[1]),
                "{status}, {message}: {}",
                version.0
            );
            seen.insert((status.as_str(), version.is("Ready")));
        }
        // The last is an edit that the operator has yet to see.
        let states = [
            ("Healthy", true),
            ("Degraded", false),
            ("Progressing", false),
            ("Progressing", true),
        ];
        assert_eq!(seen, states.into(), "{}", kind.name);
    }
}

#[test]
fn a_script_has_no_more_libraries_than_in_argo_cd() {
    let judge = |message: &str| {
        judge(
            &format!("return {{status = 'Healthy', message = {message}}}"),
            &[Object(json!({}))],
        )
    };
    assert_eq!(
        judge("table.concat({'a', 'b'})").unwrap(),
        [["Healthy", "ab"]]
    );
    for message in ["string.upper('a')", "('a'):upper()", "math.abs(1)"] {
        assert!(
            judge(message)
                .unwrap_err()
                .to_string()
                .contains("attempt to index"),
            "{message}"
        );
    }
}

#[test]
fn installing_the_checks_keeps_the_other_settings() {
    let namespace = Namespace::create(&Sandbox::shared().control_plane, "argocd");
    let labels = json!({"app.kubernetes.io/part-of": "argocd"});
    let data = json!({"admin.enabled": "false"});
    let metadata = json!({"name": "argocd-cm", "labels": labels});
    namespace.apply_text(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
            .to_string(),
    );
    let patch = namespace.kubectl(&["kustomize", "config/argocd"]);
    let stored = namespace.kubectl(&[
        "patch",
        "configmap",
        "argocd-cm",
        "--patch",
        &patch,
        "--output=json",
    ]);
    let stored: Value = serde_json::from_str(&stored).unwrap();
    assert_eq!(stored["metadata"]["labels"], labels);
    assert_eq!(stored["data"]["admin.enabled"], data["admin.enabled"]);
    assert_eq!(
        stored["data"].as_object().unwrap().len(),
        1 + Kind::ALL.len()
    );
}
