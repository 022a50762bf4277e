//! What Doris does with a statement depends on its kind: whether it tries text rules on it, and
//! whether the statement takes a slot. Sluice parses no SQL, so this goes by the statement's words.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use fancy_regex::Regex;

use super::{Doris, release::Quirk::*, version::Version};
use crate::engine::openings::{command_among, first_words};

/// The beginnings of statements that are neither queries nor writes of rows. Doris 4.x tries text
/// rules on none of them. It does try them on the definition of a view, and of a table that is made
/// from a query or from another table.
const COMMANDS: &str = "admin,alter catalog,alter database,alter materialized,alter role,\
    alter routine,alter sql_block_rule,alter system,alter table,alter user,alter workload,analyze,\
    backup,build index,cancel,create catalog,create database,create function,create index,\
    create job,create role,create routine,create schema,create sql_block_rule,create user,\
    create workload,desc,describe,drop,explain,export,grant,kill,load label,recover,refresh,\
    restore,revoke,set,show,switch,truncate,use";

/// Those that had already stopped meeting text rules in February 2025.
const COMMANDS_OF_3_1: &str = "alter database,alter role,alter sql_block_rule,alter table,\
    alter workload,build index,create catalog,create index,create role,create sql_block_rule,\
    drop catalog,drop database,drop function,drop index,drop role,drop schema,drop sql_block_rule,\
    drop table,drop user,drop workload,export,load label,set,switch,use";

/// A kind of statement on which a release tries no text rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Exempt {
    /// Such as `alter table`.
    pub command: &'static str,
    /// False if that is known only of a build from the same time.
    pub is_certain: bool,
}

/// What a statement reads, which decides whether it needs a group and a slot.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum Reads {
    /// It is no query at all.
    Command,
    /// A query without a table, such as `SELECT 1`.
    Nothing,
    /// Only tables of `information_schema`.
    Metadata,
    /// The function `numbers`, which takes a slot but meets no scan rule.
    Numbers,
    Table,
}

impl Doris {
    /// `words` are the first words of a statement, in lower case and with single spaces.
    pub(super) fn exempt_by_beginning(&self, words: &str) -> Option<Exempt> {
        let (commands, is_certain) = match self.version {
            _ if !self.release.has(RulesSeeEverything) => (COMMANDS, true),
            _ if !self.release.has(RulesMissSomeCommands) => return None,
            // Late releases of 2.1 and 3.0 have the same dialect, and still try rules on
            // everything.
            Some(version) if version < Version(3, 1, 0) => return None,
            version => (COMMANDS_OF_3_1, version.is_none()),
        };
        Some(Exempt {
            command: command_among(commands, words)?,
            is_certain,
        })
    }

    pub(super) fn exempt(&self, statement: &str) -> Option<Exempt> {
        let words = words_of(statement);
        if is_plain_create_table(&words) {
            // Releases treat it like the other changes of a table's definition.
            let exempt = self.exempt_by_beginning("alter table")?;
            return Some(Exempt {
                command: "create table",
                ..exempt
            });
        }
        self.exempt_by_beginning(&words)
    }
}

pub(super) fn may_name_a_command(pattern: &str) -> bool {
    static WORDS: LazyLock<AhoCorasick> = LazyLock::new(|| first_words(COMMANDS));
    WORDS.is_match(pattern)
}

fn is_plain_create_table(words: &str) -> bool {
    let mut each = words.split([' ', '(']);
    words.starts_with("create table ") && !each.any(|word| matches!(word, "select" | "like"))
}

/// A statement in lower case and with single spaces, without its comments, literals and backticks.
fn words_of(statement: &str) -> String {
    static NOT_WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?s)/\*.*?\*/|--[^\n]*|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*""#;
        Regex::new(pattern).expect("a valid regex")
    });
    let text = NOT_WORDS.replace_all(statement, " ");
    let text = text.to_lowercase().replace('`', "");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub(super) fn reads(statement: &str) -> Reads {
    static SOURCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b(?:from|join|update) ([\w.]+)( ?\()?").expect("a valid regex")
    });
    let words = words_of(statement);
    if command_among(COMMANDS, &words).is_some() || is_plain_create_table(&words) {
        return Reads::Command;
    }
    let sources = SOURCE
        .captures_iter(words.as_str())
        .flatten()
        .map(|source| {
            let is_function = source.get(2).is_some();
            if source[1].contains("information_schema.") {
                Reads::Metadata
            } else if is_function && &source[1] == "numbers" {
                Reads::Numbers
            } else {
                Reads::Table
            }
        });
    sources.max().unwrap_or(Reads::Nothing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::doris::Release;

    #[test]
    fn each_release_exempts_its_own_statements_from_rules() {
        let certainty = |release, version, statement| {
            let doris = Doris {
                version,
                ..Doris::new(release, "sluice", None, |_| true)
            };
            doris.exempt(statement).map(|exempt| exempt.is_certain)
        };
        for (statement, on_4) in [
            ("/* x */ DROP\nDATABASE shop", Some(true)),
            ("CREATE TABLE t (k INT) COMMENT 'select'", Some(true)),
            ("CREATE TABLE t AS SELECT 1", None),
            ("ALTER VIEW v AS SELECT 1", None),
            ("UPDATE t SET k = 1", None),
            ("settings", None),
        ] {
            assert_eq!(certainty(Release::V4, None, statement), on_4, "{statement}");
            assert_eq!(certainty(Release::V2_1, None, statement), None);
        }
        for (version, expected) in [
            (None, Some(true)),
            (Some(Version(3, 1, 2)), Some(false)),
            (Some(Version(3, 0, 8)), None),
        ] {
            assert_eq!(certainty(Release::V3_1, version, "SET x = 1"), expected);
            assert_eq!(certainty(Release::V3_1, version, "TRUNCATE TABLE t"), None);
        }
    }

    #[test]
    fn a_statement_reads_the_costliest_of_its_sources() {
        for (statement, expected) in [
            ("SHOW TABLES FROM shop", Reads::Command),
            ("SELECT 'from t' -- from u", Reads::Nothing),
            (
                "SELECT * FROM `information_schema`.`tables`",
                Reads::Metadata,
            ),
            ("select 1 from numbers('number'='1')", Reads::Numbers),
            (
                "SELECT * FROM information_schema.tables JOIN t",
                Reads::Table,
            ),
            ("SELECT * FROM (SELECT k FROM numbers) n", Reads::Table),
        ] {
            assert_eq!(reads(statement), expected, "{statement}");
        }
    }
}
