//! Reads the resources that exist in Kubernetes, as opposed to those in files.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use futures::future::try_join_all;
use k8s_openapi::jiff::Timestamp;
use kube::{Api, Client, ResourceExt};

use crate::{
    api::{self, Kind, RawResource, Spec, TenantClaim},
    converge::{self, Forecast},
    engine::Engine,
    model::{Id, Resource, Snapshot},
    operator::claim_parts,
};

/// A namespace of `None` stands for all namespaces.
pub fn api(client: &Client, namespace: Option<&str>, kind: Kind) -> Api<RawResource> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &kind.resource()),
        None => Api::all_with(client.clone(), &kind.resource()),
    }
}

pub struct Listing {
    pub resources: BTreeMap<Id, RawResource>,
    /// The namespaces of tenants whose resources the caller may not read.
    pub unread_namespaces: Vec<String>,
}

/// Lists the resources of a namespace, and the guests of its clusters as far as the caller may
/// read them. A terminating one is left out once it has neither Sluice's finalizer nor a claim.
pub async fn resources(
    client: &Client,
    namespace: Option<&str>,
) -> anyhow::Result<BTreeMap<Id, RawResource>> {
    Ok(listing(client, namespace).await?.resources)
}

async fn listing(client: &Client, namespace: Option<&str>) -> anyhow::Result<Listing> {
    let mut resources = list(client, namespace).await?;
    let mut unread_namespaces = Vec::new();
    let mut namespaces = lent_namespaces(&resources);
    let mut claims = Vec::new();
    if resources.iter().any(|raw| raw.kind == Kind::EngineTenant) {
        claims = tenant_claims(client, namespace).await?;
    }
    if let Some(own) = namespace {
        namespaces.extend(claims.iter().map(|claim| claim.spec.namespace.clone()));
        for namespace in namespaces {
            match list(client, Some(&namespace)).await {
                Ok(guests) => resources.extend(
                    guests
                        .into_iter()
                        .filter(|it| it.cluster_namespace() == own),
                ),
                Err(error) if is_forbidden(&error) => {
                    claims.retain(|it| it.spec.namespace != namespace);
                    unread_namespaces.push(namespace);
                }
                Err(error) => return Err(error),
            }
        }
    }

    let mut claims: BTreeMap<_, _> = claims
        .into_iter()
        .map(|it| (Some(it.name_any()), it))
        .collect();
    for raw in &mut resources {
        raw.tenant_claim = claims.remove(&raw.uid()).map(|it| Box::new(it.spec));
    }
    resources.extend(claims.values().map(TenantClaim::orphan));
    resources.retain(|raw| {
        raw.metadata.deletion_timestamp.is_none()
            || raw.has_finalizer()
            || raw.tenant_claim.is_some()
    });
    let resources = resources.into_iter().map(|raw| (Id::of(&raw), raw));
    Ok(Listing {
        resources: resources.collect(),
        unread_namespaces,
    })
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

async fn list(client: &Client, namespace: Option<&str>) -> anyhow::Result<Vec<RawResource>> {
    let lists = Kind::ALL.map(|kind| async move {
        let list = api(client, namespace, kind).list(&Default::default()).await;
        match list {
            Ok(list) => Ok(list.items),
            // The operator of an earlier release has not brought this kind.
            Err(kube::Error::Api(status))
                if status.code == 404 && kind == Kind::WorkloadSchedule =>
            {
                Ok(Vec::new())
            }
            Err(error) => Err(error).context(format!("cannot list {}", kind.resource().plural)),
        }
    });
    Ok(try_join_all(lists).await?.into_iter().flatten().collect())
}

async fn tenant_claims(
    client: &Client,
    namespace: Option<&str>,
) -> anyhow::Result<Vec<TenantClaim>> {
    let api: Api<TenantClaim> = match namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let list = api.list(&Default::default()).await;
    Ok(list.context("cannot list tenantclaims")?.items)
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 403)
}

/// An EngineCluster and the resources that belong to it.
pub async fn listing_of(client: &Client, cluster: &Id) -> anyhow::Result<Listing> {
    let mut listing = listing(client, Some(&cluster.namespace)).await?;
    listing
        .resources
        .retain(|_, raw| Id::cluster_of(raw) == *cluster);
    Ok(listing)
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
