//! The connections to the endpoint of a Doris or StarRocks cluster.
//!
//! A request takes an idle connection. If there is none and the pool has room, another is opened in
//! the background, and the request takes whichever connection comes first. Requests are served in
//! the order in which they came.

use std::{
    collections::BTreeMap,
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex, MutexGuard, Weak},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::{
    connection::{Connection, Health, Table},
    failure::{Failure, unless_outage},
    identity::{self, Identity},
    target::Target,
};
use crate::{api::Reason, model::Problem};

/// The fewest connections that Sluice's own account may be limited to.
pub const FEWEST_CONNECTIONS: i64 = 8;
const LARGEST_ROOM: i64 = 48;
/// This many connections stay open however long they are idle. That is enough for a resync, which
/// would otherwise have to log in again each time.
const WARM: usize = 10;
const LONGEST_IDLE: Duration = Duration::from_secs(5);
/// How long to do without more connections after one could not be opened. It doubles with each
/// failure in a row.
const FIRST_BACKOFF: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

/// What every connection of a pool has in common with the first.
pub struct Session {
    pub target: Target,
    /// The statement that is sent first on each connection.
    pub set_up: String,
    pub identity: Identity,
    pub version: String,
}

/// A statement that brings one connection up to date. See [`Pool::refresh_each`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Refresh {
    pub sql: &'static str,
    /// What it means if the engine refuses the statement.
    pub failure: &'static str,
}

/// The cluster's settings, as they were read in one epoch, are out of date in the next. An epoch
/// ends when Sluice changes a setting or loses a connection, since a frontend forgets some settings
/// when it restarts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Epoch(u64);

struct Shared {
    session: Session,
    state: Mutex<State>,
    /// Only the request that holds this waits for [`Self::changed`]. The lock is fair, so the
    /// others keep their order.
    front_of_queue: tokio::sync::Mutex<()>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// The one that was used last is at the end.
    idle: Vec<Pooled>,
    /// How many connections are idle or in use.
    open: usize,
    opening: usize,
    /// How many requests have no connection yet.
    waiting: usize,
    room: usize,
    backoff: Option<Backoff>,
    /// When and why the pool last found itself without any connection.
    failure: Option<(Instant, Problem)>,
    /// Set for good once the endpoint has led to another cluster or release.
    mismatch: Option<Problem>,
    /// How many connections the server has closed.
    losses: u64,
    setting_changes: u64,
    /// The number of the latest call of [`Pool::refresh_each`], and that of the latest call for
    /// each statement.
    refresh_count: u64,
    refreshes: BTreeMap<Refresh, u64>,
    is_trimming: bool,
}

struct Backoff {
    length: Duration,
    until: Instant,
}

struct Pooled {
    connection: Connection,
    opened_at: Instant,
    idle_since: Instant,
    /// The `refresh_count` up to which it has been refreshed.
    refreshed: u64,
}

/// A connection that goes back to the pool when it is dropped, unless it is broken or in the middle
/// of a query.
pub struct Lease {
    pool: Pool,
    pooled: Option<Pooled>,
}

/// Counts a request as waiting for as long as it lives.
struct Waiting<'a>(&'a Pool);

impl Pool {
    /// `first` has been set up already.
    pub fn new(first: Connection, session: Session) -> Self {
        let state = State {
            idle: vec![Pooled::new(first)],
            open: 1,
            room: room_within(FEWEST_CONNECTIONS),
            ..State::default()
        };
        Self(Arc::new(Shared {
            session,
            state: Mutex::new(state),
            front_of_queue: Default::default(),
            changed: Notify::new(),
        }))
    }

    /// How many connections the pool may have.
    pub fn room(&self) -> usize {
        self.state().room
    }

    /// Takes in the `max_user_connections` of Sluice's account.
    pub fn set_connection_limit(&self, limit: i64) {
        let mut state = self.state();
        state.room = room_within(limit);
        let surplus = state.open.saturating_sub(state.room).min(state.idle.len());
        state.close_oldest(surplus);
    }

    /// Rises when the server closes a connection, as it does when it restarts.
    pub fn losses(&self) -> u64 {
        self.state().losses
    }

    pub fn epoch(&self) -> Epoch {
        let state = self.state();
        Epoch(state.losses + state.setting_changes)
    }

    pub fn note_changed_setting(&self) {
        self.state().setting_changes += 1;
    }

    /// Has each connection send a statement before it is next used.
    pub fn refresh_each(&self, refresh: Refresh) {
        let state = &mut *self.state();
        state.refresh_count += 1;
        state.refreshes.insert(refresh, state.refresh_count);
    }

