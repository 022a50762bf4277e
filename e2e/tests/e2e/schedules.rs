//! Schedules, expiry and precedence with the real clock. The planner's tests cover the calendar.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use sluice_e2e::{Object, World, eventually, group, policy, routing, rule, schedule};

use crate::{CANCEL_SLOW, assert_order};

/// The field that makes a resource expire in so many seconds.
pub fn expires_in(seconds: i64) -> String {
    let time = Timestamp::now() + SignedDuration::from_secs(seconds);
    format!("expiresAt: '{time:.0}'")
}

fn has_expired(object: &Object) -> bool {
    object.is_ready() && object.reason() == "Expired"
}

#[test]
fn a_schedule_swaps_two_shares_and_its_expiry_swaps_them_back_without_a_resync() {
    let world = World::start();
    world.connect("resyncInterval: 1h");
    world.install(group("dashboard"), "minCpuPercent: 70");
    world.install(group("etl"), "minCpuPercent: 10");
    world.install(
        policy("guard"),
        &format!("groupRef: {{name: etl}}, {CANCEL_SLOW}"),
    );
    let by_day = world.engine.state();

    let changes = "groups: [{groupRef: {name: etl}, set: {minCpuPercent: 70}}, \
        {groupRef: {name: dashboard}, set: {minCpuPercent: 10}}], \
        policies: [{policyRef: {name: guard}, enabled: false}]";
    let sent = world.writes_during(|| {
        let night = world.install(schedule("night"), changes);
        assert!(night.is("Active"), "{}", night.summary());
        let etl = world.wait_for(group("etl"), "scheduled", |etl| {
            etl["status"]["overrides"][0]["schedule"] == "night"
        });
        assert_eq!(etl["spec"]["minCpuPercent"], 10);
    });
    assert_order(
        &sent,
        &["GROUP `dashboard`", "GROUP `etl`", "POLICY `guard`"],
    );

    world.apply(schedule("night"), &format!("{changes}, {}", expires_in(3)));
    let night = world.wait_for(schedule("night"), "Expired", has_expired);
    assert!(!night.is("Active") && night["status"]["nextTransition"].is_null());
    world.engine.assert_state(&by_day);
    world.assert_no_event("DriftRepaired");
}

#[test]
fn a_window_that_lies_ahead_is_checked_now_and_its_status_is_quiet() {
    let world = World::start();
    world.install(group("dashboard"), "minCpuPercent: 70");
    world.install(group("etl"), "minCpuPercent: 10");
    let in_hours = |hours| Timestamp::now() + SignedDuration::from_hours(hours);
    let (from, to) = (in_hours(3), in_hours(4));
    let with_share = |share| {
        format!(
            "timeZone: UTC, windows: [{{from: '{}', to: '{}'}}], \
             groups: [{{groupRef: {{name: etl}}, set: {{minCpuPercent: {share}}}}}]",
            from.strftime("%H:00"),
            to.strftime("%H:00"),
        )
    };
    world.apply(schedule("night"), &with_share(70));
    world.reports(schedule("night"), "BudgetExceeded", &["140%"]);
    world.assert_quiet();

    let night = world.install(schedule("night"), &with_share(30));
    assert!(!night.is("Active"));
    let next = from.strftime("%Y-%m-%dT%H:00:00Z").to_string();
    assert_eq!(night["status"]["nextTransition"], next);
    world.assert_quiet();
}

#[test]
fn what_expired_while_the_operator_was_down_is_undone_when_it_is_back() {
    let mut world = World::start();
    world.engine.add_user("ann");
    world.install(group("everyone"), "maxConcurrency: 4");
    world.install(group("slow"), "maxConcurrency: 1");
    world.install(
        routing("all"),
        "allUsers: true, defaultGroupRef: {name: everyone}",
    );
    let before = world.engine.state();

    let throttle = "user: ann, priority: 1, defaultGroupRef: {name: slow}";
    let sent = world.writes_during(|| world.install(routing("throttle"), throttle));
    assert_order(&sent, &["GRANT", "'default_workload_group'='slow'"]);
    world.crash_operator();
    world.apply(
        routing("throttle"),
        &format!("{throttle}, {}", expires_in(-1)),
    );
    world.start_operator();
    world.wait_for(routing("throttle"), "Expired", has_expired);
    world.engine.assert_state(&before);

    world.engine.add_user("newcomer");
    eventually(|| {
        let sent = world.engine.proxy.writes().join("\n");
        anyhow::ensure!(sent.contains("FOR 'newcomer' 'default_workload_group'='everyone'"));
        Ok(())
    });
    world.assert_no_event("DriftRepaired");
}

#[test]
fn the_api_server_refuses_what_a_schedule_or_a_routing_cannot_mean() {
    let world = World::idle();
    let set = |fields| format!("groups: [{{groupRef: {{name: g}}, set: {{{fields}}}}}]");
    for (id, spec, words) in [
        (
            schedule("s"),
            set("maxConcurrency: 0"),
            "greater than or equal to 1",
        ),
        (schedule("s"), set("tag: cold"), "tag"),
        (schedule("s"), set(""), "at least 1"),
        (schedule("s"), "windows: [{days: [Mon]}]".into(), "timeZone"),
        (
            schedule("s"),
            "timeZone: UTC, windows: [{from: '9:00'}]".into(),
            "from",
        ),
        (
            rule("r"),
            "tabletNum: 1, expiresAt: tomorrow".into(),
            "expiresAt",
        ),
        (
            routing("r"),
            "allUsers: true, user: ann".into(),
            "takes the place",
        ),
        (
            routing("r"),
            "user: ann, exceptUsers: [bob]".into(),
            "needs allUsers",
        ),
    ] {
        let refusal = world.try_apply(id, &spec).unwrap_err().to_string();
        assert!(refusal.contains(words), "{spec}: {refusal}");
    }
}
