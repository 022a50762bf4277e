//! Which resources a narrow pass plans, and what it must still know of the others.

use std::collections::BTreeSet;

use proptest::{collection::vec, prelude::*};
use sluice_operator::{
    api::Reason,
    converge::Backlog,
    model::{Depth, Desired, Objects, Scope, Tenant},
};

use crate::{
    rig::{Rig, assert_sent, id, item, manifest, resource},
    scenarios::config,
};

const CANCEL: &str =
    "action: CancelQuery, conditions: [{metric: BeScanRows, operator: '>', value: 9}]";

fn with_two_tenants() -> Rig {
    let mut rig = Rig::new();
    let lent = "namespaces: [a], users: [ann], sharedGroupRefs: [{name: adhoc}], \
                quota: {maxConcurrency: 5}";
    rig.install(&[
        ("et/a", lent),
        ("et/b", "namespaces: [b], users: [bob]"),
        ("wg/adhoc", "name: common"),
        ("wg/dashboard", ""),
        ("sbr/scan", "partitionNum: 1"),
        ("wg/etl@a", "maxConcurrency: 2"),
        ("wg/reports@a", "maxConcurrency: 2"),
        ("sbr/scan@a", "partitionNum: 1"),
        ("sbr/other@a", "partitionNum: 1"),
        ("wg/etl@b", ""),
        ("sbr/scan@b", "partitionNum: 1"),
        ("wp/guard@b", &format!("groupRef: {{name: etl}}, {CANCEL}")),
        ("ar/bob@b", "user: bob, defaultGroupRef: {name: etl}"),
    ]);
    rig.sent.clear();
    rig
}

fn narrow(users: &[&str]) -> Scope {
    let users = users.iter().map(|user| user.parse().unwrap()).collect();
    Scope::of_users(Depth::Protection, users).with_objects(Objects::Needed)
}

/// Runs one narrow pass, with no resync after it, and returns its statements.
fn narrow_pass(rig: &mut Rig, users: &[&str]) -> Vec<String> {
    rig.converge(&narrow(users), &mut Backlog::default(), &mut { usize::MAX });
    rig.statements()
}

#[track_caller]
fn assert_planned(rig: &Rig, users: &[&str], expected: &[&str]) {
    let resources = rig.listed();
    let plan = rig.plan_for(&resources, &narrow(users));
    let planned = plan.outcomes.keys().map(|at| resources[*at].id.clone());
    let expected = expected.iter().map(|name| id(name));
    assert_eq!(BTreeSet::from_iter(planned), BTreeSet::from_iter(expected));
}

#[test]
fn an_edit_plans_nothing_of_another_tenant() {
    let mut rig = with_two_tenants();
    assert_planned(&rig, &[], &[]);
    rig.apply("ar/ann@a", "user: ann, blockRuleRefs: [{name: scan}]");
    let groups = ["wg/adhoc", "wg/etl@a", "wg/reports@a"];
    let others = ["ar/ann@a", "sbr/scan@a"];
    assert_planned(&rig, &["ann"], &[&groups[..], &others].concat());
}

#[test]
fn a_tenants_rule_is_edited_on_its_own() {
    let mut rig = with_two_tenants();
    rig.apply("sbr/scan@a", "partitionNum: 2");
    assert_planned(&rig, &[], &["sbr/scan@a"]);
    assert_sent(narrow_pass(&mut rig, &[]), &["ALTER SQL_BLOCK_RULE"]);
}

#[test]
fn a_new_rule_is_counted_by_the_pass_that_applies_it() {
    let mut rig = with_two_tenants();
    assert_eq!(rig.outcome("et/a").amounts["rules"].0, 2);
    rig.apply("sbr/third@a", "partitionNum: 2");
    assert_sent(narrow_pass(&mut rig, &[]), &["CREATE SQL_BLOCK_RULE"]);
    let used = &rig.outcome("et/a").amounts;
    assert_eq!(used["rules"].0, 3);
    assert_eq!(used["maxConcurrency"].0, 4);
}

#[test]
fn an_edit_of_the_owner_plans_only_what_it_refers_to() {
    let mut rig = with_two_tenants();
    rig.apply("sbr/scan", "partitionNum: 2");
    rig.apply("ar/cy", "user: cy, defaultGroupRef: {name: dashboard}");
    assert_planned(&rig, &["cy"], &["sbr/scan", "ar/cy", "wg/dashboard"]);
}

