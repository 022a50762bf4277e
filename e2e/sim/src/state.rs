//! The state that a simulator's handle and all its connections share, behind one lock.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::cluster::Cluster;
use crate::dialect::Dialect;
use crate::doris::Doris;
use crate::options::Options;
use crate::starrocks::StarRocks;

/// A text that a client sent, and how it ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub user: String,
    pub frontend: usize,
    pub text: String,
    /// The message of the error that it got.
    pub error: Option<String>,
}

impl Statement {
    pub fn is_ok(&self) -> bool {
        self.error.is_none()
    }

    /// Whether it is meant to change the cluster, rather than to read it or to set up a session.
    pub fn is_write(&self) -> bool {
        let mut words = self.text.split_whitespace().map(str::to_uppercase);
        let first = words.next().unwrap_or_default();
        let second = words.next().unwrap_or_default();
        match first.as_str() {
            "SET" => matches!(
                second.as_str(),
                "PROPERTY" | "GLOBAL" | "PASSWORD" | "DEFAULT"
            ),
            "ADMIN" => second != "SHOW",
            "SHOW" | "SELECT" | "EXPLAIN" | "USE" | "SYNC" => false,
            _ => true,
        }
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}@{}: {}", self.user, self.frontend, self.text)?;
        if let Some(error) = &self.error {
            write!(formatter, " -- {error}")?;
        }
        Ok(())
    }
}

/// Counts of logins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Connections {
    /// Accepted since the start.
    pub opened: usize,
    /// Accepted and not yet closed.
    pub open: usize,
    /// Refused since the start.
    pub refused: usize,
}

/// What happens to a statement instead of being run and answered as usual.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It does not run, and gets an error with this message.
    Fail(String),
    /// It does not run, and is answered with success.
    Ignore,
    /// It waits until the fault is cleared.
    Stall,
    /// It runs, and the connection is closed before the reply.
    LoseReply,
}

pub struct State {
    pub cluster: Cluster,
    pub dialect: Box<dyn Dialect>,
    pub log: Vec<Statement>,
    /// Each fault applies to the statements that contain the text beside it.
    pub faults: Vec<(String, Fault)>,
    /// How many statements have met [`Fault::Stall`].
    pub stalled: usize,
    /// The counts of logins, by user.
    pub logins: BTreeMap<String, Connections>,
    pub last_session: u32,
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<State>>);

impl Shared {
    pub fn new(options: &Options, addresses: &[SocketAddr]) -> Self {
        let (cluster, dialect) = new_cluster(options, addresses);
        let state = State {
            cluster,
            dialect,
            log: vec![],
            faults: vec![],
            stalled: 0,
            logins: [].into(),
            last_session: 0,
        };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A new cluster, as it is after its first start.
pub fn new_cluster(options: &Options, addresses: &[SocketAddr]) -> (Cluster, Box<dyn Dialect>) {
    let mut cluster = Cluster::new(options, addresses);
    let mut dialect: Box<dyn Dialect> = match options.engine {
        engine if engine.is_starrocks() => Box::new(StarRocks::new()),
        engine => Box::new(Doris::new(engine)),
    };
    dialect.start(&mut cluster, 0);
    (cluster, dialect)
}
