//! Limits that several resources set at once. The lowest value that any of them wants counts.

use std::{collections::BTreeMap, sync::Arc};

use super::{arbitration::Goal, ownership::Ownership};
use crate::model::{Found, ManagedItem, Settings, Snapshot, Want};

impl Ownership<'_> {
    /// Aims every goal for a ceiling at the lowest value, and puts the goal that wants it first.
    pub fn settle_ceilings(&self, goals: &mut [Goal], world: &Snapshot) {
        let mut contenders = BTreeMap::<ManagedItem, Vec<usize>>::new();
        for (index, goal) in goals.iter().enumerate() {
            if goal.want.item.is_ceiling() {
                let item = goal.want.item.clone();
                contenders.entry(item).or_default().push(index);
            }
        }
        for (item, indices) in contenders {
            let asked: Vec<(usize, Option<Settings>)> = indices
                .iter()
                .map(|index| (goals[*index].owner, goals[*index].want.target()))
                .collect();
            for index in &indices {
                let goal = &mut goals[*index];
                goal.want = Arc::new(Want {
                    declared: self.lowest(goal.owner, &item, &asked, world),
                    ..Want::clone(&goal.want)
                });
            }
            let winner = (0..asked.len()).min_by_key(|at| &asked[*at].1);
            goals.swap(indices[0], indices[winner.unwrap_or_default()]);
        }
    }

    fn lowest(
        &self,
        owner: usize,
        item: &ManagedItem,
        asked: &[(usize, Option<Settings>)],
        world: &Snapshot,
    ) -> Option<Settings> {
        let mut candidates = Vec::new();
        for (asker, target) in asked {
            if *asker == owner || !self.is_frozen(*asker) {
                candidates.extend(target.clone());
            }
        }
        if self.other_holders(item, owner).any(|it| self.is_frozen(it)) {
            candidates.extend(world.items.get(item).cloned());
        }
        // A gate only lowers a limit. If no other resource sets one, that is the one that was
        // found.
        let is_gate = |at: usize| self.plans[at].resource().has_gate();
        if asked.iter().all(|(asker, _)| is_gate(*asker)) {
            candidates.extend(self.found(item, world));
        }
        candidates.into_iter().min()
    }

    /// A holder that is paused, or whose edit cannot be followed, keeps the protection that it has.
    /// A gate is the exception, since it releases.
    fn is_frozen(&self, at: usize) -> bool {
        let plan = &self.plans[at];
        let is_stuck = plan.wants.is_none() || plan.resolved.paused_until.is_some();
        plan.is_live() && !plan.resource().has_gate() && is_stuck
    }

    /// What an item would hold if no resource had changed it.
    fn found(&self, item: &ManagedItem, world: &Snapshot) -> Option<Settings> {
        let mut holders = self.holders(item).iter();
        let holding = holders.find_map(|at| self.plans[*at].claim.get(item));
        match holding.map(|holding| &holding.found) {
            None | Some(Found::Adopted) => world.items.get(item).cloned(),
            Some(found) => world.dialect.restored(item, found.values(), world),
        }
    }

    /// A gate that has just joined the holders of a limit notes the value that it is about to
    /// lower. If their specs are paused or broken when it releases, nothing else would tell that
    /// value.
    pub fn remember_displaced_limit(&mut self, at: usize, item: &ManagedItem, snapshot: &Snapshot) {
        let plan = &mut self.plans[at];
        if !item.is_ceiling() || !plan.resource().has_gate() {
            return;
        }
        // A holding that comes from another gate has the value from before that one engaged.
        if let Some(mut holding) = plan.claim.get(item).cloned()
            && holding.displaced.is_none()
        {
            holding.displaced = snapshot.items.get(item).map(|it| it.to_fields().into());
            plan.claim.add(item, holding);
        }
    }

    /// The lowest value that the other live holders ask for, which is what a gate releases to.
    pub fn limit_without(
        &self,
        gate: usize,
        item: &ManagedItem,
        world: &Snapshot,
    ) -> Option<Settings> {
        let holding = self.plans[gate].claim.get(item)?;
        let displaced = holding.displaced.as_deref().or(holding.found.values());
        let mut limits = Vec::new();
        for holder in self.other_holders(item, gate) {
            let plan = &self.plans[holder];
            let is_in_force = !self.is_paused(holder) || plan.resolved.was_applied();
            if plan.wants.is_some() && is_in_force {
                limits.extend(plan.want(item).and_then(Want::target));
            } else if plan.is_live() && !plan.resource().has_gate() {
                limits.extend(world.dialect.restored(item, displaced, world));
            }
        }
        limits.into_iter().min()
    }
}
