//! Text rules, and the switch that each frontend forgets.

use anyhow::ensure;
use engine_sim::Options;
use sluice_e2e::sql::Session;
use sluice_e2e::{WAREHOUSE, World, eventually, rule};

use super::simulator;
use crate::NOTHING;

const ON: &str = "enableSqlBlacklist: true";

fn blocks(address: &str, sql: &str) -> bool {
    let refusal = Session::connect(address, "root", "")
        .unwrap()
        .query(sql)
        .err();
    refusal.is_some_and(|error| format!("{error:#}").contains("blacklist"))
}

#[test]
fn an_entry_is_ready_only_while_the_switch_is_on() {
    let Some(world) = World::starrocks() else {
        return;
    };
    let blocks = |sql| blocks(&world.engine.address, sql);
    world.apply(
        rule("r"),
        r#"sql: "(?i)SELECT  'it''s\\s\\d'; --|42", global: true"#,
    );
    world.reports(
        rule("r"),
        "SwitchedOff",
        &["has the entry", "enableSqlBlacklist"],
    );
    assert_eq!(world.engine.blacklist(), [r"(?i)select 'it''s\s\d'; --|42"]);
    assert!(!blocks("SELECT 42"));
    assert_eq!(
        world.engine.proxy.count("ADMIN SET"),
        0,
        "nobody asked for the switch"
    );

    world.connect(ON);
    world.ready(rule("r"));
    assert!(blocks("SELECT 42") && !blocks("SELECT 43"));
    world.assert_quiet();
    world.connect("");
    world.reports(rule("r"), "SwitchedOff", &[]);
}

#[test]
fn equal_patterns_share_an_entry_and_one_made_by_hand_stays() {
    let Some(world) = World::starrocks() else {
        return;
    };
    world.connect(ON);
    world.engine.sql("ADD SQLBLACKLIST 'by hand'");
    world.install(rule("one"), "sql: cross join, global: true");
    let writes = world.writes_during(|| {
        world.install(rule("two"), "sql: ' CROSS  JOIN', global: true");
        world.install(rule("three"), "sql: by hand, global: true");
        world.remove(rule("one"));
        world.remove(rule("three"));
    });
    assert_eq!(writes, NOTHING);

    let edit = world.writes_during(|| world.install(rule("two"), "sql: full join, global: true"));
    crate::assert_order(&edit, &["ADD SQLBLACKLIST", "DELETE SQLBLACKLIST"]);
    assert_eq!(world.engine.blacklist(), ["by hand", "full join"]);
    world.install(rule("two"), "sql: full join, global: true, enabled: false");
    assert_eq!(world.engine.blacklist(), ["by hand"]);
}

#[test]
fn a_rule_that_matches_everything_can_be_removed() {
    let Some(mut world) = World::starrocks() else {
        return;
    };
    world.connect(ON);
    world.install(rule("all"), "sql: '.*', global: true");
    assert!(blocks(&world.engine.address, "SELECT 1"));
    world.start_operator();
    world.remove(rule("all"));
    assert!(!blocks(&world.engine.address, "SELECT 1"));
}

#[test]
fn what_the_blacklist_would_misread_is_refused() {
    let Some(world) = World::starrocks() else {
        return;
    };
    for (spec, word) in [
        (r"sql: 'from\s+\S+', global: true", r"\S"),
        ("sql: ' ', global: true", "blank"),
        ("sql: join", "global: true"),
        (
            "sqlHash: d41d8cd98f00b204e9800998ecf8427e, global: true",
            "spec.sql",
        ),
        ("partitionNum: 2, global: true", "AccountRouting"),
        ("tabletNum: 2", "partitionNum"),
    ] {
        world.apply(rule("r"), spec);
        world.reports(rule("r"), "Unsupported", &[word]);
    }
    // In lower case this range runs backwards.
    world.apply(rule("r"), "sql: 'x([A-_]+|y)', global: true");
    world.reports(rule("r"), "InvalidSpec", &["not a regular expression"]);
    assert_eq!(world.engine.proxy.writes(), NOTHING);
}

#[test]
fn a_frontend_that_restarts_is_noticed_and_gets_the_switch_again() {
    let Some(world) = World::simulated(Options {
        frontends: 3,
        ..simulator()
    }) else {
        return;
    };
    let simulator = world.engine.simulator();
    let address = |frontend| simulator.address(frontend).to_string();
    world
        .engine
        .sql("ADMIN SET FRONTEND CONFIG ('enable_sql_blacklist'='true')");
    world.install(rule("r"), "sql: '42', global: true");
    simulator.restart(2).unwrap();
    world.reports(rule("r"), "SwitchedOff", &[&address(2)]);

    world.connect(ON);
    world.ready(rule("r"));
    simulator.stop(1);
    for frontend in [2, 0, 1] {
        simulator.restart(frontend).unwrap();
        eventually(|| {
            ensure!(blocks(&address(frontend), "SELECT 42"), "the switch is off");
            Ok(())
        });
    }
    world.ready(WAREHOUSE);
    assert_eq!(world.engine.proxy.count("ADD SQLBLACKLIST"), 1);
}
