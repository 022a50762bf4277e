//! The changes that the engine refuses because of what else it holds, or of its nodes. The planner
//! asks here before each step, so `check`, `plan` and the status all say the same without sending
//! anything.

use std::collections::BTreeSet;

use super::{
    StarRocks,
    accounts::CONNECTIONS,
    cpu::{reserved_cores, share_in},
    group_properties::{
        DEFAULT_POOL, EXCLUSIVE, EXCLUSIVE_PERCENT, MAX_CORES, MEMORY, POOL, SHORT_QUERY, TYPE,
        WAREHOUSES, WEIGHT, warehouses,
    },
};
use crate::{
    api::Reason,
    model::{Change, ManagedItem, Problem, Settings, Snapshot, list},
};

pub(super) fn check(engine: &StarRocks, change: &Change, world: &Snapshot) -> Result<(), Problem> {
    match (&change.item, &change.to) {
        (ManagedItem::Group { name, .. }, Some(to)) => {
            let after = change.from.clone().unwrap_or_default().overlaid(to);
            let group = GroupChange {
                engine,
                is_new: change.from.is_none(),
                after: &after,
                sent: change.differences(),
                others: engine.groups_besides(name, world),
            };
            group.check()
        }
        // This alters the group, whose reserved cores the engine then checks again.
        (ManagedItem::Limit { group: name, .. }, _) => {
            let Some(settings) = engine.group_named(name, world) else {
                return Ok(());
            };
            let group = GroupChange {
                engine,
                is_new: false,
                after: settings,
                sent: Settings::default(),
                others: engine.groups_besides(name, world),
            };
            // The field that is at fault is not one of the policy's.
            group.check().map_err(|problem| Problem {
                field: None,
                ..problem
            })
        }
        (ManagedItem::Property { .. }, Some(to)) => check_connections(engine, to),
        _ => Ok(()),
    }
}

/// Refuses what only dropping a group could do, since its classifiers would go with it.
pub(super) fn check_fixed_fields(engine: &StarRocks, change: &Change) -> Result<(), Problem> {
    let Some(before) = &change.from else {
        return Ok(());
    };
    let is_fixed = |field: &str| match field {
        TYPE | POOL => true,
        MEMORY => before.text(POOL).is_some_and(|pool| pool != DEFAULT_POOL),
        // After such an ALTER, 3.5 miscounts the reserved cores until it restarts.
        WEIGHT => before.text(TYPE) == Some(SHORT_QUERY) && !engine.has_cpu_percentages(),
        _ => false,
    };
    let differences = change.differences();
    let kept = before.filter(|field, _| is_fixed(field) && differences.get(field).is_some());
    let Some((field, _)) = kept.iter().next() else {
        return Ok(());
    };
    let what = format!("a change to {kept} of the existing {}", change.item);
    let remedy = "keep that in the spec, or use a group of another name";
    Err(engine.unsupported(&what, remedy).at(field))
}

fn check_connections(engine: &StarRocks, properties: &Settings) -> Result<(), Problem> {
    if let Some(most) = engine.config.most_connections
        && properties.number(CONNECTIONS) > Some(most)
    {
        let what = format!("a spec.{CONNECTIONS} above qe_max_connection");
        let remedy = format!("use up to {most}, or raise that setting in fe.conf");
        return Err(engine.unsupported(&what, &remedy).at(CONNECTIONS));
    }
    Ok(())
}

pub(super) fn no_node() -> Problem {
    Reason::BackendUnavailable.because(
        "StarRocks sizes groups by its backends' cores, and none has reported yet; add a backend",
    )
}

struct GroupChange<'a> {
    engine: &'a StarRocks,
    is_new: bool,
    after: &'a Settings,
    /// The engine checks only the values that a statement names.
    sent: Settings,
    others: Vec<(&'a str, &'a Settings)>,
}

