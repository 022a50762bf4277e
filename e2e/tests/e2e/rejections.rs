//! The counts of rejections and queue time-outs. The stand-in for a real frontend's backend keeps
//! no audit log.

use anyhow::ensure;
use engine_sim::{Engine, Fault, Options, Tls};
use sluice_e2e::certificate::Authority;
use sluice_e2e::sql::Session;
use sluice_e2e::wait::eventually;
use sluice_e2e::{WAREHOUSE, World, dialect, group, rule};

pub const OFTEN: &str = "rejectionInterval: 1s";
pub const REJECTED: &str = "sluice_user_rejected_queries_total";
const OF_ANN: [&str; 2] = [
    "sluice_user_rejected_queries_total user=ann",
    "sluice_user_queue_timeouts_total user=ann",
];
const QUERY: &str = "SELECT 1 FROM numbers('number'='1')";

/// A world in which every query of `ann` is rejected in the group `closed`, and times out in
/// `slow`.
fn start(zone: &str) -> Option<World> {
    let world = World::simulated(Options::new(dialect::present()))?;
    world
        .engine
        .sql(&format!("SET GLOBAL time_zone = '{zone}'"));
    world
        .engine
        .sql("SET GLOBAL audit_plugin_max_batch_interval_sec = 0");
    world.engine.add_administrator("ann");
    world.connect(OFTEN);
    world.ready(WAREHOUSE);
    world.install(group("closed"), "maxConcurrency: 0");
    world.install(
        group("slow"),
        "maxConcurrency: 0, maxQueueSize: 1, queueTimeout: 1ms",
    );
    Some(world)
}

fn fail(session: &Session, group: &str, times: usize) {
    session
        .query(&format!("SET workload_group = '{group}'"))
        .unwrap();
    for _ in 0..times {
        session.query(QUERY).unwrap_err();
    }
}

/// Waits until a count has been made, and shown, that began after this call.
fn recount(world: &World) {
    let begun = || world.engine.proxy.count("enable_audit_plugin");
    let wanted = begun() + 2;
    eventually(|| {
        ensure!(begun() >= wanted, "the operator does not count");
        Ok(())
    });
}

fn each_is_counted_once_by_user_while_the_loader_is_on() {
    let Some(mut world) = start("-08:00") else {
        return;
    };
    world.engine.sql("SET GLOBAL enable_audit_plugin = true");
    world.operator().exports(&[(REJECTED, &[0])]);
    let ann = world.engine.sign_in("ann");
    fail(&ann, "closed", 2);
    fail(&ann, "slow", 3);
    let quoted = ann
        .query("SELECT 1 FROM information_schema.`query waiting queue is full`")
        .unwrap_err();
    assert!(quoted.root_cause().to_string().contains("queue is full"));
    recount(&world);
    world
        .operator()
        .exports(&[(OF_ANN[0], &[2]), (OF_ANN[1], &[3])]);

    // What an earlier leader has counted is not counted again.
    world.start_operator();
    world.operator().exports(&[(OF_ANN[0], &[0])]);
    fail(&ann, "closed", 1);
    world
        .operator()
        .exports(&[(OF_ANN[0], &[1]), (OF_ANN[1], &[0])]);

    world.engine.sql("SET GLOBAL enable_audit_plugin = false");
    world.operator().exports(&[(REJECTED, &[])]);
}

#[test]
fn they_are_counted_on_doris_4() {
    each_is_counted_once_by_user_while_the_loader_is_on();
}

#[test]
fn they_are_counted_on_doris_3_0_which_has_other_words() {
    dialect::on(
        Engine::Doris3_0,
        each_is_counted_once_by_user_while_the_loader_is_on,
    );
}

#[test]
fn a_late_row_is_counted_and_a_full_queue_is_no_obstacle() {
    let Some(world) = start("+08:00") else { return };
    world.install(group("normal"), "maxConcurrency: 1, maxQueueSize: 0");
    let _query = world.engine.hold_slot("ann", "normal");
    world.operator().exports(&[(REJECTED, &[0])]);
    world
        .engine
        .sql("SET GLOBAL audit_plugin_max_batch_interval_sec = 600");
    fail(&world.engine.sign_in("ann"), "normal", 2);
    recount(&world);
    world.operator().exports(&[(REJECTED, &[0])]);
    world
        .engine
        .sql("SET GLOBAL audit_plugin_max_batch_interval_sec = 0");
    world.operator().exports(&[(OF_ANN[0], &[2])]);
}

#[test]
fn rows_that_leave_the_window_hide_no_new_ones() {
    let Some(world) = start("UTC") else { return };
    world.operator().exports(&[(REJECTED, &[0])]);
    let ann = world.engine.sign_in("ann");
    // The zone moves the log's clock on.
    for (count, zone) in (1..).zip(["UTC", "+00:20", "+00:40", "+01:00"]) {
        world
            .engine
            .sql(&format!("SET GLOBAL time_zone = '{zone}'"));
        fail(&ann, "closed", 1);
        world.operator().exports(&[(OF_ANN[0], &[count])]);
    }
}

