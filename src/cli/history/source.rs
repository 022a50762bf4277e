//! Opens the history that the options name, reads it with a progress bar, and says what was read.

use std::{collections::BTreeMap, ops::Range, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use k8s_openapi::jiff::{
    Span, SpanRelativeTo, Timestamp, civil::DateTime, fmt::temporal::DateTimeParser, tz::TimeZone,
};
use serde::Serialize;

use super::format;
use crate::{
    cli::{finding, terminal},
    engine::{Engine, Target, audit_table::AuditReader},
    history::{self, Coverage, Format, HOUR, Instant, Intake, Sink, Skip, log::Logs},
    model::time_zone,
};

const DEFAULT_PERIOD: i64 = 7 * 24 * HOUR;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "The history")]
pub struct SourceArgs {
    /// Read these copies of fe.audit.log instead of the engine's audit table: files, which may be
    /// gzipped, folders, or - for standard input
    #[arg(long, value_name = "PATH", num_args = 1..)]
    pub audit_log: Vec<PathBuf>,
    /// The zone in which Doris wrote its times, and in which times are shown, such as Asia/Shanghai
    /// [default: UTC for log files, and otherwise the engine's]
    #[arg(long, value_name = "ZONE", value_parser = parse_zone)]
    time_zone: Option<TimeZone>,
    /// Stop reading the audit table after about this many rows, the newest first
    #[arg(
        long,
        value_name = "N",
        default_value_t = 1_000_000,
        conflicts_with = "audit_log"
    )]
    max_rows: usize,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "The history")]
pub struct Period {
    /// Take the queries from this long ago, such as 12h or 7d, or from this date and time [default:
    /// all of the log files, or 7d of the audit table]
    #[arg(long, value_name = "WHEN", value_parser = When::parse)]
    pub since: Option<When>,
    /// Take the queries before this, which is written like --since
    #[arg(long, value_name = "WHEN", value_parser = When::parse)]
    pub until: Option<When>,
}

#[derive(Clone, Copy)]
pub enum When {
    Exact(Timestamp),
    Local(DateTime),
}

impl When {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if let Ok(time) = text.parse() {
            return Ok(Self::Exact(time));
        }
        if let Ok(time) = text.parse() {
            return Ok(Self::Local(time));
        }
        let ago = || {
            let span: Span = text.parse().ok()?;
            let length = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
            Timestamp::now().checked_sub(length.abs()).ok()
        };
        ago()
            .map(Self::Exact)
            .ok_or("use a duration such as 12h or 7d, or a time such as 2030-01-31T18:00")
    }

    fn instant(self, zone: &TimeZone) -> Result<Instant> {
        let time = match self {
            Self::Exact(time) => time,
            Self::Local(time) => zone.to_timestamp(time)?,
        };
        Ok(time.as_millisecond().max(0))
    }
}

impl Period {
    fn range(&self, zone: &TimeZone, default_start: Instant) -> Result<Range<Instant>> {
        let start = self
            .since
            .map_or(Ok(default_start), |since| since.instant(zone))?;
        let end = self
            .until
            .map_or(Ok(Instant::MAX), |until| until.instant(zone))?;
        ensure!(
            start < end,
            "the period ends before it begins; give an earlier --since"
        );
        Ok(start..end)
    }
}

fn parse_zone(text: &str) -> Result<TimeZone, &'static str> {
    if let Ok(zone) = time_zone(text) {
        return Ok(zone);
    }
    let zone = DateTimeParser::new().parse_time_zone(text);
    zone.map_err(|_| "use a name such as Asia/Shanghai, or an offset such as +08:00")
}

pub struct Source {
    reader: Reader,
    zone: TimeZone,
    /// The user or the engine has named the zone.
    is_zone_known: bool,
    period: Range<Instant>,
}

enum Reader {
    Logs(Logs),
    Table {
        reader: AuditReader,
        most_rows: usize,
    },
}

impl SourceArgs {
    pub fn has_logs(&self) -> bool {
        !self.audit_log.is_empty()
    }

    pub fn open_logs(&self, period: &Period) -> Result<Source> {
        let zone = self.time_zone.clone().unwrap_or(TimeZone::UTC);
        let progress = progress_bar("{bytes} of {total_bytes}");
        Ok(Source {
            is_zone_known: self.time_zone.is_some(),
            period: period.range(&zone, 0)?,
            reader: Reader::Logs(Logs::open(&self.audit_log, zone.clone(), progress)?),
            zone,
        })
    }

