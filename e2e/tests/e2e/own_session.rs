//! No global variable, and no property of Sluice's account, changes what it reads of Doris.

use engine_sim::Options;
use sluice_e2e::sql::Session;
use sluice_e2e::world::ACCOUNT;
use sluice_e2e::{WAREHOUSE, World, policy, rule};

use crate::metrics::three_frontends;
use crate::{CANCEL_SLOW, NOTHING};

#[test]
pub fn global_variables_change_nothing_that_is_read() {
    let mut world = World::start();
    for name in ["a", "b"] {
        world.install(policy(name), &format!("allQueries: true, {CANCEL_SLOW}"));
    }
    let sent = world.engine.proxy.writes().len();
    for (variable, value) in [
        ("sql_select_limit", "1"),
        ("dry_run_query", "true"),
        ("workload_group", "'missing'"),
        ("exec_mem_limit", "2097152"),
        ("max_msg_size_of_result_receiver", "1"),
    ] {
        world
            .engine
            .sql(&format!("SET GLOBAL {variable} = {value}"));
    }
    world.start_operator();
    world.resync();
    world.all_ready();
    assert_eq!(world.engine.proxy.writes()[sent..], NOTHING);
    world
        .sluice(&["import"], "")
        .says(0, &["name: a", "name: b", "2 resources"]);
}

#[test]
fn the_hits_of_a_rule_cover_every_frontend_whatever_the_global_variable() {
    let Some(mut world) = three_frontends() else {
        return;
    };
    world.install(rule("forbidden"), "sql: forbidden_word, global: true");
    world
        .engine
        .sql("SET GLOBAL fetch_all_fe_for_system_table = false");
    world.start_operator();
    for frontend in 0..3 {
        let address = world.engine.simulator().address(frontend).to_string();
        let root = Session::connect(&address, "root", "").unwrap();
        root.query("SELECT 'forbidden_word'").unwrap_err();
    }
    let hits = "sluice_block_rule_hits_total";
    world.operator().exports(&[(hits, &[3])]);
}

#[test]
fn an_account_that_reaches_no_backend_is_reported_with_its_remedy() {
    let Some(world) = World::simulated(Options::default()) else {
        return;
    };
    let tag =
        |tag: &str| format!("SET PROPERTY FOR '{ACCOUNT}' 'resource_tags.location' = '{tag}'");
    world.engine.sql(&tag("nowhere"));
    world.reports(WAREHOUSE, "BackendUnavailable", &[&tag("default")]);
    world.engine.sql(&tag("default"));
    world.install(policy("p"), &format!("allQueries: true, {CANCEL_SLOW}"));
    world.ready(WAREHOUSE);
}

#[test]
fn a_limit_that_can_fail_its_reads_is_named() {
    let world = World::start();
    let set = format!("SET PROPERTY FOR '{ACCOUNT}' 'query_timeout' = '1'");
    world.engine.sql(&set);
    world.notes(WAREHOUSE, "so low a queryTimeout");
}

#[test]
fn in_cloud_mode_reads_outlive_the_compute_group_that_they_began_in() {
    let options = Options {
        cloud: true,
        ..Options::default()
    };
    let Some(world) = World::simulated(options) else {
        return;
    };
    let first = world.engine.sql("SHOW BACKENDS").remove(0);
    world.engine.sql(
        "ALTER SYSTEM ADD BACKEND '127.0.0.1:19051' PROPERTIES ('tag.compute_group_name' = 'etl')",
    );
    let spec = format!("allQueries: true, {CANCEL_SLOW}");
    world.install(policy("a"), &spec);
    world.engine.sql(&format!(
        "ALTER SYSTEM DROPP BACKEND '{}:{}'",
        first["Host"], first["HeartbeatPort"]
    ));
    world.install(policy("b"), &spec);
    world.all_ready();
}
