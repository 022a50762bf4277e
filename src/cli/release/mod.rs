//! `sluice release`: removes Sluice's finalizer, so that resources can be deleted without an
//! operator.
//!
//! The only change that it makes in an engine is to release overload gates. The claims stay on the
//! resources, so an operator that is installed again carries on where the last one stopped.

mod finalizers;
mod gates;

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::{
    connection::{self, ConnectionArgs},
    finding,
    listing::Listing,
    terminal::{self, count, escape},
};
use crate::{
    api::{FINALIZER, RawResource},
    model::{Id, Resource, list},
    operator::LEASE_LABEL,
};

#[derive(clap::Args)]
pub struct Args {
    /// The namespace [default: the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Release the resources of every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Release only this EngineCluster and its resources
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// Only list what would be done
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Continue even if an engaged overload gate cannot be released
    #[arg(long)]
    leave_engaged: bool,
    /// Connect to this frontend to release the gates, instead of the EngineCluster's endpoint
    #[arg(long, value_name = "HOST:PORT", requires = "cluster", value_parser = connection::parse_endpoint)]
    endpoint: Option<(String, u16)>,
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let connection = ConnectionArgs {
        namespace: args.namespace,
        cluster: args.cluster,
        kubeconfig: args.kubeconfig,
        context: args.context,
        endpoint: args.endpoint,
    };
    let client = connection.client().await?;
    let namespace = if args.all_namespaces {
        None
    } else {
        Some(client.default_namespace())
    };
    // There may be no operator to ask, and the caller could not release a hidden resource anyway.
    let found = Listing::read(&client, namespace).await?;
    let hidden = found.hidden_namespaces();
    if !hidden.is_empty() {
        finding::print_warnings(vec![format!(
            "you may not read the tenants' resources in {}, so those keep their finalizers and \
             gates; have someone who may run this too",
            list(&hidden)
        )])?;
    }
    let mut resources = found.into_resources();
    resources.retain(|_, raw| raw.has_finalizer());
    if let Some(cluster) = &connection.cluster {
        resources.retain(|_, raw| raw.cluster() == cluster);
    }
    if resources.is_empty() {
        let message = match namespace {
            Some(namespace) => format!("Nothing to release in namespace {namespace}"),
            None => "Nothing to release in any namespace".into(),
        };
        terminal::print(&[message])?;
        return Ok(ExitCode::SUCCESS);
    }

    terminal::print(&listing(&resources))?;
    finding::print_warnings(running_operators(&client).await)?;
    if args.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    if !args.yes {
        terminal::ask_to_continue()?;
    }

    let warnings = gates::release_all(&connection, &client, &resources, args.leave_engaged).await?;
    finding::print_warnings(warnings)?;
    let released = count(resources.len(), "resource");
    finalizers::remove_all(&client, resources).await?;
    terminal::print(&[format!("Released {released}")])?;
    Ok(ExitCode::SUCCESS)
}

fn listing(resources: &BTreeMap<Id, RawResource>) -> Vec<String> {
    let mut lines = vec![format!(
        "This removes the finalizer {FINALIZER} from {}, and leaves the engines as they are:",
        count(resources.len(), "resource")
    )];
    for raw in resources.values() {
        lines.push(escape(listing_line(&Resource::new(raw))));
    }
    lines
}

fn listing_line(resource: &Resource) -> String {
    let mut line = format!("  {} in {}", resource.id, resource.id.namespace);
    if resource.deleted.is_some() {
        line += " (terminating, so it will be deleted)";
    }
    if resource.has_gate() {
        line += "; its gate will be released";
    }
    let kept = list(resource.claims.iter().flat_map(|claim| claim.items()));
    if resource.claims.is_unread() {
        line += "; the engine keeps everything that its ClaimParts list";
    } else if !kept.is_empty() {
        line += &format!("; the engine keeps {kept}");
    }
    line
}

/// Returns a warning for each operator that holds a Lease. It is only a warning because that
/// operator may watch other namespaces, and a user who may not list Leases gets none.
async fn running_operators(client: &Client) -> Vec<String> {
    let query = ListParams::default().labels(&LEASE_LABEL.join("="));
    let Ok(leases) = Api::<Lease>::all(client.clone()).list(&query).await else {
        return Vec::new();
    };
    let mut warnings = Vec::new();
    for lease in leases.iter().filter(|lease| is_held(lease)) {
        let namespace = lease.namespace().unwrap_or_default();
        warnings.push(format!(
            "an operator still runs in namespace {namespace}, and will add its finalizers again; stop it first"
        ));
    }
    warnings
}

fn is_held(lease: &Lease) -> bool {
    let Some(spec) = &lease.spec else {
        return false;
    };
    let (Some(holder), Some(renewed), Some(seconds)) = (
        &spec.holder_identity,
        &spec.renew_time,
        spec.lease_duration_seconds,
    ) else {
        return false;
    };
    let expiry = renewed.0.as_second() + i64::from(seconds);
    !holder.is_empty() && expiry >= Timestamp::now().as_second()
}
