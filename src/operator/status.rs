//! Turns the outcome of a plan into a resource's status and Events.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::{
    backends::push_cpu_condition,
    cached::CachedResource,
    gate_keeper::GateKeeper,
    kubernetes::{Failure, Kubernetes},
};
use crate::{
    api::{ACTIVE, ENGAGED, Kind, READY, Reason, Status},
    backend::monitor::CpuCondition,
    model::Problem,
    plan::{Activity, Coverage, Outcome},
};

/// How many pending statements a status lists. A role with thousands of members would otherwise
/// make it far too large.
const PENDING_SHOWN: usize = 50;

/// What goes into a status besides the plan's outcome.
#[derive(Clone, Copy)]
pub struct StatusWriter<'a> {
    pub kubernetes: &'a Kubernetes,
    pub cpu: Option<&'a CpuCondition>,
    pub gates: &'a GateKeeper,
}

/// Whether a terminating resource holds nothing, and so only needs its finalizer removed.
fn is_finished(cached: &CachedResource, outcome: &Outcome) -> bool {
    let is_in_use = outcome
        .problem
        .as_ref()
        .is_some_and(|it| it.reason == Reason::InUse);
    let stays_for_guests = cached.id().kind == Kind::EngineTenant && is_in_use;
    cached.is_terminating() && cached.resource.claims.is_empty() && !stays_for_guests
}

/// An EngineTenant has no claim that would bring it the finalizer.
fn lacks_finalizer(cached: &CachedResource) -> bool {
    cached.id().kind == Kind::EngineTenant && !cached.is_terminating() && !cached.has_finalizer()
}

/// Whether it is a throttle or a block that has expired and been undone, and so can be deleted.
fn is_spent(cached: &CachedResource, outcome: &Outcome) -> bool {
    cached.is_incident_action
        && outcome.has_expired
        && outcome.problem.is_none()
        && outcome.coverage == Coverage::Whole
}

impl StatusWriter<'_> {
    /// Whether [`Self::write`] would have nothing to do.
    pub fn is_written(&self, cached: &CachedResource, outcome: &Outcome) -> bool {
        if cached.is_gone() || is_finished(cached, outcome) || lacks_finalizer(cached) {
            return cached.is_gone();
        }
        cached.is_orphan
            || (!is_spent(cached, outcome) && self.status(cached, outcome) == cached.status)
    }

    pub async fn write(&self, cached: &CachedResource, outcome: &Outcome) -> Result<(), Failure> {
        let kubernetes = self.kubernetes;
        if is_finished(cached, outcome) {
            return kubernetes.set_finalizer(cached, false).await.map(drop);
        }
        let mut patched = None;
        if lacks_finalizer(cached) {
            patched = Some(kubernetes.set_finalizer(cached, true).await?);
        }
        let cached = patched.as_deref().unwrap_or(cached);
        let (old, new) = (&cached.status, self.status(cached, outcome));
        if *old != new {
            kubernetes
                .set_status(cached, json!(old), json!(new))
                .await?;
        }
        if let Some(history) = &cached.history
            && let Some(change) = history.describe(old, &new)
        {
            let reason = Reason::Applied.as_str();
            kubernetes
                .post_event(cached, "Normal", reason, &change)
                .await;
        }
        if is_spent(cached, outcome) {
            tracing::info!(resource = %cached.id(), "it has expired, and is deleted");
            return kubernetes.delete(cached).await;
        }

        let is_engaged = |status: &Status| status.gates.iter().any(|gate| gate.engaged);
        if is_engaged(&new) != is_engaged(old)
            && let Some(gate) = new.condition(ENGAGED)
        {
            let (type_, reason) = if is_engaged(&new) {
                ("Warning", ENGAGED)
            } else {
                ("Normal", "Released")
            };
            kubernetes
                .post_event(cached, type_, reason, &gate.message)
                .await;
        }
        // Routine waiting needs no Event, but Argo CD shows nothing else of a blocked deletion.
        if let (Coverage::Whole, Some(problem)) = (&outcome.coverage, &outcome.problem)
            && (problem.reason.stalls() || problem.reason == Reason::InUse)
        {
            self.warn_once(cached, problem).await;
        }
        Ok(())
    }

    /// Posts a problem, unless the resource's status had that reason already.
    pub async fn warn_once(&self, cached: &CachedResource, problem: &Problem) {
        let reason = problem.reason.as_str();
        let ready = cached.status.condition(READY);
        if ready.is_none_or(|ready| ready.reason != reason) {
            let kubernetes = self.kubernetes;
            kubernetes
                .post_event(cached, "Warning", reason, &problem.message)
                .await;
        }
    }

    pub fn status(&self, cached: &CachedResource, outcome: &Outcome) -> Status {
        let now = Timestamp::now();
        let mut status = if outcome.coverage == Coverage::Whole {
            let mut status = verdict(cached, outcome, now);
            push_cpu_condition(&mut status, cached, self.cpu, now);
            status
        } else if cached.status.condition(READY).is_some() && cached.resource.has_gate() {
            // The verdict has to wait for other passes, but the state of a gate does not.
            let mut status = cached.status.clone();
            status.conditions.retain(|it| it.type_ != ENGAGED);
            status.gates.clear();
            status
        } else {
            return cached.status.clone();
        };
        let gates = self.gates.gates();
        gates.describe(cached, outcome.engaged, &mut status, now);
        let claims = &cached.resource.claims;
        status.claim = None;
        if !claims.is_empty() && !cached.resource.is_guest() {
            status.claim = Some(claims.encode(cached.id()));
        }
        status
    }
}

