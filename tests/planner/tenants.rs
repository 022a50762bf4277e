//! What a tenant may have, and what becomes of that when its EngineTenant changes.

use sluice_operator::api::Reason::{BudgetExceeded, Conflict, InUse, NotPermitted, QuotaExceeded};

use crate::rig::{Rig, assert_sent};

const LENT: &str =
    "namespaces: [a], users: [ann, 'b*'], roles: [crew], sharedGroupRefs: [{name: adhoc}]";
const SHARED: &str = "{name: adhoc, namespace: ns}";
const CANCEL: &str =
    "action: CancelQuery, conditions: [{metric: BeScanRows, operator: '>', value: 9}]";

/// The tenant `a` has the namespace `a`, and the owner has the groups `adhoc` and `dashboard`.
fn with_tenant(quota: &str) -> Rig {
    let mut rig = Rig::new();
    let tenant = format!("{LENT}, quota: {{{quota}}}");
    rig.install(&[("et/a", &tenant), ("wg/adhoc", ""), ("wg/dashboard", "")]);
    rig
}

fn used(rig: &Rig, field: &str) -> String {
    rig.outcome("et/a").amounts[field].0.to_string()
}

#[test]
fn its_objects_get_the_prefix() {
    let mut rig = with_tenant("");
    rig.apply("wg/etl@a", "maxConcurrency: 1");
    rig.apply("sbr/scan@a", "partitionNum: 2");
    rig.apply("wp/guard@a", &format!("groupRef: {{name: etl}}, {CANCEL}"));
    rig.apply(
        "ar/ann@a",
        "user: ann, defaultGroupRef: {name: etl}, blockRuleRefs: [{name: scan}]",
    );
    rig.settle();
    assert!(rig.has("group/a_etl") && rig.has("rule/a_scan"));
    assert_eq!(rig.value("policy/a_guard", "group").unwrap(), "a_etl");
    assert_eq!(
        rig.value("set/defaultGroup/ann", "defaultGroup").unwrap(),
        "a_etl"
    );
    assert_eq!([used(&rig, "groups"), used(&rig, "rules")], ["1", "1"]);
}

#[test]
fn whatever_reaches_other_people_is_not_permitted() {
    let set_variable =
        "groupRef: {name: etl}, action: SetSessionVariable, sessionVariables: {x: z}";
    for (name, spec, words) in [
        ("wg/x@b", "", "EngineTenant that has b in spec.namespaces"),
        ("wg/x@a", "adopt: true", "spec.adopt"),
        ("wg/x@a", "deletionPolicy: Retain", "spec.deletionPolicy"),
        ("wg/x@a", "computeGroups: [etl]", "spec.computeGroups"),
        ("sbr/x@a", "partitionNum: 1, global: true", "spec.global"),
        (
            "ar/x@a",
            "user: cy, queryTimeout: 1m",
            "add it to spec.users",
        ),
        (
            "ar/x@a",
            "role: team, queryTimeout: 1m",
            "add it to spec.roles",
        ),
        (
            "ar/x@a",
            "allUsers: true, queryTimeout: 1m",
            "spec.allUsers",
        ),
        (
            "ar/x@a",
            "classifiers: [{db: [x]}], defaultGroupRef: {name: etl}",
            "everyone",
        ),
        (
            "ar/x@a",
            "user: ann, resourceTags: [etl]",
            "spec.resourceTags",
        ),
        (
            "ar/x@a",
            "user: ann, groupRefs: [{name: dashboard, namespace: ns}]",
            "sharedGroupRefs",
        ),
        (
            "wp/x@a",
            &format!("allQueries: true, {CANCEL}"),
            "spec.allQueries",
        ),
        (
            "wp/x@a",
            &format!("groupRef: {SHARED}, {CANCEL}"),
            "not the tenant's own",
        ),
        (
            "wp/x@a",
            &format!(
                "{set_variable}, conditions: [{{metric: Username, operator: '=', value: cy}}]"
            ),
            "user cy",
        ),
        (
            "ws/x@a",
            &format!("groups: [{{groupRef: {SHARED}, set: {{maxConcurrency: 1}}}}]"),
            "not the tenant's own",
        ),
    ] {
        let mut rig = with_tenant("");
        rig.install(&[("wg/etl@a", "")]);
        rig.apply(name, spec);
        assert_sent(rig.settle(), &[]);
        rig.assert_problem(name, NotPermitted, &[words]);
    }
}

