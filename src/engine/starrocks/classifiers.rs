//! Classifiers: their text, their weight, and which of them take queries from which.

use std::sync::{Arc, LazyLock};

use fancy_regex::Regex;

use super::{StarRocks, profile::Classifier};
use crate::{
    engine::{connection::Table, sql},
    model::{
        CostRange, Criteria, Dependent, INERT, ManagedItem, Name, Problem, Settings, Snapshot,
        Value, Word,
    },
};

/// The API's name for each condition, and the engine's.
const KEYS: [(&str, &str); 7] = [
    ("user", "user"),
    ("role", "role"),
    ("queryType", "query_type"),
    ("sourceIp", "source_ip"),
    ("db", "db"),
    ("planCpuCostRange", "plan_cpu_cost_range"),
    ("planMemCostRange", "plan_mem_cost_range"),
];

/// Stands for a database that was dropped. One that is created with the same name does not match.
const DROPPED_DATABASE: &str = "unknown";

/// Whether the engine shows these conditions as it shows those of a classifier that has lost a
/// database.
pub(super) fn has_lost_database(criteria: &Criteria) -> bool {
    criteria.databases.contains(DROPPED_DATABASE)
}

/// Whether it has lost all its databases, and so can never match again.
pub(super) fn looks_dead(criteria: &Criteria) -> bool {
    has_lost_database(criteria) && criteria.databases.len() == 1
}

/// Whether `remnant` is how the engine would show `whole` after some of its databases were dropped.
fn is_remnant_of(remnant: &Criteria, whole: &Criteria) -> bool {
    let is_known = |name: &Word| **name == *DROPPED_DATABASE || whole.databases.contains(name);
    let with_its_databases = || Criteria {
        databases: whole.databases.clone(),
        ..remnant.clone()
    };
    has_lost_database(remnant)
        && remnant.databases.len() <= whole.databases.len()
        && remnant.databases.iter().all(is_known)
        && with_its_databases() == *whole
}

/// CREATE needs a classifier, and some releases do not list a group that has none. No built-in role
/// ever matches.
pub(super) fn placeholder() -> Criteria {
    Criteria {
        user: "sluice_placeholder".parse().ok(),
        role: "public".parse().ok(),
        ..Criteria::default()
    }
}

/// The engine's weight of a classifier, multiplied by [`POINT`] so that every term is a whole
/// number.
pub(super) fn weight(criteria: &Criteria) -> usize {
    let plain = [&criteria.user, &criteria.role]
        .into_iter()
        .flatten()
        .count()
        + [criteria.cpu_cost, criteria.memory_cost]
            .into_iter()
            .flatten()
            .count();
    let query_types = (POINT / 10)
        .checked_div(criteria.query_types.len())
        .map_or(0, |bonus| POINT + bonus);
    let source = criteria
        .source
        .map_or(0, |subnet| POINT + POINT / 64 * usize::from(subnet.prefix));
    POINT * (plain + 10 * criteria.databases.len()) + query_types + source
}

const POINT: usize = 320;

/// The weight as the engine shows it.
pub(super) fn score(criteria: &Criteria) -> f64 {
    weight(criteria) as f64 / POINT as f64
}

/// Whether some query could meet both.
pub(super) fn overlap(a: &Criteria, b: &Criteria) -> bool {
    fn both<T>(a: Option<T>, b: Option<T>, meet: impl Fn(T, T) -> bool) -> bool {
        a.zip(b).is_none_or(|(a, b)| meet(a, b))
    }
    let costs = |a: CostRange, b: CostRange| {
        a.bounds().start < b.bounds().end && b.bounds().start < a.bounds().end
    };
    // A session may have several roles active.
    both(a.user.as_ref(), b.user.as_ref(), |a, b| a == b)
        && (a.query_types.is_empty()
            || b.query_types.is_empty()
            || !a.query_types.is_disjoint(&b.query_types))
        && (a.databases.is_empty()
            || b.databases.is_empty()
            || !a.databases.is_disjoint(&b.databases))
        && both(a.source, b.source, |a, b| a.covers(b) || b.covers(a))
        && both(a.cpu_cost, b.cpu_cost, costs)
        && both(a.memory_cost, b.memory_cost, costs)
}

