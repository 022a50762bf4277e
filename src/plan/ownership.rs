//! Who holds which item while a plan is made.

use std::collections::BTreeMap;

use super::{
    Outcome, PlanContext, Selection,
    boundary::LentGroups,
    resource_plan::{DraftClaim, ResourcePlan, Verdict},
};
use crate::{
    api::{DeletionPolicy, Kind, Reason},
    model::{Holding, Id, Identity, ManagedItem, Problem, Scope, Snapshot, User},
    resolve::{self, Resolution, Resolved},
};

/// The planner's modules refer to a resource by its index in `plans`, and call that `at` or
/// `owner`.
pub(super) struct Ownership<'a> {
    pub resolution: &'a Resolution<'a>,
    pub scope: &'a Scope,
    pub context: &'a PlanContext,
    /// One for each selected resource.
    pub plans: Vec<ResourcePlan<'a>>,
    /// The groups and rules, which are the kinds that others refer to.
    pub referents: BTreeMap<&'a Id, usize>,
    /// Who holds each item. There are several only if it is shared, or changing hands.
    pub holders: BTreeMap<ManagedItem, Vec<usize>>,
    /// The first live resource that is to have each item.
    pub owners: BTreeMap<ManagedItem, usize>,
    /// For a user or role, the first routing whose classifier takes all of its queries.
    pub catch_alls: BTreeMap<&'a Identity, (usize, ManagedItem)>,
    /// The groups that each tenant may name, by the position of its EngineTenant.
    pub lent_groups: BTreeMap<usize, LentGroups>,
    /// The users outside the scope who keep some item from being given back.
    pub blocking_users: Vec<User>,
}

impl<'a> Ownership<'a> {
    pub fn new(
        resolution: &'a Resolution<'a>,
        selection: &Selection,
        scope: &'a Scope,
        snapshot: Option<&Snapshot>,
        context: &'a PlanContext,
    ) -> Self {
        let mut ownership = Self {
            resolution,
            scope,
            context,
            plans: Vec::with_capacity(selection.positions.len()),
            referents: BTreeMap::new(),
            holders: BTreeMap::new(),
            owners: BTreeMap::new(),
            catch_alls: BTreeMap::new(),
            lent_groups: BTreeMap::new(),
            blocking_users: Vec::new(),
        };
        for position in &selection.positions {
            ownership.add(*position, &resolution.resources[*position], snapshot);
        }
        ownership
    }

    fn add(&mut self, position: usize, resolved: &'a Resolved<'a>, snapshot: Option<&Snapshot>) {
        let at = self.plans.len();
        let engine = snapshot.map(|snapshot| &snapshot.engine);
        let claim = DraftClaim::new(&resolved.claims, engine, self.scope);
        let mut verdict = Verdict::default();
        for item in claim.items() {
            self.holders.entry(item.clone()).or_default().push(at);
            verdict.is_undecided |= !self.scope.covers(item) && !item.is_classifier();
        }
        // Without an engine, a live resource has the same problem for each of its users.
        if snapshot.is_some() || resolved.resource.is_terminating() {
            let users = claim.recorded.into_iter().flat_map(|claim| claim.users());
            let outside = users.filter(|user| !self.scope.has_user(user));
            verdict.awaits = outside.cloned().collect();
            let classified = claim.items().filter_map(ManagedItem::classified_user);
            let outside = classified.filter(|user| !self.scope.has_user(user));
            verdict.awaits.extend(outside);
        }
        // A deletion undoes the present engine, and does not wait for any other.
        verdict.leaves_other_engines = snapshot.is_some() && resolved.resource.is_terminating();
        if resolved.claims.is_unread() {
            verdict.refusal = Some(resolve::unread_claims());
        }
        if resolved.id().kind == Kind::EngineTenant {
            // It has no items, so this is all that can keep a terminating one from going.
            verdict.refusal = resolved.desired().err().cloned();
        }
        if let (Some(tenancy), Kind::WorkloadGroup) = (resolved.tenancy, resolved.id().kind) {
            verdict.amounts = tenancy.tenant.quota.to_status();
        }
        verdict.prefixed_name = resolved.prefixed_name();
        if matches!(resolved.id().kind, Kind::WorkloadGroup | Kind::SqlBlockRule) {
            self.referents.insert(resolved.id(), at);
        }
        self.plans.push(ResourcePlan {
            position,
            resolved,
            claim,
            wants: None,
            keeps: Vec::new(),
            withdrawn: Vec::new(),
            verdict,
        });
    }

