//! Releases the overload gates before Sluice lets go of their policies, because nothing would
//! release them afterwards.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, Client, api::Patch};
use serde_json::json;

use crate::{
    api::{ENGAGED, EngineCluster, Kind, RawResource},
    cli::{connection::ConnectionArgs, live},
    converge::{Pass, Sent, Turn, Unrecorded},
    engine,
    kubernetes_error::describe,
    model::{Depth, Id, Node, Resource, Scope},
    plan::PlanContext,
    resolve::{GateStates, resolve},
};

/// Returns a warning for each cluster whose gates could not be checked. If one of those gates is
/// known to be engaged, that is an error instead, unless `leave_engaged` is set.
pub async fn release_all(
    connection: &ConnectionArgs,
    client: &Client,
    raw_resources: &BTreeMap<Id, RawResource>,
    leave_engaged: bool,
) -> anyhow::Result<Vec<String>> {
    let mut clusters = BTreeMap::<Id, Vec<Resource>>::new();
    // Without its EngineTenant, nothing is sent for a guest but what releases its gate.
    for raw in raw_resources
        .values()
        .filter(|it| it.kind != Kind::EngineTenant)
    {
        let cluster = Id::cluster_of(raw);
        clusters
            .entry(cluster)
            .or_default()
            .push(Resource::new(raw));
    }
    clusters.retain(|_, resources| resources.iter().any(Resource::has_gate));

    let mut warnings = Vec::new();
    for (cluster, resources) in clusters {
        let engaged: Vec<Id> = resources
            .iter()
            .filter(|resource| !resource.engaged.is_empty())
            .map(|resource| resource.id.clone())
            .collect();
        if let Err(error) = release_in_cluster(connection, client, &cluster, resources).await {
            let cause = describe(&*error);
            if !engaged.is_empty() && !leave_engaged {
                bail!(
                    "{} is engaged and cannot be released, so it would keep refusing queries: {cause}. \
                     No finalizer was removed; pass --endpoint or --leave-engaged",
                    engaged[0]
                );
            }
            warnings.push(format!(
                "cannot make sure that the gates of {cluster} are released: {cause}"
            ));
            continue;
        }
        for id in engaged {
            remove_gate_status(client, &id, &raw_resources[&id])
                .await
                .with_context(|| format!("cannot write the status of {id}"))?;
        }
    }
    Ok(warnings)
}

async fn release_in_cluster(
    connection: &ConnectionArgs,
    client: &Client,
    cluster: &Id,
    mut resources: Vec<Resource>,
) -> anyhow::Result<()> {
    let cluster = Api::<EngineCluster>::namespaced(client.clone(), &cluster.namespace)
        .get(&cluster.name)
        .await?;
    let engine = engine::connect(&connection.target(client, &cluster).await?).await?;
    live::read_claim_parts(client, &mut resources).await?;
    for resource in &mut resources {
        // With everything paused, the only steps are those that release a gate.
        resource.paused_until = Some(Timestamp::MAX);
        // The operator may have died after it engaged a gate but before it wrote the status.
        if resource.has_gate() {
            resource.engaged.insert(Node::default());
        }
    }
    let pass = Pass {
        resolution: &mut resolve(&resources, &GateStates::new(), Timestamp::now()),
        scope: &Scope::of_objects(Depth::Protection),
        context: &mut PlanContext::default(),
        store: &Unrecorded,
        turn: &Turn::endless(),
        sent: &mut Sent::default(),
    };
    for outcome in pass.converge(Ok(&engine)).await?.outcomes.into_values() {
        if let (Some(true), Some(problem)) = (outcome.engaged, outcome.problem) {
            return Err(problem.into());
        }
    }
    Ok(())
}

async fn remove_gate_status(client: &Client, id: &Id, raw: &RawResource) -> kube::Result<()> {
    let conditions: Vec<_> = raw
        .status
        .status
        .conditions
        .iter()
        .filter(|condition| condition.type_ != ENGAGED)
        .collect();
    let patch = Patch::Merge(json!({"status": {"gates": null, "conditions": conditions}}));
    live::api(client, Some(&id.namespace), id.kind)
        .patch_status(&id.name, &Default::default(), &patch)
        .await?;
    Ok(())
}
