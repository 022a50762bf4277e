//! Apache Kylin, on its simulator.

mod gate;
mod objects;
mod settings;

use std::ops::{Deref, DerefMut};

use anyhow::ensure;
use engine_sim::Options;
use engine_sim::kylin::{Call, Kylin};
use serde_json::json;
use sluice_e2e::engine::PASSWORD;
use sluice_e2e::world::ACCOUNT;
use sluice_e2e::{WAREHOUSE, World, eventually};

const FEATURES: &str =
    "kylin.query.share-state-switch-implement=jdbc\nkylin.query.blacklist-enabled=true";
const BIG: i64 = 1_000_000_000;

fn two_nodes() -> Options {
    Options {
        frontends: 2,
        ..Options::default()
    }
}

/// A cluster with the projects `learn_kylin` and `sales`. The world's own engine goes unused.
struct KylinWorld {
    world: World,
    kylin: Kylin,
}

impl KylinWorld {
    /// Starts Kylin, but no operator or EngineCluster yet.
    fn idle(options: Options) -> Option<Self> {
        let world = World::idle_simulated(Options::default())?;
        // The world fails a test in which the password is published, and so any part of a reply
        // that has it.
        let config = ["kylin.metadata.url", "kylin.source.jdbc.pass"]
            .map(|key| (key.into(), PASSWORD.into()))
            .into();
        let kylin = Kylin::start(&Options { config, ..options }).unwrap();
        kylin.set_user(ACCOUNT, PASSWORD, true);
        kylin
            .call("POST", "/projects", json!({"name": "sales"}))
            .unwrap();
        kylin
            .call(
                "PUT",
                "/projects/sales/config",
                json!({"kylin.source.jdbc.pass": PASSWORD}),
            )
            .unwrap();
        let mut world = Self { world, kylin };
        world.log_filter = "debug,sluice=trace";
        Some(world)
    }

    /// Starts with the blacklist and the switches on, and waits until `warehouse` is Ready.
    fn start() -> Option<Self> {
        let mut world = Self::idle(two_nodes())?;
        for node in 0..2 {
            world.kylin.restart(node, FEATURES);
        }
        world.connect("engine: Kylin");
        world.start_operator();
        world.ready(WAREHOUSE);
        Some(world)
    }

    fn connect(&self, fields: &str) {
        let endpoint = format!(
            "endpoint: {{host: 127.0.0.1, port: {}}}",
            self.kylin.address(0).port()
        );
        // A gate releases after three intervals without a sample, so a shorter one would let a busy
        // machine release it.
        let rest = "credentialsSecretRef: {name: warehouse-credentials}, resyncInterval: 1s, \
            sampleInterval: 1s";
        self.apply(WAREHOUSE, &format!("{endpoint}, {rest}, {fields}"));
    }

    /// Waits for two more readings, so that one has been acted on, and returns the writes
    /// meanwhile.
    fn resync(&self) -> Vec<Call> {
        let before = self.kylin.calls().len();
        eventually(|| {
            let mut calls = self.kylin.calls().split_off(before);
            let is_reading = |call: &&Call| call.path == "/query_sql_blacklist/sales";
            ensure!(calls.iter().filter(is_reading).count() > 2, "no resync");
            calls.retain(|call| call.method != "GET");
            Ok(calls)
        })
    }

    /// Lets the operator finish what it is doing, asserts that a resync writes nothing to the API
    /// server, and returns its writes to Kylin.
    #[track_caller]
    fn at_rest(&self) -> Vec<Call> {
        self.resync();
        let before = self.api_writes().len();
        let writes = self.resync();
        assert_eq!(
            self.api_writes()[before..],
            [""; 0],
            "written to the API server at rest"
        );
        writes
    }

    fn serves(&self, node: usize, rows: i64) -> bool {
        self.kylin
            .query(node, "sales", "SELECT sum(v) FROM facts", rows)
            .is_ok()
    }
}

impl Deref for KylinWorld {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for KylinWorld {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}
