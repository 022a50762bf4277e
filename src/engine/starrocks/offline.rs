//! StarRocks as it is when newly installed, for `sluice check`.

use std::sync::Arc;

use super::{
    StarRocks,
    config::Config,
    group_properties::{OLD_WEIGHT_KEY, SINCE_4_1},
    groups::{self, DEFAULT, DEFAULT_MV},
    nodes::{DEFAULT_WAREHOUSE, Node, Nodes},
    queue,
    release::Release,
    settings, variables,
};
use crate::{api::Product, engine::premises::Premises, model::Snapshot};

/// More than any backend has, so that only a cluster itself refuses a number of cores.
const CORES: i64 = 4096;

/// A new cluster of each release.
pub fn offline_snapshots(premises: &Premises) -> Vec<(Product, Snapshot)> {
    let releases = [Release::V3_5, Release::V4_1];
    releases
        .map(|release| (Product::StarRocks, snapshot(release, premises)))
        .into()
}

fn snapshot(release: Release, premises: &Premises) -> Snapshot {
    let shows = |column: &str| {
        column != OLD_WEIGHT_KEY && (release >= Release::V4_1 || !SINCE_4_1.contains(&column))
    };
    let config = Arc::new(config(release, premises));
    let dialect = Arc::new(StarRocks::new(&premises.own_user, release, config, shows));
    let mut snapshot = Snapshot::empty(dialect.clone(), "offline".into());
    for name in [DEFAULT, DEFAULT_MV] {
        let settings = dialect.group_defaults(name, &snapshot);
        let item = groups::item(&name.parse().expect("a valid name"));
        snapshot.put(&item, Some(settings));
    }
    snapshot
}

fn config(release: Release, premises: &Premises) -> Config {
    let queue_v2 = release >= Release::V4_1;
    let properties = settings::properties();
    let declared = properties.remembered(&premises.settings);
    let settings = properties
        .defaults()
        .overlaid(&queue::settings_for(&declared, queue_v2));
    let named = premises.compute_groups.iter().map(|name| &**name);
    let nodes = named.chain([DEFAULT_WAREHOUSE]).map(|warehouse| Node {
        warehouse: warehouse.into(),
        cores: CORES,
    });
    Config {
        nodes: Nodes(nodes.collect()),
        frontends: 1,
        settings,
        globals: variables::defaults(),
        queue_v2,
        ..Config::default()
    }
}
