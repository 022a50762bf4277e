//! Whom a rule spares, and which statements it never sees.

use std::collections::BTreeSet;

use super::Defeats;
use crate::{
    api::Reason,
    engine::doris::{
        Doris,
        config::SPARE_ADMINS,
        openings::openings,
        release::Quirk::ExemptSessions,
        statement_kinds::may_name_a_command,
        variables::{self, INTERNAL_SESSION},
    },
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
        let mut commands = BTreeSet::new();
        let mut can_match_nothing_else = true;
        let mut is_certain = true;
        for opening in openings(pattern) {
            let exempt = self.exempt_by_beginning(&opening.text);
            // These words also occur in the middle of ordinary queries and writes.
            let exempt = exempt
                .filter(|it| opening.is_anchored || !matches!(it.command, "set" | "desc" | "use"));
            can_match_nothing_else &= opening.is_anchored && exempt.is_some();
            if let Some(exempt) = exempt {
                commands.insert(exempt.command.to_uppercase());
                is_certain &= exempt.is_certain;
            }
        }
        if commands.is_empty() {
            return Defeats::default();
        }
        let (engine, commands) = (self.name(), list(commands));
        if can_match_nothing_else && is_certain {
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
