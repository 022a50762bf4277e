//! Lists and watches the kinds into the store.

use std::{fmt::Debug, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api,
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::{sync::mpsc, task::JoinSet, time::sleep};

use super::{
    cached::CachedResource,
    store::{Source, Store},
};
use crate::{
    api::{Kind, RawResource, TenantClaim},
    kubernetes_error::describe,
    model::Id,
};

/// The pause after a failed list or watch. The library's own backoff grows to 30 s, and would
/// outlast an outage.
pub const RETRY: Duration = Duration::from_secs(1);

/// Small pages keep the peak memory of a list down.
pub const PAGE: u32 = 100;

/// Returns once every kind has been listed in every namespace. No namespace means all of them.
pub async fn start(
    client: &kube::Client,
    namespaces: &[String],
    store: &Arc<Store>,
    tasks: &mut JoinSet<()>,
) {
    let mut namespaces: Vec<Option<String>> = namespaces.iter().cloned().map(Some).collect();
    if namespaces.is_empty() {
        namespaces.push(None);
    }
    let (still_listing, mut all_listed) = mpsc::channel(1);
    for namespace in namespaces {
        let api = match &namespace {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        };
        let claims = ClaimSink {
            namespace: namespace.clone(),
            store: store.clone(),
            listed: Vec::new(),
        };
        tasks.spawn(follow(
            api,
            "TenantClaim".into(),
            claims,
            still_listing.clone(),
        ));
        for kind in Kind::ALL {
            let api = match &namespace {
                Some(namespace) => {
                    Api::namespaced_with(client.clone(), namespace, &kind.resource())
                }
                None => Api::all_with(client.clone(), &kind.resource()),
            };
            let resources = ResourceSink {
                kind,
                namespace: namespace.clone(),
                store: store.clone(),
                listed: Vec::new(),
            };
            tasks.spawn(follow(
                api,
                kind.to_string(),
                resources,
                still_listing.clone(),
            ));
        }
    }
    // The channel closes when the last sender is dropped.
    drop(still_listing);
    all_listed.recv().await;
}

/// Puts the events of one watch into the store.
trait Sink<K> {
    fn take(&mut self, event: Event<K>);
}

/// Drops `still_listing` after the first list.
async fn follow<K>(
    api: Api<K>,
    kind: String,
    mut sink: impl Sink<K>,
    still_listing: mpsc::Sender<()>,
) where
    K: kube::Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut events = watcher(api, watcher::Config::default().page_size(PAGE)).boxed();
    let mut still_listing = Some(still_listing);
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::InitDone) => {
                sink.take(Event::InitDone);
                still_listing.take();
            }
            Ok(event) => sink.take(event),
            // This is routine after the API server has restarted, and the watcher lists again.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => {
                sleep(RETRY / 10).await;
            }
            Err(error) => {
                tracing::warn!(%kind, error = describe(&error), "cannot watch");
                sleep(RETRY).await;
            }
        }
    }
}

/// The resources of one kind, in one namespace or in all.
struct ResourceSink {
    kind: Kind,
    namespace: Option<String>,
    store: Arc<Store>,
    listed: Vec<CachedResource>,
}

impl Sink<RawResource> for ResourceSink {
    fn take(&mut self, event: Event<RawResource>) {
        let store = &self.store;
        match event {
            Event::Apply(raw) => drop(store.put_raw(raw, Source::Watch)),
            Event::Delete(raw) => {
                let (id, cluster) = (Id::of(&raw), Id::cluster_of(&raw));
                let uid = raw.metadata.uid.clone().unwrap_or_default();
                match CachedResource::orphan_of(raw) {
                    Some(orphan) => drop(store.put(orphan, Source::Watch)),
                    None => store.remove(&cluster, &id, &uid),
                }
            }
            Event::Init => self.listed.clear(),
            Event::InitApply(raw) => self.listed.push(CachedResource::new(raw)),
            Event::InitDone => {
                let namespace = self.namespace.as_deref();
                let is_listed = |id: &Id| {
                    id.kind == self.kind && namespace.is_none_or(|it| *it == *id.namespace)
                };
                store.replace(std::mem::take(&mut self.listed), is_listed);
            }
        }
    }
}

/// The TenantClaims, in one namespace or in all.
struct ClaimSink {
    namespace: Option<String>,
    store: Arc<Store>,
    listed: Vec<TenantClaim>,
}

impl Sink<TenantClaim> for ClaimSink {
    fn take(&mut self, event: Event<TenantClaim>) {
        match event {
            Event::Apply(claim) => self.store.put_claim(claim),
            Event::Delete(claim) => self.store.note_deleted_claim(&claim),
            Event::Init => self.listed.clear(),
            Event::InitApply(mut claim) => {
                claim.metadata.managed_fields = None;
                self.listed.push(claim);
            }
            Event::InitDone => {
                let listed = std::mem::take(&mut self.listed);
                self.store.replace_claims(listed, self.namespace.as_deref());
            }
        }
    }
}
