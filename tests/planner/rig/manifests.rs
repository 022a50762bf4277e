//! Makes resources from the short names and specs that the tests write.

use serde_json::{Value as Json, json};
use sluice_operator::{
    api::{Kind, RawResource},
    model::{Id, ManagedItem, Resource},
};

/// `wg/adhoc`, by short name. `wg/etl@growth` is in the namespace `growth`, and so a guest.
pub fn id(text: &str) -> Id {
    let (kind, name) = text.split_once('/').unwrap();
    let (name, namespace) = name.split_once('@').unwrap_or((name, "ns"));
    let kind = match kind {
        "et" => Kind::EngineTenant,
        "ec" => Kind::EngineCluster,
        "wg" => Kind::WorkloadGroup,
        "sbr" => Kind::SqlBlockRule,
        "ar" => Kind::AccountRouting,
        "ws" => Kind::WorkloadSchedule,
        _ => Kind::WorkloadPolicy,
    };
    Id {
        kind,
        namespace: namespace.into(),
        name: name.into(),
    }
}

pub fn item(key: &str) -> ManagedItem {
    key.parse().unwrap()
}

pub fn manifest(name: &str, spec: &str) -> Json {
    let (id, mut spec) = (
        id(name),
        serde_saphyr::from_str::<Json>(&format!("{{{spec}}}")).unwrap(),
    );
    if id.kind != Kind::EngineCluster {
        spec["clusterRef"] = json!({"name": "warehouse", "namespace": "ns"});
    }
    json!({"kind": id.kind, "metadata": {"namespace": id.namespace, "name": id.name}, "spec": spec})
}

pub fn resource(manifest: Json) -> Resource {
    Resource::new(&serde_json::from_value::<RawResource>(manifest).unwrap())
}
