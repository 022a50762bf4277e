//! A resource of any of the kinds. Decoding keeps only what Sluice needs, and never fails on
//! anything that the API server accepts.
//!
//! One resource that cannot be decoded would stop the watch of its whole kind.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::{
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::{
    AccountRoutingSpec, ClusterStatus, CommonSpec, EngineClusterSpec, EngineTenantSpec, Kind,
    SqlBlockRuleSpec, TenantClaimSpec, WorkloadGroupSpec, WorkloadPolicySpec, WorkloadScheduleSpec,
    field_managers::ShallowEntry,
};

/// The spec stays undecoded here, so that one bad resource stops no watch and can still be deleted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RawResource {
    pub kind: Kind,
    #[serde(deserialize_with = "lean_metadata")]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Value,
    /// Only an EngineCluster has more than the common part.
    #[serde(default, deserialize_with = "readable_status")]
    pub status: ClusterStatus,
    /// The claim of a tenant's resource, which is stored apart from it.
    #[serde(skip)]
    pub tenant_claim: Option<Box<TenantClaimSpec>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Spec {
    Cluster(EngineClusterSpec),
    Tenant(Box<EngineTenantSpec>),
    Group(Box<WorkloadGroupSpec>),
    Rule(SqlBlockRuleSpec),
    Routing(AccountRoutingSpec),
    Policy(WorkloadPolicySpec),
    Schedule(WorkloadScheduleSpec),
}

/// How Argo CD has marked a resource, with the name of the Application.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ArgoCdMark<'a> {
    /// The default since Argo CD 3.0.
    Annotation(&'a str),
    Label(&'a str),
}

impl RawResource {
    pub fn decode(&self) -> serde_json::Result<Spec> {
        let spec = &self.spec;
        Ok(match self.kind {
            Kind::EngineCluster => Spec::Cluster(Deserialize::deserialize(spec)?),
            Kind::EngineTenant => Spec::Tenant(Deserialize::deserialize(spec)?),
            Kind::WorkloadGroup => Spec::Group(Deserialize::deserialize(spec)?),
            Kind::SqlBlockRule => Spec::Rule(Deserialize::deserialize(spec)?),
            Kind::AccountRouting => Spec::Routing(Deserialize::deserialize(spec)?),
            Kind::WorkloadPolicy => Spec::Policy(Deserialize::deserialize(spec)?),
            Kind::WorkloadSchedule => Spec::Schedule(Deserialize::deserialize(spec)?),
        })
    }

    /// The fields that deletion needs, which are readable even when the rest of the spec is not.
    pub fn common_spec(&self) -> Option<CommonSpec> {
        CommonSpec::deserialize(&self.spec).ok()
    }

    /// The name of the EngineCluster that this is, or belongs to.
    pub fn cluster(&self) -> &str {
        let name = match self.kind {
            Kind::EngineCluster => self.metadata.name.as_deref(),
            _ => self.spec["clusterRef"]["name"].as_str(),
        };
        name.unwrap_or_default()
    }

    /// The namespace of that EngineCluster.
    pub fn cluster_namespace(&self) -> &str {
        let named = match self.kind {
            Kind::EngineCluster | Kind::EngineTenant => None,
            _ => self.spec["clusterRef"]["namespace"].as_str(),
        };
        named
            .or(self.metadata.namespace.as_deref())
            .unwrap_or_default()
    }

    /// Whether Argo CD would prune this resource, which it may do just before it applies a successor.
    pub fn is_tracked_by_argo_cd(&self) -> bool {
        self.argo_cd_mark().is_some()
    }

    pub fn argo_cd_mark(&self) -> Option<ArgoCdMark<'_>> {
        // A copy whose annotation names another resource is never pruned.
        if let Some(tracking_id) = self.annotation("argocd.argoproj.io/tracking-id") {
            let namespace = self.metadata.namespace.as_deref().unwrap_or_default();
            let name = self.metadata.name.as_deref().unwrap_or_default();
            let own_id = format!(":sluice.dev/{}:{namespace}/{name}", self.kind);
            return tracking_id
                .strip_suffix(&own_id)
                .map(ArgoCdMark::Annotation);
        }
        if let Some(application) = self.label("argocd.argoproj.io/instance") {
            return Some(ArgoCdMark::Label(application));
        }
        // Most charts set the default label too. Helm annotates what it installs itself, and Argo CD
        // only renders a chart, so that annotation tells the two apart.
        if self.annotation("meta.helm.sh/release-name").is_some() {
            return None;
        }
        self.label("app.kubernetes.io/instance")
            .map(ArgoCdMark::Label)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    pub fn has_finalizer(&self) -> bool {
        let mut finalizers = self.metadata.finalizers.iter().flatten();
        finalizers.any(|finalizer| finalizer == super::FINALIZER)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata
            .annotations
            .as_ref()?
            .get(key)
            .map(String::as_str)
    }
}

/// Keeps what can be read of a status. Others may write it too, and its schema admits more than
/// Sluice's types do.
fn readable_status<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ClusterStatus, D::Error> {
    let mut status = Value::deserialize(deserializer)?;
    for (list, field) in [("conditions", "lastTransitionTime"), ("gates", "since")] {
        let Some(Value::Array(items)) = status.get_mut(list) else {
            continue;
        };
        for time in items.iter_mut().filter_map(|item| item.get_mut(field)) {
            *time = json!(usable_time(time));
        }
    }
    if let Ok(whole) = ClusterStatus::deserialize(&status) {
        return Ok(whole);
    }

    // The claim and the state of a gate must outlive damage to anything beside them.
    let is_readable =
        |field: &str, value: Value| ClusterStatus::deserialize(json!({ field: value })).is_ok();
    let mut readable = Map::new();
    for (field, value) in status.as_object().into_iter().flatten() {
        let mut value = value.clone();
        if let Value::Array(items) = &mut value {
            items.retain(|item| is_readable(field, json!([item])));
        }
        if is_readable(field, value.clone()) {
            readable.insert(field.clone(), value);
        }
    }
    Ok(ClusterStatus::deserialize(Value::Object(readable)).unwrap_or_default())
}

/// A time that cannot be read, or is too extreme to compute with and write back, counts as long
/// ago.
fn usable_time(time: &Value) -> Time {
    const START_OF_YEAR_9000: Timestamp = Timestamp::constant(221_845_392_000, 0);
    match Time::deserialize(time) {
        Ok(time) if (Timestamp::UNIX_EPOCH..START_OF_YEAR_9000).contains(&time.0) => time,
        _ => Time(Timestamp::UNIX_EPOCH),
    }
}

/// Keeps only the parts of the metadata that Sluice reads.
fn lean_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Lean {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<Value>,
        deletion_timestamp: Option<Value>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
        finalizers: Option<Vec<String>>,
        managed_fields: Option<Vec<ShallowEntry>>,
    }
    let lean = Lean::deserialize(deserializer)?;
    let entries = lean.managed_fields.into_iter().flatten();
    Ok(ObjectMeta {
        managed_fields: Some(entries.filter_map(ShallowEntry::of_spec).collect()),
        name: lean.name,
        namespace: lean.namespace,
        uid: lean.uid,
        resource_version: lean.resource_version,
        generation: lean.generation,
        creation_timestamp: lean.creation_timestamp.as_ref().map(usable_time),
        deletion_timestamp: lean.deletion_timestamp.as_ref().map(usable_time),
        labels: lean.labels,
        annotations: lean.annotations,
        finalizers: lean.finalizers,
        ..ObjectMeta::default()
    })
}

