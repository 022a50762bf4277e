//! Session and global variables.

use jiff::SignedDuration;

use super::privileges::Privilege;
use super::release::{ALL, BEFORE_4, ONLY_2_0, ONLY_4, SINCE_2_1, SINCE_3_0};
use super::{Context, coded, refused};
use crate::cluster::Session;
use crate::options::Engine::{self, Doris2_0, Doris2_1, Doris3_0, Doris3_1, SelectDb};
use crate::reply::{Error, Reply, Result, Rows};
use crate::settings::Flag::{Experimental, Long, ReadOnly};
use crate::settings::{Setting, Settings, Values, setting};
use crate::sql::{Assignment, Parser};

const SQL_MODES: &str =
    "ANSI_QUOTES NO_BACKSLASH_ESCAPES ONLY_FULL_GROUP_BY PIPES_AS_CONCAT STRICT_TRANS_TABLES";

const VARIABLES: Settings = Settings {
    topics: &["workload_group"],
    rows: &[
        setting("audit_plugin_max_batch_interval_sec", "60", SINCE_2_1, &[]),
        setting("autocommit", "true", ALL, &[]),
        setting("bypass_workload_group", "false", SINCE_2_1, &[]),
        setting("cloud_cluster", "", SINCE_3_0, &[]),
        setting("cpu_resource_limit", "-1", ALL, &[]),
        setting("dry_run_query", "false", ALL, &[]),
        setting("enable_audit_plugin", "true", ONLY_4, &[]),
        setting("enable_audit_plugin", "false", SINCE_2_1, &[]),
        setting(
            "enable_pipeline_engine",
            "true",
            &[Doris2_0, SelectDb, Doris2_1],
            &[Experimental],
        ),
        setting("enable_profile", "false", ALL, &[]),
        setting("enable_spill", "false", ONLY_4, &[]),
        setting("enable_sql_cache", "true", ONLY_4, &[]),
        setting("enable_sql_cache", "false", ALL, &[]),
        setting("enable_strong_consistency_read", "false", ALL, &[]),
        setting("enable_unicode_name_support", "true", ONLY_4, &[]),
        setting("enable_unicode_name_support", "false", ALL, &[]),
        setting("exec_mem_limit", "100147483648", ONLY_4, &[Long]),
        setting("exec_mem_limit", "2147483648", ALL, &[Long]),
        setting("fetch_all_fe_for_system_table", "true", ONLY_4, &[]),
        setting("forward_to_master", "true", ALL, &[]),
        setting("insert_timeout", "14400", ALL, &[]),
        setting("internal_session", "false", BEFORE_4, &[]),
        setting(
            "max_allowed_packet",
            "1048576",
            &[Doris2_0, SelectDb, Doris3_0],
            &[],
        ),
        setting("max_allowed_packet", "16777216", ALL, &[]),
        setting(
            "max_msg_size_of_result_receiver",
            "104857600",
            SINCE_2_1,
            &[],
        ),
        setting("parallel_pipeline_task_num", "0", ALL, &[]),
        setting("query_slot_count", "1", ONLY_4, &[]),
        setting("query_timeout", "900", ALL, &[]),
        setting("show_user_default_role", "false", ALL, &[]),
        setting("socket", "", &[], &[]),
        setting("sql_dialect", "doris", SINCE_2_1, &[]),
        setting("sql_mode", "ONLY_FULL_GROUP_BY", ONLY_4, &[]),
        setting("sql_mode", "", ALL, &[]),
        setting("sql_select_limit", "9223372036854775807", ALL, &[Long]),
        setting("time_zone", "Etc/UTC", ALL, &[]),
        setting("version", "5.7.99", ALL, &[ReadOnly]),
        setting(
            "version_comment",
            "doris version doris-0.0.0-Unknown",
            ONLY_4,
            &[ReadOnly],
        ),
        setting(
            "version_comment",
            "Doris version doris-0.0.0-db80419447",
            &[Doris3_1],
            &[ReadOnly],
        ),
        setting(
            "version_comment",
            "Doris version doris-3.0.1-rc04-7e6fee79b6",
            &[Doris3_0],
            &[ReadOnly],
        ),
        setting(
            "version_comment",
            "Doris version doris-2.1.7-rc01-0d019acbb3",
            &[Doris2_1],
            &[ReadOnly],
        ),
        setting(
            "version_comment",
            "SelectDB Core version: 3.0.0",
            &[SelectDb],
            &[ReadOnly],
        ),
        setting(
            "version_comment",
            "Doris version doris-2.0.7-dev-44d13e5722",
            ONLY_2_0,
            &[ReadOnly],
        ),
        setting("wait_timeout", "28800", ALL, &[]),
        setting("workload_group", "", ALL, &[]),
    ],
};

pub fn get<'a>(engine: Engine, session: &'a Session, name: &str) -> &'a str {
    VARIABLES.get(engine, &session.variables, name)
}

pub fn global<'a>(cx: &'a Context, name: &str) -> &'a str {
    VARIABLES.get(cx.engine, &cx.cluster.globals, name)
}

