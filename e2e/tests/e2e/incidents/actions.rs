//! `sluice throttle`, `block`, `incidents` and `lift`.

use anyhow::ensure;
use serde_json::json;
use sluice_e2e::object::Kind;
use sluice_e2e::{WAREHOUSE, World, eventually, routing};

use super::{json, sluice, with_users};
use crate::NOTHING;
use crate::schedules::expires_in;

fn group_of(world: &World, user: &str) -> String {
    if world.engine.is_starrocks {
        world.engine.group_chosen_for(user)
    } else {
        world.engine.property(user, "default_workload_group")
    }
}

/// A table that the user may read.
fn table_for(world: &World, user: &str) -> &'static str {
    if world.engine.is_starrocks {
        world.engine.table_for(user)
    } else {
        "numbers('number'='1')"
    }
}

#[track_caller]
fn wait_until_no_action_is_left(world: &World) {
    eventually(|| {
        let listed = json(world, "incidents");
        ensure!(listed == json!([]), "{listed}");
        Ok(())
    });
}

pub fn a_throttle_wins_over_the_users_routing_and_then_goes_without_a_trace() {
    let world = with_users();
    let before = world.engine.state();
    let throttle = "throttle --user ann --group slow";
    let sent = world.writes_during(|| {
        let ran = sluice(&world, &format!("{throttle} --for 1h --dry-run"));
        ran.says(0, &["Nothing was created", "kind: AccountRouting", "slow"]);
    });
    assert_eq!(sent, NOTHING);
    assert_eq!(json(&world, "incidents"), json!([]));

    sluice(&world, &format!("{throttle} --for 1h --reason INC-7")).says(0, &["In effect until"]);
    assert_eq!(group_of(&world, "ann"), "slow");
    assert_eq!(group_of(&world, "bob"), "adhoc");
    let listed = &json(&world, "incidents")[0];
    assert_eq!(
        json!([listed["user"], listed["reason"], listed["state"]]),
        json!(["ann", "INC-7", "Applied"])
    );
    let caller = world.kubectl(&["auth", "whoami", "-o=jsonpath={.status.userInfo.username}"]);
    assert_eq!(listed["createdBy"], caller);
    world.all_ready();

    // Repeating the command changes the throttle that is there.
    sluice(&world, &format!("{throttle} --for 3s")).says(0, &[]);
    wait_until_no_action_is_left(&world);
    assert_eq!(group_of(&world, "ann"), "adhoc");
    world.engine.assert_state(&before);
    assert_eq!(world.list(Kind::ROUTING).len(), 2);
    world.assert_no_event("DriftRepaired");
}

pub fn a_users_queries_are_blocked_until_that_is_lifted() {
    let world = with_users();
    let before = world.engine.state();
    let block = sluice(&world, "block --user ann --for 1h");
    if world.engine.is_starrocks {
        block.says(1, &["Unsupported", "no text rule for one user"]);
        assert_eq!(world.list(Kind::RULE).len(), 0);
        return;
    }
    block.says(0, &["In effect until"]);
    let query = |user| {
        let session = world.engine.sign_in(user);
        session.query("SELECT sleep(0) FROM numbers('number'='1')")
    };
    let refusal = format!("{:#}", query("ann").unwrap_err());
    assert!(refusal.contains("block rule: block-user-ann"), "{refusal}");
    query("bob").unwrap();
    sluice(&world, "throttle --user ann --group slow --for 1h").says(0, &[]);

    sluice(&world, "lift --user ann --dry-run").says(0, &["block-user-ann", "throttle-ann"]);
    sluice(&world, "lift ann").says(1, &["no throttle or block ann"]);
    assert!(query("ann").is_err());
    sluice(&world, "lift --user ann").says(0, &["Lifted block-user-ann", "Lifted throttle-ann"]);
    query("ann").unwrap();
    world.engine.assert_state(&before);

    sluice(&world, "block --user ann --for 3s").says(0, &[]);
    wait_until_no_action_is_left(&world);
    world.engine.assert_state(&before);
}

pub fn a_blocked_statement_is_refused_from_anyone_and_no_other_is() {
    let world = with_users();
    let table = table_for(&world, "bob");
    let harmful = world.engine.hold_slot("ann", "adhoc");
    let before = world.engine.state();
    let block = format!("block --query {} --for 1h", harmful.id());
    sluice(&world, &block).says(0, &["this statement is refused: SELECT sleep(120)"]);
    assert!(!harmful.has_ended());
    sluice(&world, "kill --user ann --yes").says(0, &[]);
    sluice(&world, &block).says(1, &["no query has the id"]);

    let bob = world.engine.sign_in("bob");
    let refusal = bob.query(&format!("SELECT  sleep(120)\nFROM {table}"));
    let refusal = format!("{:#}", refusal.unwrap_err());
    let is_blocked = refusal.contains("block rule") || refusal.contains("blacklist");
    assert!(is_blocked, "{refusal}");
    bob.query(&format!("SELECT sleep(0) FROM {table}")).unwrap();

    sluice(&world, "lift --all").says(0, &["Lifted block-query"]);
    world.engine.assert_state(&before);
}

#[test]
fn an_action_that_would_lock_sluice_out_or_do_nothing_creates_nothing() {
    let world = with_users();
    for (line, words) in [
        ("block --user sluice --for 1h", "lock itself out"),
        (
            "throttle --user sluice --group slow --for 1h",
            "lock itself out",
        ),
        (
            "throttle --user anne --group slow --for 1h",
            "AccountNotFound",
        ),
        ("throttle --user ann --group fast --for 1h", "adhoc, slow"),
        ("throttle --user a'b --group slow --for 1h", "a'b"),
        ("block --user ann --for 0s", "1s to 168h"),
        ("block --user ann", "--for"),
    ] {
        sluice(&world, line).says(1, &[words]);
    }
    world.annotate(WAREHOUSE, "sluice.dev/pause-until", "2999-01-01T00:00:00Z");
    sluice(&world, "block --user ann --for 1h").says(1, &["no effect", "paused"]);
    assert_eq!(world.objects().len(), 5);
}

#[test]
fn a_throttle_beats_any_priority_and_says_so_if_no_operator_applies_it() {
    let mut world = with_users();
    let vip = "user: bob, priority: 5000, defaultGroupRef: {name: adhoc}";
    world.install(routing("vip"), vip);
    world.crash_operator();
    let throttle = "throttle --user bob --group slow --for 1h --timeout 1s";
    sluice(&world, throttle).says(1, &["check that Sluice is running", "sluice lift"]);
    assert_eq!(json(&world, "incidents")[0]["state"], "Unseen");
    world.start_operator();
    world.all_ready();
    assert_eq!(group_of(&world, "bob"), "slow");
}

#[test]
fn a_copy_of_an_action_is_neither_lifted_nor_deleted_when_it_expires() {
    let world = with_users();
    let copy = routing("copy");
    let spec = "user: bob, defaultGroupRef: {name: slow}";
    world.install(copy, spec);
    world.patch(copy, "metadata: {labels: {sluice.dev/incident: throttle}}");
    sluice(&world, "lift --all").says(0, &["Nothing to lift"]);
    world.apply(copy, &format!("{spec}, {}", expires_in(-1)));
    world.wait_for(copy, "Expired", |copy| copy.reason() == "Expired");
    world.assert_quiet();
    assert!(world.get(copy).is_some());
}
