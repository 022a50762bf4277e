//! Keeps each tenant within what its EngineTenant lends. Every item that a guest wants passes
//! through here, whatever the dialect made of its spec, and so does every item that it holds.
//!
//! An item that a guest holds and may no longer have is *withdrawn*: it is given back even if the
//! guest is paused or its spec is broken.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::{arbitration::Goal, ownership::Ownership};
use crate::{
    api::{Kind, Reason},
    model::{
        Clause, Desired, Dialect, Grantee, Identity, ManagedItem, Name, Problem, Settings,
        Snapshot, Value, Wants,
    },
    resolve::Tenancy,
};

/// The fields that say on which backends a group or a user runs.
const PLACES: [&str; 4] = ["tag", "warehouses", "resourceTags", "defaultComputeGroup"];

/// The groups that one tenant may name.
#[derive(Default)]
pub(super) struct LentGroups {
    own: BTreeSet<Name>,
    shared: BTreeSet<Name>,
    /// Every group that the engine has or is to get.
    all: Rc<BTreeSet<Name>>,
    /// See [`Self::ambiguous`].
    ambiguous: OnceCell<BTreeSet<Name>>,
}

impl LentGroups {
    fn has(&self, group: &str) -> bool {
        self.own.contains(group) || self.shared.contains(group)
    }

    /// Those whose grant would also cover a group of someone else. It is worked out on first use,
    /// since a pass has the routings of only a few tenants.
    fn ambiguous(&self, dialect: &dyn Dialect) -> &BTreeSet<Name> {
        self.ambiguous.get_or_init(|| {
            let is_ambiguous = |granted: &&Name| {
                let mut others = self.all.iter();
                others.any(|other| dialect.grant_covers(granted, other) && !self.has(other))
            };
            let usable = self.own.iter().chain(&self.shared);
            usable.filter(is_ambiguous).cloned().collect()
        })
    }
}

/// Judges items for one guest.
struct Boundary<'b> {
    tenancy: Tenancy<'b>,
    /// `None` until it is settled who gets which group.
    groups: Option<&'b LentGroups>,
    snapshot: &'b Snapshot,
}

