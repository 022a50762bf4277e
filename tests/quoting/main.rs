//! Text stays text: each generated value is refused, or is written by the operator's own code and
//! reads back the same, with nothing else changed. It runs on each SQL dialect of the simulator, or
//! on the frontend at `SLUICE_E2E_ENGINE`.

mod cases;
mod fixtures;
mod harness;

use std::io::Write;

use engine_sim::{Engine, Options, Simulator};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use self::harness::Harness;

fn run(engine: Engine) {
    let simulator = Simulator::start(Options::new(engine)).unwrap();
    let address =
        std::env::var("SLUICE_E2E_ENGINE").unwrap_or_else(|_| simulator.address(0).to_string());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let harness = runtime.block_on(Harness::at(&address));
    let simulated = runtime.block_on(Harness::at(&simulator.address(0).to_string()));
    if harness.dialect() != simulated.dialect() {
        // libtest would swallow an `eprintln!`.
        let line = format!(
            "skipped {}: the frontend is of another release\n",
            simulated.dialect()
        );
        std::io::stderr().write_all(line.as_bytes()).unwrap();
        return;
    }
    let defaults = Config::default();
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() {
        defaults.cases
    } else {
        40
    };
    let rng_seed = if defaults.rng_seed == RngSeed::Random {
        RngSeed::Fixed(engine as u64)
    } else {
        defaults.rng_seed
    };
    let mut runner = TestRunner::new(Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..defaults
    });
    let harness = std::cell::RefCell::new(harness);
    let outcome = runner.run(&cases::any(), |case| {
        runtime.block_on(harness.borrow_mut().try_case(&case))
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));

    let tally = harness.into_inner().tally;
    println!("{tally:#?}");
    for kind in ["WorkloadGroup", "SqlBlockRule", "AccountRouting"] {
        assert!(
            tally.get(&format!("{kind} read back")) >= Some(&(cases / 8)),
            "too few of {kind} reached the engine"
        );
    }
}

/// Declares one test for each engine.
macro_rules! tests {
    ($($test:ident: $engine:ident,)*) => {
        $(#[test]
        fn $test() {
            run(Engine::$engine);
        })*
    };
}

tests! {
    doris_4: Doris4,
    doris_3_1: Doris3_1,
    doris_3_0: Doris3_0,
    doris_2_1: Doris2_1,
    doris_2_0: Doris2_0,
    selectdb: SelectDb,
    starrocks_3_5: StarRocks3_5,
    starrocks_4_1: StarRocks4_1,
}
