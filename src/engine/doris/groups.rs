//! Workload groups. In 4.x a group is a copy in each compute group; before, there is one for the
//! whole cluster.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Doris, NORMAL,
    group_properties::{
        IRREVERSIBLE, MEMORY_LIMIT, NORMAL_STARTS_WITH, OVERCOMMIT, REQUIRED, SUMMED, TAG,
    },
    release::Quirk::*,
};
use crate::{
    api::Reason,
    engine::{connection::Table, sql},
    model::{
        Among, BudgetId, Change, Charge, Dialect, Group, ManagedItem, Name, Problem, Settings,
        Snapshot, Value, Want, Wants, list,
    },
};

pub(super) const SHOW: &str = "SHOW WORKLOAD GROUPS";

type Record<'a> = Box<dyn Fn(&str) -> Option<&'a str> + 'a>;

/// Each group in a reply to [`SHOW`], as a lookup by column name. Doris 2.0 gives a row for each
/// property instead of a row for each group.
pub(super) fn records<'a>(table: &'a Table) -> Result<Vec<Record<'a>>, Problem> {
    if table.position("Item").is_none() {
        return Ok(table
            .records()
            .map(|cell| Box::new(cell) as Record)
            .collect());
    }
    let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
    for [id, name, item, value] in table.select(["Id", "Name", "Item", "Value"])? {
        groups
            .entry(id)
            .or_default()
            .extend([("Id", id), ("Name", name), (item, value)]);
    }
    let record = |items: BTreeMap<&'a str, &'a str>| {
        Box::new(move |item: &str| items.get(item).copied()) as Record
    };
    Ok(groups.into_values().map(record).collect())
}

impl Doris {
    /// What a group has while nobody sets anything.
    pub(super) fn group_defaults(&self, name: &str) -> Settings {
        let mut defaults = self.group_properties.defaults();
        if name != NORMAL {
            return defaults;
        }
        for (field, text) in self.release.rows(NORMAL_STARTS_WITH) {
            if let Some(property) = self.group_properties.get(field) {
                defaults = defaults.with(field, property.read(text));
            }
        }
        defaults
    }

    /// Those of a group's settings that can be changed but never unset.
    pub(super) fn irreversible(&self, name: &str, actual: &Settings) -> Settings {
        let (unset, own) = (self.group_properties.defaults(), self.group_defaults(name));
        actual.unlike(&own).filter(|field, _| {
            self.release.rows(IRREVERSIBLE).any(|known| known == field)
                && own.get(field) == unset.get(field)
        })
    }

    /// How many queries can wait for a group on one frontend.
    pub(super) fn places(&self, group: &Settings) -> i64 {
        let waits = !self.release.has(ImpatientQueue)
            || group
                .number("queueTimeout")
                .is_some_and(|millis| millis > 0);
        if !waits {
            return 0;
        }
        group.number("maxQueueSize").unwrap_or(0)
    }

    /// The copies that a spec asks for, the default compute group's first.
    pub(super) fn copies(&self, group: &Group) -> Vec<ManagedItem> {
        let mut copies: Vec<ManagedItem> = group
            .compute_groups
            .iter()
            .map(|it| self.copy(&group.name, Some(it)))
            .collect();
        copies.sort();
        copies.dedup();
        if copies.is_empty() {
            vec![self.copy(&group.name, None)]
        } else {
            copies
        }
    }

    pub(super) fn group_wants(&self, group: &Group, snapshot: &Snapshot) -> Result<Wants, Problem> {
        let mut remedies = Vec::new();
        if self.release.has(ComputeGroups) {
            remedies.push((TAG, "use spec.computeGroups instead"));
        }
        let declared = self
            .group_properties
            .declared_or(&group.fields, self.name(), &remedies)?;
        self.check_group(group, &declared)?;
        if self.config.refuses_groups
            && let Some(problem) = self.groups_off()
        {
            return Err(problem);
        }

        let mut items = Vec::new();
        let mut missing_copy = None;
        let mut cannot_unset = None;
        for item in self.copies(group) {
            if let Some(problem) = self.cannot_exist(&item, snapshot) {
                missing_copy = Some(problem);
                continue;
            }
            let irreversible = match snapshot.items.get(&item) {
                Some(actual) => self.irreversible(&group.name, actual),
                None => Settings::default(),
            };
            let stuck = irreversible.filter(|field, _| declared.get(field).is_none());
            if !stuck.is_empty() && !self.is_built_in(&item) {
                cannot_unset = Some(Reason::Unsupported.because(format!(
                    "{} cannot unset a value, so {item} keeps {stuck}; put that in the spec, or delete the resource \
                     and create it again",
                    self.name()
                )));
            }
            items.push(Want {
                defaults: self.group_defaults(&group.name).overlaid(&stuck),
                ..Want::new(item, Some(declared.clone()))
            });
        }
        let caveat = cannot_unset.or(missing_copy);
        Ok(Wants {
            users: Vec::new(),
            items,
            caveat,
            notes: self.queue_notes(&declared),
        })
    }

