//! Blockers, drains, spare copies, and deletion without an engine.

use sluice_operator::{api::Reason::*, model::Dependent};

use crate::rig::{Rig, assert_sent, item};

const TO_G: &str = "user: ann, defaultGroupRef: {name: g}";
const POLICY: &str = "groupRef: {name: g}, action: CancelQuery, conditions: [{metric: QueryTime, operator: '>', value: 1m}]";

fn dependent(description: &str, group: &str, rule: &str) -> Dependent {
    Dependent {
        worker: None,
        description: description.into(),
        group: Some(group.into()),
        rules: vec![rule.into()],
    }
}

#[test]
fn a_group_in_use_names_every_blocker_and_takes_no_new_ones() {
    let mut rig = Rig::new();
    rig.install(&[
        ("wg/g", ""),
        ("wg/h", ""),
        ("ar/ann", "user: ann, groupRefs: [{name: g}, {name: h}]"),
    ]);
    rig.by_hand("ar/x", "user: bob, defaultGroupRef: {name: g}");
    rig.by_hand("wp/handmade", POLICY);
    rig.usage.jobs = Ok(vec![
        dependent("routine load db.job", "g", ""),
        dependent("elsewhere", "h", ""),
    ]);
    rig.delete("wg/g");
    rig.apply("ar/cy", "user: cy, groupRefs: [{name: g}]");
    assert_sent(rig.settle(), &[]);
    let blockers = "in use by: AccountRouting ann, AccountRouting cy, policy handmade, routine load db.job, \
        the default group of user bob, the grant of group g to user 'ann'@'%';";
    rig.assert_problem("wg/g", InUse, &[blockers]);
    rig.assert_problem("ar/cy", DependencyNotReady, &["being deleted"]);
    assert_eq!(rig.problem("ar/ann"), None);
}

#[test]
fn a_rule_in_use_names_its_users() {
    let mut rig = Rig::new();
    rig.install(&[("sbr/r", "tabletNum: 1")]);
    rig.by_hand("ar/x", "user: bob, blockRuleRefs: [{name: r}]");
    rig.engine.unmanaged_dependents = vec![
        dependent("user odd:name", "", "r"),
        dependent("user other:name", "", "s"),
    ];
    rig.delete("sbr/r");
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("sbr/r", InUse, &["by: user bob, user odd:name;"]);
}

#[test]
fn a_grant_goes_with_its_last_holder_unless_a_default_rests_on_it_alone() {
    let mut rig = Rig::new();
    let team = "role: team, groupRefs: [{name: g}]";
    rig.install(&[("wg/g", ""), ("ar/one", team), ("ar/two", team)]);
    rig.delete("ar/one");
    assert_sent(rig.settle(), &[]);

    rig.by_hand("ar/x", TO_G);
    let grant = rig.engine.items.remove(&item("grant/g/ann@%"));
    rig.delete("ar/two");
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("ar/two", InUse, &["by: the default group of user ann;"]);
    rig.engine.put(&item("grant/g/ann@%"), grant);
    assert_sent(
        rig.settle(),
        &["REVOKE USAGE_PRIV ON WORKLOAD GROUP 'g' FROM ROLE 'team'"],
    );
}

#[test]
fn an_administrators_default_rests_on_no_grant() {
    let mut rig = Rig::new();
    rig.install(&[
        ("wg/g", ""),
        ("ar/ann", "user: ann, groupRefs: [{name: g}]"),
    ]);
    rig.by_hand("ar/x", TO_G);
    std::sync::Arc::make_mut(&mut rig.engine.accounts)
        .users
        .get_mut("ann")
        .unwrap()
        .hosts[0]
        .1
        .every_group = true;
    rig.delete("ar/ann");
    rig.engine.usage = None;
    assert_eq!(rig.plan().steps().count(), 1);
}

#[test]
fn a_group_drains_until_its_queries_end_or_the_time_is_up() {
    for busy in [Some(vec![item("group/g")]), None] {
        let mut rig = Rig::new();
        rig.install(&[("wg/g", "")]);
        rig.usage.busy = busy;
        rig.delete("wg/g");
        assert_sent(rig.settle(), &[]);
        rig.advance(59);
        assert_sent(rig.settle(), &[]);
        rig.assert_problem("wg/g", Draining, &["after 1m"]);
        let mut idle = rig.clone();
        idle.usage.busy = Some(vec![item("group/normal")]);
        assert_sent(idle.settle(), &["DROP"]);
        rig.advance(1);
        assert_sent(rig.settle(), &["DROP"]);
    }
}

#[test]
fn what_could_not_be_read_is_not_taken_for_unused() {
    let mut rig = Rig::new();
    rig.install(&[
        ("wg/g", ""),
        ("sbr/r", "tabletNum: 1"),
        ("ar/ann", "user: ann, queryTimeout: 1m"),
    ]);
    rig.sync(&[]);
    rig.engine.complete = false;
    assert_sent(rig.settle(), &["SET PROPERTY"]);
    rig.engine.complete = true;
    rig.usage.jobs = Err(EngineRejected.because("no list of jobs"));
    assert_sent(rig.settle(), &["DROP SQL_BLOCK_RULE"]);
    rig.assert_problem("wg/g", EngineRejected, &["no list of jobs"]);
}

