//! Reports references that lead out of a cluster's own resources, and fills them with placeholders.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use crate::{
    api::Kind,
    cli::{
        finding::Finding,
        terminal::count,
        validation::{Declared, Loaded, suggestion::closest},
    },
    model::{Desired, Group, Guest, Id, Identity, Name, Resource, Rule, Warning},
};

/// Comparing every missing name with every known one would take quadratic time.
const MAX_SUGGESTIONS: usize = 20;

/// Every resource in the files, whichever cluster it belongs to.
pub struct Index<'a> {
    valid: HashMap<&'a Id, &'a Declared>,
    invalid: HashSet<&'a Id>,
}

impl<'a> Index<'a> {
    pub fn new(loaded: &'a Loaded) -> Self {
        let valid = loaded.declared.iter();
        Self {
            valid: valid.map(|declared| (&declared.id, declared)).collect(),
            invalid: loaded.refused.iter().collect(),
        }
    }
}

/// Returns the placeholders. `resources` has one entry for each of `declared`, in the same order.
pub fn check(
    declared: &[&Declared],
    resources: &[Resource],
    index: &Index,
    findings: &mut Vec<Finding>,
) -> Vec<Resource> {
    let mut placeholders = Vec::new();
    let has_teams = declared.iter().any(|it| is_a_teams(it));
    let missing = missing_targets(declared, resources);
    for (number, (target, referrers)) in missing.into_iter().enumerate() {
        if let Some(foreign) = index.valid.get(&target) {
            let message = format!(
                "{target} belongs to EngineCluster {}; refer to a resource of the same cluster",
                foreign.raw.cluster()
            );
            for referrer in &referrers {
                findings.push(locate(Finding::error(&message), referrer, &target));
            }
        } else if !index.invalid.contains(&target)
            && !referrers
                .iter()
                .all(|it| is_the_owners(&target, it, has_teams))
        {
            let references = count(referrers.len(), "reference");
            let mut message =
                format!("{target} is not in the files, so it must exist already ({references})");
            if number < MAX_SUGGESTIONS
                && let Some(meant) = similar_name(&target, declared)
            {
                message += &format!("; did you mean {meant}?");
            }
            let warning = Finding::warning(message).with_code(Warning::NotInFiles);
            findings.push(locate(warning, referrers[0], &target));
        }
        placeholders.extend(placeholder(target, number, &declared[0].cluster_id()));
    }
    placeholders
}

fn is_a_teams(resource: &Declared) -> bool {
    resource.id.namespace != resource.cluster_id().namespace
}

/// A team's folder is not expected to have the cluster or the groups that its owner shares, although
/// its resources and its copy of the EngineTenant refer to them.
fn is_the_owners(target: &Id, referrer: &Declared, has_teams: bool) -> bool {
    let is_in_teams_folder =
        is_a_teams(referrer) || (has_teams && referrer.id.kind == Kind::EngineTenant);
    is_in_teams_folder && target.namespace == referrer.cluster_id().namespace
}

/// The limits of a group outside the files are unknown, so no `engageAt` counts as too high for it.
pub fn assume_gates_can_engage(resources: &mut [Resource], placeholders: &[Resource]) {
    let outside: HashSet<&Id> = placeholders.iter().map(|resource| &resource.id).collect();
    for resource in resources {
        if let Ok(Desired::Policy(policy)) = &mut resource.desired
            && let Some(gate) = &mut policy.overload
            && gate.watch.as_ref().is_some_and(|id| outside.contains(id))
        {
            gate.engage_at = 0.0;
        }
    }
}

/// What is not in the files cannot be switched here, and must not keep the rest of a schedule from
/// being checked.
pub fn drop_switches_of_outsiders(resources: &mut [Resource]) {
    if !resources.iter().any(Resource::is_schedule) {
        return;
    }
    let present: HashSet<Id> = resources.iter().map(|it| it.id.clone()).collect();
    for resource in resources {
        if let Ok(Desired::Schedule(schedule)) = &mut resource.desired {
            schedule.targets.retain(|target| {
                target.id.kind == Kind::WorkloadGroup || present.contains(&target.id)
            });
        }
    }
}

/// The resources that are referred to but are not among `declared`, each with those that refer to
/// it.
fn missing_targets<'a>(
    declared: &[&'a Declared],
    resources: &[Resource],
) -> BTreeMap<Id, Vec<&'a Declared>> {
    let present: HashSet<&Id> = declared.iter().map(|declared| &declared.id).collect();
    let mut missing = BTreeMap::<Id, Vec<&Declared>>::new();
    let cluster = declared[0].cluster_id();
    for (resource, referrer) in resources.iter().zip(declared) {
        let references = resource.desired.iter().flat_map(Desired::references);
        for target in references.chain([&cluster]) {
            if !present.contains(target) {
                missing.entry(target.clone()).or_default().push(referrer);
            }
        }
    }
    for referrers in missing.values_mut() {
        referrers.dedup_by_key(|referrer| &referrer.id);
    }
    missing
}

fn similar_name<'a>(target: &Id, declared: &[&'a Declared]) -> Option<&'a str> {
    let of_same_kind = declared.iter().filter(|other| other.id.kind == target.kind);
    closest(&target.name, of_same_kind.map(|other| &*other.id.name))
}

fn locate(finding: Finding, referrer: &Declared, target: &Id) -> Finding {
    match referring_field(&referrer.raw.spec, target) {
        Some(field) => referrer.locate_at(finding, &field),
        None => referrer.locate(finding),
    }
}

/// The field of a spec that refers to `target`, such as `groupRefs[1]`.
fn referring_field(spec: &Value, target: &Id) -> Option<String> {
    let word_in_field_name = match target.kind {
        Kind::EngineCluster => "cluster",
        Kind::SqlBlockRule => "rule",
        Kind::WorkloadPolicy => "policies",
        _ => "group",
    };
    // An entry of a schedule has the reference in one of its fields.
    let names_target = |entry: &Value| {
        let fields = entry.as_object().into_iter().flat_map(|it| it.values());
        fields.chain([entry]).any(|it| it["name"] == *target.name)
    };
    for (field, value) in spec.as_object()? {
        if !field.to_lowercase().contains(word_in_field_name) {
            continue;
        }
        if names_target(value) {
            return Some(field.clone());
        }
        if let Some(references) = value.as_array()
            && let Some(position) = references.iter().position(names_target)
        {
            return Some(format!("{field}[{position}]"));
        }
    }
    None
}

/// An empty group or rule, so that the resources that refer to it can be planned. It counts as the
/// youngest resource, so it never wins a conflict.
fn placeholder(id: Id, number: usize, cluster: &Id) -> Option<Resource> {
    let name: Name = match id.name.parse() {
        Ok(name) => name,
        Err(_) => format!("outside_{number}").parse().ok()?,
    };
    let (identity, desired) = match id.kind {
        Kind::WorkloadGroup => {
            let group = Group {
                name: name.clone(),
                compute_groups: Vec::new(),
                fields: Default::default(),
            };
            (Identity::Group(name), Desired::Group(group))
        }
        Kind::SqlBlockRule => {
            let rule = Rule::new(name.clone(), Default::default(), Default::default());
            (Identity::Rule(name), Desired::Rule(rule))
        }
        _ => return None,
    };
    let mut placeholder = Resource::declared(id, identity, desired);
    if placeholder.id.namespace != cluster.namespace {
        placeholder.guest = Some(Box::new(Guest::new(
            cluster.clone(),
            placeholder.id.kind,
            "",
        )));
    }
    Some(placeholder)
}
