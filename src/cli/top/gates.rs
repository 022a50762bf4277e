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
    cli::live,
    kubernetes_error::describe,
    model::{Id, Sample, list},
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
}

impl GateReader {
    pub fn new(client: Client, cluster: Id) -> Self {
        Self { client, cluster }
    }

    /// The policies that cannot be read have no gates, and `sample` gets a gap that says why.
    pub async fn read(&self, sample: &mut Sample) -> Gates {
        let own = &*self.cluster.namespace;
        let mut namespaces = BTreeSet::from([own.to_owned()]);
        match self.list(own, Kind::EngineTenant).await {
            Ok(tenants) => namespaces.extend(live::lent_namespaces(&tenants)),
            Err(cause) => sample
                .gaps
                .push(format!("cannot read the tenants: {cause}")),
        }

        let lists = namespaces
            .iter()
            .map(|it| self.list(it, Kind::WorkloadPolicy));
        let mut gates = Gates::new();
        let mut unread = Vec::new();
        let mut first_cause = None;
        for (namespace, policies) in namespaces.iter().zip(join_all(lists).await) {
            match policies {
                Ok(policies) => gates.extend(policies.iter().filter_map(|it| self.gate_of(it))),
                Err(cause) => {
                    unread.push(namespace);
                    first_cause.get_or_insert(cause);
                }
            }
        }
        if let Some(cause) = first_cause {
            let unread = list(unread);
            let gap = format!("cannot read the overload policies in {unread}: {cause}");
            sample.gaps.push(gap);
        }
        gates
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
