//! The engine as the operator's passes use it: each write is behind the write fence, and is timed
//! and logged.

use std::sync::Arc;

use async_trait::async_trait;

use super::{cached::CachedResource, context::Context, rule_tests::RuleTests};
use crate::{
    converge::{EngineAccess, MaySend},
    engine::{Engine, is_outage},
    model::{Delivery, Problem, Rule, Scope, Snapshot, Usage},
    plan::Step,
    telemetry::METERS,
};

pub struct FencedEngine<'a> {
    pub engine: &'a Arc<dyn Engine>,
    pub context: &'a Context,
    /// In the order of the resolution.
    pub resources: &'a [Arc<CachedResource>],
    pub rule_tests: &'a RuleTests,
    pub rules: &'a [(&'a Arc<CachedResource>, Rule)],
}

#[async_trait]
impl EngineAccess for FencedEngine<'_> {
    async fn read(&self, scope: &Scope) -> Result<Snapshot, Problem> {
        let snapshot = EngineAccess::read(self.engine, scope).await?;
        // What a rule has to be tested on depends on the dialect, which only a reading tells.
        let store = &self.context.store;
        self.rule_tests.run(self.rules, &snapshot, store).await;
        Ok(snapshot)
    }

    async fn usage(&self) -> Result<Usage, Problem> {
        EngineAccess::usage(self.engine).await
    }

    async fn send(&self, step: &Step, may_send: MaySend<'_>) -> Result<Delivery, Problem> {
        let (fence, resource) = (&self.context.fence, self.resources[step.owner].id());
        // A statement may wait for a connection, so the fence is asked again at the last moment.
        let may_send = || may_send() && !fence.has_lapsed();
        for statement in &step.statements {
            let _permit = fence.permit().await;
            let _timer = METERS.statement_seconds.start_timer();
            match self.engine.run(statement, &may_send).await {
                Ok(Delivery::Sent) => tracing::info!(%resource, sql = statement.text, "sent"),
                Ok(Delivery::Withheld) => return Ok(Delivery::Withheld),
                Ok(Delivery::Skipped) => {
                    let sql = &statement.text;
                    tracing::info!(%resource, sql, "skipped, because the account has changed since it was read");
                    return Ok(Delivery::Skipped);
                }
                Err(problem) => {
                    if !is_outage(&problem) {
                        tracing::warn!(%resource, "{problem}");
                    }
                    return Err(problem);
                }
            }
        }
        Ok(Delivery::Sent)
    }

    fn parallelism(&self) -> usize {
        EngineAccess::parallelism(self.engine)
    }
}
