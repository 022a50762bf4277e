//! The commands that read audit logs.

mod extremes;
mod recommend;
mod replay;
mod report;
mod usage;

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU64, Ordering},
};

use engine_sim::{Engine, PastQuery};
use serde_json::Value;

use crate::{SLUICE, folder, manifests, sluice};

/// Monday, 4 January 2027, at midnight in UTC.
const MIDNIGHT: i64 = 1_799_020_800_000;
const HOUR: f64 = 3600.0;

/// A query that starts so many seconds after [`MIDNIGHT`], and runs for so many seconds.
fn query(user: &str, start: f64, seconds: f64) -> PastQuery {
    static IDS: AtomicU64 = AtomicU64::new(1);
    PastQuery {
        id: IDS.fetch_add(1, Ordering::Relaxed),
        start: MIDNIGHT + (start * 1000.0) as i64,
        user: user.into(),
        run_millis: (seconds * 1000.0) as u32,
        ..PastQuery::default()
    }
}

fn saying(statement: &str, query: PastQuery) -> PastQuery {
    PastQuery {
        statement: statement.into(),
        ..query
    }
}

fn log(engine: Engine, queries: &[PastQuery]) -> String {
    queries
        .iter()
        .map(|query| query.log_record(engine))
        .collect()
}

/// Writes a file in a new folder, and returns its path.
fn file(contents: impl AsRef<[u8]>) -> String {
    static FILES: AtomicU64 = AtomicU64::new(0);
    let name = format!("history-{}", FILES.fetch_add(1, Ordering::Relaxed));
    let path = folder(&name).join("file");
    std::fs::write(&path, contents).unwrap();
    path.display().to_string()
}

/// The standard output of a command that succeeds.
#[track_caller]
fn output(arguments: &[&str]) -> String {
    let output = Command::new(SLUICE).args(arguments).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn json(arguments: &[&str]) -> Value {
    serde_json::from_str(&output(&[arguments, &["-o", "json"]].concat())).unwrap()
}

/// Some keys of each row of a list, with spaces between them.
fn columns(rows: &Value, keys: &[&str]) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    let line = |row: &Value| Vec::from_iter(keys.iter().map(|key| text(&row[key]))).join(" ");
    rows.as_array().unwrap().iter().map(line).collect()
}

/// The manifests of the tenant `growth`, and those by which it gives Ann one slot and a rule.
fn tenant_of_ann() -> (String, String) {
    let cluster = "clusterRef: {name: c, namespace: default}";
    let guests = manifests(&[
        format!("WorkloadGroup etl: {cluster}, maxConcurrency: 1"),
        format!("SqlBlockRule secrets: {cluster}, sql: select.secret"),
        format!(
            "AccountRouting ann: {cluster}, user: ann, defaultGroupRef: {{name: etl}}, \
             blockRuleRefs: [{{name: secrets}}]"
        ),
    ]);
    (
        manifests(&["EngineTenant growth: namespaces: [growth], users: [ann]"]),
        guests.replace("metadata: {", "metadata: {namespace: growth, "),
    )
}

/// The log of a real frontend with stand-in backends. The two of Doris 4.x have the same load, first
/// with no limits and then under 3 slots, 4 places and a time-out of 3.5 s.
fn recorded(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/history/logs");
    format!("{folder}/{name}.log.gz")
}
