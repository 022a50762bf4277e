//! Asks the operator what it sees in an engine, for a caller who may not read the engine's Secret,
//! and for the resources of tenants, whose namespaces the caller may not list.
//!
//! The command talks only to the API server, and the request names only a cluster, a subject and
//! perhaps a user.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use async_trait::async_trait;
use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{WatchEvent, WatchParams},
};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::finding::print_warnings;
use crate::{
    api::{
        EngineClusterSpec, EngineView, EngineViewSpec, RawResource, Reference, ViewPart,
        ViewSubject,
    },
    engine::{self, Engine, Sampler, Target},
    kubernetes_error::describe,
    model::{Id, Sample, User},
};

/// An operator that is at work says so three times in this time.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone)]
pub struct ViewClient {
    api: Api<EngineView>,
    cluster: Id,
    /// Why the command cannot read by itself what it asks for.
    refusal: String,
}

struct Answer {
    operator_version: String,
    parts: Vec<ViewPart>,
}

impl Answer {
    fn decode<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        ViewPart::join(&self.parts).with_context(|| {
            let version = &self.operator_version;
            format!("cannot understand the operator; use the command of its version, {version}")
        })
    }
}

impl ViewClient {
    pub fn new(client: &Client, cluster: Id, refusal: String) -> Self {
        Self {
            api: Api::namespaced(client.clone(), &cluster.namespace),
            cluster,
            refusal,
        }
    }

    /// The resources that other namespaces have on the cluster.
    pub async fn guests(&self) -> anyhow::Result<Vec<RawResource>> {
        self.ask(ViewSubject::Tenants, None).await?.decode()
    }

    /// The WorkloadPolicies among the [`guests`](Self::guests).
    pub async fn guest_policies(&self) -> anyhow::Result<Vec<RawResource>> {
        self.ask(ViewSubject::TenantPolicies, None).await?.decode()
    }

    /// An engine that plays back the replies which the operator has got.
    pub async fn engine(
        &self,
        spec: &EngineClusterSpec,
        explained: Option<&User>,
    ) -> anyhow::Result<Arc<dyn Engine>> {
        let answer = self.ask(ViewSubject::State, explained).await?;
        if answer.operator_version != VERSION {
            print_warnings(vec![format!(
                "the operator has version {} and this command has {VERSION}, so the operator may \
                 not have read all that the command needs; use the same version",
                answer.operator_version
            )])?;
        }
        let target = Target::playing(spec, &self.cluster.namespace, answer.decode()?);
        Ok(engine::connect(&target).await?)
    }

    /// Takes the first sample at once, so that a missing permission or operator is an error.
    pub async fn sampler(&self) -> anyhow::Result<Box<dyn Sampler>> {
        Ok(Box::new(OperatorSampler {
            first: Some(self.sample().await?),
            client: self.clone(),
        }))
    }

    async fn sample(&self) -> anyhow::Result<Sample> {
        self.ask(ViewSubject::Load, None).await?.decode()
    }

    async fn ask(&self, subject: ViewSubject, user: Option<&User>) -> anyhow::Result<Answer> {
        let view = self.create(subject, user).await?;
        let answer = self.receive(&view).await;
        // If this fails, the operator deletes the request.
        let deletion = self.api.delete(&view.name_any(), &Default::default()).await;
        drop(deletion);
        answer
    }

    async fn create(
        &self,
        subject: ViewSubject,
        user: Option<&User>,
    ) -> anyhow::Result<EngineView> {
        let spec = EngineViewSpec {
            cluster_ref: Reference {
                name: self.cluster.name.to_string(),
            },
            subject,
            user: user.map(User::to_string),
        };
        let mut view = EngineView::new("", spec);
        view.metadata.name = None;
        view.metadata.generate_name = Some("sluice-".into());
        let refusal = &self.refusal;
        match self.api.create(&Default::default(), &view).await {
            Err(kube::Error::Api(status)) if status.code == 403 => bail!(
                "{refusal}. The role `inspect` of Sluice's chart would do instead, since it lets \
                 you ask the operator"
            ),
            Err(kube::Error::Api(status)) if status.code == 404 => bail!(
                "{refusal}. The operator cannot be asked instead until the CRD EngineView is \
                 installed"
            ),
            created => created.context("cannot create an EngineView to ask the operator"),
        }
    }

    /// A watch is told of every version of the status, and so gets each part.
    async fn receive(&self, view: &EngineView) -> anyhow::Result<Answer> {
        const UNWATCHABLE: &str = "cannot watch for the operator's answer";
        let own = WatchParams::default().fields(&format!("metadata.name={}", view.name_any()));
        let since = view.resource_version().unwrap_or_default();
        let events = self.api.watch(&own.disable_bookmarks(), &since).await;
        let mut events = events.context(UNWATCHABLE)?.boxed();
        let mut parts = Vec::new();
        loop {
            let Ok(event) = timeout(LONGEST_SILENCE, events.next()).await else {
                bail!(
                    "the operator does not answer, so check that it is running and watches \
                     namespace {}. It was asked for this reason: {}",
                    self.cluster.namespace,
                    self.refusal
                );
            };
            let status = match event.transpose().context(UNWATCHABLE)? {
                Some(WatchEvent::Modified(view)) => view.status,
                Some(WatchEvent::Deleted(_)) => {
                    bail!("the operator has too many requests from this namespace; try again")
                }
                Some(WatchEvent::Error(status)) => {
                    return Err(kube::Error::Api(status)).context(UNWATCHABLE);
                }
                Some(_) => None,
                None => bail!("the watch ended before the operator had answered; try again"),
            };
            let Some(status) = status else {
                continue;
            };
            if let Some(error) = status.error {
                bail!("the operator cannot read the engine: {error}");
            }
            let Some(part) = status.part else {
                continue;
            };
            // A new leader begins the answer again.
            if part.number == 1 {
                parts.clear();
            }
            ensure!(
                part.number as usize == parts.len() + 1,
                "a part of the operator's answer is missing; try again"
            );
            let is_last = part.number == part.of;
            parts.push(part);
            if is_last {
                return Ok(Answer {
                    operator_version: status.operator_version,
                    parts,
                });
            }
        }
    }
}

struct OperatorSampler {
    client: ViewClient,
    first: Option<Sample>,
}

#[async_trait]
impl Sampler for OperatorSampler {
    async fn sample_within(&mut self, _: Duration) -> Sample {
        if let Some(first) = self.first.take() {
            return first;
        }
        self.client.sample().await.unwrap_or_else(|error| Sample {
            partial: true,
            gaps: vec![describe(&*error)].into(),
            ..Sample::default()
        })
    }
}
