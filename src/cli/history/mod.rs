//! The commands that read past queries.

mod comparison;
mod format;
pub mod recommend;
pub mod replay;
mod report;
mod scenario;
mod source;
pub mod usage;

const NO_CLUSTER: &str = "without --audit-log, the history comes from an EngineCluster's engine";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}
