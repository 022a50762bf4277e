//! Tells a cluster's task when a schedule's transition, an expiry or the end of a pause has come.
//! It runs beside the passes, so that this news cuts a long pass short like any other.

use std::{sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use tokio::{sync::watch, time::timeout};

use super::store::Store;
use crate::model::Id;

/// A sleep runs on the monotonic clock, so the wall clock is read this often in case it has jumped.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub struct Timekeeper {
    store: Arc<Store>,
    cluster: Id,
    next_change: watch::Sender<Option<Timestamp>>,
}

impl Timekeeper {
    pub fn new(store: Arc<Store>, cluster: Id) -> Self {
        Self {
            store,
            cluster,
            next_change: watch::Sender::default(),
        }
    }

    /// Asks for news at this time. Of several times the earliest counts, and the pass that follows
    /// it names the next.
    pub fn wake_at(&self, time: Timestamp) {
        self.next_change.send_if_modified(|known| {
            let is_earlier = known.is_none_or(|known| time < known);
            if is_earlier {
                *known = Some(time);
            }
            is_earlier
        });
    }

    /// Never returns.
    pub async fn run(&self) {
        let mut next_change = self.next_change.subscribe();
        loop {
            let time = *next_change.borrow_and_update();
            let Some(time) = time else {
                next_change.changed().await.ok();
                continue;
            };
            let now = Timestamp::now();
            if time <= now {
                self.next_change.send_replace(None);
                self.announce(time, now);
                continue;
            }
            let wait = time.duration_since(now).unsigned_abs().min(LONGEST_SLEEP);
            timeout(wait, next_change.changed()).await.ok();
        }
    }

    /// Tells of all that has changed from `first` to `now`.
    fn announce(&self, first: Timestamp, now: Timestamp) {
        let resources = self.store.resources(&self.cluster);
        self.store.tell(&self.cluster, |news| {
            news.objects = true;
            news.needs_resync = true;
            for cached in &resources {
                let resource = &cached.resource;
                let expiry = resource.expires_at;
                let has_just_expired = expiry.is_some_and(|time| (first..=now).contains(&time));
                if has_just_expired || resource.is_schedule() {
                    news.note(resource, None);
                }
            }
        });
        // The next pass would overlook an expiry that comes before it has begun.
        let expiries = resources.iter().filter_map(|it| it.resource.expires_at);
        if let Some(next) = expiries.filter(|time| *time > now).min() {
            self.wake_at(next);
        }
    }
}
