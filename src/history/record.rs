//! What the engine recorded of one query, whichever source it was read from.

use std::{borrow::Cow, hash::BuildHasher, hash::Hash};

use k8s_openapi::jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

/// Milliseconds since 1970.
pub type Instant = i64;

pub const MINUTE: i64 = 60_000;
pub const HOUR: i64 = 60 * MINUTE;

pub fn timestamp(instant: Instant) -> Timestamp {
    Timestamp::from_millisecond(instant).expect("records have plausible times")
}

/// Milliseconds since 1970 by the clocks of a zone, so that its days and hours begin at round numbers.
pub fn local_millis(instant: Instant, zone: &TimeZone) -> i64 {
    instant + i64::from(zone.to_offset(timestamp(instant)).seconds()) * 1000
}

/// The layouts that audit records have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Doris4,
    EarlierDoris,
    StarRocks4,
    EarlierStarRocks,
}

impl Format {
    /// The dialects that may have written it, the most likely first.
    pub fn dialects(self) -> &'static [&'static str] {
        match self {
            Self::Doris4 => &["doris-4", "doris-3.1"],
            Self::EarlierDoris => &["doris-2.1", "doris-3.1", "doris-3.0", "doris-2.0"],
            Self::StarRocks4 => &["starrocks-4.1", "starrocks-3.5"],
            Self::EarlierStarRocks => &["starrocks-3.5", "starrocks-4.1"],
        }
    }

    pub fn family(self) -> &'static str {
        if self.is_starrocks() {
            "StarRocks"
        } else {
            "Doris"
        }
    }

    pub fn is_starrocks(self) -> bool {
        matches!(self, Self::StarRocks4 | Self::EarlierStarRocks)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Served,
    /// It ended with an error that has nothing to do with a limit, as far as the record tells.
    Failed,
    /// The queue was full.
    Rejected,
    /// It waited in the queue for too long.
    TimedOut,
    /// A rule refused it.
    Blocked,
    /// A policy ended it while it ran.
    Cancelled,
}

impl Outcome {
    pub fn took_a_slot(self) -> bool {
        matches!(self, Self::Served | Self::Failed | Self::Cancelled)
    }
}

/// A query is planned, then waits for a slot, and then runs. The lengths are in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Timing {
    pub start: Instant,
    pub planning: u32,
    pub waiting: u32,
    pub running: u32,
}

impl Timing {
    /// When it reached the queue.
    pub fn arrival(&self) -> Instant {
        self.start + i64::from(self.planning)
    }

    pub fn admission(&self) -> Instant {
        self.arrival() + i64::from(self.waiting)
    }

    pub fn end(&self) -> Instant {
        self.admission() + i64::from(self.running)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// This and the scans are summed over the backends.
    pub cpu_millis: u64,
    pub scan_bytes: u64,
    pub scan_rows: u64,
    /// The peak on the backend that used the most.
    pub memory_bytes: u64,
}

/// A text that the record lacks is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Record<'a> {
    /// The same in every copy of the record.
    pub id: u64,
    pub format: Format,
    pub timing: Timing,
    /// Without it, the start is worked out from the time at which the record was written.
    pub has_start: bool,
    /// Without it, any wait is part of the running time.
    pub has_wait: bool,
    pub user: &'a str,
    pub group: &'a str,
    pub frontend: &'a str,
    /// The client's address and port.
    pub client: &'a str,
    pub outcome: Outcome,
    /// The name of the rule that refused it, or of the policy that cancelled it.
    pub stopped_by: &'a str,
    pub cost: Cost,
    pub statement: Cow<'a, str>,
    /// The MD5 of the statement as it was sent, which may have been longer than the record's.
    pub statement_hash: &'a str,
    pub is_write: bool,
    /// The session's variables that differ from their defaults, as the text of a JSON object.
    pub variables: &'a str,
    /// The planner's estimates of CPU and memory.
    pub plan_costs: [&'a str; 2],
}

/// Why something in a source does not count as a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Skip {
    TakesNoSlot,
    Internal,
    Repeated,
    OutsideThePeriod,
    Cut,
    Malformed,
    NotARecord,
}

impl Skip {
    /// Follows a number.
    pub fn description(self) -> &'static str {
        match self {
            Self::TakesNoSlot => "that take no slot",
            Self::Internal => "of the engine's own",
            Self::Repeated => "repeated",
            Self::OutsideThePeriod => "outside the period",
            Self::Cut => "cut short",
            Self::Malformed => "with a time that cannot be read",
            Self::NotARecord => "not in the format of an audit log",
        }
    }
}

/// A hash that is wide enough to stand for the value, and the same in every run.
pub fn digest(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
