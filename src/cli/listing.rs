//! Lists the resources of a namespace together with the *guests* of its clusters, which are the
//! resources that tenants have in their own namespaces.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::future::join_all;
use kube::{Api, Client, ResourceExt};

use super::view_client::ViewClient;
use crate::{
    api::{Kind, RawResource, Spec, TenantClaim},
    kubernetes_error::{describe, is_forbidden},
    model::Id,
};

pub struct Listing {
    resources: Vec<RawResource>,
    claims: Vec<TenantClaim>,
    /// For each cluster, the tenants' namespaces that the caller may not list, and why.
    hidden: BTreeMap<Id, BTreeMap<String, String>>,
}

impl Listing {
    /// Reads as much as the caller may. A namespace of `None` stands for all namespaces.
    pub async fn read(client: &Client, namespace: Option<&str>) -> Result<Self> {
        let mut listing = Self {
            resources: list(client, namespace).await?,
            claims: Vec::new(),
            hidden: BTreeMap::new(),
        };
        let mut kinds = listing.resources.iter().map(|raw| raw.kind);
        if kinds.any(|kind| kind == Kind::EngineTenant) {
            listing.claims = tenant_claims(client, namespace).await?;
        }
        if let Some(own) = namespace {
            listing.add_guests(client, own).await?;
        }
        Ok(listing)
    }

    async fn add_guests(&mut self, client: &Client, own: &str) -> Result<()> {
        let mut lendings = BTreeSet::new();
        for raw in &self.resources {
            if let Ok(Spec::Tenant(tenant)) = raw.decode() {
                let namespaces = tenant.namespaces.into_iter();
                lendings.extend(namespaces.map(|it| (Id::cluster_of(raw), it.0)));
            }
        }
        // A namespace that a tenant no longer lists may still hold something.
        for TenantClaim { spec, .. } in &self.claims {
            lendings.insert((Id::cluster(own, &spec.cluster), spec.namespace.clone()));
        }
        for (cluster, namespace) in lendings {
            match list(client, Some(&namespace)).await {
                Ok(mut guests) => {
                    guests.retain(|raw| Id::cluster_of(raw) == cluster);
                    self.resources.extend(guests);
                }
                Err(error) if is_forbidden(&error) => {
                    let hidden = self.hidden.entry(cluster).or_default();
                    hidden.insert(namespace, describe(&*error));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Gets from the operator the guests that the caller may not list.
    pub async fn complete(&mut self, client: &Client) -> Result<()> {
        for (cluster, hidden) in std::mem::take(&mut self.hidden) {
            let cause = hidden.values().next().cloned().unwrap_or_default();
            let refusal = format!("the command needs the resources of the tenants, and {cause}");
            let mut guests = ViewClient::new(client, cluster, refusal).guests().await?;
            guests.retain(|raw| hidden.contains_key(&*Id::of(raw).namespace));
            self.resources.extend(guests);
        }
        Ok(())
    }

    /// The tenants' namespaces that this listing lacks.
    pub fn hidden_namespaces(&self) -> BTreeSet<String> {
        let namespaces = self.hidden.values().flat_map(BTreeMap::keys);
        namespaces.cloned().collect()
    }

    /// Gives each guest its claim. A terminating resource is left out once it has neither Sluice's
    /// finalizer nor a claim.
    pub fn into_resources(self) -> BTreeMap<Id, RawResource> {
        let hidden = self.hidden_namespaces();
        let mut claims = BTreeMap::new();
        for claim in self.claims {
            // Otherwise its resource would be taken for gone.
            if !hidden.contains(&claim.spec.namespace) {
                claims.insert(Some(claim.name_any()), claim);
            }
        }
        let mut resources = self.resources;
        for raw in &mut resources {
            raw.tenant_claim = claims.remove(&raw.uid()).map(|it| Box::new(it.spec));
        }
        resources.extend(claims.values().map(TenantClaim::orphan));
        resources.retain(|raw| {
            raw.metadata.deletion_timestamp.is_none()
                || raw.has_finalizer()
                || raw.tenant_claim.is_some()
        });
        let with_id = |raw| (Id::of(&raw), raw);
        resources.into_iter().map(with_id).collect()
    }
}

/// A namespace of `None` stands for all namespaces.
pub fn api(client: &Client, namespace: Option<&str>, kind: Kind) -> Api<RawResource> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &kind.resource()),
        None => Api::all_with(client.clone(), &kind.resource()),
    }
}

/// Of several failures, it always reports that of the first kind.
async fn list(client: &Client, namespace: Option<&str>) -> Result<Vec<RawResource>> {
    let lists = Kind::ALL
        .map(|kind| async move { api(client, namespace, kind).list(&Default::default()).await });
    let mut resources = Vec::new();
    for (kind, list) in Kind::ALL.into_iter().zip(join_all(lists).await) {
        // The operator of release 0.1.0 does not bring these kinds.
        let is_recent = matches!(kind, Kind::EngineTenant | Kind::WorkloadSchedule);
        match list {
            Ok(list) => resources.extend(list.items),
            Err(kube::Error::Api(status)) if status.code == 404 && is_recent => {}
            Err(error) => {
                return Err(error).context(format!("cannot list {}", kind.resource().plural));
            }
        }
    }
    Ok(resources)
}

async fn tenant_claims(client: &Client, namespace: Option<&str>) -> Result<Vec<TenantClaim>> {
    let api: Api<TenantClaim> = match namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let list = api.list(&Default::default()).await;
    Ok(list.context("cannot list tenantclaims")?.items)
}