impl Ownership<'_> {
    fn boundary<'b>(&'b self, at: usize, snapshot: &'b Snapshot) -> Option<Boundary<'b>> {
        let tenancy = self.plans[at].resolved.tenancy?;
        Some(Boundary {
            tenancy,
            groups: self.lent_groups.get(&tenancy.position),
            snapshot,
        })
    }

    /// Refuses a guest that names Sluice's own account, which only the engine tells.
    pub fn check_named_users(
        &self,
        at: usize,
        desired: &Desired,
        snapshot: &Snapshot,
    ) -> Result<(), Problem> {
        let Some(boundary) = self.boundary(at, snapshot) else {
            return Ok(());
        };
        if let Desired::Policy(policy) = desired {
            boundary.check_clauses(&policy.clauses)?;
        }
        desired
            .user()
            .map_or(Ok(()), |user| boundary.check_user(user))
    }

    /// Refuses a guest that wants anything beyond its tenant. The members of a role or a group who
    /// are not the tenant's are merely left out.
    pub fn confine(
        &self,
        at: usize,
        wants: &mut Wants,
        snapshot: &Snapshot,
    ) -> Result<(), Problem> {
        let Some(boundary) = self.boundary(at, snapshot) else {
            return Ok(());
        };
        wants.users.retain(|user| boundary.has_user(user));
        wants
            .items
            .retain(|want| want.item.user().is_none_or(|user| boundary.has_user(user)));
        for want in &wants.items {
            boundary.check(&want.item, want.declared.as_ref())?;
        }
        let mut groups = wants.items.iter().filter(|want| want.item.is_group());
        groups.try_for_each(|group| super::quota::check_limited(&boundary.tenancy, group))
    }

    /// Works out which groups each tenant may name, once it is settled who gets which group.
    pub fn lend_groups(&mut self, snapshot: &Snapshot) {
        let existing = snapshot.groups().map(|(item, _)| item);
        let planned = self.owners.keys().take_while(|item| item.is_group());
        let names = existing.chain(planned).filter_map(ManagedItem::object);
        let all: Rc<BTreeSet<Name>> = Rc::new(names.cloned().collect());

        let mut lent = BTreeMap::<usize, LentGroups>::new();
        for at in 0..self.plans.len() {
            let Some(tenancy) = self.plans[at].resolved.tenancy else {
                continue;
            };
            let groups = lent.entry(tenancy.position).or_insert_with(|| LentGroups {
                shared: self.shared_names(&tenancy),
                all: all.clone(),
                ..LentGroups::default()
            });
            if self.id(at).kind == Kind::WorkloadGroup {
                let (plan, withdrawn) = (&self.plans[at], self.out_of_bounds(at, snapshot));
                let held = plan.claim.items().filter(|item| !withdrawn.contains(item));
                let items = held.chain(&plan.keeps);
                groups
                    .own
                    .extend(items.filter_map(ManagedItem::object).cloned());
            }
        }
        self.lent_groups = lent;
    }

    /// A shared group whose resource is missing keeps its default name, so that the mere absence of
    /// a resource revokes nothing.
    fn shared_names(&self, tenancy: &Tenancy) -> BTreeSet<Name> {
        let mut names = BTreeSet::new();
        for id in &tenancy.tenant.shared_groups {
            match self
                .referents
                .get(id)
                .map(|at| &self.plans[*at].resource().identity)
            {
                Some(Identity::Group(name)) => names.extend([name.clone()]),
                _ => names.extend(id.name.parse()),
            }
        }
        names
    }

    /// The items that a guest holds and that, as the engine has them, its tenant does not allow.
    fn out_of_bounds(&self, at: usize, snapshot: &Snapshot) -> Vec<ManagedItem> {
        if self.plans[at].resolved.tenancy.is_none() {
            return Vec::new();
        }
        let mut items = self.spare(at);
        items.retain(|item| !self.may_keep(at, item, snapshot.items.get(item), snapshot));
        items
    }

    /// Whether a resource may go on holding an item with these settings. The routing of a role that
    /// is no longer lent may keep nothing, not even what it set for the tenant's own users.
    pub fn may_keep(
        &self,
        at: usize,
        item: &ManagedItem,
        settings: Option<&Settings>,
        snapshot: &Snapshot,
    ) -> bool {
        let Some(boundary) = self.boundary(at, snapshot) else {
            return true;
        };
        let has_lost_its_role = match &self.plans[at].resource().identity {
            Identity::Role(role) => !boundary.tenancy.tenant.has_role(role),
            _ => false,
        };
        !has_lost_its_role && boundary.check(item, settings).is_ok()
    }

    /// Marks the items to withdraw. A paused guest that has any does nothing but give those back.
    pub fn withdraw(&mut self, goals: &mut Vec<Goal>, snapshot: &Snapshot) {
        let mut stopped = BTreeSet::new();
        for at in 0..self.plans.len() {
            let withdrawn = self.out_of_bounds(at, snapshot);
            let plan = &mut self.plans[at];
            if !withdrawn.is_empty() && plan.resolved.paused_until.is_some() {
                stopped.insert(at);
            }
            plan.withdrawn = withdrawn;
        }
        goals.retain(|goal| !stopped.contains(&goal.owner));
    }
}

