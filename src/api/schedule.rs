//! WorkloadSchedule: other limits for certain times.

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    CommonSpec, Expiry, GroupProperties, NamespacedReference, Reference, Status, TimeOfDay,
    fields::cel,
};

/// The properties of a group that say what or where it is, which a schedule cannot change.
const NOT_LIMITS: [&str; 4] = ["memPool", "tag", "type", "warehouses"];
/// The limits of a group that are numbers of bytes.
pub const BYTE_LIMITS: [&str; 2] = ["readBytesPerSecond", "remoteReadBytesPerSecond"];
/// The limit of a group that is a percentage above 0, or -1.
pub const OPTIONAL_PERCENT_LIMIT: &str = "spillThresholdLowWatermark";

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sluice.dev",
    version = "v1alpha1",
    kind = "WorkloadSchedule",
    namespaced,
    status = "Status"
)]
#[kube(
    shortname = "sws",
    doc = "Changes the limits of groups, and switches policies and rules, at certain times."
)]
#[kube(printcolumn(
    name = "Active",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Active")].status"#
))]
#[kube(printcolumn(name = "Next", type_ = "string", json_path = ".status.nextTransition"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    cel(
        "!has(self.windows) || self.windows.size() == 0 || has(self.timeZone)",
        "windows need a timeZone, such as Europe/Berlin or UTC",
    ),
]))]
pub struct WorkloadScheduleSpec {
    #[serde(flatten)]
    pub common: CommonSpec,
    /// The time zone of the windows, by its IANA name, such as Europe/Berlin.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// The schedule is active during any of these. Without windows, it is always active.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub windows: Vec<Window>,
    /// If several active schedules set the same field, the one with the highest priority wins, and
    /// of equal ones the older. Defaults to 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub priority: Option<i32>,
    /// From this RFC 3339 time on, the schedule is inactive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Expiry>,
    /// The groups that get other limits while the schedule is active.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub groups: Vec<ScheduledGroup>,
    /// The policies that are switched on or off while the schedule is active.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub policies: Vec<ScheduledPolicy>,
    /// The block rules that are switched on or off while the schedule is active.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub rules: Vec<ScheduledRule>,
}

/// A stretch of time that recurs. It includes its start, and not its end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The local time at which it starts, such as "22:00". Defaults to the start of the day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<TimeOfDay>,
    /// The local time at which it ends, which is on the next day unless it is later than `from`.
    /// Defaults to the end of the day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<TimeOfDay>,
    /// The days of the week on which it starts. Defaults to all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 7), extend("x-kubernetes-list-type" = "set"))]
    pub days: Vec<Day>,
    /// The days of the month on which it starts, where -1 is the last. Defaults to all of them. If
    /// `days` is set too, a day must be in both lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 62), inner(range(min = -31, max = 31)))]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub days_of_month: Vec<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduledGroup {
    /// The WorkloadGroup.
    pub group_ref: NamespacedReference,
    /// The limits that take the place of the group's own. Its other limits stay.
    #[schemars(schema_with = "limits")]
    pub set: GroupProperties,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduledPolicy {
    /// The WorkloadPolicy.
    pub policy_ref: Reference,
    /// Takes the place of the policy's own `enabled`.
    pub enabled: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduledRule {
    /// The SqlBlockRule.
    pub rule_ref: Reference,
    /// Takes the place of the rule's own `enabled`.
    pub enabled: bool,
}

/// The schema of a group's properties, narrowed to what a schedule may set.
fn limits(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = GroupProperties::json_schema(generator);
    schema.insert("minProperties".into(), json!(1));
    let Some(Value::Object(fields)) = schema.get_mut("properties") else {
        unreachable!("a struct has properties");
    };
    for field in NOT_LIMITS {
        fields.remove(field);
    }
    // On Doris, a query that is queued while a group has no slot stays stuck when slots return.
    fields["maxConcurrency"]["minimum"] = json!(1);
    // Before 1.34, Kubernetes finds the rules of these too costly inside a list, so the model
    // checks their values instead.
    for field in BYTE_LIMITS.into_iter().chain([OPTIONAL_PERCENT_LIMIT]) {
        if let Some(limit) = fields[field].as_object_mut() {
            limit.remove("x-kubernetes-validations");
        }
    }
    schema
}
