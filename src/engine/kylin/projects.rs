//! A group is an existing project, of which Sluice sets one override: how many queries may run on
//! each node.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::{Kylin, NAME, api::data, unsupported};
use crate::{
    api::Reason,
    engine::property::{Properties, Property, property},
    model::{
        Call, Fields, Group, ManagedItem, Name, Problem, Settings, Unit, Want, Wants, Word, list,
    },
};

pub(super) const LIST: &str = "/projects?page_size=100000";
/// While this is unset, the project has the limit of `kylin.properties`.
const LIMIT: Property = property(
    "maxConcurrency",
    "kylin.query.project-concurrent-running-threshold",
    Unit::Count,
    "",
);

#[derive(Clone, Debug)]
pub(super) struct Project {
    pub name: Word,
    pub uuid: String,
    pub settings: Settings,
}

impl Project {
    /// `None` if no resource could name it.
    pub fn item(&self) -> Option<ManagedItem> {
        Some(ManagedItem::Group {
            name: self.name.parse().ok()?,
            compute_group: None,
        })
    }
}

pub(super) fn properties() -> Properties {
    Properties::new(vec![LIMIT])
}

/// A project's own limit on each node. Kylin takes 0 to mean no limit.
pub(super) fn slots(project: &Settings) -> Option<i64> {
    project.number(LIMIT.field).filter(|slots| *slots > 0)
}

/// The projects in a reply from [`LIST`], oldest first.
pub(super) fn read(reply: &[u8]) -> Result<Vec<Project>, Problem> {
    #[derive(Deserialize)]
    struct Page {
        value: Vec<Listed>,
    }
    #[derive(Deserialize)]
    struct Listed {
        name: String,
        uuid: String,
        create_time_utc: i64,
        override_kylin_properties: Option<BTreeMap<String, Option<String>>>,
    }
    let mut listed = data::<Page>(LIST, reply)?.value;
    listed.sort_by_cached_key(|project| (project.create_time_utc, project.uuid.clone()));
    let mut projects = Vec::new();
    for project in listed {
        // The name goes into paths. Kylin itself allows only plain names.
        let is_plain = project
            .name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_');
        let mut overrides = project.override_kylin_properties.unwrap_or_default();
        let limit = overrides.remove(LIMIT.key).flatten().unwrap_or_default();
        if is_plain && let Ok(name) = project.name.parse() {
            projects.push(Project {
                name,
                uuid: project.uuid,
                settings: properties().read(|_| Some(&limit)),
            });
        }
    }
    Ok(projects)
}

pub(super) fn restored(found: Option<&Fields>) -> Settings {
    properties().defaults().overlaid(
        &found
            .map(|found| properties().remembered(found))
            .unwrap_or_default(),
    )
}

pub(super) fn render(project: &Name, to: &Settings) -> Call {
    match to.number(LIMIT.field) {
        Some(limit) => Call {
            method: "PUT",
            path: format!("/projects/{project}/config"),
            body: json!({LIMIT.key: limit.to_string()}).to_string(),
        },
        None => Call {
            method: "POST",
            path: "/projects/config/deletion".into(),
            body: json!({"project": **project, "config_name": LIMIT.key}).to_string(),
        },
    }
}

impl Kylin {
    pub(super) fn group_wants(&self, group: &Group) -> Result<Wants, Problem> {
        let no_queue = "a query that finds no slot is rejected at once, so remove it";
        let declared = properties().declared_or(
            &group.fields,
            NAME,
            &[("maxQueueSize", no_queue), ("queueTimeout", no_queue)],
        )?;
        if !group.compute_groups.is_empty() {
            return Err(unsupported("spec.computeGroups", "remove it").at("computeGroups"));
        }
        if declared.number(LIMIT.field) == Some(0) {
            return Err(unsupported(
                "spec.maxConcurrency 0, which it takes for no limit",
                "use 1 or more",
            )
            .at("maxConcurrency"));
        }
        if let Some(projects) = self
            .projects
            .as_ref()
            .filter(|projects| !projects.contains(&*group.name))
        {
            return Err(Reason::DependencyNotReady.because(format!(
                "project {} does not exist; create it in Kylin, or have spec.name name one of: {}",
                group.name,
                list(projects)
            )).at("name"));
        }
        let item = ManagedItem::Group {
            name: group.name.clone(),
            compute_group: None,
        };
        let want = Want {
            defaults: properties().defaults(),
            ..Want::new(item, Some(declared))
        };
        Ok(Wants {
            items: vec![want],
            ..Wants::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, reshaped};

    #[test]
    fn fuzz_lists_of_projects() {
        let project = serde_json::json!({"name": "p", "uuid": "1", "create_time_utc": 1, "override_kylin_properties": {LIMIT.key: "3"}});
        check(
            reshaped(vec![
                serde_json::json!({"data": {"value": [project, project]}}),
            ]),
            |reply| {
                for project in read(reply.to_string().as_bytes()).into_iter().flatten() {
                    assert!(
                        project
                            .name
                            .chars()
                            .all(|c| c.is_ascii_alphanumeric() || c == '_')
                    );
                }
            },
        );
    }
}
