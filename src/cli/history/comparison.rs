//! Shows a replay beside what really happened, in a terminal and in a report.

use std::cmp::Reverse;

use anyhow::Result;
use maud::{Markup, html};

use super::{
    format::{self, Grid, abridged, duration, number},
    report::{
        self,
        plot::{self, Series},
    },
    source::Reading,
};
use crate::history::{
    Outcome, Tally, Timeline,
    replay::{Comparison, Example, Load, Replay},
};

const MOST_USERS: usize = 10;
const LEGEND: &str =
    "Where two figures differ, the first is what happened, and the second is the replay.";

pub struct View<'a> {
    pub replay: &'a Replay,
    pub reading: &'a Reading,
}

impl View<'_> {
    pub fn headline(&self) -> String {
        let total = &self.replay.total.replayed;
        format!(
            "Of {}, {} would have waited, {} been rejected, {} timed out in a queue, {} been blocked and {} been cancelled.",
            format::queries(total.queries),
            number(total.waited),
            number(total.rejected),
            number(total.timed_out),
            number(total.blocked),
            number(total.cancelled)
        )
    }

    /// The headline and the tables.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.headline(), LEGEND.into()];
        for (_, grid) in self.tables() {
            lines.push(String::new());
            lines.extend(grid.lines());
        }
        lines
    }

    pub fn sections(&self) -> Result<Vec<Markup>> {
        let mut sections = Vec::new();
        if let Some(loads) = &self.replay.loads {
            let running = self.plot(loads, |load| &load.running)?;
            let waiting = self.plot(loads, |load| &load.waiting)?;
            sections.push(html! {
                section {
                    h2 { "Before and after" }
                    p { (self.headline()) }
                    h3 { "Running queries" }
                    (running)
                    h3 { "Waiting queries" }
                    (waiting)
                }
            });
        }
        for (position, (title, grid)) in self.tables().into_iter().enumerate() {
            sections.push(html! {
                section {
                    h2 { (title) }
                    @if position == 0 { p { (LEGEND) } }
                    (report::table(&grid, &[]))
                }
            });
        }
        Ok(sections)
    }

    fn plot(&self, [actual, replayed]: &[Load; 2], part: fn(&Load) -> &Timeline) -> Result<Markup> {
        let series = [
            Series::new("what happened", plot::COLOURS[1], part(actual)),
            Series::new("the replay", plot::COLOURS[0], part(replayed)),
        ];
        plot::overlaid(series, &self.reading.zone)
    }

    /// Each with its title. Those without a row are left out.
    fn tables(&self) -> Vec<(&'static str, Grid)> {
        let mut tables = vec![
            ("Groups", self.groups()),
            ("The users who are affected most", self.users()),
            ("Rules and policies", self.resources()),
            ("Examples", self.examples()),
        ];
        tables.retain(|(_, grid)| !grid.rows.is_empty());
        tables
    }

    pub fn groups(&self) -> Grid {
        let mut grid = Grid::new(&["GROUP"]);
        grid.header.extend(FIGURES);
        for group in &self.replay.groups {
            grid.rows
                .push([vec![group.name.clone()], self.figures(group)].concat());
        }
        grid
    }

    fn users(&self) -> Grid {
        let harm = |tally: &Tally| (tally.stopped(), tally.wait_millis);
        let mut users: Vec<&Comparison> = self.replay.users.iter().collect();
        users.retain(|user| harm(&user.replayed) != (0, 0) || harm(&user.actual) != (0, 0));
        users.sort_by_key(|user| Reverse((harm(&user.replayed), harm(&user.actual))));
        let mut grid = Grid::new(&["USER", "GROUP"]);
        grid.header.extend(FIGURES);
        for user in users.into_iter().take(MOST_USERS) {
            let names = vec![user.name.clone(), user.group.clone().unwrap_or_default()];
            grid.rows.push([names, self.figures(user)].concat());
        }
        grid
    }

    fn figures(
        &self,
        Comparison {
            actual, replayed, ..
        }: &Comparison,
    ) -> Vec<String> {
        let cells = |tally: &Tally| {
            [
                number(tally.waited),
                duration(tally.longest_wait_millis),
                number(tally.rejected),
                number(tally.timed_out),
                number(tally.blocked),
                number(tally.cancelled),
            ]
        };
        let mut before = cells(actual);
        if !self.reading.coverage.has_waits() {
            before[..2].fill("?".into());
        }
        let mut figures = vec![number(replayed.queries)];
        for (before, after) in before.into_iter().zip(cells(replayed)) {
            figures.push(if before == after {
                after
            } else {
                format!("{before} -> {after}")
            });
        }
        figures
    }

    fn resources(&self) -> Grid {
        let mut grid = Grid::new(&["RESOURCE", "HITS", "NOTE"]);
        let resources = &self.replay.resources;
        let has_tenants = resources
            .iter()
            .any(|it| it.namespace != resources[0].namespace);
        for resource in resources {
            let mut name = resource.name.clone();
            if has_tenants {
                name = format!("{}/{name}", resource.namespace);
            }
            let mut notes = Vec::from_iter(resource.note.as_deref());
            if !resource.enabled {
                notes.insert(0, "not in force, so it stops nothing");
            }
            grid.rows.push(vec![
                format!("{} {name}", resource.kind),
                resource.hits.map_or("?".into(), number),
                notes.join("; "),
            ]);
        }
        grid
    }

    fn examples(&self) -> Grid {
        let mut grid = Grid::new(&["START", "USER", "WHAT HAPPENS", "STATEMENT"]);
        for example in &self.replay.examples {
            grid.rows.push(vec![
                self.reading.time(example.time.as_millisecond()),
                example.user.clone(),
                what_happens(example),
                abridged(example.statement.as_deref().unwrap_or_default(), 400),
            ]);
        }
        grid
    }
}

const FIGURES: [&str; 7] = [
    "QUERIES",
    "WAITED",
    "LONGEST WAIT",
    "REJECTED",
    "TIMED OUT",
    "BLOCKED",
    "CANCELLED",
];

fn what_happens(
    Example {
        outcome,
        group,
        resource,
        wait_millis,
        ..
    }: &Example,
) -> String {
    let wait = duration(*wait_millis);
    match (outcome, resource) {
        (Outcome::Blocked, Some(rule)) => format!("blocked by {rule}"),
        (Outcome::Blocked, None) => "blocked, as it was".into(),
        (Outcome::Cancelled, Some(policy)) => format!("cancelled by {policy}"),
        (Outcome::Cancelled, None) => "cancelled by a time-out, or as it was".into(),
        (_, Some(resource)) => format!("matches {resource}"),
        (Outcome::Rejected, None) => format!("rejected by {group}"),
        (Outcome::TimedOut, None) => format!("times out after {wait} in {group}"),
        (Outcome::Served | Outcome::Failed, None) => format!("waits {wait} in {group}"),
    }
}
