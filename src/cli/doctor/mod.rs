//! `sluice doctor`: lists what escapes protection in a live engine, each with its remedy.

mod accounts;
mod report;
mod resources;

use std::{collections::BTreeMap, process::ExitCode};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use self::report::{Finding, Report};
use super::{
    acceptance::Accepted, arguments::Format, connection::ConnectionArgs, finding::print_warnings,
    live, terminal,
};
use crate::{
    api::RawResource,
    engine,
    model::{Id, Resource, Snapshot, Warning},
};

/// The exit status if something is found, which a script can tell from a failure.
const HAS_FINDINGS: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// How to print the findings
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.connection.client().await?;
    let engine_cluster = args.connection.engine_cluster(&client).await?;
    let cluster = Id::cluster(client.default_namespace(), &engine_cluster.name_any());
    let mut applied = live::resources(&client, Some(&cluster.namespace)).await?;
    applied.retain(|_, raw| Id::cluster_of(raw) == cluster);
    let source = args.connection.source(&client, &engine_cluster).await?;
    let engine = source.engine(None).await?;
    let mut snapshot = engine::read_everything(&*engine).await?;
    snapshot.usage = Some(engine.usage().await?);

    let declared = applied.values().map(Resource::new).collect();
    let forecast = live::forecast(&client, &*engine, &snapshot, declared, Timestamp::now()).await?;
    let owners = resources::owners(&forecast);

    let exposures = snapshot.dialect.analyzer().exposures(&snapshot);
    let mut findings: Vec<Finding> = exposures.into_iter().map(Finding::from).collect();
    findings.extend(unread_parts(&snapshot));
    findings.extend(accounts::examine(&*engine, &snapshot, &owners).await);
    findings.extend(resources::not_in_effect(&cluster, &applied, &forecast));
    findings.extend(resources::not_applied(&cluster, &forecast));
    findings.extend(resources::undeclared(&engine_cluster, &snapshot, &owners));

    let report = set_accepted_aside(findings, &cluster, &applied)?;
    match args.output {
        Format::Text => terminal::print(&report.lines())?,
        Format::Json => terminal::print_data(&(serde_json::to_string_pretty(&report)? + "\n"))?,
    }
    if report.findings.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    Ok(ExitCode::from(HAS_FINDINGS))
}

/// What could not be read must not pass for being in order.
fn unread_parts(snapshot: &Snapshot) -> Vec<Finding> {
    let jobs_unknown = snapshot
        .usage
        .as_ref()
        .and_then(|it| it.jobs.as_ref().err());
    let parts = [
        ("the accounts", snapshot.accounts_unknown.as_ref()),
        ("the policies", snapshot.policies_unknown.as_ref()),
        ("the loads and views", jobs_unknown),
    ];
    let mut findings = Vec::new();
    for (subject, problem) in parts {
        if let Some(problem) = problem {
            findings.push(Warning::Unchecked.about(subject, &*problem.message).into());
        }
    }
    findings
}

/// Only the resources of the cluster's own namespace count, so a tenant can hide nothing from the
/// owner.
fn set_accepted_aside(
    mut findings: Vec<Finding>,
    cluster: &Id,
    resources: &BTreeMap<Id, RawResource>,
) -> std::io::Result<Report> {
    let mut accepted_by = BTreeMap::new();
    for (id, raw) in resources {
        if id.namespace == cluster.namespace {
            let accepted = Accepted::by(raw);
            let mistakes = accepted.mistakes().into_iter();
            print_warnings(mistakes.map(|it| format!("{id}: {it}")).collect())?;
            accepted_by.insert(id, accepted);
        }
    }
    findings.sort();
    findings.dedup();
    let (accepted, findings) = findings.into_iter().partition(|finding: &Finding| {
        let concerned = finding.resource.iter().chain([cluster]);
        let mut lists = concerned.filter_map(|id| accepted_by.get(id));
        lists.any(|accepted| accepted.covers(finding.code, &finding.subject))
    });
    Ok(Report { findings, accepted })
}
