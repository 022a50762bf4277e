//! `sluice import`: prints the engine's current settings as resources that adopt them.

mod document;
pub mod names;
mod verify;

use std::process::ExitCode;

use kube::ResourceExt;

use self::verify::Import;
use super::{
    connection::ConnectionArgs,
    finding, live,
    terminal::{self, count},
};
use crate::{
    api::Kind,
    engine,
    model::{Id, Resource, Snapshot},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.connection.client().await?;
    let cluster = args.connection.engine_cluster(&client).await?;
    let source = args.connection.source(&client, &cluster).await?;
    let engine = source.engine(None).await?;
    let snapshot = engine::read_everything(&*engine).await?;
    let namespace = client.default_namespace();
    let mut live = live::resources(&client, Some(namespace)).await?;

    let cluster = Id {
        kind: Kind::EngineCluster,
        namespace: namespace.into(),
        name: cluster.name_any().into(),
    };
    let mut holders: Vec<Resource> = live.values().map(Resource::new).collect();
    holders.retain(|resource| resource.has_gate() || resource.is_guest());
    live::read_claim_parts(&client, &mut holders).await?;
    let export = snapshot
        .dialect
        .analyzer()
        .export(&without_claims(&snapshot, &holders));
    let specs = names::assign(export.specs, &cluster, &live);
    let mut warnings = export.remarks;
    if let Some(problem) = &snapshot.policies_unknown {
        warnings.push(format!("the policies are left out: {problem}"));
    }
    if let Some(problem) = &snapshot.accounts_unknown {
        warnings.push(format!("the accounts are left out: {problem}"));
    }

    live.retain(|_, raw| Id::cluster_of(raw) == cluster);
    let mut import = Import {
        cluster,
        specs,
        warnings,
    };
    let manifests = import
        .verified_manifests(&client, &*engine, &snapshot, &live)
        .await?;
    print(&manifests, import.warnings)?;
    Ok(ExitCode::SUCCESS)
}

/// What an overload gate has put in the engine belongs to its policy, which is a resource already.
/// So does all that tenants have made.
fn without_claims(snapshot: &Snapshot, holders: &[Resource]) -> Snapshot {
    let mut without = snapshot.clone();
    for claim in holders
        .iter()
        .filter_map(|holder| holder.claims.on(&snapshot.engine))
    {
        for item in claim.items() {
            without.put(&item, None);
        }
    }
    without
}

fn print(manifests: &[String], warnings: Vec<String>) -> std::io::Result<()> {
    let yaml: String = manifests
        .iter()
        .flat_map(|manifest| ["---\n", manifest])
        .collect();
    terminal::print_data(&yaml)?;

    finding::print_warnings(warnings)?;
    let resources = count(manifests.len(), "resource");
    terminal::print_to_stderr(&[format!("{resources}; applying them sends no statement")])
}
