//! What an EngineCluster wants of the shared query queue, and what the queue's settings mean for a
//! group.

use super::{
    StarRocks,
    group_properties::CONCURRENCY,
    settings::{
        BLACKLIST, BY_GROUP, CAPACITY, CPU, MEMORY, QUEUES, SELECTS, SLOTS, is_queue_on,
        properties, queues_by_group,
    },
};
use crate::{
    api::Reason,
    engine::property::unless_default,
    model::{Dialect, Fields, ManagedItem, Problem, Settings, Value, Want, Wants},
};

impl StarRocks {
    pub(super) fn cluster_wants(&self, fields: &Fields) -> Result<Wants, Problem> {
        let mut known = properties();
        known
            .0
            .retain(|property| self.config.settings.get(property.field).is_some());
        let mut declared = known.declared(fields, self.name())?;
        // A full queue rejects the queries of idle groups too, so the queue is unlimited unless the
        // spec limits it. Connections are limited, so it cannot grow without end.
        let switches_queue_on = is_queue_on(&declared) || declared.is(BY_GROUP);
        if switches_queue_on && declared.get(CAPACITY).is_none() {
            declared = declared.with(CAPACITY, Value::Count(0));
        }
        let sets_capacity = unless_default(&known, CAPACITY, &declared).is_some();

        let mut wants = Wants::default();
        for (field, _) in declared.split() {
            let is_queue_switch = QUEUES.contains(&&*field) || field == BY_GROUP;
            let content = unless_default(&known, &field, &declared);
            let mut want = Want::new(ManagedItem::Setting(field), content);
            if is_queue_switch && sets_capacity {
                want.needs.push(ManagedItem::Setting(CAPACITY.into()));
            }
            wants.items.push(want);
        }
        wants.caveat = self.idle_setting(&declared);
        if declared.is(BLACKLIST.field) {
            wants.notes.extend(self.config.blacklist.doubt());
        }
        Ok(wants)
    }

    /// Reports a declared setting that does nothing because no queue is on.
    fn idle_setting(&self, declared: &Settings) -> Option<Problem> {
        if is_queue_on(&self.config.settings.clone().overlaid(declared)) {
            return None;
        }
        let is_set = |field: &&str| {
            declared.is(field) || declared.number(field).is_some_and(|limit| limit > 0)
        };
        let field = [BY_GROUP, SLOTS, MEMORY.field, CPU]
            .into_iter()
            .find(is_set)?;
        Some(Reason::SwitchedOff.because(format!(
            "spec.{field} does nothing while no kind of query is queued; set {SELECTS}: true"
        )).at(field))
    }

    /// Judges a group's settings by those of the queue. It returns why they have no effect, and
    /// notes for the status.
    pub(super) fn queueing(&self, group: &Settings) -> (Option<Problem>, Vec<String>) {
        let queues = queues_by_group(&self.config.settings);
        let is_limited = group.get(CONCURRENCY).is_some();
        let mut notes = Vec::new();
        if is_limited && !queues {
            notes.push(format!(
                "queries beyond {CONCURRENCY} are rejected; to let them wait, set {SELECTS} and {BY_GROUP} in the EngineCluster"
            ));
        } else if is_limited && let Some(places @ 1..) = self.config.settings.number(CAPACITY) {
            notes.push(format!(
                "once {places} queries wait, those of every group are rejected; to prevent that, set {CAPACITY}: 0 in the EngineCluster"
            ));
        }
        if group.get("maxCpuCores").is_some() {
            notes.push(
                "maxCpuCores can only make new queries wait; exclusiveCpuCores is the hard limit"
                    .into(),
            );
        }
        let mut caveat = None;
        if is_limited && queues && self.config.queue_v2 {
            caveat = Some(Reason::SwitchedOff.because(format!(
                "the frontend setting enable_query_queue_v2 is true, and that queue ignores spec.{CONCURRENCY}; set it to \
                 false, or {BY_GROUP}: false in the EngineCluster"
            )).at(CONCURRENCY));
        }
        (caveat, notes)
    }
}
