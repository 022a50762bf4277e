//! The queue that all groups share: its settings, and its metrics.

use anyhow::ensure;
use engine_sim::{Engine, Options};
use sluice_e2e::{WAREHOUSE, World, eventually, group, policy};

use super::{QUEUE_ON, simulator};
use crate::{NOTHING, assert_order};

const CAPACITY: &str = "query_queue_max_queued_queries";

#[test]
fn only_the_settings_that_are_asked_for_change_and_they_are_restored() {
    let Some(world) = super::on_3_5() else {
        return;
    };
    let engine = &world.engine;
    engine.sql("SET GLOBAL query_queue_concurrency_limit = 7");
    let before = engine.state();
    assert!(
        world
            .install(group("adhoc"), "maxConcurrency: 1")
            .message()
            .contains("are rejected")
    );
    world.remove(group("adhoc"));
    assert_eq!(engine.proxy.count("SET GLOBAL"), 0);

    world.connect("enableGroupLevelQueryQueue: true");
    world.reports(WAREHOUSE, "SwitchedOff", &["enableQueryQueueSelect"]);
    world.connect(&format!(
        "{QUEUE_ON}, enableQueryQueueLoad: true, enableQueryQueueStatistic: true, \
         queryQueueMaxQueuedQueries: 50, queryQueuePendingTimeout: 1h, \
         queryQueueConcurrencyLimit: 20, queryQueueMemUsedPctLimit: 57, \
         queryQueueCpuUsedPermilleLimit: 900"
    ));
    world.ready(WAREHOUSE);
    let limits = [
        "max_queued_queries",
        "pending_timeout_second",
        "concurrency_limit",
        "mem_used_pct_limit",
        "cpu_used_permille_limit",
    ];
    assert_eq!(
        limits.map(|name| engine.global(&format!("query_queue_{name}"))),
        ["50", "3600", "20", "0.57", "900"]
    );
    world.assert_quiet();
    assert_order(
        &engine.proxy.writes(),
        &[CAPACITY, "enable_group_level_query_queue"],
    );

    world.connect("");
    world.ready(WAREHOUSE);
    engine.assert_state(&before);
    assert_eq!(world.writes_during(|| world.remove(WAREHOUSE)), NOTHING);
}

#[test]
fn a_backlog_of_ad_hoc_queries_does_not_reject_the_dashboards() {
    let Some(world) = super::on_3_5() else {
        return;
    };
    let engine = &world.engine;
    crate::runbook::add_accounts(&world);
    let table = engine.table_for("bi_dashboard_user");
    let dashboard = || {
        engine
            .sign_in("bi_dashboard_user")
            .query(&format!("SELECT k FROM {table}"))
    };
    // A capacity of 2 stands in for the engine's default of 1,024.
    engine.sql(&format!("SET GLOBAL {CAPACITY} = 2"));
    super::runbook::install(&world);
    let _backlog = engine.hold_slots::<4>("adhoc_analyst", "adhoc");
    world.operator().exports(&[
        ("sluice_group_running_queries group=adhoc", &[1]),
        ("sluice_group_waiting_queries group=adhoc", &[3]),
    ]);
    dashboard().unwrap();

    world.patch(WAREHOUSE, "spec: {queryQueueMaxQueuedQueries: 3}");
    world.wait_for(group("adhoc"), "warning", |object| {
        object
            .message()
            .contains("those of every group are rejected")
    });
    assert!(format!("{:#}", dashboard().unwrap_err()).contains("exceeds capacity"));
}

#[test]
fn metrics_count_over_the_cluster_whether_or_not_the_queue_is_on() {
    let Some(world) = World::simulated(Options {
        frontends: 3,
        ..simulator()
    }) else {
        return;
    };
    let engine = &world.engine;
    let operator = world.operator();
    engine.add_user("ann");
    world.connect("sampleInterval: 1s");
    world.install(group("adhoc"), "maxConcurrency: 2");
    let unqueued = engine.hold_slot("ann", "adhoc");
    operator.exports(&[
        ("sluice_group_running_queries group=adhoc", &[1]),
        ("sluice_group_waiting_queries group=adhoc", &[0]),
        ("sluice_group_slots group=adhoc", &[2]),
        ("sluice_group_queue_capacity group=adhoc", &[0]),
        ("sluice_group_running_queries group=default_wg", &[0]),
    ]);
    drop(unqueued);

    world.connect(&format!("{QUEUE_ON}, sampleInterval: 1s"));
    world.ready(WAREHOUSE);
    let _queries = engine.hold_slots::<3>("ann", "adhoc");
    engine.simulator().stop(2);
    operator.exports(&[
        ("sluice_group_running_queries group=adhoc", &[2]),
        ("sluice_group_waiting_queries group=adhoc", &[1]),
        ("sluice_group_queue_capacity group=adhoc", &[]),
        ("sluice_sample_partial", &[1]),
    ]);
}

#[test]
fn it_is_the_frontends_setting_that_decides_whether_groups_can_wait() {
    for (engine, v2, reason) in [
        (Engine::StarRocks3_5, "true", "Unsupported"),
        (Engine::StarRocks4_1, "false", "Ready"),
    ] {
        let Some(world) = World::simulated(Options {
            config: vec![("enable_query_queue_v2".into(), v2.into())],
            ..Options::new(engine)
        }) else {
            return;
        };
        world.connect(QUEUE_ON);
        if reason == "Ready" {
            world.ready(WAREHOUSE);
        } else {
            world.reports(WAREHOUSE, reason, &["enable_query_queue_v2"]);
        }
        assert_ne!(world.engine.global("enable_group_level_query_queue"), v2);
    }
}

#[test]
fn an_idle_cluster_is_sampled_with_one_statement_for_each_frontend_at_most() {
    const FRONTENDS: usize = 3;
    let Some(world) = World::simulated(Options {
        frontends: FRONTENDS,
        ..simulator()
    }) else {
        return;
    };
    let only_sampling = "resyncInterval: 1h, rejectionInterval: 0s, sampleInterval: 100ms";
    // From one whole sample to the next are 30 ticks.
    let settles_at = |glances: usize| {
        let simulator = world.engine.simulator();
        simulator.take_statements();
        eventually(|| {
            let statements = simulator.statements();
            let mut rounds = statements.rsplit(|it| it.text == "SHOW FRONTENDS");
            let count = rounds.nth(1).unwrap_or_default().len();
            ensure!(count == (glances + 1) * FRONTENDS + 4, "{count} statements");
            Ok(())
        });
    };
    world.connect(&format!("{QUEUE_ON}, {only_sampling}"));
    world.engine.add_user("ann");
    world.install(group("adhoc"), "maxConcurrency: 1");
    settles_at(1);
    world.install(
        policy("shed"),
        "groupRef: {name: adhoc}, action: RejectBigQueries, overload: {bigQueryRows: 5000}",
    );
    settles_at(29);
    let _queries = world.engine.hold_slots::<2>("ann", "adhoc");
    world.wait_for(policy("shed"), "engaged", |gate| gate.is("Engaged"));
}
