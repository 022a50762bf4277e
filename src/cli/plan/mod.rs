//! `sluice plan`: shows the statements that applying some files would send to the engine. It
//! changes nothing in Kubernetes or in the engine.

mod overlay;
mod prune;
mod render;
mod report;
mod timeline;

use std::{
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::Client;

use self::{
    overlay::Overlay,
    prune::Prune,
    report::{ClusterPlan, Report},
};
use super::{
    connection::ConnectionArgs,
    finding::{Finding, Severity},
    history::replay,
    live,
    manifests::Files,
    terminal,
    validation::{self, Declared},
};
use crate::{
    api::{Kind, Mode},
    converge, engine,
    kubernetes_error::describe,
    model::{Id, Resource, later},
    plan::Outcome,
};

/// The exit status when there are statements to send.
const WOULD_SEND: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Plan as if resources that are missing from the files were deleted
    #[arg(long, value_enum, value_name = "WHICH")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "tracked")]
    prune: Option<Prune>,
    /// Plan for this RFC 3339 time instead of now, to see what schedules and expiry make of it
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<Timestamp>,
    /// How to print the plan
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    replay: replay::PlanArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// Markdown, for a comment on a pull request
    Markdown,
}

fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let example = "use an RFC 3339 time with its offset, such as 2030-01-31T22:00:00+01:00";
    text.parse().map_err(|_| example)
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut report = Report {
        at: args.at,
        ..Report::default()
    };
    // A failure becomes part of the report, so that a script still gets the format it asked for.
    if let Err(error) = plan(&args, &mut report).await {
        report.findings.push(Finding::error(describe(&*error)));
    }
    report.findings.sort();
    match args.output {
        Format::Text => terminal::print(&render::text(&report))?,
        Format::Json => terminal::print_data(&(serde_json::to_string_pretty(&report)? + "\n"))?,
        Format::Markdown => terminal::print_data(&render::markdown(&report))?,
    }
    if report.errors() > 0 {
        return Ok(ExitCode::FAILURE);
    }
    if report.statements().next().is_some() {
        return Ok(ExitCode::from(WOULD_SEND));
    }
    Ok(ExitCode::SUCCESS)
}

/// The resources in the files, by the id of their EngineCluster and then by their own.
type Clusters<'a> = BTreeMap<Id, BTreeMap<&'a Id, &'a Declared>>;

async fn plan(args: &Args, report: &mut Report) -> anyhow::Result<()> {
    args.replay.check()?;
    let client = args.connection.client().await?;
    let namespace = client.default_namespace();
    let loaded = validation::load(&args.files, namespace);
    report.findings = loaded.findings;
    // A plan of only the valid files would prune the resources in the invalid ones.
    if report.errors() > 0 {
        return Ok(());
    }
    let clusters = choose_clusters(args, &loaded.declared, namespace, &mut report.findings)?;

    let namespaces: BTreeSet<&str> = clusters.keys().map(|id| &*id.namespace).collect();
    let mut live = BTreeMap::new();
    for namespace in namespaces {
        live.extend(live::resources(&client, Some(namespace)).await?);
    }
    for declared in clusters.values().flat_map(BTreeMap::values) {
        if let Some(live) = live.get(&declared.id) {
            report
                .findings
                .extend(overlay::check_immutable_fields(declared, live));
        }
    }
    if report.errors() > 0 {
        return Ok(());
    }

    for (id, declared) in &clusters {
        let mut overlays = overlay::overlay(id, declared, &live);
        if let Some(prune) = args.prune {
            let spared = prune.mark(id, &mut overlays);
            report.findings.extend(warn_of_spared(spared));
        }
        let plan = plan_cluster(args, &client, id, &overlays, &mut report.findings)
            .await
            .with_context(|| format!("{id} in namespace {}", id.namespace))?;
        report.clusters.push(plan);
    }
    Ok(())
}

/// Counts, and does not name, what stays: a name in a plan reads like a change.
fn warn_of_spared(spared: usize) -> Option<Finding> {
    if spared == 0 {
        return None;
    }
    Some(Finding::warning(format!(
        "the plan keeps {} outside the files, which Argo CD, Flux or Helm would not prune with them; \
         to plan without, use --prune=all",
        terminal::count(spared, "resource")
    )))
}