impl kube::Resource for RawResource {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use kube::core::WatchEvent;

    use super::*;

    /// Decodes a rule as a watch does. The arguments are JSON text.
    fn watched(metadata: &str, status: &str) -> RawResource {
        let event = format!(
            r#"{{"type": "ADDED", "object": {{"kind": "SqlBlockRule", "status": {status},
                "metadata": {{"name": "r", "namespace": "olap", {metadata}}}}}}}"#
        );
        match serde_json::from_str(&event).unwrap() {
            WatchEvent::Added(raw) => raw,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn an_odd_time_loses_neither_the_object_nor_its_gate() {
        for time in [
            "9999-12-31T23:59:59Z",
            "0000-01-01T00:00:00+01:00",
            "2030-01-01T00:00:00+99:99",
            "",
        ] {
            let status = json!({"gates": [{"engaged": true, "since": time, "hold": "1s"}]});
            let raw = watched(
                &format!(r#""deletionTimestamp": "{time}""#),
                &status.to_string(),
            );
            let gate = &raw.status.status.gates[0];
            assert!(
                gate.engaged && gate.since.0 == Timestamp::UNIX_EPOCH,
                "{time}"
            );
            assert!(raw.metadata.deletion_timestamp.is_some());
        }
    }

    #[test]
    fn the_readable_part_of_a_status_is_kept() {
        let status = r#"{"observedGeneration": 1e30, "claim": "kept",
            "backends": [{"pod": "a", "reason": "New"}],
            "conditions": [null, {"type": "Ready", "status": "True", "reason": "Applied",
                                  "lastTransitionTime": "2030-01-01T00:00:00Z"}]}"#;
        let status = watched(r#""uid": "1""#, status).status.status;
        assert!(status.is_ready());
        assert_eq!(status.claim.as_deref(), Some("kept"));
        assert_eq!(
            watched(r#""uid": "1""#, "null").status,
            ClusterStatus::default()
        );
    }

    #[test]
    fn managed_fields_of_any_depth_and_time_are_skipped() {
        let nested = r#"{"f:a":"#.repeat(5000) + "{}" + &"}".repeat(5000);
        let metadata = format!(
            r#""managedFields": [{{"time": "9999-12-31T23:59:59Z", "fieldsV1": {nested}}}]"#
        );
        assert_eq!(watched(&metadata, "{}").metadata.name.as_deref(), Some("r"));
    }

    #[test]
    fn only_what_argo_cd_would_prune_is_tracked() {
        let instance =
            json!({"app.kubernetes.io/instance": "app", "app.kubernetes.io/managed-by": "Helm"});
        let by_helm = json!({"meta.helm.sh/release-name": "app"});
        let id = |name| {
            let id = format!("app:sluice.dev/SqlBlockRule:olap/{name}");
            json!({"argocd.argoproj.io/tracking-id": id})
        };
        for (labels, annotations, is_tracked) in [
            (json!({}), json!({}), false),
            (json!({}), id("r"), true),
            (instance.clone(), id("copied"), false),
            (instance.clone(), json!({}), true),
            (instance, by_helm.clone(), false),
            (json!({"argocd.argoproj.io/instance": "app"}), by_helm, true),
        ] {
            let metadata = format!(r#""labels": {labels}, "annotations": {annotations}"#);
            assert_eq!(
                watched(&metadata, "{}").is_tracked_by_argo_cd(),
                is_tracked,
                "{metadata}"
            );
        }
    }
}
