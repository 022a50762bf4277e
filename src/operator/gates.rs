//! Runs the gates of one cluster's overload policies on its samples. The planner is told their
//! state, and the status keeps it for the next leader.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::cached::CachedResource;
use crate::{
    api::{ENGAGED, Kind, Status},
    model::{Desired, ENABLED, Gate, Id, Moment, Name, Node, Overload, RefusalCount},
    telemetry::{Reading, RefusalFeed},
};

/// A gate is released once its load has not been measured for this many sample intervals.
const STALE_AFTER: u32 = 3;

#[derive(Default)]
pub struct Gates {
    policies: BTreeMap<Id, PolicyGates>,
    /// When the last sample that was taken in had been started.
    last_reading: Option<Instant>,
    /// When the first engaged gate would go stale.
    pub stale_at: Option<Instant>,
}

/// A policy has one gate for its group, or one for each query node.
struct PolicyGates {
    uid: Box<str>,
    gates: BTreeMap<Node, Gate>,
    /// The cause that lies in the policy or its cluster.
    forced_release: Option<ForcedRelease>,
    /// The gates that were released for lack of samples, and have had none since.
    unmeasured: BTreeSet<Node>,
}

/// Why a policy's gates are released whatever the load.
#[derive(Clone, Copy, PartialEq)]
enum ForcedRelease {
    Paused,
    Disabled,
    NotReady,
    NoSamples,
}

impl ForcedRelease {
    /// The cause that lies in the policy or its cluster, if there is one.
    fn of(policy: &CachedResource, cluster_is_paused: bool, now: Timestamp) -> Option<Self> {
        let is_paused = policy
            .resource
            .paused_until
            .is_some_and(|until| until > now);
        let mut overrides = policy.resource.overrides.iter();
        let is_enabled = match overrides.find(|it| it.field == ENABLED) {
            Some(switch) => switch.value == "true",
            None => {
                matches!(&policy.resource.desired, Ok(Desired::Policy(spec)) if spec.is_enabled())
            }
        };
        let is_stalled = policy.status.condition("Stalled").is_some();
        if cluster_is_paused || is_paused {
            Some(Self::Paused)
        } else if !is_enabled {
            Some(Self::Disabled)
        } else if is_stalled || policy.status.last_applied().is_none() {
            Some(Self::NotReady)
        } else {
            None
        }
    }

    fn reason_and_message(self) -> (&'static str, &'static str) {
        match self {
            Self::Paused => ("Paused", "released for as long as Sluice may not write"),
            Self::Disabled => (
                "Disabled",
                "spec.enabled, a schedule or the expiry disables the policy",
            ),
            Self::NotReady => ("NotReady", "released until the policy is Ready"),
            Self::NoSamples => (
                "NoSamples",
                "released, because the load could not be measured",
            ),
        }
    }
}

impl PolicyGates {
    fn restored(policy: &CachedResource, now: Moment) -> Self {
        let mut gates = BTreeMap::new();
        for status in &policy.status.gates {
            let node = status.node.as_deref().unwrap_or_default();
            gates.insert(node.into(), Gate::restored(status, now));
        }
        Self {
            uid: policy.uid.clone(),
            gates,
            forced_release: None,
            unmeasured: BTreeSet::new(),
        }
    }

    fn engaged(&self) -> BTreeSet<Node> {
        let engaged = self.gates.iter().filter(|(_, gate)| gate.engaged);
        engaged.map(|(node, _)| node.clone()).collect()
    }

    fn observe(
        &mut self,
        overload: &Overload,
        pressures: BTreeMap<Node, f64>,
        refusals: Option<RefusalCount>,
        at: Moment,
    ) {
        for (node, pressure) in pressures {
            self.unmeasured.remove(&node);
            let gate = self
                .gates
                .entry(node)
                .or_insert_with(|| Gate::released(at.instant));
            gate.note_refusals(refusals);
            gate.observe(overload, pressure, at);
        }
    }

    /// Releases every gate while there is a cause.
    fn force_release(&mut self, cause: Option<ForcedRelease>, now: Moment) {
        if cause.is_some() {
            for gate in self.gates.values_mut() {
                gate.release(now);
            }
        }
        self.forced_release = cause;
    }

    fn release_unmeasured(&mut self, patience: Duration, now: Moment) {
        let unmeasured_for = |gate: &Gate| now.instant.duration_since(gate.measured_at);
        for (node, gate) in &mut self.gates {
            if gate.engaged && unmeasured_for(gate) >= patience {
                gate.release(now);
                self.unmeasured.insert(node.clone());
            }
        }
        // Nodes come and go. One that has long been released and unseen has nothing left to
        // remember.
        self.gates
            .retain(|_, gate| gate.engaged || unmeasured_for(gate) <= patience + gate.hold * 2);
        // A group's gate has no node that could have left, so its lack of samples stays on record.
        let gates = &self.gates;
        self.unmeasured
            .retain(|node| node.is_empty() || gates.contains_key(node));
    }

    /// The reason and message of the condition while the engine refuses nothing.
    fn why_released(&self, overload: &Overload, is_ready: bool) -> (&'static str, String) {
        let cause = match self.forced_release {
            Some(ForcedRelease::Paused) => ForcedRelease::Paused,
            _ if !is_ready => ForcedRelease::NotReady,
            Some(ForcedRelease::Disabled) => ForcedRelease::Disabled,
            _ if !self.unmeasured.is_empty() => ForcedRelease::NoSamples,
            _ => {
                let mark = overload.engage_at;
                return (
                    "Released",
                    format!("big queries are served until waiting / running reaches {mark}"),
                );
            }
        };
        let (reason, message) = cause.reason_and_message();
        (reason, message.into())
    }
}

