//! Edits the existing resources as a recommendation says, and adds the new ones. Tenants keep their
//! own manifests, so theirs are left out.

use std::collections::BTreeSet;

use anyhow::Result;
use md5::{Digest, Md5};
use serde_json::{Map, Value, json};

use super::evidence::Evidence;
use crate::{
    api::{self, Action, Kind, Metric, Operator, RawResource},
    cli::{
        history::scenario::Objects,
        import::{document, names::slug},
        validation::as_created,
    },
    history::recommend::{Goals, GroupAdvice, Night, Recommendation},
    model::{Fields, Id, Snapshot, User},
};

/// Kubernetes and Sluice write these, and they do not belong in Git.
const RECORDS: [&str; 2] = [
    api::CLAIM,
    "kubectl.kubernetes.io/last-applied-configuration",
];

pub struct Documents<'a> {
    objects: &'a Objects,
    all: Vec<Document>,
    taken: BTreeSet<Id>,
}

pub struct Document {
    pub id: Id,
    metadata: Map<String, Value>,
    pub spec: Value,
    /// The spec that it had, if it is not new.
    pub before: Option<Value>,
    pub subject: Option<Subject>,
}

/// The part of a recommendation that a document stands for.
pub enum Subject {
    Cluster,
    /// The position of a group.
    Group(usize),
    Routing(User),
    /// The positions of a group and of one of its thresholds.
    Policy(usize, usize),
    Schedule,
}

impl<'a> Documents<'a> {
    pub fn new(objects: &'a Objects) -> Self {
        let live = objects
            .all
            .iter()
            .filter(|raw| raw.metadata.deletion_timestamp.is_none() && !objects.is_guest(raw));
        Self {
            objects,
            all: live.map(Document::existing).collect(),
            taken: objects.all.iter().map(Id::of).collect(),
        }
    }

    pub fn follow(&mut self, advice: &Recommendation, goals: &Goals, engine: &Snapshot) {
        self.switch_queue_on(&advice.queue_settings);
        let mut references = Vec::new();
        for (position, group) in advice.groups.iter().enumerate() {
            references.push(self.group(position, group));
        }
        for (position, group) in advice.groups.iter().enumerate() {
            self.add_policies(position, group, &references[position]);
        }
        if let Some(night) = advice.night {
            self.add_schedule(night, goals, &advice.groups, &references);
        } else {
            self.edit_schedules(&advice.groups, &references);
        }
        for (user, group) in &advice.moves {
            self.route(user, &references[*group], engine);
        }
    }

    /// The documents, and the tenants' resources as they were.
    pub fn objects(&self) -> Result<Vec<RawResource>> {
        let mut objects = Vec::new();
        for it in &self.all {
            let object = json!({"kind": it.id.kind, "metadata": it.metadata, "spec": it.spec});
            objects.push(as_created(object, &it.id)?);
        }
        let given = self.objects.all.iter();
        objects.extend(given.filter(|raw| self.objects.is_guest(raw)).cloned());
        Ok(objects)
    }

    pub fn yaml(&self, evidence: &Evidence) -> Result<String> {
        let mut text = comments(evidence.preface());
        for document in &self.all {
            let mut metadata = document.metadata.clone();
            if self.objects.names_namespace {
                metadata.insert("namespace".into(), json!(document.id.namespace));
            }
            let spec = document.spec.as_object().cloned().unwrap_or_default();
            text += "---\n";
            text += &comments(evidence.about(document));
            text += &document::yaml(document.id.kind, metadata.into(), spec)?;
        }
        Ok(text)
    }

    /// The name is made from `label`, and is the same in the next run.
    fn add(&mut self, kind: Kind, label: &str, mut spec: Value, subject: Subject) -> &mut Document {
        let cluster = &self.objects.cluster;
        let stem = slug(&Id::label(kind, label));
        let mut id = cluster.sibling(kind, &stem);
        if !label.is_ascii() || self.taken.contains(&id) {
            let hashed =
                (0..).map(|salt| format!("{stem}-{:.6x}", Md5::digest(format!("{salt}{label}"))));
            let mut ids = hashed.map(|name| cluster.sibling(kind, &name));
            id = ids
                .find(|id| !self.taken.contains(id))
                .expect("the names do not end");
        }
        self.taken.insert(id.clone());
        spec["clusterRef"] = json!({"name": cluster.name});
        self.all.push_mut(Document {
            metadata: Map::from_iter([("name".into(), json!(id.name))]),
            id,
            spec,
            before: None,
            subject: Some(subject),
        })
    }

    fn find(&mut self, id: &Id) -> Option<&mut Document> {
        self.all.iter_mut().find(|document| document.id == *id)
    }

    /// A value that the EngineCluster has chosen stays, unless it switches the queue off.
    fn switch_queue_on(&mut self, settings: &Fields) {
        let Some(cluster) = self.find(&self.objects.cluster) else {
            return;
        };
        for (field, value) in settings {
            if cluster.spec.get(field).is_none_or(|chosen| chosen == false) {
                cluster.spec[field] = value.clone();
                cluster.subject = Some(Subject::Cluster);
            }
        }
    }

    /// Returns a reference to the group.
    fn group(&mut self, position: usize, GroupAdvice { group, fields, .. }: &GroupAdvice) -> Value {
        let document = match &group.resource {
            Some(id) => self.find(id).expect("it is among the objects"),
            None if fields.is_empty() => return Value::Null,
            None => self.add(
                Kind::WorkloadGroup,
                &group.name,
                json!({}),
                Subject::Group(position),
            ),
        };
        if document.before.is_none() && *document.id.name != group.name {
            document.spec["name"] = json!(group.name);
        }
        set(&mut document.spec, fields);
        document.subject = Some(Subject::Group(position));
        json!({"name": document.id.name})
    }

