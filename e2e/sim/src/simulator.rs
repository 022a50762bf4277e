//! The handle by which a test starts a cluster, watches it and breaks it.

use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tokio::net::TcpSocket;
use tokio::runtime::Runtime;
use tokio::task::AbortHandle;
use tokio_rustls::TlsAcceptor;

use crate::cluster::Health;
use crate::listener::{self, BACKLOG, Server, bind};
use crate::options::{Engine, Options, Tls};
use crate::page;
use crate::past::PastQuery;
use crate::running::{Query, RunningQuery};
use crate::state::{self, Connections, Fault, Shared, State, Statement};

/// A running cluster, which ends when this is dropped.
///
/// It has a thread of its own, so it can be used inside or outside an async runtime. Frontends are
/// numbered from 0, the first master, and backends in the order of `SHOW BACKENDS`; a number out of
/// range panics.
pub struct Simulator {
    options: Options,
    addresses: Vec<SocketAddr>,
    tls: Option<TlsAcceptor>,
    shared: Shared,
    ports: Mutex<Vec<Port>>,
    /// This is an `Option` only so that `drop` can take it.
    runtime: Option<Runtime>,
}

enum Port {
    /// The channel closes once the listener and all its connections are gone.
    Serving(AbortHandle, mpsc::Receiver<()>),
    /// A socket that is bound but does not listen refuses connections, and keeps others from taking
    /// its port.
    Closed(Option<TcpSocket>),
}

impl Simulator {
    /// Starts a cluster, which accepts `root` with no password as soon as this returns.
    pub fn start(options: Options) -> Result<Self> {
        ensure!(
            options.frontends > 0,
            "a cluster needs at least one frontend"
        );
        ensure!(
            !options.cloud || options.engine == Engine::Doris4,
            "cloud mode is modelled for doris-4 only"
        );
        let tls = options.tls.as_ref().map(Tls::acceptor).transpose()?;
        let mut ports = Vec::new();
        let mut addresses = Vec::new();
        for frontend in 0..options.frontends {
            let port = match options.listen.port() {
                0 => 0,
                first => u16::try_from(usize::from(first) + frontend)
                    .context("the frontends' ports pass 65535")?,
            };
            let socket = bind(SocketAddr::new(options.listen.ip(), port))?;
            addresses.push(socket.local_addr()?);
            ports.push(Port::Closed(Some(socket)));
        }
        let shared = Shared::new(&options, &addresses);
        let runtime = listener::new_runtime()?;
        for frontend in 0..options.frontends {
            let _context = runtime.enter();
            let listener = bind(SocketAddr::new(options.listen.ip(), 0))?.listen(BACKLOG)?;
            shared.lock().cluster.frontends[frontend].http_port = listener.local_addr()?.port();
            runtime.spawn(page::serve(listener, shared.clone(), frontend));
        }
        let simulator = Self {
            options,
            addresses,
            tls,
            shared,
            ports: Mutex::new(ports),
            runtime: Some(runtime),
        };
        simulator.listen_on_all()?;
        Ok(simulator)
    }

    /// The first frontend's port.
    pub fn port(&self) -> u16 {
        self.address(0).port()
    }

    pub fn address(&self, frontend: usize) -> SocketAddr {
        self.addresses[frontend]
    }

    /// The statements that have been answered, oldest first.
    pub fn statements(&self) -> Vec<Statement> {
        self.shared.lock().log.clone()
    }

    /// Returns the same as [`statements`](Self::statements), and empties the log.
    pub fn take_statements(&self) -> Vec<Statement> {
        std::mem::take(&mut self.shared.lock().log)
    }

    /// The logins of all users.
    pub fn connections(&self) -> Connections {
        let mut total = Connections::default();
        for user in self.shared.lock().logins.values() {
            total.opened += user.opened;
            total.open += user.open;
            total.refused += user.refused;
        }
        total
    }

    pub fn connections_of(&self, user: &str) -> Connections {
        self.shared
            .lock()
            .logins
            .get(user)
            .copied()
            .unwrap_or_default()
    }

    /// Closes a frontend's connections and refuses new ones, until it is restarted.
    pub fn stop(&self, frontend: usize) {
        self.shared.lock().cluster.frontends[frontend].health = Health::Stopped;
        let port = &mut self.ports()[frontend];
        if let Port::Serving(task, gone) = port {
            task.abort();
            // Nothing is ever sent, so this returns when the last sender has been dropped.
            let _ = gone.recv();
            *port = Port::Closed(bind(self.addresses[frontend]).ok());
        }
    }

    /// Stops a frontend if it runs, and starts it on the same port. It keeps what the real engine
    /// keeps.
    pub fn restart(&self, frontend: usize) -> Result<()> {
        self.stop(frontend);
        {
            let State {
                cluster, dialect, ..
            } = &mut *self.shared.lock();
            cluster.frontends[frontend].config = cluster.config.clone();
            cluster.frontends[frontend].started = Timestamp::now();
            cluster.frontends[frontend].counters = Default::default();
            dialect.start(cluster, frontend);
        }
        self.listen(frontend)
    }

    /// Makes a running frontend accept connections and answer nothing, until it is resumed or
    /// restarted.
    pub fn hang(&self, frontend: usize) {
        self.change_health(frontend, Health::Up, Health::Hung);
    }

    /// Lets a hung frontend go on. It runs what it was sent meanwhile.
    pub fn resume(&self, frontend: usize) {
        self.change_health(frontend, Health::Hung, Health::Up);
    }

