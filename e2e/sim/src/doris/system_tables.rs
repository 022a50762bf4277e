//! The tables of `information_schema` that concern workloads.

use std::time::Duration;

use super::release::{ONLY_4, SINCE_2_1, SINCE_2_1_7};
use super::{Context, grant_listings, group_properties, jobs, nodes, policies, rules, variables};
use crate::cluster::{Health, format_time};
use crate::options::Engine;
use crate::reply::{Error, Reply, Result, Rows};
use crate::running::{Moment, Query};
use crate::sql::{Parser, like};

/// Reads a table. It gets the text of the query, because `active_queries` lists that query too.
type Reader = fn(&Context, &str) -> Result<Rows>;

const TABLES: &[(&str, &[Engine], Reader)] = &[
    ("active_queries", SINCE_2_1, active_queries),
    ("routine_load_jobs", ONLY_4, |cx, _| Ok(jobs::table(cx))),
    ("sql_block_rule_status", ONLY_4, rule_status),
    ("workload_group_privileges", SINCE_2_1_7, |cx, _| {
        cx.reach_master().map(|()| grant_listings::table(cx))
    }),
    ("workload_group_resource_usage", SINCE_2_1_7, |cx, _| {
        Ok(resource_usage(cx))
    }),
    ("workload_groups", SINCE_2_1, |cx, _| {
        cx.reach_master().map(|()| groups(cx))
    }),
    ("workload_policy", SINCE_2_1, |cx, _| {
        cx.reach_master().map(|()| policies::table(cx))
    }),
];

pub fn read(cx: &Context, table: &str, text: &str) -> Result<Rows> {
    match TABLES.iter().find(|(name, ..)| *name == table) {
        Some((_, engines, reader)) if engines.contains(&cx.engine) => reader(cx, text),
        Some(_) => refuse!("Unknown table '{table}'"),
        None => Err(Error::declined(format_args!("information_schema.{table}"))),
    }
}

pub fn show(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let pattern = sql.quoted()?;
    sql.end()?;
    if !pattern.contains("workload") && !TABLES.iter().any(|(name, ..)| *name == pattern) {
        return Err(Error::declined("the list of other system tables"));
    }
    let tables = TABLES
        .iter()
        .filter(|(name, engines, _)| engines.contains(&cx.engine) && like(&pattern, name));
    Rows::new(
        "Tables_in_information_schema",
        tables.map(|(name, ..)| [(*name).into()]),
    )
    .into()
}

fn groups(cx: &Context) -> Rows {
    let keys = group_properties::keys(cx.engine)
        .join(",")
        .replace(",slot_memory_policy", "");
    let groups = cx
        .doris
        .groups
        .iter()
        .filter(|group| cx.may_use(&group.name));
    Rows::by_column(
        &format!("ID,NAME,{}", keys.to_uppercase()),
        groups,
        |group, column| group.cell(cx, column),
    )
}

/// A row for each group on each live backend of its compute group. The figures are a fixed amount
/// for each query. In cloud mode, only the backends of the session's compute group are asked.
fn resource_usage(cx: &Context) -> Rows {
    let mut rows = Vec::new();
    let current = nodes::current_compute_group(cx);
    for backend in cx.cluster.live_backends() {
        if cx.cluster.cloud && current.as_ref() != Some(&backend.compute_group) {
            continue;
        }
        for group in &cx.doris.groups {
            let is_everywhere = group.compute_group_id.is_empty();
            if !is_everywhere && group.compute_group_id != backend.compute_group_id {
                continue;
            }
            let running = cx.cluster.running_in(group.id) as u64;
            let figures = [backend.id, group.id, running << 20, running, 0, 0];
            rows.push(figures.map(|figure| figure.to_string()));
        }
    }
    let columns = "BE_ID,WORKLOAD_GROUP_ID,MEMORY_USAGE_BYTES,CPU_USAGE_PERCENT,LOCAL_SCAN_BYTES_PER_SECOND,\
        REMOTE_SCAN_BYTES_PER_SECOND";
    Rows::new(columns, rows)
}

/// Imitates a read that asks every frontend. It skips a stopped one, and stalls on a hung one.
fn ask_frontends(cx: &Context) -> Result<()> {
    for frontend in 0..cx.cluster.frontends.len() {
        cx.wait_if_hung(frontend)?;
    }
    Ok(())
}

fn rule_status(cx: &Context, _: &str) -> Result<Rows> {
    ask_frontends(cx)?;
    match cx
        .cluster
        .frontends
        .iter()
        .find(|frontend| frontend.health == Health::Stopped)
    {
        Some(frontend) => refuse!(
            "[RPC_ERROR]failed to call frontend service at {}",
            frontend.address
        ),
        None => Ok(rules::status(cx)),
    }
}

fn active_queries(cx: &Context, text: &str) -> Result<Rows> {
    ask_frontends(cx)?;
    let offset = variables::offset(cx.variable("time_zone"))?;
    let time = |moment: Option<Moment>| {
        moment
            .map(|moment| format_time(moment.time + offset))
            .unwrap_or_default()
    };
    let mut own = Query::new(cx.session, text, Duration::ZERO, Ok(Reply::Done));
    own.start();
    let columns = format!(
        "QUERY_ID,QUERY_START_TIME,QUERY_TIME_MS,WORKLOAD_GROUP_ID,DATABASE,FRONTEND_INSTANCE,QUEUE_START_TIME,\
         QUEUE_END_TIME,QUERY_STATUS,{}SQL",
        if cx.engine.is_4() { "USER," } else { "" }
    );
    Ok(Rows::by_column(
        &columns,
        cx.cluster.queries.iter().chain([&own]),
        |query, column| {
            Some(match column {
                "QUERY_ID" => query.id(),
                "QUERY_START_TIME" => time(query.started),
                "QUERY_TIME_MS" => query.started.map_or("-1".into(), |started| {
                    started.elapsed().as_millis().to_string()
                }),
                "WORKLOAD_GROUP_ID" => query.group.as_ref().map_or(-1, |(id, _)| *id).to_string(),
                "DATABASE" => query.database.clone(),
                // A frontend reports its host name here, whereas SHOW FRONTENDS shows its address.
                "FRONTEND_INSTANCE" => format!("fe-{}.localhost", query.frontend),
                "QUEUE_START_TIME" => time(query.ticket.map(|_| query.arrived)),
                "QUEUE_END_TIME" => time(query.ticket.and(query.started)),
                "QUERY_STATUS" => query_status(query).into(),
                "USER" => query.user.clone(),
                _ => query.text.clone(),
            })
        },
    ))
}

fn query_status(query: &Query) -> &'static str {
    if query.ticket.is_none() {
        ""
    } else if query.is_waiting() {
        "WAIT_IN_QUEUE"
    } else {
        "RUNNING"
    }
}
