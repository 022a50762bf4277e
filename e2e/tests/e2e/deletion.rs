//! Deletion ends, takes nothing else with it, and says what it is waiting for.

use std::time::{Duration, Instant};

use anyhow::ensure;
use engine_sim::Options;
use sluice_e2e::wait::poll;
use sluice_e2e::world::CREDENTIALS;
use sluice_e2e::{WAREHOUSE, World, eventually, group, policy, routing, rule};

use crate::{CANCEL_SLOW, NOTHING, runbook};

#[test]
pub fn a_group_in_use_names_every_blocker_and_goes_with_the_last() {
    let world = World::start();
    let engine = &world.engine;
    let adhoc = group("adhoc");
    for user in ["ann", "bob", "cyd"] {
        engine.add_user(user);
    }
    world.install(adhoc, "");
    world.install(
        routing("for-cyd"),
        "user: cyd, defaultGroupRef: {name: adhoc}",
    );
    world.install(
        policy("ours"),
        &format!("groupRef: {{name: adhoc}}, {CANCEL_SLOW}"),
    );
    engine.sql("SET PROPERTY FOR 'ann' 'default_workload_group' = 'adhoc'");
    engine.sql("SET PROPERTY FOR 'bob' 'default_workload_group' = 'adhoc'");
    engine.sql(
        "CREATE WORKLOAD POLICY theirs CONDITIONS (query_time > 1000) ACTIONS (cancel_query) \
         PROPERTIES ('workload_group'='adhoc', 'enabled'='false')",
    );

    let writes = world.writes_during(|| {
        world.delete(adhoc);
        world.reports(adhoc, "InUse", &["ann", "bob", "theirs", "for-cyd", "ours"]);
        world.assert_quiet();
    });
    assert_eq!(writes, NOTHING);

    world.remove(routing("for-cyd"));
    world.remove(policy("ours"));
    engine.sql("DROP WORKLOAD POLICY theirs");
    engine.sql("DROP USER ann");
    world.wait_for(adhoc, "blocked by bob alone", |object| {
        !object.message().contains("theirs")
    });
    engine.sql("SET PROPERTY FOR 'bob' 'default_workload_group' = 'normal'");
    world.gone(adhoc);
    assert_eq!(engine.group("adhoc"), None);
}

#[test]
fn a_rule_that_someone_bound_by_hand_is_in_use() {
    let world = World::start();
    world.engine.add_user("ann");
    world.install(rule("guard"), "partitionNum: 2");
    world
        .engine
        .sql("SET PROPERTY FOR 'ann' 'sql_block_rules' = 'guard'");
    world.delete(rule("guard"));
    world.reports(rule("guard"), "InUse", &["ann"]);
    world
        .engine
        .sql("SET PROPERTY FOR 'ann' 'sql_block_rules' = ''");
    world.gone(rule("guard"));
    assert_eq!(world.engine.rule("guard"), None);
}

/// Asserts that the object `name`, which `create` makes, holds up the deletion of its group. Doris
/// itself would drop the group regardless.
fn blocks_a_drop(world: &World, name: &str, create: &str, remove: &str) {
    let engine = &world.engine;
    let etl = group("etl");
    world.install(etl, "");
    engine.sql("CREATE DATABASE shop");
    engine.sql("USE shop");
    engine.sql(
        "CREATE TABLE orders (k INT, v INT) DISTRIBUTED BY HASH(k) BUCKETS 1 \
         PROPERTIES ('replication_num'='1')",
    );
    engine.sql(create);
    world.delete(etl);
    world.reports(etl, "InUse", &[name]);
    engine.sql(remove);
    world.gone(etl);
    assert_eq!(engine.group("etl"), None);
}

#[test]
pub fn a_routine_load_blocks_a_drop() {
    // A real frontend would go looking for the broker.
    let Some(world) = World::simulated(Options::new(sluice_e2e::dialect::present())) else {
        return;
    };
    let create = "CREATE ROUTINE LOAD shop.feed ON orders PROPERTIES ('workload_group'='etl') \
                  FROM KAFKA ('kafka_broker_list'='127.0.0.1:9092', 'kafka_topic'='orders')";
    blocks_a_drop(&world, "feed", create, "STOP ROUTINE LOAD FOR shop.feed");
}

