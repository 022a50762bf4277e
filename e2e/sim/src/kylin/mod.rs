//! A model of Apache Kylin 5's REST API for limits on queries, written from its source (branch
//! `kylin5`, commit 8118afb449). It has never been compared with a running Kylin.

mod blacklist;
mod login;
mod routes;
mod server;
mod state;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use tokio::runtime::Runtime;

pub use self::state::{Call, Health};
use self::state::{Node, State};
use crate::listener::{self, bind};
use crate::options::{Options, Tls};

#[derive(Clone)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A running cluster, which ends when this is dropped. Node 0 has mode `all`, and the others
/// `query`.
pub struct Kylin {
    shared: Shared,
    /// This is an `Option` only so that `drop` can take it.
    runtime: Option<Runtime>,
}

impl Kylin {
    /// Starts a cluster with the administrator `ADMIN`, whose password is `KYLIN`, and the project
    /// `learn_kylin`. It uses only the options `listen`, `frontends`, `tls` and `config`, which
    /// gives the lines of `kylin.properties`.
    pub fn start(options: &Options) -> Result<Self> {
        ensure!(options.frontends > 0, "a cluster needs at least one node");
        let tls = options.tls.as_ref().map(Tls::acceptor).transpose()?;
        let runtime = listener::new_runtime()?;
        let kylin = Self {
            shared: Shared(Arc::new(Mutex::new(State::new()))),
            runtime: Some(runtime),
        };
        let inside = kylin.runtime.as_ref().map(Runtime::enter);
        for node in 0..options.frontends {
            let port = match options.listen.port() {
                0 => 0,
                first => u16::try_from(usize::from(first) + node)
                    .context("the nodes' ports pass 65535")?,
            };
            let listener = bind(SocketAddr::new(options.listen.ip(), port))?.listen(128)?;
            kylin.shared.lock().nodes.push(Node::new(
                listener.local_addr()?,
                options.config.iter().cloned().collect(),
            ));
            tokio::spawn(server::serve(
                listener,
                tls.clone(),
                kylin.shared.clone(),
                node,
            ));
        }
        drop(inside);
        Ok(kylin)
    }

    pub fn address(&self, node: usize) -> SocketAddr {
        self.shared.lock().nodes[node].address
    }

    /// The name under which the cluster lists a node. This has the host name, although the node
    /// refers to itself by its IP address.
    pub fn name(&self, node: usize) -> String {
        self.shared.lock().nodes[node].name()
    }

    /// Adds a user, or replaces one and forgets its failed logins.
    pub fn set_user(&self, name: &str, password: &str, administrator: bool) {
        self.shared.lock().set_user(name, password, administrator);
    }

    /// Makes a call as an administrator would, and returns the reply's `data`. It is not logged.
    pub fn call(
        &self,
        method: &str,
        path: &str,
        body: serde_json::Value,
    ) -> Result<serde_json::Value> {
        let reply = routes::route(&mut self.shared.lock(), 0, method, path, &body);
        reply.map_err(|refusal| anyhow::anyhow!("{}", refusal.message))
    }

    /// How many sessions the calls over HTTP have opened.
    pub fn sessions(&self) -> usize {
        self.shared.lock().sessions
    }

    /// The calls that have been answered over HTTP, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        self.shared.lock().log.clone()
    }

    /// Returns the same as [`calls`](Self::calls), and empties the log.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.shared.lock().log)
    }

    /// Restarts a node with these lines at the end of its `kylin.properties`. They replace the
    /// lines that the previous restart added.
    pub fn restart(&self, node: usize, properties: &str) {
        let lines = properties.lines().filter_map(|line| line.split_once('='));
        self.shared.lock().nodes[node]
            .restart(lines.map(|(key, value)| (key.trim().into(), value.trim().into())));
    }

    pub fn set_health(&self, node: usize, health: Health) {
        self.shared.lock().nodes[node].health = health;
    }

    pub fn set_maintenance_mode(&self, on: bool) {
        self.shared.lock().maintenance = on;
    }

    /// The Spark tasks of a node's query engine.
    pub fn set_tasks(&self, node: usize, pending: u64, running: u64) {
        self.shared.lock().nodes[node].tasks = (pending, running);
    }

    /// Sends a query that scans this many rows. Returns its scheduler pool, or why the node refused
    /// it.
    pub fn query(
        &self,
        node: usize,
        project: &str,
        sql: &str,
        rows: i64,
    ) -> Result<&'static str, String> {
        self.shared.lock().query(node, project, sql, rows)
    }
}

impl Drop for Kylin {
    fn drop(&mut self) {
        // Unlike a plain drop, this is allowed inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
