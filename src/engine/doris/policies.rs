//! Workload policies. Conditions and actions cannot be altered, and read back in lower case. A
//! policy is bound to one copy of a group, and does not show which.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use super::{
    Doris, Version, lockout,
    release::{ONLY_4, Quirk::*, Releases, SINCE_2_1},
};
use crate::{
    api::{Metric, Operator, Reason},
    engine::{
        connection::Table,
        failure::MissingFeature,
        property::{Properties, property},
        sql,
    },
    model::{
        Change, Clause, Dependent, Dialect, GROUP, ManagedItem, Name, Policy, Problem, Referents,
        Settings, Snapshot, Unit, Value, Want, Wants, list,
    },
};

pub(super) const SELECT: &str = "SELECT NAME, `CONDITION`, `ACTION`, PRIORITY, ENABLED, WORKLOAD_GROUP FROM internal.information_schema.workload_policy";

pub(super) const CLAUSES: &str = "clauses";
const COMPUTE_GROUP: &str = "computeGroup";

const METRICS: &[(Releases, (Metric, &str))] = &[
    (SINCE_2_1, (Metric::QueryTime, "query_time")),
    (SINCE_2_1, (Metric::BeScanRows, "be_scan_rows")),
    (SINCE_2_1, (Metric::BeScanBytes, "be_scan_bytes")),
    (
        ONLY_4,
        (
            Metric::BeScanBytesFromRemoteStorage,
            "be_scan_bytes_from_remote_storage",
        ),
    ),
    (
        SINCE_2_1,
        (Metric::QueryBeMemoryBytes, "query_be_memory_bytes"),
    ),
    (SINCE_2_1, (Metric::Username, "username")),
];

fn metric_words() -> impl Iterator<Item = (Metric, &'static str)> {
    METRICS.iter().map(|(_, row)| *row)
}

pub(super) fn properties() -> Properties {
    Properties::new(vec![
        property(GROUP, "workload_group", Unit::Text, ""),
        property("priority", "priority", Unit::Count, "0"),
        property("enabled", "enabled", Unit::Flag, "true"),
    ])
}

pub(super) fn clauses(settings: &Settings) -> Option<&[Clause]> {
    match settings.get(CLAUSES) {
        Some(Value::Clauses(clauses)) => Some(clauses),
        _ => None,
    }
}

/// Those of a policy's clauses that Sluice can read. A policy that was made by hand may have
/// others, and so does one whose action the release has lost.
pub(super) fn readable_clauses(settings: &Settings) -> Cow<'_, [Clause]> {
    match settings.get(CLAUSES) {
        Some(Value::Text(text)) => respelt(text).split(';').filter_map(read_clause).collect(),
        _ => clauses(settings).unwrap_or_default().into(),
    }
}

/// Whether the engine would show this name so in a policy.
pub(super) fn is_shown_as(name: &str, shown: &str) -> bool {
    if name.is_ascii() {
        return name.eq_ignore_ascii_case(shown);
    }
    respelt(&name.to_lowercase()) == shown
}

/// Refuses conditions that no query can meet together.
fn check_satisfiable(clauses: &[Clause]) -> Result<(), Problem> {
    let refuse = |metric: Metric| {
        let message =
            format!("no query can meet all the conditions on {metric:?}; correct spec.conditions");
        Err(Reason::InvalidSpec.because(message).at("conditions"))
    };
    if clauses
        .iter()
        .filter(|it| matches!(it, Clause::User(_)))
        .count()
        > 1
    {
        return refuse(Metric::Username);
    }
    let mut ranges = BTreeMap::new();
    for clause in clauses {
        let Clause::Threshold(metric, operator, value) = clause else {
            continue;
        };
        let value = i128::from(value.number().unwrap_or_default());
        let (least, most) = match operator {
            Operator::Above => (value + 1, i128::MAX),
            Operator::AtLeast => (value, i128::MAX),
            Operator::Equal => (value, value),
            Operator::AtMost => (0, value),
            Operator::Below => (0, value - 1),
        };
        let range = ranges.entry(*metric).or_insert((least, most));
        *range = (range.0.max(least), range.1.min(most));
        if range.0 > range.1 {
            return refuse(*metric);
        }
    }
    Ok(())
}

impl Doris {
    pub(super) fn metrics(&self) -> impl Iterator<Item = Metric> {
        self.release.rows(METRICS).map(|(metric, _)| metric)
    }

