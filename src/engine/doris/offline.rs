//! Doris as it is when newly installed, for `sluice check`.

use std::sync::Arc;

use super::{
    Config, Doris, NORMAL, Release, policies, release::Quirk::*, session_policies::SessionPolicy,
};
use crate::{
    api::Product,
    engine::premises::Premises,
    model::{Name, Policy, Snapshot},
};

/// A new cluster of each release and mode.
pub fn offline_snapshots(premises: &Premises) -> Vec<(Product, Snapshot)> {
    let mut snapshots = Vec::new();
    for &release in Release::ALL {
        // SelectDB answers like 2.0, or like a later release.
        let is_selectdb =
            release == Release::SelectDb || premises.product == Some(Product::SelectDB);
        let product = if is_selectdb {
            Product::SelectDB
        } else {
            Product::Doris
        };
        snapshots.push((product, new_cluster(release, None, premises)));
        if release.has(ComputeGroups) {
            let mut compute_groups = Vec::from_iter(premises.compute_groups.iter().cloned());
            compute_groups.extend("default_compute_group".parse::<Name>());
            snapshots.push((
                product,
                new_cluster(release, Some(compute_groups), premises),
            ));
        }
    }
    snapshots
}

fn new_cluster(release: Release, cloud: Option<Vec<Name>>, premises: &Premises) -> Snapshot {
    let hard_cpu = premises
        .settings
        .get("cpuMode")
        .is_some_and(|mode| mode == "Hard");
    let doris = Arc::new(Doris {
        grants: premises.grants,
        unlisted_policies: premises
            .policies
            .iter()
            .filter_map(as_session_policy)
            .collect(),
        config: Config {
            hard_cpu,
            ..Config::default()
        },
        ..Doris::new(release, &premises.own_user, cloud, |_| true)
    });
    let mut snapshot = Snapshot::empty(doris.clone(), "offline".into());
    let normal: Name = NORMAL.parse().expect("a valid name");
    for place in premises.compute_groups.iter().map(Some).chain([None]) {
        snapshot.put(
            &doris.copy(&normal, place),
            Some(doris.group_defaults(NORMAL)),
        );
    }
    snapshot.items.extend(doris.cpu_mode());
    snapshot
}

fn as_session_policy(policy: &Policy) -> Option<SessionPolicy> {
    let properties = policies::properties();
    let settings = properties
        .defaults()
        .overlaid(&properties.remembered(&policy.fields))
        .with(policies::CLAUSES, policies::as_shown(&policy.clauses));
    SessionPolicy::new(&policy.name, &settings)
}
