//! Finds the values beyond which a query has run away, so that a policy should cancel it.
//!
//! Protected accounts are never cancelled, and neither is batch work, whose loss is costly.

use super::{accounts::Class, placement::Placement, rounding};
use crate::{
    api::Metric,
    history::{
        Outcome,
        queries::History,
        replay::measure,
        statistics::{quantile, sketch},
    },
    model::{Admission, Desired, Id, Resource, Unit, Value},
};

/// A threshold is at least [`MARGIN`] times this quantile.
const RANK: f64 = 0.999;
const MARGIN: i64 = 3;
const LEAST_MILLIS: i64 = 60_000;
const LEAST_BYTES: i64 = 1 << 30;
/// Fewer queries than this say too little of the longest that is normal.
const FEWEST_QUERIES: usize = 200;

pub struct Threshold {
    pub metric: Metric,
    pub value: Value,
    /// What 99.9% of the group's queries stayed within.
    pub usual: u64,
    /// It rests on enough queries to be switched on.
    pub is_reliable: bool,
}

/// For each group. One that has a policy already gets no other.
pub fn of_groups(
    history: &History,
    placement: &Placement,
    resources: &[Resource],
    admission: &dyn Admission,
) -> Vec<Vec<Threshold>> {
    let metrics = admission.guard_metrics();
    let mut sketches = Vec::new();
    for group in &placement.groups {
        let has_policy = group
            .resource
            .as_ref()
            .is_some_and(|id| resources.iter().any(|it| watches(it, id)));
        let is_wanted = matches!(group.class, Class::Interactive | Class::AdHoc) && !has_policy;
        let metrics = metrics.iter().filter(|_| is_wanted);
        sketches.push(Vec::from_iter(metrics.map(|metric| (*metric, sketch()))));
    }
    for query in history
        .queries
        .iter()
        .filter(|query| query.outcome == Outcome::Served)
    {
        if let Some(group) = placement.of_profile[query.profile as usize] {
            for (metric, values) in &mut sketches[group] {
                values.add(measure(query, *metric).unwrap_or(0) as f64);
            }
        }
    }

    let mut groups = Vec::new();
    for sketches in sketches {
        let mut thresholds = Vec::new();
        for (metric, values) in sketches {
            let usual = quantile(&values, RANK);
            // The engine did not measure it.
            if usual == 0 {
                continue;
            }
            let least = (usual.min(1 << 50) as i64) * MARGIN;
            let value = match metric.unit() {
                Unit::Bytes => {
                    Value::Count((least.max(LEAST_BYTES) as u64).next_power_of_two() as i64)
                }
                _ => Value::Millis(rounding::duration(least.max(LEAST_MILLIS))),
            };
            thresholds.push(Threshold {
                metric,
                value,
                usual,
                is_reliable: values.count() >= FEWEST_QUERIES,
            });
        }
        groups.push(thresholds);
    }
    groups
}

fn watches(resource: &Resource, group: &Id) -> bool {
    matches!(&resource.desired, Ok(Desired::Policy(policy)) if policy.group.as_ref() == Some(group))
}
