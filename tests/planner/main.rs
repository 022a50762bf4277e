//! The planner against an in-memory engine: properties for the invariants, and examples for each rule.

mod deletion;
mod invariants;
mod ordering;
mod ownership;
mod rig;
mod scenarios;
mod stored;
