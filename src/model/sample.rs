//! How loaded an engine was at one moment. A figure that the engine did not give is `None`, never
//! 0.
//!
//! The operator sends samples to commands as JSON, so a field that is skipped would be lost.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Gaps, ManagedItem, Problem};

/// One measurement of an engine's load. If no frontend is up, only `frontends` and `gaps` are
/// filled in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    /// Whether each frontend, by `HOST:PORT`, answered.
    pub frontends: BTreeMap<Arc<str>, bool>,
    /// Whether part of the cluster could not be counted, so that the counts may be too low.
    pub partial: bool,
    /// In the order of compute group and name.
    pub groups: Vec<GroupSample>,
    /// The queue that all groups share, on an engine that has one.
    pub shared_queue: Option<Load>,
    /// The tasks on each frontend that answered, in an engine that schedules tasks instead of
    /// queueing queries.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tasks: BTreeMap<Arc<str>, TaskLoad>,
    /// How many queries each block rule has refused, for the rules whose hits the engine counts.
    pub rule_hits: BTreeMap<String, u64>,
    /// Every query, the waiting ones last, and otherwise the longest first. Read only with
    /// [`Detail::Queries`].
    pub queries: Option<Vec<RunningQuery>>,
    /// Why figures are missing. These are free text, so they must never become metric labels.
    pub gaps: Gaps,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail {
    Counts,
    /// Also the queries, with the beginning of their text.
    Queries,
}

/// One copy of a group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupSample {
    pub compute_group: String,
    pub name: String,
    /// The item that a resource would claim in order to own this copy.
    pub item: Option<ManagedItem>,
    /// The load summed over the whole cluster.
    #[serde(flatten)]
    pub load: Load,
    /// Whether its queries can wait only for a slot of the whole cluster, in the shared queue.
    #[serde(skip)]
    pub waits_for_cluster: bool,
    /// The load on each frontend that answered, in an engine where each frontend has its own queue.
    pub frontends: BTreeMap<Arc<str>, Load>,
    #[serde(flatten)]
    pub consumption: Consumption,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    pub running: Option<u64>,
    pub waiting: Option<u64>,
    /// How many queries may run at once. It is also `None` if there is no limit.
    pub slots: Option<u64>,
    pub queue_capacity: Option<u64>,
    /// How long the oldest waiting query has waited. It is 0 while nothing waits.
    pub oldest_wait_seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskLoad {
    pub running: u64,
    pub pending: u64,
}

/// What a group's queries take of the backends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Consumption {
    /// The group's share of a backend's cores, from 0 to 1, averaged over the backends.
    pub cpu_ratio: Option<f64>,
    pub memory_bytes: Option<f64>,
    pub local_scan_bytes_per_second: Option<f64>,
    pub remote_scan_bytes_per_second: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningQuery {
    pub id: String,
    pub group: Option<String>,
    pub user: Option<String>,
    pub state: QueryState,
    /// How long it has run or, while it waits, waited.
    pub seconds: f64,
    /// Cut at [`LONGEST_QUERY_TEXT`] bytes.
    pub sql: String,
}

/// The text of a query can be megabytes long, and there can be hundreds.
pub const LONGEST_QUERY_TEXT: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum QueryState {
    Running,
    Waiting,
    /// It runs without having passed the queue, and so holds no slot.
    Bypassing,
}

/// Running totals of what the queues have turned away, as finely as the engine records it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rejections {
    /// The empty name stands for all users without an entry.
    pub users: BTreeMap<String, Unserved>,
    /// Waits that timed out, by frontend and then by group.
    pub timeouts: BTreeMap<String, BTreeMap<String, u64>>,
    /// Why figures are missing.
    pub gaps: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Unserved {
    pub rejected: u64,
    pub timed_out: u64,
}

impl Rejections {
    pub fn unknown(why: &Problem) -> Self {
        Self {
            gaps: vec![why.message.clone()],
            ..Self::default()
        }
    }
}

impl Unserved {
    pub fn combine(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            rejected: by(self.rejected, other.rejected),
            timed_out: by(self.timed_out, other.timed_out),
        }
    }
}

impl Sample {
    pub fn is_up(&self) -> bool {
        self.frontends.values().any(|up| *up)
    }

    pub fn all_frontends_answer(&self) -> bool {
        self.frontends.values().all(|up| *up)
    }

    /// Whether the whole cluster was seen, and nothing was running or waiting in it.
    pub fn is_quiet(&self) -> bool {
        let has_tasks = |tasks: &TaskLoad| tasks.running + tasks.pending > 0;
        !self.partial
            && !self.groups.iter().any(GroupSample::is_busy)
            && !self.shared_queue.as_ref().is_some_and(Load::has_queries)
            && !self.tasks.values().any(has_tasks)
    }

    /// Returns the figures that were read. If the read failed, this records why as a gap and
    /// returns the default.
    pub fn or_gap<T: Default>(&mut self, what: &str, read: Result<T, Problem>) -> T {
        read.unwrap_or_else(|problem| {
            self.gaps.add_unread(what, problem);
            T::default()
        })
    }

    pub fn set_queries(&mut self, mut queries: Vec<RunningQuery>) {
        queries.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        queries.sort_by_key(|query| query.state == QueryState::Waiting);
        self.queries = Some(queries);
    }
}

impl GroupSample {
    /// Loads, and queries that skip the queue, are not counted but show in the group's CPU.
    fn is_busy(&self) -> bool {
        const IDLE_CPU_RATIO: f64 = 0.01;
        self.load.has_queries() || self.consumption.cpu_ratio >= Some(IDLE_CPU_RATIO)
    }

    /// The highest value of a ratio on any frontend. One full frontend makes queries wait or fail,
    /// however idle the others are.
    pub fn fullest(&self, ratio: fn(&Load) -> Option<f64>) -> Option<f64> {
        self.frontends
            .values()
            .chain([&self.load])
            .filter_map(ratio)
            .reduce(f64::max)
    }
}

impl Load {
    fn has_queries(&self) -> bool {
        self.running > Some(0) || self.waiting > Some(0)
    }

    pub fn slot_saturation(&self) -> Option<f64> {
        ratio(self.running?, self.slots?)
    }

    pub fn queue_saturation(&self) -> Option<f64> {
        ratio(self.waiting?, self.queue_capacity?)
    }
}

fn ratio(used: u64, capacity: u64) -> Option<f64> {
    if capacity == 0 {
        return None;
    }
    Some(used as f64 / capacity as f64)
}
