//! Parses the text of `fe.audit.log`. A record is `DATE TIME [query] |Key=value|Key=value...`.
//!
//! The engines do not escape a `|` in a statement, so the fields before the statement are read from
//! the front, and those after it from the back. StarRocks does not escape a line break in a string
//! or a comment either, so one of its records can span lines.

use std::{ops::ControlFlow, sync::LazyLock};

use k8s_openapi::jiff::tz::TimeZone;
use memchr::{
    memchr, memchr_iter,
    memmem::{self, Finder},
};
use serde_json::{Map, Value};

use super::pairs;
use crate::history::{
    clock::Clock,
    fields::Fields,
    intake::Batch,
    record::{Format, Skip},
    statement,
};

/// A statement may quote this many lines that look like records, and still be read as one.
pub const MOST_QUOTED_RECORDS: usize = 8;

/// Doris puts this before each record that it writes to standard output.
const CONSOLE_MARK: &str = "AuditLogger ";
/// How a record begins, where `_` stands for any byte.
const TIME_PATTERN: &[u8] = b"2___-__-__ __:__:__";
/// The first key after the statement.
static STARROCKS_TAIL: LazyLock<Finder> = LazyLock::new(|| Finder::new("|Digest="));
static DORIS_TAIL: LazyLock<Finder> = LazyLock::new(|| Finder::new("|CpuTimeMS="));

/// Parses a block of a log, and hands its records to `deliver`. Returns their format, or `None` if
/// the block has none.
pub fn parse(block: &str, zone: &TimeZone, deliver: &mut dyn FnMut(Batch)) -> Option<Format> {
    let mut starts = record_starts(block);
    let mut parser = Parser {
        clock: Clock::new(zone),
        deliver,
        batch: Batch {
            records: Vec::with_capacity(starts.len()),
            skipped: Vec::new(),
        },
        format: None,
    };
    starts.push(block.len());
    parser.skip_lines(&block[..starts[0]]);
    let mut remaining = &starts[..];
    while remaining.len() > 1 {
        let mut pieces = 1;
        if !parser.add(&block[remaining[0]..remaining[1]]) {
            pieces = pieces_of_one_record(block, remaining);
            parser.salvage(&block[remaining[0]..remaining[pieces]]);
        }
        remaining = &remaining[pieces..];
    }
    (parser.deliver)(parser.batch);
    parser.format
}

pub fn begins_record(line: &[u8]) -> bool {
    let line = line.strip_prefix(CONSOLE_MARK.as_bytes()).unwrap_or(line);
    let Some((time, rest)) = line.split_at_checked(TIME_PATTERN.len()) else {
        return false;
    };
    let fits = |(byte, wanted): (&u8, &u8)| *wanted == b'_' || byte == wanted;
    let is_time = time.iter().zip(TIME_PATTERN).all(fits);
    // The longest fraction and offset are `.000+00:00`.
    is_time && rest.iter().take(12).any(|byte| *byte == b'[')
}

/// Whether this is a record of StarRocks's that ends before its statement does.
pub fn has_open_statement(text: &[u8]) -> bool {
    memmem::find(text, b"|ResourceGroup=").is_some() && STARROCKS_TAIL.find(text).is_none()
}

fn record_starts(block: &str) -> Vec<usize> {
    let bytes = block.as_bytes();
    let line_starts = [0]
        .into_iter()
        .chain(memchr_iter(b'\n', bytes).map(|at| at + 1));
    line_starts
        .filter(|start| begins_record(&bytes[*start..]))
        .collect()
}

/// How many of the pieces between `starts` make up the first record. That is one, unless its
/// statement has a string or a comment with lines that look like records.
///
/// A record that was cut inside a string looks the same at first. But what follows it is sound
/// records, whereas the piece in which a string ends is not sound by itself.
fn pieces_of_one_record(block: &str, starts: &[usize]) -> usize {
    if !has_open_statement(&block.as_bytes()[starts[0]..starts[1]]) {
        return 1;
    }
    let is_sound = |text: &str| {
        let mut fields = Fields::default();
        let rest = header(text).and_then(|(.., body)| split(body, &mut fields));
        rest.is_some_and(|rest| rest.trim_ascii().is_empty())
            && statement::is_closed(fields.statement)
    };
    // Only an open string or comment can hold a line break.
    let first = &block[starts[0]..starts[1]];
    if first
        .split_once("|Stmt=")
        .is_none_or(|(_, text)| statement::is_closed(text))
    {
        return 1;
    }
    for end in 2..starts.len().min(MOST_QUOTED_RECORDS + 2) {
        if !is_sound(&block[starts[end - 1]..starts[end]])
            && is_sound(&block[starts[0]..starts[end]])
        {
            return end;
        }
    }
    1
}

struct Parser<'a, 'b> {
    clock: Clock<'b>,
    deliver: &'b mut dyn FnMut(Batch),
    batch: Batch<'a>,
    format: Option<Format>,
}

