//! StarRocks. [`StarRocks`] holds what is known about a cluster, and is its dialect. [`Frontend`]
//! talks to the cluster.
//!
//! Only groups have names here. A routing is classifiers and user properties, a policy is a limit
//! of its group, and a rule is a blacklist entry or a user property. Sluice sends no SELECT, so no
//! rule, limit or queue can lock it out.
//!
//! [`effect`] knows what defeats a resource, and [`refusals`] what the engine will not take.

mod accounts;
mod admission;
mod all_users;
mod analyzer;
mod audit_table;
mod classifiers;
mod concealment;
mod config;
mod cpu;
mod dialect;
mod effect;
mod explanation;
mod export;
mod exposures;
mod failures;
mod frontend;
mod group_properties;
mod groups;
mod nodes;
mod offline;
mod policies;
mod profile;
mod queue;
mod refusals;
mod release;
mod rivals;
mod routing;
mod rules;
mod sampler;
mod scoring;
mod session;
mod settings;
mod statement;
mod timeouts;
mod variables;
mod views;

pub use self::{frontend::Frontend, profile::StarRocks};
pub(super) use self::{groups::SHOW_PLAIN as PROBE, offline::offline_snapshots};