#[test]
pub fn a_job_whose_hint_names_a_group_blocks_a_drop() {
    let world = World::start();
    // Sluice must be able to list the jobs in spite of this rule.
    world.install(
        rule("updates"),
        r"global: true, sql: '(?i)\binsert\W(?!into)'",
    );
    let create = "CREATE JOB nightly ON SCHEDULE EVERY 1 DAY STARTS '2099-01-01 00:00:00' DO \
        INSERT INTO orders SELECT /*+ SET_VAR(workload_group='etl') */ k, v FROM orders";
    let remove = "DROP JOB WHERE jobName = 'nightly'";
    blocks_a_drop(&world, "job nightly", create, remove);
}

#[test]
fn a_streaming_job_blocks_a_drop() {
    // A real frontend would go looking for the bucket.
    let Some(world) = World::simulated(Options::default()) else {
        return;
    };
    let create = "CREATE JOB feed PROPERTIES ('session.workload_group'='etl') ON STREAMING DO \
        INSERT INTO orders SELECT * FROM S3('uri'='s3://shop/*.csv')";
    blocks_a_drop(
        &world,
        "job feed",
        create,
        "DROP JOB WHERE jobName = 'feed'",
    );
}

const VIEW: &str = "CREATE MATERIALIZED VIEW totals BUILD DEFERRED REFRESH AUTO ON MANUAL \
    DISTRIBUTED BY RANDOM BUCKETS 1 PROPERTIES ('replication_num'='1', \
    'workload_group'='etl') AS SELECT k, v FROM orders";

#[test]
pub fn a_materialized_view_blocks_a_drop() {
    blocks_a_drop(
        &World::start(),
        "totals",
        VIEW,
        "DROP MATERIALIZED VIEW totals",
    );
}

#[test]
pub fn a_materialized_view_is_found_with_no_live_backend() {
    let Some(world) = World::simulated(Options::new(sluice_e2e::dialect::present())) else {
        return;
    };
    world.engine.simulator().set_backends_alive(false);
    blocks_a_drop(&world, "totals", VIEW, "DROP MATERIALIZED VIEW totals");
}

#[test]
pub fn a_group_drains_before_it_is_dropped() {
    let world = World::start();
    let adhoc = group("adhoc");
    world.engine.add_administrator("ann");
    world.install(
        adhoc,
        "maxConcurrency: 1, maxQueueSize: 1, queueTimeout: 10m",
    );
    let running = world.engine.hold_slot("ann", "adhoc");
    let waiting = world.engine.hold_slot("ann", "adhoc");
    // After an ALTER, SHOW counts neither query.
    world.install(
        adhoc,
        "maxConcurrency: 1, maxQueueSize: 2, queueTimeout: 10m",
    );

    let writes = world.writes_during(|| {
        world.delete(adhoc);
        world.reports(adhoc, "Draining", &[]);
        drop(running);
        world.resync();
    });
    assert_eq!(writes, NOTHING);
    assert!(!waiting.has_ended());

    drop(waiting);
    world.gone(adhoc);
    assert_eq!(world.engine.group("adhoc"), None);
}

#[test]
fn the_drain_has_a_time_limit() {
    let world = World::start();
    world.connect("drainTimeout: 2s, resyncInterval: 1h");
    world.engine.add_administrator("ann");
    world.install(group("adhoc"), "");
    let query = world.engine.hold_slot("ann", "adhoc");
    world.remove(group("adhoc"));
    assert_eq!(world.engine.group("adhoc"), None);
    assert!(!query.has_ended());
}

#[test]
fn what_is_retained_or_was_never_applied_needs_no_connection() {
    let mut world = World::start();
    world.install(group("kept"), "deletionPolicy: Retain");
    world.apply(routing("nobody"), "user: nobody, queryTimeout: 1m");
    world.reports(routing("nobody"), "AccountNotFound", &[]);
    world.engine.proxy.cut();
    world.delete_secret(CREDENTIALS);
    world.start_operator();

    world.remove(group("kept"));
    world.remove(routing("nobody"));
    assert!(world.engine.group("kept").is_some());
}

#[test]
pub fn what_is_already_gone_from_the_engine_counts_as_deleted() {
    let mut world = World::start();
    for user in ["ann", "bob"] {
        world.engine.add_user(user);
    }
    world.apply(group("adhoc"), "");
    world.apply(routing("ann"), "user: ann, defaultGroupRef: {name: adhoc}");
    world.apply(routing("bob"), "user: bob, groupRefs: [{name: adhoc}]");
    world.all_ready();

    world.crash_operator();
    world.engine.sql("DROP USER ann");
    world.engine.sql("DROP WORKLOAD GROUP adhoc");
    let all = [group("adhoc"), routing("ann"), routing("bob")];
    for id in &all {
        world.delete(*id);
    }
    world.start_operator();
    for id in &all {
        world.gone(*id);
    }
    // A grant outlives its group, and would apply to the next of that name.
    assert_eq!(world.engine.grants("bob@%"), NOTHING);
    assert_eq!(world.engine.group("adhoc"), None);
}