    /// Makes this frontend the master. The old master stops, as a real one does when it is
    /// replaced.
    pub fn elect(&self, frontend: usize) {
        let old = self.shared.lock().cluster.master;
        self.stop(old);
        self.shared.lock().cluster.master = frontend;
    }

    /// Makes a Doris frontend other than the master stop replaying its writes, or catch up with
    /// them.
    pub fn set_lagging(&self, frontend: usize, lagging: bool) -> Result<()> {
        self.shared.lock().dialect.set_lagging(frontend, lagging)
    }

    /// Puts a new, empty cluster with another id on the same ports.
    pub fn replace_cluster(&self) -> Result<()> {
        self.stop_all();
        let (mut cluster, dialect) = state::new_cluster(&self.options, &self.addresses);
        {
            let mut state = self.shared.lock();
            for (new, old) in cluster.frontends.iter_mut().zip(&state.cluster.frontends) {
                new.http_port = old.http_port;
            }
            state.cluster = cluster;
            state.dialect = dialect;
        }
        self.listen_on_all()
    }

    /// Restarts a Doris 2.1 or 3.x cluster as Doris 4.x, which rewrites its groups, or StarRocks
    /// 3.5 as 4.1.
    pub fn upgrade(&self) -> Result<()> {
        let engine = self.shared.lock().cluster.engine;
        let newer = match engine {
            Engine::Doris2_1 | Engine::Doris3_0 | Engine::Doris3_1 => Engine::Doris4,
            Engine::StarRocks3_5 => Engine::StarRocks4_1,
            _ => anyhow::bail!("an upgrade from {engine:?} is not modelled"),
        };
        self.stop_all();
        self.shared.lock().cluster.engine = newer;
        for frontend in self.frontends() {
            self.restart(frontend)?;
        }
        Ok(())
    }

    /// Takes a frontend off Doris's `SHOW FRONTENDS`, or puts it back.
    pub fn set_member(&self, frontend: usize, member: bool) {
        self.shared.lock().cluster.frontends[frontend].member = member;
    }

    /// Kills or revives every backend.
    pub fn set_backends_alive(&self, alive: bool) {
        for backend in &mut self.shared.lock().cluster.backends {
            backend.alive = alive;
        }
    }

    pub fn set_backend_alive(&self, backend: usize, alive: bool) {
        self.shared.lock().cluster.backends[backend].alive = alive;
    }

    /// Sets what `SHOW BACKEND CONFIG` gives for a key, such as `doris_cgroup_cpu_path`.
    pub fn set_backend_config(&self, backend: usize, key: &str, value: &str) {
        self.shared.lock().cluster.backends[backend]
            .config
            .insert(key.into(), value.into());
    }

    /// Adds rows to the audit table. StarRocks has that table only once it has rows, as if its
    /// plugin had been installed.
    pub fn add_past_queries(&self, queries: impl IntoIterator<Item = PastQuery>) {
        self.shared.lock().cluster.past_queries.extend(queries);
    }

    /// The queries that have been admitted and have not ended, for a caller that models their work.
    pub fn running_queries(&self) -> Vec<RunningQuery> {
        let state = self.shared.lock();
        let queries = state.cluster.queries.iter();
        queries.filter_map(Query::as_running).collect()
    }

    /// Lets a session's running query succeed now, however long it was to sleep.
    pub fn finish_query(&self, session: u32) {
        for query in &mut self.shared.lock().cluster.queries {
            if query.session == session {
                query.duration = Duration::ZERO;
            }
        }
    }

    /// Applies a fault to every statement that contains this text, which is case-sensitive. If
    /// several faults fit a statement, the oldest applies.
    pub fn inject(&self, containing: &str, fault: Fault) {
        self.shared.lock().faults.push((containing.into(), fault));
    }

    /// How many statements have met [`Fault::Stall`] so far.
    pub fn stalled(&self) -> usize {
        self.shared.lock().stalled
    }

    pub fn clear_faults(&self) {
        self.shared.lock().faults.clear();
    }

    fn frontends(&self) -> std::ops::Range<usize> {
        0..self.addresses.len()
    }

    fn stop_all(&self) {
        for frontend in self.frontends() {
            self.stop(frontend);
        }
    }

    fn listen_on_all(&self) -> Result<()> {
        for frontend in self.frontends() {
            self.listen(frontend)?;
        }
        Ok(())
    }

    fn ports(&self) -> MutexGuard<'_, Vec<Port>> {
        self.ports.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change_health(&self, frontend: usize, from: Health, to: Health) {
        let health = &mut self.shared.lock().cluster.frontends[frontend].health;
        if *health == from {
            *health = to;
        }
    }

    fn listen(&self, frontend: usize) -> Result<()> {
        let port = &mut self.ports()[frontend];
        let (Port::Closed(socket), Some(runtime)) = (&mut *port, &self.runtime) else {
            return Ok(());
        };
        let _context = runtime.enter();
        let (alive, gone) = mpsc::channel();
        let server = Server {
            listener: listener::listen(self.addresses[frontend], socket.take())?,
            frontend,
            shared: self.shared.clone(),
            tls: self.tls.clone(),
            alive,
        };
        self.shared.lock().cluster.frontends[frontend].health = Health::Up;
        *port = Port::Serving(runtime.spawn(server.accept()).abort_handle(), gone);
        Ok(())
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.stop_all();
        // Simply dropping the runtime would panic if the caller is inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