/// The build's name, which ends `version_comment`.
pub fn build(cx: &Context) -> String {
    cx.variable("version_comment")
        .rsplit(' ')
        .next()
        .unwrap_or_default()
        .into()
}

/// Checks an assignment, and gives the variable's name and new value.
pub fn assignment(cx: &Context, name: &str, text: &str) -> Result<(String, String)> {
    let variable = VARIABLES.find(cx.engine, name)?;
    let variable = variable.ok_or_else(|| {
        cx.engine
            .coded_before_4(1228, format_args!("Unknown system variable '{name}'"))
    })?;
    if variable.is(ReadOnly) {
        return Err(cx.engine.coded_before_4(
            1621,
            format_args!("Variable '{name}' is a read only variable"),
        ));
    }
    let wrong_type = || {
        cx.engine.coded_before_4(
            1232,
            format_args!("Incorrect argument type to variable '{name}'"),
        )
    };
    let value = variable.parse(text).ok_or_else(wrong_type)?;
    let is_mode = |mode: &str| {
        SQL_MODES
            .split(' ')
            .any(|known| known.eq_ignore_ascii_case(mode.trim()))
    };
    match variable.name {
        "query_timeout"
            if !cx.engine.is_2_0() && value.parse().is_ok_and(|seconds: i32| seconds <= 0) =>
        {
            refuse!("query_timeout can not be set to {value}, it must be greater than 0")
        }
        "sql_mode" if !value.split_terminator(',').all(is_mode) => {
            Err(Error::declined(format_args!("the mode {value}")))
        }
        "sql_mode" => Ok(("sql_mode".into(), value.to_uppercase())),
        "time_zone" => offset(&value).map(|_| ("time_zone".into(), value)),
        name => Ok((name.into(), value)),
    }
}

/// How far a time zone is ahead of UTC.
pub fn offset(zone: &str) -> Result<SignedDuration> {
    match zone {
        "UTC" | "Etc/UTC" | "GMT" => Ok(SignedDuration::ZERO),
        _ => format!("{zone}:00")
            .parse()
            .map_err(|_| Error::declined(format_args!("the time zone {zone}"))),
    }
}

pub fn set(cx: &mut Context, sql: &mut Parser, global: bool) -> Result<Reply> {
    let assignments = sql.assignments(global)?;
    sql.end()?;
    if assignments.iter().any(|assignment| assignment.global) {
        cx.require(Privilege::Admin, "ADMIN")?;
    }
    for Assignment { global, name, text } in assignments {
        let default = VARIABLES.get(cx.engine, &Values::new(), &name).to_owned();
        let (name, value) = assignment(cx, &name, &text.unwrap_or(default))?;
        if global {
            cx.cluster.globals.insert(name.clone(), value.clone());
        }
        cx.session.variables.insert(name, value);
    }
    Ok(Reply::Done)
}

/// The value of `@@name`.
pub fn select(cx: &Context, name: &str, global: bool) -> Result<String> {
    match VARIABLES.find(cx.engine, name)? {
        Some(variable) => Ok(with_cloud_suffix(
            cx,
            variable,
            variable.selected(values(cx, global)),
        )),
        None if cx.engine.is_4() => {
            Err(refused(format_args!("Unsupported system variable: {name}")))
        }
        None => Err(coded(
            1193,
            format_args!("Unknown system variable '{name}'"),
        )),
    }
}

pub fn show(cx: &mut Context, sql: &mut Parser, global: bool) -> Result<Reply> {
    let pattern = sql.partial().after("LIKE", Parser::quoted)?;
    sql.end()?;
    let variables = match pattern {
        Some(pattern) => VARIABLES.matching(cx.engine, &pattern)?,
        None => VARIABLES.modelled(cx.engine, "%"),
    };
    let rows = variables.into_iter().map(|variable| {
        let value = variable.value(values(cx, global));
        let [default, changed] = default_and_changed(cx.engine, variable, value);
        [
            variable.label(),
            with_cloud_suffix(cx, variable, value.into()),
            default.into(),
            changed.into(),
        ]
    });
    Rows::new("Variable_name,Value,Default_Value,Changed", rows).into()
}

/// The last two columns of SHOW VARIABLES.
fn default_and_changed(engine: Engine, variable: &Setting, value: &str) -> [&'static str; 2] {
    // Doris 2.0 finds no default for a name with a prefix.
    if engine.is_2_0() && variable.is(Experimental) {
        return ["-", "-"];
    }
    // It always shows `sql_mode` as changed, because it compares the mode's text with its bits.
    if engine.is_2_0() && variable.name == "sql_mode" {
        return ["1", "1"];
    }
    let changed = if value == variable.default { "0" } else { "1" };
    [variable.default, changed]
}

fn values<'a>(cx: &'a Context, global: bool) -> &'a Values {
    if global {
        &cx.cluster.globals
    } else {
        &cx.session.variables
    }
}

fn with_cloud_suffix(cx: &Context, variable: &Setting, value: String) -> String {
    if cx.cluster.cloud && variable.name == "version_comment" {
        value + " (Cloud Mode)"
    } else {
        value
    }
}
