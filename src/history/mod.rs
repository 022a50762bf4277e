//! What an engine's past queries say about its limits.
//!
//! ```text
//! log, table --> fields --> intake --> usage
//!                                  \-> queries --> replay, recommend
//! ```
//!
//! There are two sources: frontends' [`log`] files and the engine's audit [`table`]. Both give a
//! [`Record`] for each query, and the [`Intake`] passes each query once to some [`Sink`]s.

mod clock;
mod fields;
mod intake;
pub mod log;
pub mod queries;
pub mod recommend;
mod record;
pub mod replay;
mod simulation;
pub mod statement;
mod statistics;
pub mod table;
mod tally;
mod timeline;
pub mod usage;

pub use self::{
    intake::{Coverage, Intake, Sink},
    record::{Format, HOUR, Instant, Outcome, Record, Skip, local_millis},
    tally::Tally,
    timeline::Timeline,
};
