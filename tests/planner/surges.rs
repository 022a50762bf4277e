//! A gate with its default settings meets seeded surges of big queries.

use std::ops::Range;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use sluice_operator::model::{Gate, Holds, Moment, Overload, RefusalCount};

const SLOTS: f64 = 4.0;
const SAMPLE_SECONDS: u32 = 2;
const SEEDS: Range<u64> = 0..50;

/// Rates are in big queries a second.
#[derive(Clone, Copy)]
struct Scene {
    /// How many the engine can serve.
    capacity: f64,
    usual_rate: f64,
    surge_rate: f64,
    /// The surge begins at 0, and ends at this second.
    surge_end: u32,
    holds: Holds,
    counts_refusals: bool,
}

/// The load of `cargo surge`.
const TWICE_THE_CAPACITY: Scene = Scene {
    capacity: 2.0,
    usual_rate: 0.2,
    surge_rate: 4.0,
    surge_end: 600,
    holds: Holds::DEFAULT,
    counts_refusals: true,
};

struct Course {
    /// The seconds during which the gate was engaged.
    engaged: Vec<Range<u32>>,
    /// When the surge had ended and its queries no longer crowded the queue.
    calm_at: u32,
}

impl Scene {
    fn play(self, seed: u64) -> Course {
        let overload = Overload {
            engage_at: 1.0,
            release_at: 0.5,
            holds: self.holds,
            rows: None,
            partitions: None,
            watch: None,
            engaged: Default::default(),
        };
        let mut random = fastrand::Rng::with_seed(seed);
        let start = Instant::now();
        let mut gate = Gate::released(start);
        let (mut admitted, mut refused, mut last_count) = (0.0_f64, 0, None);
        let (mut flips, mut calm_at) = (Vec::new(), None);
        for second in 0..self.surge_end + 600 {
            let is_surge = second < self.surge_end;
            let rate = if is_surge {
                self.surge_rate
            } else {
                self.usual_rate
            };
            let arrivals = (0..50).filter(|_| random.f64() < rate / 50.0).count() as u64;
            if gate.engaged {
                refused += arrivals;
            } else {
                admitted += arrivals as f64;
            }
            admitted = (admitted - self.capacity).max(0.0);
            let pressure = (admitted.ceil() - SLOTS).max(0.0) / SLOTS;
            if !is_surge && pressure <= overload.release_at {
                calm_at.get_or_insert(second);
            }
            if second % SAMPLE_SECONDS != 0 {
                continue;
            }

            let was_engaged = gate.engaged;
            let now = Moment {
                instant: start + Duration::from_secs(second.into()),
                wall: Timestamp::UNIX_EPOCH,
            };
            // At worst, a count is done just too late for the sample that began with it.
            gate.note_refusals(last_count.take());
            if self.counts_refusals && was_engaged {
                last_count = Some(RefusalCount {
                    at: now.instant,
                    total: refused,
                });
            }
            gate.observe(&overload, pressure, now);
            if gate.engaged != was_engaged {
                flips.push(second);
            }
        }
        assert!(!gate.engaged, "seed {seed}: {flips:?}");
        Course {
            engaged: flips.chunks(2).map(|pair| pair[0]..pair[1]).collect(),
            calm_at: calm_at.expect("the queue drains"),
        }
    }
}

impl Course {
    fn seconds_until_served(&self) -> u32 {
        let last = self.engaged.iter().find(|it| it.contains(&self.calm_at));
        last.map_or(0, |it| it.end - self.calm_at)
    }
}

#[test]
fn big_queries_are_served_within_15_seconds_whenever_the_surge_ends() {
    for (surge_rate, usual_rate) in [(4.0, 0.0), (4.0, 0.2), (10.0, 0.2), (20.0, 1.0)] {
        let mut waits = Vec::new();
        for (surge_end, seed) in (5..400).zip(0..) {
            let scene = Scene {
                surge_rate,
                usual_rate,
                surge_end,
                ..TWICE_THE_CAPACITY
            };
            waits.push(scene.play(seed).seconds_until_served());
        }
        // Now and then, chance makes the usual queries look like the rest of the surge.
        let late = waits.iter().filter(|wait| **wait > 15).count();
        assert!(late * 50 <= waits.len(), "{surge_rate}: {waits:?}");
    }
}

#[test]
fn a_burst_is_forgotten_within_15_seconds_even_if_refusals_are_not_counted() {
    for seed in SEEDS {
        let scene = Scene {
            surge_rate: 10.0,
            surge_end: 5,
            counts_refusals: false,
            ..TWICE_THE_CAPACITY
        };
        let course = scene.play(seed);
        assert_eq!(course.engaged.len(), 1);
        assert!(course.seconds_until_served() <= 8);
    }
}

#[test]
fn a_surge_of_ten_minutes_is_let_in_again_only_a_few_times() {
    let uncounted = Scene {
        counts_refusals: false,
        ..TWICE_THE_CAPACITY
    };
    // Each query takes half a minute, so a window has hardly any refusals.
    let slow = Scene {
        capacity: 0.13,
        surge_rate: 0.3,
        usual_rate: 0.0,
        ..TWICE_THE_CAPACITY
    };
    for (scene, most) in [(TWICE_THE_CAPACITY, 6), (uncounted, 6), (slow, 9)] {
        for seed in SEEDS {
            let engaged = scene.play(seed).engaged;
            assert!((1..=most).contains(&engaged.len()), "{seed}: {engaged:?}");
        }
    }
}

#[test]
fn refusals_that_have_died_down_never_shorten_a_declared_hold() {
    for seed in SEEDS {
        let scene = Scene {
            surge_end: 50 + seed as u32 * 3,
            holds: Holds::declared(Duration::from_secs(30)),
            ..TWICE_THE_CAPACITY
        };
        let course = scene.play(seed);
        assert!(course.engaged.iter().all(|span| span.len() >= 30));
        assert!(course.seconds_until_served() <= 32);
    }
}
