//! Drops and creates an item that the engine cannot alter. A temporary copy, called a stand-in,
//! keeps up the protection meanwhile. Afterwards it is removed like any item that is not wanted.

use super::{Purpose, planner::Planner};
use crate::{
    api::Reason,
    model::{Change, ManagedItem, Problem, Want},
};

const GAP: &str = "leaves a gap in protection: the engine has no room for a stand-in";

impl Planner<'_> {
    pub fn replace(
        &mut self,
        owner: usize,
        want: &Want,
        change: Change,
        mut stand_ins: Vec<Want>,
        purpose: Purpose,
    ) -> Result<(), Problem> {
        let item = &want.item;
        let removal = self.removal(item);
        self.admit(owner, &removal)?;
        stand_ins.retain(|stand_in| self.ownership.scope.covers(&stand_in.item));
        let has_room = stand_ins.iter().all(|it| self.has_room_for(owner, it));
        if item.is_rule()
            && let Some(stand_in) = stand_ins.first()
        {
            // Engines do not limit the number of rules, so a rule is never replaced without a
            // stand-in.
            if !has_room {
                return Err(Reason::Conflict.because(format!(
                    "{} must stand in while {item} changes, but that name is taken; remove it",
                    stand_in.item
                )));
            }
            self.need_every_account(owner, item)?;
            self.put_up(owner, &stand_ins)?;
            self.check_everyone_is_covered(owner, item, &stand_in.item)?;
        } else if has_room {
            self.put_up(owner, &stand_ins)?;
        }

        self.claim(owner, want)?;
        let repairs_drift = purpose == Purpose::Correct && self.is_drift(owner, &change);
        let creation = Change {
            from: None,
            ..change.clone()
        };
        let count_before = self.steps.count;
        self.emit(owner, removal, Purpose::Replace)?;
        self.emit(owner, creation, Purpose::Replace)?;
        if let [drop, create] = self.steps.added_since(count_before) {
            if !has_room {
                drop.disruption = Some(GAP);
            }
            // Seen from outside, this is the step that makes the change.
            create.change = change;
            create.purpose = purpose;
            create.repairs_drift = repairs_drift;
        }
        Ok(())
    }

    fn has_room_for(&self, owner: usize, stand_in: &Want) -> bool {
        let item = &stand_in.item;
        if let Some(target) = stand_in.target()
            && self.budgets.check_fits(item, &target).is_err()
        {
            return false;
        }
        let is_taken =
            self.world.items.contains_key(item) || self.ownership.owners.contains_key(item);
        !is_taken || self.ownership.plans[owner].claim.holds(item)
    }

    fn put_up(&mut self, owner: usize, stand_ins: &[Want]) -> Result<(), Problem> {
        for stand_in in stand_ins {
            let needed = self.change(stand_in);
            if needed.is_no_op() {
                continue;
            }
            if let Err(problem) = self.admit(owner, &needed) {
                self.withdraw_if_unmade(owner, &stand_in.item);
                return Err(problem);
            }
            self.claim(owner, stand_in)?;
            if needed.from.is_some() {
                let leftover = self.removal(&stand_in.item);
                self.admit(owner, &leftover)?;
                self.emit(owner, leftover, Purpose::Replace)?;
            }
            let creation = Change {
                from: None,
                ..needed
            };
            self.emit(owner, creation, Purpose::Replace)?;
        }
        Ok(())
    }

    /// A rule stays until its stand-in binds all of its users, which may take several passes.
    fn check_everyone_is_covered(
        &mut self,
        owner: usize,
        rule: &ManagedItem,
        stand_in: &ManagedItem,
    ) -> Result<(), Problem> {
        let (Some(old), Some(new)) = (rule.object(), stand_in.object()) else {
            return Ok(());
        };
        let uncovered = &self.world.all_bound_to(old) - &self.world.all_bound_to(new);
        if uncovered.is_empty() {
            return Ok(());
        }
        self.ownership
            .wait_for(owner, uncovered.into_iter().cloned());
        Err(Reason::DependencyNotReady.because(format!(
            "{rule} is replaced once {stand_in} binds all of its users"
        )))
    }
}
