//! Workload groups, and the limits on their number and their shares. On 4.x, each compute group has
//! its own groups.

use std::time::Duration;

use super::group_properties::{self, Properties};
use super::privileges::Privilege;
use super::{Context, config, queue};
use crate::cluster::Cluster;
use crate::options::Engine;
use crate::reply::{Error, Reply, Result, Rows};
use crate::running::Limits;
use crate::sql::{Parser, like};

pub const NORMAL: &str = "normal";

#[derive(Clone)]
pub struct Group {
    pub id: u64,
    pub name: String,
    /// The id of its compute group. It is empty before 4.x.
    pub compute_group_id: String,
    /// How often it has been altered.
    pub version: u64,
    /// The limits that its queue enforces. On 2.0 they can differ from the properties.
    pub limits: Limits,
    properties: Properties,
}

impl Group {
    fn new(
        cluster: &mut Cluster,
        name: &str,
        compute_group_id: &str,
        properties: Properties,
    ) -> Self {
        let limits = limits(cluster.engine, &properties);
        Self {
            id: cluster.next_id(),
            name: name.into(),
            compute_group_id: compute_group_id.into(),
            version: 0,
            limits,
            properties,
        }
    }

    /// The budgets that the group's shares count against. Before 3.1, the engine keeps groups that
    /// have no tag apart from those whose tag is empty.
    fn budgets(&self, engine: Engine) -> Vec<String> {
        if engine.is_4() {
            return vec![self.compute_group_id.to_lowercase()];
        }
        let Some(tag) = self.properties.get("tag") else {
            return vec!["null".into()];
        };
        let tag = tag.to_lowercase();
        match engine {
            Engine::Doris3_1 if tag.is_empty() => vec!["null".into()],
            Engine::Doris3_1 => tag.split(',').map(Into::into).collect(),
            _ => vec![tag],
        }
    }

    /// A cell of SHOW or of `information_schema.workload_groups`.
    pub fn cell(&self, cx: &Context, column: &str) -> String {
        match column.to_lowercase().as_str() {
            "id" => self.id.to_string(),
            "name" => self.name.clone(),
            "compute_group" => cx
                .cluster
                .compute_groups()
                .remove(&self.compute_group_id)
                .unwrap_or_else(|| self.compute_group_id.clone()),
            "running_query_num" => queue::occupancy(cx, queue::ticket(cx, self))
                .running
                .to_string(),
            "waiting_query_num" => queue::occupancy(cx, queue::ticket(cx, self))
                .waiting
                .to_string(),
            key => group_properties::shown(cx.engine, &self.properties, key),
        }
    }
}

fn limits(engine: Engine, properties: &Properties) -> Limits {
    let factor = if engine == Engine::SelectDb { 2.0 } else { 1.0 };
    let [slots, capacity, wait] = ["max_concurrency", "max_queue_size", "queue_timeout"]
        .map(|key| (group_properties::number(engine, properties, key) * factor) as usize);
    Limits {
        slots,
        capacity,
        wait: Duration::from_millis(wait as u64),
    }
}

/// Creates the group `normal` where it is missing. On 4.x it exists in exactly those compute groups
/// that have a backend, so this also removes it from the others.
pub fn sync_normal_groups(groups: &mut Vec<Group>, cluster: &mut Cluster) {
    let engine = cluster.engine;
    if engine.is_2_0() && config::get(cluster, cluster.master, "enable_workload_group") != "true" {
        return;
    }
    let ids: Vec<_> = if engine.is_4() {
        cluster.compute_groups().into_keys().collect()
    } else {
        vec![String::new()]
    };
    groups.retain(|group| group.name != NORMAL || ids.contains(&group.compute_group_id));
    for id in ids {
        let exists = groups
            .iter()
            .any(|group| group.name == NORMAL && group.compute_group_id == id);
        if exists {
            continue;
        }
        let mut normal = Group::new(cluster, NORMAL, &id, normal_properties(engine));
        // Doris 2.1 and 3.x give it a fixed id.
        if !engine.is_4() && !engine.is_2_0() {
            normal.id = 1;
        }
        groups.push(normal);
    }
}

