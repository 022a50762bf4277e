//! The benchmark runs, at a size that says nothing about speed.

use std::process::Command;

use sluice_e2e::operator::binary;
use sluice_e2e::process::output;

#[test]
fn reports_its_counts() {
    binary();
    let mut targets = Command::new(env!("CARGO_BIN_EXE_sluice-e2e"));
    // In a process of its own it could not wait for its turn at a real frontend.
    targets
        .env_remove("SLUICE_E2E_ENGINE")
        .args(["targets", "--count=5", "--runs=1", "--rest=1"]);
    let table = output(&mut targets).unwrap();
    for line in [
        "| Created, until all Ready",
        "Events included | 2 |",
        "Restart: writes but the Lease | 0 |",
    ] {
        assert!(table.contains(line), "{table}");
    }
}

#[test]
fn each_scenario_of_pressure_is_measured() {
    binary();
    let sizes = ["--backlog=5", "--routings=5", "--members=5", "--tries=1"];
    let mut pressure = Command::new(env!("CARGO_BIN_EXE_sluice-e2e"));
    pressure.env_remove("SLUICE_E2E_ENGINE").arg("pressure");
    let table = output(pressure.args(sizes)).unwrap();
    for line in [
        "| An incident rule behind 5 routings",
        "| The last write after a pause",
        "| A gate while a role gains a member",
        "| 5 routings over a 20 ms link",
        "| The operator's peak memory",
    ] {
        assert!(table.contains(line), "{table}");
    }
}

#[test]
fn a_surge_is_run_under_each_set_up() {
    binary();
    let mut surge = Command::new(env!("CARGO_BIN_EXE_sluice-e2e"));
    let table = output(surge.args(["surge", "--seconds=9", "--rate=4"])).unwrap();
    for line in [
        "| No limits | Static groups | Groups and gate | Recommended |",
        "| Times that a gate engaged | 0 | 0 | 1 |",
        "| No dashboard query is rejected | met: 0 | met: 0 | met: 0 |",
    ] {
        assert!(table.contains(line), "{table}");
    }
}

#[test]
fn a_mixed_set_and_the_webhook_are_timed() {
    binary();
    for (arguments, line) in [
        (
            ["scale", "--counts=50", "--rest=1"],
            "| A rule edited: median, worst |",
        ),
        (
            ["pods", "--count=5", "--rest=1"],
            "| A 100 KiB BE pod admitted through the webhook (ms) |",
        ),
    ] {
        let mut benchmark = Command::new(env!("CARGO_BIN_EXE_sluice-e2e"));
        let table = output(benchmark.env_remove("SLUICE_E2E_ENGINE").args(arguments)).unwrap();
        assert!(table.contains(line), "{table}");
    }
}

#[test]
fn take_overs_and_a_hung_cluster_are_timed() {
    binary();
    let arguments = ["failover", "--clusters=3", "--runs=1", "--lease=6"];
    let mut failover = Command::new(env!("CARGO_BIN_EXE_sluice-e2e"));
    let table = output(failover.env_remove("SLUICE_E2E_ENGINE").args(arguments)).unwrap();
    for line in ["| Killed |", "| 1 hangs |"] {
        assert!(table.contains(line), "{table}");
    }
}

#[test]
fn a_recommendation_holds_on_history_that_it_has_not_seen() {
    binary();
    let mut advice = Command::new(env!("CARGO_BIN_EXE_sluice-e2e"));
    let table = output(advice.args(["history", "advice", "--loads=1", "--days=1"])).unwrap();
    for line in ["nothing stopped in 1,", "an even split in 1."] {
        assert!(table.contains(line), "{table}");
    }
}
