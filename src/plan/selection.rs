//! Which resources a plan looks at. A large cluster has thousands, and most plans need only a few.
//!
//! A group, rule, policy or EngineTenant is *idle* if it has been applied as it is now. With
//! [`Objects::Needed`], an idle resource is planned only if a planned one needs it.

use std::collections::BTreeSet;

use super::ownership::Ownership;
use crate::{
    api::Kind,
    model::{Desired, Id, ManagedItem, Objects, Scope, Tenant},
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

        let (mut positions, mut needs) = (Vec::new(), Needs::default());
        loop {
            let known = needs.count();
            for (position, resolved) in added {
                positions.push(position);
                needs.add(position, resolved);
            }
            if needs.count() == known {
                break;
            }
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

/// Whether a resource is about to change how much of its tenant's quota is used.
fn changes_usage(resolved: &Resolved) -> bool {
    let comes_or_goes = resolved.resource.claims.is_empty() || resolved.resource.is_terminating();
    match resolved.id().kind {
        Kind::AccountRouting => false,
        Kind::WorkloadGroup => !resolved.was_applied(),
        _ => comes_or_goes && !resolved.was_applied(),
    }
}

/// What has to be planned together with some resources.
#[derive(Default)]
struct Needs<'a> {
    resources: BTreeSet<&'a Id>,
    /// The tenants whose groups are all needed, by the position of the EngineTenant. Those groups
    /// decide what a tenant's other resources may name, and how much of its quota is left.
    groups_of: BTreeSet<usize>,
    /// The groups that have changed. A policy has to follow its group to other compute groups.
    changed_groups: BTreeSet<&'a Id>,
}

impl<'a> Needs<'a> {
    /// Adds what the resource at a position needs.
    fn add(&mut self, position: usize, resolved: &'a Resolved<'a>) {
        let (kind, spec) = (resolved.id().kind, resolved.resource.desired.as_ref());
        let references = spec.map(Desired::references).unwrap_or_default();
        self.resources.extend(references);
        if kind == Kind::WorkloadGroup && !resolved.was_applied() {
            self.changed_groups.insert(resolved.id());
        }
        if let Ok(Desired::Tenant(tenant)) = spec {
            self.add_groups(position, tenant);
        }
        let Some(tenancy) = resolved.tenancy else {
            return;
        };
        if changes_usage(resolved) {
            self.resources.insert(tenancy.id);
        }
        if kind != Kind::SqlBlockRule {
            self.add_groups(tenancy.position, tenancy.tenant);
        }
    }

    /// Adds the groups that a tenant owns or may refer to.
    fn add_groups(&mut self, position: usize, tenant: &'a Tenant) {
        self.groups_of.insert(position);
        self.resources.extend(&tenant.shared_groups);
    }

    fn count(&self) -> usize {
        self.resources.len() + self.groups_of.len() + self.changed_groups.len()
    }

    fn include(&self, resolved: &Resolved) -> bool {
        let is_implied = match (resolved.id().kind, &resolved.resource.desired) {
            (Kind::WorkloadGroup, _) => resolved
                .tenancy
                .is_some_and(|it| self.groups_of.contains(&it.position)),
            (Kind::WorkloadPolicy, Ok(Desired::Policy(policy))) => {
                let group = policy.group.as_ref();
                group.is_some_and(|it| self.changed_groups.contains(it))
            }
            _ => false,
        };
        is_implied || self.resources.contains(resolved.id())
    }
}
