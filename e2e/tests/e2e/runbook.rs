//! The example that the README leads with, driven by kubectl.

use sluice_e2e::dialect::runbook;
use sluice_e2e::{WAREHOUSE, World, group, routing};

use crate::{NOTHING, assert_order};

pub fn add_accounts(world: &World) {
    world.engine.add_user("adhoc_analyst");
    world.engine.add_user("bi_dashboard_user");
    world.engine.sql("CREATE ROLE dashboard_reader");
}

pub fn install(world: &World) {
    world.kubectl(&["apply", "--filename", &runbook()]);
    world.all_ready();
}

#[test]
fn the_engine_comes_to_match_it_and_its_deletion_leaves_no_trace() {
    let world = World::start();
    let engine = &world.engine;
    add_accounts(&world);
    let before = engine.state();

    world.kubectl(&["apply", "--filename", &runbook()]);
    world.kubectl(&[
        "wait",
        "--filename",
        &runbook(),
        "--for=condition=Ready",
        "--timeout=60s",
    ]);

    let limits = |name| {
        let group = engine.group(name).unwrap();
        [
            "max_concurrency",
            "max_queue_size",
            "queue_timeout",
            "max_memory_percent",
            "max_cpu_percent",
        ]
        .map(|column| group[column].clone())
    };
    assert_eq!(limits("adhoc"), ["1", "1", "30000", "30%", "30%"]);
    assert_eq!(limits("dashboard"), ["8", "20", "10000", "40%", "100%"]);
    let policy = engine.policy("adhoc_guard").unwrap();
    assert_eq!(
        ["CONDITION", "ACTION", "WORKLOAD_GROUP", "ENABLED"].map(|column| &policy[column]),
        ["query_time > 60000", "cancel_query", "adhoc", "1"]
    );
    let rule = engine.rule("scan_guard").unwrap();
    assert_eq!(
        ["PartitionNum", "Global", "Enable"].map(|column| &rule[column]),
        ["2", "false", "true"]
    );
    assert_eq!(
        ["default_workload_group", "sql_block_rules", "query_timeout"]
            .map(|key| engine.property("adhoc_analyst", key)),
        ["adhoc", "scan_guard", "600"]
    );
    assert_eq!(
        engine.property("bi_dashboard_user", "default_workload_group"),
        "dashboard"
    );
    assert_eq!(engine.grants("adhoc_analyst@%"), ["adhoc"]);
    assert_eq!(engine.grants("bi_dashboard_user@%"), ["dashboard"]);
    assert_eq!(engine.grants("dashboard_reader"), ["dashboard"]);

    world.kubectl(&["delete", "--filename", &runbook(), "--timeout=60s"]);
    engine.assert_state(&before);
}

#[test]
pub fn steps_follow_need_in_both_directions() {
    let mut world = World::idle();
    add_accounts(&world);
    world.connect("");
    world.kubectl(&["apply", "--filename", &runbook()]);
    world.start_operator();
    world.all_ready();
    let created = world.engine.proxy.writes();
    let grant = "ON WORKLOAD GROUP 'adhoc'";
    let default = "SET PROPERTY FOR 'adhoc_analyst'";
    let create = "CREATE WORKLOAD GROUP `adhoc`";
    assert_order(&created, &[create, grant, default]);
    assert_order(&created, &[create, "CREATE WORKLOAD POLICY"]);
    assert_order(&created, &["CREATE SQL_BLOCK_RULE", default]);

    // The resources are deleted while the operator is down, so that it has nothing but the present
    // state to go by.
    world.crash_operator();
    world.kubectl(&["delete", "--filename", &runbook(), "--wait=false"]);
    world.start_operator();
    world.kubectl(&[
        "wait",
        "--filename",
        &runbook(),
        "--for=delete",
        "--timeout=60s",
    ]);
    let removed = &world.engine.proxy.writes()[created.len()..];
    assert_order(
        removed,
        &[
            "DROP WORKLOAD POLICY",
            default,
            grant,
            "DROP WORKLOAD GROUP",
        ],
    );
    assert_order(removed, &["'sql_block_rules'=''", "DROP SQL_BLOCK_RULE"]);
}

#[test]
pub fn nothing_is_written_at_rest_or_after_a_restart() {
    let mut world = World::start();
    add_accounts(&world);
    install(&world);
    world.assert_quiet();

    let before = (world.engine.proxy.writes(), world.api_writes());
    assert!(world.operator().terminate().success());
    world.start_operator();
    world.resync();
    assert_eq!((world.engine.proxy.writes(), world.api_writes()), before);
}

#[test]
fn an_equivalent_spelling_of_a_value_does_not_reset_the_queue() {
    let world = World::start();
    let adhoc = group("adhoc");
    world.install(
        adhoc,
        "queueTimeout: 90s, maxCpuPercent: 30, readBytesPerSecond: 1Mi",
    );
    let respelled =
        "queueTimeout: 1m30s, maxCpuPercent: 30%, readBytesPerSecond: 1048576, maxQueueSize: 0";
    assert_eq!(
        world.writes_during(|| world.install(adhoc, respelled)),
        NOTHING
    );
}

#[test]
fn kubectl_shows_every_kind_by_category_and_by_short_name() {
    let world = World::start();
    add_accounts(&world);
    install(&world);
    let table = world.kubectl(&["get", "sluice"]);
    assert_eq!(
        table
            .lines()
            .filter(|line| line.contains(" True ") && line.contains(" Applied "))
            .count(),
        8,
        "{table}"
    );
    for short_names in ["seng,swg,swp,ssbr,sar", "ec,wg,wp,sbr,ar"] {
        let names = world.kubectl(&["get", short_names, "--output=name"]);
        assert_eq!(names.lines().count(), 8);
    }
    assert_eq!(world.ready(WAREHOUSE)["status"]["engine"], "doris-4");
}

#[test]
fn a_new_routing_costs_a_claim_and_a_status_and_no_event() {
    let mut world = World::idle();
    world.connect("");
    let users: Vec<_> = (0..30).map(|index| format!("user{index}")).collect();
    world.apply(group("adhoc"), "");
    world.start_operator();
    world.all_ready();
    world.resync();
    let writes = world.api_writes().len();

    for user in &users {
        world.engine.add_user(user);
    }
    for user in &users {
        world.apply(
            routing(user),
            &format!("user: {user}, defaultGroupRef: {{name: adhoc}}"),
        );
    }
    world.all_ready();
    world.resync();
    let writes = &world.api_writes()[writes..];
    assert!(writes.len() * 10 <= users.len() * 22, "{writes:#?}");
    assert_eq!(world.events().len(), 1, "only the group has an Event");
}
