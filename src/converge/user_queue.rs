//! Users who wait for a pass, kept apart by the namespace that asked for it, so that one tenant's
//! thousands of routings never stand in front of another's few.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::model::User;

/// Up to this many users, the routings of several namespaces share a pass.
const FEW: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct UserQueue {
    /// None of the sets is empty.
    by_namespace: BTreeMap<Arc<str>, BTreeSet<User>>,
    /// The namespace that [`Self::take_in_turn`] has served last.
    last_served: Option<Arc<str>>,
}

impl UserQueue {
    pub fn is_empty(&self) -> bool {
        self.by_namespace.is_empty()
    }

    pub fn users(&self) -> impl Iterator<Item = &User> {
        self.by_namespace.values().flatten()
    }

    pub fn add(&mut self, namespace: &Arc<str>, user: &User) {
        let users = self.by_namespace.entry(namespace.clone()).or_default();
        users.insert(user.clone());
    }

    pub fn append(&mut self, other: Self) {
        for (namespace, users) in other.by_namespace {
            self.by_namespace
                .entry(namespace)
                .or_default()
                .extend(users);
        }
    }

    pub fn remove(&mut self, is_done: impl Fn(&User) -> bool) {
        self.by_namespace.retain(|_, users| {
            users.retain(|user| !is_done(user));
            !users.is_empty()
        });
    }

    /// Takes the namespace with the fewest users, and further ones while that makes only a few.
    pub fn take_shortest(&mut self, limit: usize) -> Self {
        let namespaces = self.by_namespace.iter();
        let mut by_length: Vec<_> = namespaces
            .map(|(it, users)| (users.len(), it.clone()))
            .collect();
        by_length.sort();
        let (mut taken, mut count) = (Self::default(), 0);
        for (length, namespace) in by_length {
            if count > 0 && count + length > FEW.min(limit) {
                break;
            }
            count += self.move_to(&mut taken, &namespace, limit);
        }
        taken
    }

    /// Takes up to `limit` users, beginning with the namespace after the one that came first the
    /// last time.
    pub fn take_in_turn(&mut self, limit: usize) -> Self {
        let mut namespaces: Vec<Arc<str>> = self.by_namespace.keys().cloned().collect();
        let served = namespaces.partition_point(|it| Some(it) <= self.last_served.as_ref());
        namespaces.rotate_left(served);
        self.last_served = namespaces.first().cloned();
        let (mut taken, mut count) = (Self::default(), 0);
        for namespace in namespaces {
            // A long queue waits for a pass of its own, where it cannot hold up the others.
            if count > 0 && count + self.by_namespace[&namespace].len() > limit {
                break;
            }
            count += self.move_to(&mut taken, &namespace, limit);
        }
        taken
    }

    /// Moves up to `limit` users of one namespace, and returns how many they were.
    fn move_to(&mut self, taken: &mut Self, namespace: &Arc<str>, limit: usize) -> usize {
        let mut users = self.by_namespace.remove(namespace).unwrap_or_default();
        if let Some(first_left) = users.iter().nth(limit).cloned() {
            let left = users.split_off(&first_left);
            self.by_namespace.insert(namespace.clone(), left);
        }
        let count = users.len();
        taken.by_namespace.insert(namespace.clone(), users);
        count
    }
}
