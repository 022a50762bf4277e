//! Reads the resources that exist in Kubernetes, as opposed to those in files.

use std::collections::BTreeMap;

use anyhow::Context;
use futures::future::try_join_all;
use kube::{Api, Client, ResourceExt};

use crate::{
    api::{self, Kind, RawResource},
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

/// Lists the resources of every kind. A terminating one is left out once Sluice's finalizer is
/// gone.
pub async fn resources(
    client: &Client,
    namespace: Option<&str>,
) -> anyhow::Result<BTreeMap<Id, RawResource>> {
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
    let resources = try_join_all(lists).await?.into_iter().flatten();
    let resources =
        resources.filter(|raw| raw.metadata.deletion_timestamp.is_none() || raw.has_finalizer());
    Ok(resources.map(|raw| (Id::of(&raw), raw)).collect())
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

/// Works out what the operator would do with these resources.
pub async fn forecast(
    client: &Client,
    engine: &dyn Engine,
    snapshot: &Snapshot,
    mut resources: Vec<Resource>,
) -> anyhow::Result<Forecast> {
    read_claim_parts(client, &mut resources).await?;
    Ok(converge::forecast(engine, snapshot, resources).await?)
}