impl GroupChange<'_> {
    fn check(&self) -> Result<(), Problem> {
        if self.is_new {
            self.check_short_query()?;
            self.check_pool()?;
        }
        self.check_cores()?;
        if self.sent.get(WAREHOUSES).is_some() {
            self.check_warehouses()?;
        }
        if self.has_reservations_checked() {
            self.check_exclusive_percent()?;
            self.check_reservations()?;
        }
        Ok(())
    }

    fn check_short_query(&self) -> Result<(), Problem> {
        let is_short = |group: &Settings| group.text(TYPE) == Some(SHORT_QUERY);
        if is_short(self.after)
            && let Some((other, _)) = self.others.iter().find(|(_, it)| is_short(it))
        {
            let message = format!(
                "only one group may have the type short_query; use another type, or remove group \
                 {other}"
            );
            return Err(Reason::BudgetExceeded.because(message).at(TYPE));
        }
        Ok(())
    }

    fn check_pool(&self) -> Result<(), Problem> {
        let Some(pool) = self.after.text(POOL).filter(|pool| *pool != DEFAULT_POOL) else {
            return Ok(());
        };
        for (other, settings) in &self.others {
            if settings.text(POOL) == Some(pool)
                && let Some(limit) = settings.get(MEMORY)
                && self.after.get(MEMORY) != Some(limit)
            {
                let message = format!(
                    "the groups in memory pool {pool} share one limit, which is {limit} in group \
                     {other}; set spec.{MEMORY} to that, or use another pool"
                );
                return Err(Reason::Conflict.because(message).at(MEMORY));
            }
        }
        Ok(())
    }

    fn check_cores(&self) -> Result<(), Problem> {
        for field in [WEIGHT, MAX_CORES] {
            let Some(value @ 1..) = self.sent.number(field) else {
                continue;
            };
            let mean = self.engine.config.nodes.mean_cores().ok_or_else(no_node)?;
            if value > mean {
                let what = format!("a spec.{field} above the backends' average number of cores");
                let remedy = format!("use up to {mean}");
                return Err(self.engine.unsupported(&what, &remedy).at(field));
            }
        }
        Ok(())
    }

    fn check_warehouses(&self) -> Result<(), Problem> {
        let nodes = &self.engine.config.nodes;
        for warehouse in warehouses(self.after) {
            if nodes.least_cores_in(|it| it == warehouse).is_none() {
                let message = format!(
                    "no node belongs to a warehouse {warehouse}; add one, or correct \
                     spec.{WAREHOUSES}"
                );
                return Err(Reason::DependencyNotReady.because(message).at(WAREHOUSES));
            }
        }
        Ok(())
    }

    fn has_reservations_checked(&self) -> bool {
        let is_exclusive = matches!(
            share_in(self.after),
            Some((EXCLUSIVE | EXCLUSIVE_PERCENT, _))
        );
        let reserves_by_weight =
            self.after.text(TYPE) == Some(SHORT_QUERY) && self.sent.get(WEIGHT).is_some();
        // 4.1 checks them for every new group. It does not when an ALTER binds a group to a
        // warehouse, but if that overdraws them, it refuses every new group from then on.
        let is_new_or_bound = self.is_new || !warehouses(&self.sent).is_empty();
        is_exclusive || reserves_by_weight || (is_new_or_bound && self.engine.has_cpu_percentages())
    }

    fn check_exclusive_percent(&self) -> Result<(), Problem> {
        let bound = warehouses(self.after);
        let nodes = &self.engine.config.nodes;
        if let Some((EXCLUSIVE_PERCENT, share)) = share_in(self.after)
            && let Some(cores) = nodes.least_cores_in(|it| bound.is_empty() || bound.contains(it))
            && reserved_cores(self.after, cores) == 0
        {
            let what = format!("spec.{EXCLUSIVE_PERCENT}: {share}");
            let remedy = format!(
                "it must come to a whole core on a backend with {cores}, so use at least {}",
                (99 + cores) / cores
            );
            return Err(self
                .engine
                .unsupported(&what, &remedy)
                .at(EXCLUSIVE_PERCENT));
        }
        Ok(())
    }

    /// One core must stay free on the smallest node of each warehouse that has groups of its own,
    /// and on the smallest of the other nodes.
    fn check_reservations(&self) -> Result<(), Problem> {
        let nodes = &self.engine.config.nodes;
        nodes.least_cores().ok_or_else(no_node)?;
        let mut bound: BTreeSet<&str> = warehouses(self.after);
        for (_, other) in &self.others {
            bound.extend(warehouses(other));
        }
        for warehouse in &bound {
            if let Some(cores) = nodes.least_cores_in(|it| it == *warehouse) {
                self.check_reservations_in(Some(warehouse), cores)?;
            }
        }
        if let Some(cores) = nodes.least_cores_in(|it| !bound.contains(it)) {
            return self.check_reservations_in(None, cores);
        }
        // The engine then takes the other nodes to have one core.
        self.check_reservations_in(None, 1)
            .map_err(|problem| Problem {
                message: format!(
                    "while groups are bound to every warehouse, StarRocks allows no group to have \
                 {EXCLUSIVE} or the type short_query; use {EXCLUSIVE_PERCENT} for those, or remove \
                 {WAREHOUSES}"
                ),
                ..problem
            })
    }

    fn check_reservations_in(&self, warehouse: Option<&str>, cores: i64) -> Result<(), Problem> {
        let reserved = |group: &Settings| {
            let bound = warehouses(group);
            if bound.is_empty() || warehouse.is_some_and(|it| bound.contains(it)) {
                reserved_cores(group, cores)
            } else {
                0
            }
        };
        let own = reserved(self.after);
        let (mut total, mut holders) = (own, Vec::new());
        if own > 0 {
            holders.push(format!("this group ({own})"));
        }
        for (name, other) in &self.others {
            if let taken @ 1.. = reserved(other) {
                total += taken;
                holders.push(format!("group {name} ({taken})"));
            }
        }
        if total < cores {
            return Ok(());
        }
        let place = warehouse.map_or(String::new(), |it| format!(" in warehouse {it}"));
        let problem = Reason::BudgetExceeded.because(format!(
            "the sum of exclusive CPU cores{place} would be {total}, above the limit of {}; lower \
             one of: {}",
            cores - 1,
            list(holders)
        ));
        match share_in(self.after) {
            Some((field, _)) if own > 0 => Err(problem.at(field)),
            _ => Err(problem),
        }
    }
}
