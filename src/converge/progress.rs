//! Puts together the verdict on a resource that concerns more users than one pass has, such as the
//! routing of a large role.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::{Depth, Id, Problem, Scope, User},
    plan::{Coverage, Outcome},
    resolve::{Resolved, Revision},
};

/// How many pending statements are kept for a status. A role with thousands of members would
/// otherwise make it far too large.
const PENDING_KEPT: usize = 50;

/// The resources whose verdict awaits some users.
#[derive(Clone, Debug, Default)]
pub(super) struct Progress(BTreeMap<Id, Partial>);

#[derive(Clone, Debug)]
struct Partial {
    revision: Revision,
    /// It is a gate, or has an expiry.
    is_urgent: bool,
    remaining: BTreeSet<User>,
    problem: Option<Problem>,
    pending: Vec<String>,
    more_pending: usize,
}

impl Progress {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, id: &Id) -> bool {
        self.0.contains_key(id)
    }

    /// Forgets a resource's progress, so that the next plan which has all accounts begins it anew.
    pub fn forget(&mut self, id: &Id) {
        self.0.remove(id);
    }

    pub fn keep_only(&mut self, exists: impl Fn(&Id) -> bool) {
        self.0.retain(|id, _| exists(id));
    }

    /// Adds users to what a resource has left to do, if it is under way.
    pub fn add_users(&mut self, id: &Id, users: Vec<User>) {
        if let Some(partial) = self.0.get_mut(id) {
            partial.remaining.extend(users);
        }
    }

    /// The users that some resource still awaits.
    pub fn users(&self) -> impl Iterator<Item = &User> {
        self.0.values().flat_map(|partial| &partial.remaining)
    }

    pub fn next_urgent_users(&self, limit: usize) -> Option<BTreeSet<User>> {
        next_users(self.0.values().filter(|partial| partial.is_urgent), limit)
    }

    pub fn next_users(&self, limit: usize) -> Option<BTreeSet<User>> {
        next_users(self.0.values(), limit)
    }

    /// Adds what one slice's final plan says of a resource. If that slice had the last of its
    /// users, `outcome` becomes the whole verdict. A resource that is not tracked yet is added only
    /// if `may_begin` is set.
    pub fn add(
        &mut self,
        resolved: &Resolved,
        scope: &Scope,
        outcome: &mut Outcome,
        may_begin: bool,
    ) {
        let id = resolved.id();
        if scope.depth < Depth::Everything {
            return;
        }
        let Coverage::Awaits(awaited) = &outcome.coverage else {
            self.0.remove(id);
            return;
        };
        if self
            .0
            .get(id)
            .is_some_and(|it| it.revision != resolved.revision.without_gates())
        {
            self.0.remove(id);
        }
        if let Some(partial) = self.0.get_mut(id) {
            let before = partial.remaining.len();
            partial.remaining.retain(|user| !scope.has_user(user));
            if partial.remaining.len() < before {
                partial.absorb(outcome);
            }
        } else if may_begin {
            let mut partial = Partial::new(resolved, awaited);
            partial.absorb(outcome);
            self.0.insert(id.clone(), partial);
        }
        if self.0.get(id).is_some_and(|it| it.remaining.is_empty())
            && let Some(partial) = self.0.remove(id)
        {
            partial.complete(outcome);
        }
    }
}

/// The resource with the least left to do goes first, so that a small role never waits for a large
/// one.
fn next_users<'a>(
    candidates: impl Iterator<Item = &'a Partial>,
    limit: usize,
) -> Option<BTreeSet<User>> {
    let smallest = candidates.min_by_key(|partial| partial.remaining.len())?;
    Some(smallest.remaining.iter().take(limit).cloned().collect())
}

impl Partial {
    fn new(resolved: &Resolved, awaited: &[User]) -> Self {
        let resource = resolved.resource;
        Self {
            revision: resolved.revision.without_gates(),
            is_urgent: resource.has_gate() || resource.expires_at.is_some(),
            remaining: awaited.iter().cloned().collect(),
            problem: None,
            pending: Vec::new(),
            more_pending: 0,
        }
    }

    /// Adds one slice's outcome. Only problems with users are kept, because every pass judges the
    /// rest of the resource again, and the last pass is the most up to date.
    fn absorb(&mut self, outcome: &Outcome) {
        self.problem = more_pressing(self.problem.take(), outcome.user_problem.clone());
        for statement in &outcome.pending {
            if self.pending.contains(statement) {
                continue;
            }
            if self.pending.len() < PENDING_KEPT {
                self.pending.push(statement.clone());
            } else {
                self.more_pending += 1;
            }
        }
    }

    fn complete(self, outcome: &mut Outcome) {
        outcome.coverage = Coverage::Whole;
        outcome.problem = more_pressing(self.problem, outcome.problem.take());
        outcome.pending = self.pending;
        outcome.more_pending = self.more_pending;
    }
}

/// Prefers a problem that needs an edit, since waiting will not cure it.
fn more_pressing(first: Option<Problem>, second: Option<Problem>) -> Option<Problem> {
    let problems = first.into_iter().chain(second);
    problems.min_by_key(|problem| !problem.reason.stalls())
}
