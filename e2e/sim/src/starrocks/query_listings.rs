//! The statements that list running and waiting queries.

use std::time::Duration;

use super::queue::id;
use super::{Context, groups, nodes};
use crate::cluster::format_time;
use crate::reply::{Reply, Result, Rows};
use crate::running::Query;
use crate::sql::Parser;

/// The bytes that a backend has in the recordings of 4.1.
const BACKEND_MEMORY: f64 = (32_u64 << 30) as f64;

/// `SHOW RUNNING QUERIES` lists the queries that hold a slot or wait for one.
pub fn show_slots(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.partial().end()?;
    let columns = "QueryId,WarehouseId,ResourceGroupId,StartTime,PendingTimeout,QueryTimeout,State,Slots,Fragments,DOP,\
        Frontend,FeStartTime";
    let slots = cx
        .cluster
        .queries
        .iter()
        .filter_map(|query| Some((query, query.ticket?)));
    let rows = Rows::by_column(columns, slots, |(query, ticket), column| match column {
        "QueryId" => id(query),
        "WarehouseId" => "-".into(),
        "ResourceGroupId" => ticket.group.to_string(),
        "StartTime" => format_time(query.arrived.time),
        "PendingTimeout" | "QueryTimeout" => format_time(query.arrived.time + ticket.limits.wait),
        "State" if query.is_waiting() => "PENDING".into(),
        "State" => "RUNNING".into(),
        "Slots" | "Fragments" => "1".into(),
        "Frontend" => nodes::frontend_name(cx.cluster, query.frontend),
        "FeStartTime" => format_time(cx.cluster.frontends[query.frontend].started),
        _ => "0".into(),
    });
    rows.into()
}

/// `SHOW PROC '/global_current_queries'` lists every query, and on 4.1 whether it waits. A
/// running query has the fixed figures of the stand-in backend in the recordings.
pub fn show_queries(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.end()?;
    cx.require("OPERATE")?;
    let state = if cx.is_4_1() { "ExecState," } else { "" };
    let columns = format!(
        "StartTime,feIp,QueryId,ConnectionId,Database,User,ScanBytes,ScanRows,MemoryUsage,\
         DiskSpillSize,CPUTime,ExecTime,ExecProgress,{state}Warehouse,CustomQueryId,ResourceGroup"
    );
    let rows = Rows::by_column(&columns, &cx.cluster.queries, |query, column| {
        let figure = |running: &str, waiting: &str| {
            let is_blank = query.is_waiting() || cx.is_4_1();
            if is_blank { waiting } else { running }.to_owned()
        };
        match column {
            "StartTime" => format_time(query.arrived.time),
            "feIp" => cx.cluster.frontends[query.frontend]
                .address
                .ip()
                .to_string(),
            "QueryId" => id(query),
            "ConnectionId" => query.session.to_string(),
            "Database" => query.database.clone(),
            "User" => query.user.clone(),
            "ScanBytes" => figure("2.000 KB", "0.000 B"),
            "ScanRows" => figure("12 rows", "0 rows"),
            "MemoryUsage" => figure("3.000 MB", "0.000 B"),
            "ExecState" if query.is_waiting() => "PENDING".into(),
            "ExecState" => "RUNNING".into(),
            "DiskSpillSize" => "0.000 B".into(),
            "CPUTime" => figure("1.500 s", "0.000 s"),
            "ExecTime" => format!("{:.3} s", query.arrived.elapsed().as_secs_f64()),
            "Warehouse" => "default_warehouse".into(),
            "ResourceGroup" => query
                .group
                .as_ref()
                .map(|(_, name)| name.clone())
                .unwrap_or_default(),
            _ => String::new(),
        }
    });
    rows.into()
}

/// `SHOW FULL PROCESSLIST`, without the other sessions that have no query.
pub fn show_sessions(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.partial().end()?;
    cx.require("OPERATE")?;
    let mut columns = String::from(
        "ServerName,Id,User,Host,Db,Command,ConnectionStartTime,Time,State,Info,IsPending,Warehouse",
    );
    if cx.is_4_1() {
        columns += ",CNGroup,Catalog,QueryId";
    }
    let mut own = Query::new(cx.session, sql.text, Duration::ZERO, Ok(Reply::Done));
    own.start();
    let queries = cx.cluster.queries.iter().chain([&own]);
    let rows = Rows::by_column(&columns, queries, |query, column| match column {
        "ServerName" => nodes::frontend_name(cx.cluster, query.frontend),
        "Id" => query.session.to_string(),
        "User" => query.user.clone(),
        "Db" => query.database.clone(),
        "Command" => "Query".into(),
        "ConnectionStartTime" => format_time(query.arrived.time),
        "Time" => query.arrived.elapsed().as_secs().to_string(),
        "State" => "OK".into(),
        "Info" => query.text.clone(),
        "IsPending" => query.is_waiting().to_string(),
        "Warehouse" => "default_warehouse".into(),
        "Catalog" => "default_catalog".into(),
        "QueryId" => id(query),
        _ => String::new(),
    });
    rows.into()
}

/// `SHOW USAGE RESOURCE GROUPS`: a row for each busy group on each live backend.
pub fn show_usage(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let only = if sql.eat("GROUPS") {
        None
    } else {
        sql.expect("GROUP")?;
        Some(groups::name(sql)?)
    };
    sql.end()?;
    let mut rows = Vec::new();
    for (name, group) in &cx.groups.by_name {
        let is_asked_for = only.as_ref().is_none_or(|only| only == name);
        let running = cx.cluster.running_in(group.id);
        if !is_asked_for || running == 0 {
            continue;
        }
        for backend in cx.cluster.live_backends() {
            rows.push((name, group, backend, running));
        }
    }
    let mut columns =
        String::from("Name,Id,Backend,BEInUseCpuCores,BEInUseMemBytes,BERunningQueries");
    if cx.is_4_1() {
        columns += ",BEMemLimitBytes,BEMemPool,BEMemPoolInUseMemBytes,BEMemPoolMemLimitBytes";
    }
    let rows = Rows::by_column(
        &columns,
        rows,
        |&(name, group, backend, running), column| {
            let memory = group.properties.memory.unwrap_or_default();
            match column {
                "Name" => name.clone(),
                "Id" => group.id.to_string(),
                "Backend" => backend.host.clone(),
                "BEInUseCpuCores" => "0.0".into(),
                "BERunningQueries" => running.to_string(),
                "BEMemPool" => group.properties.shown("mem_pool"),
                "BEMemLimitBytes" | "BEMemPoolMemLimitBytes" => {
                    (memory * BACKEND_MEMORY).floor().to_string()
                }
                _ => "0".into(),
            }
        },
    );
    rows.into()
}
