//! What one test has to itself: a namespace in the shared sandbox, an engine and an operator.
//!
//! When it is dropped it checks what must hold in every test: each status that was ever written
//! follows kstatus, the password is in no log, resource or Event, the operator was refused nothing
//! by RBAC, and it did not panic. After a failure it prints the operator's log and statements.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use engine_sim::Options;

use crate::engine::{Engine, PASSWORD, real_frontend, skip};
use crate::history::History;
use crate::kstatus;
use crate::namespace::Namespace;
use crate::object::{Id, cluster};
use crate::operator::{Operator, binary};
use crate::sandbox::Sandbox;
use crate::team::Team;
use crate::wait::OrFail;

/// The EngineCluster that resources refer to unless they name another.
pub const WAREHOUSE: Id = cluster("warehouse");
/// The Secret with the credentials of [`WAREHOUSE`].
pub const CREDENTIALS: &str = "warehouse-credentials";
/// The operator's account in the engine.
pub const ACCOUNT: &str = "sluice";

pub struct World {
    operator: Option<Operator>,
    earlier_logs: String,
    /// Whom the operator signs in as. The chart's ServiceAccount, unless a test changes it.
    pub kubeconfig: PathBuf,
    /// The build of `sluice` that the next operator runs. A test of upgrades changes it.
    pub program: PathBuf,
    /// The operator's `RUST_LOG`.
    pub log_filter: &'static str,
    /// The operator watches these too.
    team_namespaces: Vec<String>,
    pub history: History,
    pub engine: Engine,
    namespace: Namespace<'static>,
}

impl World {
    /// Starts an empty engine and an operator, and waits until the EngineCluster `warehouse` is
    /// Ready.
    #[track_caller]
    pub fn start() -> Self {
        Self::idle().running()
    }

    /// Like [`start`](Self::start), for a test that only the simulator can serve. With a real
    /// frontend, it reports the test as skipped and returns `None`.
    #[track_caller]
    pub fn simulated(options: Options) -> Option<Self> {
        Self::idle_simulated(options).map(Self::running)
    }

    /// Like [`start`](Self::start), but on StarRocks: 3.5, unless the present dialect is another
    /// release. With a real frontend of another engine, it
    /// reports the test as skipped and returns `None`.
    #[track_caller]
    pub fn starrocks() -> Option<Self> {
        let engine = match real_frontend() {
            Some(_) => Engine::fresh(),
            None if crate::dialect::present().is_starrocks() => Engine::fresh(),
            None => Engine::simulate(Options::new(engine_sim::Engine::StarRocks3_5)),
        };
        let engine = engine.or_fail();
        if !engine.is_starrocks {
            skip("it needs StarRocks");
            return None;
        }
        Some(Self::with_engine(engine).running())
    }

