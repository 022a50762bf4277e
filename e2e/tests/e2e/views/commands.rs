//! With the role `inspect`, a command prints what it would with the Secret.

use engine_sim::{Engine, Options};
use serde_json::{Value, json};
use sluice_e2e::engine::PASSWORD;
use sluice_e2e::namespace::manifest;
use sluice_e2e::world::ACCOUNT;
use sluice_e2e::{WAREHOUSE, World, group, policy, routing, rule};

use super::{Caller, answer_to, published_state, request, requests};
use crate::metrics::{NARROW, with_adhoc};
use crate::{CANCEL_SLOW, NOTHING};

const PLAN: &[&str] = &["plan", "-f", "-"];

#[test]
fn top_explain_plan_and_import_need_no_secret() {
    let world = with_adhoc(World::start());
    let guard = format!("groupRef: {{name: adhoc}}, {CANCEL_SLOW}");
    world.install(policy("guard"), &guard);
    world.install(rule("salaries"), "sql: '(?i)salary'");
    world.install(
        routing("ann"),
        "user: ann, defaultGroupRef: {name: adhoc}, blockRuleRefs: [{name: salaries}], \
         queryTimeout: 10m",
    );
    let _queries = world.engine.hold_slots::<2>("ann", "adhoc");
    let caller = Caller::with_role(&world, "inspect");

    let writes = world.writes_during(|| {
        let top = caller.sluice(&["top", "-o", "json"], "").says(0, &[]);
        let sample: Value = serde_json::from_str(&top.stdout).unwrap();
        let adhoc = &sample["groups"][0];
        assert_eq!(
            json!([
                adhoc["name"],
                adhoc["running"],
                adhoc["waiting"],
                adhoc["item"]
            ]),
            json!(["adhoc", 1, 1, null])
        );
        let text = sample["queries"][0]["sql"].as_str().unwrap();
        assert!(text.contains("SELECT sleep(120)"), "{sample}");

        caller
            .sees_the_same(&["explain", "--user=ann"], "")
            .says(0, &["it would wait", "salaries", "guard", "query 10m"]);
        let wider = manifest(group("adhoc"), "maxConcurrency: 4").to_string();
        caller
            .sees_the_same(PLAN, &wider)
            .says(2, &["maxConcurrency: 1 -> 4", "ALTER WORKLOAD GROUP"]);
        caller
            .sees_the_same(&["import"], "")
            .says(0, &["kind: WorkloadPolicy"]);
    });
    assert_eq!(writes, NOTHING);
    assert_eq!(requests(&world), [json!(null); 0]);
}

#[test]
fn a_plan_knows_the_job_that_blocks_a_drop_but_is_not_told_its_text() {
    let world = World::start();
    world.install(group("adhoc"), NARROW);
    world.install(group("etl"), "");
    for sql in [
        "CREATE DATABASE shop",
        "USE shop",
        "CREATE TABLE orders (k INT, v INT) DISTRIBUTED BY HASH(k) BUCKETS 1 \
         PROPERTIES ('replication_num'='1')",
        &format!(
            "CREATE MATERIALIZED VIEW totals BUILD DEFERRED REFRESH AUTO ON MANUAL \
             DISTRIBUTED BY RANDOM BUCKETS 1 PROPERTIES ('replication_num'='1', \
             'workload_group'='etl') AS SELECT k, v FROM orders WHERE concat(k) != '{PASSWORD}'"
        ),
    ] {
        world.engine.sql(sql);
    }
    let only_adhoc = manifest(group("adhoc"), NARROW).to_string();
    Caller::with_role(&world, "inspect")
        .sees_the_same(&["plan", "--prune=all", "-f", "-"], &only_adhoc)
        .says(0, &["materialized view shop.totals"]);
    assert!(published_state(&world).contains("totals"));
}

