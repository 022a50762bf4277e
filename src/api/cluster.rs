//! EngineCluster: how to reach one engine, and how far Sluice may go there.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BackendStatus, Backends, Duration, Percent, Reference, Seconds, Status, fields::cel};

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sluice.dev",
    version = "v1alpha1",
    kind = "EngineCluster",
    namespaced,
    status = "ClusterStatus"
)]
#[kube(
    shortname = "seng",
    shortname = "ec",
    doc = "One engine cluster that Sluice manages."
)]
#[kube(printcolumn(name = "Engine", type_ = "string", json_path = ".status.engine"))]
#[kube(printcolumn(name = "Host", type_ = "string", json_path = ".spec.endpoint.host"))]
#[kube(printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"))]
#[serde(rename_all = "camelCase")]
pub struct EngineClusterSpec {
    /// The address of any frontend, or of a Service in front of several.
    pub endpoint: Endpoint,
    /// A Secret with the keys `username` and `password`. The account needs an administrator's
    /// rights, such as ADMIN_PRIV on Doris.
    pub credentials_secret_ref: Reference,
    /// Set this to require TLS. An empty object, `{}`, trusts the public certificate authorities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// The engine that you expect at the endpoint. If this is unset, Sluice detects it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<Product>,
    /// How often Sluice checks the engine for changes made by others. Defaults to 10s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [
        duration_between("1s", "24h"),
    ]))]
    pub resync_interval: Option<Duration>,
    /// How often to sample the queues for the metrics. Defaults to 2s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [
        duration_between("100ms", "1h"),
    ]))]
    pub sample_interval: Option<Duration>,
    /// How often to count rejections and queue time-outs for the metrics. Defaults to 1m. Set 0s to
    /// turn counting off.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [cel(
        "duration(self) == duration('0s') || \
         duration(self) >= duration('1s') && duration(self) <= duration('1h')",
        "must be 0s, or from 1s to 1h",
    )]))]
    pub rejection_interval: Option<Duration>,
    /// How long a group's queries may take to finish before the group is dropped anyway. Defaults
    /// to 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_timeout: Option<Duration>,
    /// In Apply mode, Sluice changes the engine to match your resources. In Observe mode it only
    /// reports what it would change, except that it still releases an engaged overload gate.
    #[serde(default)]
    pub mode: Mode,
    /// Doris: who grants the use of workload groups. With Managed, Sluice does. With External, it
    /// leaves grants to another system, such as Ranger.
    #[serde(default)]
    pub grants: Grants,
    /// Doris: selects the BE pods in this namespace. Sluice makes them privileged when they are
    /// created, so that they can enforce CPU settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backends: Option<Backends>,
    #[serde(flatten)]
    pub settings: ClusterSettings,
}

impl EngineClusterSpec {
    /// Whether both log in at the same address and in the same way.
    pub fn has_same_connection(&self, other: &Self) -> bool {
        self.endpoint == other.endpoint
            && self.credentials_secret_ref == other.credentials_secret_ref
            && self.tls == other.tls
    }
}

/// The rule that a duration lies in a range, both ends included.
fn duration_between(min: &str, max: &str) -> serde_json::Value {
    cel(
        &format!("duration(self) >= duration('{min}') && duration(self) <= duration('{max}')"),
        &format!("must be from {min} to {max}"),
    )
}

