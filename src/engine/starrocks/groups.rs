//! Resource groups. The engine checks each value that is sent against today's backends, so only
//! what differs is sent.

use std::collections::BTreeSet;

use super::{
    StarRocks, classifiers,
    group_properties::{
        self, CONCURRENCY, EXCLUSIVE, MEMORY, MV, OLD_WEIGHT, SHORT_QUERY, SPILL, SPILL_KEY, TYPE,
        WEIGHT,
    },
};
use crate::{
    api::Reason,
    engine::{connection::Table, property::unless_default, sql},
    model::{
        BudgetId, Change, Charge, Dialect, Group, ManagedItem, Name, Problem, Settings, Snapshot,
        Value, Want, Wants,
    },
};

pub(super) const QUERIES: &str = "SHOW PROC '/global_current_queries'";
/// Without ALL, only the classifiers that fit the caller are listed.
pub(super) const SHOW: &str = "SHOW VERBOSE RESOURCE GROUPS ALL";
/// Releases before 3.3.4 have no VERBOSE, and show every column without it.
pub const SHOW_PLAIN: &str = "SHOW RESOURCE GROUPS ALL";

/// The group that takes the queries that match no classifier.
pub(super) const DEFAULT: &str = "default_wg";
pub(super) const DEFAULT_MV: &str = "default_mv_wg";
/// The label of ungrouped queries in the engine's metrics.
const RESERVED: &str = "disable_resource_group";

const CPU_REMEDY: &str = "use spec.cpuWeight for a relative share, or spec.exclusiveCpuCores to reserve cores and keep \
    the group to them";
const REMEDIES: &[(&str, &str)] = &[
    (
        "maxQueueSize",
        "all groups share one queue, so set queryQueueMaxQueuedQueries in the EngineCluster",
    ),
    (
        "queueTimeout",
        "all groups share one queue, so set queryQueuePendingTimeout in the EngineCluster",
    ),
    ("minCpuPercent", CPU_REMEDY),
    ("maxCpuPercent", CPU_REMEDY),
    ("cpuShare", CPU_REMEDY),
    ("cpuHardLimit", CPU_REMEDY),
];

pub(super) fn is_built_in(name: &str) -> bool {
    matches!(name, DEFAULT | DEFAULT_MV)
}

pub(super) fn item(name: &Name) -> ManagedItem {
    ManagedItem::Group {
        name: name.clone(),
        compute_group: None,
    }
}

fn percent(whole: i64) -> Value {
    Value::Percent(whole * Value::PERCENT)
}

impl StarRocks {
    /// The weight is that of `default_wg`, since a lower one would rank the group below the
    /// unrouted queries.
    pub(super) fn group_defaults(&self, name: &str) -> Settings {
        let defaults = self.group_properties.defaults();
        match name {
            DEFAULT_MV => defaults
                .with(WEIGHT, Value::Count(1))
                .with(MEMORY, percent(80))
                .with(SPILL, percent(80)),
            _ => defaults.with(
                WEIGHT,
                Value::Count(self.config.cores.map_or(1, |cores| cores.mean)),
            ),
        }
    }

    pub(super) fn group_wants(&self, group: &Group, snapshot: &Snapshot) -> Result<Wants, Problem> {
        let (item, declared) = (item(&group.name), self.declared_group(group)?);
        let actual = snapshot.items.get(&item);
        if is_built_in(&group.name) && !self.shows_built_ins() {
            return Err(
                self.unsupported(&format!("settings for {item}"), "upgrade to 3.3.4 or later")
            );
        }
        if self.config.cores.is_none() || (is_built_in(&group.name) && actual.is_none()) {
            let message = "StarRocks sizes groups by its backends' cores, and none has reported yet; add a backend";
            return Err(Reason::BackendUnavailable.because(message));
        }
        let (caveat, notes) = self.queueing(&declared);
        let want = Want {
            defaults: self.group_defaults(&group.name),
            ..Want::new(item, Some(declared))
        };
        if let Some(actual) = actual {
            self.check_edit(&want, actual)?;
        }
        Ok(Wants {
            users: Vec::new(),
            items: vec![want],
            caveat,
            notes,
        })
    }

    /// The release that brought exclusive cores also shows the built-in groups, and allows a memory
    /// limit of 100%.
    fn shows_built_ins(&self) -> bool {
        self.group_properties.get(EXCLUSIVE).is_some()
    }

