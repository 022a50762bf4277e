//! Schedules under a given clock, which starts on Thursday, 1 January 1970.

use sluice_operator::{
    api::Reason::*,
    plan::Activity,
    resolve::{GateStates, resolve},
};

use crate::rig::{Rig, assert_sent, id, is_active};

const NIGHTLY: &str = "timeZone: UTC, windows: [{from: '22:00', to: '06:00'}]";
const SWAP: &str = "groups: [{groupRef: {name: etl}, set: {minCpuPercent: 70}}, \
    {groupRef: {name: dash}, set: {minCpuPercent: 10}}]";
const POLICY: &str = "groupRef: {name: etl}, action: CancelQuery, \
    conditions: [{metric: BeScanRows, operator: '>', value: 1000}]";

fn with_groups() -> Rig {
    let mut rig = Rig::new();
    rig.set_time("01T12:00");
    rig.install(&[
        ("wg/dash", "minCpuPercent: 70"),
        ("wg/etl", "minCpuPercent: 10, maxConcurrency: 2"),
    ]);
    rig
}

fn with_night() -> Rig {
    let mut rig = with_groups();
    rig.install(&[("ws/night", &format!("{NIGHTLY}, {SWAP}"))]);
    rig
}

fn sets_etl(fields: &str) -> String {
    format!("groups: [{{groupRef: {{name: etl}}, set: {{{fields}}}}}]")
}

fn shares(rig: &Rig) -> [String; 2] {
    ["group/dash", "group/etl"].map(|group| rig.value(group, "minCpuPercent").unwrap())
}

#[test]
fn a_transition_shrinks_before_it_grows_and_is_no_drift() {
    let mut rig = with_night();
    assert_eq!(rig.next_change(), "1970-01-01T22:00Z".parse().ok());
    for (time, first, second) in [("01T22:00", "dash", "etl"), ("02T06:00", "etl", "dash")] {
        rig.set_time(time);
        let alter = |group| format!("ALTER WORKLOAD GROUP `{group}`");
        assert_sent(rig.settle(), &[&alter(first), &alter(second)]);
        assert!(rig.sent.iter().all(|step| !step.repairs_drift));
        assert!(rig.sent.iter().all(|step| step.disruption.is_some()));
        assert_eq!(rig.problem("ws/night"), None);
    }
    assert!(rig.resource("wg/etl").overrides.is_empty());
}

#[test]
fn a_change_by_hand_during_a_window_is_drift_and_goes_back_to_the_schedule() {
    let mut rig = with_night();
    rig.set_time("01T23:00");
    rig.settle();
    let schedule = rig.resource("wg/etl").overrides[0].schedule.clone();
    assert_eq!(schedule.as_deref(), Some("night"));
    rig.by_hand("wg/etl", "minCpuPercent: 10, maxConcurrency: 2");
    rig.settle();
    assert!(rig.sent[0].repairs_drift);
    assert_eq!(shares(&rig), ["10%", "70%"]);
}

#[test]
fn an_outage_over_any_number_of_boundaries_ends_in_the_present_state() {
    let mut rig = with_night();
    rig.offline = Some(ClusterUnreachable.because("down"));
    rig.set_time("01T23:00");
    assert_sent(rig.settle(), &[]);
    rig.offline = None;
    rig.set_time("04T12:00");
    assert_sent(rig.settle(), &[]);
    rig.set_time("09T03:00");
    rig.settle();
    assert_eq!(shares(&rig), ["10%", "70%"]);
}

#[test]
fn a_crash_in_the_middle_of_a_transition_is_finished_afterwards() {
    let mut rig = with_night();
    rig.set_time("01T22:00");
    assert_eq!(rig.pass(&mut 1), None);
    rig.context = Default::default();
    assert_sent(rig.settle(), &["ALTER WORKLOAD GROUP `etl`"]);
    assert!(!rig.sent[0].repairs_drift);
}

