//! Sends the batches of one plan. The chains of a batch run at the same time, and each resource's
//! claim is recorded just before its first step, so the API server and the engine work side by
//! side.

use std::{
    collections::BTreeMap,
    sync::{
        Once,
        atomic::{AtomicBool, Ordering},
    },
};

use tokio::sync::{OnceCell, Semaphore};

use super::{
    access::{ClaimStore, EngineAccess},
    concurrency::{API_CONCURRENCY, run_concurrently},
    turn::Turn,
};
use crate::{
    engine::is_outage,
    model::{Claims, Delivery, Problem},
    plan::{Plan, Step},
};

/// What came of a step.
#[derive(PartialEq)]
pub(super) enum Reply {
    Accepted,
    /// Its precondition no longer held, so nothing was written.
    Skipped,
    Refused(Problem),
    /// The connection broke, so it may or may not have had its effect.
    Unanswered(Problem),
    /// Something that it needs has failed.
    Unsent,
    /// The pass had to make way before it was sent.
    Interrupted,
}

pub(super) struct Sender<'a> {
    engine: &'a dyn EngineAccess,
    store: &'a dyn ClaimStore,
    turn: &'a Turn,
    plan: &'a Plan,
    /// For each resource whose claims grow, what came of recording them.
    recorded: BTreeMap<usize, OnceCell<Result<Claims, Problem>>>,
    /// Has a permit for each chain that may be at the engine at once.
    connections: Semaphore,
    /// Has a permit for each chain that may be recording its claim at once.
    requests: Semaphore,
    has_begun: Once,
    is_disconnected: AtomicBool,
}

impl<'a> Sender<'a> {
    pub fn new(
        engine: &'a dyn EngineAccess,
        store: &'a dyn ClaimStore,
        turn: &'a Turn,
        plan: &'a Plan,
    ) -> Self {
        let growing = plan.outcomes.iter().filter(|(_, it)| it.grown.is_some());
        Self {
            engine,
            store,
            turn,
            plan,
            recorded: growing.map(|(at, _)| (*at, OnceCell::new())).collect(),
            connections: Semaphore::new(engine.parallelism()),
            requests: Semaphore::new(API_CONCURRENCY),
            has_begun: Once::new(),
            is_disconnected: AtomicBool::new(false),
        }
    }

    /// Returns a reply for every step. After a batch in which anything fails, no other begins.
    pub async fn send_batches(&self) -> Vec<(&'a Step, Reply)> {
        let mut replies = Vec::new();
        let mut has_failed = false;
        for batch in &self.plan.batches {
            let chains = &batch.chains;
            if has_failed {
                replies.extend(chains.iter().flatten().map(|step| (step, Reply::Unsent)));
                continue;
            }
            let send_chain = |index: usize| self.send_chain(&chains[index]);
            // While some chains are at the engine, the next ones record their claims.
            let limit = self.engine.parallelism() + API_CONCURRENCY;
            for of_chain in run_concurrently(chains.len(), limit, send_chain).await {
                has_failed |= of_chain.iter().any(|(_, reply)| *reply != Reply::Accepted);
                replies.extend(of_chain);
            }
        }
        replies
    }

    async fn send_chain(&self, chain: &'a [Step]) -> Vec<(&'a Step, Reply)> {
        let request = self.requests.acquire().await;
        if self.may_send() {
            self.record_claim(chain[0].owner).await;
            // However long the first claim took, the pass must get to send something.
            self.has_begun.call_once(|| self.turn.extend());
        }
        drop(request);
        let _connection = self.connections.acquire().await;
        let mut replies: Vec<(&Step, Reply)> = Vec::with_capacity(chain.len());
        for step in chain {
            let reply = match replies.last() {
                None | Some((_, Reply::Accepted)) => self.send_step(step).await,
                Some(_) => Reply::Unsent,
            };
            replies.push((step, reply));
        }
        replies
    }

    fn may_send(&self) -> bool {
        !self.turn.is_over() && !self.is_disconnected.load(Ordering::Relaxed)
    }

    async fn send_step(&self, step: &Step) -> Reply {
        if !self.may_send() {
            return Reply::Interrupted;
        }
        if !self.record_claim(step.owner).await {
            return Reply::Unsent;
        }
        for carried in &step.carried {
            if !self.record_claim(carried.owner).await {
                return Reply::Unsent;
            }
        }
        // A step that has come this far is withheld only for urgent news. Otherwise a link that is
        // slower than a turn would never get anything through.
        let is_still_wanted = || !self.turn.is_cut_short();
        match self.engine.send(step, &is_still_wanted).await {
            Ok(Delivery::Sent) => Reply::Accepted,
            Ok(Delivery::Skipped) => Reply::Skipped,
            Ok(Delivery::Withheld) => Reply::Interrupted,
            Err(problem) if is_outage(&problem) => {
                self.is_disconnected.store(true, Ordering::Relaxed);
                Reply::Unanswered(problem)
            }
            Err(problem) => Reply::Refused(problem),
        }
    }

    /// Tells whether a resource's claims are on record. Many chains may ask, and only one writes.
    async fn record_claim(&self, resource: usize) -> bool {
        let grown = &self.plan.outcomes[&resource].grown;
        let (Some(claims), Some(recorded)) = (grown, self.recorded.get(&resource)) else {
            return true;
        };
        let record = || self.store.record(resource, claims.clone());
        recorded.get_or_init(record).await.is_ok()
    }

    /// What came of each attempt to record a resource's claims.
    pub fn into_recorded(self) -> impl Iterator<Item = (usize, Result<Claims, Problem>)> + use<> {
        let recorded = self.recorded.into_iter();
        recorded.filter_map(|(resource, cell)| Some((resource, cell.into_inner()?)))
    }
}
