//! What kind of statement a text is, as far as its words tell.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::release::Release;
use crate::{
    api::QueryType,
    engine::openings::{command_among, first_words},
};

/// The beginnings of statements that no release tries its blacklist on.
const COMMANDS: &str = "admin,alter,analyze,backup,begin,cancel,commit,create catalog,\
    create database,create dictionary,create external,create function,create global,create index,\
    create materialized,create or replace,create pipe,create repository,create resource,create role,\
    create routine,create storage,create user,create view,delete,desc,describe,drop,execute,explain,\
    export,grant,install,kill,load label,pause routine,prepare,recover,refresh,restore,\
    resume routine,revoke,rollback,set,show,stop routine,submit task,truncate,update,use";

pub(super) fn may_name_a_command(pattern: &str) -> bool {
    static WORDS: LazyLock<AhoCorasick> = LazyLock::new(|| first_words(COMMANDS));
    WORDS.is_match(pattern)
}

/// What can follow FROM and yet be no table that the backends scan.
const NO_TABLES: [&str; 6] = [
    "dual",
    "information_schema",
    "select",
    "table",
    "unnest",
    "values",
];

pub(super) struct Words(Vec<String>);

impl Words {
    /// The words of a statement in lower case, after any leading comments.
    pub fn of(statement: &str) -> Self {
        let mut rest = statement.trim_start();
        while let Some((_, after)) = [("/*", "*/"), ("--", "\n")]
            .iter()
            .find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close))
        {
            rest = after.trim_start();
        }
        let words = rest.split(|c: char| !c.is_alphanumeric() && c != '_');
        let words = words.filter(|word| !word.is_empty());
        Self(words.map(str::to_lowercase).collect())
    }

    fn verb(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    fn has(&self, word: &str) -> bool {
        self.0.iter().any(|it| it == word)
    }

    fn creates_table_from_query(&self) -> bool {
        let names_table = self.0.iter().take(3).any(|word| word == "table");
        self.verb() == "create" && names_table && self.has("select")
    }

    /// Unlike a plain EXPLAIN, EXPLAIN ANALYZE runs the statement that follows it.
    fn executed_verb(&self) -> &str {
        match &self.0[..] {
            [first, second, verb, ..] if first == "explain" && second == "analyze" => verb,
            _ => self.verb(),
        }
    }

    /// `None` for a statement that runs in no group.
    pub fn query_type(&self) -> Option<QueryType> {
        match self.executed_verb() {
            "select" | "with" | "execute" => Some(QueryType::Select),
            "insert" | "update" | "delete" => Some(QueryType::Insert),
            _ if self.creates_table_from_query() => Some(QueryType::Insert),
            _ => None,
        }
    }

    /// Only a query that scans a table enters the queue.
    pub fn may_scan(&self) -> bool {
        self.has("from") || matches!(self.verb(), "update" | "execute")
    }

    /// Whether the statement has a FROM, but perhaps no table after any.
    pub fn may_scan_nothing(&self) -> bool {
        let sources = self.0.windows(2).filter(|pair| pair[0] == "from");
        let mut sources = sources.map(|pair| pair[1].as_str());
        self.has("from") && sources.all(|source| NO_TABLES.contains(&source))
    }

    pub fn meets_blacklist(&self, release: Release) -> bool {
        matches!(self.verb(), "select" | "with" | "insert")
            || (release.blacklists_create_table() && self.creates_table_from_query())
    }
}

/// The command with which these words begin, if the blacklist never sees it.
pub(super) fn unlisted_command(words: &str, release: Release) -> Option<&'static str> {
    if !release.blacklists_create_table() && command_among("create", words).is_some() {
        return Some("create");
    }
    command_among(COMMANDS, words)
}

/// `create`, if these words may begin both a CREATE TABLE AS, which the blacklist sees, and another
/// statement, which it does not.
pub(super) fn partly_listed_command(words: &str, release: Release) -> Option<&'static str> {
    command_among("create", words).filter(|_| unlisted_command(words, release).is_none())
}

/// Says which statements [`Words::meets_blacklist`] holds for.
pub(super) fn blacklist_scope(release: Release) -> &'static str {
    if release.blacklists_create_table() {
        "StarRocks tries its blacklist only on SELECT, INSERT and CREATE TABLE AS"
    } else {
        "StarRocks tries its blacklist only on SELECT and INSERT"
    }
}
