//! Names everything that depends on a slot, hand-made or not. Nothing cascades.

use std::collections::BTreeSet;

use super::Planner;
use crate::{
    api::Kind,
    model::{Dependent, Grantee, Name, Settings, Slot},
};

impl Planner<'_, '_> {
    pub(super) fn blockers(&self, owner: usize, slot: &Slot) -> BTreeSet<String> {
        let mut blockers = match slot {
            Slot::Group { name, .. } => self.users_of_group(name),
            Slot::Rule(name) => {
                let users = self.world.bound_to(name).map(|user| format!("user {user}"));
                users.chain(self.outsiders(|it| it.rules.iter().any(|rule| **rule == **name))).collect()
            }
            Slot::Grant { grantee, group } => return self.defaults_resting_on(grantee, group),
            Slot::Setting(_) | Slot::Pattern(_) => BTreeSet::new(),
            _ => return BTreeSet::new(),
        };
        blockers.extend(self.referrers(owner));
        blockers
    }

    /// The live resources that refer to a terminating one.
    pub(super) fn referrers(&self, owner: usize) -> Vec<String> {
        let gone = &self.ledger.entries[owner];
        if gone.is_live() {
            return Vec::new();
        }
        let live = self.ledger.entries.iter().filter(|entry| entry.is_live()).map(|entry| entry.resource);
        let id = &gone.resource.id;
        live.filter(|it| {
            id.kind == Kind::EngineCluster || it.desired.as_ref().is_ok_and(|it| it.references().contains(&id))
        })
        .map(|resource| resource.id.to_string())
        .collect()
    }

    fn users_of_group(&self, name: &Name) -> BTreeSet<String> {
        let last_copy = self.world.copies(name).nth(1).is_none();
        let blocks = |(slot, settings): &(&Slot, &Settings)| match slot {
            // A grant outlives its group, so ours go first. Others' are no obstacle.
            Slot::Grant { group, .. } => {
                last_copy && group == name && self.ledger.other_holders(slot, usize::MAX).next().is_some()
            }
            // A policy does not show which copy it is bound to; with several, the engine's own guard decides.
            Slot::Policy(_) if !last_copy => false,
            _ => slot.group_used(settings) == Some(name),
        };
        let slots = self.world.slots.iter().filter(blocks).map(|(slot, _)| slot.to_string());
        slots.chain(self.outsiders(|it| it.group.as_deref() == Some(name))).collect()
    }

    fn outsiders(&self, depends: impl Fn(&Dependent) -> bool) -> impl Iterator<Item = String> {
        let jobs = self.world.usage.iter().flat_map(|usage| usage.jobs.iter().flatten());
        self.world.strangers.iter().chain(jobs).filter(move |it| depends(it)).map(|it| it.description.clone())
    }

    /// The users whose every query would fail without this grant.
    fn defaults_resting_on(&self, grantee: &Grantee, group: &Name) -> BTreeSet<String> {
        let logins = self.world.accounts.logins(grantee).unwrap_or_default();
        let all_powerful = |login| self.world.accounts.grantees(login).any(|(_, privileges)| privileges.every_group);
        logins
            .iter()
            .filter(|login| self.world.default_group(&login.user) == Some(group) && !all_powerful(login))
            .filter(|login| self.world.ways_to_use(login, group).iter().all(|way| way == grantee))
            .map(|login| format!("the default group of user {}", login.user))
            .collect()
    }
}
