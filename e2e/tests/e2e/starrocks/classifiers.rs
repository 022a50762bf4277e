//! Routing by classifiers.

use sluice_e2e::{Fault, World, group, routing};

use super::by_hand;
use crate::{NOTHING, assert_order};

const ANN: &str = "user=ann, query_type in (INSERT, SELECT)";

fn start() -> Option<World> {
    let world = World::starrocks()?;
    world.engine.add_user("ann");
    world.engine.sql("CREATE ROLE analyst");
    world.apply(group("a"), "");
    world.install(group("b"), "");
    Some(world)
}

#[test]
fn a_move_adds_before_it_removes_and_leaves_hand_made_classifiers_alone() {
    let Some(world) = start() else { return };
    let engine = &world.engine;
    world.install(routing("ann"), "user: ann, defaultGroupRef: {name: a}");
    engine.sql("ALTER RESOURCE GROUP a ADD (user='ann'), (user='bob')");
    assert_eq!(engine.group_chosen_for("ann"), "a");

    engine.proxy.inject("`b` ADD", Fault::Reject("not now"));
    world.apply(routing("ann"), "user: ann, defaultGroupRef: {name: b}");
    world.reports(routing("ann"), "EngineRejected", &["not now"]);
    assert_eq!(engine.classifiers("a"), [ANN, "user=ann", "user=bob"]);
    engine.proxy.heal();
    world.ready(routing("ann"));
    assert_order(&engine.proxy.writes(), &["`b` ADD", "`a` DROP"]);
    assert_eq!(engine.group_chosen_for("ann"), "b");

    world.remove(routing("ann"));
    assert_eq!(
        [engine.classifiers("a"), engine.classifiers("b")],
        [vec!["user=ann", "user=bob"], vec![]]
    );
}

#[test]
fn every_condition_reads_back_with_or_without_an_account() {
    let Some(world) = start() else { return };
    let engine = &world.engine;
    engine.sql("CREATE DATABASE sales");
    let all = "role: analyst, queryType: [select], sourceIp: 10.1.2.3/24, db: [sales], \
        planCpuCostRange: '[0, 1e9)', planMemCostRange: '[0.5,100)'";
    world.install(
        routing("ann"),
        &format!("user: ann, defaultGroupRef: {{name: a}}, classifiers: [{{{all}}}]"),
    );
    let shown = "user=ann, role=analyst, query_type in (SELECT), db='sales', \
        source_ip=10.1.2.3/24, plan_cpu_cost_range=[0.0, 1.0E9), plan_mem_cost_range=[0.5, \
        100.0)";
    assert_eq!(engine.classifiers("a"), [shown]);

    world.apply(
        routing("anyone"),
        "defaultGroupRef: {name: b}, classifiers: [{sourceIp: 127.0.0.0/8}, {db: [sales, hr]}]",
    );
    world.reports(routing("anyone"), "DependencyNotReady", &["hr"]);
    engine.sql("CREATE DATABASE hr");
    world.ready(routing("anyone"));
    assert_eq!(engine.group_chosen_for("ann"), "b");
    world.assert_quiet();

    world.remove(routing("anyone"));
    assert_eq!(engine.group_chosen_for("ann"), "default_wg");
    world.apply(
        routing("anyone"),
        "defaultGroupRef: {name: b}, classifiers: [{planCpuCostRange: '[5, 1)'}]",
    );
    world.reports(
        routing("anyone"),
        "InvalidSpec",
        &["classifiers[0].planCpuCostRange"],
    );
}

#[test]
fn a_users_own_routing_beats_that_of_a_role() {
    let Some(world) = start() else { return };
    world.engine.sql("GRANT analyst TO USER ann");
    world.engine.sql("SET DEFAULT ROLE analyst TO ann");
    world.install(
        routing("analysts"),
        "role: analyst, defaultGroupRef: {name: a}",
    );
    assert_eq!(world.engine.group_chosen_for("ann"), "a");
    world.install(routing("ann"), "user: ann, defaultGroupRef: {name: b}");
    assert_eq!(world.engine.group_chosen_for("ann"), "b");

    world.engine.sql("CREATE ROLE reader");
    let tied = world.install(
        routing("readers"),
        "role: reader, defaultGroupRef: {name: b}",
    );
    assert!(
        tied.message()
            .contains("either group: (role=analyst) of group a"),
        "{}",
        tied.message()
    );
}

