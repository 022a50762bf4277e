//! Tells from a statement's text whether it can take a slot, and what its shape is.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use sqlparser::{
    dialect::MySqlDialect,
    tokenizer::{Token, Tokenizer},
};

use super::record::digest;

/// Only this much of a statement is shown, or read from an audit table. That of Doris 2.1 has no more.
pub const LONGEST_TEXT: usize = 4096;
const MOST_REMEMBERED_SHAPES: usize = 100_000;
/// The catalogs in which Doris and StarRocks have their own databases.
const OWN_CATALOGS: [&str; 2] = ["internal", "default_catalog"];
/// After FROM, these words do not begin the name of a table of data.
const NO_DATA: [&str; 4] = ["information_schema", "dual", "select", "with"];
/// After these words a parenthesis is set apart. After any other word it begins a list of arguments.
const KEYWORDS: [&str; 16] = [
    "all", "and", "as", "by", "exists", "from", "in", "join", "not", "on", "or", "over", "select",
    "union", "values", "where",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Reads,
    Writes,
}

/// `None` if the statement takes no slot, which is so unless it scans a table of data. This runs
/// for every record, so it looks at a few words only.
pub fn work(statement: &str) -> Option<Work> {
    let verb = first_word(statement);
    let is = |word: &str| verb.eq_ignore_ascii_case(word);
    if is("select") || is("with") {
        // A record can end before the statement names its table.
        let may_be_cut = statement.len() >= LONGEST_TEXT && after_from(statement).is_none();
        return (may_be_cut || names_a_table(statement)).then_some(Work::Reads);
    }
    let scans = is("update") || is("delete") || is("merge");
    let may_scan = is("insert") || (is("create") && creates_table_from_query(statement));
    (scans || (may_scan && names_a_table(statement))).then_some(Work::Writes)
}

fn first_word(statement: &str) -> &str {
    let mut rest = statement;
    loop {
        rest = rest.trim_ascii_start();
        match rest.strip_prefix('(').or_else(|| after_comment(rest)) {
            Some(after) => rest = after,
            None => return word_at(rest),
        }
    }
}

/// What follows the comment that the text begins with, if it begins with one.
fn after_comment(text: &str) -> Option<&str> {
    let (comment, end) = match text.as_bytes() {
        [b'/', b'*', ..] => (&text[2..], "*/"),
        [b'-', b'-', ..] | [b'#', ..] => (text, "\n"),
        _ => return None,
    };
    Some(comment.split_once(end).map_or("", |(_, after)| after))
}

/// What follows the string or quoted name that the text begins with.
fn after_quoted(text: &str) -> &str {
    let bytes = text.as_bytes();
    let (quote, mut at) = (bytes[0], 1);
    while at < bytes.len() && bytes[at] != quote {
        let is_escape = bytes[at] == b'\\' && quote != b'`';
        at += if is_escape { 2 } else { 1 };
    }
    text.get(at + 1..).unwrap_or("")
}

