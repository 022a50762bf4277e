//! When to read the whole engine, in order to find drift and the users that a change concerns. The
//! read runs in the background, so that passes go on meanwhile.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::{sync::oneshot, task::JoinSet, time::Instant};

use crate::{
    engine::Engine,
    model::{Depth, EngineState, Problem},
};

/// After a resync, the next one waits twice as long as that took, but no longer than this. So a
/// stream of edits cannot keep a large cluster reading all the time.
const LONGEST_REST: Duration = Duration::from_secs(3);

pub struct Resync {
    /// When the last periodic resync was due.
    last_periodic: Instant,
    is_requested: bool,
    /// The interval has passed since the last one began.
    is_periodic_due: bool,
    rests_until: Instant,
    /// A periodic one also waits twice as long as the last audit took. Audits go before bulk work,
    /// and on a very large cluster they would otherwise leave that work hardly any time.
    periodic_rests_until: Instant,
    audit_began: Option<Instant>,
    /// Set from the start of the read to the end of the audit.
    began: Option<Instant>,
    reading: Option<oneshot::Receiver<Result<EngineState, Problem>>>,
    /// Dropping it stops the read.
    reader: JoinSet<()>,
}

impl Resync {
    pub fn new() -> Self {
        Self {
            last_periodic: Instant::now(),
            is_requested: true,
            is_periodic_due: false,
            rests_until: Instant::now(),
            periodic_rests_until: Instant::now(),
            audit_began: None,
            began: None,
            reading: None,
            reader: JoinSet::new(),
        }
    }

    /// Asks for a resync that begins after this call, as soon as possible.
    pub fn request(&mut self) {
        self.is_requested = true;
    }

    /// Gives up the resync that is under way, and asks for another.
    pub fn start_over(&mut self) {
        *self = Self {
            last_periodic: self.last_periodic,
            ..Self::new()
        };
    }

    /// Tells whether the interval has passed. If so, it starts the next interval and asks for a
    /// resync.
    pub fn tick(&mut self, interval: Duration) -> bool {
        if self.last_periodic.elapsed() < interval {
            return false;
        }
        self.last_periodic = Instant::now();
        self.is_periodic_due = true;
        true
    }

    pub fn is_under_way(&self) -> bool {
        self.began.is_some()
    }

    /// When [`Self::tick`] or [`Self::start`] next has something to do.
    pub fn wake_at(&self, interval: Duration) -> Instant {
        let next_tick = self.last_periodic + interval;
        self.starts_at().map_or(next_tick, |it| it.min(next_tick))
    }

    /// When the next one may begin, if one is wanted and none is under way.
    fn starts_at(&self) -> Option<Instant> {
        if self.is_under_way() {
            None
        } else if self.is_requested {
            Some(self.rests_until)
        } else if self.is_periodic_due {
            Some(self.rests_until.max(self.periodic_rests_until))
        } else {
            None
        }
    }

    pub fn is_due(&self) -> bool {
        self.starts_at().is_some_and(|it| it <= Instant::now())
    }

    /// `on_read` is called once [`Self::take_reading`] has something to give.
    pub fn start(
        &mut self,
        engine: &Result<Arc<dyn Engine>, Problem>,
        on_read: impl FnOnce() + Send + 'static,
    ) {
        let (sender, reading) = oneshot::channel();
        let engine = engine.clone();
        self.is_requested = false;
        self.is_periodic_due = false;
        self.began = Some(Instant::now());
        self.reading = Some(reading);
        self.reader = JoinSet::new();
        self.reader.spawn(async move {
            let state = match engine {
                Ok(engine) => engine.read(Depth::Everything, &BTreeSet::new()).await,
                Err(offline) => Err(offline),
            };
            if sender.send(state).is_ok() {
                on_read();
            }
        });
    }

    pub fn take_reading(&mut self) -> Option<Result<EngineState, Problem>> {
        let state = self.reading.as_mut()?.try_recv().ok()?;
        self.reading = None;
        self.audit_began = Some(Instant::now());
        Some(state)
    }

    /// Notes that the audit of the reading has ended.
    pub fn finish(&mut self) {
        if let Some(began) = self.began.take() {
            self.rests_until = Instant::now() + (began.elapsed() * 2).min(LONGEST_REST);
        }
        if let Some(audit_began) = self.audit_began.take() {
            self.periodic_rests_until = Instant::now() + audit_began.elapsed() * 2;
        }
    }
}
