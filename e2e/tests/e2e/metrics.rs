//! The series that come from samples.

use std::process::Command;

use anyhow::ensure;
use engine_sim::{Fault, Options};
use sluice_e2e::engine::LongQuery;
use sluice_e2e::operator::binary;
use sluice_e2e::process::output;
use sluice_e2e::world::ACCOUNT;
use sluice_e2e::{World, eventually, group, rule};

pub const OFTEN: &str = "sampleInterval: 100ms";
/// One slot and two places in the queue, on each frontend.
pub const NARROW: &str = "maxConcurrency: 1, maxQueueSize: 2, queueTimeout: 10m";

const RUNNING: &str = "sluice_group_running_queries group=adhoc";
const WAITING: &str = "sluice_group_waiting_queries group=adhoc";
const SLOTS: &str = "sluice_group_slots group=adhoc";
const OLDEST: &str = "sluice_group_oldest_wait_seconds group=adhoc";
const PARTIAL: &str = "sluice_sample_partial";

/// Samples often, and has the group `adhoc` and a user `ann` who may use it.
pub fn with_adhoc(world: World) -> World {
    world.connect(OFTEN);
    world.install(group("adhoc"), NARROW);
    world.engine.add_user("ann");
    world
        .engine
        .sql("GRANT USAGE_PRIV ON WORKLOAD GROUP 'adhoc' TO 'ann'@'%'");
    world
}

pub fn three_frontends() -> Option<World> {
    World::simulated(Options {
        frontends: 3,
        ..Options::default()
    })
    .map(with_adhoc)
}

/// Starts a query of `adhoc` on each of these frontends.
pub fn load<'a>(world: &'a World, frontends: &[usize]) -> Vec<LongQuery<'a>> {
    let address = |frontend| world.engine.simulator().address(frontend).to_string();
    frontends
        .iter()
        .map(|&frontend| {
            world
                .engine
                .hold_slot_at(&address(frontend), "ann", "adhoc")
        })
        .collect()
}

fn frontend_series(world: &World, frontend: usize, selector: &str) -> String {
    format!(
        "sluice_frontend_{selector} frontend={}",
        world.engine.simulator().address(frontend)
    )
}

#[test]
fn queries_on_three_frontends_add_up_while_one_stops_and_returns() {
    let Some(world) = three_frontends() else {
        return;
    };
    let _queries = load(&world, &[0, 1, 1, 2, 2, 2]);
    let waiting_on_last = frontend_series(&world, 2, "waiting_queries group=adhoc");
    world.operator().exports(&[
        (RUNNING, &[3]),
        (WAITING, &[3]),
        (SLOTS, &[3]),
        (
            "sluice_group_queue_capacity group=adhoc compute_group=default cluster=warehouse",
            &[6],
        ),
        ("sluice_group_queue_saturation_ratio group=adhoc", &[1]),
        (
            &frontend_series(&world, 1, "waiting_queries group=adhoc"),
            &[1],
        ),
        (&waiting_on_last, &[2]),
        ("sluice_frontend_up", &[1, 1, 1]),
        (PARTIAL, &[0]),
    ]);

    world.engine.simulator().stop(2);
    world.operator().exports(&[
        (RUNNING, &[2]),
        (WAITING, &[1]),
        (SLOTS, &[2]),
        (&waiting_on_last, &[]),
        (&frontend_series(&world, 2, "up"), &[0]),
        (PARTIAL, &[1]),
    ]);

    world.engine.simulator().restart(2).unwrap();
    let _more = load(&world, &[2]);
    world.operator().exports(&[
        (RUNNING, &[3]),
        (SLOTS, &[3]),
        (&waiting_on_last, &[0]),
        (PARTIAL, &[0]),
    ]);
}