    fn check_clauses(&self, clauses: &[Clause]) -> Result<(), Problem> {
        let refuse = |why: &str| Err(Reason::Unsupported.because(format!("{} {why}", self.name())));
        if self.release.has(FirstGroups) {
            return refuse(
                "has no workload policies; use an AccountRouting's queryTimeout or a SqlBlockRule instead",
            );
        }
        for clause in clauses {
            if let Clause::Threshold(metric, ..) = clause
                && !self.metrics().any(|known| known == *metric)
            {
                let known = self.metrics().filter(|known| *known != Metric::Username);
                return refuse(&format!(
                    "cannot honour the metric {metric:?} in spec.conditions; use one of {}",
                    list(known.map(|known| format!("{known:?}")))
                ));
            }
        }
        let names_a_user = clauses.iter().any(|it| matches!(it, Clause::User(_)));
        let cancels = clauses.contains(&Clause::Cancel);
        if names_a_user && cancels && (!self.release.has(CancelsByUser) || self.predates_4_1_3()) {
            return Err(MissingFeature::CancelByUser.problem());
        }
        let is_remote = |it: &Clause| {
            matches!(
                it,
                Clause::Threshold(Metric::BeScanBytesFromRemoteStorage, ..)
            )
        };
        if clauses.iter().any(is_remote) && self.predates_4_1_3() {
            return Err(MissingFeature::RemoteScanBytes.problem());
        }
        if !cancels && self.version >= Some(Version(4, 1, 4)) {
            return Err(MissingFeature::SessionVariables.problem());
        }

        let conditions = clauses.iter().filter(|clause| is_condition(clause)).count();
        let config = &self.config;
        for (field, count, setting, limit) in [
            ("conditions", conditions, "condition", config.max_conditions),
            (
                "sessionVariables",
                clauses.len() - conditions,
                "action",
                config.max_actions,
            ),
        ] {
            if count as i64 > limit {
                let message = format!(
                    "spec.{field} has {count} entries, and workload_max_{setting}_num_in_policy allows {limit}; remove some"
                );
                return Err(Reason::BudgetExceeded.because(message).at(field));
            }
        }
        check_satisfiable(clauses)
    }

    /// Whether this 4.x is known to lack what 4.1.3 added to policies. Master had the column
    /// for a rule's partition filter before it had those, and 4.0 got the column with 4.0.7. If it
    /// is there and the version does not tell, the engine's own refusal does.
    fn predates_4_1_3(&self) -> bool {
        match self.version {
            Some(version) if version >= Version(4, 1, 0) => version < Version(4, 1, 3),
            _ => self.rule_properties.get("requirePartitionFilter").is_none(),
        }
    }

    /// There is one policy for each copy of the group. The first has the plain name, and the others
    /// have their compute group as a suffix.
    pub(super) fn policy_wants(
        &self,
        policy: &Policy,
        referents: &Referents,
    ) -> Result<Wants, Problem> {
        self.check_clauses(&policy.clauses)?;
        let shown = as_shown(&policy.clauses);
        let written = Value::Clauses(policy.clauses.clone());
        let mut write_only = Settings::default();
        if shown != written {
            write_only = write_only.with(CLAUSES, written);
        }
        let group = policy.group.as_ref().map(|id| referents.group(id));
        let group_name = group.map(|group| &group.name);
        let declared = properties()
            .declared(&policy.fields, self.name())?
            .with(CLAUSES, shown)
            .with(GROUP, Value::text(group_name.map_or("", |name| name)));
        if declared.get("enabled") != Some(&Value::Flag(false)) {
            lockout::check_policy(&policy.clauses, group_name, &self.own_user)?;
        }

        let plain = Want {
            defaults: properties().defaults(),
            write_only,
            ..Want::new(ManagedItem::Policy(policy.name.clone()), Some(declared))
        };
        let mut wants = Wants {
            // Whether the policy has its effect depends on that user's account.
            users: policy.user().into_iter().cloned().collect(),
            ..Wants::default()
        };
        let Some(group) = group else {
            wants.items.push(plain);
            return Ok(wants);
        };
        for copy in self.copies(group) {
            let mut want = plain.clone();
            if let ManagedItem::Group {
                compute_group: Some(place),
                ..
            } = &copy
            {
                want.write_only = want.write_only.with(COMPUTE_GROUP, Value::text(place));
                if !wants.items.is_empty() {
                    let name = policy.name.suffixed(place);
                    want.item = ManagedItem::Policy(
                        name.map_err(|error| Reason::InvalidSpec.because(error))?,
                    );
                }
            }
            want.needs = vec![copy];
            wants.items.push(want);
        }
        Ok(wants)
    }