/// Whether every query that meets `narrow` meets `wide`.
pub(super) fn covers(wide: &Criteria, narrow: &Criteria) -> bool {
    fn implied<T>(wide: Option<T>, narrow: Option<T>, within: impl Fn(T, T) -> bool) -> bool {
        wide.is_none_or(|wide| narrow.is_some_and(|narrow| within(wide, narrow)))
    }
    let costs = |a: CostRange, b: CostRange| {
        a.bounds().start <= b.bounds().start && b.bounds().end <= a.bounds().end
    };
    // There are just two query types.
    implied(wide.user.as_ref(), narrow.user.as_ref(), |a, b| a == b)
        && implied(wide.role.as_ref(), narrow.role.as_ref(), |a, b| a == b)
        && (wide.query_types.len() != 1 || wide.query_types == narrow.query_types)
        && (wide.databases.is_empty()
            || (!narrow.databases.is_empty() && wide.databases.is_superset(&narrow.databases)))
        && (wide.source.is_some_and(|it| it.prefix == 0)
            || implied(wide.source, narrow.source, |a, b| a.covers(b)))
        && (wide.cpu_cost == Some(CostRange::ANY) || implied(wide.cpu_cost, narrow.cpu_cost, costs))
        && implied(wide.memory_cost, narrow.memory_cost, costs)
}

pub(super) fn render(criteria: &Criteria) -> String {
    let conditions = criteria.conditions().filter_map(|(field, text)| {
        let (_, key) = KEYS.iter().find(|(known, _)| *known == field)?;
        Some(match field {
            "queryType" => format!(
                "{key} in ({})",
                text.split(',')
                    .map(sql::literal)
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
            _ => format!("{key}={}", sql::literal(&text)),
        })
    });
    format!("({})", conditions.collect::<Vec<_>>().join(", "))
}

/// Reads `(id=7, weight=13.05, user=u, query_type in (INSERT, SELECT), db='a,b',
/// plan_cpu_cost_range=[0.0, 1.0E9))`.
fn parse(text: &str) -> Option<(u64, Criteria)> {
    static CONDITION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(\w+)(?: in \(([^)]*)\)|='([^']*)'|=(\[[^)]*\))|=([^,]*))(?:, |$)")
            .expect("a valid pattern")
    });
    let (mut rest, mut id, mut criteria) = (
        text.strip_prefix('(')?.strip_suffix(')')?,
        None,
        Criteria::default(),
    );
    while !rest.is_empty() {
        let parts = CONDITION.captures(rest).ok()??;
        let value = parts.iter().skip(2).flatten().next()?.as_str();
        match &parts[1] {
            "id" => id = value.parse().ok(),
            "weight" => {}
            key => criteria
                .set(KEYS.iter().find(|(_, known)| *known == key)?.0, value)
                .ok()?,
        }
        rest = &rest[parts[0].len()..];
    }
    Some((id?, criteria))
}

impl StarRocks {
    /// The classifiers that name this user, or with `None` those that name no user.
    pub(super) fn classifiers_of(&self, user: Option<&Word>) -> &[Classifier] {
        let from = self
            .classifiers
            .partition_point(|it| it.criteria.user.as_ref() < user);
        let to = self
            .classifiers
            .partition_point(|it| it.criteria.user.as_ref() <= user);
        &self.classifiers[from..to]
    }

    /// What is left of a classifier that names a database which has been dropped.
    pub(super) fn remnant_of(&self, criteria: &Criteria, group: &Name) -> Option<ManagedItem> {
        if criteria.databases.is_empty() {
            return None;
        }
        let mut classifiers = self.classifiers_of(criteria.user.as_ref()).iter();
        let remnant =
            classifiers.find(|it| it.group == **group && is_remnant_of(&it.criteria, criteria))?;
        Some(ManagedItem::Classifier {
            criteria: remnant.criteria.clone(),
            group: group.clone(),
        })
    }

    /// Dropping another group's id would switch that classifier off, so only ids read for this
    /// group are sent.
    pub(super) fn render_classifier(
        &self,
        group: &Name,
        criteria: &Criteria,
        wanted: bool,
    ) -> Option<String> {
        let alter = format!("ALTER RESOURCE GROUP {}", sql::identifier(group));
        if wanted {
            return Some(format!("{alter} ADD {}", render(criteria)));
        }
        // ADD does not look for duplicates.
        let same = self
            .classifiers_of(criteria.user.as_ref())
            .iter()
            .filter(|it| it.group == **group && *it.criteria == *criteria);
        let ids: Vec<String> = same.map(|it| it.id.to_string()).collect();
        (!ids.is_empty()).then(|| format!("{alter} DROP ({})", ids.join(", ")))
    }

