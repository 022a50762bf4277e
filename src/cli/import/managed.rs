//! The resources that already manage a part of the engine. Their specs say more than the engine
//! shows, such as that a role's future members get a default group, or that a limit is a
//! schedule's. So `import` prints them as they are, and adds only what nobody manages yet.

use std::collections::BTreeMap;

use serde_json::Value;

use super::document::Fields;
use crate::{
    api::{Kind, RawResource},
    model::{Id, ManagedItem, Resource, Snapshot},
};

pub struct Managed<'a> {
    resources: BTreeMap<Id, (Resource, &'a RawResource)>,
    /// What tenants have made is theirs, and is not printed at all.
    of_tenants: Vec<ManagedItem>,
}

impl<'a> Managed<'a> {
    /// Picks those of a cluster's resources that have been applied to this engine.
    pub fn among(
        resources: impl IntoIterator<Item = (Resource, &'a RawResource)>,
        snapshot: &Snapshot,
    ) -> Self {
        let mut managed = BTreeMap::new();
        let mut of_tenants = Vec::new();
        for (resource, raw) in resources {
            let claim = resource.claims.on(&snapshot.engine);
            if resource.is_guest() {
                of_tenants.extend(claim.into_iter().flat_map(|claim| claim.items()));
                continue;
            }
            let was_applied = resource.applied_generation.is_some()
                || claim.is_some_and(|claim| !claim.is_empty());
            if was_applied
                && !matches!(resource.id.kind, Kind::EngineCluster | Kind::EngineTenant)
                && resource.deleted.is_none()
                && resource.desired.is_ok()
            {
                managed.insert(resource.id.clone(), (resource, raw));
            }
        }
        Self {
            resources: managed,
            of_tenants,
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.resources.keys()
    }

    /// Each resource, with each other one that its spec refers to.
    pub fn references(&self) -> Vec<(&Id, &Id)> {
        let mut references = Vec::new();
        for (id, (resource, _)) in &self.resources {
            if let Ok(desired) = &resource.desired {
                references.extend(desired.references().into_iter().map(|it| (id, it)));
            }
        }
        references
    }

    pub fn remove(&mut self, id: &Id) {
        self.resources.remove(id);
    }

    /// The engine without what these resources stand for. Groups, rules and policies stay, because
    /// what is left may refer to them, but a gate's rule is nobody else's.
    pub fn rest_of(&self, snapshot: &Snapshot) -> Snapshot {
        let mut rest = snapshot.clone();
        for item in &self.of_tenants {
            rest.put(item, None);
        }
        let mut grants = Vec::new();
        for (resource, _) in self.resources.values() {
            let claim = resource.claims.on(&snapshot.engine);
            for item in claim.into_iter().flat_map(|claim| claim.items()) {
                if let ManagedItem::Grant { grantee, group } = item {
                    grants.push((grantee, group));
                } else if item.object().is_none() || resource.has_gate() {
                    rest.put(&item, None);
                }
            }
        }
        // A default group that was set by hand can be imported only with its grant.
        for (grantee, group) in grants {
            if rest.defaults_resting_on(&grantee, &group).is_empty() {
                rest.put(&ManagedItem::Grant { grantee, group }, None);
            }
        }
        rest
    }

    /// Lays the spec of a managing resource, if `id` is one, over the fields that were exported.
    pub fn lay_over(&self, id: &Id, fields: &mut Fields) {
        let Some((resource, raw)) = self.resources.get(id) else {
            return;
        };
        for overridden in &resource.overrides {
            fields.remove(&overridden.field);
        }
        for (name, own) in raw.spec.as_object().into_iter().flatten() {
            let exported = fields.remove(name);
            let value = match (name.as_str(), exported) {
                ("groupRefs" | "blockRuleRefs", Some(exported)) => union(own, &exported),
                _ => own.clone(),
            };
            fields.insert(name.clone(), value);
        }
    }
}

fn union(first: &Value, second: &Value) -> Value {
    let mut items = first.as_array().cloned().unwrap_or_default();
    for item in second.as_array().into_iter().flatten() {
        if !items.contains(item) {
            items.push(item.clone());
        }
    }
    items.into()
}
