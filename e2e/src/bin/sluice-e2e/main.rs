//! The demo, the benchmarks and the long runs with faults, each behind a Cargo alias.

mod agree;
mod chosen_doris;
mod commands;
mod demo;
mod failover;
mod faults;
mod history;
mod load;
mod mix;
mod pods;
mod pressure;
mod sampling;
mod scale;
mod setting;
mod soak;
mod surge;
mod targets;
mod tenants;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo")]
enum Command {
    /// Run the runbook in a sandbox, and leave it up to explore
    Demo(demo::Args),
    /// Measure the operator against its speed targets. Set SLUICE_E2E_ENGINE for a real frontend
    Targets(targets::Args),
    /// Measure urgent changes behind bulk work, a slow link, churn and a very large role. Set
    /// SLUICE_E2E_ENGINE for a real Doris frontend
    Pressure(pressure::Args),
    /// Measure how the operator's time and memory grow with the number of resources
    Scale(scale::Args),
    /// Time one team's edits among many tenants
    Tenants(tenants::Args),
    /// Time the pod webhook, and measure the operator among unrelated Secrets and pods
    Pods(pods::Args),
    /// Time a standby's take-over, and many clusters while one of them hangs
    Failover(failover::Args),
    /// Measure sampling and scraping on a large simulated cluster
    Sampling(sampling::Args),
    /// Time check, plan, import, explain and release
    Commands(commands::Args),
    /// Measure the commands that read past queries
    #[command(subcommand)]
    History(history::Benchmark),
    /// Run a dashboard beside a surge of big queries with no limits, static groups, a gate, and
    /// what `sluice recommend` proposes. It overloads the engine, so give it only a scratch Doris
    Surge(surge::Args),
    /// Compare what Sluice says with what an engine does, on generated cases. Set SLUICE_E2E_ENGINE
    /// for a real frontend
    Agree(agree::Args),
    /// Cause each fault at each write, on each simulated engine
    Faults(faults::Args),
    /// Give one operator random edits and faults for a long time, and watch it for leaks
    Soak(soak::Args),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Demo(args) => demo::run(&args),
        Command::Scale(args) => scale::run(&args),
        Command::Pressure(args) => pressure::run(&args),
        Command::Pods(args) => pods::run(&args),
        Command::Failover(args) => failover::run(&args),
        Command::Agree(args) => agree::run(&args),
        Command::Faults(args) => faults::run(&args),
        Command::Soak(args) => soak::run(&args),
        Command::Sampling(args) => sampling::run(&args),
        Command::Commands(args) => commands::run(&args),
        Command::History(benchmark) => history::run(&benchmark),
        Command::Surge(args) => surge::run(&args),
        Command::Tenants(args) => tenants::run(&args),
        Command::Targets(args) => targets::run(&args),
    }
}
