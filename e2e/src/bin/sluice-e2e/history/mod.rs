//! The benchmarks of the commands that read past queries.

mod advice;
mod calibration;
mod speed;

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use sluice_e2e::operator::binary;
use sluice_e2e::process::{Scratch, output};

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// Compare `usage --by user` with DuckDB on one log. It needs `duckdb` and GNU `time` on PATH
    Usage(speed::UsageArgs),
    /// Time `recommend` and `replay` on ten million queries. It needs GNU `time` on PATH
    Speed(speed::ReplayArgs),
    /// Judge `recommend` on history that it has not seen
    Advice(advice::Args),
    /// Compare `replay` with what the real Doris frontend of SLUICE_E2E_ENGINE does
    Calibration(calibration::Args),
}

pub fn run(benchmark: &Benchmark) -> Result<()> {
    match benchmark {
        Benchmark::Usage(args) => speed::usage(args),
        Benchmark::Speed(args) => speed::recommend_and_replay(args),
        Benchmark::Advice(args) => advice::run(args),
        Benchmark::Calibration(args) => calibration::run(args),
    }
}

/// The manifests that `recommend` prints.
fn recommend(log: &Path, protected: &str) -> Result<String> {
    let mut sluice = Command::new(binary());
    sluice.args(["recommend", "--protect", protected, "--audit-log"]);
    output(sluice.arg(log))
}

/// The JSON that `replay` prints.
fn replay(log: &Path, manifests: &[Value]) -> Result<Value> {
    let files = Scratch::new()?;
    let documents = manifests.iter().map(|it| format!("--- {it}\n"));
    let path = files.write("manifests.yaml", String::from_iter(documents))?;
    let mut sluice = Command::new(binary());
    sluice.args(["replay", "-o=json", "-f"]).arg(path);
    let answer = output(sluice.arg("--audit-log").arg(log))?;
    Ok(serde_json::from_str(&answer)?)
}

/// It is null if there is none of that name.
fn row<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let mut rows = rows.as_array().into_iter().flatten();
    rows.find(|row| row["name"] == name).unwrap_or(&Value::Null)
}

fn count(row: &Value, key: &str) -> u64 {
    row[key].as_u64().unwrap_or(0)
}
