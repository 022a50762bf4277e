//! Which of two routings decides a field that both set for the same user.

use super::Resolved;
use crate::model::{Desired, Identity};

/// The greater wins. Routings with the same precedence are rivals, like any two other resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Precedence {
    pub priority: i32,
    narrowness: Narrowness,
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
        Precedence {
            priority: self.resource.priority,
            narrowness: match self.resource.identity {
                Identity::AllUsers => Narrowness::AllUsers,
                Identity::Role(_) => Narrowness::Role,
                _ => Narrowness::Own,
            },
        }
    }

    /// Whether it gives all users a default group, or may not have taken that back yet.
    fn routes_all_users(&self) -> bool {
        let resource = self.resource;
        if resource.identity != Identity::AllUsers {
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
