//! Lists and watches the kinds into the store.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api,
    runtime::watcher::{self, Event, watcher},
};
use tokio::{sync::mpsc, task::JoinSet, time::sleep};

use super::{
    cached::CachedResource,
    store::{Source, Store},
};
use crate::{
    api::{Kind, RawResource},
    kubernetes_error::describe,
    model::Id,
};

/// The pause after a failed list or watch. The library's own backoff grows to 30 s, and would
/// outlast an outage.
pub const RETRY: Duration = Duration::from_secs(1);

/// Small pages keep the peak memory of a list down.
pub const PAGE: u32 = 100;

/// The resources of one kind, in one namespace or in all.
struct Watch {
    kind: Kind,
    namespace: Option<String>,
    store: Arc<Store>,
}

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
    for kind in Kind::ALL {
        for namespace in &namespaces {
            let watch = Watch {
                kind,
                namespace: namespace.clone(),
                store: store.clone(),
            };
            tasks.spawn(watch.follow(client.clone(), still_listing.clone()));
        }
    }
    // The channel closes when the last sender is dropped.
    drop(still_listing);
    all_listed.recv().await;
}

impl Watch {
    /// Drops `still_listing` after the first list.
    async fn follow(self, client: kube::Client, still_listing: mpsc::Sender<()>) {
        let (kind, store) = (self.kind, &self.store);
        let api: Api<RawResource> = match &self.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &kind.resource()),
            None => Api::all_with(client, &kind.resource()),
        };
        let mut events = watcher(api, watcher::Config::default().page_size(PAGE)).boxed();
        let mut still_listing = Some(still_listing);
        let mut listed = Vec::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Apply(raw)) => {
                    store.put(CachedResource::new(raw), Source::Watch);
                }
                Ok(Event::Delete(raw)) => {
                    let id = Id::of(&raw);
                    let cluster = id.sibling(Kind::EngineCluster, raw.cluster());
                    let uid = raw.metadata.uid.clone().unwrap_or_default();
                    match CachedResource::orphan_of(raw) {
                        Some(orphan) => drop(store.put(orphan, Source::Watch)),
                        None => store.remove(&cluster, &id, &uid),
                    }
                }
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(raw)) => listed.push(CachedResource::new(raw)),
                Ok(Event::InitDone) => {
                    store.replace(std::mem::take(&mut listed), |id| self.covers(id));
                    still_listing.take();
                }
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

    fn covers(&self, id: &Id) -> bool {
        let namespace = self.namespace.as_deref();
        id.kind == self.kind && namespace.is_none_or(|it| *it == *id.namespace)
    }
}