#[test]
fn a_log_that_cannot_be_read_is_unknown_until_it_can_and_holds_up_nothing() {
    let Some(world) = start("UTC") else { return };
    let simulator = world.engine.simulator();
    let ann = world.engine.sign_in("ann");
    let unknown = || {
        world
            .operator()
            .exports(&[(REJECTED, &[]), ("sluice_sample_partial", &[0])])
    };
    world.operator().exports(&[(REJECTED, &[0])]);
    for (count, spec) in [(1, "sql: audit_log"), (2, "tabletNum: 1")] {
        world.install(rule("guard"), &format!("global: true, {spec}"));
        unknown();
        fail(&ann, "closed", 1);
        world.remove(rule("guard"));
        world.operator().exports(&[(OF_ANN[0], &[count])]);
    }
    simulator.set_backends_alive(false);
    unknown();
    simulator.set_backends_alive(true);
    world.operator().exports(&[(OF_ANN[0], &[2])]);

    simulator.inject("audit_log", Fault::Stall);
    world.install(group("closed"), "maxConcurrency: 7");
    world
        .operator()
        .exports(&[("sluice_group_slots group=closed", &[7])]);
    simulator.clear_faults();

    // This imitates a loader that is on but has stopped loading, by moving to a zone in which its
    // last row is old.
    world
        .engine
        .sql("SET GLOBAL audit_plugin_max_batch_interval_sec = 600");
    world.engine.sql("SET GLOBAL time_zone = '+01:00'");
    unknown();
    world
        .engine
        .sql("SET GLOBAL audit_plugin_max_batch_interval_sec = 0");
    world.operator().exports(&[(REJECTED, &[0])]);

    world.connect("rejectionInterval: 0s");
    unknown();
}

#[test]
fn starrocks_counts_each_groups_timeouts_on_each_frontend() {
    let Some(world) = crate::starrocks::on(engine_sim::Engine::StarRocks3_5) else {
        return;
    };
    let engine = &world.engine;
    engine.add_user("ann");
    let queue = "enableQueryQueueSelect: true, enableGroupLevelQueryQueue: true";
    world.connect(&format!("{OFTEN}, {queue}"));
    world.ready(WAREHOUSE);
    // A frontend's count outlives the group.
    let name = format!("g{}", std::process::id());
    world.install(group("adhoc"), &format!("name: {name}, maxConcurrency: 1"));
    let timeouts = &format!(
        "sluice_frontend_queue_timeouts_total compute_group=default group={name} owner_namespace={}",
        world.name
    );
    world.operator().exports(&[(timeouts, &[0])]);

    let holder = engine.hold_slot("ann", &name);
    world
        .operator()
        .exports(&[(&format!("sluice_group_running_queries group={name}"), &[1])]);
    engine.sql("SET GLOBAL query_queue_pending_timeout_second = 1");
    let ann = engine.sign_in("ann");
    ann.query(&format!("SET resource_group = '{name}'"))
        .unwrap();
    let refusal = ann
        .query(&format!("SELECT k FROM {}", engine.table_for("ann")))
        .unwrap_err();
    assert!(
        format!("{refusal:#}").contains("pending timeout"),
        "{refusal:#}"
    );
    world
        .operator()
        .exports(&[(timeouts, &[1]), (REJECTED, &[])]);
    drop(holder);
    world.remove(group("adhoc"));
    world.operator().exports(&[(timeouts, &[])]);
}

#[test]
fn a_starrocks_frontend_that_is_down_has_no_count() {
    let Some(world) = World::simulated(Options {
        frontends: 2,
        ..Options::new(Engine::StarRocks3_5)
    }) else {
        return;
    };
    world.connect(OFTEN);
    let timeouts = "sluice_frontend_queue_timeouts_total group=default_wg";
    world.operator().exports(&[(timeouts, &[0, 0])]);
    world.engine.simulator().stop(1);
    world.operator().exports(&[(timeouts, &[0])]);
}

#[test]
fn starrocks_is_not_asked_in_the_clear_where_tls_is_required() {
    let server = Authority::new().unwrap().server(&["127.0.0.1"]).unwrap();
    let tls = Some(Tls {
        certificate: server.certificate,
        key: server.key,
    });
    let Some(world) = World::simulated(Options {
        tls,
        ..Options::new(Engine::StarRocks3_5)
    }) else {
        return;
    };
    let timeouts = "sluice_frontend_queue_timeouts_total group=default_wg";
    world.connect(OFTEN);
    world.operator().exports(&[(timeouts, &[0])]);
    world.connect(&format!("{OFTEN}, tls: {{insecureSkipVerify: true}}"));
    eventually(|| {
        ensure!(
            world.operator().log().contains("requires TLS"),
            "the log does not say why"
        );
        Ok(())
    });
    world
        .operator()
        .exports(&[(timeouts, &[]), ("sluice_frontend_up", &[1])]);
}
