//! Who gets a view, and what a caller is told who gets none.

use anyhow::ensure;
use sluice_e2e::namespace::{Namespace, manifest};
use sluice_e2e::world::{ACCOUNT, CREDENTIALS};
use sluice_e2e::{WAREHOUSE, World, eventually};

use super::{Caller, answer_to, request, requests};
use crate::permissions::may;

#[test]
fn only_the_role_inspect_in_the_clusters_namespace_gives_a_view() {
    let world = World::start();
    for role in ["view", "edit", "admin"] {
        let caller = Caller::with_role(&world, role);
        caller
            .sluice(&["top"], "")
            .says(1, &["cannot read Secret", "The role `inspect`"]);
        assert!(!may(&world, &caller.name, "watch engineviews"), "{role}");
    }
    let role = ["get", "clusterrole", "sluice.sluice-system.inspect"];
    let labels = world.kubectl(&[&role[..], &["--output=jsonpath={.metadata.labels}"]].concat());
    assert!(!labels.contains("aggregate-to"), "{labels}");

    let caller = Caller::with_role(&world, "inspect");
    for refused in [
        "get secrets",
        "create pods --subresource=portforward",
        "patch workloadgroups",
        "patch engineviews --subresource=status",
    ] {
        assert!(!may(&world, &caller.name, refused), "{refused}");
    }
}

#[test]
fn a_request_in_another_namespace_does_not_reach_the_cluster() {
    let mut world = World::idle();
    world.connect("");
    let team = Namespace::create(world.control_plane, &format!("{}-team", world.name));
    world.start_operator_with(&["--leader-elect=false", "--watch-namespaces", &team.name]);
    world.ready(WAREHOUSE);
    let status = answer_to(&team, &request("from-a-team", "State"));
    assert!(status["part"].is_null(), "{status}");
    assert!(status["error"].to_string().contains("does not exist"));
}

#[test]
fn the_operator_connects_only_as_the_live_cluster_says_and_only_with_a_good_login() {
    let world = World::start();
    let caller = Caller::with_role(&world, "inspect");
    caller
        .sluice(&["top", "--endpoint", &world.engine.address], "")
        .says(1, &["--endpoint needs the engine's Secret"]);
    let port = world.engine.proxy.address.port();
    let moved = format!(
        "endpoint: {{host: localhost, port: {port}}}, credentialsSecretRef: {{name: {CREDENTIALS}}}"
    );
    let moved = manifest(WAREHOUSE, &moved).to_string();
    caller
        .sluice(&["plan", "--cluster=warehouse", "-f", "-"], &moved)
        .says(1, &["cannot read an engine by a new endpoint"]);

    world.set_secret(CREDENTIALS, &[("username", ACCOUNT), ("password", "wrong")]);
    world.reports(WAREHOUSE, "AuthenticationFailed", &[]);
    caller.sluice(&["top"], "").says(
        1,
        &["the operator cannot read the engine", "refused the login"],
    );
}

#[test]
fn with_no_operator_discovery_works_and_the_next_one_answers_what_is_open() {
    let mut world = World::start();
    world.crash_operator();
    assert!(world.kubectl(&["api-resources"]).contains("engineviews"));
    let namespace = Namespace::create(world.control_plane, &world.name);
    let caller = Caller::with_role(&namespace, "inspect");
    caller
        .sluice(&["top"], "")
        .says(1, &["the operator does not answer"]);
    assert!(requests(&world).is_empty());

    std::thread::scope(|threads| {
        let top = threads.spawn(|| caller.sluice(&["top"], ""));
        eventually(|| {
            ensure!(!requests(&namespace).is_empty(), "top has not asked yet");
            Ok(())
        });
        let _operator = world.spawn_operator(&["--leader-elect=false"]);
        top.join().unwrap().says(0, &["normal"]);
    });
}
