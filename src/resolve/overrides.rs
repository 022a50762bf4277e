//! Lays over a resource's spec what its expiry and the active schedules say.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::{
    api::{CPU_ALTERNATIVES, Override},
    model::{Desired, ENABLED, Fields, Id},
};

/// The fields of one resource that differ from its spec. Whoever sets a field first keeps it.
#[derive(Default)]
pub(super) struct Overrides<'a>(Vec<Entry<'a>>);

struct Entry<'a> {
    field: &'a str,
    value: Json,
    /// `None` stands for the resource's own expiry.
    schedule: Option<&'a Id>,
}

/// Whether a group can have only one of the two fields.
fn exclude_each_other(a: &str, b: &str) -> bool {
    a == b || (CPU_ALTERNATIVES.contains(&a) && CPU_ALTERNATIVES.contains(&b))
}

impl<'a> Overrides<'a> {
    /// What an expired policy or rule has, whatever the schedules say.
    pub fn expired() -> Self {
        Self(vec![Entry {
            field: ENABLED,
            value: json!(false),
            schedule: None,
        }])
    }

    pub fn add(&mut self, schedule: &'a Id, fields: &'a Fields) {
        for (field, value) in fields {
            if !self.0.iter().any(|it| exclude_each_other(it.field, field)) {
                self.0.push(Entry {
                    field,
                    value: value.clone(),
                    schedule: Some(schedule),
                });
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn disables(&self) -> bool {
        let mut entries = self.0.iter();
        entries.any(|entry| entry.field == ENABLED && entry.value == false)
    }

    pub fn apply_to(&self, desired: &mut Desired) {
        let fields = match desired {
            Desired::Group(group) => &mut group.fields,
            Desired::Rule(rule) => Arc::make_mut(&mut rule.fields),
            Desired::Policy(policy) => &mut policy.fields,
            Desired::Cluster(_)
            | Desired::Tenant(_)
            | Desired::Routing(_)
            | Desired::Schedule(_) => return,
        };
        for entry in &self.0 {
            fields.retain(|field, _| !exclude_each_other(field, entry.field));
            fields.insert(entry.field.into(), entry.value.clone());
        }
    }

    /// The form in which a status shows them.
    pub fn to_status(&self) -> Vec<Override> {
        let describe = |entry: &Entry| Override {
            field: entry.field.into(),
            value: match &entry.value {
                Json::String(text) => text.clone(),
                other => other.to_string(),
            },
            schedule: entry.schedule.map(|id| id.name.to_string()),
        };
        self.0.iter().map(describe).collect()
    }
}
