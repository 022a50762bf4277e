//! Resource groups, and the choice of one for a query.

use std::collections::BTreeMap;

use super::classifiers::{self, Classifier, Condition, Plan};
use super::group_properties::{
    EXCLUSIVE, EXCLUSIVE_PERCENT, MV, Properties, SHORT_QUERY, WEIGHT, WEIGHT_PERCENT,
    too_many_cores,
};
use super::privileges::Object;
use super::{Context, analysis_error, exclusive_cores, is_4_1, nodes, properties};
use crate::cluster::Cluster;
use crate::reply::{Reply, Result, Rows};
use crate::sql::Parser;

const DEFAULT: &str = "default_wg";
const DEFAULT_FOR_VIEWS: &str = "default_mv_wg";
const BUILT_IN: [&str; 2] = [DEFAULT, DEFAULT_FOR_VIEWS];

#[derive(Default)]
pub struct Groups {
    pub by_name: BTreeMap<String, Group>,
    /// The running total of exclusive cores that 3.5 keeps. It forgets to update it when the
    /// weight of the short-query group changes.
    exclusive_cores: i64,
}

pub struct Group {
    pub id: u64,
    pub properties: Properties,
    classifiers: Vec<Classifier>,
}

enum Change<'a> {
    Properties(Vec<(String, String)>),
    Add(Vec<Vec<Condition<'a>>>),
    /// Drops the classifiers with these ids.
    Drop(Vec<u64>),
    DropAll,
}

impl Groups {
    /// Creates the built-in groups, which the engine does only once it has a backend.
    pub fn add_built_in(&mut self, cluster: &Cluster) {
        if cluster.backends.is_empty() {
            return;
        }
        let (mean_cores, _) = nodes::mean_and_least_cores(cluster);
        let (key, highest) = if is_4_1(cluster) {
            (WEIGHT_PERCENT, 100)
        } else {
            (WEIGHT, mean_cores)
        };
        let group = |id, weight, memory, spill| Group {
            id,
            properties: Properties {
                integers: [(key.into(), weight)].into(),
                memory: Some(memory),
                spill,
                ..Properties::default()
            },
            classifiers: Vec::new(),
        };
        self.by_name
            .entry(DEFAULT.into())
            .or_insert(group(2, highest, 1.0, None));
        self.by_name
            .entry(DEFAULT_FOR_VIEWS.into())
            .or_insert(group(3, 1, 0.8, Some(0.8)));
    }

    pub fn with_id(&self, id: u64) -> Option<(&String, &Group)> {
        self.by_name.iter().find(|(_, group)| group.id == id)
    }

    fn classifiers_mut(&mut self) -> impl Iterator<Item = &mut Classifier> {
        self.by_name
            .values_mut()
            .flat_map(|group| &mut group.classifiers)
    }

    /// A restart recomputes the total of exclusive cores, and makes detached classifiers match
    /// again.
    pub fn reload(&mut self) {
        self.exclusive_cores = self
            .by_name
            .values()
            .map(|group| group.properties.exclusive())
            .sum();
        for classifier in self.classifiers_mut() {
            classifier.detached = false;
        }
    }

    fn remove(&mut self, cluster: &mut Cluster, name: &str) {
        if let Some(group) = self.by_name.remove(name) {
            self.exclusive_cores -= group.properties.exclusive();
            // The engine uses up an id for each drop, as it does for each change of properties.
            cluster.next_id();
        }
    }

    fn get_mut(&mut self, name: &str) -> Result<&mut Group> {
        match self.by_name.get_mut(name) {
            Some(group) => Ok(group),
            None => refuse!("RESOURCE_GROUP({name}) does not exist"),
        }
    }
}

/// Picks a query's group. The group that the session names comes first, then the group with the
/// heaviest matching classifier, and last the default group.
pub fn choose<'a>(cx: &'a Context, plan: &Plan) -> Option<(&'a String, &'a Group)> {
    let groups = &cx.groups.by_name;
    if let Some(named) = groups.get_key_value(cx.variable("resource_group")) {
        return Some(named);
    }
    if let Some(named) = cx.groups.with_id(cx.number("resource_group_id") as u64) {
        return Some(named);
    }
    let mut chosen = groups.get_key_value(DEFAULT);
    let mut heaviest = 0.0;
    for (name, group) in groups {
        for classifier in &group.classifiers {
            if classifier.detached || !classifier.matches(cx, plan) {
                continue;
            }
            // Any match in the short-query group beats every other.
            let weight = if group.properties.is(SHORT_QUERY) {
                f64::MAX
            } else {
                classifier.weight()
            };
            if weight >= heaviest {
                heaviest = weight;
                chosen = Some((name, group));
            }
        }
    }
    chosen
}

/// Reads a group's name. The engine deletes any backquotes inside it.
pub fn name(sql: &mut Parser) -> Result<String> {
    Ok(sql.identifier()?.replace('`', ""))
}

