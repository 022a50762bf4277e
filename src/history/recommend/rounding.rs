//! Rounds up to figures that a person would write, which also change little between two histories.

use crate::history::HOUR;

const SECONDS: [i64; 8] = [30, 60, 120, 300, 600, 900, 1200, 1800];
/// An engine keeps a time-out as 32 bits of milliseconds.
const MOST_HOURS: i64 = 500;

/// To 1, 2 or 5 times a power of ten.
pub fn count(least: i64) -> i64 {
    let power = 10_i64.pow(least.max(1).ilog10());
    let mut steps = [1, 2, 5].into_iter().map(|digit| digit * power);
    steps.find(|step| *step >= least).unwrap_or(10 * power)
}

/// Takes and gives milliseconds.
pub fn duration(least: i64) -> i64 {
    let mut steps = SECONDS.into_iter().map(|seconds| seconds * 1000);
    let hours = ((least + HOUR - 1) / HOUR).min(MOST_HOURS);
    steps.find(|step| *step >= least).unwrap_or(hours * HOUR)
}
