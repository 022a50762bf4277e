//! The runbook for StarRocks, which is in config/examples.

use serde_json::{Value, json};
use sluice_e2e::namespace::fields;
use sluice_e2e::world::connection;
use sluice_e2e::{WAREHOUSE, World, group, policy, repository};

use crate::runbook::add_accounts;

const OF_4_1: &str = "config/examples/starrocks-4.1.yaml";

pub fn install(world: &World) {
    install_example(world, "config/examples/starrocks.yaml");
}

/// Applies an example, with the endpoint of this world's engine.
fn install_example(world: &World, path: &str) {
    let example = std::fs::read_to_string(repository(path)).unwrap();
    let mut items: Vec<Value> = serde_saphyr::from_multiple(&example).unwrap();
    items[0]["spec"]["endpoint"] = fields(&connection(&world.engine))["endpoint"].take();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    world.apply_text(&list.to_string());
    world.all_ready();
}

#[test]
fn the_engine_comes_to_match_it_and_its_deletion_leaves_no_trace() {
    let Some(mut world) = super::on_3_5() else {
        return;
    };
    add_accounts(&world);
    world.engine.add_user("reader");
    world.engine.sql("GRANT dashboard_reader TO USER reader");
    world
        .engine
        .sql("SET DEFAULT ROLE dashboard_reader TO reader");
    let before = world.engine.state();
    install(&world);

    let engine = &world.engine;
    assert_eq!(world.ready(WAREHOUSE)["status"]["engine"], "starrocks-3.5");
    let columns = [
        "concurrency_limit",
        "mem_limit",
        "cpu_weight",
        "big_query_cpu_second_limit",
    ];
    assert_eq!(
        engine.resource_group("adhoc", columns).unwrap(),
        ["1", "30.0%", "2", "60"]
    );
    assert_eq!(
        engine.resource_group("dashboard", columns).unwrap(),
        ["8", "40.0%", "8", "0"]
    );
    let chosen =
        ["adhoc_analyst", "bi_dashboard_user", "reader"].map(|user| engine.group_chosen_for(user));
    assert_eq!(chosen, ["adhoc", "dashboard", "dashboard"]);
    let keys = [
        "session.query_timeout",
        "session.scan_olap_partition_num_limit",
    ];
    assert_eq!(
        keys.map(|key| engine.property("adhoc_analyst", key)),
        ["600", "2"]
    );
    assert_eq!(engine.global("query_queue_pending_timeout_second"), "900");
    world.assert_quiet();

    let written = world.engine.proxy.writes();
    world.start_operator();
    world.resync();
    assert_eq!(
        world.engine.proxy.writes(),
        written,
        "written after a restart"
    );

    world.kubectl(&[
        "delete",
        "--filename=config/examples/starrocks.yaml",
        "--timeout=60s",
    ]);
    world.engine.assert_state(&before);
    assert_eq!(
        world.engine.proxy.count("SELECT "),
        0,
        "a blacklist entry could block a SELECT"
    );
}

#[test]
fn that_of_4_1_leaves_the_concurrency_limits_to_the_backends() {
    let Some(world) = super::on_4_1() else { return };
    add_accounts(&world);
    let engine = &world.engine;
    let before = engine.state();
    install_example(&world, OF_4_1);
    assert_eq!(world.ready(WAREHOUSE)["status"]["engine"], "starrocks-4.1");
    let columns = ["concurrency_limit", "cpu_weight_percent"];
    assert_eq!(
        engine.resource_group("adhoc", columns).unwrap(),
        ["2", "25"]
    );
    assert_eq!(engine.global("enable_group_level_query_queue"), "false");
    assert_eq!(engine.group_chosen_for("adhoc_analyst"), "adhoc");
    world.kubectl(&["delete", "--filename", OF_4_1, "--timeout=60s"]);
    engine.assert_state(&before);

    let check = |path| world.sluice(&["check", "--engine=starrocks-4", "-f", path], "");
    check(OF_4_1).says(0, &["0 errors, 0 warnings"]);
    check("config/examples/starrocks.yaml").says(1, &["enableGroupLevelQueryQueue"]);
}

#[test]
fn the_runbook_of_doris_is_refused_field_by_field_with_what_to_use_instead() {
    let Some(world) = World::starrocks() else {
        return;
    };
    add_accounts(&world);
    world.kubectl(&["apply", "--filename=config/examples/runbook.yaml"]);
    world.reports(
        group("adhoc"),
        "Unsupported",
        &["spec.maxCpuPercent", "cpuWeight", "exclusiveCpuCores"],
    );
    world.reports(
        group("dashboard"),
        "Unsupported",
        &["spec.maxQueueSize", "queryQueueMaxQueuedQueries"],
    );
    assert_eq!(world.engine.proxy.writes(), crate::NOTHING);

    world.patch(
        group("adhoc"),
        "spec: {maxCpuPercent: null, maxQueueSize: null, queueTimeout: null}",
    );
    world.reports(
        policy("adhoc-guard"),
        "Unsupported",
        &["QueryTime", "queryTimeout"],
    );
}