#[test]
fn a_rival_for_the_same_queries_loses_and_a_successor_takes_over() {
    let Some(world) = start() else { return };
    world.install(routing("old"), "user: ann, defaultGroupRef: {name: a}");
    let writes = world.writes_during(|| {
        world.apply(routing("rival"), "user: ann, defaultGroupRef: {name: b}");
        world.reports(routing("rival"), "Conflict", &["AccountRouting old"]);
        world.remove(routing("rival"));
        world.install(routing("new"), "user: ann, defaultGroupRef: {name: a}");
        world.remove(routing("old"));
    });
    assert_eq!(writes, NOTHING);
    world.remove(routing("new"));
    assert_eq!(world.engine.classifiers("a"), NOTHING);
}

#[test]
fn an_equal_classifier_made_by_hand_is_used_but_stays() {
    let Some(world) = start() else { return };
    world
        .engine
        .sql("ALTER RESOURCE GROUP a ADD (user='ann', query_type in ('insert', 'select'))");
    world.install(routing("ann"), "user: ann, defaultGroupRef: {name: a}");
    world.remove(routing("ann"));
    assert_eq!(world.engine.classifiers("a"), [ANN]);
}

#[test]
fn a_lost_reply_adds_no_duplicate_and_a_dropped_classifier_comes_back() {
    let Some(world) = start() else { return };
    let engine = &world.engine;
    engine.proxy.inject("`a` ADD", Fault::LoseReply);
    world.install(routing("ann"), "user: ann, defaultGroupRef: {name: a}");
    engine.proxy.heal();
    world.resync();
    assert_eq!(engine.classifiers("a"), [ANN]);
    engine.sql("ALTER RESOURCE GROUP a DROP ALL");
    world.event(routing("ann"), "DriftRepaired", &["user=ann"]);
    assert_eq!(engine.classifiers("a"), [ANN]);
}

#[test]
fn what_takes_a_routings_queries_elsewhere_is_reported() {
    let Some(world) = start() else { return };
    let engine = &world.engine;
    world.install(routing("ann"), "user: ann, defaultGroupRef: {name: a}");

    engine.sql(&by_hand("other", "user='ann', query_type in ('select')"));
    world.wait_for(routing("ann"), "Ready with a note", |object| {
        object.is_ready() && object.message().contains("group other, score 2.1")
    });
    engine.sql("ALTER RESOURCE GROUP other ADD (user='ann', query_type in ('select', 'insert'))");
    world.reports(routing("ann"), "Overridden", &["group other", "ties"]);
    engine.sql("DROP RESOURCE GROUP other");

    engine.sql("ALTER USER 'ann' SET PROPERTIES ('session.resource_group'='b')");
    world.reports(
        routing("ann"),
        "Overridden",
        &["session.resource_group", "group b"],
    );
    assert_eq!(engine.group_chosen_for("ann"), "b");
}

#[test]
fn what_no_classifier_can_name_is_refused() {
    let Some(world) = start() else { return };
    world.engine.add_user("x");
    for (name, account, reason, word) in [
        ("missing", "user: nobody", "AccountNotFound", "nobody"),
        (
            "short",
            "user: x, classifiers: [{queryType: [select]}]",
            "Unsupported",
            "user x",
        ),
        ("host", "user: ann, host: 10.%", "Unsupported", "sourceIp"),
        ("built-in", "role: db_admin", "Unsupported", "built-in role"),
        (
            "database",
            "classifiers: [{db: [unknown]}]",
            "Unsupported",
            "database unknown",
        ),
    ] {
        world.apply(
            routing(name),
            &format!("{account}, defaultGroupRef: {{name: a}}"),
        );
        world.reports(routing(name), reason, &[word]);
    }
    assert_eq!(world.engine.proxy.count(" ADD "), 0);
}
