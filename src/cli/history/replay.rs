//! `sluice replay` and `sluice plan --replay`: what some manifests would have done to past queries.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use kube::Client;
use serde::Serialize;

use super::{
    Output,
    comparison::View,
    report::ReportArgs,
    scenario::{Scenario, ScenarioArgs},
    source::{Extent, Period, Reading, SourceArgs, When},
};
use crate::{
    cli::{engine_source::EngineSource, finding, manifests::Files, terminal},
    engine::Engine,
    history::{
        Sink,
        queries::History,
        replay::{Replay, replay},
    },
    model::{Resource, Snapshot},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    scenario: ScenarioArgs,
}

/// The options that `plan` has for a replay.
#[derive(clap::Args)]
#[command(next_help_heading = "The history")]
pub struct PlanArgs {
    /// Also show what the resources would have done to the queries since then, such as 7d
    #[arg(long, value_name = "WHEN", value_parser = When::parse)]
    replay: Option<When>,
    #[command(flatten)]
    source: SourceArgs,
}

/// `-o json` prints this, so the names of its fields are part of the interface.
#[derive(Serialize)]
pub struct Answer {
    #[serde(flatten)]
    extent: Extent,
    engine: &'static str,
    #[serde(flatten)]
    replay: Replay,
    warnings: Vec<String>,
    #[serde(skip)]
    reading: Reading,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let (_, scenario, source) = args.scenario.open(Some(&args.files)).await?;
    let report = args.report.begin()?;
    let sink = report.as_ref().map(|report| report as &dyn Sink);
    let (history, reading) = scenario.read(source, sink, args.report.literals).await?;
    let mut answer = Answer::new(&history, &scenario, reading);
    answer
        .warnings
        .extend(problems(&answer.replay, answer.engine));
    terminal::print_to_stderr(&answer.reading.sentences())?;
    finding::print_warnings(answer.warnings.clone())?;

    if let Some(report) = report {
        answer
            .reading
            .coverage
            .warnings
            .clone_from(&answer.warnings);
        report.write(
            "Replay",
            &answer.reading,
            answer.view().sections()?,
            &answer.replay.notes,
        )?;
    }
    match args.output {
        Output::Json => terminal::print_data(&(serde_json::to_string_pretty(&answer)? + "\n"))?,
        Output::Text => terminal::print(&answer.lines())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A warning for each resource that would not be Ready.
pub fn problems(replay: &Replay, engine: &str) -> Vec<String> {
    let warning = |(id, problem)| format!("{id} would not be Ready on {engine}: {problem}");
    replay.problems.iter().map(warning).collect()
}

impl PlanArgs {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.is_wanted() || !self.source.has_logs(),
            "--audit-log is for a replay; add --replay with a period such as 7d"
        );
        Ok(())
    }

    pub fn is_wanted(&self) -> bool {
        self.replay.is_some()
    }

    pub async fn run(
        &self,
        client: &Client,
        engine_source: &EngineSource,
        engine: &dyn Engine,
        snapshot: &Snapshot,
        resources: Vec<Resource>,
    ) -> Result<Answer> {
        let period = Period {
            since: self.replay,
            until: None,
        };
        let source = if self.source.has_logs() {
            self.source.open_logs(&period)?
        } else if let EngineSource::Login(target, _) = engine_source {
            self.source.open_table(&period, engine, target).await?
        } else {
            bail!("the audit table can be read only with the engine's Secret; give --audit-log");
        };
        let scenario = Scenario::live(client, snapshot.clone(), resources).await?;
        let (history, reading) = scenario.read(source, None, false).await?;
        Ok(Answer::new(&history, &scenario, reading))
    }
}

impl Answer {
    fn new(history: &History, scenario: &Scenario, reading: Reading) -> Self {
        let mut replay = replay(history, &scenario.resources, &scenario.baseline);
        replay.notes.extend(reading.coverage.caveats());
        Self {
            extent: reading.extent(),
            engine: scenario.baseline.engine.dialect.name(),
            replay,
            warnings: reading.coverage.warnings.clone(),
            reading,
        }
    }

    fn view(&self) -> View<'_> {
        View {
            replay: &self.replay,
            reading: &self.reading,
        }
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = self.view().lines();
        lines.extend([String::new(), "What the replay cannot know:".into()]);
        lines.extend(
            self.replay
                .notes
                .iter()
                .map(|note| format!("- {}", terminal::escape(note))),
        );
        lines
    }

    /// For `plan`, which has nothing on standard error.
    pub fn lines_with_extent(&self) -> Vec<String> {
        let mut lines = self.reading.sentences();
        lines.extend(
            self.warnings
                .iter()
                .map(|it| format!("warning: {}", terminal::escape(it))),
        );
        lines.extend(self.lines());
        lines
    }
}
