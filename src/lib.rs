//! Sluice keeps the workload settings of an OLAP database, the *engine*, equal to what Kubernetes
//! resources declare. `docs/architecture.md` follows one change through the code.
//!
//! The work is done in *passes*. To follow one, read the modules in this order:
//!
//! - [`api`] defines the resources, and [`model`] the types that the other modules share.
//! - [`operator`] watches the resources, and runs one task for each engine. That task starts each
//!   pass, and writes the statuses after it.
//! - [`resolve`] works out what each resource asks for at this moment.
//! - [`converge`] reads the engine, calls the planner, sends the steps, and repeats that until no
//!   step is left.
//! - [`plan`] is the planner. It compares what is asked for with what the engine holds.
//! - [`engine`] reads each family of engines, and writes its statements.
//!
//! For example, an edited AccountRouting becomes SQL on Doris through these functions:
//!
//! 1. `Store::put` keeps the resource, and `News::note` records which user it concerns.
//! 2. `Cluster::work` asks `Backlog::next` what is most urgent, and gets that user.
//! 3. `Passes::run` calls `resolve`, and then `Pass::converge`, which reads the engine.
//! 4. `plan` asks `Doris::routing_wants` which grants and properties the user should have.
//! 5. `Planner::plan_goal` compares each with the engine, and `Dialect::render` writes the SQL.
//! 6. `Sender::send_step` records the claim in Kubernetes, and then sends the statement.
//!
//! Beside the passes, [`telemetry`] samples the queues and serves the metrics, [`backend`] prepares
//! the engine's pods for CPU limits, [`history`] reads and replays past queries, and [`cli`] has
//! the commands.

pub mod api;
pub mod backend;
pub mod cli;
pub mod converge;
pub mod engine;
#[cfg(test)]
mod fuzz;
pub mod history;
pub mod kubernetes_error;
mod listen;
pub mod model;
pub mod operator;
pub mod plan;
pub mod resolve;
pub mod telemetry;
