//! `sluice check`: validates manifests against the schema, and then plans them on engines that
//! exist only in memory.

mod assumed_tenants;
mod capacity;
mod cluster;
pub mod dry_run;
mod references;

use std::{
    collections::{BTreeMap, HashMap},
    mem::ManuallyDrop,
    process::ExitCode,
};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use self::{cluster::Cluster, references::Index};
use super::{
    acceptance::Accepted,
    finding::Finding,
    manifests::Files,
    terminal::{self, count},
    validation::{self, Declared},
};
use crate::{engine::offline, model::User};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Check against this engine only [default: report an error only if every engine would refuse]
    #[arg(long, value_name = "NAME", value_parser = dialect_parser())]
    engine: Option<String>,
    /// Print how many queries each group can hold with this many frontends
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    frontends: Option<u16>,
    /// The engine account that Sluice logs in with, which no resource may lock out
    #[arg(long, value_name = "USER", default_value = "sluice")]
    account: User,
    /// The namespace for resources that do not name one
    #[arg(short, long, value_name = "NAME", default_value = "default")]
    namespace: String,
}

/// Names that an EngineCluster's status has or once had, and the dialect that stands for each.
const ALIASES: [(&str, &str); 2] = [
    ("starrocks-3", "starrocks-3.5"),
    ("starrocks-4", "starrocks-4.1"),
];

pub fn dialect_parser() -> impl TypedValueParser<Value = String> {
    let dialects = offline::dialects().into_iter().map(PossibleValue::new);
    let aliases = ALIASES.map(|(alias, _)| PossibleValue::new(alias).hide(true));
    PossibleValuesParser::new(dialects.chain(aliases)).map(|name| {
        match ALIASES.iter().find(|(alias, _)| *alias == name) {
            Some((_, dialect)) => dialect.to_string(),
            None => name,
        }
    })
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The process is about to exit, so freeing thousands of resources would only waste time.
    let mut loaded = ManuallyDrop::new(validation::load(&args.files, &args.namespace));
    let mut findings = std::mem::take(&mut loaded.findings);
    let mut clusters = BTreeMap::<_, Vec<&Declared>>::new();
    for declared in &loaded.declared {
        let cluster = (declared.raw.cluster_namespace(), declared.raw.cluster());
        clusters.entry(cluster).or_default().push(declared);
    }

    let index = Index::new(&loaded);
    let mut capacity_tables = Vec::new();
    for ((_, name), declared) in clusters {
        let cluster = Cluster::new(declared, &index, &mut findings);
        let dry_run = cluster.check(args.engine.as_deref(), &args.account, &mut findings);
        if let (Some(dry_run), Some(frontends)) = (dry_run, args.frontends) {
            capacity_tables.extend(capacity::table(name, &dry_run, frontends));
        }
    }

    findings.extend(loaded.declared.iter().flat_map(mistakes_in_acceptance));
    findings.sort();
    findings.dedup();
    let accepted = match remove_accepted(&mut findings, &loaded.declared) {
        0 => String::new(),
        number => format!(", {number} accepted"),
    };
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    let mut lines: Vec<_> = findings.iter().map(Finding::line).collect();
    lines.extend(capacity_tables);
    lines.push(format!(
        "{}: {}, {}{accepted}",
        count(loaded.declared.len() + loaded.refused.len(), "resource"),
        count(errors, "error"),
        count(findings.len() - errors, "warning")
    ));
    terminal::print(&lines)?;
    if errors > 0 {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

fn mistakes_in_acceptance(declared: &Declared) -> impl Iterator<Item = Finding> {
    let mistakes = Accepted::by(&declared.raw).mistakes().into_iter();
    mistakes.map(|mistake| {
        let warning = Finding::warning(mistake).about(&declared.id);
        warning.at(&declared.origin, "metadata.annotations")
    })
}

/// Removes the warnings that their resource or its EngineCluster accepts, and counts them.
fn remove_accepted(findings: &mut Vec<Finding>, declared: &[Declared]) -> usize {
    let by_id: HashMap<_, _> = declared.iter().map(|it| (&it.id, it)).collect();
    let is_accepted = |finding: &mut Finding| {
        let (Some(code), Some(id)) = (finding.code, finding.resource.as_deref()) else {
            return false;
        };
        let own = by_id.get(id);
        let cluster = own.and_then(|own| by_id.get(&own.cluster_id()));
        let mut concerned = own.into_iter().chain(cluster);
        concerned.any(|it| Accepted::by(&it.raw).covers(code, &id.to_string()))
    };
    findings.extract_if(.., is_accepted).count()
}
