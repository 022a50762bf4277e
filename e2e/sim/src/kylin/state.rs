//! The state of a Kylin cluster, and the rules that decide what happens to a query.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use jiff::Timestamp;
use md5::{Digest, Md5};

use super::blacklist::Item;

pub type Properties = BTreeMap<String, String>;

/// The executor cores of each node's Spark session.
pub const CORES: u64 = 4;

pub struct State {
    pub nodes: Vec<Node>,
    pub users: BTreeMap<String, User>,
    pub projects: BTreeMap<String, Project>,
    /// The metadata table of `QueryLimit` switches, by `IP:PORT`.
    pub switches: BTreeMap<String, bool>,
    pub maintenance: bool,
    pub log: Vec<Call>,
    /// How many sessions have been opened. Each has its number as its id.
    pub sessions: usize,
    seed: Timestamp,
    serial: i64,
}

pub struct Node {
    pub address: SocketAddr,
    pub health: Health,
    /// The numbers of pending and of running Spark tasks.
    pub tasks: (u64, u64),
    installed: Properties,
    pub properties: Properties,
    /// Whether it has made or reset its row of the switches since it started.
    has_row: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Up,
    /// The cluster lists the node, but the node answers nothing.
    Hung,
    /// The cluster does not list the node, and the node closes each connection.
    Stopped,
}

pub struct User {
    pub password: String,
    pub administrator: bool,
    pub failures: u32,
    pub failed_at: Timestamp,
}

pub struct Project {
    pub uuid: String,
    pub created: i64,
    pub overrides: Properties,
    /// `None` until an item is first added.
    pub blacklist: Option<Vec<Item>>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub node: usize,
    pub method: String,
    /// The part of the path after `/kylin/api`.
    pub path: String,
    pub body: String,
    pub status: u16,
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "node {}: {} {} {} -> {}",
            self.node, self.method, self.path, self.body, self.status
        )
    }
}

impl Node {
    pub fn new(address: SocketAddr, given: Properties) -> Self {
        let mut installed: Properties = [
            (
                "kylin.metadata.url",
                "kylin@jdbc,url=jdbc:mysql://mysql:3306/kylin,username=root,password=metadata",
            ),
            ("kylin.metadata.url.identifier", "kylin"),
            (
                "kylin.metadata.url.unique-id",
                "kylin_jdbc_mysql___mysql_3306_kylin",
            ),
        ]
        .map(|(key, value)| (key.into(), value.into()))
        .into();
        installed.extend(given);
        Self {
            address,
            health: Health::Up,
            tasks: (0, 0),
            properties: installed.clone(),
            installed,
            has_row: false,
        }
    }

    pub fn restart(&mut self, added: impl Iterator<Item = (String, String)>) {
        *self = Self::new(self.address, self.installed.clone());
        self.properties.extend(added);
    }

    pub fn name(&self) -> String {
        let is_local = self.address.ip() == std::net::Ipv4Addr::LOCALHOST;
        if is_local {
            format!("localhost:{}", self.address.port())
        } else {
            self.address.to_string()
        }
    }

    fn property(&self, key: &str) -> Option<&str> {
        self.properties
            .get(&format!("kylin.query.{key}"))
            .map(String::as_str)
    }

    fn is_on(&self, key: &str) -> bool {
        self.property(key)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The number of rows from which a query is big, as `BigQueryThresholdUpdater` computes it
    /// before any automatic adjustment.
    fn threshold(&self) -> i64 {
        let number = |key| {
            self.property(key)
                .and_then(|value| value.parse::<i64>().ok())
        };
        let seconds = number("big-query-second").unwrap_or(10) as f64;
        let estimate = (seconds / (1.95538e-8 + 7.56178e-7 / CORES as f64)) as i64;
        number("big-query-source-scan-rows-threshold")
            .filter(|rows| *rows >= 0)
            .unwrap_or(estimate)
    }
}

impl State {
    pub fn new() -> Self {
        let mut state = Self {
            nodes: Vec::new(),
            users: BTreeMap::new(),
            projects: BTreeMap::new(),
            switches: BTreeMap::new(),
            maintenance: false,
            log: Vec::new(),
            sessions: 0,
            seed: Timestamp::now(),
            serial: 0,
        };
        state.set_user("ADMIN", "KYLIN", true);
        state.add_project("learn_kylin");
        state
    }

    pub fn set_user(&mut self, name: &str, password: &str, administrator: bool) {
        let user = User {
            password: password.into(),
            administrator,
            failures: 0,
            failed_at: Timestamp::UNIX_EPOCH,
        };
        self.users.insert(name.into(), user);
    }

    pub fn add_project(&mut self, name: &str) {
        let overrides = [("kylin.source.default".into(), "9".into())].into();
        let project = Project {
            uuid: self.uuid(),
            created: self.seed.as_millisecond() + self.serial,
            overrides,
            blacklist: None,
        };
        self.projects.insert(name.into(), project);
    }

    pub fn uuid(&mut self) -> String {
        self.serial += 1;
        let hex = format!(
            "{:x}",
            Md5::digest(format!("{} {}", self.seed, self.serial))
        );
        [
            &hex[..8],
            &hex[8..12],
            &hex[12..16],
            &hex[16..20],
            &hex[20..],
        ]
        .join("-")
    }

    /// Tells whether a node has the switches turned on. The first time that it uses them, the node
    /// creates or resets its own row, as `QueryShareStateManager.getInstance` does.
    pub fn use_switches(&mut self, node: usize) -> bool {
        let node = &mut self.nodes[node];
        let is_on = node
            .property("share-state-switch-implement")
            .is_some_and(|value| value != "close");
        if is_on && !node.has_row {
            node.has_row = true;
            self.switches.insert(node.address.to_string(), false);
        }
        is_on
    }

    /// Decides what happens to a query, as `QueryService` and `ResultPlan` do for a query that an
    /// aggregate index answers and a user who is not a VIP.
    pub fn query(
        &mut self,
        at: usize,
        project: &str,
        sql: &str,
        rows: i64,
    ) -> Result<&'static str, String> {
        let project = self
            .projects
            .get(project)
            .ok_or_else(|| format!("Can't find project \"{project}\"."))?;
        let node = &self.nodes[at];
        let item = project
            .blacklist
            .iter()
            .flatten()
            .find(|item| item.matches(sql));
        if node.is_on("blacklist-enabled")
            && let Some(item) = item
            && item.concurrent_limit == 0
        {
            return Err(format!(
                "Query is rejected by blacklist, blacklist item id: {}.",
                item.id
            ));
        }
        let threshold = node.threshold();
        let instance = node.address.to_string();
        let by_size = node.is_on("query-limit-enabled");
        if rows >= threshold && self.use_switches(at) && self.switches[&instance] {
            return Err(format!(
                "Refuse new big query, sum of source_scan_rows is {rows}, refuse query threshold is {threshold}."
            ));
        }
        // Without the query limit, Kylin picks the pool by the number of shuffle partitions, which
        // this model takes to be small.
        Ok(if by_size && rows >= threshold {
            "heavy_tasks"
        } else {
            "lightweight_tasks"
        })
    }
}
