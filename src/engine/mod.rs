//! Talks to engines. [`connect`] gives an [`Engine`], and `doris`, `starrocks` and `kylin` each
//! implement one.
//!
//! Only `sql` quotes SQL. A failure is a [`Problem`](crate::model::Problem), whose reason says what
//! it means for a resource. After a problem for which [`is_outage`] holds, the caller drops the
//! engine and connects again.

pub mod audit_table;
mod background;
pub mod connection;
mod detection;
pub mod doris;
mod failure;
mod frontend_pool;
pub mod hint;
pub(crate) mod http;
mod identity;
mod interface;
mod java;
mod java_syntax;
mod kill;
pub mod kylin;
mod login_backoff;
mod metrics_pages;
pub mod offline;
mod openings;
mod pool;
mod premises;
mod property;
mod reconnecting;
mod recorder;
mod recording;
mod refusal_counter;
mod sql;
pub mod starrocks;
mod target;

pub use self::{
    detection::{as_detected, connect, files},
    failure::is_outage,
    interface::{Engine, Sampler, Tally, read_everything},
    recorder::record,
    recording::Recording,
    refusal_counter::RefusalCounter,
    target::{Target, Tunnel, secret_names},
};
use self::{failure::unless_outage, pool::FEWEST_CONNECTIONS};
