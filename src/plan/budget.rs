//! The limits on how many objects exist and on what their shares add up to. The engine checks its
//! own at each statement, so every step of a plan must stay within them, and within each quota too.

use std::collections::BTreeMap;

use super::quota::TenantGroup;
use crate::{
    api::Reason,
    model::{BudgetId, Charge, Dialect, ManagedItem, Problem, Settings, Snapshot, Value, list},
};

/// What each object takes from each budget. A budget is one limit that objects share, such as the
/// number of groups, the sum of their CPU shares, or one sum in a tenant's quota.
#[derive(Clone)]
pub(super) struct Budgets<'a> {
    dialect: &'a dyn Dialect,
    tenant_groups: BTreeMap<ManagedItem, TenantGroup<'a>>,
    taken: BTreeMap<BudgetId, BTreeMap<ManagedItem, i64>>,
}

/// Why some settings do not fit.
pub(super) enum Excess {
    OfQuota(Problem),
    OfEngine(Charge, Problem),
}

impl Excess {
    /// A guest is not told what others take from the engine.
    pub fn into_problem(self, is_for_guest: bool) -> Problem {
        match self {
            Self::OfEngine(charge, problem) if is_for_guest => Problem {
                message: format!(
                    "{} would pass the engine's limit; ask for less, or ask the cluster's owner \
                     to make room",
                    charge.budget
                ),
                ..problem
            },
            Self::OfEngine(_, problem) | Self::OfQuota(problem) => problem,
        }
    }
}

/// How much an object takes from a budget: the value of the charged field, or 1 if the budget
/// counts objects.
fn amount(charge: &Charge, settings: &Settings) -> i64 {
    charge
        .field
        .map_or(1, |field| settings.number(field).unwrap_or(0).max(0))
}

impl<'a> Budgets<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        tenant_groups: BTreeMap<ManagedItem, TenantGroup<'a>>,
    ) -> Self {
        let mut budgets = Self {
            dialect: &*snapshot.dialect,
            tenant_groups,
            taken: BTreeMap::new(),
        };
        for (item, settings) in &snapshot.items {
            // Only objects are charged, and they sort before all other items.
            if item.object().is_none() {
                break;
            }
            budgets.update(item, None, Some(settings));
        }
        budgets
    }

    /// The quota comes first, since that is what a tenant can do something about.
    fn charges(&self, item: &ManagedItem, settings: &Settings) -> Vec<Charge> {
        let quota = self
            .tenant_groups
            .get(item)
            .into_iter()
            .flat_map(TenantGroup::charges);
        quota.chain(self.dialect.charges(item, settings)).collect()
    }

    /// What a paused group of a tenant will take from a quota once it goes on.
    fn promised(&self, item: &ManagedItem, charge: &Charge) -> i64 {
        match (&charge.budget, self.tenant_groups.get(item)) {
            (
                BudgetId::Quota(..),
                Some(TenantGroup {
                    promised: Some(settings),
                    ..
                }),
            ) => amount(charge, settings),
            _ => 0,
        }
    }

    pub fn update(&mut self, item: &ManagedItem, from: Option<&Settings>, to: Option<&Settings>) {
        if let Some(from) = from {
            for charge in self.charges(item, from) {
                self.taken.entry(charge.budget).or_default().remove(item);
            }
        }
        let Some(to) = to else { return };
        for charge in self.charges(item, to) {
            let amount = amount(&charge, to).max(self.promised(item, &charge));
            // Leaving out the objects that take nothing keeps a budget small.
            if amount > 0 {
                let budget = self.taken.entry(charge.budget).or_default();
                budget.insert(item.clone(), amount);
            }
        }
    }

    pub fn total(&self, budget: &BudgetId) -> i64 {
        let amounts = self
            .taken
            .get(budget)
            .into_iter()
            .flat_map(BTreeMap::values);
        amounts.fold(0, |total, amount| total.saturating_add(*amount))
    }

    /// Refuses settings that take more than before from a budget that has no room for it.
    pub fn check_fits(&self, item: &ManagedItem, to: &Settings) -> Result<(), Box<Excess>> {
        let empty = BTreeMap::new();
        for charge in self.charges(item, to) {
            let budget = self.taken.get(&charge.budget).unwrap_or(&empty);
            let wanted = amount(&charge, to);
            let held = budget.get(item).copied().unwrap_or(0);
            let total = (self.total(&charge.budget) - held).saturating_add(wanted);
            if wanted <= held || total <= charge.limit {
                continue;
            }
            if let (BudgetId::Quota(_, field), Some(group)) =
                (&charge.budget, self.tenant_groups.get(item))
                && let Some(problem) = group.exceeded(field, total)
            {
                return Err(Box::new(Excess::OfQuota(problem)));
            }
            let others = budget.iter().filter(|(other, _)| *other != item);
            let problem = Problem {
                field: charge.field.map(Into::into),
                ..exceeded(&charge, to, total, others)
            };
            return Err(Box::new(Excess::OfEngine(charge, problem)));
        }
        Ok(())
    }

    /// The settings in `to` that take less from a budget than they did in `from`.
    pub fn decreases(&self, item: &ManagedItem, from: &Settings, to: &Settings) -> Settings {
        let mut charges = self.charges(item, from);
        charges.retain(|charge| amount(charge, to) < amount(charge, from));
        to.filter(|field, _| charges.iter().any(|charge| charge.field == Some(field)))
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
