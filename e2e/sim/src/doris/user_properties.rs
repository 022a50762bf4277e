//! User properties. They belong to a user's name, so all the hosts of that name share them.

use std::collections::BTreeMap;

use super::Context;
use super::privileges::{Object, Privilege};
use super::release::{ALL, BEFORE_4, ONLY_4, SINCE_3_0, SINCE_3_1};
use crate::options::Engine;
use crate::reply::{Error, Reply, Result, Rows};
use crate::sql::{Parser, like};

const DEFAULT_GROUP: &str = "default_workload_group";
const DEFAULT_COMPUTE: &str = "default_compute_group";
const LOCATIONS: &str = "resource_tags";

/// Each row has a key, the releases that have it, its default, and whether users may set it for
/// themselves.
const PROPERTIES: &[(&str, &[Engine], &str, bool)] = &[
    ("cpu_resource_limit", ALL, "-1", false),
    ("default_cloud_cluster", SINCE_3_0, "", true),
    (DEFAULT_COMPUTE, SINCE_3_1, "", true),
    ("default_init_catalog", ONLY_4, "internal", true),
    ("default_load_cluster", BEFORE_4, "", true),
    (DEFAULT_GROUP, ALL, "normal", true),
    ("enable_prefer_cached_rowset", ONLY_4, "false", true),
    ("exec_mem_limit", ALL, "-1", false),
    ("insert_timeout", ALL, "-1", false),
    ("max_query_instances", ALL, "-1", false),
    ("max_user_connections", ALL, "100", false),
    ("parallel_fragment_exec_instance_num", ALL, "-1", false),
    ("query_freshness_tolerance_ms", ONLY_4, "-1", true),
    ("query_timeout", ALL, "-1", false),
    (LOCATIONS, ALL, "", false),
    ("sql_block_rules", ALL, "", false),
];

pub fn default(key: &str) -> &'static str {
    PROPERTIES
        .iter()
        .find(|(name, ..)| *name == key)
        .map_or("", |(_, _, default, _)| default)
}

/// The key under which a property is stored, since the default compute group has two names.
fn stored(key: &str) -> &str {
    if key == "default_cloud_cluster" {
        DEFAULT_COMPUTE
    } else {
        key
    }
}

pub fn set(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let name = sql
        .after("FOR", Parser::name)?
        .unwrap_or_else(|| cx.session.user.clone());
    let pairs = cx.distinct(sql.separated(",", |sql| cx.property_pair(sql))?)?;
    sql.end()?;
    let mut changes = Vec::new();
    for (typed, value) in pairs {
        let lower = typed.to_lowercase();
        let key = if lower == "resource_tags.location" {
            LOCATIONS
        } else {
            &lower
        };
        let row = PROPERTIES
            .iter()
            .find(|(name, engines, ..)| *name == key && engines.contains(&cx.engine));
        let Some(&(key, _, _, users_may_set)) = row else {
            refuse!("Unknown property key: {typed}")
        };
        if lower == LOCATIONS {
            refuse!("resource_tags format error");
        }
        if !users_may_set {
            cx.require(Privilege::Admin, "ADMIN")?;
        } else if name != cx.session.user {
            cx.require(Privilege::Admin, "GRANT")?;
        }
        changes.push((stored(key), value));
    }
    if !cx.doris.accounts.users.contains_key(&name) {
        refuse!("Unknown user({})", cx.engine.qualify(&name));
    }
    let checked = changes
        .into_iter()
        .map(|(key, value)| Ok((key, check(cx, &name, key, value)?)));
    let changes = checked.collect::<Result<Vec<_>>>()?;
    let accounts = &mut cx.doris.accounts;
    accounts
        .defaults
        .remove(&(accounts.property(&name, DEFAULT_GROUP).into(), name.clone()));
    accounts
        .users
        .entry(name.clone())
        .or_default()
        .properties
        .extend(changes);
    accounts
        .defaults
        .insert((accounts.property(&name, DEFAULT_GROUP).into(), name));
    Ok(Reply::Done)
}

/// Checks a property's new value, and returns it in the form in which it is stored.
fn check(cx: &Context, user: &str, key: &str, value: String) -> Result<String> {
    match key {
        DEFAULT_GROUP if !cx.has_group(&value) => refuse!("workload group {value} not exists"),
        DEFAULT_COMPUTE if !value.is_empty() => check_compute_group(cx, user, &value)?,
        "default_init_catalog" if value != "internal" => refuse!("catalog {value} not exists"),
        "default_load_cluster" => return Err(Error::declined(key)),
        "enable_prefer_cached_rowset" => return Ok(value.eq_ignore_ascii_case("true").to_string()),
        "sql_block_rules" => check_rule_names(cx, &value)?,
        LOCATIONS => return check_tags(cx, &value),
        DEFAULT_GROUP | DEFAULT_COMPUTE | "default_init_catalog" => {}
        _ => return check_number(key, &value),
    }
    Ok(value)
}

