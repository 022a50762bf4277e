//! The history commands on an engine's audit table. `tests/cli` has them on log files.

use std::time::{SystemTime, UNIX_EPOCH};

use engine_sim::{Engine, Options, PastQuery};
use serde_json::Value;
use sluice_e2e::World;

/// Ann's queries, which run for 10 s each and start so many milliseconds apart until a minute ago.
fn add_queries(world: &World, count: u64, apart: i64) {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis() as i64;
    let queries = (0..count).map(|id| PastQuery {
        id,
        start: now - 60_000 - id as i64 * apart,
        user: "ann".into(),
        run_millis: 10_000,
        statement: format!("SELECT * FROM shop.orders WHERE card = 'secret{id}'"),
        ..PastQuery::default()
    });
    world.engine.simulator().add_past_queries(queries);
}

#[track_caller]
fn json(world: &World, arguments: &[&str], input: &str) -> Value {
    let ran = world.sluice(&[arguments, &["-o", "json"]].concat(), input);
    serde_json::from_str(&ran.says(0, &[]).stdout).unwrap()
}

#[test]
fn usage_reads_the_period_from_each_engines_table() {
    for engine in [Engine::Doris4, Engine::Doris2_1, Engine::StarRocks3_5] {
        let Some(world) = World::idle_simulated(Options::new(engine)) else {
            return;
        };
        world.connect("");
        if engine == Engine::StarRocks3_5 {
            world
                .sluice(&["usage"], "")
                .says(1, &["cannot read the audit table", "AuditLoader"]);
        } else {
            world.engine.sql("SET GLOBAL time_zone = '+08:00'");
        }
        add_queries(&world, 30, 3_600_000);
        let usage = json(&world, &["usage", "--since=1d"], "");
        assert_eq!(
            (&usage["rows"][0]["name"], &usage["queries"]),
            (&"ann".into(), &24.into())
        );
        assert_eq!(usage["rows"][0]["seconds"], 240.0);
        assert_eq!(world.engine.proxy.writes(), [""; 0]);
    }
}

#[test]
fn the_table_is_read_in_bounded_pages_that_take_no_slot() {
    let Some(world) = World::idle_simulated(Options::default()) else {
        return;
    };
    world.connect("");
    world
        .engine
        .sql("ALTER WORKLOAD GROUP normal PROPERTIES ('max_concurrency'='0')");
    // The first slice has more rows than fit a page.
    add_queries(&world, 10_500, 40);
    assert_eq!(
        json(&world, &["usage", "--since=10m"], "")["queries"],
        10_500
    );
    let statements = world.engine.simulator().statements();
    let reads = statements
        .iter()
        .filter(|statement| statement.text.contains("audit_log"));
    for read in reads {
        assert!(
            read.text.ends_with(" LIMIT 10000") || read.text.ends_with(" LIMIT 0"),
            "{read}"
        );
    }
    world
        .sluice(&["usage", "--max-rows=100"], "")
        .says(0, &["is left out; raise --max-rows"]);
}

/// On a real frontend, this shows that the engine accepts the statements.
#[test]
fn an_empty_table_is_explained() {
    let world = World::idle();
    if world.engine.is_starrocks || sluice_e2e::dialect::is_like_2_0() {
        return;
    }
    world.connect("");
    world
        .sluice(&["usage", "--since=30m"], "")
        .says(0, &["no query in the period", "enable_audit_plugin"]);
}
