//! Resource groups. The engine checks each value that is sent against today's backends, so only
//! what differs is sent.

use super::{
    StarRocks, classifiers, cpu, effect,
    group_properties::{
        self, CONCURRENCY, EXCLUSIVE, EXCLUSIVE_PERCENT, MAX_CORES, MEMORY, MV, OLD_WEIGHT, POOL,
        SHORT_QUERY, SPILL, TYPE, WAREHOUSES, WEIGHT, WEIGHT_PERCENT, percent,
    },
    refusals,
};
use crate::{
    engine::{
        connection::Table,
        property::{Properties, unless_default},
        sql,
    },
    model::{
        Change, Dialect, Fields, Group, ManagedItem, Name, Problem, Settings, Snapshot, Value,
        Want, Wants,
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
    (WEIGHT_PERCENT, "it needs 4.1.0, so use spec.cpuWeight"),
    (
        EXCLUSIVE_PERCENT,
        "it needs 4.1.0, so use spec.exclusiveCpuCores",
    ),
    (POOL, "it needs 4.0.2, so remove it"),
    (WAREHOUSES, "it needs 4.1.0, so remove it"),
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

impl StarRocks {
    pub(super) fn group_named<'a>(&self, name: &str, world: &'a Snapshot) -> Option<&'a Settings> {
        world.items.get(&item(&name.parse().ok()?))
    }

    pub(super) fn group_with_id(&self, id: i64) -> Option<&str> {
        let (name, _) = self.group_ids.iter().find(|(_, known)| **known == id)?;
        Some(name)
    }

    /// Every other group, whatever its name.
    pub(super) fn groups_besides<'a>(
        &'a self,
        name: &str,
        world: &'a Snapshot,
    ) -> Vec<(&'a str, &'a Settings)> {
        let mut groups: Vec<(&str, &Settings)> = Vec::new();
        for (item, settings) in world.groups() {
            groups.extend(item.object().map(|name| (&**name, settings)));
        }
        groups.extend(self.unmanaged_groups.iter().map(|(name, it)| (&**name, it)));
        groups.retain(|(other, _)| *other != name);
        groups
    }

    /// What the fields that a spec leaves out go back to.
    pub(super) fn group_defaults(&self, name: &str, snapshot: &Snapshot) -> Settings {
        let share = self.only_share(self.default_share(name, snapshot));
        let defaults = self.group_properties.defaults().overlaid(&share);
        if name == DEFAULT_MV {
            return defaults.with(MEMORY, percent(80)).with(SPILL, percent(80));
        }
        defaults
    }

    /// A built-in group as it was before a resource changed it.
    pub(super) fn restored_group(
        &self,
        name: &str,
        found: Option<&Fields>,
        snapshot: &Snapshot,
    ) -> Option<Settings> {
        let actual = self.group_named(name, snapshot)?;
        let found = found.map(|found| self.group_properties.remembered(found));
        let found = found.unwrap_or_default();
        let mut restored = self.group_defaults(name, snapshot).overlaid(&found);
        if let Some(share) = cpu::share_in(&found) {
            restored = restored.overlaid(&self.only_share(share));
        }
        // The nodes may have become smaller since, and the engine takes no higher value than this.
        if let Some(mean) = self.config.nodes.mean_cores() {
            for field in [WEIGHT, MAX_CORES] {
                if restored.number(field) > Some(mean) && restored.get(field) != actual.get(field) {
                    restored = restored.with(field, Value::Count(mean));
                }
            }
        }
        Some(restored)
    }

    pub(super) fn group_wants(&self, group: &Group, snapshot: &Snapshot) -> Result<Wants, Problem> {
        let (item, declared) = (item(&group.name), self.declared_group(group)?);
        if is_built_in(&group.name) && !self.shows_built_ins() {
            let what = format!("settings for {item}");
            return Err(self.unsupported(&what, "upgrade to 3.3.4 or later"));
        }
        let awaits_creation = is_built_in(&group.name) && !snapshot.items.contains_key(&item);
        if self.config.nodes.mean_cores().is_none() || awaits_creation {
            return Err(refusals::no_node());
        }
        let actual = snapshot.items.get(&item);
        let want = Want {
            defaults: self.group_defaults(&group.name, snapshot),
            ..Want::new(item, Some(declared))
        };
        refusals::check_fixed_fields(self, &Change::towards(&want, actual))?;
        let mut wants = Wants::default();
        wants.items.push(want);
        effect::judge_group(self, group, &mut wants);
        Ok(wants)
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
            let remedy = if self.group_properties.get(WAREHOUSES).is_some() {
                "use spec.warehouses, or remove it"
            } else {
                "a group is on every backend, so remove it"
            };
            return Err(self
                .unsupported("spec.computeGroups", remedy)
                .at("computeGroups"));
        }
        if *group.name == *RESERVED {
            let what = format!("the name {RESERVED}");
            return Err(self.unsupported(&what, "it is reserved, so use another"));
        }
        self.check_fields(&declared)?;

        let mut share = cpu::share_in(&declared);
        if share.is_none() && declared.get(WAREHOUSES).is_some() {
            share = Some((WEIGHT_PERCENT, percent(100)));
        }
        match share {
            Some(share) => Ok(declared.overlaid(&self.only_share(share))),
            None => Ok(declared),
        }
    }

    /// Refuses what the engine would refuse or misread, whatever else it holds.
    fn check_fields(&self, declared: &Settings) -> Result<(), Problem> {
        let refuse = |field, what: &str, remedy| Err(self.unsupported(what, remedy).at(field));
        let has = |field| declared.get(field).is_some();
        if declared.number(CONCURRENCY) == Some(0) {
            let remedy = "0 means no limit there, so set 1 or more, or remove it";
            return refuse(CONCURRENCY, "spec.maxConcurrency: 0", remedy);
        }
        if declared.text(TYPE) == Some(SHORT_QUERY) && !has(WEIGHT) {
            let remedy =
                "set spec.cpuWeight, which for this type is the number of cores to reserve";
            return refuse(TYPE, "spec.type: short_query without a weight", remedy);
        }
        if declared.get(EXCLUSIVE_PERCENT) == Some(&percent(100)) {
            let remedy = "other groups need a core, so use up to 99";
            return refuse(EXCLUSIVE_PERCENT, "spec.exclusiveCpuPercent: 100", remedy);
        }
        if has(WAREHOUSES)
            && let Some(field) = [WEIGHT, EXCLUSIVE, MAX_CORES]
                .into_iter()
                .find(|it| has(it))
        {
            let remedy = "use spec.cpuWeightPercent or spec.exclusiveCpuPercent";
            return refuse(field, &format!("spec.{field} with spec.warehouses"), remedy);
        }
        let limits_memory = declared.get(MEMORY).is_some_and(|it| *it != percent(100));
        if !self.shows_built_ins() && !limits_memory {
            let remedy = "set spec.maxMemoryPercent below 100";
            return refuse(MEMORY, "a group with no memory limit", remedy);
        }
        Ok(())
    }

    /// The change may carry limits too.
    pub(super) fn render_group(&self, name: &Name, change: &Change) -> Vec<String> {
        let group = format!("RESOURCE GROUP {}", sql::identifier(name));
        let Some(to) = &change.to else {
            return vec![format!("DROP {group}")];
        };
        if change.from.is_none() {
            let mandatory = to.filter(|field, _| field == MEMORY);
            let set = mandatory.overlaid(&to.unlike(&self.group_properties.defaults()));
            let mut target = String::new();
            if to.text(TYPE) != Some(MV) {
                target = format!(" TO {}", classifiers::render(&classifiers::placeholder()));
            }
            return vec![format!("CREATE {group}{target} {}", self.with(&set))];
        }
        let alter = |settings: &Settings| format!("ALTER {group} {}", self.with(settings));
        let set = change.differences();
        // The engine refuses a number of cores beside `warehouses`, even if that list is empty.
        let counts_cores = [WEIGHT, EXCLUSIVE, MAX_CORES].map(|field| set.number(field) > Some(0));
        if set.get(WAREHOUSES).is_some() && counts_cores.contains(&true) {
            let unbinding = set.filter(|field, _| field == WAREHOUSES);
            return vec![alter(&unbinding), alter(&set.unlike(&unbinding))];
        }
        vec![alter(&set)]
    }

    fn with(&self, settings: &Settings) -> String {
        let limits = group_properties::limits();
        let mut pairs = Vec::new();
        for property in self.group_properties.iter().chain(limits.iter()) {
            if let Some(value) = settings.get(property.field) {
                pairs.push((property.key, group_properties::write(property, value)));
            }
        }
        format!("WITH ({})", sql::assignments(pairs))
    }

    /// The table repeats a group for each of its classifiers.
    pub(super) fn read_groups(
        &mut self,
        table: &Table,
        snapshot: &mut Snapshot,
    ) -> Result<(), Problem> {
        let limits = group_properties::limits();
        for ([name, id], cell) in table.select(["name", "id"])?.zip(table.records()) {
            let id = id.parse().unwrap_or(-1);
            if self.group_ids.insert(name.into(), id).is_some() {
                continue;
            }
            let read = |properties: &Properties| -> Settings {
                let shown = properties
                    .iter()
                    .filter_map(|it| Some((it, cell(it.column)?)));
                shown
                    .map(|(it, text)| (it.field, group_properties::read(it, text)))
                    .collect()
            };
            let mut group = read(&self.group_properties);
            if group.text(TYPE) == Some(SHORT_QUERY) && self.shows_built_ins() {
                // Its weight is shown in both columns.
                group = group.with(EXCLUSIVE, Value::Count(0));
            }
            // Releases after 4.1.0 add this threshold for the first version of the queue.
            if let Some(limit) = cell("mem_used_pct_limit")
                && !["null", "0%", "100%"].contains(&limit)
            {
                self.unmanaged
                    .insert(format!("mem_used_pct_limit of group {name}"));
            }
            let Ok(name) = name.parse::<Name>() else {
                self.unmanaged_groups.insert(name.into(), group);
                continue;
            };
            snapshot.items.insert(item(&name), group);
            let set = read(&limits);
            for (field, _) in set.split() {
                let content = unless_default(&limits, &field, &set);
                let group = name.clone();
                snapshot.put(&ManagedItem::Limit { group, field }, content);
            }
        }
        Ok(())
    }
}
