//! The EngineCluster's own status and finalizer.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::{cluster::Task, entry::Entry, kubernetes::Failure, publish::warn_once};
use crate::{
    api::{ClusterStatus, Reason},
    model::list,
};

impl Task {
    pub(super) async fn report(&mut self, cluster: &Entry) {
        if let Err(Failure::Api(error)) = self.try_report(cluster).await {
            tracing::warn!(error, "cannot write the EngineCluster");
            self.look_soon();
        }
    }

    async fn try_report(&mut self, cluster: &Entry) -> Result<(), Failure> {
        let kubernetes = &self.context.kubernetes;
        let mut problem = self.offline.as_ref().map(|(problem, _)| problem).or(self.link.warning.as_ref()).cloned();
        if cluster.is_terminating() {
            let kinds = self.context.store.dependent_kinds(&self.id);
            if kinds.is_empty() {
                return kubernetes.set_finalizer(cluster, false).await.map(drop);
            }
            // Kinds rather than names, or each of a thousand deletions would rewrite this status.
            let waiting =
                format!("resources of kind {} still name this cluster; delete them (kubectl get sluice)", list(kinds));
            problem =
                self.offline.as_ref().map(|(problem, _)| problem.clone()).or(Some(Reason::InUse.because(waiting)));
        }
        let Some(known) = &cluster.engine_cluster else { return Ok(()) };
        let (reason, message) =
            problem.as_ref().map_or((Reason::Applied, ""), |problem| (problem.reason, &problem.message));
        let old = ClusterStatus { status: cluster.status.clone(), facts: known.facts.clone() };
        let new = ClusterStatus {
            status: old.status.next(cluster.generation, reason, message, Timestamp::now()),
            facts: self.facts.clone().unwrap_or_else(|| known.facts.clone()),
        };
        if new != old {
            kubernetes.set_status(cluster, json!(old), json!(new)).await?;
            if let Some(problem) = &problem {
                warn_once(kubernetes, cluster, problem).await;
            }
        }
        Ok(())
    }
}
