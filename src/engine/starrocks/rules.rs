//! Block rules. A pattern or a digest is an entry in one of the cluster's blacklists. A partition
//! limit is a property of each bound user.

use std::sync::Arc;

use super::{StarRocks, effect};
use crate::{
    api::Reason,
    engine::{
        connection::Table,
        java,
        property::{Properties, property},
        sql,
    },
    model::{
        Dialect, Digest, ManagedItem, PARTITION_LIMIT, Problem, Rule, Snapshot, Unit::*, Want,
        Wants,
    },
};

pub(super) const SHOW: &str = "SHOW SQLBLACKLIST";
pub(super) const SHOW_DIGESTS: &str = "SHOW SQL DIGEST BLACKLIST";

const DIGEST: &str = "sqlDigest";
const SCAN_REMEDY: &str = "use spec.partitionNum, or a WorkloadPolicy on BeScanRows";
const REMEDIES: &[(&str, &str)] = &[
    ("sqlHash", "use spec.sql, or from 4.1.0 spec.sqlDigest"),
    (DIGEST, "it needs 4.1.0, so use spec.sql"),
    ("tabletNum", SCAN_REMEDY),
    ("cardinality", SCAN_REMEDY),
    ("requirePartitionFilter", SCAN_REMEDY),
];

/// What an enabled rule refuses.
pub(super) enum Ban {
    /// In the form that the engine stores.
    Text(Arc<str>),
    Digest(Digest),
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

/// Whether the pattern has the flag `x` and a `#`, which then begins a comment that ends with its
/// line.
fn has_comment(pattern: &str) -> bool {
    let sets_flag = |after: &str| {
        let mut flags = after.chars().take_while(char::is_ascii_alphabetic);
        flags.any(|flag| flag == 'x')
    };
    let has_hash = pattern.replace(r"\#", "").contains('#');
    has_hash && pattern.split("(?").skip(1).any(sets_flag)
}

/// The lexer reads `123` and `12e3` as numbers, and a digest cannot be quoted.
fn reads_as_number(digest: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    digest.splitn(2, 'e').all(is_digits)
}

pub(super) fn render_digest(digest: &Digest, wanted: bool) -> String {
    let verb = if wanted { "ADD" } else { "DELETE" };
    format!("{verb} SQL DIGEST BLACKLIST {digest}")
}

pub(super) fn read_digests(table: &Table) -> Result<Vec<ManagedItem>, Problem> {
    let rows = table.select(["Digests"])?;
    let digests = rows.filter_map(|[digest]| digest.parse().ok());
    Ok(digests.map(ManagedItem::Digest).collect())
}

impl StarRocks {
    /// `None` if the rule is disabled.
    pub(super) fn ban(&self, rule: &Rule) -> Result<Option<Ban>, Problem> {
        let mut fields = vec![
            ("sql", Text),
            (PARTITION_LIMIT, Count),
            ("global", Flag),
            ("enabled", Flag),
        ];
        if self.release.has_digest_blacklist() {
            fields.push((DIGEST, Text));
        }
        let known = fields
            .iter()
            .map(|&(field, unit)| property(field, field, unit, ""));
        let rule =
            Properties::new(known.collect()).declared_or(&rule.fields, self.name(), REMEDIES)?;
        for field in ["sql", DIGEST] {
            if rule.text(field).is_some() && !rule.is("global") {
                let what = format!("spec.{field} for single accounts");
                let remedy = "its blacklist binds everyone, so set global: true";
                return Err(self.unsupported(&what, remedy).at(field));
            }
        }
        let ban = if let Some(pattern) = rule.text("sql") {
            Ban::Text(self.pattern(pattern).map_err(|it| it.at("sql"))?)
        } else if let Some(digest) = rule.text(DIGEST) {
            Ban::Digest(self.digest(digest)?)
        } else {
            let most = self.partition_limit(rule.number(PARTITION_LIMIT), rule.is("global"));
            Ban::Partitions(most.map_err(|it| it.at(PARTITION_LIMIT))?)
        };
        let is_enabled = rule.get("enabled").is_none() || rule.is("enabled");
        Ok(is_enabled.then_some(ban))
    }

    fn partition_limit(&self, most: Option<i64>, is_global: bool) -> Result<i64, Problem> {
        if is_global {
            let remedy =
                "Sluice sets it for each user, so list the rule in each user's AccountRouting";
            return Err(self.unsupported("spec.partitionNum with global: true", remedy));
        }
        if !self.release.has_partition_limit() {
            return Err(self.unsupported("spec.partitionNum", "upgrade to 3.3.8 or later"));
        }
        most.filter(|most| *most <= i32::MAX.into())
            .ok_or_else(|| self.unsupported("this spec.partitionNum", "use one up to 2147483647"))
    }

    fn digest(&self, digest: &str) -> Result<Digest, Problem> {
        if reads_as_number(digest) {
            let remedy = "it would read that as a number, so use spec.sql";
            return Err(self.unsupported("this spec.sqlDigest", remedy).at(DIGEST));
        }
        digest
            .parse()
            .map_err(|error| Problem::invalid(DIGEST, error))
    }

    fn pattern(&self, pattern: &str) -> Result<Arc<str>, Problem> {
        if let Some(construct) = needs_its_case(pattern) {
            let remedy = r"it turns patterns and statements to lower case, so write a class such as [^0-9] for \D";
            return Err(self.unsupported(&format!("{construct} in spec.sql"), remedy));
        }
        if has_comment(pattern) && pattern.trim().contains('\n') {
            let remedy = "it joins the lines, so the comment would swallow the rest; remove it";
            return Err(self.unsupported("a comment in spec.sql", remedy));
        }
        if !self.release.shares_its_blacklist() && self.config.frontends > 1 {
            let remedy =
                "each keeps a blacklist of its own until it restarts, so upgrade to 3.5 or later";
            return Err(self.unsupported("spec.sql on several frontends", remedy));
        }
        let stored = normalise(pattern);
        if stored.is_empty() {
            return Err(self.unsupported("a blank spec.sql", r"it trims patterns, so write \s"));
        }
        if !java::is_well_formed(&stored) {
            // Java reads a few patterns that Sluice does not, and the engine has taken this one.
            if self.blacklist.contains_key(&*stored) {
                return Ok(stored.into());
            }
            let message = "spec.sql is not a regular expression that Sluice can read; correct it";
            return Err(Reason::InvalidSpec.because(message));
        }
        let can_occur = |word: &str| !word.contains(['\n', '\r', '\t']) && !word.contains("  ");
        if !java::could_find(&stored, can_occur) {
            let remedy = r"it turns each run of blanks in a statement into one space, so write \s";
            return Err(self.unsupported("a line break or a tab in spec.sql", remedy));
        }
        Ok(stored.into())
    }

    pub(super) fn rule_wants(&self, rule: &Rule) -> Result<Wants, Problem> {
        let ban = self.ban(rule)?;
        let mut wants = Wants::default();
        wants.items.push(match &ban {
            Some(Ban::Text(it)) => Want::present(ManagedItem::Pattern(it.clone()), Vec::new()),
            Some(Ban::Digest(it)) => Want::present(ManagedItem::Digest(it.clone()), Vec::new()),
            // The engine holds nothing for it. The claim keeps the resource for as long as routings
            // list it.
            _ => Want::new(ManagedItem::Rule(rule.name.clone()), None),
        });
        if let Some(ban) = &ban {
            effect::judge_rule(self, ban, &mut wants);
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
