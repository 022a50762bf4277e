//! A group's share of CPU. The engine has up to four settings for it, of which exactly one must be
//! positive.

use super::{
    StarRocks,
    group_properties::{
        EXCLUSIVE, EXCLUSIVE_PERCENT, SHORT_QUERY, TYPE, WEIGHT, WEIGHT_PERCENT, percent,
    },
    groups::{DEFAULT, DEFAULT_MV},
};
use crate::model::{Settings, Snapshot, Value};

pub(super) const FIELDS: [&str; 4] = [WEIGHT, WEIGHT_PERCENT, EXCLUSIVE, EXCLUSIVE_PERCENT];

/// The one setting that gives a group its share.
pub(super) fn share_in(group: &Settings) -> Option<(&'static str, Value)> {
    let is_positive = |field: &&str| group.number(field) > Some(0);
    let field = FIELDS.into_iter().find(is_positive)?;
    Some((field, group.get(field)?.clone()))
}

/// How many cores a group keeps for itself on a node that has `cores`.
pub(super) fn reserved_cores(group: &Settings, cores: i64) -> i64 {
    match share_in(group) {
        Some((EXCLUSIVE, Value::Count(count))) => count,
        Some((EXCLUSIVE_PERCENT, Value::Percent(parts))) => cores * parts / (100 * Value::PERCENT),
        Some((WEIGHT, Value::Count(count))) if group.text(TYPE) == Some(SHORT_QUERY) => count,
        _ => 0,
    }
}

impl StarRocks {
    pub(super) fn has_cpu_percentages(&self) -> bool {
        self.group_properties.get(WEIGHT_PERCENT).is_some()
    }

    /// One share, and 0 for the other settings, since a switch must clear the old one in the same
    /// statement.
    pub(super) fn only_share(&self, (field, value): (&'static str, Value)) -> Settings {
        let defaults = self.group_properties.defaults();
        let cleared = defaults.filter(|field, _| FIELDS.contains(&field));
        cleared.with(field, value)
    }

    /// The share of a group whose spec sets none. It is that of a new `default_wg`, since a lower
    /// one would rank the group below the unrouted queries.
    pub(super) fn default_share(&self, name: &str, snapshot: &Snapshot) -> (&'static str, Value) {
        let weight_of = |name: &str| self.group_named(name, snapshot)?.number(WEIGHT);
        if let Some(weight @ 1..) = weight_of(name)
            && self.passes_for_default(name, weight, weight_of(DEFAULT))
        {
            return (WEIGHT, Value::Count(weight));
        }
        let mean_cores = self.config.nodes.mean_cores().unwrap_or(1);
        match (self.has_cpu_percentages(), name) {
            (true, DEFAULT_MV) => (WEIGHT_PERCENT, percent(1)),
            (true, _) => (WEIGHT_PERCENT, percent(100)),
            (false, DEFAULT_MV) => (WEIGHT, Value::Count(1)),
            (false, _) => (WEIGHT, Value::Count(mean_cores)),
        }
    }

    /// The default weight is the nodes' mean number of cores. A weight that was right when it was
    /// set must not be rewritten each time that a node comes or goes, or after an upgrade.
    fn passes_for_default(&self, name: &str, weight: i64, of_default_group: Option<i64>) -> bool {
        if name == DEFAULT_MV {
            return weight == 1;
        }
        let least_cores = self.config.nodes.least_cores().unwrap_or(1);
        weight >= least_cores || (name != DEFAULT && of_default_group == Some(weight))
    }
}