    fn check_group(&self, group: &Group, declared: &Settings) -> Result<(), Problem> {
        let refuse = |why: &str| Err(Reason::Unsupported.because(format!("{} {why}", self.name())));
        if !group.compute_groups.is_empty() && !self.release.has(ComputeGroups) {
            if self.group_properties.get(TAG).is_some() {
                return refuse("cannot honour spec.computeGroups; use spec.tag instead");
            }
            return refuse("cannot honour spec.computeGroups; remove it");
        }
        let is_normal = *group.name == *NORMAL;
        let missing: Vec<String> = self
            .release
            .rows(REQUIRED)
            .filter(|field| declared.get(field).is_none())
            .map(|field| format!("spec.{field}"))
            .collect();
        if !is_normal && !missing.is_empty() {
            let missing = missing.join(" and ");
            return refuse(&format!("has no default for {missing}; add a value"));
        }
        let Some(tag) = declared.text(TAG) else {
            return Ok(());
        };
        if tag.contains(',') && !self.release.has(TagLists) {
            return refuse("cannot honour a list in spec.tag; give one name");
        }
        // The engine would refuse the tag, or would never let Sluice remove it again.
        if is_normal && (self.release.has(TagLists) || self.keeps_tag(tag)) {
            return refuse("cannot honour spec.tag on group normal; remove it");
        }
        Ok(())
    }

    fn keeps_tag(&self, tag: &str) -> bool {
        !self
            .irreversible(NORMAL, &Settings::default().with(TAG, Value::text(tag)))
            .is_empty()
    }

    fn cannot_exist(&self, item: &ManagedItem, snapshot: &Snapshot) -> Option<Problem> {
        let ManagedItem::Group { compute_group, .. } = item else {
            return None;
        };
        let place = compute_group
            .as_deref()
            .unwrap_or(self.default_compute_group());
        if snapshot.items.contains_key(item) {
            return None;
        }
        if let Some(known) = &self.cloud
            && !known.iter().any(|name| **name == *place)
        {
            return Some(Reason::DependencyNotReady.because(format!(
                "compute group {place} does not exist; add it, or correct spec.computeGroups"
            )).at("computeGroups"));
        }
        if !self.is_built_in(item) {
            return None;
        }
        if self.release.has(ComputeGroups) {
            return Some(Reason::BackendUnavailable.because(format!(
                "Doris makes {item} once compute group {place} has a backend; add one"
            )));
        }
        Some(Reason::DependencyNotReady.because(format!(
            "the engine makes {item} when it starts with enable_workload_group on; restart it"
        )))
    }

    pub(super) fn group_charges(
        &self,
        compute_group: Option<&str>,
        group: &Settings,
    ) -> Vec<Charge> {
        let scopes = self.scopes_of_sums(compute_group, group);
        let mut charges = Vec::new();
        let mut count = |among, limit| {
            charges.push(Charge {
                budget: BudgetId::Groups(among),
                field: None,
                limit,
            })
        };
        if self.release.has(ComputeGroups) {
            // The engine counts the new group and then tests with `>=`, so one fewer fits than the
            // setting says.
            count(scopes[0].clone(), self.config.max_groups - 1);
        } else if !self.release.has(FirstGroups) {
            count(Among::All, self.config.max_groups);
        }
        for among in scopes {
            let mut limit = 100 * Value::PERCENT;
            if among == Among::AllAndNormal {
                limit -= self
                    .group_defaults(NORMAL)
                    .number(MEMORY_LIMIT)
                    .unwrap_or_default();
            }
            for field in self.release.rows(SUMMED) {
                charges.push(Charge {
                    budget: BudgetId::Sum(field, among.clone()),
                    field: Some(field),
                    limit,
                });
            }
        }
        charges
    }

    /// The sets of groups within which this group's percentages are added up.
    fn scopes_of_sums(&self, compute_group: Option<&str>, group: &Settings) -> Vec<Among> {
        if self.release.has(ComputeGroups) {
            // The engine ignores the case of a compute group's name here.
            let place = compute_group.unwrap_or(self.default_compute_group());
            return vec![Among::ComputeGroup(place.to_lowercase())];
        }
        if self.release.has(FirstGroups) {
            if self.config.lacks_normal {
                // The next restart adds `normal` without checking the sum, and past 100% nearly
                // every ALTER fails.
                return vec![Among::AllAndNormal];
            }
            return vec![Among::All];
        }
        match group.text(TAG) {
            Some(tags) if self.release.has(TagLists) => {
                tags.split(',').map(|tag| Among::Tag(tag.into())).collect()
            }
            Some(tag) => vec![Among::Tag(tag.into())],
            None => vec![Among::Untagged],
        }
    }

