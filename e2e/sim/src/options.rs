//! What a simulated cluster is made of.

use std::net::{Ipv4Addr, SocketAddr};

/// The engine and release to model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Engine {
    /// Apache Doris 4.x.
    #[default]
    #[value(name = "doris-4")]
    Doris4,
    /// Apache Doris master of February 2025, which stands for 3.1.
    #[value(name = "doris-3.1")]
    Doris3_1,
    /// Apache Doris 3.0.1.
    #[value(name = "doris-3.0")]
    Doris3_0,
    /// Apache Doris 2.1.7.
    #[value(name = "doris-2.1")]
    Doris2_1,
    /// Apache Doris 2.0.7, with workload groups switched on.
    #[value(name = "doris-2.0")]
    Doris2_0,
    /// ApsaraDB for SelectDB: Doris 2.0 with doubled queue limits.
    #[value(name = "selectdb")]
    SelectDb,
    /// StarRocks 3.5, with backends of 16 cores.
    #[value(name = "starrocks-3.5")]
    StarRocks3_5,
    /// StarRocks 4.1, with backends of 16 cores.
    #[value(name = "starrocks-4.1")]
    StarRocks4_1,
}

impl Engine {
    pub fn is_starrocks(self) -> bool {
        matches!(self, Self::StarRocks3_5 | Self::StarRocks4_1)
    }
}

/// A server certificate chain and its private key, both as PEM text.
#[derive(Clone, Debug)]
pub struct Tls {
    pub certificate: String,
    pub key: String,
}

/// How to start a [`Simulator`](crate::Simulator). The default is Doris 4.x with one frontend on a
/// free loopback port.
#[derive(Clone, Debug)]
pub struct Options {
    pub engine: Engine,
    /// The master's address. Further frontends take the following ports, or free ones if the port
    /// is 0.
    pub listen: SocketAddr,
    /// Frontend 0 is the master; the others are observers.
    pub frontends: usize,
    /// How many live backends the default compute group starts with.
    pub backends: usize,
    /// The shared-data mode of Doris 4.x.
    pub cloud: bool,
    /// Offers TLS. As on the real engines, clients may still connect without it.
    pub tls: Option<Tls>,
    /// The frontends' configuration file. Unlike `ADMIN SET FRONTEND CONFIG`, it survives a
    /// restart.
    pub config: Vec<(String, String)>,
}

impl Options {
    /// The defaults, for another engine.
    pub fn new(engine: Engine) -> Self {
        let listen = (Ipv4Addr::LOCALHOST, 0).into();
        Self {
            engine,
            listen,
            frontends: 1,
            backends: 1,
            cloud: false,
            tls: None,
            config: Vec::new(),
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new(Engine::default())
    }
}
