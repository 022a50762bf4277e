//! Lays the resources in the files over the live ones, as applying the files would.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::{
    api::{EngineCluster, EngineClusterSpec, READY, RawResource, Spec},
    cli::{
        finding::Finding,
        live,
        validation::{Declared, schema},
    },
    model::{Id, Problem, Resource},
};

/// A resource that is in the files, in Kubernetes, or in both.
pub struct Overlay<'a> {
    pub id: &'a Id,
    pub declared: Option<&'a Declared>,
    pub live: Option<&'a RawResource>,
    pub is_pruned: bool,
}

/// Returns all the resources of one cluster, sorted by their ids.
pub fn overlay<'a>(
    cluster: &Id,
    declared: &BTreeMap<&'a Id, &'a Declared>,
    live: &'a BTreeMap<Id, RawResource>,
) -> Vec<Overlay<'a>> {
    let mut ids: BTreeSet<&Id> = declared.keys().copied().collect();
    for (id, raw) in live {
        if Id::cluster_of(raw) == *cluster {
            ids.insert(id);
        }
    }
    ids.into_iter()
        .map(|id| Overlay {
            id,
            declared: declared.get(id).copied(),
            live: live.get(id),
            is_pruned: false,
        })
        .collect()
}

/// Returns an error for each immutable field that the files change.
pub fn check_immutable_fields(declared: &Declared, live: &RawResource) -> Vec<Finding> {
    if live.spec == declared.raw.spec {
        return Vec::new();
    }
    let as_json =
        |raw: &RawResource| json!({"metadata": {"name": declared.id.name}, "spec": raw.spec});
    let mut errors = Vec::new();
    for fault in schema::admit_change(declared.id.kind, &as_json(live), &as_json(&declared.raw)) {
        let message = format!(
            "{}; give the new resource another metadata.name",
            fault.message
        );
        errors.push(declared.locate(Finding::error(message)));
    }
    errors
}

impl Overlay<'_> {
    /// The object whose spec counts once the files are applied.
    pub fn object(&self) -> &RawResource {
        let declared = self.declared.map(|declared| &declared.raw);
        declared
            .or(self.live)
            .expect("it is in the files or in Kubernetes")
    }

    /// The resource as the operator would see it once the files are applied at `now`.
    pub fn resource(&self, now: Timestamp) -> Resource {
        let mut resource = match self.declared {
            Some(declared) => live::applied(&declared.raw, self.live),
            None => Resource::new(self.object()),
        };
        if self.is_pruned && resource.deleted.is_none() {
            resource.deleted = Some(now);
        }
        resource
    }

    /// Names this resource in a finding, and points at it if it is in the files.
    pub fn locate(&self, finding: Finding) -> Finding {
        match self.declared {
            Some(declared) => declared.locate(finding),
            None => finding.about(self.id),
        }
    }

    /// Whether the files leave this resource alone, and its status shows the problem already.
    pub fn already_has(&self, problem: &Problem) -> bool {
        let (None, Some(live)) = (self.declared, self.live) else {
            return false;
        };
        let ready = live.status.status.condition(READY);
        ready.is_some_and(|ready| ready.reason == problem.reason.as_str())
    }

    /// This resource as the EngineCluster to connect to.
    ///
    /// Files under review must not be able to send a Secret to a host of their choice. A connection
    /// that the live resource does not have is therefore refused, unless the user named the
    /// cluster.
    pub fn engine_cluster(&self, is_named_by_user: bool) -> Result<EngineCluster> {
        let spec = cluster_spec(self.object())?;
        let is_connection_unchanged = match self.live {
            Some(live) => cluster_spec(live)?.has_same_connection(&spec),
            None => false,
        };
        ensure!(
            is_connection_unchanged || is_named_by_user,
            "the files give it a new endpoint, Secret or tls; to log in at {} with Secret {}, add --cluster {}",
            spec.endpoint.host,
            spec.credentials_secret_ref.name,
            self.id.name
        );
        let mut cluster = EngineCluster::new(&self.id.name, spec);
        cluster.metadata.namespace = Some(self.id.namespace.to_string());
        Ok(cluster)
    }
}

fn cluster_spec(raw: &RawResource) -> Result<EngineClusterSpec> {
    let Spec::Cluster(spec) = raw.decode()? else {
        bail!("it is not an EngineCluster");
    };
    Ok(spec)
}
