//! The README's first command.

use std::process::Command;

use sluice_e2e::engine::Engine;
use sluice_e2e::operator::binary;
use sluice_e2e::process::output;

use crate::assert_order;

fn demo(arguments: &[&str]) -> anyhow::Result<Vec<String>> {
    binary();
    let mut demo = Command::new(env!("CARGO_BIN_EXE_sluice-e2e"));
    Ok(output(demo.args(["demo", "--exit"]).args(arguments))?
        .lines()
        .map(String::from)
        .collect())
}

#[test]
fn tells_the_whole_story_and_says_that_its_engine_is_simulated() {
    let story = [
        "SIMULATOR",
        "kubectl apply",
        "  Ready",
        "CREATE WORKLOAD GROUP `adhoc`",
        "query 1    running",
        "query 2    waiting",
        "query 3    rejected: query waiting queue is full",
        "dashboard  finished",
        "query 1    finished",
        "query 2    finished",
        "`sluice recommend` reads a MADE-UP day",
        "# For the protected accounts",
        "maxConcurrency:",
        "report.html",
        "export KUBECONFIG=",
        "DROP WORKLOAD GROUP",
    ];
    assert_order(&demo(&[]).unwrap(), &story);
}

#[test]
fn leaves_a_given_frontend_as_it_was() {
    let engine = Engine::fresh().unwrap();
    let before = engine.state();
    assert_order(
        &demo(&["--doris", &engine.address]).unwrap(),
        &["Doris frontend at", "queue is full"],
    );
    engine.assert_state(&before);
}
