//! The whole history in memory, in the order in which its queries reached their queues.
//!
//! Ten million statements would not fit, so the text rules are tried while the history is read, and
//! only one statement of each likeness is kept, for examples.

use std::{
    net::Ipv4Addr,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use foldhash::HashMap;
use rayon::prelude::*;

use super::{
    intake::Sink,
    record::{Cost, Outcome, Record, Timing, digest},
    statement,
    statistics::{most_common, quantile, sketch},
};
use crate::{
    engine::hint,
    model::{
        Admission, Criteria, Desired, Id, ManagedItem, NoAnswer, QueryFacts, Resource, Snapshot,
        TextTest,
    },
};

const MOST_TEXT: usize = 128 << 20;
const NO_STATEMENT: u32 = u32::MAX;
/// The running time of a query that never ran, if no query of its user did either.
const DEFAULT_MILLIS: u32 = 1000;

pub struct Query {
    /// For a query that never got a slot, the running time is an estimate.
    pub timing: Timing,
    pub cost: Cost,
    pub outcome: Outcome,
    pub profile: u32,
    statement: u32,
    /// Short digests of its statement as it was written, and without its numbers.
    digests: [u32; 2],
    /// Gives queries that arrived together the same order in every run.
    tiebreak: u32,
}

/// What many queries have in common, and all that decides how the engine treats them.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub user: String,
    /// The group that they ran in. Where the record has none, it is the one that the user ran in
    /// most.
    pub group: String,
    /// The frontend that runs them.
    pub frontend: String,
    pub is_write: bool,
    /// The group that their session or a hint names.
    pub named_group: Option<String>,
    pub bypasses: bool,
    /// The rule that refused them or the policy that cancelled them, which may have no name.
    pub stopped_by: Option<String>,
    pub was_blocked: bool,
    /// The positions in [`History::rules`] of those that match their statements.
    pub matches: Vec<usize>,
    pub facts: QueryFacts,
}

pub struct History {
    pub queries: Vec<Query>,
    pub profiles: Vec<Profile>,
    /// Each rule, and why it could not be tried if it could not.
    pub rules: Vec<(Id, Option<NoAnswer>)>,
    statements: Vec<Box<str>>,
    has_literals: bool,
}

/// The sink that makes a [`History`].
pub struct Collector<'a> {
    engine: &'a Snapshot,
    admission: &'a dyn Admission,
    rules: Vec<RuleTest>,
    distinctions: Distinctions,
    has_literals: bool,
    state: Mutex<State>,
}

struct RuleTest {
    id: Id,
    test: Result<TextTest, NoAnswer>,
    /// One statement was, so the rule's hits are not known.
    is_too_costly: AtomicBool,
}

/// The facts that some classifier goes by. Any others are left out of the profiles, which would
/// otherwise be as many as the queries.
#[derive(Default)]
struct Distinctions {
    uses_source: bool,
    /// The ends of all ranges of plan costs, and 0.
    cost_bounds: Vec<f64>,
}

#[derive(Default)]
struct State {
    queries: Vec<Query>,
    profiles: Vec<Profile>,
    profile_positions: HashMap<u64, u32>,
    statements: Vec<Box<str>>,
    statement_positions: HashMap<u64, u32>,
    text_bytes: usize,
}

/// What is worked out for a record before the lock is taken.
struct Findings<'a> {
    named_group: Option<&'a str>,
    bypasses: bool,
    matches: Vec<usize>,
    facts: QueryFacts,
    digest: u64,
    likeness: u64,
}

impl Distinctions {
    fn add(&mut self, criteria: &Criteria) {
        self.uses_source |= criteria.source.is_some();
        for range in [criteria.cpu_cost, criteria.memory_cost]
            .into_iter()
            .flatten()
        {
            self.cost_bounds
                .extend([0.0, range.bounds().start, range.bounds().end]);
        }
    }

    fn facts(&self, record: &Record) -> QueryFacts {
        let mut facts = QueryFacts::default();
        if self.uses_source {
            let address = record.client.split(':').next().unwrap_or_default();
            facts.source = address.parse::<Ipv4Addr>().ok();
        }
        if !self.cost_bounds.is_empty() {
            // The highest bound that a cost reaches lies in the same ranges as the cost.
            [facts.cpu_cost, facts.memory_cost] = record.plan_costs.map(|text| {
                let cost: f64 = text.parse().ok()?;
                self.cost_bounds
                    .iter()
                    .copied()
                    .filter(|bound| *bound <= cost)
                    .reduce(f64::max)
            });
        }
        facts
    }
}

