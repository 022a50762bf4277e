//! Reads a Kylin cluster into a snapshot, and sends it statements.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use md5::{Digest, Md5};
use tokio::sync::{Mutex, watch};

use super::{
    Kylin, NAME, Server,
    api::{Api, data},
    blacklist,
    nodes::{self, Nodes},
    projects::{self, Project},
    sampler::Tasks,
    settings, switch,
};
use crate::{
    api::{ClusterFacts, Reason},
    engine::{Engine, Recording, Sampler, Target},
    model::{
        Delivery, Depth, Detail, Effect, EngineState, Login, ManagedItem, Node, Problem, Settings,
        Snapshot, Statement, Usage, User,
    },
};

const CONFIG: &str = "/config";
const OWN_ADDRESS: &str = "/system/host";
/// Kylin derives this from where its metadata is kept, and its nodes find each other by it.
pub(super) const UNIQUE_ID: &str = "kylin.metadata.url.unique-id";

pub struct Cluster {
    /// Reads and writes take turns.
    session: Arc<Mutex<Session>>,
    fingerprint: watch::Receiver<String>,
}

struct Session {
    endpoint: Api,
    nodes: Nodes,
    fingerprint: watch::Sender<String>,
    /// What was last sent for [`ManagedItem::Switch`].
    switch: Option<Settings>,
}

fn digest(text: &str) -> String {
    format!("{:.16x}", Md5::digest(text))
}

impl Cluster {
    pub async fn connect(target: &Target) -> Result<Self, Problem> {
        let (sender, fingerprint) = watch::channel(String::new());
        let mut session = Session {
            endpoint: Api::new(target.clone()),
            nodes: Nodes::new(target),
            fingerprint: sender,
            switch: Some(switch::unknown()),
        };
        session.identify().await?;
        Ok(Self {
            session: Arc::new(Mutex::new(session)),
            fingerprint,
        })
    }
}

impl Session {
    /// The id that claims are bound to, and the projects. Only an administrator may read the first,
    /// and only an administrator is shown all of the second.
    async fn identify(&mut self) -> Result<(Arc<str>, Vec<Project>), Problem> {
        let config: BTreeMap<String, String> = data(CONFIG, &self.endpoint.get(CONFIG).await?)?;
        let lacking = || {
            Reason::Unsupported.because(format!(
                "the engine has no {UNIQUE_ID}, so it is not Kylin 5"
            ))
        };
        let id = digest(config.get(UNIQUE_ID).ok_or_else(lacking)?);
        let projects = projects::read(&self.endpoint.get(projects::LIST).await?)?;
        // Clusters in two namespaces may each have a database called `mysql`, but no project in
        // common.
        self.fingerprint.send_replace(digest(&format!(
            "{id}{}",
            projects.first().map_or("", |oldest| &oldest.uuid)
        )));
        Ok((id.into(), projects))
    }

    async fn servers(&mut self) -> Result<BTreeMap<Node, Server>, Problem> {
        self.nodes.follow(&self.endpoint.get(nodes::LIST).await?)?;
        let mut addresses = self
            .nodes
            .ask(OWN_ADDRESS, |member| member.serves_queries)
            .await;
        let mut configs = self.nodes.ask(CONFIG, |_| true).await;
        let mut servers = BTreeMap::new();
        for (node, member) in &mut self.nodes.members {
            let told = addresses
                .remove(node)
                .and_then(|reply| data(OWN_ADDRESS, &reply.ok()?).ok());
            member.instance = told.or(member.instance.take());
            let config = configs
                .remove(node)
                .and_then(|reply| data(CONFIG, &reply.ok()?).ok());
            let (instance, settings) = (
                member.instance.clone(),
                config.as_ref().map(settings::running),
            );
            servers.insert(
                node.clone(),
                Server {
                    serves_queries: member.serves_queries,
                    instance,
                    settings,
                },
            );
        }
        Ok(servers)
    }

    async fn read(&mut self) -> Result<Snapshot, Problem> {
        let (id, projects) = self.identify().await?;
        let names = projects
            .iter()
            .map(|project| project.name.clone())
            .collect();
        let mut kylin = Kylin {
            servers: self.servers().await?,
            projects: Some(names),
            ..Kylin::default()
        };
        let mut snapshot = Snapshot::empty(Arc::new(Kylin::default()), id);
        for project in projects {
            let reply = self.endpoint.get(&blacklist::path(&project.name)).await?;
            kylin.read_entries(&project.name, &reply, &mut snapshot)?;
            snapshot
                .items
                .extend(project.item().zip(Some(project.settings)));
        }
        snapshot.put(&ManagedItem::Switch, self.switch.clone());
        Ok(Snapshot {
            dialect: Arc::new(kylin),
            ..snapshot
        })
    }

    async fn run(&mut self, statement: &Statement) -> Result<(), Problem> {
        let (Effect::Call(call) | Effect::SetSwitch { call, .. }) = &statement.effect else {
            unreachable!("Kylin's dialect renders only calls");
        };
        self.endpoint
            .call(call.method, &call.path, &call.body)
            .await?;
        if let Effect::SetSwitch { set, cleared, .. } = &statement.effect {
            self.switch = switch::after(set, cleared, self.switch.as_ref())?;
        }
        Ok(())
    }
}

#[async_trait]
impl Engine for Cluster {
    fn facts(&self) -> ClusterFacts {
        ClusterFacts {
            engine: Some(NAME.into()),
            version: None,
            fingerprint: Some(self.fingerprint.borrow().clone()),
        }
    }

    fn parallelism(&self) -> usize {
        1
    }

    /// Kylin has neither accounts nor policies to leave out, so every read is whole.
    async fn read(&self, _: Depth, _: &BTreeSet<User>) -> Result<EngineState, Problem> {
        let mut session = self.session.clone().lock_owned().await;
        // In a task of its own, the read keeps its connections even if the caller stops waiting.
        let task = tokio::spawn(async move { session.read().await });
        let objects = task
            .await
            .map_err(|error| Reason::ClusterUnreachable.because(error.to_string()))??;
        Ok(EngineState {
            objects,
            accounts: Arc::default(),
        })
    }

    async fn usage(&self) -> Result<Usage, Problem> {
        Ok(Usage {
            jobs: Ok(Vec::new()),
            busy: None,
        })
    }

    async fn defaults(&self, _: &[Login]) -> Result<BTreeMap<String, String>, Problem> {
        Ok(BTreeMap::new())
    }

    async fn run(
        &self,
        statement: &Statement,
        may_send: &(dyn Fn() -> bool + Sync),
    ) -> Result<Delivery, Problem> {
        let mut session = self.session.lock().await;
        if !may_send() {
            return Ok(Delivery::Withheld);
        }
        session.run(statement).await?;
        Ok(Delivery::Sent)
    }

    fn conceal(&self, recording: &mut Recording) {
        super::concealment::conceal(recording);
    }

    fn sampler(&self, target: &Target, _: Detail) -> Box<dyn Sampler> {
        Box::new(Tasks::new(target))
    }
}
