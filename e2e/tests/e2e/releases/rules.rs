//! Before 4.x a text rule sees every statement, and some releases forget it.

use std::collections::BTreeSet;

use anyhow::ensure;
use serde_json::json;
use sluice_e2e::sql::Session;
use sluice_e2e::{WAREHOUSE, World, dialect, eventually, group, routing, rule};

use super::{cluster_of, frontend};
use crate::{NOTHING, runbook};

fn is_blocked(session: &Session, comment: &str) -> bool {
    let Err(error) = session.query(&format!("SELECT 1 /* {comment} */")) else {
        return false;
    };
    let error = format!("{error:#}");
    assert!(error.contains("sql block rule"), "{error}");
    true
}

/// This fails if the operator sends a statement that is missing from its list of its own.
pub fn a_rule_against_any_statement_that_the_operator_sends_is_refused() {
    let world = World::start();
    runbook::add_accounts(&world);
    runbook::install(&world);
    world.patch(group("adhoc"), "spec: {maxConcurrency: 2}");
    world.patch(rule("scan-guard"), "spec: {partitionNum: 3}");
    world.all_ready();
    world.kubectl(&["delete", "--filename", &dialect::runbook(), "--timeout=60s"]);

    let keywords = |sql: &str| {
        sql.split(['\'', '`', '(', '=', ','])
            .next()
            .map(|words| words.trim().to_owned())
    };
    // A rule may block the count of rejections.
    let statements = world
        .engine
        .proxy
        .statements()
        .into_iter()
        .filter(|sql| !sql.contains("enable_audit_plugin"));
    let openings: BTreeSet<String> = statements.filter_map(|sql| keywords(&sql)).collect();
    assert!(openings.len() > 15, "{openings:#?}");
    let writes = world.writes_during(|| {
        for opening in &openings {
            world.apply(
                rule("guard"),
                &format!("global: true, sql: {}", json!(format!("^{opening}"))),
            );
            world.reports(rule("guard"), "SelfLockout", &[opening]);
        }
    });
    assert_eq!(writes, NOTHING);
}

pub fn a_rule_that_matches_its_own_text_is_altered_without_a_gap() {
    let world = World::start();
    world.engine.add_user("ann");
    let ann = world.engine.sign_in("ann");
    let guard = rule("guard");
    world.install(guard, "global: true, sql: DROP TABLE");
    let pattern = r"DROP TABLE|it's \d_%\\é";
    let writes = world
        .writes_during(|| world.install(guard, &format!("global: true, sql: {}", json!(pattern))));
    assert!(
        writes
            .iter()
            .all(|sql| sql.starts_with("ALTER") && !sql.contains("false")),
        "{writes:#?}"
    );
    assert_eq!(world.engine.rule("guard").unwrap()["Sql"], pattern);
    assert!(is_blocked(&ann, "DROP TABLE") && !is_blocked(&ann, "IS NOT NULL"));

    world.install(guard, "global: true, sql: DROP TABLE, enabled: false");
    assert!(!is_blocked(&ann, "DROP TABLE"));
    world.remove(guard);
}

pub fn a_rule_that_matches_a_name_does_not_stop_its_owner() {
    let world = World::start();
    world.engine.add_user("payroll");
    let before = world.engine.state();
    world.install(rule("guard"), "global: true, sql: payroll");
    world.apply(group("payroll"), "maxConcurrency: 1");
    world.apply(rule("scans"), "tabletNum: 1");
    world.install(
        routing("x"),
        "user: payroll, defaultGroupRef: {name: payroll}, blockRuleRefs: [{name: scans}]",
    );
    assert_eq!(
        world.engine.group("payroll").unwrap()["max_concurrency"],
        "1"
    );
    for id in [routing("x"), group("payroll"), rule("scans"), rule("guard")] {
        world.remove(id);
    }
    world.engine.assert_state(&before);
}

pub fn a_rule_widened_by_hand_to_block_its_own_drop_is_removed() {
    let world = World::start();
    world.install(rule("guard"), "global: true, sql: cross join");
    world.operator().signal("STOP").unwrap();
    world
        .engine
        .sql("ALTER SQL_BLOCK_RULE guard PROPERTIES ('sql'='(?i)^drop')");
    world.delete(rule("guard"));
    world.operator().signal("CONT").unwrap();
    world.gone(rule("guard"));
    assert_eq!(world.engine.rule("guard"), None);
}

pub fn a_hand_made_rule_that_locks_the_operator_out_is_named() {
    let mut world = World::start();
    world.install(group("adhoc"), "");
    world
        .engine
        .sql("CREATE SQL_BLOCK_RULE theirs PROPERTIES ('sql'='^SHOW WORKLOAD', 'global'='true')");
    world.start_operator();
    world.reports(
        WAREHOUSE,
        "SelfLockout",
        &["SHOW WORKLOAD GROUPS", "theirs"],
    );
    world.engine.sql("DROP SQL_BLOCK_RULE theirs");
    world.all_ready();
}

pub fn a_pattern_is_sent_again_when_any_frontend_restarts() {
    let Some(world) = cluster_of(2, &[]) else {
        return;
    };
    world.install(rule("guard"), "global: true, sql: forbidden");
    world.install(rule("scans"), "tabletNum: 1");
    for index in [1, 0] {
        // This also lets a second pass, which is how finely a start time shows.
        world.assert_quiet();
        world.operator().signal("STOP").unwrap();
        world.engine.simulator().restart(index).unwrap();
        let session = frontend(&world, index);
        assert!(!is_blocked(&session, "forbidden"));
        world.operator().signal("CONT").unwrap();
        eventually(|| {
            ensure!(is_blocked(&session, "forbidden"), "the rule blocks nothing");
            Ok(())
        });
    }
    world.all_ready();
    world.assert_quiet();
    // It leaves out what it would have to change.
    world.sluice(&["import"], "").says(0, &["sql: forbidden"]);
    assert_eq!(world.engine.proxy.count("`scans`"), 1);
    world.assert_no_event("DriftRepaired");
}
