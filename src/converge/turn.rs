//! Decides when a pass has to stop for other work. Its *turn* is the time for which it may go on
//! writing although other work is waiting.
//!
//! A more urgent change cuts a pass short at once, even while it reads. A change that is just as
//! urgent waits until the turn is over, so that a steady stream of changes cannot keep the pass
//! from making progress. So does a change to a routing, if the backlog has already put this pass
//! ahead of such changes.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use super::news::Urgency;

const SHORTEST_TURN: Duration = Duration::from_millis(100);

pub struct Turn {
    own: Urgency,
    /// The urgency of the work that was already waiting when the pass began.
    waiting: Urgency,
    news: watch::Receiver<Urgency>,
    began: Instant,
    ends: Mutex<Option<Instant>>,
}

impl Turn {
    pub fn new(own: Urgency, waiting: Urgency, news: watch::Receiver<Urgency>) -> Self {
        Self {
            own,
            waiting,
            news,
            began: Instant::now(),
            ends: Mutex::default(),
        }
    }

    /// For a pass that nothing can interrupt.
    pub fn endless() -> Self {
        let (_, no_news) = watch::channel(Urgency::Bulk);
        Self::new(Urgency::Bulk, Urgency::Bulk, no_news)
    }

    /// Starts the turn, once the engine has been read. It lasts at least as long as that took, so
    /// that a pass which is interrupted again and again spends half of its time on writing.
    pub fn start(&self) {
        let length = self.began.elapsed().max(SHORTEST_TURN);
        *self.ends.lock().expect("no holder panics") = Some(Instant::now() + length);
    }

    /// Makes sure that the turn lasts a moment longer, so that a pass which has got this far can
    /// also send its steps or record their results.
    pub fn extend(&self) {
        let mut ends = self.ends.lock().expect("no holder panics");
        *ends = Some(Instant::now() + SHORTEST_TURN).max(*ends);
    }

    /// Whether the pass has to stop, because it is cut short, or because it has had its turn and
    /// other work is waiting.
    pub fn is_over(&self) -> bool {
        self.is_over_for(self.own)
    }

    /// Whether the pass has to stop writing for guests. That work is never more urgent than a
    /// routing, so it may have to stop before the rest of the pass does.
    pub fn is_over_for_guests(&self) -> bool {
        self.is_over_for(self.own.max(Urgency::Deletions))
    }

    /// Whether work of this urgency has to stop.
    fn is_over_for(&self, urgency: Urgency) -> bool {
        self.is_cut_short() || (self.time_is_up() && self.has_rival(urgency))
    }

    fn time_is_up(&self) -> bool {
        let ends = *self.ends.lock().expect("no holder panics");
        ends.is_some_and(|ends| ends <= Instant::now())
    }

    /// Whether other work is waiting that is at least this urgent.
    fn has_rival(&self, urgency: Urgency) -> bool {
        match self.waiting.min(*self.news.borrow()) {
            Urgency::Bulk => false,
            // A role's new routing may be waiting for the resync, so that counts as a routing.
            Urgency::Resync => Urgency::Users <= urgency,
            other => other <= urgency,
        }
    }

    /// Whether news has arrived that is too urgent to wait for the end of the turn.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short_by(*self.news.borrow())
    }

    fn is_cut_short_by(&self, news: Urgency) -> bool {
        // Resyncs come by themselves, and could end every read of a slow engine.
        news != Urgency::Resync && news < self.own && news < self.waiting
    }

    /// Waits for a read, unless the pass is cut short first.
    pub async fn unless_cut_short<T>(&self, read: impl Future<Output = T>) -> Option<T> {
        let mut news = self.news.clone();
        let cut_short = async { news.wait_for(|it| self.is_cut_short_by(*it)).await.is_ok() };
        tokio::select! {
            biased;
            reply = read => Some(reply),
            true = cut_short => None,
        }
    }
}
