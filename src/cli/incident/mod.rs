//! The commands for an incident. `kill` acts on the engine at once. `throttle` and `block` create
//! resources that expire, which the operator applies, undoes and then deletes.

mod action;
pub mod block;
pub mod kill;
pub mod lift;
pub mod list;
mod site;
pub mod throttle;

/// The annotations of an action's resources.
const CREATED_BY: &str = "sluice.dev/created-by";
const REASON: &str = "sluice.dev/reason";
const SUMMARY: &str = "sluice.dev/summary";
