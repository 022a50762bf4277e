//! Gives back the items that a resource holds and no longer wants. Only a deletion timestamp, an
//! edit, an expiry or a routing of higher precedence leads here, and never the mere absence of a
//! resource.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    Purpose,
    ownership::Ownership,
    planner::{Planner, Unfinished},
};
use crate::{
    api::{DeletionPolicy, Reason},
    model::{Change, Found, Holding, ManagedItem, Problem, Settings, User},
};

impl Ownership<'_> {
    /// Lets go of an item if that needs no statement, and tells whether it did. `retains` says that
    /// the resource is being deleted and leaves the engine alone.
    fn let_go_untouched(
        &mut self,
        at: usize,
        item: &ManagedItem,
        retains: bool,
    ) -> Result<bool, Problem> {
        let plan = &self.plans[at];
        let is_handed_over = self
            .other_holders(item, at)
            .any(|it| self.plans[it].is_live());
        if !is_handed_over {
            self.check_no_successor_is_due(at, item)?;
        }
        // An edit undoes what it removes, but it drops no adopted object without permission.
        let holding = plan.claim.get(item);
        let was_adopted = holding.is_some_and(|it| it.found == Found::Adopted);
        let keeps_adopted_object = plan.is_live()
            && item.object().is_some()
            && plan.resource().deletion_policy != Some(DeletionPolicy::Delete);
        // An expiry leaves the account as the routing found it.
        let keeps_adopted = was_adopted
            && !plan.resource().is_guest()
            && (keeps_adopted_object || plan.resolved.has_lapsed());
        let has_other_holder = self.other_holders(item, at).next().is_some();
        // A gate that is still engaged is never left behind, since nobody would release it later.
        let stays =
            (retains || keeps_adopted || has_other_holder) && plan.verdict.stuck_gate.is_none();
        let is_abandoned = !stays && !plan.is_live() && self.context.abandon;
        if is_abandoned {
            self.plans[at].verdict.abandoned.push(item.clone());
        }
        if stays || is_abandoned {
            self.let_go(at, item);
        }
        Ok(stays || is_abandoned)
    }

    fn check_no_successor_is_due(&self, at: usize, item: &ManagedItem) -> Result<(), Problem> {
        if let Some(&heir) = self.owners.get(item)
            && heir != at
        {
            let message = format!("{item} is being handed over to {}", self.name_for(at, heir));
            return Err(Reason::AwaitingSuccessor.because(message));
        }
        if self.plans[at].resolved.awaits_successor {
            return Err(Reason::AwaitingSuccessor.because(
                "Argo CD prunes before it applies, so this waits 15 s in case it is only being renamed",
            ));
        }
        Ok(())
    }

    pub fn give_back_offline(&mut self, offline: &Problem) {
        let needs_engine = offline.reason.because(format!(
            "{offline}; or set deletionPolicy: Retain to leave the engine as it is"
        ));
        for at in 0..self.plans.len() {
            if self.plans[at].is_live() {
                continue;
            }
            let retains = self.retains(at);
            let is_engaged = self.may_have_engaged(at);
            // Until an engine answers, any of those that it has claims on may be the present one.
            self.plans[at].verdict.leaves_other_engines =
                (retains && !is_engaged) || self.context.abandon;
            for item in self.held(at) {
                let is_handed_over = self.other_holders(&item, at).next().is_some();
                let result = self.let_go_untouched(at, &item, retains && !is_engaged);
                let obstacle = match result {
                    Ok(true) => continue,
                    Ok(false) if is_engaged && !is_handed_over => offline.clone(),
                    Ok(false) => needs_engine.clone(),
                    Err(problem) => problem,
                };
                self.plans[at].verdict.obstacles.push((item, obstacle));
            }
        }
    }

    /// The items that a resource may give back now.
    fn unwanted(&self, at: usize, unfinished: &Unfinished) -> Vec<ManagedItem> {
        let plan = &self.plans[at];
        // Whatever else it has to give back comes in the next plan.
        if !plan.withdrawn.is_empty() {
            let is_still_held = |item: &&ManagedItem| plan.claim.holds(item);
            return plan
                .withdrawn
                .iter()
                .filter(is_still_held)
                .cloned()
                .collect();
        }
        let mut spare = self.spare(at);
        if !plan.is_live() || spare.is_empty() {
            return spare;
        }

        let refusal = plan.verdict.refusal.as_ref();
        let role_is_gone = refusal.is_some_and(|it| it.reason == Reason::AccountNotFound);
        let knows_members = plan.has_members() && (role_is_gone || plan.wants.is_some());
        let wants = plan.wants.iter().flatten();
        let members: BTreeSet<&User> = wants.filter_map(|want| want.item.user()).collect();
        let mut lacks = unfinished.range((at, None)..(at + 1, None));
        let lacks_anything = lacks.next().is_some();
        spare.retain(|item| {
            // What is to be replaced stays until its replacement is there.
            let awaits_replacement = match item.user() {
                Some(user) => [None, Some(user.clone())]
                    .into_iter()
                    .any(|user| unfinished.contains(&(at, user))),
                None => lacks_anything,
            };
            if refusal.is_none() && !awaits_replacement {
                return true;
            }
            // Another resource owns the item now, so holding on to it would protect nothing.
            if !item.is_shared() && self.owners.get(item).is_some_and(|owner| *owner != at) {
                return true;
            }
            // A role's routing still gives back what a former member had, and what is no longer
            // wanted, even if it has a problem with some other member.
            let has_left = item.user().is_some_and(|user| !members.contains(user));
            knows_members && (has_left || (!awaits_replacement && plan.want(item).is_none()))
        });
        spare
    }
}

