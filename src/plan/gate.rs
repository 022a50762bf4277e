//! Overload gates. Their state is part of the effective spec, and a gate that should not be engaged
//! is released whatever else is wrong.

use super::{Purpose, planner::Planner};
use crate::model::{Change, ManagedItem, Problem};

impl Planner<'_> {
    /// Releases the gates that their own goals will not release: those that share a limit with
    /// another resource, and those of a resource that is paused, terminating or refused.
    pub fn release_gates(&mut self) {
        for at in 0..self.ownership.plans.len() {
            let plan = &self.ownership.plans[at];
            let is_followed = plan.is_live() && plan.verdict.refusal.is_none();
            let stays_engaged = is_followed && !plan.resolved.revision.engaged.is_empty();
            if !plan.resource().has_gate() || stays_engaged {
                continue;
            }
            for item in self.ownership.held(at) {
                let Some(change) = self.release_of(at, &item) else {
                    continue;
                };
                if let Err(problem) = self.release(at, change) {
                    self.ownership.plans[at].verdict.stuck_gate = Some(problem);
                }
            }
        }
    }

    /// The change that releases one item of a gate, unless that is left to the ordinary goals.
    fn release_of(&self, at: usize, item: &ManagedItem) -> Option<Change> {
        let ownership = &self.ownership;
        let plan = &ownership.plans[at];
        let mut others = ownership.other_holders(item, at);
        let is_shared = others.any(|other| ownership.plans[other].is_live());
        let needs_release = if item.is_ceiling() {
            // A gate holds a limit only while it is engaged, so the holding proves whose doing that
            // is.
            is_shared
                || ownership.is_paused(at)
                || !plan.is_live()
                || plan.verdict.refusal.is_some()
        } else if is_shared {
            // The successor has its own idea of this item, and sets that.
            false
        } else if ownership.is_paused(at) {
            // During a pause, only what Sluice itself engaged is undone.
            ownership.may_have_engaged(at)
        } else {
            !plan.is_live() || plan.verdict.refusal.is_some()
        };
        if !needs_release {
            return None;
        }
        let mut change = self.released(at, item)?;
        if item.is_ceiling()
            && let Some(limit) = ownership.limit_without(at, item, &self.world)
        {
            change.to = Some(limit);
        }
        Some(change).filter(|change| !change.is_no_op())
    }

    /// The change to what a gate's item holds while the gate is released and nobody else sets it.
    fn released(&self, at: usize, item: &ManagedItem) -> Option<Change> {
        let found = self.ownership.plans[at].claim.get(item)?.found.values();
        Some(Change {
            to: self.snapshot.dialect.released(item, found, &self.world),
            ..self.removal(item)
        })
    }

    fn release(&mut self, owner: usize, change: Change) -> Result<(), Problem> {
        self.admit(owner, &change)?;
        self.ownership.check_writable(owner)?;
        let step = self.step(owner, change, Purpose::ReleaseGate);
        self.play(&step.change);
        self.steps.add(step, &*self.snapshot.dialect);
        Ok(())
    }

    /// Notes for each gate whether the engine will be refusing big queries on its behalf.
    pub fn judge_gates(&mut self) {
        for at in 0..self.ownership.plans.len() {
            let plan = &self.ownership.plans[at];
            if !plan.resource().has_gate() {
                continue;
            }
            let verdict = &plan.verdict;
            let is_wanted = verdict.refusal.is_none() && !plan.resolved.revision.engaged.is_empty();
            let may_be_stuck = verdict.stuck_gate.is_some() || !verdict.obstacles.is_empty();
            let mut releases = plan
                .claim
                .items()
                .filter_map(|item| self.released(at, item));
            let is_shut = releases.any(|change| !change.is_no_op());
            drop(releases);
            self.ownership.plans[at].verdict.engaged = Some(is_shut && (is_wanted || may_be_stuck));
        }
    }

    /// Repeats only what the engine has accepted, so that no signal runs ahead of its owner's
    /// status.
    pub fn repeat_signals(&mut self) {
        for (item, &owner) in &self.ownership.owners {
            if !item.is_signal() || self.ownership.is_paused(owner) {
                continue;
            }
            let plan = &self.ownership.plans[owner];
            let sent = self.snapshot.items.get(item).cloned();
            if plan.claim.holds(item) && plan.want(item).is_some_and(|it| it.target() == sent) {
                let change = Change {
                    to: sent,
                    ..self.removal(item)
                };
                let statements = self.snapshot.dialect.render(&change, &self.world);
                self.plan.repeats.extend(statements);
            }
        }
    }
}
