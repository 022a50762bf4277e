//! SELECT and INSERT, up to the point where a query meets its group's queue.

use std::time::Duration;

use jiff::Timestamp;

use super::groups::Group;
use super::privileges::{Object, Privilege};
use super::{Context, accounts, audit, coded, jobs, nodes, queue, rules, system_tables, variables};
use crate::catalog::{self, TableName};
use crate::cluster::format_time;
use crate::reply::{Error, Reply, Result, Rows};
use crate::running::Query;
use crate::sql::{Expression, Item, Parser, Select, Source};

/// What a query reads, which decides whether it needs a backend, a group and a slot.
#[derive(Clone, Copy, PartialEq)]
enum Reads {
    Nothing,
    Metadata,
    Data,
}

pub fn select(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let select = Select::parse(sql)?;
    sql.end()?;
    if cx.engine.is_4() {
        rules::check_text(cx, sql.text)?;
    }
    if cx.cluster.cloud && cx.session.compute_groups.is_empty() {
        // The session keeps the compute group that its first query happened to get.
        cx.session.compute_groups = nodes::current_compute_group(cx).into_iter().collect();
    }
    let hints = select
        .hints
        .iter()
        .map(|(name, value)| variables::assignment(cx, name, value));
    let hints = hints.collect::<Result<Vec<_>>>()?;
    let unhinted = cx.session.variables.clone();
    cx.session.variables.extend(hints);
    let reply = run(cx, &select, sql.text);
    cx.session.variables = unhinted;
    reply
}

fn run(cx: &mut Context, select: &Select, text: &str) -> Result<Reply> {
    let (reads, source) = read(cx, select, text)?;
    let has_rows = reads == Reads::Metadata || !source.rows.is_empty();
    let rows = select.project(source, |item| scalar(cx, item, has_rows))?;
    let rows = as_the_session_asks(cx, select, rows);
    check_backends(cx, select, reads)?;

    // A table with nothing to scan gives no row, so `sleep` is never called.
    let scans_empty_table = reads == Reads::Nothing && !select.sources.is_empty();
    let duration = if scans_empty_table {
        Duration::ZERO
    } else {
        select.sleep()
    };
    let mut query = Query::new(cx.session, text, duration, Ok(Reply::Rows(rows)));
    if needs_group(cx, reads) {
        let copies = groups(cx)?;
        if let Some(group) = copies.first() {
            // The engine shows no group for a query that spans compute groups.
            let id = if copies.len() == 1 {
                group.id.cast_signed()
            } else {
                -1
            };
            query.group = Some((id, group.name.clone()));
            if needs_slot(cx, reads) {
                query.ticket = Some(queue::ticket(cx, group));
            }
        }
    }
    queue::enter(cx, query)
}

/// Applies the variables that change the result of every query.
fn as_the_session_asks(cx: &Context, select: &Select, mut rows: Rows) -> Rows {
    if select.limit.is_none()
        && let Ok(limit) = cx.variable("sql_select_limit").parse()
    {
        rows.rows.truncate(limit);
    }
    if cx.variable("dry_run_query") == "true" {
        return Rows::new("ReturnedRows", [[rows.rows.len().to_string()]]);
    }
    rows
}

fn check_backends(cx: &Context, select: &Select, reads: Reads) -> Result<()> {
    let needs_backend = reads != Reads::Nothing || cx.engine.is_4();
    if needs_backend && !cx.cluster.has_live_backend() {
        refuse!("{}", no_backend_message(cx, select));
    }
    let allowed = &cx.session.compute_groups;
    let reaches_backend = allowed.is_empty()
        || cx.cluster.cloud
        || cx
            .cluster
            .live_backends()
            .any(|backend| allowed.contains(&backend.compute_group));
    if reads == Reads::Data && !reaches_backend {
        refuse!(
            "No available backends for compute group: MergedComputeGroup name={} ",
            allowed.join(",")
        );
    }
    Ok(())
}

fn no_backend_message(cx: &Context, select: &Select) -> &'static str {
    let lists_views =
        matches!(&select.sources[..], [Source::Function(name, _)] if name != "numbers");
    if cx.engine.is_4() && lists_views {
        "No available backends for compute group: AllBackendComputeGroup"
    } else if cx.engine.is_4() {
        "No backend available as scan node, please check the status of your backends."
    } else if lists_views {
        "No available backends"
    } else {
        "There is no scanNode Backend available."
    }
}

fn needs_group(cx: &Context, reads: Reads) -> bool {
    if cx.config("enable_workload_group") != "true" {
        return false;
    }
    if cx.engine.is_2_0() {
        return cx.variable("enable_pipeline_engine") == "true";
    }
    reads != Reads::Nothing
}

/// Whether a query that has a group must also take a slot in it.
fn needs_slot(cx: &Context, reads: Reads) -> bool {
    if cx.config("enable_query_queue") != "true" || cx.variable("bypass_workload_group") == "true" {
        return false;
    }
    cx.engine.is_2_0() || reads == Reads::Data
}

