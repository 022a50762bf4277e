//! Finds the tenant of each *guest*, which is a resource outside its cluster's namespace, and
//! refuses the guests that their tenants do not allow.
//!
//! This judges specs alone. The planner then judges each item that a guest wants or holds, because
//! only it knows what the engine has.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::{Bystanders, Resolved, permission};
use crate::{
    api::Reason,
    model::{Desired, Id, Name, Problem, Resource, Tenant},
};

/// The EngineTenant that a guest falls under.
#[derive(Clone, Copy)]
pub struct Tenancy<'a> {
    /// The position of the EngineTenant in the resolution.
    pub position: usize,
    pub id: &'a Id,
    pub tenant: &'a Tenant,
    /// Whether the tenant lists the guest's namespace. If not, it used to, and the guest has to
    /// give back all that it holds.
    pub is_listed: bool,
}

/// The EngineTenants that are in force.
#[derive(Default)]
pub(super) struct Tenancies<'a> {
    admitted: Vec<Tenancy<'a>>,
    by_namespace: HashMap<&'a str, Tenancy<'a>>,
}

impl<'a> Tenancies<'a> {
    pub fn admit(resources: &mut [Resolved<'a>]) -> Self {
        let admitted = admit_tenants(resources);
        let mut by_namespace = HashMap::default();
        for tenancy in &admitted {
            by_namespace.extend(tenancy.tenant.namespaces.iter().map(|it| (&**it, *tenancy)));
        }
        Self {
            admitted,
            by_namespace,
        }
    }

    /// The tenant that lists a guest's namespace, or else the one under which it holds something.
    pub fn of(&self, resource: &Resource) -> Option<Tenancy<'a>> {
        let guest = resource.guest.as_ref()?;
        if let Some(present) = self.by_namespace.get(&*resource.id.namespace) {
            return Some(*present);
        }
        let name = guest.tenant.as_deref()?;
        let former = self.admitted.iter().find(|it| *it.id.name == *name)?;
        Some(Tenancy {
            is_listed: false,
            ..*former
        })
    }

    /// Gives each guest its tenant.
    pub fn apply(&self, resources: &mut [Resolved<'a>], bystanders: &dyn Bystanders) {
        for resolved in resources.iter_mut() {
            resolved.tenancy = self.of(resolved.resource);
        }
        self.keep_while_in_use(resources, bystanders);
    }

    /// A terminating EngineTenant stays in force until its namespaces have no resource left.
    fn keep_while_in_use(&self, resources: &mut [Resolved], bystanders: &dyn Bystanders) {
        let mut terminating = self.admitted.clone();
        terminating.retain(|it| resources[it.position].resource.is_terminating());
        if terminating.is_empty() {
            return;
        }
        let all = resources.iter().map(|resolved| resolved.resource);
        let all = all.chain(bystanders.list());
        let in_use: HashSet<usize> = all.filter_map(|it| Some(self.of(it)?.position)).collect();
        for tenancy in terminating
            .iter()
            .filter(|it| in_use.contains(&it.position))
        {
            resources[tenancy.position].refuse(Reason::InUse.because(
                "the tenant still has resources; have them deleted, or set spec.namespaces to [] \
                 to undo them in the engine",
            ));
        }
    }
}

/// The message is the same whether or not the cluster exists, so that it gives nothing away.
fn no_tenant(resource: &Resource, cluster: &Id) -> Problem {
    let message = format!(
        "namespace {} may not use {cluster} of namespace {}; ask whoever manages that namespace \
         for a Ready EngineTenant that has {} in spec.namespaces",
        resource.id.namespace, cluster.namespace, resource.id.namespace
    );
    Reason::NotPermitted.because(message).at("clusterRef")
}

/// The EngineTenants that are in force. Of two that overlap, the one that was just created or
/// edited is refused, so that a mistake in it takes nothing from the other.
fn admit_tenants<'a>(resources: &mut [Resolved<'a>]) -> Vec<Tenancy<'a>> {
    let mut candidates = Vec::new();
    for (position, resolved) in resources.iter().enumerate() {
        let resource = resolved.resource;
        if let Ok(Desired::Tenant(tenant)) = &resource.desired {
            let is_new = resource.applied_generation != Some(resource.generation);
            let tenancy = Tenancy {
                position,
                id: &resource.id,
                tenant,
                is_listed: true,
            };
            candidates.push(((is_new, resource.created, &resource.id), tenancy));
        }
    }
    candidates.sort_by_key(|(seniority, _)| *seniority);

    let candidates: Vec<Tenancy> = candidates.into_iter().map(|(_, it)| it).collect();

    let mut is_admitted = vec![false; candidates.len()];
    let mut admitted = Vec::new();
    for (at, seniors) in seniors_that_may_overlap(&candidates).iter().enumerate() {
        let tenancy = candidates[at];
        let conflict = |other: &Tenancy| {
            let (field, what) = tenancy.tenant.overlap(other.tenant)?;
            let message = format!("{} has {what}; change one of the two", other.id);
            Some(Reason::Conflict.because(message).at(field))
        };
        let rivals = seniors.iter().filter(|senior| is_admitted[**senior]);
        match rivals.map(|rival| &candidates[*rival]).find_map(conflict) {
            Some(problem) => resources[tenancy.position].refuse(problem),
            None => {
                is_admitted[at] = true;
                admitted.push(tenancy);
            }
        }
    }
    admitted
}