    pub(super) fn render_policy(&self, name: &Name, change: &Change) -> String {
        let name = sql::identifier(name);
        let Some(to) = &change.to else {
            return format!("DROP WORKLOAD POLICY IF EXISTS {name}");
        };
        let place = self.explicit(change.write_only.text(COMPUTE_GROUP));
        let assignments = |mut sent: Settings| {
            if let (Some(place), Some(group)) = (place, sent.text(GROUP)) {
                let qualified = Value::text(&format!("{place}.{group}"));
                sent = sent.with(GROUP, qualified);
            }
            sql::assignments(properties().write(&sent))
        };
        if change.from.is_some() {
            let rebound = to.filter(|field, _| field == GROUP && change.write_only_differs);
            return format!(
                "ALTER WORKLOAD POLICY {name} PROPERTIES ({})",
                assignments(change.differences().overlaid(&rebound))
            );
        }
        let clauses = clauses(&change.write_only)
            .or(clauses(to))
            .unwrap_or_default();
        let (conditions, actions): (Vec<_>, Vec<_>) =
            clauses.iter().partition(|clause| is_condition(clause));
        let joined = |clauses: Vec<&Clause>| {
            Vec::from_iter(clauses.into_iter().map(render_clause)).join(", ")
        };
        let set = assignments(to.unlike(&properties().defaults()));
        let properties = if set.is_empty() {
            set
        } else {
            format!(" PROPERTIES ({set})")
        };
        format!(
            "CREATE WORKLOAD POLICY {name} CONDITIONS ({}) ACTIONS ({}){properties}",
            joined(conditions),
            joined(actions)
        )
    }
}

/// Conditions and actions cannot be altered, so a second policy stands in while the first is
/// dropped and created.
pub(super) fn stand_ins(name: &Name, change: &Change, to: &Settings) -> Option<Vec<Want>> {
    let has_case = clauses(to)?
        .iter()
        .any(|clause| matches!(clause, Clause::User(_) | Clause::Set(..)));
    if change.differences().get(CLAUSES).is_none() && !(change.write_only_differs && has_case) {
        return None;
    }
    let mut stand_ins = Vec::new();
    if to.is("enabled")
        && let Ok(name) = name.suffixed("next")
    {
        stand_ins.push(Want {
            write_only: change.write_only.clone(),
            ..Want::new(ManagedItem::Policy(name), Some(to.clone()))
        });
    }
    Some(stand_ins)
}

/// The clauses as the engine will show them, which is in lower case.
pub(super) fn as_shown(clauses: &[Clause]) -> Value {
    let texts: Vec<String> = clauses
        .iter()
        .map(|clause| render_clause(clause).to_lowercase())
        .collect();
    read_clauses(&texts.join(";"))
}

fn is_condition(clause: &Clause) -> bool {
    matches!(clause, Clause::Threshold(..) | Clause::User(_))
}

fn render_clause(clause: &Clause) -> String {
    match clause {
        Clause::Threshold(metric, operator, value) => {
            let word = metric_words()
                .find(|(known, _)| known == metric)
                .map_or("", |(_, word)| word);
            format!(
                "{word} {} {}",
                operator.symbol(),
                value.number().unwrap_or_default()
            )
        }
        Clause::User(user) => format!("username = {}", sql::literal(user)),
        Clause::Cancel => "cancel_query".into(),
        Clause::Set(name, value) => format!(
            "set_session_variable {}",
            sql::literal(&format!("{name}={value}"))
        ),
    }
}

/// Makes Java's lower case and Rust's agree. The lower case of `İ` has a combining dot, which is
/// not a letter, and the two differ on when a `Σ` counts as ending a word.
fn respelt(text: &str) -> String {
    let text = text.replace("i\u{307}", "i");
    let letters = text.chars().zip(text.chars().skip(1).chain([' ']));
    let respell = |(letter, next): (char, char)| match letter {
        'σ' | 'ς' if next.is_alphabetic() => 'σ',
        'σ' => 'ς',
        _ => letter,
    };
    letters.map(respell).collect()
}

