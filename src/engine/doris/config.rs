//! The frontends' settings. Each frontend holds its own, so those besides the master are asked one by one.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use md5::{Digest, Md5};
use tokio::time::{Instant, timeout};

use super::release::{Release, Trait::*};
use crate::{
    engine::{Target, connection::Connection},
    model::Problem,
};

pub(super) const CPU_MODE_KEY: &str = "enable_cpu_hard_limit";
pub(super) const FRONTENDS: &str = "SHOW FRONTENDS";
pub(super) const PIPELINE: &str = "SHOW GLOBAL VARIABLES LIKE '%enable_pipeline_engine'";
pub(super) const OWN_ANSWERS: &str = "SET forward_to_master = false";

/// A frontend that does not answer in this time is left out, so that it holds up no pass for long.
const PEER_DEADLINE: Duration = Duration::from_secs(2);
const PEER_RETRY: Duration = Duration::from_secs(30);

/// What bears on workloads. The limits and the CPU mode are the master's.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The frontends on which `enable_workload_group` is false.
    pub groups_off: Vec<String>,
    /// Those on which `enable_query_queue` is.
    pub queue_off: Vec<String>,
    /// 2.0 refuses all DDL of groups while they are off.
    pub refuses_groups: bool,
    /// 2.0 has no `normal` between being switched on and its next restart.
    pub lacks_normal: bool,
    pub pipeline_off: bool,
    pub hard_cpu: bool,
    /// The frontends that have the other CPU mode.
    pub cpu_dissenters: Vec<String>,
    /// Changes whenever a frontend may have restarted.
    pub starts: String,
    pub max_groups: i64,
    pub max_policies: i64,
    pub max_conditions: i64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            groups_off: Vec::new(),
            queue_off: Vec::new(),
            refuses_groups: false,
            lacks_normal: false,
            pipeline_off: false,
            hard_cpu: false,
            cpu_dissenters: Vec::new(),
            starts: String::new(),
            max_groups: 15,
            max_policies: 25,
            max_conditions: 5,
        }
    }
}

type Values = BTreeMap<String, String>;

pub(super) fn show(pattern: &str) -> String {
    format!("ADMIN SHOW FRONTEND CONFIG LIKE '%{pattern}'")
}

pub(super) fn patterns(release: Release) -> impl Iterator<Item = &'static str> {
    ["workload%", "enable_query_queue"].into_iter().chain(release.has(CpuMode).then_some(CPU_MODE_KEY))
}

/// The settings whose names end as one of the patterns does. An experimental one is listed with a prefix.
pub(super) async fn values(connection: &mut Connection, patterns: Vec<&str>) -> Result<Values, Problem> {
    let mut values = Values::new();
    for pattern in patterns {
        let table = connection.query(&show(pattern)).await?;
        let rows = table.select(["Key", "Value"])?;
        values.extend(rows.map(|[key, value]| (key.trim_start_matches("experimental_").into(), value.into())));
    }
    Ok(values)
}

/// Reads the [`Config`], and keeps a connection to each frontend that the main one does not speak for.
pub(super) struct Survey {
    target: Target,
    /// When the main connection was made.
    since: Timestamp,
    peers: BTreeMap<(String, u16), Peer>,
}

#[derive(Default)]
struct Peer {
    connection: Option<(Connection, Timestamp)>,
    retry_at: Option<Instant>,
}

impl Survey {
    pub fn new(target: &Target) -> Self {
        Self { target: target.clone(), since: Timestamp::now(), peers: BTreeMap::new() }
    }

    pub async fn read(&mut self, connection: &mut Connection, release: Release) -> Result<Config, Problem> {
        let table = connection.query(FRONTENDS).await?;
        let (mut master, mut starts, mut known) = (String::new(), BTreeMap::new(), std::mem::take(&mut self.peers));
        let rows = table.select(["Host", "QueryPort", "Alive", "IsMaster", "CurrentConnected"])?.zip(table.records());
        for ([host, port, _, is_master, connected], cell) in rows.filter(|([_, _, alive, ..], _)| *alive == "true") {
            let address = (host.to_owned(), port.parse().unwrap_or_default());
            if is_master == "true" {
                master = format!("{host}:{port}");
            }
            if is_master != "true" || connected != "Yes" {
                self.peers.insert(address.clone(), known.remove(&address).unwrap_or_default());
            }
            starts.insert(address, cell("LastStartTime").map(String::from));
        }

        let own = values(connection, patterns(release).collect()).await?;
        let asked = self.peers.iter_mut().map(|((host, port), peer)| {
            let target = self.target.at(host, *port);
            async move { Some((format!("{host}:{port}"), peer.ask(&target, release).await?)) }
        });
        let mut all: BTreeMap<String, Values> = join_all(asked).await.into_iter().flatten().collect();
        all.insert(master, own.clone());

        // 2.0 does not show when a frontend started, but a restart ends the connections to it.
        let started = |(address, shown): (&(String, u16), &Option<String>)| {
            let peer = self.peers.get(address).map(|peer| peer.connection.as_ref().map(|(_, since)| *since));
            shown.clone().unwrap_or_else(|| peer.unwrap_or(Some(self.since)).unwrap_or_default().to_string())
        };
        let starts = Md5::digest(starts.iter().map(started).collect::<Vec<_>>().join(","));

        let is = |values: &Values, key: &str, value: bool| values.get(key).is_some_and(|it| it.parse() == Ok(value));
        let having = |key, value| all.iter().filter(|(_, it)| is(it, key, value)).map(|(at, _)| at.clone()).collect();
        let limit = |key: &str, default| own.get(key).and_then(|value| value.parse().ok()).unwrap_or(default);
        let (usual, hard_cpu) = (Config::default(), is(&own, CPU_MODE_KEY, true));
        Ok(Config {
            groups_off: having("enable_workload_group", false),
            queue_off: having("enable_query_queue", false),
            refuses_groups: release.has(FirstGroups) && is(&own, "enable_workload_group", false),
            pipeline_off: release.has(PipelineSwitch)
                && connection.query(PIPELINE).await?.select(["Value"])?.any(|[value]| value == "false"),
            hard_cpu,
            cpu_dissenters: having(CPU_MODE_KEY, !hard_cpu),
            starts: format!("{starts:.12x}"),
            max_groups: limit("workload_group_max_num", usual.max_groups),
            max_policies: limit("workload_max_policy_num", usual.max_policies),
            max_conditions: limit("workload_max_condition_num_in_policy", usual.max_conditions),
            ..usual
        })
    }
}

impl Peer {
    async fn ask(&mut self, target: &Target, release: Release) -> Option<Values> {
        if self.retry_at.is_some_and(|at| at > Instant::now()) {
            return None;
        }
        let answer = timeout(PEER_DEADLINE, self.exchange(target, release)).await;
        // A refusal is quick, so only silence is worth a pause.
        self.retry_at = answer.is_err().then(|| Instant::now() + PEER_RETRY);
        answer.ok()?.inspect_err(|problem| tracing::debug!("cannot read the settings of {target:?}: {problem}")).ok()
    }

    async fn exchange(&mut self, target: &Target, release: Release) -> Result<Values, Problem> {
        if let Some((mut connection, since)) = self.connection.take()
            && let Ok(values) = values(&mut connection, patterns(release).collect()).await
        {
            self.connection = Some((connection, since));
            return Ok(values);
        }
        let mut connection = Connection::open(target).await?;
        connection.query(OWN_ANSWERS).await?;
        let values = values(&mut connection, patterns(release).collect()).await?;
        self.connection = Some((connection, Timestamp::now()));
        Ok(values)
    }
}
