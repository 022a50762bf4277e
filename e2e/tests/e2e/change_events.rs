//! The Event that each applied change of a group, policy, rule or schedule posts.

use sluice_e2e::{World, group, policy, rule, schedule};

use crate::CANCEL_SLOW;
use crate::schedules::expires_in;

/// The notes of all Events that report an applied change, once the operator is at rest.
fn notes(world: &World) -> Vec<String> {
    world.resync();
    let mut events = world.events();
    events.retain(|event| event.reason.as_deref() == Some("Applied"));
    events.sort_by_key(|event| event.event_time.clone());
    events.into_iter().filter_map(|event| event.note).collect()
}

#[test]
fn an_edit_posts_one_event_with_both_values_and_the_field_manager() {
    let mut world = World::start();
    world.install(group("adhoc"), "maxConcurrency: 1, maxQueueSize: 5");
    let edit = r#"--patch={"spec": {"maxConcurrency": 4, "maxQueueSize": null}}"#;
    world.kubectl(&[
        "patch",
        "swg/adhoc",
        "--type=merge",
        "--field-manager=ann",
        edit,
    ]);
    world.ready(group("adhoc"));
    let posted = notes(&world);
    assert_eq!(posted.len(), 2, "{posted:#?}");
    assert!(posted[0].starts_with("Field manager e2e created it with maxConcurrency: 1"));
    assert_eq!(
        posted[1],
        "Field manager ann changed maxConcurrency: 1 -> 4, maxQueueSize: 5 -> unset"
    );

    world.start_operator();
    assert_eq!(notes(&world), posted, "a restart is no change");
    world.crash_operator();
    world.apply(group("adhoc"), "maxConcurrency: 9");
    world.start_operator();
    world.event(group("adhoc"), "Applied", &["e2e", "maxConcurrency: 9"]);
}

#[test]
fn an_edit_that_is_refused_is_not_taken_for_the_old_value() {
    let world = World::start();
    world.install(group("dashboard"), "minCpuPercent: 70");
    world.install(group("etl"), "minCpuPercent: 10");
    world.apply(group("etl"), "minCpuPercent: 90");
    world.reports(group("etl"), "BudgetExceeded", &[]);
    world.install(group("etl"), "minCpuPercent: 20");
    assert_eq!(
        notes(&world)[2..],
        ["Field manager e2e changed minCpuPercent: 10 -> 20"]
    );
}

#[test]
fn a_transition_and_an_expiry_name_their_cause() {
    let world = World::start();
    world.install(group("etl"), "maxConcurrency: 2");
    let guard = format!("groupRef: {{name: etl}}, {CANCEL_SLOW}");
    world.install(policy("guard"), &guard);
    world.install(policy("guard"), &guard.replace("60s", "90s"));
    world.event(
        policy("guard"),
        "Applied",
        &["conditions[0].value: 60s -> 90s"],
    );

    let expiry = expires_in(4);
    let more = "groups: [{groupRef: {name: etl}, set: {maxConcurrency: 16}}]";
    world.apply(schedule("night"), &format!("{more}, {expiry}"));
    world.apply(rule("wide"), &format!("tabletNum: 9, {expiry}"));
    for (id, words) in [
        (
            group("etl"),
            "WorkloadSchedule night changed maxConcurrency: 2 -> 16",
        ),
        (
            group("etl"),
            "The end of WorkloadSchedule night changed maxConcurrency: 16 -> 2",
        ),
        (schedule("night"), "Active: True -> False (Expired)"),
        (
            rule("wide"),
            "expiresAt of field manager e2e changed enabled: true -> false",
        ),
    ] {
        world.event(id, "Applied", &[words]);
    }
    let posted = notes(&world);
    assert_eq!(posted.len(), 9, "{posted:#?}");
}
