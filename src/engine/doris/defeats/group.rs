//! What a group's limits lose to the engine's switches, or to each other.

use super::Defeats;
use crate::{
    api::Reason,
    engine::doris::{
        Doris,
        group_properties::{MEMORY_LIMIT, NORMAL, OVERCOMMIT, TAG},
        groups::slots,
        release::Quirk::{ComputeGroups, PublishesAllTags},
        variables::SLOT_COUNT,
    },
    model::{Group, ManagedItem, Settings, Snapshot},
};

impl Doris {
    pub(super) fn defeats_of_group(&self, group: &Group, snapshot: &Snapshot) -> Defeats {
        let declared = self.group_properties.remembered(&group.fields);
        let whole = self
            .switched_off(&declared)
            .or_else(|| self.ignored_by_cpu_mode(&declared));
        let mut defeats = Defeats::from(whole);
        // The built-in group keeps what its spec leaves out, so its spec alone does not tell.
        if *group.name != *NORMAL {
            let idle = idle_fields(&declared.unlike(&self.group_properties.defaults()));
            defeats.partial.extend(idle.into_iter().map(|(_, why)| why));
        }

        let slot_count = self.config.variables.number(SLOT_COUNT).unwrap_or(1);
        match slots(&declared) {
            Some(slots @ 1..) if slots < slot_count => {
                let message = format!(
                    "the global variable {SLOT_COUNT} is {slot_count}, which is more than spec.maxConcurrency, so \
                     every query of the group fails; lower the one, or raise the other"
                );
                let problem = Reason::Overridden.because(message).at("maxConcurrency");
                defeats.whole.get_or_insert(problem);
            }
            Some(slots @ 1..) if slot_count > 1 => defeats.partial.push(format!(
                "the global variable {SLOT_COUNT} is {slot_count}, so only {} queries run at once",
                slots / slot_count
            )),
            _ => {}
        }

        for copy in self.copies(group) {
            if let ManagedItem::Group { compute_group, .. } = &copy
                && self.release.has(ComputeGroups)
                && !self.has_backend(compute_group.as_ref(), snapshot)
            {
                let place = self.name_of_place(compute_group.as_ref());
                let note = format!("compute group {place} has no backend, so no query runs there");
                defeats.partial.push(note);
            }
        }
        defeats.partial.extend(self.idle_tag(&declared));
        defeats
    }

    fn idle_tag(&self, declared: &Settings) -> Option<String> {
        let tag = declared.text(TAG).filter(|tag| !tag.is_empty())?;
        if self.release.has(PublishesAllTags) {
            return Some("this release sends the group to every backend, whatever its tag".into());
        }
        let carried = self.config.backend_tags.as_ref()?;
        if tag.split(',').any(|one| carried.contains(one)) {
            return None;
        }
        Some(format!(
            "no backend has the tag {tag}, so none limits the group's CPU, memory or reads; give some \
             backends that tag.workload_group"
        ))
    }
}

/// The fields that do nothing without another one, each with the reason. `set` has the settings of
/// a group that differ from the defaults.
pub fn idle_fields(set: &Settings) -> Vec<(&'static str, String)> {
    let is_set = |field| set.get(field).is_some();
    let mut idle = Vec::new();
    let mut needs = |field, lack: &str, other: &str| {
        idle.push((field, format!("{field} does nothing {lack}; set {other}")));
    };
    if slots(set).is_none() {
        for field in ["maxQueueSize", "queueTimeout"] {
            if is_set(field) {
                needs(field, "while slots are unlimited", "maxConcurrency");
            }
        }
        if set.text("slotMemoryPolicy") == Some("fixed") {
            let lack = "useful while slots are unlimited";
            needs("slotMemoryPolicy", lack, "maxConcurrency");
        }
    } else if is_set("queueTimeout") && !is_set("maxQueueSize") {
        needs("queueTimeout", "without a queue", "maxQueueSize");
    }
    if is_set(OVERCOMMIT) && !is_set(MEMORY_LIMIT) {
        needs(OVERCOMMIT, "while memory is unlimited", MEMORY_LIMIT);
    }
    idle
}
