//! Compares what Sluice says with what an engine does, on cases that are generated from a seed.
//!
//! `choices` lists what a case can hold, and `case` draws from that. A `trial` then takes the case
//! through Sluice, and each further file tests one promise.

mod acceptance;
mod case;
mod choices;
mod deletion;
mod effects;
mod import;
mod probe;
mod trial;
mod verdicts;

use std::panic::{AssertUnwindSafe, catch_unwind};

use engine_sim::Engine;

pub use self::case::Case;
use self::trial::Trial;
pub use self::trial::{Count, Report};
use crate::dialect;

/// Tries one case on a new simulator, or on the real frontend if there is one. That frontend must
/// have this dialect.
pub fn run(engine: Engine, seed: u64) -> Report {
    let case = Case::generate(engine, seed);
    let mut report = Report::new(&case);
    let steps = || {
        let mut trial = Trial::start(&case, &mut report);
        trial.install();
        trial.test_effects();
        trial.test_verdicts();
        trial.test_full_groups();
        let installed = trial.import_installed();
        trial.test_deletion();
        trial.test_adoption();
        drop(trial);
        installed.rebuild(&case, &mut report);
    };
    let outcome = dialect::within(engine, || catch_unwind(AssertUnwindSafe(steps)));
    if let Err(panic) = outcome {
        let message = panic.downcast_ref::<String>().cloned().unwrap_or_default();
        report.disagree(format!("the case could not be finished: {message}"));
    }
    report
}
