//! Where the claims of tenants' resources are kept. A tenant can write anything on its own
//! resources, so each claim is a TenantClaim in the cluster's namespace instead.
//!
//! The store joins each claim to its resource, or makes an orphan of it if that is gone.

use std::{collections::HashSet, sync::Arc};

use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};

use super::{
    cached::{CachedResource, is_later},
    context::Context,
    kubernetes::{Failure, in_time},
    store::{Members, Store},
};
use crate::{
    api::{TenantClaim, TenantClaimSpec},
    model::{Claims, Guest, Id},
};

/// The latest that the store knows of one TenantClaim.
pub(super) struct Record {
    claim: TenantClaim,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Stored,
    /// Someone else has deleted it, so it has to be written again.
    Lost,
    /// Sluice has deleted it. The record stays until the watch says so too, or a late event would
    /// bring the claim back.
    Deleted,
}

fn cluster_of(claim: &TenantClaim) -> Id {
    Id::cluster(&claim.namespace().unwrap_or_default(), &claim.spec.cluster)
}

fn version(claim: &TenantClaim) -> &str {
    claim
        .metadata
        .resource_version
        .as_deref()
        .unwrap_or_default()
}

impl Record {
    fn resource_id(&self) -> Id {
        let spec = &self.claim.spec;
        Id {
            kind: spec.kind,
            namespace: spec.namespace[..].into(),
            name: spec.name[..].into(),
        }
    }

    fn orphan_id(&self) -> Id {
        let id = self.resource_id();
        id.sibling(id.kind, &self.claim.orphan_name())
    }

    fn orphan(&self) -> CachedResource {
        let mut orphan = CachedResource::new(self.claim.orphan());
        orphan.is_orphan = true;
        orphan
    }
}

impl Members {
    /// Gives a guest its claims. If it is about to be stored, its orphan is no longer needed.
    pub(super) fn join_claim(&mut self, cached: &mut CachedResource, is_stored: bool) {
        let record = self.tenant_claims.get(&cached.uid);
        let record =
            record.filter(|it| it.state != State::Deleted && it.resource_id() == *cached.id());
        cached.take_tenant_claim(record.map(|it| &it.claim.spec));
        if let Some(record) = record {
            cached.resource.claims_unrecorded |=
                record.state == State::Lost && !cached.is_terminating();
            if is_stored {
                self.resources.remove(&record.orphan_id());
            }
        }
    }

    /// Brings the resource with this uid, or else its orphan, in line with the record of its claim.
    pub(super) fn follow_claim(&mut self, uid: &str) {
        let Some(record) = self.tenant_claims.get(uid) else {
            return;
        };
        let (id, orphan_id) = (record.resource_id(), record.orphan_id());
        let resource = self.resources.get(&id).filter(|it| *it.uid == *uid);
        let earlier = resource.or(self.resources.get(&orphan_id)).cloned();
        let mut cached = match resource {
            Some(resource) => {
                let mut cached = CachedResource::clone(resource);
                self.join_claim(&mut cached, true);
                cached
            }
            None if record.state == State::Deleted => {
                return drop(self.resources.remove(&orphan_id));
            }
            None => record.orphan(),
        };
        if let Some(earlier) = &earlier {
            cached.carry_over(earlier);
        }
        if cached.resource.claims_unrecorded || (cached.is_orphan && earlier.is_none()) {
            // At a restart the claims may be listed before their resources, so this asks for no
            // pass of its own.
            self.tell(|news| news.needs_resync = true);
        }
        self.resources.insert(Arc::new(cached));
    }

    fn set_state(&mut self, uid: &str, state: State) {
        if let Some(record) = self.tenant_claims.get_mut(uid) {
            record.state = state;
        }
        self.follow_claim(uid);
    }

    /// Notes that a TenantClaim no longer exists.
    fn lose_claim(&mut self, uid: &str) {
        match self.tenant_claims.get(uid).map(|record| record.state) {
            Some(State::Stored) => self.set_state(uid, State::Lost),
            Some(State::Deleted) => drop(self.tenant_claims.remove(uid)),
            Some(State::Lost) | None => {}
        }
    }
}

impl Store {
    /// Stores a version of a TenantClaim, unless a later one is known.
    pub fn put_claim(&self, mut claim: TenantClaim) {
        claim.metadata.managed_fields = None;
        let uid: Box<str> = claim.name_any().into();
        let mut clusters = self.lock();
        let members = self.members(&mut clusters, &cluster_of(&claim));
        let known = members.tenant_claims.get(&uid);
        if known.is_none_or(|known| is_later(version(&claim), version(&known.claim))) {
            let state = State::Stored;
            members
                .tenant_claims
                .insert(uid.clone(), Record { claim, state });
            members.follow_claim(&uid);
        }
    }

