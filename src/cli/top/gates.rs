//! Reads the state of a cluster's overload gates from the statuses of their policies.

use std::{collections::BTreeMap, time::Duration};

use anyhow::anyhow;
use kube::{Api, api::ListParams};
use serde::Serialize;

use crate::{
    api::{ENGAGED, Kind, RawResource},
    kubernetes_error::describe,
    model::Sample,
};

const DEADLINE: Duration = Duration::from_secs(2);

/// The gates by the name of their policy.
pub type Gates = BTreeMap<String, Gate>;

#[derive(Serialize)]
pub struct Gate {
    pub engaged: bool,
    pub message: String,
}

pub struct GateReader {
    api: Api<RawResource>,
    cluster: String,
}

impl GateReader {
    pub fn new(client: kube::Client, namespace: &str, cluster: String) -> Self {
        Self {
            api: Api::namespaced_with(client, namespace, &Kind::WorkloadPolicy.resource()),
            cluster,
        }
    }

    /// If the policies cannot be read, there are no gates, and `sample` gets a gap that says why.
    pub async fn read(&self, sample: &mut Sample) -> Gates {
        match self.try_read().await {
            Ok(gates) => gates,
            Err(error) => {
                let cause = describe(&*error);
                sample
                    .gaps
                    .push(format!("cannot read the overload policies: {cause}"));
                Gates::new()
            }
        }
    }

    async fn try_read(&self) -> anyhow::Result<Gates> {
        let policies = tokio::time::timeout(DEADLINE, self.api.list(&ListParams::default()))
            .await
            .map_err(|_| anyhow!("the API server did not answer in time"))??;
        let mut gates = Gates::new();
        for policy in policies {
            if policy.cluster() == self.cluster
                && let Some(name) = &policy.metadata.name
                && let Some(condition) = policy.status.status.condition(ENGAGED)
            {
                let gate = Gate {
                    engaged: condition.status == "True",
                    message: condition.message.clone(),
                };
                gates.insert(name.clone(), gate);
            }
        }
        Ok(gates)
    }
}
