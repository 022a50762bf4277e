//! EngineTenant: a part of a cluster that its owner lends to a team.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Amount, ComputeGroup, EngineName, NamespaceName, Reference, Status, UserPattern, fields::cel,
};

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sluice.dev",
    version = "v1alpha1",
    kind = "EngineTenant",
    namespaced,
    status = "Status"
)]
#[kube(
    shortname = "stn",
    doc = "Lets a team manage its own groups, policies, rules and users from its own namespaces."
)]
#[kube(printcolumn(name = "Groups", type_ = "string", json_path = ".status.used.groups"))]
#[kube(printcolumn(
    name = "Slots",
    type_ = "string",
    json_path = ".status.used.maxConcurrency"
))]
#[kube(printcolumn(
    name = "CPU",
    type_ = "string",
    json_path = ".status.used['maxCpuPercent','cpuHardLimit']"
))]
#[kube(printcolumn(
    name = "Memory",
    type_ = "string",
    json_path = ".status.used['maxMemoryPercent','memoryLimit']"
))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    cel(
        "has(self.namePrefix) ? has(oldSelf.namePrefix) && self.namePrefix == oldSelf.namePrefix : \
         !has(oldSelf.namePrefix)",
        "namePrefix is immutable",
    ),
]))]
pub struct EngineTenantSpec {
    /// The EngineCluster to lend a part of. It is in the same namespace. Immutable.
    #[schemars(extend("x-kubernetes-validations" = [
        cel("self == oldSelf", "clusterRef is immutable"),
    ]))]
    pub cluster_ref: Reference,
    /// The team's namespaces. Removing one undoes all that its resources have done in the engine.
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "set"))]
    pub namespaces: Vec<NamespaceName>,
    /// What the names of the team's groups, policies and rules begin with in the engine. Defaults
    /// to `metadata.name` and an underscore. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32), pattern(r"^\pL[\pL0-9_-]*$"))]
    pub name_prefix: Option<String>,
    /// The users that the team may route. An entry may have one `*`, which stands for any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "set"))]
    pub users: Vec<UserPattern>,
    /// The roles that the team may route. Properties are set only on those members who are also in
    /// `users`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "set"))]
    pub roles: Vec<EngineName>,
    /// The WorkloadGroups of this namespace that the team may route its accounts to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub shared_group_refs: Vec<Reference>,
    /// The compute groups, resource tags, group tags and warehouses that the team may name. Without
    /// any, its groups are in the default one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "set"))]
    pub compute_groups: Vec<ComputeGroup>,
    /// StarRocks: whether the team may have a group of type short_query. Defaults to false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_short_query: Option<bool>,
    /// The most that the team's resources may add up to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<TenantQuota>,
}

// Each field after the counts has a row in `model::quota::SUMS`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantQuota {
    /// How many WorkloadGroups. Unlimited if unset.
    pub groups: Option<u16>,
    /// How many WorkloadPolicies. Unlimited if unset.
    pub policies: Option<u16>,
    /// How many SqlBlockRules. Unlimited if unset.
    pub rules: Option<u16>,
    /// How many WorkloadSchedules. Defaults to 4.
    pub schedules: Option<u16>,
    /// The sum of the groups' maxConcurrency.
    pub max_concurrency: Option<Amount>,
    /// The sum of the groups' maxQueueSize.
    pub max_queue_size: Option<Amount>,
    /// The sum of the groups' maxCpuPercent.
    pub max_cpu_percent: Option<Amount>,
    /// The sum of the groups' maxMemoryPercent.
    pub max_memory_percent: Option<Amount>,
    /// The sum of the groups' minCpuPercent. Defaults to 0.
    pub min_cpu_percent: Option<Amount>,
    /// The sum of the groups' minMemoryPercent. Defaults to 0.
    pub min_memory_percent: Option<Amount>,
    /// The sum of the groups' cpuHardLimit. Defaults to 0.
    pub cpu_hard_limit: Option<Amount>,
    /// The sum of the groups' memoryLimit. Defaults to 0.
    pub memory_limit: Option<Amount>,
    /// The sum of the groups' exclusiveCpuCores. Defaults to 0.
    pub exclusive_cpu_cores: Option<Amount>,
    /// The sum of the groups' exclusiveCpuPercent. Defaults to 0.
    pub exclusive_cpu_percent: Option<Amount>,
    /// The sum of the groups' cpuShare.
    pub cpu_share: Option<Amount>,
    /// The sum of the groups' cpuWeight or cpuCoreLimit.
    pub cpu_weight: Option<Amount>,
    /// The sum of the groups' cpuWeightPercent.
    pub cpu_weight_percent: Option<Amount>,
    /// The sum of the groups' maxCpuCores.
    pub max_cpu_cores: Option<Amount>,
    /// The sum of the groups' scanThreadNum.
    pub scan_thread_num: Option<Amount>,
    /// The sum of the groups' minRemoteScanThreadNum.
    pub min_remote_scan_thread_num: Option<Amount>,
    /// The sum of the groups' maxRemoteScanThreadNum.
    pub max_remote_scan_thread_num: Option<Amount>,
    /// The sum of the groups' readBytesPerSecond.
    pub read_bytes_per_second: Option<Amount>,
    /// The sum of the groups' remoteReadBytesPerSecond.
    pub remote_read_bytes_per_second: Option<Amount>,
}
