//! Fetches the claims that continue in parts, before a pass needs them.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout};

use super::{
    cached::CachedResource,
    claim_parts::{self, Unreadable},
    context::Context,
};

/// Urgent work waits for a read, so it must not take long.
const DEADLINE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct PartReader {
    /// When some claim last could not be read.
    failed_at: Option<Instant>,
    /// A claim that probably exists is unknown, because the API server has failed. Users must wait
    /// meanwhile, or another resource could take what that claim holds for unclaimed.
    pub has_unknown_claims: bool,
}

impl PartReader {
    pub async fn read(&mut self, context: &Context, resources: &mut [Arc<CachedResource>]) {
        if self.failed_at.is_some_and(|time| time.elapsed() < RETRY) {
            return;
        }
        *self = Self::default();
        for cached in resources {
            if cached.resource.claims.is_unread() {
                self.read_one(context, Arc::make_mut(cached)).await;
            }
        }
    }

    async fn read_one(&mut self, context: &Context, cached: &mut CachedResource) {
        let resource = cached.id().clone();
        let reading = claim_parts::read(&context.kubernetes.client, &mut cached.resource);
        let error = match timeout(DEADLINE, reading).await {
            Ok(Ok(())) => {
                return context
                    .store
                    .fill_in_claims(cached, &cached.resource.claims);
            }
            // Deleting a namespace takes the parts too, and the resource must not wait for ever.
            Ok(Err(Unreadable::Lost(why))) if cached.is_terminating() => {
                tracing::warn!(%resource, "leaving the engine as it is, because {why}");
                cached.resource.claims = cached.resource.claims.cleared();
                // A guest's TenantClaim is deleted only when its empty claims are recorded.
                cached.resource.claims_unrecorded = cached.resource.is_guest();
                return;
            }
            Ok(Err(Unreadable::Lost(why))) => why,
            Ok(Err(Unreadable::Api(error))) => {
                self.has_unknown_claims = true;
                error.to_string()
            }
            Err(_) => {
                self.has_unknown_claims = true;
                "the API server did not answer in time".into()
            }
        };
        tracing::warn!(%resource, error, "cannot read the claim");
        self.failed_at = Some(Instant::now());
    }
}
