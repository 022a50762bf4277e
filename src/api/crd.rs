//! The kinds by name, and their CustomResourceDefinitions.

use kube::{CustomResourceExt, api::ApiResource};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::Display;

use super::{
    AccountRouting, ClaimPart, EngineCluster, EngineTenant, EngineView, SqlBlockRule, TenantClaim,
    WorkloadGroup, WorkloadPolicy, WorkloadSchedule, fields::cel,
};

/// In dependency order: a kind refers only to those before it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    schemars::JsonSchema,
)]
pub enum Kind {
    EngineCluster,
    EngineTenant,
    WorkloadGroup,
    SqlBlockRule,
    AccountRouting,
    WorkloadPolicy,
    WorkloadSchedule,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::EngineCluster,
        Self::EngineTenant,
        Self::WorkloadGroup,
        Self::SqlBlockRule,
        Self::AccountRouting,
        Self::WorkloadPolicy,
        Self::WorkloadSchedule,
    ];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::EngineCluster => EngineCluster::api_resource(),
            Self::EngineTenant => EngineTenant::api_resource(),
            Self::WorkloadGroup => WorkloadGroup::api_resource(),
            Self::SqlBlockRule => SqlBlockRule::api_resource(),
            Self::AccountRouting => AccountRouting::api_resource(),
            Self::WorkloadPolicy => WorkloadPolicy::api_resource(),
            Self::WorkloadSchedule => WorkloadSchedule::api_resource(),
        }
    }

    /// The derived definition, with what all kinds have in common added.
    pub fn crd(self) -> Value {
        let mut crd = json!(match self {
            Self::EngineCluster => EngineCluster::crd(),
            Self::EngineTenant => EngineTenant::crd(),
            Self::WorkloadGroup => WorkloadGroup::crd(),
            Self::SqlBlockRule => SqlBlockRule::crd(),
            Self::AccountRouting => AccountRouting::crd(),
            Self::WorkloadPolicy => WorkloadPolicy::crd(),
            Self::WorkloadSchedule => WorkloadSchedule::crd(),
        });
        crd["spec"]["names"]["categories"] = json!(["sluice"]);
        let version = &mut crd["spec"]["versions"][0];
        version["additionalPrinterColumns"] =
            self.columns(version["additionalPrinterColumns"].take());

        let root = &mut version["schema"]["openAPIV3Schema"];
        forbid_null(root);
        unwrap_descriptions(root);
        if let Some(status) = root["properties"]["status"]["properties"].as_object_mut() {
            status.retain(|field, _| self.has_in_status(field));
        }
        // Without this default, kstatus would consider a new resource ready before Sluice has seen
        // it.
        root["properties"]["status"]["default"] = json!({"observedGeneration": -1});
        if self.has_engine_name() {
            let name = |of| format!("(has({of}.spec.name) ? {of}.spec.name : {of}.metadata.name)");
            root["x-kubernetes-validations"] = json!([
                cel(
                    "has(self.spec.name) || self.metadata.name.matches('^[a-z][a-z0-9-]{0,63}$')",
                    "metadata.name does not fit the engine (no dot, no leading digit, \
                     at most 64 long): set spec.name",
                ),
                cel(
                    &format!("{} == {}", name("self"), name("oldSelf")),
                    "spec.name is immutable"
                ),
            ]);
        }
        crd
    }

    /// All kinds share one type of status, but some of its fields are only for some kinds.
    fn has_in_status(self, field: &str) -> bool {
        match field {
            "gates" => self == Self::WorkloadPolicy,
            "nextTransition" => self == Self::WorkloadSchedule,
            "used" => self == Self::EngineTenant,
            "quota" => self == Self::WorkloadGroup,
            "name" | "overrides" => self.has_engine_name(),
            _ => true,
        }
    }

    /// Whether the kind stands for an object of the engine, named by `spec.name` or else
    /// `metadata.name`.
    pub fn has_engine_name(self) -> bool {
        matches!(
            self,
            Self::WorkloadGroup | Self::SqlBlockRule | Self::WorkloadPolicy
        )
    }

    /// The columns of `kubectl get`: the kind's own, between those that all kinds share.
    fn columns(self, own: Value) -> Value {
        let column = |name, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
        let ready = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);

        let mut columns = Vec::new();
        if self != Self::EngineCluster {
            columns.push(column("Cluster", ".spec.clusterRef.name"));
        }
        if self.has_engine_name() {
            // A column shows the first match of its path. The path must begin with a dot, and only
            // `..` can be followed by a choice of keys.
            columns.push(column("Engine-Name", "..['status','spec','metadata'].name"));
        }
        columns.extend(own.as_array().into_iter().flatten().cloned());
        let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
        // A column with a priority is shown only by `kubectl get -o wide`.
        let mut message = column("Message", &ready("message"));
        message["priority"] = json!(1);
        columns.extend([
            column("Ready", &ready("status")),
            column("Reason", &ready("reason")),
            age,
        ]);
        if self.has_engine_name() {
            columns.push(column("Schedule", ".status.overrides[0].schedule"));
        }
        columns.push(message);
        columns.into()
    }
}

/// Every CustomResourceDefinition, by its plural name: the kinds that users write, and then
/// those that only Sluice does.
pub fn definitions() -> Vec<(String, Value)> {
    let mut definitions = Vec::new();
    for kind in Kind::ALL {
        definitions.push((kind.resource().plural, kind.crd()));
    }
    for (resource, crd) in [
        (ClaimPart::api_resource(), ClaimPart::crd()),
        (TenantClaim::api_resource(), TenantClaim::crd()),
        (EngineView::api_resource(), EngineView::crd()),
    ] {
        let mut crd = json!(crd);
        unwrap_descriptions(&mut crd);
        definitions.push((resource.plural, crd));
    }
    definitions
}

/// Removes `nullable`, which is derived for optional fields, so that the API server drops or
/// refuses a null instead of storing it.
fn forbid_null(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.remove("nullable");
            for field in fields.values_mut() {
                forbid_null(field);
            }
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            for item in items {
                forbid_null(item);
            }
        }
        _ => {}
    }
}

/// Joins the lines of each doc comment, because `kubectl explain` wraps descriptions itself.
fn unwrap_descriptions(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            if let Some(Value::String(description)) = fields.get_mut("description") {
                *description = description.replace('\n', " ");
            }
            for field in fields.values_mut() {
                unwrap_descriptions(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                unwrap_descriptions(item);
            }
        }
        _ => {}
    }
}