fn normal_properties(engine: Engine) -> Properties {
    if engine.is_4() {
        return Properties::new();
    }
    let share = if engine.is_2_0() { "10" } else { "1024" };
    let defaults = [
        ("cpu_share", share),
        ("memory_limit", "30%"),
        ("enable_memory_overcommit", "true"),
    ];
    defaults
        .map(|(key, value)| (key.into(), value.into()))
        .into()
}

/// Upgrades the groups to 4.x, which copies each one into every compute group under a new id. The
/// engine does not update the policies, so they keep the old ids.
pub fn upgrade(groups: &mut Vec<Group>, cluster: &mut Cluster) {
    for old in std::mem::take(groups) {
        for compute_group_id in cluster.compute_groups().keys() {
            groups.push(Group::new(
                cluster,
                &old.name,
                compute_group_id,
                group_properties::upgraded(&old.properties),
            ));
        }
    }
}

impl Context<'_> {
    pub fn group(&self, compute_group_id: &str, name: &str) -> Option<&Group> {
        self.doris
            .groups
            .iter()
            .find(|group| group.compute_group_id == compute_group_id && group.name == name)
    }

    pub fn has_group(&self, name: &str) -> bool {
        self.doris.groups.iter().any(|group| group.name == name)
    }

    /// The id of a compute group. Outside cloud mode the id is the name, and the compute group does
    /// not have to exist.
    pub fn compute_group_id(&self, name: &str) -> Option<String> {
        if self.cluster.cloud {
            self.cluster.compute_group_id(name).map(Into::into)
        } else {
            Some(name.into())
        }
    }

    /// The group that an ALTER or a policy names on 4.x.
    pub fn group_in(&self, compute_group: &str, name: &str) -> Result<&Group> {
        let Some(compute_group_id) = self.compute_group_id(compute_group) else {
            refuse!("Unable to find the compute group: <{compute_group}>.")
        };
        let Some(group) = self.group(&compute_group_id, name) else {
            refuse!("Can not find workload group {name} in compute croup {compute_group}")
        };
        Ok(group)
    }
}

/// Reads a group's name and that of its compute group.
fn parse_names(cx: &Context, sql: &mut Parser) -> Result<(String, String)> {
    let name = sql.name()?;
    if !cx.engine.is_4() {
        return Ok((name, String::new()));
    }
    let compute_group = sql
        .after("FOR", Parser::name)?
        .filter(|compute_group| !compute_group.is_empty());
    Ok((
        name,
        compute_group.unwrap_or_else(|| cx.cluster.default_compute_group().into()),
    ))
}

fn check_access(cx: &Context) -> Result<()> {
    cx.require(Privilege::Admin, "ADMIN")?;
    if cx.engine.is_2_0() && cx.config("enable_workload_group") != "true" {
        refuse!(
            "WorkloadGroup is disabled, you can set config enable_workload_group = true to enable it"
        );
    }
    Ok(())
}

fn check_given_properties(cx: &Context, properties: &Properties) -> Result<()> {
    if !cx.engine.is_4() {
        if properties.is_empty() {
            refuse!("Resource group properties can't be null");
        }
        return Ok(());
    }
    if properties.is_empty() {
        refuse!("Workload Group properties can't be empty");
    }
    let is_empty = |key: &str| properties.get(key).is_some_and(String::is_empty);
    if is_empty("tag") || is_empty("compute_group") {
        return Err(Error::declined("an empty tag or compute_group"));
    }
    if properties.contains_key("tag") {
        refuse!(
            "tag is deprecated, you can use create workload group [for compute group] as a replacement."
        );
    }
    if properties.contains_key("compute_group") {
        refuse!("compute_group can not be set in property.");
    }
    Ok(())
}

/// The other groups whose shares count against the same budget.
fn peers<'a>(
    cx: &'a Context,
    group: &'a Group,
    budget: &'a String,
) -> impl Iterator<Item = &'a Group> {
    cx.doris
        .groups
        .iter()
        .filter(|peer| peer.id != group.id && peer.budgets(cx.engine).contains(budget))
}

