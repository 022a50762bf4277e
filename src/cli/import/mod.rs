//! `sluice import`: prints the engine's current settings as resources that adopt them.

pub mod document;
mod managed;
pub mod names;
mod verify;

use std::process::ExitCode;

use kube::ResourceExt;

use self::{managed::Managed, verify::Import};
use super::{
    connection::ConnectionArgs,
    finding, live,
    terminal::{self, count},
};
use crate::{
    api::{Kind, RawResource},
    engine,
    model::{Id, Resource},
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
    let live = live::resources(&client, Some(namespace)).await?;

    let cluster = Id {
        kind: Kind::EngineCluster,
        namespace: namespace.into(),
        name: cluster.name_any().into(),
    };
    let is_in_cluster = |object: &&RawResource| Id::cluster_of(object) == cluster;
    let own: Vec<&RawResource> = live.values().filter(is_in_cluster).collect();
    let mut resources: Vec<Resource> = own.iter().copied().map(Resource::new).collect();
    live::read_claim_parts(&client, &mut resources).await?;
    let managed = Managed::among(resources.into_iter().zip(own.iter().copied()), &snapshot);
    let analyzer = snapshot.dialect.analyzer();
    let export = analyzer.export(&managed.rest_of(&snapshot));
    let specs = names::assign(export.specs, &cluster, &live);
    let mut warnings = export.remarks;
    if let Some(problem) = &snapshot.policies_unknown {
        warnings.push(format!("the policies are left out: {problem}"));
    }
    if let Some(problem) = &snapshot.accounts_unknown {
        warnings.push(format!("the accounts are left out: {problem}"));
    }

    let live = own.into_iter().map(|raw| (Id::of(raw), raw)).collect();
    let mut import = Import {
        cluster,
        specs,
        managed,
        warnings,
    };
    let manifests = import
        .verified_manifests(&client, &*engine, &snapshot, &live)
        .await?;
    print(&manifests, import.warnings)?;
    Ok(ExitCode::SUCCESS)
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
