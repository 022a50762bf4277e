//! The commands on StarRocks.

use serde_json::Value;
use sluice_e2e::{World, group, routing, rule};

use super::{QUEUE_ON, by_hand, limit};
use crate::NOTHING;

const EXAMPLE: &str = "config/examples/starrocks.yaml";

#[track_caller]
fn json(world: &World, arguments: &[&str]) -> Value {
    serde_json::from_str(
        &world
            .sluice(&[arguments, &["-o", "json"]].concat(), "")
            .says(0, &[])
            .stdout,
    )
    .unwrap()
}

#[test]
fn check_takes_the_runbook_of_starrocks_and_not_that_of_doris() {
    let world = World::idle();
    let check = |path: &str| {
        world.sluice(
            &[
                "check",
                "--engine=starrocks-3.5",
                "--frontends=3",
                "-f",
                path,
            ],
            "",
        )
    };
    let capacity = check(EXAMPLE).says(0, &[]).stdout;
    let dashboard = capacity
        .lines()
        .find(|line| line.starts_with("dashboard"))
        .unwrap();
    assert_eq!(
        dashboard.split_whitespace().nth(1),
        Some("8"),
        "slots are not per frontend"
    );
    check("config/examples/runbook.yaml").says(1, &["queryQueueMaxQueuedQueries"]);
}

#[test]
fn an_import_is_ready_without_a_statement_and_plan_shows_what_an_edit_would_send() {
    let Some(world) = World::starrocks() else {
        return;
    };
    let engine = &world.engine;
    // The guide's example, with its addresses filled in.
    for n in 1..=4 {
        engine.add_user(&format!("rg1_user{n}"));
    }
    for statement in [
        "CREATE ROLE rg1_role1",
        "CREATE ROLE lookups",
        "CREATE DATABASE db1",
        "CREATE RESOURCE GROUP rg1 TO (user='rg1_user1', role='rg1_role1', \
         query_type in ('select'), source_ip='192.168.1.0/24'), (user='rg1_user2', \
         query_type in ('select'), source_ip='192.168.1.0/24'), (user='rg1_user3', \
         source_ip='192.168.1.0/24'), (user='rg1_user4'), (db='db1') \
         WITH ('cpu_core_limit'='10', 'mem_limit'='20%', 'type'='normal', \
         'big_query_cpu_second_limit'='100', 'big_query_scan_rows_limit'='100000', \
         'big_query_mem_limit'='1073741824')",
        "CREATE RESOURCE GROUP Points TO (role='lookups') WITH ('cpu_weight'='2', \
         'mem_limit'='29%', 'type'='short_query')",
        "CREATE RESOURCE GROUP etl TO (user='rg1_user4', plan_cpu_cost_range='[1e9, 1e18)') \
         WITH ('exclusive_cpu_cores'='3', 'mem_limit'='10%')",
        "ALTER RESOURCE GROUP default_wg WITH ('big_query_scan_rows_limit'='5')",
        "ADD SQLBLACKLIST 'cross\\\\s+join'",
        "ADMIN SET FRONTEND CONFIG ('enable_sql_blacklist'='true')",
        "ALTER USER 'rg1_user4' SET PROPERTIES ('session.query_timeout'='60', \
         'session.scan_olap_partition_num_limit'='2')",
    ] {
        engine.sql(statement);
    }
    let before = engine.state();
    let import = world
        .sluice(&["import", "--cluster=warehouse"], "")
        .says(0, &["enableSqlBlacklist: true"]);
    let text = import.stdout;
    let remarks = import.stderr;
    assert_eq!(remarks.matches("left out").count(), 1, "{remarks}");
    let kinds = [
        "WorkloadGroup",
        "WorkloadPolicy",
        "SqlBlockRule",
        "AccountRouting",
    ];
    assert_eq!(
        kinds.map(|kind| text.matches(&format!("kind: {kind}")).count()),
        [4, 4, 2, 7],
        "{text}"
    );

    let plan = |text: &str| world.sluice(&["plan", "-f", "-"], text);
    plan(&text).says(0, &[]);
    world.apply_text(&text);
    world.all_ready();
    let edited = text
        .replace("cpuWeight: 10", "cpuWeight: 9")
        .replace("value: 100000", "value: 7");
    let planned = plan(&edited).says(2, &[]).stdout;
    assert_eq!(
        planned.matches("ALTER RESOURCE GROUP").count(),
        1,
        "{planned}"
    );
    assert!(
        planned.contains("`rg1` WITH ('cpu_weight'='9', 'big_query_scan_rows_limit'='7')"),
        "{planned}"
    );

    world.kubectl(&["delete", "wg,wp,sbr,ar", "--all"]);
    assert_eq!(engine.proxy.writes(), NOTHING);
    engine.assert_state(&before);
}

#[test]
fn an_import_keeps_accounts_of_like_names_apart() {
    let Some(world) = World::starrocks() else {
        return;
    };
    world.engine.add_user("anyone");
    world
        .engine
        .sql(&by_hand("etl", "user='anyone'), (source_ip='10.0.0.0/8'"));
    world
        .sluice(&["import"], "")
        .says(0, &["user: anyone", "sourceIp: 10.0.0.0/8", "3 resources"]);
}

