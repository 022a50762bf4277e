//! Requests about single resources. Each has a deadline, and each patch holds only for the version
//! that it was made from.

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api,
    api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use super::{
    cached::CachedResource,
    fence::WriteFence,
    store::{Source, Store},
    watch::PAGE,
};
use crate::{
    api::{self, RawResource},
    kubernetes_error::describe,
    model::Claims,
    telemetry::METERS,
};

const DEADLINE: Duration = Duration::from_secs(15);
/// The API server's limit on an Event's note.
const NOTE_BYTES: usize = 1024;

pub struct Kubernetes {
    pub client: kube::Client,
    store: Arc<Store>,
    fence: Arc<WriteFence>,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The store has caught up, and another pass is due.
    #[error("the resource changed meanwhile")]
    Outdated,
    #[error("{0}")]
    Api(String),
}

impl Failure {
    /// For a request to create something that only Sluice writes. There, "not found" means that the
    /// CRD is missing, and not that a resource has changed.
    pub fn or_missing_crd(self, plural: &str) -> Self {
        match self {
            Self::Outdated => Self::Api(format!("the CRD {plural}.sluice.dev is not installed")),
            other => other,
        }
    }
}

#[derive(Clone, Copy)]
enum Part {
    Metadata,
    Status,
}

pub async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let Ok(reply) = tokio::time::timeout(DEADLINE, request).await else {
        METERS.api_reply(None);
        return Err(Failure::Api("the API server did not answer in time".into()));
    };
    reply.map_err(|error| match error {
        kube::Error::Api(status) if matches!(status.code, 404 | 409) => Failure::Outdated,
        error => Failure::Api(describe(&error)),
    })
}

/// Hands each resource of a list to `take`, so that only one page is in memory at a time.
pub async fn list_in_pages(
    api: &Api<RawResource>,
    params: ListParams,
    mut take: impl FnMut(RawResource),
) -> Result<(), Failure> {
    let mut page = params.limit(PAGE);
    loop {
        let list = in_time(api.list(&page)).await?;
        list.items.into_iter().for_each(&mut take);
        page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(());
        }
    }
}

impl Kubernetes {
    pub fn new(client: kube::Client, store: Arc<Store>, fence: Arc<WriteFence>) -> Self {
        Self {
            client,
            store,
            fence,
        }
    }

    fn api(&self, cached: &CachedResource) -> Api<RawResource> {
        let id = cached.id();
        Api::namespaced_with(self.client.clone(), &id.namespace, &id.kind.resource())
    }

    /// Writes the annotation, and keeps the finalizer for as long as the claims hold anything. An
    /// EngineCluster always keeps it, since it is needed to clean up after the other resources.
    pub async fn set_claims(
        &self,
        cached: &CachedResource,
        claims: &Claims,
    ) -> Result<Arc<CachedResource>, Failure> {
        let needs_finalizer = !claims.is_empty() || cached.resource.is_cluster();
        let patch = json!({"metadata": {
            "finalizers": finalizers(cached, needs_finalizer),
            "annotations": {api::CLAIM: claims.encode(cached.id())},
        }});
        let mut patched = self.patch(cached, Part::Metadata, patch).await?;
        if claims.parts.is_some() {
            self.store.fill_in_claims(&patched, claims);
            Arc::make_mut(&mut patched).resource.claims = claims.clone();
        }
        Ok(patched)
    }

    pub async fn set_finalizer(
        &self,
        cached: &CachedResource,
        present: bool,
    ) -> Result<Arc<CachedResource>, Failure> {
        if cached.is_orphan {
            self.store.forget(cached);
            let mut gone = cached.clone();
            gone.finalizers = Box::default();
            gone.resource.claims = Claims::default();
            return Ok(Arc::new(gone));
        }
        let patch = json!({"metadata": {"finalizers": finalizers(cached, present)}});
        self.patch(cached, Part::Metadata, patch).await
    }

    /// Replaces the status `old`, and sends only the fields that differ.
    pub async fn set_status(
        &self,
        cached: &CachedResource,
        old: Value,
        mut new: Value,
    ) -> Result<(), Failure> {
        reduce_to_patch(old, &mut new);
        let patch = json!({"status": new});
        self.patch(cached, Part::Status, patch).await.map(drop)
    }

    async fn patch(
        &self,
        cached: &CachedResource,
        part: Part,
        mut patch: Value,
    ) -> Result<Arc<CachedResource>, Failure> {
        patch["metadata"]["resourceVersion"] = json!(cached.version);
        let (api, name, patch) = (self.api(cached), &cached.id().name, Patch::Merge(patch));
        let params = PatchParams {
            field_manager: Some("sluice".into()),
            ..PatchParams::default()
        };
        let permit = self.fence.permit().await;
        let reply = match part {
            Part::Metadata => in_time(api.patch(name, &params, &patch)).await,
            Part::Status => in_time(api.patch_status(name, &params, &patch)).await,
        };
        drop(permit);
        if let Err(Failure::Outdated) = reply {
            self.read_again(cached).await?;
            self.store.revisit(cached);
        }
        Ok(self.store.put_raw(reply?, Source::Reply))
    }

