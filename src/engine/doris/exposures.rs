//! What escapes protection in a live Doris, whatever resources there are.

use super::{Doris, NORMAL, variables::GROUP};
use crate::model::{Analyzer, Dependent, Exposure, Snapshot, Warning, Worker};

impl Doris {
    pub(super) fn all_exposures(&self, snapshot: &Snapshot) -> Vec<Exposure> {
        let mut exposures = Vec::new();
        for (subject, switched_off) in [
            ("the groups", self.groups_off()),
            ("the queues", self.queue_off()),
            ("the block rules", self.rules_off()),
        ] {
            if let Some(problem) = switched_off {
                exposures.push(Warning::GlobalOverride.about(subject, problem.message));
            }
        }
        if let Some(problem) = self.routing_overridden() {
            let subject = format!("variable {GROUP}");
            exposures.push(Warning::GlobalOverride.about(subject, problem.message));
        }

        for (item, group) in snapshot.groups() {
            if item.object().is_some_and(|name| **name == *NORMAL) && !self.is_limited(group) {
                let message = "it has no limit, and takes the queries of new accounts, of LDAP \
                    users and of any session that asks for it; declare it with maxConcurrency and \
                    a queue";
                exposures.push(Warning::UnlimitedGroup.about(item, message));
            }
        }
        for dependent in snapshot.outside_dependents() {
            exposures.extend(self.exposure_of(dependent, snapshot));
        }
        exposures
    }

    fn exposure_of(&self, dependent: &Dependent, snapshot: &Snapshot) -> Option<Exposure> {
        let (fallback, remedy) = match dependent.worker.as_ref()? {
            Worker::Account => (
                None,
                "set its default_workload_group by hand, since no routing can have its name",
            ),
            Worker::Load { creator } => (
                Some(&**creator),
                "pause it, set its property workload_group with ALTER ROUTINE LOAD, and resume it",
            ),
            Worker::View => (
                Some("admin"),
                "set its property workload_group with ALTER MATERIALIZED VIEW",
            ),
        };
        let fallback = fallback.and_then(|user| snapshot.default_group(&user.parse().ok()?));
        let group = dependent.group.as_deref().or(fallback).unwrap_or(NORMAL);
        let name = group.parse().ok()?;
        let copies: Vec<_> = snapshot.copies(&name).collect();
        let is_unlimited = copies
            .iter()
            .any(|it| !self.is_limited(&snapshot.items[*it]));

        let (warning, cause) = match dependent.worker {
            _ if copies.is_empty() => (Warning::UnusableGroup, "which does not exist"),
            Some(Worker::Account) if is_unlimited => {
                (Warning::UnlimitedAccount, "which has no limit")
            }
            Some(Worker::Load { .. } | Worker::View) if group == NORMAL => (
                Warning::JobInDefaultGroup,
                "beside whatever else has no group",
            ),
            _ => return None,
        };
        let message = format!("it runs in group {group}, {cause}; {remedy}");
        Some(warning.about(&dependent.description, message))
    }
}
