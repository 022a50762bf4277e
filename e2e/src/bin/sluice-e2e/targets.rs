//! Measures each speed target. Times are judged against a floor from the same run, so that machines
//! can be compared.

use std::num::{NonZeroU64, NonZeroUsize};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use sluice_e2e::engine::{Engine, real_frontend};
use sluice_e2e::namespace::{Namespace, manifest};
use sluice_e2e::operator::{Operator, binary};
use sluice_e2e::process::Process;
use sluice_e2e::sandbox::Sandbox;
use sluice_e2e::world::ACCOUNT;
use sluice_e2e::{group, routing};

use crate::load::{Load, PAUSE, TRIES, Worker, median_and_worst};
use crate::setting::{self, mebibytes};

#[derive(clap::Args)]
pub struct Args {
    /// How many AccountRoutings. The targets are for 1,000
    #[arg(long, default_value = "1000")]
    count: NonZeroUsize,
    /// How many runs to take the median of, each on a new control plane
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// Seconds to watch the operator at rest. It resyncs every 10 s, so a multiple of 10 is fair
    #[arg(long, default_value = "20")]
    rest: NonZeroU64,
}

/// The targets that are multiples of the floor.
struct Ratios {
    create: f64,
    delete: f64,
    single: f64,
}

const ON_SIMULATOR: Ratios = Ratios {
    create: 1.1,
    delete: 1.2,
    single: 1.3,
};

/// A real frontend takes a share of the cores, which the floor does not pay for.
const ON_REAL_FRONTEND: Ratios = Ratios {
    create: 1.25,
    delete: 1.25,
    single: 1.6,
};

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

    let Args {
        count,
        runs: number,
        rest,
    } = args;
    println!(
        "{}; {count} AccountRoutings; {rest} s at rest; median of {number}\n",
        setting::describe()
    );
    println!(
        "| Measure | Sluice | Floor | Result | Range | Target | Met |\n|---|---|---|---|---|---|---|"
    );
    for index in 0..runs[0].len() {
        let mut lines: Vec<&Line> = runs.iter().map(|run| &run[index]).collect();
        lines.sort_by(|a, b| a.score().total_cmp(&b.score()));
        let line @ Line {
            label,
            value,
            floor,
            target,
        } = lines[lines.len() / 2];
        let (floor, unit) = floor.map_or((String::new(), ""), |floor| (figure(floor), " x"));
        let range = [lines[0], lines[lines.len() - 1]]
            .map(|line| figure(line.score()))
            .join(" to ");
        let (value, result, met) = (
            figure(*value),
            figure(line.score()),
            if line.score() <= *target { "yes" } else { "no" },
        );
        println!(
            "| {label} | {value} | {floor} | {result}{unit} | {range} | {target}{unit} | {met} |"
        );
    }
    Ok(())
}

fn figure(value: f64) -> String {
    ((value * 100.0).round() / 100.0).to_string()
}

/// The seconds that it takes to create these, and the seconds of CPU that a process spends on it.
fn create(load: &Load, routings: &[Value], process: &Process) -> Result<[f64; 2]> {
    let cpu = process.cpu_time()?;
    let time = load.create(routings)?;
    Ok([time, process.cpu_time()? - cpu].map(|it| it.as_secs_f64()))
}

/// Adds the routings one at a time, with each load in turn. Gives each load's median in
/// milliseconds, and deletes the routings again.
fn add_singly(loads: [&Load; 2], routings: &[Value]) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for routing in routings.chunks(1) {
        for (load, times) in loads.iter().zip(&mut times) {
            sleep(PAUSE);
            times.push(load.create(routing)?);
        }
    }
    for load in loads {
        load.delete(routings)?;
    }
    Ok(times.map(|times| median_and_worst(times)[0]))
}