impl Boundary<'_> {
    /// Whether the tenant may have an item with these settings.
    fn check(&self, item: &ManagedItem, settings: Option<&Settings>) -> Result<(), Problem> {
        let no_settings = Settings::default();
        let settings = settings.unwrap_or(&no_settings);
        let beyond = || {
            let message =
                format!("{item} would reach other people's queries, so a tenant may not have it");
            Err(Reason::NotPermitted.because(message))
        };
        if !self.tenancy.is_listed || item.object().is_some_and(|name| !self.has_prefix(name)) {
            return beyond();
        }
        if let Some(user) = item.user() {
            self.check_user(user)?;
        }
        self.check_places(settings)?;
        let group = item.group_used(settings);
        match item {
            ManagedItem::Group { .. } => self.check_group(item, settings),
            ManagedItem::Rule(_) if !settings.is("global") => Ok(()),
            ManagedItem::Binding { rule, .. } if self.has_prefix(rule) => Ok(()),
            ManagedItem::Policy(_) | ManagedItem::Limit { .. }
                if group.is_some_and(|it| self.is_own(it)) =>
            {
                for (_, value) in settings.iter() {
                    if let Value::Clauses(clauses) = value {
                        self.check_clauses(clauses)?;
                    }
                }
                Ok(())
            }
            ManagedItem::Property { .. } => group.map_or(Ok(()), |it| self.check_usable(it)),
            ManagedItem::Grant { grantee, group } => {
                if let Grantee::Role(role) = grantee {
                    self.tenancy.check_role(role)?;
                }
                self.check_usable(group)
            }
            ManagedItem::Classifier { criteria, group } => {
                match (&criteria.user, &criteria.role) {
                    (Some(user), _) => self.check_user(user)?,
                    (None, Some(role)) => self.tenancy.check_role(role)?,
                    (None, None) => return beyond(),
                }
                self.check_usable(group)
            }
            _ => beyond(),
        }
    }

    fn has_prefix(&self, name: &Name) -> bool {
        name.starts_with(&*self.tenancy.tenant.prefix)
    }

    fn is_own(&self, group: &str) -> bool {
        self.groups.is_some_and(|groups| groups.own.contains(group))
    }

    fn has_user(&self, user: &str) -> bool {
        self.tenancy.tenant.has_user(user) && self.snapshot.dialect.own_user() != Some(user)
    }

    fn check_user(&self, user: &str) -> Result<(), Problem> {
        if self.snapshot.dialect.own_user() == Some(user) {
            let message = format!(
                "Sluice logs in as {user}, so no tenant may manage that user; name another"
            );
            return Err(Reason::NotPermitted.because(message));
        }
        self.tenancy.check_user(user)
    }

    fn check_clauses(&self, clauses: &[Clause]) -> Result<(), Problem> {
        for clause in clauses {
            if let Clause::User(user) = clause {
                self.check_user(user)?;
            }
        }
        Ok(())
    }

    fn check_group(&self, item: &ManagedItem, settings: &Settings) -> Result<(), Problem> {
        if self.snapshot.dialect.is_built_in(item) {
            let message = format!(
                "{item} is built into the engine, so a tenant may not change it; use another name"
            );
            return Err(Reason::NotPermitted.because(message).at("name"));
        }
        if let ManagedItem::Group {
            compute_group: Some(place),
            ..
        } = item
        {
            self.check_place("computeGroups", place)?;
        }
        if settings.text("type") == Some("short_query") && !self.tenancy.tenant.allows_short_query {
            let ask = self.tenancy.ask_to("set spec.allowShortQuery");
            let message = format!(
                "a short_query group takes CPU from all others; remove spec.type, or {ask}"
            );
            return Err(Reason::NotPermitted.because(message).at("type"));
        }
        Ok(())
    }

    fn check_places(&self, settings: &Settings) -> Result<(), Problem> {
        for field in PLACES {
            if let Some(Value::Names(places)) = settings.get(field) {
                places
                    .iter()
                    .try_for_each(|place| self.check_place(field, place))?;
            } else if let Some(places) = settings.text(field) {
                places
                    .split(',')
                    .try_for_each(|place| self.check_place(field, place))?;
            }
        }
        Ok(())
    }

    fn check_place(&self, field: &str, place: &str) -> Result<(), Problem> {
        if self.tenancy.tenant.has_compute_group(place) {
            return Ok(());
        }
        let ask = self.tenancy.ask_to("add it to spec.computeGroups");
        let message =
            format!("this tenant may not use {place}; remove it from spec.{field}, or {ask}");
        Err(Reason::NotPermitted.because(message).at(field))
    }

    /// Whether the tenant may route its accounts to a group.
    fn check_usable(&self, group: &str) -> Result<(), Problem> {
        let Some(groups) = self.groups.filter(|groups| groups.has(group)) else {
            return Err(Reason::NotPermitted.because(format!(
                "this tenant may not use group {group}; see the status of its WorkloadGroup"
            )));
        };
        if groups.ambiguous(&*self.snapshot.dialect).contains(group) {
            return Err(Reason::NotPermitted.because(format!(
                "the engine reads _ in a grant as any character, so a grant of group {group} would \
                 also cover a group that is not this tenant's; use a group with another name"
            )));
        }
        Ok(())
    }
}
