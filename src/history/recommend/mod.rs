//! Works out groups, limits, policies and a schedule that fit the history.
//!
//! 1. [`accounts`] sorts the accounts into classes, by the queries that they sent.
//! 2. [`placement`] gives each class a group, and keeps what the existing resources have settled.
//! 3. [`timetable`] splits the history into the phases that have limits of their own.
//! 4. [`slots`] and [`shares`] size the groups in each phase, and [`thresholds`] the policies.

mod accounts;
mod placement;
mod rounding;
mod shares;
mod slots;
mod thresholds;
mod timetable;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::tz::TimeZone;

pub use self::{
    accounts::{Account, Class},
    placement::Group,
    thresholds::Threshold,
    timetable::Night,
};
use self::{placement::Placement, slots::Size, timetable::Timetable};
use super::{
    queries::History,
    replay::{Baseline, survey},
};
use crate::model::{Admission, Desired, Fields, Resource, Share, Sizing, User};

/// The fields of a group that say nothing of CPU or memory.
const QUEUE_FIELDS: [&str; 3] = [SLOTS, "maxQueueSize", "queueTimeout"];
pub const SLOTS: &str = "maxConcurrency";
/// Work does turn up at unusual hours, so a group keeps at least this part of its slots.
const QUIET_DIVISOR: i64 = 3;

pub struct Goals {
    pub protected: BTreeSet<User>,
    /// The longest that a query of a protected or interactive account should wait.
    pub wait_millis: u32,
    /// The zone in which a new schedule has its window.
    pub zone: TimeZone,
}

pub struct Recommendation {
    pub accounts: Vec<Account>,
    /// The position in `groups` of each account that needs a new or changed routing.
    pub moves: BTreeMap<User, usize>,
    pub groups: Vec<GroupAdvice>,
    /// The window of a new schedule.
    pub night: Option<Night>,
    /// What the EngineCluster must set for queries to wait.
    pub queue_settings: Fields,
    /// Otherwise a query that finds no slot is rejected.
    pub can_queue: bool,
    /// Existing groups have settings for CPU or memory, so no others are proposed.
    pub keeps_shares: bool,
    /// The groups that accounts ran in and that no resource declares.
    pub undeclared: BTreeSet<String>,
}

pub struct GroupAdvice {
    pub group: Group,
    /// The fewest slots that met the group's goal in its busiest phase.
    pub needed_slots: i64,
    pub fields: Fields,
    /// The fields that differ while a schedule is active, by its name.
    pub scheduled: BTreeMap<String, Fields>,
    pub thresholds: Vec<Threshold>,
}

/// `history` must have been collected for the rules among `resources`.
pub fn recommend(
    history: &History,
    resources: &[Resource],
    baseline: &Baseline,
    goals: &Goals,
) -> Recommendation {
    let admission = baseline
        .admission()
        .expect("its queries have been collected");
    let has_cluster = resources.iter().any(Resource::is_cluster);
    let can_queue = admission
        .queue_settings(0)
        .is_some_and(|needed| needed.is_empty() || has_cluster);
    let survey = survey(history, resources, baseline);
    let keeps_shares = resources.iter().any(has_shares);
    // Tenants size their own groups.
    let owners = resources.iter().filter(|resource| !resource.is_guest());
    let resources = &Vec::from_iter(owners.cloned());
    let accounts = accounts::classify(history, goals, baseline);
    let placement = Placement::new(history, &survey, &accounts, resources, baseline);
    let timetable = Timetable::new(history, &placement, resources, &goals.zone);

    let demands = slots::demands(history, &placement, &timetable, survey.are_per_frontend);
    let wait_target = can_queue.then_some(goals.wait_millis);
    let sizes: Vec<Vec<Size>> = demands
        .iter()
        .map(|phase| slots::size(phase, wait_target))
        .collect();
    let sizer = Sizer {
        admission,
        goals,
        timetable: &timetable,
        shares: (!keeps_shares).then(|| shares::by_phase(&demands, &sizes)),
        sizes,
    };

    let mut thresholds = thresholds::of_groups(history, &placement, resources, admission);
    let mut groups = Vec::new();
    let mut longest = 0;
    for (position, group) in placement.groups.iter().enumerate() {
        let mut advice = sizer.advice(position, group);
        advice.thresholds = std::mem::take(&mut thresholds[position]);
        // A limit that rejects would be a trap for accounts that the history does not know.
        if group.class == Class::Others && !can_queue {
            advice.fields.clear();
        }
        longest = longest.max(sizer.queue(position, group.class).longest_wait);
        groups.push(advice);
    }
    let longest_run = history
        .queries
        .iter()
        .map(|query| query.timing.running)
        .max();
    let longest = rounding::duration(longest.max(2 * i64::from(longest_run.unwrap_or(0))));
    let has_entries = groups.iter().any(|group| !group.scheduled.is_empty());
    Recommendation {
        accounts,
        moves: placement.moves,
        groups,
        night: timetable.night.filter(|_| has_entries),
        queue_settings: admission.queue_settings(longest).unwrap_or_default(),
        can_queue,
        keeps_shares,
        undeclared: placement.undeclared,
    }
}

