//! The planner against an in-memory engine: properties for the invariants, and examples for each
//! rule.

mod backlog;
mod boundary;
mod deletion;
mod engine;
mod expiry;
mod gates;
mod invariants;
mod ordering;
mod ownership;
mod precedence;
mod quirks;
mod resyncs;
mod rig;
mod rivals;
mod scenarios;
mod schedules;
mod selection;
mod sending;
mod sharing;
mod stored;
mod surges;
mod tenants;
