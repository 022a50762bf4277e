//! A plan as data. `-o json` prints these types, so their field names are part of the interface.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{overlay::Overlay, timeline};
use crate::{
    api::Kind,
    cli::{finding::Finding, history::replay},
    converge::Forecast,
    model::{Change, Id, ManagedItem, Settings, Snapshot},
    plan::{Outcome, Step},
};

/// A new policy always shows these settings, although its spec has them under other names.
const POLICY_SETTINGS: [&str; 2] = ["clauses", "group"];

#[derive(Default, Serialize)]
pub struct Report {
    /// The time that `--at` gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    pub clusters: Vec<ClusterPlan>,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct ClusterPlan {
    pub namespace: String,
    pub name: String,
    pub engine: &'static str,
    pub resources: Vec<ResourceChange>,
    /// These are in the order in which they would be sent.
    pub statements: Vec<Statement>,
    /// What schedules and expiry do in the week after that.
    pub timeline: Vec<timeline::Entry>,
    /// What the resources would have done to past queries, with `--replay`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<replay::Answer>,
}

#[derive(Serialize)]
pub struct ResourceChange {
    pub kind: Kind,
    /// It differs from the cluster's only for a tenant's resource.
    pub namespace: String,
    pub name: String,
    pub action: Operation,
    /// Why it would not be Ready.
    pub reason: Option<&'static str>,
    /// How the spec differs from the live one.
    pub spec: Vec<FieldChange>,
    pub engine: Vec<ObjectChange>,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    Create,
    Update,
    Delete,
    /// The resource stays as it is, and the engine is brought to match.
    Reconcile,
}

#[derive(Serialize)]
pub struct ObjectChange {
    pub object: String,
    pub action: Operation,
    pub fields: Vec<FieldChange>,
}

#[derive(Serialize)]
pub struct FieldChange {
    pub field: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(PartialEq, Serialize)]
pub struct Statement {
    pub sql: String,
    pub resource: String,
    /// How the statement disturbs queries, if it does.
    pub disruption: Option<&'static str>,
}

impl Report {
    pub fn errors(&self) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.is_error())
            .count()
    }

    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        self.clusters.iter().flat_map(|cluster| &cluster.statements)
    }
}

impl Statement {
    pub fn all(steps: &[Step], overlays: &[Overlay]) -> Vec<Self> {
        let mut statements = Vec::new();
        for step in steps {
            for statement in &step.statements {
                statements.push(Self {
                    sql: statement.text.clone(),
                    resource: overlays[step.owner].id.to_string(),
                    disruption: step.disruption,
                });
            }
        }
        statements
    }

    /// The line that warns of it, if it is disruptive.
    pub fn comment(&self) -> Option<String> {
        Some(format!("-- disruptive: {}", self.disruption?))
    }
}

impl ClusterPlan {
    /// The forecast must have been made for the resources of `overlays`, in the same order.
    pub fn new(id: &Id, overlays: &[Overlay], before: &Snapshot, forecast: &Forecast) -> Self {
        let mut changes_by_resource =
            vec![BTreeMap::<&ManagedItem, &Change>::new(); overlays.len()];
        for step in &forecast.steps {
            for part in step.parts() {
                changes_by_resource[part.owner].insert(&part.change.item, &part.change);
            }
        }

        let mut resources = Vec::new();
        let results = changes_by_resource.into_iter().zip(&forecast.outcomes);
        for (overlay, (changes, outcome)) in overlays.iter().zip(results) {
            let mut in_engine = Vec::new();
            for change in changes.into_values() {
                let change = net_change(change, before, &forecast.world);
                if !change.is_no_op() {
                    in_engine.push(ObjectChange::new(&change, &overlay.object().spec));
                }
            }
            resources.extend(ResourceChange::new(overlay, outcome, in_engine));
        }
        Self {
            namespace: id.namespace.to_string(),
            name: id.name.to_string(),
            engine: before.dialect.name(),
            resources,
            statements: Statement::all(&forecast.steps, overlays),
            timeline: Vec::new(),
            replay: None,
        }
    }
}

/// Compares an object before the first step and after the last, so that one that the plan creates
/// and drops again does not show.
fn net_change(change: &Change, before: &Snapshot, after: &Snapshot) -> Change {
    let mut from = before.items.get(&change.item).cloned();
    if from.is_none() && before.unknown(&change.item).is_some() {
        from = Some(Settings::default());
    }
    Change {
        from,
        to: after.items.get(&change.item).cloned(),
        ..change.clone()
    }
}

impl ResourceChange {
    /// Returns `None` if neither the resource nor anything of its own in the engine changes.
    fn new(overlay: &Overlay, outcome: &Outcome, in_engine: Vec<ObjectChange>) -> Option<Self> {
        let spec = match overlay.live {
            Some(live) => spec_changes(&live.spec, &overlay.object().spec),
            None => Vec::new(),
        };
        let action = match overlay.live {
            None => Operation::Create,
            Some(live) if overlay.is_pruned || live.metadata.deletion_timestamp.is_some() => {
                Operation::Delete
            }
            Some(_) if !spec.is_empty() => Operation::Update,
            Some(_) if !in_engine.is_empty() => Operation::Reconcile,
            Some(_) => return None,
        };
        Some(Self {
            kind: overlay.id.kind,
            namespace: overlay.id.namespace.to_string(),
            name: overlay.id.name.to_string(),
            action,
            reason: outcome.problem.as_ref().map(|it| it.reason.as_str()),
            spec,
            engine: in_engine,
        })
    }
}

impl ObjectChange {
    fn new(change: &Change, spec: &Value) -> Self {
        let Change { item, from, to, .. } = change;
        let action = match (from, to) {
            (None, _) if !item.is_value() => Operation::Create,
            (_, None) if !item.is_value() => Operation::Delete,
            _ => Operation::Update,
        };
        // A new object has every field, and those at their default are not worth showing.
        let is_in_spec =
            |field: &str| spec.get(field).is_some() || POLICY_SETTINGS.contains(&field);
        let shown = match action {
            Operation::Create => change.differences().filter(|field, _| is_in_spec(field)),
            Operation::Delete => Settings::default(),
            _ if to.is_none() => from.clone().unwrap_or_default(),
            _ => change.differences(),
        };
        let text =
            |settings: &Option<Settings>, field| Some(settings.as_ref()?.get(field)?.to_string());
        let fields = shown.iter().map(|(field, _)| FieldChange {
            field: field.into(),
            from: text(from, field),
            to: text(to, field),
        });
        Self {
            object: item.to_string(),
            action,
            fields: fields.collect(),
        }
    }
}

fn spec_changes(old: &Value, new: &Value) -> Vec<FieldChange> {
    let mut fields = BTreeSet::new();
    for spec in [old, new] {
        if let Some(spec) = spec.as_object() {
            fields.extend(spec.keys());
        }
    }
    let mut changes = Vec::new();
    for field in fields {
        if old.get(field) != new.get(field) {
            changes.push(FieldChange {
                field: field.clone(),
                from: old.get(field).map(without_quotes),
                to: new.get(field).map(without_quotes),
            });
        }
    }
    changes
}

fn without_quotes(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
