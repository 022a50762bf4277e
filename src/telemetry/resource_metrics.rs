//! The metrics about Kubernetes resources. They are computed from the watch cache at each scrape,
//! so the series of a deleted resource disappear with it.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    meters::METERS,
    page::{Labels, Page},
};
use crate::{
    api::{BackendStatus, Kind},
    model::{Id, ManagedItem},
};

/// A summary of the resources that belong to one EngineCluster.
#[derive(Default)]
pub struct ResourceCounts {
    /// By the namespace of the resources, which need not be that of their EngineCluster.
    pub namespaces: BTreeMap<Arc<str>, NamespaceCounts>,
    /// The resource that has claimed each of the engine's groups and rules.
    pub owners: BTreeMap<ManagedItem, Id>,
    pub backends: Vec<BackendStatus>,
}

#[derive(Default)]
pub struct NamespaceCounts {
    /// How many resources have each kind, state and reason.
    pub resources: BTreeMap<(Kind, &'static str, String), u64>,
    /// How many resources are terminating and still have Sluice's finalizer. It has an entry for
    /// each kind of which the namespace has a resource.
    pub blocked_deletions: BTreeMap<Kind, u64>,
    /// Whether each overload policy is refusing big queries.
    pub gates: BTreeMap<Arc<str>, bool>,
    /// How many groups have each status and reason of `CpuEnforced`.
    pub cpu_groups: BTreeMap<(String, String), u64>,
}

pub fn add_resources(page: &mut Page, clusters: &BTreeMap<Id, ResourceCounts>) {
    let mut resources = Vec::new();
    let mut blocked_deletions = Vec::new();
    let mut drift_repairs = Vec::new();
    let mut gates = Vec::new();
    let mut cpu_groups = Vec::new();
    for (cluster, counts) in clusters {
        for (namespace, counts) in &counts.namespaces {
            let owner = Labels::of_cluster(cluster).owned_by(namespace);
            for ((kind, state, reason), count) in &counts.resources {
                let labels = owner.with("kind", &kind.to_string());
                resources.push((labels.with("state", state).with("reason", reason), *count));
            }
            for (kind, count) in &counts.blocked_deletions {
                let labels = owner.with("kind", &kind.to_string());
                // The series exists before the first repair, so that a rate sees that one too.
                let repairs = METERS.drift_repairs(cluster, namespace, *kind);
                drift_repairs.push((labels.clone(), repairs));
                blocked_deletions.push((labels, *count));
            }
            for (policy, is_engaged) in &counts.gates {
                gates.push((owner.with("policy", policy), u64::from(*is_engaged)));
            }
            for ((enforced, reason), count) in &counts.cpu_groups {
                let labels = owner.with("enforced", enforced).with("reason", reason);
                cpu_groups.push((labels, *count));
            }
        }
    }
    page.add(
        "sluice_resources",
        "Resources, by the reason of their Ready condition",
        resources,
    );
    page.add(
        "sluice_blocked_deletions",
        "Terminating resources whose finalizer Sluice cannot remove yet",
        blocked_deletions,
    );
    page.add(
        "sluice_drift_repairs_total",
        "Changes that were made directly in the engine and that Sluice reverted",
        drift_repairs,
    );
    page.add(
        "sluice_gate_engaged",
        "1 while an overload policy refuses big queries",
        gates,
    );
    page.add(
        "sluice_groups_with_cpu_settings",
        "Groups with CPU settings, by their CpuEnforced condition",
        cpu_groups,
    );
}

pub fn add_backends(page: &mut Page, clusters: &BTreeMap<Id, ResourceCounts>) {
    let mut backends = Vec::new();
    for (cluster, counts) in clusters {
        for backend in &counts.backends {
            if let Some(is_enforcing) = backend.enforcing {
                let labels = Labels::of_cluster(cluster)
                    .with("backend", &backend.pod)
                    .with("reason", backend.reason.into());
                backends.push((labels, u64::from(is_enforcing)));
            }
        }
    }
    page.add(
        "sluice_backend_cpu_enforced",
        "1 if the BE pod enforces CPU settings",
        backends,
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::ClusterCounters;

    fn id(kind: Kind, namespace: &str, name: &str) -> Id {
        Id {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    #[test]
    fn resources_of_one_name_in_two_namespaces_have_series_of_their_own() {
        let cluster = id(Kind::EngineCluster, "olap", "dw");
        let mut counts = ResourceCounts::default();
        for (namespace, is_engaged) in [("growth", true), ("sales", false)] {
            let counts = counts.namespaces.entry(namespace.into()).or_default();
            counts.gates.insert("shed".into(), is_engaged);
            counts.blocked_deletions.insert(Kind::WorkloadPolicy, 0);
        }
        let counters = ClusterCounters::new(cluster.clone());
        counters.add_repairs(&id(Kind::WorkloadPolicy, "sales", "shed"), 2);

        let mut page = Page::new().unwrap();
        add_resources(&mut page, &BTreeMap::from([(cluster, counts)]));
        let text = page.into_text();
        let text = text.replace(r#"namespace="olap",cluster="dw","#, "");
        for series in [
            r#"sluice_gate_engaged{owner_namespace="growth",policy="shed"} 1"#,
            r#"sluice_gate_engaged{owner_namespace="sales",policy="shed"} 0"#,
            r#"sluice_drift_repairs_total{owner_namespace="growth",kind="WorkloadPolicy"} 0"#,
            r#"sluice_drift_repairs_total{owner_namespace="sales",kind="WorkloadPolicy"} 2"#,
        ] {
            assert!(text.contains(series), "{series} is not in\n{text}");
        }
    }
}
