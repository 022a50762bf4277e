//! Session and global variables.

use std::collections::BTreeMap;

use super::{Context, analysis_error};
use crate::cluster::{self, Cluster};
use crate::options::Engine;
use crate::reply::{Error, Reply, Result, Rows};
use crate::settings::Flag::{Global, Hidden, Long, ReadOnly, Session};
use crate::settings::{Flag, Setting, Settings, Values, setting};
use crate::sql::{Assignment, Parser};

pub const V3_5: &[Engine] = &[Engine::StarRocks3_5];
pub const V4_1: &[Engine] = &[Engine::StarRocks4_1];

/// A setting that both releases have.
pub const fn row(name: &'static str, default: &'static str, flags: &'static [Flag]) -> Setting {
    let both = &[Engine::StarRocks3_5, Engine::StarRocks4_1];
    setting(name, default, both, flags)
}

const VARIABLES: Settings = Settings {
    topics: &["query_queue"],
    rows: &[
        row("activate_all_roles_on_login", "false", &[Global]),
        row("autocommit", "true", &[]),
        row("enable_group_level_query_queue", "false", &[Global]),
        row("enable_pipeline_engine", "true", &[]),
        row("enable_query_queue", "true", &[Hidden]),
        row("enable_query_queue_load", "false", &[Global]),
        row("enable_query_queue_select", "false", &[Global]),
        row("enable_query_queue_statistic", "false", &[Global]),
        setting("enable_query_queue_v2", "", &[], &[]),
        row("enable_show_all_variables", "false", &[Hidden]),
        row("enable_spill", "false", &[]),
        row("enable_sql_digest", "false", &[Hidden]),
        row("forward_to_leader", "false", &[]),
        row("insert_timeout", "14400", &[]),
        row("max_allowed_packet", "33554432", &[]),
        row("pipeline_dop", "0", &[]),
        row("query_mem_limit", "0", &[Long]),
        row("query_queue_concurrency_limit", "0", &[Global]),
        row("query_queue_cpu_used_permille_limit", "0", &[Global]),
        row("query_queue_driver_high_water", "-1", &[Global]),
        row("query_queue_driver_low_water", "-1", &[Global]),
        row(
            "query_queue_fresh_resource_usage_interval_ms",
            "5000",
            &[Global, Long],
        ),
        row("query_queue_max_queued_queries", "1024", &[Global]),
        row("query_queue_mem_used_pct_limit", "0.0", &[Global]),
        row("query_queue_pending_timeout_second", "300", &[Global]),
        row("query_timeout", "300", &[]),
        row("resource_group", "", &[Session]),
        row("resource_group_id", "0", &[Hidden]),
        row("scan_hive_partition_num_limit", "0", &[]),
        row("scan_olap_partition_num_limit", "0", &[]),
        setting("socket", "", &[], &[]),
        row("sql_dialect", "StarRocks", &[]),
        row("sql_mode", "ONLY_FULL_GROUP_BY", &[]),
        row("time_zone", "Etc/UTC", &[]),
        row("version", "8.0.33", &[ReadOnly]),
        setting("version_comment", "3.5.0-7e63e32", V3_5, &[ReadOnly]),
        setting("version_comment", "4.1.0-ad83983", V4_1, &[ReadOnly]),
        row("wait_timeout", "28800", &[]),
    ],
};

/// The global value of a variable, if that is not its default.
pub fn changed_globally<'a>(cluster: &'a Cluster, name: &str) -> Option<&'a str> {
    let value = VARIABLES.get(cluster.engine, &cluster.globals, name);
    if value == VARIABLES.get(cluster.engine, &Values::new(), name) {
        return None;
    }
    Some(value)
}

impl Context<'_> {
    pub fn variable(&self, name: &str) -> &str {
        find(self.cluster, name).map_or("", |variable| variable.value(self.values(variable, false)))
    }

    /// An integer variable, or 0 if it is negative.
    pub fn number(&self, name: &str) -> usize {
        self.variable(name).parse().unwrap_or_default()
    }

    fn values(&self, variable: &Setting, global: bool) -> &Values {
        if global || variable.is(Global) {
            &self.cluster.globals
        } else {
            &self.session.variables
        }
    }
}

fn find(cluster: &Cluster, name: &str) -> Result<&'static Setting> {
    VARIABLES
        .find(cluster.engine, name)?
        .ok_or_else(|| analysis_error(1193, format_args!("Unknown system variable '{name}'")))
}

