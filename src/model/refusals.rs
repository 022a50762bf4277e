//! Tells from the queries that an engaged gate refuses whether a surge is over.
//!
//! The queue cannot tell, because the gate keeps it short either way.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

/// Refusals are counted over this long. It is short enough to serve big queries again within 15
/// seconds of a surge's end, with a sample every 2 seconds.
const FIRST_WINDOW: Duration = Duration::from_secs(7);
/// This many in a window are no surge, however few there were at the peak.
const FEW: f64 = 3.0;
/// The count of a steady surge wavers too, but hardly ever down to this share of its peak.
const SHARE_OF_PEAK: f64 = 1.0 / 3.0;

/// Running totals of the queries that an engine has refused, as finely as it counts them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RefusalTotals {
    /// Those for which the engine names no group. They count for every gate.
    pub of_any_group: u64,
    pub by_group: BTreeMap<String, u64>,
}

impl RefusalTotals {
    pub fn of(&self, group: &str) -> u64 {
        self.of_any_group + self.by_group.get(group).copied().unwrap_or_default()
    }

    /// Adds what one frontend has refused between two of its counts. A count that has fallen adds
    /// nothing, since the frontend has restarted.
    pub fn add_growth(&mut self, before: &Self, after: &Self) {
        self.of_any_group += after.of_any_group.saturating_sub(before.of_any_group);
        for (group, count) in &after.by_group {
            let earlier = before.by_group.get(group).copied().unwrap_or_default();
            *self.by_group.entry(group.clone()).or_default() += count.saturating_sub(earlier);
        }
    }
}

/// One gate's running total at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RefusalCount {
    pub at: Instant,
    pub total: u64,
}

/// How the refusals of one gate have gone in the present surge.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct RefusalTrend {
    window: Duration,
    /// The oldest first. It has no more counts than it takes to span the window.
    counts: VecDeque<RefusalCount>,
    /// The most refusals in any window.
    peak: f64,
}

impl RefusalTrend {
    pub fn new() -> Self {
        Self {
            window: FIRST_WINDOW,
            counts: VecDeque::new(),
            peak: 0.0,
        }
    }

    /// `None` means that the refusals are not being counted. That is not the same as there being
    /// none, so a whole window must be counted again.
    pub fn note(&mut self, count: Option<RefusalCount>) {
        let Some(count) = count else {
            self.counts.clear();
            return;
        };
        match self.counts.back() {
            Some(last) if last.at == count.at => return,
            // The counting has begun again.
            Some(last) if last.total > count.total => self.counts.clear(),
            _ => {}
        }
        self.counts.push_back(count);
        while let Some(second) = self.counts.get(1)
            && count.at.duration_since(second.at) >= self.window
        {
            self.counts.pop_front();
        }
        let (recent, _) = self.recent();
        self.peak = self.peak.max(recent);
    }

    pub fn has_died_down(&self) -> bool {
        let (recent, span) = self.recent();
        span >= self.window && recent <= FEW.max(self.peak * SHARE_OF_PEAK)
    }

    /// Takes in that the surge went on although its refusals had died down. It has become weaker,
    /// or is too slow to show in so short a window.
    pub fn look_closer(&mut self) {
        self.peak = 0.0;
        self.window *= 2;
    }

    /// The refusals in the last window, and the time that the counts span.
    fn recent(&self) -> (f64, Duration) {
        let (Some(first), Some(last)) = (self.counts.front(), self.counts.back()) else {
            return (0.0, Duration::ZERO);
        };
        let span = last.at.duration_since(first.at);
        let share_in_window = self.window.div_duration_f64(span.max(self.window));
        ((last.total - first.total) as f64 * share_in_window, span)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frontend_that_restarts_takes_nothing_from_the_totals() {
        let counts = |of_any_group, adhoc| RefusalTotals {
            of_any_group,
            by_group: [("adhoc".into(), adhoc)].into(),
        };
        let mut totals = RefusalTotals::default();
        totals.add_growth(&RefusalTotals::default(), &counts(10, 200));
        totals.add_growth(&counts(10, 200), &counts(1, 2));
        totals.add_growth(&counts(1, 2), &counts(2, 4));
        assert_eq!([totals.of("adhoc"), totals.of("etl")], [213, 11]);
    }

    #[test]
    fn a_count_that_is_missing_old_or_begun_again_is_not_taken_for_calm() {
        let start = Instant::now();
        let count = |second, total| RefusalCount {
            at: start + Duration::from_secs(second),
            total,
        };
        for then in [None, Some(count(8, 80)), Some(count(30, 0))] {
            let mut trend = RefusalTrend::new();
            trend.note(Some(count(0, 0)));
            trend.note(Some(count(8, 80)));
            for _ in 0..10 {
                trend.note(then);
                assert!(!trend.has_died_down(), "{then:?}");
            }
        }
    }
}
