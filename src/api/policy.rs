//! WorkloadPolicy: what to do with a running query that meets some conditions.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    CommonSpec, Duration, EngineName, Expiry, NamespacedReference, Operand, Status, Word,
    fields::cel,
};

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sluice.dev",
    version = "v1alpha1",
    kind = "WorkloadPolicy",
    namespaced,
    status = "Status"
)]
#[kube(
    shortname = "swp",
    shortname = "wp",
    doc = "A workload policy: conditions on a running query, and an action."
)]
#[kube(printcolumn(name = "Group", type_ = "string", json_path = ".spec.groupRef.name"))]
#[kube(printcolumn(name = "Action", type_ = "string", json_path = ".spec.action"))]
#[kube(printcolumn(name = "Enabled", type_ = "boolean", json_path = ".spec.enabled"))]
#[kube(printcolumn(
    name = "Engaged",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Engaged")].status"#
))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    cel(
        "has(self.groupRef) != (has(self.allQueries) && self.allQueries)",
        "set either groupRef or allQueries: true",
    ),
    cel(
        "(self.action == 'SetSessionVariable') == has(self.sessionVariables)",
        "sessionVariables goes with action SetSessionVariable, and only with it",
    ),
    cel(
        "self.action != 'SetSessionVariable' || !has(self.groupRef) && \
         (!has(self.conditions) || self.conditions.all(c, c.metric == 'Username'))",
        "action SetSessionVariable takes allQueries: true and Username conditions only",
    ),
    cel(
        "self.action == 'RejectBigQueries' ? \
         has(self.overload) && !has(self.conditions) && !has(self.priority) : \
         has(self.conditions) && !has(self.overload)",
        "action RejectBigQueries takes overload, and no conditions or priority; \
         the other actions take conditions",
    ),
    cel(
        "!has(self.overload) || !has(self.groupRef) || \
         has(self.overload.bigQueryRows) || has(self.overload.bigQueryPartitions)",
        "overload needs bigQueryRows or bigQueryPartitions, to tell big queries from small ones",
    ),
]))]
pub struct WorkloadPolicySpec {
    #[serde(flatten)]
    pub common: CommonSpec,
    /// The policy's name in the engine. Defaults to `metadata.name`. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<EngineName>,
    /// The WorkloadGroup whose queries are watched, in every one of its compute groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_ref: Option<NamespacedReference>,
    /// Set this to true, instead of groupRef, to watch every query in the cluster. That includes
    /// the queries of your dashboards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_queries: Option<bool>,
    /// The policy acts on a query that meets all of these conditions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 16))]
    pub conditions: Vec<PolicyCondition>,
    /// Says when the action RejectBigQueries applies, and which queries count as big. That action
    /// takes this instead of conditions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overload: Option<Overload>,
    /// What happens to a query that meets the conditions, or is big during an overload.
    pub action: Action,
    /// The variables that SetSessionVariable sets, by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("minProperties" = 1, "maxProperties" = 16))]
    pub session_variables: Option<BTreeMap<String, Word>>,
    /// If several policies with the same action match a query, the one with the highest priority
    /// acts. Defaults to 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 100))]
    pub priority: Option<u8>,
    /// Set this to false to keep the policy but stop it from acting. Defaults to true.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = true))]
    pub enabled: Option<bool>,
    /// From this RFC 3339 time on, the policy acts as if it were disabled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Expiry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    value_rule(
        "== 'QueryTime'",
        IS_DURATION,
        "value of QueryTime must be a duration with a unit, such as 60s",
    ),
    value_rule(
        "== 'CpuTime'",
        IS_DURATION,
        "value of CpuTime must be a duration with a unit, such as 60s",
    ),
    value_rule("== 'BeScanRows'", IS_WHOLE_NUMBER, "value of BeScanRows must be a whole number"),
    value_rule(
        "in ['BeScanBytes', 'BeScanBytesFromRemoteStorage', 'QueryBeMemoryBytes']",
        IS_BYTES,
        "value must be a number of bytes, such as 100Mi",
    ),
    value_rule("== 'Username'", IS_USER_NAME, "value of Username must be a user name"),
    cel("self.metric != 'Username' || self.operator == '='", "operator of Username must be ="),
]))]
pub struct PolicyCondition {
    /// What to measure. Times, rows and bytes are measured on each backend, not summed over the
    /// query.
    pub metric: Metric,
    pub operator: Operator,
    /// What to compare the metric with: a duration for QueryTime and CpuTime, a quantity such as
    /// 100Mi for bytes, a number of rows, or a user name.
    pub value: Operand,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [cel(
    "!has(self.engageAt) || !has(self.releaseAt) || self.releaseAt < self.engageAt",
    "releaseAt must be below engageAt",
)]))]
pub struct Overload {
    /// Big queries are refused once the ratio of waiting to running queries, waiting / max(running,
    /// 1), reaches this. Defaults to 1, or to 50 where Kylin's tasks are counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.01))]
    pub engage_at: Option<f64>,
    /// Big queries are allowed again once the ratio has stayed at or below this for the time in
    /// `hold`. Defaults to half of engageAt.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub release_at: Option<f64>,
    /// How long the load must stay low before big queries are allowed again. The time doubles
    /// whenever the overload returns soon after, up to 16 times this value, and the added time ends
    /// once the engine refuses far fewer queries. By default it is 5s at first, and then 1m to 8m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Duration>,
    /// A query is big if it scans more rows than this. Doris counts one table's rows before
    /// filters.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub big_query_rows: Option<i64>,
    /// A query is big if it scans more partitions of one table than this.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub big_query_partitions: Option<i64>,
    /// The WorkloadGroup whose queue is watched. Defaults to groupRef.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch_group_ref: Option<NamespacedReference>,
}

