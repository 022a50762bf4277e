//! Which resources a plan looks at. A large cluster has thousands, and most plans need only a few.
//!
//! A group, rule, policy or EngineTenant is *idle* if it has been applied as it is now. With
//! [`Objects::Needed`], an idle resource is planned only if a planned one needs it.

use std::collections::BTreeSet;

use super::ownership::Ownership;
use crate::{
    api::Kind,
    model::{Desired, Id, ManagedItem, Objects, Scope},
    resolve::{Resolution, Resolved},
};

pub struct Selection<'a> {
    /// The positions of the resources to plan, in order.
    pub positions: Vec<usize>,
    /// The idle resources that none of those needs, with their positions.
    left_out: Vec<(usize, &'a Resolved<'a>)>,
}

impl<'a> Selection<'a> {
    pub fn new(resolution: &'a Resolution, scope: &Scope) -> Self {
        let resources = resolution.resources.iter().enumerate();
        let in_scope = resources.filter(|(_, it)| scope.includes(it.resource));
        let (mut left_out, mut added): (Vec<_>, Vec<_>) =
            in_scope.partition(|(_, it)| scope.objects == Objects::Needed && is_idle(it));

        let mut positions = Vec::new();
        while !added.is_empty() {
            positions.extend(added.iter().map(|(position, _)| position));
            let needs = Needs::of(added.iter().map(|(_, resolved)| *resolved));
            let needed = left_out.extract_if(.., |(_, it)| needs.include(it));
            added = needed.collect();
        }
        positions.sort_unstable();
        Self {
            positions,
            left_out,
        }
    }

    /// Whether a planned resource holds or wants the object of one that was left out. It would
    /// take that object for its own alone, or for nobody's.
    pub(super) fn lacks_a_rival(&self, ownership: &Ownership) -> bool {
        let plans = ownership.plans.iter();
        let wants = plans.flat_map(|plan| plan.wants.iter().flatten());
        let items = wants.map(|want| &want.item).chain(ownership.holders.keys());
        let objects: BTreeSet<_> = items.filter(|item| item.object().is_some()).collect();
        let mut theirs = self.left_out.iter().filter_map(|(_, it)| only_object(it));
        theirs.any(|object| objects.contains(object))
    }
}

fn is_idle(resolved: &Resolved) -> bool {
    let is_settled = || resolved.was_applied() && !resolved.claims_unrecorded;
    match resolved.id().kind {
        Kind::EngineTenant => is_settled() && resolved.desired().is_ok(),
        Kind::WorkloadGroup | Kind::SqlBlockRule => is_settled() && only_object(resolved).is_some(),
        // A policy may name a user whom its tenant has just lost.
        Kind::WorkloadPolicy => {
            is_settled()
                && only_object(resolved).is_some()
                && !resolved.resource.has_gate()
                && resolved.forbidden().is_none()
        }
        _ => false,
    }
}

/// The object, if that is all that a resource holds. One that also holds a stand-in is in the middle
/// of a change. One that holds an entry of a list, or a limit, may share that with others.
fn only_object<'a>(resolved: &'a Resolved) -> Option<&'a ManagedItem> {
    let item = resolved.claims.only_item();
    item.filter(|item| item.object().is_some())
}

/// What has to be planned together with some resources.
#[derive(Default)]
struct Needs<'a> {
    resources: BTreeSet<&'a Id>,
    /// The tenants whose groups are all needed, since those decide what a tenant's other resources
    /// may name, and how much of its quota is left.
    tenants: BTreeSet<&'a Id>,
    /// The resources that have changed. A policy has to follow such a group to other compute groups.
    changed: BTreeSet<&'a Id>,
}

impl<'a> Needs<'a> {
    fn of(dependents: impl Iterator<Item = &'a Resolved<'a>>) -> Self {
        let mut needs = Self::default();
        for resolved in dependents {
            let spec = resolved.resource.desired.as_ref();
            needs
                .resources
                .extend(spec.map(Desired::references).unwrap_or_default());
            if let Ok(Desired::Tenant(tenant)) = spec {
                needs.resources.extend(&tenant.shared_groups);
                needs.tenants.insert(resolved.id());
            }
            needs.resources.extend(resolved.tenancy.map(|it| it.id));
            if !resolved.was_applied() {
                needs.changed.insert(resolved.id());
            }
        }
        needs
    }

    fn include(&self, resolved: &Resolved) -> bool {
        let is_implied = match (resolved.id().kind, &resolved.resource.desired) {
            (Kind::WorkloadGroup, _) => resolved
                .tenancy
                .is_some_and(|it| self.tenants.contains(it.id)),
            (Kind::WorkloadPolicy, Ok(Desired::Policy(policy))) => {
                policy.group.iter().any(|it| self.changed.contains(it))
            }
            _ => false,
        };
        is_implied || self.resources.contains(resolved.id())
    }
}
