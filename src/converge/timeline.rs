//! Tells what the operator would send at each transition and expiry that lies ahead.

use k8s_openapi::jiff::Timestamp;

use super::{
    forecast::{Forecast, forecast_scopes},
    pass::Stop,
};
use crate::{
    api::Kind,
    engine::Engine,
    model::{Depth, Problem, Resource, Scope},
    plan::{Activity, Outcome, Step},
    resolve::{GateStates, resolve},
};

/// A timeline ends after this many transitions, since nobody would read more.
pub const MOST_TRANSITIONS: usize = 100;

/// A moment at which the passing of time changes something.
pub struct Transition {
    pub time: Timestamp,
    /// What happens, each with the position of its resource.
    pub causes: Vec<(usize, Cause)>,
    pub steps: Vec<Step>,
    /// The problems that need an edit and that were not there before, each with the position of its
    /// resource.
    pub problems: Vec<(usize, Problem)>,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Cause {
    Begins,
    Ends,
    Expires,
}

/// Goes on from a forecast to each transition up to `end`. It writes nothing anywhere.
pub async fn timeline(
    live: &dyn Engine,
    mut state: Forecast,
    end: Timestamp,
) -> Result<Vec<Transition>, Stop> {
    let mut transitions = Vec::new();
    while let Some(time) = state.next_change.filter(|time| *time <= end)
        && transitions.len() < MOST_TRANSITIONS
    {
        let mut scopes = vec![Scope::of_objects(Depth::Policies)];
        if reaches_users(&state.resources, state.time, time) {
            scopes.push(Scope::everything());
        }
        let mut next = forecast_scopes(live, state.world, state.resources, time, &scopes).await?;
        let mut transition = Transition {
            time,
            causes: Vec::new(),
            steps: std::mem::take(&mut next.steps),
            problems: Vec::new(),
        };
        for (position, before) in state.outcomes.into_iter().enumerate() {
            let is_routing = next.resources[position].id.kind == Kind::AccountRouting;
            let after = &mut next.outcomes[position];
            if is_routing && scopes.len() == 1 {
                *after = before;
            } else {
                transition.compare(position, &before, after);
            }
        }
        // The transitions of a schedule that is refused change nothing.
        if !transition.causes.is_empty() {
            transitions.push(transition);
        }
        state = next;
    }
    Ok(transitions)
}

/// Whether a routing or a rule changes between two moments. Planning every user takes long, and
/// most transitions concern only groups and policies.
fn reaches_users(resources: &[Resource], from: Timestamp, to: Timestamp) -> bool {
    let [before, after] = [from, to].map(|time| resolve(resources, &GateStates::new(), time));
    let mut pairs = before.resources.iter().zip(&after.resources);
    pairs.any(|(before, after)| {
        matches!(before.id().kind, Kind::AccountRouting | Kind::SqlBlockRule)
            && before.revision != after.revision
    })
}

fn is_active(outcome: &Outcome) -> bool {
    matches!(outcome.activity, Some(Activity::Follows(phase)) if phase.is_active)
}

impl Transition {
    fn compare(&mut self, position: usize, before: &Outcome, after: &Outcome) {
        if after.has_expired && !before.has_expired {
            self.causes.push((position, Cause::Expires));
        } else if is_active(after) && !is_active(before) {
            self.causes.push((position, Cause::Begins));
        } else if is_active(before) && !is_active(after) {
            self.causes.push((position, Cause::Ends));
        }
        let stalls = |outcome: &Outcome| outcome.problem.clone().filter(|it| it.reason.stalls());
        if let (None, Some(problem)) = (stalls(before), stalls(after)) {
            self.problems.push((position, problem));
        }
    }
}
