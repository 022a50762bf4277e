//! One pass: read, plan, claim, send, and read back, until no step is left.

use std::{borrow::Cow, collections::BTreeSet};

use super::{
    access::{ClaimStore, EngineAccess},
    concurrency::{API_CONCURRENCY, run_concurrently},
    send::{Reply, Sender},
    turn::Turn,
};
use crate::{
    model::{Change, Claims, Problem, Scope, Snapshot, User},
    plan::{Outcome, Plan, PlanContext, Purpose, Step, plan},
    resolve::Resolution,
};

pub struct Pass<'a, 'r> {
    pub resolution: &'a mut Resolution<'r>,
    pub scope: &'a Scope,
    pub context: &'a mut PlanContext,
    pub store: &'a dyn ClaimStore,
    pub turn: &'a Turn,
    /// Filled in as the pass goes, so that it is known even if the pass stops early.
    pub sent: &'a mut Sent,
}

/// What a pass has changed in the engine.
#[derive(Debug, Default)]
pub struct Sent {
    /// How many steps the engine has accepted.
    pub steps: usize,
    /// The drift that was repaired, each with the position of its resource.
    pub repairs: Vec<(usize, String)>,
    /// The resources for which an object was made or altered.
    pub changed_objects: BTreeSet<usize>,
    /// The users for whom a statement got no answer.
    pub unanswered_users: BTreeSet<User>,
}

/// Why a pass ended with steps left. Nothing is lost, since the next pass reads the engine afresh.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("other work has to go first")]
    Interrupted,
    /// The engine cannot be used.
    #[error(transparent)]
    Outage(Problem),
}

impl Pass<'_, '_> {
    /// Brings the scope in line with the resources, and returns the plan that has no step left.
    /// Without an engine, it does only what needs none.
    ///
    /// The loop ends even if statements fail, because `context.attempts` keeps a step that was
    /// refused, or that had no effect twice, out of the next plan.
    pub async fn converge(
        mut self,
        engine: Result<&dyn EngineAccess, &Problem>,
    ) -> Result<Plan, Stop> {
        let mut snapshot = match engine {
            Ok(engine) => Ok(self.await_read(engine.read(self.scope)).await?),
            Err(offline) => Err(offline.clone()),
        };
        if let Ok(snapshot) = &snapshot {
            let check = &mut self.context.schedule_check;
            check.apply(self.resolution, snapshot);
        }
        self.begin();
        self.turn.start();
        loop {
            let plan = plan(self.resolution, self.scope, snapshot.as_ref(), self.context);
            self.note_ignored(&plan);
            if let (Ok(engine), Ok(known)) = (engine, &mut snapshot) {
                if !plan.batches.is_empty() {
                    self.send(engine, plan, known).await?;
                    // Two snapshots of a large engine would double the memory.
                    drop(snapshot);
                    snapshot = Ok(self.await_read(engine.read(self.scope)).await?);
                    continue;
                }
                if plan.needs_usage {
                    // This is read last, so that a drop rests on the latest reading.
                    known.usage = Some(self.await_read(engine.usage()).await?);
                    continue;
                }
            }
            // No step is left. The claims that have grown are recorded first, so that a resource
            // lets go of an item only after its successor's claim on it is safe.
            self.turn.extend();
            if self.record(&plan, |outcome| &outcome.grown).await? {
                self.record(&plan, |outcome| &outcome.settled).await?;
                self.end(&plan);
                return Ok(plan);
            }
            // Some claim could not be recorded, so the next plan does without that resource.
        }
    }

    fn begin(&mut self) {
        self.context.attempts.begin_pass();
        self.context.unwritable.clear();
        for resolved in &self.resolution.resources {
            if !resolved.revision.engaged.is_empty() {
                self.context.engaged_gates.insert(resolved.id().clone());
            }
            if resolved.is_in_transition() {
                self.context.in_transition.insert(resolved.id().clone());
            }
        }
    }

    fn end(&mut self, plan: &Plan) {
        if self.context.unwritable.is_empty() {
            self.context.attempts.end_pass(self.scope);
        }
        for (resource, outcome) in &plan.outcomes {
            if outcome.engaged == Some(false) {
                let id = self.resolution.resources[*resource].id();
                self.context.engaged_gates.remove(id);
            }
        }
        for resolved in &self.resolution.resources {
            if !resolved.is_in_transition() {
                self.context.in_transition.remove(resolved.id());
            }
        }
    }

