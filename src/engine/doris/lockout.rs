//! Refuses what would cut Sluice off from the engine. In 4.x a text rule or a policy reaches only its SELECTs.

use fancy_regex::Regex;
use md5::{Digest, Md5};

use super::{NORMAL, policies, usage};
use crate::{
    api::{Metric, Operator, Reason},
    model::{Clause, Name, Problem, Settings},
};

/// Every SELECT that Sluice sends.
fn own_queries() -> Vec<String> {
    [policies::SELECT, usage::ACTIVE, usage::VIEW_DATABASES]
        .map(String::from)
        .into_iter()
        .chain([usage::views_in("db")])
        .collect()
}

/// The most that one of those is taken to use.
fn own_peak(metric: Metric) -> i64 {
    match metric {
        Metric::QueryTime => 500,
        Metric::BeScanRows => 100,
        Metric::BeScanBytes => 64 << 10,
        Metric::QueryBeMemoryBytes => 1 << 20,
        Metric::BeScanBytesFromRemoteStorage | Metric::CpuTime | Metric::Username => 1,
    }
}

const FEWEST_CONNECTIONS: i64 = 8;
const SHORTEST_TIMEOUT_MS: i64 = 5000;

/// The first text in which a Java regex finds something, as far as a Rust engine can tell. The engine has the last word.
pub(super) fn search<'a>(pattern: &str, texts: &[&'a str]) -> Option<&'a str> {
    let mut pieces = pattern.split(r"\Q");
    let mut translated = pieces.next().unwrap_or_default().to_owned();
    for (quoted, rest) in pieces.map(|piece| piece.split_once(r"\E").unwrap_or((piece, ""))) {
        translated.extend([&fancy_regex::escape(quoted), rest]);
    }
    let regex = Regex::new(&translated).ok()?;
    texts.iter().copied().find(|text| regex.is_match(text).unwrap_or(false))
}

/// For a rule that binds Sluice's account.
pub(super) fn check_rule(name: &Name, rule: &Settings) -> Result<(), Problem> {
    let queries = own_queries();
    let queries: Vec<&str> = queries.iter().map(String::as_str).collect();
    let by_regex = || search(rule.text("sql")?, &queries);
    let by_hash = || {
        let hash = rule.text("sqlHash")?;
        queries.iter().copied().find(|query| format!("{:x}", Md5::digest(query)) == hash)
    };
    match rule.is("enabled").then(|| by_regex().or_else(by_hash)).flatten() {
        Some(query) => Err(Reason::SelfLockout.because(format!(
            "rule {name} would block Sluice's own `{query}`; narrow it, or bind it only to other accounts"
        ))),
        None => Ok(()),
    }
}

pub(super) fn check_policy(clauses: &[Clause], group: Option<&Name>, own_user: &str) -> Result<(), Problem> {
    let could_hold = |clause: &Clause| match clause {
        Clause::Threshold(_, Operator::Below | Operator::AtMost, _) => true,
        Clause::Threshold(metric, operator, value) => {
            value.number().is_some_and(|n| n.saturating_add((*operator == Operator::Above).into()) < own_peak(*metric))
        }
        Clause::User(user) => **user == *own_user,
        Clause::Cancel | Clause::Set(..) => true,
    };
    if group.is_none_or(|group| **group == *NORMAL) && clauses.iter().all(could_hold) {
        let remedy = "raise the threshold, or bind it to a group other than normal";
        return Err(
            Reason::SelfLockout.because(format!("the conditions also match Sluice's own small queries; {remedy}"))
        );
    }
    Ok(())
}

/// For the properties of Sluice's account.
pub(super) fn check_account(user: &str, properties: &Settings) -> Result<(), Problem> {
    let floors = [
        ("maxUserConnections", FEWEST_CONNECTIONS),
        ("queryTimeout", SHORTEST_TIMEOUT_MS),
        ("execMemLimit", 64 << 20),
        ("maxQueryInstances", 64),
    ];
    let too_low =
        floors.into_iter().find(|(field, floor)| properties.number(field).is_some_and(|n| (0..*floor).contains(&n)));
    too_low.map_or(Ok(()), |(field, _)| {
        Err(Reason::SelfLockout.because(format!(
            "spec.{field} is too low for user {user}, which Sluice logs in as; raise it, or give Sluice an account of its own"
        )))
    })
}
