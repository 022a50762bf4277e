//! Times the history commands on large logs.

use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use engine_sim::Engine;
use serde_json::Value;
use sluice_e2e::loads::{self, Account, DASHBOARD};
use sluice_e2e::operator::binary;
use sluice_e2e::process::{Scratch, output};

#[derive(clap::Args)]
pub struct UsageArgs {
    /// The engine in whose format the log is
    #[arg(long, value_enum, default_value_t)]
    engine: Engine,
    /// The size of the log
    #[arg(long, default_value_t = 1000)]
    megabytes: u64,
    /// How many runs to take the median of
    #[arg(long, default_value = "5")]
    runs: NonZeroUsize,
}

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// The engine in whose format the log is
    #[arg(long, value_enum, default_value_t)]
    engine: Engine,
    /// How many queries the log has. For Doris 4.x, each takes 1.4 kB of the disk
    #[arg(long, default_value_t = 10_000_000)]
    queries: usize,
}

/// What one run of a program took and printed.
struct Measured {
    seconds: f64,
    cpu_seconds: f64,
    mebibytes: f64,
    output: String,
}

const HEADER: &str = "| Program | Seconds | CPU seconds | Peak memory |\n|---|---|---|---|";

impl Measured {
    fn run(program: &Path, arguments: &[&str]) -> Result<Self> {
        let files = Scratch::new()?;
        let figures = files.path("time");
        let mut time = Command::new("time");
        time.args(["--format=%e %U %S %M", "--output"])
            .arg(&figures);
        let output = output(time.arg(program).args(arguments))?;
        let figures = fs::read_to_string(figures)?;
        let figures: Vec<f64> = figures
            .split_whitespace()
            .map(str::parse)
            .collect::<Result<_, _>>()?;
        let [seconds, user, system, kibibytes] = figures[..] else {
            anyhow::bail!("`time` is not GNU's");
        };
        Ok(Self {
            seconds,
            cpu_seconds: user + system,
            mebibytes: kibibytes / 1024.0,
            output,
        })
    }

    fn median(mut runs: Vec<Self>) -> Self {
        let mebibytes = runs.iter().map(|run| run.mebibytes).fold(0.0, f64::max);
        runs.sort_by(|a, b| a.cpu_seconds.total_cmp(&b.cpu_seconds));
        let cpu_seconds = runs[runs.len() / 2].cpu_seconds;
        runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Self {
            cpu_seconds,
            mebibytes,
            ..runs.swap_remove(runs.len() / 2)
        }
    }

    fn print(&self, name: &str) {
        let Self {
            seconds,
            cpu_seconds,
            mebibytes,
            ..
        } = self;
        println!("| {name} | {seconds:.2} | {cpu_seconds:.2} | {mebibytes:.0} MiB |");
    }
}

/// Fifty warehouses in one, which makes 400 users and about a million queries a day.
fn large_warehouse() -> Vec<Account> {
    let mut accounts = loads::warehouse();
    for copy in 1..50 {
        for account in loads::warehouse() {
            let user = format!("{}_{copy}", account.user);
            accounts.push(Account { user, ..account });
        }
    }
    accounts
}

pub fn usage(args: &UsageArgs) -> Result<()> {
    let files = Scratch::new()?;
    let path = files.path("fe.audit.log");
    let accounts = large_warehouse();
    // DuckDB cannot read a record that spans lines, so the log has none.
    let queries = loads::queries(&accounts, 0..i64::MAX, 3, 1).map(|mut query| {
        query.statement = query.statement.replace('\n', " ");
        query
    });
    loads::write_log(&path, args.engine, queries, args.megabytes * 1_000_000)?;
    let log = path.to_str().context("the path of the log is not UTF-8")?;

    let queries = duckdb_queries(log, args.engine);
    let mut runs = [const { Vec::new() }; 3];
    for _ in 0..args.runs.get() {
        runs[0].push(Measured::run(
            binary(),
            &["usage", "--by=user", "-o=json", "--audit-log", log],
        )?);
        for (runs, sql) in runs[1..].iter_mut().zip(&queries) {
            runs.push(Measured::run(Path::new("duckdb"), &["-json", "-c", sql])?);
        }
    }
    let [ours, same, least] = runs.map(Measured::median);
    let usage: Value = serde_json::from_str(&ours.output)?;
    for theirs in [&same, &least] {
        let rows = serde_json::from_str(&theirs.output)?;
        ensure!(
            sums(&usage["rows"]) == sums(&rows),
            "Sluice and DuckDB disagree on the sums"
        );
    }

    let version = output(Command::new("duckdb").arg("--version"))?;
    println!(
        "{} MB with {} queries; DuckDB {}; median of {}. The sums agree.\n\n{HEADER}",
        args.megabytes,
        usage["queries"],
        version.split_whitespace().next().unwrap_or_default(),
        args.runs
    );
    ours.print("`sluice usage --by user`");
    same.print("DuckDB, the same sums");
    least.print("DuckDB, six plain sums");
    println!();
    for (name, theirs) in [("the same sums", same), ("six plain sums", least)] {
        println!(
            "For {name}, DuckDB takes {:.1} times as long, and {:.1} times the CPU.",
            theirs.seconds / ours.seconds,
            theirs.cpu_seconds / ours.cpu_seconds
        );
    }
    println!("The target is twice as long for the same sums, with Sluice within 128 MiB.");
    Ok(())
}

