//! Frontends, their configuration, and backends.

use jiff::Timestamp;

use super::privileges::Object;
use super::variables::{V3_5, V4_1, row};
use super::{Context, is_4_1, properties};
use crate::cluster::{Backend, Cluster, Health, format_time};
use crate::reply::{Error, Reply, Result, Rows};
use crate::settings::Flag::ReadOnly;
use crate::settings::{Settings, setting};
use crate::sql::Parser;

const CONFIG: Settings = Settings {
    topics: &["blacklist"],
    rows: &[
        setting("enable_query_queue_v2", "false", V3_5, &[ReadOnly]),
        setting("enable_query_queue_v2", "true", V4_1, &[ReadOnly]),
        row("enable_sql_blacklist", "false", &[]),
        row("enable_sql_digest", "false", &[]),
        row("mysql_server_version", "8.0.33", &[]),
        row("qe_max_connection", "4096", &[ReadOnly]),
        row("query_queue_v2_concurrency_level", "4", &[]),
        row("query_queue_v2_schedule_strategy", "SWRR", &[]),
        row("run_mode", "shared_nothing", &[ReadOnly]),
    ],
};

impl Context<'_> {
    pub fn config(&self, key: &str) -> &str {
        CONFIG.get(
            self.cluster.engine,
            &self.cluster.frontends[self.session.frontend].config,
            key,
        )
    }
}

fn cores(backend: &Backend) -> i64 {
    backend
        .config
        .get("num_cores")
        .and_then(|cores| cores.parse().ok())
        .unwrap_or(16)
}

/// The mean and the least of the backends' cores. Dead backends count, and without any both are 1.
pub fn mean_and_least_cores(cluster: &Cluster) -> (i64, i64) {
    let all: Vec<_> = cluster.backends.iter().map(cores).collect();
    let Some(&least) = all.iter().min() else {
        return (1, 1);
    };
    (all.iter().sum::<i64>() / all.len() as i64, least)
}

/// Nothing listens on this port. It only appears in the frontends' names and listing, and the first
/// is that of the recordings.
fn edit_log_port(cluster: &Cluster, index: usize) -> usize {
    let first = if is_4_1(cluster) { 27_333 } else { 39_010 };
    first + index
}

pub fn frontend_name(cluster: &Cluster, index: usize) -> String {
    let founded = 1_700_000_000_000 + u64::from(cluster.id);
    format!(
        "{}_{}_{founded}",
        cluster.frontends[index].address.ip(),
        edit_log_port(cluster, index)
    )
}

fn comment(key: &str) -> &'static str {
    match key {
        "enable_sql_digest" => {
            "Enable the sql digest feature, building a parameterized digest for each sql in the \
             query detail"
        }
        "query_queue_v2_schedule_strategy" => "Schedule strategy of pending queries: SWRR/SJF",
        _ => "",
    }
}

pub fn show_config(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.partial().expect("LIKE")?;
    let pattern = sql.literal()?;
    sql.end()?;
    cx.require("OPERATE")?;
    let keys = match pattern.as_str() {
        // Of the many switches, only those that are modelled are listed.
        "enable_%" => CONFIG.modelled(cx.cluster.engine, &pattern),
        _ => CONFIG.matching(cx.cluster.engine, &pattern)?,
    };
    let rows = keys.into_iter().map(|key| {
        let mutable = if key.is(ReadOnly) { "false" } else { "true" };
        [
            key.name,
            "[]",
            cx.config(key.name),
            key.java_type(),
            mutable,
            comment(key.name),
        ]
        .map(String::from)
    });
    Rows::new("Key,AliasNames,Value,Type,IsMutable,Comment", rows).into()
}

/// Sets a key on every frontend that answers, and fails if one does not.
pub fn set_config(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let pairs = properties(sql)?;
    let persistent = sql.eat("WITH PERSISTENT");
    sql.end()?;
    cx.require("OPERATE")?;
    let [(name, text)] = pairs.as_slice() else {
        invalid!("config parameter size is not equal to 1")
    };
    let key = CONFIG
        .find(cx.cluster.engine, name)?
        .filter(|key| !key.is(ReadOnly));
    let Some(key) = key else {
        refuse!("Config '{name}' does not exist or is not mutable")
    };
    let parsed = if key.java_type() == "boolean" {
        Some(text.eq_ignore_ascii_case("true").to_string())
    } else {
        key.parse(text)
    };
    let Some(value) = parsed else {
        refuse!("Failed to set config '{name}'. err: type mismatch")
    };
    if persistent {
        refuse!("set persisted config failed, because current running mode is not persisted");
    }
    let (up, down): (Vec<_>, _) = cx
        .cluster
        .frontends
        .iter_mut()
        .partition(|frontend| frontend.health == Health::Up);
    for frontend in up {
        frontend.config.insert(key.name.into(), value.clone());
    }
    match down.first() {
        Some(frontend) => Err(Error::sent(
            5101,
            format_args!("set config to fe[{}] failed", frontend.address),
        )),
        None => Ok(Reply::Done),
    }
}

fn check_reader(cx: &Context, sql: &mut Parser) -> Result<()> {
    sql.partial().end()?;
    let allowed = cx.has("OPERATE", &Object::System) || cx.has("NODE", &Object::System);
    if allowed {
        Ok(())
    } else {
        Err(cx.denial("OPERATE OR NODE", "SYSTEM"))
    }
}