impl Gates {
    pub fn is_empty(&self) -> bool {
        self.policies.is_empty()
    }

    pub fn engaged(&self) -> BTreeMap<Id, BTreeSet<Node>> {
        self.policies
            .iter()
            .map(|(id, gates)| (id.clone(), gates.engaged()))
            .collect()
    }

    /// Takes in the latest sample. `group` finds a resource's name in the engine.
    pub fn update(
        &mut self,
        policies: &[Arc<CachedResource>],
        group: impl Fn(&Id) -> Option<Name>,
        reading: Option<&Reading>,
        refusals: &RefusalFeed,
        interval: Duration,
        cluster_is_paused: bool,
    ) {
        let now = Moment {
            instant: Instant::now().into_std(),
            wall: Timestamp::now(),
        };
        let patience = interval * STALE_AFTER;
        let reading = reading.and_then(|reading| self.take_if_new(reading, patience));
        let mut known = std::mem::take(&mut self.policies);

        for policy in policies {
            let Some(overload) = policy.overload() else {
                continue;
            };
            let mut gates = match known.remove(policy.id()) {
                Some(gates) if gates.uid == policy.uid => gates,
                _ => PolicyGates::restored(policy, now),
            };
            let cause = ForcedRelease::of(policy, cluster_is_paused, now.wall);
            gates.force_release(cause, now);
            if let (Some(reading), None) = (reading, cause) {
                let pressures = match &overload.watch {
                    Some(id) => reading.sample.pressure_on_group(group(id).as_deref()),
                    None => reading.sample.pressure_on_nodes(),
                };
                let gated = gated_group(policy).and_then(&group);
                let count = gated.and_then(|name| refusals.count_of(&name));
                let instant = reading.at.into_std();
                gates.observe(overload, pressures, count, Moment { instant, ..now });
            }
            // A new leader samples only once it has connected, however long that takes.
            if self.last_reading.is_none() {
                for gate in gates.gates.values_mut().filter(|gate| gate.engaged) {
                    gate.measured_at = now.instant;
                }
            }
            gates.release_unmeasured(patience, now);
            self.policies.insert(policy.id().clone(), gates);
        }

        let all_gates = self
            .policies
            .values()
            .flat_map(|policy| policy.gates.values());
        let least_recent = all_gates
            .filter(|gate| gate.engaged)
            .map(|gate| gate.measured_at)
            .min();
        self.stale_at = least_recent.map(|measured_at| Instant::from_std(measured_at + patience));
    }

    /// `None` if the gates have seen this sample, or it is too old to go by.
    fn take_if_new<'a>(&mut self, reading: &'a Reading, patience: Duration) -> Option<&'a Reading> {
        let previous = self.last_reading.replace(reading.at);
        if previous == Some(reading.at) || reading.at.elapsed() >= patience {
            return None;
        }
        Some(reading)
    }

    /// Adds the state of a policy's gates to its next status. `refusing` is what the engine was
    /// read to hold, and it alone decides whether `Engaged` is True.
    pub fn describe(
        &self,
        policy: &CachedResource,
        refusing: Option<bool>,
        status: &mut Status,
        now: Timestamp,
    ) {
        if policy.id().kind != Kind::WorkloadPolicy {
            return;
        }
        let before = &policy.status;
        let Some(refusing) = refusing else {
            keep_last_state(before, status, now);
            return;
        };
        let (Some(gates), Some(overload)) = (self.policies.get(policy.id()), policy.overload())
        else {
            if refusing {
                describe_unwanted_refusal(before, status, now);
            }
            return;
        };

        status.gates = gates
            .gates
            .iter()
            .filter_map(|(node, gate)| gate.status(node))
            .collect();
        if !refusing {
            for gate in &mut status.gates {
                gate.engaged = false;
            }
            let (reason, message) = gates.why_released(overload, status.is_ready());
            status.push(before, ENGAGED, "False", reason, &message, now);
        } else if let Some(gate) = status.gates.iter().find(|gate| gate.engaged) {
            let mut message = format!(
                "waiting / running reached {}, so big queries are refused until it has stayed at or below {} for {}",
                overload.engage_at, overload.release_at, gate.hold
            );
            if gates
                .gates
                .values()
                .any(|gate| gate.hold > overload.holds.first)
            {
                message += ", or until the engine shows that it refuses far fewer queries";
            }
            status.push(before, ENGAGED, "True", "Overloaded", &message, now);
        } else {
            describe_unwanted_refusal(before, status, now);
        }
    }
}

/// The group whose big queries a policy refuses, which need not be the one that it watches.
fn gated_group(policy: &CachedResource) -> Option<&Id> {
    match &policy.resource.desired {
        Ok(Desired::Policy(spec)) => spec.group.as_ref(),
        _ => None,
    }
}

/// The engine still refuses big queries, although no gate asks for that.
fn describe_unwanted_refusal(before: &Status, status: &mut Status, now: Timestamp) {
    if before
        .condition(ENGAGED)
        .is_some_and(|old| old.status == "True")
    {
        keep_last_state(before, status, now);
        return;
    }
    status.gates.clone_from(&before.gates);
    let message =
        "the gate is released, but the engine still refuses big queries; see the condition Ready";
    status.push(before, ENGAGED, "True", "Releasing", message, now);
}

fn keep_last_state(before: &Status, status: &mut Status, now: Timestamp) {
    status.gates.clone_from(&before.gates);
    if let Some(old) = before.condition(ENGAGED) {
        status.push(before, ENGAGED, &old.status, &old.reason, &old.message, now);
    }
}
