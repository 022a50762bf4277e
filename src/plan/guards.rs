//! Keeps an item in the engine for as long as anything depends on it, and names those dependants in
//! the status. Sluice never removes them to clear the way.

use std::collections::BTreeSet;

use super::planner::Planner;
use crate::{
    api::Reason,
    model::{
        Change, DEFAULT_GROUP, Depth, Id, ManagedItem, Name, Problem, Settings, User, Value, list,
    },
};

/// What keeps an item from going.
#[derive(Default)]
struct Blockers {
    descriptions: BTreeSet<String>,
    /// The users that some of them belong to.
    users: Vec<User>,
}

impl Blockers {
    fn add_items(&mut self, items: impl IntoIterator<Item = ManagedItem>) {
        for item in items {
            self.descriptions.insert(item.to_string());
            self.users.extend(item.user().cloned());
        }
    }
}

impl Planner<'_> {
    /// Refuses a change that gives an item back too early, or that the engine will not take.
    pub fn check_removable(&mut self, owner: usize, change: &Change) -> Result<(), Problem> {
        let item = &change.item;
        // A tenant could otherwise keep what it has of an account by making something rest on it.
        if self.ownership.plans[owner].is_withdrawn(item) && item.object().is_none() {
            self.check_members_have_left(owner, item)?;
            return self.admit(owner, change);
        }
        if self.ownership.plans[owner].is_live() {
            self.check_restorable(change)?;
            self.ownership.check_superseded(owner, item, &self.world)?;
        }
        // Restoring a value removes nothing, but others may rest on a setting of the cluster.
        if change.to.is_none() || item.is_setting() {
            self.check_unused(owner, item)?;
        }
        self.admit(owner, change)
    }

    /// A role's withdrawn grant goes after the default groups that are withdrawn with it, or the
    /// members in later slices could run no query meanwhile. It does not wait for a member whom the
    /// engine has refused, so each slice ends the wait for its users.
    fn check_members_have_left(&self, owner: usize, item: &ManagedItem) -> Result<(), Problem> {
        let ownership = &self.ownership;
        let (ManagedItem::Grant { grantee, group }, Some(claim)) =
            (item, ownership.plans[owner].claim.recorded)
        else {
            return Ok(());
        };
        let resting = BTreeSet::from_iter(self.world.defaults_resting_on(grantee, group));
        if resting.is_empty() {
            return Ok(());
        }
        let refused = ownership.context.attempts.users_with_refusals();
        let is_due = |user: &User| !ownership.scope.has_user(user) && !refused.contains(user);
        let settings = Settings::default().with(DEFAULT_GROUP, Value::text(group));
        let is_awaited = |held: ManagedItem| {
            resting.contains(&held)
                && held.user().is_some_and(is_due)
                && !ownership.may_keep(owner, &held, Some(&settings), self.snapshot)
        };
        if !claim.items().any(is_awaited) {
            return Ok(());
        }
        Err(Reason::InUse.because(format!("{item} goes after the members' default groups")))
    }

    fn check_restorable(&self, change: &Change) -> Result<(), Problem> {
        for need in self.snapshot.dialect.needs_to_restore(change, &self.world) {
            if !self.world.items.contains_key(&need) {
                return Err(Reason::DependencyNotReady.because(format!(
                    "{} cannot go back before there is {need}; add that, or change the default group",
                    change.item
                )));
            }
        }
        Ok(())
    }

    fn check_unused(&mut self, owner: usize, item: &ManagedItem) -> Result<(), Problem> {
        if item.is_group() || item.is_rule() {
            self.need_every_account(owner, item)?;
        }
        if item.is_group() && self.world.usage.is_none() {
            self.plan.needs_usage = true;
        }
        if item.is_rule() && self.plan.needs_usage {
            return Err(Reason::InUse.because(format!("{item} goes after the groups")));
        }

        let mut blockers = self.blockers(item);
        if item.user().is_none() {
            blockers.descriptions.extend(self.referrers(owner));
        }
        let scope = self.ownership.scope;
        blockers.users.retain(|user| !scope.has_user(user));
        self.ownership
            .blocking_users
            .extend_from_slice(&blockers.users);
        self.ownership.wait_for(owner, blockers.users);
        check_none(item, blockers.descriptions)?;
        if item.is_group() {
            self.check_drained(item)?;
        }
        Ok(())
    }

    /// Refuses to go on with an item unless every account has been read.
    pub fn need_every_account(&mut self, owner: usize, item: &ManagedItem) -> Result<(), Problem> {
        if self.ownership.scope.depth < Depth::Everything {
            self.ownership.plans[owner].verdict.is_undecided = true;
        } else if self.snapshot.complete {
            return Ok(());
        }
        Err(Reason::InUse.because(format!("{item} waits until every account has been read")))
    }

    pub fn check_unreferenced(&self, owner: usize, item: &ManagedItem) -> Result<(), Problem> {
        check_none(item, self.referrers(owner))
    }

    /// The live resources that refer to a terminating one.
    fn referrers(&self, owner: usize) -> BTreeSet<String> {
        if self.ownership.plans[owner].is_live() {
            return BTreeSet::new();
        }
        let referrers = self
            .ownership
            .resolution
            .referrers(self.ownership.id(owner));
        let own_namespace = &self.ownership.id(owner).namespace;
        let name = |id: &Id| match &id.namespace {
            namespace if namespace == own_namespace => id.to_string(),
            namespace => format!("{id} in namespace {namespace}"),
        };
        referrers.iter().map(|(id, _)| name(id)).collect()
    }

    fn blockers(&self, item: &ManagedItem) -> Blockers {
        let mut blockers = Blockers::default();
        let outsiders = self.world.outside_dependents();
        match item {
            ManagedItem::Group { name, .. } => {
                blockers.add_items(self.world.items_using_group(name));
                let others = self.world.dialect.other_dependents(name, &self.world);
                blockers.descriptions.extend(others);
                if self.world.is_last_copy(name) {
                    blockers.add_items(self.claimed_grants(name));
                }
                for outsider in outsiders.filter(|it| it.group.as_deref() == Some(name)) {
                    blockers.descriptions.insert(outsider.description.clone());
                }
            }
            ManagedItem::Rule(name) => {
                let users_by_rule = self
                    .users_by_rule
                    .get_or_init(|| self.world.users_by_rule());
                for user in users_by_rule.get(name).into_iter().flatten() {
                    blockers.descriptions.insert(format!("user {user}"));
                    blockers.users.push(user.clone());
                }
                for outsider in outsiders.filter(|it| it.rules.iter().any(|rule| **rule == **name))
                {
                    blockers.descriptions.insert(outsider.description.clone());
                }
            }
            ManagedItem::Grant { grantee, group } => {
                blockers.add_items(self.world.defaults_resting_on(grantee, group));
            }
            _ => {}
        }
        blockers
    }

    /// The grants of a group that Sluice has claimed. The engine keeps a grant after its group is
    /// dropped, so these have to be revoked first. Other people's grants do not block the drop.
    fn claimed_grants(&self, name: &Name) -> Vec<ManagedItem> {
        let exists = |item: &ManagedItem| match item {
            ManagedItem::Grant { grantee, group } => {
                group == name && self.world.has_grant(grantee, group)
            }
            _ => false,
        };
        let mut grants = Vec::new();
        for (item, holders) in &self.ownership.holders {
            if !holders.is_empty() && exists(item) {
                grants.push(item.clone());
            }
        }
        let is_outside = |item: &ManagedItem| !self.ownership.scope.covers(item);
        let resolution = self.ownership.resolution;
        let current = resolution.resources.iter().map(|it| &*it.claims);
        let bystanders = resolution.bystanders.list().into_iter();
        for claims in current.chain(bystanders.map(|it| &it.claims)) {
            let claim = claims.on(&self.snapshot.engine);
            let items = claim.into_iter().flat_map(|claim| claim.items());
            grants.extend(items.filter(|item| exists(item) && is_outside(item)));
        }
        grants
    }

    fn check_drained(&mut self, group: &ManagedItem) -> Result<(), Problem> {
        let context = self.ownership.context;
        let mut longest = context.drain_timeout;
        if let Some(settings) = self.world.items.get(group)
            && let Some(bound) = self.snapshot.dialect.longest_drain(settings)
        {
            longest = longest.min(bound);
        }
        let timeout = Value::Millis(longest.as_millis().try_into().unwrap_or(i64::MAX));
        let waiting = Reason::Draining.because(format!(
            "{group} will be dropped once its queries end, or after {timeout}"
        ));
        let Some(usage) = &self.world.usage else {
            return Err(waiting);
        };
        usage.jobs.as_ref().map_err(Problem::clone)?;
        let is_idle = usage.busy.as_ref().is_some_and(|it| !it.contains(group));
        let waited = context.draining_for.get(group).copied().unwrap_or_default();
        if is_idle || waited >= longest || self.ownership.resolution.paused.is_some() {
            return Ok(());
        }
        self.plan.draining.push(group.clone());
        Err(waiting)
    }
}

fn check_none(item: &ManagedItem, blockers: BTreeSet<String>) -> Result<(), Problem> {
    if blockers.is_empty() {
        return Ok(());
    }
    Err(Reason::InUse.because(format!(
        "{item} is in use by: {}; point them elsewhere or remove them, and this goes on by itself",
        list(blockers)
    )))
}