/// What follows the first FROM outside strings and comments. The tokenizer would take longer for this
/// than all else that is done with a record.
fn after_from(mut text: &str) -> Option<&str> {
    loop {
        text = match *text.as_bytes().first()? {
            b'\'' | b'"' | b'`' => after_quoted(text),
            byte if is_in_word(byte) => {
                let (word, after) = text.split_at(word_at(text).len());
                if word.eq_ignore_ascii_case("from") {
                    return Some(after);
                }
                after
            }
            _ => after_comment(text).unwrap_or(&text[1..]),
        };
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn word_at(text: &str) -> &str {
    &text[..text.bytes().take_while(|byte| is_in_word(*byte)).count()]
}

fn creates_table_from_query(statement: &str) -> bool {
    let words = statement.split_ascii_whitespace();
    words.take(3).any(|word| word.eq_ignore_ascii_case("table"))
}

/// Whether some FROM is followed by a name outside `information_schema`.
fn names_a_table(statement: &str) -> bool {
    let mut rest = statement;
    while let Some(source) = after_from(rest) {
        let mut parts = source.trim_ascii_start().splitn(2, '.');
        let mut next_name = || first_word(parts.next().unwrap_or("").trim_start_matches('`'));
        let mut name = next_name();
        if OWN_CATALOGS.contains(&name) {
            name = next_name();
        }
        if !NO_DATA.iter().any(|word| name.eq_ignore_ascii_case(word)) {
            return true;
        }
        rest = source;
    }
    false
}

pub fn shortened(statement: &str) -> &str {
    &statement[..statement.floor_char_boundary(LONGEST_TEXT)]
}

/// Whether every string and comment that the text opens is closed.
pub fn is_closed(statement: &str) -> bool {
    Tokenizer::new(&MySqlDialect {}, statement)
        .tokenize()
        .is_ok()
}

/// The statement in lower case and without comments, with `?` for each literal or list of them.
pub fn shape(statement: &str) -> String {
    let text = shortened(statement);
    let mut tokens = Vec::new();
    let outcome =
        Tokenizer::new(&MySqlDialect {}, text).tokenize_with_location_into_buf(&mut tokens);
    let mut words: Vec<String> = Vec::new();
    for token in tokens {
        match token.token {
            Token::Whitespace(_) | Token::SemiColon | Token::EOF => {}
            // A number such as `1e5x` or `0b101` is a word to the tokenizer.
            Token::Word(word) if word.value.starts_with(|c: char| c.is_ascii_digit()) => {
                push_literal(&mut words);
            }
            Token::Word(word) => words.push(word.value.to_lowercase()),
            other => {
                // Whatever is not plainly punctuation counts as a literal, so that none shows.
                let text = other.to_string();
                if text.contains(|c: char| !c.is_ascii_punctuation() || "'\"$?".contains(c)) {
                    push_literal(&mut words);
                } else {
                    words.push(text);
                }
            }
        }
    }
    if outcome.is_err() || text.len() < statement.len() {
        words.push("...".into());
    }
    joined(&words)
}

fn push_literal(words: &mut Vec<String>) {
    let is_operator = |word: &str| word != ")" && word != "?" && !word.bytes().any(is_in_word);
    if let [.., before, sign] = &words[..]
        && sign == "-"
        && is_operator(before)
    {
        words.pop();
    }
    if let [.., previous, comma] = &words[..]
        && previous == "?"
        && comma == ","
    {
        words.pop();
        return;
    }
    words.push("?".into());
}

fn joined(words: &[String]) -> String {
    let mut text = String::new();
    let mut previous = "(";
    for word in words {
        let is_call =
            word == "(" && previous.bytes().all(is_in_word) && !KEYWORDS.contains(&previous);
        let is_attached = matches!(&**word, "," | ")" | ".") || matches!(previous, "(" | "." | "@");
        if !is_call && !is_attached {
            text.push(' ');
        }
        text += word;
        previous = word;
    }
    text
}

/// A digest that ignores numbers. It costs far less than a shape, and statements that share it have
/// the same shape.
pub fn likeness(statement: &str) -> u64 {
    let mut kept = Vec::with_capacity(statement.len().min(LONGEST_TEXT));
    let mut is_in_number = false;
    let mut previous = b' ';
    for byte in shortened(statement).bytes() {
        if !byte.is_ascii_digit() {
            kept.push(byte);
            is_in_number = false;
        } else if !is_in_word(previous) {
            kept.push(b'0');
            is_in_number = true;
        } else if !is_in_number {
            kept.push(byte);
        }
        previous = byte;
    }
    digest(kept)
}

/// Remembers shapes, since most statements differ from an earlier one only in their numbers.
#[derive(Default)]
pub struct Shapes(Mutex<HashMap<u64, Arc<str>>>);

impl Shapes {
    pub fn of(&self, statement: &str) -> Arc<str> {
        let key = likeness(statement);
        if let Some(known) = self.0.lock().expect("no holder panics").get(&key) {
            return known.clone();
        }
        let shape: Arc<str> = shape(statement).into();
        let mut known = self.0.lock().expect("no holder panics");
        if known.len() >= MOST_REMEMBERED_SHAPES {
            known.clear();
        }
        known.insert(key, shape.clone());
        shape
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, made_of, near};

    #[test]
    fn only_a_statement_that_scans_data_takes_a_slot() {
        for (statement, expected) in [
            ("SELECT * FROM t", Some(Work::Reads)),
            ("/* a */ -- b\n (select f\nfrom`t`)", Some(Work::Reads)),
            (
                "with x as (select 1 from t) select * from x",
                Some(Work::Reads),
            ),
            ("select * from (select 1 from t) x", Some(Work::Reads)),
            ("INSERT INTO a SELECT * FROM b", Some(Work::Writes)),
            ("create table a as select * from b", Some(Work::Writes)),
            ("update t set a = 1", Some(Work::Writes)),
            ("select 1", None),
            ("select @@version_comment, valid_from limit 1", None),
            ("select 1 from dual", None),
            ("select * from (select 1) x", None),
            ("SELECT * FROM `information_schema`.`tables`", None),
            ("select 1 from internal.information_schema.tables", None),
            ("select 1 from `internal`.shop.t", Some(Work::Reads)),
            ("insert into t values (1)", None),
            (
                r"insert into t values ('it\'s from Ann', 'a'' from b')",
                None,
            ),
            ("select 1 as `from x` /* from y */ -- from z", None),
            (r#"select '"', "\\", 2-1, `\` from t"#, Some(Work::Reads)),
            (&format!("select {}", "a, ".repeat(2000)), Some(Work::Reads)),
            (
                &format!("insert into t values {}", "(1), ".repeat(2000)),
                None,
            ),
            ("create view v as select * from t", None),
            ("explain select * from t", None),
            ("SHOW TABLES FROM d", None),
            ("", None),
        ] {
            assert_eq!(work(statement), expected, "{statement}");
        }
    }

    #[test]
    fn a_shape_has_no_literal_and_no_comment() {
        for (statement, expected) in [
            (
                "SELECT Count(*) FROM `d`.t1 /* key */ WHERE a IN (1, -2.5e3, 'it''s') AND b=\"x\";",
                "select count(*) from d.t1 where a in (?) and b = ?",
            ),
            (
                "select a - 1, x'ab', 0xff from t -- key",
                "select a - ? from t",
            ),
            (r"select 'a\'b', c from t", "select ?, c from t"),
            (
                "select a from t where b = 'cut sho",
                "select a from t where b = ...",
            ),
        ] {
            assert_eq!(shape(statement), expected);
        }
    }

    #[test]
    fn numbers_make_no_difference_to_a_likeness_unless_they_are_in_a_name() {
        let of = |table, number| likeness(&format!("select * from {table} where d = '{number}'"));
        assert_eq!(of("t1", "2027-01-02"), of("t1", "2026-12-31"));
        assert_ne!(of("t1", "1"), of("t2", "1"));
    }

    #[test]
    fn fuzz_statements() {
        let samples = ["/* a */ SELECT f(1), 'x' FROM `t` -- b\n WHERE c IN (1, -2)"];
        check(near(samples), |statement| {
            assert!(work(&statement).is_none() || statement.to_lowercase().contains("from"));
            assert!(!shape(&statement).contains("'x'") || statement.matches('`').count() > 0);
            assert_eq!(*Shapes::default().of(&statement), *shape(&statement));
        });
    }

    #[test]
    fn fuzz_no_text_in_a_string_shows_in_a_shape() {
        const PIECES: &[&str] = &[
            "secret", "''", r"\'", r"\\", "\"", "`", "--", "/*", "*/", "\n", "#",
        ];
        check(made_of(PIECES, 8), |text| {
            let statement = format!("select a from t where b = '{text}'");
            assert_eq!(shape(&statement), "select a from t where b = ?");
            assert_eq!(work(&format!("select '{text}' from t")), Some(Work::Reads));
            assert_eq!(work(&format!("select '{text} from t'")), None);
        });
    }
}
