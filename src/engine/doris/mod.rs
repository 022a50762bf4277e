//! Apache Doris and SelectDB. [`Doris`] holds what is known about a cluster, and is its dialect.
//! [`Frontend`] talks to the cluster.

mod account_properties;
mod accounts;
mod admission;
mod advice;
mod all_users;
mod analyzer;
mod audit;
mod audit_table;
mod backend_tags;
mod concealment;
mod config;
mod consumption;
mod counts;
mod defeats;
mod dialect;
mod directory;
mod explanation;
mod export;
mod exposures;
mod frontend;
mod group_properties;
mod groups;
mod insert_jobs;
mod lockout;
mod offline;
mod overload;
mod own_statements;
mod policies;
mod preconditions;
mod profile;
mod queries;
mod refusals;
mod release;
mod routing;
mod rule_hits;
mod rule_properties;
mod rules;
mod sampler;
mod session;
mod session_policies;
mod statement_kinds;
mod switches;
mod system_tables;
mod usage;
mod variables;
mod version;

use self::group_properties::NORMAL;
pub use self::{
    config::Config, frontend::Frontend, offline::offline_snapshots, profile::Doris,
    release::Release, version::Version,
};

/// Only Doris answers this, and the columns tell its release.
pub(super) const PROBE: &str = groups::SHOW;