fn has_shares(resource: &Resource) -> bool {
    let Ok(Desired::Group(group)) = &resource.desired else {
        return false;
    };
    group
        .fields
        .keys()
        .any(|field| !QUEUE_FIELDS.contains(&&**field))
}

/// Turns the sizes of each phase into the fields of groups and schedules.
struct Sizer<'a> {
    admission: &'a dyn Admission,
    goals: &'a Goals,
    timetable: &'a Timetable,
    /// These two are by phase, and then by group.
    sizes: Vec<Vec<Size>>,
    shares: Option<Vec<Vec<Option<Share>>>>,
}

impl Sizer<'_> {
    /// The limits of a group that serve in every phase.
    fn queue(&self, position: usize, class: Class) -> Sizing {
        let sizes = || self.sizes.iter().map(|phase| &phase[position]);
        let most = |figure: fn(&Size) -> i64| sizes().map(figure).max().unwrap_or(0);
        let (places_per_slot, least_patience) = match class {
            Class::Protected | Class::Interactive => {
                (10, (10 * i64::from(self.goals.wait_millis)).max(30_000))
            }
            Class::AdHoc => (4, 300_000),
            Class::Others => (10, 300_000),
            Class::Batch => (10, 3_600_000),
        };
        let slots = most(|size| size.slots);
        Sizing {
            slots,
            places: rounding::count(
                (4 * most(|size| size.longest_line)).max(places_per_slot * slots),
            ),
            longest_wait: rounding::duration(
                (4 * most(|size| size.longest_wait)).max(least_patience),
            ),
            share: None,
        }
    }

    fn advice(&self, position: usize, group: &Group) -> GroupAdvice {
        let busiest = self.queue(position, group.class);
        let mut sizings = BTreeMap::<Option<&String>, Sizing>::new();
        for (phase, schedules) in self.timetable.phases.iter().enumerate() {
            let sizing = sizings
                .entry(schedules[position].as_ref())
                .or_insert(Sizing {
                    slots: busiest.slots / QUIET_DIVISOR,
                    share: self
                        .shares
                        .as_ref()
                        .and_then(|shares| shares[phase][position]),
                    ..busiest
                });
            sizing.slots = sizing.slots.max(self.sizes[phase][position].slots);
        }
        let fields = self
            .admission
            .group_fields(&sizings.remove(&None).unwrap_or(busiest));
        let mut scheduled = BTreeMap::new();
        for (schedule, sizing) in sizings {
            let mut differences = self.admission.group_fields(&sizing);
            if self.timetable.night.is_some() {
                differences.retain(|field, value| fields.get(field) != Some(value));
            } else {
                differences.retain(|field, _| field == SLOTS);
            }
            if !differences.is_empty() {
                scheduled.extend(schedule.map(|name| (name.clone(), differences)));
            }
        }
        let needs = self.sizes.iter().map(|phase| phase[position].needed);
        GroupAdvice {
            group: group.clone(),
            needed_slots: needs.max().unwrap_or(0),
            fields,
            scheduled,
            thresholds: Vec::new(),
        }
    }
}