#[test]
fn a_policy_is_planned_with_its_group() {
    let mut rig = with_two_tenants();
    rig.apply("wg/etl@b", "maxConcurrency: 1");
    assert_planned(&rig, &[], &["et/b", "wg/etl@b", "wp/guard@b"]);
}

#[test]
fn the_owner_takes_over_an_object_that_has_a_tenants_name() {
    for (name, spec, tenants) in [
        ("sbr/own", "name: b_scan, partitionNum: 9", "sbr/scan@b"),
        ("wg/own", "name: a_etl, maxConcurrency: 1", "wg/etl@a"),
    ] {
        let mut rig = with_two_tenants();
        rig.apply(name, spec);
        assert_sent(narrow_pass(&mut rig, &[]), &["ALTER"]);
        assert_eq!(rig.claimed(tenants), [""; 0]);
        rig.settle();
        rig.assert_problem(tenants, Reason::Conflict, &["belongs to", "another name"]);
        assert_eq!(rig.claimed(name).len(), 1);
    }
}

#[test]
fn groups_that_have_not_changed_still_use_up_the_quota() {
    let mut rig = with_two_tenants();
    rig.apply("wg/etl@a", "maxConcurrency: 4");
    assert_sent(narrow_pass(&mut rig, &[]), &[]);
    rig.apply("wg/etl@a", "maxConcurrency: 3");
    assert_sent(narrow_pass(&mut rig, &[]), &["ALTER WORKLOAD GROUP"]);
    assert_eq!(rig.outcome("et/a").amounts["maxConcurrency"].0, 5);
}

#[test]
fn an_object_whose_holder_has_not_changed_cannot_be_adopted() {
    for (name, spec) in [
        ("sbr/thief", "name: scan, partitionNum: 9, adopt: true"),
        (
            "wg/thief",
            "name: dashboard, maxConcurrency: 9, adopt: true",
        ),
    ] {
        let mut rig = with_two_tenants();
        rig.apply(name, spec);
        assert_sent(narrow_pass(&mut rig, &[]), &[]);
        assert_eq!(rig.claimed(name), [""; 0]);
        rig.settle();
        rig.assert_problem(name, Reason::Conflict, &["belongs to"]);
    }
}

#[test]
fn a_routing_outside_the_scope_keeps_a_terminating_tenant_in_force() {
    let mut rig = Rig::new();
    rig.install(&[
        ("et/a", "namespaces: [a], users: [ann]"),
        ("ar/ann@a", "user: ann, queryTimeout: 1m"),
    ]);
    rig.resource("et/a").deleted = Some(rig.now);
    let scope = Scope::of_objects(Depth::Everything);
    rig.converge(&scope, &mut Backlog::default(), &mut { usize::MAX });
    rig.assert_problem("et/a", Reason::InUse, &[]);
}

#[test]
fn the_first_pass_on_a_new_connection_restores_a_lost_rule() {
    let mut rig = with_two_tenants();
    rig.engine.put(&item("rule/scan"), None);
    let mut backlog = Backlog::default();
    backlog.restart(BTreeSet::new());
    let first = backlog.next(10).unwrap();
    assert_eq!(first.scope.depth, Depth::Protection);
    rig.converge(&first.scope, &mut backlog, &mut { usize::MAX });
    assert!(rig.has("rule/scan"));
}

/// A tenant whose names are so short and so alike that many pairs overlap.
fn tenant() -> impl Strategy<Value = Tenant> {
    let lists = (
        vec("[a-c]{1,2}", 0..2),
        vec("[ab]{1,3}|[ab]{0,2}\\*[ab]{0,2}", 0..2),
        vec("[a-c]{1,2}", 0..2),
    );
    ("[aAbéÉ]{1,3}", lists).prop_map(|(prefix, (namespaces, users, roles))| {
        let spec = format!(
            "namePrefix: {prefix}, namespaces: {namespaces:?}, users: {users:?}, roles: {roles:?}"
        );
        match resource(manifest("et/a", &spec)).desired {
            Ok(Desired::Tenant(tenant)) => *tenant,
            other => panic!("{other:?}"),
        }
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn tenants_that_overlap_are_found_by_their_stems(tenants in vec(tenant(), 12)) {
        let extends = |one: &Tenant, other: &Tenant| {
            one.stems.iter().any(|stem| other.stems.iter().any(|start| stem.starts_with(start)))
        };
        for one in &tenants {
            for other in tenants.iter().filter(|other| one.overlap(other).is_some()) {
                prop_assert!(extends(one, other) || extends(other, one), "{one:?} {other:?}");
            }
        }
    }
}