fn read(cx: &mut Context, select: &Select, text: &str) -> Result<(Reads, Rows)> {
    match select.sources.as_slice() {
        [] => Ok((Reads::Nothing, Rows::ones(Vec::new(), true))),
        [Source::Function(name, _)] if name == "numbers" => {
            Ok((Reads::Data, Rows::ones(vec!["number".into()], true)))
        }
        [Source::Function(name, arguments)] => Ok((
            Reads::Data,
            select.arrange(jobs::function(cx, name, arguments)?)?,
        )),
        [Source::Table(path)] => match catalog::resolve(cx.session, path) {
            (database, table) if database.eq_ignore_ascii_case("information_schema") => Ok((
                Reads::Metadata,
                select.arrange(system_tables::read(cx, &table.to_lowercase(), text)?)?,
            )),
            (database, table) if (database.as_str(), table.as_str()) == audit::NAME => {
                check_access(cx, Privilege::Select, (database, table))?;
                Ok((Reads::Data, select.arrange(audit::scan(cx)?)?))
            }
            name => {
                let table = cx.cluster.catalog.table(&name)?;
                let scan = table.scan(select);
                let header = Rows::ones(table.columns.clone(), false);
                check_access(cx, Privilege::Select, name)?;
                rules::check_scan(cx, &scan)?;
                let reads = if scan.partitions == 0 {
                    Reads::Nothing
                } else {
                    Reads::Data
                };
                Ok((reads, header))
            }
        },
        _ => Err(Error::declined("a join")),
    }
}

fn check_access(cx: &Context, privilege: Privilege, table: TableName) -> Result<()> {
    if !cx.has_on(privilege, &Object::Table(table.clone())) {
        let account = cx.session.account();
        let (database, table) = table;
        refuse!(
            "Permission denied: user [{account}] does not have privilege for [{}] command on \
             [internal].[{database}].[{table}]",
            privilege.name()
        );
    }
    Ok(())
}

fn scalar(cx: &Context, item: &Item, has_rows: bool) -> Result<(String, String)> {
    let value = match &item.expression {
        Expression::Text(text) if cx.engine.is_4() => return Ok((text.clone(), text.clone())),
        Expression::Text(text) => return Ok((format!("'{text}'"), text.clone())),
        Expression::Number(number) => number.clone(),
        Expression::Variable { name, global } => variables::select(cx, name, *global)?,
        Expression::Call(name, _) if name == "sleep" => "1".into(),
        Expression::Call(name, _) if name == "now" => {
            format_time(Timestamp::now() + variables::offset(cx.variable("time_zone"))?)
        }
        Expression::Call(name, _) if name == "version" => cx.variable("version").into(),
        Expression::Call(name, _) if name == "database" => cx.session.database.clone(),
        Expression::Call(name, _) if name == "current_user" => {
            cx.engine.account(&cx.session.identity())
        }
        Expression::Call(name, _) if name == "current_version" => {
            refuse!("Can not found function '{name}'")
        }
        // The stand-in for a backend gives no row even for an aggregate of a table.
        Expression::Call(..) if !has_rows => String::new(),
        _ => return Err(Error::declined(&item.as_typed)),
    };
    let lowers_header = !cx.engine.is_4() && matches!(item.expression, Expression::Call(..));
    if lowers_header {
        return Ok((item.as_typed.to_lowercase(), value));
    }
    Ok((item.as_typed.clone(), value))
}

/// The copies of the session's group, one for each compute group that the session reaches. A query
/// waits in the queue of the first copy.
fn groups<'a>(cx: &'a Context) -> Result<Vec<&'a Group>> {
    let name = match cx.variable("workload_group") {
        "" => cx
            .doris
            .accounts
            .property(&cx.session.user, "default_workload_group"),
        chosen => chosen,
    };
    if !cx.may_use(name) {
        let user = if cx.engine.is_4() {
            format!(" User: {}", cx.session.account())
        } else {
            String::new()
        };
        let need = "Access denied; you need (at least one of) the USAGE/ADMIN privilege(s)";
        return Err(coded(
            1227,
            format_args!("{need} to use workload group '{name}'.{user}"),
        ));
    }
    if !cx.engine.is_4() {
        let Some(group) = cx.group("", name) else {
            refuse!("Workload group {name} does not exist")
        };
        return Ok(vec![group]);
    }
    if cx.cluster.cloud {
        let Some(compute) = nodes::current_compute_group(cx) else {
            refuse!("the user is not granted permission to the compute group")
        };
        return Ok(vec![cx.group_in(&compute, name)?]);
    }
    let ids = if !cx.session.compute_groups.is_empty() {
        cx.session.compute_groups.clone()
    } else if accounts::is_built_in(&cx.session.user) {
        cx.cluster.compute_groups().into_keys().collect()
    } else {
        vec![cx.cluster.default_compute_group().into()]
    };
    let mut copies = Vec::new();
    for id in ids {
        let Some(group) = cx.group(&id, name) else {
            refuse!("Can not find workload group {name} in compute group {id}")
        };
        copies.push(group);
    }
    Ok(copies)
}

/// `INSERT INTO t VALUES ...`, which marks partitions as loaded and meets no queue.
pub fn insert(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let table = catalog::resolve(cx.session, &sql.partial().path()?);
    sql.expect("VALUES")?;
    let rows = sql.separated(",", |sql| sql.list(Parser::value))?;
    sql.end()?;
    if cx.engine.is_4() {
        rules::check_text(cx, sql.text)?;
    }
    check_access(cx, Privilege::Load, table.clone())?;
    cx.cluster.catalog.table(&table)?.load(&rows)
}
