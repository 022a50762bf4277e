//! Plays the history through the queues, rules and policies that some resources make.
//!
//! Each query arrives when it did and runs for as long as it did. The resources are resolved and
//! planned as the operator would, anew at each moment at which a schedule or an expiry changes
//! them.

mod guards;
mod summary;
mod world;

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use self::world::Worlds;
pub use self::{
    guards::measure,
    summary::{Comparison, Example, Hits, Load, Replay},
    world::{Baseline, Basis},
};
use super::{
    queries::{History, Profile, Query},
    record::{Instant, Outcome, timestamp},
    simulation::{Passage, Simulation, Ticket},
};
use crate::model::{ManagedItem, Queueing, Resource, Route};

/// What one world does with the queries of one profile.
struct Treatment {
    world: usize,
    profile: usize,
    group: String,
    route: Route,
    basis: Basis,
    /// The positions, among the world's guards, of the rules that match and of the policies that
    /// watch, whether or not they are on.
    rules: Vec<usize>,
    policies: Vec<usize>,
    /// A rule refuses them.
    is_blocked: bool,
    /// Something that cannot be replayed stopped them in the history, and is taken to do so again.
    stays_stopped: bool,
}

/// A replay under way.
struct Player<'a> {
    history: &'a History,
    worlds: Worlds<'a>,
    simulation: Simulation,
    /// The position of the present world, and when that may end.
    world: usize,
    next_change: Instant,
    treatments: Vec<Treatment>,
    /// For each world and profile, the position of its treatment.
    known_treatments: Vec<Vec<Option<u32>>>,
    /// The present queue of each group and frontend.
    queues: BTreeMap<(ManagedItem, &'a str), usize>,
    /// For each profile, its treatment and its queue in the present world.
    present: Vec<Option<(u32, usize)>>,
}

/// `history` must have been collected for the rules among `resources`.
pub fn replay(history: &History, resources: &[Resource], baseline: &Baseline) -> Replay {
    let mut worlds = Worlds::new(history, resources, baseline);
    let first = history.queries.first().map(|query| query.timing.arrival());
    let (world, next_change) = worlds.at(first.map_or_else(Timestamp::now, timestamp));
    let mut player = Player {
        history,
        worlds,
        simulation: Simulation::default(),
        world,
        next_change: instant(next_change),
        treatments: Vec::new(),
        known_treatments: Vec::new(),
        queues: BTreeMap::new(),
        present: vec![None; history.profiles.len()],
    };
    player
        .simulation
        .limit_cluster(player.worlds.all[world].queues.cluster);
    let treated: Vec<u32> = history
        .queries
        .iter()
        .map(|query| player.play(query))
        .collect();
    let (passages, _) = player.simulation.finish();
    summary::summarise(
        history,
        &player.worlds,
        &player.treatments,
        &treated,
        &passages,
    )
}

/// Where some resources, as they stand now, send the queries of the history.
pub struct Survey {
    /// For each profile.
    pub places: Vec<Place>,
    pub default_group: &'static str,
    pub are_per_frontend: bool,
}

pub struct Place {
    pub group: String,
    pub basis: Basis,
    pub takes_slot: bool,
}

pub fn survey(history: &History, resources: &[Resource], baseline: &Baseline) -> Survey {
    let mut worlds = Worlds::new(history, resources, baseline);
    let (world, _) = worlds.at(Timestamp::now());
    let mut places = Vec::new();
    for (position, profile) in history.profiles.iter().enumerate() {
        let treatment = Treatment::new(&worlds, world, position, profile);
        places.push(Place {
            takes_slot: !treatment.is_blocked && !profile.bypasses,
            group: treatment.group,
            basis: treatment.basis,
        });
    }
    Survey {
        places,
        default_group: worlds.admission.default_group(),
        are_per_frontend: worlds.all[world].queues.are_per_frontend,
    }
}

fn instant(time: Option<Timestamp>) -> Instant {
    // Rounding down could give a time at which the change has not happened yet.
    time.map_or(Instant::MAX, |time| {
        time.as_millisecond() + i64::from(time.subsec_nanosecond() % 1_000_000 > 0)
    })
}

impl<'a> Player<'a> {
    /// Returns the position of the query's treatment.
    fn play(&mut self, query: &Query) -> u32 {
        let arrival = query.timing.arrival();
        while self.next_change <= arrival {
            // The changes that no query meets need not be played.
            let is_idle = self.simulation.is_idle_at(self.next_change);
            self.change_world(if is_idle { arrival } else { self.next_change });
        }
        let profile = query.profile as usize;
        let (position, queue) = match self.present[profile] {
            Some(known) => known,
            None => self.meet(profile),
        };

        let treatment = &self.treatments[position as usize];
        let world = &self.worlds.all[self.world];
        let mut running = i64::from(
            treatment
                .cancelled_after(query, &self.worlds)
                .unwrap_or(query.timing.running),
        );
        let mut deadline = world
            .queues
            .slot_lifetime
            .map(|lifetime| arrival + lifetime);
        match treatment.route.timeout {
            Some(timeout) if world.queues.timeout_includes_wait => {
                deadline = Some(query.timing.start + timeout)
            }
            Some(timeout) => running = running.min(timeout),
            None => {}
        }
        self.simulation.arrive(Ticket {
            queue,
            queueing: if treatment.is_blocked {
                Queueing::Bypasses
            } else {
                treatment.route.queueing
            },
            arrival,
            running,
            longest_wait: treatment.route.longest_wait,
            deadline,
        });
        position
    }

