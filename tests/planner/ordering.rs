//! Budgets, replacements, and writes that do not take.

use std::sync::Arc;

use sluice_operator::{api::Reason::*, plan::Purpose};

use crate::rig::{Rig, assert_sent, doris};

fn policy(seconds: u32) -> String {
    format!(
        "groupRef: {{name: g}}, action: CancelQuery, conditions: [{{metric: QueryTime, operator: '>', value: {seconds}s}}]"
    )
}

fn with_limits(groups: i64, policies: i64) -> Rig {
    let (mut rig, mut dialect) = (Rig::new(), doris());
    (dialect.config.max_groups, dialect.config.max_policies) = (groups, policies);
    rig.engine.dialect = Arc::new(dialect);
    rig
}

#[test]
fn creation_and_removal_go_by_need() {
    let mut rig = Rig::new();
    rig.apply("wp/p", &policy(60));
    rig.apply(
        "ar/ann",
        "user: ann, defaultGroupRef: {name: g}, blockRuleRefs: [{name: r}]",
    );
    rig.apply("sbr/r", "tabletNum: 1");
    rig.apply("wg/g", "");
    assert_sent(
        rig.settle(),
        &[
            "CREATE WORKLOAD GROUP",
            "CREATE SQL_BLOCK_RULE",
            "GRANT",
            "SET PROPERTY FOR 'ann' 'default_workload_group'='g', 'sql_block_rules'='r'",
            "CREATE WORKLOAD POLICY",
        ],
    );
    rig.sync(&[]);
    rig.engine.usage = Some(rig.usage.clone());
    let steps = rig
        .plan()
        .steps()
        .map(|step| step.statements[0].text.clone())
        .collect();
    assert_sent(
        steps,
        &[
            "DROP WORKLOAD POLICY",
            "SET",
            "REVOKE",
            "DROP WORKLOAD GROUP",
            "DROP SQL_BLOCK_RULE",
        ],
    );
}

#[test]
fn shares_shrink_before_others_grow() {
    let mut rig = Rig::new();
    rig.install(&[("wg/a", "minCpuPercent: 30"), ("wg/b", "minCpuPercent: 70")]);
    rig.apply("wg/a", "minCpuPercent: 70");
    rig.apply("wg/b", "minCpuPercent: 30");
    assert_sent(
        rig.settle(),
        &["ALTER WORKLOAD GROUP `b`", "ALTER WORKLOAD GROUP `a`"],
    );
}

#[test]
fn a_share_shrinks_first_even_where_there_is_room() {
    let mut rig = Rig::new();
    rig.install(&[("wg/a", "minCpuPercent: 10"), ("wg/b", "minCpuPercent: 30")]);
    rig.apply("wg/a", "minCpuPercent: 30");
    rig.apply("wg/b", "minCpuPercent: 10");
    assert_sent(
        rig.settle(),
        &["ALTER WORKLOAD GROUP `b`", "ALTER WORKLOAD GROUP `a`"],
    );
}

#[test]
fn a_rival_that_agrees_does_not_shrink_a_paused_group_to_make_room() {
    let mut rig = Rig::new();
    let (cpu, memory) = (
        "minCpuPercent: 70, minMemoryPercent: 30",
        "minCpuPercent: 30, minMemoryPercent: 70",
    );
    rig.install(&[("wg/a", cpu), ("wg/b", memory)]);
    rig.apply("wg/a", memory);
    rig.pause("wg/a");
    rig.apply("wg/twin", &format!("name: a, {memory}"));
    rig.apply("wg/b", cpu);
    assert!(
        !rig.settle().iter().any(|sent| sent.contains("`a`")) && rig.claimed("wg/twin").is_empty()
    );
}

#[test]
fn groups_that_trade_cpu_for_memory_take_one_more_alter() {
    let mut rig = Rig::new();
    let (cpu, memory) = (
        "minCpuPercent: 70, minMemoryPercent: 30",
        "minCpuPercent: 30, minMemoryPercent: 70",
    );
    rig.install(&[("wg/a", cpu), ("wg/b", memory)]);
    rig.apply("wg/a", memory);
    rig.apply("wg/b", cpu);
    let shrink = "ALTER WORKLOAD GROUP `a` PROPERTIES ('min_cpu_percent'='30%')";
    assert_sent(
        rig.settle(),
        &[
            shrink,
            "ALTER WORKLOAD GROUP `b`",
            "ALTER WORKLOAD GROUP `a`",
        ],
    );
}

#[test]
fn a_group_over_budget_is_left_whole_and_names_the_others() {
    let mut rig = Rig::new();
    rig.by_hand("wg/old", "minMemoryPercent: 60");
    rig.install(&[
        ("wg/a", "minCpuPercent: 70, minMemoryPercent: 40"),
        ("wg/far", "computeGroups: [etl], minMemoryPercent: 100"),
    ]);
    rig.apply("wg/a", "minCpuPercent: 30, minMemoryPercent: 41");
    assert_sent(rig.settle(), &[]);
    rig.assert_problem(
        "wg/a",
        BudgetExceeded,
        &[
            "minMemoryPercent",
            "101%",
            "limit of 100%",
            "one of: group old (60%)",
        ],
    );
}

