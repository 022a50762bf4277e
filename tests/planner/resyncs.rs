//! What an audit makes of a reading that is older than an edit.

use sluice_operator::{converge::Task, model::EngineState};

use crate::rig::{Rig, item};

const SLOW: &str = "groupRef: {name: adhoc}, action: CancelQuery, \
                    conditions: [{metric: QueryTime, operator: '>', value: 1m}]";

fn installed() -> Rig {
    let mut rig = Rig::new();
    rig.slice = Some(10);
    rig.install(&[
        ("et/a", "namespaces: [a], quota: {maxConcurrency: 9}"),
        ("wg/adhoc", "maxConcurrency: 1"),
        ("wg/etl@a", "maxConcurrency: 1"),
        ("sbr/scan", "partitionNum: 1"),
        ("wp/slow", SLOW),
    ]);
    rig
}

/// Makes an edit just after a resync has read the engine, and tells whether that leads to another
/// read of everything.
fn reads_again(rig: &mut Rig, name: &str, spec: &str) -> bool {
    rig.stale_reading = Some(EngineState::of(&rig.engine));
    rig.tasks.clear();
    rig.apply(name, spec);
    rig.pass(&mut { usize::MAX });
    rig.tasks.contains(&Task::FullRead)
}

#[test]
fn an_edit_that_has_been_applied_is_not_taken_for_drift() {
    for (name, spec) in [
        ("wg/adhoc", "maxConcurrency: 2"),
        ("wg/etl@a", "maxConcurrency: 2"),
        ("sbr/scan", "partitionNum: 2"),
        ("sbr/new", "partitionNum: 2"),
        ("wp/slow", &SLOW.replace("1m", "2m")),
    ] {
        let mut rig = installed();
        rig.sent.clear();
        assert!(!reads_again(&mut rig, name, spec), "{name}");
        assert!(
            !rig.sent.is_empty() && rig.problem(name).is_none(),
            "{name}"
        );
    }
}

#[test]
fn drift_beside_such_an_edit_is_still_repaired() {
    let mut rig = installed();
    rig.engine.put(&item("policy/slow"), None);
    assert!(reads_again(&mut rig, "wg/adhoc", "maxConcurrency: 2"));
    assert!(rig.has("policy/slow"));
}

#[test]
fn an_edit_that_needs_every_account_still_gets_them() {
    let mut rig = installed();
    assert!(reads_again(&mut rig, "sbr/scan", "sql: 'cross join'"));
    assert_eq!(rig.value("rule/scan", "sql").unwrap(), "cross join");
}
