//! The resources that a command starts from, and the engine to which they are applied.
//!
//! With log files there is no cluster to ask, so the resources are those in the files, and the
//! engine is a newly installed one. Otherwise the files are laid over what is in Kubernetes, and
//! the engine is read.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::{Client, ResourceExt};

use super::source::{Period, Reading, Source, SourceArgs};
use crate::{
    api::{Kind, RawResource},
    cli::{
        check::{
            dialect_parser,
            dry_run::{DryRun, Resources},
        },
        connection::ConnectionArgs,
        finding::Finding,
        live,
        manifests::Files,
        terminal::{self, count},
        validation::{self, Declared},
    },
    engine::{self, offline::Premises},
    history::{
        Sink,
        queries::{Collector, History},
        replay::Baseline,
    },
    model::{Id, Resource, Snapshot, list},
};

/// The names that the manual uses, for when nothing tells the real ones.
const USUAL_CLUSTER: &str = "warehouse";
const USUAL_ACCOUNT: &str = "sluice";

#[derive(clap::Args)]
pub struct ScenarioArgs {
    /// The dialect of the engine that wrote the log files [default: the one that their format
    /// suggests]
    #[arg(long, value_name = "NAME", value_parser = dialect_parser(), requires = "audit_log")]
    engine: Option<String>,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub struct Scenario {
    pub resources: Vec<Resource>,
    pub baseline: Baseline,
}

/// The resources of one cluster as they are written.
pub struct Objects {
    pub cluster: Id,
    /// Those from files are in the order of the files.
    pub all: Vec<RawResource>,
    /// The namespace is not just the default one, so manifests have to name it.
    pub names_namespace: bool,
}

impl Objects {
    pub fn is_guest(&self, raw: &RawResource) -> bool {
        Id::of(raw).namespace != self.cluster.namespace
    }

    /// Only its EngineTenant tells which names a team's resources have in the engine.
    fn require_tenants(&self) -> Result<()> {
        if let Some(guest) = self.all.iter().find(|raw| self.is_guest(raw)).map(Id::of) {
            ensure!(
                self.all.iter().any(|raw| raw.kind == Kind::EngineTenant),
                "{guest} of namespace {} needs its EngineTenant; add the output of `kubectl get \
                 enginetenant NAME -n {} -o yaml`",
                guest.namespace,
                self.cluster.namespace
            );
        }
        Ok(())
    }
}

impl ScenarioArgs {
    pub async fn open(&self, files: Option<&Files>) -> Result<(Objects, Scenario, Source)> {
        if !self.source.has_logs() {
            return self.open_live(files).await;
        }
        let namespace = self.connection.namespace.as_deref().unwrap_or("default");
        let declared = load(files, namespace)?;
        let name = self.connection.cluster.as_deref().unwrap_or(USUAL_CLUSTER);
        let cluster = self.cluster_among(&declared)?;
        let cluster = cluster.unwrap_or_else(|| Id::cluster(namespace, name));
        let own = declared.into_iter().filter(|it| it.cluster_id() == cluster);
        let all = own.map(|declared| declared.raw).collect();
        let objects = self.objects(cluster, all, namespace);
        objects.require_tenants()?;
        let source = self.source.open_logs(&self.period)?;
        let suggested = source.log_format().expect("it has logs").dialects();
        let scenario = match &self.engine {
            Some(dialect) => Scenario::offline(&objects.all, &[dialect]),
            None => Scenario::offline(&objects.all, suggested),
        };
        Ok((objects, scenario, source))
    }

    /// The connection is always that of the live EngineCluster, so that no file can have the
    /// password sent elsewhere.
    async fn open_live(&self, files: Option<&Files>) -> Result<(Objects, Scenario, Source)> {
        let client = self.connection.client().await.context(super::NO_CLUSTER)?;
        let declared = load(files, client.default_namespace())?;
        let cluster = match self.cluster_among(&declared)? {
            Some(cluster) => cluster,
            None => {
                let only = self.connection.engine_cluster(&client).await?;
                Id::cluster(client.default_namespace(), &only.name_any())
            }
        };
        let engine_cluster = kube::Api::namespaced(client.clone(), &cluster.namespace)
            .get_opt(&cluster.name)
            .await
            .with_context(|| format!("cannot read {cluster}"))?
            .with_context(|| format!("namespace {} has no {cluster}", cluster.namespace))
            .context(super::NO_CLUSTER)?;
        let target = self.connection.target(&client, &engine_cluster).await?;
        let engine = engine::connect(&target).await?;
        let source = self
            .source
            .open_table(&self.period, &*engine, &target)
            .await?;

        let mut live = live::resources(&client, Some(&cluster.namespace)).await?;
        live.retain(|_, raw| Id::cluster_of(raw) == cluster);
        let (mut all, mut resources) = (Vec::new(), Vec::new());
        for declared in declared.into_iter().filter(|it| it.cluster_id() == cluster) {
            resources.push(live::applied(
                &declared.raw,
                live.remove(&declared.id).as_ref(),
            ));
            all.push(declared.raw);
        }
        resources.extend(live.values().map(Resource::new));
        all.extend(live.into_values());
        let snapshot = engine::read_everything(&*engine).await?;
        let scenario = Scenario::live(&client, snapshot, resources).await?;
        Ok((
            self.objects(cluster, all, client.default_namespace()),
            scenario,
            source,
        ))
    }

