//! The benchmarks' client: it creates, edits and deletes resources, and learns of the outcome from
//! watches.
//!
//! With no operator it also makes the writes that no operator could avoid, which gives the floor.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{DynamicObject, Patch};
use kube::runtime::watcher::{Event, watcher};
use serde_json::{Value, json};
use sluice_e2e::namespace::Namespace;
use sluice_e2e::object::Kind;
use sluice_e2e::{Object, RUNTIME};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

pub const CONNECTIONS: usize = 16;
pub const TRIES: usize = 20;
/// The wait before each of those.
pub const PAUSE: Duration = Duration::from_millis(100);

/// Who takes a resource from created to Ready, and from deleted to gone.
#[derive(Clone, Copy, PartialEq)]
pub enum Worker {
    Operator,
    Floor,
}

/// By kind and name, the generation at which each resource is Ready, if it is.
type Seen = BTreeMap<(String, String), Option<i64>>;

pub struct Load {
    apis: BTreeMap<&'static str, Api<DynamicObject>>,
    worker: Worker,
    /// How long to wait for resources to settle, besides an allowance for each of them.
    patience: Duration,
    seen: watch::Receiver<Seen>,
    _watches: JoinSet<()>,
}

fn key(object: &Value) -> (String, String) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    (text(&object["kind"]), text(&object["metadata"]["name"]))
}

async fn follow(kind: &str, api: Api<DynamicObject>, seen: watch::Sender<Seen>) {
    let mut events = watcher(api, Default::default()).boxed();
    while let Some(event) = events.next().await {
        // After an error the watcher lists or watches again.
        let Ok(event) = event else { continue };
        seen.send_modify(|seen| match event {
            Event::Apply(object) | Event::InitApply(object) => {
                let (generation, object) = (object.metadata.generation, Object::from(object));
                seen.insert(key(&object), generation.filter(|_| object.is_ready()));
            }
            Event::Delete(object) => drop(seen.remove(&key(&Object::from(object)))),
            Event::Init => seen.retain(|(of, _), _| of != kind),
            Event::InitDone => {}
        });
    }
}

impl Load {
    pub fn new(namespace: &Namespace, worker: Worker) -> Self {
        let apis = BTreeMap::from(Kind::ALL.map(|kind| (kind.name, namespace.api(kind))));
        let ((sender, seen), mut watches) = (watch::channel(Seen::new()), JoinSet::new());
        for (kind, api) in &apis {
            watches.spawn_on(follow(kind, api.clone(), sender.clone()), RUNTIME.handle());
        }
        Self {
            apis,
            worker,
            patience: Duration::from_secs(60),
            seen,
            _watches: watches,
        }
    }

    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub fn count_not_ready(&self) -> usize {
        let seen = self.seen.borrow();
        seen.values().filter(|ready| ready.is_none()).count()
    }

    /// Creates the resources, and does not wait for them to become Ready.
    pub fn submit(&self, objects: &[Value]) -> Result<()> {
        let create = async |object: &Value| {
            let (kind, _) = key(object);
            let object = serde_json::from_value(object.clone())?;
            self.apis[kind.as_str()]
                .create(&Default::default(), &object)
                .await?;
            anyhow::Ok(())
        };
        let writes = stream::iter(objects).map(create);
        RUNTIME.block_on(writes.buffer_unordered(CONNECTIONS).try_collect())
    }

    /// The time until all are Ready.
    pub fn create(&self, objects: &[Value]) -> Result<Duration> {
        self.time(objects, async |api, name, object| {
            let created = api
                .create(
                    &Default::default(),
                    &serde_json::from_value(object.clone())?,
                )
                .await?;
            if self.worker == Worker::Floor {
                let finalizer = json!({"metadata": {"finalizers": ["sluice.dev/finalizer"]}});
                api.patch(name, &Default::default(), &Patch::Merge(finalizer))
                    .await?;
            }
            self.report(api, name, created).await
        })
    }

    /// The time until all are Ready with these specs.
    pub fn edit(&self, objects: &[Value]) -> Result<Duration> {
        self.time(objects, async |api, name, object| {
            self.report(
                api,
                name,
                api.patch(name, &Default::default(), &Patch::Merge(object))
                    .await?,
            )
            .await
        })
    }

    /// The time until all are gone.
    pub fn delete(&self, objects: &[Value]) -> Result<Duration> {
        self.time(objects, async |api, name, _| {
            api.delete(name, &Default::default()).await?;
            if self.worker == Worker::Floor {
                let release = json!({"metadata": {"finalizers": null}});
                api.patch(name, &Default::default(), &Patch::Merge(release))
                    .await?;
            }
            Ok(None)
        })
    }

    /// Returns the generation that is to become Ready.
    async fn report(
        &self,
        api: &Api<DynamicObject>,
        name: &str,
        object: DynamicObject,
    ) -> Result<Option<i64>> {
        let generation = object.metadata.generation;
        if self.worker == Worker::Floor {
            let ready = json!({
                "type": "Ready", "status": "True", "reason": "Applied", "message": "",
                "observedGeneration": generation, "lastTransitionTime": format!("{:.0}", Timestamp::now()),
            });
            let status =
                json!({"status": {"observedGeneration": generation, "conditions": [ready]}});
            api.patch_status(name, &Default::default(), &Patch::Merge(status))
                .await?;
        }
        Ok(generation)
    }

    /// `write` returns the generation to wait for, or `None` to wait until the resource is gone.
    fn time(
        &self,
        objects: &[Value],
        write: impl AsyncFn(&Api<DynamicObject>, &str, &Value) -> Result<Option<i64>>,
    ) -> Result<Duration> {
        let mut seen = self.seen.clone();
        let patience = self.patience + Duration::from_millis(200 * objects.len() as u64);
        RUNTIME.block_on(async {
            let start = Instant::now();
            let writes = stream::iter(objects).map(async |object| {
                let key = key(object);
                let generation = write(&self.apis[key.0.as_str()], &key.1, object).await?;
                anyhow::Ok((key, generation.map(Some)))
            });
            let mut awaited: Vec<_> = writes.buffer_unordered(CONNECTIONS).try_collect().await?;
            let settled = seen.wait_for(|seen| {
                while awaited
                    .pop_if(|(key, wanted)| seen.get(key) == wanted.as_ref())
                    .is_some()
                {}
                awaited.is_empty()
            });
            let outcome = timeout(patience, settled).await;
            outcome
                .with_context(|| {
                    format!("{:?} did not settle", awaited.last().map(|(key, _)| key))
                })?
                .context("the watch failed")?;
            Ok(start.elapsed())
        })
    }
}

/// The median and the worst, in milliseconds, of some tries with a pause before each.
pub fn latency(mut once: impl FnMut(usize) -> Result<Duration>) -> Result<[f64; 2]> {
    let mut times = Vec::new();
    for round in 0..TRIES {
        std::thread::sleep(PAUSE);
        times.push(once(round)?);
    }
    Ok(median_and_worst(times))
}

/// Both are in milliseconds.
pub fn median_and_worst(mut times: Vec<Duration>) -> [f64; 2] {
    times.sort();
    [times[times.len() / 2], times[times.len() - 1]].map(|time| time.as_secs_f64() * 1000.0)
}
