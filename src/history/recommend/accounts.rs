//! Sorts the accounts into classes, by the queries that they sent.

use std::collections::BTreeMap;

use sketches_ddsketch::DDSketch;

use super::Goals;
use crate::{
    history::{
        queries::{History, Query},
        replay::Baseline,
        statistics::{quantile, sketch},
    },
    model::{User, is_reserved_user},
};

/// An account is interactive if 95% of its queries take at most this long.
const INTERACTIVE_MILLIS: u64 = 5000;
/// Fewer fast queries than this may be chance.
const FEWEST_INTERACTIVE: u64 = 20;
/// An account is a batch account if half its queries take this long, or write.
const BATCH_MILLIS: u64 = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Protected,
    Interactive,
    AdHoc,
    Batch,
    /// The engine's own accounts and Sluice's, and those that no routing can name.
    Others,
}

impl Class {
    /// Whether its queries must meet the wait target.
    pub fn is_urgent(self) -> bool {
        matches!(self, Self::Protected | Self::Interactive)
    }
}

pub struct Account {
    pub name: String,
    /// `None` if no routing can name it.
    pub user: Option<User>,
    pub class: Class,
    pub queries: u64,
    pub writes: u64,
    /// These are of the running time.
    pub median_millis: u64,
    pub p95_millis: u64,
    pub slowest_statement: Option<String>,
}

struct Sums<'a> {
    times: DDSketch,
    writes: u64,
    slowest: Option<&'a Query>,
}

/// The accounts of the history and the protected ones, sorted by name.
pub fn classify(history: &History, goals: &Goals, baseline: &Baseline) -> Vec<Account> {
    let mut names: Vec<&str> = history
        .profiles
        .iter()
        .map(|profile| &*profile.user)
        .collect();
    names.extend(goals.protected.iter().map(|user| &**user));
    names.sort_unstable();
    names.dedup();
    let positions: BTreeMap<&str, usize> = names.iter().copied().zip(0..).collect();
    let owners: Vec<usize> = history
        .profiles
        .iter()
        .map(|profile| positions[&*profile.user])
        .collect();

    let empty = |_| Sums {
        times: sketch(),
        writes: 0,
        slowest: None,
    };
    let mut sums: Vec<Sums> = names.iter().map(empty).collect();
    for query in &history.queries {
        let sums = &mut sums[owners[query.profile as usize]];
        sums.times.add(query.timing.running.into());
        sums.writes += u64::from(history.profile(query).is_write);
        if sums
            .slowest
            .is_none_or(|slowest| query.timing.running > slowest.timing.running)
        {
            sums.slowest = Some(query);
        }
    }

    let mut accounts = Vec::new();
    for (name, sums) in names.into_iter().zip(sums) {
        let mut account = Account {
            name: name.into(),
            user: name.parse().ok().filter(|user| exists(user, baseline)),
            class: Class::Others,
            queries: sums.times.count() as u64,
            writes: sums.writes,
            median_millis: quantile(&sums.times, 0.5),
            p95_millis: quantile(&sums.times, 0.95),
            slowest_statement: sums.slowest.and_then(|query| history.text(query)),
        };
        account.class = account.classified(goals, baseline);
        accounts.push(account);
    }
    accounts
}

/// An account may have been dropped since, and a user of LDAP need not have one.
fn exists(user: &User, baseline: &Baseline) -> bool {
    let engine = &baseline.engine;
    !baseline.is_live
        || engine.accounts_unknown.is_some()
        || engine.directory.users.contains_key(user)
}

impl Account {
    fn classified(&self, goals: &Goals, baseline: &Baseline) -> Class {
        let Some(user) = &self.user else {
            return Class::Others;
        };
        if goals.protected.contains(user) {
            Class::Protected
        } else if is_reserved_user(user, baseline.engine.dialect.own_user().unwrap_or_default()) {
            Class::Others
        } else if 2 * self.writes >= self.queries || self.median_millis >= BATCH_MILLIS {
            Class::Batch
        } else if self.p95_millis <= INTERACTIVE_MILLIS && self.queries >= FEWEST_INTERACTIVE {
            Class::Interactive
        } else {
            Class::AdHoc
        }
    }
}
