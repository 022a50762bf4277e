//! The `sluice` command.

mod crds;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Keeps an OLAP engine's workload groups, policies, block rules and account routing equal to Kubernetes resources
#[derive(Parser)]
#[command(name = "sluice", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the CustomResourceDefinitions
    Crds(crds::Args),
}

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Crds(args) => crds::run(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
