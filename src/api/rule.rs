//! SqlBlockRule: queries to refuse before they run.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CommonSpec, EngineName, Expiry, Status, fields::cel};

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sluice.dev",
    version = "v1alpha1",
    kind = "SqlBlockRule",
    namespaced,
    status = "Status"
)]
#[kube(
    shortname = "ssbr",
    shortname = "sbr",
    doc = "A rule that refuses a query by its text, or by how much it would scan."
)]
#[kube(printcolumn(name = "Global", type_ = "boolean", json_path = ".spec.global"))]
#[kube(printcolumn(name = "Enabled", type_ = "boolean", json_path = ".spec.enabled"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    cel(
        "[has(self.sql), has(self.sqlHash), has(self.sqlDigest), \
         has(self.partitionNum) || has(self.tabletNum) || has(self.cardinality) || \
         has(self.requirePartitionFilter) && self.requirePartitionFilter].exists_one(kind, kind)",
        "set exactly one of sql, sqlHash, sqlDigest, or scan limits \
         (partitionNum, tabletNum, cardinality, requirePartitionFilter)",
    ),
    cel(
        "!has(self.samples) || has(self.sql) || has(self.sqlHash)",
        "samples go with sql or sqlHash, not scan limits or sqlDigest",
    ),
]))]
pub struct SqlBlockRuleSpec {
    #[serde(flatten)]
    pub common: CommonSpec,
    /// The rule's name in the engine. Defaults to `metadata.name`. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<EngineName>,
    #[serde(flatten)]
    pub properties: RuleProperties,
    /// Statements to try the rule on. A rule that gets one of them wrong is not applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<Samples>,
    /// From this RFC 3339 time on, the rule acts as if it were disabled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Expiry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Samples {
    /// Statements that the rule is meant to refuse.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 8192)))]
    pub must_match: Vec<String>,
    /// Statements that the rule must let through.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 8192)))]
    pub must_not_match: Vec<String>,
}

// Each field has a row in the property table of every engine that honours it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleProperties {
    /// A Java regular expression, searched anywhere in the statement. Begin with `(?i)` to ignore
    /// case, as StarRocks always does.
    #[schemars(length(min = 1, max = 8192), extend("x-kubernetes-validations" = [cel(
        r"!(self in ['NULL', '\\N'])",
        "sql cannot be NULL or \\N, which the engine reads as unset; \
         put it in a group such as (NULL)",
    )]))]
    pub sql: Option<String>,
    /// The MD5 of the exact statement, in lower case.
    #[schemars(length(max = 32), pattern("^[0-9a-f]{32}$"))]
    pub sql_hash: Option<String>,
    /// StarRocks 4.1: the Digest that the audit log shows for a statement. It ignores literals and
    /// comments, so it stands for all statements of one shape.
    #[schemars(length(max = 32), pattern("^[0-9a-f]{32}$"))]
    pub sql_digest: Option<String>,
    /// The most partitions that one table scan may read.
    #[schemars(range(min = 1))]
    pub partition_num: Option<i64>,
    /// The most tablets that one table scan may read.
    #[schemars(range(min = 1))]
    pub tablet_num: Option<i64>,
    /// The most rows that one table scan may read, as estimated before filters.
    #[schemars(range(min = 1))]
    pub cardinality: Option<i64>,
    /// Refuse a scan of a partitioned table that has no filter on its partitions.
    pub require_partition_filter: Option<bool>,
    /// Set this to true to apply the rule to every account. Otherwise it applies only to accounts
    /// whose AccountRouting lists it.
    pub global: Option<bool>,
    /// Set this to false to keep the rule but stop it from refusing anything. Defaults to true.
    #[schemars(extend("default" = true))]
    pub enabled: Option<bool>,
}
