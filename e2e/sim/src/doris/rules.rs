//! SQL block rules, including the bugs that make older releases list a rule without enforcing it.

use std::collections::{BTreeMap, BTreeSet};

use fancy_regex::Regex;
use md5::{Digest, Md5};

use super::privileges::Privilege;
use super::release::FROM_2_1_TO_3_1;
use super::{Context, accounts, refused};
use crate::java;
use crate::options::Engine;
use crate::reply::{Error, Reply, Result, Rows};
use crate::sql::Parser;
use crate::table::Scan;

/// The text that stands for no regex and no hash.
const UNSET: &str = "NULL";
const LIMITS: [&str; 3] = ["partition_num", "tablet_num", "cardinality"];

#[derive(Clone)]
pub struct Rule {
    sql: String,
    pattern: Regex,
    hash: String,
    limits: [i64; 3],
    global: bool,
    enabled: bool,
    /// The statements that it has blocked on each frontend.
    blocks: BTreeMap<usize, u64>,
    /// The frontend that has lost the rule's pattern. Before 4.x, an ALTER that leaves out `sql`
    /// makes the master, and only the master, look for the word NULL instead.
    forgotten_on: Option<usize>,
    /// The frontends that loaded the rule at a restart, and did not compile its pattern.
    uncompiled_on: BTreeSet<usize>,
}

/// The properties of a CREATE or an ALTER.
#[derive(Default)]
struct GivenProperties {
    sql: Option<String>,
    hash: Option<String>,
    limits: [Option<i64>; 3],
    global: Option<bool>,
    enabled: Option<bool>,
}

impl GivenProperties {
    fn check(cx: &Context, properties: Vec<(String, String)>) -> Result<Self> {
        cx.require(Privilege::Admin, "ADMIN")?;
        if properties.is_empty() {
            refuse!("Not set properties");
        }
        let mut given = Self::default();
        for (key, value) in properties {
            match (key.as_str(), LIMITS.iter().position(|limit| *limit == key)) {
                ("sql", _) => given.sql = parse_text(value),
                ("sqlHash", _) => given.hash = parse_text(value),
                ("global", _) => given.global = parse_switch(&value),
                ("enable", _) => given.enabled = parse_switch(&value),
                (_, Some(_)) if value.is_empty() => {}
                (_, Some(index)) if let Ok(limit) = value.parse() => {
                    given.limits[index] = Some(limit)
                }
                (_, Some(_)) => refuse!("{key} should be a long"),
                (_, None) => refuse!("{key} is invalid property"),
            }
        }
        check_kind(
            cx,
            given.sql.is_some(),
            given.hash.is_some(),
            given.limits != [None; 3],
        )?;
        Ok(given)
    }
}

fn parse_text(value: String) -> Option<String> {
    if value == UNSET { None } else { Some(value) }
}

/// An empty value counts as not given, and any word other than `true` counts as false.
fn parse_switch(value: &str) -> Option<bool> {
    if value.is_empty() {
        return None;
    }
    Some(value.eq_ignore_ascii_case("true"))
}

fn mixed_kinds(cx: &Context) -> Error {
    cx.engine.coded_before_4(
        5084,
        "sql/sqlHash and partition_num/tablet_num/cardinality cannot be set in one rule.",
    )
}

fn check_kind(cx: &Context, by_regex: bool, by_hash: bool, by_scan: bool) -> Result<()> {
    if by_regex && by_hash {
        refuse!("Only sql or sqlHash can be configured");
    }
    if by_scan && (by_regex || by_hash) {
        Err(mixed_kinds(cx))
    } else {
        Ok(())
    }
}

fn check_limits(limits: [i64; 3]) -> Result<()> {
    match limits.iter().position(|&limit| limit < 0) {
        Some(index) => refuse!("the value of {} can't be a negative", LIMITS[index]),
        None => Ok(()),
    }
}

