//! Who sends which query, and when.

use fastrand::Rng;

pub const DASHBOARD_USER: &str = "surge_dashboard";
pub const ANALYST: &str = "surge_analyst";
/// A run goes on for this long after the surge, which shows whether a gate releases within 15 s.
const SECONDS_AFTER: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Dashboard,
    /// The analyst's query that is as small as the dashboard's. It shares a group with the big ones.
    Small,
    Big,
}

impl Kind {
    pub fn user(self) -> &'static str {
        match self {
            Self::Dashboard => DASHBOARD_USER,
            Self::Small | Self::Big => ANALYST,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Query {
    pub kind: Kind,
    /// In seconds from the start of the run.
    pub at: f64,
}

/// The seconds at which the surge begins and ends, and at which the run ends.
#[derive(Clone, Copy)]
pub struct Phases {
    pub surge: f64,
    pub calm: f64,
    pub end: f64,
}

impl Phases {
    pub fn new(seconds: f64) -> Self {
        let surge = seconds / 3.0;
        let calm = surge + seconds;
        Self {
            surge,
            calm,
            end: calm + SECONDS_AFTER,
        }
    }
}

/// Poisson arrivals, which do not slow down when the engine does. The dashboard is alone before the
/// surge. After it, big queries go on at a twentieth of their rate.
pub fn generate(seed: u64, phases: Phases, big_per_second: f64) -> Vec<Query> {
    let mut random = Rng::with_seed(seed);
    let mut queries = Vec::new();
    for (kind, per_second, period) in [
        (Kind::Dashboard, 10.0, 0.0..phases.end),
        (Kind::Small, 2.0, phases.surge..phases.end),
        (Kind::Big, big_per_second, phases.surge..phases.calm),
        (Kind::Big, big_per_second / 20.0, phases.calm..phases.end),
    ] {
        let mut at = period.start;
        loop {
            at -= (1.0 - random.f64()).ln() / per_second;
            if at >= period.end {
                break;
            }
            queries.push(Query { kind, at });
        }
    }
    queries.sort_by(|a, b| a.at.total_cmp(&b.at));
    queries
}