// Cluster-wide settings of the engine. Sluice claims each one while the spec sets it, and restores
// the earlier value when the spec no longer does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSettings {
    /// StarRocks and Kylin: turns on the rules that match SQL text. Sluice turns it on again after
    /// a StarRocks frontend restarts.
    pub enable_sql_blacklist: Option<bool>,
    /// StarRocks: makes the frontends compute the digest of each statement, which rules with
    /// sqlDigest need. Sluice turns it on again after a frontend restarts.
    pub enable_sql_digest: Option<bool>,
    /// StarRocks: let SELECTs wait in the cluster's queue.
    pub enable_query_queue_select: Option<bool>,
    /// StarRocks: let loads wait in the cluster's queue.
    pub enable_query_queue_load: Option<bool>,
    /// StarRocks: let statistics queries wait in the cluster's queue.
    pub enable_query_queue_statistic: Option<bool>,
    /// StarRocks: queries beyond a group's maxConcurrency wait instead of being rejected. It
    /// needs enable_query_queue_v2 to be false, and from 4.1 that is true by default.
    pub enable_group_level_query_queue: Option<bool>,
    /// StarRocks: how many queries may wait, over all groups. If this resource turns a queue on, it
    /// defaults to 0, which means no limit.
    #[schemars(range(min = 0, max = i32::MAX))]
    pub query_queue_max_queued_queries: Option<i32>,
    /// StarRocks: how long a query may wait. Before 4.0.6, a query that runs for longer is no
    /// longer counted against any limit.
    pub query_queue_pending_timeout: Option<Seconds>,
    /// StarRocks: how many queries may run at once in the cluster. 0 means no limit.
    #[schemars(range(min = 0, max = i32::MAX))]
    pub query_queue_concurrency_limit: Option<i32>,
    /// StarRocks: queries wait while a backend uses more than this percentage of its memory. 0
    /// means no limit.
    pub query_queue_mem_used_pct_limit: Option<Percent>,
    /// StarRocks: queries wait while a backend's CPU use, in thousandths, is above this. 0 means no
    /// limit.
    #[schemars(range(min = 0, max = 1000))]
    pub query_queue_cpu_used_permille_limit: Option<i32>,
    /// Doris 2.1 and 3.x: Soft enforces each group's cpuShare, and Hard enforces its cpuHardLimit.
    /// Sluice switches to Hard only once every group has a cpuHardLimit.
    pub cpu_mode: Option<CpuMode>,
    /// Kylin, from its next restart: schedule small queries ahead of big ones.
    pub query_limit_enabled: Option<bool>,
    /// Kylin, from its next restart: jdbc lets an overload policy refuse big queries.
    pub share_state_switch_implement: Option<ShareStateSwitch>,
    /// Kylin, from its next restart: a query that scans this many rows is big. -1 derives it from
    /// the executor cores.
    #[schemars(range(min = -1))]
    pub big_query_source_scan_rows_threshold: Option<i64>,
    /// Kylin, from its next restart: each node moves that threshold to the fewest rows that a slow
    /// query scanned.
    pub auto_adjust_big_query_rows_threshold_enabled: Option<bool>,
    /// Kylin, from its next restart: how often the threshold is adjusted.
    pub big_query_threshold_update_interval: Option<Seconds>,
    /// Kylin, from its next restart: a query that takes this long is slow.
    pub big_query_duration: Option<Seconds>,
    /// Kylin, from its next restart: a scan directly below a LIMIT counts as no more rows than
    /// that.
    pub apply_limit_info_to_source_scan_rows_enabled: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ShareStateSwitch {
    Jdbc,
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CpuMode {
    Soft,
    Hard,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Endpoint {
    /// An IP address or DNS name. A name without a dot is a Service in this namespace.
    #[schemars(length(max = 253), pattern(r"^[a-zA-Z0-9._:-]+$"))]
    pub host: String,
    /// The frontend's query port, or Kylin's HTTP port.
    #[serde(default = "query_port")]
    #[schemars(range(min = 1))]
    pub port: u16,
}

fn query_port() -> u16 {
    9030
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// A Secret whose key `ca.crt` holds the only authorities to trust.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_secret_ref: Option<Reference>,
    /// A Secret with the keys `tls.crt` and `tls.key`, for a frontend that asks for a client
    /// certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_cert_secret_ref: Option<Reference>,
    /// The name in the frontends' certificate. Defaults to the endpoint's host.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub server_name: Option<String>,
    /// Encrypts the connection without verifying the frontend's certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub insecure_skip_verify: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Product {
    Doris,
    SelectDB,
    StarRocks,
    Kylin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Apply,
    Observe,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Grants {
    #[default]
    Managed,
    External,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterStatus {
    #[serde(flatten)]
    pub status: Status,
    #[serde(flatten)]
    pub facts: ClusterFacts,
    /// Each pod that `spec.backends` selects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backends: Vec<BackendStatus>,
}

// What the engine said of itself when it last answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterFacts {
    /// The dialect in use, such as doris-4.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
    /// The version that the engine reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The cluster's ID and its frontends. Sluice compares these to notice when two EngineClusters
    /// point at the same engine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
}
