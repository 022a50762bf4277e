//! Gives Doris's backend (BE) pods a cgroup in which CPU limits hold, and checks that they use it.
//!
//! Sluice changes a pod only as it is created, and never restarts one.

mod admission;
mod certificates;
mod cpu_condition;
mod keyring;
pub mod monitor;
pub mod mutation;
mod probe;
mod selection;
pub mod webhook;

use std::time::Duration;

use anyhow::Context;

/// Runs a call to the API server or a BE. The deadline is shorter than the webhook's
/// `timeoutSeconds`.
async fn with_deadline<T, E: Into<anyhow::Error>>(
    call: impl Future<Output = Result<T, E>>,
) -> anyhow::Result<T> {
    tokio::time::timeout(Duration::from_secs(4), call)
        .await
        .context("there was no answer within 4 s")?
        .map_err(Into::into)
}
