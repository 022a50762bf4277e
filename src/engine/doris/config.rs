//! The frontends' settings. Each frontend holds its own, so those besides the master are asked one
//! by one.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};
use k8s_openapi::jiff::Timestamp;
use md5::{Digest, Md5};

use super::{
    release::{Quirk::*, Release, SINCE_2_1_7},
    variables::{self, Variables},
};
use crate::{
    engine::{
        Target,
        connection::Table,
        frontend_pool::{FrontendPool, Member},
        identity,
        pool::Pool,
        reconnecting,
    },
    model::Problem,
};

pub(super) const CPU_MODE_KEY: &str = "enable_cpu_hard_limit";
pub(super) const SPARE_ADMINS: &str = "sql_block_rule_ignore_admin";
pub(super) const OWN_ANSWERS: &str = "SET forward_to_master = false";

/// The settings that bear on workloads. The limits and the CPU mode are the master's.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The frontends on which `enable_workload_group` is false.
    pub groups_off: Vec<String>,
    /// The frontends on which `enable_query_queue` is false.
    pub queue_off: Vec<String>,
    /// 2.0 refuses all DDL of groups while they are off.
    pub refuses_groups: bool,
    /// 2.0 has no `normal` between being switched on and its next restart.
    pub lacks_normal: bool,
    /// How many frontends answered.
    pub frontends: usize,
    /// Whether text rules spare `root` and `admin` on any frontend.
    pub spares_admins: bool,
    pub variables: Variables,
    /// The tags of groups that some backend carries, if they have been read.
    pub backend_tags: Option<BTreeSet<String>>,
    pub hard_cpu: bool,
    /// The frontends that have the other CPU mode.
    pub cpu_dissenters: Vec<String>,
    /// Changes whenever a frontend may have restarted.
    pub starts: String,
    pub max_groups: i64,
    pub max_policies: i64,
    pub max_conditions: i64,
    pub max_actions: i64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            groups_off: Vec::new(),
            queue_off: Vec::new(),
            refuses_groups: false,
            lacks_normal: false,
            frontends: 1,
            spares_admins: false,
            variables: Variables::default(),
            backend_tags: None,
            hard_cpu: false,
            cpu_dissenters: Vec::new(),
            starts: String::new(),
            max_groups: 15,
            max_policies: 25,
            max_conditions: 5,
            max_actions: 5,
        }
    }
}

type Values = BTreeMap<String, String>;

pub(super) fn show(pattern: &str) -> String {
    format!("ADMIN SHOW FRONTEND CONFIG LIKE '%{pattern}'")
}

pub(super) fn patterns(release: Release) -> impl Iterator<Item = &'static str> {
    ["workload%", "enable_query_queue"]
        .into_iter()
        .chain(release.has(CpuMode).then_some(CPU_MODE_KEY))
        .chain(release.is_in(SINCE_2_1_7).then_some(SPARE_ADMINS))
}

/// An experimental setting is listed with a prefix.
fn read_values(table: &Table) -> Result<Values, Problem> {
    let rows = table.select(["Key", "Value"])?;
    Ok(rows
        .map(|[key, value]| (key.trim_start_matches("experimental_").into(), value.into()))
        .collect())
}

/// The settings whose names end as one of the patterns does.
pub(super) async fn values(pool: &Pool, patterns: Vec<&str>) -> Result<Values, Problem> {
    let queries: Vec<String> = patterns.into_iter().map(show).collect();
    let mut values = Values::new();
    for table in try_join_all(queries.iter().map(|query| pool.query(query))).await? {
        values.extend(read_values(&table)?);
    }
    Ok(values)
}

/// A frontend that does not answer is left out, so that it cannot hold up a pass for long.
async fn values_of(peer: &mut Member, release: Release) -> Option<Values> {
    let mut values = Values::new();
    for pattern in patterns(release) {
        values.extend(read_values(&peer.ask(&show(pattern)).await.ok()?).ok()?);
    }
    Some(values)
}

