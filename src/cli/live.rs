//! Reads the resources that exist in Kubernetes, as opposed to those in files.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use k8s_openapi::jiff::Timestamp;
use kube::{Client, ResourceExt};

use super::listing::Listing;
pub use super::listing::api;
use crate::{
    api::{self, RawResource, Spec},
    converge::{self, Forecast},
    engine::Engine,
    model::{Id, Resource, Snapshot},
    operator::claim_parts,
};

/// Lists the resources of a namespace and all the guests of its clusters, through the operator if
/// need be. A plan that lacked a guest would take what that holds for nobody's.
pub async fn resources(
    client: &Client,
    namespace: Option<&str>,
) -> anyhow::Result<BTreeMap<Id, RawResource>> {
    let mut listing = Listing::read(client, namespace).await?;
    listing.complete(client).await?;
    Ok(listing.into_resources())
}

/// The namespaces that the EngineTenants among these resources name.
pub fn lent_namespaces(resources: &[RawResource]) -> BTreeSet<String> {
    let mut namespaces = BTreeSet::new();
    for raw in resources {
        if let Ok(Spec::Tenant(tenant)) = raw.decode() {
            namespaces.extend(tenant.namespaces.into_iter().map(|it| it.0));
        }
    }
    namespaces
}

/// An EngineCluster and those of its resources that the caller may read. This is for an incident,
/// in which a command must not fail for lack of a right to the tenants' resources.
pub async fn readable_resources_of(
    client: &Client,
    cluster: &Id,
) -> anyhow::Result<BTreeMap<Id, RawResource>> {
    let listing = Listing::read(client, Some(&cluster.namespace)).await?;
    let mut resources = listing.into_resources();
    resources.retain(|_, raw| Id::cluster_of(raw) == *cluster);
    Ok(resources)
}

/// The resource that results from applying `raw`. It has the new spec and annotations, but keeps
/// the age and the claim of the live one.
pub fn applied(raw: &RawResource, live: Option<&RawResource>) -> Resource {
    let Some(live) = live else {
        return Resource::new(raw);
    };
    let mut merged = RawResource {
        spec: raw.spec.clone(),
        ..live.clone()
    };
    for (key, value) in raw.annotations() {
        if key != api::CLAIM {
            merged.annotations_mut().insert(key.clone(), value.clone());
        }
    }
    Resource::new(&merged)
}

/// Reads the rest of each claim that is too large for its annotation.
pub async fn read_claim_parts(client: &Client, resources: &mut [Resource]) -> anyhow::Result<()> {
    for resource in resources {
        let read = claim_parts::read(client, resource).await;
        read.with_context(|| format!("cannot read the claim of {}", resource.id))?;
    }
    Ok(())
}

/// Works out what the operator would do with these resources at some time.
pub async fn forecast(
    client: &Client,
    engine: &dyn Engine,
    snapshot: &Snapshot,
    mut resources: Vec<Resource>,
    time: Timestamp,
) -> anyhow::Result<Forecast> {
    read_claim_parts(client, &mut resources).await?;
    Ok(converge::forecast(engine, snapshot, resources, time).await?)
}
