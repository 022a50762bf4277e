//! Refuses the schedules that the engine could not follow, now or at any time within the horizon.
//!
//! The groups and policies are planned once for each *combination* of schedules that is ever
//! active together. That is too much work for every pass, so the verdicts are remembered.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{PlanContext, Step, plan};
use crate::{
    api::{Kind, ORDERED_LIMITS, REMOTE_SCAN_THREADS, Reason},
    model::{
        Depth, Desired, Id, ManagedItem, Problem, Referents, Scope, Settings, Snapshot, later, list,
    },
    resolve::{Combination, Resolution, Resolved, ScheduleSet},
};

/// The verdicts also depend on the engine's own settings and on the date, which rarely matter.
const REMEMBERED_FOR: SignedDuration = SignedDuration::from_mins(10);
/// With more combinations than this, the check would hold up the cluster's other work.
const MOST_COMBINATIONS: usize = 500;

/// The last check of each party's schedules. A *party* is the cluster's owner or one tenant. Each
/// is checked by itself, so that no tenant's schedules make another's fail, or costlier to check.
#[derive(Clone, Debug, Default)]
pub struct ScheduleCheck {
    by_party: BTreeMap<Party, Remembered>,
    /// How often the combinations have been tried.
    pub runs: usize,
}

/// An EngineTenant, or `None` for the cluster's owner.
type Party = Option<Id>;

#[derive(Clone, Debug, Default)]
struct Remembered {
    inputs: Inputs,
    times: Range<Timestamp>,
    refusals: BTreeMap<Id, Problem>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Inputs {
    /// The groups, policies, schedules and the EngineTenant, each with its generation and the time
    /// of its creation.
    resources: Vec<(Id, i64, Timestamp)>,
    groups: Arc<BTreeMap<ManagedItem, Settings>>,
    /// Whether each of the schedules is active.
    active: Vec<bool>,
}

fn party(resolved: &Resolved) -> Party {
    resolved.tenancy.map(|tenancy| tenancy.id.clone())
}

impl ScheduleCheck {
    /// Takes the schedules that the engine could not follow out of the resolution.
    pub fn apply(&mut self, resolution: &mut Resolution, snapshot: &Snapshot) {
        if resolution.schedules.is_empty() {
            return;
        }
        resolution.refuse_schedules(&check_rules(resolution, snapshot));

        let groups = snapshot
            .groups()
            .map(|(item, it)| (item.clone(), it.clone()));
        let groups = Arc::new(groups.collect::<BTreeMap<_, _>>());
        let mut earlier = std::mem::take(&mut self.by_party);
        let mut refusals = BTreeMap::new();
        for (party, (schedules, subjects)) in parties(resolution) {
            let inputs = Inputs::of(resolution, &schedules, &subjects, groups.clone());
            let mut check = earlier.remove(&party).unwrap_or_default();
            let now = resolution.now;
            if inputs != check.inputs || !check.times.contains(&now) {
                let mut engine = Snapshot::empty(snapshot.dialect.clone(), snapshot.engine.clone());
                engine.items.clone_from(&groups);
                check = Remembered {
                    inputs,
                    times: now..later(now, REMEMBERED_FOR),
                    refusals: Trials::new(resolution, subjects, engine).refusals(&schedules),
                };
                self.runs += 1;
            }
            refusals.extend(check.refusals.clone());
            self.by_party.insert(party, check);
        }
        resolution.refuse_schedules(&refusals);
    }
}

impl Inputs {
    fn of(
        resolution: &Resolution,
        schedules: &ScheduleSet,
        subjects: &[usize],
        groups: Arc<BTreeMap<ManagedItem, Settings>>,
    ) -> Self {
        let mut positions = subjects.to_vec();
        for index in schedules.iter() {
            let position = resolution.schedules[index].position;
            positions.push(position);
            positions.extend(resolution.resources[position].tenancy.map(|it| it.position));
        }
        let version = |position: usize| {
            let resource = resolution.resources[position].resource;
            (resource.id.clone(), resource.generation, resource.created)
        };
        let is_active = |index: usize| resolution.schedules[index].phase.is_active;
        Self {
            resources: positions.into_iter().map(version).collect(),
            groups,
            active: schedules.iter().map(is_active).collect(),
        }
    }
}

/// For each party that has schedules: those, and the positions of the live groups and policies that
/// are its own or that they change.
fn parties(resolution: &Resolution) -> BTreeMap<Party, (ScheduleSet, Vec<usize>)> {
    let mut parties = BTreeMap::<Party, (ScheduleSet, Vec<usize>)>::new();
    for (index, scheduled) in resolution.schedules.iter().enumerate() {
        let party = party(&resolution.resources[scheduled.position]);
        let (schedules, subjects) = parties.entry(party).or_default();
        schedules.insert(index);
        subjects.extend(&scheduled.targets);
    }
    for (position, resolved) in resolution.resources.iter().enumerate() {
        if is_subject(resolved)
            && let Some((_, subjects)) = parties.get_mut(&party(resolved))
        {
            subjects.push(position);
        }
    }
    for (_, subjects) in parties.values_mut() {
        subjects.retain(|position| is_subject(&resolution.resources[*position]));
        subjects.sort();
        subjects.dedup();
    }
    parties
}

fn is_subject(resolved: &Resolved) -> bool {
    matches!(
        resolved.id().kind,
        Kind::WorkloadGroup | Kind::WorkloadPolicy
    ) && !resolved.resource.is_terminating()
        && resolved.forbidden().is_none()
}

/// Refuses a schedule that switches on a rule which the engine must not have, such as one that
/// would block Sluice. A rule depends on no other schedule, and remembers its own costly tests.
fn check_rules(resolution: &Resolution, snapshot: &Snapshot) -> BTreeMap<Id, Problem> {
    let dialect = &*snapshot.dialect;
    let mut refusals = BTreeMap::new();
    for (index, scheduled) in resolution.schedules.iter().enumerate() {
        let mut rules = scheduled.targets.clone();
        rules.retain(|at| resolution.resources[*at].id().kind == Kind::SqlBlockRule);
        let alone = ScheduleSet::only(index);
        for rule in resolution.supposing(&alone, &rules).resources {
            if let Ok(desired @ Desired::Rule(spec)) = rule.desired()
                && spec.is_tested(dialect)
                && let Err(problem) = dialect.wants(desired, &Referents::default(), snapshot)
                && problem.reason.stalls()
            {
                let message = format!("{} would not be applied: {problem}", rule.id());
                let refusal = problem.reason.because(message).at("rules");
                refusals.insert(scheduled.resource.id.clone(), refusal);
            }
        }
    }
    refusals
}

/// A problem that only an edit cures, with the position of the resource that has it.
type Fault = (usize, Problem);

/// Plans the groups and policies under one combination of schedules after another.
struct Trials<'a> {
    resolution: &'a Resolution<'a>,
    /// The positions of the resources that are planned.
    subjects: Vec<usize>,
    /// It holds only the groups, so that the verdicts are the same however much a pass has read.
    engine: Snapshot,
    /// The resources that have a fault even without any schedule.
    broken: BTreeSet<usize>,
    results: BTreeMap<ScheduleSet, Option<Fault>>,
}

