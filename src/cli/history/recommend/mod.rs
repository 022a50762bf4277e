//! `sluice recommend`: prints the manifests that fit the history, with the evidence in comments.

mod documents;
mod evidence;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use k8s_openapi::jiff::tz::TimeZone;
use maud::html;

use self::{documents::Documents, evidence::Evidence};
use super::{
    comparison::View,
    format::{self, duration},
    report::ReportArgs,
    scenario::ScenarioArgs,
    source::Reading,
};
use crate::{
    cli::{arguments::duration_within, manifests::Files, terminal},
    history::{
        HOUR, Sink,
        recommend::{Class, Goals, Recommendation, recommend},
        replay::{Replay, replay},
    },
    model::{User, list},
};

/// A shorter history, or one with fewer queries, is unlikely to hold the peaks.
const ENOUGH_TIME: i64 = 23 * HOUR;
const ENOUGH_QUERIES: u64 = 1000;

#[derive(clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false).help("Start from the resources in these files, folders, or - for standard input")))]
pub struct Args {
    /// Give this account a group of its own kind, in which it meets the wait target and is never
    /// cancelled. Repeat it for several
    #[arg(long, value_name = "USER", value_delimiter = ',')]
    protect: Vec<User>,
    /// The longest that a query of a protected or interactive account should wait for a slot
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_wait)]
    wait_target: u32,
    #[command(flatten)]
    files: Option<Files>,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    scenario: ScenarioArgs,
}

fn parse_wait(text: &str) -> Result<u32, String> {
    Ok(duration_within(text, "0s", "1h")?.as_millis() as u32)
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let (objects, mut scenario, source) = args.scenario.open(args.files.as_ref()).await?;
    scenario.forget_temporary_changes();
    let report = args.report.begin()?;
    let sink = report.as_ref().map(|report| report as &dyn Sink);
    let (history, mut reading) = scenario.read(source, sink, args.report.literals).await?;
    let goals = Goals {
        protected: args.protect.iter().cloned().collect(),
        wait_millis: args.wait_target,
        // A schedule cannot name a fixed offset, and its hours in UTC never shift against one.
        zone: reading
            .zone
            .iana_name()
            .map_or(TimeZone::UTC, |_| reading.zone.clone()),
    };
    let advice = recommend(&history, &scenario.resources, &scenario.baseline, &goals);
    for account in advice
        .accounts
        .iter()
        .filter(|it| goals.protected.contains(&*it.name))
    {
        ensure!(
            account.user.is_some(),
            "the engine has no user {}, so it cannot be protected",
            account.name
        );
    }

    let mut documents = Documents::new(&objects);
    documents.follow(&advice, &goals, &scenario.baseline.engine);
    let mut scenario = scenario.with(&documents.objects()?);
    scenario.forget_temporary_changes();
    let mut replay = replay(&history, &scenario.resources, &scenario.baseline);
    replay.notes.extend(reading.coverage.caveats());

    let engine = scenario.baseline.engine.dialect.name();
    let mut warnings = warnings(&advice, &replay, &goals, &reading);
    warnings.extend(super::replay::problems(&replay, engine));
    reading.coverage.warnings.extend(warnings);
    let evidence = Evidence {
        advice: &advice,
        replay: &replay,
        goals: &goals,
        reading: &reading,
        engine,
    };
    let yaml = documents.yaml(&evidence)?;
    let view = View {
        replay: &replay,
        reading: &reading,
    };
    if let Some(report) = report {
        let mut sections = view.sections()?;
        sections.push(html! { section { h2 { "The manifests" } pre { (yaml) } } });
        report.write("Recommendation", &reading, sections, &replay.notes)?;
    }
    terminal::print_data(&yaml)?;
    reading.print()?;
    terminal::print_to_stderr(&[vec![view.headline()], view.groups().lines()].concat())?;
    Ok(ExitCode::SUCCESS)
}

fn warnings(
    advice: &Recommendation,
    replay: &Replay,
    goals: &Goals,
    reading: &Reading,
) -> Vec<String> {
    let mut warnings = Vec::new();
    let coverage = &reading.coverage;
    let length = coverage
        .span
        .as_ref()
        .map_or(0, |span| span.end - span.start);
    if length < ENOUGH_TIME || coverage.queries < ENOUGH_QUERIES {
        warnings.push(format!(
            "there is too little history to be sure of the limits: {} in {}; give at least a whole \
             day and {}, and better a week",
            format::queries(coverage.queries),
            duration(length as u64),
            format::queries(ENOUGH_QUERIES)
        ));
    }
    for account in advice
        .accounts
        .iter()
        .filter(|it| it.class == Class::Protected)
    {
        let name = &account.name;
        match replay
            .users
            .iter()
            .find(|user| user.name == *name)
            .map(|user| &user.replayed)
        {
            None => warnings.push(format!(
                "the history has no query of the protected user {name}; check the name"
            )),
            Some(tally)
                if tally.stopped() > 0 || tally.longest_wait_millis > goals.wait_millis.into() =>
            {
                warnings.push(format!(
                    "the protected user {name} would still wait for up to {}, and have {} stopped; \
                     `sluice replay` shows why",
                    duration(tally.longest_wait_millis),
                    format::queries(tally.stopped())
                ));
            }
            Some(_) => {}
        }
    }
    if !advice.undeclared.is_empty() {
        warnings.push(format!(
            "these manifests move accounts out of {}, which no resource declares; to start from what \
             the engine has, give the output of `sluice import` with -f",
            list(&advice.undeclared)
        ));
    }
    if advice.night.is_some() && reading.is_zone_assumed() {
        warnings.push(
            "the log names no time zone, so the schedule is in UTC; if the frontends are not, give --time-zone".into(),
        );
    }
    warnings
}
