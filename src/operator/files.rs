//! Keeps the ConfigMap with the settings that an engine reads only as it starts. This needs no
//! connection, since the engine's pods may be waiting to mount it. The ConfigMap is deleted with
//! its owner, the EngineCluster.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api, ResourceExt,
    api::{ObjectMeta, PostParams},
};

use super::{
    cached::CachedResource,
    context::Context,
    kubernetes::{Failure, in_time},
};
use crate::{
    api::{self, ClusterFacts, Reason},
    engine,
    model::{Desired, Problem},
};

type Contents = BTreeMap<String, String>;

#[derive(Default)]
pub struct Files {
    /// What the ConfigMap was last made to hold.
    wanted: Option<Contents>,
    /// Whether to look at it again although that has not changed.
    pub is_due: bool,
    /// Why it does not hold that.
    problem: Option<Problem>,
}

fn name(cluster: &CachedResource) -> String {
    format!("{}-engine-config", cluster.id().name)
}

fn wanted(cluster: &CachedResource, facts: Option<&ClusterFacts>) -> Option<Contents> {
    let Ok(Desired::Cluster(settings)) = &cluster.resource.desired else {
        return None;
    };
    let facts = facts.unwrap_or(&cluster.engine_cluster.as_ref()?.facts);
    engine::files(cluster.cluster_spec()?.engine, facts, settings)
}

impl Files {
    /// Looks at the ConfigMap if what is wanted has changed, or if that is due.
    pub async fn keep(
        &mut self,
        context: &Context,
        cluster: &CachedResource,
        facts: Option<&ClusterFacts>,
        is_paused: bool,
    ) {
        let may_write = !is_paused && !cluster.is_terminating();
        let (true, Some(wanted)) = (may_write, wanted(cluster, facts)) else {
            *self = Self::default();
            return;
        };
        if !self.is_due && self.wanted.as_ref() == Some(&wanted) {
            return;
        }
        // A cluster with no such settings needs no permission for ConfigMaps.
        let is_needed = wanted.values().any(|text| !text.is_empty());
        let written = write(context, cluster, &wanted, is_needed).await;
        *self = Self {
            wanted: Some(wanted),
            is_due: false,
            problem: if is_needed { written.err() } else { None },
        };
    }

    /// The problem with the EngineCluster's settings, given what the plan made of them.
    pub fn problem(&self, cluster: &CachedResource, planned: Option<Problem>) -> Option<Problem> {
        match planned {
            Some(problem) if problem.reason.stalls() => Some(problem),
            _ if self.problem.is_some() => self.problem.clone(),
            Some(problem) if problem.reason == Reason::RestartRequired => {
                Some(problem.reason.because(match self.wanted {
                    Some(_) => format!("{problem}, which are in ConfigMap {}", name(cluster)),
                    None => {
                        format!("{problem}, which Sluice puts in a ConfigMap once it may write")
                    }
                }))
            }
            planned => planned,
        }
    }
}

async fn write(
    context: &Context,
    cluster: &CachedResource,
    wanted: &Contents,
    may_create: bool,
) -> Result<(), Problem> {
    let (id, name) = (cluster.id(), name(cluster));
    let api = Api::<ConfigMap>::namespaced(context.kubernetes.client.clone(), &id.namespace);
    let failed = |failure: Failure| {
        Reason::ConfigMapNotWritten.because(format!(
            "cannot write ConfigMap {name}: {failure}; check that the chart has \
             engineConfigMaps: true; Sluice tries again at each resync"
        ))
    };
    let found = in_time(api.get_opt(&name)).await.map_err(failed)?;
    let data = Some(wanted.clone());
    let params = PostParams {
        dry_run: false,
        field_manager: Some("sluice".into()),
    };
    let _permit = context.fence.permit().await;
    let written = match found {
        Some(found) if !is_owned_by(&found, cluster) => {
            let message = format!("ConfigMap {name} does not belong to {id}; delete it");
            return Err(Reason::Conflict.because(message));
        }
        // The version that was read goes along, so this cannot replace a newcomer of the same name.
        Some(found) if found.data != data => {
            in_time(api.replace(&name, &params, &ConfigMap { data, ..found })).await
        }
        None if may_create => in_time(api.create(&params, &new_config_map(cluster, data))).await,
        _ => return Ok(()),
    };
    written.map_err(failed)?;
    tracing::info!("wrote ConfigMap {name}");
    Ok(())
}

fn is_owned_by(config_map: &ConfigMap, cluster: &CachedResource) -> bool {
    let mut owners = config_map.owner_references().iter();
    owners.any(|owner| *owner.uid == *cluster.uid)
}

fn new_config_map(cluster: &CachedResource, data: Option<Contents>) -> ConfigMap {
    let owner = OwnerReference {
        api_version: api::API_VERSION.into(),
        kind: cluster.id().kind.to_string(),
        name: cluster.id().name.to_string(),
        uid: cluster.uid.to_string(),
        controller: Some(true),
        block_owner_deletion: None,
    };
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(name(cluster)),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        },
        data,
        ..ConfigMap::default()
    }
}