fn check_classifiers(cx: &Context, classifiers: &[Vec<Condition>]) -> Result<Vec<Classifier>> {
    classifiers
        .iter()
        .map(|conditions| Classifier::check(cx, conditions))
        .collect()
}

fn with_new_ids(cluster: &mut Cluster, mut classifiers: Vec<Classifier>) -> Vec<Classifier> {
    for classifier in &mut classifiers {
        classifier.id = cluster.next_id();
    }
    classifiers
}

fn check_exclusive_cores(cx: &Context, more: i64) -> Result<()> {
    let (_, least) = nodes::mean_and_least_cores(cx.cluster);
    if cx.groups.exclusive_cores + more >= least {
        let subject = format!("the sum of {EXCLUSIVE} across all resource groups");
        refuse!("{}", too_many_cores(&subject, least));
    }
    Ok(())
}

fn check_pool(cx: &Context, new: &Properties) -> Result<()> {
    let mut groups = cx.groups.by_name.values().map(|group| &group.properties);
    if let Some(pool) = new.named_pool()
        && groups.any(|other| other.named_pool() == Some(pool) && other.memory != new.memory)
    {
        refuse!(
            "Property `mem_limit` must be equal for all resource groups using the mem_pool [{pool}]."
        );
    }
    Ok(())
}

/// Finds a group, and checks that the session has a privilege on it.
fn group_with_privilege<'a>(
    cx: &'a mut Context,
    name: &str,
    privilege: &str,
) -> Result<&'a mut Group> {
    let object = Object::Group(cx.groups.get_mut(name)?.id);
    if !cx.has(privilege, &object) {
        return Err(cx.denial(privilege, &format!("RESOURCE GROUP {name}")));
    }
    cx.groups.get_mut(name)
}

pub fn create(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let if_not_exists = sql.eat("IF NOT EXISTS");
    let replace = sql.eat("OR REPLACE");
    let name = name(sql)?;
    let classifiers = sql.after("TO", classifiers::parse)?.unwrap_or_default();
    sql.expect("WITH")?;
    let pairs = properties(sql)?;
    sql.end()?;
    let classifiers = check_classifiers(cx, &classifiers)?;
    let properties = Properties::check(cx.cluster, pairs)?;
    properties.check_cpu(cx.cluster)?;
    if properties.memory.is_none() {
        invalid!("property 'mem_limit' is absent");
    }
    cx.require("CREATE RESOURCE GROUP")?;
    let short_query = cx
        .groups
        .by_name
        .iter()
        .find(|(_, group)| group.properties.is(SHORT_QUERY));
    if cx.groups.by_name.contains_key(&name) && !replace {
        if if_not_exists {
            return Ok(Reply::Done);
        }
        refuse!("RESOURCE_GROUP({name}) already exists");
    }
    if properties.is(SHORT_QUERY)
        && let Some((other, _)) = short_query
    {
        refuse!("There can be only one short_query RESOURCE_GROUP ({other})");
    }
    if properties.is(MV) && !classifiers.is_empty() {
        refuse!("MV Resource Group not support classifiers.");
    }
    let built_in_id = BUILT_IN.iter().zip(2..).find(|(it, _)| **it == name);
    if !properties.is(MV) && classifiers.is_empty() && built_in_id.is_none() {
        refuse!("This type Resource Group need define classifiers.");
    }
    if cx.is_4_1() {
        exclusive_cores::check(cx, &name, &properties, properties.is_bound())?;
        check_pool(cx, &properties)?;
    } else if properties.exclusive() > 0 {
        check_exclusive_cores(cx, properties.exclusive())?;
    }
    cx.groups.remove(cx.cluster, &name);
    cx.groups.exclusive_cores += properties.exclusive();
    let id = built_in_id.map_or_else(|| cx.cluster.next_id(), |(_, id)| id);
    cx.groups.by_name.insert(
        name,
        Group {
            id,
            properties,
            classifiers: with_new_ids(cx.cluster, classifiers),
        },
    );
    Ok(Reply::Done)
}

pub fn alter(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let name = name(sql)?;
    let change = match sql.one_of(&["WITH", "ADD", "DROP ALL", "DROP"])? {
        "WITH" => Change::Properties(properties(sql)?),
        "ADD" => Change::Add(classifiers::parse(sql)?),
        "DROP ALL" => Change::DropAll,
        _ => Change::Drop(sql.list(Parser::unsigned)?),
    };
    sql.end()?;
    let is_for_views = group_with_privilege(cx, &name, "ALTER")?.properties.is(MV);
    if !matches!(change, Change::Properties(_)) {
        if BUILT_IN.contains(&name.as_str()) {
            invalid!("cannot alter classifiers of builtin resource group [{name}]");
        }
        if is_for_views {
            refuse!("MV Resource Group not support classifiers.");
        }
    }
    match change {
        Change::Properties(pairs) => {
            alter_properties(cx, &name, Properties::check(cx.cluster, pairs)?)?
        }
        Change::Add(classifiers) => {
            let classifiers = check_classifiers(cx, &classifiers)?;
            cx.groups
                .get_mut(&name)?
                .classifiers
                .extend(with_new_ids(cx.cluster, classifiers));
        }
        Change::DropAll => cx.groups.get_mut(&name)?.classifiers.clear(),
        Change::Drop(ids) => {
            let is_named = |classifier: &Classifier| ids.contains(&classifier.id);
            cx.groups
                .get_mut(&name)?
                .classifiers
                .retain(|classifier| !is_named(classifier));
            // The engine does not check that the ids belong to this group.
            for classifier in cx.groups.classifiers_mut() {
                if is_named(classifier) {
                    classifier.detached = true;
                }
            }
        }
    }
    Ok(Reply::Done)
}

