//! What Doris refuses although the schema allows it, as far as that depends on the values that an
//! object ends up with, or on its being created. What a release lacks is refused by each kind's
//! file.

use super::{Doris, release::Quirk::UnicodeNames, rules};
use crate::{
    api::{ORDERED_LIMITS, Reason},
    engine::java,
    model::{Change, Dialect, ManagedItem, Name, Problem, Settings},
};

const UNICODE_NAMES: &str = "enable_unicode_name_support";

impl Doris {
    pub(super) fn refusal(&self, change: &Change) -> Result<(), Problem> {
        let (Some(name), Some(to)) = (change.item.object(), &change.to) else {
            return Ok(());
        };
        if change.from.is_none() {
            self.check_name(name)?;
        }
        match &change.item {
            ManagedItem::Group { .. } => check_ranges(to, change),
            ManagedItem::Rule(_) if rules::is_created(change) => check_name_of_rule(name, to),
            _ => Ok(()),
        }
    }

    fn check_name(&self, name: &Name) -> Result<(), Problem> {
        let allows_unicode = self.config.variables.flag(UNICODE_NAMES);
        if name.is_ascii() || allows_unicode.unwrap_or(self.release.has(UnicodeNames)) {
            return Ok(());
        }
        let message = format!(
            "{} takes no name such as {name} while the variable {UNICODE_NAMES} is false; use ASCII letters, \
             or set that variable with SET GLOBAL and restart Sluice",
            self.name()
        );
        Err(Reason::Unsupported.because(message).at("name"))
    }
}

/// The schema compares each pair too, but only if a spec has both.
fn check_ranges(to: &Settings, change: &Change) -> Result<(), Problem> {
    for (low, high) in ORDERED_LIMITS {
        if let (Some(low_value), Some(high_value)) = (to.get(low), to.get(high))
            && low_value.number() > high_value.number()
        {
            return Err(Reason::InvalidSpec.because(format!(
                "{} would have a {low} of {low_value} above its {high} of {high_value}, which Doris refuses; \
                 set both",
                change.item
            )));
        }
    }
    Ok(())
}

/// Doris tries a new rule's regex on the rule's name. For a rule without one it tries the word
/// NULL.
pub(super) fn check_name_of_rule(name: &Name, rule: &Settings) -> Result<(), Problem> {
    let (field, message) = match rule.text("sql") {
        Some(pattern) if java::finds_quickly(pattern, name) == Ok(true) => (
            "sql",
            format!(
                "Doris creates no rule whose regex matches its name, {name}; narrow the regex, or set spec.name"
            ),
        ),
        None if name.contains("NULL") => (
            "name",
            format!(
                "Doris takes the word NULL in the name {name} only for a rule with a regex; change spec.name"
            ),
        ),
        _ => return Ok(()),
    };
    Err(Reason::InvalidSpec.because(message).at(field))
}
