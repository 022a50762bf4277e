//! The classifiers of other groups that take a routing's queries.

use std::collections::BTreeSet;

use super::{
    StarRocks,
    classifiers::{covers, looks_dead, overlap, score, weight},
    profile::Classifier,
};
use crate::{
    api::{QueryType, Reason},
    model::{CostRange, Criteria, Wants, list},
};

/// Reports the classifiers that beat those of a routing or tie with them. The routing is
/// `Overridden` if none of its queries is sure to reach its group.
pub(super) fn judge(
    engine: &StarRocks,
    classifiers: &[Criteria],
    group: &str,
    is_short_query: bool,
    wants: &mut Wants,
) {
    let mut defeats = Vec::new();
    for criteria in classifiers {
        let rank = (is_short_query, weight(criteria));
        let contest = Contest::new(candidates(engine, criteria), criteria, group, rank);
        let subject = format!("a query that matches both ({criteria}) and one of these");
        wants.notes.extend(contest.notes(&subject));
        if let Some(winners) = contest.winners() {
            defeats.push(format!(
                "classifier ({criteria}) has score {}, and on each of its queries {winners}; drop \
                 that one, or add a condition to spec.classifiers",
                score(criteria)
            ));
        }
    }
    if defeats.len() == classifiers.len()
        && let Some(message) = defeats.pop()
    {
        wants.caveat = Some(Reason::Overridden.because(message).at("classifiers"));
    }
}

/// The same for the routing of all users, whose classifiers all have this rank.
pub(super) fn judge_all_users(
    engine: &StarRocks,
    group: &str,
    rank: (bool, usize),
    wants: &mut Wants,
) {
    let any_query = Criteria::default();
    let mut candidates = candidates(engine, &any_query);
    // The routings of roles are meant to win.
    candidates.retain(|it| it.criteria.cpu_cost != Some(CostRange::ANY));
    let contest = Contest::new(candidates, &any_query, group, rank);
    let subject = "a query that matches one of these";
    wants.notes.extend(contest.notes(subject));
    if let Some(winners) = contest.winners() {
        let message = format!("on every query, classifier {winners}; drop that one");
        wants.caveat = Some(Reason::Overridden.because(message));
    }
}

/// The classifiers that could take some of these queries. That of a user's own routing is meant to
/// beat wider ones, so it is no rival to them.
fn candidates<'a>(engine: &'a StarRocks, ours: &Criteria) -> Vec<&'a Classifier> {
    let Some(user) = &ours.user else {
        let all = engine.classifiers.iter();
        return all.filter(|it| !routes_one_user(&it.criteria)).collect();
    };
    let of_anyone = engine.classifiers_of(None).iter();
    of_anyone.chain(engine.classifiers_of(Some(user))).collect()
}

fn routes_one_user(criteria: &Criteria) -> bool {
    criteria.user.is_some() && criteria.query_types.len() == 2 && criteria.conditions().count() == 2
}

/// One classifier, and those that rank at least as high on some of its queries.
struct Contest<'a> {
    ours: &'a Criteria,
    rank: (bool, usize),
    /// Those of the same group.
    allies: Vec<&'a Classifier>,
    rivals: Vec<&'a Classifier>,
}

impl<'a> Contest<'a> {
    fn new(
        mut candidates: Vec<&'a Classifier>,
        ours: &'a Criteria,
        group: &str,
        rank: (bool, usize),
    ) -> Self {
        candidates.retain(|it| {
            it.rank() >= rank && !looks_dead(&it.criteria) && overlap(&it.criteria, ours)
        });
        let (allies, rivals) = candidates.into_iter().partition(|it| it.group == group);
        Self {
            ours,
            rank,
            allies,
            rivals,
        }
    }

    fn notes(&self, subject: &str) -> Vec<String> {
        let mut notes = Vec::new();
        for (ties, effect) in [(false, "goes there"), (true, "may go to either group")] {
            let rivals = self.rivals.iter().filter(|it| self.ties(it) == ties);
            let rivals: BTreeSet<String> = rivals.map(|it| describe(it)).collect();
            if !rivals.is_empty() {
                notes.push(format!("{subject} {effect}: {}", list(&rivals)));
            }
        }
        notes
    }

    fn ties(&self, rival: &Classifier) -> bool {
        rival.rank() == self.rank
    }

    /// Says what takes all the queries, if anything does. One rival may take the SELECTs and
    /// another the INSERTs.
    fn winners(&self) -> Option<String> {
        let mut winners = BTreeSet::new();
        for query_type in [QueryType::Select, QueryType::Insert] {
            let types = &self.ours.query_types;
            if !types.is_empty() && !types.contains(&query_type) {
                continue;
            }
            let queries = Criteria {
                query_types: [query_type].into(),
                ..self.ours.clone()
            };
            let winner = self.rivals.iter().find(|it| self.takes(it, &queries))?;
            let how = if self.ties(winner) {
                "ties with it, so the engine picks either"
            } else {
                "wins"
            };
            winners.insert(format!("{}, {how}", describe(winner)));
        }
        Some(Vec::from_iter(winners).join(", or "))
    }

    fn takes(&self, rival: &Classifier, queries: &Criteria) -> bool {
        let saves_some =
            |ally: &&Classifier| ally.rank() > rival.rank() && overlap(&ally.criteria, queries);
        covers(&rival.criteria, queries) && !self.allies.iter().any(saves_some)
    }
}

fn describe(classifier: &Classifier) -> String {
    let precedence = if classifier.first {
        ", which is short_query and so comes first"
    } else {
        ""
    };
    format!(
        "({}) of group {}{precedence}, score {}",
        classifier.criteria,
        classifier.group,
        score(&classifier.criteria)
    )
}
