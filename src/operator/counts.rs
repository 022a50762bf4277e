//! Counts resources for the metrics. It runs at a scrape, so that a pass pays nothing for it.

use std::collections::BTreeMap;

use super::{cached::CachedResource, store::Store};
use crate::{
    api::{CPU_ENFORCED, ENGAGED, Kind, READY},
    model::Id,
    telemetry::{Inventory, ResourceCounts},
};

impl Inventory for Store {
    fn resource_counts(&self) -> BTreeMap<Id, ResourceCounts> {
        let mut clusters = BTreeMap::new();
        for cached in self.all_resources() {
            count(&cached, clusters.entry(cached.cluster.clone()).or_default());
        }
        clusters
    }
}

fn count(cached: &CachedResource, counts: &mut ResourceCounts) {
    let (id, status) = (cached.id(), &cached.status);
    let state = match status.condition("Stalled") {
        Some(_) => "Stalled",
        None if status.is_ready() => READY,
        None => "Reconciling",
    };
    let reason = status.condition(READY).map(|ready| ready.reason.clone());
    let key = (id.kind, state, reason.unwrap_or_default());
    let own = counts.namespaces.entry(id.namespace.clone()).or_default();
    *own.resources.entry(key).or_default() += 1;
    *own.blocked_deletions.entry(id.kind).or_default() += u64::from(cached.is_terminating());
    if let Some(gate) = status.condition(ENGAGED) {
        own.gates.insert(id.name.clone(), gate.status == "True");
    }
    if id.kind == Kind::WorkloadGroup
        && let Some(cpu) = status.condition(CPU_ENFORCED)
    {
        let key = (cpu.status.clone(), cpu.reason.clone());
        *own.cpu_groups.entry(key).or_default() += 1;
    }
    if let Some(cluster) = &cached.engine_cluster {
        counts.backends.extend(cluster.backends.iter().cloned());
    }
    if matches!(id.kind, Kind::WorkloadGroup | Kind::SqlBlockRule) {
        for item in cached.resource.claims.iter().flat_map(|it| it.items()) {
            counts.owners.insert(item, id.clone());
        }
    }
}
