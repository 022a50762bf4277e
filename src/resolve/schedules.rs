//! Which schedules are active, now and in the time ahead, and what that does to other resources.
//!
//! A schedule applies whole or not at all. This stage refuses one whose references lead nowhere.
//! Whether the engine can follow a schedule is for `plan::ScheduleCheck` to say, which then calls
//! [`Resolution::refuse_schedules`].

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use k8s_openapi::jiff::Timestamp;

use super::{Resolution, Resolved};
use crate::{
    api::{Kind, Reason},
    model::{Desired, HORIZON, Id, Phase, Problem, Resource, Schedule, later},
};

/// How many schedules the cluster's owner may have, and each tenant. A common limit would let one
/// tenant use up the places of the others.
const MOST_SCHEDULES: usize = 64;

/// A schedule that applies whenever it is active.
#[derive(Clone)]
pub struct Scheduled<'a> {
    /// Its position in the resolution.
    pub position: usize,
    pub resource: &'a Resource,
    pub schedule: &'a Schedule,
    /// The position of each of the schedule's targets.
    pub targets: Vec<usize>,
    pub phase: Phase,
    /// A pause of the schedule holds it active or inactive, although the clock says otherwise.
    pub is_held: bool,
}

/// Some of [`Resolution::schedules`], by their indices in that list.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScheduleSet(BTreeSet<usize>);

/// Some schedules that are active together, and the first time that they are.
#[derive(Clone, Debug)]
pub struct Combination {
    pub active: ScheduleSet,
    pub from: Timestamp,
}

impl ScheduleSet {
    pub fn only(index: usize) -> Self {
        Self([index].into())
    }

    pub fn insert(&mut self, index: usize) {
        self.0.insert(index);
    }

    pub fn without(&self, index: usize) -> Self {
        Self(self.iter().filter(|it| *it != index).collect())
    }

    pub fn among(&self, others: &Self) -> Self {
        Self(&self.0 & &others.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().copied()
    }
}

impl Scheduled<'_> {
    /// The parts of `span` in which the clock makes it active.
    pub fn periods(&self, span: Range<Timestamp>) -> impl Iterator<Item = Range<Timestamp>> {
        let end = span.end.min(self.resource.expires_at.unwrap_or(span.end));
        self.schedule.calendar.periods(span.start..end)
    }
}

/// What the clock says of a schedule, which its expiry cuts short.
fn phase_at(resource: &Resource, schedule: &Schedule, now: Timestamp) -> Phase {
    let mut phase = schedule.calendar.phase_at(now);
    let Some(expiry) = resource.expires_at else {
        return phase;
    };
    if expiry <= now {
        return Phase::default();
    }
    if phase.until.is_none_or(|until| until >= expiry) {
        phase.until = phase.is_active.then_some(expiry);
    }
    phase
}

impl<'a> Resolution<'a> {
    /// Fills in `schedules`, and lays the active ones over their targets.
    pub(super) fn apply_schedules(&mut self) {
        let mut schedules = self.find_schedules();
        if schedules.is_empty() {
            return;
        }
        schedules.sort_by_key(|it| (it.resource.created, &it.resource.id));
        let positions = self.positions_of_targets(&schedules);
        let mut counts = BTreeMap::new();
        for mut scheduled in schedules {
            let tenancy = self.resources[scheduled.position].tenancy;
            let older = counts.entry(tenancy.map(|it| it.position)).or_default();
            match self.admit(scheduled.schedule, *older, &positions) {
                Ok(targets) => {
                    *older += 1;
                    scheduled.targets = targets;
                    self.schedules.push(scheduled);
                }
                Err(problem) => self.resources[scheduled.position].refuse(problem),
            }
        }
        // The sort is stable, so of equal priorities the older stays first. A tenant's priorities
        // count as 0 against the owner's.
        self.schedules.sort_by_key(|it| {
            Reverse((
                self.resources[it.position].precedence(),
                it.resource.priority,
            ))
        });
        self.lay_over_targets(&self.active_schedules(), self.all_targets());
    }

