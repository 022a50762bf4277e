//! What each group takes of the backends, from a table with a row for each group on each backend.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::release::{Quirk::RemoteScansAreTotals, Release};
use crate::{
    engine::{connection::Table, frontend_pool::FrontendPool, sql},
    model::{Consumption, Problem},
};

const COLUMNS: [&str; 5] = [
    "WORKLOAD_GROUP_ID",
    "CPU_USAGE_PERCENT",
    "MEMORY_USAGE_BYTES",
    "LOCAL_SCAN_BYTES_PER_SECOND",
    "REMOTE_SCAN_BYTES_PER_SECOND",
];

/// A backend updates its totals every five seconds, so a shorter span would give a rate that jumps.
const RATE_SPAN: Duration = Duration::from_secs(30);

/// In cloud mode the table covers one compute group, which is the session's unless a hint names
/// one.
pub(super) fn select(compute_group: Option<&str>) -> String {
    let hint =
        compute_group.map(|name| format!("/*+ SET_VAR(cloud_cluster={}) */ ", sql::literal(name)));
    format!(
        "SELECT {}{} FROM internal.information_schema.workload_group_resource_usage",
        hint.unwrap_or_default(),
        COLUMNS.join(", ")
    )
}

pub(super) struct ConsumptionReader {
    release: Release,
    /// By the id of the group.
    remote_scans: BTreeMap<u64, Rate>,
}

impl ConsumptionReader {
    pub(super) fn new(release: Release) -> Self {
        Self {
            release,
            remote_scans: BTreeMap::new(),
        }
    }

    /// Returns the figures by the id of the group. A query would wake a compute group that has been
    /// suspended, so besides the session's own, only those that are busy anyway are asked.
    pub(super) async fn read(
        &mut self,
        frontends: &mut FrontendPool,
        busy_places: &[String],
    ) -> Result<BTreeMap<u64, Consumption>, Problem> {
        let mut groups = BTreeMap::new();
        let named = busy_places.iter().map(|place| Some(place.as_str()));
        for place in [None].into_iter().chain(named) {
            groups.extend(totals(&frontends.ask_by_any_route(&select(place)).await?)?);
        }
        if self.release.has(RemoteScansAreTotals) {
            self.turn_totals_into_rates(&mut groups, Instant::now());
        }
        Ok(groups)
    }

    fn turn_totals_into_rates(&mut self, groups: &mut BTreeMap<u64, Consumption>, now: Instant) {
        self.remote_scans.retain(|id, _| groups.contains_key(id));
        for (id, group) in groups {
            let Some(total) = group.remote_scan_bytes_per_second else {
                continue;
            };
            let rate = self
                .remote_scans
                .entry(*id)
                .or_insert(Rate::new(total, now));
            rate.observe(total, now);
            group.remote_scan_bytes_per_second = rate.per_second;
        }
    }
}

/// How fast a total grows.
struct Rate {
    total: f64,
    at: Instant,
    /// `None` until a whole span has been seen.
    per_second: Option<f64>,
}

impl Rate {
    fn new(total: f64, at: Instant) -> Self {
        Self {
            total,
            at,
            per_second: if total == 0.0 { Some(0.0) } else { None },
        }
    }

    fn observe(&mut self, total: f64, now: Instant) {
        let span = now.duration_since(self.at);
        if total < self.total {
            // A backend has restarted or left.
            *self = Self::new(total, now);
        } else if span >= RATE_SPAN {
            *self = Self {
                per_second: Some((total - self.total) / span.as_secs_f64()),
                ..Self::new(total, now)
            };
        }
    }
}

fn totals(table: &Table) -> Result<BTreeMap<u64, Consumption>, Problem> {
    let mut rows_by_group: BTreeMap<u64, Vec<[&str; 4]>> = BTreeMap::new();
    for [group, figures @ ..] in table.select(COLUMNS)? {
        if let Ok(group) = group.parse() {
            rows_by_group.entry(group).or_default().push(figures);
        }
    }
    let totals = rows_by_group
        .into_iter()
        .map(|(group, rows)| (group, total(&rows)));
    Ok(totals.collect())
}

fn total(backends: &[[&str; 4]]) -> Consumption {
    let sum = |column: usize| -> Option<f64> {
        backends
            .iter()
            .map(|row| row[column].parse::<f64>().ok())
            .sum()
    };
    Consumption {
        cpu_ratio: sum(0).map(|percent| percent / 100.0 / backends.len() as f64),
        memory_bytes: sum(1),
        local_scan_bytes_per_second: sum(2),
        remote_scan_bytes_per_second: sum(3),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lifetime_total_becomes_a_rate_and_a_restart_no_negative_one() {
        let mut reader = ConsumptionReader::new(Release::V4);
        let start = Instant::now();
        for (second, total, rate) in [
            (0, 9000.0, None),
            (10, 9100.0, None),
            (30, 9300.0, Some(10.0)),
            (40, 9300.0, Some(10.0)),
            (60, 9300.0, Some(0.0)),
            (70, 50.0, None),
        ] {
            let consumption = Consumption {
                remote_scan_bytes_per_second: Some(total),
                ..Consumption::default()
            };
            let mut groups = BTreeMap::from([(7, consumption)]);
            reader.turn_totals_into_rates(&mut groups, start + Duration::from_secs(second));
            assert_eq!(groups[&7].remote_scan_bytes_per_second, rate, "at {second}");
        }
    }
}
