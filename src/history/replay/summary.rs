//! Sums up a replay, beside what really happened to the same queries.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::{
    Treatment,
    guards::Guard,
    world::{Basis, Worlds},
};
use crate::{
    api::Kind,
    history::{
        Outcome, Tally, Timeline,
        queries::{History, Query},
        record::timestamp,
        simulation::Passage,
        statistics::most_common,
        tally::as_seconds,
    },
    model::{Id, Problem, list},
};

const EXAMPLES_OF_A_KIND: usize = 2;

/// `-o json` prints this, so the names of its fields are part of the interface.
#[derive(Serialize)]
pub struct Replay {
    pub total: Comparison,
    pub groups: Vec<Comparison>,
    pub users: Vec<Comparison>,
    pub resources: Vec<Hits>,
    pub examples: Vec<Example>,
    /// What the replay cannot know.
    pub notes: Vec<String>,
    /// The resources that would not be Ready, and so do less than they say or nothing.
    #[serde(skip)]
    pub problems: BTreeMap<Id, Problem>,
    /// In the history, and then in the replay. `None` without any query.
    #[serde(skip)]
    pub loads: Option<[Load; 2]>,
}

#[derive(Clone)]
pub struct Load {
    pub running: Timeline,
    pub waiting: Timeline,
}

#[derive(Clone, Default, Serialize)]
pub struct Comparison {
    pub name: String,
    /// For a user, the group of most of their queries in the replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(flatten)]
    pub replayed: Tally,
    /// What really happened to the same queries.
    pub actual: Tally,
}

/// How many queries a rule or a policy catches, or would catch if it were on.
#[derive(Serialize)]
pub struct Hits {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    /// `None` if the history cannot tell.
    pub hits: Option<u64>,
    /// Whether it acts at any time of the replay.
    pub enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Example {
    pub time: Timestamp,
    pub user: String,
    pub group: String,
    pub outcome: Outcome,
    pub actual_outcome: Outcome,
    #[serde(rename = "waitSeconds", serialize_with = "as_seconds")]
    pub wait_millis: u64,
    /// The rule or policy that stops it or, if it is served, one that only matches it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    pub statement: Option<String>,
}

/// What the queries of one treatment add up to.
#[derive(Clone, Default)]
struct Sums {
    comparison: Comparison,
    /// For each of the treatment's policies.
    policy_hits: Vec<u64>,
    /// The positions of queries, each with the guard that catches it. There is the longest wait,
    /// and the first query of each other kind.
    examples: BTreeMap<(Outcome, Option<usize>), (usize, u32)>,
}

impl Comparison {
    fn merge(&mut self, other: &Self) {
        self.replayed.merge(&other.replayed);
        self.actual.merge(&other.actual);
    }
}

impl Load {
    fn add(&mut self, query: &Query, waiting: u32, running: u32) {
        let arrival = query.timing.arrival();
        let admission = arrival + i64::from(waiting);
        self.waiting.add(arrival..admission);
        self.running.add(admission..admission + i64::from(running));
    }
}

impl Sums {
    fn note_example(&mut self, outcome: Outcome, guard: Option<usize>, query: usize, wait: u32) {
        let known = self
            .examples
            .entry((outcome, guard))
            .or_insert((query, wait));
        if guard.is_none() && outcome == Outcome::Served && wait > known.1 {
            *known = (query, wait);
        }
    }
}

/// `treated` and `passages` have an entry for each query.
pub(super) fn summarise(
    history: &History,
    worlds: &Worlds,
    treatments: &[Treatment],
    treated: &[u32],
    passages: &[Passage],
) -> Replay {
    let new_sums = |treatment: &Treatment| Sums {
        policy_hits: vec![0; treatment.policies.len()],
        ..Sums::default()
    };
    let mut sums: Vec<Sums> = treatments.iter().map(new_sums).collect();
    let mut loads = empty_load(history).map(|load| [load.clone(), load]);
    for (position, query) in history.queries.iter().enumerate() {
        let (treatment, sums) = (
            &treatments[treated[position] as usize],
            &mut sums[treated[position] as usize],
        );
        let wait = passages[position].wait_millis;
        let (outcome, running) = treatment.ending(query, passages[position], worlds);
        sums.comparison.replayed.add(outcome, wait);
        sums.comparison
            .actual
            .add(query.outcome, query.timing.waiting);
        if let Some([actual, replayed]) = &mut loads {
            let ran = if query.outcome.took_a_slot() {
                query.timing.running
            } else {
                0
            };
            actual.add(query, query.timing.waiting, ran);
            replayed.add(query, wait, running);
        }

        let guards = &worlds.all[treatment.world].guards;
        let mut hit = treatment.rules.clone();
        for (index, policy) in treatment.policies.iter().enumerate() {
            if outcome.took_a_slot() && guards[*policy].acts_after(query).is_some() {
                sums.policy_hits[index] += 1;
                hit.push(*policy);
            }
        }
        let mut note = |guard| sums.note_example(outcome, guard, position, wait);
        let mut hit = hit.into_iter();
        match outcome {
            Outcome::Blocked => note(hit.find(|rule| guards[*rule].is_on)),
            Outcome::Cancelled => note(hit.find(|policy| {
                guards[*policy].cancels() && guards[*policy].acts_after(query) == Some(running)
            })),
            Outcome::Rejected | Outcome::TimedOut => note(None),
            Outcome::Served => {
                hit.for_each(|guard| note(Some(guard)));
                if wait > 0 {
                    note(None);
                }
            }
            Outcome::Failed => {}
        }
    }

    let parts: Vec<(&Treatment, Sums)> = treatments.iter().zip(sums).collect();
    let mut total = Comparison {
        name: "total".into(),
        ..Comparison::default()
    };
    parts
        .iter()
        .for_each(|(_, sums)| total.merge(&sums.comparison));
    Replay {
        groups: groups(worlds, &parts),
        users: users(history, &parts),
        resources: hits(worlds, &parts),
        examples: examples(history, worlds, &parts),
        notes: notes(history, worlds, &parts, &total),
        problems: worlds
            .all
            .iter()
            .flat_map(|world| world.problems.clone())
            .collect(),
        total,
        loads,
    }
}

type Parts<'a> = [(&'a Treatment, Sums)];

