//! A block rule, and the memory of what its pattern was found to match.
//!
//! A regular expression can take long to compile or to run. So the costly work is done once for
//! each spec and dialect, by [`Rule::test`], and planning looks up the results.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::{Dialect, Fields, Name, Problem, Snapshot, rule_samples};
use crate::api;

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: Name,
    /// Shared, because a pass copies the rules of tenants to give them their prefix.
    pub fields: Arc<Fields>,
    pub samples: api::Samples,
    /// The results for each dialect, by its name. Clones of the rule share them. The lock is never
    /// held while a regex runs.
    results: Arc<Mutex<BTreeMap<&'static str, TestResults>>>,
}

#[derive(Debug)]
struct TestResults {
    samples: Result<(), Problem>,
    own_statements: OwnMatches,
}

/// Which of Sluice's own statements a pattern matches, as far as it has been tried on them.
#[derive(Clone, Debug, Default)]
pub struct OwnMatches {
    /// The key is a hash of the statement. That saves memory, since there can be one statement for
    /// each rule in the engine.
    known: BTreeMap<u64, bool>,
    pub progress: Completeness,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Completeness {
    #[default]
    Complete,
    /// Planning met new statements and had no time to try them all, so [`Rule::test`] has more to
    /// do.
    Unfinished,
    /// Even the whole budget of a test was not enough.
    TooCostly,
}

impl OwnMatches {
    pub fn get(&self, statement: &str) -> Option<bool> {
        self.known.get(&hash(statement)).copied()
    }

    pub fn insert(&mut self, statement: &str, matches: bool) {
        self.known.insert(hash(statement), matches);
    }
}

fn hash(statement: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    statement.hash(&mut hasher);
    hasher.finish()
}

/// Two rules are equal if their specs are, whether or not they have been tested.
impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.fields == other.fields && self.samples == other.samples
    }
}

impl Rule {
    pub fn new(name: Name, fields: Fields, samples: api::Samples) -> Self {
        Self {
            name,
            fields: Arc::new(fields),
            samples,
            results: Arc::default(),
        }
    }

    /// Whether it picks statements by their text, rather than by what they scan.
    pub fn goes_by_text(&self) -> bool {
        self.fields.contains_key("sql") || self.fields.contains_key("sqlHash")
    }

    /// Whether [`Self::test`] has nothing to do. This never waits for a test that is under way.
    ///
    /// It can become false again if the engine gains so many rules that planning has no time to try
    /// this pattern on all the new statements.
    pub fn is_tested(&self, dialect: &dyn Dialect) -> bool {
        if !self.needs_test() {
            return true;
        }
        self.results()
            .get(dialect.name())
            .is_some_and(|results| results.own_statements.progress != Completeness::Unfinished)
    }

    /// Tries the rule on its samples and on Sluice's own statements, unless the results are
    /// remembered.
    ///
    /// Each of the two can take about a second, so the operator calls this on a thread that may
    /// block.
    pub fn test(&self, snapshot: &Snapshot) {
        let dialect = &*snapshot.dialect;
        if self.is_tested(dialect) {
            return;
        }
        let results = TestResults {
            samples: self
                .remembered_samples(dialect)
                .unwrap_or_else(|| rule_samples::check(self, dialect)),
            own_statements: dialect.try_on_own_statements(self, snapshot),
        };
        self.results().insert(dialect.name(), results);
    }

    /// Takes over the results of an earlier version of the resource, if they still apply.
    pub fn share_tests(&mut self, earlier: &Rule) {
        let is_unchanged = |field| self.fields.get(field) == earlier.fields.get(field);
        if is_unchanged("sql") && is_unchanged("sqlHash") && self.samples == earlier.samples {
            self.results = earlier.results.clone();
        }
    }

    /// Whether the rule gets all its samples right. It is tested first if it never was.
    pub fn check_samples(&self, snapshot: &Snapshot) -> Result<(), Problem> {
        self.test_if_never_tested(snapshot);
        self.remembered_samples(&*snapshot.dialect)
            .unwrap_or(Ok(()))
    }

    /// What is known of the rule and Sluice's own statements. It is tested first if it never was.
    pub fn own_matches(&self, snapshot: &Snapshot) -> OwnMatches {
        self.test_if_never_tested(snapshot);
        match self.results().get(snapshot.dialect.name()) {
            Some(results) => results.own_statements.clone(),
            None => OwnMatches::default(),
        }
    }

    /// Keeps what planning has added to [`Self::own_matches`].
    pub fn remember_own_matches(&self, dialect: &dyn Dialect, matches: OwnMatches) {
        if let Some(results) = self.results().get_mut(dialect.name()) {
            results.own_statements = matches;
        }
    }

    fn needs_test(&self) -> bool {
        self.fields.contains_key("sql") || self.samples != api::Samples::default()
    }

    fn test_if_never_tested(&self, snapshot: &Snapshot) {
        let has_results = self.results().contains_key(snapshot.dialect.name());
        if !has_results {
            self.test(snapshot);
        }
    }

    fn remembered_samples(&self, dialect: &dyn Dialect) -> Option<Result<(), Problem>> {
        Some(self.results().get(dialect.name())?.samples.clone())
    }

    fn results(&self) -> MutexGuard<'_, BTreeMap<&'static str, TestResults>> {
        self.results.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
