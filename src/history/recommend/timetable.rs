//! Splits the history into *phases*, in each of which the same schedules set the groups' slots.
//!
//! These are the existing schedules, or else a new one if some groups are busy while others are
//! quiet.

use k8s_openapi::jiff::{Timestamp, tz::TimeZone};

use super::{SLOTS, accounts::Class, placement::Placement};
use crate::{
    api::Kind,
    history::{HOUR, local_millis, queries::History, record::timestamp},
    model::{Desired, Resource},
    resolve::{GateStates, resolve},
};

/// The hours at the two ends of a history are partial, so this much covers the whole day.
const SHORTEST_HISTORY: i64 = 23 * HOUR;
const SHORTEST_WINDOW: usize = 3;
/// Fewer queries than this show no daily pattern.
const FEWEST_QUERIES: u64 = 30;
/// A group is quiet while its load is at most this part of that in its busiest hour.
const QUIET: f64 = 0.5;
/// A transition disturbs the queues, so the load next to it counts against a window by this factor.
const BOUNDARY_WEIGHT: f64 = 0.05;

/// A daily window, in whole hours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Night {
    pub from: usize,
    pub hours: usize,
}

pub struct Timetable {
    /// For each phase and then each group, the name of the schedule that sets its slots.
    pub phases: Vec<Vec<Option<String>>>,
    /// The phase of each query.
    pub of_query: Vec<u16>,
    pub night: Option<Night>,
}

/// A group's load in each hour of the day, as a part of that in its busiest hour.
struct Day {
    class: Class,
    loads: [f64; 24],
}

impl Timetable {
    pub fn new(
        history: &History,
        placement: &Placement,
        resources: &[Resource],
        zone: &TimeZone,
    ) -> Self {
        let mut timetable = Self {
            phases: vec![vec![None; placement.groups.len()]],
            of_query: vec![0; history.queries.len()],
            night: None,
        };
        if history.queries.is_empty() {
            return timetable;
        }
        if resources.iter().any(sets_groups) {
            timetable.follow_schedules(history, placement, resources);
            return timetable;
        }
        let hours = hours_of_day(history, zone);
        timetable.night = find_night(&days(history, placement, &hours));
        if let Some(night) = timetable.night {
            let schedule =
                |class| matches!(class, Class::AdHoc | Class::Batch).then(|| Night::NAME.into());
            timetable.phases.push(
                placement
                    .groups
                    .iter()
                    .map(|group| schedule(group.class))
                    .collect(),
            );
            timetable.of_query = hours
                .iter()
                .map(|hour| night.contains((*hour).into()).into())
                .collect();
        }
        timetable
    }

    fn follow_schedules(
        &mut self,
        history: &History,
        placement: &Placement,
        resources: &[Resource],
    ) {
        self.phases.clear();
        let (mut phase, mut next_change) = (0, Some(Timestamp::MIN));
        for (query, of_query) in history.queries.iter().zip(&mut self.of_query) {
            let now = timestamp(query.timing.arrival());
            if next_change.is_some_and(|change| change <= now) {
                let resolution = resolve(resources, &GateStates::new(), now);
                next_change = resolution.next_change;
                let mut schedules = Vec::new();
                for group in &placement.groups {
                    let resolved = resolution
                        .resources
                        .iter()
                        .find(|it| Some(it.id()) == group.resource.as_ref());
                    let mut overrides = resolved.into_iter().flat_map(|it| &it.revision.overrides);
                    schedules.push(
                        overrides
                            .find(|it| it.field == SLOTS)
                            .and_then(|it| it.schedule.clone()),
                    );
                }
                phase = self
                    .phases
                    .iter()
                    .position(|known| *known == schedules)
                    .unwrap_or(self.phases.len());
                if phase == self.phases.len() {
                    self.phases.push(schedules);
                }
            }
            *of_query = phase as u16;
        }
    }
}

fn sets_groups(resource: &Resource) -> bool {
    let Ok(Desired::Schedule(schedule)) = &resource.desired else {
        return false;
    };
    schedule
        .targets
        .iter()
        .any(|target| target.id.kind == Kind::WorkloadGroup)
}