pub fn create(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let if_not_exists = sql.eat("IF NOT EXISTS");
    let name = sql.identifier()?;
    let properties = cx.properties(sql)?;
    sql.end()?;
    let given = GivenProperties::check(cx, properties)?;
    if given.sql.is_none() && given.hash.is_none() && given.limits == [None; 3] {
        return Err(mixed_kinds(cx));
    }
    cx.engine.check_name("SQL BLOCK RULE NAME", &name)?;
    let [sql, hash] = [given.sql, given.hash].map(|text| text.unwrap_or_else(|| UNSET.into()));
    let pattern = java::pattern(&sql, refused)?;
    if !sql.is_empty() && pattern.is_match(&name).unwrap_or_default() {
        refuse!("sql of SQL_BLOCK_RULE should not match its name");
    }
    if cx.doris.rules.contains_key(&name) {
        if if_not_exists {
            return Ok(Reply::Done);
        }
        refuse!("the sql block rule {name} already create");
    }
    let limits = given.limits.map(Option::unwrap_or_default);
    check_limits(limits)?;
    let rule = Rule {
        sql,
        pattern,
        hash,
        limits,
        global: given.global.unwrap_or(false),
        enabled: given.enabled.unwrap_or(true),
        blocks: BTreeMap::new(),
        forgotten_on: None,
        uncompiled_on: BTreeSet::new(),
    };
    cx.doris.rules.insert(name, rule);
    Ok(Reply::Done)
}

pub fn alter(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let name = sql.identifier()?;
    let properties = cx.properties(sql)?;
    sql.end()?;
    let given = GivenProperties::check(cx, properties)?;
    let Some(old) = cx.doris.rules.get(&name) else {
        refuse!("the sql block rule {name} not exist")
    };
    let loses_pattern = given.sql.is_none() && !cx.engine.is_4();
    let forgotten_on = if loses_pattern {
        Some(cx.frontend)
    } else {
        None
    };
    let sql = given.sql.unwrap_or_else(|| old.sql.clone());
    let hash = given.hash.unwrap_or_else(|| old.hash.clone());
    let limits = [0, 1, 2].map(|index| {
        given.limits[index]
            .filter(|&limit| limit != -1)
            .unwrap_or(old.limits[index])
    });
    let pattern = java::pattern(&sql, refused)?;
    check_limits(limits)?;
    let by_hash = hash != UNSET && (!hash.is_empty() || sql == UNSET);
    check_kind(cx, sql != UNSET, by_hash, limits != [0; 3])?;
    let global = given.global.unwrap_or(old.global);
    let enabled = given.enabled.unwrap_or(old.enabled);
    let rule = Rule {
        sql,
        pattern,
        hash,
        limits,
        global,
        enabled,
        blocks: BTreeMap::new(),
        forgotten_on,
        uncompiled_on: [].into(),
    };
    cx.doris.rules.insert(name, rule);
    Ok(Reply::Done)
}

pub fn drop(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let if_exists = sql.eat("IF EXISTS");
    let names = sql.separated(",", Parser::identifier)?;
    sql.end()?;
    cx.require(Privilege::Admin, "ADMIN")?;
    if let Some(name) = names
        .iter()
        .find(|name| !if_exists && !cx.doris.rules.contains_key(*name))
    {
        refuse!("the sql block rule {name} not exist");
    }
    for name in names {
        cx.doris.rules.remove(&name);
    }
    Ok(Reply::Done)
}

pub fn show(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let only = sql.after("FOR", Parser::identifier)?;
    sql.end()?;
    cx.require(Privilege::Admin, "ADMIN")?;
    let rules = cx
        .doris
        .rules
        .iter()
        .filter(|(name, _)| only.as_ref().is_none_or(|only| only == *name));
    let rows = rules.map(|(name, rule)| {
        let [partitions, tablets, rows] = rule.limits.map(|limit| limit.to_string());
        let [global, enabled] = [rule.global, rule.enabled].map(|switch| switch.to_string());
        [
            name.clone(),
            rule.sql.clone(),
            rule.hash.clone(),
            partitions,
            tablets,
            rows,
            global,
            enabled,
        ]
    });
    Rows::new(
        "Name,Sql,SqlHash,PartitionNum,TabletNum,Cardinality,Global,Enable",
        rows,
    )
    .into()
}

