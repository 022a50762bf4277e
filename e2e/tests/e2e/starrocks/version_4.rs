//! What StarRocks 4.1 adds: CPU percentages, memory pools, warehouses, digests, and the second
//! version of the queue.

use sluice_e2e::sql::Session;
use sluice_e2e::{WAREHOUSE, World, group, policy, routing, rule};

use super::{QUEUE_ON, by_hand, is_4_1, on_4_1, simulator};
use crate::NOTHING;

const CPU: [&str; 4] = [
    "cpu_weight",
    "cpu_weight_percent",
    "exclusive_cpu_cores",
    "exclusive_cpu_percent",
];
const BY_GROUP: &str = "enable_group_level_query_queue";
/// The digest of `SELECT k FROM sales.t WHERE k = 5`.
const DIGEST: &str = "5bb5133d3e1cbd2343cee774d4957610";

#[track_caller]
fn cpu(world: &World, name: &str) -> [String; 4] {
    let shown = world.engine.resource_group(name, CPU).unwrap();
    shown.map(|cell| cell.replace("null", "0"))
}

#[test]
fn a_group_moves_between_the_four_cpu_settings_and_in_and_out_of_a_warehouse() {
    let Some(world) = on_4_1() else { return };
    let before = world.engine.state();
    for (spec, shown) in [
        ("", ["0", "100", "0", "0"]),
        ("cpuWeight: 4", ["4", "0", "0", "0"]),
        ("exclusiveCpuPercent: 30%", ["0", "0", "0", "30"]),
        ("exclusiveCpuCores: 2", ["0", "0", "2", "0"]),
        ("cpuWeightPercent: 25", ["0", "25", "0", "0"]),
        ("cpuWeight: 16", ["16", "0", "0", "0"]),
        ("warehouses: [default_warehouse]", ["0", "100", "0", "0"]),
        ("cpuWeight: 3", ["3", "0", "0", "0"]),
        ("", ["0", "100", "0", "0"]),
    ] {
        world.install(group("etl"), spec);
        assert_eq!(cpu(&world, "etl"), shown, "{spec}");
    }
    world.install(group("rest"), "name: default_wg, cpuWeight: 8");
    world.install(group("views"), "name: default_mv_wg, maxConcurrency: 2");
    assert_eq!(cpu(&world, "default_wg"), ["8", "0", "0", "0"]);
    assert_eq!(cpu(&world, "default_mv_wg"), ["0", "1", "0", "0"]);
    world.assert_quiet();
    world.kubectl(&["delete", "swg", "--all"]);
    world.engine.assert_state(&before);
}

#[test]
fn what_the_engine_would_refuse_of_a_group_is_never_sent() {
    let Some(world) = on_4_1() else { return };
    world.install(group("half"), "exclusiveCpuPercent: 50");
    world.install(group("pooled"), "memPool: shared, maxMemoryPercent: 40");
    let refuses = |name, spec, reason, words: &[&str]| {
        let writes = world.writes_during(|| {
            world.apply(group(name), spec);
            world.reports(group(name), reason, words);
        });
        assert_eq!(writes, NOTHING, "{spec}");
    };
    for (spec, reason, words) in [
        ("exclusiveCpuPercent: 6", "Unsupported", "at least 7"),
        ("exclusiveCpuPercent: 100", "Unsupported", "up to 99"),
        ("exclusiveCpuCores: 8", "BudgetExceeded", "group half (8)"),
        ("cpuWeight: 17", "Unsupported", "up to 16"),
        ("memPool: shared", "Conflict", "40% in group pooled"),
        ("warehouses: [etl]", "DependencyNotReady", "warehouse etl"),
        (
            "warehouses: [default_warehouse], maxCpuCores: 2",
            "Unsupported",
            "maxCpuCores with spec.warehouses",
        ),
    ] {
        refuses("new", spec, reason, &[words]);
    }
    let resized = "memPool: shared, maxMemoryPercent: 50";
    refuses("pooled", resized, "Unsupported", &["maxMemoryPercent: 40%"]);
    let moved = "maxMemoryPercent: 40";
    refuses("pooled", moved, "Unsupported", &["memPool: shared"]);

    world.install(group("new"), "warehouses: [default_warehouse]");
    let words = ["bound to every warehouse"];
    refuses("cores", "exclusiveCpuCores: 1", "BudgetExceeded", &words);
}