    pub fn id(&self, at: usize) -> &'a Id {
        self.plans[at].resolved.id()
    }

    /// What the status of the resource `reader` calls another resource.
    pub fn name_for(&self, reader: usize, other: usize) -> String {
        self.plans[other]
            .resolved
            .name_for(self.plans[reader].resolved)
    }

    pub fn holders(&self, item: &ManagedItem) -> &[usize] {
        self.holders.get(item).map_or(&[], Vec::as_slice)
    }

    pub fn other_holders(&self, item: &ManagedItem, than: usize) -> impl Iterator<Item = usize> {
        let holders = self.holders(item).iter().copied();
        holders.filter(move |holder| *holder != than)
    }

    /// The items that a resource holds and that this plan may act on.
    pub fn held(&self, at: usize) -> Vec<ManagedItem> {
        let items = self.plans[at].claim.items();
        let covered = items.filter(|item| self.scope.covers(item));
        covered.cloned().collect()
    }

    /// The items from [`Self::held`] that the resource is not to keep.
    pub fn spare(&self, at: usize) -> Vec<ManagedItem> {
        let plan = &self.plans[at];
        let is_spare = |item: &&ManagedItem| {
            plan.keeps.binary_search(item).is_err() && self.scope.covers(item)
        };
        plan.claim.items().filter(is_spare).cloned().collect()
    }

    /// Whether the first of two routings decides the fields that both set for a user.
    pub fn outranks(&self, at: usize, other: usize) -> bool {
        self.plans[at].resolved.outranks(self.plans[other].resolved)
    }

    /// Whether nothing may be sent for a resource, because it or its cluster is paused.
    pub fn is_paused(&self, at: usize) -> bool {
        self.resolution.paused.is_some() || self.plans[at].is_paused()
    }

    /// Whether Sluice itself may have engaged a resource's gate.
    pub fn may_have_engaged(&self, at: usize) -> bool {
        let resource = self.plans[at].resource();
        !resource.engaged.is_empty() || self.context.engaged_gates.contains(&resource.id)
    }

    pub fn check_writable(&self, at: usize) -> Result<(), Problem> {
        if self.plans[at].resolved.claims.is_unread() {
            return Err(resolve::unread_claims());
        }
        match self.context.unwritable.get(self.id(at)) {
            Some(problem) => Err(problem.clone()),
            None => Ok(()),
        }
    }

    /// Adds an item to a claim. If another resource holds it, that holding is copied, so that the
    /// record of the original value is not lost. Otherwise `first` says what the item holds now.
    pub fn take(
        &mut self,
        at: usize,
        item: &ManagedItem,
        first: impl FnOnce() -> Holding,
    ) -> Result<(), Problem> {
        if self.plans[at].claim.holds(item) || self.inherit(at, item)? {
            return Ok(());
        }
        self.check_writable(at)?;
        if self.is_paused(at) {
            self.plans[at].claim.suppose(item, first());
        } else {
            self.plans[at].claim.add(item, first());
            self.holders.entry(item.clone()).or_default().push(at);
        }
        Ok(())
    }

    /// Copies another resource's hold, and tells whether there was one. This touches no engine, so
    /// it goes on during a pause.
    pub fn inherit(&mut self, at: usize, item: &ManagedItem) -> Result<bool, Problem> {
        if self.plans[at].claim.holds(item) {
            return Ok(false);
        }
        let Some(from) = self.other_holders(item, at).next() else {
            return Ok(false);
        };
        self.check_writable(at)?;
        let theirs = &self.plans[from].claim;
        let (engine, Some(mut holding)) = (theirs.engine.clone(), theirs.get(item).cloned()) else {
            return Ok(false);
        };
        // A gate that joins other holders of a limit has to know what to go back to.
        if item.is_ceiling() && !self.plans[at].resource().has_gate() {
            holding.displaced = None;
        }
        let ours = &mut self.plans[at].claim;
        // While no engine answers, two resources may know of different ones.
        if ours.engine.is_some() && ours.engine != engine {
            return Ok(false);
        }
        ours.engine = engine;
        ours.add(item, holding);
        self.holders.entry(item.clone()).or_default().push(at);
        Ok(true)
    }

    pub fn let_go(&mut self, at: usize, item: &ManagedItem) {
        self.plans[at].claim.let_go(item, false);
        self.forget_holder(at, item);
    }

    /// Plans on as if an item were gone, although a pause holds back the step that removes it.
    pub fn suppose_gone(&mut self, at: usize, item: &ManagedItem) {
        self.plans[at].claim.let_go(item, true);
        self.forget_holder(at, item);
    }

    fn forget_holder(&mut self, at: usize, item: &ManagedItem) {
        if let Some(holders) = self.holders.get_mut(item) {
            holders.retain(|holder| *holder != at);
        }
    }

    /// Whether deleting the resource leaves the engine alone. What has expired is never left.
    pub fn retains(&self, at: usize) -> bool {
        let plan = &self.plans[at];
        if plan.resolved.has_lapsed() || plan.resource().is_guest() {
            return false;
        }
        match plan.resource().deletion_policy {
            Some(policy) => policy == DeletionPolicy::Retain,
            None => plan.claim.has_adopted(plan.resource()),
        }
    }

    /// Notes that a resource's verdict also depends on those of these users that are out of scope.
    pub fn wait_for(&mut self, at: usize, users: impl IntoIterator<Item = User>) {
        let outside = users.into_iter().filter(|user| !self.scope.has_user(user));
        self.plans[at].verdict.awaits.extend(outside);
    }

    pub fn into_outcomes(self) -> BTreeMap<usize, Outcome> {
        let mut outcomes = BTreeMap::new();
        for mut plan in self.plans {
            let verdict = &mut plan.verdict;
            // It is over a budget. Those users keep another object from being removed, so there may
            // be room once their passes have run.
            let mut problems = verdict.obstacles.iter().map(|(_, problem)| problem);
            if problems.any(|problem| problem.reason == Reason::BudgetExceeded) {
                verdict.awaits.extend_from_slice(&self.blocking_users);
            }
            verdict.awaits.sort();
            verdict.awaits.dedup();
            let pause = self.resolution.paused.clone();
            let pause = pause.or_else(|| plan.resolved.pause());
            outcomes.insert(plan.position, plan.into_outcome(self.scope, pause));
        }
        outcomes
    }
}