/// `information_schema.sql_block_rule_status`.
pub fn status(cx: &Context) -> Rows {
    let columns = "NAME,PATTERN,SQL_HASH,PARTITION_NUM,TABLET_NUM,CARDINALITY,GLOBAL,ENABLE,BLOCKS,\
        AVERAGE_DURATION,LONGEST_DURATION,P99_DURATION";
    Rows::by_column(
        columns,
        &cx.doris.rules,
        |(name, rule), column| match column {
            "NAME" => (*name).clone(),
            "PATTERN" => rule.sql.clone(),
            "SQL_HASH" => rule.hash.clone(),
            "GLOBAL" => u8::from(rule.global).to_string(),
            "ENABLE" => u8::from(rule.enabled).to_string(),
            "BLOCKS" => blocks_seen(cx, rule).to_string(),
            _ => LIMITS
                .iter()
                .position(|key| column.eq_ignore_ascii_case(key))
                .map_or(0, |at| rule.limits[at])
                .to_string(),
        },
    )
}

fn blocks_seen(cx: &Context, rule: &Rule) -> u64 {
    if cx.variable("fetch_all_fe_for_system_table") == "true" {
        return rule.blocks.values().sum();
    }
    rule.blocks.get(&cx.session.frontend).copied().unwrap_or(0)
}

impl Rule {
    /// Updates the rule for a frontend that has restarted and loaded it from its image.
    pub fn reload(&mut self, engine: Engine, frontend: usize) {
        self.forgotten_on.take_if(|it| *it == frontend);
        self.blocks.remove(&frontend);
        if engine.is_2_0() || engine == Engine::Doris3_0 {
            self.uncompiled_on.insert(frontend);
        } else {
            self.uncompiled_on.remove(&frontend);
        }
    }

    /// Tells whether the rule matches a text by its `"hash"` or by its `"regex"`, if it matches.
    fn matches(&self, frontend: usize, text: &str) -> Option<&'static str> {
        if self.hash != UNSET && self.hash == format!("{:x}", Md5::digest(text)) {
            return Some("hash");
        }
        if self.regex_matches(frontend, text) {
            return Some("regex");
        }
        None
    }

    fn regex_matches(&self, frontend: usize, text: &str) -> bool {
        if self.sql.is_empty() || self.sql == UNSET || self.uncompiled_on.contains(&frontend) {
            return false;
        }
        if self.forgotten_on == Some(frontend) {
            return text.contains(UNSET);
        }
        self.pattern.is_match(text).unwrap_or_default()
    }
}

/// The enabled rules that apply to the session: first the global ones, then those in its user's
/// list.
fn rules_for_session<'a>(cx: &'a Context) -> impl Iterator<Item = (&'a String, &'a Rule)> {
    let exempt = FROM_2_1_TO_3_1.contains(&cx.engine) && cx.variable("internal_session") == "true";
    let listed = cx
        .doris
        .accounts
        .property(&cx.session.user, "sql_block_rules")
        .split(',');
    let listed = listed.filter_map(|name| cx.doris.rules.get_key_value(&name.replace(' ', "")));
    cx.doris
        .rules
        .iter()
        .filter(|(_, rule)| rule.global)
        .chain(listed)
        .filter(move |(_, rule)| rule.enabled && !exempt)
}

pub fn check_text(cx: &mut Context, text: &str) -> Result<()> {
    if cx.config("sql_block_rule_ignore_admin") == "true" && accounts::is_built_in(&cx.session.user)
    {
        return Ok(());
    }
    let hit = rules_for_session(cx)
        .find_map(|(name, rule)| Some((name.clone(), rule.matches(cx.session.frontend, text)?)));
    let Some((name, kind)) = hit else {
        return Ok(());
    };
    if let Some(rule) = cx.doris.rules.get_mut(&name) {
        *rule.blocks.entry(cx.session.frontend).or_default() += 1;
    }
    count_hit(cx);
    refuse!("sql match {kind} sql block rule: {name}")
}

pub fn check_scan(cx: &mut Context, scan: &Scan) -> Result<()> {
    let checked = check_amounts(cx, scan);
    if checked.is_err() {
        count_hit(cx);
    }
    checked
}

fn count_hit(cx: &mut Context) {
    cx.cluster.frontends[cx.session.frontend].counters.rule_hits += 1;
}

fn check_amounts(cx: &Context, scan: &Scan) -> Result<()> {
    let amounts = [scan.partitions, scan.tablets, scan.rows];
    for (name, rule) in rules_for_session(cx) {
        for ((key, limit), amount) in LIMITS.iter().zip(rule.limits).zip(amounts) {
            if limit != 0 && limit.unsigned_abs() < amount as u64 {
                refuse!("sql hits sql block rule: {name}, reach {key} : {limit}");
            }
        }
    }
    Ok(())
}
