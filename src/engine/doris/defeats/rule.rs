//! Whom a rule spares, and which statements it never sees.

use std::collections::BTreeSet;

use super::Defeats;
use crate::{
    api::Reason,
    engine::doris::{
        Doris,
        config::SPARE_ADMINS,
        release::Quirk::ExemptSessions,
        statement_kinds::may_name_a_command,
        variables::{self, INTERNAL_SESSION},
    },
    engine::openings,
    model::{Dialect, Rule, Snapshot, list},
};

impl Doris {
    pub(super) fn defeats_of_rule(&self, rule: &Rule, snapshot: &Snapshot) -> Defeats {
        let flag = |field| rule.fields.get(field).and_then(|value| value.as_bool());
        if flag("enabled") == Some(false) {
            return Defeats::default();
        }
        let mut defeats = match rule.fields.get("sql").and_then(|sql| sql.as_str()) {
            Some(pattern) if may_name_a_command(pattern) => self.defeats_of_pattern(pattern),
            _ => Defeats::default(),
        };
        defeats.whole = self.rules_off().or(defeats.whole);
        if flag("global") != Some(true) {
            return defeats;
        }
        if self.config.spares_admins && rule.goes_by_text() {
            let note = format!("the frontend setting {SPARE_ADMINS} exempts root and admin");
            defeats.partial.push(note);
        }
        if self.release.has(ExemptSessions) {
            for policy in self.acting_policies(snapshot) {
                if policy.value_of(INTERNAL_SESSION).and_then(variables::flag) == Some(true) {
                    let note = format!("policy {} exempts its user from rules", policy.name);
                    defeats.partial.push(note);
                }
            }
        }
        defeats
    }

    /// A pattern can be meant for statements on which this release tries no rule.
    fn defeats_of_pattern(&self, pattern: &str) -> Defeats {
        let missed = openings::missed(pattern, |words| self.exempt_by_beginning(words));
        if missed.commands.is_empty() {
            return Defeats::default();
        }
        let is_certain = missed.commands.iter().all(|it| it.is_certain);
        let commands = missed.commands.iter().map(|it| it.command.to_uppercase());
        let (engine, commands) = (self.name(), list(BTreeSet::from_iter(commands)));
        if missed.is_all && is_certain {
            let message = format!(
                "spec.sql matches only statements that begin with {commands}, and {engine} tries no rule on \
                 those; revoke the privilege for them instead"
            );
            return Defeats::from(Some(Reason::Unsupported.because(message).at("sql")));
        }
        let verb = if is_certain { "tries" } else { "may try" };
        Defeats {
            whole: None,
            partial: vec![format!(
                "{engine} {verb} no rule on statements that begin with {commands}, so this one has no effect on them"
            )],
        }
    }
}
