//! `sluice incidents`: lists what `throttle` and `block` have made. It needs only Kubernetes.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::Context;
use kube::{Client, api::ListParams};
use serde::Serialize;

use super::{CREATED_BY, REASON, SUMMARY};
use crate::{
    api::{INCIDENT_LABEL, Kind, READY, RawResource, Reason},
    cli::{
        arguments::Format,
        connection::ConnectionArgs,
        live,
        table::Table,
        terminal::{self, escape},
    },
    model::Id,
};

#[derive(clap::Args)]
pub struct Args {
    /// How to print the list
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    connection: ConnectionArgs,
}

/// One use of `throttle` or `block`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub name: String,
    cluster: String,
    summary: String,
    pub user: Option<String>,
    expires_at: String,
    created_by: String,
    reason: String,
    /// `Applied` while it is in effect, and otherwise the reason that its status gives.
    state: String,
    /// A routing comes before the rule that it refers to.
    #[serde(skip)]
    pub resources: Vec<Id>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.connection.client().await?;
    let actions = read(&client, &args.connection).await?;
    match args.output {
        Format::Json => terminal::print_data(&(serde_json::to_string_pretty(&actions)? + "\n"))?,
        Format::Text if actions.is_empty() => {
            let namespace = client.default_namespace();
            terminal::print(&[format!("No throttle or block in namespace {namespace}")])?;
        }
        Format::Text => terminal::print(&lines(&actions))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The actions in the client's namespace, or only those of the cluster that `--cluster` names.
pub async fn read(client: &Client, connection: &ConnectionArgs) -> anyhow::Result<Vec<Listed>> {
    let mut actions = BTreeMap::<String, Listed>::new();
    for kind in [Kind::AccountRouting, Kind::SqlBlockRule] {
        let api = live::api(client, Some(client.default_namespace()), kind);
        let labelled = api
            .list(&ListParams::default().labels(INCIDENT_LABEL))
            .await;
        for raw in labelled.with_context(|| format!("cannot list {}", kind.resource().plural))? {
            let cluster = connection.cluster.as_deref();
            if !raw.is_incident_action() || cluster.is_some_and(|name| name != raw.cluster()) {
                continue;
            }
            let id = Id::of(&raw);
            let action = actions.entry(id.name.to_string());
            let action = action.or_insert_with(|| Listed::new(&raw));
            if action.state == Reason::Applied.as_str() {
                action.state = state(&raw);
            }
            action.resources.push(id);
        }
    }
    Ok(actions.into_values().collect())
}

fn state(raw: &RawResource) -> String {
    if raw.metadata.deletion_timestamp.is_some() {
        return "Lifting".into();
    }
    match raw.status.status.condition(READY) {
        Some(ready) => ready.reason.clone(),
        None => "Unseen".into(),
    }
}

impl Listed {
    fn new(raw: &RawResource) -> Self {
        let annotation = |key| raw.annotation(key).unwrap_or_default().to_owned();
        Self {
            name: raw.metadata.name.clone().unwrap_or_default(),
            cluster: raw.cluster().into(),
            summary: annotation(SUMMARY),
            user: raw.spec["user"].as_str().map(Into::into),
            expires_at: raw.spec["expiresAt"].as_str().unwrap_or("never").into(),
            created_by: annotation(CREATED_BY),
            reason: annotation(REASON),
            state: state(raw),
            resources: Vec::new(),
        }
    }
}

pub fn lines(actions: &[Listed]) -> Vec<String> {
    let mut table = Table::new(&["NAME", "STATE", "UNTIL", "BY", "REASON", "EFFECT"]);
    for action in actions {
        let cells = [
            &action.name,
            &action.state,
            &action.expires_at,
            &action.created_by,
            &action.reason,
            &action.summary,
        ];
        table.push(cells.map(|cell| escape(cell).into()).into());
    }
    table.into_lines()
}