#[test]
fn every_order_of_deletion_ends_clean() {
    let world = World::start();
    world.engine.add_user("ann");
    let before = world.engine.state();
    let ids = [group("x"), policy("x"), routing("x")];
    for order in [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ] {
        world.apply(ids[0], "");
        world.apply(ids[1], &format!("groupRef: {{name: x}}, {CANCEL_SLOW}"));
        world.apply(ids[2], "user: ann, defaultGroupRef: {name: x}");
        world.all_ready();
        for id in order.map(|index| ids[index]) {
            world.delete(id);
            eventually(|| {
                ensure!(
                    world
                        .get(id)
                        .is_none_or(|object| object.reason() == "InUse"),
                    "{id} is undecided in {order:?}"
                );
                Ok(())
            });
        }
        world.gone(ids[0]);
        world.engine.assert_state(&before);
    }
}

/// `delete` removes the runbook, its EngineCluster and perhaps more.
fn ends_clean(delete: impl FnOnce(&mut World)) {
    let mut world = World::start();
    runbook::add_accounts(&world);
    let before = world.engine.state();
    runbook::install(&world);
    delete(&mut world);
    world.gone(WAREHOUSE);
    assert_eq!(world.objects().len(), 0);
    world.engine.assert_state(&before);
}

#[test]
fn of_the_namespace() {
    ends_clean(|world| {
        world.kubectl(&["delete", "namespace", &world.name, "--timeout=120s"]);
    });
}

#[test]
fn of_the_secret_and_then_of_everything() {
    ends_clean(|world| {
        world.delete_secret(CREDENTIALS);
        world.reports(WAREHOUSE, "SecretNotFound", &[CREDENTIALS]);
        // The old connection must not be what saves it.
        world.engine.proxy.cut();
        world.engine.proxy.heal();
        world.kubectl(&["delete", "sluice", "--all", "--timeout=60s"]);
    });
}

#[test]
fn of_everything_while_the_operator_is_down() {
    ends_clean(|world| {
        world.crash_operator();
        world.kubectl(&["delete", "sluice", "--all", "--wait=false"]);
        world.start_operator();
    });
}

#[test]
fn of_a_cluster_which_works_on_for_its_dependents() {
    ends_clean(|world| {
        world.delete(WAREHOUSE);
        world.reports(WAREHOUSE, "InUse", &["WorkloadGroup"]);
        world.patch(group("adhoc"), "spec: {maxConcurrency: 4}");
        world.ready(group("adhoc"));
        assert_eq!(world.engine.group("adhoc").unwrap()["max_concurrency"], "4");
        world.kubectl(&[
            "delete",
            "--filename=config/examples/runbook.yaml",
            "--timeout=60s",
        ]);
    });
}

#[test]
fn without_credentials_it_says_so_and_retain_is_the_way_out() {
    let mut world = World::start();
    let adhoc = group("adhoc");
    world.install(adhoc, "");
    world.delete_secret(CREDENTIALS);
    world.start_operator();
    world.delete(adhoc);
    world.reports(adhoc, "SecretNotFound", &[CREDENTIALS, "Retain"]);

    world.patch(adhoc, "spec: {deletionPolicy: Retain}");
    world.gone(adhoc);
    assert!(world.engine.group("adhoc").is_some());
}

/// This is the slowest test, so its name makes it start early: the operator waits two minutes for
/// the engine.
#[test]
fn a_cluster_whose_engine_died_lets_go_in_the_end_and_logs_what_is_left() {
    let world = World::start();
    world.install(group("adhoc"), "");
    world.engine.proxy.cut();
    let start = Instant::now();
    world.delete(WAREHOUSE);
    world.delete(group("adhoc"));
    poll(Duration::from_secs(200), || {
        ensure!(world.get(WAREHOUSE).is_none(), "it holds on");
        Ok(())
    })
    .unwrap();
    assert!(
        start.elapsed() > Duration::from_secs(110),
        "it gave up on the engine too soon"
    );
    assert!(world.get(group("adhoc")).is_none() && world.engine.group("adhoc").is_some());
    assert!(
        world
            .operator()
            .log()
            .lines()
            .any(|line| line.contains("WARN") && line.contains("adhoc"))
    );
}
