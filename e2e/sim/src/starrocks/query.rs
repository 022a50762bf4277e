//! SELECT and INSERT, up to the point where they meet the queue. A scan of loaded partitions gives
//! one row of 1s.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::SignedDuration;

use super::classifiers::Plan;
use super::privileges::Object;
use super::{Context, analysis_error, blacklist, digests, groups, queue, variables};
use crate::catalog::{self, TableName};
use crate::past;
use crate::reply::{Error, Reply, Result, Rows};
use crate::running::Query;
use crate::sql::{Expression, Item, Parser, Select, Source};

const AUDIT_TABLE: (&str, &str) = ("starrocks_audit_db__", "starrocks_audit_tbl__");

/// A planned statement.
pub struct Planned {
    /// The id and name of its group.
    pub group: Option<(i64, String)>,
    /// The columns of its first table.
    pub columns: Vec<String>,
    pub scans: bool,
    rows: Rows,
}

/// Runs something with the variables of a query's hint.
pub fn with_hints(
    cx: &mut Context,
    select: &Select,
    work: impl FnOnce(&mut Context) -> Result<Reply>,
) -> Result<Reply> {
    let hints = select
        .hints
        .iter()
        .map(|(name, value)| variables::check_assignment(cx.cluster, name, Some(value), false));
    let hints = hints.collect::<Result<Vec<_>>>()?;
    let unhinted = cx.session.variables.clone();
    cx.session.variables.extend(hints);
    let reply = work(cx);
    cx.session.variables = unhinted;
    reply
}

/// Checks a table and the privilege on it, and gives the id of its database.
fn check_table_access(cx: &mut Context, table: &TableName, privilege: &str) -> Result<u64> {
    if table.0 == "information_schema"
        && (table.1.starts_with("workload_") || table.1 == "resource_groups")
    {
        return Err(analysis_error(
            5502,
            format_args!("Unknown table '{}.{}'", table.0, table.1),
        ));
    }
    cx.cluster.catalog.table(table)?;
    if !cx.has(privilege, &Object::Table(table.clone())) {
        return Err(cx.denial(privilege, &format!("TABLE {}", table.1)));
    }
    Ok(cx.cluster.catalog.database(&table.0)?.id)
}

/// Plans a query. If there is a `target`, the query's rows are inserted into that table.
pub fn plan(cx: &mut Context, select: &Select, target: Option<&TableName>) -> Result<Planned> {
    let mut plan = Plan {
        kind: "SELECT",
        databases: BTreeSet::new(),
    };
    if let Some(table) = target {
        plan.kind = "INSERT";
        plan.databases
            .insert(check_table_access(cx, table, "INSERT")?);
    }
    let mut header = None;
    let mut scans = true;
    for source in &select.sources {
        let Source::Table(path) = source else {
            return Err(Error::declined("a table function"));
        };
        let name = catalog::resolve(cx.session, path);
        if (name.0.as_str(), name.1.as_str()) == AUDIT_TABLE && !cx.cluster.past_queries.is_empty()
        {
            return plan_audit_read(cx, select);
        }
        plan.databases
            .insert(check_table_access(cx, &name, "SELECT")?);
        let limit = cx.number("scan_olap_partition_num_limit");
        let table = cx.cluster.catalog.table(&name)?;
        let partitions = table.scan(select).partitions;
        if limit > 0 && partitions > limit {
            refuse!(
                "Exceeded the limit of number of olap table partitions to be scanned. Number of partitions allowed: \
                 {limit}, number of partitions to be scanned: {partitions}. Please adjust the SQL or change the limit \
                 by set variable scan_olap_partition_num_limit."
            );
        }
        header.get_or_insert_with(|| table.columns.clone());
        scans &= partitions > 0;
    }
    let source = Rows::ones(header.clone().unwrap_or_default(), scans);
    let rows = select.project(source, |item| scalar(cx, item))?;
    let group =
        groups::choose(cx, &plan).map(|(name, group)| (group.id.cast_signed(), name.clone()));
    Ok(Planned {
        group,
        scans: scans && header.is_some(),
        columns: header.unwrap_or_default(),
        rows,
    })
}

/// Privileges on this table are not modelled, and nor is a time zone other than UTC.
fn plan_audit_read(cx: &Context, select: &Select) -> Result<Planned> {
    let table = past::table(
        &cx.cluster.past_queries,
        cx.cluster.engine,
        SignedDuration::ZERO,
    );
    Ok(Planned {
        group: None,
        scans: true,
        columns: table.columns.clone(),
        rows: select.project(select.arrange(table)?, |item| scalar(cx, item))?,
    })
}

