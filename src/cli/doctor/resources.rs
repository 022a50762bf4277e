//! Compares a cluster's resources with its engine: which have less effect than they ask for, and
//! what the engine holds that none of them declares.

use std::collections::{BTreeMap, BTreeSet};

use super::report::Finding;
use crate::{
    api::{CPU_ENFORCED, EngineCluster, Grants, Kind, RawResource},
    converge::Forecast,
    model::{Grantee, INERT, Id, Login, ManagedItem, Privileges, Snapshot, Warning, list},
};

/// A resource that holds each item, or would once the operator has done its work.
pub type Owners<'a> = BTreeMap<ManagedItem, &'a Id>;

pub fn owners(forecast: &Forecast) -> Owners<'_> {
    let mut owners = Owners::new();
    for resource in &forecast.resources {
        if let Some(claim) = resource.claims.on(&forecast.world.engine) {
            owners.extend(claim.items().map(|item| (item, &resource.id)));
        }
    }
    owners
}

fn about(id: &Id, cluster: &Id, code: &'static str, message: &str) -> Finding {
    Finding {
        code,
        message: message.into(),
        subject: format!("{} {}", id.kind, id.name_seen_from(cluster)),
        resource: Some(id.clone()),
    }
}

/// The verdicts are worked out anew, so they need no operator. Only what the backend pods enforce
/// comes from the statuses.
pub fn not_in_effect(
    cluster: &Id,
    live: &BTreeMap<Id, RawResource>,
    forecast: &Forecast,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (resource, outcome) in forecast.resources.iter().zip(&forecast.outcomes) {
        let id = &resource.id;
        if let Some(problem) = &outcome.problem {
            findings.push(about(
                id,
                cluster,
                problem.reason.as_str(),
                &problem.message,
            ));
        }
        for defeat in &outcome.partial_defeats {
            findings.push(about(id, cluster, Warning::PartlyInEffect.into(), defeat));
        }
        if id.kind == Kind::WorkloadGroup
            && let Some(cpu) = live[id].status.status.condition(CPU_ENFORCED)
            && cpu.status != "True"
        {
            findings.push(about(
                id,
                cluster,
                Warning::CpuNotEnforced.into(),
                &cpu.message,
            ));
        }
    }
    findings
}

pub fn not_applied(cluster: &Id, forecast: &Forecast) -> Vec<Finding> {
    let message = "the engine differs from the spec; if that lasts, check that the operator is \
        running, and that neither a pause nor Observe mode holds it back";
    let behind: BTreeSet<usize> = forecast.steps.iter().map(|step| step.owner).collect();
    let ids = behind.into_iter().map(|at| &forecast.resources[at].id);
    ids.map(|id| about(id, cluster, Warning::NotApplied.into(), message))
        .collect()
}

pub fn undeclared(cluster: &EngineCluster, snapshot: &Snapshot, owners: &Owners) -> Vec<Finding> {
    const ADOPT: &str = "no resource declares it; adopt it with the help of sluice import";
    let manages_grants = cluster.spec.grants != Grants::External;
    let is_built_in = |item| snapshot.dialect.is_built_in(item);
    let mut exposures = Vec::new();
    for (item, settings) in &snapshot.items {
        let (warning, removal) = match item {
            _ if owners.contains_key(item) => continue,
            ManagedItem::Group { .. } if !is_built_in(item) => (Warning::UndeclaredGroup, "drop"),
            ManagedItem::Classifier { .. } if !settings.is(INERT) => {
                (Warning::UndeclaredGrant, "drop")
            }
            // Everyone may use a built-in group anyway.
            ManagedItem::Grant { group, .. }
                if manages_grants && !snapshot.copies(group).any(is_built_in) =>
            {
                (Warning::UndeclaredGrant, "revoke")
            }
            _ => continue,
        };
        exposures.push(warning.about(item, format!("{ADOPT}, or {removal} it")));
    }
    if manages_grants {
        for (grantee, privileges) in all_privileges(snapshot) {
            if let Some(groups) = wildcard_groups(privileges) {
                let message = format!(
                    "a grant with a wildcard lets a session choose {groups}; revoke it, and list \
                     the groups in a routing's groupRefs"
                );
                exposures.push(Warning::UndeclaredGrant.about(grantee, message));
            }
        }
    }
    exposures.into_iter().map(Finding::from).collect()
}

fn all_privileges(snapshot: &Snapshot) -> Vec<(Grantee, &Privileges)> {
    let mut all = Vec::new();
    for (name, role) in &snapshot.accounts.roles {
        all.push((Grantee::Role(name.clone()), &role.privileges));
    }
    for (user, account) in &snapshot.accounts.users {
        for (host, privileges) in &account.hosts {
            let (user, host) = (user.clone(), host.clone());
            all.push((Grantee::Login(Login { user, host }), privileges));
        }
    }
    all
}

/// An administrator may use every group without any grant.
fn wildcard_groups(privileges: &Privileges) -> Option<String> {
    if privileges.administrator {
        return None;
    }
    if privileges.every_group {
        return Some("any group".into());
    }
    if privileges.group_patterns.is_empty() {
        return None;
    }
    Some(format!(
        "any group like {}",
        list(&privileges.group_patterns)
    ))
}
