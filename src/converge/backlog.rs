//! The work that one cluster has left. [`Backlog::next`] is the one place that decides what a pass
//! looks at.
//!
//! Passes differ in how much of the engine they read, in whether they plan the objects that have not
//! changed, and in which users they take. There can be thousands of users, so a pass takes only some
//! of them, which are called a *slice*.
//!
//! *New* work is for routings that have just changed, and for guests' groups and rules. It goes
//! ahead of *older* work: the audit, users who were put off, the members of roles, and guests'
//! policies.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    audit::Audit,
    news::{News, Urgency},
    pass::Sent,
    progress::Progress,
    user_queue::UserQueue,
    work::{Task, Work},
};
use crate::{
    model::{Depth, Id, Objects, Resource, Scope, User},
    plan::{Coverage, Outcome, Plan, PlanContext},
    resolve::{Resolution, Resolved, Revision},
};

/// Once new work has overtaken older work this many times in a row, the older work goes first.
const MOST_OVERTAKES: u8 = 8;

#[derive(Clone, Default)]
pub struct Backlog {
    /// Set when the EngineCluster or its connection is new. It holds the users to try again first.
    restart: Option<BTreeSet<User>>,
    objects: bool,
    policies: bool,
    /// Some object needs a pass that reads everything, as a deletion does.
    full_read: bool,
    /// The users of whom a routing with an expiry has just changed or expired.
    urgent_users: BTreeSet<User>,
    /// The users whose own routings have just changed.
    new_users: UserQueue,
    /// A guest's group or rule has changed. The next pass for new users handles that too.
    guest_objects: bool,
    guest_policies: bool,
    /// The last piece of older work was for guests' policies, so the next one is not.
    guest_policies_went_last: bool,
    /// The users whose pass was interrupted, or for whom an audit has found work.
    waiting_users: UserQueue,
    /// How many passes for new work have gone ahead since older work last made progress.
    overtakes: u8,
    /// The routings that have changed since a pass last listed their members. An audit's reading
    /// may be older than the change, and would let one become Ready without its newest members.
    unlisted_routings: BTreeSet<Id>,
    /// The revisions that passes have applied since the resync began to read. Its reading may be
    /// too old to show them, and the audit must not take that for drift.
    newer_than_reading: BTreeMap<Id, Revision>,
    audit: Option<Audit>,
    progress: Progress,
}

impl Backlog {
    pub fn add(&mut self, news: News) {
        if news.cluster {
            self.restart(BTreeSet::new());
        }
        self.objects |= news.objects || news.gate_or_pause;
        self.policies |= news.policies;
        self.urgent_users.extend(news.urgent_users);
        self.new_users.append(news.users);
        self.unlisted_routings.extend(news.routings_with_members);
        self.guest_objects |= news.guest_objects;
        self.guest_policies |= news.guest_policies;
    }

    /// Starts over with a pass that reads everything. After an outage it takes the users whose
    /// work failed, so that the engine counts as working again only once what failed has succeeded.
    pub fn restart(&mut self, users: BTreeSet<User>) {
        self.restart.get_or_insert_default().extend(users);
        // That read may be slow, or fail again, and gates and rules must not depend on it.
        self.objects = true;
        self.overtakes = 0;
        self.audit = None;
        self.progress = Progress::default();
    }

    /// Notes that a resync has begun to read the engine.
    pub fn begin_reading(&mut self) {
        self.newer_than_reading.clear();
    }

    pub fn begin_audit(&mut self, audit: Audit) {
        self.audit = Some(audit);
    }

    pub fn is_empty(&self) -> bool {
        self.objects_are_settled()
            && !self.full_read
            && self.urgent_users.is_empty()
            && !self.has_new_work()
            && !self.has_older_work()
    }

    pub fn is_restarting(&self) -> bool {
        self.restart.is_some()
    }

    pub fn is_auditing(&self) -> bool {
        self.audit.is_some()
    }

    /// Whether no pass for groups, rules or policies is waiting. A resync waits for that, or it
    /// would read them just before they change.
    pub fn objects_are_settled(&self) -> bool {
        !(self.restart.is_some() || self.objects || self.policies)
    }

    /// Whether a guest's group, rule, gate or schedule is waiting for a pass.
    pub fn has_guest_objects(&self) -> bool {
        self.guest_objects
    }

    /// How urgent the work is that is still waiting. The running pass uses this to decide whether
    /// to stop at the end of its [`Turn`](super::Turn).
    pub fn urgency(&self) -> Urgency {
        if !self.urgent_users.is_empty() {
            Urgency::UrgentUsers
        } else if !self.has_new_work() {
            Urgency::Bulk
        } else {
            Urgency::Users
        }
    }

    /// Takes the most urgent work, with at most `limit` users.
    pub fn next(&mut self, limit: usize) -> Option<Work> {
        self.next_without_users().or_else(|| self.next_slice(limit))
    }

