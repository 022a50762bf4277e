//! Field types that several kinds share. Each carries its own schema, so a mistake is refused at
//! admission.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// One entry of `x-kubernetes-validations`.
pub(super) fn cel(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

/// Declares a field type that is written as `$inner` and described by a literal schema.
macro_rules! field_type {
    ($(#[$doc:meta])* $name:ident($inner:ty) $schema:tt) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

const DURATION: &str = r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$";
const QUANTITY: &str = r"^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$";
pub(super) const NAME: &str = r"^\pL[\pL0-9_-]{0,63}$";
const USER: &str = r"^\pL[\pL0-9._-]*$";

field_type! {
    /// The name of a group, policy, rule or role in the engine.
    EngineName(String) {"type": "string", "maxLength": 64, "pattern": NAME}
}

field_type! {
    /// The name of a compute group, which is a backend's location tag outside cloud mode.
    ComputeGroup(String) {"type": "string", "maxLength": 64, "pattern": "^[a-zA-Z][a-zA-Z0-9_]*$"}
}

field_type! {
    UserName(String) {"type": "string", "maxLength": 128,
        "pattern": r"^[\pL0-9_][\pL0-9._-]*$"}
}

field_type! {
    /// Text that the engine stores as typed, and so cannot be escaped.
    Word(String) {"type": "string", "maxLength": 128,
        "pattern": "^[a-zA-Z0-9_.:/+-]+$"}
}

field_type! {
    /// A Go-style duration that fits the engine's 32-bit milliseconds.
    Duration(String) {
        "type": "string", "maxLength": 32, "pattern": DURATION,
        "x-kubernetes-validations": [cel(
            "duration(self) <= duration('596h')",
            "must be a duration such as 500ms, 30s or 10m, up to 596h",
        )],
    }
}

field_type! {
    /// A Go-style duration for a setting that the engine keeps as 32-bit seconds.
    Seconds(String) {
        "type": "string", "maxLength": 32, "pattern": DURATION,
        "x-kubernetes-validations": [cel(
            "duration(self) >= duration('1s') && duration(self).getMilliseconds() % 1000 == 0",
            "must be a whole number of seconds such as 30s or 10m, at least 1s",
        ), cel(
            "duration(self) <= duration('2147483647s')",
            "must be at most 596523h, which is the most that the engine can store",
        )],
    }
}

field_type! {
    /// `30` or `"30%"`, from 0.
    Percent(Value) {
        "x-kubernetes-int-or-string": true, "minimum": 0, "maximum": 100,
        "maxLength": 4, "pattern": "^(100|[1-9]?[0-9])%$",
    }
}

field_type! {
    /// `30` or `"30%"`, from 1.
    PositivePercent(Value) {
        "x-kubernetes-int-or-string": true, "minimum": 1, "maximum": 100,
        "maxLength": 4, "pattern": "^(100|[1-9][0-9]?)%$",
    }
}

field_type! {
    /// `30`, `"30%"` or `"12.5%"`, above 0.
    FractionalPercent(Value) {
        "x-kubernetes-int-or-string": true, "minimum": 1, "maximum": 100,
        "maxLength": 8,
        "pattern": r"^(100(\.0{1,4})?|[1-9][0-9]?(\.[0-9]{1,4})?|0\.0{0,3}[1-9][0-9]{0,3})%$",
    }
}

field_type! {
    /// `30` or `"30%"`, from 1; or -1 for none.
    OptionalPercent(Value) {
        "x-kubernetes-int-or-string": true, "minimum": -1, "maximum": 100,
        "maxLength": 4, "pattern": "^(100|[1-9][0-9]?)%$",
        "x-kubernetes-validations": [
            cel("type(self) == string || self != 0", "must be positive, or -1 for none"),
        ],
    }
}

field_type! {
    /// One name, or several with commas between them.
    Tags(String) {
        "type": "string", "maxLength": 256,
        "pattern": "^[a-zA-Z][a-zA-Z0-9_-]{0,63}(,[a-zA-Z][a-zA-Z0-9_-]{0,63})*$",
    }
}

field_type! {
    /// A positive Kubernetes quantity of bytes, or -1 for no limit. The rule compares floats,
    /// because the CEL library of `sluice check` overflows when it compares a quantity such as
    /// `1e99`.
    Bytes(Value) {
        "x-kubernetes-int-or-string": true, "minimum": -1, "maxLength": 32, "pattern": QUANTITY,
        "x-kubernetes-validations": [cel(
            &format!(
                "type(self) == string ? self.matches(r'{QUANTITY}') && \
                 quantity(self).asApproximateFloat() > 0.0 && \
                 quantity(self).asApproximateFloat() < 9223372036854775807.0 : self != 0"
            ),
            "must be a number of bytes above 0 and below 8Ei, such as 100Mi, or -1 for no limit",
        )],
    }
}

field_type! {
    /// A positive number, or -1 for no limit.
    Limit(i32) {
        "type": "integer", "format": "int32", "minimum": -1, "maximum": i32::MAX,
        "x-kubernetes-validations": [
            cel("self != 0", "must be positive, or -1 for the engine's choice"),
        ],
    }
}

field_type! {
    /// A number, a duration, a quantity or a user name. The condition's metric says which.
    Operand(Value) {
        "x-kubernetes-int-or-string": true, "minimum": 0, "maxLength": 128,
        "pattern": format!("{DURATION}|{QUANTITY}|{USER}"),
    }
}

field_type! {
    /// An RFC 3339 time, such as 2030-01-31T18:00:00Z.
    Expiry(String) {
        "type": "string", "format": "date-time", "maxLength": 64,
        "pattern": r"^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]\d\d:\d\d)$",
    }
}

field_type! {
    /// Hours and minutes in quotes, such as "06:00".
    TimeOfDay(String) {
        "type": "string", "maxLength": 5, "pattern": "^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$",
    }
}

field_type! {
    NamespaceName(String) {
        "type": "string", "maxLength": 63, "pattern": "^[a-z0-9]([a-z0-9-]*[a-z0-9])?$",
    }
}

field_type! {
    /// A user's name, in which one `*` may stand for any text.
    UserPattern(String) {
        "type": "string", "minLength": 1, "maxLength": 128,
        "pattern": r"^[\pL0-9._-]*\*?[\pL0-9._-]*$",
    }
}

field_type! {
    /// A count such as 10, a percentage such as 30 or "12.5%", or a number of bytes such as 100Mi.
    Amount(Value) {
        "x-kubernetes-int-or-string": true, "minimum": 0, "maxLength": 32,
        "pattern": format!(r"{QUANTITY}|^[0-9]+(\.[0-9]+)?%$"),
    }
}

/// An EngineCluster or a WorkloadGroup, which may be in another namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NamespacedReference {
    /// The `metadata.name` of the resource.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The namespace of the resource. Defaults to this one. A reference to another namespace's
    /// cluster needs an EngineTenant there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<NamespaceName>,
}

/// A resource in the same namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    /// The `metadata.name` of the resource.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    Delete,
    Retain,
}

// The fields that every spec has, except that of an EngineCluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonSpec {
    /// The EngineCluster that this belongs to. Immutable.
    #[schemars(extend("x-kubernetes-validations" = [
        cel("self == oldSelf", "clusterRef is immutable"),
    ]))]
    pub cluster_ref: NamespacedReference,
    /// What happens in the engine when you delete this resource. Delete removes what the resource
    /// manages, and Retain leaves it in place. Defaults to Retain if the resource adopted
    /// something, and otherwise to Delete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// Set this to true to take over something that already exists in the engine. Defaults to
    /// false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adopt: Option<bool>,
}
