//! Writes figures and tables of the history for people to read.

use indicatif::{HumanBytes, HumanCount};
use k8s_openapi::jiff::{Timestamp, tz::TimeZone};

use crate::{
    cli::{table::Table, terminal::escape},
    history::Instant,
};

/// Rows of text that a terminal and a report both show.
pub struct Grid {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Grid {
    pub fn new(header: &[&'static str]) -> Self {
        Self {
            header: header.into(),
            rows: Vec::new(),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let mut table = Table::new(&self.header);
        for row in &self.rows {
            table.push(
                row.iter()
                    .map(|cell| escape(abridged(cell, 120)).into())
                    .collect(),
            );
        }
        table.into_lines()
    }
}

pub fn abridged(text: &str, most_characters: usize) -> String {
    match text.char_indices().nth(most_characters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

pub fn number(number: u64) -> String {
    HumanCount(number).to_string()
}

pub fn queries(count: u64) -> String {
    format!(
        "{} {}",
        number(count),
        if count == 1 { "query" } else { "queries" }
    )
}

pub fn bytes(bytes: u64) -> String {
    if bytes == 0 {
        return "0".into();
    }
    HumanBytes(bytes).to_string()
}

pub fn duration(millis: u64) -> String {
    let seconds = millis / 1000;
    match millis {
        0 => "0".into(),
        1..1000 => format!("{millis}ms"),
        1000..60_000 => format!("{}.{}s", seconds, millis % 1000 / 100),
        60_000..3_600_000 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// `pattern` is that of `strftime`.
pub fn time(instant: Instant, zone: &TimeZone, pattern: &str) -> String {
    let time = Timestamp::from_millisecond(instant).unwrap_or_default();
    zone.to_datetime(time).strftime(pattern).to_string()
}

pub fn zone_name(zone: &TimeZone) -> String {
    match zone.iana_name() {
        Some(name) => name.into(),
        None => format!("UTC{}", zone.to_offset(Timestamp::now())),
    }
}