    fn add_policies(&mut self, position: usize, group: &GroupAdvice, reference: &Value) {
        for (index, threshold) in group.thresholds.iter().enumerate() {
            let (metric, value) = (
                threshold.metric,
                threshold.metric.unit().to_json(&threshold.value),
            );
            let spec = json!({
                "groupRef": reference,
                "conditions": [{"metric": metric, "operator": Operator::Above, "value": value}],
                "action": Action::CancelQuery,
                "enabled": threshold.is_reliable,
            });
            let noun = match metric {
                Metric::QueryTime => "time",
                Metric::CpuTime => "cpu",
                _ => "memory",
            };
            // A policy's name must begin with a letter, as that of a group in the engine does.
            let label = format!("{:.40}-{noun}", group.group.name);
            self.add(
                Kind::WorkloadPolicy,
                &label,
                spec,
                Subject::Policy(position, index),
            );
        }
    }

    fn add_schedule(
        &mut self,
        night: Night,
        goals: &Goals,
        groups: &[GroupAdvice],
        references: &[Value],
    ) {
        let mut entries = Vec::new();
        for (group, reference) in groups.iter().zip(references) {
            let fields = group.scheduled.get(Night::NAME);
            entries.extend(fields.map(|fields| json!({"groupRef": reference, "set": fields})));
        }
        let [from, to] = [night.from, night.to()].map(|hour| format!("{hour:02}:00"));
        let spec = json!({
            "timeZone": goals.zone.iana_name(),
            "windows": [{"from": from, "to": to}],
            "groups": entries,
        });
        self.add(Kind::WorkloadSchedule, Night::NAME, spec, Subject::Schedule);
    }

    fn edit_schedules(&mut self, groups: &[GroupAdvice], references: &[Value]) {
        for (group, reference) in groups.iter().zip(references) {
            for (name, fields) in &group.scheduled {
                let id = self.objects.cluster.sibling(Kind::WorkloadSchedule, name);
                let Some(schedule) = self.find(&id) else {
                    continue;
                };
                schedule.subject = Some(Subject::Schedule);
                for entry in schedule.spec["groups"].as_array_mut().into_iter().flatten() {
                    if entry["groupRef"]["name"] == reference["name"] {
                        set(&mut entry["set"], fields);
                    }
                }
            }
        }
    }

    fn route(&mut self, user: &User, group: &Value, engine: &Snapshot) {
        let existing = self
            .all
            .iter_mut()
            .take_while(|document| document.before.is_some());
        let routings = existing
            .filter(|it| it.id.kind == Kind::AccountRouting && it.spec["expiresAt"].is_null());
        // A user's own routing beats those of roles only if its priority is as high.
        let (mut priority, mut own) = (0, Vec::new());
        for routing in routings {
            if routing.spec["user"] == **user && routing.spec["classifiers"].is_null() {
                own.push(routing);
            } else if routing.spec["user"].is_null() && !routing.spec["defaultGroupRef"].is_null() {
                priority = priority.max(routing.spec["priority"].as_i64().unwrap_or(0));
            }
        }
        let send = |routing: &mut Document| {
            routing.spec["defaultGroupRef"] = group.clone();
            if routing.spec["priority"].as_i64().unwrap_or(0) < priority {
                routing.spec["priority"] = json!(priority);
            }
            routing.subject = Some(Subject::Routing(user.clone()));
        };
        if !own.is_empty() {
            return own.into_iter().for_each(send);
        }
        let mut spec = json!({"user": **user});
        let hosts: Vec<_> = engine
            .directory
            .logins_of(user)
            .map(|login| login.host)
            .collect();
        if let Some(host) = hosts
            .first()
            .filter(|_| hosts.iter().all(|host| &**host != "%"))
        {
            spec["host"] = json!(**host);
        }
        send(self.add(
            Kind::AccountRouting,
            user,
            spec,
            Subject::Routing(user.clone()),
        ));
    }
}

impl Document {
    fn existing(raw: &RawResource) -> Self {
        let mut annotations = raw.metadata.annotations.clone().unwrap_or_default();
        annotations.retain(|key, _| !RECORDS.contains(&&**key));
        let mut metadata = Map::from_iter([("name".into(), json!(raw.metadata.name))]);
        for (key, pairs) in [
            ("labels", raw.metadata.labels.clone().unwrap_or_default()),
            ("annotations", annotations),
        ] {
            if !pairs.is_empty() {
                metadata.insert(key.into(), json!(pairs));
            }
        }
        Self {
            id: Id::of(raw),
            metadata,
            spec: raw.spec.clone(),
            before: Some(raw.spec.clone()),
            subject: None,
        }
    }
}

fn set(object: &mut Value, fields: &Fields) {
    for (field, value) in fields {
        object[field] = value.clone();
    }
}

/// Names and statements come from the history. So whatever some reader of YAML would take for a
/// line break, or would refuse, is spelt out.
fn comments(lines: Vec<String>) -> String {
    let mut text = String::new();
    for line in lines {
        text += "# ";
        for character in line.chars() {
            if character.is_control()
                || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(character)
            {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        text.push('\n');
    }
    text
}
