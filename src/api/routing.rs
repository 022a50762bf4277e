//! AccountRouting: which groups, rules and limits an existing user or role gets.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Bytes, CommonSpec, ComputeGroup, EngineName, Expiry, Limit, NamespacedReference, Reference,
    Seconds, Status, UserName, Word, fields::cel,
};

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sluice.dev",
    version = "v1alpha1",
    kind = "AccountRouting",
    namespaced,
    status = "Status"
)]
#[kube(
    shortname = "sar",
    shortname = "ar",
    doc = "The groups, block rules and limits of a user, of a role's members, or of all users."
)]
#[kube(printcolumn(name = "User", type_ = "string", json_path = ".spec.user"))]
#[kube(printcolumn(name = "Role", type_ = "string", json_path = ".spec.role"))]
#[kube(printcolumn(
    name = "Default",
    type_ = "string",
    json_path = ".spec.defaultGroupRef.name"
))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    cel(
        "has(self.user) ? !has(self.role) : \
         (has(self.role) || has(self.classifiers) || has(self.allUsers) && self.allUsers) && \
         !has(self.host)",
        "set either user (with an optional host) or role, or allUsers: true; \
         only with classifiers may all be left out",
    ),
    cel(
        "!(has(self.allUsers) && self.allUsers) || \
         !has(self.user) && !has(self.role) && !has(self.classifiers)",
        "allUsers takes the place of user, role and classifiers",
    ),
    cel(
        "!has(self.exceptUsers) || has(self.allUsers) && self.allUsers",
        "exceptUsers needs allUsers: true",
    ),
    cel(
        "(has(self.allUsers) && self.allUsers) == (has(oldSelf.allUsers) && oldSelf.allUsers)",
        "allUsers is immutable",
    ),
    cel(
        "!has(self.classifiers) || has(self.defaultGroupRef)",
        "classifiers need a defaultGroupRef to send queries to",
    ),
    cel(
        "(has(self.user) ? has(oldSelf.user) && self.user == oldSelf.user : \
         has(self.role) ? has(oldSelf.role) && self.role == oldSelf.role : \
         !has(self.classifiers) || !has(oldSelf.user) && !has(oldSelf.role)) && \
         (has(self.host) ? self.host : '%') == (has(oldSelf.host) ? oldSelf.host : '%')",
        "user, host and role are immutable",
    ),
]))]
pub struct AccountRoutingSpec {
    #[serde(flatten)]
    pub common: CommonSpec,
    /// A user that exists in the engine. Put a name that is all digits in quotes. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<UserName>,
    /// The host part of the user's identity. Defaults to `%`. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern("^[a-zA-Z0-9._%:-]+$"))]
    pub host: Option<String>,
    /// A role that exists in the engine. Its members get these settings, except for any setting
    /// that a member's own AccountRouting sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<EngineName>,
    /// Set this to true, instead of user or role, to cover every user but root, admin and Sluice's
    /// own account. A user's or role's routing wins for each field that it sets. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_users: Option<bool>,
    /// The users that allUsers leaves alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024), extend("x-kubernetes-list-type" = "set"))]
    pub except_users: Vec<UserName>,
    /// If several routings set the same field for a user, the one with the highest priority wins.
    /// Of equal priorities, a user's routing wins over a role's, and that over allUsers. Defaults
    /// to 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub priority: Option<i32>,
    /// At this RFC 3339 time, Sluice undoes the routing, and its users get their earlier
    /// settings back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Expiry>,
    /// The WorkloadGroup that queries run in unless they name another. On Doris its use is granted
    /// too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_group_ref: Option<NamespacedReference>,
    /// Further WorkloadGroups that the account may use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub group_refs: Vec<NamespacedReference>,
    /// The SqlBlockRules that apply to the account's queries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub block_rule_refs: Vec<Reference>,
    #[serde(flatten)]
    pub properties: AccountProperties,
}

// Each field has a row in the property table of every engine that honours it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccountProperties {
    /// How long a query may run. On Doris 4.x, lowering it also ends queries that are already
    /// running.
    pub query_timeout: Option<Seconds>,
    /// How long an INSERT may run.
    pub insert_timeout: Option<Seconds>,
    /// How many connections the user may have to each frontend.
    #[schemars(range(min = 1, max = 10000))]
    pub max_user_connections: Option<i32>,
    /// How much memory one query may use on each backend, such as 2Gi.
    pub exec_mem_limit: Option<Bytes>,
    /// A relative cap on one query's scan threads.
    pub cpu_resource_limit: Option<Limit>,
    /// How many fragment instances the user's queries may have at once.
    pub max_query_instances: Option<Limit>,
    /// How many instances of each fragment run on each backend.
    pub parallel_fragment_exec_instance_num: Option<Limit>,
    /// Outside cloud mode, the compute groups that the user's queries may run in. A change takes
    /// effect at the next login.
    #[schemars(length(min = 1, max = 64), extend("x-kubernetes-list-type" = "set"))]
    pub resource_tags: Option<Vec<ComputeGroup>>,
    /// In cloud mode, the compute group that the user's queries run in. The user must be allowed to
    /// use it.
    pub default_compute_group: Option<ComputeGroup>,
    /// StarRocks: only queries that match one of these classifiers are sent to defaultGroupRef. The
    /// routing's user or role is added to each classifier as a condition.
    #[schemars(length(min = 1, max = 64))]
    pub classifiers: Option<Vec<Classifier>>,
}

/// Conditions that must all hold. Of the classifiers that match a query, the one with the highest
/// score wins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Classifier {
    /// Matches sessions in which this role is active. The routing's user must match as well.
    pub role: Option<EngineName>,
    /// The kinds of statement. Naming both also covers UPDATE and DELETE.
    #[schemars(length(min = 1, max = 2))]
    pub query_type: Option<Vec<QueryType>>,
    /// The client's address as the frontend sees it, such as 10.0.0.0/24.
    #[schemars(length(max = 18), pattern(r"^([0-9]{1,3}\.){3}[0-9]{1,3}/[0-9]{1,2}$"))]
    pub source_ip: Option<String>,
    /// Matches queries that read these databases and no others.
    #[schemars(length(min = 1, max = 64))]
    pub db: Option<Vec<Word>>,
    /// The planner's estimate of CPU cost, such as "[0, 1e9)".
    #[schemars(length(max = 64), pattern(COST_RANGE))]
    pub plan_cpu_cost_range: Option<String>,
    /// The planner's estimate of memory cost, such as "[0, 1e9)".
    #[schemars(length(max = 64), pattern(COST_RANGE))]
    pub plan_mem_cost_range: Option<String>,
}

const COST_RANGE: &str = r"^\[ *[0-9.eE+-]+ *, *[0-9.eE+-]+ *\)$";

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum QueryType {
    Select,
    Insert,
}