#[test]
fn a_pool_that_is_already_over_its_limit_still_allows_what_takes_no_more() {
    let mut rig = Rig::new();
    rig.install(&[("wg/a", "minCpuPercent: 50")]);
    rig.by_hand("wg/old", "minCpuPercent: 60");
    rig.apply("wg/a", "minCpuPercent: 50, maxConcurrency: 1");
    assert_sent(rig.settle(), &["ALTER"]);
}

#[test]
fn a_group_beyond_the_cap_is_made_once_another_is_dropped() {
    let mut rig = with_limits(3, 25);
    rig.install(&[("wg/a", "")]);
    rig.apply("wg/b", "");
    assert_sent(rig.settle(), &[]);
    rig.assert_problem(
        "wg/b",
        BudgetExceeded,
        &["would be 3", "limit of 2", "group a"],
    );
    assert!(rig.claimed("wg/b").is_empty());
    rig.delete("wg/a");
    rig.engine.usage = Some(rig.usage.clone());
    let plan = rig.plan();
    assert_eq!(
        (plan.steps().count(), &plan.outcomes[&1].problem),
        (2, &None),
        "one plan shows both"
    );
    assert_sent(
        rig.settle(),
        &["DROP WORKLOAD GROUP `a`", "CREATE WORKLOAD GROUP `b`"],
    );
}

#[test]
fn a_policy_is_replaced_behind_a_stand_in() {
    let mut rig = Rig::new();
    rig.install(&[("wg/g", ""), ("wp/p", &policy(60))]);
    rig.apply("wp/p", &policy(30));
    let (create, drop) = (
        |name| format!("CREATE WORKLOAD POLICY `{name}`"),
        |name| format!("DROP WORKLOAD POLICY IF EXISTS `{name}`"),
    );
    assert_sent(
        rig.settle(),
        &[&create("p_next"), &drop("p"), &create("p"), &drop("p_next")],
    );
    assert!(rig.sent.iter().all(|step| step.disruption.is_none()));
    assert_eq!(
        rig.sent
            .iter()
            .filter(|step| step.purpose == Purpose::Correct)
            .count(),
        1
    );
    assert_eq!(rig.claimed("wp/p"), ["policy/p"]);

    // Cut short after the stand-in was made, and then edited again.
    rig.apply("wp/p", &policy(20));
    rig.pass(&mut 2);
    rig.apply("wp/p", &policy(10));
    assert_sent(
        rig.settle(),
        &[
            &drop("p_next"),
            &create("p_next"),
            &drop("p"),
            &create("p"),
            &drop("p_next"),
        ],
    );
}

#[test]
fn with_no_room_for_a_stand_in_the_gap_is_marked() {
    let (full, mut taken, mut wanted) = (with_limits(15, 1), Rig::new(), Rig::new());
    taken.by_hand("wp/x", "name: p_next, allQueries: true, action: CancelQuery, conditions: [{metric: QueryTime, operator: '>', value: 1h}]");
    wanted
        .apply("wp/x", &format!("name: p_next, {}", policy(5)))
        .paused_until = Some(full.after(999));
    for mut rig in [full, taken, wanted] {
        rig.install(&[("wg/g", ""), ("wp/p", &policy(60))]);
        rig.apply("wp/p", &policy(30));
        assert_sent(
            rig.settle(),
            &[
                "DROP WORKLOAD POLICY IF EXISTS `p`",
                "CREATE WORKLOAD POLICY `p`",
            ],
        );
        assert!(rig.sent[0].disruption.is_some_and(|it| it.contains("gap")));
    }
}

#[test]
fn a_rule_changes_kind_with_its_users_covered_and_stays_if_the_new_one_is_refused() {
    let mut rig = Rig::new();
    rig.install(&[("sbr/r", "tabletNum: 1")]);
    rig.by_hand("ar/x", "user: ann, blockRuleRefs: [{name: r}]");
    rig.apply("sbr/r", r"sql: 'a\p{Nope}'");
    rig.refuse = Some("Nope");
    assert_sent(rig.settle(), &["CREATE SQL_BLOCK_RULE `r_next`"]);
    assert_eq!(rig.value("rule/r", "tabletNum").unwrap(), "1");
    rig.assert_problem("sbr/r", EngineRejected, &[]);

    rig.refuse = None;
    rig.apply("sbr/r", "sql: 'a+b'");
    let steps = rig
        .plan()
        .steps()
        .map(|step| step.statements[0].text.clone())
        .collect();
    let list = |rules| format!("SET PROPERTY FOR 'ann' 'sql_block_rules'='{rules}'");
    assert_sent(
        steps,
        &[
            "CREATE SQL_BLOCK_RULE `r_next`",
            &list("r,r_next"),
            "DROP",
            "CREATE",
            &list("r"),
            "DROP",
        ],
    );
}