pub fn show_frontends(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    check_reader(cx, sql)?;
    let columns = "Id,Name,IP,EditLogPort,HttpPort,QueryPort,RpcPort,Role,ClusterId,Join,Alive,ReplayedJournalId,\
        LastHeartbeat,IsHelper,ErrMsg,StartTime,Version";
    let rows = Rows::by_column(
        columns,
        cx.cluster.frontends.iter().enumerate(),
        |&(index, frontend), column| match column {
            "Id" | "ReplayedJournalId" => (index + 1).to_string(),
            "Name" => frontend_name(cx.cluster, index),
            "IP" => frontend.address.ip().to_string(),
            "EditLogPort" => edit_log_port(cx.cluster, index).to_string(),
            "QueryPort" => frontend.address.port().to_string(),
            "HttpPort" => frontend.http_port.to_string(),
            "RpcPort" => "-1".into(),
            "Role" if index == cx.cluster.master => "LEADER".into(),
            "Role" => "OBSERVER".into(),
            "ClusterId" => cx.cluster.id.to_string(),
            "Join" => "true".into(),
            "Alive" => (frontend.health != Health::Stopped).to_string(),
            "LastHeartbeat" => format_time(Timestamp::now()),
            "IsHelper" => (index == cx.cluster.master).to_string(),
            "StartTime" => format_time(frontend.started),
            "Version" => cx.variable("version_comment").into(),
            _ => String::new(),
        },
    );
    rows.into()
}

/// The columns that are not modelled have fixed values, which are those of the stand-in backend in
/// the recordings.
pub fn show_backends(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    check_reader(cx, sql)?;
    let columns = "BackendId,IP,HeartbeatPort,BePort,HttpPort,BrpcPort,LastStartTime,LastHeartbeat,Alive,\
        SystemDecommissioned,ClusterDecommissioned,TabletNum,DataUsedCapacity,AvailCapacity,TotalCapacity,UsedPct,\
        MaxDiskUsedPct,ErrMsg,Version,Status,DataTotalCapacity,DataUsedPct,CpuCores,MemLimit,NumRunningQueries,\
        MemUsedPct,CpuUsedPct,DataCacheMetrics,Location,StatusCode";
    let fixed = |column: &str| match column {
        "AvailCapacity" | "DataTotalCapacity" if cx.is_4_1() => "1.000 TB",
        "UsedPct" if cx.is_4_1() => "-0.00 %",
        "MaxDiskUsedPct" | "MemUsedPct" if cx.is_4_1() => "0.00 %",
        "MemLimit" if cx.is_4_1() => "32.000GB",
        "BePort" | "HttpPort" | "BrpcPort" => "-1",
        "SystemDecommissioned" | "ClusterDecommissioned" => "false",
        "TabletNum" | "NumRunningQueries" => "0",
        "DataUsedCapacity" => "0.000 B",
        "AvailCapacity" | "DataTotalCapacity" => "512.000 GB",
        "TotalCapacity" => "1.000 TB",
        "UsedPct" | "MaxDiskUsedPct" => "50.00 %",
        "Version" => "stand-in",
        "Status" => r#"{"lastSuccessReportTabletsTime":"N/A"}"#,
        "DataUsedPct" => "0.00 %",
        "MemLimit" => "64.000GB",
        "MemUsedPct" => "1.56 %",
        "CpuUsedPct" => "0.0 %",
        "DataCacheMetrics" => "N/A",
        _ => "",
    };
    let rows = Rows::by_column(
        columns,
        &cx.cluster.backends,
        |backend, column| match column {
            "BackendId" => backend.id.to_string(),
            "IP" => backend.host.clone(),
            "HeartbeatPort" => backend.port.to_string(),
            "LastStartTime" | "LastHeartbeat" => {
                format_time(cx.cluster.frontends[cx.cluster.master].started)
            }
            "Alive" => backend.alive.to_string(),
            "CpuCores" => cores(backend).to_string(),
            "StatusCode" => if backend.alive { "OK" } else { "DISCONNECTED" }.into(),
            _ => fixed(column).into(),
        },
    );
    rows.into()
}

pub fn show_compute_nodes(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    check_reader(cx, sql)?;
    let columns = "ComputeNodeId,IP,HeartbeatPort,BePort,HttpPort,BrpcPort,LastStartTime,LastHeartbeat,Alive,\
        SystemDecommissioned,ClusterDecommissioned,ErrMsg,Version,CpuCores,MemLimit,NumRunningQueries,MemUsedPct,\
        CpuUsedPct,DataCacheMetrics,HasStoragePath,StatusCode";
    Rows::new::<0>(columns, []).into()
}

pub fn alter_system(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let adding = sql.partial().one_of(&["ADD BACKEND", "DROP BACKEND"])? == "ADD BACKEND";
    let address = sql.literal()?;
    sql.eat("FORCE");
    sql.end()?;
    cx.require("NODE")?;
    let outcome = if adding {
        cx.cluster
            .add_backend_at(&address, cx.cluster.default_compute_group())
    } else {
        cx.cluster.drop_backend_at(&address)
    };
    outcome.map_err(|message| Error::sent(1064, message))?;
    cx.groups.add_built_in(cx.cluster);
    Ok(Reply::Done)
}
