//! The routings that a pass has left in the store. They are fetched only if the pass asks for them,
//! and so may be newer than its own resources.

use std::sync::{Arc, OnceLock};

use foldhash::HashSet;

use super::{cached::CachedResource, store::Store};
use crate::{
    model::{Id, Resource, Scope},
    resolve::Bystanders,
};

pub struct StoredBystanders<'a> {
    store: &'a Store,
    cluster: &'a Id,
    scope: &'a Scope,
    /// The pass's own resources.
    taken: &'a [Arc<CachedResource>],
    fetched: OnceLock<Vec<Arc<CachedResource>>>,
}

impl<'a> StoredBystanders<'a> {
    pub fn new(
        store: &'a Store,
        cluster: &'a Id,
        scope: &'a Scope,
        taken: &'a [Arc<CachedResource>],
    ) -> Self {
        Self {
            store,
            cluster,
            scope,
            taken,
            fetched: OnceLock::new(),
        }
    }

    fn fetch(&self) -> Vec<Arc<CachedResource>> {
        let is_outside = |cached: &CachedResource| !self.scope.includes(&cached.resource);
        let taken = self.taken.iter().filter(|cached| is_outside(cached));
        let taken: HashSet<&Id> = taken.map(|cached| cached.id()).collect();
        let mut routings = self.store.resources(self.cluster);
        routings.retain(|cached| is_outside(cached) && !taken.contains(cached.id()));
        routings
    }
}

impl Bystanders for StoredBystanders<'_> {
    fn list(&self) -> Vec<&Resource> {
        let routings = self.fetched.get_or_init(|| self.fetch());
        routings.iter().map(|cached| &cached.resource).collect()
    }
}