    fn declared_group(&self, group: &Group) -> Result<Settings, Problem> {
        let mut fields = group.fields.clone();
        if let Some(weight) = fields.remove(OLD_WEIGHT) {
            fields.insert(WEIGHT.into(), weight);
        }
        let declared = self
            .group_properties
            .declared_or(&fields, self.name(), REMEDIES)?;
        if !group.compute_groups.is_empty() {
            return Err(self
                .unsupported(
                    "spec.computeGroups",
                    "a group is on every backend, so remove it",
                )
                .at("computeGroups"));
        }
        if *group.name == *RESERVED {
            return Err(self.unsupported(
                &format!("the name {RESERVED}"),
                "it is reserved, so use another",
            ));
        }
        if declared.number(CONCURRENCY) == Some(0) {
            return Err(self
                .unsupported(
                    "spec.maxConcurrency: 0",
                    "0 means no limit there, so set 1 or more, or remove it",
                )
                .at("maxConcurrency"));
        }
        if declared.text(TYPE) == Some(SHORT_QUERY) && declared.get(WEIGHT).is_none() {
            let remedy =
                "set spec.cpuWeight, which for this type is the number of cores to reserve";
            return Err(self
                .unsupported("spec.type: short_query without a weight", remedy)
                .at("type"));
        }
        if !self.shows_built_ins()
            && declared
                .get(MEMORY)
                .is_none_or(|limit| *limit == percent(100))
        {
            return Err(self.unsupported(
                "a group with no memory limit",
                "set spec.maxMemoryPercent below 100",
            ));
        }
        // Exactly one of the two is positive, so setting either clears the other in the same
        // statement.
        Ok(match (declared.get(WEIGHT), declared.get(EXCLUSIVE)) {
            (_, Some(_)) => declared.with(WEIGHT, Value::Count(0)),
            (Some(_), _) if self.shows_built_ins() => declared.with(EXCLUSIVE, Value::Count(0)),
            _ => declared,
        })
    }

    /// Refuses what only dropping the group could do, since its classifiers would go with it.
    fn check_edit(&self, want: &Want, actual: &Settings) -> Result<(), Problem> {
        let differences = want.target().unwrap_or_default().unlike(actual);
        // After an ALTER of a short_query group's weight, 3.5 miscounts the reserved cores until it
        // restarts.
        let fixed = |field: &str| {
            field == TYPE || (field == WEIGHT && actual.text(TYPE) == Some(SHORT_QUERY))
        };
        let kept = actual.filter(|field, _| fixed(field) && differences.get(field).is_some());
        if kept.is_empty() {
            return Ok(());
        }
        Err(self.unsupported(
            &format!("a change to {kept} of the existing {}", want.item),
            "keep that in the spec, or use a group of another name",
        ))
    }

    pub(super) fn group_charges(&self, group: &Settings) -> Vec<Charge> {
        let limit = self.config.cores.map_or(0, |cores| cores.least - 1);
        let cores = |field| Charge {
            budget: BudgetId::ExclusiveCores,
            field: Some(field),
            limit,
        };
        match group.text(TYPE) {
            Some(SHORT_QUERY) => {
                vec![
                    cores(WEIGHT),
                    Charge {
                        budget: BudgetId::ShortQueryGroups,
                        field: None,
                        limit: 1,
                    },
                ]
            }
            _ => vec![cores(EXCLUSIVE)],
        }
    }

    /// The change may carry limits too.
    pub(super) fn render_group(&self, name: &Name, change: &Change) -> String {
        let group = format!("RESOURCE GROUP {}", sql::identifier(name));
        let with = |settings: &Settings| {
            let mut pairs = self.group_properties.write(settings);
            pairs.extend(group_properties::limits().write(settings));
            for (key, value) in &mut pairs {
                // The engine refuses 100% although it is the default. This value reads back as
                // 100%.
                if *key == SPILL_KEY && settings.get(SPILL) == Some(&percent(100)) {
                    *value = "0.999999".into();
                }
            }
            sql::assignments(pairs)
        };
        match (&change.from, &change.to) {
            (_, None) => format!("DROP {group}"),
            (Some(_), Some(_)) => format!("ALTER {group} WITH ({})", with(&change.differences())),
            (None, Some(to)) => {
                let mandatory = to.filter(|field, _| field == MEMORY);
                let set = with(&mandatory.overlaid(&to.unlike(&self.group_properties.defaults())));
                match to.text(TYPE) {
                    Some(MV) => format!("CREATE {group} WITH ({set})"),
                    _ => format!(
                        "CREATE {group} TO {} WITH ({set})",
                        classifiers::render(&classifiers::placeholder())
                    ),
                }
            }
        }
    }

    /// The table repeats a group for each of its classifiers.
    pub(super) fn read_groups(
        &self,
        table: &Table,
        snapshot: &mut Snapshot,
    ) -> Result<(), Problem> {
        let (limits, mut seen) = (group_properties::limits(), BTreeSet::new());
        for ([name], cell) in table
            .select(["name"])?
            .zip(table.records())
            .filter(|([name], _)| seen.insert(*name))
        {
            let Ok(name) = name.parse::<Name>() else {
                continue;
            };
            let cell =
                |column: &str| cell(column).map(|text| if text == "null" { "0" } else { text });
            let mut group = self.group_properties.read(cell);
            if group.text(TYPE) == Some(SHORT_QUERY) && self.shows_built_ins() {
                // Its weight is shown in both columns.
                group = group.with(EXCLUSIVE, Value::Count(0));
            }
            snapshot.items.insert(item(&name), group);
            let set = limits.read(cell);
            for (field, _) in set.split() {
                let content = unless_default(&limits, &field, &set);
                snapshot.put(
                    &ManagedItem::Limit {
                        group: name.clone(),
                        field,
                    },
                    content,
                );
            }
        }
        Ok(())
    }
}
