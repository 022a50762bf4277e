//! `sluice explain`: what would happen to a user's query, given the engine's current state.

mod queues;

use std::{net::Ipv4Addr, process::ExitCode};

use serde::Serialize;

use self::queues::Prediction;
use super::{
    arguments::Format,
    connection::ConnectionArgs,
    terminal::{self, BOLD, escape, paint},
};
use crate::{
    engine,
    model::{Detail, Explanation, Fate, Host, QueryFacts, Question, User},
};

#[derive(clap::Args)]
pub struct Args {
    /// The user who sends the query
    #[arg(long, value_name = "NAME")]
    user: User,
    /// The host part of the user's identity [default: the user's only host, or else %]
    #[arg(long, value_name = "HOST")]
    host: Option<Host>,
    /// A statement to test against the block rules and to read hints from. It is never sent to the
    /// engine
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    sql: Option<String>,
    /// StarRocks: a role that is active in the session [default: all of the user's roles]
    #[arg(long = "role", value_name = "NAME")]
    roles: Vec<String>,
    /// StarRocks: a database that the query reads
    #[arg(long = "database", value_name = "NAME")]
    databases: Vec<String>,
    /// StarRocks: the client's address, as the frontend sees it
    #[arg(long, value_name = "IPV4")]
    source_ip: Option<Ipv4Addr>,
    /// StarRocks: the plan's CPU cost, from EXPLAIN VERBOSE
    #[arg(long, value_name = "COST")]
    cpu_cost: Option<f64>,
    /// StarRocks: the plan's memory cost, from EXPLAIN VERBOSE
    #[arg(long, value_name = "COST")]
    memory_cost: Option<f64>,
    /// How to print the answer
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    explanation: Explanation,
    /// What would happen right now at each queue that the query may meet.
    now: Vec<Prediction>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.connection.client().await?;
    let cluster = args.connection.engine_cluster(&client).await?;
    let source = args.connection.source(&client, &cluster).await?;
    let engine = source.engine(Some(&args.user)).await?;
    let snapshot = engine::read_everything(&*engine).await?;
    let logins: Vec<_> = snapshot.accounts.logins_of(&args.user).collect();
    let defaults = engine.defaults(&logins).await?;
    let facts = QueryFacts {
        roles: if args.roles.is_empty() {
            None
        } else {
            Some(args.roles)
        },
        source: args.source_ip,
        databases: args.databases,
        cpu_cost: args.cpu_cost,
        memory_cost: args.memory_cost,
    };
    let question = Question {
        user: args.user,
        host: args.host,
        sql: args.sql,
        facts,
        defaults,
    };
    let explanation = snapshot.dialect.analyzer().explain(&question, &snapshot)?;
    let mut now = match &explanation.settled {
        Some((fate, why)) => vec![Prediction::new(*fate, why.clone())],
        None => {
            let sample = source.sampler(Detail::Counts).await?.sample().await;
            queues::predict(&explanation, &sample)
        }
    };
    let is_rejected_first = matches!(explanation.settled, Some((Fate::Rejected, _)));
    if !is_rejected_first && !explanation.doubts.is_empty() {
        let doubts = explanation.doubts.join("; ");
        for prediction in &mut now {
            *prediction =
                Prediction::unknown(format!("{doubts}; otherwise {}", describe(prediction)));
        }
    }
    let answer = Answer { explanation, now };
    match args.output {
        Format::Text => terminal::print(&text(&answer))?,
        Format::Json => terminal::print_data(&(serde_json::to_string_pretty(&answer)? + "\n"))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn text(Answer { explanation, now }: &Answer) -> Vec<String> {
    let mut group = vec![format!("{}: {}", explanation.group, explanation.why)];
    for candidate in &explanation.candidates {
        group.push(format!(
            "{:>8}  {} ({}): {}",
            candidate.score, candidate.group, candidate.conditions, candidate.verdict
        ));
    }
    let may_use = if explanation.usable { "yes" } else { "no" };
    let now: Vec<_> = now.iter().map(describe).collect();
    [
        section("Account", std::slice::from_ref(&explanation.account)),
        section("Group", &group),
        section(
            "May use it",
            &[format!("{may_use}: {}", explanation.access)],
        ),
        section("Block rules", &explanation.rules),
        section("Policies", &explanation.policies),
        section("Time-outs", &explanation.timeouts),
        section("Now", &now),
        section("Ways round", &explanation.escapes),
    ]
    .concat()
}

fn describe(Prediction { fate, why }: &Prediction) -> String {
    match fate {
        Some(Fate::Runs) => format!("it would run: {why}"),
        Some(Fate::Waits) => format!("it would wait: {why}"),
        Some(Fate::Rejected) => format!("it would be rejected: {why}"),
        None => format!("unknown: {why}"),
    }
}

/// One line for each item, with the heading beside the first.
fn section(heading: &str, items: &[String]) -> Vec<String> {
    let line =
        |heading: &str, item: &str| paint(BOLD, format_args!("{heading:13}")) + &escape(item);
    let Some((first, others)) = items.split_first() else {
        return vec![line(heading, "none")];
    };
    let mut lines = vec![line(heading, first)];
    lines.extend(others.iter().map(|item| line("", item)));
    lines
}
