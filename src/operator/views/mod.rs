//! Answers EngineViews, by which commands read an engine without its Secret.
//!
//! The API server has authorised whoever made one, but that caller must still be unable to hold up
//! a pass. So all of this runs on a thread of its own, with its own connections to the engines and
//! to the API server. `readers` limits what callers can cost an engine, and `request` what they can
//! cost the API server.

mod guests;
mod readers;
mod request;
mod targets;

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, future::join_all};
use kube::{
    Api, ResourceExt,
    runtime::watcher::{self, Event, watcher},
};
use tokio::{sync::oneshot, task::JoinSet, time::sleep};

pub use self::targets::ViewTargets;
use self::{
    readers::Readers,
    request::{Request, Server},
};
use super::{fence::WriteFence, watch::RETRY};
use crate::{api::EngineView, kubernetes_error::describe, telemetry::counting_client};

/// How many requests of one namespace can be open at once. Further ones are deleted unanswered.
const MOST_OPEN: usize = 32;
/// Each listed request may hold a part of an answer.
const PAGE: u32 = 10;

/// Runs until it is dropped. No namespace means all of them.
pub async fn serve(
    config: kube::Config,
    namespaces: Vec<String>,
    targets: ViewTargets,
    fence: Arc<WriteFence>,
) {
    let (_dropped_to_stop, stop) = oneshot::channel::<()>();
    let thread = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(async {
            let client = counting_client(config)?;
            let server = Server::new(client.clone(), Readers::new(client, targets), fence);
            tokio::select! {
                () = watch_all(Arc::new(server), &namespaces) => {}
                _ = stop => {}
            }
            anyhow::Ok(())
        })
    });
    if let Err(error) = thread.await.expect("the thread does not panic") {
        tracing::error!(error = describe(&*error), "cannot answer EngineViews");
    }
}

async fn watch_all(server: Arc<Server>, namespaces: &[String]) {
    let mut apis = Vec::new();
    for namespace in namespaces {
        apis.push(Api::namespaced(server.client.clone(), namespace));
    }
    if apis.is_empty() {
        apis.push(Api::all(server.client.clone()));
    }
    join_all(apis.into_iter().map(|api| watch(&server, api))).await;
}

async fn watch(server: &Arc<Server>, api: Api<EngineView>) {
    let mut events = watcher(api, watcher::Config::default().page_size(PAGE)).boxed();
    let mut open = OpenRequests::default();
    let mut has_warned = false;
    while let Some(event) = events.next().await {
        match event {
            // The list that follows brings back those that still exist.
            Ok(Event::Init) => open = OpenRequests::default(),
            Ok(Event::InitDone) => has_warned = false,
            Ok(Event::Apply(view) | Event::InitApply(view)) => open.take(server, view).await,
            Ok(Event::Delete(view)) => open.close(&view),
            Err(error) => {
                // The rest of Sluice works without this kind, so its absence must not fill the log.
                let is_routine =
                    matches!(&error, watcher::Error::WatchError(status) if status.code == 410);
                if !is_routine && !has_warned {
                    tracing::warn!(
                        kind = "EngineView",
                        error = describe(&error),
                        "cannot watch"
                    );
                    has_warned = true;
                }
                sleep(RETRY).await;
            }
        }
    }
}

/// The task of each request, by namespace and uid. Dropping a set stops its task.
#[derive(Default)]
struct OpenRequests(BTreeMap<String, BTreeMap<String, JoinSet<()>>>);

impl OpenRequests {
    async fn take(&mut self, server: &Arc<Server>, view: EngineView) {
        // Sluice could not delete a request that has a finalizer, so its answer would stay.
        if !view.finalizers().is_empty() {
            return self.close(&view);
        }
        let (namespace, uid) = keys(&view);
        let open = self.0.entry(namespace).or_default();
        if open.contains_key(&uid) {
            return;
        }
        let request = Request::new(server.clone(), view);
        if open.len() >= MOST_OPEN {
            // Waiting for this leaves a flood of requests in the API server, and not in memory.
            return request.delete().await;
        }
        open.entry(uid).or_default().spawn(request.serve());
    }

    fn close(&mut self, view: &EngineView) {
        let (namespace, uid) = keys(view);
        if let Some(open) = self.0.get_mut(&namespace) {
            open.remove(&uid);
        }
    }
}

fn keys(view: &EngineView) -> (String, String) {
    (
        view.namespace().unwrap_or_default(),
        view.uid().unwrap_or_default(),
    )
}
