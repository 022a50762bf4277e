//! The history commands on an engine's audit table. `tests/cli` has them on log files.

use std::time::{SystemTime, UNIX_EPOCH};

use engine_sim::{Engine, Options, PastQuery};
use serde_json::Value;
use sluice_e2e::process::Scratch;
use sluice_e2e::{World, dialect, group, loads, routing};

/// One of Ann's queries, which run for 10 s each and start so many milliseconds apart until a minute
/// ago.
fn past_query(id: u64, apart: i64, statement: String) -> PastQuery {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    PastQuery {
        id,
        start: now.as_millis() as i64 - 60_000 - id as i64 * apart,
        user: "ann".into(),
        run_millis: 10_000,
        statement,
        ..PastQuery::default()
    }
}

fn add_queries(world: &World, count: u64, apart: i64) {
    let statement = |id| format!("SELECT * FROM shop.orders WHERE card = 'secret{id}'");
    let queries = (0..count).map(|id| past_query(id, apart, statement(id)));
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

#[test]
fn the_operators_samples_use_up_no_rows_and_a_cut_statement_still_counts() {
    let Some(world) = World::idle_simulated(Options::default()) else {
        return;
    };
    world.connect("");
    let sample = "SELECT QUERY_STATUS FROM internal.information_schema.active_queries";
    let wide = format!("SELECT {}b FROM shop.orders", "a, ".repeat(2000));
    let samples = (0..200).map(|id| past_query(id, 1000, sample.into()));
    let queries = samples.chain([past_query(200, 10_000, wide)]);
    world.engine.simulator().add_past_queries(queries);
    let usage = json(&world, &["usage", "--since=1h", "--max-rows=100"], "");
    assert_eq!(usage["queries"], 1);
}

const ONE_SLOT: &str = "
apiVersion: sluice.dev/v1alpha1
kind: WorkloadGroup
metadata: {name: adhoc}
spec: {clusterRef: {name: warehouse}, maxConcurrency: 1, maxQueueSize: 1}
";

/// Ann has the group `adhoc` through a role, and has sent four queries at once.
fn world_with_a_burst() -> Option<World> {
    let world = World::simulated(Options::default())?;
    world.engine.add_user("ann");
    world.engine.sql("CREATE ROLE analyst");
    world.engine.sql("GRANT 'analyst' TO 'ann'@'%'");
    world.apply(group("adhoc"), "maxConcurrency: 8");
    world.install(
        routing("analysts"),
        "role: analyst, defaultGroupRef: {name: adhoc}",
    );
    add_queries(&world, 4, 1);
    Some(world)
}

#[test]
fn a_replay_lays_the_files_over_the_live_resources_and_knows_who_has_a_role() {
    let Some(world) = world_with_a_burst() else {
        return;
    };
    let writes = world.writes_during(|| {
        let replay = json(&world, &["replay", "-f", "-", "--since=1h"], ONE_SLOT);
        let group = &replay["groups"][0];
        assert_eq!(
            ["name", "queries", "waited", "rejected"].map(|key| group[key].to_string()),
            ["\"adhoc\"", "4", "1", "2"]
        );

        let plan = |flags: &[&str]| world.sluice(&[&["plan", "-f", "-"], flags].concat(), ONE_SLOT);
        let comment = plan(&["--replay=1h", "-o=markdown"]).says(
            2,
            &[
                "ALTER WORKLOAD GROUP",
                "#### The history of",
                "2 been rejected",
                "where card = ?",
                "contention",
            ],
        );
        assert!(!comment.stdout.contains("secret"));
        // Pruning takes the routing away, so the queries are back in a group without limits.
        plan(&["--replay=1h", "--prune=all"]).says(2, &["0 been rejected"]);
        plan(&["--replay=1h", "--audit-log=/no/such.log"])
            .says(2, &["there is no replay", "/no/such.log"]);
        plan(&["--audit-log=fe.audit.log"]).says(1, &["add --replay"]);
    });
    assert_eq!(writes, [""; 0]);
}

#[test]
fn a_recommendation_starts_from_the_live_resources_and_becomes_ready() {
    let Some(world) = world_with_a_burst() else {
        return;
    };
    let recommend = |flags: &[&str]| world.sluice(&[&["recommend"], flags].concat(), "");
    recommend(&["--protect=nobody"]).says(1, &["the engine has no user nobody"]);
    world.engine.add_user("board");
    let advice = recommend(&["--protect=board"]).says(0, &["maxConcurrency was 8"]);
    assert!(!advice.stdout.contains("claim"));

    world.apply_text(&advice.stdout);
    world.all_ready();
    let slots = |name| world.engine.group(name).unwrap()["max_concurrency"].clone();
    assert_eq!(["adhoc", "protected", "normal"].map(slots), ["4"; 3]);
}

/// A day's log gives groups with shares, policies and a schedule.
fn recommend_from_a_log_and_apply(world: &World, engine: Engine, flags: &[&str]) {
    let (files, mut accounts) = (Scratch::new().unwrap(), loads::warehouse());
    accounts.truncate(4);
    for account in &mut accounts {
        world.engine.add_user(&account.user);
        account.bursts_per_hour = account.bursts_per_hour.min(20.0);
    }
    let log = files.path("fe.audit.log");
    loads::write_log(
        &log,
        engine,
        loads::queries(&accounts, 0..24, 1, 1),
        u64::MAX,
    )
    .unwrap();
    let log = log.to_str().unwrap();
    let arguments = [
        "recommend",
        "--protect",
        loads::DASHBOARD,
        "--audit-log",
        log,
    ];
    let cluster = world.kubectl(&["get", "enginecluster", "-o=yaml"]);
    let advice = world.sluice(&[&arguments, flags, &["-f=-"]].concat(), &cluster);
    let advice = advice.says(0, &["kind: WorkloadSchedule"]);
    world.apply_text(&advice.stdout);
    world.all_ready();
}

#[test]
pub fn a_recommendation_from_a_log_becomes_ready() {
    let flags = ["--engine", &dialect::name()];
    recommend_from_a_log_and_apply(&World::start(), dialect::present(), &flags);
}

#[test]
fn a_recommendation_from_a_log_of_starrocks_becomes_ready() {
    for release in [Engine::StarRocks3_5, Engine::StarRocks4_1] {
        if let Some(world) = crate::starrocks::on(release) {
            recommend_from_a_log_and_apply(&world, release, &[]);
        }
    }
}

/// On a real frontend, this shows that the engine accepts the statements.
#[test]
fn an_empty_table_is_explained() {
    let world = World::idle();
    if world.engine.is_starrocks || dialect::is_like_2_0() {
        return;
    }
    world.connect("");
    world
        .sluice(&["usage", "--since=30m"], "")
        .says(0, &["no query in the period", "enable_audit_plugin"]);
}