/// Each time is taken right after its floor, since the speed of a shared machine drifts.
fn measure(args: &Args) -> Result<Vec<Line>> {
    let count = args.count.get();
    let sandbox = Sandbox::start()?;
    let control_plane = &sandbox.control_plane;
    let engine = Engine::fresh()?;
    engine.add_administrator(ACCOUNT);
    let users: Vec<_> = (0..count + TRIES).map(|at| format!("user{at}")).collect();
    users.iter().for_each(|user| engine.add_user(user));
    let of = |user: &String| {
        manifest(
            routing(user),
            &format!("user: {user}, defaultGroupRef: {{name: adhoc}}"),
        )
    };
    let routings: Vec<_> = users.iter().map(of).collect();
    let (bulk, singles) = routings.split_at(count);

    let unwatched = Load::new(&Namespace::create(control_plane, "floor"), Worker::Floor);
    // A cold API server would flatter whatever is measured second.
    unwatched.create(bulk)?;
    unwatched.delete(bulk)?;

    let start = || {
        Operator::spawn(
            &sandbox.operator_kubeconfig,
            &["--watch-namespaces=measured"],
            "info",
        )
    };
    let operator = start()?;
    let namespace = setting::connected(&sandbox, &engine);
    let writes = || (namespace.api_writes().len() + engine.proxy.writes().len()) as f64;
    namespace.install(group("adhoc"), "maxConcurrency: 1");

    let load = Load::new(&namespace, Worker::Operator);
    // The audit log trails the status.
    sleep(Duration::from_secs(1));
    let setup_writes = namespace.api_writes().len();
    let [create_floor, api_server_cpu] = create(&unwatched, bulk, &control_plane.api_server)?;
    let [created, create_cpu] = create(&load, bulk, &operator)?;
    sleep(Duration::from_secs(1));
    let create_writes = namespace.api_writes().len() - setup_writes;

    let counters = || {
        anyhow::Ok([
            writes(),
            operator.cpu_time()?.as_secs_f64(),
            engine.proxy.count_besides_sampling() as f64,
        ])
    };
    let before = counters()?;
    sleep(Duration::from_secs(args.rest.get()));
    let after = counters()?;
    let rest: [f64; 3] = std::array::from_fn(|index| after[index] - before[index]);

    let [single_floor, single] = add_singly([&unwatched, &load], singles)?;
    sleep(Duration::from_secs(1));
    let delete_floor = unwatched.delete(bulk)?.as_secs_f64();
    let deleted = load.delete(bulk)?.as_secs_f64();

    load.create(bulk)?;
    sleep(Duration::from_secs(1));
    let (peak_memory, before_restart) = (operator.peak_memory()?, writes());
    ensure!(
        operator.terminate().success(),
        "the operator did not stop cleanly:\n{}",
        operator.log()
    );
    let operator = start()?;
    operator.wait_until_ready();
    operator.wait_for_resync("warehouse");
    let peak_memory = peak_memory.max(operator.peak_memory()?);

    let ratios = match real_frontend() {
        Some(_) => ON_REAL_FRONTEND,
        None => ON_SIMULATOR,
    };
    let [writes_at_rest, cpu_at_rest, statements_at_rest] = rest;
    let minutes_at_rest = args.rest.get() as f64 / 60.0;
    let relative = |label, value, floor, target| Line {
        label,
        value,
        floor: Some(floor),
        target,
    };
    let absolute = |label, value, target| Line {
        label,
        value,
        floor: None,
        target,
    };
    Ok(vec![
        relative(
            "Created, until all Ready (s)",
            created,
            create_floor,
            ratios.create,
        ),
        relative("Deleted (s)", deleted, delete_floor, ratios.delete),
        relative(
            "One more, until Ready (ms)",
            single,
            single_floor,
            ratios.single,
        ),
        absolute(
            "API writes per create, Events included",
            create_writes as f64 / count as f64,
            2.0,
        ),
        relative(
            "CPU for the creates, against the API server's (s)",
            create_cpu,
            api_server_cpu,
            0.1,
        ),
        absolute("Peak memory (MiB)", mebibytes(peak_memory), 32.0),
        absolute("At rest: writes but the Lease", writes_at_rest, 0.0),
        absolute(
            "At rest: CPU (s a minute)",
            cpu_at_rest / minutes_at_rest,
            0.25,
        ),
        absolute(
            "At rest: statements a minute, besides sampling",
            statements_at_rest / minutes_at_rest,
            100.0,
        ),
        absolute(
            "Restart: writes but the Lease",
            writes() - before_restart,
            0.0,
        ),
    ])
}
