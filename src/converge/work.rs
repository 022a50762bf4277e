//! One piece of a cluster's backlog.

use std::collections::BTreeSet;

use super::{news::Urgency, user_queue::UserQueue};
use crate::model::{Depth, Objects, Scope, User};

#[derive(Debug)]
pub struct Work {
    pub task: Task,
    pub scope: Scope,
    pub urgency: Urgency,
    /// The users of the scope as they were queued, if they were.
    pub(super) queued: UserQueue,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    /// A gate, a pause, a group or a rule has changed.
    Objects,
    /// The EngineCluster or its connection is new.
    Restart,
    Policies,
    /// An object is being deleted or has drifted. Deciding what to do needs a read of every
    /// account.
    FullRead,
    /// These users have a routing with an expiry, which has just changed or expired.
    UrgentUsers,
    /// These users' own routings have just changed, or the objects of some guest have.
    NewUsers,
    /// A guest's policy has changed.
    GuestPolicies,
    /// A slice of a resync. It is for `Backlog::audit`, and needs no pass.
    Audit,
    /// These users' own routings were put off, or an audit has found work for them.
    WaitingUsers,
    /// A slice of the users of a role, a gate, or an object that waits for them.
    Members,
}

impl Work {
    pub(super) fn new(task: Task, users: BTreeSet<User>) -> Self {
        let (depth, urgency) = match task {
            Task::Objects => (Depth::Protection, Urgency::Objects),
            Task::Policies => (Depth::Policies, Urgency::Policies),
            Task::Restart | Task::FullRead => (Depth::Everything, Urgency::Policies),
            Task::UrgentUsers => (Depth::Protection, Urgency::UrgentUsers),
            Task::NewUsers => (Depth::Protection, Urgency::Users),
            Task::GuestPolicies => (Depth::Policies, Urgency::Bulk),
            Task::WaitingUsers => (Depth::Protection, Urgency::Bulk),
            Task::Audit | Task::Members => (Depth::Everything, Urgency::Bulk),
        };
        let objects = match task {
            Task::Restart | Task::FullRead | Task::Members => Objects::All,
            // The first slice of an audit has no users, and is the one that looks at the objects.
            Task::Audit if users.is_empty() => Objects::All,
            _ => Objects::Needed,
        };
        Self {
            task,
            scope: Scope::of_users(depth, users).with_objects(objects),
            urgency,
            queued: UserQueue::default(),
        }
    }

    pub(super) fn of_queue(task: Task, queued: UserQueue) -> Self {
        let work = Self::new(task, queued.users().cloned().collect());
        Self { queued, ..work }
    }
}
