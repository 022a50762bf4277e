//! The planner, which a pass calls after each read of the engine. From effective specs and a
//! snapshot of the engine, it works out the steps to send, the claims to record, and a *verdict*
//! for each resource, which is what its status is to say. It is pure, and it knows an engine only
//! through [`Dialect`](crate::model::Dialect).
//!
//! It first settles who owns each item. It then applies changes to a copy of the snapshot, which
//! the code calls the *world*, until no more are possible. A step is planned only when the world
//! already has everything that the step needs. That puts the steps in a valid order, and gives a
//! reason for each change that could not be planned.
//!
//! On its way from a spec to the engine, an item takes these forms:
//!
//! 1. A `Want` is an item with the content that a resource asks for. The dialect makes it.
//! 2. A `Goal` is a want that is left once it has been settled who owns the item.
//! 3. A `Change` is the difference between a goal and the world.
//! 4. A [`Step`] is a change that is possible now, with the statements that make it.
//!
//! Two kinds of number stand for a resource. Its *position* is its index in the [`Resolution`], and
//! is what steps and outcomes have. Inside the planner, `at` and `owner` are indices in
//! `Ownership::plans`, which has only the resources of the [`Selection`].
//!
//! | Item in the engine | Claimed | Wanted | Plan |
//! |---|---|---|---|
//! | absent | either | yes | Claim it, and create it. |
//! | there | no | yes | An object is a `Conflict` unless it is adopted. A value is remembered and set. |
//! | there | yes | yes | Send what differs. |
//! | there | yes | no | Hand it over, or restore what was found once nothing uses it. |
//! | there | no | no | Never touch it. |
//!
//! Users do not depend on each other, so a plan for some of them has the same steps for those users
//! as a plan for all. A verdict is published only from a plan that has no step left.

mod apply;
mod arbitration;
mod attempts;
mod boundary;
mod budget;
mod ceilings;
mod classifiers;
mod context;
mod gate;
mod give_back;
mod guards;
mod outcome;
mod ownership;
mod planner;
mod quota;
mod replace;
mod resource_plan;
mod schedule_check;
mod selection;
mod steps;
mod timing;

pub use self::{
    attempts::Attempts,
    context::PlanContext,
    outcome::{Activity, Coverage, Outcome, Plan},
    schedule_check::ScheduleCheck,
    selection::Selection,
    steps::{Batch, Purpose, Step},
};
use self::{ownership::Ownership, planner::Planner};
use crate::{
    model::{Objects, Problem, Scope, Snapshot},
    resolve::Resolution,
};

/// Plans the part of one engine that lies in `scope`. Without a snapshot, it does only what needs
/// no engine: hand-overs, and deletions that leave the engine alone.
pub fn plan(
    resolution: &Resolution,
    scope: &Scope,
    snapshot: Result<&Snapshot, &Problem>,
    context: &PlanContext,
) -> Plan {
    let selection = Selection::new(resolution, scope);
    let mut ownership = Ownership::new(resolution, &selection, scope, snapshot.ok(), context);
    let goals = ownership.assign(snapshot);
    if selection.lacks_a_rival(&ownership) {
        let wider = scope.clone().with_objects(Objects::All);
        return plan(resolution, &wider, snapshot, context);
    }
    ownership.hand_over_to_stalled_successors();
    match snapshot {
        Ok(snapshot) => Planner::new(ownership, snapshot).run(goals),
        Err(offline) => {
            ownership.give_back_offline(offline);
            Plan {
                outcomes: ownership.into_outcomes(),
                ..Plan::default()
            }
        }
    }
}