impl<'a> Parser<'a, '_> {
    /// Returns false if the text is not a whole record.
    fn add(&mut self, text: &'a str) -> bool {
        let Some((written, channel, body)) = header(text) else {
            return false;
        };
        // A slow query is written to both. The other channels are for loads and logins.
        if !matches!(channel, "query" | "slow_query") {
            self.batch.skipped.push(Skip::TakesNoSlot);
            return true;
        }
        if body.starts_with('{') {
            self.add_json(written, body);
            return true;
        }
        let mut fields = Fields::default();
        fields.written = written;
        let Some(rest) = split(body, &mut fields) else {
            return false;
        };
        self.format = Some(fields.format());
        self.batch.push(fields.record(&mut self.clock));
        self.skip_lines(rest);
        true
    }

    /// A frontend that was killed in mid-line appends its next record to that line.
    fn salvage(&mut self, mut text: &'a str) {
        while !self.add(text) {
            self.batch.skipped.push(Skip::Cut);
            match next_record_in(text) {
                Some(next) => text = next,
                None => return,
            }
        }
    }

    /// StarRocks writes these with `audit_log_json_format`.
    fn add_json(&mut self, written: &str, body: &str) {
        let (line, rest) = first_line(body);
        self.skip_lines(rest);
        let Ok(object) = serde_json::from_str::<Map<String, Value>>(line) else {
            return self.batch.skipped.push(Skip::Cut);
        };
        let text = |(key, value)| match value {
            Value::String(text) => (key, text),
            other => (key, other.to_string()),
        };
        let pairs: Vec<(String, String)> = object.into_iter().map(text).collect();
        let mut fields = Fields::default();
        fields.written = written;
        fields.is_starrocks = true;
        for (key, value) in &pairs {
            match &**key {
                "Stmt" => fields.statement = value,
                key => fields.set(key.as_bytes(), value),
            }
        }
        self.format = Some(fields.format());
        let mut batch = Batch::default();
        batch.push(fields.record(&mut self.clock));
        (self.deliver)(batch);
    }

    fn skip_lines(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let lines = text.lines().filter(|line| !line.trim_ascii().is_empty());
        self.batch.skipped.extend(lines.map(|_| Skip::NotARecord));
    }
}

/// The time at which a record was written, its channel, and the rest.
fn header(text: &str) -> Option<(&str, &str, &str)> {
    let text = text.strip_prefix(CONSOLE_MARK).unwrap_or(text);
    let open = memchr(b'[', text.as_bytes())?;
    let (written, rest) = (&text[..open], &text[open + 1..]);
    if let Some(body) = rest.strip_prefix("query] ") {
        return Some((written, "query", body));
    }
    let (channel, body) = rest.split_once("] ")?;
    let is_name = channel
        .bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    is_name.then_some((written, channel, body))
}

/// The second record in a text that begins with one.
fn next_record_in(text: &str) -> Option<&str> {
    const TIMES: [&str; 3] = [
        "2027-01-02 13:41:19,775",
        "2027-01-02 13:41:19.775Z",
        "2027-01-02 13:41:19.775+08:00",
    ];
    let after_first = &text[memchr(b'[', text.as_bytes())? + 1..];
    let channel = memmem::find(after_first.as_bytes(), b" [query] ")?;
    let starts = TIMES
        .iter()
        .filter_map(|time| channel.checked_sub(time.len()));
    starts
        .filter_map(|start| after_first.get(start..))
        .find(|next| begins_record(next.as_bytes()))
}

fn first_line(text: &str) -> (&str, &str) {
    let (line, rest) = match memchr(b'\n', text.as_bytes()) {
        Some(end) => (&text[..end], &text[end + 1..]),
        None => (text, ""),
    };
    (line.strip_suffix('\r').unwrap_or(line), rest)
}

/// Sets the fields of the record that `body` begins with, and returns the lines after that record.
/// Returns `None` if it is cut short.
fn split<'a>(body: &'a str, fields: &mut Fields<'a>) -> Option<&'a str> {
    let (line, mut rest) = first_line(body);
    let start = read_fields(line, fields).break_value()??;
    fields.has_escaped_breaks = !fields.is_starrocks;
    let mut end = line.len();
    if !fields.has_doris_group() {
        let (record, tail) = if fields.is_starrocks {
            (body, &*STARROCKS_TAIL)
        } else {
            (line, &*DORIS_TAIL)
        };
        end = start + tail.find_iter(&record.as_bytes()[start..]).last()?;
        let last_line;
        (last_line, rest) = first_line(&body[end..]);
        if read_fields(last_line, fields).is_break() {
            return None;
        }
    }
    fields.statement = &body[start..end];
    Some(rest)
}

/// Sets fields from the front of `line`. It breaks with the statement's position when it meets
/// that, and with `None` if another record begins first.
fn read_fields<'a>(line: &'a str, fields: &mut Fields<'a>) -> ControlFlow<Option<usize>> {
    pairs::for_each(line.as_bytes(), |key, value| {
        let before = &line.as_bytes()[..value.start - key.len() - 1];
        if before.last_chunk() == Some(b"query] |") {
            return ControlFlow::Break(None);
        }
        if matches!(key, b"Stmt") && fields.is_statement_due() {
            return ControlFlow::Break(Some(value.start));
        }
        fields.set(key, &line[value]);
        ControlFlow::Continue(())
    })
}