/// Checks the scope and type of an assignment, and returns the variable's name and new value. A
/// `text` of `None` assigns the default.
pub fn check_assignment(
    cluster: &Cluster,
    name: &str,
    text: Option<&str>,
    global: bool,
) -> Result<(String, String)> {
    let variable = find(cluster, name)?;
    let refusal = |code, why: &str| Err(Error::sent(code, format_args!("Variable '{name}' {why}")));
    if variable.is(ReadOnly) {
        return refusal(1621, "is a read only variable");
    }
    if variable.is(Global) && !global {
        return refusal(
            1229,
            "is a GLOBAL variable and should be set with SET GLOBAL",
        );
    }
    if variable.is(Session) && global {
        return refusal(
            1228,
            "is a SESSION variable and can't be used with SET GLOBAL",
        );
    }
    let Some(value) = variable.parse(text.unwrap_or(variable.default)) else {
        return Err(Error::sent(
            1232,
            format_args!("Incorrect argument type to variable '{name}'"),
        ));
    };
    Ok((variable.name.into(), value))
}

pub fn set(cx: &mut Context, sql: &mut Parser, global: bool) -> Result<Reply> {
    let assignments = sql.assignments(global)?;
    sql.end()?;
    if assignments.iter().any(|assignment| assignment.global) {
        cx.require("OPERATE")?;
    }
    for Assignment { global, name, text } in assignments {
        let (name, value) = check_assignment(cx.cluster, &name, text.as_deref(), global)?;
        match (name.as_str(), value.parse::<i64>()) {
            ("query_timeout" | "insert_timeout", Ok(..1)) => {
                invalid!("{name} must be equal or greater than 1")
            }
            ("query_timeout" | "insert_timeout", Ok(259_201..)) => {
                invalid!("{name} must be equal or smaller than 259200")
            }
            ("query_mem_limit", Ok(..0)) => invalid!("{name} must be equal or greater than 0"),
            ("resource_group", _)
                if !value.is_empty() && !cx.groups.by_name.contains_key(&value) =>
            {
                invalid!("resource group not exists: {value}")
            }
            ("resource_group_id", Ok(id @ 1..))
                if cx.groups.with_id(id.unsigned_abs()).is_none() =>
            {
                invalid!("resource group not exists: {id}")
            }
            _ => {}
        }
        if global {
            cx.cluster.globals.insert(name.clone(), value.clone());
        }
        cx.session.variables.insert(name, value);
    }
    Ok(Reply::Done)
}

/// The global values that each session takes before its next statement, by the session's id.
#[derive(Default)]
pub struct Refreshes(BTreeMap<u32, Values>);

impl Refreshes {
    /// A session keeps only the one variable that has no global form.
    pub fn apply_to(&mut self, session: &mut cluster::Session) {
        if let Some(globals) = self.0.remove(&session.id) {
            session.variables.retain(|name, _| name == "resource_group");
            session.variables.extend(globals);
        }
    }
}

/// `REFRESH CONNECTIONS FORCE`
pub fn refresh(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    if !cx.is_4_1() {
        return Err(Error::declined("REFRESH CONNECTIONS before 4.1"));
    }
    sql.end()?;
    cx.require("OPERATE")?;
    let sessions = cx.cluster.sessions.keys();
    cx.refreshes.0 = sessions
        .map(|id| (*id, cx.cluster.globals.clone()))
        .collect();
    Ok(Reply::Done)
}

/// The value of `@@name`.
pub fn select(cx: &Context, name: &str, global: bool) -> Result<String> {
    find(cx.cluster, name).map(|variable| variable.selected(cx.values(variable, global)))
}

/// Without a pattern, it lists the variables that are modelled, of the several hundred.
pub fn show(cx: &mut Context, sql: &mut Parser, global: bool, verbose: bool) -> Result<Reply> {
    let pattern = sql.partial().after("LIKE", Parser::literal)?;
    sql.end()?;
    let columns = if verbose {
        "Variable_name,Value,Default_value,Is_changed"
    } else {
        "Variable_name,Value"
    };
    let mut variables = match pattern {
        Some(pattern) => VARIABLES.matching(cx.cluster.engine, &pattern)?,
        None => VARIABLES.modelled(cx.cluster.engine, "%"),
    };
    if cx.variable("enable_show_all_variables") != "true" {
        variables.retain(|variable| !variable.is(Hidden));
    }
    let rows = Rows::by_column(columns, variables, |variable, column| {
        let value = variable.value(cx.values(variable, global));
        String::from(match column {
            "Variable_name" => variable.name,
            "Value" => value,
            "Default_value" => variable.default,
            _ if value == variable.default => "0",
            _ => "1",
        })
    });
    rows.into()
}