impl<'a> Collector<'a> {
    /// With `has_literals`, statements are shown as they were written.
    pub fn new(
        engine: &'a Snapshot,
        admission: &'a dyn Admission,
        resources: &[Resource],
        has_literals: bool,
    ) -> Self {
        let mut rules = Vec::new();
        let mut distinctions = Distinctions::default();
        for resource in resources {
            match &resource.desired {
                Ok(Desired::Rule(rule)) => rules.push(RuleTest {
                    id: resource.id.clone(),
                    test: admission.text_test(&rule.fields),
                    is_too_costly: AtomicBool::new(false),
                }),
                Ok(Desired::Routing(routing)) => {
                    routing
                        .classifiers
                        .iter()
                        .for_each(|criteria| distinctions.add(criteria));
                }
                _ => {}
            }
        }
        for item in engine.items.keys() {
            if let ManagedItem::Classifier { criteria, .. } = item {
                distinctions.add(criteria);
            }
        }
        Self {
            engine,
            admission,
            rules,
            distinctions,
            has_literals,
            state: Mutex::default(),
        }
    }

    fn examine<'r>(&self, record: &'r Record) -> Findings<'r> {
        let variables = self.admission.session_variables();
        let (bypass, bypassing) = variables.bypass;
        let statement = &*record.statement;
        Findings {
            named_group: variable(record, variables.group).filter(|group| !group.is_empty()),
            bypasses: variable(record, bypass).is_some_and(|it| it.eq_ignore_ascii_case(bypassing)),
            matches: self.matching_rules(record),
            facts: self.distinctions.facts(record),
            digest: digest(statement),
            likeness: statement::likeness(statement),
        }
    }

    fn matching_rules(&self, record: &Record) -> Vec<usize> {
        let mut matches = Vec::new();
        for (position, rule) in self.rules.iter().enumerate() {
            let Ok(test) = &rule.test else { continue };
            if rule.is_too_costly.load(Relaxed) {
                continue;
            }
            match test(&record.statement, record.statement_hash) {
                Some(true) => matches.push(position),
                Some(false) => {}
                None => rule.is_too_costly.store(true, Relaxed),
            }
        }
        if !matches.is_empty() && self.engine.dialect.exemption(&record.statement).is_some() {
            matches.clear();
        }
        matches
    }

    pub fn finish(self) -> History {
        let state = self.state.into_inner().expect("no holder panics");
        let verdict = |rule: RuleTest| {
            let has_failed = rule.is_too_costly.into_inner();
            (
                rule.id,
                rule.test
                    .err()
                    .or(has_failed.then_some(NoAnswer::TooCostly)),
            )
        };
        let mut history = History {
            queries: state.queries,
            profiles: state.profiles,
            rules: self.rules.into_iter().map(verdict).collect(),
            statements: state.statements,
            has_literals: self.has_literals,
        };
        history
            .queries
            .par_sort_unstable_by_key(|query| (query.timing.arrival(), query.tiebreak));
        history.fill_in_groups();
        history.send_writes_to_one_frontend();
        history.estimate_running_times();
        history
    }
}

/// A variable that a hint in the statement sets, or else the session.
fn variable<'r>(record: &'r Record, name: &str) -> Option<&'r str> {
    if let Some(value) = hint::set_var(&record.statement, name) {
        return Some(value);
    }
    if record.variables.len() <= name.len() {
        return None;
    }
    let (_, after) = record.variables.split_once(&format!("\"{name}\":"))?;
    after.split('"').nth(1)
}

impl Sink for Collector<'_> {
    fn add(&self, queries: &[Record]) {
        let findings: Vec<Findings> = queries.iter().map(|record| self.examine(record)).collect();
        let mut state = self.state.lock().expect("no holder panics");
        for (record, findings) in queries.iter().zip(findings) {
            let key = if self.has_literals {
                findings.digest
            } else {
                findings.likeness
            };
            let query = Query {
                timing: record.timing,
                cost: record.cost,
                outcome: record.outcome,
                statement: state.statement(key, &record.statement),
                digests: [findings.digest as u32, findings.likeness as u32],
                profile: state.profile(record, findings),
                tiebreak: record.id as u32,
            };
            state.queries.push(query);
        }
    }
}

