//! What `sluice check` assumes about an engine that it cannot ask.

use std::collections::BTreeSet;

use crate::{
    api::{Grants, Product},
    model::{Accounts, Desired, Fields, Grantee, Name, Policy, Privileges, Routing, Unit, Value},
};

/// What is taken to be true of an engine that cannot be asked.
#[derive(Default)]
pub struct Premises {
    /// The account that Sluice logs in with.
    pub own_user: String,
    pub product: Option<Product>,
    pub grants: Grants,
    /// The cluster-wide settings that the EngineCluster asks for, which are taken to be in force.
    pub settings: Fields,
    /// Each of these compute groups or warehouses has a live backend, as has the default one.
    pub compute_groups: BTreeSet<Name>,
    pub accounts: Accounts,
    /// These are taken to be in force, so that a dry run shows what they override.
    pub policies: Vec<Policy>,
}

impl Premises {
    /// Assumes that whatever a spec names exists.
    pub fn suppose(&mut self, desired: &Desired) {
        match desired {
            Desired::Cluster(settings) => self.settings.clone_from(settings),
            Desired::Group(group) => {
                self.compute_groups
                    .extend(group.compute_groups.iter().cloned());
                self.suppose_places(&group.fields);
            }
            Desired::Routing(routing) => self.suppose_routing(routing),
            Desired::Policy(policy) => self.policies.push(policy.clone()),
            Desired::Tenant(_) | Desired::Rule(_) | Desired::Schedule(_) => {}
        }
    }

    /// Each list of names among a spec's fields is one of compute groups or of warehouses.
    fn suppose_places(&mut self, fields: &Fields) {
        for json in fields.values() {
            if let Ok(Value::Names(places)) = Unit::Names.parse(json) {
                self.compute_groups.extend(places.iter().cloned());
            }
        }
    }

    fn suppose_routing(&mut self, routing: &Routing) {
        self.suppose_places(&routing.fields);
        let default_place = routing.fields.get("defaultComputeGroup");
        let default_place = default_place.and_then(|name| name.as_str()?.parse::<Name>().ok());
        self.compute_groups.extend(default_place);
        match &routing.account {
            None => {}
            Some(Grantee::Role(role)) => {
                self.accounts.roles.entry(role.clone()).or_default();
            }
            Some(Grantee::Login(login)) => {
                let account = self.accounts.users.entry(login.user.clone()).or_default();
                if !account.hosts.iter().any(|(host, _)| *host == login.host) {
                    account
                        .hosts
                        .push((login.host.clone(), Privileges::default()));
                }
            }
        }
    }
}
