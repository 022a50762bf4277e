//! `cargo demo` and `cargo targets`.

mod demo;
mod load;
mod targets;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo")]
enum Command {
    /// Run the runbook in a sandbox, and leave it up to explore
    Demo(demo::Args),
    /// Measure the operator against its speed targets. Set SLUICE_E2E_ENGINE for a real frontend
    Targets(targets::Args),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Demo(args) => demo::run(&args),
        Command::Targets(args) => targets::run(&args),
    }
}