    /// Takes in the watch's news that a TenantClaim has been deleted.
    pub fn note_deleted_claim(&self, claim: &TenantClaim) {
        let uid = claim.name_any();
        if let Some(members) = self.lock().get_mut(&cluster_of(claim))
            && let Some(known) = members.tenant_claims.get(&*uid)
            && !is_later(version(&known.claim), version(claim))
        {
            members.lose_claim(&uid);
        }
    }

    /// Takes in a list of the TenantClaims of one namespace, or with `None` of all.
    pub fn replace_claims(&self, listed: Vec<TenantClaim>, namespace: Option<&str>) {
        let present: HashSet<String> = listed.iter().map(TenantClaim::name_any).collect();
        listed.into_iter().for_each(|claim| self.put_claim(claim));
        for (cluster, members) in self.lock().iter_mut() {
            if namespace.is_none_or(|it| *it == *cluster.namespace) {
                let known = members.tenant_claims.keys();
                let missing: Vec<_> = known
                    .filter(|uid| !present.contains(&***uid))
                    .cloned()
                    .collect();
                missing.iter().for_each(|uid| members.lose_claim(uid));
            }
        }
    }

    fn forget_claim(&self, cached: &CachedResource) {
        let mut clusters = self.lock();
        let Some(members) = clusters.get_mut(&cached.cluster) else {
            return;
        };
        let record = members.tenant_claims.get(&cached.uid);
        let watch_has_told = record.is_some_and(|it| it.state == State::Lost);
        members.set_state(&cached.uid, State::Deleted);
        if watch_has_told {
            members.lose_claim(&cached.uid);
        }
        if cached.resource.identity.user().is_none() {
            // Another resource may now be able to use its name or its part of the quota.
            members.tell(|news| news.needs_resync = true);
        }
    }
}

/// Records a guest's claims under a tenant, and returns the guest with them.
pub async fn write(
    context: &Context,
    cached: &CachedResource,
    guest: &Guest,
    tenant: &str,
    claims: &Claims,
) -> Result<Arc<CachedResource>, Failure> {
    let client = context.kubernetes.client.clone();
    let api = Api::<TenantClaim>::namespaced(client, &guest.cluster.namespace);
    let mut written = cached.clone();
    if claims.is_empty() {
        let permit = context.fence.permit().await;
        match in_time(api.delete(&cached.uid, &DeleteParams::default())).await {
            Ok(_) | Err(Failure::Outdated) => context.store.forget_claim(cached),
            Err(failure) => return Err(failure),
        }
        drop(permit);
        written.take_tenant_claim(None);
        try_to_set_finalizer(context, &mut written, false).await;
        return Ok(Arc::new(written));
    }

    if !cached.is_terminating() {
        try_to_set_finalizer(context, &mut written, true).await;
    }
    let (field, value) = cached.resource.identity.to_field();
    let spec = TenantClaimSpec {
        cluster: guest.cluster.name.to_string(),
        tenant: tenant.into(),
        namespace: cached.id().namespace.to_string(),
        kind: cached.id().kind,
        name: cached.name_in_kubernetes().into(),
        field: field.into(),
        value: value.into(),
        text: claims.encode(&guest.claim_owner),
    };
    written.take_tenant_claim(Some(&spec));
    written.resource.claims.clone_from(claims);
    let patch = Patch::Apply(TenantClaim::new(&cached.uid, spec));
    let params = PatchParams::apply("sluice").force();
    let _permit = context.fence.permit().await;
    let stored = in_time(api.patch(&cached.uid, &params, &patch)).await;
    context
        .store
        .put_claim(stored.map_err(|it| it.or_missing_crd("tenantclaims"))?);
    if claims.parts.is_some() {
        context.store.fill_in_claims(&written, claims);
    }
    Ok(Arc::new(written))
}

/// The finalizer only makes a deletion wait for the engine. A tenant can keep this patch from ever
/// succeeding, so nothing else may depend on it.
async fn try_to_set_finalizer(context: &Context, guest: &mut CachedResource, present: bool) {
    if guest.has_finalizer() != present
        && let Ok(patched) = context.kubernetes.set_finalizer(guest, present).await
    {
        guest.version.clone_from(&patched.version);
        guest.finalizers.clone_from(&patched.finalizers);
    }
}
