//! Sluice's resources as an outsider sees them: a kind, a name and JSON.

use std::fmt;
use std::ops::Deref;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kind {
    pub name: &'static str,
    pub plural: &'static str,
}

impl Kind {
    pub const CLUSTER: Self = Self {
        name: "EngineCluster",
        plural: "engineclusters",
    };
    pub const TENANT: Self = Self {
        name: "EngineTenant",
        plural: "enginetenants",
    };
    pub const GROUP: Self = Self {
        name: "WorkloadGroup",
        plural: "workloadgroups",
    };
    pub const POLICY: Self = Self {
        name: "WorkloadPolicy",
        plural: "workloadpolicies",
    };
    pub const RULE: Self = Self {
        name: "SqlBlockRule",
        plural: "sqlblockrules",
    };
    pub const ROUTING: Self = Self {
        name: "AccountRouting",
        plural: "accountroutings",
    };
    pub const SCHEDULE: Self = Self {
        name: "WorkloadSchedule",
        plural: "workloadschedules",
    };
    /// Only the operator writes these two, so they are not among [`Self::ALL`].
    pub const CLAIM_PART: Self = Self {
        name: "ClaimPart",
        plural: "claimparts",
    };
    pub const TENANT_CLAIM: Self = Self {
        name: "TenantClaim",
        plural: "tenantclaims",
    };
    pub const ALL: [Self; 7] = [
        Self::CLUSTER,
        Self::TENANT,
        Self::GROUP,
        Self::POLICY,
        Self::RULE,
        Self::ROUTING,
        Self::SCHEDULE,
    ];

    pub fn resource(self) -> ApiResource {
        ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk("sluice.dev", "v1alpha1", self.name),
            self.plural,
        )
    }
}

/// Names a resource within a namespace.
#[derive(Clone, Copy, Debug)]
pub struct Id<'a> {
    pub kind: Kind,
    pub name: &'a str,
}

pub const fn cluster(name: &str) -> Id<'_> {
    Id {
        kind: Kind::CLUSTER,
        name,
    }
}

pub const fn group(name: &str) -> Id<'_> {
    Id {
        kind: Kind::GROUP,
        name,
    }
}

pub const fn policy(name: &str) -> Id<'_> {
    Id {
        kind: Kind::POLICY,
        name,
    }
}

pub const fn rule(name: &str) -> Id<'_> {
    Id {
        kind: Kind::RULE,
        name,
    }
}

pub const fn routing(name: &str) -> Id<'_> {
    Id {
        kind: Kind::ROUTING,
        name,
    }
}

pub const fn tenant(name: &str) -> Id<'_> {
    Id {
        kind: Kind::TENANT,
        name,
    }
}

pub const fn schedule(name: &str) -> Id<'_> {
    Id {
        kind: Kind::SCHEDULE,
        name,
    }
}

/// Writes `kind/name`, as kubectl takes it.
impl fmt::Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name.to_lowercase(), self.name)
    }
}

/// One version of a resource. Index it like JSON.
#[derive(Clone, Debug)]
pub struct Object(pub Value);

impl Object {
    /// The condition of this type, or JSON null if there is none.
    pub fn condition(&self, name: &str) -> &Value {
        let mut conditions = self["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        conditions
            .find(|condition| condition["type"] == name)
            .unwrap_or(&Value::Null)
    }

    /// Whether a condition is `True`.
    pub fn is(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "True"
    }

    /// Whether the status describes the current spec.
    pub fn is_observed(&self) -> bool {
        self["status"]["observedGeneration"] == self["metadata"]["generation"]
    }

    pub fn is_ready(&self) -> bool {
        self.is_observed() && self.is("Ready")
    }

    /// The reason of the condition `Ready`.
    pub fn reason(&self) -> &str {
        self.condition("Ready")["reason"]
            .as_str()
            .unwrap_or_default()
    }

    /// The message of the condition `Ready`.
    pub fn message(&self) -> &str {
        self.condition("Ready")["message"]
            .as_str()
            .unwrap_or_default()
    }

    /// The gist of the status, for the message of a failure.
    pub fn summary(&self) -> String {
        let stale = if self.is_observed() {
            ""
        } else {
            "(of an earlier spec) "
        };
        format!("{stale}{}: {}", self.reason(), self.message())
    }

    pub fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap_or_default()
    }
}

impl From<DynamicObject> for Object {
    fn from(object: DynamicObject) -> Self {
        Self(serde_json::json!(object))
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}
