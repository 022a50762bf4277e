//! The EngineCluster's own status and finalizer.

use serde_json::json;

use super::{cached::CachedResource, kubernetes::Failure, status::StatusWriter, store::Store};
use crate::{
    api::{BackendStatus, ClusterFacts, ClusterStatus, Reason},
    model::{Problem, list},
    plan::Outcome,
};

/// What there is to say of an EngineCluster. Of its problems, the first counts.
pub struct ClusterReport<'a> {
    pub offline: Option<&'a Problem>,
    /// Of the cluster's own settings.
    pub outcome: Outcome,
    pub warning: Option<&'a Problem>,
    /// `None` keeps what the status says.
    pub facts: Option<&'a ClusterFacts>,
    /// `None` keeps what the status says.
    pub backends: Option<&'a Vec<BackendStatus>>,
}

impl ClusterReport<'_> {
    pub async fn write(
        mut self,
        cluster: &CachedResource,
        store: &Store,
        writer: StatusWriter<'_>,
    ) -> Result<(), Failure> {
        let Some(known) = &cluster.engine_cluster else {
            return Ok(());
        };
        let mut in_use = None;
        if cluster.is_terminating() {
            let kinds = store.dependent_kinds(cluster.id());
            if !kinds.is_empty() {
                // With names, each of a thousand deletions would rewrite this status.
                in_use = Some(Reason::InUse.because(format!(
                    "resources of kind {} still name this cluster; delete them (kubectl get sluice)",
                    list(&kinds)
                )));
            } else if cluster.resource.claims.is_empty() {
                return writer
                    .kubernetes
                    .set_finalizer(cluster, false)
                    .await
                    .map(drop);
            }
        }
        let own = self.outcome.problem.take();
        let problems = [self.offline.cloned(), in_use, own, self.warning.cloned()];
        self.outcome.problem = problems.into_iter().flatten().next();

        let old = ClusterStatus {
            status: cluster.status.clone(),
            facts: known.facts.clone(),
            backends: known.backends.clone(),
        };
        let new = ClusterStatus {
            status: writer.status(cluster, &self.outcome),
            facts: self.facts.unwrap_or(&known.facts).clone(),
            backends: self.backends.unwrap_or(&known.backends).clone(),
        };
        if new == old {
            return Ok(());
        }
        writer
            .kubernetes
            .set_status(cluster, json!(old), json!(new))
            .await?;
        if let Some(problem) = &self.outcome.problem {
            writer.warn_once(cluster, problem).await;
        }
        Ok(())
    }
}