/// What the replay has to try on each statement, besides the recommended manifests.
const RULE: &str = r"---
apiVersion: sluice.dev/v1alpha1
kind: SqlBlockRule
metadata: {name: sorts}
spec: {clusterRef: {name: warehouse}, global: true, sql: '(?i)from\s+web\.events\b.*order\s+by'}
";

pub fn recommend_and_replay(args: &ReplayArgs) -> Result<()> {
    let files = Scratch::new()?;
    let path = files.path("fe.audit.log");
    let accounts = large_warehouse();
    let queries = loads::queries(&accounts, 0..i64::MAX, 3, 1).take(args.queries);
    loads::write_log(&path, args.engine, queries, u64::MAX)?;
    let log = path.to_str().context("the path of the log is not UTF-8")?;

    let arguments = ["recommend", "--protect", DASHBOARD, "--audit-log", log];
    let recommended = Measured::run(binary(), &arguments)?;
    let manifests = files.write("manifests.yaml", recommended.output.clone() + RULE)?;
    let manifests = manifests.to_string_lossy();
    let arguments = ["replay", "-o=json", "-f", &manifests, "--audit-log", log];
    let replayed = Measured::run(binary(), &arguments)?;

    let answer: Value = serde_json::from_str(&replayed.output)?;
    println!(
        "{} MB with {} queries of {} users, of which {} are blocked.\n\n{HEADER}",
        path.metadata()?.len() / 1_000_000,
        answer["queries"],
        accounts.len(),
        answer["total"]["blocked"]
    );
    recommended.print("`sluice recommend`");
    replayed.print("`sluice replay`");
    println!("\nThe target is a minute for each, with ten million queries.");
    Ok(())
}

/// DuckDB is told the position of each field, which is its fastest way to read the log.
///
/// The first query makes the columns of `usage`, and counts a repeated record once. It leaves out
/// only the peak of concurrency. The second just adds up six columns of every line.
fn duckdb_queries(log: &str, engine: Engine) -> [String; 2] {
    let record = engine_sim::PastQuery::default().log_record(engine);
    let keys: Vec<&str> = record
        .split('|')
        .map(|field| field.split('=').next().unwrap_or(""))
        .collect();
    let field = |names: &[&str]| match keys.iter().position(|key| names.contains(key)) {
        Some(position) => format!("substr(c{position}, {})", keys[position].len() + 2),
        None => "''".into(),
    };
    let number = |names: &[&str]| field(names) + "::BIGINT";
    let columns: Vec<String> = (0..keys.len())
        .map(|at| format!("c{at}: 'VARCHAR'"))
        .collect();
    let lines = format!(
        "read_csv('{log}', delim = '|', quote = '', escape = '', header = false, \
         auto_detect = false, columns = {{{}}})",
        columns.join(", ")
    );
    let figures = format!(
        "{} AS name, {} AS millis, {} AS cpu, {} AS memory, {} AS bytes, {} AS scanned",
        field(&["User"]),
        number(&["Time(ms)", "Time"]),
        number(&["CpuTimeMS", "CpuCostNs"]),
        number(&["PeakMemoryBytes", "peakMemoryBytes", "MemCostBytes"]),
        number(&["ScanBytes"]),
        number(&["ScanRows"]),
    );
    let sums = "name, count(*) AS queries, sum(millis) / 1000 AS seconds, sum(cpu) AS cpuTime, \
                max(memory) AS peakMemoryBytes, sum(bytes)::BIGINT AS scanBytes, \
                sum(scanned)::BIGINT AS scanRows";
    let same = format!(
        "SELECT {sums}, approx_quantile(millis, [0.5, 0.95]), count_if(wait >= 100), sum(wait), \
         count_if(contains(error, 'queue is full')), count_if(contains(error, 'queue timeout')) \
         FROM (SELECT DISTINCT {} AS id, {figures}, {} AS error, \
         try_cast(regexp_extract({}, '[0-9]+') AS BIGINT) AS wait FROM {lines}) GROUP BY name",
        field(&["QueryId"]),
        field(&["ErrorMessage"]),
        field(&["ScheduleTimesMs", "PendingTimeMs"]),
    );
    [
        same,
        format!("SELECT {sums} FROM (SELECT {figures} FROM {lines}) GROUP BY name"),
    ]
}

fn sums(rows: &Value) -> Vec<String> {
    let figures = [
        "queries",
        "seconds",
        "peakMemoryBytes",
        "scanBytes",
        "scanRows",
    ];
    let line = |row: &Value| {
        format!(
            "{} {:.3?}",
            row["name"],
            figures.map(|key| row[key].as_f64())
        )
    };
    let mut lines: Vec<String> = rows.as_array().into_iter().flatten().map(line).collect();
    lines.sort();
    lines
}
