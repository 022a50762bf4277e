//! Overload gates: they follow their input, and release whatever else is wrong.

use std::collections::BTreeSet;

use sluice_operator::{
    api::Reason::*,
    model::{Settings, Value},
    plan::Purpose,
};

use crate::rig::{Rig, assert_sent, id, item};

const GATE: &str = "groupRef: {name: g}, action: RejectBigQueries, overload: {bigQueryRows: 100}";
const SWITCH: &str = "allQueries: true, action: RejectBigQueries, overload: {}";
const ENGAGE: &str = "'enable'='true'";
const RELEASE: &str = "'enable'='false'";

#[track_caller]
fn assert_flipped(sent: Vec<String>, to: &str) {
    assert!(
        matches!(&sent[..], [only] if only.starts_with("ALTER SQL_BLOCK_RULE") && only.contains(to)),
        "{sent:#?}"
    );
}

fn released() -> Rig {
    let mut rig = Rig::new();
    rig.install(&[
        ("wg/g", "maxConcurrency: 1, maxQueueSize: 9"),
        ("ar/ann", "user: ann, defaultGroupRef: {name: g}"),
        ("wp/shed", GATE),
    ]);
    rig
}

/// Engages `wp/shed`, and leaves only its status to say so, as after a restart.
fn engage(rig: &mut Rig) -> Vec<String> {
    rig.gates.insert(id("wp/shed"), ["node".into()].into());
    let sent = rig.settle();
    rig.resource("wp/shed").engaged = rig.gates.remove(&id("wp/shed")).unwrap();
    sent
}

fn engaged() -> Rig {
    let mut rig = released();
    assert_flipped(engage(&mut rig), ENGAGE);
    rig
}

#[test]
fn a_gate_stays_as_its_status_says_until_it_is_told_otherwise() {
    assert_eq!(released().outcome("wp/shed").engaged, Some(false));
    let mut rig = engaged();
    assert_sent(rig.settle(), &[]);
    assert_eq!(
        (rig.outcome("wp/shed").engaged, rig.outcome("wg/g").engaged),
        (Some(true), None)
    );
    rig.gates.insert(id("wp/shed"), BTreeSet::new());
    assert_flipped(rig.settle(), RELEASE);
    assert_eq!(
        (rig.sent[0].purpose, rig.outcome("wp/shed").engaged),
        (Purpose::Correct, Some(false))
    );
}

#[test]
fn a_gate_that_moves_twice_before_its_status_is_written_is_not_drift() {
    let mut rig = engaged();
    rig.gates.insert(id("wp/shed"), BTreeSet::new());
    assert_flipped(rig.settle(), RELEASE);
    rig.gates.insert(id("wp/shed"), ["node".into()].into());
    assert_flipped(rig.settle(), ENGAGE);
    assert!(!rig.sent[0].repairs_drift);
    assert_eq!(rig.context.in_transition, BTreeSet::new());
}

#[test]
fn a_pause_observing_a_bad_edit_or_a_deletion_releases_it() {
    let causes: [fn(&mut Rig); 4] = [
        |rig| rig.pause("wp/shed"),
        |rig| rig.cluster.observes = true,
        |rig| _ = rig.apply("wp/shed", &GATE.replace("name: g", "name: missing")),
        |rig| {
            rig.apply("wp/shed", &format!("{GATE}, deletionPolicy: Retain"));
            rig.delete("wp/shed");
        },
    ];
    for cause in causes {
        let mut rig = engaged();
        cause(&mut rig);
        assert_flipped(rig.settle(), RELEASE);
        assert_eq!(
            (rig.sent[0].purpose, rig.outcome("wp/shed").engaged),
            (Purpose::ReleaseGate, Some(false))
        );
        assert_eq!(rig.outcome("wp/shed").pending, [""; 0]);
    }
}

#[test]
fn during_a_pause_what_a_person_switched_on_stays_on_and_is_not_called_engaged() {
    let mut rig = engaged();
    rig.resource("wp/shed").engaged.clear();
    rig.context.engaged_gates.clear();
    rig.cluster.paused_until = Some(rig.after(3600));
    assert_sent(rig.settle(), &[]);
    assert_eq!(rig.outcome("wp/shed").engaged, Some(false));
}

#[test]
fn a_gate_that_will_not_release_is_still_engaged_and_is_not_retained() {
    let mut rig = engaged();
    rig.refuse = Some(RELEASE);
    let mut live = rig.clone();
    live.gates.insert(id("wp/shed"), BTreeSet::new());
    rig.apply("wp/shed", &format!("{GATE}, deletionPolicy: Retain"));
    rig.delete("wp/shed");
    for mut rig in [rig, live] {
        assert_flipped(rig.settle(), RELEASE);
        rig.assert_problem("wp/shed", EngineRejected, &[]);
        assert_eq!(
            (rig.outcome("wp/shed").engaged, rig.claimed("wp/shed").len()),
            (Some(true), 2)
        );
    }
}

#[test]
fn a_gate_that_will_not_close_is_not_engaged() {
    let mut rig = released();
    rig.refuse = Some(ENGAGE);
    engage(&mut rig);
    assert_eq!(rig.outcome("wp/shed").engaged, Some(false));
}

