//! A gate releases whenever Sluice may no longer keep it up to date, and whatever else is held
//! back.

use sluice_e2e::{Id, WAREHOUSE, World, group, policy};

use crate::gated::{self, GATE};

const PAUSE: &str = "sluice.dev/pause-until";
const RESUME: &str = "metadata: {annotations: {sluice.dev/pause-until: null}}";
const FAR_AHEAD: &str = "2999-01-01T00:00:00Z";

/// On StarRocks this policy and the gate set the same limit of the group, and the lower value
/// holds.
const SHARING_POLICY: Id = policy("always");
const POLICY_ROWS: &str = "90000";
const GATE_ROWS: &str = "5000";

/// Pauses a cluster whose gate is engaged, and calls `check_cluster` during the pause.
fn pause_with_an_engaged_gate(until: &str, check_cluster: impl FnOnce(&World)) {
    let world = World::start();
    world.connect("sampleInterval: 1s");
    world.engine.add_user(gated::USER);
    gated::install(&world, "1h");
    let queries = gated::overload(&world);
    gated::shows(&world, "Overloaded");

    let writes = world.writes_during(|| {
        world.annotate(WAREHOUSE, PAUSE, until);
        gated::shows(&world, "Paused");
        world.apply(group("later"), "");
        world.reports(group("later"), "Paused", &[]);
        check_cluster(&world);
        // The load changes during the pause, so a sample from before it cannot pass for a new one.
        drop(queries);
        world.operator().exports(&[
            ("sluice_group_waiting_queries group=gated", &[0]),
            ("sluice_gate_engaged policy=shed", &[0]),
        ]);
    });
    assert!(!gated::rule_is_enabled(&world));
    assert_eq!(writes.len(), 1, "{writes:#?}");

    world.patch(WAREHOUSE, RESUME);
    world.all_ready();
}

#[test]
fn a_cluster_is_paused_by_a_time_that_cannot_be_read() {
    pause_with_an_engaged_gate("2h", |world| {
        world.reports(WAREHOUSE, "InvalidSpec", &[PAUSE, "RFC 3339"]);
    });
}

#[test]
fn a_cluster_is_paused_until_the_end_of_the_year_9999() {
    pause_with_an_engaged_gate("9999-12-31T23:59:59Z", |world| {
        world.ready(WAREHOUSE);
    });
}

fn starrocks_with_a_shared_limit(hold: &str) -> Option<World> {
    let world = crate::starrocks::on(engine_sim::Engine::StarRocks3_5)?;
    world.connect(&format!("{}, sampleInterval: 1s", gated::STARROCKS_QUEUE));
    world.engine.add_user(gated::USER);
    gated::install(&world, hold);
    world.install(SHARING_POLICY, &cancel_above("BeScanRows", POLICY_ROWS));
    Some(world)
}

fn cancel_above(metric: &str, value: &str) -> String {
    format!(
        "groupRef: {{name: gated}}, conditions: [{{metric: {metric}, operator: '>', value: {value}}}], action: CancelQuery"
    )
}

/// Waits for a reason of `Engaged`, and asserts that the engine holds what the status says.
#[track_caller]
fn shows_with_limit(world: &World, reason: &str, rows: &str) {
    gated::shows(world, reason);
    assert_eq!(limit(world), rows);
}

fn limit(world: &World) -> String {
    let group = world
        .engine
        .resource_group("gated", ["big_query_scan_rows_limit"]);
    let [rows] = group.unwrap();
    rows
}

#[test]
fn starrocks_releases_a_gate_although_the_policy_that_shares_its_limit_is_paused_or_broken() {
    let Some(world) = starrocks_with_a_shared_limit("1s") else {
        return;
    };
    let queries = gated::overload(&world);
    shows_with_limit(&world, "Overloaded", GATE_ROWS);
    world.annotate(SHARING_POLICY, PAUSE, FAR_AHEAD);
    world.resync();
    drop(queries);
    shows_with_limit(&world, "Released", POLICY_ROWS);
    world.patch(SHARING_POLICY, RESUME);

    let queries = gated::overload(&world);
    shows_with_limit(&world, "Overloaded", GATE_ROWS);
    world.apply(SHARING_POLICY, &cancel_above("QueryTime", "1s"));
    world.reports(SHARING_POLICY, "Unsupported", &["QueryTime"]);
    drop(queries);
    shows_with_limit(&world, "Released", POLICY_ROWS);
}

#[test]
fn starrocks_releases_a_gate_with_a_shared_limit_for_a_pause_observe_mode_and_release() {
    let Some(mut world) = starrocks_with_a_shared_limit("1h") else {
        return;
    };
    let queries = gated::overload(&world);
    shows_with_limit(&world, "Overloaded", GATE_ROWS);

    world.annotate(WAREHOUSE, PAUSE, FAR_AHEAD);
    shows_with_limit(&world, "Paused", POLICY_ROWS);
    world.patch(WAREHOUSE, RESUME);
    shows_with_limit(&world, "Overloaded", GATE_ROWS);

    world.patch(WAREHOUSE, "spec: {mode: Observe}");
    shows_with_limit(&world, "Paused", POLICY_ROWS);
    world.patch(WAREHOUSE, "spec: {mode: Apply}");
    shows_with_limit(&world, "Overloaded", GATE_ROWS);

    drop(queries);
    world.crash_operator();
    world
        .sluice(&["release", "--yes"], "")
        .says(0, &["Released"]);
    assert_eq!(limit(&world), POLICY_ROWS);
    assert!(!world.get(GATE).unwrap().is("Engaged"));
}
