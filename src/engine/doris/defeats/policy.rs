//! What keeps an enabled policy or gate from acting.

use super::Defeats;
use crate::{
    api::{Metric, Operator, Reason},
    engine::doris::{
        Doris,
        release::Quirk::*,
        session_policies::SessionPolicy,
        variables::{GROUP, INSERT_TIMEOUT, MEMORY_LIMIT, QUERY_TIMEOUT},
    },
    model::{Clause, Name, Policy, Problem, Referents, Snapshot, User, Word},
};

impl Doris {
    pub(super) fn defeats_of_policy(
        &self,
        policy: &Policy,
        referents: &Referents,
        snapshot: &Snapshot,
    ) -> Defeats {
        let group = policy.group.as_ref().map(|id| &referents.group(id).name);
        if let Some(overload) = &policy.overload {
            let watched = overload.watch.as_ref().map(|id| &referents.group(id).name);
            return self.defeats_of_gate(group, watched);
        }
        let mut defeats = match (policy.user(), group) {
            (Some(user), _) if !policy.clauses.contains(&Clause::Cancel) => {
                self.defeats_of_variables(policy, user, snapshot)
            }
            (_, Some(group)) => self.defeats_in_group(group),
            _ => Defeats::default(),
        };
        if let Some(user) = policy.user()
            && !snapshot.directory.users.contains_key(user)
        {
            defeats.partial.push(format!(
                "user {user} does not exist, so the policy acts only if LDAP has a user spelt exactly so"
            ));
        }
        let is_exact = |clause: &Clause| matches!(clause, Clause::Threshold(metric, Operator::Equal, _) if *metric != Metric::Username);
        if policy.clauses.iter().any(is_exact) {
            let note = "a backend measures a query twice a second, so a condition with = hardly ever holds; use >=";
            defeats.partial.push(note.into());
        }
        defeats
    }

    fn defeats_in_group(&self, group: &Name) -> Defeats {
        let mut defeats = Defeats::from(self.groups_off());
        if let Some(forced) = self.config.variables.forced_group()
            && **group != *forced
        {
            defeats.partial.push(format!(
                "the global variable {GROUP} sends every query to group {forced}, so the policy acts only on \
                 sessions that choose group {group} themselves"
            ));
        }
        defeats
    }

    fn defeats_of_gate(&self, group: Option<&Name>, watched: Option<&Name>) -> Defeats {
        let whole = self
            .groups_off()
            .or_else(|| self.queue_off())
            .or_else(|| self.rules_off());
        let mut defeats = Defeats::from(whole);
        let Some(forced) = self.config.variables.forced_group() else {
            return defeats;
        };
        let cause = format!("the global variable {GROUP} sends every query to group {forced}");
        if let Some(watched) = watched.filter(|watched| ***watched != *forced) {
            let message = format!(
                "{cause}, so the queue of group {watched} stays empty; run SET GLOBAL {GROUP} = ''"
            );
            defeats
                .whole
                .get_or_insert(Reason::Overridden.because(message));
        } else if let Some(group) = group {
            let note =
                format!("{cause}, but only users whose default is group {group} are held back");
            defeats.partial.push(note);
        }
        defeats
    }

    fn defeats_of_variables(&self, policy: &Policy, user: &User, snapshot: &Snapshot) -> Defeats {
        let mut lost = Vec::new();
        let mut notes = Vec::new();
        let mut effects = 0;
        for clause in policy.clauses.iter() {
            let Clause::Set(name, value) = clause else {
                continue;
            };
            effects += 1;
            lost.extend(self.lost_variable(name, value, user, snapshot));
            if name.eq_ignore_ascii_case(GROUP) {
                notes.extend(self.unusable_group(value, user, snapshot));
            }
        }
        let mut defeats = Defeats::of_effects(effects, lost);
        defeats.partial.extend(notes);

        let priority = policy.fields.get("priority").and_then(|it| it.as_i64());
        let is_rival = |rival: &&SessionPolicy| rival.name != policy.name && rival.is_for(user);
        for rival in self.acting_policies(snapshot).iter().filter(is_rival) {
            let cause = format!("Doris applies only one policy to the sessions of user {user}");
            let name = &rival.name;
            match rival.priority.cmp(&priority.unwrap_or_default()) {
                std::cmp::Ordering::Greater => {
                    let message =
                        format!("{cause}, and policy {name} has a higher priority; merge the two");
                    defeats.whole = Some(Reason::Overridden.because(message).at("priority"));
                }
                std::cmp::Ordering::Equal => {
                    let note = format!(
                        "{cause}, and that may be policy {name}, which has the same priority"
                    );
                    defeats.partial.push(note);
                }
                std::cmp::Ordering::Less => {}
            }
        }
        defeats
    }

    /// The engine accepts any name and value in a policy, and skips those that it cannot set.
    fn lost_variable(
        &self,
        name: &Word,
        value: &Word,
        user: &User,
        snapshot: &Snapshot,
    ) -> Option<Problem> {
        let name = name.to_lowercase();
        if let Some(why) = self.config.variables.refusal(&name, value) {
            let message = format!(
                "no session can set {name} to {value}: {why}; correct spec.sessionVariables"
            );
            return Some(Reason::InvalidSpec.because(message).at("sessionVariables"));
        }
        let field = match name.as_str() {
            QUERY_TIMEOUT if self.release.has(LiveTimeouts) => "queryTimeout",
            INSERT_TIMEOUT if self.release.has(LiveTimeouts) => "insertTimeout",
            MEMORY_LIMIT if !self.release.has(SessionMemoryLimitWins) => "execMemLimit",
            _ => return None,
        };
        let properties = &snapshot.directory.users.get(user)?.properties;
        properties.number(field).filter(|limit| *limit > 0)?;
        let message = format!(
            "the {field} of user {user} comes before the variable {name}; change it in the user's routing instead"
        );
        Some(Reason::Overridden.because(message).at("sessionVariables"))
    }

    /// Why the queries of a user would fail in this group.
    fn unusable_group(&self, group: &str, user: &User, snapshot: &Snapshot) -> Option<String> {
        let name = group.parse().ok();
        let Some(name) = name.filter(|name| snapshot.copies(name).next().is_some()) else {
            return Some(format!(
                "group {group} does not exist, so the queries of user {user} fail"
            ));
        };
        let mut logins = snapshot.accounts.logins_of(user);
        if logins.all(|login| self.may_use(&login, &name, snapshot)) {
            return None;
        }
        Some(format!(
            "user {user} may not use group {group}, so that user's queries fail"
        ))
    }
}