#[test]
fn unreadable_policies_are_not_made_again_but_can_be_deleted() {
    let mut rig = Rig::new();
    rig.install(&[("wg/g", ""), ("wp/p", POLICY)]);
    rig.engine.put(&item("policy/p"), None);
    rig.engine.policies_unknown = Some(BackendUnavailable.because("no backend"));
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("wp/p", BackendUnavailable, &[]);
    rig.delete("wp/p");
    assert_sent(rig.settle(), &["DROP WORKLOAD POLICY IF EXISTS"]);
    assert!(!rig.exists("wp/p"));
}

#[test]
fn a_spare_copy_is_reported_holds_nothing_up_and_goes_when_it_can() {
    let mut rig = Rig::new();
    rig.install(&[
        ("wg/g", "computeGroups: [default, etl]"),
        ("wg/far", "name: g, computeGroups: [far]"),
        ("ar/ann", TO_G),
    ]);
    rig.apply("wg/g", "");
    rig.delete("wg/far");
    assert_sent(rig.settle(), &[]);
    let outcome = rig.outcome("wg/g");
    assert!(outcome.problem.is_none() && !rig.exists("wg/far"));
    assert!(
        outcome.notes[0].contains("compute group etl")
            && outcome.notes[1].contains("compute group far")
    );
    rig.apply("ar/ann", "user: ann, groupRefs: [{name: g}]");
    assert_sent(
        rig.settle(),
        &[
            "SET PROPERTY",
            "DROP WORKLOAD GROUP `g` FOR `etl`",
            "DROP WORKLOAD GROUP `g` FOR `far`",
        ],
    );
}

#[test]
fn a_spare_copy_stays_with_its_own_resource_rather_than_another_of_that_name() {
    let mut rig = Rig::new();
    rig.install(&[
        ("wg/g", ""),
        ("wg/far", "name: g, computeGroups: [etl, far]"),
        ("ar/ann", TO_G),
    ]);
    rig.install(&[("wg/far", "name: g, computeGroups: [far]")]);
    assert!(rig.outcome("wg/far").notes[0].contains("compute group etl"));
}

#[test]
fn a_copy_that_a_resource_refers_to_is_not_spare() {
    let mut rig = Rig::new();
    rig.install(&[
        ("wg/g", ""),
        ("wg/far", "name: g, computeGroups: [far]"),
        ("wp/p", POLICY),
    ]);
    rig.delete("wg/g");
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("wg/g", InUse, &["by: WorkloadPolicy p;"]);
}

#[test]
fn a_default_goes_back_to_normal_if_the_group_it_had_is_gone() {
    let mut rig = Rig::new();
    rig.by_hand("wg/old", "");
    rig.by_hand("ar/x", "user: ann, defaultGroupRef: {name: old}");
    rig.install(&[("wg/g", ""), ("ar/ann", TO_G)]);
    rig.engine.put(&item("group/old"), None);
    rig.delete("ar/ann");
    assert_sent(
        rig.settle(),
        &[
            "SET PROPERTY FOR 'ann' 'default_workload_group'='normal'",
            "REVOKE",
        ],
    );
}

#[test]
fn without_an_engine_only_retain_ends_until_the_rest_is_abandoned() {
    let mut rig = Rig::new();
    rig.install(&[
        ("wg/kept", "deletionPolicy: Retain"),
        ("wg/g", ""),
        ("wg/live", ""),
    ]);
    rig.offline = Some(ClusterUnreachable.because("down"));
    rig.delete("wg/kept");
    rig.delete("wg/g");
    rig.settle();
    assert!(!rig.exists("wg/kept") && rig.outcome("wg/kept").abandoned.is_empty());
    rig.assert_problem("wg/g", ClusterUnreachable, &["deletionPolicy: Retain"]);
    rig.context.abandon = true;
    rig.settle();
    assert_eq!(rig.outcome("wg/g").abandoned, ["group g"]);
    assert!(!rig.exists("wg/g") && rig.claimed("wg/live") == ["group/live"]);
}

#[test]
fn observing_keeps_a_terminating_resource_and_shows_the_drop() {
    let mut rig = Rig::new();
    rig.install(&[("wg/g", "")]);
    rig.cluster.observes = true;
    rig.usage.busy = None;
    rig.delete("wg/g");
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("wg/g", Observing, &[]);
    assert_eq!(
        (rig.claimed("wg/g"), &rig.outcome("wg/g").pending),
        (
            vec!["group/g".into()],
            &vec!["DROP WORKLOAD GROUP `g`".into()]
        )
    );
}

#[test]
fn a_deletion_during_an_outage_keeps_the_claims_on_every_engine() {
    let mut rig = Rig::new();
    rig.install(&[("wg/g", "")]);
    let mut other = Rig::new().engine.clone();
    other.engine = "another".into();
    let first = std::mem::replace(&mut rig.engine, other);
    rig.settle();
    rig.engine = first;
    rig.offline = Some(ClusterUnreachable.because("down"));
    rig.delete("wg/g");
    rig.settle();
    rig.offline = None;
    assert_sent(rig.settle(), &["DROP WORKLOAD GROUP"]);
    assert!(!rig.exists("wg/g"));
}