impl State {
    fn profile(&mut self, record: &Record, findings: Findings) -> u32 {
        let Findings {
            named_group,
            bypasses,
            matches,
            facts,
            ..
        } = findings;
        let was_blocked = record.outcome == Outcome::Blocked;
        let is_stopped = was_blocked || record.outcome == Outcome::Cancelled;
        let stopped_by = is_stopped.then_some(record.stopped_by);
        let costs = [facts.cpu_cost, facts.memory_cost].map(|cost| cost.map(f64::to_bits));
        let key = digest((
            (record.user, record.group, record.frontend, record.is_write),
            (
                named_group,
                bypasses,
                stopped_by,
                was_blocked,
                &matches,
                facts.source,
                costs,
            ),
        ));
        *self.profile_positions.entry(key).or_insert_with(|| {
            self.profiles.push(Profile {
                user: record.user.into(),
                group: record.group.into(),
                frontend: record.frontend.into(),
                is_write: record.is_write,
                named_group: named_group.map(String::from),
                bypasses,
                stopped_by: stopped_by.map(String::from),
                was_blocked,
                matches,
                facts,
            });
            self.profiles.len() as u32 - 1
        })
    }

    fn statement(&mut self, key: u64, text: &str) -> u32 {
        if let Some(position) = self.statement_positions.get(&key) {
            return *position;
        }
        if self.text_bytes > MOST_TEXT {
            return NO_STATEMENT;
        }
        let text = statement::shortened(text);
        self.text_bytes += text.len();
        let position = self.statements.len() as u32;
        self.statements.push(text.into());
        self.statement_positions.insert(key, position);
        position
    }
}

impl History {
    pub fn profile(&self, query: &Query) -> &Profile {
        &self.profiles[query.profile as usize]
    }

    /// The query's statement as it may be shown, unless there was no room to keep it.
    pub fn text(&self, query: &Query) -> Option<String> {
        let text = self.statements.get(query.statement as usize)?;
        if self.has_literals {
            return Some(text.to_string());
        }
        Some(statement::shape(text))
    }

    /// Each profile, and how many queries it has.
    pub fn counted_profiles(&self) -> impl Iterator<Item = (&Profile, u64)> {
        let mut counts = vec![0; self.profiles.len()];
        for query in &self.queries {
            counts[query.profile as usize] += 1;
        }
        self.profiles.iter().zip(counts)
    }

    fn fill_in_groups(&mut self) {
        let with_group = self
            .counted_profiles()
            .filter(|(it, _)| !it.group.is_empty());
        let usual_groups =
            most_common(with_group.map(|(it, count)| (it.user.clone(), it.group.clone(), count)));
        for profile in &mut self.profiles {
            if profile.group.is_empty()
                && let Some(group) = usual_groups.get(&profile.user)
            {
                profile.group.clone_from(group);
            }
        }
    }

    /// A frontend records the writes that it receives, but passes them on to the leader, in whose
    /// queue they all wait. No record names the leader, so this takes the one with the most writes.
    fn send_writes_to_one_frontend(&mut self) {
        let profiles = self.counted_profiles();
        let busiest =
            most_common(profiles.map(|(it, count)| (it.is_write, it.frontend.clone(), count)));
        for profile in self.profiles.iter_mut().filter(|it| it.is_write) {
            profile.frontend.clone_from(&busiest[&true]);
        }
    }

    /// A query that never ran is taken to last as long as its user's queries with the same text did
    /// on average, or else those that differ only in numbers, or else its user's median query.
    fn estimate_running_times(&mut self) {
        let users: Vec<u64> = self
            .profiles
            .iter()
            .map(|profile| digest(&profile.user))
            .collect();
        let user_of = |query: &Query| users[query.profile as usize];
        let keys = |query: &Query| [0, 1].map(|kind| (user_of(query), kind, query.digests[kind]));
        let mut sums = HashMap::default();
        let mut times = HashMap::default();
        for query in self
            .queries
            .iter()
            .filter(|query| !query.outcome.took_a_slot())
        {
            sums.extend(keys(query).map(|key| (key, (0_u64, 0_u64))));
            times.entry(user_of(query)).or_insert_with(sketch);
        }
        for query in self
            .queries
            .iter()
            .filter(|query| query.outcome == Outcome::Served)
        {
            let Some(times) = times.get_mut(&user_of(query)) else {
                continue;
            };
            times.add(query.timing.running.into());
            for key in keys(query) {
                if let Some((millis, count)) = sums.get_mut(&key) {
                    *millis += u64::from(query.timing.running);
                    *count += 1;
                }
            }
        }
        let medians: HashMap<u64, u64> = times
            .iter()
            .filter(|(_, times)| times.count() > 0)
            .map(|(user, times)| (*user, quantile(times, 0.5)))
            .collect();
        for query in self
            .queries
            .iter_mut()
            .filter(|query| !query.outcome.took_a_slot())
        {
            let [same, similar] = keys(query).map(|key| sums[&key].0.checked_div(sums[&key].1));
            let estimate = same.or(similar).or(medians.get(&user_of(query)).copied());
            query.timing.running = estimate.map_or(DEFAULT_MILLIS, |millis| millis as u32);
        }
    }
}
