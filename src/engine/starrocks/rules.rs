//! Block rules. A text rule is an entry of the cluster's blacklist; a partition limit is a property
//! of each bound user.

use std::sync::Arc;

use super::StarRocks;
use crate::{
    api::Reason,
    engine::{
        connection::Table,
        property::{Properties, property},
        sql,
    },
    model::{
        Dialect, ManagedItem, PARTITION_LIMIT, Problem, Rule, Snapshot, Unit::*, Want, Wants, list,
    },
};

pub(super) const SHOW: &str = "SHOW SQLBLACKLIST";

const SCAN_REMEDY: &str = "use spec.partitionNum, or a WorkloadPolicy on BeScanRows";
const REMEDIES: &[(&str, &str)] = &[
    ("sqlHash", "use spec.sql"),
    ("tabletNum", SCAN_REMEDY),
    ("cardinality", SCAN_REMEDY),
    ("requirePartitionFilter", SCAN_REMEDY),
];

/// What an enabled rule refuses.
pub(super) enum Ban {
    /// In the form that the engine stores.
    Text(Arc<str>),
    Partitions(i64),
}

/// What the engine does to a pattern, and to each statement that it is tried on.
pub(super) fn normalise(text: &str) -> String {
    let lower = text.trim_matches(|c| c <= ' ').to_lowercase();
    lower
        .split([' ', '\t', '\n', '\x0B', '\x0C', '\r'])
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// The first construct that means something else in lower case, as `\D` does.
fn needs_its_case(pattern: &str) -> Option<String> {
    let mut rest = pattern.chars();
    while let Some(first) = rest.next() {
        let flags = rest
            .as_str()
            .strip_prefix('?')
            .and_then(|after| after.split(|c: char| !c.is_alphabetic() && c != '-').next());
        match first {
            '\\' => match rest.next() {
                Some(letter) if letter.is_uppercase() || matches!(letter, 'p' | 'c') => {
                    return Some(format!(r"\{letter}"));
                }
                _ => {}
            },
            '(' if flags.is_some_and(|flags| flags.contains('U') || flags.contains("-i")) => {
                return Some(format!("(?{})", flags?));
            }
            _ => {}
        }
    }
    None
}

impl StarRocks {
    /// `None` if the rule is disabled.
    pub(super) fn ban(&self, rule: &Rule) -> Result<Option<Ban>, Problem> {
        let fields = [
            ("sql", Text),
            (PARTITION_LIMIT, Count),
            ("global", Flag),
            ("enabled", Flag),
        ];
        let known = Properties(
            fields
                .map(|(field, unit)| property(field, field, unit, ""))
                .into(),
        );
        let rule = known.declared_or(&rule.fields, self.name(), REMEDIES)?;
        let ban = match (
            rule.text("sql"),
            rule.number(PARTITION_LIMIT),
            rule.is("global"),
        ) {
            (Some(pattern), _, true) => Ban::Text(self.pattern(pattern)?),
            (Some(_), _, false) => {
                return Err(self
                    .unsupported(
                        "spec.sql for single accounts",
                        "its blacklist binds everyone, so set global: true",
                    )
                    .at("sql"));
            }
            (None, Some(_), false) if self.version < [3, 3, 8] => {
                return Err(self
                    .unsupported("spec.partitionNum", "upgrade to 3.3.8 or later")
                    .at("partitionNum"));
            }
            (None, Some(most), false) if most <= i32::MAX.into() => Ban::Partitions(most),
            (None, _, false) => {
                return Err(self
                    .unsupported("this spec.partitionNum", "use one up to 2147483647")
                    .at("partitionNum"));
            }
            (None, _, true) => {
                let remedy = "a global limit would cancel every user's own, so list the rule in each user's AccountRouting";
                return Err(self
                    .unsupported("spec.partitionNum with global: true", remedy)
                    .at("partitionNum"));
            }
        };
        let is_enabled = rule.get("enabled").is_none() || rule.is("enabled");
        Ok(is_enabled.then_some(ban))
    }

    fn pattern(&self, pattern: &str) -> Result<Arc<str>, Problem> {
        if let Some(construct) = needs_its_case(pattern) {
            let remedy = r"it turns patterns and statements to lower case, so write a class such as [^0-9] for \D";
            return Err(self
                .unsupported(&format!("{construct} in spec.sql"), remedy)
                .at("sql"));
        }
        if self.version < [3, 5, 0] && self.config.frontends > 1 {
            let remedy =
                "each keeps a blacklist of its own until it restarts, so upgrade to 3.5 or later";
            return Err(self
                .unsupported("spec.sql on several frontends", remedy)
                .at("sql"));
        }
        let stored = normalise(pattern);
        if stored.is_empty() {
            return Err(self
                .unsupported("a blank spec.sql", r"it trims patterns, so write \s")
                .at("sql"));
        }
        Ok(stored.into())
    }

    pub(super) fn rule_wants(&self, rule: &Rule) -> Result<Wants, Problem> {
        let Some(Ban::Text(pattern)) = self.ban(rule)? else {
            // The engine holds nothing for it. The claim keeps the resource for as long as routings
            // list it.
            return Ok(Wants {
                items: vec![Want::new(ManagedItem::Rule(rule.name.clone()), None)],
                ..Wants::default()
            });
        };
        let switch = &self.config.blacklist;
        let mut wants = Wants::default();
        wants
            .items
            .push(Want::present(ManagedItem::Pattern(pattern), Vec::new()));
        wants.notes.extend(switch.doubt());
        if !switch.off.is_empty() {
            wants.caveat = Some(Reason::SwitchedOff.because(format!(
                "the blacklist has the entry, but enable_sql_blacklist is false on {}, so it blocks nothing there; set \
                 enableSqlBlacklist: true in the EngineCluster, or the setting in fe.conf",
                list(&switch.off)
            )));
        }
        Ok(wants)
    }

    pub(super) fn render_pattern(&self, pattern: &str, wanted: bool) -> Option<String> {
        if wanted {
            return Some(format!("ADD SQLBLACKLIST {}", sql::literal(pattern)));
        }
        let id = self.blacklist.get(pattern)?;
        Some(format!("DELETE SQLBLACKLIST {id}"))
    }

    pub(super) fn read_blacklist(
        &mut self,
        table: &Table,
        snapshot: &mut Snapshot,
    ) -> Result<(), Problem> {
        let entries = table.select(["Id", "Forbidden SQL"])?;
        self.blacklist = entries
            .filter_map(|[id, pattern]| Some((pattern.into(), id.parse().ok()?)))
            .collect();
        snapshot.items.extend(
            self.blacklist
                .keys()
                .map(|pattern| (ManagedItem::Pattern(pattern.clone()), Default::default())),
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, near};

    #[test]
    fn a_pattern_is_stored_trimmed_and_in_lower_case() {
        assert_eq!(
            normalise(" (?i)SELECT \t\n\\*  FROM Größe\n"),
            r"(?i)select \* from größe"
        );
    }

    #[test]
    fn what_lower_case_would_change_is_found() {
        for (pattern, found) in [
            (r"select\S+", Some(r"\S")),
            (r"\Qcount(*)\E", Some(r"\Q")),
            (r"\p{Alpha}", Some(r"\p")),
            (r"(?iU)\w", Some("(?iU)")),
            (r"(?-i:ABC)", Some("(?-i)")),
            (r"(?is)SELECT\s+\\D(?!UNION)(?:USE)\(?U", None),
        ] {
            assert_eq!(needs_its_case(pattern).as_deref(), found, "{pattern}");
        }
    }

    #[test]
    fn fuzz_a_stored_pattern_is_stored_as_it_is() {
        check(
            near([" (?i)SELECT \t\\*  FROM Größe\n", r"(?-i:A)\p{L}\\D"]),
            |pattern| {
                let stored = normalise(&pattern);
                assert_eq!(normalise(&stored), stored);
                assert!(needs_its_case(&pattern).is_none_or(|_| pattern.contains(['\\', '('])));
            },
        );
    }
}
