//! The status of every kind. It follows kstatus: `Ready` is always there, `Reconciling` or
//! `Stalled` only while true.

use std::collections::BTreeMap;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Amount;

/// By the name of a field in a quota.
pub type Amounts = BTreeMap<String, Amount>;

pub const READY: &str = "Ready";
/// On an overload policy: whether big queries are being refused.
pub const ENGAGED: &str = "Engaged";
/// On a schedule: whether it is changing other resources at present.
pub const ACTIVE: &str = "Active";

/// Why a resource is or is not ready. `docs/reasons.md` gives the remedies.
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
    strum::IntoStaticStr,
    strum::VariantArray,
)]
pub enum Reason {
    Applied,
    Expired,
    ClusterNotFound,
    ClusterUnreachable,
    SecretNotFound,
    AuthenticationFailed,
    PrivilegeMissing,
    BackendUnavailable,
    DependencyNotReady,
    AccountNotFound,
    SwitchedOff,
    Overridden,
    RestartRequired,
    ConfigMapNotWritten,
    Observing,
    Paused,
    InUse,
    Draining,
    AwaitingSuccessor,
    ClaimNotRecorded,
    InvalidSpec,
    Unsupported,
    NotPermitted,
    QuotaExceeded,
    Conflict,
    BudgetExceeded,
    SelfLockout,
    TooCostly,
    EngineRejected,
}

impl Reason {
    /// Whether the problem stays until someone edits a resource, so that waiting does not help.
    pub fn stalls(self) -> bool {
        use Reason::*;
        matches!(
            self,
            InvalidSpec
                | Unsupported
                | NotPermitted
                | QuotaExceeded
                | Conflict
                | BudgetExceeded
                | SelfLockout
                | TooCostly
                | EngineRejected
        )
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// The generation that the conditions describe; -1 until the operator has seen the resource.
    pub observed_generation: i64,
    /// The last generation that was Ready. It is set only while the resource is not Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied_generation: Option<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// In Observe mode or during a pause, the statements that would be sent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<String>,
    /// A copy of the claim annotation, kept here because `kubectl replace` removes annotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// The state of each overload gate that has ever engaged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<GateStatus>,
    /// The fields in which the engine follows a schedule or the expiry, instead of the spec.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
    /// When the schedule next becomes active or inactive, if that is within 400 days.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_transition: Option<String>,
    /// If the resource is a tenant's, its name in the engine, with the tenant's prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// How much of each quota the tenant's resources use.
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub used: Amounts,
    /// If the group is a tenant's, the quota of that tenant.
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub quota: Amounts,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Override {
    pub field: String,
    pub value: String,
    /// The WorkloadSchedule that sets the field. Without one, the resource has expired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GateStatus {
    /// The query node, on an engine where each has a gate of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub engaged: bool,
    /// When the gate last engaged or released.
    pub since: Time,
    /// How long the load had to stay low before a release, the last time that the gate engaged.
    pub hold: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    /// True, False or Unknown.
    pub status: String,
    pub reason: String,
    /// What is wrong, and how to fix it.
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub observed_generation: i64,
    /// When `status` last changed.
    pub last_transition_time: Time,
}

impl Status {
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.type_ == type_)
    }

    pub fn is_ready(&self) -> bool {
        self.condition(READY)
            .is_some_and(|ready| ready.status == "True")
    }

    /// The last generation that the engine was seen to match.
    pub fn last_applied(&self) -> Option<i64> {
        if self.is_ready() {
            Some(self.observed_generation)
        } else {
            self.applied_generation
        }
    }

    /// Adds a condition, keeping the time of the same one in `before` unless its status flips.
    pub fn push(
        &mut self,
        before: &Status,
        type_: &str,
        status: &str,
        reason: &str,
        message: &str,
        now: Timestamp,
    ) {
        let last_transition_time = match before.condition(type_) {
            Some(old) if old.status == status => old.last_transition_time.clone(),
            _ => Time(now),
        };
        self.conditions.push(Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: self.observed_generation,
            last_transition_time,
        });
    }

    /// The status that replaces this one, given the outcome of a pass over `generation`.
    pub fn next(&self, generation: i64, reason: Reason, message: &str, now: Timestamp) -> Status {
        let mut next = Status {
            observed_generation: generation,
            ..Status::default()
        };
        if matches!(reason, Reason::Applied | Reason::Expired) {
            next.push(self, READY, "True", reason.as_str(), message, now);
            return next;
        }
        let progress = if reason.stalls() {
            "Stalled"
        } else {
            "Reconciling"
        };
        next.push(self, READY, "False", reason.as_str(), message, now);
        next.push(self, progress, "True", reason.as_str(), message, now);
        next.applied_generation = self.last_applied();
        next
    }
}
