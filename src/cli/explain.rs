//! `sluice explain`: what would happen to a user's query, by the engine as it is now.

use std::process::ExitCode;

use serde::Serialize;

use super::{
    reach::Reach,
    terminal::{self, BOLD, paint, plain},
};
use crate::{
    engine::{self, Extent},
    model::{Detail, Explanation, Fate, Host, Load, Question, Sample, User},
};

#[derive(clap::Args)]
pub struct Args {
    /// The user who sends the query
    #[arg(long, value_name = "NAME")]
    user: User,
    /// The host part of the user's identity [default: the only one, or else %]
    #[arg(long, value_name = "HOST")]
    host: Option<Host>,
    /// The statement, for the rules and hints that go by its text. It is never sent
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    sql: Option<String>,
    /// How to print the answer
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    reach: Reach,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    explanation: Explanation,
    /// One for each queue that the query may meet.
    now: Vec<Prospect>,
}

#[derive(Serialize)]
struct Prospect {
    /// `None` if it cannot be told.
    fate: Option<Fate>,
    why: String,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (_, target) = args.reach.find().await?;
    let mut engine = engine::connect(&target).await?;
    let snapshot = engine.read(&Extent::Everything).await?;
    let question = Question { user: args.user, host: args.host, sql: args.sql, defaults: engine.defaults().await? };
    let explanation = snapshot.dialect.explain(&question, &snapshot)?;
    let now = match &explanation.settled {
        Some((fate, why)) => vec![Prospect { fate: Some(*fate), why: why.clone() }],
        None => prospects(&explanation, &engine.sampler(&target, Detail::Counts).sample().await),
    };
    let answer = Answer { explanation, now };
    match args.output {
        Format::Text => terminal::print(&text(&answer))?,
        Format::Json => terminal::print_data(&(serde_json::to_string_pretty(&answer)? + "\n"))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn prospects(explanation: &Explanation, sample: &Sample) -> Vec<Prospect> {
    let mut prospects = Vec::new();
    let copies = sample.groups.iter().filter(|it| it.slot.as_ref().is_some_and(|it| explanation.copies.contains(it)));
    for copy in copies {
        let place = Some(format!(" in compute group {}", copy.compute_group)).filter(|_| explanation.copies.len() > 1);
        let place = place.unwrap_or_default();
        prospects
            .extend(copy.frontends.iter().map(|(frontend, load)| prospect(load, &format!("{place} on {frontend}"))));
        prospects.extend(copy.frontends.is_empty().then(|| prospect(&copy.load, &place)));
    }
    let shared = sample.shared_queue.iter().map(|load| prospect(load, " in the queue that all groups share"));
    prospects.extend(shared.filter(|prospect| prospect.fate != Some(Fate::Runs)));
    if prospects.is_empty() || sample.partial {
        let gaps = Some(sample.gaps.join("; ")).filter(|gaps| !gaps.is_empty());
        prospects.push(Prospect { fate: None, why: gaps.unwrap_or_else(|| "the engine shows no such queue".into()) });
    }
    prospects
}

fn prospect(load: &Load, place: &str) -> Prospect {
    let (fate, why) = match *load {
        Load { running: None, .. } => (None, "the engine gives no count".into()),
        Load { slots: None, .. } => (Some(Fate::Runs), "slots are unlimited".into()),
        Load { running: Some(running), slots: Some(slots), .. } if running < slots => {
            (Some(Fate::Runs), format!("{running} of {slots} slots are taken"))
        }
        Load { queue_capacity: Some(0), slots: Some(slots), .. } => {
            (Some(Fate::Rejected), format!("{slots} of {slots} slots are taken and there is no queue"))
        }
        Load { waiting, queue_capacity, slots: Some(slots), .. } => {
            let (waiting, places) = (waiting.unwrap_or(0), queue_capacity.map(|it| format!(" of {it}")));
            let fate =
                if queue_capacity.is_some_and(|places| waiting >= places) { Fate::Rejected } else { Fate::Waits };
            let places = places.unwrap_or_default();
            (Some(fate), format!("{slots} of {slots} slots and {waiting}{places} places in the queue are taken"))
        }
    };
    Prospect { fate, why: why + place }
}

fn text(Answer { explanation, now }: &Answer) -> Vec<String> {
    let now = now.iter().map(|Prospect { fate, why }| match fate {
        Some(Fate::Runs) => format!("it would run: {why}"),
        Some(Fate::Waits) => format!("it would wait: {why}"),
        Some(Fate::Rejected) => format!("it would be rejected: {why}"),
        None => format!("unknown: {why}"),
    });
    let sections = [
        ("Account", vec![explanation.account.clone()]),
        ("Group", vec![format!("{}: {}", explanation.group, explanation.why)]),
        ("May use it", vec![format!("{}: {}", if explanation.usable { "yes" } else { "no" }, explanation.access)]),
        ("Block rules", explanation.rules.clone()),
        ("Policies", explanation.policies.clone()),
        ("Time-outs", explanation.timeouts.clone()),
        ("Now", now.collect()),
        ("Ways round", explanation.escapes.clone()),
    ];
    let mut lines = Vec::new();
    for (mut heading, items) in sections {
        for item in if items.is_empty() { vec!["none".into()] } else { items } {
            lines.push(paint(BOLD, format_args!("{:13}", std::mem::take(&mut heading))) + &plain(item));
        }
    }
    lines
}