#[test]
fn without_an_engine_retain_waits_only_for_a_gate_that_is_engaged() {
    for (mut rig, waits) in [(engaged(), true), (released(), false)] {
        rig.offline = Some(ClusterUnreachable.because("down"));
        rig.apply("wp/shed", &format!("{GATE}, deletionPolicy: Retain"));
        rig.delete("wp/shed");
        rig.settle();
        assert_eq!(
            (rig.exists("wp/shed"), rig.outcome("wp/shed").engaged),
            (waits, None)
        );
    }
}

#[test]
fn a_renamed_gate_stays_engaged() {
    let mut rig = engaged();
    rig.delete("wp/shed");
    rig.apply("wp/new", &format!("name: shed, {GATE}")).engaged = ["node".into()].into();
    assert_sent(rig.settle(), &[]);
    assert!(!rig.exists("wp/shed"));
}

#[test]
fn a_gate_that_shares_its_limit_with_a_policy_releases_to_that_policys_limit() {
    let limit = "groupRef: {name: g}, action: CancelQuery, conditions: [{metric: BeScanRows, operator: '>', value: 900}]";
    for paused in [true, false] {
        let mut rig = Rig::on("starrocks-3.5");
        rig.install(&[
            ("wg/g", "cpuWeight: 1, maxConcurrency: 1"),
            ("wp/limit", limit),
            ("wp/shed", GATE),
        ]);
        engage(&mut rig);
        assert_eq!(
            rig.value("limit/BeScanRows/g", "BeScanRows").unwrap(),
            "100"
        );
        if paused {
            rig.pause("wp/shed");
        } else {
            rig.apply(
                "wp/shed",
                &GATE.replace("bigQueryRows", "bigQueryPartitions"),
            );
        }
        rig.pass(&mut { usize::MAX });
        assert_eq!(
            rig.value("limit/BeScanRows/g", "BeScanRows").unwrap(),
            "900",
            "paused: {paused}"
        );
        assert_eq!(rig.outcome("wp/shed").engaged, Some(false));
    }
}

#[test]
fn a_gate_lowers_a_limit_that_a_person_set_and_never_raises_it() {
    for (theirs, engaged) in [(50, "50"), (900, "100")] {
        let (mut rig, rows) = (Rig::on("starrocks-3.5"), "limit/BeScanRows/g");
        rig.install(&[
            ("wg/g", "cpuWeight: 1, maxConcurrency: 1"),
            ("wp/shed", GATE),
        ]);
        rig.engine.put(
            &item(rows),
            Some(Settings::default().with("BeScanRows", Value::Count(theirs))),
        );
        engage(&mut rig);
        assert_eq!(rig.value(rows, "BeScanRows").unwrap(), engaged);
    }
}

#[test]
fn a_switch_is_repeated_only_as_the_engine_has_accepted_it() {
    let mut rig = Rig::on("kylin");
    rig.apply("wp/shed", SWITCH);
    rig.settle();
    let firing = |rig: &Rig| {
        rig.plan()
            .repeats
            .iter()
            .map(|it| it.text.contains("firing"))
            .collect::<Vec<_>>()
    };
    assert_eq!(firing(&rig), [false]);
    rig.gates.insert(id("wp/shed"), ["node".into()].into());
    assert!(firing(&rig).is_empty());
    rig.settle();
    assert_eq!(firing(&rig), [true]);

    rig.gates.clear();
    rig.settle();
    rig.pause("wp/shed");
    assert!(firing(&rig).is_empty());
}

#[test]
fn two_gates_cannot_share_a_switch_even_while_they_agree() {
    let mut rig = Rig::on("kylin");
    rig.apply("wp/shed", SWITCH);
    rig.apply("wp/other", SWITCH);
    rig.settle();
    rig.assert_problem(
        "wp/other",
        Conflict,
        &["belongs to WorkloadPolicy shed; delete one"],
    );
}

#[test]
fn a_pause_releases_a_gate_whose_status_does_not_say_yet_that_it_is_engaged() {
    let mut rig = engaged();
    rig.resource("wp/shed").engaged.clear();
    rig.pause("wp/shed");
    assert_flipped(rig.settle(), RELEASE);
}

#[test]
fn a_gate_releases_to_the_limit_of_a_policy_that_is_paused_or_broken() {
    let limit = "groupRef: {name: g}, action: CancelQuery, conditions: [{metric: BeScanRows, operator: '>', value: 900}]";
    for is_paused in [true, false] {
        let mut rig = Rig::on("starrocks-3.5");
        let group = ("wg/g", "cpuWeight: 1, maxConcurrency: 1");
        rig.install(&[group, ("wp/limit", limit), ("wp/shed", GATE)]);
        engage(&mut rig);
        if is_paused {
            rig.apply("wp/limit", &limit.replace("900", "5000"));
            rig.pause("wp/limit");
        } else {
            rig.apply("wp/limit", &limit.replace("BeScanRows", "BeScanBytes"));
        }
        rig.gates.insert(id("wp/shed"), BTreeSet::new());
        rig.settle();
        assert_eq!(
            rig.value("limit/BeScanRows/g", "BeScanRows").unwrap(),
            "900"
        );
        assert_eq!(rig.outcome("wp/shed").engaged, Some(false));
    }
}