    /// Like [`start`](Self::start), with a further namespace for each of these teams.
    #[track_caller]
    pub fn with_teams<const N: usize>(names: [&str; N]) -> (Self, [Team<'static>; N]) {
        let mut world = Self::idle();
        let teams = names.map(|name| Team::create(&world, name));
        world.team_namespaces = teams.iter().map(|team| team.name.clone()).collect();
        (world.running(), teams)
    }

    /// Makes an empty engine and its Secret, but no operator or EngineCluster yet.
    #[track_caller]
    pub fn idle() -> Self {
        Self::with_engine(Engine::fresh().or_fail())
    }

    #[track_caller]
    pub fn idle_simulated(options: Options) -> Option<Self> {
        if real_frontend().is_some() {
            skip("it needs the simulator");
            return None;
        }
        Some(Self::with_engine(Engine::simulate(options).or_fail()))
    }

    fn with_engine(engine: Engine) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        // The operator is built first, so that no deadline runs while the compiler does.
        binary();
        let sandbox = Sandbox::shared();
        let name = format!("test-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let namespace = Namespace::create(&sandbox.control_plane, &name);
        engine.add_administrator(ACCOUNT);
        namespace.set_secret(
            CREDENTIALS,
            &[("username", ACCOUNT), ("password", PASSWORD)],
        );
        Self {
            operator: None,
            earlier_logs: String::new(),
            kubeconfig: sandbox.operator_kubeconfig.clone(),
            program: binary().into(),
            log_filter: "info,sluice=debug",
            team_namespaces: Vec::new(),
            history: History::record(&namespace),
            engine,
            namespace,
        }
    }

    #[track_caller]
    fn running(mut self) -> Self {
        self.connect("");
        self.start_operator();
        self.ready(WAREHOUSE);
        self
    }

    /// Applies `warehouse` with these further fields. It resyncs every second unless they say
    /// otherwise.
    #[track_caller]
    pub fn connect(&self, fields: &str) {
        let resync = if fields.contains("resyncInterval") {
            ""
        } else {
            "resyncInterval: 1s,"
        };
        // Doris 2.0 cannot show that a group has drained, so a drain lasts until its timeout.
        let drain = if crate::dialect::is_like_2_0() && !fields.contains("drainTimeout") {
            "drainTimeout: 1s,"
        } else {
            ""
        };
        self.apply(
            WAREHOUSE,
            &format!("{}, {resync} {drain} {fields}", connection(&self.engine)),
        );
    }

    /// Starts one more operator for this namespace, which the caller owns.
    #[track_caller]
    pub fn spawn_operator(&self, arguments: &[&str]) -> Operator {
        let mut namespaces = self.team_namespaces.clone();
        namespaces.push(self.name.clone());
        let namespaces = namespaces.join(",");
        let arguments = [&["--watch-namespaces", &namespaces], arguments].concat();
        Operator::spawn_program(&self.program, &self.kubeconfig, &arguments, self.log_filter)
            .or_fail()
    }

    /// Starts the operator, without leader election. One that is already running crashes first.
    #[track_caller]
    pub fn start_operator(&mut self) {
        self.start_operator_with(&["--leader-elect=false"]);
    }

    #[track_caller]
    pub fn start_operator_with(&mut self, arguments: &[&str]) {
        self.crash_operator();
        self.operator = Some(self.spawn_operator(arguments));
        self.operator().wait_until_ready();
    }

    pub fn crash_operator(&mut self) {
        if let Some(operator) = self.operator.take() {
            self.earlier_logs.push_str(&operator.log());
        }
    }

    #[track_caller]
    pub fn operator(&self) -> &Operator {
        self.operator.as_ref().expect("the operator is not running")
    }

    /// See [`Operator::wait_for_resync`].
    #[track_caller]
    pub fn resync(&self) {
        self.operator().wait_for_resync(WAREHOUSE.name);
    }

    /// The operator's writes to the engine while `action` runs. The result of `action` is
    /// discarded.
    pub fn writes_during<T>(&self, action: impl FnOnce() -> T) -> Vec<String> {
        let before = self.engine.proxy.writes().len();
        action();
        self.engine.proxy.writes().split_off(before)
    }

    /// Lets the operator finish what it is doing, then asserts that a resync writes nothing
    /// anywhere.
    #[track_caller]
    pub fn assert_quiet(&self) {
        self.resync();
        let before = self.api_writes().len();
        assert_eq!(
            self.writes_during(|| self.resync()),
            [""; 0],
            "written to the engine at rest"
        );
        assert_eq!(
            self.api_writes()[before..],
            [""; 0],
            "written to the API server at rest"
        );
    }

    fn print_operator_activity(&self) {
        eprintln!(
            "--- operator's log\n{}--- its writes\n{:#?}",
            self.earlier_logs,
            self.engine.proxy.writes()
        );
    }

    /// Checks what must hold in every test.
    fn check_invariants(&self) -> Result<()> {
        let versions = self.history.versions();
        for version in &versions {
            kstatus::check(version).with_context(|| version.to_string())?;
        }
        let published = format!("{versions:?} {:?} {}", self.events(), self.earlier_logs);
        ensure!(
            !published.contains(PASSWORD),
            "the password is in a resource, an Event or the log"
        );
        ensure!(
            !self.earlier_logs.contains("panicked at"),
            "the operator panicked"
        );
        let mut requests = self.control_plane.requests(&self.name)?;
        requests.retain(|request| request.is_forbidden());
        ensure!(
            requests.is_empty(),
            "the chart lacks a permission: {requests:#?}"
        );
        Ok(())
    }
}

/// The fields of an EngineCluster that reaches an engine through its proxy.
pub fn connection(engine: &Engine) -> String {
    let port = engine.proxy.address.port();
    format!(
        "endpoint: {{host: 127.0.0.1, port: {port}}}, credentialsSecretRef: {{name: {CREDENTIALS}}}"
    )
}

impl Deref for World {
    type Target = Namespace<'static>;

    fn deref(&self) -> &Self::Target {
        &self.namespace
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.crash_operator();
        if std::thread::panicking() {
            self.print_operator_activity();
            return;
        }
        if let Err(error) = self.check_invariants() {
            self.print_operator_activity();
            panic!("{error:#}");
        }
    }
}