impl<'a> Trials<'a> {
    fn new(resolution: &'a Resolution<'a>, subjects: Vec<usize>, engine: Snapshot) -> Self {
        let mut trials = Self {
            resolution,
            subjects,
            engine,
            broken: BTreeSet::new(),
            results: BTreeMap::new(),
        };
        let faults = trials.faults(&ScheduleSet::default());
        trials.broken = faults.into_iter().map(|(position, _)| position).collect();
        trials
    }

    /// Refuses one schedule after another, until every combination of the others can be followed.
    fn refusals(mut self, among: &ScheduleSet) -> BTreeMap<Id, Problem> {
        let schedules = &self.resolution.schedules;
        let mut combinations = self.resolution.combinations(among);
        let mut refusals = BTreeMap::new();
        while let Some((index, problem)) = self.next_refusal(&combinations) {
            refusals.insert(schedules[index].resource.id.clone(), problem);
            let mut seen = BTreeSet::new();
            combinations.retain_mut(|combination| {
                combination.active = combination.active.without(index);
                seen.insert(combination.active.clone())
            });
        }
        refusals
    }

    fn next_refusal(&mut self, combinations: &[Combination]) -> Option<(usize, Problem)> {
        let in_use: BTreeSet<usize> = combinations
            .iter()
            .flat_map(|it| it.active.iter())
            .collect();
        for index in &in_use {
            if let Err(problem) = self.check_targets(*index) {
                return Some((*index, problem));
            }
        }
        if combinations.len() > MOST_COMBINATIONS {
            let problem = Reason::TooCostly.because(format!(
                "with this one, the schedules overlap in more than \
                 {MOST_COMBINATIONS} different ways, which is too many to check; give them the \
                 same windows, or remove some"
            ));
            return Some((self.youngest_first(in_use)[0], problem));
        }
        for combination in combinations {
            if let Some(fault) = self.first_fault(&combination.active) {
                let culprit = self.culprit(&combination.active);
                return Some((culprit, self.explain(culprit, combination, fault)));
            }
        }
        None
    }

    /// A schedule applies whole or not at all, so it needs each of its targets to be applied.
    fn check_targets(&self, index: usize) -> Result<(), Problem> {
        let scheduled = &self.resolution.schedules[index];
        for (position, target) in scheduled.targets.iter().zip(&scheduled.schedule.targets) {
            if self.broken.contains(position) {
                let message = format!("{} is not ready; see its status", target.id);
                return Err(Reason::DependencyNotReady.because(message).at(&target.path));
            }
        }
        Ok(())
    }

