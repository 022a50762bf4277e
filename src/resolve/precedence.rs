//! Which of two routings decides a field that both set for the same user.

use super::Resolved;
use crate::model::{Desired, Identity};

/// The greater wins. Routings with the same precedence are rivals, like any two other resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Precedence {
    pub priority: i32,
    narrowness: Narrowness,
    is_the_owners: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Narrowness {
    AllUsers,
    Role,
    /// A user's own routing, and every resource that has no members.
    Own,
}

impl Resolved<'_> {
    pub fn precedence(&self) -> Precedence {
        let is_the_owners = !self.resource.is_guest();
        Precedence {
            priority: if is_the_owners {
                self.resource.priority
            } else {
                0
            },
            is_the_owners,
            narrowness: match self.resource.identity {
                Identity::AllUsers => Narrowness::AllUsers,
                Identity::Role(_) => Narrowness::Role,
                _ => Narrowness::Own,
            },
        }
    }

    /// Whether this routing decides the fields that both set for a user. A tenant's priorities
    /// count only among its own routings.
    pub fn outranks(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.resource.priority, other.resource.priority);
        if ours != theirs && self.has_same_tenant(other) {
            return ours > theirs;
        }
        self.precedence() > other.precedence()
    }

    pub fn has_same_tenant(&self, other: &Self) -> bool {
        matches!((self.tenancy, other.tenancy), (Some(a), Some(b)) if a.position == b.position)
    }

    /// Whether it gives all users a default group, or may not have taken that back yet.
    fn routes_all_users(&self) -> bool {
        let resource = self.resource;
        if resource.identity != Identity::AllUsers || resource.is_guest() {
            return false;
        }
        let has_default_group = match &resource.desired {
            Ok(Desired::Routing(routing)) => routing.default_group.is_some(),
            _ => false,
        };
        !resource.claims.is_empty() || (has_default_group && !self.has_expired())
    }
}

/// Tells the roles' routings if there is one for all users, which they have to beat.
pub(super) fn put_roles_above_all_users(resources: &mut [Resolved]) {
    if !resources.iter().any(Resolved::routes_all_users) {
        return;
    }
    for resolved in resources {
        if let Identity::Role(_) = resolved.resource.identity
            && let Ok(Desired::Routing(routing)) = resolved.desired()
        {
            let mut routing = routing.clone();
            routing.is_above_all_users = true;
            resolved.effective = Some(Box::new(Ok(Desired::Routing(routing))));
        }
    }
}