#[test]
fn no_list_lends_the_administrators_or_a_built_in_group() {
    let mut rig = Rig::new();
    rig.add_user("root");
    rig.install(&[("et/a", "namespaces: [a], users: ['*'], namePrefix: nor")]);
    rig.apply("wg/mal@a", "maxConcurrency: 1");
    rig.apply("ar/root@a", "user: root, queryTimeout: 1m");
    rig.apply("ar/sluice@a", "user: sluice, queryTimeout: 1s");
    assert_sent(rig.settle(), &[]);
    for name in ["wg/mal@a", "ar/root@a", "ar/sluice@a"] {
        rig.assert_problem(name, NotPermitted, &[]);
    }
}

#[test]
fn a_roles_routing_reaches_only_the_tenants_users() {
    let mut rig = with_tenant("");
    rig.install(&[(
        "ar/crew@a",
        &format!("role: crew, defaultGroupRef: {SHARED}"),
    )]);
    assert!(rig.has("set/defaultGroup/bob") && !rig.has("set/defaultGroup/cy"));
}

#[test]
fn a_quota_bounds_the_sums_and_the_counts() {
    let mut rig = with_tenant("groups: 2, maxConcurrency: 10");
    rig.install(&[("wg/one@a", "maxConcurrency: 8")]);
    for (spec, words) in [
        ("maxConcurrency: 3", "11 together, above its quota of 10"),
        (
            "maxQueueSize: 1",
            "has no such limit; set spec.maxConcurrency",
        ),
        (
            "maxConcurrency: 1, minCpuPercent: 1",
            "above its quota of 0%",
        ),
    ] {
        rig.apply("wg/two@a", spec);
        assert_sent(rig.settle(), &[]);
        rig.assert_problem("wg/two@a", QuotaExceeded, &[words]);
    }
    rig.install(&[("wg/two@a", "maxConcurrency: 1")]);
    rig.apply("wg/three@a", "maxConcurrency: 1");
    rig.settle();
    rig.assert_problem("wg/three@a", QuotaExceeded, &["raise spec.quota.groups"]);
    assert_eq!(
        [used(&rig, "groups"), used(&rig, "maxConcurrency")],
        ["2", "9"]
    );
}

#[test]
fn groups_can_trade_shares_at_the_edge_of_the_quota() {
    let mut rig = with_tenant("maxCpuPercent: 30, maxMemoryPercent: 30");
    let (cpu, memory) = (
        "maxCpuPercent: 20, maxMemoryPercent: 10",
        "maxCpuPercent: 10, maxMemoryPercent: 20",
    );
    rig.install(&[("wg/one@a", cpu), ("wg/two@a", memory)]);
    rig.install(&[("wg/one@a", memory), ("wg/two@a", cpu)]);
}

#[test]
fn no_other_cpu_setting_or_memory_pool_gets_round_the_quota() {
    let mut rig = Rig::on("starrocks-4.1");
    let quota = "quota: {cpuWeightPercent: 30, exclusiveCpuCores: 1}";
    rig.install(&[("et/a", &format!("namespaces: [a], {quota}"))]);
    for (spec, reason, words) in [
        ("cpuWeight: 4", QuotaExceeded, "set spec.cpuWeightPercent"),
        ("cpuWeightPercent: 31", QuotaExceeded, "quota of 30%"),
        ("exclusiveCpuPercent: 50", QuotaExceeded, "quota of 0%"),
        (
            "cpuWeightPercent: 9, memPool: main, maxMemoryPercent: 9",
            NotPermitted,
            "begin spec.memPool with a_",
        ),
    ] {
        rig.apply("wg/one@a", spec);
        assert_sent(rig.settle(), &[]);
        rig.assert_problem("wg/one@a", reason, &[words]);
    }
    rig.install(&[
        ("wg/one@a", "exclusiveCpuCores: 1"),
        (
            "wg/two@a",
            "cpuWeightPercent: 30, memPool: a_own, maxMemoryPercent: 9",
        ),
    ]);
}

