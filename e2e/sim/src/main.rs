//! Serves a simulated cluster until it is killed.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use clap::Parser;
use engine_sim::{Engine, Options, Simulator, Tls};

/// A model of an OLAP frontend's workload rules, on the MySQL wire. Log in as root, with no password.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The engine and release to model
    #[arg(long, value_enum, default_value_t)]
    engine: Engine,
    /// The master's address; further frontends take the following ports, or free ones if the port is 0
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9030", value_parser = address)]
    listen: SocketAddr,
    /// How many frontends to serve
    #[arg(long, default_value_t = 1)]
    frontends: usize,
    /// How many live backends to start with
    #[arg(long, default_value_t = 1)]
    backends: usize,
    /// Run Doris 4.x in shared-data mode
    #[arg(long)]
    cloud: bool,
    /// Offer TLS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A line of the frontends' configuration file; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    config: Vec<(String, String)>,
    /// Print each statement received
    #[arg(long)]
    log: bool,
}

fn address(text: &str) -> Result<SocketAddr> {
    text.to_socket_addrs()?.min().context("the host has no address")
}

fn assignment(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn main() -> Result<()> {
    let Arguments { engine, listen, frontends, backends, cloud, tls_cert, tls_key, config, log } = Arguments::parse();
    let tls = match tls_cert.zip(tls_key) {
        Some((certificate, key)) => Some(Tls { certificate: read(&certificate)?, key: read(&key)? }),
        None => None,
    };
    let simulator = Simulator::start(Options { engine, listen, frontends, backends, cloud, tls, config })?;
    for frontend in 0..frontends {
        println!("frontend {frontend} listens on {}", simulator.address(frontend));
    }
    loop {
        thread::sleep(Duration::from_millis(100));
        let statements = simulator.take_statements();
        if log {
            statements.iter().for_each(|statement| println!("{statement}"));
        }
    }
}
