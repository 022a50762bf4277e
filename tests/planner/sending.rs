//! How much a pass has under way at once.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use async_trait::async_trait;
use futures::FutureExt;
use sluice_operator::{
    converge::{API_CONCURRENCY, ClaimStore, EngineAccess, MaySend, Pass, Sent, Turn},
    model::{Claims, Delivery, Problem, Scope, Snapshot, Usage},
    plan::Step,
    resolve::resolve,
};

use crate::rig::Rig;

/// An engine that takes many statements at once, and an API server that never answers.
struct Stalled {
    engine: Snapshot,
    requests: AtomicUsize,
}

#[async_trait]
impl EngineAccess for Stalled {
    async fn read(&self, _: &Scope) -> Result<Snapshot, Problem> {
        Ok(self.engine.clone())
    }

    async fn usage(&self) -> Result<Usage, Problem> {
        unreachable!("nothing is dropped")
    }

    async fn send(&self, _: &Step, _: MaySend<'_>) -> Result<Delivery, Problem> {
        unreachable!("nothing is claimed yet")
    }

    fn parallelism(&self) -> usize {
        48
    }
}

#[async_trait]
impl ClaimStore for Stalled {
    async fn record(&self, _: usize, _: Claims) -> Result<Claims, Problem> {
        self.requests.fetch_add(1, Relaxed);
        std::future::pending().await
    }

    async fn confirm(&self, _: &BTreeSet<usize>) -> Vec<(usize, Problem)> {
        Vec::new()
    }
}

#[test]
fn a_wide_engine_does_not_raise_the_number_of_requests_to_the_api_server() {
    let mut rig = Rig::new();
    for number in 0..100 {
        let user = format!("u{number}");
        rig.add_user(&user);
        rig.apply(
            &format!("ar/{user}"),
            &format!("user: {user}, queryTimeout: 1m"),
        );
    }
    let stalled = Stalled {
        engine: rig.engine.clone(),
        requests: AtomicUsize::new(0),
    };
    let resources = rig.listed();
    let pass = Pass {
        resolution: &mut resolve(&resources, &rig.gates, rig.now),
        scope: &Scope::everything(),
        context: &mut rig.context,
        store: &stalled,
        turn: &Turn::endless(),
        sent: &mut Sent::default(),
    };
    assert!(pass.converge(Ok(&stalled)).now_or_never().is_none());
    assert_eq!(stalled.requests.load(Relaxed), API_CONCURRENCY);
}
