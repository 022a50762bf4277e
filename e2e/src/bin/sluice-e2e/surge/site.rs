//! The Doris that is measured, with its operator, and all that the benchmark adds to it.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sluice_e2e::engine::Engine;
use sluice_e2e::namespace::Namespace;
use sluice_e2e::object::Kind as ResourceKind;
use sluice_e2e::operator::Operator;
use sluice_e2e::process::output;
use sluice_e2e::sandbox::Sandbox;
use sluice_e2e::sql::Session;
use sluice_e2e::wait::poll;
use sluice_e2e::world::{CREDENTIALS, connection};
use sluice_e2e::{RUNTIME, WAREHOUSE};
use tokio::signal::unix::{SignalKind, signal};

use super::workload::{ANALYST, DASHBOARD_USER, Kind};
use super::{model, table};

const PATIENCE: Duration = Duration::from_secs(60);
/// Both users together stay below a frontend's default limit of 1,024.
const MOST_CONNECTIONS: u32 = 500;

pub struct Site<'a> {
    pub engine: &'a Engine,
    pub namespace: Namespace<'a>,
    /// Such as `doris-4`.
    pub dialect: String,
    _operator: Operator,
    /// The password of the benchmark's users.
    password: String,
    /// The statements that drop what has been made.
    drops: Vec<String>,
    is_interrupted: Arc<AtomicBool>,
}

impl<'a> Site<'a> {
    pub fn connect(
        sandbox: &'a Sandbox,
        engine: &'a Engine,
        user: &str,
        password: &str,
    ) -> Result<Self> {
        let namespace = Namespace::create(&sandbox.control_plane, "default");
        let operator = Operator::spawn(&sandbox.operator_kubeconfig, &[], "info")?;
        namespace.set_secret(CREDENTIALS, &[("username", user), ("password", password)]);
        namespace.apply(WAREHOUSE, &connection(engine));
        let mut site = Self {
            engine,
            namespace,
            dialect: String::new(),
            _operator: operator,
            password: format!("Surge-{:x}", RandomState::new().hash_one(())),
            drops: Vec::new(),
            is_interrupted: catch_signals()?,
        };
        site.wait_until_ready()?;
        let cluster = site.namespace.ready(WAREHOUSE);
        let dialect = cluster["status"]["engine"].as_str().unwrap_or_default();
        ensure!(
            !matches!(dialect, "doris-2.0" | "selectdb"),
            "{dialect} can have no gate; use Doris 2.1 or later"
        );
        site.dialect = dialect.into();
        Ok(site)
    }

    pub fn is_modelled(&self) -> bool {
        self.engine.is_simulated()
    }

    pub fn describe(&self) -> String {
        if self.is_modelled() {
            return "Modelled on the simulator, with no real backend".into();
        }
        format!("Measured on {}", self.dialect)
    }

    /// This is checked first, since the history is needed only after three runs.
    pub fn check_audit_table(&self) -> Result<()> {
        let show = "SHOW GLOBAL VARIABLES LIKE 'enable_audit_plugin'";
        let rows = self.engine.admin.query(show)?;
        ensure!(
            rows.iter().any(|row| row["Value"] == "true"),
            "sluice recommend needs the history; run SET GLOBAL enable_audit_plugin = true, or add \
             -- --audit-log PATH"
        );
        Ok(())
    }

    /// Makes the table and the two users. It fails if one of their names is taken.
    pub fn furnish(&mut self, million_rows: u32) -> Result<()> {
        let admin = &self.engine.admin;
        let database = table::DATABASE;
        admin.query(&format!("CREATE DATABASE {database}"))?;
        self.drops.push(format!("DROP DATABASE {database} FORCE"));
        for user in [DASHBOARD_USER, ANALYST] {
            let password = &self.password;
            admin.query(&format!("CREATE USER {user} IDENTIFIED BY '{password}'"))?;
            self.drops.push(format!("DROP USER {user}"));
            admin.query(&format!("GRANT SELECT_PRIV ON {database}.* TO {user}"))?;
            admin.query(&format!(
                "SET PROPERTY FOR '{user}' 'max_user_connections'='{MOST_CONNECTIONS}'"
            ))?;
        }
        for statement in table::create() {
            admin.query(&statement)?;
        }
        if self.is_modelled() {
            return Ok(());
        }
        for statement in table::fill(million_rows) {
            self.check_not_interrupted()?;
            admin.query(&statement)?;
        }
        Ok(())
    }

    /// A session from which the query cannot be answered by the cache.
    pub fn sign_in(&self, kind: Kind) -> Result<Session> {
        let session = Session::connect(&self.engine.address, kind.user(), &self.password)?;
        session.query("SET enable_sql_cache = false")?;
        Ok(session)
    }

    pub fn statement(&self, kind: Kind) -> String {
        if self.is_modelled() {
            return model::query(kind);
        }
        table::query(kind)
    }

    pub fn check_not_interrupted(&self) -> Result<()> {
        ensure!(!self.is_interrupted.load(Ordering::Relaxed), "interrupted");
        Ok(())
    }

    pub fn wait_until_ready(&self) -> Result<()> {
        poll(PATIENCE, || {
            for object in self.namespace.objects() {
                let is_ready = object.is_observed() && object.is_ready();
                ensure!(is_ready, "{} is {}", object.name(), object.summary());
            }
            Ok(())
        })
    }

    /// Deletes all but the EngineCluster, and waits until Sluice has taken them out of the engine.
    pub fn delete_resources(&self) -> Result<()> {
        let mut kinds = Vec::new();
        for kind in ResourceKind::ALL {
            if kind != ResourceKind::CLUSTER {
                kinds.push(kind.plural);
            }
        }
        let mut kubectl = self.namespace.kubectl_command();
        output(kubectl.args(["delete", &kinds.join(","), "--all", "--timeout=120s"]))?;
        Ok(())
    }

    pub fn clean_up(&mut self) -> Result<()> {
        let drops = std::mem::take(&mut self.drops);
        if drops.is_empty() {
            return Ok(());
        }
        let deleted = self.delete_resources();
        for statement in &drops {
            self.engine.admin.query(statement)?;
        }
        deleted.context("Sluice has not removed all its groups and rules")
    }
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.clean_up() {
            eprintln!("The engine may not be as it was: {error:#}");
        }
    }
}

/// There will be something to undo, so a signal must only set this flag, and not end the process.
fn catch_signals() -> Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let mut signals = RUNTIME.block_on(async { signal(kind) })?;
        let is_interrupted = is_interrupted.clone();
        RUNTIME.spawn(async move {
            signals.recv().await;
            eprintln!("Cleaning up once the open queries have ended");
            is_interrupted.store(true, Ordering::Relaxed);
        });
    }
    Ok(is_interrupted)
}
