//! Who wrote a resource's spec, as the API server has recorded it in `metadata.managedFields`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, Time};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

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
    /// The top of the entry, or `None` if it is not about the spec. It keeps the API server's form,
    /// so that a resource can be read again after the operator has passed it on in a view.
    pub(super) fn of_spec(self) -> Option<ManagedFieldsEntry> {
        let keys = self.fields_v1?.spec?;
        let fields: Map<_, _> = keys.into_keys().map(|key| (key, json!({}))).collect();
        let top = Map::from_iter([("f:spec".into(), Value::Object(fields))]);
        Some(ManagedFieldsEntry {
            manager: self.manager,
            time: self.time.and_then(|time| time.parse().ok()).map(Time),
            fields_v1: Some(FieldsV1(Value::Object(top))),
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
            let spec = entry.fields_v1.as_ref().map(|it| &it.0["f:spec"]);
            let keys = spec.and_then(Value::as_object).into_iter().flatten();
            let fields = keys.filter_map(|(key, _)| key.strip_prefix("f:"));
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
