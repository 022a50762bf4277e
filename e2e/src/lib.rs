//! A Kubernetes control plane, an engine and the operator, all on loopback, for the end-to-end
//! tests, the demo and the benchmark. Everything here blocks, and treats the operator as a black
//! box. A test starts from [`World`].

pub mod agreement;
pub mod audit;
pub mod certificate;
pub mod command;
pub mod control_plane;
pub mod dialect;
mod doris;
pub mod engine;
pub mod faults;
pub mod forwarder;
pub mod history;
pub mod http_proxy;
mod kstatus;
pub mod loads;
pub mod namespace;
pub mod object;
pub mod operator;
pub mod process;
pub mod proxy;
pub mod release;
mod roles;
pub mod sandbox;
pub mod scrape;
pub mod sql;
pub mod starrocks;
pub mod team;
pub mod tools;
pub mod wait;
pub mod world;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tokio::runtime::Runtime;

pub use object::{Id, Object, cluster, group, policy, routing, rule, schedule, tenant};
pub use proxy::Fault;
pub use wait::eventually;
pub use world::{WAREHOUSE, World};

/// The one runtime behind every client, so that a connection can be used from any thread.
pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::new().expect("cannot start a runtime"));

/// Resolves a path that is given from the top of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}