    fn youngest_first(&self, indices: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut indices: Vec<usize> = indices.into_iter().collect();
        indices.sort_by_key(|index| {
            let resource = self.resolution.schedules[*index].resource;
            Reverse((resource.created, &resource.id))
        });
        indices
    }

    /// The schedule to blame for a combination that fails: the youngest without which it works, or
    /// else the youngest that fails by itself.
    fn culprit(&mut self, active: &ScheduleSet) -> usize {
        let suspects = self.youngest_first(active.iter());
        for index in &suspects {
            if self.first_fault(&active.without(*index)).is_none() {
                return *index;
            }
        }
        for index in &suspects {
            let alone = ScheduleSet::only(*index);
            if self.first_fault(&alone).is_some() {
                return *index;
            }
        }
        suspects[0]
    }

    /// The message names no time, since it would then change as time passes.
    fn explain(&mut self, culprit: usize, combination: &Combination, fault: Fault) -> Problem {
        let schedules = &self.resolution.schedules;
        let mut when = "while this schedule is active".to_owned();
        let (position, problem) = match self.first_fault(&ScheduleSet::only(culprit)) {
            Some(own_fault) => own_fault,
            None => {
                let others = combination.active.without(culprit);
                let others = others.iter().map(|index| &schedules[index].resource.id);
                when += &format!(" together with {}", list(others));
                fault
            }
        };
        let id = self.resolution.resources[position].id();
        let message = format!("{when}, {id} could not be applied: {problem}");
        let refusal = problem.reason.because(message);
        let mut targets = schedules[culprit].schedule.targets.iter();
        match targets.find(|target| target.id == *id) {
            Some(target) => refusal.at(&target.path),
            None => refusal,
        }
    }

    /// The first fault that the resources would not have without these schedules.
    fn first_fault(&mut self, active: &ScheduleSet) -> Option<Fault> {
        if let Some(known) = self.results.get(active) {
            return known.clone();
        }
        let mut faults = self.faults(active).into_iter();
        let fault = faults.find(|(position, _)| !self.broken.contains(position));
        self.results.insert(active.clone(), fault.clone());
        fault
    }

    fn faults(&self, active: &ScheduleSet) -> Vec<Fault> {
        let mut supposed = self.resolution.supposing(active, &self.subjects);
        for resolved in &mut supposed.resources {
            // The engine of a trial has nothing but groups, and a gate's claim can be very large.
            if resolved.id().kind != Kind::WorkloadGroup {
                resolved.claims = Cow::Owned(Default::default());
            }
        }
        let scope = Scope::of_objects(Depth::Protection);
        let plan = plan(&supposed, &scope, Ok(&self.engine), &PlanContext::default());
        let mut world = self.engine.clone();
        for step in plan.steps().flat_map(Step::parts) {
            world.apply(&step.change);
        }

        let mut faults = Vec::new();
        for (index, outcome) in plan.outcomes {
            let resolved = &supposed.resources[index];
            let mut fault = outcome.problem.filter(|problem| problem.reason.stalls());
            if fault.is_none()
                && !resolved.revision.overrides.is_empty()
                && let Ok(declared @ Desired::Group(_)) = &resolved.declared()
            {
                fault = check_scheduled_group(declared, &world).err();
            }
            faults.extend(fault.map(|problem| (self.subjects[index], problem)));
        }
        faults
    }
}

/// Checks a group as schedules have left it in `world`: its limits must agree with each other, and
/// it must be able to go back to what is `declared`.
fn check_scheduled_group(declared: &Desired, world: &Snapshot) -> Result<(), Problem> {
    let wants = world
        .dialect
        .wants(declared, &Referents::default(), world)?;
    for want in &wants.items {
        if let Some(settings) = world.items.get(&want.item) {
            check_limits_agree(settings)?;
        }
    }
    match wants.caveat {
        Some(problem) if problem.reason.stalls() => Err(problem),
        _ => Ok(()),
    }
}

/// The API server checks this for a group's own spec, but cannot for one that a schedule changes.
fn check_limits_agree(group: &Settings) -> Result<(), Problem> {
    let is_set = |field| group.number(field).is_some_and(|number| number > 0);
    let (fewest, most) = REMOTE_SCAN_THREADS;
    if is_set(fewest) != is_set(most) {
        return Err(
            Reason::InvalidSpec.because(format!("set both {fewest} and {most}, or neither"))
        );
    }
    for (low, high) in ORDERED_LIMITS.into_iter().chain([REMOTE_SCAN_THREADS]) {
        if let (Some(lower), Some(upper)) = (group.get(low), group.get(high))
            && is_set(low)
            && lower > upper
        {
            return Err(Reason::InvalidSpec.because(format!(
                "{low} would be {lower}, above its {high} of {upper}; set both in the schedule"
            )));
        }
    }
    Ok(())
}
