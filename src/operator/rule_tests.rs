//! Runs the costly tests of rules on threads of their own. A rule is left out of the plan until its
//! results are there, so a regular expression that backtracks for a second delays nothing else.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use tokio::{
    sync::{Semaphore, oneshot},
    time::timeout,
};

use super::{cached::CachedResource, store::Store};
use crate::{
    api::Kind,
    model::{Desired, Id, Rule, Scope, Snapshot},
    plan::Selection,
    resolve::Resolution,
};

/// Nearly every rule is tested within this time, and then needs no second pass.
const PATIENCE: Duration = Duration::from_millis(50);

/// With so many tests at once, a cheap one does not queue behind a few costly ones.
const THREADS: usize = 16;

pub struct RuleTests {
    threads: Arc<Semaphore>,
    /// The rules that are being tested, each with its generation.
    running: Arc<Mutex<BTreeSet<(Id, i64)>>>,
}

/// The rules that a pass over this scope may apply, under the names that they have in the engine.
pub fn rules<'a>(
    resolution: &Resolution,
    scope: &Scope,
    resources: &'a [Arc<CachedResource>],
) -> Vec<(&'a Arc<CachedResource>, Rule)> {
    let mut rules = Vec::new();
    for position in Selection::new(resolution, scope).positions {
        let (resolved, cached) = (&resolution.resources[position], &resources[position]);
        if cached.id().kind == Kind::SqlBlockRule
            && let Ok(Desired::Rule(rule)) = resolved.desired()
        {
            rules.push((cached, rule.clone()));
        }
    }
    rules
}

impl RuleTests {
    pub fn new() -> Self {
        Self {
            threads: Arc::new(Semaphore::new(THREADS)),
            running: Arc::default(),
        }
    }

    /// Starts the tests that are missing, and waits a moment for them. One that takes longer asks
    /// for another pass when it ends.
    pub async fn run(
        &self,
        rules: &[(&Arc<CachedResource>, Rule)],
        snapshot: &Snapshot,
        store: &Arc<Store>,
    ) {
        let mut shared_snapshot = None;
        let mut endings = Vec::new();
        for (cached, rule) in rules {
            if rule.is_tested(&*snapshot.dialect) {
                continue;
            }
            let key = (cached.id().clone(), cached.resource.generation);
            if !self
                .running
                .lock()
                .expect("no holder panics")
                .insert(key.clone())
            {
                continue;
            }
            let snapshot = shared_snapshot.get_or_insert_with(|| Arc::new(snapshot.clone()));
            let (rule, snapshot, cached) =
                (Rule::clone(rule), snapshot.clone(), Arc::clone(cached));
            let (running, store) = (self.running.clone(), store.clone());
            let (ended, ending) = oneshot::channel();
            let threads = self.threads.clone();
            tokio::spawn(async move {
                let _thread = threads.acquire().await;
                let test = tokio::task::spawn_blocking(move || rule.test(&snapshot));
                test.await.ok();
                running.lock().expect("no holder panics").remove(&key);
                let was_awaited = ended.send(()).is_ok();
                if !was_awaited {
                    store.revisit(&cached);
                }
            });
            endings.push(ending);
        }
        timeout(PATIENCE, join_all(endings)).await.ok();
    }
}