fn alter_properties(cx: &mut Context, name: &str, changes: Properties) -> Result<()> {
    if changes.kind.is_some() {
        invalid!("type of ResourceGroup is immutable");
    }
    let old = cx.groups.get_mut(name)?.properties.clone();
    old.check_pool_change(&changes)?;
    let new = old.merged(changes);
    new.check_cpu(cx.cluster)?;
    let more = new.positive(EXCLUSIVE) - old.positive(EXCLUSIVE);
    if new.positive(EXCLUSIVE) + new.positive(EXCLUSIVE_PERCENT) > 0 {
        if cx.is_4_1() {
            // The engine sorts the group by where it was before the statement.
            exclusive_cores::check(cx, name, &new, old.is_bound())?;
        } else {
            check_exclusive_cores(cx, more)?;
        }
    }
    cx.groups.exclusive_cores += more;
    cx.groups.get_mut(name)?.properties = new;
    cx.cluster.next_id();
    Ok(())
}

pub fn drop(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let if_exists = cx.is_4_1() && sql.eat("IF EXISTS");
    let name = name(sql)?;
    sql.end()?;
    if BUILT_IN.contains(&name.as_str()) {
        invalid!("cannot drop builtin resource group [{name}]");
    }
    if if_exists && !cx.groups.by_name.contains_key(&name) {
        return Ok(Reply::Done);
    }
    group_with_privilege(cx, &name, "DROP")?;
    cx.groups.remove(cx.cluster, &name);
    Ok(Reply::Done)
}

fn columns(cx: &Context, verbose: bool) -> String {
    const LIMITS: &str = "big_query_cpu_second_limit,big_query_scan_rows_limit,big_query_mem_limit,\
        concurrency_limit,spill_mem_limit_threshold";
    match (cx.is_4_1(), verbose) {
        (false, false) => format!("name,id,{WEIGHT},{EXCLUSIVE},mem_limit,{LIMITS},classifiers"),
        (false, true) => format!(
            "name,id,{WEIGHT},{EXCLUSIVE},mem_limit,max_cpu_cores,{LIMITS},type,classifiers"
        ),
        (true, false) => format!(
            "name,id,{WEIGHT_PERCENT},{EXCLUSIVE_PERCENT},mem_limit,{LIMITS},classifiers,warehouses"
        ),
        (true, true) => format!(
            "name,id,{WEIGHT},{WEIGHT_PERCENT},{EXCLUSIVE},{EXCLUSIVE_PERCENT},mem_limit,\
             max_cpu_cores,{LIMITS},type,classifiers,mem_pool,warehouses"
        ),
    }
}

/// Lists one row for each classifier. Unless the statement names a group or says `ALL`, it lists
/// only the classifiers that fit the session.
pub fn show(cx: &mut Context, sql: &mut Parser, verbose: bool) -> Result<Reply> {
    let only = sql.after("GROUP", name)?;
    let all = only.is_some() || sql.one_of(&["GROUPS ALL", "GROUPS"])? == "GROUPS ALL";
    sql.end()?;
    if let Some(name) = &only
        && !cx.groups.by_name.contains_key(name)
    {
        return Err(analysis_error(
            5079,
            format_args!("Unknown resource group '{name}' "),
        ));
    }
    let none = [Classifier::default()];
    let groups = cx
        .groups
        .by_name
        .iter()
        .filter(|(name, _)| only.as_ref().is_none_or(|only| only == *name));
    let rows = groups.flat_map(|(name, group)| {
        let classifiers = if all && group.classifiers.is_empty() {
            &none[..]
        } else {
            &group.classifiers
        };
        classifiers
            .iter()
            .map(move |classifier| (name, group, classifier))
    });
    let rows = rows.filter(|(.., classifier)| all || classifier.fits_session(cx));
    let rows = Rows::by_column(
        &columns(cx, verbose),
        rows,
        |&(name, group, classifier), column| match column {
            "name" => name.clone(),
            "id" => group.id.to_string(),
            "classifiers" => classifier.text(cx),
            key => group.properties.shown(key),
        },
    );
    rows.into()
}
