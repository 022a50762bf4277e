//! Policies. Each is one big-query limit of its group, which every backend checks for its own part
//! of a query.

use super::{
    StarRocks, effect,
    group_properties::{CONCURRENCY, LIMITS, limits},
    groups,
    settings::{BY_GROUP, CAPACITY, SELECTS, SLOTS},
};
use crate::{
    api::{Metric, Operator, QueryType, Reason},
    engine::property::or_default,
    model::{
        Change, Clause, Group, ManagedItem, Overload, Policy, Problem, Referents, Settings, Value,
        Want, Wants,
    },
};

/// The engine keeps CPU time in 64-bit nanoseconds.
const LONGEST_CPU_TIME: Value = Value::Millis(i64::MAX / 1_000_000);

impl StarRocks {
    pub(super) fn policy_wants(
        &self,
        policy: &Policy,
        referents: &Referents,
    ) -> Result<Wants, Problem> {
        let (field, value) = self.limit(&policy.clauses)?;
        let Some(group) = policy.group.as_ref().map(|id| &referents.group(id).name) else {
            let remedy = "a limit belongs to a group, so set spec.groupRef; unrouted queries run in default_wg";
            return Err(self.unsupported("spec.allQueries", remedy).at("allQueries"));
        };
        let item = ManagedItem::Limit {
            group: group.clone(),
            field: field.into(),
        };
        let want = Want {
            needs: vec![groups::item(group)],
            ..Want::new(item, Some(Settings::default().with(field, value)))
        };
        let mut wants = Wants::default();
        if policy.is_enabled() {
            wants.items.push(want);
            effect::judge_reach(self, group, &mut wants);
        }
        Ok(wants)
    }

    /// An overload gate holds the group's limit on scanned rows only while it is engaged.
    pub(super) fn gate_wants(
        &self,
        policy: &Policy,
        overload: &Overload,
        referents: &Referents,
    ) -> Result<Wants, Problem> {
        let (Some(group), Some(watched)) = (&policy.group, &overload.watch) else {
            return Err(self
                .unsupported("spec.overload with allQueries", "set spec.groupRef")
                .at("overload"));
        };
        let (Some(rows), None) = (overload.rows, overload.partitions) else {
            return Err(self
                .unsupported("spec.overload.bigQueryPartitions", "use bigQueryRows")
                .at("overload.bigQueryPartitions"));
        };
        let group = &referents.group(group).name;
        let mut wants = Wants::default();
        self.check_can_engage(overload, referents.group(watched), &mut wants)?;
        effect::judge_reach(self, group, &mut wants);

        let (_, property) = LIMITS[0];
        let item = ManagedItem::Limit {
            group: group.clone(),
            field: property.field.into(),
        };
        let limit = Settings::default().with(property.field, Value::Count(rows));
        let want = Want {
            needs: vec![groups::item(group)],
            ..Want::new(item, Some(limit))
        };
        if !overload.engaged.is_empty() {
            wants.items.push(want);
        }
        Ok(wants)
    }

    /// A gate watches the queue of a group that has one, and otherwise that of the whole cluster.
    fn check_can_engage(
        &self,
        overload: &Overload,
        watched: &Group,
        wants: &mut Wants,
    ) -> Result<(), Problem> {
        if let Some(source) = self.session().leaves_queue() {
            let remedy = source.remedy();
            let message = format!("no query can wait while {source} is false; {remedy}");
            return Err(Reason::SwitchedOff.because(message));
        }
        let queue = self.config.queue();
        let places = queue.limit(CAPACITY);
        let declared = self.group_properties.remembered(&watched.fields);
        let more_places = format!("raise {CAPACITY} in the EngineCluster");
        if let Some(slots) = queue.slots_of_group(declared.number(CONCURRENCY)) {
            // A limit on the whole cluster can make the group wait before its own slots are taken.
            let slots = queue.slots_of_cluster().map_or(slots, |_| 1);
            return overload.check_reachable(&watched.name, Some(slots), places, &more_places);
        }
        let Some(slots) = queue.slots_of_cluster() else {
            return self.check_without_queue(overload, watched);
        };
        wants.notes.push(format!(
            "group {} has no queue of its own, so the gate watches the cluster's",
            watched.name
        ));
        if queue.is_v2 && queue.limit(SLOTS).is_none() {
            wants.notes.push(format!(
                "queries wait only once their estimated cost fills the backends; to make them wait \
                 sooner, set {SLOTS} in the EngineCluster"
            ));
        }
        overload.check_reachable(&watched.name, Some(slots), places, &more_places)
    }

    fn check_without_queue(&self, overload: &Overload, watched: &Group) -> Result<(), Problem> {
        let queue = self.config.queue();
        let remedy = if queue.takes(QueryType::Select) {
            format!(
                "set {SLOTS} in the EngineCluster, or {BY_GROUP} and that group's {CONCURRENCY}"
            )
        } else {
            format!(
                "set that group's {CONCURRENCY}, and {SELECTS} and {BY_GROUP} in the EngineCluster"
            )
        };
        let reachable = overload.check_reachable(&watched.name, None, None, &remedy);
        if reachable.is_err() && queue.is_v2 {
            let remedy = format!("set {SELECTS} and {SLOTS} in the EngineCluster");
            let what = "spec.overload while no query can wait";
            return Err(self.unsupported(what, &remedy).at("overload"));
        }
        reachable
    }

    fn limit(&self, clauses: &[Clause]) -> Result<(&'static str, Value), Problem> {
        const METRICS: &str = "use BeScanRows, QueryBeMemoryBytes or CpuTime";
        let (metric, operator, value) = match clauses {
            [Clause::Threshold(metric, operator, value), Clause::Cancel] => {
                (*metric, *operator, value)
            }
            [.., Clause::Set(..)] => {
                return Err(self.unsupported(
                    "the action SetSessionVariable",
                    "use the fields of an AccountRouting",
                ));
            }
            [Clause::User(_), _] => return Err(self.unsupported("the metric Username", METRICS)),
            _ => {
                return Err(self
                    .unsupported(
                        "several spec.conditions at once",
                        "make one policy for each",
                    )
                    .at("conditions"));
            }
        };
        let Some((_, property)) = LIMITS.iter().find(|(known, _)| *known == metric) else {
            let remedy = if metric == Metric::QueryTime {
                "use queryTimeout in an AccountRouting"
            } else {
                METRICS
            };
            return Err(self.unsupported(&format!("the metric {metric:?}"), remedy));
        };
        if operator != Operator::Above {
            return Err(self.unsupported(&format!("the operator {}", operator.symbol()), "use >"));
        }
        match value {
            Value::Count(..=0) | Value::Millis(..=0) => Err(self.unsupported(
                "a value of 0",
                "0 means no limit there, so use a higher one",
            )),
            Value::Millis(_) if *value > LONGEST_CPU_TIME => {
                Err(self.unsupported("so long a CpuTime", "use a lower one"))
            }
            _ => Ok((property.field, value.clone())),
        }
    }
}

/// In the engine a limit is a property of its group, so this turns a change of a limit into a
/// change of the group. Any other change stays as it is.
pub(super) fn as_group_change(change: &Change) -> Change {
    let ManagedItem::Limit { group, field } = &change.item else {
        return change.clone();
    };
    let to = or_default(&limits(), field, change.to.as_ref());
    Change {
        item: groups::item(group),
        from: Some(Settings::default()),
        to: Some(to),
        ..change.clone()
    }
}