    /// The live schedules that have not expired. Their targets are not looked up yet.
    fn find_schedules(&self) -> Vec<Scheduled<'a>> {
        let mut schedules = Vec::new();
        for (position, resolved) in self.resources.iter().enumerate() {
            let resource = resolved.resource;
            let Ok(Desired::Schedule(schedule)) = &resource.desired else {
                continue;
            };
            if resolved.forbidden().is_some() {
                continue;
            }
            let mut phase = phase_at(resource, schedule, self.now);
            let is_held = resolved.paused_until.is_some() && phase.is_active != resource.was_active;
            if is_held {
                phase = Phase {
                    is_active: resource.was_active,
                    until: None,
                };
            }
            if !resource.is_terminating() && (is_held || !resolved.has_expired()) {
                schedules.push(Scheduled {
                    position,
                    resource,
                    schedule,
                    targets: Vec::new(),
                    phase,
                    is_held,
                });
            }
        }
        schedules
    }

    fn positions_of_targets(&self, schedules: &[Scheduled<'a>]) -> BTreeMap<&'a Id, usize> {
        let targets = schedules.iter().flat_map(|it| &it.schedule.targets);
        let wanted: BTreeSet<&Id> = targets.map(|target| &target.id).collect();
        let mut positions = BTreeMap::new();
        for (position, resolved) in self.resources.iter().enumerate() {
            let id = resolved.id();
            if id.kind != Kind::AccountRouting && wanted.contains(id) {
                positions.insert(id, position);
            }
        }
        positions
    }

    /// The positions of a schedule's targets, or why it cannot apply. `older` counts the schedules
    /// of the same owner or tenant that have been admitted.
    fn admit(
        &self,
        schedule: &Schedule,
        older: usize,
        positions: &BTreeMap<&Id, usize>,
    ) -> Result<Vec<usize>, Problem> {
        if older == MOST_SCHEDULES {
            return Err(Reason::BudgetExceeded.because(format!(
                "a cluster's owner or a tenant may have {MOST_SCHEDULES} schedules that have not \
                 expired, and there are as many older ones; remove one"
            )));
        }
        let mut targets = Vec::new();
        for target in &schedule.targets {
            let position = positions.get(&target.id);
            let fault = match position.map(|at| (*at, self.resources[*at].resource)) {
                None => "does not exist for this cluster; create it, or correct the reference",
                Some((_, resource)) if resource.is_terminating() => {
                    "is being deleted; remove it from this schedule"
                }
                Some((at, _)) if self.resources[at].desired().is_err() => {
                    "is not ready; see its status"
                }
                Some((position, _)) => {
                    targets.push(position);
                    continue;
                }
            };
            let message = format!("{} {fault}", target.id);
            return Err(Reason::DependencyNotReady.because(message).at(&target.path));
        }
        Ok(targets)
    }

    fn all_targets(&self) -> BTreeSet<usize> {
        let targets = self.schedules.iter().flat_map(|it| &it.targets);
        targets.copied().collect()
    }

    /// Works out anew the effective specs of the resources at these positions.
    fn lay_over_targets(&mut self, active: &ScheduleSet, positions: BTreeSet<usize>) {
        for position in positions {
            self.resources[position] = self.under(active, position);
        }
    }

    /// A resource as it would be if exactly these schedules were active.
    fn under(&self, active: &ScheduleSet, position: usize) -> Resolved<'a> {
        let mut resolved = self.resources[position].clone();
        let mut overrides = resolved.own_overrides();
        for scheduled in active.iter().map(|index| &self.schedules[index]) {
            if let Some(index) = scheduled.targets.iter().position(|at| *at == position) {
                let fields = &scheduled.schedule.targets[index].fields;
                overrides.add(&scheduled.resource.id, fields);
            }
        }
        resolved.set_overrides(&overrides);
        resolved
    }

    pub fn active_schedules(&self) -> ScheduleSet {
        let mut active = ScheduleSet::default();
        for (index, scheduled) in self.schedules.iter().enumerate() {
            if scheduled.phase.is_active {
                active.insert(index);
            }
        }
        active
    }

    /// The schedule at this position of the resolution, unless it is refused or has expired.
    pub fn scheduled(&self, position: usize) -> Option<&Scheduled<'a>> {
        self.schedules.iter().find(|it| it.position == position)
    }

    /// Takes these schedules out, together with all that they did to other resources.
    pub fn refuse_schedules(&mut self, refusals: &BTreeMap<Id, Problem>) {
        if refusals.is_empty() {
            return;
        }
        let targets = self.all_targets();
        for scheduled in std::mem::take(&mut self.schedules) {
            match refusals.get(&scheduled.resource.id) {
                Some(problem) => self.resources[scheduled.position].refuse(problem.clone()),
                None => self.schedules.push(scheduled),
            }
        }
        self.lay_over_targets(&self.active_schedules(), targets);
        self.referrers.take();
    }

    /// Gives every resource what it has outside all windows.
    pub fn suspend_schedules(&mut self) {
        self.lay_over_targets(&ScheduleSet::default(), self.all_targets());
    }

    /// Each different set of these schedules that is active at some time from now to the
    /// [`HORIZON`], in the order in which they first are. This walks through all of that time, so
    /// it is not for every pass.
    pub fn combinations(&self, among: &ScheduleSet) -> Vec<Combination> {
        let (now, horizon) = (self.now, later(self.now, HORIZON));
        let mut transitions = Vec::new();
        for index in among.iter() {
            for period in self.schedules[index].periods(now..horizon) {
                transitions.extend([(period.start, index, true), (period.end, index, false)]);
            }
        }
        transitions.retain(|(time, ..)| *time < horizon);
        transitions.sort_unstable();

        let mut combinations = vec![Combination {
            active: self.active_schedules().among(among),
            from: now,
        }];
        let mut seen = BTreeSet::from([combinations[0].active.clone()]);
        let mut active = ScheduleSet::default();
        for at_once in transitions.chunk_by(|a, b| a.0 == b.0) {
            for &(_, index, begins) in at_once {
                if begins {
                    active.0.insert(index);
                } else {
                    active.0.remove(&index);
                }
            }
            if !seen.contains(&active) {
                seen.insert(active.clone());
                let (active, from) = (active.clone(), at_once[0].0);
                combinations.push(Combination { active, from });
            }
        }
        combinations
    }

    /// The resources at these positions, in that order, as they would be if exactly these schedules
    /// were active and nothing were paused.
    pub fn supposing(&self, active: &ScheduleSet, positions: &[usize]) -> Self {
        let mut resources = Vec::new();
        for position in positions {
            let mut resolved = self.under(active, *position);
            resolved.paused_until = None;
            resources.push(resolved);
        }
        Self {
            resources,
            bystanders: &super::NO_BYSTANDERS,
            tenancies: Default::default(),
            schedules: Vec::new(),
            paused: None,
            now: self.now,
            next_change: None,
            referrers: Default::default(),
        }
    }
}