fn check_sums(cx: &Context, group: &Group) -> Result<()> {
    for budget in &group.budgets(cx.engine) {
        for key in [
            "min_cpu_percent",
            "min_memory_percent",
            "memory_limit",
            "cpu_hard_limit",
        ] {
            let share = |group: &Group| {
                group_properties::number(cx.engine, &group.properties, key).max(0.0)
            };
            let total = peers(cx, group, budget).map(share).sum::<f64>() + share(group);
            if total <= 100.0 + 1e-6 {
                continue;
            }
            let scope = if cx.engine.is_2_0() {
                String::new()
            } else {
                format!(" within tag {budget}")
            };
            let compute_group_id = &peers(cx, group, budget)
                .last()
                .unwrap_or(group)
                .compute_group_id;
            match key {
                "memory_limit" => refuse!(
                    "The sum of all workload group {key}{scope} cannot be greater than 100.0%."
                ),
                "cpu_hard_limit" => {
                    refuse!("sum of all workload group {key}{scope} can not be greater than 100% ")
                }
                _ => refuse!("Sum of {key} in {compute_group_id} should be less than 100%"),
            }
        }
    }
    Ok(())
}

pub fn create(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let if_not_exists = sql.eat("IF NOT EXISTS");
    let (name, compute_group) = parse_names(cx, sql)?;
    let properties = cx.folded_properties(sql)?;
    sql.end()?;
    check_access(cx)?;
    cx.engine.check_name("workload group", &name)?;
    check_given_properties(cx, &properties)?;
    if matches!(cx.engine, Engine::Doris2_1 | Engine::Doris3_0)
        && let Some(tag) = properties.get("tag")
    {
        cx.engine.check_name("workload group tag", tag)?;
    }
    let Some(compute_group_id) = cx.compute_group_id(&compute_group) else {
        refuse!("Can not find compute group {compute_group}.")
    };
    if cx.engine.is_4() && !cx.engine.allows_name(&compute_group) {
        refuse!("Compute group's format is illegal: {compute_group}");
    }
    group_properties::check(cx.engine, &properties)?;
    if cx.group(&compute_group_id, &name).is_some() {
        if if_not_exists {
            return Ok(Reply::Done);
        }
        if cx.engine.is_4() {
            refuse!("Compute group {compute_group_id} already has workload group {name}.");
        }
        refuse!("workload group {name} already exist");
    }
    let group = Group::new(cx.cluster, &name, &compute_group_id, properties);
    let cap = cx.limit("workload_group_max_num");
    if !cx.engine.is_4() && !cx.engine.is_2_0() && cx.doris.groups.len() >= cap {
        refuse!("workload group number can not be exceed {cap}");
    }
    check_sums(cx, &group)?;
    // Doris 4.x already refuses the group that would reach the limit, so one fewer fits.
    if cx.engine.is_4() && peers(cx, &group, &compute_group_id.to_lowercase()).count() + 1 >= cap {
        refuse!("Workload group number in Compute Group {compute_group_id}can not exceed {cap}");
    }
    cx.doris.groups.push(group);
    if cx.engine.is_4() {
        sync_normal_groups(&mut cx.doris.groups, cx.cluster);
    }
    Ok(Reply::Done)
}

pub fn alter(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let (name, compute_group) = parse_names(cx, sql)?;
    let mut changes = cx.folded_properties(sql)?;
    sql.end()?;
    check_access(cx)?;
    check_given_properties(cx, &changes)?;
    let mut group = if cx.engine.is_4() {
        cx.group_in(&compute_group, &name)?.clone()
    } else if let Some(group) = cx.group("", &name) {
        group.clone()
    } else {
        refuse!("workload group({name}) does not exist.")
    };
    if cx.engine.is_2_0() || cx.engine == Engine::Doris3_0 {
        changes.retain(|_, value| !value.is_empty());
    }
    let sets_tag = changes.get("tag").is_some_and(|tag| !tag.is_empty());
    if cx.engine == Engine::Doris3_1 && name == NORMAL && sets_tag {
        refuse!("normal group can not set tag");
    }
    group.properties.append(&mut changes);
    group_properties::check(cx.engine, &group.properties)?;
    group.limits = limits(cx.engine, &group.properties);
    group.version += 1;
    let within_sums = check_sums(cx, &group);
    if let Some(stored) = cx
        .doris
        .groups
        .iter_mut()
        .find(|stored| stored.id == group.id)
    {
        if within_sums.is_ok() {
            stored.clone_from(&group);
        } else if cx.engine.is_2_0() {
            // Doris 2.0 has already changed the live queue by the time that it checks the sums.
            stored.limits = group.limits;
        }
    }
    within_sums.map(|()| Reply::Done)
}