    pub(super) fn read_classifiers(
        &mut self,
        table: &Table,
        snapshot: &mut Snapshot,
    ) -> Result<(), Problem> {
        let placeholder = placeholder();
        for [group, type_, text] in table.select(["name", "type", "classifiers"])? {
            let Some((id, criteria)) = parse(text) else {
                let description = format!("classifier {text} of group {group}");
                snapshot.unmanaged_dependents.push(Dependent {
                    worker: None,
                    description,
                    group: Some(group.into()),
                    rules: Vec::new(),
                });
                continue;
            };
            // A group without classifiers has one row with no condition.
            if criteria == placeholder || criteria == Criteria::default() {
                continue;
            }
            let criteria = Arc::new(criteria);
            if let Ok(group) = group.parse() {
                let mut content = Settings::default();
                if looks_dead(&criteria) {
                    content = content.with(INERT, Value::Flag(true));
                }
                let criteria = criteria.clone();
                let item = ManagedItem::Classifier { criteria, group };
                snapshot.items.insert(item, content);
            }
            self.classifiers.push(Classifier {
                criteria,
                group: group.into(),
                id,
                first: type_ == "SHORT_QUERY",
            });
        }
        self.classifiers.sort();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, near};

    fn criteria(text: &str) -> Criteria {
        text.parse().unwrap()
    }

    #[test]
    fn the_engines_text_reads_as_what_was_sent() {
        let shown = "(id=10021, weight=26.425, user=u1, role=r1, query_type in (INSERT, SELECT), db='sales,hr', \
            source_ip=10.0.0.0/24, plan_cpu_cost_range=[0.0, 1.0E9), plan_mem_cost_range=[-1.5, 100.0))";
        let sent = criteria(
            "user=u1; role=r1; queryType=select,insert; db=hr,sales; sourceIp=10.0.0.0/24; planCpuCostRange=[0,1e9); \
             planMemCostRange=[-1.5, 100)",
        );
        assert_eq!(parse(shown), Some((10021, sent.clone())));
        assert_eq!(score(&sent), 26.425);
        assert_eq!(sent.to_string().parse(), Ok(sent));
    }

    #[test]
    fn a_condition_that_is_not_known_makes_the_whole_unreadable() {
        assert_eq!(parse("(id=1, weight=2.0, user=u1, warehouse=w)"), None);
        assert_eq!(parse("(id=0, weight=0.0)"), Some((0, Criteria::default())));
    }

    #[test]
    fn conditions_overlap_and_cover_as_the_queries_they_match_do() {
        for (a, b, overlaps, a_covers_b) in [
            ("user=u1", "user=u2", false, false),
            ("role=r1", "role=r2", true, false),
            (
                "user=u1; queryType=select,insert",
                "user=u1; role=r1",
                true,
                true,
            ),
            ("queryType=select", "queryType=insert", false, false),
            ("queryType=select", "user=u1", true, false),
            ("sourceIp=10.0.0.9/16", "sourceIp=10.0.7.0/24", true, true),
            ("sourceIp=10.0.7.0/24", "sourceIp=10.0.0.0/16", true, false),
            ("sourceIp=10.0.7.0/24", "sourceIp=10.0.8.0/24", false, false),
            ("db=a,b", "db=a", true, true),
            ("db=a", "db=b", false, false),
            (
                "planCpuCostRange=[0,10)",
                "planCpuCostRange=[10,20)",
                false,
                false,
            ),
            (
                "planCpuCostRange=[0,10)",
                "planCpuCostRange=[5,10)",
                true,
                true,
            ),
        ] {
            let (a, b) = (criteria(a), criteria(b));
            assert_eq!(
                (overlap(&a, &b), covers(&a, &b)),
                (overlaps, a_covers_b),
                "({a}) and ({b})"
            );
        }
    }

    #[test]
    fn fuzz_classifiers() {
        let shown = "(id=7, weight=26.4, user=u1, role=r1, query_type in (INSERT, SELECT), db='a,b', \
            source_ip=10.0.0.0/24, plan_cpu_cost_range=[0.0, 1.0E9))";
        check(near([shown]), |text| {
            if let Some((_, found)) = parse(&text).filter(|(_, it)| *it != Criteria::default()) {
                assert!(covers(&found, &found) && overlap(&found, &found) && score(&found) >= 1.0);
                assert_eq!(criteria(&found.to_string()), found);
            }
        });
    }
}
