//! The part of a plan that shows what schedules and expiry will do in the week ahead.

use k8s_openapi::jiff::{SignedDuration, Timestamp, tz::TimeZone};
use serde::Serialize;

use super::{overlay::Overlay, report::Statement};
use crate::{
    cli::terminal::{count, escape},
    converge::{MOST_TRANSITIONS, Transition},
    model::{Desired, Resource, list},
};

pub const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
/// The expiry of a role's routing can take thousands of statements. JSON has them all.
const STATEMENTS_SHOWN: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub time: Timestamp,
    /// The same time in the zone of the schedule that it concerns, or else in UTC.
    pub local_time: String,
    /// Such as `WorkloadSchedule night begins`.
    pub events: Vec<String>,
    pub statements: Vec<Statement>,
}

/// The time zone of each resource, which is UTC for all but schedules.
pub fn zones(resources: &[Resource]) -> Vec<TimeZone> {
    let zone = |resource: &Resource| match &resource.desired {
        Ok(Desired::Schedule(schedule)) => schedule.calendar.zone().clone(),
        _ => TimeZone::UTC,
    };
    resources.iter().map(zone).collect()
}

impl Entry {
    pub fn new(transition: &Transition, overlays: &[Overlay], zones: &[TimeZone]) -> Self {
        let causes = transition.causes.iter();
        // Schedules sort after the other kinds.
        let (last, _) = transition.causes.last().expect("a transition has a cause");
        let local_time = transition.time.to_zoned(zones[*last].clone());
        Self {
            time: transition.time,
            local_time: local_time.strftime("%a %Y-%m-%d %H:%M %Z").to_string(),
            events: causes
                .map(|(position, cause)| format!("{} {cause}", overlays[*position].id))
                .collect(),
            statements: Statement::all(&transition.steps, overlays),
        }
    }

    fn summary(&self) -> String {
        let statements = self.statements.iter();
        let disruptive = statements.filter(|it| it.disruption.is_some()).count();
        let statements = count(self.statements.len(), "statement");
        format!("{statements}, {disruptive} disruptive")
    }
}

/// The timeline as plain lines. A transition's statements are shown only the first time.
pub fn lines(timeline: &[Entry]) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, entry) in timeline.iter().enumerate() {
        let (time, events) = (&entry.local_time, list(&entry.events));
        let is_repeat = !entry.statements.is_empty()
            && timeline[..index]
                .iter()
                .any(|earlier| earlier.statements == entry.statements);
        if is_repeat {
            lines.push(format!("{time}  {events}: the same {}", entry.summary()));
            continue;
        }
        lines.push(format!("{time}  {events}: {}", entry.summary()));
        for statement in entry.statements.iter().take(STATEMENTS_SHOWN) {
            lines.extend(statement.comment().map(|comment| format!("    {comment}")));
            lines.push(format!("    {};", escape(&statement.sql)));
        }
        if let Some(more @ 1..) = entry.statements.len().checked_sub(STATEMENTS_SHOWN) {
            lines.push(format!("    -- and {more} more"));
        }
    }
    if timeline.len() == MOST_TRANSITIONS {
        lines.push(format!(
            "Only the first {MOST_TRANSITIONS} transitions are shown; see later ones with --at"
        ));
    }
    lines
}
