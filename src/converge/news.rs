//! What has changed since the last pass began, and how urgent that is.

use std::collections::BTreeSet;

use super::user_queue::UserQueue;
use crate::model::{Id, Identity, Resource, User};

/// The most urgent comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A pause, a gate, or a change to the EngineCluster.
    Immediate,
    /// Groups and rules.
    Objects,
    /// Policies come after those, because reading them can take seconds on a busy backend.
    Policies,
    /// A user's own routing that has an expiry, such as a throttle.
    UrgentUsers,
    /// Any other routing of one user.
    Users,
    /// The deletion of a user's own routing. It does not interrupt a pass for other such routings,
    /// because each pass has to confirm its deletions with the API server again.
    Deletions,
    /// A resync has to begin or go on.
    Resync,
    /// All other work. As the urgency of news, it means that there is no news.
    #[default]
    Bulk,
}

#[derive(Debug, Default)]
pub struct News {
    /// The EngineCluster has changed, or the connection to its engine has.
    pub cluster: bool,
    /// A gate has moved, or a pause has begun or ended.
    pub gate_or_pause: bool,
    /// A group, a rule, an overload policy or a routing without an account has changed.
    pub objects: bool,
    /// A policy without a gate has changed.
    pub policies: bool,
    /// The users of whom a routing with an expiry has changed or expired.
    pub urgent_users: BTreeSet<User>,
    /// The users whose other routings have changed.
    pub users: UserQueue,
    /// Some of those routings are not being deleted.
    pub has_live_routings: bool,
    /// The routings of roles or of all users that have changed.
    pub routings_with_members: BTreeSet<Id>,
    /// A guest's group, rule, gate or schedule has changed.
    pub guest_objects: bool,
    /// A guest's policy or schedule has changed.
    pub guest_policies: bool,
    /// The change may concern other resources, or users that only a resync will find.
    pub needs_resync: bool,
    /// A resync has to begin or go on, and should not wait for the end of a long slice.
    pub resync_is_waiting: bool,
}

impl News {
    /// Notes that a resource is new, or asks for something else than `before`.
    pub fn note(&mut self, resource: &Resource, before: Option<&Resource>) {
        if resource.is_guest() {
            return self.note_guest(resource);
        }
        if before.is_some_and(|before| before.paused_until != resource.paused_until) {
            self.gate_or_pause = true;
        }
        match &resource.identity {
            Identity::User(user) if resource.expires_at.is_some() => {
                self.urgent_users.insert(user.clone());
                return;
            }
            Identity::User(user) => return self.note_routing(resource, user),
            Identity::Cluster => self.cluster = true,
            Identity::Role(_) | Identity::AllUsers => self.note_members(resource),
            Identity::Tenant | Identity::Schedule => (self.objects, self.policies) = (true, true),
            Identity::Policy(_) if !resource.has_gate() => self.policies = true,
            _ => self.objects = true,
        }
        self.needs_resync = true;
    }

    /// Nothing that a guest does is more urgent than anyone's routing, so a stream of its changes
    /// can only take turns with other work.
    fn note_guest(&mut self, resource: &Resource) {
        match &resource.identity {
            Identity::User(user) => return self.note_routing(resource, user),
            Identity::Role(_) | Identity::AllUsers => self.note_members(resource),
            Identity::Schedule => (self.guest_objects, self.guest_policies) = (true, true),
            Identity::Policy(_) if !resource.has_gate() => self.guest_policies = true,
            _ => self.guest_objects = true,
        }
        self.needs_resync = true;
    }

    fn note_routing(&mut self, resource: &Resource, user: &User) {
        self.users.add(&resource.id.namespace, user);
        self.has_live_routings |= !resource.is_terminating();
    }

    fn note_members(&mut self, routing: &Resource) {
        self.routings_with_members.insert(routing.id.clone());
        self.resync_is_waiting = true;
    }

    pub fn urgency(&self) -> Urgency {
        if self.cluster || self.gate_or_pause {
            Urgency::Immediate
        } else if self.objects {
            Urgency::Objects
        } else if self.policies {
            Urgency::Policies
        } else if !self.urgent_users.is_empty() {
            Urgency::UrgentUsers
        } else if self.has_live_routings || self.guest_objects {
            Urgency::Users
        } else if !self.users.is_empty() {
            Urgency::Deletions
        } else if self.resync_is_waiting || self.guest_policies {
            Urgency::Resync
        } else {
            Urgency::Bulk
        }
    }
}