impl Planner<'_> {
    /// Lets each resource claim what is left of the items that it made. It does not want those
    /// remnants, so it gives them back as soon as it has made the items anew, or is deleted.
    pub fn claim_remnants(&mut self) {
        let ownership = &mut self.ownership;
        let mut remnants = Vec::new();
        for (item, holders) in &ownership.holders {
            let Some(remnant) = self.snapshot.dialect.remnant(item) else {
                continue;
            };
            if self.snapshot.items.contains_key(item) {
                continue;
            }
            for &at in holders {
                let holding = ownership.plans[at].claim.get(item);
                if holding.is_some_and(|holding| !holding.refused) {
                    remnants.push((at, remnant.clone()));
                }
            }
        }
        for (at, remnant) in remnants {
            if let Err(problem) = ownership.take(at, &remnant, Holding::default) {
                ownership.plans[at].verdict.notes.push(problem.message);
            }
        }
    }

    /// Gives back what can be, and tells whether that was all.
    pub fn give_back_unwanted(&mut self, unfinished: &Unfinished) -> bool {
        let mut unwanted = Vec::new();
        for at in 0..self.ownership.plans.len() {
            let retains = !self.ownership.plans[at].is_live() && self.ownership.retains(at);
            for item in self.ownership.unwanted(at, unfinished) {
                unwanted.push((at, item, retains));
            }
        }
        unwanted.sort_by_key(|(_, item, _)| (Reverse(item.rank()), item.is_rule()));

        self.plan.draining.clear();
        self.ownership.blocking_users.clear();
        self.users_by_rule.take();
        let mut all_given_back = true;
        for (owner, item, retains) in unwanted {
            if let Err(problem) = self.give_back(owner, &item, retains) {
                self.note_obstacle(owner, &item, problem);
                all_given_back = false;
            }
        }
        all_given_back
    }

    fn give_back(
        &mut self,
        owner: usize,
        item: &ManagedItem,
        retains: bool,
    ) -> Result<(), Problem> {
        if self.ownership.let_go_untouched(owner, item, retains)? {
            return Ok(());
        }
        if let Some(problem) = &self.ownership.plans[owner].verdict.stuck_gate {
            return Err(problem.clone());
        }
        let change = self.restoration(owner, item);
        if change.is_no_op() {
            // An engine may keep a rule only in the accounts that it binds.
            if item.is_rule() {
                self.check_unreferenced(owner, item)?;
            }
            self.ownership.let_go(owner, item);
            return Ok(());
        }
        if let Err(problem) = self.check_removable(owner, &change) {
            return self.keep_as_spare_copy(owner, item, problem);
        }
        self.emit(owner, change, Purpose::GiveBack)?;
        if self.ownership.is_paused(owner) {
            self.ownership.suppose_gone(owner, item);
        } else {
            self.ownership.let_go(owner, item);
        }
        Ok(())
    }

    /// The change that puts back what was found in an item.
    fn restoration(&self, owner: usize, item: &ManagedItem) -> Change {
        let dialect = &self.snapshot.dialect;
        let holding = self.ownership.plans[owner].claim.get(item);
        let found = holding.and_then(|holding| holding.found.values());
        let mut change = Change {
            to: dialect.restored(item, found, &self.world),
            ..self.removal(item)
        };
        let was_removed = self.ownership.context.attempts.was_removed(item);
        let was_never_made = holding.is_some_and(|holding| holding.refused);
        if self.world.unknown(item).is_some() && !was_removed && !was_never_made {
            // The item cannot be read, so Sluice cannot see whether it exists. It is claimed, so it
            // is dropped anyway.
            change.from = Some(Settings::default());
        } else if dialect.may_linger(item) && was_removed {
            change.from = None;
        }
        change
    }

    /// An engine may refuse to drop any copy of a group that is someone's default. A copy that is
    /// merely spare then holds nothing up: it stays with a resource that has another copy.
    fn keep_as_spare_copy(
        &mut self,
        owner: usize,
        item: &ManagedItem,
        problem: Problem,
    ) -> Result<(), Problem> {
        let ManagedItem::Group { name, .. } = item else {
            return Err(problem);
        };
        let ownership = &mut self.ownership;
        let is_live = ownership.plans[owner].is_live();
        let is_referred_to = !is_live
            && !ownership
                .resolution
                .referrers(ownership.id(owner))
                .is_empty();
        let is_undecided = ownership.plans[owner].verdict.is_undecided;
        if problem.reason != Reason::InUse || is_referred_to || is_undecided {
            return Err(problem);
        }
        let copies = self.world.copies(name);
        let keepers = copies.filter_map(|copy| ownership.owners.get(copy).copied());
        let keepers = keepers.filter(|at| ownership.plans[*at].is_live());
        match keepers.min_by_key(|at| *at != owner) {
            Some(keeper) if keeper == owner => {
                ownership.plans[owner].verdict.spare_copies.push(problem);
            }
            Some(keeper) if !is_live && ownership.inherit(keeper, item)? => {
                ownership.let_go(owner, item);
            }
            _ => return Err(problem),
        }
        Ok(())
    }
}