    /// Doris 2.0 does not show which queries use a group. Running queries survive its drop and
    /// waiting ones fail, so a drop is safe once the longest wait has passed.
    pub(super) fn longest_wait(&self, group: &Settings) -> Option<Duration> {
        if !self.release.has(FirstGroups) {
            return None;
        }
        if group.number("maxQueueSize")? <= 0 {
            return Some(Duration::ZERO);
        }
        let millis = group.number("queueTimeout")? * self.release.queue_factor();
        Some(Duration::from_millis(millis.try_into().ok()?))
    }

    pub(super) fn render_group(
        &self,
        name: &Name,
        compute_group: Option<&str>,
        change: &Change,
    ) -> Vec<String> {
        let place = self
            .explicit(compute_group)
            .map(|it| format!(" FOR {}", sql::identifier(it)))
            .unwrap_or_default();
        let group = format!("WORKLOAD GROUP {}{place}", sql::identifier(name));
        let statement = |verb, settings: &Settings| {
            format!(
                "{verb} {group} PROPERTIES ({})",
                sql::assignments(self.group_properties.write(settings))
            )
        };
        match (&change.from, &change.to) {
            (_, None) => vec![format!("DROP {group}")],
            (Some(_), Some(_)) => {
                // 2.0 changes the live queue even when it then refuses the ALTER for the sum of
                // memory limits, so the memory limit goes first, in a statement of its own.
                let differences = change.differences();
                let alone = differences
                    .filter(|field, _| field == MEMORY_LIMIT && self.release.has(FirstGroups));
                let parts = [&alone, &differences.unlike(&alone)];
                parts
                    .into_iter()
                    .filter(|part| !part.is_empty())
                    .map(|part| statement("ALTER", part))
                    .collect()
            }
            // SelectDB documents defaults that differ from those of 2.0, so every value is sent.
            (None, Some(to)) if self.release.has(FirstGroups) => vec![statement("CREATE", to)],
            (None, Some(to)) => {
                let set = to.unlike(&self.group_properties.defaults());
                // CREATE needs at least one property.
                let set = if set.is_empty() {
                    to.filter(|field, _| field == "maxQueueSize")
                } else {
                    set
                };
                vec![statement("CREATE", &set)]
            }
        }
    }

    /// The item of a row of `SHOW WORKLOAD GROUPS`. A copy whose cloud compute group is gone shows
    /// an id in place of its name, and gets no item.
    pub(super) fn group_item<'a>(
        &self,
        cell: impl Fn(&str) -> Option<&'a str>,
    ) -> Option<ManagedItem> {
        let compute_group = cell("compute_group").map(str::parse).transpose().ok()?;
        Some(self.copy(&cell("Name")?.parse().ok()?, compute_group.as_ref()))
    }

    pub(super) fn read_groups(
        &self,
        table: &Table,
    ) -> Result<Vec<(ManagedItem, Settings)>, Problem> {
        // 2.0 has no row for overcommit while it is unset.
        let unlisted = self
            .group_properties
            .defaults()
            .filter(|field, _| field == OVERCOMMIT);
        let group = |cell| {
            Some((
                self.group_item(&cell)?,
                unlisted.clone().overlaid(&self.group_properties.read(cell)),
            ))
        };
        Ok(records(table)?.into_iter().filter_map(group).collect())
    }

    /// What the status of a Ready group should say about its queue.
    fn queue_notes(&self, declared: &Settings) -> Vec<String> {
        let mut notes = Vec::new();
        if self.release.has(DoublesQueue) {
            let factor = self.release.queue_factor();
            let mut doubled = Vec::new();
            for field in ["maxConcurrency", "maxQueueSize", "queueTimeout"] {
                let effective = match declared.get(field) {
                    Some(Value::Millis(millis)) => Value::Millis(millis * factor),
                    Some(Value::Count(count)) => Value::Count(count * factor),
                    _ => continue,
                };
                doubled.push(format!("{field} {effective}"));
            }
            if !doubled.is_empty() {
                notes.push(format!(
                    "SelectDB doubles the queue's limits, to {}",
                    list(doubled)
                ));
            }
        }
        let is_set = |field| declared.number(field).is_some_and(|number| number > 0);
        if self.release.has(ImpatientQueue) && is_set("maxQueueSize") && !is_set("queueTimeout") {
            notes.push(format!(
                "on {} no query waits in the queue without a queueTimeout",
                self.name()
            ));
        }
        notes
    }
}

/// A group's `maxConcurrency`, unless that is no limit.
pub(super) fn slots(group: &Settings) -> Option<i64> {
    group
        .number("maxConcurrency")
        .filter(|slots| *slots < i32::MAX.into())
}
