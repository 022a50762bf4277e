//! The engine's limits on how many objects exist and on what their shares add up to. The engine
//! checks them at each statement, so every step of a plan must stay within them.

use std::collections::BTreeMap;

use crate::{
    api::Reason,
    model::{BudgetId, Charge, Dialect, ManagedItem, Problem, Settings, Snapshot, Value, list},
};

/// What each object takes from each budget. A budget is one limit that objects share, such as the
/// number of groups or the sum of their CPU shares.
#[derive(Clone)]
pub(super) struct Budgets(BTreeMap<BudgetId, BTreeMap<ManagedItem, i64>>);

/// How much an object takes from a budget: the value of the charged field, or 1 if the budget counts
/// objects.
fn amount(charge: &Charge, settings: &Settings) -> i64 {
    charge
        .field
        .map_or(1, |field| settings.number(field).unwrap_or(0).max(0))
}

impl Budgets {
    pub fn new(snapshot: &Snapshot) -> Self {
        let mut budgets = Self(BTreeMap::new());
        for (item, settings) in &snapshot.items {
            // Only objects are charged, and they sort before all other items.
            if item.object().is_none() {
                break;
            }
            budgets.update(&*snapshot.dialect, item, None, Some(settings));
        }
        budgets
    }

    pub fn update(
        &mut self,
        dialect: &dyn Dialect,
        item: &ManagedItem,
        from: Option<&Settings>,
        to: Option<&Settings>,
    ) {
        if let Some(from) = from {
            for charge in dialect.charges(item, from) {
                self.0.entry(charge.budget).or_default().remove(item);
            }
        }
        let Some(to) = to else { return };
        for charge in dialect.charges(item, to) {
            let amount = amount(&charge, to);
            // Leaving out the objects that take nothing keeps a budget small.
            if amount > 0 {
                self.0
                    .entry(charge.budget)
                    .or_default()
                    .insert(item.clone(), amount);
            }
        }
    }

    /// Refuses settings that take more than before from a budget that has no room for it.
    pub fn check_fits(
        &self,
        dialect: &dyn Dialect,
        item: &ManagedItem,
        to: &Settings,
    ) -> Result<(), Problem> {
        let empty = BTreeMap::new();
        for charge in dialect.charges(item, to) {
            let budget = self.0.get(&charge.budget).unwrap_or(&empty);
            let wanted = amount(&charge, to);
            let held = budget.get(item).copied().unwrap_or(0);
            let total = budget.values().sum::<i64>() - held + wanted;
            if wanted > held && total > charge.limit {
                let others = budget.iter().filter(|(other, _)| *other != item);
                return Err(Problem {
                    field: charge.field.map(Into::into),
                    ..exceeded(&charge, to, total, others)
                });
            }
        }
        Ok(())
    }
}

/// Says which limit would be exceeded, and which other objects could make room.
fn exceeded<'a>(
    charge: &Charge,
    settings: &Settings,
    total: i64,
    others: impl Iterator<Item = (&'a ManagedItem, &'a i64)>,
) -> Problem {
    let as_value = |number: i64| match charge.field.and_then(|field| settings.get(field)) {
        Some(Value::Percent(_)) => Value::Percent(number),
        _ => Value::Count(number),
    };
    let others: Vec<_> = others.collect();
    let remedy = if others.is_empty() {
        "lower this".to_owned()
    } else if charge.field.is_some() {
        let shares = others
            .iter()
            .map(|(other, taken)| format!("{other} ({})", as_value(**taken)));
        format!("lower this, or one of: {}", list(shares))
    } else {
        let objects = others.iter().map(|(other, _)| other);
        format!("remove one of: {}", list(objects))
    };
    Reason::BudgetExceeded.because(format!(
        "{} would be {}, above the limit of {}; {remedy}",
        charge.budget,
        as_value(total),
        as_value(charge.limit)
    ))
}

/// The settings in `to` that take less from a budget than they did in `from`.
pub(super) fn decreases(
    dialect: &dyn Dialect,
    item: &ManagedItem,
    from: &Settings,
    to: &Settings,
) -> Settings {
    let charges = dialect.charges(item, from);
    let is_lowered = |charge: &Charge| amount(charge, to) < amount(charge, from);
    to.filter(|field, _| {
        charges
            .iter()
            .any(|charge| charge.field == Some(field) && is_lowered(charge))
    })
}