#[test]
fn a_setting_that_would_lift_every_concurrency_limit_is_refused_and_undone() {
    let Some(world) = on_4_1() else { return };
    let engine = &world.engine;
    let limited = world.install(group("adhoc"), "maxConcurrency: 1");
    assert!(limited.message().contains("are rejected"));
    world.connect(QUEUE_ON);
    let words = ["enableGroupLevelQueryQueue", "enable_query_queue_v2"];
    world.reports(WAREHOUSE, "Unsupported", &words);
    assert_eq!(engine.global("enable_query_queue_select"), "true");
    assert_eq!(engine.proxy.count(&format!("{BY_GROUP} = true")), 0);
    world.connect("enableQueryQueueSelect: true, queryQueueMemUsedPctLimit: 90");
    world.reports(WAREHOUSE, "Unsupported", &["queryQueueMemUsedPctLimit"]);

    world.connect("");
    world.ready(WAREHOUSE);
    engine.sql("SET GLOBAL enable_query_queue_select = true");
    engine.sql(&format!("SET GLOBAL {BY_GROUP} = true"));
    let remedy = "enableGroupLevelQueryQueue: false";
    world.reports(group("adhoc"), "SwitchedOff", &[remedy]);
    world.connect("enableQueryQueueSelect: true");
    world.all_ready();
    assert_eq!(engine.global(BY_GROUP), "false");
}

#[test]
fn an_upgrade_from_3_5_keeps_the_weights_and_the_limits() {
    let Some(mut world) = World::simulated(simulator()) else {
        return;
    };
    world.connect(QUEUE_ON);
    world.apply(group("rest"), "name: default_wg, maxConcurrency: 9");
    world.apply(group("adhoc"), "maxConcurrency: 1");
    world.all_ready();
    let writes = world.writes_during(|| {
        world.engine.simulator().upgrade().unwrap();
        world.reports(WAREHOUSE, "Unsupported", &["enableGroupLevelQueryQueue"]);
        world.assert_quiet();
    });
    assert_eq!(writes, [format!("SET GLOBAL {BY_GROUP} = false")]);
    world.engine.reconnect();
    assert!(is_4_1(&world));
    world.ready(group("adhoc"));
}

#[test]
fn a_gate_watches_the_queue_of_the_cluster() {
    let Some(world) = on_4_1() else { return };
    let gate = policy("shed");
    world.engine.add_user("ann");
    world.apply(group("dashboard"), "");
    world.apply(group("adhoc"), "maxConcurrency: 1");
    world.apply(
        gate,
        "groupRef: {name: adhoc}, action: RejectBigQueries, \
         overload: {bigQueryRows: 5000, hold: 1s}",
    );
    world.reports(gate, "Unsupported", &["no query can wait"]);
    world
        .connect("enableQueryQueueSelect: true, queryQueueConcurrencyLimit: 1, sampleInterval: 1s");
    world.ready(gate);

    let queries = world.engine.hold_slots::<2>("ann", "dashboard");
    world.wait_for(gate, "engaged", |gate| gate.is("Engaged"));
    let rows = ["big_query_scan_rows_limit"];
    assert_eq!(
        world.engine.resource_group("adhoc", rows).unwrap(),
        ["5000"]
    );
    let explained = world.sluice(&["explain", "--user=ann"], "");
    explained.says(0, &["it would wait", "all groups share"]);
    drop(queries);
    world.wait_for(gate, "released", |gate| !gate.is("Engaged"));
}

#[test]
fn a_digest_is_ready_only_while_it_blocks() {
    let Some(world) = on_4_1() else { return };
    let engine = &world.engine;
    engine.sql("CREATE DATABASE sales");
    engine.sql("CREATE TABLE sales.t (k INT) DISTRIBUTED BY HASH(k) BUCKETS 1");
    let query = "SELECT k FROM sales.t WHERE k = 7";
    let before = engine.state();
    world.connect("enableSqlBlacklist: true");
    world.apply(rule("r"), &format!("sqlDigest: {DIGEST}, global: true"));
    world.reports(rule("r"), "SwitchedOff", &["enableSqlDigest"]);
    engine.sql(query);

    world.connect("enableSqlBlacklist: true, enableSqlDigest: true");
    world.ready(rule("r"));
    assert!(format!("{:#}", engine.admin.query(query).unwrap_err()).contains(DIGEST));
    let explained = world.sluice(&["explain", "--user=root", "--sql", query], "");
    explained.says(0, &[&format!("unknown: digest {DIGEST} may block it")]);

    let number = format!("sqlDigest: '{}e12', global: true", "1".repeat(29));
    world.apply(rule("number"), &number);
    world.reports(rule("number"), "Unsupported", &["as a number"]);
    world.remove(rule("r"));
    world.connect("");
    world.ready(WAREHOUSE);
    engine.assert_state(&before);
}

