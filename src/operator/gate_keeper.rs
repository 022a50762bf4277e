//! Moves one cluster's gates with each sample, even while a pass is under way. A gate that has
//! moved is news that cuts the pass short.

use std::sync::{Arc, Mutex, MutexGuard};

use k8s_openapi::jiff::Timestamp;
use tokio::{sync::Notify, time::sleep_until};

use super::{gates::Gates, intervals::Intervals, store::Store};
use crate::{
    model::Id,
    resolve::cluster_pause,
    telemetry::{Latest, RefusalFeed, Sampling},
};

pub struct GateKeeper {
    store: Arc<Store>,
    cluster: Id,
    samples: Latest,
    refusals: Arc<RefusalFeed>,
    gates: Mutex<Gates>,
    /// Tells [`Self::run`] that the gates have been updated from elsewhere.
    updated: Notify,
}

impl GateKeeper {
    pub fn new(store: Arc<Store>, cluster: Id, sampling: &Sampling) -> Self {
        Self {
            store,
            cluster,
            samples: sampling.subscribe(),
            refusals: sampling.refusals(),
            gates: Mutex::default(),
            updated: Notify::new(),
        }
    }

    pub fn gates(&self) -> MutexGuard<'_, Gates> {
        self.gates.lock().expect("no holder panics")
    }

    /// Never returns.
    pub async fn run(&self) {
        let mut samples = self.samples.clone();
        loop {
            let (has_gates, stale_at) = {
                let gates = self.gates();
                (!gates.is_empty(), gates.stale_at)
            };
            let goes_stale = async {
                match stale_at {
                    Some(time) => sleep_until(time).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                Ok(()) = samples.changed(), if has_gates => self.update(),
                () = goes_stale => self.update(),
                () = self.updated.notified() => {}
            }
        }
    }

    /// Takes in edits of the policies and pauses, without waiting for a sample.
    pub fn follow_specs(&self) {
        self.update();
        self.updated.notify_one();
    }

    fn update(&self) {
        let (store, id) = (&self.store, &self.cluster);
        let cluster = store.cluster(id);
        let interval = Intervals::of(cluster.as_ref().and_then(|it| it.cluster_spec())).sample;
        let pause = cluster.and_then(|it| cluster_pause(&it.resource, Timestamp::now()));
        let sample = self.samples.borrow().clone();

        let mut gates = self.gates();
        let before = gates.engaged();
        gates.update(
            &store.gated(id),
            |group| store.group_name(id, group),
            sample.as_deref(),
            &self.refusals,
            interval,
            pause.is_some(),
        );
        let after = gates.engaged();
        let is_any_engaged = after.values().any(|nodes| !nodes.is_empty());
        self.refusals.set_wanted(is_any_engaged);
        if after != before {
            store.tell(id, |news| news.gate_or_pause = true);
        }
    }
}
