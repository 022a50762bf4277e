//! Brings a wanted item to its target, by creating or altering it.

use super::{Purpose, arbitration::Goal, planner::Planner};
use crate::{
    api::Reason,
    model::{Change, Found, Holding, ManagedItem, Problem, Settings, Want},
};

/// The form in which a claim remembers what the engine does not show.
fn write_only_text(want: &Want) -> Option<Box<str>> {
    if want.write_only.is_empty() {
        return None;
    }
    Some(want.write_only.to_string().into())
}

impl Planner<'_> {
    pub fn plan_goal(&mut self, goal: &Goal) -> Result<(), Problem> {
        let result = self.plan_change(goal);
        if result.is_err() {
            self.withdraw_if_unmade(goal.owner, &goal.want.item);
        }
        result
    }

    /// Withdraws the claim on an item that could not be created. Otherwise, if someone else created
    /// that item later, Sluice would take it for its own.
    pub fn withdraw_if_unmade(&mut self, owner: usize, item: &ManagedItem) {
        let is_absent = self.world.unknown(item).is_none() && !self.world.items.contains_key(item);
        let plan = &self.ownership.plans[owner];
        let holding = plan.claim.get(item);
        let was_absent = holding.is_some_and(|holding| holding.found == Found::Absent);
        if !is_absent || !was_absent || self.ownership.is_paused(owner) {
            return;
        }
        if plan.verdict.was_refused {
            // The holding is only marked. Removing it and adding it again would cost two writes to
            // the API server at each retry.
            let claim = &mut self.ownership.plans[owner].claim;
            claim.amend(item, |holding| holding.refused = true);
        } else {
            self.ownership.let_go(owner, item);
        }
    }

    /// Plans the step that a goal needs, if it needs one, or says why that is not possible yet.
    fn plan_change(&mut self, goal: &Goal) -> Result<(), Problem> {
        let (owner, want) = (goal.owner, &*goal.want);
        let item = &want.item;
        if let Some(problem) = self.world.unknown(item) {
            return Err(problem.clone());
        }
        self.check_needs(want)?;
        let mut change = self.change(want);
        if let Some(rival) = goal.follows {
            if change.is_no_op() {
                return Ok(());
            }
            let rival = self.ownership.name_for(owner, rival);
            let message = format!("{item} is managed by {rival}; see its status");
            return Err(Reason::DependencyNotReady.because(message));
        }

        change.write_only_differs = self.write_only_differs(owner, want, &change);
        if change.is_no_op() {
            if self.is_foreign_entry(owner, item) {
                return Ok(());
            }
            return self.claim(owner, want);
        }

        if let Some(problem) = &want.premature
            && !self.ownership.plans[owner].resolved.was_applied()
        {
            return Err(Problem::clone(problem));
        }
        let purpose = if self.ownership.plans[owner].claim.holds(item) {
            Purpose::Correct
        } else {
            Purpose::Install
        };
        self.admit(owner, &change)?;
        if let Some(stand_ins) = self.snapshot.dialect.stand_ins(&change, &self.world) {
            return self.replace(owner, want, change, stand_ins, purpose);
        }
        self.claim(owner, want)?;
        self.emit(owner, change, purpose)
    }

    fn check_needs(&self, want: &Want) -> Result<(), Problem> {
        let is_missing = |need: &&ManagedItem| !self.world.items.contains_key(need);
        let Some(need) = want.needs.iter().find(is_missing) else {
            return Ok(());
        };
        let remedy = if need.is_group() && !self.ownership.owners.contains_key(need) {
            "add its compute group to the WorkloadGroup's computeGroups"
        } else {
            "see the resource that declares it"
        };
        Err(Reason::DependencyNotReady.because(format!(
            "{} waits for {need}, which is not in the engine; {remedy}",
            want.item
        )))
    }

    /// Whether the part of an item that the engine does not show has yet to be written. If it has
    /// just been written, the claim is brought up to date.
    fn write_only_differs(&mut self, owner: usize, want: &Want, change: &Change) -> bool {
        let context = self.ownership.context;
        let claim = &mut self.ownership.plans[owner].claim;
        let can_tell = change.from.is_some() && !(want.per_connection && context.is_forecast);
        let wanted = write_only_text(want);
        if !can_tell
            || claim
                .get(&want.item)
                .is_none_or(|it| it.write_only == wanted)
        {
            return false;
        }
        if context.attempts.times_accepted(change) == 0 {
            return true;
        }
        claim.amend(&want.item, |holding| holding.write_only = wanted);
        false
    }

    /// A grant or a list entry that someone else made is used, but it stays theirs.
    fn is_foreign_entry(&self, owner: usize, item: &ManagedItem) -> bool {
        item.is_shared()
            && !item.is_value()
            && !self.ownership.plans[owner].resource().adopt
            && self.ownership.other_holders(item, owner).next().is_none()
    }

    /// Claims an item, and notes what it holds so that this can be restored.
    pub fn claim(&mut self, owner: usize, want: &Want) -> Result<(), Problem> {
        let (item, world) = (&want.item, &self.world);
        let adopts = self.ownership.plans[owner].resource().adopt;
        self.ownership.take(owner, item, || {
            let found = match world.items.get(item) {
                None => Found::Absent,
                Some(actual) if world.dialect.is_built_in(item) => {
                    Found::Was(world.dialect.remembered(actual, &want.defaults).to_fields())
                }
                Some(_) if item.object().is_some() => Found::Adopted,
                Some(actual) if adopts && want.declared.as_ref() == Some(actual) => Found::Adopted,
                Some(actual) => Found::Was(actual.to_fields()),
            };
            Holding {
                found,
                write_only: write_only_text(want),
                ..Holding::default()
            }
        })
    }

    pub fn shrinks(&self, goal: &Goal) -> bool {
        self.shrunk(goal).is_some()
    }

    /// The group with only those of the goal's changes that free some budget.
    fn shrunk(&self, goal: &Goal) -> Option<Settings> {
        let item = &goal.want.item;
        if !item.is_group() || goal.follows.is_some() {
            return None;
        }
        let from = self.world.items.get(item)?;
        let less = self.budgets.decreases(item, from, &goal.want.target()?);
        if less.is_empty() {
            return None;
        }
        Some(from.clone().overlaid(&less))
    }

    /// Two groups that trade one share for another each wait for the other. This breaks the tie by
    /// sending one group's decreases first, and tells whether it did.
    pub fn shrink_first(&mut self, goals: &[Goal]) -> bool {
        for goal in goals {
            let Some(shrunk) = self.shrunk(goal) else {
                continue;
            };
            let change = Change {
                to: Some(shrunk),
                ..self.removal(&goal.want.item)
            };
            if self.makes_room(&change, goals)
                && self.admit(goal.owner, &change).is_ok()
                && self.claim(goal.owner, &goal.want).is_ok()
                && self.emit(goal.owner, change, Purpose::Install).is_ok()
            {
                return true;
            }
        }
        false
    }

    fn makes_room(&self, change: &Change, goals: &[Goal]) -> bool {
        let mut after = self.budgets.clone();
        after.update(&change.item, change.from.as_ref(), change.to.as_ref());
        goals.iter().any(|goal| {
            let (item, Some(target)) = (&goal.want.item, goal.want.target()) else {
                return false;
            };
            self.budgets.check_fits(item, &target).is_err()
                && after.check_fits(item, &target).is_ok()
        })
    }
}
