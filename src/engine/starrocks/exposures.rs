//! What escapes protection in a live StarRocks, whatever resources there are.

use super::{
    StarRocks,
    group_properties::{CONCURRENCY, EXCLUSIVE, EXCLUSIVE_PERCENT, MEMORY},
    groups::DEFAULT,
    settings::is_queue_on,
    variables::{ENTERS_QUEUE, GROUP_ID},
};
use crate::model::{Exposure, Settings, Snapshot, Value, Warning};

/// A weight is no limit, and `maxCpuCores` only makes new queries wait.
pub(super) fn is_limited(group: &Settings) -> bool {
    let is_set = |field| group.number(field) > Some(0);
    let limits_memory = is_set(MEMORY) && group.number(MEMORY) < Some(100 * Value::PERCENT);
    limits_memory || is_set(CONCURRENCY) || is_set(EXCLUSIVE) || is_set(EXCLUSIVE_PERCENT)
}

impl StarRocks {
    pub(super) fn all_exposures(&self, snapshot: &Snapshot) -> Vec<Exposure> {
        let mut exposures = Vec::new();
        if let Some((group, source)) = self.session().pinned_group() {
            let message = format!(
                "it sends every query to group {group}, before any classifier; {}",
                source.remedy()
            );
            let subject = format!("variable {}", GROUP_ID.key);
            exposures.push(Warning::GlobalOverride.about(subject, message));
        }
        if let Some(source) = self.session().leaves_queue()
            && is_queue_on(&self.config.settings)
        {
            let message = format!("no query enters the queue; {}", source.remedy());
            let subject = format!("variable {}", ENTERS_QUEUE.key);
            exposures.push(Warning::GlobalOverride.about(subject, message));
        }
        if !self.group_named(DEFAULT, snapshot).is_some_and(is_limited) {
            let message = "it has no limit, and takes the queries of new accounts and all others \
                that match no classifier; declare it with maxConcurrency";
            exposures.push(Warning::UnlimitedGroup.about(format!("group {DEFAULT}"), message));
        }
        for view in snapshot.usage.iter().flat_map(|it| &it.jobs).flatten() {
            if let Some(group) = &view.group
                && !self.group_ids.contains_key(group)
            {
                let message = format!(
                    "it names group {group}, which does not exist; set its property resource_group \
                     with ALTER MATERIALIZED VIEW"
                );
                exposures.push(Warning::UnusableGroup.about(&view.description, message));
            }
        }
        exposures
    }
}