/// For each tenant, the indices of the earlier ones with which it is worth comparing. Each pass needs
/// this, so it must not take a time that grows with the number of pairs.
fn seniors_that_may_overlap(tenants: &[Tenancy]) -> Vec<BTreeSet<usize>> {
    let mut stems = Vec::new();
    for (at, tenancy) in tenants.iter().enumerate() {
        stems.extend(tenancy.tenant.stems.iter().map(|stem| (stem.as_str(), at)));
    }
    stems.sort_unstable();
    let mut seniors = vec![BTreeSet::new(); tenants.len()];
    for (index, (stem, one)) in stems.iter().enumerate() {
        let later = stems[index + 1..].iter();
        let longer = later.take_while(|(longer, _)| longer.starts_with(stem));
        for (_, other) in longer.filter(|(_, other)| other != one) {
            seniors[*one.max(other)].insert(*one.min(other));
        }
    }
    seniors
}

impl Resolved<'_> {
    /// Why a guest may not have what it asks for. It is worked out on first use, since a pass looks
    /// at only a few of the thousands of routings.
    pub fn forbidden(&self) -> Option<&Problem> {
        let guest = self.resource.guest.as_ref()?;
        let forbidden = self.forbidden.get_or_init(|| {
            let permitted = match self.tenancy {
                Some(tenancy) if tenancy.is_listed => permission::check(self.resource, &tenancy),
                _ => Err(no_tenant(self.resource, &guest.cluster)),
            };
            permitted.err().map(Box::new)
        });
        forbidden.as_deref()
    }

    /// The name that a tenant's group, rule or policy has in the engine.
    pub fn prefixed_name(&self) -> Option<String> {
        let tenant = self.tenancy?.tenant;
        if let Ok(effective) = self.desired() {
            return effective.name().map(Name::to_string);
        }
        let name = self.resource.desired.as_ref().ok()?.name()?;
        Some(tenant.engine_name(name).ok()?.to_string())
    }

    /// What another resource's status calls this one. No tenant learns another's names.
    pub fn name_for(&self, reader: &Resolved) -> String {
        let id = self.id();
        if id.namespace == reader.id().namespace {
            return id.to_string();
        }
        if self.resource.is_guest() && reader.resource.is_guest() && !self.has_same_tenant(reader) {
            return "a resource of another tenant".into();
        }
        format!("{id} in namespace {}", id.namespace)
    }
}

impl Tenancy<'_> {
    /// The end of a message, which says whom to ask for what.
    pub fn ask_to(&self, change: &str) -> String {
        format!(
            "ask the owner of {} in namespace {} to {change}",
            self.id, self.id.namespace
        )
    }
}
