//! The resources of one cluster, indexed so that a pass can get those that it needs without going
//! through the routings of thousands of other users.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashMap;

use super::cached::CachedResource;
use crate::{
    converge::Footprint,
    model::{Id, User},
    resolve::may_stand_by,
};

#[derive(Default)]
pub struct Roster {
    by_id: BTreeMap<Id, Arc<CachedResource>>,
    // The indexes leave out the resources that are gone.
    for_every_pass: BTreeMap<Id, Arc<CachedResource>>,
    by_user: HashMap<User, Vec<Arc<CachedResource>>>,
    /// How many resources have each footprint.
    footprints: BTreeMap<Footprint, usize>,
}

impl Roster {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.by_id.keys()
    }

    /// In the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<CachedResource>> {
        self.by_id.values()
    }

    /// Those whose ids do not sort before `first`.
    pub fn starting_at(&self, first: Id) -> impl Iterator<Item = &Arc<CachedResource>> {
        self.by_id.range(first..).map(|(_, cached)| cached)
    }

    pub fn get(&self, id: &Id) -> Option<&Arc<CachedResource>> {
        self.by_id.get(id)
    }

    /// All that cannot be a bystander.
    pub fn for_every_pass(&self) -> Vec<Arc<CachedResource>> {
        self.for_every_pass.values().cloned().collect()
    }

    /// The own routings of these users.
    pub fn routings_of(&self, users: &BTreeSet<User>) -> Vec<Arc<CachedResource>> {
        let routings = users.iter().filter_map(|user| self.by_user.get(user));
        routings.flatten().cloned().collect()
    }

    pub fn slice_size(&self) -> usize {
        Footprint::slice_size(self.footprints.keys().copied())
    }

    /// Takes the place of the resource with the same id, if there is one.
    pub fn insert(&mut self, cached: Arc<CachedResource>) {
        if let Some(old) = self.by_id.insert(cached.id().clone(), cached.clone()) {
            self.remove_from_indexes(&old);
        }
        self.add_to_indexes(cached);
    }

    pub fn remove(&mut self, id: &Id) -> Option<Arc<CachedResource>> {
        let old = self.by_id.remove(id)?;
        self.remove_from_indexes(&old);
        Some(old)
    }

    fn add_to_indexes(&mut self, cached: Arc<CachedResource>) {
        if cached.is_gone() {
            return;
        }
        let resource = &cached.resource;
        *self.footprints.entry(Footprint::of(resource)).or_default() += 1;
        if let Some(user) = resource.identity.user() {
            let routings = self.by_user.entry(user.clone()).or_default();
            routings.push(cached.clone());
        }
        if !may_stand_by(resource) {
            self.for_every_pass.insert(resource.id.clone(), cached);
        }
    }

    fn remove_from_indexes(&mut self, old: &Arc<CachedResource>) {
        if old.is_gone() {
            return;
        }
        let footprint = Footprint::of(&old.resource);
        if let Some(count) = self.footprints.get_mut(&footprint) {
            *count -= 1;
            if *count == 0 {
                self.footprints.remove(&footprint);
            }
        }
        if let Some(user) = old.resource.identity.user()
            && let Some(routings) = self.by_user.get_mut(user)
        {
            routings.retain(|routing| !Arc::ptr_eq(routing, old));
            if routings.is_empty() {
                self.by_user.remove(user);
            }
        }
        self.for_every_pass.remove(old.id());
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    #[derive(Clone, Copy, Debug)]
    enum State {
        Plain,
        Expiring,
        Gone,
        Removed,
    }

    fn routing(name: &str, user: &str, rules: usize, state: State) -> Arc<CachedResource> {
        let rules = (0..rules).map(|rule| json!({"name": format!("r{rule}")}));
        let mut raw = json!({
            "kind": "AccountRouting",
            "metadata": {"namespace": "ns", "name": name},
            "spec": {
                "clusterRef": {"name": "warehouse"},
                "user": user,
                "queryTimeout": "1m",
                "blockRuleRefs": Vec::from_iter(rules),
            },
        });
        match state {
            State::Expiring => raw["spec"]["expiresAt"] = json!("2030-01-01T00:00:00Z"),
            State::Gone => raw["metadata"]["deletionTimestamp"] = json!("2020-01-01T00:00:00Z"),
            State::Plain | State::Removed => {}
        }
        Arc::new(CachedResource::new(serde_json::from_value(raw).unwrap()))
    }

    fn addresses<'a>(list: impl IntoIterator<Item = &'a Arc<CachedResource>>) -> Vec<usize> {
        let addresses = list.into_iter().map(|it| Arc::as_ptr(it).addr());
        let mut addresses: Vec<usize> = addresses.collect();
        addresses.sort_unstable();
        addresses
    }

    #[test]
    fn a_slice_grows_again_when_the_largest_routing_is_gone() {
        let mut roster = Roster::default();
        for name in ["a", "b"] {
            roster.insert(routing(name, name, 32, State::Plain));
        }
        roster.insert(routing("a", "a", 0, State::Plain));
        assert_eq!(roster.slice_size(), 200);
        roster.insert(routing("b", "b", 32, State::Gone));
        assert_eq!(roster.slice_size(), 500);
    }

    fn change() -> impl Strategy<Value = (String, String, usize, State)> {
        let states = vec![State::Plain, State::Expiring, State::Gone, State::Removed];
        ("[a-d]", "ann|bob", 0..30usize, prop::sample::select(states))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_indexes_agree_with_a_search_of_all_resources(changes in vec(change(), 1..16)) {
            let mut roster = Roster::default();
            for (name, user, rules, state) in changes {
                let cached = routing(&name, &user, rules, state);
                match state {
                    State::Removed => drop(roster.remove(cached.id())),
                    _ => roster.insert(cached),
                }

                let present = || roster.iter().filter(|it| !it.is_gone());
                let expiring = present().filter(|it| it.resource.expires_at.is_some());
                prop_assert_eq!(addresses(&roster.for_every_pass()), addresses(expiring));

                let ann: User = "ann".parse().unwrap();
                let hers = present().filter(|it| it.resource.identity.user() == Some(&ann));
                let found = roster.routings_of(&[ann.clone()].into());
                prop_assert_eq!(addresses(&found), addresses(hers));

                let footprints = present().map(|it| Footprint::of(&it.resource));
                prop_assert_eq!(roster.slice_size(), Footprint::slice_size(footprints));
            }
        }
    }
}
