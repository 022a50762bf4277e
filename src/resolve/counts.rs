//! Holds the tenants to their quotas on the number of resources. A pass counts only for the tenants
//! that it has to, so that one team's edit costs no more if there are many others.

use foldhash::{HashMap, HashSet};

use super::{Resolution, Resolved, Tenancy};
use crate::{
    api::{Kind, Reason},
    model::{COUNTED_KINDS, Identity, Problem},
};

/// How many resources of each kind some tenants have, by the position of the EngineTenant.
type Counts = HashMap<(usize, Kind), usize>;

#[derive(Default)]
struct Census {
    counts: Counts,
    /// The resources beyond a quota, by position.
    excess: Vec<(usize, Problem)>,
}

impl Resolution<'_> {
    /// Counts for the EngineTenants at these positions.
    pub fn tenant_counts(&self, tenants: &HashSet<usize>) -> Counts {
        take_census(&self.resources, tenants).counts
    }
}

/// A resource that holds something is never refused, so a lower quota evicts nothing.
pub(super) fn refuse_excess(resources: &mut [Resolved]) {
    let new = resources.iter().filter(|it| is_counted(it) && is_new(it));
    let growing = new.filter_map(|it| Some(it.tenancy?.position)).collect();
    for (position, problem) in take_census(resources, &growing).excess {
        resources[position].forbidden = Some(Box::new(problem)).into();
    }
}

fn is_new(resolved: &Resolved) -> bool {
    resolved.resource.claims.is_empty()
}

/// Whether it is a tenant's resource that holds something or asks to, and is not a routing.
fn is_counted(resolved: &Resolved) -> bool {
    let is_candidate = || resolved.forbidden().is_none() && !resolved.resource.is_terminating();
    resolved.tenancy.is_some()
        && resolved.id().kind != Kind::AccountRouting
        && (!is_new(resolved) || is_candidate())
}

fn take_census(resources: &[Resolved], tenants: &HashSet<usize>) -> Census {
    let mut census = Census::default();
    if tenants.is_empty() {
        return census;
    }
    let mut counted = Vec::new();
    for (position, resolved) in resources.iter().enumerate() {
        if let Some(tenancy) = resolved.tenancy
            && tenants.contains(&tenancy.position)
            && is_counted(resolved)
        {
            counted.push((is_new(resolved), resolved.resource, position, tenancy));
        }
    }
    counted.sort_by_key(|(is_new, resource, position, _)| (*is_new, resource.created, *position));

    let mut seen = HashSet::<(usize, &Identity)>::default();
    for (is_new, resource, position, tenancy) in counted {
        let (kind, object) = (resource.id.kind, (tenancy.position, &resource.identity));
        // During a rename, two resources stand for one object.
        if kind.has_engine_name() && seen.contains(&object) {
            continue;
        }
        let count = census.counts.entry((tenancy.position, kind)).or_default();
        match tenancy.tenant.quota.counts.get(&kind) {
            Some(limit) if is_new && *count >= *limit => {
                let problem = too_many(&tenancy, kind, *limit);
                census.excess.push((position, problem));
            }
            _ => {
                *count += 1;
                seen.insert(object);
            }
        }
    }
    census
}

fn too_many(tenancy: &Tenancy, kind: Kind, limit: usize) -> Problem {
    let mut kinds = COUNTED_KINDS.iter();
    let field = kinds
        .find(|(known, _)| *known == kind)
        .map_or("", |it| it.1);
    Reason::QuotaExceeded.because(format!(
        "the quota for {field} is {limit}, and it is used up; delete another {kind}, or {}",
        tenancy.ask_to(&format!("raise spec.quota.{field}"))
    ))
}
