//! Finds how many slots each group needs, by playing its queries through queues of several sizes.

use std::{collections::BTreeMap, sync::Mutex};

use rayon::prelude::*;

use super::{accounts::Class, placement::Placement, timetable::Timetable};
use crate::{
    history::{
        Instant,
        queries::History,
        simulation::{Simulation, Ticket},
    },
    model::Limits,
};

const FEWEST_SLOTS: i64 = 4;
/// The queries of a group without a wait target may together wait for one part in this many of the
/// time that they run.
const WAIT_DIVISOR: u64 = 100;
/// The same number of slots, split evenly, must cause at least this many times the waiting.
const ADVANTAGE: u64 = 4;

/// The queries of one group in one phase.
pub struct Demand {
    pub class: Class,
    pub running_millis: u64,
    pub cpu_millis: u64,
    pub peak_memory: u64,
    jobs: Vec<Job>,
    queues: usize,
    /// By the number of slots.
    tried: Mutex<BTreeMap<i64, Waiting>>,
}

struct Job {
    arrival: Instant,
    running: u32,
    queue: u32,
}

#[derive(Clone, Copy, Default)]
struct Waiting {
    total: u64,
    longest: u32,
    longest_line: usize,
}

pub struct Size {
    /// The fewest slots that met the goal.
    pub needed: i64,
    pub slots: i64,
    /// These two are what the history would have had with `slots`.
    pub longest_wait: i64,
    pub longest_line: i64,
}

/// By phase, and then by group.
pub fn demands(
    history: &History,
    placement: &Placement,
    timetable: &Timetable,
    are_per_frontend: bool,
) -> Vec<Vec<Demand>> {
    let mut frontends = BTreeMap::new();
    let mut queue_of_profile = Vec::new();
    for profile in &history.profiles {
        let (frontend, next) = (
            are_per_frontend.then_some(&profile.frontend),
            frontends.len() as u32,
        );
        queue_of_profile.push(*frontends.entry(frontend).or_insert(next));
    }
    let of_phase = |_| {
        placement
            .groups
            .iter()
            .map(|group| Demand::new(group.class, frontends.len()))
            .collect()
    };
    let mut demands: Vec<Vec<Demand>> = timetable.phases.iter().map(of_phase).collect();
    for (query, phase) in history.queries.iter().zip(&timetable.of_query) {
        let Some(group) = placement.of_profile[query.profile as usize] else {
            continue;
        };
        let demand = &mut demands[usize::from(*phase)][group];
        demand.running_millis += u64::from(query.timing.running);
        demand.cpu_millis = demand.cpu_millis.saturating_add(query.cost.cpu_millis);
        demand.peak_memory = demand.peak_memory.max(query.cost.memory_bytes);
        demand.jobs.push(Job {
            arrival: query.timing.arrival(),
            running: query.timing.running,
            queue: queue_of_profile[query.profile as usize],
        });
    }
    demands
}

/// Sizes the groups of one phase. Without a `wait_target`, no query can wait at all.
pub fn size(demands: &[Demand], wait_target: Option<u32>) -> Vec<Size> {
    let (needs, mut slots): (Vec<i64>, Vec<i64>) = demands
        .par_iter()
        .map(|demand| demand.need(wait_target))
        .unzip();
    outdo_an_even_split(demands, &mut slots);
    let size = |((demand, needed), slots): ((&Demand, i64), i64)| {
        let waiting = demand.waiting(slots);
        Size {
            needed,
            slots,
            longest_wait: waiting.longest.into(),
            longest_line: waiting.longest_line as i64,
        }
    };
    demands.iter().zip(needs).zip(slots).map(size).collect()
}

/// The spare slots of one group must not leave the others worse off than no thought at all would.
/// So the group that waits most gets more, until an even split of all slots is clearly worse.
fn outdo_an_even_split(demands: &[Demand], slots: &mut [i64]) {
    let is_busy = |position: &usize| {
        !demands[*position].jobs.is_empty() && demands[*position].class != Class::Others
    };
    let busy: Vec<usize> = (0..demands.len()).filter(is_busy).collect();
    if busy.len() < 2 {
        return;
    }
    loop {
        let even = (busy.iter().map(|it| slots[*it]).sum::<i64>() as u64)
            .div_ceil(busy.len() as u64) as i64;
        let evenly: u64 = busy
            .par_iter()
            .map(|it| demands[*it].waiting(even).total)
            .sum();
        let waiting = |position: &&usize| demands[**position].waiting(slots[**position]).total;
        let total: u64 = busy.iter().map(|position| waiting(&position)).sum();
        if total * ADVANTAGE <= evenly {
            return;
        }
        let worst = *busy.iter().max_by_key(waiting).expect("there are two");
        slots[worst] += 1 + slots[worst] / 20;
    }
}

impl Demand {
    fn new(class: Class, queues: usize) -> Self {
        Self {
            class,
            running_millis: 0,
            cpu_millis: 0,
            peak_memory: 0,
            jobs: Vec::new(),
            queues,
            tried: Mutex::default(),
        }
    }

    /// The fewest slots that meet the group's goal, and the number to give it.
    fn need(&self, wait_target: Option<u32>) -> (i64, i64) {
        let longest = match wait_target {
            Some(target) if self.class.is_urgent() => target,
            Some(_) => {
                let needed =
                    self.fewest(|waiting| waiting.total <= self.running_millis / WAIT_DIVISOR);
                return (needed, needed.max(FEWEST_SLOTS));
            }
            None => 0,
        };
        // The goal must also hold at peaks that the history has not seen. The number of queries
        // that arrive together varies by about its square root, and this allows for twice that.
        let needed = self.fewest(|waiting| waiting.longest <= longest);
        let spare = (2.0 * (needed as f64).sqrt()).ceil() as i64;
        (needed, (needed + spare).max(FEWEST_SLOTS))
    }

    fn fewest(&self, is_enough: impl Fn(Waiting) -> bool) -> i64 {
        let (mut too_few, mut enough) = (0, 1);
        while !is_enough(self.waiting(enough)) {
            (too_few, enough) = (enough, enough * 4);
        }
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            if is_enough(self.waiting(middle)) {
                enough = middle;
            } else {
                too_few = middle;
            }
        }
        enough
    }

    /// With this many slots in each queue, and no limit on waiting.
    fn waiting(&self, slots: i64) -> Waiting {
        let mut tried = self.tried.lock().expect("no holder panics");
        *tried.entry(slots).or_insert_with(|| self.play(slots))
    }

    fn play(&self, slots: i64) -> Waiting {
        let mut simulation = Simulation::default();
        for _ in 0..self.queues {
            simulation.add_queue(Limits {
                slots: Some(slots),
                ..Limits::default()
            });
        }
        for job in &self.jobs {
            simulation.arrive(Ticket {
                queue: job.queue as usize,
                arrival: job.arrival,
                running: job.running.into(),
                ..Ticket::default()
            });
        }
        let (passages, longest_line) = simulation.finish();
        let waits = || passages.iter().map(|passage| passage.wait_millis);
        Waiting {
            total: waits().map(u64::from).sum(),
            longest: waits().max().unwrap_or(0),
            longest_line,
        }
    }
}