    fn next_without_users(&mut self) -> Option<Work> {
        if std::mem::take(&mut self.objects) {
            let mut work = Work::new(Task::Objects, BTreeSet::new());
            if self.is_restarting() {
                // An engine that has restarted may have lost rules.
                work.scope.objects = Objects::All;
            }
            return Some(work);
        }
        if let Some(users) = self.restart.take() {
            (self.policies, self.full_read) = (false, false);
            return Some(Work::new(Task::Restart, users));
        }
        if std::mem::take(&mut self.policies) {
            return Some(Work::new(Task::Policies, BTreeSet::new()));
        }
        if std::mem::take(&mut self.full_read) {
            return Some(Work::new(Task::FullRead, BTreeSet::new()));
        }
        None
    }

    /// A limit of 0 holds all work on users back.
    fn next_slice(&mut self, limit: usize) -> Option<Work> {
        if limit == 0 {
            return None;
        }
        if !self.urgent_users.is_empty() {
            let users = take_first(&mut self.urgent_users, limit);
            return Some(Work::new(Task::UrgentUsers, users));
        }
        // Routings that have just changed go first, so that a single edit never waits behind a
        // thousand earlier ones.
        let older_work_is_due = self.overtakes >= MOST_OVERTAKES && self.has_older_work();
        if self.has_new_work() && !older_work_is_due {
            let users = self.new_users.take_shortest(limit);
            self.waiting_users
                .append(std::mem::take(&mut self.new_users));
            self.guest_objects = false;
            self.overtakes = if self.has_older_work() {
                self.overtakes.saturating_add(1)
            } else {
                0
            };
            return Some(Work::of_queue(Task::NewUsers, users));
        }
        let went_last = std::mem::take(&mut self.guest_policies_went_last);
        if self.guest_policies && !(went_last && self.has_bulk_work()) {
            (self.guest_policies, self.guest_policies_went_last) = (false, true);
            return Some(Work::new(Task::GuestPolicies, BTreeSet::new()));
        }
        if let Some(audit) = &mut self.audit {
            return Some(Work::new(Task::Audit, audit.next_users(limit)));
        }
        if self.has_new_work() {
            // Older work goes ahead of new work this once, so the count starts again.
            self.overtakes = 0;
        }
        if let Some(users) = self.progress.next_urgent_users(limit) {
            return Some(Work::new(Task::Members, users));
        }
        if !self.waiting_users.is_empty() {
            let users = self.waiting_users.take_in_turn(limit);
            return Some(Work::of_queue(Task::WaitingUsers, users));
        }
        Some(Work::new(Task::Members, self.progress.next_users(limit)?))
    }

    fn has_new_work(&self) -> bool {
        self.guest_objects || !self.new_users.is_empty()
    }

    fn has_older_work(&self) -> bool {
        self.guest_policies || self.has_bulk_work()
    }

    fn has_bulk_work(&self) -> bool {
        self.audit.is_some() || !self.waiting_users.is_empty() || !self.progress.is_empty()
    }

    /// Notes that a pass has sent something, or has found nothing left to send.
    pub fn note_progress(&mut self, work: &Work) {
        if work.urgency == Urgency::Bulk {
            self.overtakes = 0;
        }
    }

    /// Takes back work that was not finished.
    pub fn put_back(&mut self, work: &Work) {
        let users = work.scope.users.iter().flatten().cloned();
        match work.task {
            Task::Objects => self.objects = true,
            Task::Restart => self.restart.get_or_insert_default().extend(users),
            Task::Policies => self.policies = true,
            Task::FullRead => self.full_read = true,
            Task::UrgentUsers => self.urgent_users.extend(users),
            Task::GuestPolicies => self.guest_policies = true,
            Task::NewUsers if work.queued.is_empty() => self.guest_objects = true,
            // The pass that these users get will see to guests' objects too.
            Task::NewUsers | Task::WaitingUsers => self.waiting_users.append(work.queued.clone()),
            // There is nothing to put back: members stay in `progress` until their pass ends, and
            // an audit is never interrupted.
            Task::Members | Task::Audit => {}
        }
    }

    /// Asks for another pass over a user's own routing, which may wait.
    pub fn postpone(&mut self, routing: &Resource) {
        if let Some(user) = routing.identity.user() {
            self.waiting_users.add(&routing.id.namespace, user);
        }
    }

