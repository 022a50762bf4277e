//! A query that is waiting for a slot or running. It reads no data, and runs for as long as its
//! calls of `sleep` say.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::cluster::Session;
use crate::reply::{Error, Reply, Result};

pub struct Query {
    pub session: u32,
    pub frontend: usize,
    pub user: String,
    pub database: String,
    pub text: String,
    /// The id and name of its group.
    pub group: Option<(i64, String)>,
    /// This is `None` if the query skipped the queue.
    pub ticket: Option<Ticket>,
    pub arrived: Moment,
    /// This is `None` while the query waits.
    pub started: Option<Moment>,
    pub duration: Duration,
    pub outcome: Result<Reply>,
}

/// What [`Simulator::running_queries`](crate::Simulator::running_queries) tells of a query.
pub struct RunningQuery {
    pub session: u32,
    pub user: String,
    /// This is empty if the query has no group.
    pub group: String,
    pub text: String,
    pub arrived: Timestamp,
    pub waited: Duration,
    pub ran: Duration,
}

/// A query's place in a queue, with the limits that the queue had when the query arrived.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub group: u64,
    /// Some releases give a group a new queue at each ALTER, and this tells those queues apart.
    pub generation: u64,
    pub limits: Limits,
}

#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub slots: usize,
    pub capacity: usize,
    pub wait: Duration,
}

/// A point in time by both clocks: the monotonic one for durations, and the wall clock for display.
#[derive(Clone, Copy)]
pub struct Moment {
    instant: Instant,
    pub time: Timestamp,
}

impl Moment {
    pub fn now() -> Self {
        Self {
            instant: Instant::now(),
            time: Timestamp::now(),
        }
    }

    pub fn elapsed(self) -> Duration {
        self.instant.elapsed()
    }
}

impl Query {
    /// A query that has just arrived and waits.
    pub fn new(session: &Session, text: &str, duration: Duration, outcome: Result<Reply>) -> Self {
        Self {
            session: session.id,
            frontend: session.frontend,
            user: session.user.clone(),
            database: session.database.clone(),
            text: text.into(),
            group: None,
            ticket: None,
            arrived: Moment::now(),
            started: None,
            duration,
            outcome,
        }
    }

    pub fn id(&self) -> String {
        format!(
            "{:016x}-{:016x}",
            self.arrived.time.as_nanosecond(),
            self.session
        )
    }

    pub fn as_running(&self) -> Option<RunningQuery> {
        let started = self.started?;
        if self.is_done() {
            return None;
        }
        let (_, group) = self.group.clone().unwrap_or_default();
        Some(RunningQuery {
            session: self.session,
            user: self.user.clone(),
            group,
            text: self.text.clone(),
            arrived: self.arrived.time,
            waited: started.instant - self.arrived.instant,
            ran: started.elapsed(),
        })
    }

    pub fn is_waiting(&self) -> bool {
        self.started.is_none()
    }

    pub fn start(&mut self) {
        self.started = Some(Moment::now());
    }

    /// Makes it fail at once.
    pub fn abort(&mut self, error: Error) {
        self.start();
        self.duration = Duration::ZERO;
        self.outcome = Err(error);
    }

    pub fn is_done(&self) -> bool {
        self.started
            .is_some_and(|started| started.elapsed() >= self.duration)
    }
}
