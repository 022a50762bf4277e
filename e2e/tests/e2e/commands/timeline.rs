//! `sluice plan` at another moment, and its timeline.

use serde_json::{Value, json};
use sluice_e2e::{World, group, routing, schedule};

use super::documents;
use crate::NOTHING;

const SWAP: &str = "timeZone: Europe/Berlin, \
    windows: [{from: '22:00', to: '06:00', days: [Fri, Sat]}], \
    groups: [{groupRef: {name: etl}, set: {minCpuPercent: 70}}, \
    {groupRef: {name: dashboard}, set: {minCpuPercent: 10}}]";

fn with_groups() -> World {
    let world = World::start();
    world.install(group("dashboard"), "minCpuPercent: 70");
    world.install(group("etl"), "minCpuPercent: 10");
    world
}

#[test]
fn the_week_ahead_has_each_transition_and_expiry_across_a_change_of_the_clocks() {
    let world = with_groups();
    world.engine.add_user("ann");
    let guest = "user: ann, defaultGroupRef: {name: etl}, expiresAt: '2080-04-01T08:00:00Z'";
    world.install(routing("guest"), guest);
    let files = documents(&[(schedule("night"), SWAP)]);
    // This is a Thursday, and Berlin's clocks go forward on the Sunday after it.
    let plan = ["plan", "-f", "-", "--at", "2080-03-28T12:00:00+01:00"];
    let before = world.engine.proxy.writes().len();
    let ran = world.sluice(&[&plan[..], &["-o", "json"]].concat(), &files);
    let report: Value = serde_json::from_str(&ran.says(0, &[]).stdout).unwrap();
    let timeline = report["clusters"][0]["timeline"].as_array().unwrap();
    let moments = timeline
        .iter()
        .map(|it| json!([it["time"], it["events"][0]]));
    assert_eq!(
        moments.collect::<Value>(),
        json!([
            ["2080-03-29T21:00:00Z", "WorkloadSchedule night begins"],
            ["2080-03-30T05:00:00Z", "WorkloadSchedule night ends"],
            ["2080-03-30T21:00:00Z", "WorkloadSchedule night begins"],
            ["2080-03-31T04:00:00Z", "WorkloadSchedule night ends"],
            ["2080-04-01T08:00:00Z", "AccountRouting guest expires"],
        ])
    );
    let first = &timeline[0]["statements"][0];
    assert_eq!(first["resource"], "WorkloadGroup dashboard");
    assert!(first["disruption"].is_string());

    world.sluice(&plan, &files).says(
        0,
        &[
            "Fri 2080-03-29 22:00 CET  WorkloadSchedule night begins: 2 statements, 2 disruptive",
            "Sun 2080-03-31 06:00 CEST  WorkloadSchedule night ends: the same 2 statements",
            "'default_workload_group'='normal'",
        ],
    );
    assert_eq!(world.engine.proxy.writes()[before..], NOTHING);
}

#[test]
fn a_moment_in_a_window_shows_its_statements_and_a_bad_window_is_an_error_at_any_time() {
    let world = with_groups();
    let plan = |time, spec: &str| {
        let files = documents(&[(schedule("night"), spec)]);
        world.sluice(&["plan", "-f", "-", "--at", time], &files)
    };
    plan("2080-03-29T21:00:00Z", SWAP).says(2, &["minCpuPercent: 10% -> 70%", "2 disruptive"]);
    plan("2080-03-29T20:59:59Z", SWAP).says(0, &["night begins"]);
    let too_much = SWAP.replace("minCpuPercent: 10", "minCpuPercent: 40");
    plan("2080-03-28T12:00:00Z", &too_much).says(1, &["BudgetExceeded", "110%"]);
    plan("tonight", SWAP).says(1, &["RFC 3339"]);
    for extreme in ["9999-12-30T00:00:00Z", "-009999-01-03T00:00:00Z"] {
        let files = documents(&[(schedule("night"), SWAP)]);
        let ran = world.sluice(&["plan", "-f", "-", &format!("--at={extreme}")], &files);
        assert!(matches!(ran.status, 0 | 2), "{ran:?}");
    }

    let groups = [
        (group("dashboard"), "minCpuPercent: 70"),
        (group("etl"), "minCpuPercent: 10"),
        (schedule("night"), &*too_much),
    ];
    let check = world.sluice(
        &["check", "--engine=doris-4", "-f", "-"],
        &documents(&groups),
    );
    check.says(1, &["BudgetExceeded", "110%"]);
}
