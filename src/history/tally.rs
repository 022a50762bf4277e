//! Counts what became of some queries, in the history or in a replay.

use serde::{Serialize, Serializer};

use super::record::Outcome;

/// A query is counted under one outcome at most, except that one which waited may also have been
/// cancelled, or have failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub queries: u64,
    /// Those that got a slot after waiting for it.
    pub waited: u64,
    pub rejected: u64,
    pub timed_out: u64,
    pub blocked: u64,
    pub cancelled: u64,
    pub failed: u64,
    /// This includes the waits that ended in a time-out.
    #[serde(rename = "waitSeconds", serialize_with = "as_seconds")]
    pub wait_millis: u64,
    #[serde(rename = "longestWaitSeconds", serialize_with = "as_seconds")]
    pub longest_wait_millis: u64,
}

impl Tally {
    pub fn add(&mut self, outcome: Outcome, wait_millis: u32) {
        self.queries += 1;
        self.waited += u64::from(wait_millis > 0 && outcome.took_a_slot());
        self.wait_millis += u64::from(wait_millis);
        self.longest_wait_millis = self.longest_wait_millis.max(wait_millis.into());
        match outcome {
            Outcome::Served => {}
            Outcome::Failed => self.failed += 1,
            Outcome::Rejected => self.rejected += 1,
            Outcome::TimedOut => self.timed_out += 1,
            Outcome::Blocked => self.blocked += 1,
            Outcome::Cancelled => self.cancelled += 1,
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.queries += other.queries;
        self.waited += other.waited;
        self.rejected += other.rejected;
        self.timed_out += other.timed_out;
        self.blocked += other.blocked;
        self.cancelled += other.cancelled;
        self.failed += other.failed;
        self.wait_millis += other.wait_millis;
        self.longest_wait_millis = self.longest_wait_millis.max(other.longest_wait_millis);
    }

    /// Those that a queue, a rule or a policy kept from ending.
    pub fn stopped(&self) -> u64 {
        self.rejected + self.timed_out + self.blocked + self.cancelled
    }
}

pub fn as_seconds<S: Serializer>(millis: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(*millis as f64 / 1000.0)
}