fn scalar(cx: &Context, item: &Item) -> Result<(String, String)> {
    let upper = item.as_typed.to_uppercase();
    let as_typed = item.as_typed.clone();
    Ok(match &item.expression {
        Expression::Text(text) => (
            format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
            text.clone(),
        ),
        Expression::Number(number) => (as_typed, number.clone()),
        Expression::Variable { name, global: true } => (
            format!("@@GLOBAL.{name}"),
            variables::select(cx, name, true)?,
        ),
        Expression::Variable { name, .. } => (as_typed, variables::select(cx, name, false)?),
        Expression::Call(name, _) if name == "sleep" => (as_typed, "1".into()),
        Expression::Call(name, _) if name == "version" => (as_typed, cx.variable("version").into()),
        Expression::Call(name, _) if name == "current_version" => {
            (as_typed, cx.variable("version_comment").into())
        }
        Expression::Call(name, _) if name == "database" => (upper, cx.session.database.clone()),
        Expression::Call(name, _) if name == "current_user" => (upper, cx.session.account()),
        Expression::Call(name, _) if name == "current_role" => {
            let roles = cx.active_roles().cloned().collect::<Vec<_>>().join(", ");
            let shown = if roles.is_empty() {
                "NONE".into()
            } else {
                roles
            };
            (upper, shown)
        }
        _ => return Err(Error::declined(as_typed)),
    })
}

fn run(
    cx: &mut Context,
    select: &Select,
    target: Option<&TableName>,
    sql: &Parser,
) -> Result<Reply> {
    let Planned {
        group, scans, rows, ..
    } = plan(cx, select, target)?;
    blacklist::check(cx, sql.text)?;
    digests::check(cx, sql)?;
    let asks_backend = |item: &Item| matches!(&item.expression, Expression::Call(name, _) if name == "current_version");
    let needs_backend = scans || select.limit.is_some() || select.items.iter().any(asks_backend);
    if needs_backend && !cx.cluster.has_live_backend() {
        refuse!("Backend node not found. Check if any backend node is down.backend: ");
    }
    let (reply, switch, timer) = match target {
        Some(_) => (Reply::Done, "enable_query_queue_load", "insert_timeout"),
        None => (
            Reply::Rows(rows),
            "enable_query_queue_select",
            "query_timeout",
        ),
    };
    let duration = if scans || select.sources.is_empty() {
        select.sleep()
    } else {
        Duration::ZERO
    };
    let mut query = Query {
        group,
        ..Query::new(cx.session, sql.text, duration, Ok(reply))
    };
    // The time-out applies only to running, not to the time in the queue.
    let seconds = cx.number(timer) as u64;
    if seconds > 0 && duration > Duration::from_secs(seconds) {
        let message = format!(
            "Query reached its timeout of {seconds} seconds, please increase the '{timer}' session variable and retry"
        );
        query.duration = Duration::from_secs(seconds);
        query.outcome = Err(Error::sent(5024, message));
    }
    let queued =
        scans && cx.variable(switch) == "true" && cx.variable("enable_query_queue") == "true";
    queue::enter(cx, query, queued)
}

pub fn select(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let select = Select::parse(sql)?;
    sql.end()?;
    with_hints(cx, &select, |cx| run(cx, &select, None, sql))
}

/// CREATE TABLE, or its form with AS SELECT as far as the blacklist refuses that.
pub fn create_table(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    if cx.is_4_1() && !sql.is_checking() && sql.text.to_uppercase().contains(" AS SELECT ") {
        blacklist::check(cx, sql.text)?;
    }
    cx.cluster.catalog.create_table(cx.session, sql)
}

pub fn insert(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let table = catalog::resolve(cx.session, &sql.partial().path()?);
    if sql.one_of(&["VALUES", "SELECT"])? == "SELECT" {
        let select = Select::parse(sql)?;
        sql.end()?;
        return with_hints(cx, &select, |cx| run(cx, &select, Some(&table), sql));
    }
    let rows = sql.separated(",", |sql| sql.list(Parser::value))?;
    sql.end()?;
    check_table_access(cx, &table, "INSERT")?;
    blacklist::check(cx, sql.text)?;
    cx.cluster.catalog.table(&table)?.load(&rows)
}
