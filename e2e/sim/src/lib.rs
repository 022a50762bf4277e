//! A model of the workload rules of Doris and StarRocks frontends, served on the MySQL text
//! protocol.
//!
//! It answers from state and rules, never from recorded replies. What it does not model it
//! declines, with an error that starts with `engine-sim:`.
//!
//! ```
//! use engine_sim::{Engine, Options, Simulator};
//!
//! let simulator = Simulator::start(Options { frontends: 2, ..Options::new(Engine::Doris4) })?;
//! println!("mysql --user root --host 127.0.0.1 --port {}", simulator.port());
//! simulator.stop(1);
//! # anyhow::Ok(())
//! ```

mod catalog;
mod cluster;
mod connection;
mod dialect;
mod doris;
mod java;
pub mod kylin;
mod listener;
mod options;
mod page;
mod past;
mod reply;
mod running;
mod settings;
mod simulator;
mod sql;
mod starrocks;
mod state;
mod table;
mod wire;

pub use options::{Engine, Options, Tls};
pub use past::PastQuery;
pub use running::RunningQuery;
pub use simulator::Simulator;
pub use state::{Connections, Fault, Statement};