#[test]
fn a_users_timeout_wins_over_the_global_one() {
    let Some(world) = on_4_1() else { return };
    world.engine.add_user("ann");
    world.engine.sql("SET GLOBAL query_timeout = 900");
    world.install(routing("ann"), "user: ann, queryTimeout: 10m");
    world.assert_quiet();
    world.ready(routing("ann"));
    let shown = world.engine.sign_in("ann").query("SELECT @@query_timeout");
    assert_eq!(shown.unwrap()[0]["@@query_timeout"], "600");
    world
        .sluice(&["explain", "--user=ann"], "")
        .says(0, &["query 10m"]);
}

#[test]
fn an_import_keeps_the_new_fields() {
    let Some(world) = on_4_1() else { return };
    for statement in [
        &by_hand("bound", "user='root'"),
        "ALTER RESOURCE GROUP bound WITH ('cpu_weight'='0', 'cpu_weight_percent'='30', \
         'warehouses'='default_warehouse')",
        "CREATE RESOURCE GROUP pooled TO (source_ip='10.0.0.0/8') \
         WITH ('exclusive_cpu_percent'='25', 'mem_limit'='40%', 'mem_pool'='shared')",
        "ALTER RESOURCE GROUP default_wg WITH ('cpu_weight_percent'='50')",
        &format!("ADD SQL DIGEST BLACKLIST {DIGEST}"),
    ] {
        world.engine.sql(statement);
    }
    world.connect("enableSqlBlacklist: true, enableSqlDigest: true");
    world.ready(WAREHOUSE);
    let fields = [
        "cpuWeightPercent: 30",
        "cpuWeightPercent: 50",
        "default_warehouse",
        "exclusiveCpuPercent: 25",
        "memPool: shared",
        DIGEST,
        "6 resources",
    ];
    let import = world.sluice(&["import"], "").says(0, &fields);
    let writes = world.writes_during(|| {
        world.apply_text(&import.stdout);
        world.all_ready();
    });
    assert_eq!(writes, NOTHING);
}

#[test]
fn hidden_variables_are_still_seen_after_every_session_has_been_reset() {
    let Some(world) = on_4_1() else { return };
    let engine = &world.engine;
    world.connect("enableQueryQueueSelect: true");
    world.install(group("shared"), "");
    let [id] = engine.resource_group("shared", ["id"]).unwrap();

    engine.sql(&format!("SET GLOBAL resource_group_id = {id}"));
    engine.sql("REFRESH CONNECTIONS FORCE");
    world.delete(group("shared"));
    world.reports(group("shared"), "InUse", &["resource_group_id"]);

    engine.sql("REFRESH CONNECTIONS FORCE");
    engine.sql("SET GLOBAL enable_query_queue = false");
    world.reports(WAREHOUSE, "SwitchedOff", &["enable_query_queue"]);
    engine.sql("SET GLOBAL resource_group_id = DEFAULT");
    world.gone(group("shared"));
}

#[test]
fn a_pattern_for_create_says_that_it_blocks_only_create_table_as() {
    let Some(world) = on_4_1() else { return };
    let engine = &world.engine;
    engine.add_user("ann");
    let table = engine.table_for("ann");
    world.connect("enableSqlBlacklist: true");
    world.install(rule("r"), "sql: '^create table', global: true");
    let rule = world.ready(rule("r"));
    assert!(rule.message().contains("no effect on other CREATE"));

    engine.sql(
        "CREATE TABLE held.plain (k INT) DISTRIBUTED BY HASH(k) BUCKETS 1 \
         PROPERTIES ('replication_num'='1')",
    );
    let copy = format!("CREATE TABLE held.copy AS SELECT k FROM {table}");
    let root = Session::connect(&engine.address, "root", "").unwrap();
    let error = root.query(&copy).unwrap_err();
    assert!(format!("{error:#}").contains("blacklist"), "{error:#}");
}