#[test]
fn a_pause_frees_nothing() {
    for (paused_at, newcomer) in [(1, 3), (9, 2)] {
        let mut rig = with_tenant("maxConcurrency: 10");
        rig.install(&[("wg/one@a", "maxConcurrency: 8")]);
        rig.pause("wg/one@a");
        rig.apply("wg/one@a", &format!("maxConcurrency: {paused_at}"));
        rig.apply("wg/two@a", &format!("maxConcurrency: {newcomer}"));
        assert_sent(rig.settle(), &[]);
        rig.assert_problem("wg/two@a", QuotaExceeded, &["11 together"]);
    }
}

#[test]
fn a_lower_quota_stops_growth_and_evicts_nothing() {
    let mut rig = with_tenant("groups: 2, maxConcurrency: 10");
    rig.install(&[
        ("wg/one@a", "maxConcurrency: 5"),
        ("wg/two@a", "maxConcurrency: 5"),
    ]);
    rig.apply(
        "et/a",
        &format!("{LENT}, quota: {{groups: 1, maxConcurrency: 2}}"),
    );
    assert_sent(rig.settle(), &[]);
    rig.install(&[
        ("wg/one@a", "maxConcurrency: 4"),
        ("wg/two@a", "maxConcurrency: 5"),
    ]);
    rig.apply("wg/one@a", "maxConcurrency: 5");
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("wg/one@a", QuotaExceeded, &[]);
}

#[test]
fn a_schedule_that_would_pass_the_quota_is_refused_before_its_time() {
    let mut rig = with_tenant("maxConcurrency: 10");
    rig.install(&[
        ("wg/one@a", "maxConcurrency: 5"),
        ("wg/two@a", "maxConcurrency: 5"),
    ]);
    let night = |two: u8| {
        format!(
            "timeZone: UTC, windows: [{{from: '22:00', to: '06:00', days: [Fri]}}], groups: [\
             {{groupRef: {{name: one}}, set: {{maxConcurrency: 9}}}}, \
             {{groupRef: {{name: two}}, set: {{maxConcurrency: {two}}}}}]"
        )
    };
    rig.apply("ws/night@a", &night(2));
    rig.settle();
    rig.assert_problem(
        "ws/night@a",
        QuotaExceeded,
        &["while this schedule is active"],
    );
    rig.install(&[("ws/night@a", &night(1))]);
    rig.advance(47 * 3600);
    rig.settle();
    assert_eq!(rig.value("group/a_one", "maxConcurrency").unwrap(), "9");
}

#[test]
fn neither_the_owner_nor_a_tenant_uses_up_the_schedules_of_another() {
    let sets =
        |name| format!("groups: [{{groupRef: {{name: {name}}}, set: {{maxConcurrency: 9}}}}]");
    let mut rig = with_tenant("schedules: 100");
    rig.install(&[
        ("et/c", "namespaces: [c]"),
        ("wg/etl@a", ""),
        ("wg/etl@c", ""),
    ]);
    for number in 10..74 {
        rig.apply(&format!("ws/s{number}"), &sets("adhoc"));
        rig.apply(&format!("ws/s{number}@a"), &sets("etl"));
    }
    rig.apply("ws/too-many@a", &sets("etl"));
    rig.apply("ws/night@c", &sets("etl"));
    rig.settle();
    rig.assert_problem("ws/too-many@a", BudgetExceeded, &["64 schedules"]);
    for group in ["group/adhoc", "group/a_etl", "group/c_etl"] {
        assert_eq!(rig.value(group, "maxConcurrency").unwrap(), "9");
    }
}

#[test]
fn a_forbidden_edit_loses_nothing() {
    let mut rig = with_tenant("");
    let routed = "user: ann, defaultGroupRef: {name: etl}";
    rig.install(&[("wg/etl@a", "maxConcurrency: 1"), ("ar/ann@a", routed)]);
    rig.apply("wg/etl@a", "maxConcurrency: 2, adopt: true");
    rig.apply(
        "ar/ann@a",
        "user: ann, defaultGroupRef: {name: dashboard, namespace: ns}",
    );
    assert_sent(rig.settle(), &[]);
}

