//! Runs passes on a copy of the engine, to tell what the operator would send.

use std::sync::Mutex;

use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;

use super::{
    access::{EngineAccess, MaySend, Unrecorded},
    pass::{Pass, Sent, Stop},
    turn::Turn,
};
use crate::{
    engine::Engine,
    model::{Claims, Delivery, Depth, Problem, Resource, Scope, Snapshot, Usage},
    plan::{Outcome, Plan, PlanContext, Step},
    resolve::{GateStates, resolve},
};

pub struct Forecast {
    /// In an order in which the operator could send them.
    pub steps: Vec<Step>,
    /// One for each resource, once no step is left.
    pub outcomes: Vec<Outcome>,
    /// The engine afterwards.
    pub world: Snapshot,
    /// The resources afterwards, with the claims that they would have.
    pub resources: Vec<Resource>,
    /// The moment that it is for.
    pub time: Timestamp,
    /// When a schedule or an expiry next changes something.
    pub next_change: Option<Timestamp>,
}

/// An engine in memory. It asks the live one only what still uses each group.
struct EngineCopy<'a> {
    live: &'a dyn Engine,
    world: Mutex<Snapshot>,
    steps: Mutex<Vec<Step>>,
}

/// Writes nothing anywhere. Waits that end by themselves, such as a pause or a drain, are taken to
/// have ended.
pub async fn forecast(
    live: &dyn Engine,
    snapshot: &Snapshot,
    mut resources: Vec<Resource>,
    time: Timestamp,
) -> Result<Forecast, Stop> {
    for resource in &mut resources {
        resource.paused_until = None;
        resource.observes = false;
        resource.tracked = false;
    }
    let scopes = [Scope::of_objects(Depth::Policies), Scope::everything()];
    forecast_scopes(live, snapshot.clone(), resources, time, &scopes).await
}

/// Runs a pass for each scope. A resource that is outside the last one gets an empty outcome.
pub(super) async fn forecast_scopes(
    live: &dyn Engine,
    world: Snapshot,
    mut resources: Vec<Resource>,
    time: Timestamp,
    scopes: &[Scope],
) -> Result<Forecast, Stop> {
    let mut resolution = resolve(&resources, &GateStates::new(), time);
    let mut context = PlanContext {
        is_forecast: true,
        ..PlanContext::default()
    };
    let copy = EngineCopy {
        live,
        world: Mutex::new(world),
        steps: Mutex::default(),
    };
    let mut plan = Plan::default();
    for scope in scopes {
        let pass = Pass {
            resolution: &mut resolution,
            scope,
            context: &mut context,
            store: &Unrecorded,
            turn: &Turn::endless(),
            sent: &mut Sent::default(),
        };
        plan = pass.converge(Ok(&copy)).await?;
    }
    let next_change = resolution.next_change;
    let resolved = resolution.resources.into_iter();
    let claims: Vec<Claims> = resolved.map(|it| it.claims.into_owned()).collect();
    let mut outcomes = Vec::new();
    for (position, (resource, claims)) in resources.iter_mut().zip(claims).enumerate() {
        resource.claims = claims;
        outcomes.push(plan.outcomes.remove(&position).unwrap_or_default());
    }
    Ok(Forecast {
        steps: copy.steps.into_inner().expect("no holder panics"),
        outcomes,
        world: copy.world.into_inner().expect("no holder panics"),
        resources,
        time,
        next_change,
    })
}

#[async_trait]
impl EngineAccess for EngineCopy<'_> {
    async fn read(&self, _: &Scope) -> Result<Snapshot, Problem> {
        Ok(self.world.lock().expect("no holder panics").clone())
    }

    async fn usage(&self) -> Result<Usage, Problem> {
        self.live.usage().await
    }

    async fn send(&self, step: &Step, _: MaySend<'_>) -> Result<Delivery, Problem> {
        let mut world = self.world.lock().expect("no holder panics");
        for part in step.parts() {
            world.apply(&part.change);
        }
        let mut steps = self.steps.lock().expect("no holder panics");
        steps.push(step.clone());
        Ok(Delivery::Sent)
    }

    fn parallelism(&self) -> usize {
        1
    }
}
