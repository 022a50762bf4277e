//! Apache Kylin 5, over its REST API. [`Kylin`] holds what is known about a cluster, and is its
//! dialect. [`Cluster`] talks to the cluster.
//!
//! A statement is an HTTP call, whose path is below `/kylin/api`.

mod analyzer;
mod api;
mod blacklist;
mod cluster;
mod concealment;
mod dialect;
mod nodes;
mod offline;
mod profile;
mod projects;
mod sampler;
mod settings;
mod switch;

use self::profile::{Server, unsupported};
pub(super) use self::{api::answers, profile::NAME, settings::files};
pub use self::{cluster::Cluster, offline::offline_snapshots, profile::Kylin};
