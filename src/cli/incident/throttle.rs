//! `sluice throttle`: moves a user to another group for a while.

use std::process::ExitCode;

use anyhow::bail;
use serde_json::json;

use super::{
    action::{Action, Options, name_for},
    site::Site,
};
use crate::{
    api::Kind,
    model::{Id, Identity, Resource, User, list},
};

/// A throttle's priority, unless some routing has as high a one.
const USUAL_PRIORITY: i32 = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// The user whose queries are moved
    #[arg(long, value_name = "NAME")]
    user: User,
    /// The WorkloadGroup to run them in, by its own name or by its name in the engine
    #[arg(long, value_name = "NAME")]
    group: String,
    #[command(flatten)]
    options: Options,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let site = Site::open(&args.options.connection).await?;
    let name = name_for("throttle", &args.user, "", &site.cluster);
    let group = find_group(&site, &args.group)?;
    let mut spec = site.account(&args.user)?;
    spec["defaultGroupRef"] = json!({"name": group.name});
    spec["priority"] = json!(winning_priority(&site));
    let action = Action {
        verb: "throttle",
        name,
        summary: format!("user {} runs in group {}", args.user, group.name),
        specs: vec![(Kind::AccountRouting, spec)],
        alternative: "",
    };
    action.take(&site, &args.options).await
}

fn find_group(site: &Site, name: &str) -> anyhow::Result<Id> {
    let mut groups = Vec::new();
    for (id, raw) in &site.resources {
        if id.kind == Kind::WorkloadGroup && id.namespace == site.cluster.namespace {
            groups.push((id, Identity::of(raw)));
        }
    }
    let by_own_name = groups.iter().find(|(id, _)| *id.name == *name);
    let by_engine_name = groups
        .iter()
        .find(|(_, identity)| matches!(identity, Identity::Group(it) if **it == *name));
    let Some((id, _)) = by_own_name.or(by_engine_name) else {
        let names = list(groups.iter().map(|(id, _)| &id.name));
        bail!(
            "{} has no WorkloadGroup {name}; create it, or choose one of: {names}",
            site.cluster
        );
    };
    Ok(Id::clone(id))
}

/// A priority above that of every routing but the actions, which concern other users or fields. A
/// tenant's priority counts as 0 against the owner's.
fn winning_priority(site: &Site) -> i32 {
    let mut priority = USUAL_PRIORITY;
    for (id, raw) in &site.resources {
        let is_the_owners = id.namespace == site.cluster.namespace;
        if id.kind == Kind::AccountRouting && is_the_owners && !raw.is_incident_action() {
            priority = priority.max(Resource::new(raw).priority.saturating_add(1));
        }
    }
    priority
}
