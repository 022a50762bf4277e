//! The frontends' configuration. Each frontend has its own, and a restart undoes what was set.

use super::Context;
use super::privileges::Privilege;
use super::release::{ALL, FROM_2_1_TO_3_1, ONLY_4, SINCE_2_1, SINCE_2_1_7, SINCE_3_0};
use crate::cluster::{Cluster, Health};
use crate::reply::{Error, Reply, Result, Rows};
use crate::settings::Flag::{Experimental, Long, MasterOnly, ReadOnly};
use crate::settings::{Setting, Settings, setting};
use crate::sql::Parser;

const CONFIG: Settings = Settings {
    topics: &["workload", "query_queue", "block_rule", "cpu_hard_limit"],
    rows: &[
        setting("access_controller_type", "default", SINCE_2_1, &[ReadOnly]),
        setting("cloud_unique_id", "", SINCE_2_1, &[ReadOnly]),
        setting("deploy_mode", "", ONLY_4, &[ReadOnly]),
        setting(
            "enable_cpu_hard_limit",
            "false",
            FROM_2_1_TO_3_1,
            &[Experimental],
        ),
        setting("enable_query_queue", "true", ALL, &[]),
        setting("enable_workload_group", "true", ALL, &[Experimental]),
        setting("meta_delay_toleration_second", "300", ALL, &[ReadOnly]),
        setting(
            "publish_topic_info_interval_ms",
            "30000",
            ALL,
            &[MasterOnly],
        ),
        setting("qe_max_connection", "1024", ALL, &[ReadOnly]),
        setting("query_queue_by_be_used_memory", "-1.0", SINCE_2_1_7, &[]),
        setting("query_queue_update_interval_ms", "5000", SINCE_2_1, &[Long]),
        setting("skip_audit_user_list", "", SINCE_3_0, &[]),
        setting("skip_localhost_auth_check", "true", ALL, &[ReadOnly]),
        setting("sql_block_rule_ignore_admin", "false", SINCE_2_1_7, &[]),
        setting(
            "workload_group_check_interval_ms",
            "2000",
            ONLY_4,
            &[MasterOnly],
        ),
        setting("workload_group_max_num", "15", SINCE_2_1, &[MasterOnly]),
        setting(
            "workload_max_action_num_in_policy",
            "5",
            SINCE_2_1,
            &[MasterOnly],
        ),
        setting(
            "workload_max_condition_num_in_policy",
            "5",
            SINCE_2_1,
            &[MasterOnly],
        ),
        setting("workload_max_policy_num", "25", SINCE_2_1, &[MasterOnly]),
        setting(
            "workload_runtime_status_thread_interval_ms",
            "2000",
            ALL,
            &[],
        ),
        setting("workload_sched_policy_interval_ms", "10000", SINCE_2_1, &[]),
    ],
};

pub fn get<'a>(cluster: &'a Cluster, frontend: usize, key: &str) -> &'a str {
    match key {
        "deploy_mode" if cluster.cloud => "cloud",
        "cloud_unique_id" if cluster.cloud => "1:engine-sim:fe",
        _ => CONFIG.get(cluster.engine, &cluster.frontends[frontend].config, key),
    }
}

pub fn show(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let pattern = sql.after("LIKE", Parser::quoted)?;
    sql.end()?;
    cx.require(Privilege::Admin, "ADMIN")?;
    let keys = CONFIG.matching(
        cx.engine,
        &pattern.ok_or_else(|| Error::declined("the whole configuration"))?,
    )?;
    let rows = keys.into_iter().map(|key| {
        let mutable = (!key.is(ReadOnly)).to_string();
        let master_only = key.is(MasterOnly).to_string();
        [
            key.label(),
            cx.config(key.name).into(),
            key.java_type().into(),
            mutable,
            master_only,
            String::new(),
        ]
    });
    Rows::new("Key,Value,Type,IsMutable,MasterOnly,Comment", rows).into()
}

pub fn set(cx: &mut Context, sql: &mut Parser, everywhere: bool) -> Result<Reply> {
    let pairs = sql.partial().list(|sql| sql.pair(Parser::literal))?;
    sql.end()?;
    let [(name, text)] = pairs.as_slice() else {
        refuse!("config parameter size is not equal to 1")
    };
    cx.require(Privilege::Admin, "ADMIN")?;
    let Some(key) = CONFIG.find(cx.engine, name)? else {
        refuse!("Config '{name}' does not exist")
    };
    if key.is(ReadOnly) {
        refuse!("Config '{name}' is not mutable");
    }
    let Some(value) = parse_value(key, text) else {
        refuse!("Failed to set config '{name}'. err: type mismatch")
    };
    if key.is(MasterOnly) {
        cx.reach_master()?;
        cx.frontend = cx.cluster.master;
    }
    let sets_all = everywhere && !key.is(MasterOnly);
    for (index, frontend) in cx.cluster.frontends.iter_mut().enumerate() {
        if index == cx.frontend || (sets_all && frontend.health == Health::Up) {
            frontend.config.insert(key.name.into(), value.clone());
        }
    }
    Ok(Reply::Done)
}

/// Unlike a variable, a boolean key accepts only `true` and `false`, and not `on` or `1`.
fn parse_value(key: &Setting, text: &str) -> Option<String> {
    let value = key.parse(text)?;
    if key.java_type() == "boolean" && !value.eq_ignore_ascii_case(text) {
        return None;
    }
    Some(value)
}
