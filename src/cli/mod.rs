//! The `sluice` command.

mod acceptance;
mod arguments;
mod check;
mod connection;
mod crds;
mod doctor;
mod engine_source;
mod explain;
mod finding;
mod history;
mod import;
mod incident;
mod inject;
mod listing;
mod live;
mod manifests;
mod plan;
mod queries;
mod release;
mod run;
mod table;
mod terminal;
mod top;
mod tunnel;
mod validation;
mod view_client;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::kubernetes_error::describe;

/// Manage the workload groups, policies, block rules and account routing of Apache Doris, SelectDB,
/// StarRocks and Kylin as Kubernetes resources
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
    /// Check manifests for errors, without a cluster or an engine
    Check(check::Args),
    /// Show the statements that applying manifests would send to the engine. Exits with 2 if there
    /// are any
    Plan(plan::Args),
    /// Print the engine's current settings as resources that adopt them
    Import(import::Args),
    /// Explain what would happen to a user's query
    Explain(explain::Args),
    /// List what escapes protection in the engine, each with its remedy
    Doctor(doctor::Args),
    /// Show who ran which queries, when, and at what cost
    Usage(history::usage::Args),
    /// Show what manifests would have done to past queries
    Replay(history::replay::Args),
    /// Print the groups, limits, routings and policies that fit past queries
    Recommend(history::recommend::Args),
    /// End the queries of a user or a group, or single ones
    Kill(incident::kill::Args),
    /// Run a user's queries in another group for a while
    Throttle(incident::throttle::Args),
    /// Refuse a user's queries, or one statement, for a while
    Block(incident::block::Args),
    /// List the throttles and blocks
    Incidents(incident::list::Args),
    /// End a throttle or a block before it expires
    Lift(incident::lift::Args),
    /// Remove Sluice's finalizers after the operator is uninstalled, leaving the engine as it is
    Release(release::Args),
    /// Print the CustomResourceDefinitions
    Crds(crds::Args),
    /// Print manifests with their BE container set up to enforce CPU limits
    Inject(inject::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "sluice", &mut script);
    terminal::print_data(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}

/// The async code mostly waits, so one thread is enough, and it keeps CPU and memory use low.
#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    let cli = match Cli::try_parse_from(arguments::for_clap()) {
        Ok(cli) => cli,
        // Clap would exit with 2 for a mistake, but `plan` uses 2 to say that it has statements.
        Err(message) => {
            let is_help_or_version = !message.use_stderr();
            if message.print().is_ok() && is_help_or_version {
                return ExitCode::SUCCESS;
            }
            return ExitCode::FAILURE;
        }
    };
    let outcome = match cli.command {
        Command::Run(args) => run::run(args).await,
        Command::Top(args) => top::run(args).await,
        Command::Check(args) => check::run(args),
        Command::Plan(args) => plan::run(args).await,
        Command::Import(args) => import::run(args).await,
        Command::Explain(args) => explain::run(args).await,
        Command::Doctor(args) => doctor::run(args).await,
        Command::Usage(args) => history::usage::run(args).await,
        Command::Replay(args) => history::replay::run(args).await,
        Command::Recommend(args) => history::recommend::run(args).await,
        Command::Kill(args) => incident::kill::run(args).await,
        Command::Throttle(args) => incident::throttle::run(args).await,
        Command::Block(args) => incident::block::run(args).await,
        Command::Incidents(args) => incident::list::run(args).await,
        Command::Lift(args) => incident::lift::run(args).await,
        Command::Release(args) => release::run(args).await,
        Command::Completions { shell } => completions(shell),
        Command::Crds(args) => crds::run(args),
        Command::Inject(args) => inject::run(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {}", describe(&*error));
        ExitCode::FAILURE
    })
}
