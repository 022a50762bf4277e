//! What every engine has: frontends, backends, sessions, tables and running queries.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::catalog::Catalog;
use crate::options::{Engine, Options};
use crate::past::PastQuery;
use crate::reply::{Error, Reply, Result};
use crate::running::Query;
use crate::settings::Values;

pub struct Cluster {
    pub id: u32,
    pub engine: Engine,
    pub cloud: bool,
    pub frontends: Vec<Frontend>,
    /// The frontend that takes the writes.
    pub master: usize,
    pub backends: Vec<Backend>,
    pub catalog: Catalog,
    /// The frontend and user of each session, by its id.
    pub sessions: BTreeMap<u32, (usize, String)>,
    /// The running and waiting queries, in order of arrival.
    pub queries: Vec<Query>,
    /// What a test has put in the audit table.
    pub past_queries: Vec<PastQuery>,
    /// The frontends' configuration file.
    pub config: Values,
    /// What `SET GLOBAL` has set.
    pub globals: Values,
    last_id: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Up,
    Hung,
    Stopped,
}

/// What a frontend has counted since it started.
#[derive(Default)]
pub struct Counters {
    /// Doris: the statements that any block rule has refused.
    pub rule_hits: u64,
    /// StarRocks: the waits that have timed out, by group.
    pub timeouts: BTreeMap<String, u64>,
    /// StarRocks: the queries that have failed after they were planned, by group.
    pub failures: BTreeMap<String, u64>,
}

pub struct Frontend {
    pub address: SocketAddr,
    pub http_port: u16,
    pub counters: Counters,
    pub health: Health,
    /// False once it has been dropped from the cluster.
    pub member: bool,
    pub started: Timestamp,
    /// The values of the configuration file, overlaid with those that were set since the start.
    pub config: Values,
}

pub struct Backend {
    pub id: u64,
    pub host: String,
    pub port: u16,
    pub alive: bool,
    /// The name of its compute group.
    pub compute_group: String,
    /// The id of its compute group, which outside cloud mode is the name.
    pub compute_group_id: String,
    /// On Doris before 4.x, the tags of the groups that it gets, separated by commas.
    pub group_tags: Option<String>,
    pub config: Values,
}

pub struct Session {
    pub id: u32,
    pub frontend: usize,
    pub client: IpAddr,
    pub user: String,
    /// The host pattern of the account that it logged in to.
    pub host: String,
    pub database: String,
    pub variables: Values,
    /// On Doris, the compute groups in the user's `resource_tags` at the time of the login.
    pub compute_groups: Vec<String>,
    /// On StarRocks, the roles that the login or `SET ROLE` has activated.
    pub active_roles: Vec<String>,
    /// When the current statement arrived.
    pub statement_started: Instant,
    /// When the frontend's policies last looked at this session.
    pub policies_checked: Instant,
    /// The master's reply to a write, which waits until this frontend has replayed it.
    pub held_reply: Option<Result<Reply>>,
}

impl Session {
    /// The user's name and the host pattern.
    pub fn identity(&self) -> (String, String) {
        (self.user.clone(), self.host.clone())
    }

    /// The account as the engines print it.
    pub fn account(&self) -> String {
        format!("'{}'@'{}'", self.user, self.host)
    }
}

impl Cluster {
    pub fn new(options: &Options, addresses: &[SocketAddr]) -> Self {
        let config: Values = options.config.iter().cloned().collect();
        let frontend = |&address| Frontend {
            address,
            http_port: 0,
            counters: Counters::default(),
            health: Health::Up,
            member: true,
            started: Timestamp::now(),
            config: config.clone(),
        };
        let mut cluster = Self {
            id: (RandomState::new().hash_one(()) >> 33) as u32,
            engine: options.engine,
            cloud: options.cloud,
            frontends: addresses.iter().map(frontend).collect(),
            master: 0,
            backends: Vec::new(),
            catalog: Catalog::default(),
            sessions: BTreeMap::new(),
            queries: Vec::new(),
            past_queries: Vec::new(),
            config,
            globals: Values::new(),
            // Doris 4.x starts its ids at the time of its first start.
            last_id: match options.engine {
                Engine::Doris4 => Timestamp::now().as_millisecond().unsigned_abs(),
                _ => 10_000,
            },
        };
        for port in (9050..).take(options.backends) {
            cluster.add_backend("127.0.0.1", port, cluster.default_compute_group());
        }
        cluster
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn default_compute_group(&self) -> &'static str {
        if self.cloud {
            "default_compute_group"
        } else {
            "default"
        }
    }

