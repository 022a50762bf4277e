//! What the rest of Sluice can ask of an engine, whatever its family.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

use super::{
    audit_table::AuditTable, recording::Recording, refusal_counter::RefusalCounter, target::Target,
};
use crate::{
    api::{ClusterFacts, Reason},
    model::{
        Delivery, Depth, Detail, EngineState, Login, Problem, Rejections, Sample, Snapshot,
        Statement, Usage, User,
    },
};

/// One engine cluster. Its methods may run concurrently.
#[async_trait]
pub trait Engine: Send + Sync {
    /// What the engine said of itself.
    fn facts(&self) -> ClusterFacts;

    /// How many statements can be under way at once.
    fn parallelism(&self) -> usize;

    /// Reads what `depth` covers. Each of `users` that exists is read whole, and other users may
    /// be. Of Sluice's own account, only the properties and rules are certain to be there unless it
    /// is among `users`.
    ///
    /// It is harmless to drop the future.
    async fn read(&self, depth: Depth, users: &BTreeSet<User>) -> Result<EngineState, Problem>;

    /// What still uses each group, which only a drop needs to know.
    async fn usage(&self) -> Result<Usage, Problem>;

    /// The global variables and settings that
    /// [`Analyzer::explain`](crate::model::Analyzer::explain) goes by, for these identities of one
    /// user.
    async fn defaults(&self, logins: &[Login]) -> Result<BTreeMap<String, String>, Problem>;

    /// Sends one statement, at most once. `may_send` is asked immediately before the write, when
    /// the connection is in hand and the precondition has been read.
    async fn run(
        &self,
        statement: &Statement,
        may_send: &(dyn Fn() -> bool + Sync),
    ) -> Result<Delivery, Problem>;

    /// Takes every secret out of a recording of these reads. The columns that no read has looked at
    /// are blank already.
    fn conceal(&self, recording: &mut Recording);

    /// Asks the engine to end these queries, and returns its last refusal, if any. Only a new
    /// sample tells whether they have ended.
    async fn kill(&self, _target: &Target, _ids: &[&str]) -> Result<Option<Problem>, Problem> {
        Err(Reason::Unsupported.because("Sluice cannot end the queries of this engine"))
    }

    /// The whole text of a query, if the engine can be asked for that and the query is still there.
    async fn query_text(&self, _id: &str) -> Result<Option<String>, Problem> {
        Ok(None)
    }

    /// A sampler for this engine, which makes connections of its own to `target`.
    fn sampler(&self, target: &Target, detail: Detail) -> Box<dyn Sampler>;

    /// A tally with connections of its own, if the engine keeps a reliable record of what its
    /// queues turn away.
    fn tally(&self, _target: &Target) -> Option<Box<dyn Tally>> {
        None
    }

    /// A counter with connections of its own, if the engine counts what an engaged gate refuses.
    fn refusal_counter(&self, _target: &Target) -> Option<RefusalCounter> {
        None
    }

    /// Where the engine keeps its past queries, if it can.
    fn audit_table(&self) -> Option<AuditTable> {
        None
    }
}

/// Reads an engine's load. It writes nothing and takes no place in a queue.
#[async_trait]
pub trait Sampler: Send {
    /// Ends within seconds whatever the engine does. What could not be read is unknown, and named
    /// among the gaps.
    ///
    /// The counts that gates use are always read anew. Reads that can be slow get `patience`, and
    /// then go on in the background, while the sample uses their last replies.
    async fn sample_within(&mut self, patience: std::time::Duration) -> Sample;

    /// Tells whether the last sample, which was quiet, still holds. It sends at most one statement
    /// to each frontend, and must notice any query that a gate would count. After `false`, the
    /// caller takes a new sample.
    async fn glance(&mut self) -> bool {
        false
    }

    /// A sample that waits for the slow reads too, as a command does.
    async fn sample(&mut self) -> Sample {
        self.sample_within(std::time::Duration::MAX).await
    }
}

/// Counts what an engine's queues turn away. It costs more than a [`Sampler`], and keeps the same
/// promises.
#[async_trait]
pub trait Tally: Send {
    async fn count(&mut self) -> Rejections;
}

/// Reads all that an engine holds, and expands every user.
pub async fn read_everything(engine: &dyn Engine) -> Result<Snapshot, Problem> {
    let state = engine.read(Depth::Everything, &BTreeSet::new()).await?;
    Ok(state.snapshot(None))
}
