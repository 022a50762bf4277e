//! `sluice kill`: ends the queries of a user or a group, or single ones, on all frontends.

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use anyhow::{bail, ensure};

use crate::{
    cli::{
        connection::ConnectionArgs,
        finding::print_warnings,
        queries::{self, Filter, sample_with_queries},
        terminal::{self, ask_to_continue},
    },
    engine::{self, Engine, Sampler, Target},
    model::{Detail, QueryState, RunningQuery, list},
};

/// A frontend can miss a kill that arrives just as the query leaves the queue, and a query takes a
/// moment to end.
const TRIES: usize = 15;
const PAUSE: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whose").args(["user", "group", "ids"]).multiple(true).required(true))]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// The id of a query, as `sluice top` shows it. You can repeat this
    #[arg(long = "query", alias = "id", value_name = "ID")]
    ids: Vec<String>,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// Only show the queries
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
}

fn count_queries(number: usize) -> String {
    match number {
        1 => "1 query".into(),
        _ => format!("{number} queries"),
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.connection.client().await?;
    let cluster = args.connection.engine_cluster(&client).await?;
    let target = args.connection.target(&client, &cluster).await?;
    let engine = engine::connect(&target).await?;
    let mut sampler = engine.sampler(&target, Detail::Queries);

    let chosen = choose(&args, &*engine, &mut *sampler).await?;
    if chosen.is_empty() {
        terminal::print(&["No query matches".into()])?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut lines = vec![format!("This ends {}:", count_queries(chosen.len()))];
    lines.extend(queries::table(&chosen).into_lines());
    terminal::print(&lines)?;
    if args.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    if !args.yes {
        ask_to_continue()?;
    }
    end(&chosen, &*engine, &target, &mut *sampler).await?;
    terminal::print(&[format!("Ended {}", count_queries(chosen.len()))])?;
    Ok(ExitCode::SUCCESS)
}

fn name_of(engine: &dyn Engine) -> String {
    engine.facts().engine.unwrap_or_default()
}

/// The waiting queries come first, or they would start as the running ones end.
async fn choose(
    args: &Args,
    engine: &dyn Engine,
    sampler: &mut dyn Sampler,
) -> anyhow::Result<Vec<RunningQuery>> {
    let mut sample = sample_with_queries(sampler, &name_of(engine)).await?;
    args.filter.check(&sample)?;
    args.filter.apply(&mut sample);
    let mut chosen = sample.queries.unwrap_or_default();
    for id in &args.ids {
        ensure!(
            chosen.iter().any(|query| query.id == *id),
            "no query has the id {id}, so nothing was ended; it may be over already"
        );
    }
    if !args.ids.is_empty() {
        chosen.retain(|query| args.ids.contains(&query.id));
    }
    chosen.sort_by_key(|query| query.state != QueryState::Waiting);
    print_warnings(sample.gaps.lines())?;
    Ok(chosen)
}

/// Ends only the queries that were shown, and reads the engine back to see that they are gone.
async fn end(
    chosen: &[RunningQuery],
    engine: &dyn Engine,
    target: &Target,
    sampler: &mut dyn Sampler,
) -> anyhow::Result<()> {
    let mut left: Vec<&str> = chosen.iter().map(|query| &*query.id).collect();
    let mut refusal = None;
    for _ in 0..TRIES {
        refusal = engine.kill(target, &left).await?;
        tokio::time::sleep(PAUSE).await;
        let sample = sample_with_queries(sampler, &name_of(engine)).await?;
        let queries = sample.queries.iter().flatten();
        let present: BTreeSet<&str> = queries.map(|query| &*query.id).collect();
        left.retain(|id| present.contains(id));
        if left.is_empty() {
            return Ok(());
        }
    }
    let still_there = format!("these queries are still there: {}", list(left));
    match refusal {
        Some(refusal) => bail!("{still_there}; {refusal}"),
        None => bail!("{still_there}; the engine has accepted the kill, so they may yet end"),
    }
}