    /// Takes in the last plan of a pass, and returns its outcomes. Those whose coverage is whole
    /// are verdicts to publish.
    pub fn finish(
        &mut self,
        resolution: &Resolution,
        scope: &Scope,
        plan: Plan,
        sent: &Sent,
    ) -> Vec<(usize, Outcome)> {
        self.waiting_users.remove(|user| scope.has_user(user));
        if scope.depth == Depth::Everything && scope.has_no_users() {
            self.unlisted_routings.clear();
        }
        let ids = || {
            plan.outcomes
                .keys()
                .map(|at| resolution.resources[*at].id())
        };
        if !self.progress.is_empty() && scope.objects == Objects::All {
            let planned: BTreeSet<&Id> = ids().collect();
            self.progress.keep_only(|id| planned.contains(id));
        }
        let mut outcomes = Vec::with_capacity(plan.outcomes.len());
        for (position, mut outcome) in plan.outcomes {
            let resource = resolution.resources[position].resource;
            // A change to a resource's objects may give work to users that were done already.
            let is_stalled = outcome
                .problem
                .as_ref()
                .is_some_and(|it| it.reason.stalls());
            let begins_anew = sent.changed_objects.contains(&position) && !is_stalled;
            if begins_anew && scope.depth == Depth::Everything {
                self.progress.forget(&resource.id);
            }
            let may_begin = begins_anew || scope.has_no_users();
            self.progress.add(
                &resolution.resources[position],
                scope,
                &mut outcome,
                may_begin,
            );

            // A read of less than everything may use cached settings of the engine, which can be
            // stale. So a problem with a group, rule or policy is not published until the resync
            // that follows has confirmed it. After an outage, success is not published before a
            // full read either.
            let is_object = resource.identity.user().is_none();
            let is_forbidden = resolution.resources[position].forbidden().is_some();
            let is_doubtful = (outcome.problem.is_some() && !is_forbidden) || self.is_restarting();
            if is_object && scope.depth < Depth::Everything && is_doubtful {
                outcome.coverage = Coverage::Undecided;
            }
            let is_applied = outcome.coverage == Coverage::Whole && outcome.problem.is_none();
            if is_object && is_applied && sent.changed_objects.contains(&position) {
                self.note_applied(resolution, position);
            }
            outcomes.push((position, outcome));
        }
        outcomes
    }

    fn note_applied(&mut self, resolution: &Resolution, object: usize) {
        // The status of an EngineTenant sums up its objects, so that is newer too.
        let tenant = resolution.resources[object].tenancy.map(|it| it.position);
        for position in tenant.into_iter().chain([object]) {
            let resolved = &resolution.resources[position];
            let revision = resolved.revision.clone();
            self.newer_than_reading
                .insert(resolved.id().clone(), revision);
        }
    }

    fn is_newer_than_reading(&self, resolved: &Resolved) -> bool {
        self.newer_than_reading.get(resolved.id()) == Some(&resolved.revision)
    }

    /// Does one slice of the audit, queues a pass for what needs one, and returns the verdicts that
    /// the slice completes. `is_published` tells whether a status already says what an outcome
    /// does.
    pub fn audit(
        &mut self,
        resolution: &mut Resolution,
        scope: &Scope,
        context: &mut PlanContext,
        is_published: impl Fn(usize, &Outcome) -> bool,
    ) -> Vec<(usize, Outcome)> {
        let Some(audit) = &mut self.audit else {
            return Vec::new();
        };
        let findings = audit.examine(resolution, scope, context, is_published);
        // The first slice has no users, and is the one that looks at the objects.
        let is_first = scope.has_no_users();
        if is_first {
            audit.skip(self.progress.users().chain(self.waiting_users.users()));
        }
        if audit.is_done() {
            self.audit = None;
        }

        self.full_read |= is_first && (findings.needs_usage || !self.unlisted_routings.is_empty());
        for (position, users) in findings.in_need_of_a_pass {
            let resolved = &resolution.resources[position];
            let resource = resolved.resource;
            match resource.identity.user() {
                Some(_) => self.postpone(resource),
                None if is_first => self.full_read |= !self.is_newer_than_reading(resolved),
                None => self.progress.add_users(&resource.id, users),
            }
        }
        let mut verdicts = Vec::new();
        for (position, mut outcome) in findings.at_rest {
            let resource = resolution.resources[position].resource;
            // The audit has not read what still uses each group, so it cannot tell whether one can
            // be dropped.
            let awaits_usage = findings.needs_usage && resource.is_terminating();
            let is_unlisted = self.unlisted_routings.contains(&resource.id);
            if awaits_usage || is_unlisted || !(is_first || self.progress.has(&resource.id)) {
                continue;
            }
            let was_partial = outcome.coverage != Coverage::Whole;
            self.progress.add(
                &resolution.resources[position],
                scope,
                &mut outcome,
                is_first,
            );
            if was_partial && outcome.coverage == Coverage::Whole {
                verdicts.push((position, outcome));
            }
        }
        verdicts
    }
}

fn take_first(users: &mut BTreeSet<User>, limit: usize) -> BTreeSet<User> {
    let first = std::iter::from_fn(|| users.pop_first());
    first.take(limit).collect()
}
