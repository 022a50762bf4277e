//! Workload groups. In 4.x a group is a copy in each compute group, and every ALTER gives a copy a new, empty queue.

use super::Doris;
use crate::{
    api::Reason,
    engine::{
        connection::Table,
        property::{Property, property},
        sql,
    },
    model::{Change, Charge, Dialect, Group, Name, Problem, Slot, Snapshot, Unit::*, Value, Want, Wants},
};

pub(super) const SHOW: &str = "SHOW WORKLOAD GROUPS";

pub(super) const PROPERTIES: &[Property] = &[
    property("maxConcurrency", "max_concurrency", Count, "2147483647"),
    property("maxQueueSize", "max_queue_size", Count, "0"),
    property("queueTimeout", "queue_timeout", Millis, "0"),
    property("minCpuPercent", "min_cpu_percent", Percent, "0%"),
    property("maxCpuPercent", "max_cpu_percent", Percent, "100%"),
    property("minMemoryPercent", "min_memory_percent", Percent, "0%"),
    property("maxMemoryPercent", "max_memory_percent", Percent, "100%"),
    property("memoryLowWatermark", "memory_low_watermark", Percent, "75%"),
    property("memoryHighWatermark", "memory_high_watermark", Percent, "85%"),
    property("slotMemoryPolicy", "slot_memory_policy", Keyword, "none"),
    property("scanThreadNum", "scan_thread_num", Count, "-1"),
    property("minRemoteScanThreadNum", "min_remote_scan_thread_num", Count, "-1"),
    property("maxRemoteScanThreadNum", "max_remote_scan_thread_num", Count, "-1"),
    property("readBytesPerSecond", "read_bytes_per_second", Bytes, "-1"),
    property("remoteReadBytesPerSecond", "remote_read_bytes_per_second", Bytes, "-1"),
];

impl Doris {
    /// The copies that a spec asks for, the default compute group's first.
    pub(super) fn copies(&self, group: &Group) -> Vec<Slot> {
        let mut copies: Vec<Slot> = group.compute_groups.iter().map(|it| self.copy(&group.name, Some(it))).collect();
        copies.sort();
        if copies.is_empty() { vec![self.copy(&group.name, None)] } else { copies }
    }

    pub(super) fn group_wants(&self, group: &Group, snapshot: &Snapshot) -> Result<Wants, Problem> {
        let declared = self.group_properties.declared(&group.fields, self.name())?;
        let mut wants = Wants::default();
        for slot in self.copies(group) {
            match self.cannot_exist(&slot, snapshot) {
                Some(problem) => wants.caveat = Some(problem),
                None => wants.slots.push(Want {
                    defaults: self.group_properties.defaults(),
                    ..Want::new(slot, Some(declared.clone()))
                }),
            }
        }
        let off = |setting| {
            Reason::SwitchedOff
                .because(format!("the frontend setting {setting} is false, so these limits do nothing; set it to true"))
        };
        if !self.config.groups_on {
            wants.caveat = Some(off("enable_workload_group"));
        } else if !self.config.queue_on && declared.get("maxConcurrency").is_some() {
            wants.caveat = Some(off("enable_query_queue"));
        }
        Ok(wants)
    }

    fn cannot_exist(&self, slot: &Slot, snapshot: &Snapshot) -> Option<Problem> {
        let Slot::Group { compute_group, .. } = slot else { return None };
        let place = compute_group.as_deref().unwrap_or(self.default_compute_group());
        if snapshot.slots.contains_key(slot) {
            None
        } else if self.cloud.as_ref().is_some_and(|known| !known.iter().any(|it| **it == *place)) {
            Some(
                Reason::DependencyNotReady
                    .because(format!("compute group {place} does not exist; add it, or correct spec.computeGroups")),
            )
        } else {
            let message = format!("Doris makes {slot} once compute group {place} has a backend; add one");
            self.is_built_in(slot).then(|| Reason::BackendUnavailable.because(message))
        }
    }

    pub(super) fn group_charges(&self, compute_group: Option<&str>) -> Vec<Charge> {
        // The engine compares compute groups without case here.
        let place = compute_group.unwrap_or(self.default_compute_group()).to_lowercase();
        let sum = |field| Charge {
            pool: format!("the sum of {field} in compute group {place}"),
            field: Some(field),
            limit: 100 * Value::PERCENT,
        };
        // It counts the new group and then tests with `>=`, so one fewer fits than the setting says.
        let count = Charge {
            pool: format!("the number of groups in compute group {place}"),
            field: None,
            limit: self.config.max_groups - 1,
        };
        vec![count, sum("minCpuPercent"), sum("minMemoryPercent")]
    }

    pub(super) fn render_group(&self, name: &Name, compute_group: Option<&str>, change: &Change) -> String {
        let place = self.explicit(compute_group).map(|it| format!(" FOR {}", sql::identifier(it))).unwrap_or_default();
        let group = format!("WORKLOAD GROUP {}{place}", sql::identifier(name));
        let properties = |settings| sql::assignments(self.group_properties.write(&settings));
        match (&change.from, &change.to) {
            (_, None) => format!("DROP {group}"),
            (Some(_), Some(_)) => format!("ALTER {group} PROPERTIES ({})", properties(change.differences())),
            (None, Some(to)) => {
                let set = to.unlike(&self.group_properties.defaults());
                // CREATE needs at least one property.
                let set = if set.is_empty() { to.filter(|field, _| field == "maxQueueSize") } else { set };
                format!("CREATE {group} PROPERTIES ({})", properties(set))
            }
        }
    }

    /// The slot of a row of `SHOW WORKLOAD GROUPS`. A copy whose cloud compute group is gone shows an id, and has none.
    pub(super) fn group_slot(&self, name: &str, compute_group: &str) -> Option<Slot> {
        Some(self.copy(&name.parse().ok()?, Some(&compute_group.parse().ok()?)))
    }

    pub(super) fn read_groups(&self, table: &Table, snapshot: &mut Snapshot) -> Result<(), Problem> {
        for ([name, compute_group], cell) in table.select(["Name", "compute_group"])?.zip(table.records()) {
            snapshot
                .slots
                .extend(self.group_slot(name, compute_group).map(|slot| (slot, self.group_properties.read(cell))));
        }
        Ok(())
    }
}