pub fn drop(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let if_exists = sql.eat("IF EXISTS");
    let (name, compute_group) = parse_names(cx, sql)?;
    sql.end()?;
    check_access(cx)?;
    let is_4 = cx.engine.is_4();
    if !is_4 {
        cx.engine.check_name("workload group", &name)?;
    }
    let compute_group_id = match cx.compute_group_id(&compute_group) {
        Some(compute_group_id) => compute_group_id,
        // When a compute group is gone, the groups that it left behind can be dropped by its id.
        None if cx.group(&compute_group, &name).is_some() => compute_group,
        None => refuse!("Can not find workload group  {name} in compute group {compute_group}."),
    };
    check_not_a_default(cx, &name)?;
    let Some(id) = cx.group(&compute_group_id, &name).map(|group| group.id) else {
        if if_exists {
            return Ok(Reply::Done);
        }
        if is_4 {
            refuse!("Can not find workload group {name} in compute group {compute_group_id}.");
        }
        refuse!("workload group {name} does not exist");
    };
    let has_policy = cx
        .doris
        .policies
        .values()
        .any(|policy| policy.group == Some(id));
    if has_policy {
        let subject = if is_4 { "Workload" } else { "workload" };
        refuse!("{subject} group {name} can't be dropped, because it has related policy");
    }
    cx.doris.groups.retain(|group| group.id != id);
    Ok(Reply::Done)
}

/// The engine refuses to drop `normal`, and any group that is some user's default.
fn check_not_a_default(cx: &Context, name: &str) -> Result<()> {
    if name == NORMAL {
        if cx.engine.is_4() {
            refuse!("Dropping workload group {name} is not allowed.");
        }
        refuse!("Dropping default workload group {name} is not allowed");
    }
    let Some(user) = cx.doris.accounts.user_defaulting_to(name) else {
        return Ok(());
    };
    let user = cx.engine.qualify(user);
    if cx.engine.is_4() {
        refuse!(
            "Workload group {name} is set for user {user}, you can reset the user's property(eg, set property for \
             {user} 'default_workload_group'='xxx'; ), then you can drop the group."
        );
    }
    refuse!("workload group {name} is set for user {user}")
}

pub fn show(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let pattern = if cx.engine.is_2_0() {
        None
    } else {
        sql.after("LIKE", Parser::quoted)?
    };
    sql.end()?;
    let is_listed = |group: &&Group| {
        cx.may_use(&group.name) && pattern.as_ref().is_none_or(|p| like(p, &group.name))
    };
    let groups = cx.doris.groups.iter().filter(is_listed);
    let keys = group_properties::keys(cx.engine);
    if !cx.engine.is_2_0() {
        let columns = format!(
            "Id,Name,{},running_query_num,waiting_query_num",
            keys.join(",")
        );
        return Rows::by_column(&columns, groups, |group, column| group.cell(cx, column)).into();
    }
    // Doris 2.0 has one row for each property, and none for overcommit until that is set.
    let mut rows = Vec::new();
    for group in groups {
        for &key in &keys {
            if key == "enable_memory_overcommit" && !group.properties.contains_key(key) {
                continue;
            }
            rows.push([
                group.id.to_string(),
                group.name.clone(),
                key.into(),
                group.cell(cx, key),
            ]);
        }
    }
    Rows::new("Id,Name,Item,Value", rows).into()
}
