//! What the commands `import`, `check`, `doctor` and `explain` know about StarRocks.

use std::collections::BTreeSet;

use super::{
    StarRocks,
    effect::how_to_queue_by_group,
    exposures,
    group_properties::{CONCURRENCY, DEFAULT_POOL, MEMORY, POOL},
    groups,
    queue::Excess,
    settings::{BLACKLIST, CAPACITY, DIGESTS, SELECTS},
};
use crate::api::QueryType;
use crate::model::{
    Admission, Advice, Analyzer, Capacity, Explanation, Export, Exposure, ManagedItem, Problem,
    Question, Settings, Snapshot, Value, Warning,
};

fn needs(switch: &str) -> String {
    format!("it blocks nothing without {switch} in the EngineCluster, or the setting in fe.conf")
}

impl Analyzer for StarRocks {
    fn export(&self, snapshot: &Snapshot) -> Export {
        self.exported(snapshot)
    }

    fn advise(&self, world: &Snapshot) -> Vec<Advice> {
        let set = world
            .items
            .iter()
            .filter(|(item, _)| matches!(item, ManagedItem::Setting(_)));
        let cluster = set.fold(self.config.settings.clone(), |all, (_, setting)| {
            all.overlaid(setting)
        });
        let is_rejected = self.config.queue().excess(QueryType::Select) == Excess::Rejected;
        let mut advice = Vec::new();
        for (item, content) in &world.items {
            let mut warn = |warning, field, message: String| {
                advice.push(Advice {
                    warning,
                    item: item.clone(),
                    field,
                    message,
                })
            };
            match item {
                // The second version of the queue cannot do otherwise.
                ManagedItem::Group { .. }
                    if is_rejected
                        && !self.config.queue_v2
                        && content.number(CONCURRENCY) > Some(0) =>
                {
                    let remedy = how_to_queue_by_group(self);
                    let message =
                        format!("with no queue, queries beyond it are rejected; {remedy}");
                    warn(Warning::NoQueue, CONCURRENCY, message);
                }
                ManagedItem::Pattern(_) if !cluster.is(BLACKLIST.field) => {
                    warn(Warning::BlacklistOff, "sql", needs(BLACKLIST.field));
                }
                ManagedItem::Digest(_) if !cluster.is(BLACKLIST.field) => {
                    warn(Warning::BlacklistOff, "sqlDigest", needs(BLACKLIST.field));
                }
                ManagedItem::Digest(_) if !cluster.is(DIGESTS.field) => {
                    warn(Warning::BlacklistOff, "sqlDigest", needs(DIGESTS.field));
                }
                ManagedItem::Pattern(_) => warn(
                    Warning::BindsEveryone,
                    "global",
                    "it binds every account, root included".into(),
                ),
                ManagedItem::Setting(field)
                    if field == SELECTS && cluster.number(CAPACITY) > Some(0) =>
                {
                    warn(
                        Warning::SharedQueueLimit,
                        CAPACITY,
                        "once the queue is full, the queries of idle groups are rejected too; 0 is no limit".into(),
                    );
                }
                _ => {}
            }
        }
        let declared = world
            .groups()
            .filter(|(item, _)| item.object().is_some_and(|name| !groups::is_built_in(name)));
        // The groups of a pool share one limit.
        let mut pools = BTreeSet::new();
        let shares: Vec<_> = declared
            .filter(|(_, group)| {
                group
                    .text(POOL)
                    .is_none_or(|it| it == DEFAULT_POOL || pools.insert(it))
            })
            .filter_map(|(item, group)| Some((item, group.number(MEMORY)?)))
            .filter(|(_, share)| *share < 100 * Value::PERCENT)
            .collect();
        let total: i64 = shares.iter().map(|(_, share)| share).sum();
        if total >= 100 * Value::PERCENT
            && let Some((item, _)) = shares.last()
        {
            let message = format!(
                "the groups' memory limits add up to {}, which leaves no headroom",
                Value::Percent(total)
            );
            advice.push(Advice {
                warning: Warning::NoHeadroom,
                item: (*item).clone(),
                field: MEMORY,
                message,
            });
        }
        advice
    }

    fn exposures(&self, snapshot: &Snapshot) -> Vec<Exposure> {
        self.all_exposures(snapshot)
    }

    fn is_limited(&self, group: &Settings) -> bool {
        exposures::is_limited(group)
    }

    /// The leader counts over all frontends, and a group has no queue of its own.
    fn capacity(&self, group: &Settings, _: i64) -> Capacity {
        Capacity {
            running: group.number(CONCURRENCY).filter(|slots| *slots > 0),
            waiting: None,
        }
    }

    fn explain(&self, question: &Question, snapshot: &Snapshot) -> Result<Explanation, Problem> {
        self.explanation(question, snapshot)
    }

    fn admission(&self) -> Option<&dyn Admission> {
        Some(self)
    }
}