    fn change_world(&mut self, now: Instant) {
        let (next, next_change) = self.worlds.at(timestamp(now));
        self.next_change = instant(next_change);
        if next == self.world {
            return;
        }
        let (old, new) = (&self.worlds.all[self.world], &self.worlds.all[next]);
        self.simulation.limit_cluster(new.queues.cluster);
        for ((group, _), queue) in &mut self.queues {
            let limits = new.queues.groups.get(group).copied().unwrap_or_default();
            let is_altered = old.engine.items.get(group) != new.engine.items.get(group);
            if is_altered && new.queues.reset_on_change {
                // The old queue goes on serving the queries that it has, under its old limits.
                *queue = self.simulation.add_queue(limits);
            } else if is_altered {
                self.simulation.change_queue(*queue, limits, now);
            }
        }
        self.world = next;
        self.present.fill(None);
    }

    /// Works out the treatment and the queue of a profile that is new to the present world.
    fn meet(&mut self, position: usize) -> (u32, usize) {
        let profiles = &self.history.profiles;
        self.known_treatments
            .resize_with(self.worlds.all.len(), || vec![None; profiles.len()]);
        let treatment = *self.known_treatments[self.world][position].get_or_insert_with(|| {
            self.treatments.push(Treatment::new(
                &self.worlds,
                self.world,
                position,
                &profiles[position],
            ));
            self.treatments.len() as u32 - 1
        });
        let queues = &self.worlds.all[self.world].queues;
        let group = self.treatments[treatment as usize]
            .route
            .group
            .clone()
            .expect("a route has a group");
        let limits = queues.groups.get(&group).copied().unwrap_or_default();
        let frontend = if queues.are_per_frontend {
            &*profiles[position].frontend
        } else {
            ""
        };
        let queue = *self
            .queues
            .entry((group, frontend))
            .or_insert_with(|| self.simulation.add_queue(limits));
        self.present[position] = Some((treatment, queue));
        (treatment, queue)
    }
}

impl Treatment {
    fn new(worlds: &Worlds, world: usize, position: usize, profile: &Profile) -> Self {
        let state = &worlds.all[world];
        let (route, basis) = worlds.route(state, profile);
        let group = route
            .group
            .as_ref()
            .and_then(ManagedItem::object)
            .map(ToString::to_string);
        let mut treatment = Self {
            world,
            profile: position,
            group: group.unwrap_or_default(),
            route,
            basis,
            rules: Vec::new(),
            policies: Vec::new(),
            is_blocked: false,
            stays_stopped: profile.stopped_by.is_some(),
        };
        for (position, guard) in state.guards.iter().enumerate() {
            let covers = guard.covers(profile, &treatment.group, &state.engine);
            if profile.stopped_by.as_deref() == Some(&guard.name) {
                treatment.stays_stopped = covers && guard.is_on && guard.test.is_err();
            }
            if covers && guard.matches_text(profile) {
                treatment.rules.push(position);
                treatment.is_blocked |= guard.is_on;
            } else if covers && !guard.is_rule() {
                treatment.policies.push(position);
            }
        }
        treatment.is_blocked |= treatment.stays_stopped && profile.was_blocked;
        treatment
    }

    /// How long the query runs before a policy cancels it, if one does.
    fn cancelled_after(&self, query: &Query, worlds: &Worlds) -> Option<u32> {
        let policies = self
            .policies
            .iter()
            .map(|position| &worlds.all[self.world].guards[*position]);
        policies
            .filter(|policy| policy.cancels())
            .filter_map(|policy| policy.acts_after(query))
            .min()
    }

    /// What becomes of a query in the end, and how long it runs.
    fn ending(&self, query: &Query, passage: Passage, worlds: &Worlds) -> (Outcome, u32) {
        if self.is_blocked {
            return (Outcome::Blocked, 0);
        }
        if passage.outcome != Outcome::Served {
            return (passage.outcome, 0);
        }
        let mut time_left = self.route.timeout.unwrap_or(i64::MAX);
        if worlds.all[self.world].queues.timeout_includes_wait {
            time_left -= i64::from(query.timing.planning) + i64::from(passage.wait_millis);
        }
        let timed_out_after = u32::try_from(time_left.max(0))
            .ok()
            .filter(|left| *left < query.timing.running);
        let limits = [self.cancelled_after(query, worlds), timed_out_after];
        if let Some(running) = limits.into_iter().flatten().min() {
            return (Outcome::Cancelled, running);
        }
        let outcome = match query.outcome {
            Outcome::Cancelled if self.stays_stopped => Outcome::Cancelled,
            Outcome::Failed => Outcome::Failed,
            _ => Outcome::Served,
        };
        (outcome, query.timing.running)
    }
}