#[test]
fn the_highest_priority_wins_each_field_and_then_the_older() {
    let mut rig = with_groups();
    rig.install(&[
        ("ws/z-old", &sets_etl("maxConcurrency: 3, maxQueueSize: 3")),
        ("ws/a-new", &sets_etl("maxQueueSize: 4, queueTimeout: 4s")),
        (
            "ws/high",
            &format!("priority: 1, {}", sets_etl("maxConcurrency: 5")),
        ),
    ]);
    let etl = |rig: &Rig| {
        ["maxConcurrency", "maxQueueSize", "queueTimeout"]
            .map(|field| rig.value("group/etl", field).unwrap())
    };
    assert_eq!(etl(&rig), ["5", "3", "4s"]);
    rig.delete("ws/z-old");
    rig.delete("ws/high");
    assert_sent(rig.settle(), &["ALTER WORKLOAD GROUP `etl`"]);
    assert_eq!(etl(&rig), ["2", "4", "4s"]);
}

#[test]
fn a_window_months_away_that_would_break_a_budget_is_reported_now() {
    let mut rig = with_groups();
    // The first Friday the 13th is in February.
    let rare = "timeZone: UTC, windows: [{days: [Fri], daysOfMonth: [13]}]";
    rig.apply(
        "ws/rare",
        &format!("{rare}, {}", sets_etl("minCpuPercent: 40")),
    );
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("ws/rare", BudgetExceeded, &["110%", "group dash"]);
    rig.apply("wg/dash", "minCpuPercent: 60");
    rig.settle();
    assert_eq!(rig.problem("ws/rare"), None);
    // A group that Sluice does not manage counts too.
    rig.by_hand("wg/foreign", "minCpuPercent: 5");
    rig.settle();
    rig.assert_problem("ws/rare", BudgetExceeded, &["105%"]);
}

#[test]
fn of_two_schedules_that_do_not_fit_together_the_younger_is_refused_whole() {
    let mut rig = with_night();
    let monthly = "timeZone: UTC, windows: [{daysOfMonth: [1]}], priority: 1, groups: [\
        {groupRef: {name: dash}, set: {minCpuPercent: 80}}, \
        {groupRef: {name: etl}, set: {maxConcurrency: 9}}]";
    rig.apply("ws/monthly", monthly);
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("ws/monthly", BudgetExceeded, &["WorkloadSchedule night"]);
    assert_eq!(rig.outcome("ws/monthly").activity, Some(Activity::Refused));
    rig.set_time("01T22:00");
    rig.settle();
    assert_eq!(shares(&rig), ["10%", "70%"]);
}

#[test]
fn two_schedules_that_fit_only_together_are_accepted() {
    let mut rig = with_groups();
    let yields = "groups: [{groupRef: {name: dash}, set: {minCpuPercent: 10}}]";
    rig.install(&[
        (
            "ws/grow",
            &format!("{NIGHTLY}, {}", sets_etl("minCpuPercent: 70")),
        ),
        ("ws/yield", &format!("{NIGHTLY}, {yields}")),
    ]);
}

#[test]
fn a_schedule_that_the_engine_cannot_follow_changes_nothing() {
    let also = "{groupRef: {name: dash}, set: {maxConcurrency: 9}}";
    let etl = |fields| format!("groups: [{also}, {{groupRef: {{name: etl}}, set: {{{fields}}}}}]");
    let lockout = format!("groups: [{also}], rules: [{{ruleRef: {{name: all}}, enabled: true}}]");
    let missing =
        format!("groups: [{also}], policies: [{{policyRef: {{name: p}}, enabled: true}}]");
    for (spec, reason, words) in [
        (etl("cpuShare: 10"), Unsupported, "cpuShare"),
        (etl("maxCpuPercent: 5"), InvalidSpec, "minCpuPercent of 10%"),
        (etl("memoryLowWatermark: 90"), InvalidSpec, "85%"),
        (etl("readBytesPerSecond: 0Mi"), InvalidSpec, "above 0"),
        (etl("maxRemoteScanThreadNum: 4"), InvalidSpec, "set both"),
        (format!("groups: [{also}, {also}]"), InvalidSpec, "twice"),
        (
            format!("timeZone: Mars/Olympus, groups: [{also}]"),
            InvalidSpec,
            "IANA",
        ),
        (lockout, SelfLockout, "SqlBlockRule all"),
        (
            missing,
            DependencyNotReady,
            "WorkloadPolicy p does not exist",
        ),
    ] {
        let mut rig = with_groups();
        rig.install(&[("sbr/all", "sql: SELECT, global: true, enabled: false")]);
        rig.apply("ws/bad", &spec);
        assert_sent(rig.settle(), &[]);
        rig.assert_problem("ws/bad", reason, &[words]);
    }
}

