//! The table `__internal_schema.audit_log`. To stay small, it keeps the SELECTs that failed, and
//! only the latest one that succeeded. It also has the past queries that a test has added.

use jiff::Timestamp;

use super::release::SINCE_2_1;
use super::{Context, rules, variables};
use crate::cluster::format_time;
use crate::past;
use crate::reply::{Cell, Error, Reply, Result, Rows};
use crate::table::Scan;

pub const NAME: (&str, &str) = ("__internal_schema", "audit_log");

#[derive(Default)]
pub struct AuditLog {
    /// The rows that have not been loaded into the table yet. A real frontend loses these when it
    /// stops, which is not modelled.
    waiting: Vec<Row>,
    loaded: Vec<Row>,
    loaded_at: Timestamp,
}

struct Row {
    /// When the query began, in the global time zone.
    time: String,
    user: String,
    error: Option<String>,
}

impl Row {
    fn succeeded(&self) -> bool {
        self.error.is_none()
    }

    fn cell(&self, column: &str) -> Cell {
        match column {
            "time" => Some(self.time.clone()),
            "user" => Some(self.user.clone()),
            "state" if self.succeeded() => Some("EOF".into()),
            "state" => Some("ERR".into()),
            "error_message" => Some(self.error.clone().unwrap_or_default()),
            _ => None,
        }
    }
}

/// Logs a query that has ended, and loads the waiting rows if the batch interval has passed. The
/// very first row is loaded at once.
pub fn note(cx: &mut Context, outcome: &Result<Reply>) -> Result<()> {
    let is_on =
        SINCE_2_1.contains(&cx.engine) && variables::global(cx, "enable_audit_plugin") == "true";
    let mut skipped = cx.config("skip_audit_user_list").split(',');
    if !is_on || skipped.any(|user| user.trim() == cx.session.user) {
        return Ok(());
    }
    let error = match outcome {
        Err(Error::Pending | Error::WellFormed) => return Ok(()),
        Err(Error::Sent { message, .. }) => Some(message.clone()),
        Ok(_) => None,
    };
    let now = Timestamp::now();
    let offset = variables::offset(variables::global(cx, "time_zone"))?;
    let interval = variables::global(cx, "audit_plugin_max_batch_interval_sec")
        .parse()
        .unwrap_or_default();
    let row = Row {
        time: format_time(now - cx.session.statement_started.elapsed() + offset),
        user: cx.session.user.clone(),
        error,
    };
    let log = &mut cx.doris.audit;
    if row.succeeded() {
        log.waiting.retain(|earlier| !earlier.succeeded());
    }
    log.waiting.push(row);
    if now.duration_since(log.loaded_at).as_secs() >= interval {
        if log.waiting.iter().any(Row::succeeded) {
            log.loaded.retain(|earlier| !earlier.succeeded());
        }
        log.loaded.append(&mut log.waiting);
        log.loaded_at = now;
    }
    Ok(())
}

/// Reads the log. Scan rules apply, because it is an ordinary table with two buckets for each day.
pub fn scan(cx: &mut Context) -> Result<Rows> {
    if !SINCE_2_1.contains(&cx.engine) {
        refuse!("Unknown table '{}'", NAME.1);
    }
    let rows = cx.doris.audit.loaded.len();
    rules::check_scan(
        cx,
        &Scan {
            partitions: 1,
            tablets: 2,
            rows,
        },
    )?;
    let offset = variables::offset(variables::global(cx, "time_zone"))?;
    let mut table = past::table(&cx.cluster.past_queries, cx.engine, offset);
    for row in &cx.doris.audit.loaded {
        let cells = table.columns.iter().map(|column| row.cell(column));
        table.rows.push(cells.collect());
    }
    Ok(table)
}
