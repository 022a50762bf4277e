//! Counts an engine's refusals for as long as one of its gates is engaged. This has a task of its
//! own, so a frontend that is slow to give its count delays no sample.

use std::sync::{
    Arc, Mutex, MutexGuard,
    atomic::{AtomicBool, Ordering},
};

use tokio::time::{Instant, Interval};

use crate::{
    engine::RefusalCounter,
    model::{RefusalCount, RefusalTotals},
};

/// What the gates and the counting task share.
#[derive(Default)]
pub struct RefusalFeed {
    is_wanted: AtomicBool,
    /// `None` while nothing is counted, and after a failure.
    latest: Mutex<Option<(Instant, RefusalTotals)>>,
}

impl RefusalFeed {
    pub fn set_wanted(&self, is_wanted: bool) {
        self.is_wanted.store(is_wanted, Ordering::Relaxed);
    }

    pub fn count_of(&self, group: &str) -> Option<RefusalCount> {
        let latest = self.latest();
        let (at, totals) = latest.as_ref()?;
        Some(RefusalCount {
            at: at.into_std(),
            total: totals.of(group),
        })
    }

    fn latest(&self) -> MutexGuard<'_, Option<(Instant, RefusalTotals)>> {
        self.latest.lock().expect("no holder panics")
    }

    pub(super) async fn fill(self: Arc<Self>, mut counter: RefusalCounter, mut ticks: Interval) {
        let mut has_failed = false;
        loop {
            ticks.tick().await;
            if !self.is_wanted.load(Ordering::Relaxed) {
                *self.latest() = None;
                continue;
            }
            let at = Instant::now();
            let totals = counter.count().await;
            if let Err(problem) = &totals
                && !has_failed
            {
                tracing::warn!(
                    "cannot count refusals, so a gate may stay engaged well after a long surge: \
                     {problem}"
                );
            }
            has_failed = totals.is_err();
            *self.latest() = totals.ok().map(|totals| (at, totals));
        }
    }
}