    /// Waits for a read of the engine, unless more urgent work arrives first.
    async fn await_read<T>(
        &self,
        read: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Stop> {
        let reply = self.turn.unless_cut_short(read).await;
        reply.ok_or(Stop::Interrupted)?.map_err(Stop::Outage)
    }

    /// Sends a plan's steps, and notes what came of each. It sends nothing if the resource behind a
    /// destructive step cannot be confirmed, and the caller then plans again.
    async fn send(
        &mut self,
        engine: &dyn EngineAccess,
        plan: Plan,
        snapshot: &Snapshot,
    ) -> Result<(), Stop> {
        if !self.confirm(&plan).await? {
            return Ok(());
        }
        let sender = Sender::new(engine, self.store, self.turn, &plan);
        let replies = sender.send_batches().await;
        for (resource, recorded) in sender.into_recorded() {
            self.note_recorded(resource, recorded);
        }
        let mut stop = None;
        for (step, reply) in replies {
            match reply {
                Reply::Accepted => self.note_accepted(step, snapshot),
                Reply::Skipped => self.note_skipped(step),
                Reply::Refused(problem) => {
                    let owner = &self.resolution.resources[step.owner];
                    self.context.attempts.note_refused(step, owner, problem);
                }
                Reply::Unsent => self.note_unsent(step),
                Reply::Interrupted => {
                    self.note_unsent(step);
                    stop.get_or_insert(Stop::Interrupted);
                }
                Reply::Unanswered(problem) => {
                    for part in step.parts() {
                        self.context.attempts.note_unanswered(part);
                        self.sent.unanswered_users.extend(part.user.clone());
                    }
                    stop = Some(Stop::Outage(problem));
                }
            }
        }
        stop.map_or(Ok(()), Err)
    }

    /// Checks the owners of destructive steps against the live resources, and tells whether all of
    /// them still ask for the same.
    async fn confirm(&mut self, plan: &Plan) -> Result<bool, Stop> {
        let steps = plan.steps().flat_map(Step::parts);
        let destructive = steps.filter(|step| step.is_destructive());
        let owners: BTreeSet<usize> = destructive.map(|step| step.authority).collect();
        let confirming = self.turn.unless_cut_short(self.store.confirm(&owners));
        let failures = confirming.await.ok_or(Stop::Interrupted)?;
        // Confirming may have used up the turn. Extend it, or the pass might never send anything.
        self.turn.extend();
        let all_confirmed = failures.is_empty();
        for (resource, problem) in failures {
            self.note_recorded(resource, Err(problem));
        }
        Ok(all_confirmed)
    }

    /// Records the claims that `which` picks, and tells whether all of them could be.
    async fn record(
        &mut self,
        plan: &Plan,
        which: fn(&Outcome) -> &Option<Claims>,
    ) -> Result<bool, Stop> {
        let mut due = Vec::new();
        for (resource, outcome) in &plan.outcomes {
            let id = self.resolution.resources[*resource].id();
            if let Some(claims) = which(outcome)
                && !self.context.unwritable.contains_key(id)
            {
                due.push((*resource, claims));
            }
        }
        let (store, turn, due) = (self.store, self.turn, &due);
        let replies = run_concurrently(due.len(), API_CONCURRENCY, |index| async move {
            let (resource, claims) = due[index];
            if turn.is_over() {
                return None;
            }
            Some((resource, store.record(resource, claims.clone()).await))
        });
        let mut all_recorded = true;
        for reply in replies.await {
            let (resource, recorded) = reply.ok_or(Stop::Interrupted)?;
            all_recorded &= recorded.is_ok();
            self.note_recorded(resource, recorded);
        }
        Ok(all_recorded)
    }

    fn note_recorded(&mut self, resource: usize, recorded: Result<Claims, Problem>) {
        let resolved = &mut self.resolution.resources[resource];
        match recorded {
            Ok(claims) => {
                resolved.claims = Cow::Owned(claims);
                resolved.claims_unrecorded = false;
            }
            Err(problem) => {
                let id = resolved.id().clone();
                self.context.unwritable.insert(id, problem);
            }
        }
    }

    fn note_accepted(&mut self, step: &Step, snapshot: &Snapshot) {
        self.sent.steps += 1;
        for part in step.parts() {
            let is_first_time = self.context.attempts.note_accepted(part) == 1;
            if is_first_time && part.repairs_drift {
                let repair = describe(&part.change, snapshot);
                self.sent.repairs.push((part.owner, repair));
            }
            if part.user.is_none() && part.purpose != Purpose::GiveBack {
                self.sent.changed_objects.insert(part.owner);
            }
        }
    }

    fn note_skipped(&mut self, step: &Step) {
        for part in step.parts() {
            self.context.attempts.note_skipped(part);
        }
    }

    fn note_unsent(&mut self, step: &Step) {
        for part in step.parts() {
            self.context.attempts.note_unsent(part);
        }
    }

    fn note_ignored(&mut self, plan: &Plan) {
        for (resource, change, problem) in &plan.ignored {
            let owner = &self.resolution.resources[*resource];
            let attempts = &mut self.context.attempts;
            attempts.note_ignored(change, owner, problem.clone());
        }
    }
}

/// Says what differed, with the engine's default where a value was unset.
fn describe(change: &Change, snapshot: &Snapshot) -> String {
    let default = || snapshot.dialect.implied(&change.item);
    let spelled_out = Change {
        from: change.from.clone().or_else(default),
        to: change.to.clone().or_else(default),
        ..change.clone()
    };
    spelled_out.to_string()
}
