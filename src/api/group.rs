//! WorkloadGroup: limits shared by the queries that run in it.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Bytes, CommonSpec, ComputeGroup, Duration, EngineName, FractionalPercent, Limit,
    OptionalPercent, Percent, PositivePercent, Status, Tags, Word, fields::cel,
};

/// Pairs of percentages, of which the first must not exceed the second.
pub const ORDERED_LIMITS: [(&str, &str); 4] = [
    ("minCpuPercent", "maxCpuPercent"),
    ("minMemoryPercent", "maxMemoryPercent"),
    ("memoryLowWatermark", "memoryHighWatermark"),
    ("spillThresholdLowWatermark", "spillThresholdHighWatermark"),
];
/// A group has both of these or neither, and the first must not exceed the second.
pub const REMOTE_SCAN_THREADS: (&str, &str) = ("minRemoteScanThreadNum", "maxRemoteScanThreadNum");
/// The ways to give a StarRocks group its CPU, of which it has only one.
pub const CPU_ALTERNATIVES: &[&str] = &[
    "cpuWeight",
    "cpuCoreLimit",
    "cpuWeightPercent",
    "exclusiveCpuCores",
    "exclusiveCpuPercent",
];

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sluice.dev",
    version = "v1alpha1",
    kind = "WorkloadGroup",
    namespaced,
    status = "Status"
)]
#[kube(
    shortname = "swg",
    shortname = "wg",
    doc = "A workload group: slots, a queue, and shares of CPU, memory and IO."
)]
#[kube(printcolumn(name = "Slots", type_ = "integer", json_path = ".spec.maxConcurrency"))]
#[kube(printcolumn(name = "Queue", type_ = "integer", json_path = ".spec.maxQueueSize"))]
// Each limit has two fields, of which an engine honours one.
#[kube(printcolumn(
    name = "CPU",
    type_ = "string",
    json_path = ".spec['maxCpuPercent','cpuHardLimit']"
))]
#[kube(printcolumn(
    name = "Memory",
    type_ = "string",
    json_path = ".spec['maxMemoryPercent','memoryLimit']"
))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    ordered(ORDERED_LIMITS[0]),
    ordered(ORDERED_LIMITS[1]),
    ordered(ORDERED_LIMITS[2]),
    ordered(ORDERED_LIMITS[3]),
    cel(
        "(has(self.minRemoteScanThreadNum) && self.minRemoteScanThreadNum > 0) == \
         (has(self.maxRemoteScanThreadNum) && self.maxRemoteScanThreadNum > 0)",
        "set both minRemoteScanThreadNum and maxRemoteScanThreadNum, or neither",
    ),
    cel(
        "!has(self.minRemoteScanThreadNum) || !has(self.maxRemoteScanThreadNum) || \
         self.minRemoteScanThreadNum <= self.maxRemoteScanThreadNum",
        "minRemoteScanThreadNum must not exceed maxRemoteScanThreadNum",
    ),
    cel(
        "[has(self.cpuWeight), has(self.cpuCoreLimit), has(self.exclusiveCpuCores), \
         has(self.cpuWeightPercent), has(self.exclusiveCpuPercent)].filter(set, set).size() <= 1",
        "set only one of cpuWeight, cpuCoreLimit, cpuWeightPercent, exclusiveCpuCores and \
         exclusiveCpuPercent",
    ),
]))]
pub struct WorkloadGroupSpec {
    #[serde(flatten)]
    pub common: CommonSpec,
    /// The group's name in the engine. Defaults to `metadata.name`. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<EngineName>,
    /// The compute groups in which to create this group. If this is unset, it is created in the
    /// default compute group.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), extend("x-kubernetes-list-type" = "set"))]
    pub compute_groups: Option<Vec<ComputeGroup>>,
    #[serde(flatten)]
    pub properties: GroupProperties,
}

/// The rule that one percentage does not exceed another.
fn ordered((low, high): (&str, &str)) -> Value {
    let number = |field| {
        format!(
            "(type(self.{field}) == string ? int(self.{field}.replace('%', '')) : self.{field})"
        )
    };
    cel(
        &format!(
            "!has(self.{low}) || !has(self.{high}) || {} <= {}",
            number(low),
            number(high)
        ),
        &format!("{low} must not exceed {high}"),
    )
}

