//! What happened in one run.

use std::ops::Range;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;

use super::setups::Setup;
use super::workload::{Kind, Phases, Query};

pub struct Record {
    pub setup: Setup,
    pub outcomes: Vec<Outcome>,
    /// The seconds during which a gate was engaged. The last span has no end if it stayed so.
    pub engaged: Vec<Range<f64>>,
    pub period: Range<Timestamp>,
}

pub struct Outcome {
    pub query: Query,
    /// How long it took, or why it was not served.
    pub seconds: Result<f64>,
}

impl Record {
    /// The queries of a kind that arrived in these seconds.
    pub fn arrivals(&self, kind: Kind, seconds: Range<f64>) -> impl Iterator<Item = &Outcome> {
        let outcomes = self.outcomes.iter();
        outcomes.filter(move |it| it.query.kind == kind && seconds.contains(&it.query.at))
    }

    pub fn unserved(&self, kind: Kind, seconds: Range<f64>) -> impl Iterator<Item = &Outcome> {
        self.arrivals(kind, seconds)
            .filter(|it| it.seconds.is_err())
    }

    /// The 95th percentile of the time of those that were served. It is NaN if none was, and so
    /// meets no target.
    pub fn p95(&self, kind: Kind, seconds: Range<f64>) -> f64 {
        let mut times = Vec::new();
        for outcome in self.arrivals(kind, seconds) {
            times.extend(outcome.seconds.as_ref().copied());
        }
        times.sort_by(f64::total_cmp);
        let rank = times.len() * 95 / 100;
        times.get(rank).copied().unwrap_or(f64::NAN)
    }

    /// How long after the surge's end a gate was last engaged, or a big query was last turned away.
    pub fn seconds_until_big_are_served(&self, phases: Phases) -> f64 {
        let releases = self.engaged.iter().map(|span| span.end);
        let unserved = self.unserved(Kind::Big, phases.calm..phases.end);
        let moments = releases.chain(unserved.map(|it| it.query.at));
        moments.fold(phases.calm, f64::max) - phases.calm
    }
}
