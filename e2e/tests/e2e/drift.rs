//! What is changed by hand is put back, with an Event that says what it was.

use sluice_e2e::{World, group, policy, routing, rule};

use crate::runbook;

fn with_runbook(world: World) -> World {
    runbook::add_accounts(&world);
    runbook::install(&world);
    world
}

#[test]
fn a_changed_value_is_repaired_and_the_event_has_the_field_and_both_values() {
    let world = with_runbook(World::start());
    let wanted = world.engine.state();
    world
        .engine
        .sql("ALTER WORKLOAD GROUP dashboard PROPERTIES ('max_queue_size'='77')");
    world
        .engine
        .sql("ALTER SQL_BLOCK_RULE scan_guard PROPERTIES ('partition_num'='88')");
    world
        .engine
        .sql("ALTER WORKLOAD POLICY adhoc_guard PROPERTIES ('enabled'='false')");
    world
        .engine
        .sql("SET PROPERTY FOR 'bi_dashboard_user' 'default_workload_group' = 'adhoc'");

    world.event(
        group("dashboard"),
        "DriftRepaired",
        &["maxQueueSize", "77", "20"],
    );
    world.event(
        rule("scan-guard"),
        "DriftRepaired",
        &["partitionNum", "88", "2"],
    );
    world.event(
        policy("adhoc-guard"),
        "DriftRepaired",
        &["enabled", "false", "true"],
    );
    world.event(
        routing("bi-dashboard"),
        "DriftRepaired",
        &["defaultGroup", "is adhoc", "be dashboard"],
    );
    world.engine.assert_state(&wanted);

    world
        .engine
        .sql("ALTER WORKLOAD GROUP dashboard PROPERTIES ('max_concurrency'='99')");
    world.event(
        group("dashboard"),
        "DriftRepaired",
        &["maxConcurrency", "99", "8"],
    );
    world.assert_quiet();
}

#[test]
pub fn what_is_dropped_or_revoked_by_hand_is_back_after_one_resync() {
    let world = with_runbook(World::start());
    let wanted = world.engine.state();
    // The operator is frozen meanwhile, so that it finds all the changes at once.
    world.operator().signal("STOP").unwrap();
    world.engine.sql("DROP WORKLOAD POLICY adhoc_guard");
    world.engine.sql(
        "SET PROPERTY FOR 'adhoc_analyst' 'default_workload_group' = 'normal', \
         'sql_block_rules' = ''",
    );
    world.engine.sql("DROP WORKLOAD GROUP adhoc");
    world.engine.sql("DROP SQL_BLOCK_RULE scan_guard");
    world
        .engine
        .sql("REVOKE USAGE_PRIV ON WORKLOAD GROUP 'dashboard' FROM ROLE 'dashboard_reader'");
    world.operator().signal("CONT").unwrap();

    world.event(group("adhoc"), "DriftRepaired", &[]);
    world.event(
        routing("dashboard-readers"),
        "DriftRepaired",
        &["dashboard"],
    );
    world.resync();
    world.engine.assert_state(&wanted);
}

#[test]
fn an_edit_of_the_spec_is_not_drift() {
    let world = World::start();
    world.install(group("adhoc"), "maxConcurrency: 1");
    world.install(group("adhoc"), "maxConcurrency: 2");
    world.resync();
    world.assert_no_event("DriftRepaired");
}