/// The local hour in which each query arrived.
fn hours_of_day(history: &History, zone: &TimeZone) -> Vec<u8> {
    let arrivals = history.queries.iter().map(|query| query.timing.arrival());
    arrivals
        .map(|arrival| (local_millis(arrival, zone) / HOUR % 24) as u8)
        .collect()
}

/// Those of the groups with enough queries, if the history covers a whole day.
fn days(history: &History, placement: &Placement, hours: &[u8]) -> Vec<Day> {
    let arrival = |position: usize| history.queries[position].timing.arrival();
    let length = arrival(hours.len() - 1) - arrival(0);
    if length < SHORTEST_HISTORY {
        return Vec::new();
    }
    let mut sums = vec![(0, [0.0; 24]); placement.groups.len()];
    for (query, hour) in history.queries.iter().zip(hours) {
        if let Some(group) = placement.of_profile[query.profile as usize] {
            sums[group].0 += 1;
            sums[group].1[usize::from(*hour)] += f64::from(query.timing.running);
        }
    }
    let whole_hours = (length + HOUR / 2) / HOUR;
    let mut days = Vec::new();
    for (group, (queries, mut loads)) in placement.groups.iter().zip(sums) {
        // A history of a day and a half has some hours twice.
        for offset in 0..24 {
            let times = ((whole_hours - offset + 23) / 24).max(1);
            loads[(usize::from(hours[0]) + offset as usize) % 24] /= times as f64;
        }
        let peak = loads.into_iter().fold(0.0, f64::max);
        if queries >= FEWEST_QUERIES && group.class != Class::Others && peak > 0.0 {
            days.push(Day {
                class: group.class,
                loads: loads.map(|load| load / peak),
            });
        }
    }
    days
}

/// The window that best parts the groups' busy hours. It is worth a schedule only if slow work is
/// busy inside it and quiet outside, while for some other group it is the other way round.
fn find_night(days: &[Day]) -> Option<Night> {
    let mut candidates = Vec::new();
    for from in 0..24 {
        for hours in SHORTEST_WINDOW..=24 - SHORTEST_WINDOW {
            let night = Night { from, hours };
            let by_night = days
                .iter()
                .filter(|day| day.peak(night.rest()) <= QUIET)
                .map(|day| day.class);
            let by_day = days
                .iter()
                .filter(|day| day.peak(night) <= QUIET)
                .map(|day| day.class);
            // The most urgent work defines the day.
            if let (Some(by_night), Some(by_day)) = (by_night.max(), by_day.min())
                && !by_night.is_urgent()
                && by_day <= by_night
            {
                candidates.push((days.iter().map(|day| day.cost(night)).sum::<f64>(), night));
            }
        }
    }
    let (_, best) = candidates
        .into_iter()
        .min_by(|(a, _), (b, _)| a.total_cmp(b))?;
    Some(best)
}

impl Day {
    fn peak(&self, window: Night) -> f64 {
        let hours = (0..24).filter(|hour| window.contains(*hour));
        hours.map(|hour| self.loads[hour]).fold(0.0, f64::max)
    }

    /// How much the group needs inside the window and outside it, and how busy it is at the ends.
    fn cost(&self, night: Night) -> f64 {
        let beside = |hour: usize| self.loads[hour] + self.loads[(hour + 23) % 24];
        self.peak(night)
            + self.peak(night.rest())
            + BOUNDARY_WEIGHT * (beside(night.from) + beside(night.to()))
    }
}

impl Night {
    /// The name of its schedule, which need not be at night.
    pub const NAME: &str = "off-peak";

    pub fn to(self) -> usize {
        (self.from + self.hours) % 24
    }

    fn contains(self, hour: usize) -> bool {
        (hour + 24 - self.from) % 24 < self.hours
    }

    fn rest(self) -> Self {
        Self {
            from: self.to(),
            hours: 24 - self.hours,
        }
    }
}