/// Returns the cluster that `--cluster` names, or else every cluster that the files mention.
fn choose_clusters<'a>(
    args: &Args,
    resources: &'a [Declared],
    default_namespace: &str,
    findings: &mut Vec<Finding>,
) -> anyhow::Result<Clusters<'a>> {
    let mut clusters = Clusters::new();
    for declared in resources {
        let cluster = clusters.entry(declared.cluster_id()).or_default();
        cluster.insert(&declared.id, declared);
    }
    if let Some(name) = &args.connection.cluster {
        clusters.retain(|id, _| *id.name == **name);
        if clusters.is_empty() {
            let message = format!("the files hold nothing for EngineCluster {name}");
            findings.push(Finding::warning(message));
            let id = Id {
                kind: Kind::EngineCluster,
                namespace: default_namespace.into(),
                name: name.as_str().into(),
            };
            clusters.insert(id, BTreeMap::new());
        }
    }
    ensure!(
        clusters.len() <= 1 || args.connection.endpoint.is_none(),
        "the files are for several EngineClusters; use --cluster to say which one --endpoint leads to"
    );
    Ok(clusters)
}

async fn plan_cluster(
    args: &Args,
    client: &Client,
    id: &Id,
    overlays: &[Overlay<'_>],
    findings: &mut Vec<Finding>,
) -> anyhow::Result<ClusterPlan> {
    let cluster_overlay = overlays
        .iter()
        .find(|overlay| overlay.id == id)
        .context("it exists neither there nor in the files")?;
    let cluster = cluster_overlay.engine_cluster(args.connection.cluster.is_some())?;
    if cluster.spec.mode == Mode::Observe {
        let message = "spec.mode is Observe, so nothing is sent until you change it to Apply";
        findings.push(cluster_overlay.locate(Finding {
            field: Some("mode".into()),
            ..Finding::warning(message)
        }));
    }
    let source = args.connection.source(client, &cluster).await?;
    let engine = source.engine(None).await?;
    let snapshot = engine::read_everything(&*engine).await?;

    let now = args.at.unwrap_or_else(Timestamp::now);
    let mut resources: Vec<Resource> = Vec::new();
    for overlay in overlays {
        let resource = overlay.resource(now);
        if let Some(until) = resource.paused_until
            && until > now
            && resource.desired.is_ok()
        {
            let message = format!("it is paused, so nothing is sent until {until}");
            findings.push(overlay.locate(Finding::warning(message)));
        }
        resources.push(resource);
    }
    let mut replay = None;
    if args.replay.is_wanted() {
        // The plan is worth having even if the history cannot be read.
        match args
            .replay
            .run(client, &source, &*engine, &snapshot, resources.clone())
            .await
        {
            Ok(answer) => replay = Some(answer),
            Err(error) => {
                let message = format!("there is no replay: {}", describe(&*error));
                findings.push(Finding::warning(message).about(id));
            }
        }
    }
    let forecast = live::forecast(client, &*engine, &snapshot, resources, now).await?;
    for (overlay, outcome) in overlays.iter().zip(&forecast.outcomes) {
        report_outcome(overlay, outcome, findings);
    }
    let mut plan = ClusterPlan::new(id, overlays, &snapshot, &forecast);
    plan.replay = replay;

    let zones = timeline::zones(&forecast.resources);
    for transition in converge::timeline(&*engine, forecast, later(now, timeline::WEEK)).await? {
        let entry = timeline::Entry::new(&transition, overlays, &zones);
        for (position, problem) in &transition.problems {
            let mut warning = Finding::from_problem(Severity::Warning, problem);
            warning.message = format!("from {}, {}", entry.local_time, warning.message);
            findings.push(overlays[*position].locate(warning));
        }
        plan.timeline.push(entry);
    }
    Ok(plan)
}

fn report_outcome(overlay: &Overlay, outcome: &Outcome, findings: &mut Vec<Finding>) {
    if let Some(problem) = &outcome.problem {
        // A problem that these files do not cause must not fail their plan.
        let severity = if problem.reason.stalls() && !overlay.already_has(problem) {
            Severity::Error
        } else {
            Severity::Warning
        };
        findings.push(overlay.locate(Finding::from_problem(severity, problem)));
    }
    for note in &outcome.notes {
        findings.push(overlay.locate(Finding::warning(note)));
    }
}
