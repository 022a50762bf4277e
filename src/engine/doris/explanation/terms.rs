//! What binds a query once it has been admitted, and how its user can get round that. None of it
//! changes the verdict.

use std::collections::BTreeSet;

use super::Case;
use crate::{
    engine::doris::{
        NORMAL, policies,
        release::Quirk::*,
        variables::{INSERT_TIMEOUT, QUERY_TIMEOUT},
    },
    model::{Clause, GROUP, Name, Settings, Value, list},
};

impl<'a> Case<'a> {
    /// The enabled policies whose user conditions hold.
    fn own_policies(&self) -> impl Iterator<Item = (&'a Name, &'a Settings)> {
        let holds = |clause: &Clause| match clause {
            Clause::User(shown) => policies::is_shown_as(&self.login.user, shown),
            _ => true,
        };
        self.snapshot.policies().filter(move |(_, policy)| {
            policy.is("enabled") && policies::readable_clauses(policy).iter().all(holds)
        })
    }

    pub(super) fn policies(&mut self) {
        let describe = |(name, policy): (&Name, &Settings)| {
            let scope = match policy.text(GROUP) {
                Some(group) if !group.eq_ignore_ascii_case(&self.answer.group) => return None,
                Some(_) => "on the group",
                None => "on every group",
            };
            let terms = policy.get(policies::CLAUSES)?.to_string();
            Some(format!(
                "{name} ({scope}), {}",
                terms.trim_matches(['[', ']'])
            ))
        };
        let unknown = self
            .snapshot
            .policies_unknown
            .iter()
            .map(|problem| format!("unknown: {problem}"));
        self.answer.policies = self
            .own_policies()
            .filter_map(describe)
            .chain(unknown)
            .collect();
    }

    pub(super) fn timeouts(&mut self) {
        for (what, field, name) in [
            ("query", "queryTimeout", QUERY_TIMEOUT),
            ("insert", "insertTimeout", INSERT_TIMEOUT),
        ] {
            let own = self
                .snapshot
                .property(&self.login.user, field)
                .filter(|it| it.number().is_some_and(|n| n > 0));
            let by_policy = self.later_variable(name);
            let session = by_policy
                .as_ref()
                .map(|(value, policy)| {
                    (
                        &**value,
                        format!("policy {policy} sets the session variable {name}"),
                    )
                })
                .or_else(|| self.variable(name))
                .and_then(|(seconds, source)| {
                    Some(format!(
                        "{what} {}: {source}",
                        Value::Millis(seconds.parse::<i64>().ok()?.checked_mul(1000)?)
                    ))
                });
            let binds = own.is_some() && self.doris.release.has(LiveTimeouts);
            let force = if binds {
                "which a session cannot raise"
            } else {
                "as of the login"
            };
            let own = own.map(|limit| format!("{what} {limit}: the user's property, {force}"));
            if !binds && what == "query" {
                self.answer
                    .escapes
                    .push("SET query_timeout raises the time-out".into());
            }
            self.answer.timeouts.extend(own.or(session));
        }
        let queues = self
            .answer
            .copies
            .iter()
            .map(|copy| (copy, &self.snapshot.items[copy]));
        for (copy, group) in queues.filter(|(_, group)| self.doris.places(group) > 0) {
            self.answer.timeouts.push(
                match group.number("queueTimeout").filter(|millis| *millis > 0) {
                    Some(millis) => format!(
                        "queue {}: the queueTimeout of {copy}",
                        Value::Millis(millis * self.doris.release.queue_factor())
                    ),
                    None => {
                        format!("queue: until the query time-out, since {copy} has no queueTimeout")
                    }
                },
            );
        }
    }

    pub(super) fn escapes(&mut self, group: &Name) {
        let usable = |name: &&Name| {
            ***name == *NORMAL || !self.snapshot.ways_to_use(&self.login, name).is_empty()
        };
        let names = self
            .snapshot
            .groups()
            .filter_map(|(item, _)| item.object())
            .filter(|name| *name != group);
        let others: BTreeSet<&Name> = names.filter(usable).collect();
        let release = self.doris.release;
        let mut escapes = Vec::new();
        if !others.is_empty() {
            escapes.push(format!(
                "SET workload_group, or a hint, picks another group: {}",
                list(others)
            ));
        }
        if release.has(FirstGroups) {
            escapes
                .push("SET enable_pipeline_engine = false takes the query out of its group".into());
        } else {
            escapes.push(
                "SET bypass_workload_group = true skips the queue, but not the backends' limits"
                    .into(),
            );
        }
        if release.has(ExemptSessions) {
            escapes.push("SET internal_session = true skips the block rules".into());
        }
        let cache = if self.is_on("enable_sql_cache").is_some() {
            "on"
        } else {
            "off until SET enable_sql_cache"
        };
        escapes.push(format!(
            "the SQL cache ({cache}) answers a repeated query with no slot, even under a newer rule"
        ));
        self.answer.escapes.splice(..0, escapes);
    }
}
