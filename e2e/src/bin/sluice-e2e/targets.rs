//! Measures each speed target. Times are judged against a floor from the same run, so that machines can be compared.

use std::num::NonZeroUsize;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use sluice_e2e::engine::{Engine, PASSWORD, real_frontend};
use sluice_e2e::namespace::Namespace;
use sluice_e2e::operator::{Operator, binary};
use sluice_e2e::process::Process;
use sluice_e2e::sandbox::Sandbox;
use sluice_e2e::world::{ACCOUNT, CREDENTIALS, connection};
use sluice_e2e::{WAREHOUSE, group};

use crate::load::{Load, Worker, user};

/// How many routings are added one at a time.
const SINGLES: usize = 20;
const MEBIBYTE: f64 = 1024.0 * 1024.0;

#[derive(clap::Args)]
pub struct Args {
    /// How many AccountRoutings. The targets are for 1,000
    #[arg(long, default_value = "1000")]
    count: NonZeroUsize,
    /// How many runs to take the median of, each on a new control plane
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// Seconds to watch the operator at rest. The targets are for 60
    #[arg(long, default_value_t = 60)]
    rest: u64,
}

struct Line {
    label: &'static str,
    value: f64,
    /// If there is one, the target is a multiple of it.
    floor: Option<f64>,
    target: f64,
}

impl Line {
    fn score(&self) -> f64 {
        self.value / self.floor.unwrap_or(1.0)
    }
}

pub fn run(args: &Args) -> Result<()> {
    binary();
    let mut runs = Vec::new();
    for number in 1..=args.runs.get() {
        eprintln!("Run {number} of {}", args.runs);
        runs.push(measure(args)?);
    }

    let engine = real_frontend().map_or("the simulator".into(), |address| format!("the frontend at {address}"));
    let build = if cfg!(debug_assertions) { "debug" } else { "release" };
    let Args { count, runs: number, rest } = args;
    println!("{count} AccountRoutings on {engine}; {build} build; {rest} s at rest; median of {number}\n");
    println!("| Measure | Sluice | Floor | Result | Range | Target | Met |\n|---|---|---|---|---|---|---|");
    for index in 0..runs[0].len() {
        let mut lines: Vec<&Line> = runs.iter().map(|run| &run[index]).collect();
        lines.sort_by(|a, b| a.score().total_cmp(&b.score()));
        let line @ Line { label, value, floor, target } = lines[lines.len() / 2];
        let (floor, unit) = floor.map_or((String::new(), ""), |floor| (figure(floor), " x"));
        let range = [lines[0], lines[lines.len() - 1]].map(|line| figure(line.score())).join(" to ");
        let (value, result, met) =
            (figure(*value), figure(line.score()), if line.score() <= *target { "yes" } else { "no" });
        println!("| {label} | {value} | {floor} | {result}{unit} | {range} | {target}{unit} | {met} |");
    }
    Ok(())
}

fn figure(value: f64) -> String {
    ((value * 100.0).round() / 100.0).to_string()
}

/// The times of one life of the routings, and the CPU that a process spent on their creation.
struct Timings {
    create: f64,
    create_cpu: f64,
    single: f64,
    delete: f64,
}

/// Runs `meanwhile` with exactly `count` routings Ready.
fn life(load: &Load, count: usize, process: &Process, meanwhile: impl FnOnce() -> Result<()>) -> Result<Timings> {
    let cpu = process.cpu_time()?;
    let create = load.create(0..count)?.as_secs_f64();
    let create_cpu = (process.cpu_time()? - cpu).as_secs_f64();
    meanwhile()?;

    let mut singles = Vec::new();
    for index in count..count + SINGLES {
        sleep(Duration::from_millis(100));
        singles.push(load.create(index..index + 1)?);
    }
    singles.sort();
    load.delete(count..count + SINGLES)?;
    sleep(Duration::from_secs(1));
    let delete = load.delete(0..count)?.as_secs_f64();
    Ok(Timings { create, create_cpu, single: singles[SINGLES / 2].as_secs_f64() * 1000.0, delete })
}

fn measure(args: &Args) -> Result<Vec<Line>> {
    let count = args.count.get();
    let sandbox = Sandbox::start()?;
    let control_plane = &sandbox.control_plane;
    let engine = Engine::fresh()?;
    engine.add_administrator(ACCOUNT);
    (0..count + SINGLES).for_each(|index| engine.add_user(&user(index)));

    let unwatched = Load::new(&Namespace::create(control_plane, "floor"), Worker::Floor);
    // A cold API server would flatter whatever is measured second.
    unwatched.create(0..count)?;
    unwatched.delete(0..count)?;
    let floor = life(&unwatched, count, &control_plane.api_server, || Ok(()))?;

    let namespace = Namespace::create(control_plane, "measured");
    let start = || Operator::spawn(&sandbox.operator_kubeconfig, &["--watch-namespaces=measured"], "info");
    let writes = || (namespace.api_writes().len() + engine.proxy.writes().len()) as f64;
    let operator = start()?;
    namespace.set_secret(CREDENTIALS, &[("username", ACCOUNT), ("password", PASSWORD)]);
    namespace.install(WAREHOUSE, &connection(&engine));
    namespace.install(group("adhoc"), "maxConcurrency: 1");

    let load = Load::new(&namespace, Worker::Operator);
    let setup_writes = namespace.api_writes().len();
    let (mut create_writes, mut rest) = (0, [0.0; 3]);
    let sluice = life(&load, count, &operator, || {
        sleep(Duration::from_secs(1));
        create_writes = namespace.api_writes().len() - setup_writes;
        let counters =
            || anyhow::Ok([writes(), operator.cpu_time()?.as_secs_f64(), engine.proxy.count_besides_sampling() as f64]);
        let before = counters()?;
        sleep(Duration::from_secs(args.rest));
        let after = counters()?;
        rest = std::array::from_fn(|index| after[index] - before[index]);
        Ok(())
    })?;

    load.create(0..count)?;
    sleep(Duration::from_secs(1));
    let (peak_memory, before_restart) = (operator.peak_memory()?, writes());
    ensure!(operator.terminate().success(), "the operator did not stop cleanly:\n{}", operator.log());
    let operator = start()?;
    engine.wait_for_resync();
    let peak_memory = peak_memory.max(operator.peak_memory()?) as f64;

    let relative = |label, value, floor, target| Line { label, value, floor: Some(floor), target };
    let absolute = |label, value, target| Line { label, value, floor: None, target };
    Ok(vec![
        relative("Created, until all Ready (s)", sluice.create, floor.create, 1.25),
        relative("Deleted (s)", sluice.delete, floor.delete, 1.25),
        relative("One more, until Ready (ms)", sluice.single, floor.single, 1.6),
        absolute("API writes per create, Events included", create_writes as f64 / count as f64, 2.2),
        relative("CPU for the creates, against the API server's (s)", sluice.create_cpu, floor.create_cpu, 0.1),
        absolute("Peak memory (MiB)", peak_memory / MEBIBYTE, 20.0),
        absolute("At rest: writes but the Lease", rest[0], 0.0),
        absolute("At rest: CPU (s)", rest[1], 0.25),
        absolute("At rest: statements besides sampling", rest[2], 100.0),
        absolute("Restart: writes but the Lease", writes() - before_restart, 0.0),
        absolute("Binary (MiB)", binary().metadata()?.len() as f64 / MEBIBYTE, 20.0),
    ])
}
