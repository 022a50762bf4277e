//! Polls the BE pods of one EngineCluster, and reports whether each enforces CPU settings.
//!
//! Each run of a container is probed only until it gives an answer. The EngineCluster's status
//! keeps that answer, so it survives a restart of the operator and a rotation of the pod's log.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tokio::sync::{Notify, watch};

pub use super::cpu_condition::CpuCondition;
use super::cpu_condition::{self, PRIVILEGED, RunningBackend};
use super::selection::Selection;
use super::{probe, with_deadline};
use crate::api::{BackendStatus, Backends, CpuReason::*};
use crate::kubernetes_error::describe;

/// This is short enough to see the first line of a new container's log before it is rotated.
const MAX_INTERVAL: Duration = Duration::from_secs(10);
const CONCURRENT_PROBES: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub condition: CpuCondition,
    /// Sorted by the name of the pod.
    pub backends: Vec<BackendStatus>,
}

pub struct Monitor {
    pub client: Client,
    pub namespace: String,
    /// Whether the namespace is one of `--backend-namespaces`.
    pub listed: bool,
    pub backends: Backends,
}

impl Monitor {
    /// Sends a report whenever it changes, and notifies `wake`, until the receiver is dropped.
    /// `known` is what the EngineCluster's status holds now.
    pub fn spawn(
        self,
        interval: Duration,
        mut known: Vec<BackendStatus>,
        wake: Arc<Notify>,
    ) -> watch::Receiver<Option<Report>> {
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(async move {
            while !sender.is_closed() {
                let report = match self.report(&known).await {
                    Ok(report) => report,
                    Err(error) => Report {
                        condition: CpuCondition::new(Unverified, describe(&*error)),
                        backends: known,
                    },
                };
                known = report.backends.clone();
                let has_changed = sender.borrow().as_ref() != Some(&report);
                if has_changed {
                    sender.send_replace(Some(report));
                    wake.notify_one();
                }
                tokio::time::sleep(interval.min(MAX_INTERVAL)).await;
            }
        });
        receiver
    }

    async fn report(&self, known: &[BackendStatus]) -> Result<Report> {
        if !self.listed {
            return Ok(Report {
                condition: CpuCondition::namespace_not_listed(&self.namespace),
                backends: vec![],
            });
        }
        let selection =
            Selection::new(&self.backends).context("spec.backends.selector is not valid")?;
        let is_privileged = self.is_namespace_privileged().await?;
        let query = ListParams::default()
            .labels_from(&selection.selector)
            .fields("status.phase!=Succeeded,status.phase!=Failed");
        let pods = with_deadline(self.pods().list(&query))
            .await
            .context("cannot list the BE pods")?;

        let statuses: Vec<_> = pods
            .iter()
            .map(|pod| self.pod_status(pod, &selection, is_privileged, known))
            .collect();
        let backends: Vec<_> = futures::stream::iter(statuses)
            .buffered(CONCURRENT_PROBES)
            .collect()
            .await;
        let condition = match CpuCondition::overall(&backends) {
            Some(condition) => condition,
            None if is_privileged => {
                CpuCondition::new(NoPods, format!("no pod matches `{}`", selection.selector))
            }
            None => CpuCondition::namespace_not_privileged(&self.namespace),
        };
        Ok(Report {
            condition,
            backends,
        })
    }

    async fn is_namespace_privileged(&self) -> Result<bool> {
        let namespaces = Api::<Namespace>::all(self.client.clone());
        let namespace = with_deadline(namespaces.get(&self.namespace))
            .await
            .context("cannot read the namespace")?;
        let (label, value) = PRIVILEGED;
        Ok(namespace
            .labels()
            .get(label)
            .is_some_and(|level| level == value))
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    async fn pod_status(
        &self,
        pod: &Pod,
        selection: &Selection,
        is_namespace_privileged: bool,
        known: &[BackendStatus],
    ) -> BackendStatus {
        let mut container_id = None;
        let condition =
            match cpu_condition::find_running_backend(pod, selection, is_namespace_privileged) {
                Ok(backend) => {
                    container_id = Some(backend.id.to_owned());
                    let previous = known
                        .iter()
                        .find(|status| status.container_id == container_id);
                    self.probe(pod, &backend, previous).await
                }
                Err(condition) => condition,
            };
        BackendStatus {
            pod: pod.name_any(),
            enforcing: condition.reason.enforcing(),
            reason: condition.reason,
            message: condition.message,
            container_id,
        }
    }

    /// `previous` is the last status of this same run of the container.
    async fn probe(
        &self,
        pod: &Pod,
        backend: &RunningBackend<'_>,
        previous: Option<&BackendStatus>,
    ) -> CpuCondition {
        if let Some(previous) = previous
            && previous.enforcing.is_some()
        {
            return CpuCondition::new(previous.reason, &previous.message);
        }
        // A BE is reported as not answering only after its log has shown that the cgroup is ready.
        let is_cgroup_ready = previous.is_some_and(|previous| previous.reason == NotAnswering);
        if !is_cgroup_ready {
            let startup = probe::startup(&self.pods(), &pod.name_any(), backend.name).await;
            if let Some(condition) = cpu_condition::from_startup(pod, startup) {
                return condition;
            }
        }
        let path = probe::cgroup_path(backend.http).await;
        let condition = cpu_condition::from_cgroup_path(pod, backend.http, path);
        if condition.reason == Enforcing && probe::knows_only_cgroup_v1(backend.http).await {
            let cgroups = probe::cgroups(&self.pods(), &pod.name_any(), backend.name).await;
            return cpu_condition::of_old_backend(pod, cgroups);
        }
        condition
    }
}