fn read_clause(text: &str) -> Option<Clause> {
    let words: Vec<&str> = text
        .split_whitespace()
        .map(|word| word.trim_matches(['"', '\'']))
        .collect();
    Some(match words[..] {
        ["cancel_query"] => Clause::Cancel,
        ["set_session_variable", pair] => {
            let (name, value) = pair.split_once('=')?;
            Clause::Set(name.parse().ok()?, value.parse().ok()?)
        }
        ["username", "=", user] => Clause::User(user.parse().ok()?),
        [metric, operator, number] => {
            let (metric, _) = metric_words()
                .find(|(known, word)| *word == metric && *known != Metric::Username)?;
            let operator = Operator::ALL
                .into_iter()
                .find(|known| known.symbol() == operator)?;
            let value = if metric.unit() == Unit::Millis {
                Value::Millis
            } else {
                Value::Count
            };
            Clause::Threshold(metric, operator, value(number.parse().ok()?))
        }
        _ => return None,
    })
}

/// Reads `query_time > 3000;cancel_query`. A policy that no spec could express stays text.
fn read_clauses(text: &str) -> Value {
    let clauses: Option<std::collections::BTreeSet<Clause>> =
        respelt(text).split(';').map(read_clause).collect();
    clauses.map_or_else(
        || Value::text(text),
        |clauses| Value::Clauses(Arc::from_iter(clauses)),
    )
}

pub(super) fn read(table: &Table, snapshot: &mut Snapshot) -> Result<(), Problem> {
    let properties = properties();
    for ([name, conditions, actions], cell) in table
        .select(["NAME", "CONDITION", "ACTION"])?
        .zip(table.records())
    {
        let settings = properties
            .read(cell)
            .with(CLAUSES, read_clauses(&format!("{conditions};{actions}")));
        match name.parse() {
            Ok(name) => snapshot.put(&ManagedItem::Policy(name), Some(settings)),
            Err(_) => snapshot.unmanaged_dependents.push(Dependent {
                worker: None,
                description: format!("policy {name}"),
                group: settings.text(GROUP).map(Into::into),
                rules: Vec::new(),
            }),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, near};

    #[test]
    fn a_name_reads_the_same_in_javas_lower_case_and_in_ours() {
        for (name, java) in [("a0Σ", "a0ς"), ("ΝΊΚΟΣ.Π", "νίκοσ.π"), ("İa", "i\u{307}a")]
        {
            let ours = read_clauses(&format!("username = '{name}'").to_lowercase());
            assert!(
                matches!(ours, Value::Clauses(_))
                    && ours == read_clauses(&format!("username = {java}")),
                "{name}"
            );
        }
    }

    #[test]
    fn each_patch_of_4_has_its_own_clauses() {
        use crate::engine::doris::Release;
        let by_user = read_clauses("username = ann;query_time > 9000;cancel_query");
        let remote = read_clauses("be_scan_bytes_from_remote_storage > 9;cancel_query");
        let variables = read_clauses("username = ann;set_session_variable k=v");
        for (version, has_partition_filter, expected) in [
            (None, false, ["4.1.3", "4.1.3", ""]),
            (None, true, ["", "", ""]),
            (Some(Version(4, 0, 5)), false, ["4.1.3", "4.1.3", ""]),
            (Some(Version(4, 1, 2)), true, ["4.1.3", "4.1.3", ""]),
            (Some(Version(4, 1, 3)), true, ["", "", ""]),
            (Some(Version(4, 1, 4)), true, ["", "", "4.1.4"]),
        ] {
            let shows = |column: &str| has_partition_filter || column != "RequirePartitionFilter";
            let doris = Doris {
                version,
                ..Doris::new(Release::V4, "sluice", None, shows)
            };
            for (value, release) in [&by_user, &remote, &variables].into_iter().zip(expected) {
                let Value::Clauses(clauses) = value else {
                    panic!("{value} was not read");
                };
                match doris.check_clauses(clauses) {
                    Ok(()) => assert_eq!(release, "", "{version:?} {value}"),
                    Err(problem) => {
                        assert_eq!(problem.reason, Reason::Unsupported);
                        assert!(!release.is_empty() && problem.message.contains(release));
                    }
                }
            }
        }
    }

    #[test]
    fn fuzz_clauses() {
        let texts = [
            "query_time > 3000;be_scan_rows >= 10;cancel_query",
            "username = ann;set_session_variable \"k=v\"",
        ];
        check(near(texts), |text| match read_clauses(&text) {
            Value::Clauses(clauses) => {
                let written: Vec<_> = clauses.iter().map(render_clause).collect();
                assert_eq!(read_clauses(&written.join(";")), Value::Clauses(clauses));
            }
            other => assert_eq!(other, Value::text(&text)),
        });
    }
}