#[test]
fn a_policy_covers_every_copy_and_follows_a_move_that_it_cannot_read_back() {
    let mut rig = Rig::new();
    rig.install(&[("wg/g", "computeGroups: [etl]"), ("wp/p", &policy(60))]);
    rig.apply("wg/g", "computeGroups: [bi, etl]");
    let rebind = "ALTER WORKLOAD POLICY `p` PROPERTIES ('workload_group'='bi.g')";
    assert_sent(
        rig.settle(),
        &[
            "CREATE WORKLOAD GROUP `g` FOR `bi`",
            "CREATE WORKLOAD POLICY `p_etl`",
            rebind,
        ],
    );
    assert_sent(rig.settle(), &[]);
}

#[test]
fn a_routing_keeps_its_old_rule_until_the_new_one_binds() {
    for account in ["user: ann", "role: team"] {
        let mut rig = Rig::new();
        let bound_to = |rule| format!("{account}, blockRuleRefs: [{{name: {rule}}}]");
        rig.install(&[("sbr/old", "tabletNum: 1"), ("ar/it", &bound_to("old"))]);
        rig.refuse = Some("`new`");
        rig.apply("sbr/new", "tabletNum: 2");
        rig.apply("ar/it", &bound_to("new"));
        rig.settle();
        assert!(rig.has("bind/old/ann"), "{account}");
    }
}

#[test]
fn a_routing_that_waits_for_a_copy_says_whether_any_resource_declares_it() {
    let mut rig = Rig::new();
    rig.install(&[("wg/g", "computeGroups: [etl]")]);
    rig.apply("ar/ann", "user: ann, defaultGroupRef: {name: g}");
    rig.settle();
    rig.assert_problem("ar/ann", DependencyNotReady, &["add its compute group"]);
    rig.apply("wg/g", "computeGroups: [default, etl]");
    rig.pause("wg/g");
    rig.settle();
    rig.assert_problem(
        "ar/ann",
        DependencyNotReady,
        &["see the resource that declares it"],
    );
}

#[test]
fn one_plan_has_a_release_that_another_has_only_just_made_possible() {
    let mut rig = Rig::new();
    rig.install(&[
        ("wg/g", "computeGroups: [etl]"),
        ("ar/a", "user: ann, resourceTags: [etl]"),
    ]);
    rig.install(&[("ar/z", "user: ann, defaultGroupRef: {name: g}")]);
    rig.apply("ar/a", "user: ann");
    rig.apply("ar/z", "user: ann");
    let plan = rig.plan();
    let parts = plan.steps().flat_map(|step| step.parts());
    let steps = parts.map(|step| step.change.item.key());
    assert_eq!(
        Vec::from_iter(steps),
        [
            "set/defaultGroup/ann",
            "grant/g/ann@%",
            "set/resourceTags/ann"
        ]
    );
}

#[test]
fn a_write_that_does_not_take_is_tried_twice_and_is_never_ready() {
    let mut rig = Rig::new();
    rig.install(&[("wg/g", "maxConcurrency: 1")]);
    rig.ignore = Some("ALTER");
    rig.apply("wg/g", "maxConcurrency: 2");
    assert_sent(rig.settle(), &["ALTER", "ALTER"]);
    rig.assert_problem(
        "wg/g",
        EngineRejected,
        &["maxConcurrency is 1, and should be 2"],
    );
}

#[test]
fn what_needs_an_edit_is_told_before_what_only_waits() {
    let mut rig = Rig::new();
    rig.install(&[("wg/g", "computeGroups: [etl]")]);
    rig.refuse = Some("query_timeout");
    rig.apply(
        "ar/ann",
        "user: ann, defaultGroupRef: {name: g}, queryTimeout: 1m",
    );
    rig.settle();
    rig.assert_problem("ar/ann", EngineRejected, &[]);
}

#[test]
fn a_rule_is_not_dropped_before_a_stand_in_has_been_accepted() {
    let mut rig = Rig::new();
    rig.install(&[("sbr/no-join", "tabletNum: 1")]);
    rig.apply("sbr/no-join", "sql: '(?i)join'");
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("sbr/no-join", InvalidSpec, &["matches its name"]);
    rig.refuse = Some("(?i)cross");
    rig.apply("sbr/no-join", "sql: '(?i)cross'");
    assert_sent(rig.settle(), &["CREATE SQL_BLOCK_RULE `no-join_next`"]);
    rig.by_hand("sbr/x", "name: no-join_next, tabletNum: 2");
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("sbr/no-join", Conflict, &["no-join_next"]);
}
