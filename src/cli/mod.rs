//! The `sluice` command.

mod crds;
mod inject;
pub mod reach;
mod run;
mod top;
mod tunnel;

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
    /// Run the operator
    Run(run::Args),
    /// Show how full each group's slots and queue are
    Top(top::Args),
    /// Print the CustomResourceDefinitions
    Crds(crds::Args),
    /// Print manifests with their BE container set up to enforce CPU limits
    Inject(inject::Args),
}

/// One thread is enough, since the work is waiting, and it keeps CPU and memory low.
#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(args) => run::run(args).await,
        Command::Top(args) => top::run(args).await,
        Command::Crds(args) => crds::run(args),
        Command::Inject(args) => inject::run(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