    /// Sends a statement that changes nothing.
    pub async fn query(&self, sql: &str) -> Result<Table, Problem> {
        Ok(self.try_query(sql).await?)
    }

    /// Like [`Self::query`], for a caller that needs to know the cause of a failure.
    pub async fn try_query(&self, sql: &str) -> Result<Table, Failure> {
        let (_, reply) = self.query_and_keep(sql).await?;
        reply
    }

    /// Like [`Self::try_query`], and keeps the connection for what must follow on it.
    pub async fn query_and_keep(
        &self,
        sql: &str,
    ) -> Result<(Lease, Result<Table, Failure>), Problem> {
        let (lease, reply) = self.take().await?.query_to_the_end(sql).await?;
        if lease.health() != Health::Closed {
            return Ok((lease, reply));
        }
        // The server may have closed it while it was idle, which is no outage unless a new
        // connection fails too.
        drop(lease);
        self.take().await?.query_to_the_end(sql).await
    }

    /// A connection for statements that cannot be repeated. One that has long been idle is tried
    /// out first.
    pub async fn lease(&self) -> Result<Lease, Problem> {
        let mut lease = self.take().await?;
        if lease.pooled().idle_since.elapsed() > LONGEST_IDLE && lease.ping().await.is_err() {
            drop(lease);
            lease = self.take().await?;
        }
        lease.refresh().await?;
        Ok(lease)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().expect("no holder panics")
    }

    async fn take(&self) -> Result<Lease, Problem> {
        let asked_at = Instant::now();
        let _waiting = Waiting::new(self);
        self.grow(&mut self.state());
        let _front = self.0.front_of_queue.lock().await;
        loop {
            if let Some(pooled) = self.try_take(asked_at)? {
                return Ok(Lease {
                    pool: self.clone(),
                    pooled: Some(pooled),
                });
            }
            self.0.changed.notified().await;
        }
    }

    fn try_take(&self, asked_at: Instant) -> Result<Option<Pooled>, Problem> {
        let mut state = self.state();
        if let Some(problem) = &state.mismatch {
            return Err(problem.clone());
        }
        if let Some(pooled) = state.take_first_opened() {
            return Ok(Some(pooled));
        }
        if let Some((failed_at, problem)) = &state.failure
            && *failed_at > asked_at
        {
            return Err(problem.clone());
        }
        self.grow(&mut state);
        Ok(None)
    }

    /// Starts to open a connection for each request that would otherwise wait, as far as that is
    /// allowed.
    fn grow(&self, state: &mut State) {
        while state.waiting > state.idle.len() + state.opening && state.may_open_another() {
            state.opening += 1;
            let pool = self.clone();
            tokio::spawn(async move {
                let opened = pool.open().await;
                pool.admit(opened);
            });
        }
    }

    async fn open(&self) -> Result<Connection, Problem> {
        let session = &self.0.session;
        let mut connection = Connection::open(&session.target).await?;
        // Another cluster may well refuse the set-up, so the identity comes first.
        let identity = Identity::read(&mut connection).await?;
        if !identity.is_same_cluster(&session.identity) {
            return Err(self.mismatch("the endpoint now leads to another cluster"));
        }
        // An upgrade closes the connections. Until then, frontends of two releases may serve side
        // by side.
        if self.losses() > 0 && identity::read_version(&mut connection).await? != session.version {
            return Err(self.mismatch("the engine has changed its release"));
        }
        connection.query(&session.set_up).await?;
        Ok(connection)
    }

    fn mismatch(&self, what: &str) -> Problem {
        let problem = Reason::ClusterUnreachable.because(format!("{what}; Sluice connects again"));
        self.state().mismatch = Some(problem.clone());
        problem
    }

    fn admit(&self, opened: Result<Connection, Problem>) {
        let mut state = self.state();
        state.opening -= 1;
        match opened {
            Ok(connection) => {
                state.open += 1;
                state.backoff.take_if(|backoff| backoff.is_over());
                self.put_back(&mut state, Pooled::new(connection));
            }
            Err(problem) => {
                state.back_off();
                if state.open == 0 && state.opening == 0 {
                    state.failure = Some((Instant::now(), problem));
                }
            }
        }
        self.0.changed.notify_one();
    }