fn empty_load(history: &History) -> Option<Load> {
    let start = history.queries.first()?.timing.start;
    let end = history
        .queries
        .iter()
        .map(|query| query.timing.end())
        .max()?;
    let timeline = Timeline::new(&(start..end));
    Some(Load {
        running: timeline.clone(),
        waiting: timeline,
    })
}

fn row<'a>(rows: &'a mut BTreeMap<String, Comparison>, name: &str) -> &'a mut Comparison {
    rows.entry(name.into()).or_insert_with(|| Comparison {
        name: name.into(),
        ..Comparison::default()
    })
}

/// A group with slots gets a row even if no query reaches it, since that is worth seeing.
fn groups(worlds: &Worlds, parts: &Parts) -> Vec<Comparison> {
    let mut rows = BTreeMap::new();
    for (item, limits) in worlds.all.iter().flat_map(|world| &world.queues.groups) {
        if let (Some(name), Some(_)) = (item.object(), limits.slots) {
            row(&mut rows, name);
        }
    }
    for (treatment, sums) in parts {
        row(&mut rows, &treatment.group).merge(&sums.comparison);
    }
    rows.into_values().collect()
}

fn users(history: &History, parts: &Parts) -> Vec<Comparison> {
    let mut rows = BTreeMap::new();
    let mut counts = Vec::new();
    for (treatment, sums) in parts {
        let user = &history.profiles[treatment.profile].user;
        row(&mut rows, user).merge(&sums.comparison);
        counts.push((user, &treatment.group, sums.comparison.replayed.queries));
    }
    for (user, group) in most_common(counts.into_iter()) {
        row(&mut rows, user).group = Some(group.clone());
    }
    rows.into_values().collect()
}

fn hits(worlds: &Worlds, parts: &Parts) -> Vec<Hits> {
    let mut rows = BTreeMap::<&Id, Hits>::new();
    for guard in worlds.all.iter().flat_map(|world| &world.guards) {
        rows.entry(&guard.id)
            .or_insert_with(|| Hits::new(guard))
            .enabled |= guard.is_on;
    }
    for (treatment, sums) in parts {
        let rules = treatment
            .rules
            .iter()
            .map(|rule| (rule, &sums.comparison.replayed.queries));
        for (guard, count) in rules.chain(treatment.policies.iter().zip(&sums.policy_hits)) {
            let id = &worlds.all[treatment.world].guards[*guard].id;
            if let Some(Hits {
                hits: Some(hits), ..
            }) = rows.get_mut(id)
            {
                *hits += count;
            }
        }
    }
    rows.into_values().collect()
}