#[test]
fn the_other_frontends_are_sampled_while_the_endpoint_hangs_or_is_down() {
    let Some(world) = three_frontends() else {
        return;
    };
    let _queries = load(&world, &[1, 1, 2]);
    world
        .operator()
        .exports(&[(RUNNING, &[2]), (PARTIAL, &[0])]);
    let simulator = world.engine.simulator();
    let master_up = frontend_series(&world, 0, "up");

    simulator.hang(0);
    world.operator().exports(&[
        (&master_up, &[0]),
        (RUNNING, &[2]),
        (WAITING, &[1]),
        (OLDEST, &[]),
        (PARTIAL, &[1]),
    ]);
    simulator.resume(0);
    let recovered = world
        .operator()
        .exports(&[(&master_up, &[1]), (PARTIAL, &[0])]);
    assert_eq!(recovered.values(OLDEST).len(), 1);

    simulator.stop(0);
    world
        .operator()
        .exports(&[(&master_up, &[0]), (RUNNING, &[2]), (PARTIAL, &[1])]);
    for frontend in 1..3 {
        simulator.stop(frontend);
    }
    world.operator().exports(&[
        ("sluice_frontend_up", &[0, 0, 0]),
        (RUNNING, &[]),
        (PARTIAL, &[1]),
    ]);
}

#[test]
fn frontends_are_followed_as_they_leave_and_join() {
    let Some(world) = three_frontends() else {
        return;
    };
    world
        .operator()
        .exports(&[("sluice_frontend_up", &[1, 1, 1]), (SLOTS, &[3])]);
    world.engine.simulator().set_member(2, false);
    world.operator().exports(&[
        ("sluice_frontend_up", &[1, 1]),
        (SLOTS, &[2]),
        (PARTIAL, &[0]),
    ]);
    world.engine.simulator().set_member(2, true);
    world
        .operator()
        .exports(&[("sluice_frontend_up", &[1, 1, 1]), (SLOTS, &[3])]);
}

#[test]
fn counts_survive_an_alter_and_the_wait_grows() {
    let world = with_adhoc(World::start());
    world.operator().exports(&[(RUNNING, &[0]), (OLDEST, &[0])]);
    let _queries = world.engine.hold_slots::<2>("ann", "adhoc");
    world.install(
        group("adhoc"),
        "maxConcurrency: 5, maxQueueSize: 2, queueTimeout: 10m",
    );
    assert_eq!(
        world.engine.group("adhoc").unwrap()["running_query_num"],
        "0"
    );
    world
        .operator()
        .exports(&[(SLOTS, &[5]), (RUNNING, &[1]), (WAITING, &[1])]);
    eventually(|| {
        let oldest = world.operator().scrape().values(OLDEST);
        ensure!(
            matches!(oldest[..], [2.0..100.0]),
            "the oldest wait is {oldest:?}"
        );
        Ok(())
    });
}

#[test]
fn each_frontends_own_counts_survive_an_alter() {
    let Some(world) = three_frontends() else {
        return;
    };
    let _queries = load(&world, &[1, 2, 2]);
    world.install(group("adhoc"), "maxConcurrency: 5");
    world.operator().exports(&[
        (SLOTS, &[15]),
        (RUNNING, &[2]),
        (
            &frontend_series(&world, 0, "running_queries group=adhoc"),
            &[0],
        ),
        (
            &frontend_series(&world, 1, "running_queries group=adhoc"),
            &[1],
        ),
        (
            &frontend_series(&world, 2, "waiting_queries group=adhoc"),
            &[1],
        ),
    ]);
}

#[test]
fn without_a_backend_show_still_counts_and_the_rest_is_unknown() {
    let Some(world) = three_frontends() else {
        return;
    };
    let _queries = load(&world, &[0, 1, 1]);
    let memory = "sluice_group_memory_bytes group=adhoc";
    world.operator().exports(&[(memory, &[2 << 20])]);
    world.engine.simulator().set_backends_alive(false);
    world.operator().exports(&[
        (memory, &[]),
        (OLDEST, &[]),
        (RUNNING, &[2]),
        (WAITING, &[1]),
        (PARTIAL, &[0]),
    ]);
    world.engine.simulator().set_backends_alive(true);
    world.operator().exports(&[(memory, &[2 << 20])]);
}

