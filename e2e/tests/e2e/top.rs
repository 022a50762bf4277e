//! `sluice top`, and how it and the other commands reach an engine.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use sluice_e2e::forwarder::Forwarder;
use sluice_e2e::operator::binary;
use sluice_e2e::process::{free_addresses, output};
use sluice_e2e::world::{CREDENTIALS, connection};
use sluice_e2e::{WAREHOUSE, World, cluster};

use crate::metrics::{load, three_frontends, with_adhoc};

fn top_as(kubeconfig: &Path, world: &World, arguments: &[&str]) -> Result<String> {
    output(
        Command::new(binary())
            .args(["top", "-n", &world.name, "--kubeconfig"])
            .arg(kubeconfig)
            .args(arguments),
    )
}

fn top(world: &World, arguments: &[&str]) -> Result<String> {
    top_as(&world.control_plane.kubeconfig, world, arguments)
}

fn sample(world: &World) -> Value {
    serde_json::from_str(&top(world, &["-o", "json"]).unwrap()).unwrap()
}

#[track_caller]
fn assert_fails(outcome: Result<String>, words: &str) {
    let error = format!("{:#}", outcome.unwrap_err());
    assert!(error.contains(words), "{error}");
}

fn set_endpoint(world: &World, endpoint: &str) {
    world.apply(
        WAREHOUSE,
        &format!("endpoint: {{{endpoint}}}, credentialsSecretRef: {{name: {CREDENTIALS}}}"),
    );
}

#[test]
fn one_sample_is_printed_as_text_or_json_with_no_operator() {
    let mut world = with_adhoc(World::start());
    world.crash_operator();
    let _queries = world.engine.hold_slots::<2>("ann", "adhoc");

    let text = top(&world, &["--once"]).unwrap();
    assert!(
        text.contains("adhoc   ██████████ 1/1  █████░░░░░ 1/2"),
        "{text}"
    );
    assert!(
        text.lines()
            .any(|line| line.contains("adhoc  ann") && line.contains("SELECT sleep(120)")),
        "{text}"
    );

    let sample = sample(&world);
    let [adhoc, normal] = [0, 1].map(|at| &sample["groups"][at]);
    assert_eq!(
        json!([
            adhoc["name"],
            adhoc["running"],
            adhoc["waiting"],
            adhoc["slots"]
        ]),
        json!(["adhoc", 1, 1, 1])
    );
    assert_eq!(
        json!([normal["running"], normal["slots"], sample["partial"]]),
        json!([0, null, false])
    );
    assert_eq!(sample["queries"].as_array().unwrap().len(), 2);
}

#[test]
fn the_cluster_is_found_or_the_error_says_what_to_give() {
    let world = World::idle();
    assert_fails(
        top(&world, &[]),
        "has no EngineCluster; choose another namespace with -n",
    );
    let [closed] = free_addresses().unwrap();
    set_endpoint(&world, &format!("host: 127.0.0.1, port: {}", closed.port()));
    assert_fails(
        top(&world, &[]),
        "names no Service; give a frontend's address with --endpoint",
    );
    assert!(
        top(&world, &["--endpoint", &world.engine.address])
            .unwrap()
            .contains("normal")
    );
    assert_fails(top(&world, &["--endpoint", "127.0.0.1"]), "use HOST:PORT");

    world.apply(cluster("lake"), &connection(&world.engine));
    assert_fails(
        top(&world, &[]),
        "choose one of lake, warehouse with --cluster",
    );
    assert_fails(
        top(&world, &["--cluster", "pond"]),
        "has no EngineCluster pond",
    );
    assert_fails(top(&world, &["--context", "elsewhere"]), "elsewhere");
    assert!(
        top(&world, &["--cluster", "lake", "--context", "sandbox"])
            .unwrap()
            .contains("/lake  1/1 frontends")
    );
    world.delete_secret(CREDENTIALS);
    assert_fails(
        top(&world, &["--cluster", "lake"]),
        "Secret warehouse-credentials does not exist",
    );
}

#[test]
fn a_service_and_each_frontend_behind_it_are_reached_by_port_forwarding() {
    let Some(mut world) = three_frontends() else {
        return;
    };
    world.crash_operator();
    let _queries = load(&world, &[0, 1, 2, 2]);
    let kubelet = Forwarder::start().unwrap();
    let simulator = world.engine.simulator();
    set_endpoint(&world, "host: fe");
    assert_fails(top(&world, &[]), "names no Service");
    let create = |kind: &str, name: &str, spec: Value, status: Value| {
        let metadata = json!({"name": name, "labels": {"app": "fe"}});
        world.create_object(
            &json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}),
        );
        let status = json!({"status": status}).to_string();
        world.kubectl(&[
            "patch",
            kind,
            name,
            "--subresource=status",
            "--type=merge",
            "--patch",
            &status,
        ]);
    };
    let service =
        json!({"selector": {"app": "fe"}, "ports": [{"port": 9030, "targetPort": "query"}]});
    create("Service", "fe", service, json!({}));
    assert_fails(top(&world, &[]), "the Service has no ready pod");

    let node = json!({
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.address.port()}},
    });
    create("Node", &world.name, json!({}), node);
    let container = json!({
        "name": "fe",
        "image": "fe",
        "ports": [{"name": "query", "containerPort": simulator.port()}],
    });
    let pod = json!({"nodeName": world.name, "containers": [container]});
    create("Pod", "a-starting", pod.clone(), json!({}));
    let ready = json!([{"type": "Ready", "status": "True"}]);
    create(
        "Pod",
        "fe-0",
        pod,
        json!({"podIP": "127.0.0.1", "conditions": ready}),
    );

    let sample = sample(&world);
    let adhoc = &sample["groups"][0];
    assert_eq!(
        json!([
            adhoc["running"],
            adhoc["waiting"],
            adhoc["slots"],
            sample["partial"]
        ]),
        json!([3, 1, 3, false])
    );
    for frontend in 0..3 {
        let request = format!(
            "/portForward/{}/fe-0?port={}",
            world.name,
            simulator.address(frontend).port()
        );
        assert!(
            kubelet.requests.lock().unwrap().contains(&request),
            "{request} is not in {:?}",
            kubelet.requests
        );
    }
}

#[test]
fn only_the_beginning_of_a_long_query_is_kept() {
    let Some(world) = three_frontends() else {
        return;
    };
    let ann = world.engine.sign_in("ann");
    let long = format!(
        "SELECT sleep(120) FROM numbers('number'='1') /* {} */",
        "é".repeat(500_000)
    );
    // The query ends with the simulator.
    std::thread::spawn(move || ann.query(&long));
    let text = sluice_e2e::eventually(|| {
        let sample = sample(&world);
        let queries = sample["queries"].as_array().into_iter().flatten();
        let mut texts = queries.filter_map(|query| query["sql"].as_str());
        let text = texts.find(|text| text.starts_with("SELECT sleep"));
        anyhow::Context::context(text.map(String::from), "the query is not listed")
    });
    assert!((4000..=4096).contains(&text.len()), "{}", text.len());
}