// The pattern of `Operand` admits a duration, a quantity or a user name, and these tests only tell
// the three apart. They cannot match the whole value themselves: before 1.34, Kubernetes ignores
// `maxLength` when it estimates a rule's cost for an int-or-string, and refuses the CRD if a rule
// here uses a regex of more than four characters.
const IS_DURATION: &str = "type(self.value) == string && \
    (self.value.endsWith('s') || self.value.endsWith('m') || self.value.endsWith('h')) && \
    duration(self.value) >= duration('0s')";
const IS_WHOLE_NUMBER: &str = r"type(self.value) == int || !self.value.matches(r'\D')";
// Kubernetes also takes `5m` and a bare `Mi` for quantities. Only a digit sorts before `A`.
const IS_BYTES: &str = "type(self.value) == int || \
    self.value < 'A' && !self.value.endsWith('m') && isQuantity(self.value)";
const IS_USER_NAME: &str = r"type(self.value) == string && self.value.matches(r'^\pL')";

/// The rule that the value of some metrics passes a test.
fn value_rule(metrics: &str, test: &str, message: &str) -> Value {
    cel(&format!("!(self.metric {metrics}) || ({test})"), message)
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Metric {
    QueryTime,
    BeScanRows,
    BeScanBytes,
    BeScanBytesFromRemoteStorage,
    QueryBeMemoryBytes,
    CpuTime,
    Username,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Operator {
    #[serde(rename = ">")]
    Above,
    #[serde(rename = ">=")]
    AtLeast,
    #[serde(rename = "=")]
    Equal,
    #[serde(rename = "<=")]
    AtMost,
    #[serde(rename = "<")]
    Below,
}

impl Operator {
    pub const ALL: [Self; 5] = [
        Self::Above,
        Self::AtLeast,
        Self::Equal,
        Self::AtMost,
        Self::Below,
    ];

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Above => ">",
            Self::AtLeast => ">=",
            Self::Equal => "=",
            Self::AtMost => "<=",
            Self::Below => "<",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    CancelQuery,
    SetSessionVariable,
    RejectBigQueries,
}
