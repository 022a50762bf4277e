//! `sluice usage`: who ran what, when, and at what cost.

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::{
    Output,
    format::{self, Grid, bytes, duration, number},
    report::ReportArgs,
    source::{Extent, Period, Reading, Source, SourceArgs},
};
use crate::{
    cli::{connection::ConnectionArgs, terminal},
    engine,
    history::{
        Sink,
        usage::{Breakdown, Meter, Row, Subject, Usage},
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// What each row stands for. Add the hour to one of the others with a comma, as in user,hour
    #[arg(long, value_enum, value_delimiter = ',', default_value = "user")]
    by: Vec<By>,
    /// Show only the N rows with the most time [default: 20 in text, and all by hour or in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// How to print the rows
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    User,
    Group,
    /// Statements that differ only in their literals share a row
    Statement,
    Hour,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    extent: Extent,
    rows: &'a [Row],
    total: &'a Row,
    notes: &'a [String],
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let subject = args.subject()?;
    let is_hourly = args.by.contains(&By::Hour);
    let source = args.open().await?;
    let hours = is_hourly.then(|| source.zone().clone());
    let meter = Meter::new(Breakdown { subject, hours }, args.report.literals);
    let report = args.report.begin()?;
    let mut sinks: Vec<&dyn Sink> = vec![&meter];
    sinks.extend(report.as_ref().map(|report| report as &dyn Sink));
    let reading = source.read(sinks).await?;
    reading.print()?;

    let mut usage = meter.finish();
    let mut notes = reading.coverage.caveats();
    if usage.regrouped > 0 {
        notes.push(format!(
            "The history has no group for {}. Such a query is counted in the only group that its \
             user ran in.",
            format::queries(usage.regrouped)
        ));
    }
    let is_short_by_default = args.output == Output::Text && !is_hourly;
    if let Some(top) = args.top.or(is_short_by_default.then_some(20))
        && top < usage.rows.len()
    {
        notes.push(format!(
            "These are the top {top} of {} rows; see --top.",
            usage.rows.len()
        ));
        usage.rows.sort_by_key(|row| std::cmp::Reverse(row.millis));
        usage.rows.truncate(top);
    }
    if subject.is_none() {
        for row in &mut usage.rows {
            row.name = hour(row, &reading).into();
        }
    }

    if let Some(report) = report {
        report.write("Usage", &reading, Vec::new(), &reading.coverage.caveats())?;
    }
    if args.output == Output::Json {
        let answer = Answer {
            extent: reading.extent(),
            rows: &usage.rows,
            total: &usage.total,
            notes: &notes,
        };
        terminal::print_data(&(serde_json::to_string_pretty(&answer)? + "\n"))?;
    } else {
        terminal::print(&grid(&usage, subject, is_hourly, &reading).lines())?;
        terminal::print_to_stderr(&notes)?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn subject(&self) -> Result<Option<Subject>> {
        let subjects: Vec<By> = self
            .by
            .iter()
            .copied()
            .filter(|by| *by != By::Hour)
            .collect();
        Ok(match subjects[..] {
            [] => None,
            [By::User] => Some(Subject::User),
            [By::Group] => Some(Subject::Group),
            [By::Statement] => Some(Subject::Statement),
            _ => bail!("--by takes one of user, group and statement, to which you can add hour"),
        })
    }

    async fn open(&self) -> Result<Source> {
        if self.source.has_logs() {
            return self.source.open_logs(&self.period);
        }
        let client = self.connection.client().await.context(super::NO_CLUSTER)?;
        let cluster = self.connection.engine_cluster(&client).await?;
        let target = self.connection.target(&client, &cluster).await?;
        let engine = engine::connect(&target).await?;
        self.source
            .open_table(&self.period, &*engine, &target)
            .await
    }
}

fn hour(row: &Row, reading: &Reading) -> String {
    let start = row.hour.unwrap_or_default().as_millisecond();
    format::time(start, &reading.zone, "%F %H:%M")
}

pub const FIGURES: [&str; 11] = [
    "QUERIES",
    "TIME",
    "MEDIAN",
    "P95",
    "CPU",
    "MEMORY",
    "SCANNED",
    "AT ONCE",
    "WAITED",
    "REJECTED",
    "TIMED OUT",
];

pub fn figures(row: &Row, reading: &Reading) -> Vec<String> {
    let waited = if reading.coverage.has_waits() {
        number(row.tally.waited)
    } else {
        "?".into()
    };
    vec![
        number(row.tally.queries),
        duration(row.millis),
        duration(row.median_millis),
        duration(row.p95_millis),
        duration(row.cpu_millis),
        bytes(row.peak_memory_bytes),
        bytes(row.scan_bytes),
        number(row.peak_concurrency.into()),
        waited,
        number(row.tally.rejected),
        number(row.tally.timed_out),
    ]
}

fn grid(usage: &Usage, subject: Option<Subject>, is_hourly: bool, reading: &Reading) -> Grid {
    let mut grid = Grid::new(&FIGURES);
    // A statement is long, so it comes last.
    match subject {
        Some(Subject::User) => grid.header.insert(0, "USER"),
        Some(Subject::Group) => grid.header.insert(0, "GROUP"),
        Some(Subject::Statement) => grid.header.push("STATEMENT"),
        None => {}
    }
    if is_hourly {
        grid.header.insert(0, "HOUR");
    }
    for row in &usage.rows {
        let mut cells = figures(row, reading);
        let name = row.example.as_deref().unwrap_or(&row.name).to_owned();
        match subject {
            Some(Subject::Statement) => cells.push(name),
            Some(_) => cells.insert(0, name),
            None => {}
        }
        if is_hourly {
            cells.insert(0, hour(row, reading));
        }
        grid.rows.push(cells);
    }
    grid
}