#[test]
fn explain_picks_the_group_that_the_engine_does_in_the_guides_examples() {
    let Some(world) = World::starrocks() else {
        return;
    };
    let engine = &world.engine;
    engine.add_user("Alice");
    for (loser, winner, scores) in [
        (
            "user='Alice'",
            "user='Alice', source_ip='127.0.0.0/24'",
            [2.375, 1.0],
        ),
        (
            "user='Alice', source_ip='127.0.0.0/16'",
            "user='Alice', source_ip='127.0.0.0/24'",
            [2.375, 2.25],
        ),
        (
            "user='Alice', query_type in ('insert', 'select')",
            "user='Alice', query_type in ('select')",
            [2.1, 2.05],
        ),
        (
            "user='Alice', query_type in ('select')",
            "user='Alice', source_ip='127.0.0.0/24'",
            [2.375, 2.1],
        ),
    ] {
        engine.sql(&by_hand("loser", loser));
        engine.sql(&by_hand("winner", winner));
        let answer = json(
            &world,
            &["explain", "--user=Alice", "--source-ip=127.0.0.1"],
        );
        assert_eq!(
            [
                answer["group"].as_str().unwrap(),
                &engine.group_chosen_for("Alice")
            ],
            ["winner"; 2]
        );
        assert_eq!(
            [0, 1].map(|at| answer["candidates"][at]["score"].as_f64().unwrap()),
            scores
        );
        assert_eq!(
            [0, 1].map(|at| &answer["candidates"][at]["verdict"]),
            ["wins", "matches"]
        );
        engine.sql("DROP RESOURCE GROUP loser");
        engine.sql("DROP RESOURCE GROUP winner");
    }
}

#[test]
fn explain_and_top_tell_what_binds_a_user_and_how_full_the_group_is() {
    let Some(world) = super::on_3_5() else {
        return;
    };
    let engine = &world.engine;
    engine.add_user("ann");
    for statement in [
        "CREATE ROLE analyst",
        "GRANT analyst TO USER ann",
        &by_hand("far", "user='ann', source_ip='10.0.0.0/8'"),
    ] {
        engine.sql(statement);
    }
    world.connect(&format!("{QUEUE_ON}, enableSqlBlacklist: true"));
    world.apply(group("adhoc"), "maxConcurrency: 1");
    world.apply(sluice_e2e::policy("rows"), &limit("BeScanRows", "1000"));
    world.apply(rule("joins"), "sql: cross join, global: true");
    world.apply(
        routing("analysts"),
        "role: analyst, defaultGroupRef: {name: adhoc}",
    );
    world.apply(routing("ann"), "user: ann, queryTimeout: 10m");
    world.all_ready();
    let _queries = engine.hold_slots::<2>("ann", "adhoc");

    let words = [
        "adhoc: its classifier",
        "far may take it, depending on --source-ip",
        "BeScanRows > 1000",
        "query 10m",
        "it would wait",
    ];
    world.sluice(&["explain", "--user=ann"], "").says(0, &words);
    assert_eq!(
        json(
            &world,
            &[
                "explain",
                "--user=ann",
                "--sql=SELECT 1 FROM a CROSS\n JOIN b"
            ]
        )["now"][0]["fate"],
        "rejected"
    );
    let hinted = json(
        &world,
        &[
            "explain",
            "--user=ann",
            "--sql=SELECT /*+ SET_VAR(resource_group='far') */ 1",
        ],
    );
    assert_eq!(
        [&hinted["group"], &hinted["now"][0]["fate"]],
        ["far", "runs"]
    );

    let top = json(&world, &["top", "--once"]);
    let adhoc = top["groups"]
        .as_array()
        .unwrap()
        .iter()
        .find(|group| group["name"] == "adhoc")
        .unwrap();
    assert_eq!(
        ["running", "waiting", "slots"].map(|figure| &adhoc[figure]),
        [1, 1, 1],
        "{top}"
    );
    assert!(
        adhoc["oldestWaitSeconds"].as_f64() > Some(0.0) && top["sharedQueue"]["waiting"] == 1,
        "{top}"
    );
    assert!(
        top["queries"][0]["sql"]
            .as_str()
            .is_some_and(|sql| sql.contains("sleep(120)")),
        "{top}"
    );
}

#[test]
fn explain_knows_which_statements_a_full_group_stops() {
    let Some(world) = super::on_3_5() else {
        return;
    };
    let engine = &world.engine;
    engine.add_user("ann");
    world.connect(QUEUE_ON);
    world.install(group("adhoc"), "maxConcurrency: 1");
    world.install(routing("ann"), "user: ann, defaultGroupRef: {name: adhoc}");
    world.all_ready();
    let _queries = engine.hold_slots::<2>("ann", "adhoc");

    for (sql, fate) in [
        ("SELECT 1", Some("runs")),
        ("SELECT 1 FROM dual", None),
        ("SELECT * FROM TABLE(generate_series(1, 9))", None),
        ("SELECT * FROM (SELECT k FROM held.t) t", Some("waits")),
        ("EXPLAIN SELECT k FROM held.t", Some("runs")),
        ("EXPLAIN ANALYZE SELECT k FROM held.t", Some("waits")),
        // Loads are not queued, so the backends hold them to the group's limit.
        ("INSERT INTO held.t VALUES (1)", Some("rejected")),
    ] {
        let answer = json(&world, &["explain", "--user=ann", "--sql", sql]);
        assert_eq!(answer["now"][0]["fate"].as_str(), fate, "{sql}: {answer}");
    }
}

#[test]
fn an_import_says_what_it_leaves_out_beside_resources_that_are_applied() {
    let Some(world) = World::starrocks() else {
        return;
    };
    world.engine.add_user("ann");
    world.install(group("etl"), "");
    let everyone = "allUsers: true, defaultGroupRef: {name: etl}";
    world.install(routing("everyone"), everyone);
    world.engine.sql(&by_hand("manual", "user='ann'"));
    world.apply(group("etl"), "cpuWeight: 17");
    world.reports(group("etl"), "Unsupported", &["up to 16"]);

    let warnings = [
        "of group manual is left out: a routing sends the same queries to group etl",
        "AccountRouting everyone still needs WorkloadGroup etl, which is left out",
    ];
    world.sluice(&["import"], "").says(0, &warnings);
}
