//! The engine under management, real or simulated, which a test reads and changes by hand as its
//! administrator would. The methods that suit only one engine are in `doris` and `starrocks`.

mod borrowed;
mod long_query;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::thread;

use anyhow::{Context, Result, ensure};
use engine_sim::{Options, Simulator};

use self::borrowed::Borrowed;
pub(crate) use self::borrowed::Cleanup;
pub use self::long_query::LongQuery;
use crate::dialect;
use crate::proxy::Proxy;
use crate::sql::{Row, Session};
use crate::starrocks;
use crate::wait::{OrFail, eventually};

/// The password of every account that [`Engine::add_user`] makes. It is distinctive, so that a leak
/// can be searched for.
pub const PASSWORD: &str = "Xq7-never-print-me";

/// The real frontend that tests use in place of the simulator, if any.
pub fn real_frontend() -> Option<String> {
    std::env::var("SLUICE_E2E_ENGINE").ok()
}

/// Says that the current test did not run. It writes to standard error directly, because libtest
/// would swallow an `eprintln!`.
pub fn skip(why: &str) {
    let line = format!(
        "skipped {}: {why}\n",
        thread::current().name().unwrap_or_default()
    );
    let _ = std::io::stderr().write_all(line.as_bytes());
}

pub struct Engine {
    /// The frontend's own `HOST:PORT`, which bypasses the proxy.
    pub address: String,
    /// The operator connects through this proxy, which records its statements and injects faults.
    pub proxy: Proxy,
    pub admin: Session,
    pub is_starrocks: bool,
    simulator: Option<Simulator>,
    borrowed: Option<Borrowed>,
}

impl Engine {
    /// Connects to a frontend that is already running.
    pub fn attach(address: &str, user: &str, password: &str) -> Result<Self> {
        let (admin, is_starrocks) = sign_in_as_admin(address, user, password)?;
        Ok(Self {
            address: address.into(),
            proxy: Proxy::start(address)?,
            admin,
            is_starrocks,
            simulator: None,
            borrowed: None,
        })
    }

    pub fn simulate(options: Options) -> Result<Self> {
        let simulator = Simulator::start(options)?;
        let mut engine = Self::attach(&simulator.address(0).to_string(), "root", "")?;
        engine.simulator = Some(simulator);
        Ok(engine)
    }

    /// Starts a new simulator, or borrows the real frontend if there is one. That frontend is lent
    /// to one caller at a time and cleaned afterwards.
    pub fn fresh() -> Result<Self> {
        let Some(address) = real_frontend() else {
            return Self::simulate(Options::new(dialect::present()));
        };
        let borrowed = Borrowed::take(&address)?;
        let mut engine = Self::attach(&address, "root", "")?;
        engine.borrowed = Some(borrowed);
        Ok(engine)
    }

    pub fn is_simulated(&self) -> bool {
        self.simulator.is_some()
    }

    #[track_caller]
    pub fn simulator(&self) -> &Simulator {
        self.simulator.as_ref().expect("this engine is real")
    }

    /// Signs the administrator in again, after the first frontend has restarted.
    #[track_caller]
    pub fn reconnect(&mut self) {
        (self.admin, _) = sign_in_as_admin(&self.address, "root", "").or_fail();
    }

    /// Runs `cause`, waits until the simulator receives a statement with this text, and holds that
    /// statement back while `meanwhile` runs.
    #[track_caller]
    pub fn interpose<T, U>(
        &self,
        text: &str,
        cause: impl FnOnce() -> T,
        meanwhile: impl FnOnce() -> U,
    ) {
        let simulator = self.simulator();
        let stalled_before = simulator.stalled();
        simulator.inject(text, engine_sim::Fault::Stall);
        cause();
        eventually(|| {
            ensure!(simulator.stalled() > stalled_before, "no {text} was sent");
            Ok(())
        });
        meanwhile();
        simulator.clear_faults();
    }

    /// Waits until the operator has sent any write, and returns the latest.
    #[track_caller]
    pub fn wait_for_write(&self) -> String {
        eventually(|| self.proxy.writes().pop().context("no write was sent"))
    }

    /// Runs a statement as the administrator.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<Row> {
        self.admin.query(sql).or_fail()
    }

    #[track_caller]
    pub fn add_user(&self, name: &str) {
        self.sql(&format!("CREATE USER '{name}' IDENTIFIED BY '{PASSWORD}'"));
    }

    #[track_caller]
    pub fn add_administrator(&self, name: &str) {
        self.add_user(name);
        if self.is_starrocks {
            for grant in starrocks::grants(name) {
                self.sql(&grant);
            }
        } else {
            self.sql(&format!("GRANT ADMIN_PRIV ON *.*.* TO '{name}'@'%'"));
        }
    }

    #[track_caller]
    pub fn sign_in(&self, user: &str) -> Session {
        Session::connect(&self.address, user, PASSWORD).or_fail()
    }

    /// The id of each group, by its name.
    #[track_caller]
    pub fn group_ids(&self) -> BTreeMap<String, String> {
        let (list, name, id) = if self.is_starrocks {
            (starrocks::GROUPS, "name", "id")
        } else {
            ("SHOW WORKLOAD GROUPS", "Name", "Id")
        };
        let rows = self.sql(list).into_iter();
        rows.map(|row| (row[name].clone(), row[id].clone()))
            .collect()
    }

    /// All that Sluice could change, with one line for each fact. Ids and counters are left out.
    #[track_caller]
    pub fn state(&self) -> BTreeSet<String> {
        if self.is_starrocks {
            self.starrocks_state()
        } else {
            self.doris_state()
        }
    }

    /// Asserts that the engine is in an earlier [`state`](Self::state), and names only the
    /// differences if not.
    #[track_caller]
    pub fn assert_state(&self, expected: &BTreeSet<String>) {
        let state = self.state();
        let extra: Vec<_> = state.difference(expected).collect();
        let missing: Vec<_> = expected.difference(&state).collect();
        assert!(
            &state == expected,
            "the engine has {extra:#?}\nand lacks {missing:#?}"
        );
    }

    /// Makes `DATABASE.TABLE` with the columns `k` and `v`, and tells the planner that it has so
    /// many rows.
    #[track_caller]
    pub fn add_table(&self, name: &str, rows: u64) {
        let layout =
            "DUPLICATE KEY(k) DISTRIBUTED BY HASH(k) BUCKETS 1 PROPERTIES ('replication_num'='1')";
        let stats =
            "'ndv'='100', 'min_value'='1', 'max_value'='100', 'num_nulls'='0', 'data_size'='400'";
        let database = name.split('.').next().unwrap_or_default();
        self.sql(&format!("CREATE DATABASE IF NOT EXISTS {database}"));
        self.sql(&format!("CREATE TABLE {name} (k int, v int) {layout}"));
        self.sql(&format!("INSERT INTO {name} VALUES (1, 1)"));
        for column in ["k", "v"] {
            self.sql(&format!(
                "ALTER TABLE {name} MODIFY COLUMN {column} \
                 SET STATS ('row_count'='{rows}', {stats})"
            ));
        }
    }
}

/// Opens a session that also shows each user's default role, and says whether the engine is
/// StarRocks.
fn sign_in_as_admin(address: &str, user: &str, password: &str) -> Result<(Session, bool)> {
    let admin = Session::connect(address, user, password)?;
    let is_starrocks = starrocks::is_starrocks(&admin);
    if !is_starrocks {
        admin.query("SET show_user_default_role = true")?;
    }
    Ok((admin, is_starrocks))
}
