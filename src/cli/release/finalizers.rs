//! Removes Sluice's finalizer from resources, and keeps any others.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, stream};
use kube::{Api, Client, ResourceExt, api::Patch};
use serde_json::json;

use crate::{
    api::{FINALIZER, RawResource},
    cli::live,
    kubernetes_error::describe,
    model::{Id, list},
};

const CONCURRENT_REQUESTS: usize = 16;
/// How often to try a resource that someone else changes at the same time.
const ATTEMPTS: usize = 5;

/// A failure for one resource does not stop the others.
pub async fn remove_all(client: &Client, resources: BTreeMap<Id, RawResource>) -> Result<()> {
    let mut removals = stream::iter(resources)
        .map(async |(id, raw)| {
            let api = live::api(client, Some(&id.namespace), id.kind);
            let outcome = remove(&api, &id.name, raw).await;
            (id, outcome)
        })
        .buffer_unordered(CONCURRENT_REQUESTS);
    let mut failures = Vec::new();
    while let Some((id, outcome)) = removals.next().await {
        if let Err(error) = outcome {
            failures.push(format!("{id} in {}: {}", id.namespace, describe(&*error)));
        }
    }
    ensure!(failures.is_empty(), "cannot release {}", list(failures));
    Ok(())
}

async fn remove(api: &Api<RawResource>, name: &str, mut raw: RawResource) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let mut finalizers = raw.finalizers().to_vec();
        finalizers.retain(|finalizer| finalizer != FINALIZER);
        // The resourceVersion keeps this from dropping a finalizer that was added in the meantime.
        let metadata = json!({"finalizers": finalizers, "resourceVersion": raw.resource_version()});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        match api.patch(name, &Default::default(), &patch).await {
            Ok(_) => return Ok(()),
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
            Err(error) => return Err(error.into()),
        }
        match api.get_opt(name).await? {
            Some(newer) => raw = newer,
            None => return Ok(()),
        }
    }
    bail!("something else keeps changing it; run the command again")
}
