//! The gate of an overload policy, which decides from the load when big queries are refused.
//!
//! Refusing big queries empties the queue, so a low load does not show that a surge is over. The
//! gate finds out by releasing, and waits longer each time that the overload returns. It cuts such
//! a longer wait short once the engine has little left to refuse.
//!
//! Every wait runs on the monotonic clock, so a wall clock that jumps moves no gate.

use std::time::{Duration, Instant};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::{Holds, Overload, RefusalCount, Value, duration, refusals::RefusalTrend};
use crate::api::GateStatus;

/// One moment on both clocks. The wall clock is only for the status.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub instant: Instant,
    pub wall: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    pub engaged: bool,
    /// How long the load must stay low before the gate releases. It grows while a surge lasts.
    pub hold: Duration,
    pub measured_at: Instant,
    /// When it last engaged or released. `None` if it never has.
    since: Option<Timestamp>,
    low_since: Option<Instant>,
    refusals: RefusalTrend,
    trial: Option<Trial>,
}

/// A release that may yet prove too early.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Trial {
    /// If the gate engages again by this time, it is still the same surge.
    until: Instant,
    /// Whether the refusals had cut the hold short.
    was_cut_short: bool,
}

impl Gate {
    pub fn released(now: Instant) -> Self {
        Self {
            engaged: false,
            hold: Duration::ZERO,
            measured_at: now,
            since: None,
            low_since: None,
            refusals: RefusalTrend::new(),
            trial: None,
        }
    }

    /// Restores the gate from the status that an earlier leader wrote.
    pub fn restored(status: &GateStatus, now: Moment) -> Self {
        let hold = duration(&status.hold).unwrap_or_default();
        let age = Duration::try_from(now.wall.duration_since(status.since.0)).unwrap_or_default();
        Self {
            engaged: status.engaged,
            hold,
            since: Some(status.since.0),
            trial: (hold * 2).checked_sub(age).map(|left| Trial {
                until: now.instant + left,
                was_cut_short: false,
            }),
            ..Self::released(now.instant)
        }
    }

    /// `None` if the gate has never engaged.
    pub fn status(&self, node: &str) -> Option<GateStatus> {
        let hold = Value::Millis(self.hold.as_millis().try_into().unwrap_or(i64::MAX));
        // The API server keeps whole seconds.
        let since = Timestamp::from_second(self.since?.as_second()).ok()?;
        Some(GateStatus {
            node: if node.is_empty() {
                None
            } else {
                Some(node.into())
            },
            engaged: self.engaged,
            since: Time(since),
            hold: hold.to_string(),
        })
    }

    /// Takes in the latest count of refusals, if the engine gives one. The next
    /// [`observe`](Self::observe) acts on it.
    pub fn note_refusals(&mut self, count: Option<RefusalCount>) {
        if self.engaged {
            self.refusals.note(count);
        } else {
            // A released gate refuses nothing, which says nothing about the surge.
            self.refusals.note(None);
        }
    }

    /// Engages or releases the gate, given the pressure that was measured at `now`.
    pub fn observe(&mut self, overload: &Overload, pressure: f64, now: Moment) {
        let holds = overload.holds;
        self.measured_at = now.instant;
        self.hold = self.hold.clamp(holds.first, holds.longest);
        if !self.engaged {
            if pressure >= overload.engage_at {
                self.engage(holds, now);
            }
            return;
        }
        if pressure > overload.release_at {
            self.low_since = None;
            return;
        }
        let low_since = *self.low_since.get_or_insert(now.instant);
        let low_for = now.instant.duration_since(low_since);
        if low_for >= self.hold {
            self.release(now);
            self.trial = Some(Trial {
                until: now.instant + holds.second.max(self.hold * 2),
                was_cut_short: false,
            });
        } else if low_for >= holds.first && self.refusals.has_died_down() {
            self.release(now);
            self.trial = Some(Trial {
                until: now.instant + holds.second,
                was_cut_short: true,
            });
        }
    }

    fn engage(&mut self, holds: Holds, now: Moment) {
        match self.trial {
            Some(trial) if now.instant <= trial.until => {
                self.hold = (self.hold * 2).clamp(holds.second, holds.longest);
                if trial.was_cut_short {
                    self.refusals.look_closer();
                }
            }
            _ => {
                self.hold = holds.first;
                self.refusals = RefusalTrend::new();
            }
        }
        self.engaged = true;
        self.since = Some(now.wall);
    }

