//! `cargo agree` compares what Sluice says with what an engine does, on generated cases.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use engine_sim::Engine;
use sluice_e2e::agreement::{self, Case};
use sluice_e2e::engine::real_frontend;
use sluice_e2e::{WAREHOUSE, World};

#[derive(clap::Args)]
pub struct Args {
    /// The dialect to simulate. A real frontend's is detected
    #[arg(long, default_value = "doris-4")]
    engine: Engine,
    /// The seed of the first case. Each further case has the next number
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many cases to try
    #[arg(long, default_value_t = 20)]
    cases: u64,
    /// Print the cases, and try none
    #[arg(long)]
    list: bool,
    /// Print each case with its statuses, and not only those that disagree
    #[arg(long)]
    verbose: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let engine = match real_frontend() {
        Some(_) => detect()?,
        None => args.engine,
    };
    let seeds = (args.seed..).take(usize::try_from(args.cases)?);
    if args.list {
        seeds.for_each(|seed| println!("{}", Case::generate(engine, seed)));
        return Ok(());
    }
    let mut totals = BTreeMap::<_, usize>::new();
    let mut failed = Vec::new();
    for seed in seeds {
        let report = agreement::run(engine, seed);
        if !report.disagreements.is_empty() {
            failed.push(seed);
        }
        if args.verbose || !report.disagreements.is_empty() {
            println!("{report}");
        } else {
            println!("Seed {seed} agrees");
        }
        for (count, number) in report.counts {
            *totals.entry(count).or_default() += number;
        }
    }
    println!("\n| In {} cases | |\n|---|--:|", args.cases);
    for (count, number) in totals {
        println!("| {count} | {number} |");
    }
    ensure!(
        failed.is_empty(),
        "the seeds {failed:?} disagree; repeat one with --cases 1 --seed N"
    );
    Ok(())
}

/// The dialect that the operator finds on the real frontend.
fn detect() -> Result<Engine> {
    let cluster = World::start().ready(WAREHOUSE);
    let name = cluster["status"]["engine"].as_str();
    let name = name.context("the EngineCluster shows no dialect")?;
    Engine::from_str(name, false).map_err(|_| anyhow!("there are no cases for {name}"))
}