    fn put_back(&self, state: &mut State, mut pooled: Pooled) {
        let health = pooled.connection.health();
        if health == Health::Closed {
            // Whatever closed this one has probably closed the idle ones too.
            state.losses += 1;
            state.close_oldest(state.idle.len());
        }
        if health != Health::Ready || state.open > state.room {
            state.open -= 1;
            return;
        }
        pooled.idle_since = Instant::now();
        state.idle.push(pooled);
        if state.open > WARM && !state.is_trimming {
            state.is_trimming = true;
            tokio::spawn(trim(Arc::downgrade(&self.0)));
        }
    }
}

/// A little under half of the account's limit. The rest is for the samplers, the commands and a
/// second replica.
fn room_within(connection_limit: i64) -> usize {
    ((connection_limit - 4) / 2).clamp(1, LARGEST_ROOM) as usize
}

/// Closes connections that have been idle for long, until only the warm ones are left.
async fn trim(shared: Weak<Shared>) {
    loop {
        sleep(LONGEST_IDLE).await;
        let Some(pool) = shared.upgrade().map(Pool) else {
            return;
        };
        let mut state = pool.state();
        let unused = state
            .idle
            .partition_point(|pooled| pooled.idle_since.elapsed() >= LONGEST_IDLE);
        let surplus = state.open.saturating_sub(WARM);
        state.close_oldest(unused.min(surplus));
        if state.open <= WARM {
            state.is_trimming = false;
            return;
        }
    }
}

impl State {
    fn may_open_another(&self) -> bool {
        if self.mismatch.is_some() || self.open + self.opening >= self.room {
            return false;
        }
        if self.open == 0 {
            return self.opening == 0;
        }
        match &self.backoff {
            Some(backoff) => backoff.is_over() && self.opening == 0,
            // The pool grows in waves, so that few logins are refused if the engine takes no more.
            None => self.opening < 3 * self.open,
        }
    }

    /// A connection keeps a buffer as large as the longest row that it has read, which for a large
    /// role is a megabyte. Taking them in this order leaves such rows to the same few connections.
    fn take_first_opened(&mut self) -> Option<Pooled> {
        let first = (0..self.idle.len()).min_by_key(|at| self.idle[*at].opened_at)?;
        Some(self.idle.remove(first))
    }

    fn back_off(&mut self) {
        let length = match &self.backoff {
            None => FIRST_BACKOFF,
            Some(last) if last.is_over() => (last.length * 2).min(LONGEST_BACKOFF),
            // Attempts that were under way together count once.
            Some(_) => return,
        };
        let until = Instant::now() + length;
        self.backoff = Some(Backoff { length, until });
    }

    fn close_oldest(&mut self, count: usize) {
        self.idle.drain(..count);
        self.open -= count;
    }
}

impl Backoff {
    fn is_over(&self) -> bool {
        self.until <= Instant::now()
    }
}

impl Pooled {
    fn new(connection: Connection) -> Self {
        Self {
            connection,
            opened_at: Instant::now(),
            idle_since: Instant::now(),
            refreshed: 0,
        }
    }
}

impl<'a> Waiting<'a> {
    fn new(pool: &'a Pool) -> Self {
        pool.state().waiting += 1;
        Self(pool)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state().waiting -= 1;
    }
}

impl Lease {
    fn pooled(&mut self) -> &mut Pooled {
        self.pooled.as_mut().expect("it is taken only on drop")
    }

    /// Runs in a task of its own, so that the connection outlives a caller that stops waiting.
    async fn query_to_the_end(
        mut self,
        sql: &str,
    ) -> Result<(Self, Result<Table, Failure>), Problem> {
        let sql = sql.to_owned();
        let task = tokio::spawn(async move {
            let reply = match self.refresh().await {
                Ok(()) => self.try_query(&sql).await,
                Err(problem) => Err(problem.into()),
            };
            (self, reply)
        });
        task.await
            .map_err(|error| Reason::ClusterUnreachable.because(error.to_string()))
    }

    async fn refresh(&mut self) -> Result<(), Problem> {
        let refreshes = self.pool.state().refreshes.clone();
        let refreshed = self.pooled().refreshed;
        for (Refresh { sql, failure }, count) in &refreshes {
            if *count > refreshed
                && let Err(refusal) = unless_outage(self.query(sql).await)?
            {
                return Err(Reason::ClusterUnreachable.because(format!("{failure}: {refusal}")));
            }
        }
        self.pooled().refreshed = refreshes.into_values().max().unwrap_or_default();
        Ok(())
    }
}

impl Deref for Lease {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        let pooled = self.pooled.as_ref().expect("it is taken only on drop");
        &pooled.connection
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.pooled().connection
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(pooled) = self.pooled.take() {
            self.pool.put_back(&mut self.pool.state(), pooled);
            self.pool.0.changed.notify_one();
        }
    }
}