/// The status with its Ready condition and its pending statements.
fn verdict(cached: &CachedResource, outcome: &Outcome, now: Timestamp) -> Status {
    let (reason, message) = match &outcome.problem {
        Some(problem) => (problem.reason, problem.message.clone()),
        None if outcome.has_expired => (Reason::Expired, expiry_message(cached)),
        None => (Reason::Applied, outcome.notes.join(". ")),
    };
    let generation = cached.resource.generation;
    let mut status = cached.status.next(generation, reason, &message, now);
    status.name.clone_from(&outcome.prefixed_name);
    match cached.id().kind {
        Kind::EngineTenant => status.used.clone_from(&outcome.amounts),
        _ => status.quota.clone_from(&outcome.amounts),
    }
    let overrides = outcome.overrides.as_ref();
    status.overrides = overrides.unwrap_or(&cached.status.overrides).clone();
    describe_activity(&cached.status, outcome.activity, &mut status, now);
    let shown = outcome.pending.iter().take(PENDING_SHOWN);
    status.pending = shown.cloned().collect();
    let more = outcome.pending.len() - status.pending.len() + outcome.more_pending;
    if more > 0 {
        status.pending.push(format!("-- and {more} more"));
    }
    status
}

fn expiry_message(cached: &CachedResource) -> String {
    let expiry = cached.resource.expires_at.unwrap_or_default();
    format!(
        "it expired at {expiry}, and has no effect any more; delete it, or change spec.expiresAt"
    )
}

/// Adds a schedule's condition `Active` and its next transition.
fn describe_activity(
    before: &Status,
    activity: Option<Activity>,
    status: &mut Status,
    now: Timestamp,
) {
    let Some(activity) = activity else {
        // Nothing changes in an engine that is out of reach, so the schedule stays as it was.
        if let Some(old) = before.condition(ACTIVE) {
            status.push(before, ACTIVE, &old.status, &old.reason, &old.message, now);
        }
        return;
    };
    let (is_active, reason, message) = match activity {
        Activity::Follows(phase) if phase.is_active => ("True", "InWindow", "its settings apply"),
        Activity::Follows(_) => ("False", "OutsideWindows", "none of its windows is open"),
        Activity::Refused => ("False", "NotReady", "none of it applies until it is Ready"),
        Activity::Expired => ("False", "Expired", "spec.expiresAt has passed"),
    };
    status.push(before, ACTIVE, is_active, reason, message, now);
    if let Activity::Follows(phase) = activity {
        status.next_transition = phase.until.map(|time| time.to_string());
    }
}
