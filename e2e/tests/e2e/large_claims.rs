//! A claim that outgrows its annotation continues in ClaimParts. Long names get it there with few
//! users.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::ensure;
use engine_sim::Options;
use sluice_e2e::object::Kind;
use sluice_e2e::{World, eventually, group, policy, routing, rule};

use crate::{NOTHING, gated};

/// With this many members, a routing of [`RULES`] rules does not fit its annotation, and one of
/// half as many does.
const MEMBERS: usize = 80;
const RULES: usize = 16;

/// Their names have 128 characters, which is the most that Sluice takes.
fn members(numbers: Range<usize>) -> Vec<String> {
    numbers
        .map(|number| format!("member{number:0122}"))
        .collect()
}

fn install_rules(world: &World, prefix: &str) -> Vec<String> {
    let names: Vec<String> = (0..RULES)
        .map(|number| format!("{prefix}{number:055}"))
        .collect();
    for name in &names {
        world.apply(rule(name), "partitionNum: 100");
    }
    world.all_ready();
    names
}

fn with_rules(role: &str, rules: &[String]) -> String {
    let references: Vec<String> = rules
        .iter()
        .map(|name| format!("{{name: {name}}}"))
        .collect();
    format!(
        "role: {role}, queryTimeout: 10m, blockRuleRefs: [{}]",
        references.join(", ")
    )
}

/// Gives a user a time-out that the claim has to remember.
fn set_timeout_by_hand(world: &World, user: &str) {
    world
        .engine
        .sql(&format!("SET PROPERTY FOR '{user}' 'query_timeout' = '45'"));
}

#[track_caller]
fn assert_have(world: &World, users: &[String], group: &str, rules: &[impl AsRef<str>]) {
    let matching = world.engine.users_with(group, rules);
    let others = users.iter().filter(|user| !matching.contains(*user));
    assert_eq!(
        others.count(),
        0,
        "so many users lack the group {group} or its rules"
    );
}

/// Waits until the ClaimParts that exist belong to exactly these resources, each given as
/// `KIND/NAME`.
#[track_caller]
fn parts_belong_to(world: &World, expected: &[&str]) {
    eventually(|| {
        let parts = world.list(Kind::CLAIM_PART);
        let owners: BTreeSet<&str> = parts
            .iter()
            .map(|part| part["spec"]["resource"].as_str().unwrap())
            .collect();
        ensure!(owners.iter().eq(expected), "there are parts of {owners:?}");
        Ok(())
    });
}

#[test]
fn a_large_role_goes_through_an_edit_a_restart_a_rename_and_its_deletion() {
    let mut world = World::start();
    let members = members(0..MEMBERS);
    world.engine.add_role("analysts", &members);
    set_timeout_by_hand(&world, &members[7]);
    let first_rules = install_rules(&world, "first");
    let second_rules = install_rules(&world, "second");
    let found = world.engine.state();

    world.install(routing("old"), &with_rules("analysts", &first_rules));
    assert_have(&world, &members, "normal", &first_rules);
    parts_belong_to(&world, &["AccountRouting/old"]);

    let edited = with_rules("analysts", &second_rules);
    world.install(routing("old"), &edited);
    assert_have(&world, &members, "normal", &second_rules);

    let written = world.engine.proxy.writes().len();
    world.start_operator();
    world.assert_quiet();
    world.install(routing("new"), &edited);
    world.remove(routing("old"));
    parts_belong_to(&world, &["AccountRouting/new"]);
    assert_eq!(world.engine.proxy.writes()[written..], NOTHING);

    world.remove(routing("new"));
    world.engine.assert_state(&found);
    parts_belong_to(&world, &[]);
}

#[test]
fn two_roles_that_each_fit_hand_over_to_one_that_does_not() {
    let world = World::start();
    let members = members(0..MEMBERS);
    world.engine.add_role("everyone", &members);
    for (role, half) in ["east", "west"]
        .into_iter()
        .zip(members.chunks(MEMBERS / 2))
    {
        world.engine.sql(&format!("CREATE ROLE {role}"));
        for member in half {
            world
                .engine
                .sql(&format!("GRANT '{role}' TO '{member}'@'%'"));
        }
        set_timeout_by_hand(&world, &half[0]);
    }
    let rules = install_rules(&world, "rule");
    let found = world.engine.state();
    for role in ["east", "west"] {
        world.install(routing(role), &with_rules(role, &rules));
    }
    parts_belong_to(&world, &[]);

    let writes = world.writes_during(|| {
        world.install(routing("everyone"), &with_rules("everyone", &rules));
        world.delete(routing("east"));
        world.remove(routing("west"));
        world.gone(routing("east"));
        parts_belong_to(&world, &["AccountRouting/everyone"]);
    });
    assert_eq!(writes, NOTHING);

    world.remove(routing("everyone"));
    world.engine.assert_state(&found);
    parts_belong_to(&world, &[]);
}

/// This role also has more members than one pass takes.
#[test]
fn a_gate_stays_engaged_while_its_group_grows_past_the_annotation() {
    let Some(world) = World::simulated(Options::default()) else {
        return;
    };
    let gate_name = format!("shed{:060}", 0);
    let gate = policy(&gate_name);
    let members = members(0..1100);
    let (founders, newcomers) = members.split_at(100);
    world.engine.add_role("analysts", founders);
    // A resync of so many users is costly in a debug build, so the test asks for one when it needs
    // it.
    world.connect("resyncInterval: 1h");
    world.install(group("gated"), gated::GROUP_SPEC);
    world.install(
        routing("analysts"),
        "role: analysts, defaultGroupRef: {name: gated}",
    );
    world.install(gate, &gated::spec("1h"));
    let queries = [(); 2].map(|()| world.engine.hold_slot(&founders[0], "gated"));
    world.wait_for(gate, "engaged", |gate| gate.is("Engaged"));
    parts_belong_to(&world, &[]);

    let writes = world.writes_during(|| {
        for member in newcomers {
            world.engine.add_member("analysts", member);
        }
        // The edit makes the operator read everything. Rare samples keep a busy test machine from
        // releasing the gate.
        world.connect("resyncInterval: 1h, sampleInterval: 1m");
        eventually(|| {
            let bound = world
                .engine
                .proxy
                .count(&format!("'sql_block_rules'='{gate_name}'"));
            ensure!(bound >= members.len(), "only {bound} users are bound");
            Ok(())
        });
        world.all_ready();
    });
    assert_have(&world, &members, "gated", &[&gate_name]);
    parts_belong_to(&world, &[&format!("WorkloadPolicy/{gate_name}")]);
    assert!(world.ready(gate).is("Engaged"));
    assert!(
        writes.iter().all(|sql| !sql.contains("SQL_BLOCK_RULE `")),
        "the gate's rule was changed"
    );

    drop(queries);
    world.delete(gate);
    world.remove(routing("analysts"));
    world.gone(gate);
    assert_have(&world, &members, "normal", &NOTHING);
    assert_eq!(world.engine.rule(&gate_name), None);
    parts_belong_to(&world, &[]);
}
