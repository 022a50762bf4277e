//! `sluice lift`: ends a throttle or a block before it expires. It needs only Kubernetes.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, bail, ensure};
use kube::{Client, api::DeleteParams};
use tokio::time::{Instant, sleep};

use super::{
    action::{POLL, parse_timeout},
    list,
};
use crate::{
    api::READY,
    cli::{connection::ConnectionArgs, live, terminal},
    model::Id,
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").args(["names", "user", "all"]).required(true))]
pub struct Args {
    /// The names that `sluice incidents` shows
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Lift the throttle and the block of this user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Lift every throttle and block in the namespace
    #[arg(long)]
    all: bool,
    /// Only show what would be lifted
    #[arg(long)]
    dry_run: bool,
    /// How long to wait until it is undone
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_timeout)]
    timeout: Duration,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.connection.client().await?;
    let mut actions = list::read(&client, &args.connection).await?;
    for name in &args.names {
        ensure!(
            actions.iter().any(|action| action.name == *name),
            "namespace {} has no throttle or block {name}; sluice incidents lists them",
            client.default_namespace()
        );
    }
    actions.retain(|action| {
        let is_the_users = args.user.is_some() && args.user == action.user;
        args.all || is_the_users || args.names.contains(&action.name)
    });
    if actions.is_empty() {
        terminal::print(&["Nothing to lift".into()])?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.dry_run {
        terminal::print(&[vec!["This would lift:".into()], list::lines(&actions)].concat())?;
        return Ok(ExitCode::SUCCESS);
    }

    for id in actions.iter().flat_map(|action| &action.resources) {
        delete(&client, id).await?;
    }
    let deadline = Instant::now() + args.timeout;
    for action in &actions {
        for id in &action.resources {
            wait_until_gone(&client, id, deadline).await?;
        }
        terminal::print(&[format!("Lifted {}", action.name)])?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn delete(client: &Client, id: &Id) -> anyhow::Result<()> {
    let api = live::api(client, Some(&id.namespace), id.kind);
    match api.delete(&id.name, &DeleteParams::default()).await {
        // It has just expired, and the operator has deleted it.
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        reply => reply.map(drop).context(format!("cannot delete {id}")),
    }
}

async fn wait_until_gone(client: &Client, id: &Id, deadline: Instant) -> anyhow::Result<()> {
    let api = live::api(client, Some(&id.namespace), id.kind);
    while let Some(raw) = api.get_opt(&id.name).await? {
        if Instant::now() >= deadline {
            let ready = raw.status.status.condition(READY);
            match ready.filter(|ready| ready.status != "True") {
                Some(ready) => bail!("{id} is not undone yet: {}", ready.message),
                None => bail!("{id} is not undone yet; check that Sluice is running"),
            }
        }
        sleep(POLL).await;
    }
    Ok(())
}
