//! Settings that Doris accepts, and that its guides warn of.

use std::collections::BTreeMap;

use super::{
    Doris, NORMAL, defeats,
    group_properties::{CPU_HARD_LIMIT, CPU_SHARE, MEMORY_LIMIT, OVERCOMMIT, TAG},
    groups::slots,
    policies,
};
use crate::{
    api::Metric,
    engine::{failure::MissingFeature, java},
    model::{Advice, Clause, GROUP, ManagedItem, Settings, Snapshot, Value, Warning, list},
};

const WHOLE: i64 = 100 * Value::PERCENT;

/// The shares that add up on a backend.
const SHARES: [(&str, &str); 6] = [
    ("minCpuPercent", "CPU"),
    ("maxCpuPercent", "CPU"),
    ("minMemoryPercent", "memory"),
    ("maxMemoryPercent", "memory"),
    (CPU_HARD_LIMIT, "CPU"),
    (MEMORY_LIMIT, "memory"),
];

impl Doris {
    pub(super) fn advice(&self, world: &Snapshot) -> Vec<Advice> {
        let (mut advice, defaults) = (Vec::new(), self.group_properties.defaults());
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        let has_other_groups = world
            .groups()
            .any(|(item, _)| item.object().is_some_and(|name| **name != *NORMAL));
        for (item, settings) in world
            .items
            .iter()
            .take_while(|(item, _)| item.object().is_some())
        {
            let mut warn = |warning, field, message: String| {
                advice.push(Advice {
                    warning,
                    item: item.clone(),
                    field,
                    message,
                })
            };
            match item {
                ManagedItem::Group {
                    name,
                    compute_group,
                } => {
                    let set = settings.unlike(&defaults);
                    advise_group(settings, &set, &mut warn);
                    if **name == *NORMAL && has_other_groups && !is_limited(settings, &set) {
                        let risk = "so an account with no routing can crowd out the other groups";
                        warn(
                            Warning::UnlimitedGroup,
                            "",
                            format!(
                                "{item} is unlimited, {risk}; declare it with maxConcurrency and a queue"
                            ),
                        );
                    }
                    for share in SHARES {
                        if let Some(parts) = set.number(share.0).filter(|parts| *parts > 0) {
                            shares
                                .entry((compute_group, settings.text(TAG), share))
                                .or_default()
                                .push((item, parts));
                        }
                    }
                }
                ManagedItem::Rule(_) => advise_rule(settings, &mut warn),
                _ => advise_policy(settings, &mut warn),
            }
        }
        for ((.., (field, resource)), takers) in shares {
            advice.extend(advise_headroom(field, resource, &takers));
        }
        advice
    }
}

/// Warns the group with the largest share if the shares of one backend's CPU or memory add up to
/// all of it.
fn advise_headroom(
    field: &'static str,
    resource: &str,
    takers: &[(&ManagedItem, i64)],
) -> Option<Advice> {
    let total = takers.iter().map(|(_, parts)| parts).sum();
    if total < WHOLE {
        return None;
    }
    let (largest, _) = takers.iter().max_by_key(|(_, parts)| parts)?;
    let message = format!(
        "{field} adds up to {} over {}, which leaves no {resource} headroom for the backend's own work; \
         keep the sum below 100%",
        Value::Percent(total),
        list(takers.iter().map(|(item, _)| item))
    );
    Some(Advice {
        warning: Warning::NoHeadroom,
        item: (*largest).clone(),
        field,
        message,
    })
}

/// Before 4.x a memory limit is soft unless overcommit is off.
fn hard_memory_limit(group: &Settings, set: &Settings) -> Option<&'static str> {
    ["maxMemoryPercent", MEMORY_LIMIT]
        .into_iter()
        .find(|field| set.get(field).is_some() && !group.is(OVERCOMMIT))
}

pub(super) fn is_limited(group: &Settings, set: &Settings) -> bool {
    slots(group).is_some()
        || set
            .get("maxCpuPercent")
            .or(set.get(CPU_HARD_LIMIT))
            .is_some()
        || hard_memory_limit(group, set).is_some()
}

/// `set` is what differs from the defaults.
fn advise_group(
    group: &Settings,
    set: &Settings,
    warn: &mut impl FnMut(Warning, &'static str, String),
) {
    let has_room = group
        .number("maxQueueSize")
        .is_some_and(|places| places > 0);
    match slots(group) {
        Some(0) => warn(
            Warning::NoSlots,
            "maxConcurrency",
            "maxConcurrency is 0, so no query of this group ever runs".into(),
        ),
        Some(slots) if !has_room => warn(
            Warning::NoQueue,
            "maxConcurrency",
            format!(
                "maxConcurrency has no queue, so a query beyond {slots} is rejected at once; set maxQueueSize"
            ),
        ),
        _ => {}
    }
    for (field, why) in defeats::idle_fields(set) {
        warn(Warning::IdleField, field, why);
    }
    let queues = has_room && slots(group).is_some();
    if !queues && let Some(field) = hard_memory_limit(group, set) {
        let remedy = "set maxConcurrency and maxQueueSize, so that they wait instead";
        warn(
            Warning::NoQueue,
            field,
            format!("a hard memory limit with no queue cancels queries under load; {remedy}"),
        );
    }
    if let Some(share) = set
        .number(CPU_SHARE)
        .filter(|share| *share > 0 && !(2..=10_000).contains(share))
    {
        let ranges = "v1 takes 2 to 262144, and v2 1 to 10000";
        warn(
            Warning::CpuShareOutOfRange,
            CPU_SHARE,
            format!("cpuShare {share} is outside the cgroup's range ({ranges}); use 2 to 10000"),
        );
    }
}

fn advise_rule(rule: &Settings, warn: &mut impl FnMut(Warning, &'static str, String)) {
    if rule.is("global") && rule.is("enabled") {
        let remedy = "list it in the blockRuleRefs of the accounts that it is meant for";
        warn(
            Warning::BindsEveryone,
            "global",
            format!("the rule binds everyone, root and the dashboards included; {remedy}"),
        );
    }
    if let Some(Err(why)) = rule.text("sql").map(|pattern| java::finds(pattern, "")) {
        warn(
            Warning::UntestedRegex,
            "sql",
            format!("{why}; the engine will refuse it too, unless only Java has this syntax"),
        );
    }
}

fn advise_policy(policy: &Settings, warn: &mut impl FnMut(Warning, &'static str, String)) {
    let clauses = policies::clauses(policy).unwrap_or_default();
    let names_a_user = clauses.iter().any(|it| matches!(it, Clause::User(_)));
    // Without an engine to ask, any release of the dialect may be meant.
    let is_remote = |it: &Clause| {
        matches!(
            it,
            Clause::Threshold(Metric::BeScanBytesFromRemoteStorage, ..)
        )
    };
    if clauses.iter().any(is_remote) {
        warn(
            Warning::NeedsLaterRelease,
            "conditions",
            MissingFeature::RemoteScanBytes.problem().message,
        );
    }
    if names_a_user && clauses.contains(&Clause::Cancel) {
        warn(
            Warning::NeedsLaterRelease,
            "conditions",
            MissingFeature::CancelByUser.problem().message,
        );
    } else if names_a_user {
        warn(
            Warning::NeedsLaterRelease,
            "action",
            MissingFeature::SessionVariables.problem().message,
        );
    }
    if policy.is("enabled") && policy.text(GROUP).is_none() && !names_a_user {
        warn(
            Warning::BindsEveryone,
            "allQueries",
            "the policy binds everyone, loads and the dashboards included; give it a groupRef"
                .into(),
        );
    }
}
