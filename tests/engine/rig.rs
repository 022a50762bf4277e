//! An engine that Sluice is connected to, and an administrator's own connection to it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use engine_sim::{Engine as Release, Options, Simulator};
use serde_json::json;
use sluice_operator::{
    engine::{self, Engine, Target, connection::Connection},
    model::{
        Change, Delivery, Depth, EngineState, ManagedItem, Settings, Snapshot, Statement, User,
    },
};

/// The account that Sluice logs in with. Every name here has one prefix, since a real frontend may
/// hold others.
pub const SLUICE: &str = "rig_sluice";

pub const DORIS: [Release; 6] = [
    Release::Doris4,
    Release::Doris3_1,
    Release::Doris3_0,
    Release::Doris2_1,
    Release::Doris2_0,
    Release::SelectDb,
];
pub const FAMILIES: [Release; 2] = [Release::Doris4, Release::StarRocks3_5];

pub struct Rig {
    pub simulator: Simulator,
    pub engine: Arc<dyn Engine>,
    pub target: Target,
    admin: Connection,
    /// The statements that drop what the test has made, in the order of its making.
    drops: Vec<String>,
}

impl Rig {
    pub async fn simulated(release: Release) -> Self {
        let simulator = Simulator::start(Options::new(release)).unwrap();
        let address = simulator.address(0).to_string();
        Self::at(&address, simulator).await
    }

    /// A rig for each of these releases. With a real frontend, just one on that, if it is of one of
    /// them.
    pub async fn each_of(releases: &[Release]) -> Vec<Self> {
        let mut rigs = Vec::new();
        for release in releases {
            rigs.push(Self::simulated(*release).await);
        }
        let Ok(address) = std::env::var("SLUICE_E2E_ENGINE") else {
            return rigs;
        };
        let real = engine::connect(&target(&address, "root")).await.unwrap();
        for rig in rigs {
            if rig.engine.facts().engine == real.facts().engine {
                return vec![Self::at(&address, rig.simulator).await];
            }
        }
        Vec::new()
    }

    async fn at(address: &str, simulator: Simulator) -> Self {
        let root = target(address, "root");
        let mut rig = Self {
            simulator,
            engine: engine::connect(&root).await.unwrap(),
            target: target(address, SLUICE),
            admin: Connection::open(&root).await.unwrap(),
            drops: Vec::new(),
        };
        rig.create(&format!("USER '{SLUICE}'"), "").await;
        if rig.is_starrocks() {
            rig.sql(&format!("GRANT root TO '{SLUICE}'")).await;
            rig.sql(&format!("SET DEFAULT ROLE ALL TO '{SLUICE}'"))
                .await;
        } else {
            rig.sql(&format!("GRANT ADMIN_PRIV ON *.*.* TO '{SLUICE}'"))
                .await;
        }
        rig.engine = engine::connect(&rig.target).await.unwrap();
        rig
    }

    pub fn is_starrocks(&self) -> bool {
        self.engine.facts().engine.unwrap().starts_with("starrocks")
    }

    pub async fn sql(&mut self, sql: &str) {
        self.admin.query(sql).await.unwrap();
    }

    /// Creates an object such as `USER 'ann'`, which [`Self::clean_up`] drops.
    pub async fn create(&mut self, object: &str, rest: &str) {
        self.sql(&format!("CREATE {object} {rest}")).await;
        self.drops.push(format!("DROP {object}"));
    }

    pub async fn create_group(&mut self, name: &str) {
        let properties = match self.engine.facts().engine.as_deref() {
            Some("doris-2.0" | "selectdb") => "PROPERTIES ('cpu_share'='1', 'memory_limit'='1%')",
            _ => "PROPERTIES ('max_concurrency'='1')",
        };
        self.create(&format!("WORKLOAD GROUP {name}"), properties)
            .await;
    }

    pub async fn create_rule(&mut self, name: &str) {
        self.create(
            &format!("SQL_BLOCK_RULE {name}"),
            "PROPERTIES ('partition_num'='9')",
        )
        .await;
    }

    pub async fn limit_connections(&mut self, user: &str, limit: usize) {
        self.sql(&format!(
            "SET PROPERTY FOR '{user}' 'max_user_connections' = '{limit}'"
        ))
        .await;
    }

    pub async fn clean_up(mut self) {
        for drop in self.drops.iter().rev() {
            // The test may have dropped it already.
            self.admin.query(drop).await.ok();
        }
    }

    pub async fn everything(&self) -> Snapshot {
        engine::read_everything(&*self.engine).await.unwrap()
    }

    pub async fn protection(&self, names: &[&str]) -> EngineState {
        self.engine
            .read(Depth::Protection, &users(names))
            .await
            .unwrap()
    }

    pub async fn send(&self, statement: &Statement) -> Delivery {
        self.engine.run(statement, &|| true).await.unwrap()
    }

    /// What the simulator has been sent since the last call, without the set-up of connections.
    pub fn take_statements(&self) -> Vec<String> {
        let statements = self.simulator.take_statements().into_iter();
        statements
            .filter(|it| it.user == SLUICE && it.text != "SHOW FRONTENDS")
            .filter(|it| it.is_write() || !it.text.starts_with("SET "))
            .map(|it| it.text)
            .collect()
    }
}

/// A login with no password.
pub fn target(address: &str, user: &str) -> Target {
    let (host, port) = address.rsplit_once(':').unwrap();
    let endpoint = json!({"host": host, "port": port.parse::<u16>().unwrap()});
    let spec = json!({"endpoint": endpoint, "credentialsSecretRef": {"name": "s"}});
    let secret = json!({"data": {"username": BASE64_STANDARD.encode(user), "password": ""}});
    let secrets = [("s".into(), serde_json::from_value(secret).unwrap())];
    Target::new(&serde_json::from_value(spec).unwrap(), "", &secrets.into()).unwrap()
}

pub fn users(names: &[&str]) -> BTreeSet<User> {
    names.iter().map(|name| name.parse().unwrap()).collect()
}

/// The change that gives the item with this key some content.
pub fn change(key: &str, to: Settings, snapshot: &Snapshot) -> Change {
    let item: ManagedItem = key.parse().unwrap();
    Change {
        from: snapshot.items.get(&item).cloned(),
        item,
        to: Some(to),
        write_only: Settings::default(),
        write_only_differs: false,
    }
}

/// The one statement that makes that change.
pub fn statement(key: &str, to: Settings, snapshot: &Snapshot) -> Statement {
    let statements = snapshot
        .dialect
        .render(&change(key, to, snapshot), snapshot);
    let [statement] = statements.try_into().unwrap();
    statement
}

pub async fn eventually(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..6000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("still waiting until {what}");
}