    fn objects(&self, cluster: Id, all: Vec<RawResource>, default_namespace: &str) -> Objects {
        Objects {
            names_namespace: self.connection.namespace.is_some()
                || *cluster.namespace != *default_namespace,
            cluster,
            all,
        }
    }

    /// The one cluster that the files are for, if they hold anything.
    fn cluster_among(&self, declared: &[Declared]) -> Result<Option<Id>> {
        let mut clusters: BTreeSet<Id> = declared.iter().map(Declared::cluster_id).collect();
        if let Some(name) = &self.connection.cluster {
            clusters.retain(|id| *id.name == **name);
            ensure!(
                declared.is_empty() || !clusters.is_empty(),
                "the files hold nothing for EngineCluster {name}"
            );
        }
        ensure!(
            clusters.len() <= 1,
            "the files are for several EngineClusters, {}; choose one with --cluster, or give only its files",
            list(
                clusters
                    .iter()
                    .map(|id| format!("{}/{}", id.namespace, id.name))
            )
        );
        Ok(clusters.pop_first())
    }
}

/// Prints what is wrong with the files, and fails if that is an error.
fn load(files: Option<&Files>, namespace: &str) -> Result<Vec<Declared>> {
    let Some(files) = files else {
        return Ok(Vec::new());
    };
    let mut loaded = validation::load(files, namespace);
    loaded.findings.sort();
    terminal::print_to_stderr(&Vec::from_iter(loaded.findings.iter().map(Finding::line)))?;
    let errors = loaded.findings.iter().filter(|it| it.is_error()).count();
    if errors > 0 {
        bail!("the files have {}", count(errors, "error"));
    }
    Ok(loaded.declared)
}

/// The history is played as if each resource had been in force throughout.
fn in_force(resource: Resource) -> Resource {
    Resource {
        paused_until: None,
        observes: false,
        tracked: false,
        ..resource
    }
}

impl Scenario {
    /// The engine has the first of the `dialects` that lacks the least of what the objects use.
    pub fn offline(objects: &[RawResource], dialects: &[&str]) -> Self {
        let mut premises = Premises {
            own_user: USUAL_ACCOUNT.into(),
            ..Premises::default()
        };
        let mut all = Vec::new();
        for (position, raw) in objects.iter().enumerate() {
            let resource = Resource {
                // As in `check`, the one that is earlier in the files wins a conflict.
                created: Timestamp::from_second(position as i64).unwrap_or(Timestamp::MAX),
                ..in_force(Resource::new(raw))
            };
            if let Ok(desired) = &resource.desired {
                premises.suppose(desired);
            }
            all.push(resource);
        }
        let resources = Resources {
            declared_count: all.len(),
            all,
        };
        let mut candidates = Vec::new();
        for engine in premises.engines() {
            if let Some(rank) = dialects
                .iter()
                .position(|name| *name == engine.dialect.name())
            {
                let lacks = DryRun::new(&resources, &engine, |_| true).unsupported_count();
                candidates.push(((lacks, rank), engine));
            }
        }
        let best = candidates.into_iter().min_by_key(|(fit, _)| *fit);
        let (_, engine) = best.expect("each dialect has an offline engine");
        Self {
            resources: resources.all,
            baseline: Baseline {
                engine,
                is_live: false,
            },
        }
    }

    pub async fn live(
        client: &Client,
        snapshot: Snapshot,
        mut resources: Vec<Resource>,
    ) -> Result<Self> {
        live::read_claim_parts(client, &mut resources).await?;
        Ok(Self {
            resources: resources.into_iter().map(in_force).collect(),
            baseline: Baseline {
                engine: snapshot,
                is_live: true,
            },
        })
    }

    /// The same engine once these objects have been applied, which include all that stay.
    pub fn with(self, objects: &[RawResource]) -> Self {
        if !self.baseline.is_live {
            return Self::offline(objects, &[self.baseline.engine.dialect.name()]);
        }
        let mut resources: BTreeMap<Id, Resource> = self
            .resources
            .into_iter()
            .map(|it| (it.id.clone(), it))
            .collect();
        for mut resource in objects.iter().map(Resource::new) {
            if let Some(known) = resources.remove(&resource.id) {
                (resource.claims, resource.created) = (known.claims, known.created);
                resource.guest = known.guest;
            }
            resources.insert(resource.id.clone(), in_force(resource));
        }
        Self {
            resources: resources.into_values().collect(),
            ..self
        }
    }

    /// Leaves out the routings and schedules that expire, such as those of an incident.
    pub fn forget_temporary_changes(&mut self) {
        self.resources
            .retain(|it| it.expires_at.is_none() || it.id.kind.has_engine_name());
    }

    /// Reads the history into memory, and shows it to `report` on the way.
    pub async fn read(
        &self,
        source: Source,
        report: Option<&dyn Sink>,
        has_literals: bool,
    ) -> Result<(History, Reading)> {
        let engine = &self.baseline.engine;
        let admission = self.baseline.admission().with_context(|| {
            format!(
                "the queries of {} cannot be replayed",
                engine.dialect.name()
            )
        })?;
        let collector = Collector::new(engine, admission, &self.resources, has_literals);
        let mut sinks: Vec<&dyn Sink> = vec![&collector];
        sinks.extend(report);
        let reading = source.read(sinks).await?;
        Ok((collector.finish(), reading))
    }
}
