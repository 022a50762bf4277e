//! The properties of a resource group, and the limits that it can put on each query.

use std::collections::BTreeSet;

use crate::{
    api::Metric,
    engine::property::{Properties, Property, property},
    model::{Settings, Unit::*, Value},
};

pub(super) const CONCURRENCY: &str = "maxConcurrency";
pub(super) const WEIGHT: &str = "cpuWeight";
pub(super) const WEIGHT_PERCENT: &str = "cpuWeightPercent";
pub(super) const EXCLUSIVE: &str = "exclusiveCpuCores";
pub(super) const EXCLUSIVE_PERCENT: &str = "exclusiveCpuPercent";
pub(super) const MAX_CORES: &str = "maxCpuCores";
pub(super) const MEMORY: &str = "maxMemoryPercent";
pub(super) const OLD_WEIGHT: &str = "cpuCoreLimit";
pub(super) const OLD_WEIGHT_KEY: &str = "cpu_core_limit";
pub(super) const POOL: &str = "memPool";
pub(super) const DEFAULT_POOL: &str = "default_mem_pool";
pub(super) const SPILL: &str = "spillMemLimitThreshold";
pub(super) const TYPE: &str = "type";
pub(super) const SHORT_QUERY: &str = "short_query";
pub(super) const MV: &str = "mv";
pub(super) const WAREHOUSES: &str = "warehouses";

const PROPERTIES: &[Property] = &[
    property(WEIGHT, "cpu_weight", Count, "0"),
    property(WEIGHT, OLD_WEIGHT_KEY, Count, "0"),
    property(WEIGHT_PERCENT, "cpu_weight_percent", Percent, "0"),
    property(EXCLUSIVE, "exclusive_cpu_cores", Count, "0"),
    property(EXCLUSIVE_PERCENT, "exclusive_cpu_percent", Percent, "0"),
    property(MAX_CORES, "max_cpu_cores", Count, "0"),
    property(MEMORY, "mem_limit", Percent, "100%"),
    property(POOL, "mem_pool", Text, DEFAULT_POOL),
    property(CONCURRENCY, "concurrency_limit", Count, "0"),
    property(SPILL, "spill_mem_limit_threshold", Percent, "100%"),
    property(TYPE, "type", Keyword, "normal"),
    property(WAREHOUSES, WAREHOUSES, Names, ""),
];

/// The columns that 4.1 has and 3.5 lacks.
pub(super) const SINCE_4_1: [&str; 4] = [
    "cpu_weight_percent",
    "exclusive_cpu_percent",
    "mem_pool",
    WAREHOUSES,
];

/// The field is the metric's name.
pub(super) const LIMITS: [(Metric, Property); 3] = [
    (
        Metric::BeScanRows,
        property("BeScanRows", "big_query_scan_rows_limit", Count, "0"),
    ),
    (
        Metric::QueryBeMemoryBytes,
        property("QueryBeMemoryBytes", "big_query_mem_limit", Bytes, "0"),
    ),
    (
        Metric::CpuTime,
        property("CpuTime", "big_query_cpu_second_limit", Seconds, "0"),
    ),
];

pub(super) fn properties(shows: impl Fn(&str) -> bool) -> Properties {
    Properties::new(
        PROPERTIES
            .iter()
            .filter(|property| shows(property.column))
            .copied()
            .collect(),
    )
}

pub(super) fn limits() -> Properties {
    Properties::new(LIMITS.map(|(_, property)| property).into())
}

pub(super) fn percent(whole: i64) -> Value {
    Value::Percent(whole * Value::PERCENT)
}

/// The warehouses that a group is bound to. With none, it is in all of them.
pub(super) fn warehouses(group: &Settings) -> BTreeSet<&str> {
    match group.get(WAREHOUSES) {
        Some(Value::Names(names)) => names.iter().map(|name| &**name).collect(),
        _ => BTreeSet::new(),
    }
}

/// Reads one cell of the list of groups.
pub(super) fn read(property: &Property, cell: &str) -> Value {
    if property.unit == Names && !cell.is_empty() {
        let names = Names.parse(&cell.split(',').collect());
        return names.unwrap_or_else(|_| Value::text(cell));
    }
    if cell.eq_ignore_ascii_case("null") {
        return property.default_value();
    }
    property.read(cell)
}

/// Writes one value of a WITH clause.
pub(super) fn write(property: &Property, value: &Value) -> String {
    match property.field {
        // The engine refuses 100% although it is the default. This value reads back as 100%.
        SPILL if *value == percent(100) => "0.999999".into(),
        WEIGHT_PERCENT | EXCLUSIVE_PERCENT => property.write(value).replace('%', ""),
        _ => property.write(value),
    }
}