    /// Deletes a resource, unless someone has changed what it asks for.
    pub async fn delete(&self, cached: &CachedResource) -> Result<(), Failure> {
        // Writing its status may have given it a later version.
        let latest = self.store.get(&cached.cluster, cached.id());
        let latest = latest.filter(|latest| latest.asks_the_same(cached));
        let latest = latest.ok_or(Failure::Outdated)?;
        let params = DeleteParams::default().preconditions(Preconditions {
            resource_version: Some(latest.version.to_string()),
            uid: Some(latest.uid.to_string()),
        });
        let _permit = self.fence.permit().await;
        in_time(self.api(cached).delete(&cached.id().name, &params)).await?;
        Ok(())
    }

    /// Checks that the live resource still asks for the same as a cached one, and holds the same.
    pub async fn confirm(&self, cached: &CachedResource) -> Result<(), Failure> {
        if cached.is_orphan {
            return self.confirm_gone(cached).await;
        }
        let live = self.read_again(cached).await?;
        let holds_the_same = live.resource.claims == cached.resource.claims;
        // A successor may have no finalizer yet. It gets one with its claim, before its first step.
        let was_let_go = cached.has_finalizer() && !live.has_finalizer();
        if live.asks_the_same(cached) && holds_the_same && !was_let_go {
            return Ok(());
        }
        self.store.revisit(cached);
        Err(Failure::Outdated)
    }

    /// Checks that the resource for which an orphan stands does not exist.
    async fn confirm_gone(&self, orphan: &CachedResource) -> Result<(), Failure> {
        let live = match in_time(self.api(orphan).get(orphan.name_in_kubernetes())).await {
            Err(Failure::Outdated) => return Ok(()),
            reply => CachedResource::new(reply?),
        };
        // Another resource may have taken its name, and then that has to get its chance first.
        let stored = self.store.get(&live.cluster, live.id());
        if live.uid != orphan.uid && stored.is_some_and(|stored| stored.uid == live.uid) {
            return Ok(());
        }
        Err(Failure::Api(
            "it exists, but the watch has not told of it yet".into(),
        ))
    }

    /// By uid, the live version of each resource that has the kind and the namespace of `like`.
    pub async fn versions(
        &self,
        like: &CachedResource,
    ) -> Result<HashMap<String, String>, Failure> {
        let mut versions = HashMap::new();
        list_in_pages(&self.api(like), ListParams::default(), |raw| {
            versions.extend(raw.metadata.uid.zip(raw.metadata.resource_version));
        })
        .await?;
        Ok(versions)
    }

    /// Reads past the watch, which may be late or may have missed an event.
    async fn read_again(&self, cached: &CachedResource) -> Result<Arc<CachedResource>, Failure> {
        let reply = in_time(self.api(cached).get(&cached.id().name)).await;
        if let Err(Failure::Outdated) = reply {
            self.store.forget(cached);
        }
        let live = CachedResource::new(reply?);
        // Only the watch is sure to tell of a renamed resource's successor before its deletion.
        if self.store.lacks_deletion(&live) {
            let message = "it is being deleted, and the watch is late";
            return Err(Failure::Api(message.into()));
        }
        Ok(self.store.put(live, Source::Reread(&cached.version)))
    }

    /// Posts a new Event each time, since a merged one would show an old note. A failure is only
    /// logged.
    pub async fn post_event(&self, cached: &CachedResource, type_: &str, reason: &str, note: &str) {
        let id = cached.id();
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", id.name)),
                ..ObjectMeta::default()
            },
            regarding: Some(ObjectReference {
                api_version: Some(api::API_VERSION.into()),
                kind: Some(id.kind.to_string()),
                namespace: Some(id.namespace.to_string()),
                name: Some(id.name.to_string()),
                uid: Some(cached.uid.to_string()),
                ..ObjectReference::default()
            }),
            type_: Some(type_.into()),
            reason: Some(reason.into()),
            note: Some(note[..note.floor_char_boundary(NOTE_BYTES)].into()),
            action: Some("Reconcile".into()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some("sluice.dev/operator".into()),
            reporting_instance: Some("sluice".into()),
            ..Event::default()
        };
        let api = Api::<Event>::namespaced(self.client.clone(), &id.namespace);
        if let Err(error) = in_time(api.create(&PostParams::default(), &event)).await {
            tracing::warn!(resource = %id, reason, %error, "cannot post an Event");
        }
    }
}

/// Turns `new` into the merge patch that leads to it from `old`.
fn reduce_to_patch(old: Value, new: &mut Value) {
    let (Value::Object(old), Some(new)) = (old, new.as_object_mut()) else {
        return;
    };
    for (field, old_value) in old {
        // In a merge patch, null removes a field.
        let new_value = new.entry(&field).or_insert(Value::Null);
        if *new_value == old_value {
            new.remove(&field);
        } else {
            reduce_to_patch(old_value, new_value);
        }
    }
}

/// A resource's finalizers, with or without Sluice's.
fn finalizers(cached: &CachedResource, with_ours: bool) -> Vec<&str> {
    let mut finalizers: Vec<&str> = cached.finalizers.iter().map(String::as_str).collect();
    finalizers.retain(|finalizer| *finalizer != api::FINALIZER);
    if with_ours {
        finalizers.push(api::FINALIZER);
    }
    finalizers
}
