//! Compares `replay` with a real Doris frontend. Each random load is sent twice, first with no
//! limits and then under random ones, and `replay` has to foretell the second run from the log of
//! the first.

use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use sluice_e2e::engine::{Engine, PASSWORD, real_frontend};
use sluice_e2e::namespace::manifest;
use sluice_e2e::operator::Operator;
use sluice_e2e::sandbox::Sandbox;
use sluice_e2e::sql::Session;
use sluice_e2e::wait::poll;
use sluice_e2e::world::ACCOUNT;
use sluice_e2e::{group, routing};

use super::{count, replay, row};
use crate::setting;

/// The frontend takes some seconds to log a query.
const LOG_PATIENCE: Duration = Duration::from_secs(60);
/// What is compared, as `replay` names it.
const KEYS: [&str; 2] = ["rejected", "timedOut"];

#[derive(clap::Args)]
pub struct Args {
    /// The frontend's fe.audit.log
    #[arg(long, value_name = "PATH")]
    audit_log: PathBuf,
    /// How many loads to send side by side
    #[arg(long, default_value_t = 3)]
    loads: u64,
    /// The length of each load
    #[arg(long, default_value_t = 90)]
    seconds: u64,
    /// The seed of the first load
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

struct Load {
    /// The user and the group of each run. Earlier runs in the same log have other names.
    free: String,
    limited: String,
    limits: String,
    /// When each query is sent, and for how many seconds it sleeps.
    queries: Vec<(Duration, u64)>,
}

/// What the clients of one run were told.
#[derive(Default)]
struct Errors {
    rejected: u64,
    timed_out: u64,
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(
        real_frontend().is_some(),
        "set SLUICE_E2E_ENGINE to the HOST:PORT of a real Doris frontend"
    );
    let seeds = args.seed..args.seed + args.loads;
    let loads = Vec::from_iter(seeds.map(|seed| Load::new(seed, args.seconds)));
    let (sandbox, engine) = (Sandbox::start()?, Engine::fresh()?);
    engine.add_administrator(ACCOUNT);
    let operator = Operator::spawn(&sandbox.operator_kubeconfig, &[], "info")?;
    operator.wait_until_ready();
    let namespace = setting::connected(&sandbox, &engine);
    let mut manifests = Vec::new();
    for load in &loads {
        for (name, limits) in [(&load.free, ""), (&load.limited, &*load.limits)] {
            let route = format!("user: {name}, defaultGroupRef: {{name: {name}}}");
            engine.add_user(name);
            namespace.install(group(name), limits);
            namespace.install(routing(name), &route);
            manifests.extend([
                manifest(group(name), &load.limits),
                manifest(routing(name), &route),
            ]);
        }
    }
    drop(operator);

    send_all(&loads, &engine.address, |load| &load.free)?;
    let seen = send_all(&loads, &engine.address, |load| &load.limited)?;
    let answer = poll(LOG_PATIENCE, || {
        let answer = replay(&args.audit_log, &manifests)?;
        for load in &loads {
            let logged = count(row(&answer["users"], &load.limited), "queries");
            ensure!(logged == load.queries.len() as u64, "the log lacks queries");
        }
        Ok(answer)
    })?;

    println!(
        "Each figure is what the clients saw, then the replay of the run without limits, and then \
         that of the run with them.\n\n| Queries | Limits | Rejected | Timed out |\n|---|---|---|---|"
    );
    let (mut seen_sums, mut foretold_sums) = ([0; 2], [0; 2]);
    for (load, seen) in loads.iter().zip(seen) {
        let [free, limited] = [&load.free, &load.limited].map(|it| row(&answer["users"], it));
        print!("| {} | {} |", load.queries.len(), load.limits);
        for (column, seen) in [seen.rejected, seen.timed_out].into_iter().enumerate() {
            let [foretold, retold] = [free, limited].map(|row| count(row, KEYS[column]));
            print!(" {seen}, {foretold}, {retold} |");
            seen_sums[column] += seen;
            foretold_sums[column] += foretold;
        }
        println!();
    }
    println!(
        "\nIn all, the clients saw {} rejections and {} time-outs, and the replay foretold {} and {}. \
         The target is within 10%.",
        seen_sums[0], seen_sums[1], foretold_sums[0], foretold_sums[1]
    );
    Ok(())
}

fn send_all(loads: &[Load], address: &str, user: fn(&Load) -> &String) -> Result<Vec<Errors>> {
    thread::scope(|scope| {
        let start = |load| scope.spawn(move || Load::send(load, address, user(load)));
        let runs = Vec::from_iter(loads.iter().map(start));
        let ended = runs.into_iter().map(|run| run.join());
        ended.map(|it| it.expect("a load panicked")).collect()
    })
}

impl Load {
    /// Bursts of queries that ask for up to twice the slots. A full queue takes about as long as
    /// its time-out to drain, so that there are both rejections and time-outs.
    fn new(seed: u64, seconds: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (slots, longest, largest_burst) =
            (random.u64(3..9), random.u64(2..6), random.u64(1..6));
        let places = random.u64(slots..=2 * slots);
        let served_per_second = slots as f64 / 1_f64.midpoint(longest as f64);
        let timeout = (0.7 + 0.3 * random.f64()) * places as f64 / served_per_second;
        let bursts_per_second =
            served_per_second * (1.4 + 0.6 * random.f64()) / 1_f64.midpoint(largest_burst as f64);

        let (mut queries, mut burst) = (Vec::new(), 0.0);
        while burst < seconds as f64 {
            for _ in 0..random.u64(1..=largest_burst) {
                let start = Duration::from_secs_f64(burst + 0.5 * random.f64());
                queries.push((start, random.u64(1..=longest)));
            }
            burst -= (1.0 - random.f64()).ln() / bursts_per_second;
        }
        queries.sort();
        let name = |run: &str| format!("{run}{seed}x{}", std::process::id());
        Self {
            free: name("free"),
            limited: name("limited"),
            limits: format!(
                "maxConcurrency: {slots}, maxQueueSize: {places}, queueTimeout: {:.0}ms",
                1000.0 * timeout
            ),
            queries,
        }
    }

    /// Each query is sent at its time, whatever has become of the earlier ones.
    fn send(&self, address: &str, user: &str) -> Result<Errors> {
        let (idle, errors) = (Mutex::new(Vec::new()), Mutex::new(Errors::default()));
        let query = |seconds: u64| {
            let session = idle.lock().unwrap().pop();
            let session = session.map_or_else(|| Session::connect(address, user, PASSWORD), Ok)?;
            let sql = format!("SELECT sleep({seconds}) FROM numbers('number'='1')");
            if let Err(error) = session.query(&sql) {
                let (message, mut errors) = (format!("{error:#}"), errors.lock().unwrap());
                if message.contains("queue is full") {
                    errors.rejected += 1;
                } else if message.contains("queue timeout") {
                    errors.timed_out += 1;
                } else {
                    return Err(error);
                }
            }
            idle.lock().unwrap().push(session);
            Ok(())
        };
        let began = Instant::now();
        thread::scope(|scope| {
            let mut clients = Vec::new();
            for (start, seconds) in &self.queries {
                thread::sleep(start.saturating_sub(began.elapsed()));
                clients.push(scope.spawn(|| query(*seconds)));
            }
            let mut ended = clients.into_iter().map(|client| client.join());
            ended.try_for_each(|it| it.expect("a client panicked"))
        })?;
        Ok(errors.into_inner()?)
    }
}
