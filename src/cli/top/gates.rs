//! Reads the state of a cluster's overload gates from the statuses of their policies.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::join_all;
use kube::Client;
use serde::Serialize;
use tokio::time::timeout;

use crate::{
    api::{ENGAGED, Kind, RawResource},
    cli::{live, view_client::ViewClient},
    kubernetes_error::describe,
    model::{Gaps, Id, list},
};

const DEADLINE: Duration = Duration::from_secs(2);

/// The gates by the name of their policy, which for a tenant's begins with its namespace.
pub type Gates = BTreeMap<String, Gate>;

#[derive(Serialize)]
pub struct Gate {
    pub engaged: bool,
    pub message: String,
}

pub struct GateReader {
    client: Client,
    cluster: Id,
    /// Whoever has to ask the operator for the samples has no rights in the tenants' namespaces
    /// either, as a rule.
    operator: Option<ViewClient>,
}

impl GateReader {
    pub fn new(client: Client, cluster: Id, operator: Option<ViewClient>) -> Self {
        Self {
            client,
            cluster,
            operator,
        }
    }

    /// The policies that cannot be read have no gates, and `gaps` is told why.
    pub async fn read(&self, gaps: &mut Gaps) -> Gates {
        let own = &*self.cluster.namespace;
        let mut namespaces = BTreeSet::new();
        match self.list(own, Kind::EngineTenant).await {
            Ok(tenants) => namespaces = live::lent_namespaces(&tenants),
            Err(cause) => gaps.add_unread("the tenants", cause),
        }

        let mut policies = Vec::new();
        if let Some(operator) = &self.operator
            && !namespaces.is_empty()
        {
            namespaces.clear();
            match operator.guest_policies().await {
                Ok(guests) => policies = guests,
                Err(error) => gaps.add_unread("the tenants' policies", describe(&*error)),
            }
        }
        namespaces.insert(own.to_owned());
        policies.extend(self.policies_in(&namespaces, gaps).await);
        policies.iter().filter_map(|it| self.gate_of(it)).collect()
    }

    async fn policies_in(
        &self,
        namespaces: &BTreeSet<String>,
        gaps: &mut Gaps,
    ) -> Vec<RawResource> {
        let lists = namespaces
            .iter()
            .map(|it| self.list(it, Kind::WorkloadPolicy));
        let mut policies = Vec::new();
        let mut unread = Vec::new();
        let mut first_cause = None;
        for (namespace, listed) in namespaces.iter().zip(join_all(lists).await) {
            match listed {
                Ok(listed) => policies.extend(listed),
                Err(cause) => {
                    unread.push(namespace);
                    first_cause.get_or_insert(cause);
                }
            }
        }
        if let Some(cause) = first_cause {
            gaps.add_unread(&format!("the overload policies in {}", list(unread)), cause);
        }
        policies
    }

    /// The cluster's resources of one kind in one namespace.
    async fn list(&self, namespace: &str, kind: Kind) -> Result<Vec<RawResource>, String> {
        let api = live::api(&self.client, Some(namespace), kind);
        let mut resources = match timeout(DEADLINE, api.list(&Default::default())).await {
            Ok(Ok(list)) => list.items,
            Ok(Err(error)) => return Err(describe(&error)),
            Err(_) => return Err("the API server did not answer in time".into()),
        };
        resources.retain(|raw| Id::cluster_of(raw) == self.cluster);
        Ok(resources)
    }

    fn gate_of(&self, policy: &RawResource) -> Option<(String, Gate)> {
        let condition = policy.status.status.condition(ENGAGED)?;
        let gate = Gate {
            engaged: condition.status == "True",
            message: condition.message.clone(),
        };
        Some((Id::of(policy).name_seen_from(&self.cluster), gate))
    }
}
