//! A sample of `cargo agree`, on the simulator of each SQL dialect.

use engine_sim::Engine;
use sluice_e2e::agreement::{self, Count};
use sluice_e2e::engine::{real_frontend, skip};

fn a_sample_agrees(engine: Engine, seed: u64) {
    if real_frontend().is_some() {
        return skip("`cargo agree` does this on a real frontend");
    }
    let report = agreement::run(engine, seed);
    assert!(report.disagreements.is_empty(), "{report}");
    for count in [Count::Statements, Count::Effects, Count::ImportedFacts] {
        let number = report.counts.get(&count);
        assert!(number > Some(&0), "no {count:?} in {report}");
    }
}

macro_rules! samples {
    ($($test:ident: $engine:ident, $seed:literal;)+) => {$(
        #[test]
        fn $test() {
            a_sample_agrees(Engine::$engine, $seed);
        }
    )+};
}

samples! {
    doris_4: Doris4, 1;
    doris_3_1: Doris3_1, 2;
    doris_3_0: Doris3_0, 3;
    doris_2_1: Doris2_1, 4;
    doris_2_0: Doris2_0, 5;
    selectdb: SelectDb, 6;
    starrocks_3_5: StarRocks3_5, 7;
    starrocks_4_1: StarRocks4_1, 8;
}