#[test]
fn a_limit_that_could_not_be_taken_back_is_refused() {
    let mut rig = Rig::on("doris-2.1");
    rig.install(&[("wg/etl", "maxConcurrency: 1")]);
    rig.apply("ws/s", &sets_etl("memoryLimit: 10"));
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("ws/s", Unsupported, &["cannot unset"]);
}

#[test]
fn on_starrocks_one_way_to_give_cpu_takes_the_place_of_the_other() {
    let mut rig = Rig::on("starrocks-3.5");
    rig.install(&[("wg/etl", "cpuWeight: 2"), ("wp/guard", POLICY)]);
    let off = "policies: [{policyRef: {name: guard}, enabled: false}]";
    rig.apply(
        "ws/s",
        &format!("{}, {off}", sets_etl("exclusiveCpuCores: 3")),
    );
    let sent = rig.settle().join("\n");
    for part in [
        "'exclusive_cpu_cores'='3'",
        "'cpu_weight'='0'",
        "rows_limit'='0'",
    ] {
        assert!(sent.contains(part), "{sent}");
    }
    rig.delete("ws/s");
    rig.settle();
    assert!(rig.sent.iter().all(|step| !step.repairs_drift));
    assert_eq!(rig.value("group/etl", "cpuWeight").unwrap(), "2");
}

#[test]
fn the_combinations_are_not_tried_again_while_nothing_changes() {
    let mut rig = with_night();
    rig.settle();
    let runs = rig.context.schedule_check.runs;
    rig.install(&[("ar/ann", "user: ann, defaultGroupRef: {name: etl}")]);
    rig.settle();
    assert_eq!(rig.context.schedule_check.runs, runs);
}

#[test]
fn a_pause_delays_a_transition_and_the_schedule_says_so() {
    for paused in ["ws/night", "wg/dash"] {
        let mut rig = with_night();
        rig.set_time("01T21:30");
        rig.pause(paused);
        rig.set_time("01T22:00");
        assert_sent(rig.settle(), &[]);
        assert!(rig.problem("ws/night").is_some());
        rig.set_time("01T22:30");
        rig.settle();
        assert_eq!(shares(&rig), ["10%", "70%"]);
        assert!(is_active(rig.outcome("ws/night")));
    }
}

#[test]
fn a_schedule_blocks_the_deletion_of_its_targets_until_it_expires() {
    let mut rig = with_groups();
    let expiring = "expiresAt: '1970-01-02T00:00:00Z'";
    let spec = format!("{expiring}, {}", sets_etl("maxConcurrency: 9"));
    rig.install(&[("ws/s", &spec)]);
    rig.delete("wg/etl");
    rig.settle();
    rig.assert_problem("wg/etl", InUse, &["WorkloadSchedule s"]);
    rig.set_time("02T00:00");
    rig.settle();
    assert!(!rig.exists("wg/etl"));
    assert!(rig.outcome("ws/s").has_expired && rig.problem("ws/s").is_none());
}

#[test]
fn a_schedule_that_disables_a_policy_releases_its_gate() {
    let mut rig = with_groups();
    let gate = "groupRef: {name: etl}, action: RejectBigQueries, overload: {bigQueryRows: 9}";
    let off = "policies: [{policyRef: {name: gate}, enabled: false}]";
    rig.install(&[
        ("wg/etl", "maxConcurrency: 2, maxQueueSize: 9"),
        ("wp/gate", gate),
        ("ws/night", &format!("{NIGHTLY}, {off}")),
    ]);
    rig.gates.insert(id("wp/gate"), ["".into()].into());
    rig.settle();
    assert_eq!(rig.value("rule/gate", "enabled").unwrap(), "true");
    rig.set_time("01T22:00");
    rig.settle();
    assert_eq!(rig.value("rule/gate", "enabled").unwrap(), "false");
}

#[test]
fn schedules_beyond_the_limit_are_refused() {
    let mut rig = with_groups();
    for number in 0..65 {
        rig.apply(&format!("ws/s{number}"), &sets_etl("maxConcurrency: 9"));
    }
    rig.settle();
    rig.assert_problem("ws/s64", BudgetExceeded, &["64 schedules"]);
    let resources = rig.listed();
    let resolution = resolve(&resources, &GateStates::new(), rig.now);
    let all = resolution.active_schedules();
    assert_eq!(resolution.combinations(&all).len(), 1);
}
