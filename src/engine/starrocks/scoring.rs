//! Tries the classifiers on one query as the engine does. What is not known of the query is never
//! guessed.

use std::cmp::Reverse;

use super::{
    StarRocks,
    classifiers::{looks_dead, weight},
    profile::Classifier,
    routing::BUILT_IN_ROLES,
};
use crate::{
    api::QueryType,
    model::{CostRange, Criteria, QueryFacts, User},
};

#[derive(Debug, PartialEq)]
pub(super) enum Fit {
    Matches,
    /// It turns on these options of `sluice explain`, which were not given.
    Depends(Vec<&'static str>),
    /// These conditions do not hold.
    Fails(Vec<&'static str>),
}

fn fit(criteria: &Criteria, query_type: QueryType, facts: &QueryFacts) -> Fit {
    let mut failed = Vec::new();
    let mut unknown = Vec::new();
    // `holds` is `None` if the option that would tell was not given.
    let mut test = |condition, option, holds: Option<bool>| match holds {
        Some(true) => {}
        Some(false) => failed.push(condition),
        None => unknown.push(option),
    };
    if let Some(role) = criteria.role.as_deref() {
        let is_active = |roles: &Vec<String>| {
            !BUILT_IN_ROLES.contains(&role) && roles.iter().any(|it| it == role)
        };
        test("role", "--role", facts.roles.as_ref().map(is_active));
    }
    if !criteria.query_types.is_empty() {
        test(
            "queryType",
            "--sql",
            Some(criteria.query_types.contains(&query_type)),
        );
    }
    if let Some(subnet) = criteria.source {
        test(
            "sourceIp",
            "--source-ip",
            facts.source.map(|ip| subnet.covers(ip.into())),
        );
    }
    if looks_dead(criteria) {
        test("db", "--database", Some(false));
    } else if !criteria.databases.is_empty() {
        let are_known = !facts.databases.is_empty();
        let are_listed = facts
            .databases
            .iter()
            .all(|read| criteria.databases.contains(read.as_str()));
        test("db", "--database", are_known.then_some(are_listed));
    }
    let within = |range: CostRange, cost: Option<f64>| {
        if range == CostRange::ANY {
            return Some(true);
        }
        Some(range.bounds().contains(&cost?))
    };
    if let Some(range) = criteria.cpu_cost {
        test(
            "planCpuCostRange",
            "--cpu-cost",
            within(range, facts.cpu_cost),
        );
    }
    if let Some(range) = criteria.memory_cost {
        test(
            "planMemCostRange",
            "--memory-cost",
            within(range, facts.memory_cost),
        );
    }

    if !failed.is_empty() {
        Fit::Fails(failed)
    } else if !unknown.is_empty() {
        Fit::Depends(unknown)
    } else {
        Fit::Matches
    }
}

impl Classifier {
    /// The highest among those that match wins.
    pub(super) fn rank(&self) -> (bool, usize) {
        (self.first, weight(&self.criteria))
    }
}

impl StarRocks {
    /// Every classifier that does not name another user, the highest first.
    pub(super) fn ranking(
        &self,
        user: &User,
        query_type: QueryType,
        facts: &QueryFacts,
    ) -> Vec<(&Classifier, Fit)> {
        let own = self.classifiers.iter().filter(|it| {
            it.criteria
                .user
                .as_deref()
                .is_none_or(|named| *named == **user)
        });
        let mut ranking: Vec<_> = own
            .map(|it| (it, fit(&it.criteria, query_type, facts)))
            .collect();
        ranking.sort_by_key(|(classifier, _)| (Reverse(classifier.rank()), classifier.id));
        ranking
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::{
        super::{classifiers::score, release::Release},
        *,
    };

    /// The groups and scores of the classifiers that match a SELECT of Alice's from 192.168.1.7,
    /// best first.
    fn matches(classifiers: &[(&str, &str)], facts: QueryFacts) -> Vec<(String, f64)> {
        let mut engine = StarRocks::new("sluice", Release::V3_5, Arc::default(), |_| true);
        for (id, (group, criteria)) in (1..).zip(classifiers) {
            let criteria = Arc::new(criteria.parse().unwrap());
            engine.classifiers.push(Classifier {
                criteria,
                group: (*group).into(),
                id,
                first: *group == "short",
            });
        }
        let facts = QueryFacts {
            source: Some([192, 168, 1, 7].into()),
            ..facts
        };
        let ranking = engine
            .ranking(&"Alice".parse().unwrap(), QueryType::Select, &facts)
            .into_iter();
        ranking
            .filter(|(_, fit)| *fit == Fit::Matches)
            .map(|(it, _)| (it.group.clone(), score(&it.criteria)))
            .collect()
    }

    #[track_caller]
    fn assert_ranks(classifiers: &[(&str, &str)], expected: &[(&str, f64)]) {
        let expected: Vec<_> = expected
            .iter()
            .map(|(group, score)| ((*group).to_owned(), *score))
            .collect();
        assert_eq!(matches(classifiers, QueryFacts::default()), expected);
    }

    #[test]
    fn the_guide_more_conditions_win() {
        assert_ranks(
            &[
                ("a", "user=Alice"),
                ("b", "user=Alice; sourceIp=192.168.1.0/24"),
            ],
            &[("b", 2.375), ("a", 1.0)],
        );
    }

    #[test]
    fn the_guide_a_narrower_range_of_addresses_wins() {
        assert_ranks(
            &[
                ("a", "user=Alice; sourceIp=192.168.1.0/16"),
                ("b", "user=Alice; sourceIp=192.168.1.0/24"),
            ],
            &[("b", 2.375), ("a", 2.25)],
        );
    }

    #[test]
    fn the_guide_fewer_query_types_win() {
        assert_ranks(
            &[
                ("d", "user=Alice; queryType=insert,select"),
                ("c", "user=Alice; queryType=select"),
            ],
            &[("c", 2.1), ("d", 2.05)],
        );
    }

    #[test]
    fn an_address_beats_a_query_type_although_the_guides_formulas_say_otherwise() {
        assert_ranks(
            &[
                ("type", "user=Alice; queryType=select"),
                ("address", "user=Alice; sourceIp=192.168.1.0/24"),
            ],
            &[("address", 2.375), ("type", 2.1)],
        );
    }

    #[test]
    fn any_match_in_the_short_query_group_comes_first() {
        assert_ranks(
            &[
                ("a", "user=Alice; queryType=select"),
                ("short", "user=Alice"),
            ],
            &[("short", 1.0), ("a", 2.1)],
        );
    }

    #[test]
    fn each_condition_is_held_against_the_query() {
        let classifiers = [
            ("other_user", "user=alice"),
            ("insert", "queryType=insert"),
            ("far", "sourceIp=192.168.2.0/24"),
            ("one_db", "db=sales"),
            ("both_dbs", "db=sales,hr,web"),
            ("role", "role=analyst"),
            ("built_in", "role=db_admin"),
            ("below", "planCpuCostRange=[0, 100)"),
            ("from", "planCpuCostRange=[100, 200)"),
            ("unknown", "planMemCostRange=[0, 1e18)"),
        ];
        let facts = QueryFacts {
            roles: Some(vec!["analyst".into(), "db_admin".into()]),
            databases: vec!["sales".into(), "hr".into()],
            cpu_cost: Some(100.0),
            ..QueryFacts::default()
        };
        let expected = [("both_dbs", 30.0), ("role", 1.0), ("from", 1.0)]
            .map(|(group, score)| (group.to_owned(), score));
        assert_eq!(matches(&classifiers, facts), expected);
    }
}
