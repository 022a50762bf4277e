//! Samples one cluster in the background, and keeps the latest sample for the gates and the
//! metrics. Rejections are counted in a separate task, so that a slow count does not delay a
//! sample.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, Interval, MissedTickBehavior},
};
use tracing::Instrument;

use super::{
    pace::{Due, Pace},
    refusals::RefusalFeed,
};
use crate::{
    api::ClusterFacts,
    engine::{Engine, Sampler, Tally, Target},
    model::{Detail, Rejections, Sample},
};

pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);
pub const REJECTION_INTERVAL: Duration = Duration::from_secs(60);
/// The schema allows nothing shorter, and a timer with an interval of zero would panic.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

pub struct Reading {
    /// When the sample was started, or last confirmed by a glance. Only the figures from slow reads
    /// can be older than this.
    pub at: Instant,
    pub took: Duration,
    pub sample: Sample,
}

/// Holds `None` while nothing is sampled. The channel closes when its [`Sampling`] is dropped.
pub type Latest = watch::Receiver<Option<Arc<Reading>>>;

#[derive(Default)]
pub struct Sampling {
    latest: watch::Sender<Option<Arc<Reading>>>,
    rejections: watch::Sender<Rejections>,
    refusals: Arc<RefusalFeed>,
    /// What the running tasks were started with.
    settings: Option<Settings>,
    has_gate: Arc<AtomicBool>,
    tasks: JoinSet<()>,
}

#[derive(PartialEq)]
struct Settings {
    target: Target,
    facts: ClusterFacts,
    interval: Duration,
    rejection_interval: Duration,
}

impl Sampling {
    pub fn subscribe(&self) -> Latest {
        self.latest.subscribe()
    }

    pub fn refusals(&self) -> Arc<RefusalFeed> {
        self.refusals.clone()
    }

    pub(super) fn subscribe_to_rejections(&self) -> watch::Receiver<Rejections> {
        self.rejections.subscribe()
    }

    /// A gate needs a reading at every tick, however idle the engine is.
    pub fn set_has_gate(&self, has_gate: bool) {
        self.has_gate.store(has_gate, Ordering::Relaxed);
    }

    /// Starts to sample a target once its engine has answered. Sampling goes on while `engine` is
    /// `None`, because other frontends may answer when the endpoint does not.
    pub fn follow(
        &mut self,
        target: Option<&Target>,
        engine: Option<&dyn Engine>,
        interval: Duration,
        rejection_interval: Duration,
    ) {
        if let Some(settings) = &self.settings
            && Some(&settings.target) != target
        {
            self.stop();
            self.latest.send_replace(None);
        }
        let (Some(target), Some(engine)) = (target, engine) else {
            return;
        };
        let settings = Settings {
            target: target.clone(),
            facts: engine.facts(),
            interval,
            rejection_interval,
        };
        if self.settings.as_ref() != Some(&settings) {
            self.stop();
            self.start(engine, settings);
        }
    }

    fn start(&mut self, engine: &dyn Engine, settings: Settings) {
        let sampler = engine.sampler(&settings.target, Detail::Counts);
        let task = sample_forever(
            sampler,
            settings.interval,
            self.has_gate.clone(),
            self.latest.clone(),
        );
        self.tasks.spawn(task.in_current_span());
        if !settings.rejection_interval.is_zero()
            && let Some(tally) = engine.tally(&settings.target)
        {
            let task = count_forever(tally, settings.rejection_interval, self.rejections.clone());
            self.tasks.spawn(task.in_current_span());
        }
        if let Some(counter) = engine.refusal_counter(&settings.target) {
            let task = self.refusals().fill(counter, ticks(settings.interval));
            self.tasks.spawn(task.in_current_span());
        }
        self.settings = Some(settings);
    }

    fn stop(&mut self) {
        self.settings = None;
        // Dropping the old set aborts its tasks.
        self.tasks = JoinSet::new();
        self.rejections.send_replace(Rejections::default());
    }
}

fn ticks(interval: Duration) -> Interval {
    let mut ticks = tokio::time::interval(interval.max(SHORTEST_INTERVAL));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

async fn count_forever(
    mut tally: Box<dyn Tally>,
    interval: Duration,
    latest: watch::Sender<Rejections>,
) {
    let mut ticks = ticks(interval);
    loop {
        ticks.tick().await;
        let rejections = tally.count().await;
        // This is not a warning, because some engines keep no such counts by default.
        if rejections.gaps.len() > latest.borrow().gaps.len() {
            tracing::info!(
                "cannot count rejections and time-outs: {}",
                rejections.gaps.join("; ")
            );
        }
        latest.send_replace(rejections);
    }
}

async fn sample_forever(
    mut sampler: Box<dyn Sampler>,
    interval: Duration,
    has_gate: Arc<AtomicBool>,
    latest: watch::Sender<Option<Arc<Reading>>>,
) {
    let mut ticks = ticks(interval);
    let mut pace = Pace::default();
    let mut sample = Sample::default();
    loop {
        ticks.tick().await;
        let at = Instant::now();
        let is_current = match pace.tick(has_gate.load(Ordering::Relaxed)) {
            Due::Nothing => continue,
            Due::Glance => sampler.glance().await,
            Due::Sample => false,
        };
        if !is_current {
            // A calm engine answers the slow reads in this time. On a busy one, the gates must not
            // wait for them.
            let next = sampler.sample_within(interval / 4).await;
            log_gaps(&sample, &next);
            pace.note_sample(next.is_quiet());
            sample = next;
        }
        latest.send_replace(Some(Arc::new(Reading {
            at,
            took: at.elapsed(),
            sample: sample.clone(),
        })));
    }
}

/// Gaps are compared by number, because the text of one gap varies from sample to sample.
fn log_gaps(previous: &Sample, next: &Sample) {
    if next.gaps.len() > previous.gaps.len() {
        tracing::warn!("samples are incomplete: {}", next.gaps);
    } else if next.gaps.is_empty() && !previous.gaps.is_empty() {
        tracing::info!("samples are complete again");
    }
}
