//! Writes a spec as a manifest with `adopt: true` and `deletionPolicy: Retain`. This is the inverse
//! of `Desired::new`.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::{
    api::{API_VERSION, Action, Kind, Metric, Operator},
    model::{Clause, Desired, Grantee, Id, Policy, Routing},
};

/// The fields of a spec, by name.
pub type Fields = Map<String, Value>;

/// These are written first and in this order, and the others by name.
const LEADING_FIELDS: [&str; 16] = [
    "clusterRef",
    "adopt",
    "deletionPolicy",
    "name",
    "computeGroups",
    "user",
    "host",
    "role",
    "defaultGroupRef",
    "groupRefs",
    "blockRuleRefs",
    "groupRef",
    "allQueries",
    "conditions",
    "action",
    "sessionVariables",
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    api_version: &'static str,
    kind: Kind,
    metadata: Value,
    #[serde(serialize_with = "in_order")]
    spec: Fields,
}

fn in_order<S: Serializer>(fields: &Fields, serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = Vec::from_iter(fields);
    fields.sort_by_key(|(name, _)| {
        let position = LEADING_FIELDS.iter().position(|leading| leading == name);
        (position.unwrap_or(usize::MAX), *name)
    });
    serializer.collect_map(fields)
}

/// The manifest names no namespace, so that it can be applied in any.
pub fn write(id: &Id, mut spec: Fields, cluster: &str) -> anyhow::Result<String> {
    let is_empty = |value: &Value| value.is_null() || *value == json!([]) || *value == json!({});
    spec.retain(|_, value| !is_empty(value));
    if spec.get("enabled") == Some(&json!(true)) {
        spec.remove("enabled");
    }
    spec.insert("clusterRef".into(), json!({"name": cluster}));
    // A schedule has nothing of its own in the engine.
    if id.kind != Kind::WorkloadSchedule {
        spec.insert("adopt".into(), json!(true));
        spec.entry("deletionPolicy").or_insert(json!("Retain"));
    }
    yaml(id.kind, json!({"name": id.name}), spec)
}

pub fn yaml(kind: Kind, metadata: Value, spec: Fields) -> anyhow::Result<String> {
    let document = Document {
        api_version: API_VERSION,
        kind,
        metadata,
        spec,
    };
    // A folded regex is hard to review.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    Ok(serde_saphyr::to_string_with_options(&document, options)?)
}

pub fn fields_of(id: &Id, desired: &Desired) -> Fields {
    let mut spec = Vec::new();
    if let Some(engine_name) = desired.name()
        && **engine_name != *id.name
    {
        spec.push(("name", json!(**engine_name)));
    }
    let fields = match desired {
        Desired::Cluster(fields) => fields,
        Desired::Tenant(_) | Desired::Schedule(_) => unreachable!("no engine holds a {}", id.kind),
        Desired::Rule(rule) => &*rule.fields,
        Desired::Group(group) => {
            let compute_groups = group.compute_groups.iter().map(|name| &**name);
            spec.push(("computeGroups", compute_groups.collect()));
            &group.fields
        }
        Desired::Routing(routing) => {
            spec.extend(routing_fields(routing));
            &routing.fields
        }
        Desired::Policy(policy) => {
            spec.extend(policy_fields(policy));
            &policy.fields
        }
    };
    let named = spec.into_iter().map(|(name, value)| (name.into(), value));
    named.chain(fields.clone()).collect()
}

fn reference(id: &Id) -> Value {
    json!({"name": id.name})
}

fn routing_fields(routing: &Routing) -> Vec<(&'static str, Value)> {
    let mut fields = Vec::new();
    match &routing.account {
        Some(Grantee::Login(login)) => {
            fields.push(("user", json!(*login.user)));
            if &*login.host != "%" {
                fields.push(("host", json!(*login.host)));
            }
        }
        Some(Grantee::Role(role)) => fields.push(("role", json!(**role))),
        None => {}
    }
    if let Some(group) = &routing.default_group {
        fields.push(("defaultGroupRef", reference(group)));
    }
    fields.push(("groupRefs", routing.groups.iter().map(reference).collect()));
    fields.push((
        "blockRuleRefs",
        routing.rules.iter().map(reference).collect(),
    ));
    fields
}

fn policy_fields(policy: &Policy) -> [(&'static str, Value); 4] {
    let scope = match &policy.group {
        Some(group) => ("groupRef", reference(group)),
        None => ("allQueries", json!(true)),
    };
    let mut conditions = Vec::new();
    let mut variables = Map::new();
    for clause in policy.clauses.iter() {
        match clause {
            Clause::Threshold(metric, operator, value) => {
                conditions.push(condition(*metric, *operator, metric.unit().to_json(value)));
            }
            Clause::User(user) => {
                conditions.push(condition(Metric::Username, Operator::Equal, json!(**user)));
            }
            Clause::Set(name, value) => {
                variables.insert(name.to_string(), json!(**value));
            }
            Clause::Cancel => {}
        }
    }
    let action = if variables.is_empty() {
        Action::CancelQuery
    } else {
        Action::SetSessionVariable
    };
    [
        scope,
        ("conditions", conditions.into()),
        ("action", json!(action)),
        ("sessionVariables", variables.into()),
    ]
}

fn condition(metric: Metric, operator: Operator, value: Value) -> Value {
    json!({"metric": metric, "operator": operator, "value": value})
}
