//! Who wrote a resource's spec, as the API server has recorded it in `metadata.managedFields`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, Time};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::RawResource;

/// A program that has written some of a spec, such as `kubectl-edit` or `argocd-controller`.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldManager {
    pub name: String,
    /// The top-level fields of the spec that it has set.
    pub fields: Vec<String>,
}

/// One entry of `managedFields`. The entries are most of a resource's bytes, so only the top of
/// each is read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ShallowEntry {
    manager: Option<String>,
    time: Option<String>,
    fields_v1: Option<ShallowFields>,
}

#[derive(Deserialize)]
struct ShallowFields {
    #[serde(rename = "f:spec")]
    spec: Option<BTreeMap<String, IgnoredAny>>,
}

impl ShallowEntry {
    /// The entry with a plain list of fields, or `None` if it is not about the spec.
    pub(super) fn of_spec(self) -> Option<ManagedFieldsEntry> {
        let keys = self.fields_v1?.spec?;
        let fields = keys.keys().filter_map(|key| key.strip_prefix("f:"));
        Some(ManagedFieldsEntry {
            manager: self.manager,
            time: self.time.and_then(|time| time.parse().ok()).map(Time),
            fields_v1: Some(FieldsV1(fields.collect())),
            ..ManagedFieldsEntry::default()
        })
    }
}

impl RawResource {
    /// Those who have written the spec, the latest first.
    pub fn field_managers(&self) -> Vec<FieldManager> {
        let mut entries: Vec<_> = self.metadata.managed_fields.iter().flatten().collect();
        entries.sort_by_key(|entry| entry.time.clone());
        let mut managers = Vec::new();
        for entry in entries.into_iter().rev() {
            let fields = entry.fields_v1.as_ref().and_then(|it| it.0.as_array());
            let fields = fields.into_iter().flatten().filter_map(Value::as_str);
            managers.push(FieldManager {
                name: entry.manager.clone().unwrap_or_default(),
                fields: fields.map(String::from).collect(),
            });
        }
        managers
    }

    /// Whether `sluice throttle` or `sluice block` made it. The label alone would not prove that,
    /// since someone may have copied the resource into Git.
    pub fn is_incident_action(&self) -> bool {
        let mut entries = self.metadata.managed_fields.iter().flatten();
        self.label(super::INCIDENT_LABEL).is_some()
            && entries.any(|entry| entry.manager.as_deref() == Some(super::INCIDENT_MANAGER))
            && !self.is_tracked_by_argo_cd()
    }
}