    /// Adds a backend at `host:port`. The error is the engine's message.
    pub fn add_backend_at(&mut self, address: &str, compute_group: &str) -> Result<(), String> {
        let (host, port) = parse_address(address)?;
        if self.backend_index(host, port).is_some() {
            return Err(format!("Same backend already exists[{address}]"));
        }
        self.add_backend(host, port, compute_group);
        Ok(())
    }

    /// Drops the backend at `host:port`. The error is the engine's message.
    pub fn drop_backend_at(&mut self, address: &str) -> Result<(), String> {
        let (host, port) = parse_address(address)?;
        let Some(index) = self.backend_index(host, port) else {
            return Err(format!("backend does not exists[{address}]"));
        };
        self.backends.remove(index);
        Ok(())
    }

    fn backend_index(&self, host: &str, port: u16) -> Option<usize> {
        self.backends
            .iter()
            .position(|backend| backend.host == host && backend.port == port)
    }

    fn add_backend(&mut self, host: &str, port: u16, compute_group: &str) {
        let id = self.next_id();
        let compute_group_id = match self.compute_group_id(compute_group) {
            Some(id) => id.into(),
            None if self.cloud => format!("cg_{id:x}"),
            None => compute_group.into(),
        };
        self.backends.push(Backend {
            id,
            host: host.into(),
            port,
            alive: true,
            compute_group: compute_group.into(),
            compute_group_id,
            group_tags: None,
            config: Values::new(),
        });
    }

    /// The id of the compute group of this name, if it has a backend.
    pub fn compute_group_id(&self, name: &str) -> Option<&str> {
        self.backends
            .iter()
            .find(|backend| backend.compute_group == name)
            .map(|backend| backend.compute_group_id.as_str())
    }

    /// The names of the compute groups that have a backend, by id.
    pub fn compute_groups(&self) -> BTreeMap<String, String> {
        self.backends
            .iter()
            .map(|backend| {
                (
                    backend.compute_group_id.clone(),
                    backend.compute_group.clone(),
                )
            })
            .collect()
    }

    pub fn has_live_backend(&self) -> bool {
        self.live_backends().next().is_some()
    }

    pub fn live_backends(&self) -> impl Iterator<Item = &Backend> {
        self.backends.iter().filter(|backend| backend.alive)
    }

    /// Whether a frontend answers a session's statement. If the frontend hangs, this returns
    /// `Error::Pending` until the statement has waited for `timeout`.
    pub fn answers(&self, frontend: usize, session: &Session, timeout: Duration) -> Result<bool> {
        match self.frontends[frontend].health {
            Health::Hung if session.statement_started.elapsed() < timeout => Err(Error::Pending),
            health => Ok(health == Health::Up),
        }
    }

    /// The index of the session's query in `queries`, if it has one.
    pub fn query_of(&self, session: &Session) -> Option<usize> {
        self.queries
            .iter()
            .position(|query| query.session == session.id)
    }

    /// How many queries of a group the backends are running.
    pub fn running_in(&self, group: u64) -> usize {
        let in_group = |query: &&Query| {
            query
                .group
                .as_ref()
                .is_some_and(|(id, _)| *id == group.cast_signed())
        };
        self.queries
            .iter()
            .filter(in_group)
            .filter(|query| !query.is_waiting())
            .count()
    }

    /// How many sessions the same user already has on the same frontend.
    pub fn sessions_of_same_user(&self, session: &Session) -> usize {
        self.sessions
            .values()
            .filter(|(frontend, user)| *frontend == session.frontend && *user == session.user)
            .count()
    }
}

/// Formats a time as the engines print it, in UTC.
pub fn format_time(time: Timestamp) -> String {
    time.strftime("%F %T").to_string()
}

fn parse_address(address: &str) -> Result<(&str, u16), String> {
    if let Some((host, port)) = address.rsplit_once(':')
        && let Ok(port) = port.parse()
    {
        return Ok((host, port));
    }
    Err(format!("Invalid host port: {address}"))
}
