//! TenantClaim, a kind that only Sluice writes.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::{CustomResource, ResourceExt, api::ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{ClusterStatus, Kind, RawResource};

/// The claim of a tenant's resource. It is kept beside the EngineCluster, where the tenant cannot
/// change it, and is named after the resource's uid. Sluice creates and deletes these itself. Back
/// them up with the resources, and keep them out of Git.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sluice.dev",
    version = "v1alpha1",
    kind = "TenantClaim",
    namespaced,
    doc = "What one resource of a tenant owns in the engine",
    printcolumn(name = "Tenant", type_ = "string", json_path = ".spec.tenant"),
    printcolumn(name = "In-Namespace", type_ = "string", json_path = ".spec.namespace"),
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.kind"),
    printcolumn(name = "Resource", type_ = "string", json_path = ".spec.name"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
pub struct TenantClaimSpec {
    /// The name of the EngineCluster.
    pub cluster: String,
    /// The name of the EngineTenant under which the claim was last written.
    pub tenant: String,
    /// The namespace of the resource.
    pub namespace: String,
    /// The kind of the resource.
    pub kind: Kind,
    /// The name of the resource.
    pub name: String,
    /// The field of the resource's spec that says what it stands for: name, user or role.
    pub field: String,
    /// The value of that field.
    pub value: String,
    /// The claim, in the same form as the annotation that other resources have.
    pub text: String,
}

impl TenantClaim {
    /// It includes the uid, because a new resource may take the old name.
    pub fn orphan_name(&self) -> String {
        format!("{}@{}", self.spec.name, self.name_any())
    }

    /// A terminating resource that stands in for the one with this claim, once that is gone.
    pub fn orphan(&self) -> RawResource {
        let spec = &self.spec;
        RawResource {
            kind: spec.kind,
            metadata: ObjectMeta {
                name: Some(self.orphan_name()),
                namespace: Some(spec.namespace.clone()),
                uid: Some(self.name_any()),
                deletion_timestamp: Some(Time(Timestamp::UNIX_EPOCH)),
                ..ObjectMeta::default()
            },
            spec: json!({
                "clusterRef": {"name": spec.cluster, "namespace": self.metadata.namespace},
                &spec.field: spec.value,
            }),
            status: ClusterStatus::default(),
            tenant_claim: Some(Box::new(spec.clone())),
        }
    }
}