/// Splits a list at its commas. The engine ignores spaces anywhere in it.
fn split_names(list: &str) -> Vec<String> {
    if list.is_empty() {
        return Vec::new();
    }
    list.split(',').map(|name| name.replace(' ', "")).collect()
}

/// Only the releases before 3.0 check that the rules exist.
fn check_rule_names(cx: &Context, list: &str) -> Result<()> {
    if SINCE_3_0.contains(&cx.engine) {
        return Ok(());
    }
    for rule in split_names(list) {
        if !cx.doris.rules.contains_key(&rule) {
            refuse!("the sql block rule {rule} not exist");
        }
    }
    Ok(())
}

/// Returns the tags sorted and without duplicates.
fn check_tags(cx: &Context, list: &str) -> Result<String> {
    let mut tags = split_names(list);
    for tag in &tags {
        if tag.len() > 33 || !cx.engine.is_word(tag, "_") {
            refuse!("Invalid tag value format: {tag}");
        }
    }
    tags.sort();
    tags.dedup();
    Ok(tags.join(","))
}

fn check_number(key: &str, value: &str) -> Result<String> {
    let is_long = key.starts_with("max_")
        || ["exec_mem_limit", "query_freshness_tolerance_ms"].contains(&key);
    let number = if is_long {
        value.parse::<i64>()
    } else {
        value.parse::<i32>().map(Into::into)
    };
    match (key, number) {
        (_, Err(_)) => refuse!("{key} is not number"),
        ("max_user_connections", Ok(..1 | 10_001..)) => {
            refuse!("{key} is not valid, must between 1 and 10000")
        }
        (
            "cpu_resource_limit" | "exec_mem_limit" | "query_freshness_tolerance_ms",
            Ok(..=-2 | 0),
        ) => {
            refuse!("{key} is not valid. Should not larger than 0 or equal to -1")
        }
        (_, Ok(number)) => Ok(number.to_string()),
    }
}

fn check_compute_group(cx: &Context, user: &str, name: &str) -> Result<()> {
    let accounts = &cx.doris.accounts;
    let mut hosts = accounts
        .users
        .get(user)
        .into_iter()
        .flat_map(|user| user.accounts.keys());
    if !cx.cluster.cloud {
        refuse!(
            "class org.apache.doris.system.SystemInfoService cannot be cast to class CloudSystemInfoService"
        );
    }
    if cx.cluster.compute_group_id(name).is_none() {
        refuse!(
            "Compute group (aka. Cloud cluster) {name} not exist, use SQL 'SHOW COMPUTE GROUPS' \
             to get a valid compute group"
        );
    }
    if !hosts
        .any(|host| accounts.allows(user, host, Privilege::Usage, &Object::Compute(name.into())))
    {
        refuse!(
            "set default compute group failed, user {user} has no permission to use compute group '{name}', \
             please grant use privilege first "
        );
    }
    Ok(())
}

/// Reads an optional LIKE clause, and returns the keys that match it.
fn keys(cx: &Context, sql: &mut Parser) -> Result<Vec<&'static str>> {
    let pattern = sql
        .after("LIKE", Parser::quoted)?
        .unwrap_or_else(|| "%".into());
    let rows = PROPERTIES
        .iter()
        .filter(|(key, engines, ..)| engines.contains(&cx.engine) && like(&pattern, key));
    Ok(rows.map(|(key, ..)| *key).collect())
}

fn shown(cx: &Context, user: &str, key: &str) -> String {
    let value = cx.doris.accounts.property(user, stored(key));
    if key != LOCATIONS {
        return value.into();
    }
    value
        .split_terminator(',')
        .map(|tag| format!("{{\"location\" : \"{tag}\"}}"))
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn show(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let named = sql.after("FOR", Parser::name)?;
    let mut keys = keys(cx, sql)?;
    sql.end()?;
    // The engine requires the privilege even if users name themselves.
    if named.is_some() {
        cx.require(Privilege::Grant, "GRANT")?;
    }
    let user = named.unwrap_or_else(|| cx.session.user.clone());
    if !cx.doris.accounts.users.contains_key(&user) {
        keys.clear();
    }
    Rows::new(
        "Key,Value",
        keys.into_iter()
            .map(|key| [key.into(), shown(cx, &user, key)]),
    )
    .into()
}

pub fn show_all(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let keys = keys(cx, sql)?;
    sql.end()?;
    cx.require(Privilege::Grant, "GRANT")?;
    let rows = cx.doris.accounts.users.keys().map(|user| {
        let properties: BTreeMap<_, _> =
            keys.iter().map(|key| (key, shown(cx, user, key))).collect();
        let write = if cx.engine.is_2_0() {
            serde_json::to_string_pretty
        } else {
            serde_json::to_string
        };
        [
            cx.engine.qualify(user),
            write(&properties).unwrap_or_default(),
        ]
    });
    Rows::new("User,Properties", rows).into()
}
