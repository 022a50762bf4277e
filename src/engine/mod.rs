//! Talks to engines. Each submodule detects, reads, renders and runs for one family; `sql` alone quotes.
//!
//! A failure is a [`Problem`] whose reason says what it means for a resource. After one for which [`is_outage`]
//! holds, the connection is spent.

pub mod connection;
pub mod doris;
mod property;
mod sql;
mod target;

use async_trait::async_trait;

pub use self::target::{Target, secret_names};
use crate::{
    api::{ClusterFacts, Reason},
    model::{Login, Problem, Snapshot, Statement, Usage},
};

#[async_trait]
pub trait Engine: Send {
    /// What the engine said of itself.
    fn facts(&self) -> ClusterFacts;

    async fn read(&mut self, extent: &Extent) -> Result<Snapshot, Problem>;

    /// What still uses each group, which only a drop needs to know.
    async fn usage(&mut self) -> Result<Usage, Problem>;

    /// Sends one statement. If its expectation no longer holds it sends nothing, and the next read shows that.
    async fn run(&mut self, statement: &Statement) -> Result<(), Problem>;
}

/// How much to read. Groups and rules are cheap, and always read.
#[derive(Clone, Debug, PartialEq)]
pub enum Extent {
    Everything,
    /// At least these accounts; with `objects`, also what it takes to judge a policy or a rule.
    Only {
        logins: Vec<Login>,
        objects: bool,
    },
}

/// Connects, detects the engine, and checks the account's privileges.
pub async fn connect(target: &Target) -> Result<Box<dyn Engine>, Problem> {
    let connection = connection::Connection::open(target).await?;
    Ok(Box::new(doris::Frontend::new(connection, target).await?))
}

/// Whether a failure concerns the whole connection rather than one statement.
pub fn is_outage(problem: &Problem) -> bool {
    matches!(problem.reason, Reason::ClusterUnreachable | Reason::AuthenticationFailed | Reason::PrivilegeMissing)
}
