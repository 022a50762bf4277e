//! Decides how much to ask of an engine at each tick of the sampling timer. Every statement leaves
//! a row in the engine's audit log, so an idle engine is asked very little.

/// An engine counts as idle once this many samples in a row have found nothing going on.
const QUIET_SAMPLES: u32 = 5;
/// An idle engine without a gate gets a glance once in this many ticks.
const TICKS_PER_GLANCE: u32 = 15;
/// An idle engine gets a whole sample once in this many ticks, for what a glance does not show.
const TICKS_PER_SAMPLE: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Due {
    Nothing,
    /// See [`Sampler::glance`](crate::engine::Sampler::glance).
    Glance,
    Sample,
}

#[derive(Default)]
pub(super) struct Pace {
    quiet_samples: u32,
    ticks_since_sample: u32,
}

impl Pace {
    pub fn tick(&mut self, has_gate: bool) -> Due {
        self.ticks_since_sample += 1;
        if self.quiet_samples < QUIET_SAMPLES || self.ticks_since_sample >= TICKS_PER_SAMPLE {
            Due::Sample
        } else if has_gate || self.ticks_since_sample.is_multiple_of(TICKS_PER_GLANCE) {
            Due::Glance
        } else {
            Due::Nothing
        }
    }

    pub fn note_sample(&mut self, is_quiet: bool) {
        self.ticks_since_sample = 0;
        if is_quiet {
            self.quiet_samples = self.quiet_samples.saturating_add(1);
        } else {
            self.quiet_samples = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many glances and how many samples these ticks bring.
    fn run(pace: &mut Pace, ticks: u32, has_gate: bool, is_quiet: bool) -> (u32, u32) {
        let (mut glances, mut samples) = (0, 0);
        for _ in 0..ticks {
            match pace.tick(has_gate) {
                Due::Nothing => {}
                Due::Glance => glances += 1,
                Due::Sample => {
                    samples += 1;
                    pace.note_sample(is_quiet);
                }
            }
        }
        (glances, samples)
    }

    #[test]
    fn an_idle_engine_is_asked_rarely_unless_it_has_a_gate_and_a_busy_one_at_each_tick() {
        let mut pace = Pace::default();
        assert_eq!(run(&mut pace, 5, false, true), (0, 5));
        assert_eq!(run(&mut pace, 60, false, true), (2, 2));
        assert_eq!(run(&mut pace, 60, true, true), (58, 2));
        pace.note_sample(false);
        assert_eq!(run(&mut pace, 60, false, false), (0, 60));
    }
}
