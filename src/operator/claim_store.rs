//! The operator's [`ClaimStore`], which records claims on the resources in Kubernetes. Each pass
//! makes its own.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
};

use async_trait::async_trait;

use super::{
    cached::CachedResource,
    claim_parts,
    context::Context,
    kubernetes::{Failure, in_time},
    tenant_claims,
};
use crate::{
    api::{Kind, Reason},
    converge::{API_CONCURRENCY, ClaimStore, run_concurrently},
    model::{Claims, Found, Id, Problem, Resource},
    resolve::Resolution,
};

/// Reading one resource costs the API server about as much as listing this many.
const LIST_RATIO: usize = 8;

pub struct KubernetesClaims<'a> {
    context: &'a Context,
    /// As they were when the pass began, in the order of the resolution.
    resources: &'a [Arc<CachedResource>],
    /// The EngineTenant of each guest that has one, by position.
    tenants: Vec<Option<&'a Id>>,
    writes: Mutex<Writes>,
}

/// What came of the pass's requests so far.
#[derive(Default)]
pub struct Writes {
    /// The replies to its patches, by position.
    patched: BTreeMap<usize, Arc<CachedResource>>,
    /// Some resource has changed under the pass, and will be looked at again.
    pub met_outdated: bool,
    /// A request has failed for another reason.
    pub met_failure: bool,
}

async fn about_parts(request: impl Future<Output = kube::Result<()>>) -> Result<(), Failure> {
    in_time(request)
        .await
        .map_err(|it| it.or_missing_crd("claimparts"))
}

/// Logs the resources that new claims take over.
fn log_adoptions(resource: &Resource, claims: &Claims) {
    let (true, Some(claim)) = (resource.adopt, claims.latest()) else {
        return;
    };
    let before = resource.claims.on(&claim.engine);
    for (item, hold) in claim.distinct() {
        let was_held = || before.is_some_and(|it| it.items().any(|held| held == item));
        if item.object().is_some() && hold.found != Found::Absent && !was_held() {
            tracing::info!(resource = %resource.id, "adopted {item}");
        }
    }
}

impl<'a> KubernetesClaims<'a> {
    pub fn new(
        context: &'a Context,
        resources: &'a [Arc<CachedResource>],
        resolution: &Resolution<'a>,
    ) -> Self {
        let tenancies = resolution.resources.iter().map(|it| it.tenancy);
        let tenants = tenancies.map(|it| Some(it?.id)).collect();
        Self {
            context,
            resources,
            tenants,
            writes: Mutex::default(),
        }
    }

