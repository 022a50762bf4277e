//! How 4.1 adds up the cores that groups keep for themselves.

use super::group_properties::Properties;
use super::{Context, nodes};
use crate::reply::Result;

/// Checks the totals as they would be if the group of this name had these properties.
pub fn check(cx: &Context, name: &str, properties: &Properties, is_bound: bool) -> Result<()> {
    let mut groups = vec![(properties, is_bound)];
    for (other, group) in &cx.groups.by_name {
        if other != name {
            groups.push((&group.properties, group.properties.is_bound()));
        }
    }
    let (_, least) = nodes::mean_and_least_cores(cx.cluster);
    if groups.iter().any(|(_, is_bound)| *is_bound) {
        // The other groups are checked against the backends outside that warehouse as well. There
        // are none, so the engine takes them to have one core.
        let unbound = groups.iter().filter(|(_, is_bound)| !is_bound);
        check_total(unbound.map(|(group, _)| group.reserved(1)).sum(), 1)?;
    }
    let total = groups.iter().map(|(group, _)| group.reserved(least)).sum();
    check_total(total, least)
}

fn check_total(total: i64, cores: i64) -> Result<()> {
    if total >= cores {
        refuse!(
            "The effective exclusive CPU allocation ({total}) exceeds the available cores ({}, that \
             is, total cores minus one reserved for non-exclusive groups) on the smallest BE.",
            cores - 1
        );
    }
    Ok(())
}
