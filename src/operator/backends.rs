//! Runs the monitor of a cluster's backend pods, and turns its reports into the condition
//! `CpuEnforced`.

use std::{sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use tokio::sync::{Notify, watch};

use super::{cached::CachedResource, context::Context};
use crate::{
    api::{Backends, CPU_ENFORCED, CPU_FIELDS, CpuReason, Status},
    backend::monitor::{CpuCondition, Monitor, Report},
};

#[derive(Default)]
pub struct Enforcement {
    /// What the running monitor was started with.
    started: Option<(Backends, Duration)>,
    /// Dropping it stops the monitor.
    reports: Option<watch::Receiver<Option<Report>>>,
    /// `None` until the first report. Statuses keep what they say meanwhile, so that a restart
    /// writes nothing.
    pub report: Option<Report>,
}

impl Enforcement {
    /// Follows the cluster's spec and takes the latest report. Tells whether the condition has
    /// changed.
    pub fn update(
        &mut self,
        context: &Context,
        cluster: Option<&CachedResource>,
        interval: Duration,
        wake: &Arc<Notify>,
    ) -> bool {
        let Some(cluster) = cluster else {
            *self = Self::default();
            return false;
        };
        let (Some(known), Some(spec)) = (&cluster.engine_cluster, cluster.cluster_spec()) else {
            return false;
        };
        let id = cluster.id();
        let wanted = spec.backends.clone().map(|backends| (backends, interval));
        if wanted != self.started {
            self.started = wanted;
            self.reports = spec.backends.clone().map(|backends| {
                let namespace = id.namespace.to_string();
                let monitor = Monitor {
                    client: context.kubernetes.client.clone(),
                    listed: context.backend_namespaces.contains(&namespace),
                    namespace,
                    backends,
                };
                monitor.spawn(interval, known.backends.clone(), wake.clone())
            });
        }
        let latest = match &self.reports {
            Some(reports) => reports.borrow().clone(),
            None => Some(Report {
                condition: CpuCondition::backends_not_set(&id.name),
                backends: Vec::new(),
            }),
        };
        let before = std::mem::replace(&mut self.report, latest);
        before.as_ref().map(|report| &report.condition) != self.condition()
    }

    pub fn condition(&self) -> Option<&CpuCondition> {
        self.report.as_ref().map(|report| &report.condition)
    }
}

/// Adds the condition to the next status of a group with CPU settings, or of an EngineCluster that
/// names its backends.
pub fn push_cpu_condition(
    next: &mut Status,
    cached: &CachedResource,
    condition: Option<&CpuCondition>,
    now: Timestamp,
) {
    let names_backends = condition.is_none_or(|it| it.reason != CpuReason::BackendsNotSet);
    let mut scheduled = next.overrides.iter().map(|it| it.field.as_str());
    let sets_cpu = cached.sets_cpu || scheduled.any(|field| CPU_FIELDS.contains(&field));
    let has_condition = sets_cpu || (cached.resource.is_cluster() && names_backends);
    if !has_condition {
        return;
    }
    let before = &cached.status;
    let (status, reason, message) = match (condition, before.condition(CPU_ENFORCED)) {
        (Some(condition), _) => (
            condition.status(),
            condition.reason.into(),
            &condition.message,
        ),
        (None, Some(old)) => (old.status.as_str(), old.reason.as_str(), &old.message),
        (None, None) => return,
    };
    next.push(before, CPU_ENFORCED, status, reason, message, now);
}
