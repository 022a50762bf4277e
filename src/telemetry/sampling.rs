//! Samples one cluster in a task of its own, and keeps the latest sample for whoever asks.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, MissedTickBehavior},
};
use tracing::Instrument;

use crate::{
    api::ClusterFacts,
    engine::{Engine, Sampler, Target},
    model::{Detail, Sample},
};

pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);

pub struct Reading {
    /// When the sample was begun, so that no figure in it is older.
    pub at: Instant,
    pub took: Duration,
    pub sample: Sample,
}

/// `None` while nothing is sampled. It closes when its [`Sampling`] is dropped.
pub type Latest = watch::Receiver<Option<Arc<Reading>>>;

#[derive(Default)]
pub struct Sampling {
    latest: watch::Sender<Option<Arc<Reading>>>,
    source: Option<(Target, ClusterFacts, Duration)>,
    task: JoinSet<()>,
}

impl Sampling {
    pub fn subscribe(&self) -> Latest {
        self.latest.subscribe()
    }

    /// Samples a target from when its engine has first answered. That goes on while the engine is `None`, since
    /// other frontends may answer when the endpoint does not.
    pub fn follow(&mut self, target: Option<&Target>, engine: Option<&dyn Engine>, interval: Duration) {
        if self.source.take_if(|(sampled, ..)| Some(&*sampled) != target).is_some() {
            self.task = JoinSet::new();
            self.latest.send_replace(None);
        }
        let Some((target, engine)) = target.zip(engine) else { return };
        let facts = engine.facts();
        if self.source.as_ref().is_none_or(|(_, known, every)| *known != facts || *every != interval) {
            (self.source, self.task) = (Some((target.clone(), facts, interval)), JoinSet::new());
            let sampler = engine.sampler(target, Detail::Counts);
            self.task.spawn(run(sampler, interval, self.latest.clone()).in_current_span());
        }
    }
}

async fn run(mut sampler: Box<dyn Sampler>, interval: Duration, latest: watch::Sender<Option<Arc<Reading>>>) {
    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut gaps = 0;
    loop {
        ticks.tick().await;
        let (at, sample) = (Instant::now(), sampler.sample().await);
        // By their number, because the words of one gap vary from sample to sample.
        match (std::mem::replace(&mut gaps, sample.gaps.len()), gaps) {
            (before, now) if now > before => tracing::warn!("sampling: {}", sample.gaps.join("; ")),
            (1.., 0) => tracing::info!("samples are complete again"),
            _ => {}
        }
        latest.send_replace(Some(Arc::new(Reading { at, took: at.elapsed(), sample })));
    }
}
