//! The benchmark's client: it creates and deletes AccountRoutings, and learns of the outcome from a watch.
//!
//! With no operator it also makes the writes that no operator could avoid, which gives the floor.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DynamicObject, Patch};
use kube::runtime::watcher::{Event, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;
use sluice_e2e::namespace::{Namespace, manifest};
use sluice_e2e::object::Kind;
use sluice_e2e::{RUNTIME, routing};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;

const CONNECTIONS: usize = 16;

pub fn user(index: usize) -> String {
    format!("user{index}")
}

/// Who takes a resource from created to Ready, and from deleted to gone.
#[derive(Clone, Copy, PartialEq)]
pub enum Worker {
    Operator,
    Floor,
}

pub struct Load {
    api: Api<DynamicObject>,
    worker: Worker,
    /// Whether each resource is Ready.
    seen: watch::Receiver<BTreeMap<String, bool>>,
    watch: JoinHandle<()>,
}

impl Load {
    pub fn new(namespace: &Namespace, worker: Worker) -> Self {
        let api = namespace.api(Kind::ROUTING);
        let (sender, seen) = watch::channel(BTreeMap::new());
        let watched = api.clone();
        let watch = RUNTIME.spawn(async move {
            let mut events = watcher(watched, Default::default()).boxed();
            while let Some(Ok(event)) = events.next().await {
                sender.send_modify(|seen| match event {
                    Event::Apply(object) | Event::InitApply(object) => {
                        seen.insert(object.name_any(), sluice_e2e::Object(object.data).is("Ready"));
                    }
                    Event::Delete(object) => drop(seen.remove(&object.name_any())),
                    Event::Init | Event::InitDone => {}
                });
            }
        });
        Self { api, worker, seen, watch }
    }

    /// Creates these routings, all earlier ones being there, and returns the time until all are Ready.
    pub fn create(&self, indices: Range<usize>) -> Result<Duration> {
        let total = indices.end;
        self.time(
            indices,
            |name| self.create_one(name),
            |seen| seen.len() == total && seen.values().all(|&ready| ready),
        )
    }

    /// Deletes these routings, the last ones, and returns the time until they are gone.
    pub fn delete(&self, indices: Range<usize>) -> Result<Duration> {
        let left = indices.start;
        self.time(indices, |name| self.delete_one(name), |seen| seen.len() == left)
    }

    fn time<Write: Future<Output = Result<()>>>(
        &self,
        indices: Range<usize>,
        write: impl Fn(String) -> Write,
        done: impl Fn(&BTreeMap<String, bool>) -> bool,
    ) -> Result<Duration> {
        let mut seen = self.seen.clone();
        let patience = Duration::from_millis(60_000 + 200 * indices.len() as u64);
        RUNTIME.block_on(async {
            let start = Instant::now();
            let writes = stream::iter(indices).map(|index| write(user(index))).buffer_unordered(CONNECTIONS);
            writes.try_collect::<()>().await?;
            timeout(patience, seen.wait_for(done))
                .await
                .context("the resources did not settle")?
                .context("the watch failed")?;
            Ok(start.elapsed())
        })
    }

    async fn create_one(&self, name: String) -> Result<()> {
        let mut object = manifest(routing(&name), "");
        object["spec"]["user"] = json!(name);
        object["spec"]["defaultGroupRef"] = json!({"name": "adhoc"});
        self.api.create(&Default::default(), &serde_json::from_value(object)?).await?;
        if self.worker == Worker::Floor {
            let finalizer = json!({"metadata": {"finalizers": ["sluice.dev/finalizer"]}});
            self.api.patch(&name, &Default::default(), &Patch::Merge(finalizer)).await?;
            let ready = json!({
                "type": "Ready", "status": "True", "reason": "Applied", "message": "",
                "observedGeneration": 1, "lastTransitionTime": format!("{:.0}", Timestamp::now()),
            });
            let status = json!({"status": {"observedGeneration": 1, "conditions": [ready]}});
            self.api.patch_status(&name, &Default::default(), &Patch::Merge(status)).await?;
        }
        Ok(())
    }

    async fn delete_one(&self, name: String) -> Result<()> {
        self.api.delete(&name, &Default::default()).await?;
        if self.worker == Worker::Floor {
            let release = json!({"metadata": {"finalizers": null}});
            self.api.patch(&name, &Default::default(), &Patch::Merge(release)).await?;
        }
        Ok(())
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.watch.abort();
    }
}