// Each field has a row in the property table of every engine that honours it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupProperties {
    /// How many queries may run at once. The limit applies to each Doris frontend, to each Kylin
    /// node, or to a whole StarRocks cluster. On Doris, 0 lets no query run.
    #[schemars(range(min = 0, max = i32::MAX))]
    pub max_concurrency: Option<i32>,
    /// How many queries may wait on each frontend. If this is unset or 0, a query is rejected when
    /// maxConcurrency queries are already running.
    #[schemars(range(min = 0, max = i32::MAX))]
    pub max_queue_size: Option<i32>,
    /// How long a query may wait in the queue. If this is unset, it waits until its query time-out,
    /// except on Doris 2.0, where it does not wait at all.
    pub queue_timeout: Option<Duration>,
    /// The percentage of each backend's CPU that is reserved for the group. The groups of one
    /// compute group may reserve up to 100% in total.
    pub min_cpu_percent: Option<Percent>,
    /// The highest percentage of each backend's CPU that the group may use. It is enforced only on
    /// backends that have a CPU cgroup.
    pub max_cpu_percent: Option<PositivePercent>,
    /// The percentage of each backend's memory that is reserved for the group. The groups of one
    /// compute group may reserve up to 100% in total.
    pub min_memory_percent: Option<Percent>,
    /// The highest percentage of each backend's memory that the group may use.
    pub max_memory_percent: Option<PositivePercent>,
    /// The share of the group's memory at which queries begin to spill.
    pub memory_low_watermark: Option<PositivePercent>,
    /// The share of the group's memory at which queries are paused.
    pub memory_high_watermark: Option<PositivePercent>,
    /// How the group's memory is divided among its slots.
    pub slot_memory_policy: Option<SlotMemoryPolicy>,
    /// The number of threads that scan local tables.
    pub scan_thread_num: Option<Limit>,
    /// The minimum number of threads that scan remote storage.
    pub min_remote_scan_thread_num: Option<Limit>,
    /// The maximum number of threads that scan remote storage.
    pub max_remote_scan_thread_num: Option<Limit>,
    /// How many bytes per second the group may read from each data directory, such as 100Mi.
    pub read_bytes_per_second: Option<Bytes>,
    /// How many bytes per second the group may read from remote storage on each backend.
    pub remote_read_bytes_per_second: Option<Bytes>,
    /// Before Doris 4: the group's weight when CPU is short, while the CPU mode is Soft.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub cpu_share: Option<i32>,
    /// Doris 2.1 and 3.x: the highest percentage of each backend's CPU that the group may use while
    /// the CPU mode is Hard. The groups with one tag may have up to 100% in total.
    pub cpu_hard_limit: Option<PositivePercent>,
    /// Before Doris 4: the group's percentage of each backend's memory. The groups with one tag may
    /// have up to 100% in total, of which the built-in group `normal` starts with 30%.
    pub memory_limit: Option<FractionalPercent>,
    /// Before Doris 4: whether the group may exceed memoryLimit while the backend has memory to
    /// spare.
    pub enable_memory_overcommit: Option<bool>,
    /// Early Doris 2.1 and 3.0: the share of the group's memory at which large queries begin to
    /// spill.
    pub spill_threshold_low_watermark: Option<OptionalPercent>,
    /// Early Doris 2.1 and 3.0: the share of the group's memory at which every query that can
    /// spill does so.
    pub spill_threshold_high_watermark: Option<PositivePercent>,
    /// Doris 2.1 and 3.x: the group exists only on backends with this workload group tag.
    pub tag: Option<Tags>,
    /// StarRocks: a relative share of CPU, up to a backend's number of cores, which is also the
    /// default.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub cpu_weight: Option<i32>,
    /// StarRocks: the older name of cpuWeight. Despite its name, it is not a hard limit.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub cpu_core_limit: Option<i32>,
    /// StarRocks 4.1: a relative share of CPU, as a percentage of each backend's cores. Defaults to
    /// 100.
    pub cpu_weight_percent: Option<PositivePercent>,
    /// StarRocks: how many cores of each backend are reserved for the group. The group uses no
    /// other cores.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub exclusive_cpu_cores: Option<i32>,
    /// StarRocks 4.1: the percentage of each backend's cores that is reserved for the group, up to
    /// 99. It is rounded down to whole cores, and the group uses no others.
    pub exclusive_cpu_percent: Option<PositivePercent>,
    /// StarRocks: new queries wait while the group uses more than this many cores on a backend.
    /// Queries that are already running are not slowed down. StarRocks 3.5 does not enforce it.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub max_cpu_cores: Option<i32>,
    /// StarRocks: the share of the group's memory at which queries begin to spill.
    pub spill_mem_limit_threshold: Option<PositivePercent>,
    /// StarRocks 4.x: the groups that name one pool share one maxMemoryPercent, which each must
    /// state. The engine cannot change either field later.
    pub mem_pool: Option<Word>,
    /// StarRocks 4.1: the warehouses in which the group has its share of CPU. If this is unset, it
    /// has it in all of them.
    #[schemars(length(min = 1, max = 64), extend("x-kubernetes-list-type" = "set"))]
    pub warehouses: Option<Vec<EngineName>>,
    /// StarRocks: the group's type, which the engine cannot change later. Defaults to normal.
    pub r#type: Option<GroupType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GroupType {
    Normal,
    ShortQuery,
    Mv,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SlotMemoryPolicy {
    None,
    Fixed,
    Dynamic,
}