    /// Releases the gate regardless of the load. This does not show that the hold was too short, so
    /// it does not lengthen the next one.
    pub fn release(&mut self, now: Moment) {
        if self.engaged {
            self.engaged = false;
            self.since = Some(now.wall);
            self.low_since = None;
            self.trial = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOLD: Duration = Duration::from_secs(10);

    fn overload() -> Overload {
        Overload {
            engage_at: 1.0,
            release_at: 0.5,
            holds: Holds::declared(HOLD),
            rows: None,
            partitions: None,
            watch: None,
            engaged: Default::default(),
        }
    }

    fn at(start: Instant, second: i64, wall_second: i64) -> Moment {
        Moment {
            instant: start + Duration::from_secs(second.unsigned_abs()),
            wall: Timestamp::from_second(wall_second).unwrap(),
        }
    }

    /// The seconds at which a gate flips, given a sample every 2 s and a restart after each flip.
    fn flips(seconds: i64, pressure: impl Fn(i64, bool) -> f64) -> Vec<i64> {
        let start = Instant::now();
        let mut gate = Gate::released(start);
        let mut flips = Vec::new();
        for second in (0..seconds).step_by(2) {
            let was_engaged = gate.engaged;
            let now = at(start, second, second);
            gate.observe(&overload(), pressure(second, was_engaged), now);
            if gate.engaged != was_engaged {
                flips.push(second);
                gate = Gate::restored(&gate.status("").unwrap(), now);
            }
        }
        flips
    }

    #[test]
    fn a_wall_clock_that_jumps_moves_no_gate() {
        let start = Instant::now();
        let mut gate = Gate::released(start);
        gate.observe(&overload(), 2.0, at(start, 0, 100_000));
        for (second, wall_second) in [(2, 100_002), (4, 900_000), (6, 0), (10, 100_010)] {
            gate.observe(&overload(), 0.0, at(start, second, wall_second));
            assert!(gate.engaged, "at second {second}");
        }
        gate.observe(&overload(), 0.0, at(start, 12, 100_002));
        assert!(!gate.engaged);
    }

    #[test]
    fn a_release_for_lack_of_samples_does_not_lengthen_the_hold() {
        let start = Instant::now();
        let mut gate = Gate::released(start);
        for second in 0..5 {
            gate.observe(&overload(), 2.0, at(start, second, second));
            assert_eq!((gate.engaged, gate.hold), (true, HOLD));
            gate.release(at(start, second, second));
        }
    }

    #[test]
    fn any_status_can_be_restored() {
        for since in [Timestamp::MIN, Timestamp::MAX] {
            for hold in ["9223372036854775807ms", "80000h", "-1s", "soon"] {
                let status = GateStatus {
                    node: None,
                    engaged: true,
                    since: Time(since),
                    hold: hold.into(),
                };
                let now = at(Instant::now(), 0, 0);
                let mut gate = Gate::restored(&status, now);
                gate.observe(&overload(), 2.0, now);
                assert!(gate.engaged && (HOLD..=HOLD * 16).contains(&gate.hold));
            }
        }
    }

    #[test]
    fn it_engages_at_the_mark_and_releases_after_an_unbroken_hold() {
        let load = |second, _| match second {
            ..4 => 0.99,
            4 => 1.0,
            12 => 0.51,
            _ => 0.5,
        };
        assert_eq!(flips(60, load), [4, 24]);
    }

    #[test]
    fn a_load_that_hovers_at_the_mark_engages_it_once() {
        assert_eq!(
            flips(600, |second, _| if second % 4 == 0 { 1.1 } else { 0.9 }),
            [0]
        );
    }

    #[test]
    fn the_hold_doubles_while_the_surge_lasts_and_is_forgotten_after_it() {
        let surge = |second, engaged: bool| {
            if !engaged && !(700..2000).contains(&second) {
                2.0
            } else {
                0.0
            }
        };
        let holds: Vec<i64> = flips(2013, surge)
            .chunks(2)
            .map(|pair| pair[1] - pair[0] - 2)
            .collect();
        assert_eq!(holds, [10, 20, 40, 80, 160, 160, 160, 160, 10]);
    }
}