    pub fn writes(&self) -> MutexGuard<'_, Writes> {
        self.writes.lock().expect("no holder panics")
    }

    /// A resource with this pass's own patches.
    pub fn latest(&self, position: usize) -> Arc<CachedResource> {
        let patched = self.writes().patched.get(&position).cloned();
        patched.unwrap_or_else(|| self.resources[position].clone())
    }

    /// Notes that a request about a resource has failed, and says what that means for the resource.
    pub fn note_failure(&self, position: usize, failure: &Failure) -> Problem {
        match failure {
            Failure::Outdated => self.writes().met_outdated = true,
            Failure::Api(error) => {
                let resource = self.resources[position].id();
                tracing::warn!(%resource, error, "cannot write to the API server");
                self.writes().met_failure = true;
            }
        }
        let message = format!("cannot record the claim, so nothing is sent: {failure}");
        Reason::ClaimNotRecorded.because(message)
    }

    async fn write(
        &self,
        position: usize,
        cached: &CachedResource,
        mut claims: Claims,
    ) -> Result<Arc<CachedResource>, Failure> {
        let (kubernetes, id) = (&self.context.kubernetes, cached.resource.claim_owner());
        let recorded = &cached.resource.claims;
        if cached.is_terminating() && claims.is_empty() && !cached.resource.is_cluster() {
            // The parts go first, since nothing would remove them once the resource is gone.
            if recorded.parts.is_some() {
                self.delete_parts(cached, None).await?;
            }
            if !cached.resource.is_guest() {
                return kubernetes.set_finalizer(cached, false).await;
            }
        }

        claims.revision = recorded.revision + 1;
        let texts = claims.split(id, cached.claim_room);
        let stays_in_parts = claims.parts.is_some() && recorded.parts.is_some();
        let has_no_place = cached.is_orphan && !cached.resource.is_guest();
        if has_no_place || (cached.is_terminating() && stays_in_parts) {
            return Ok(self.shrink_in_memory(cached, claims));
        }
        if claims.parts.is_some() {
            let _permit = self.context.fence.permit().await;
            about_parts(claim_parts::create(&kubernetes.client, id, &claims, texts)).await?;
        }
        let patched = match &cached.resource.guest {
            Some(guest) => {
                let tenant = self.tenants[position].map(|id| &id.name);
                let tenant = tenant.or(guest.tenant.as_ref()).map_or("", |name| name);
                tenant_claims::write(self.context, cached, guest, tenant, &claims).await?
            }
            None => kubernetes.set_claims(cached, &claims).await?,
        };
        if recorded.parts.is_some()
            && let Err(error) = self.delete_parts(cached, Some(claims.revision)).await
        {
            tracing::warn!(resource = %id, %error, "cannot delete the claim's older parts");
        }
        Ok(patched)
    }

    /// Updates the claims of a terminating resource in the cache only. An orphan of the owner's has
    /// no other place for them. And Kubernetes creates no ClaimPart in a namespace that is being
    /// deleted, so the progress of a large deletion is not written until the remaining claim fits
    /// the annotation. After a restart, that progress is worked out again.
    fn shrink_in_memory(&self, cached: &CachedResource, mut claims: Claims) -> Arc<CachedResource> {
        claims.revision = cached.resource.claims.revision;
        claims.parts.clone_from(&cached.resource.claims.parts);
        self.context.store.fill_in_claims(cached, &claims);
        let mut cached = cached.clone();
        cached.resource.claims = claims;
        Arc::new(cached)
    }

    async fn delete_parts(
        &self,
        owner: &CachedResource,
        before: Option<u64>,
    ) -> Result<(), Failure> {
        let client = &self.context.kubernetes.client;
        let _permit = self.context.fence.permit().await;
        about_parts(claim_parts::delete(
            client,
            owner.resource.claim_owner(),
            before,
        ))
        .await
    }

    /// When many routings need confirming, lists them in one request instead of reading each, and
    /// removes from `unconfirmed` those that have not changed.
    async fn confirm_by_list(&self, unconfirmed: &mut Vec<(usize, Arc<CachedResource>)>) {
        let mut by_namespace = BTreeMap::<Arc<str>, Vec<Arc<CachedResource>>>::new();
        for (_, cached) in unconfirmed.iter() {
            if cached.id().kind == Kind::AccountRouting {
                let routings = by_namespace
                    .entry(cached.id().namespace.clone())
                    .or_default();
                routings.push(cached.clone());
            }
        }
        for (namespace, routings) in by_namespace {
            if routings.len() > API_CONCURRENCY
                && routings.len() * LIST_RATIO > self.context.store.count(&namespace)
                && let Ok(live) = self.context.kubernetes.versions(&routings[0]).await
            {
                unconfirmed.retain(|(_, cached)| {
                    let live_version = live.get(&*cached.uid).map(String::as_str);
                    !cached.has_finalizer() || live_version != Some(&cached.version)
                });
            }
        }
    }
}

#[async_trait]
impl ClaimStore for KubernetesClaims<'_> {
    async fn record(&self, resource: usize, claims: Claims) -> Result<Claims, Problem> {
        let cached = self.latest(resource);
        let written = self.write(resource, &cached, claims).await;
        let patched = written.map_err(|failure| self.note_failure(resource, &failure))?;
        log_adoptions(&cached.resource, &patched.resource.claims);
        let stored = patched.resource.claims.clone();
        self.writes().patched.insert(resource, patched);
        Ok(stored)
    }

    async fn confirm(&self, resources: &BTreeSet<usize>) -> Vec<(usize, Problem)> {
        let mut unconfirmed = Vec::new();
        for position in resources {
            unconfirmed.push((*position, self.latest(*position)));
        }
        self.confirm_by_list(&mut unconfirmed).await;
        let unconfirmed = &unconfirmed;
        let failures = run_concurrently(unconfirmed.len(), API_CONCURRENCY, |index| async move {
            let (position, cached) = &unconfirmed[index];
            let failure = self.context.kubernetes.confirm(cached).await.err()?;
            Some((*position, self.note_failure(*position, &failure)))
        });
        failures.await.into_iter().flatten().collect()
    }
}
