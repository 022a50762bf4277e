//! The only loop that brings an engine in line with its resolved resources. It reads the engine,
//! calls the planner, and sends the steps. The operator, the commands and the planner's tests all
//! run this same loop.
//!
//! [`Pass::converge`] is that loop, and [`Backlog::next`] decides what each pass looks at. Neither
//! knows of Kubernetes or SQL: they work through the traits [`EngineAccess`] and [`ClaimStore`].
//!
//! An [`Audit`] is the search for drift in what a resync has read. It has nothing to do with the
//! engine's audit log.

mod access;
mod audit;
mod backlog;
mod concurrency;
mod footprint;
mod forecast;
mod news;
mod pass;
mod progress;
mod send;
mod timeline;
mod turn;
mod user_queue;
mod work;

pub use self::{
    access::{ClaimStore, EngineAccess, MaySend, Unrecorded},
    audit::Audit,
    backlog::Backlog,
    concurrency::{API_CONCURRENCY, run_concurrently},
    footprint::Footprint,
    forecast::{Forecast, forecast},
    news::{News, Urgency},
    pass::{Pass, Sent, Stop},
    timeline::{Cause, MOST_TRANSITIONS, Transition, timeline},
    turn::Turn,
    work::{Task, Work},
};