impl Hits {
    fn new(guard: &Guard) -> Self {
        let note = match &guard.test {
            Err(why) => Some(format!("unknown, since {why}")),
            Ok(_) if guard.overcounts() => Some(
                "at most, since the engine measures each backend and the history has their sum"
                    .into(),
            ),
            Ok(_) => None,
        };
        Self {
            kind: guard.id.kind,
            namespace: guard.id.namespace.to_string(),
            name: guard.id.name.to_string(),
            hits: guard.test.is_ok().then_some(0),
            enabled: false,
            note,
        }
    }
}

/// A few for each outcome and each guard, of different users.
fn examples(history: &History, worlds: &Worlds, parts: &Parts) -> Vec<Example> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (treatment, sums) in parts {
        for ((outcome, guard), (position, wait)) in &sums.examples {
            let id = guard.map(|guard| &worlds.all[treatment.world].guards[guard].id);
            kinds
                .entry((id, *outcome))
                .or_default()
                .push((*position, *wait, &treatment.group));
        }
    }
    let mut examples = Vec::new();
    for ((id, outcome), mut candidates) in kinds {
        candidates.sort_by_key(|(position, wait, _)| (std::cmp::Reverse(*wait), *position));
        let mut users = BTreeSet::new();
        candidates.retain(|(position, ..)| {
            users.insert(&history.profile(&history.queries[*position]).user)
        });
        for (position, wait, group) in candidates.into_iter().take(EXAMPLES_OF_A_KIND) {
            let query = &history.queries[position];
            examples.push(Example {
                time: timestamp(query.timing.start),
                user: history.profile(query).user.clone(),
                group: group.clone(),
                outcome,
                actual_outcome: query.outcome,
                wait_millis: wait.into(),
                resource: id.map(ToString::to_string),
                statement: history.text(query),
            });
        }
    }
    examples
}

fn notes(history: &History, worlds: &Worlds, parts: &Parts, total: &Comparison) -> Vec<String> {
    let mut notes = vec![
        "Each query is taken to arrive when it did and to run for as long as it did. In truth \
         durations change with contention and with shares of CPU and memory, and a client that waits \
         or fails sends its next query at another time."
            .to_owned(),
    ];
    let mut note_users = |applies: &dyn Fn(&Treatment) -> bool, sentence: &str| {
        let treatments = parts
            .iter()
            .map(|(treatment, _)| *treatment)
            .filter(|it| applies(it));
        let users: BTreeSet<&str> = treatments
            .map(|it| &*history.profiles[it.profile].user)
            .collect();
        if !users.is_empty() {
            notes.push(format!("{sentence}: {}.", list(users)));
        }
    };
    note_users(
        &|it| it.basis == Basis::History,
        "Nothing in the resources settles the group of these users' queries, so they stay in the one that they ran in",
    );
    let default = worlds.admission.default_group();
    note_users(
        &|it| it.basis == Basis::Displaced,
        &format!(
            "These users have no routing, and the group that they ran in is not declared, so they are replayed in {default}"
        ),
    );
    note_users(
        &|it| it.basis == Basis::Choice,
        "These users' sessions or hints name a group, which comes before any routing",
    );
    note_users(
        &|it| !it.route.rivals.is_empty(),
        "The history does not record active roles or the databases that a query reads, on which the group of these users depends",
    );
    note_users(
        &|it| it.stays_stopped,
        "Some queries of these users were stopped by a rule or policy that cannot be replayed, and are taken to be stopped again",
    );
    if worlds.has_role_routing() && !worlds.baseline.is_live {
        notes.push(
            "A log does not tell who has a role, so a role's routing applies to nobody here."
                .into(),
        );
    }
    if total.actual.rejected + total.actual.timed_out + total.actual.blocked > 0 {
        let estimate =
            "A query that never ran is taken to last as long as its user's similar queries did.";
        notes.push(estimate.into());
    }
    let caveats: BTreeSet<&String> = worlds
        .all
        .iter()
        .flat_map(|world| &world.queues.caveats)
        .collect();
    notes.extend(caveats.into_iter().cloned());
    notes
}