/// Reads the [`Config`], and keeps a connection to each frontend that the pool does not speak for.
pub(super) struct Survey {
    peers: FrontendPool,
    /// When the pool was made.
    since: Timestamp,
}

impl Survey {
    pub fn new(target: &Target) -> Self {
        Self {
            peers: FrontendPool::new(target, OWN_ANSWERS),
            since: Timestamp::now(),
        }
    }

    pub async fn read(&mut self, pool: &Pool, release: Release) -> Result<Config, Problem> {
        let (table, own, variables) = tokio::try_join!(
            pool.query(identity::SHOW_FRONTENDS),
            values(pool, patterns(release).collect()),
            pool.query(variables::SHOW),
        )?;
        let rows = table.select(["Host", "QueryPort", "IsMaster", "Alive"])?;
        let alive: Vec<_> = rows.filter(|[.., alive]| *alive == "true").collect();
        // The pool gets the master's settings, but only a connection to the master itself notices
        // its restart.
        let watches_master = alive.len() > 1 && table.position("LastStartTime").is_none();
        let peers = alive
            .iter()
            .filter(|[_, _, is_master, _]| *is_master != "true" || watches_master);
        self.peers.set_members(
            peers.map(|[host, port, ..]| [*host, *port]),
            reconnecting::DEADLINE,
        );

        let peers = self.peers.members().iter_mut();
        let asked = peers.map(|(address, peer)| async move {
            Some((address.to_string(), values_of(peer, release).await?))
        });
        let mut all: BTreeMap<String, Values> =
            join_all(asked).await.into_iter().flatten().collect();
        let master = alive
            .iter()
            .find(|[_, _, is_master, ..]| *is_master == "true");
        all.insert(
            master.map_or("the master".into(), |[host, port, ..]| {
                format!("{host}:{port}")
            }),
            own.clone(),
        );

        let is = |values: &Values, key: &str, value: bool| {
            values.get(key).is_some_and(|it| it.parse() == Ok(value))
        };
        let having = |key, value| {
            all.iter()
                .filter(|(_, it)| is(it, key, value))
                .map(|(at, _)| at.clone())
                .collect()
        };
        let limit = |key: &str, default| {
            own.get(key)
                .and_then(|value| value.parse().ok())
                .unwrap_or(default)
        };
        let (usual, hard_cpu) = (Config::default(), is(&own, CPU_MODE_KEY, true));
        Ok(Config {
            groups_off: having("enable_workload_group", false),
            queue_off: having("enable_query_queue", false),
            refuses_groups: release.has(FirstGroups) && is(&own, "enable_workload_group", false),
            frontends: all.len(),
            spares_admins: all.values().any(|values| is(values, SPARE_ADMINS, true)),
            variables: Variables::read(&variables)?,
            hard_cpu,
            cpu_dissenters: having(CPU_MODE_KEY, !hard_cpu),
            starts: self.starts(&table, pool),
            max_groups: limit("workload_group_max_num", usual.max_groups),
            max_policies: limit("workload_max_policy_num", usual.max_policies),
            max_conditions: limit("workload_max_condition_num_in_policy", usual.max_conditions),
            max_actions: limit("workload_max_action_num_in_policy", usual.max_actions),
            ..usual
        })
    }

    /// 2.0 does not show when a frontend started, but a restart ends the connections to it.
    fn starts(&mut self, frontends: &Table, pool: &Pool) -> String {
        let mut signs: Vec<String> = frontends
            .records()
            .filter_map(|cell| Some(cell("LastStartTime")?.into()))
            .collect();
        if signs.is_empty() {
            let peers = self
                .peers
                .members()
                .iter()
                .map(|(address, peer)| format!("{address} {}", peer.connections()));
            signs.extend(peers.chain([format!("{} {}", self.since, pool.losses())]));
        }
        signs.sort();
        format!("{:.12x}", Md5::digest(signs.join(",")))
    }
}