    pub async fn open_table(
        &self,
        period: &Period,
        engine: &dyn Engine,
        target: &Target,
    ) -> Result<Source> {
        let table = engine.audit_table().context(
            "this engine has no audit table that Sluice can read; give the logs of Doris or \
             StarRocks with --audit-log",
        )?;
        let remedy = table.remedy;
        let reader = AuditReader::open(target, table).await.map_err(|problem| {
            anyhow!("cannot read the audit table: {problem}. {remedy}. Or use --audit-log")
        })?;
        let zone = match &self.time_zone {
            Some(zone) => zone.clone(),
            None => parse_zone(&reader.zone).map_err(|_| {
                anyhow!(
                    "the engine's time zone {:?} is not known; give --time-zone",
                    reader.zone
                )
            })?,
        };
        let most_rows = self.max_rows;
        Ok(Source {
            period: period.range(&zone, Timestamp::now().as_millisecond() - DEFAULT_PERIOD)?,
            is_zone_known: true,
            reader: Reader::Table { reader, most_rows },
            zone,
        })
    }
}

/// It shows only if standard error is a terminal.
fn progress_bar(figures: &str) -> ProgressBar {
    let template = format!("Reading the history {{wide_bar}} {figures}, {{eta}} left");
    let style = ProgressStyle::with_template(&template).expect("a valid template");
    ProgressBar::new(0)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}

impl Source {
    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// `None` for the audit table, whose engine can be asked what it is.
    pub fn log_format(&self) -> Option<Format> {
        match &self.reader {
            Reader::Logs(logs) => Some(logs.format),
            Reader::Table { .. } => None,
        }
    }

    pub async fn read(self, sinks: Vec<&dyn Sink>) -> Result<Reading> {
        let Self {
            reader,
            zone,
            is_zone_known,
            period,
        } = self;
        let intake = Intake::new(period, sinks);
        let mut if_empty = "the history has no query that could take a slot".to_owned();
        match reader {
            Reader::Logs(logs) => logs.read(&intake)?,
            Reader::Table {
                mut reader,
                most_rows,
            } => {
                let progress = progress_bar("{percent}%");
                let read = history::table::read(&mut reader, &zone, most_rows, &intake, &progress);
                read.await.context("cannot read the audit table")?;
                if_empty = format!(
                    "the audit table has no query in the period. {}",
                    reader.table.remedy
                );
            }
        }
        let mut coverage = intake.finish();
        if coverage.queries == 0 {
            coverage.warnings.push(if_empty);
        }
        Ok(Reading {
            coverage,
            zone,
            is_zone_known,
        })
    }
}

/// What came of reading a source.
pub struct Reading {
    pub coverage: Coverage,
    pub zone: TimeZone,
    is_zone_known: bool,
}

/// The keys with which the JSON of each command says what was read.
#[derive(Serialize)]
pub struct Extent {
    queries: u64,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    skipped: BTreeMap<Skip, u64>,
}

impl Reading {
    pub fn extent(&self) -> Extent {
        let time = |instant| Timestamp::from_millisecond(instant).ok();
        let span = self.coverage.span.as_ref();
        Extent {
            queries: self.coverage.queries,
            from: span.and_then(|span| time(span.start)),
            to: span.and_then(|span| time(span.end)),
            skipped: self.coverage.skipped.clone(),
        }
    }

    /// Whether the log has local times, which were read as UTC for want of a zone.
    pub fn is_zone_assumed(&self) -> bool {
        !self.is_zone_known && !self.coverage.format.is_some_and(Format::is_starrocks)
    }

    pub fn time(&self, instant: Instant) -> String {
        format::time(instant, &self.zone, "%F %T")
    }

    /// How many queries there are and when they ran, and then what was skipped.
    pub fn sentences(&self) -> Vec<String> {
        let mut read = format!("The history has {}", format::queries(self.coverage.queries));
        if let Some(span) = &self.coverage.span {
            let zone = format::zone_name(&self.zone);
            read += &format!(
                " from {} to {} ({zone})",
                self.time(span.start),
                self.time(span.end)
            );
        }
        let mut sentences = vec![read + "."];
        let skipped: Vec<String> = self
            .coverage
            .skipped
            .iter()
            .map(|(reason, count)| format!("{} {}", format::number(*count), reason.description()))
            .collect();
        if !skipped.is_empty() {
            sentences.push(format!("Skipped records: {}.", skipped.join(", ")));
        }
        sentences
    }

    /// This goes to standard error, so that it reaches the user whatever the output is.
    pub fn print(&self) -> std::io::Result<()> {
        terminal::print_to_stderr(&self.sentences())?;
        finding::print_warnings(self.coverage.warnings.clone())
    }
}
