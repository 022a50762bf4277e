//! Stands in for the EngineTenants of a cluster when the files have none, so that a team can check
//! its own folder for everything but its quota.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::{
    api::{Kind, Spec},
    cli::{finding::Finding, validation::Declared},
    model::{Clause, Desired, Grantee, Id, Identity, Quota, Resource, Tenant, Warning},
};

/// Returns one EngineTenant for each namespace of guests, which lends all that they name.
/// `resources` has one entry for each of `declared`, in the same order.
pub fn assume(
    declared: &[&Declared],
    resources: &[Resource],
    findings: &mut Vec<Finding>,
) -> Vec<Resource> {
    if resources.iter().any(|it| it.id.kind == Kind::EngineTenant) {
        return Vec::new();
    }
    let mut by_namespace = BTreeMap::<&str, (&Declared, Vec<&Resource>)>::new();
    for (declared, resource) in declared.iter().zip(resources).filter(|it| it.1.is_guest()) {
        let entry = by_namespace.entry(&resource.id.namespace);
        entry.or_insert((declared, Vec::new())).1.push(resource);
    }
    let mut tenants = Vec::new();
    for (number, (namespace, (first, guests))) in by_namespace.into_iter().enumerate() {
        let cluster = first.cluster_id();
        let message = format!(
            "the files have no EngineTenant, so what namespace {namespace} may use is not checked; \
             add the output of `kubectl get enginetenant NAME -n {} -o yaml`",
            cluster.namespace
        );
        let warning = Finding::warning(message).with_code(Warning::NotInFiles);
        findings.push(first.locate_at(warning, "clusterRef"));
        let id = cluster.sibling(Kind::EngineTenant, &format!("tenant{number}"));
        if let Some(tenant) = lending_everything(&id, &cluster, namespace, &guests) {
            tenants.push(Resource::declared(
                id,
                Identity::Tenant,
                Desired::Tenant(tenant),
            ));
        }
    }
    tenants
}

fn lending_everything(
    id: &Id,
    cluster: &Id,
    namespace: &str,
    guests: &[&Resource],
) -> Option<Box<Tenant>> {
    let (mut users, mut roles) = (BTreeSet::<&str>::new(), BTreeSet::<&str>::new());
    let mut shared_groups = Vec::new();
    for desired in guests.iter().flat_map(|guest| &guest.desired) {
        if let Desired::Routing(routing) = desired {
            users.extend(routing.user().map(|user| &**user));
            if let Some(Grantee::Role(role)) = &routing.account {
                roles.insert(role);
            }
        }
        if let Desired::Policy(policy) = desired {
            for clause in policy.clauses.iter() {
                if let Clause::User(user) = clause {
                    users.insert(user);
                }
            }
        }
        let references = desired.references().into_iter();
        let owners = references.filter(|it| it.namespace == cluster.namespace);
        shared_groups.extend(owners.map(|group| json!({"name": group.name})));
    }
    let spec = json!({
        "clusterRef": {"name": cluster.name},
        "namespaces": [namespace],
        "users": users,
        "roles": roles,
        "sharedGroupRefs": shared_groups,
        "allowShortQuery": true,
    });
    let spec = Spec::Tenant(serde_json::from_value(spec).ok()?);
    let Ok(Desired::Tenant(mut tenant)) = Desired::new(id, &spec) else {
        return None;
    };
    tenant.quota = Quota::default();
    tenant.compute_groups = None;
    Some(tenant)
}
