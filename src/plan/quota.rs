//! The tenants' quotas on the sums of their groups' fields. Each is a budget like those of the
//! engine, so every step of a plan stays within it, and shares shrink before others grow.

use std::collections::BTreeMap;

use super::{ownership::Ownership, planner::Planner};
use crate::{
    api::{Amount, Amounts, Kind, Reason},
    model::{
        BudgetId, COUNTED_KINDS, Charge, Desired, Id, ManagedItem, Problem, Settings, Sum, Want,
    },
    resolve::Tenancy,
};

/// A copy of a group that counts towards a tenant's quota.
#[derive(Clone)]
pub(super) struct TenantGroup<'a> {
    pub tenancy: Tenancy<'a>,
    /// What a paused group is to have once it goes on. It takes that much already.
    pub promised: Option<Settings>,
}

impl TenantGroup<'_> {
    pub fn charges(&self) -> impl Iterator<Item = Charge> {
        let sums = self.tenancy.tenant.quota.sums.iter();
        sums.map(|sum| Charge {
            budget: budget(self.tenancy.id, sum),
            field: Some(sum.field),
            limit: sum.limit,
        })
    }

    pub fn exceeded(&self, field: &str, total: i64) -> Option<Problem> {
        let sums = &self.tenancy.tenant.quota.sums;
        let sum = sums.iter().find(|sum| sum.field == field)?;
        let message = format!(
            "the tenant's groups would have a {field} of {} together, above its quota of {}; lower \
             it here or in another group, or {}",
            sum.value(total),
            sum.value(sum.limit),
            self.tenancy.ask_to(&format!("raise spec.quota.{field}"))
        );
        Some(Reason::QuotaExceeded.because(message).at(field))
    }
}

fn budget(tenant: &Id, sum: &Sum) -> BudgetId {
    BudgetId::Quota(tenant.name.clone(), sum.field)
}

/// Refuses a group that leaves a field unlimited although the quota limits its sum.
pub(super) fn check_limited(tenancy: &Tenancy, group: &Want) -> Result<(), Problem> {
    let declared = group.declared.clone().unwrap_or_default();
    let Some(sum) = tenancy.tenant.quota.escaped_by(&declared) else {
        return Ok(());
    };
    let (field, limit) = (sum.field, sum.value(sum.limit));
    let message = format!(
        "the tenant's quota for {field} is {limit}, and this group has no such limit; set \
         spec.{field}"
    );
    Err(Reason::QuotaExceeded.because(message).at(field))
}

impl<'a> Ownership<'a> {
    /// The groups that tenants hold or are to get, those of deleted resources included.
    pub fn tenant_groups(&self) -> BTreeMap<ManagedItem, TenantGroup<'a>> {
        let mut groups = BTreeMap::new();
        for plan in &self.plans {
            let (Some(tenancy), Kind::WorkloadGroup) =
                (plan.resolved.tenancy, plan.resolved.id().kind)
            else {
                continue;
            };
            for item in plan.claim.items().chain(&plan.keeps) {
                let paused_want = plan
                    .want(item)
                    .filter(|_| plan.resolved.paused_until.is_some());
                let promised = paused_want.and_then(Want::target);
                groups.insert(item.clone(), TenantGroup { tenancy, promised });
            }
        }
        groups
    }
}

impl Planner<'_> {
    /// Notes on each EngineTenant how much of its quota is used.
    pub fn report_usage(&mut self) {
        let plans = self.ownership.plans.iter();
        let tenants = plans.filter(|plan| plan.resolved.id().kind == Kind::EngineTenant);
        let tenants = tenants.map(|plan| plan.position).collect();
        let counts = self.ownership.resolution.tenant_counts(&tenants);
        for plan in &mut self.ownership.plans {
            let Ok(Desired::Tenant(tenant)) = &plan.resource().desired else {
                continue;
            };
            let mut used = Amounts::new();
            for (kind, field) in COUNTED_KINDS {
                let count = counts.get(&(plan.position, kind)).copied().unwrap_or(0);
                used.insert(field.into(), Amount(count.into()));
            }
            for sum in &tenant.quota.sums {
                let total = self.budgets.total(&budget(plan.resolved.id(), sum));
                if sum.is_declared || total > 0 {
                    used.insert(sum.field.into(), sum.amount(total));
                }
            }
            plan.verdict.amounts = used;
        }
    }
}
