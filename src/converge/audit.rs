//! The part of a resync that looks for work. It plans from one reading of the whole engine, a slice
//! of users at a time, and sends nothing.
//!
//! That reading was made in the background and may be stale, so it is only used to confirm that a
//! resource is *at rest*: that it needs no statement, and no change to its claim or status. Any
//! other resource gets a pass, which reads the engine again.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::{EngineState, Problem, Scope, User},
    plan::{Coverage, Outcome, Plan, PlanContext, Step, plan},
    resolve::Resolution,
};

#[derive(Clone)]
pub struct Audit {
    reading: Result<EngineState, Problem>,
    /// `None` until the objects have been looked at, which also tells which users matter.
    users: Option<BTreeSet<User>>,
}

/// What one slice of an audit found.
pub(super) struct Findings {
    pub at_rest: Vec<(usize, Outcome)>,
    /// Each with the users for whom it has steps.
    pub in_need_of_a_pass: Vec<(usize, Vec<User>)>,
    pub needs_usage: bool,
}

impl Audit {
    pub fn new(reading: Result<EngineState, Problem>) -> Self {
        Self {
            reading,
            users: None,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.users.as_ref().is_some_and(BTreeSet::is_empty)
    }

    /// The first slice has no users.
    pub(super) fn next_users(&mut self, limit: usize) -> BTreeSet<User> {
        let Some(users) = &mut self.users else {
            return BTreeSet::new();
        };
        let first = std::iter::from_fn(|| users.pop_first());
        first.take(limit).collect()
    }

    /// Leaves out users who will get a pass anyway.
    pub(super) fn skip<'a>(&mut self, queued: impl Iterator<Item = &'a User>) {
        if let Some(users) = &mut self.users {
            for user in queued {
                users.remove(user);
            }
        }
    }

    /// `is_published` tells whether a resource's status already says what an outcome does.
    pub(super) fn examine(
        &mut self,
        resolution: &mut Resolution,
        scope: &Scope,
        context: &mut PlanContext,
        is_published: impl Fn(usize, &Outcome) -> bool,
    ) -> Findings {
        let reading = self.reading.as_ref();
        let snapshot = reading.map(|state| state.snapshot(scope.users.as_ref()));
        if let Ok(snapshot) = &snapshot {
            context.schedule_check.apply(resolution, snapshot);
        }
        let plan = plan(
            resolution,
            scope,
            snapshot.as_ref().map_err(|it| *it),
            context,
        );
        if self.users.is_none() {
            self.users = Some(users_that_matter(resolution, &plan));
        }

        let mut busy = BTreeMap::<usize, Vec<User>>::new();
        for step in plan.steps().flat_map(Step::parts) {
            let users = busy.entry(step.owner).or_default();
            users.extend(step.user.clone());
        }
        let mut findings = Findings {
            at_rest: Vec::new(),
            in_need_of_a_pass: Vec::new(),
            needs_usage: plan.needs_usage,
        };
        for (position, outcome) in plan.outcomes {
            let claim_moves = outcome.grown.is_some() || outcome.settled.is_some();
            let is_at_rest = !busy.contains_key(&position)
                && !claim_moves
                && match outcome.coverage {
                    Coverage::Whole => is_published(position, &outcome),
                    Coverage::Awaits(_) => true,
                    Coverage::Undecided => false,
                };
            if is_at_rest {
                findings.at_rest.push((position, outcome));
            } else {
                let users = busy.remove(&position).unwrap_or_default();
                findings.in_need_of_a_pass.push((position, users));
            }
        }
        findings
    }
}

/// The users that have a routing of their own, and those on whom another resource's verdict
/// depends.
fn users_that_matter(resolution: &Resolution, plan: &Plan) -> BTreeSet<User> {
    let routed = resolution.declared().filter_map(|it| it.identity.user());
    let mut users: BTreeSet<User> = routed.cloned().collect();
    for outcome in plan.outcomes.values() {
        if let Coverage::Awaits(awaited) = &outcome.coverage {
            users.extend(awaited.iter().cloned());
        }
    }
    users
}
