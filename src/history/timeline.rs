//! How many queries were under way at each time, for a plot.

use std::ops::Range;

use super::record::Instant;

const STEPS: i64 = 240;

/// The mean number of queries in each of a few hundred equal steps.
#[derive(Clone, Debug)]
pub struct Timeline {
    start: Instant,
    step: i64,
    /// The time that the queries together spent within each step.
    millis: Vec<u64>,
}

impl Timeline {
    pub fn new(span: &Range<Instant>) -> Self {
        Self {
            start: span.start,
            step: (span.end - span.start) / STEPS + 1,
            millis: vec![0; STEPS as usize],
        }
    }

    /// What lies outside the span is left out.
    pub fn add(&mut self, during: Range<Instant>) {
        let mut from = (during.start - self.start).max(0);
        let to = (during.end - self.start).min(self.step * STEPS);
        while from < to {
            let index = from / self.step;
            let until = to.min((index + 1) * self.step);
            self.millis[index as usize] += (until - from) as u64;
            from = until;
        }
    }

    /// The start of each step, and the mean in it.
    pub fn points(&self) -> impl Iterator<Item = (Instant, f64)> {
        let starts = (0..).map(|index| self.start + index * self.step);
        starts.zip(
            self.millis
                .iter()
                .map(|millis| *millis as f64 / self.step as f64),
        )
    }
}