#[test]
fn narrowing_gives_back_what_is_no_longer_lent_even_during_a_pause() {
    let mut rig = with_tenant("");
    let routing = format!("user: ann, defaultGroupRef: {SHARED}, queryTimeout: 1m");
    rig.install(&[("ar/ann@a", &routing), ("wg/etl@a", "")]);
    rig.pause("ar/ann@a");
    rig.pause("wg/etl@a");

    rig.apply("et/a", "namespaces: [a], users: [ann]");
    assert_sent(
        rig.settle(),
        &[
            "SET PROPERTY FOR 'ann' 'default_workload_group'='normal'",
            "REVOKE",
        ],
    );
    rig.assert_problem("ar/ann@a", NotPermitted, &["sharedGroupRefs"]);

    rig.apply("et/a", "namespaces: []");
    assert_sent(
        rig.settle(),
        &["SET PROPERTY FOR 'ann' 'query_timeout'", "DROP"],
    );
}

#[test]
fn a_grant_that_would_cover_another_group_is_refused_and_revoked() {
    let mut rig = with_tenant("");
    rig.install(&[
        ("wg/udit@a", ""),
        ("ar/ann@a", "user: ann, defaultGroupRef: {name: udit}"),
    ]);
    rig.by_hand("wg/axudit", "");
    assert_sent(rig.settle(), &["SET PROPERTY", "REVOKE"]);
    rig.assert_problem("ar/ann@a", NotPermitted, &["reads _ in a grant"]);
    assert!(!rig.problem("ar/ann@a").unwrap().message.contains("axudit"));
}

#[test]
fn a_tenant_that_overlaps_another_takes_nothing_from_it() {
    for (spec, words) in [
        ("namespaces: [a]", "the namespace a"),
        ("namespaces: [b], users: ['*b']", "the same users"),
        ("namespaces: [b], roles: [crew]", "the role crew"),
        ("namespaces: [b], namePrefix: A_x", "prefix"),
    ] {
        let mut rig = Rig::new();
        rig.install(&[
            ("et/older", "namespaces: [c], namePrefix: c"),
            ("et/a", LENT),
            ("wg/etl@a", ""),
        ]);
        rig.apply("et/older", spec);
        assert_sent(rig.settle(), &[]);
        rig.assert_problem("et/older", Conflict, &[words]);
        assert_eq!(rig.problem("wg/etl@a"), None);
    }
}

#[test]
fn a_missing_tenant_drops_nothing_and_a_terminating_one_is_in_use() {
    let mut rig = with_tenant("");
    rig.install(&[("wg/etl@a", "")]);
    let mut without = rig.clone();
    without.delete("et/a");
    assert_sent(without.settle(), &[]);
    without.assert_problem("wg/etl@a", NotPermitted, &[]);

    rig.resource("et/a").deleted = Some(rig.after(0));
    let problems = rig
        .plan()
        .outcomes
        .into_values()
        .filter_map(|it| it.problem);
    assert_eq!(Vec::from_iter(problems.map(|it| it.reason)), [InUse]);
}

#[test]
fn its_priorities_order_only_its_own_routings() {
    let mut rig = with_tenant("");
    let timeout = |rig: &Rig| rig.value("set/queryTimeout/bob", "queryTimeout").unwrap();
    rig.install(&[
        ("ar/bob@a", "user: bob, queryTimeout: 1m"),
        ("ar/crew@a", "role: crew, priority: 9, queryTimeout: 2m"),
    ]);
    assert_eq!(timeout(&rig), "2m");
    rig.install(&[("ar/team", "role: team, queryTimeout: 3m")]);
    assert_eq!(timeout(&rig), "3m");
    rig.delete("ar/crew@a");
    rig.settle();
    assert_eq!(timeout(&rig), "1m");
    rig.install(&[("ar/bob", "user: bob, queryTimeout: 4m")]);
    assert_eq!(timeout(&rig), "4m");
}
