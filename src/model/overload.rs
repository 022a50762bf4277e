//! An overload policy, and the pressure that its gates watch.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{Id, Load, Problem, Sample, TaskLoad, duration};
use crate::api::{self, Reason};

/// The query node that a gate protects. The empty name means that the gate protects the policy's
/// group instead.
pub type Node = Arc<str>;

#[derive(Clone, Debug, PartialEq)]
pub struct Overload {
    pub engage_at: f64,
    pub release_at: f64,
    pub holds: Holds,
    pub rows: Option<i64>,
    pub partitions: Option<i64>,
    /// The group whose queue is watched. With `None`, each query node is watched separately.
    pub watch: Option<Id>,
    /// The gates that are to be engaged. The planner fills this in.
    pub engaged: BTreeSet<Node>,
}

/// How long the load must stay low before a gate releases.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Holds {
    pub first: Duration,
    /// This applies once a release has proved too early. It doubles with each further one.
    pub second: Duration,
    pub longest: Duration,
}

impl Holds {
    /// A burst is soon forgotten, while a surge that outlasts the first hold is seldom let in
    /// again.
    pub const DEFAULT: Self = Self {
        first: Duration::from_secs(5),
        second: Duration::from_mins(1),
        longest: Duration::from_mins(8),
    };

    pub fn declared(hold: Duration) -> Self {
        Self {
            first: hold,
            second: hold * 2,
            longest: hold * 16,
        }
    }
}

impl Overload {
    pub(super) fn new(id: &Id, spec: &api::Overload, group: Option<&Id>) -> Result<Self, Problem> {
        let watch = match &spec.watch_group_ref {
            Some(watched) => Some(id.referred_group(watched)),
            None => group.cloned(),
        };
        // A node counts Spark tasks rather than queries, and one query has many tasks.
        let default_engage_at = if watch.is_some() { 1.0 } else { 50.0 };
        let engage_at = spec.engage_at.unwrap_or(default_engage_at);
        let release_at = spec.release_at.unwrap_or(engage_at / 2.0);
        if release_at >= engage_at {
            let message =
                format!("spec.overload.releaseAt must be below engageAt, which is {engage_at}");
            return Err(Reason::InvalidSpec
                .because(message)
                .at("overload.releaseAt"));
        }
        let holds = match &spec.hold {
            Some(hold) => Holds::declared(
                duration(&hold.0).map_err(|error| Problem::invalid("overload.hold", error))?,
            ),
            None => Holds::DEFAULT,
        };
        Ok(Self {
            engage_at,
            release_at,
            holds,
            rows: spec.big_query_rows,
            partitions: spec.big_query_partitions,
            watch,
            engaged: BTreeSet::new(),
        })
    }

    /// Refuses an `engageAt` that a group with these limits can never reach. A `queue_size` of
    /// `None` means that the queue has no limit.
    pub fn check_reachable(
        &self,
        group: &str,
        slots: Option<i64>,
        queue_size: Option<i64>,
        remedy: &str,
    ) -> Result<(), Problem> {
        // Queries wait only while every slot is taken.
        let highest = match (slots, queue_size) {
            (None, _) => 0.0,
            (Some(_), None) => f64::INFINITY,
            (Some(slots), Some(queue_size)) => queue_size as f64 / slots.max(1) as f64,
        };
        if self.engage_at <= highest {
            return Ok(());
        }
        Err(Reason::InvalidSpec
            .because(format!(
                "spec.overload.engageAt is {}, but waiting / running cannot pass {highest:.2} \
             in group {group}; lower it, or {remedy}",
                self.engage_at
            ))
            .at("overload.engageAt"))
    }
}

impl Load {
    /// The ratio of waiting to running queries, which is what a gate watches.
    pub fn pressure(&self) -> Option<f64> {
        Some(self.waiting? as f64 / self.running?.max(1) as f64)
    }
}

impl TaskLoad {
    pub fn pressure(&self) -> f64 {
        self.pending as f64 / self.running.max(1) as f64
    }
}

impl Sample {
    /// The pressure on a group's gate, which is the highest pressure on any copy of the group. A
    /// group with no queue of its own has the pressure of the shared one. The result is empty
    /// if no pressure is known.
    pub fn pressure_on_group(&self, group: Option<&str>) -> BTreeMap<Node, f64> {
        let copies = self.groups.iter().filter(|copy| Some(&*copy.name) == group);
        let pressures = copies.filter_map(|copy| match &self.shared_queue {
            Some(shared) if copy.waits_for_cluster => shared.pressure(),
            _ => copy.load.pressure(),
        });
        match pressures.reduce(f64::max) {
            Some(pressure) => BTreeMap::from([(Node::default(), pressure)]),
            None => BTreeMap::new(),
        }
    }

    pub fn pressure_on_nodes(&self) -> BTreeMap<Node, f64> {
        self.tasks
            .iter()
            .map(|(node, tasks)| (node.clone(), tasks.pressure()))
            .collect()
    }
}
