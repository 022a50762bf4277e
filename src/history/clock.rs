//! Reads the times in audit records.

use k8s_openapi::jiff::{civil::DateTime, tz::TimeZone};

use super::record::Instant;

/// From 2000 to 2200. Any other time comes from a damaged record.
const PLAUSIBLE: std::ops::Range<Instant> = 946_684_800_000..7_258_118_400_000;

/// Neighbouring records mostly share their hour, so it remembers the last one that it has read.
pub struct Clock<'a> {
    /// The zone of a time that names none.
    zone: &'a TimeZone,
    hour: String,
    hour_start: Instant,
}

impl<'a> Clock<'a> {
    pub fn new(zone: &'a TimeZone) -> Self {
        Self {
            zone,
            hour: String::new(),
            hour_start: 0,
        }
    }

    /// Reads milliseconds since 1970, or a time such as `2027-01-02 13:41:13.837`.
    pub fn read(&mut self, text: &str) -> Option<Instant> {
        let instant = match text.split_at_checked("2027-01-02 13".len()) {
            Some((hour, rest)) if rest.starts_with(':') => self.hour(hour)? + into_hour(rest)?,
            _ => text.parse().ok()?,
        };
        PLAUSIBLE.contains(&instant).then_some(instant)
    }

    fn hour(&mut self, hour: &str) -> Option<Instant> {
        if self.hour != hour {
            let local: DateTime = hour.parse().ok()?;
            self.hour_start = self.zone.to_timestamp(local).ok()?.as_millisecond();
            self.hour = hour.into();
        }
        Some(self.hour_start)
    }
}

/// The milliseconds in `:41:13.837`, where the fraction may be missing or follow a comma.
fn into_hour(text: &str) -> Option<i64> {
    let digits =
        |range: std::ops::Range<usize>| text.get(range)?.parse::<u16>().ok().map(i64::from);
    let millis = digits(7..10).unwrap_or(0);
    Some(digits(1..3)? * 60_000 + digits(4..6)? * 1000 + millis)
}
