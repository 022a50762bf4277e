//! Reads the engine's audit table, from the newest queries back.
//!
//! The engine serves dashboards meanwhile, so the reading is bounded and gentle. Each statement
//! covers a short slice of time and gives a limited number of rows, and after each the engine is
//! left alone for as long as that statement took.

use std::time::Instant;

use anyhow::Result;
use indicatif::ProgressBar;
use k8s_openapi::jiff::{SignedDuration, Timestamp, tz::TimeZone};

use super::{
    clock::Clock,
    fields::Fields,
    intake::{Batch, Intake},
    statement::LONGEST_TEXT,
};
use crate::engine::{
    audit_table::{AuditReader, STATEMENT},
    connection::Table,
};

const PAGE: usize = 10_000;
/// In seconds. The longest reaches two daily partitions at most.
const FIRST_SLICE: i64 = 600;
const LONGEST_SLICE: i64 = 6 * 3600;

/// Stops after the page with which it has read `most_rows`.
pub async fn read(
    reader: &mut AuditReader,
    zone: &TimeZone,
    most_rows: usize,
    intake: &Intake<'_>,
    progress: &ProgressBar,
) -> Result<()> {
    let period = intake.period();
    let local = |seconds| anyhow::Ok(zone.to_datetime(Timestamp::from_second(seconds)?));
    let first = local(period.start / 1000)?;
    let mut end = local(Timestamp::now().as_second().min(period.end / 1000) + 1)?;
    progress.set_length(end.duration_since(first).as_secs().max(0) as u64);

    let (mut slice, mut rows_read) = (FIRST_SLICE, 0);
    while end > first {
        if rows_read >= most_rows {
            intake.warn(format!(
                "stopped after {rows_read} rows, so what started before {} is left out; raise \
                 --max-rows, or read the log files with --audit-log",
                end.strftime("%F %T")
            ));
            break;
        }
        let start = first.max(end.saturating_sub(SignedDuration::from_secs(slice)));
        let asked = Instant::now();
        let page = reader.page([start, end], PAGE, LONGEST_TEXT).await?;
        tokio::time::sleep(asked.elapsed()).await;

        let rows = page.records().count();
        if rows == PAGE && slice > 1 {
            slice = (slice / 4).max(1);
            continue;
        }
        if rows == PAGE {
            let second = start.strftime("%F %T");
            intake.warn(format!("only {PAGE} of the rows of {second} were read"));
        }
        intake.take(records(&page, &reader.columns, zone));
        rows_read += rows;
        progress.inc(slice as u64);
        end = start;
        if rows < PAGE / 3 {
            slice = LONGEST_SLICE.min(slice * 2);
        }
    }
    progress.finish_and_clear();
    Ok(())
}

fn records<'a>(page: &'a Table, columns: &[(&str, &str)], zone: &TimeZone) -> Batch<'a> {
    let mut batch = Batch::default();
    let mut clock = Clock::new(zone);
    for cell in page.records() {
        let mut fields = Fields::default();
        for (column, key) in columns {
            let value = cell(column).unwrap_or_default();
            match *key {
                STATEMENT => fields.statement = value,
                key => fields.set(key.as_bytes(), value),
            }
        }
        // Doris 2.1 spells a line break as `\n` in the table too.
        fields.has_escaped_breaks = !fields.is_starrocks && !fields.statement.contains('\n');
        batch.push(fields.record(&mut clock));
    }
    batch
}
