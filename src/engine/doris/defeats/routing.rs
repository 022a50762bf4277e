//! What comes before a user's properties: the session's variables, which start from the global ones
//! and which a policy can set.

use super::Defeats;
use crate::{
    api::Reason,
    engine::doris::{
        Doris,
        account_properties::TAGS,
        config::SPARE_ADMINS,
        release::Quirk::*,
        session_policies::SessionPolicy,
        variables::{
            self, BYPASS, GROUP, INSERT_TIMEOUT, INTERNAL_SESSION, MEMORY_LIMIT, QUERY_TIMEOUT,
        },
    },
    model::{Dialect, Name, Problem, Referents, Routing, Settings, Snapshot, User, Value},
};

const DEFAULT_QUERY_TIMEOUT_SECONDS: i64 = 900;

impl Doris {
    pub(super) fn defeats_of_routing(
        &self,
        routing: &Routing,
        users: &[User],
        referents: &Referents,
        snapshot: &Snapshot,
    ) -> Defeats {
        let declared = self.account_properties.remembered(&routing.fields);
        let group = routing.default_group.as_ref();
        let group = group.map(|id| &referents.group(id).name);
        let has_rules = !routing.rules.is_empty();

        let mut lost = self.lost_properties(&declared, users, snapshot);
        if has_rules {
            lost.extend(self.rules_off());
        }
        let other_effects = [group.is_some(), has_rules, !routing.groups.is_empty()];
        let effects = declared.iter().count() + other_effects.iter().filter(|it| **it).count();
        let mut defeats = Defeats::of_effects(effects, lost);
        // A routing is there to choose the group, so it is not Ready while it cannot.
        if let Some(problem) = group.and_then(|group| self.lost_default_group(group)) {
            defeats.whole = Some(problem);
        }

        for policy in self.acting_policies(snapshot) {
            let Some(user) = users.iter().find(|user| policy.is_for(user)) else {
                continue;
            };
            for (variable, field) in self.overridden_by(&policy, routing, group, &declared) {
                defeats.partial.push(format!(
                    "policy {} sets {variable} in the sessions of user {user}, which overrides spec.{field}",
                    policy.name
                ));
            }
        }
        if self.config.spares_admins
            && routing
                .rules
                .iter()
                .any(|id| referents.rule(id).goes_by_text())
            && users.iter().any(|user| matches!(&**user, "root" | "admin"))
        {
            let note = format!(
                "the frontend setting {SPARE_ADMINS} exempts root and admin from text rules"
            );
            defeats.partial.push(note);
        }
        if let Some(Value::Names(places)) = declared.get(TAGS)
            && self.release.has(ComputeGroups)
        {
            for place in places
                .iter()
                .filter(|it| !self.has_backend(Some(it), snapshot))
            {
                let note =
                    format!("compute group {place} has no backend, so the user's queries fail");
                defeats.partial.push(note);
            }
        }
        defeats
    }

    fn lost_default_group(&self, group: &Name) -> Option<Problem> {
        if let Some(problem) = self.groups_off() {
            return Some(problem);
        }
        if self.config.variables.forced_group() == Some(group) {
            return None;
        }
        self.routing_overridden()
    }

    /// Why no user's default group counts.
    pub(in crate::engine::doris) fn routing_overridden(&self) -> Option<Problem> {
        let forced = self.config.variables.forced_group()?;
        let message = format!(
            "the global variable {GROUP} sends every query to group {forced}, whatever its user's default; \
             run SET GLOBAL {GROUP} = ''"
        );
        Some(Reason::Overridden.because(message).at("defaultGroupRef"))
    }

    /// The properties that the engine stores and then does not go by.
    fn lost_properties(
        &self,
        declared: &Settings,
        users: &[User],
        snapshot: &Snapshot,
    ) -> Vec<Problem> {
        let limit = |field| declared.number(field).filter(|limit| *limit > 0);
        let variables = &self.config.variables;
        let mut lost = Vec::new();
        if limit("execMemLimit").is_some()
            && self.release.has(SessionMemoryLimitWins)
            && variables.number(MEMORY_LIMIT).is_none_or(|bytes| bytes > 0)
        {
            let message = format!(
                "{} ignores spec.execMemLimit while the variable {MEMORY_LIMIT} is above 0, as it is by default; \
                 run SET GLOBAL {MEMORY_LIMIT} = -1, or limit the memory of the group",
                self.name()
            );
            lost.push(Reason::Overridden.because(message).at("execMemLimit"));
        }
        if limit("cpuResourceLimit").is_some() && self.release.has(IgnoresCpuResourceLimit) {
            let message = format!(
                "the backends of {} ignore spec.cpuResourceLimit; use the group's maxCpuPercent instead",
                self.name()
            );
            lost.push(Reason::Unsupported.because(message).at("cpuResourceLimit"));
        }
        if let Some(insert_timeout) = limit("insertTimeout") {
            let query_timeout =
                limit("queryTimeout").unwrap_or_else(|| self.query_timeout_of(users, snapshot));
            if insert_timeout < query_timeout {
                let message = format!(
                    "spec.insertTimeout does nothing, because an INSERT may also run for the query time-out of {}; \
                     set a queryTimeout that is no longer",
                    Value::Millis(query_timeout)
                );
                lost.push(Reason::Overridden.because(message).at("insertTimeout"));
            }
        }
        lost
    }

    /// The shortest query time-out among these users, in milliseconds.
    fn query_timeout_of(&self, users: &[User], snapshot: &Snapshot) -> i64 {
        let global = self.config.variables.number(QUERY_TIMEOUT);
        let global = global
            .unwrap_or(DEFAULT_QUERY_TIMEOUT_SECONDS)
            .saturating_mul(1000);
        let of_user = |user| {
            let account = snapshot.directory.users.get(user);
            let own = account.and_then(|account| account.properties.number("queryTimeout"));
            own.filter(|millis| *millis > 0).unwrap_or(global)
        };
        users.iter().map(of_user).min().unwrap_or(global)
    }

    /// The variables that a policy sets against a routing, each with the field that it overrides.
    fn overridden_by(
        &self,
        policy: &SessionPolicy,
        routing: &Routing,
        group: Option<&Name>,
        declared: &Settings,
    ) -> Vec<(&'static str, &'static str)> {
        let is_on = |variable| policy.value_of(variable).and_then(variables::flag) == Some(true);
        let mut overridden = Vec::new();
        if let Some(group) = group {
            if policy
                .value_of(GROUP)
                .is_some_and(|it| it != group.to_lowercase())
            {
                overridden.push((GROUP, "defaultGroupRef"));
            }
            if is_on(BYPASS) {
                overridden.push((BYPASS, "defaultGroupRef"));
            }
        }
        if !routing.rules.is_empty() && self.release.has(ExemptSessions) && is_on(INTERNAL_SESSION)
        {
            overridden.push((INTERNAL_SESSION, "blockRuleRefs"));
        }
        if !self.release.has(LiveTimeouts) {
            for (variable, field) in [
                (QUERY_TIMEOUT, "queryTimeout"),
                (INSERT_TIMEOUT, "insertTimeout"),
            ] {
                if declared.get(field).is_some() && policy.value_of(variable).is_some() {
                    overridden.push((variable, field));
                }
            }
        }
        overridden
    }
}
