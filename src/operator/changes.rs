//! Describes an applied change of a group, policy, rule or schedule, for its Event.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use crate::api::{ACTIVE, FieldManager, Kind, RawResource, Status};

/// A longer value is cut, so that one regex does not crowd the rest out of the Event.
const LONGEST_VALUE: usize = 200;

/// The values of a spec by their paths, such as `groups[0].set.maxConcurrency`.
type Values = BTreeMap<String, String>;

/// A resource's spec, who wrote it, and the spec that it replaces in the engine.
#[derive(Clone, Debug)]
pub struct SpecHistory {
    generation: i64,
    spec: Arc<Value>,
    managers: Vec<FieldManager>,
    /// The last spec that was Ready, if this process has seen it.
    applied: Option<Arc<Value>>,
}

impl SpecHistory {
    /// `None` for a kind whose changes get no Event. Routings come in thousands, and an Event for
    /// each would add half as many writes again.
    pub fn of(raw: &RawResource) -> Option<Self> {
        if !raw.kind.has_engine_name() && raw.kind != Kind::WorkloadSchedule {
            return None;
        }
        let generation = raw.metadata.generation.unwrap_or_default();
        let spec = Arc::new(raw.spec.clone());
        let is_applied = raw.status.status.last_applied() == Some(generation);
        Some(Self {
            generation,
            applied: is_applied.then(|| spec.clone()),
            spec,
            managers: raw.field_managers(),
        })
    }

    /// Learns the applied spec from an earlier version. `status` is that of this version.
    pub fn carry_over(&mut self, earlier: &Self, status: &Status) {
        if self.applied.is_some() {
            return;
        }
        if status.last_applied() == Some(earlier.generation) {
            self.applied = Some(earlier.spec.clone());
        } else {
            self.applied.clone_from(&earlier.applied);
        }
    }

    /// What has changed in the engine between two statuses, and who asked for it. `None` if nothing
    /// has.
    pub fn describe(&self, old: &Status, new: &Status) -> Option<String> {
        let mut parts = Vec::new();
        if new.is_ready() && old.last_applied() != Some(self.generation) {
            parts.extend(self.describe_edit(old.last_applied().is_none()));
        }
        parts.extend(self.describe_overrides(old, new));
        if let Some(active) = new.condition(ACTIVE)
            && let Some(before) = old.condition(ACTIVE)
            && active.status != before.status
        {
            let (from, to) = (&before.status, &active.status);
            parts.push(format!("Active: {from} -> {to} ({})", active.reason));
        }
        if parts.is_empty() {
            return None;
        }
        Some(parts.join(". "))
    }

    fn describe_edit(&self, is_new: bool) -> Vec<String> {
        let mut after = flatten(&self.spec);
        after.retain(|path, _| !path.starts_with("clusterRef"));
        let before = match &self.applied {
            Some(applied) if !is_new => flatten(applied),
            _ => {
                let manager = self.manager_of("clusterRef");
                let values = after.iter().map(|(path, value)| format!("{path}: {value}"));
                let values = values.collect::<Vec<_>>().join(", ");
                if is_new {
                    return vec![format!("Field manager {manager} created it with {values}")];
                }
                let manager = self.manager_of("");
                return vec![format!(
                    "Field manager {manager} edited it while Sluice was not running, so the old \
                     values are unknown. It now has {values}"
                )];
            }
        };

        let mut by_manager = BTreeMap::<&str, Vec<String>>::new();
        let paths: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
        for path in paths {
            let (from, to) = (before.get(path), after.get(path));
            if from != to && !path.starts_with("clusterRef") {
                let changes = by_manager.entry(self.manager_of(path)).or_default();
                changes.push(change(path, from, to));
            }
        }
        let describe = |(manager, changes): (&str, Vec<String>)| {
            format!("Field manager {manager} changed {}", changes.join(", "))
        };
        by_manager.into_iter().map(describe).collect()
    }

    /// Nobody is on record for a field that was removed, so that goes to the latest writer.
    fn manager_of(&self, path: &str) -> &str {
        let field = path.split(['.', '[']).next().unwrap_or_default();
        let mut managers = self.managers.iter();
        let owner = managers.find(|manager| manager.fields.iter().any(|it| it == field));
        let manager = owner.or(self.managers.first());
        manager.map_or("unknown", |manager| &manager.name)
    }

    fn describe_overrides(&self, old: &Status, new: &Status) -> Vec<String> {
        let declared = flatten(&self.spec);
        let overrides = old.overrides.iter().chain(&new.overrides);
        let fields: BTreeSet<&String> = overrides.map(|it| &it.field).collect();
        let mut by_cause = BTreeMap::<String, Vec<String>>::new();
        for field in fields {
            let [before, after] =
                [old, new].map(|status| status.overrides.iter().find(|it| it.field == *field));
            let [from, to] =
                [before, after].map(|it| it.map(|it| &it.value).or(declared.get(field)));
            if from == to {
                continue;
            }
            let cause = match after.or(before).and_then(|it| it.schedule.as_ref()) {
                Some(name) if after.is_some() => format!("WorkloadSchedule {name}"),
                Some(name) => format!("The end of WorkloadSchedule {name}"),
                None => {
                    let manager = self.manager_of("expiresAt");
                    format!("The expiresAt of field manager {manager}")
                }
            };
            let changes = by_cause.entry(cause).or_default();
            changes.push(change(field, from, to));
        }
        let describe = |(cause, changes): (String, Vec<String>)| {
            format!("{cause} changed {}", changes.join(", "))
        };
        by_cause.into_iter().map(describe).collect()
    }
}

fn change(path: &str, from: Option<&String>, to: Option<&String>) -> String {
    let [from, to] = [from, to].map(|value| value.map_or("unset", String::as_str));
    format!("{path}: {from} -> {to}")
}

fn flatten(spec: &Value) -> Values {
    let mut values = Values::new();
    for (field, value) in spec.as_object().into_iter().flatten() {
        add_leaves(field.clone(), value, &mut values);
    }
    values
}

/// A list of plain values counts as one value.
fn add_leaves(path: String, value: &Value, values: &mut Values) {
    let text = match value {
        Value::Object(fields) => {
            for (field, value) in fields {
                add_leaves(format!("{path}.{field}"), value, values);
            }
            return;
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            for (index, item) in items.iter().enumerate() {
                add_leaves(format!("{path}[{index}]"), item, values);
            }
            return;
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    values.insert(path, shorten(text));
}

/// Ends a cut value with its length, which tells most edits of the rest apart.
fn shorten(text: String) -> String {
    let length = text.chars().count();
    if length <= LONGEST_VALUE {
        return text;
    }
    format!("{text:.LONGEST_VALUE$}... ({length} characters)")
}
