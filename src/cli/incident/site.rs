//! The cluster that an action is for: its resources, and its engine as it is now.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use crate::{
    api::RawResource,
    cli::{connection::ConnectionArgs, live},
    engine::{self, Engine, Target},
    model::{Id, Resource, Snapshot, User},
    resolve::cluster_pause,
};

pub struct Site {
    pub client: Client,
    pub cluster: Id,
    /// The EngineCluster and its resources.
    pub resources: BTreeMap<Id, RawResource>,
    pub target: Target,
    pub engine: Arc<dyn Engine>,
    pub snapshot: Snapshot,
}

impl Site {
    /// Fails if the operator may not write to the engine, since an action would then have no
    /// effect.
    pub async fn open(connection: &ConnectionArgs) -> anyhow::Result<Self> {
        let client = connection.client().await?;
        let engine_cluster = connection.engine_cluster(&client).await?;
        let cluster = Id::cluster(client.default_namespace(), &engine_cluster.name_any());
        let resources = live::readable_resources_of(&client, &cluster).await?;
        let raw = resources.get(&cluster);
        let raw = raw.with_context(|| format!("{cluster} has just been deleted"))?;
        if let Some(pause) = cluster_pause(&Resource::new(raw), Timestamp::now()) {
            bail!("this would have no effect, because {pause}");
        }
        let target = connection.target(&client, &engine_cluster).await?;
        let engine = engine::connect(&target).await?;
        let snapshot = engine::read_everything(&*engine).await?;
        Ok(Self {
            client,
            cluster,
            resources,
            target,
            engine,
            snapshot,
        })
    }

    /// The fields by which a routing names a user. Any of the user's hosts will do, since the
    /// default group and the block rules go by the name alone.
    pub fn account(&self, user: &User) -> anyhow::Result<Value> {
        ensure!(
            **user != *self.target.user,
            "Sluice logs in as {user}, and would lock itself out; end that user's queries with \
             sluice kill, or give Sluice an account of its own"
        );
        let mut account = json!({"user": **user});
        let logins: Vec<_> = self.snapshot.accounts.logins_of(user).collect();
        if let Some(login) = logins.first()
            && !logins.iter().any(|login| &*login.host == "%")
            && self.snapshot.dialect.analyzer().tells_hosts_apart()
        {
            account["host"] = json!(*login.host);
        }
        Ok(account)
    }
}
