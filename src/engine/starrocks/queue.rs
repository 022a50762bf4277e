//! The queue that all groups share: what it does with a query, and what an EngineCluster wants of
//! it.

use super::{
    StarRocks, effect,
    settings::{self, BY_GROUP, CAPACITY, CPU, LOADS, MEMORY, QUEUES, SELECTS, SLOTS, is_queue_on},
    variables::ENTERS_QUEUE,
};
use crate::{
    api::QueryType,
    engine::property::{Properties, Property, unless_default},
    model::{Dialect, Fields, ManagedItem, Problem, Settings, Value, Want, Wants},
};

/// The queue as one session meets it.
#[derive(Clone, Copy)]
pub(super) struct Queue<'a> {
    pub settings: &'a Settings,
    /// The second version knows nothing of groups. It shares out slots by each query's estimated
    /// cost.
    pub is_v2: bool,
    /// False if the session's `enable_query_queue` is.
    pub is_entered: bool,
}

/// What becomes of a query beyond its group's `maxConcurrency`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Excess {
    Waits,
    /// Each backend rejects it.
    Rejected,
    /// The backends leave the limit to the queue, which ignores it.
    Runs,
}

impl<'a> Queue<'a> {
    pub fn new(settings: &'a Settings, globals: &Settings, is_v2: bool) -> Self {
        Self {
            settings,
            is_v2,
            is_entered: globals.get(ENTERS_QUEUE.field) != Some(&Value::Flag(false)),
        }
    }

    /// Whether queries of this type pass through the queue.
    pub fn takes(&self, query_type: QueryType) -> bool {
        let switch = match query_type {
            QueryType::Select => SELECTS,
            QueryType::Insert => LOADS,
        };
        self.is_entered && self.settings.is(switch)
    }

    pub fn excess(&self, query_type: QueryType) -> Excess {
        if !self.takes(query_type) || !self.settings.is(BY_GROUP) {
            Excess::Rejected
        } else if self.is_v2 {
            Excess::Runs
        } else {
            Excess::Waits
        }
    }

    /// A setting for which 0 means that there is no limit.
    pub fn limit(&self, field: &str) -> Option<i64> {
        self.settings.number(field).filter(|limit| *limit > 0)
    }

    /// The slots for which a group's SELECTs wait, given its `maxConcurrency`. Without any, they
    /// can only wait for the whole cluster.
    pub fn slots_of_group(&self, concurrency: Option<i64>) -> Option<i64> {
        if self.excess(QueryType::Select) != Excess::Waits {
            return None;
        }
        concurrency
    }

    /// The fewest queries that can be running while a SELECT waits for the whole cluster, or `None`
    /// if none ever does.
    pub fn slots_of_cluster(&self) -> Option<i64> {
        if !self.takes(QueryType::Select) {
            return None;
        }
        // One costly query can use up the slots of the second version, or pass a threshold of the
        // first.
        if self.is_v2 || self.limit(MEMORY.field).is_some() || self.limit(CPU).is_some() {
            return Some(1);
        }
        self.limit(SLOTS)
    }
}

/// The settings that Sluice makes for those that an EngineCluster declares.
pub(super) fn settings_for(declared: &Settings, is_v2: bool) -> Settings {
    let mut settings = declared.clone();
    let switches_queue_on = is_queue_on(declared) || (declared.is(BY_GROUP) && !is_v2);
    // A full queue rejects the queries of idle groups too, so the queue is unlimited unless the
    // spec limits it. Connections are limited, so it cannot grow without end.
    if switches_queue_on && declared.get(CAPACITY).is_none() {
        settings = settings.with(CAPACITY, Value::Count(0));
    }
    // This must be off even if someone else turned it on, or the queue would lift the limit of
    // every group.
    if is_v2 && (switches_queue_on || declared.is(BY_GROUP)) {
        settings = settings.with(BY_GROUP, Value::Flag(false));
    }
    settings
}

impl StarRocks {
    pub(super) fn cluster_wants(&self, fields: &Fields) -> Result<Wants, Problem> {
        let is_shown = |it: &&Property| self.config.settings.get(it.field).is_some();
        let known = Properties::new(
            settings::properties()
                .iter()
                .filter(is_shown)
                .copied()
                .collect(),
        );
        let declared = known.declared(fields, self.name())?;
        let settings = settings_for(&declared, self.config.queue_v2);
        let sets_capacity = unless_default(&known, CAPACITY, &settings).is_some();

        let mut wants = Wants::default();
        for (field, _) in settings.split() {
            let is_queue_switch = QUEUES.contains(&&*field) || field == BY_GROUP;
            let turns_queue_on = is_queue_switch && settings.is(&field);
            let content = unless_default(&known, &field, &settings);
            let mut want = Want::new(ManagedItem::Setting(field), content);
            if turns_queue_on && sets_capacity {
                want.needs.push(ManagedItem::Setting(CAPACITY.into()));
            }
            wants.items.push(want);
        }
        effect::judge_cluster(self, &declared, &mut wants);
        Ok(wants)
    }
}