#[test]
fn on_starrocks_too_a_plan_knows_the_view_that_blocks_a_drop_but_not_its_text() {
    let Some(world) = World::starrocks() else {
        return;
    };
    world.install(group("adhoc"), "");
    world.install(group("views"), "type: mv");
    let table = world.engine.table_for(ACCOUNT);
    world.engine.sql(&format!(
        "CREATE MATERIALIZED VIEW held.daily REFRESH DEFERRED MANUAL \
         PROPERTIES ('resource_group'='views') \
         AS SELECT k FROM {table} WHERE concat(k) != '{PASSWORD}'"
    ));
    let only_adhoc = manifest(group("adhoc"), "").to_string();
    Caller::with_role(&world, "inspect")
        .sees_the_same(&["plan", "--prune=all", "-f", "-"], &only_adhoc)
        .says(0, &["materialized view held.daily"]);
    assert!(published_state(&world).contains("daily"));
}

fn two_frontends(engine: Engine) -> Option<World> {
    World::simulated(Options {
        frontends: 2,
        ..Options::new(engine)
    })
}

#[test]
fn a_setting_of_one_doris_frontend_is_told_apart_from_the_masters() {
    let Some(world) = two_frontends(Engine::Doris2_1) else {
        return;
    };
    let follower = world.engine.simulator().address(1);
    let port = follower.port();
    world.patch(WAREHOUSE, &format!("spec: {{endpoint: {{port: {port}}}}}"));
    world.ready(WAREHOUSE);
    let session = sluice_e2e::sql::Session::connect(&follower.to_string(), "root", "").unwrap();
    let queue_off = "ADMIN SET FRONTEND CONFIG ('enable_query_queue' = 'false')";
    session.query(queue_off).unwrap();

    let adhoc = manifest(group("adhoc"), NARROW).to_string();
    let plan = Caller::with_role(&world, "inspect").sees_the_same(PLAN, &adhoc);
    assert!(plan.stdout.contains(&follower.to_string()), "{plan:?}");
}

#[test]
fn starrocks_is_read_with_the_roles_of_the_user_who_is_explained() {
    let Some(world) = two_frontends(Engine::StarRocks3_5) else {
        return;
    };
    world.engine.add_user("ann");
    world.engine.sql("CREATE ROLE analysts");
    world.engine.sql("GRANT analysts TO USER 'ann'@'%'");
    world.install(group("adhoc"), "maxConcurrency: 1");
    let analysts = "role: analysts, defaultGroupRef: {name: adhoc}";
    world.install(routing("analysts"), analysts);
    let caller = Caller::with_role(&world, "inspect");

    let explained = caller.sees_the_same(&["explain", "--user=ann", "-o", "json"], "");
    let explained: Value = serde_json::from_str(&explained.says(0, &[]).stdout).unwrap();
    assert_eq!(explained["group"], "adhoc");
    let why = explained["now"][0]["why"].as_str().unwrap();
    assert!(why.contains("it would run"), "{why}");
    let wider = manifest(group("adhoc"), "maxConcurrency: 4").to_string();
    caller
        .sees_the_same(PLAN, &wider)
        .says(2, &["ALTER RESOURCE GROUP"]);
    caller
        .sees_the_same(&["top"], "")
        .says(0, &["2/2 frontends", "adhoc"]);
}

#[test]
fn a_large_state_comes_in_parts() {
    let world = World::start();
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..100 {
        let text: String = (0..4000).map(|_| random.alphanumeric()).collect();
        let create = format!("CREATE SQL_BLOCK_RULE r{number} PROPERTIES ('sql'='{text}')");
        world.engine.sql(&create);
    }
    let taken = manifest(rule("r99"), "sql: other").to_string();
    Caller::with_role(&world, "inspect")
        .sees_the_same(PLAN, &taken)
        .says(1, &["r99", "adopt"]);
    let status = answer_to(&world, &request("large", "State"));
    assert_eq!(status["part"]["of"], 2);
}