#[test]
fn a_refused_list_of_queries_makes_the_counts_partial_and_reaches_no_label() {
    let Some(world) = three_frontends() else {
        return;
    };
    world.engine.simulator().inject(
        "active_queries",
        Fault::Fail("cancelled by a policy".into()),
    );
    let scrape = world.operator().exports(&[
        (PARTIAL, &[1]),
        ("sluice_frontend_up", &[1, 1, 1]),
        (RUNNING, &[0]),
    ]);
    assert!(
        !scrape.0.contains("cancelled by") && !scrape.0.contains("SELECT"),
        "{}",
        scrape.0
    );
    eventually(|| {
        ensure!(
            world.operator().log().contains("cancelled by a policy"),
            "the log gives no cause"
        );
        Ok(())
    });
}

#[test]
fn every_copy_of_every_group_has_series_for_as_long_as_it_exists() {
    let world = World::start();
    world.connect(OFTEN);
    world
        .engine
        .sql("CREATE WORKLOAD GROUP by_hand PROPERTIES ('max_concurrency'='7')");
    world.install(
        group("loads"),
        "name: etl, computeGroups: [default, night], maxConcurrency: 2",
    );
    let owned_slots = format!("sluice_group_slots owner_namespace={}", world.name);
    world.operator().exports(&[
        ("sluice_group_slots group=by_hand", &[7]),
        (&owned_slots, &[2, 2]),
        ("sluice_group_slots group=etl", &[2, 2]),
        ("sluice_group_slots group=etl compute_group=night", &[2]),
        ("sluice_group_running_queries group=normal", &[0]),
        ("sluice_group_slots group=normal", &[]),
        ("sluice_group_owner_info", &[1, 1]),
        (
            "sluice_group_owner_info group=etl compute_group=default resource=loads",
            &[1],
        ),
    ]);
    world.remove(group("loads"));
    eventually(|| {
        let scrape = world.operator().scrape().0;
        ensure!(
            scrape.contains("by_hand") && !scrape.contains("etl"),
            "{scrape}"
        );
        Ok(())
    });
}

#[test]
fn hits_are_counted_for_the_rules_whose_hits_doris_counts() {
    let world = with_adhoc(World::start());
    world.install(rule("forbidden"), "sql: forbidden_word, global: true");
    world.install(rule("wide"), "partitionNum: 1000, global: true");
    let ann = world.engine.sign_in("ann");
    for _ in 0..2 {
        ann.query("SELECT 'forbidden_word'").unwrap_err();
    }
    world.operator().exports(&[
        (
            &format!(
                "sluice_block_rule_hits_total rule=forbidden owner_namespace={}",
                world.name
            ),
            &[2],
        ),
        ("sluice_block_rule_hits_total", &[2]),
    ]);
}

#[test]
fn sampling_needs_no_slot_and_writes_nothing() {
    let world = with_adhoc(World::start());
    world.install(group("normal"), "maxConcurrency: 1, maxQueueSize: 0");
    let _query = world.engine.hold_slot("ann", "normal");
    world
        .operator()
        .exports(&[("sluice_group_running_queries group=normal", &[1])]);
    world.assert_quiet();
    world.operator().exports(&[
        ("sluice_group_running_queries group=normal", &[1]),
        (PARTIAL, &[0]),
    ]);
}

#[test]
fn an_account_that_would_see_only_some_groups_samples_none() {
    let world = with_adhoc(World::start());
    world.operator().exports(&[(RUNNING, &[0])]);
    world
        .engine
        .sql(&format!("REVOKE ADMIN_PRIV ON *.*.* FROM '{ACCOUNT}'@'%'"));
    world.operator().exports(&[
        ("sluice_group_running_queries", &[]),
        ("sluice_resources reason=PrivilegeMissing", &[1, 1]),
    ]);
    world
        .engine
        .sql(&format!("GRANT ADMIN_PRIV ON *.*.* TO '{ACCOUNT}'@'%'"));
    world.operator().exports(&[(RUNNING, &[0])]);
}

#[test]
fn the_benchmark_runs() {
    binary();
    let mut benchmark = Command::new(env!("CARGO_BIN_EXE_sluice-e2e"));
    let table =
        output(benchmark.args(["sampling", "--frontends=2", "--groups=3", "--seconds=2"])).unwrap();
    assert!(
        table.contains("2 frontends and 3 groups") && table.contains("| Scrape, median (ms) | "),
        "{table}"
    );
}
