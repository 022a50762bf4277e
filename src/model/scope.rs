//! How much of an engine a pass looks at.

use std::collections::BTreeSet;

use super::{ManagedItem, Resource, User};

/// How much of an engine to read. Each depth includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Groups, rules, Sluice's own account and the users that are asked for, which is all that it
    /// takes to protect a busy engine. The frontend answers all of this by itself, so it can be
    /// read while the backends are busy.
    Protection,
    /// Also the policies and the cluster's settings.
    Policies,
    /// Also every account.
    Everything,
}

/// Which groups, rules and policies to plan. This does not change what is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Objects {
    All,
    /// Those that have yet to be applied, and those that other planned resources depend on. Drift in
    /// the rest is left to a resync.
    Needed,
}

/// The items that a pass may act on. An item that concerns one user is covered if that user is in
/// `users`. Any other item is covered if `depth` is enough to read it.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    pub depth: Depth,
    /// `None` is every user.
    pub users: Option<BTreeSet<User>>,
    pub objects: Objects,
}

impl Scope {
    pub fn everything() -> Self {
        Self {
            depth: Depth::Everything,
            users: None,
            objects: Objects::All,
        }
    }

    pub fn of_objects(depth: Depth) -> Self {
        Self::of_users(depth, BTreeSet::new())
    }

    pub fn of_users(depth: Depth, users: BTreeSet<User>) -> Self {
        Self {
            depth,
            users: Some(users),
            objects: Objects::All,
        }
    }

    pub fn with_objects(self, objects: Objects) -> Self {
        Self { objects, ..self }
    }

    pub fn has_user(&self, user: &User) -> bool {
        self.users.as_ref().is_none_or(|users| users.contains(user))
    }

    /// Whether it is anything but the own routing of a user outside the scope.
    pub fn includes(&self, resource: &Resource) -> bool {
        let user = resource.identity.user();
        user.is_none_or(|user| self.has_user(user))
    }

    pub fn has_no_users(&self) -> bool {
        self.users.as_ref().is_some_and(BTreeSet::is_empty)
    }

    pub fn covers(&self, item: &ManagedItem) -> bool {
        if let Some(user) = item.classified_user() {
            return self.has_user(&user);
        }
        match item.user() {
            Some(user) => self.has_user(user),
            None => item.depth() <= self.depth,
        }
    }
}
