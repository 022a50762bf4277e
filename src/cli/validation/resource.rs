//! Turns one manifest into a valid resource, or into the errors that the API server would give.

use serde::Deserialize;
use serde_json::Value;

use super::{declared::Declared, schema, suggestion::closest};
use crate::{
    api::{API_VERSION, Kind, RawResource},
    cli::{
        finding::Finding,
        manifests::{API_GROUP, Manifest, Origin},
    },
    model::{Id, list},
};

pub enum Admission {
    /// It is another project's object.
    Skipped,
    Accepted {
        declared: Box<Declared>,
        warnings: Vec<Finding>,
    },
    Refused {
        /// `None` if even its kind is wrong.
        id: Option<Id>,
        origin: Origin,
        errors: Vec<Finding>,
    },
}

/// A resource that names no namespace goes into `default_namespace`.
pub fn admit(manifest: Manifest, default_namespace: &str) -> Admission {
    if !is_meant_for_sluice(&manifest.value) {
        return Admission::Skipped;
    }
    let kind = match kind(&manifest) {
        Ok(kind) => kind,
        Err(error) => {
            return Admission::Refused {
                id: None,
                origin: manifest.origin,
                errors: vec![error],
            };
        }
    };
    // An invalid name may be of any length, and every error repeats it.
    let metadata = |field: &str, default: &str| {
        let text = manifest.value["metadata"][field].as_str();
        format!("{:.253}", text.unwrap_or(default))
    };
    let id = Id {
        kind,
        namespace: metadata("namespace", default_namespace).into(),
        name: metadata("name", "").into(),
    };
    let warnings = warnings(&manifest, &id);

    let Manifest {
        origin, mut value, ..
    } = manifest;
    let faults = schema::admit(kind, &mut value);
    let mut errors = Vec::new();
    for fault in &faults {
        let mut message = format!("{id}: {fault}");
        if suggests_a_patch(fault, &value) {
            message += "; if this is a Kustomize patch, render it first: `kustomize build FOLDER | sluice check -f -`";
        }
        errors.push(Finding::error(message).at(&origin, &fault.field));
    }
    if errors.is_empty() {
        match as_created(value, &id) {
            Ok(raw) => {
                let declared = Box::new(Declared { id, raw, origin });
                return Admission::Accepted { declared, warnings };
            }
            Err(error) => {
                let error = Finding::error(format!("{id}: metadata: {error}"));
                errors.push(error.at(&origin, "metadata"));
            }
        }
    }
    Admission::Refused {
        id: Some(id),
        origin,
        errors,
    }
}

/// The object as the API server would create it.
pub fn as_created(mut value: Value, id: &Id) -> serde_json::Result<RawResource> {
    if let Some(fields) = value.as_object_mut() {
        fields.remove("status");
    }
    let mut raw: RawResource = serde_json::from_value(value)?;
    raw.metadata.creation_timestamp = None;
    raw.metadata.deletion_timestamp = None;
    raw.metadata.namespace = Some(id.namespace.to_string());
    Ok(raw)
}

/// A patch leaves out the fields that say which engine is meant, or holds a `$patch` directive.
fn suggests_a_patch(fault: &schema::Fault, value: &Value) -> bool {
    match fault.field.strip_prefix("spec.") {
        Some(field @ ("clusterRef" | "endpoint" | "credentialsSecretRef")) => {
            value["spec"].get(field).is_none()
        }
        _ if fault.field == "spec" => value.get("spec").is_none(),
        _ => fault.field.ends_with("$patch"),
    }
}

/// What kubectl accepts without a word, although the result is unlikely to be what was meant.
fn warnings(manifest: &Manifest, id: &Id) -> Vec<Finding> {
    let mut warnings = Vec::new();
    let mut warn = |field: &str, problem: &str| {
        if warnings.len() < schema::MAX_FAULTS {
            let warning = Finding::warning(format!("{id}: {field} {problem}"));
            warnings.push(warning.at(&manifest.origin, field));
        }
    };
    for field in &manifest.repeated_fields {
        warn(field, "is written twice; kubectl uses the last value");
    }
    for (name, value) in manifest.value["spec"].as_object().into_iter().flatten() {
        if value.is_null() {
            warn(
                &format!("spec.{name}"),
                "has no value, which a server-side apply refuses; remove it",
            );
        } else if has_undecodable_text(value) {
            warn(
                &format!("spec.{name}"),
                "has characters that are not UTF-8, which kubectl would garble; save the file as UTF-8",
            );
        }
    }
    warnings
}

fn has_undecodable_text(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(char::REPLACEMENT_CHARACTER),
        Value::Array(items) => items.iter().any(has_undecodable_text),
        Value::Object(fields) => fields.values().any(has_undecodable_text),
        _ => false,
    }
}

/// The kind alone does not tell, because Istio has a WorkloadGroup too.
fn is_meant_for_sluice(value: &Value) -> bool {
    let api_version = value["apiVersion"].as_str().unwrap_or_default();
    let group = api_version.split('/').next().unwrap_or_default();
    if group == API_GROUP {
        return true;
    }
    let has_own_kind = Kind::deserialize(&value["kind"]).is_ok();
    let has_misspelt_group = closest(group, [API_GROUP]).is_some();
    let lacks_group = !api_version.contains('/') && value.get("metadata").is_some();
    has_own_kind && (has_misspelt_group || lacks_group)
}

fn kind(Manifest { value, origin, .. }: &Manifest) -> Result<Kind, Finding> {
    let Ok(kind) = Kind::deserialize(&value["kind"]) else {
        let written = value["kind"].as_str().unwrap_or_default();
        let kinds = Kind::ALL.map(|kind| kind.to_string());
        let remedy = match closest(written, kinds.iter().map(String::as_str)) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("the kinds are {}", list(&kinds)),
        };
        let message = format!("unknown kind {written:?}; {remedy}");
        return Err(Finding::error(message).at(origin, "kind"));
    };
    let api_version = value["apiVersion"].as_str().unwrap_or_default();
    if api_version != API_VERSION {
        let message = format!("apiVersion is {api_version:?}; a {kind} needs {API_VERSION}");
        return Err(Finding::error(message).at(origin, "apiVersion"));
    }
    Ok(kind)
}
