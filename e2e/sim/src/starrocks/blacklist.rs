//! The SQL blacklist. Patterns and statements alike are trimmed and lower-cased, with their blanks
//! collapsed.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use fancy_regex::Regex;

use super::{Context, analysis_error};
use crate::java;
use crate::reply::{Error, Reply, Result, Rows};
use crate::sql::Parser;

#[derive(Default)]
pub struct Blacklist {
    /// The id and the compiled form of each pattern.
    entries: BTreeMap<String, (u64, Regex)>,
    next_id: u64,
    pub digests: BTreeSet<String>,
}

/// Normalises a text as the engine's Java code does, which also trims control characters and treats
/// only ASCII characters as blanks.
fn normalised(text: &str) -> String {
    let words = text
        .trim_matches(|c| c <= ' ')
        .split(|c: char| c.is_ascii() && c.is_whitespace());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
        .to_lowercase()
}

pub fn add(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let pattern = normalised(&sql.literal()?);
    sql.end()?;
    if pattern.is_empty() {
        refuse!("Sql to be add black list is empty.");
    }
    let regex = java::pattern(&pattern, |fault| {
        analysis_error(1064, format_args!("Sql syntax error: {fault}"))
    })?;
    cx.require("BLACKLIST")?;
    let Blacklist {
        entries, next_id, ..
    } = cx.blacklist;
    if let Entry::Vacant(entry) = entries.entry(pattern) {
        entry.insert((*next_id, regex));
        *next_id += 1;
    }
    Ok(Reply::Done)
}

pub fn delete(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let ids = sql.separated(",", Parser::unsigned)?;
    sql.end()?;
    cx.require("BLACKLIST")?;
    cx.blacklist.entries.retain(|_, (id, _)| !ids.contains(id));
    Ok(Reply::Done)
}

pub fn show(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.end()?;
    cx.require("BLACKLIST")?;
    let rows = cx
        .blacklist
        .entries
        .iter()
        .map(|(pattern, (id, _))| [id.to_string(), pattern.clone()]);
    Rows::new("Id,Forbidden SQL", rows).into()
}

pub fn check(cx: &Context, text: &str) -> Result<()> {
    if cx.config("enable_sql_blacklist") != "true" {
        return Ok(());
    }
    let text = normalised(text);
    let mut entries = cx.blacklist.entries.values();
    let Some((id, _)) = entries.find(|(_, regex)| regex.is_match(&text).unwrap_or_default()) else {
        return Ok(());
    };
    let mut entry = String::new();
    if cx.is_4_1() {
        entry = format!(" (id: {id})");
    }
    Err(Error::sent(
        5202,
        format_args!("Access denied; This sql is in blacklist{entry}, please contact your admin"),
    ))
}
