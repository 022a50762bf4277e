//! Sums up the queries by user, group, statement or hour, as they stream by. Of each query it keeps
//! only when it ran, which the peaks of concurrency need.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap},
    ops::Range,
    sync::{Arc, Mutex},
};

use foldhash::HashMap;
use k8s_openapi::jiff::{Timestamp, tz::TimeZone};
use rayon::prelude::*;
use serde::Serialize;
use sketches_ddsketch::DDSketch;

use super::{
    intake::Sink,
    record::{HOUR, Instant, MINUTE, Record, digest, local_millis},
    statement::{self, Shapes},
    statistics::{quantile, sketch},
    tally::{Tally, as_seconds},
    timeline::Timeline,
};

/// The row of the queries whose group the history does not tell.
pub const UNKNOWN_GROUP: &str = "(unknown)";
/// The row of the statements that come after [`MOST_SHAPES`] others.
const OTHER_SHAPES: &str = "(other statements)";
const MOST_SHAPES: usize = 50_000;
const MOST_STRETCHES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    User,
    Group,
    Statement,
}

/// What tells one row from another. With neither, there is a single row.
#[derive(Clone, Debug)]
pub struct Breakdown {
    pub subject: Option<Subject>,
    /// The zone whose hours have a row each.
    pub hours: Option<TimeZone>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub name: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hour: Option<Timestamp>,
    #[serde(flatten)]
    pub tally: Tally,
    /// From each query's start to its end, waiting included. So are the quantiles.
    #[serde(rename = "seconds", serialize_with = "as_seconds")]
    pub millis: u64,
    #[serde(rename = "medianSeconds", serialize_with = "as_seconds")]
    pub median_millis: u64,
    #[serde(rename = "p95Seconds", serialize_with = "as_seconds")]
    pub p95_millis: u64,
    #[serde(rename = "cpuSeconds", serialize_with = "as_seconds")]
    pub cpu_millis: u64,
    pub peak_memory_bytes: u64,
    pub scan_bytes: u64,
    pub scan_rows: u64,
    /// The most that were running at once.
    pub peak_concurrency: u32,
    /// The statement of the row's slowest query, literals included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
}

pub struct Usage {
    /// By the hour, and then with the most time first.
    pub rows: Vec<Row>,
    pub total: Row,
    /// How many queries have no group in their record, and were put in their user's only group.
    pub regrouped: u64,
    runs: Runs,
}

/// The sink that makes a [`Usage`].
pub struct Meter {
    breakdown: Breakdown,
    keeps_examples: bool,
    shapes: Shapes,
    /// Each thread adds to its own, so that the cores do not pass the sums back and forth.
    states: [Mutex<State>; 4],
}

#[derive(Default)]
struct State {
    cells: Vec<Cell>,
    /// By a digest of the cell's name, user and hour.
    positions: HashMap<u64, u32>,
    runs: HashMap<i64, Vec<Run>>,
}

/// One thread's part of a row. In a breakdown by group, it is also only one user's part.
struct Cell {
    row: Row,
    user: String,
    times: DDSketch,
    slowest: u64,
}

/// When each query ran, by the minute in which it got its slot.
type Runs = BTreeMap<i64, Vec<Run>>;

#[derive(Clone, Copy)]
struct Run {
    millis_into_minute: u16,
    millis: u32,
    /// The position of a cell, and in the end of a row.
    row: u32,
}

impl Run {
    fn during(self, minute: i64) -> Range<Instant> {
        let start = minute * MINUTE + i64::from(self.millis_into_minute);
        start..start + i64::from(self.millis)
    }
}

impl Cell {
    fn new(name: &str, user: &str, hour: Option<Timestamp>) -> Self {
        Self {
            row: Row {
                name: name.into(),
                hour,
                ..Row::default()
            },
            user: user.into(),
            times: sketch(),
            slowest: 0,
        }
    }

    fn add(&mut self, query: &Record, keeps_example: bool) {
        let millis = (query.timing.end() - query.timing.start) as u64;
        let row = &mut self.row;
        row.tally.add(query.outcome, query.timing.waiting);
        row.millis += millis;
        row.cpu_millis = row.cpu_millis.saturating_add(query.cost.cpu_millis);
        row.scan_bytes = row.scan_bytes.saturating_add(query.cost.scan_bytes);
        row.scan_rows = row.scan_rows.saturating_add(query.cost.scan_rows);
        row.peak_memory_bytes = row.peak_memory_bytes.max(query.cost.memory_bytes);
        if query.outcome.took_a_slot() {
            self.times.add(millis as f64);
        }
        if keeps_example && millis >= self.slowest {
            self.slowest = millis;
            row.example = Some(statement::shortened(&query.statement).into());
        }
    }

    fn merge(&mut self, other: &Self) {
        let (row, more) = (&mut self.row, &other.row);
        row.tally.merge(&more.tally);
        row.millis += more.millis;
        row.cpu_millis = row.cpu_millis.saturating_add(more.cpu_millis);
        row.scan_bytes = row.scan_bytes.saturating_add(more.scan_bytes);
        row.scan_rows = row.scan_rows.saturating_add(more.scan_rows);
        row.peak_memory_bytes = row.peak_memory_bytes.max(more.peak_memory_bytes);
        if other.slowest > self.slowest {
            self.slowest = other.slowest;
            row.example.clone_from(&more.example);
        }
        self.times
            .merge(&other.times)
            .expect("all sketches are configured alike");
    }

    fn into_row(self) -> Row {
        Row {
            median_millis: quantile(&self.times, 0.5),
            p95_millis: quantile(&self.times, 0.95),
            ..self.row
        }
    }
}

impl Meter {
    /// With `keeps_examples`, a row of statements also gets the text of one.
    pub fn new(breakdown: Breakdown, keeps_examples: bool) -> Self {
        Self {
            keeps_examples: keeps_examples && breakdown.subject == Some(Subject::Statement),
            breakdown,
            shapes: Shapes::default(),
            states: Default::default(),
        }
    }

    fn hour_of(&self, query: &Record) -> Option<Timestamp> {
        let zone = self.breakdown.hours.as_ref()?;
        let start = query.timing.start;
        let into_hour = local_millis(start, zone) % HOUR;
        Timestamp::from_millisecond(start - into_hour).ok()
    }

    pub fn finish(self) -> Usage {
        let (mut cells, mut runs) = (Vec::new(), Runs::new());
        for state in self.states {
            let state = state.into_inner().expect("no holder panics");
            for (minute, more) in state.runs {
                let renumbered = more.into_iter().map(|run| Run {
                    row: run.row + cells.len() as u32,
                    ..run
                });
                runs.entry(minute).or_default().extend(renumbered);
            }
            cells.extend(state.cells);
        }
        let mut regrouped = 0;
        if self.breakdown.subject == Some(Subject::Group) {
            regrouped = name_missing_groups(&mut cells);
        }

        let mut total = Cell::new("total", "", None);
        let mut merged = BTreeMap::<_, (Cell, Vec<usize>)>::new();
        let cell_count = cells.len();
        for (position, cell) in cells.into_iter().enumerate() {
            total.merge(&cell);
            let key = (cell.row.name.clone(), cell.row.hour);
            if let Some((row, positions)) = merged.get_mut(&key) {
                row.merge(&cell);
                positions.push(position);
            } else {
                merged.insert(key, (cell, vec![position]));
            }
        }
        let mut merged: Vec<_> = merged.into_values().collect();
        merged.sort_by_key(|(cell, _)| (cell.row.hour, Reverse(cell.row.millis)));

        let mut rows = Vec::new();
        let mut row_of_cell = vec![0; cell_count];
        for (cell, positions) in merged {
            for position in positions {
                row_of_cell[position] = rows.len() as u32;
            }
            rows.push(cell.into_row());
        }
        runs.par_iter_mut().for_each(|(_, runs)| {
            runs.sort_unstable_by_key(|run| run.millis_into_minute);
            for run in runs {
                run.row = row_of_cell[run.row as usize];
            }
        });
        let mut usage = Usage {
            rows,
            total: total.into_row(),
            regrouped,
            runs,
        };
        usage.find_peaks();
        usage
    }
}

impl Sink for Meter {
    fn add(&self, queries: &[Record]) {
        // Shapes are costly, so they are made before the lock is taken.
        let mut shapes = Vec::new();
        if self.breakdown.subject == Some(Subject::Statement) {
            shapes.extend(queries.iter().map(|query| self.shapes.of(&query.statement)));
        }
        let thread = rayon::current_thread_index().unwrap_or(0);
        let mut state = self.states[thread % self.states.len()]
            .lock()
            .expect("no holder panics");
        for (position, query) in queries.iter().enumerate() {
            let hour = self.hour_of(query);
            let cell = match self.breakdown.subject {
                None => state.cell("", "", hour),
                Some(Subject::User) => state.cell(query.user, "", hour),
                Some(Subject::Group) => state.cell(query.group, query.user, hour),
                Some(Subject::Statement) => state.shape_cell(&shapes[position], hour),
            };
            state.cells[cell as usize].add(query, self.keeps_examples);
            if query.outcome.took_a_slot() {
                let start = query.timing.admission();
                state.runs.entry(start / MINUTE).or_default().push(Run {
                    millis_into_minute: (start % MINUTE) as u16,
                    millis: query.timing.running.max(1),
                    row: cell,
                });
            }
        }
    }
}

impl State {
    fn cell(&mut self, name: &str, user: &str, hour: Option<Timestamp>) -> u32 {
        *self
            .positions
            .entry(digest((name, user, hour)))
            .or_insert_with(|| {
                self.cells.push(Cell::new(name, user, hour));
                self.cells.len() as u32 - 1
            })
    }

    fn shape_cell(&mut self, shape: &str, hour: Option<Timestamp>) -> u32 {
        let is_full = self.cells.len() >= MOST_SHAPES;
        if is_full && !self.positions.contains_key(&digest((shape, "", hour))) {
            return self.cell(OTHER_SHAPES, "", hour);
        }
        self.cell(shape, "", hour)
    }
}

/// Doris 4 records a query's group only once the query has a slot, so just those that a queue
/// turned away have none. If all other queries of a user ran in one group, these are counted there
/// too. Returns how many that is.
fn name_missing_groups(cells: &mut [Cell]) -> u64 {
    let mut groups = BTreeMap::<String, BTreeSet<Arc<str>>>::new();
    for cell in cells.iter().filter(|cell| !cell.row.name.is_empty()) {
        groups
            .entry(cell.user.clone())
            .or_default()
            .insert(cell.row.name.clone());
    }
    let mut regrouped = 0;
    for cell in cells.iter_mut().filter(|cell| cell.row.name.is_empty()) {
        cell.row.name = UNKNOWN_GROUP.into();
        if let Some(groups) = groups.get(&cell.user)
            && let (Some(only), 1) = (groups.first(), groups.len())
        {
            cell.row.name = only.clone();
            regrouped += cell.row.tally.queries;
        }
    }
    regrouped
}

impl Usage {
    /// A row's peak is taken whenever one of its queries gets a slot. It includes the queries of
    /// the same name that began in an earlier hour.
    fn find_peaks(&mut self) {
        let mut first_rows = HashMap::default();
        let mut counter_of_row = Vec::new();
        for (position, row) in self.rows.iter().enumerate() {
            counter_of_row.push(*first_rows.entry(row.name.clone()).or_insert(position));
        }
        // Stretches of time are swept side by side, each from what still runs as it begins.
        let minutes: Vec<_> = self.runs.iter().collect();
        let stretch = minutes.len() / rayon::current_num_threads().min(MOST_STRETCHES) + 1;
        let sweep = |(position, minutes_of_stretch): (usize, &[(&i64, &Vec<Run>)])| {
            let mut sweep = Sweep::new(&counter_of_row);
            let begins = minutes_of_stretch[0].0 * MINUTE;
            for (minute, runs) in &minutes[..position * stretch] {
                for run in runs.iter().filter(|run| run.during(**minute).end > begins) {
                    sweep.add(run.during(**minute), run.row as usize);
                }
            }
            for (minute, runs) in minutes_of_stretch {
                for run in *runs {
                    sweep.add(run.during(**minute), run.row as usize);
                }
            }
            sweep
        };
        let sweeps: Vec<Sweep> = minutes.par_chunks(stretch).enumerate().map(sweep).collect();
        for sweep in sweeps {
            self.total.peak_concurrency = self.total.peak_concurrency.max(sweep.total_peak);
            for (row, peak) in self.rows.iter_mut().zip(sweep.peaks) {
                row.peak_concurrency = row.peak_concurrency.max(peak);
            }
        }
    }

    /// The running queries of each of the first `count` rows, and then those of any others
    /// together.
    pub fn timelines(&self, span: &Range<Instant>, count: usize) -> Vec<Timeline> {
        let mut timelines = vec![Timeline::new(span); self.rows.len().min(count + 1)];
        for (minute, runs) in &self.runs {
            for run in runs {
                timelines[count.min(run.row as usize)].add(run.during(*minute));
            }
        }
        timelines
    }
}

/// Follows how many queries are running, given each in the order of their starts.
struct Sweep<'a> {
    counter_of_row: &'a [usize],
    running: Vec<u32>,
    /// Each with its counter.
    ends: BinaryHeap<Reverse<(Instant, usize)>>,
    peaks: Vec<u32>,
    total_peak: u32,
}

impl<'a> Sweep<'a> {
    fn new(counter_of_row: &'a [usize]) -> Self {
        Self {
            counter_of_row,
            running: vec![0; counter_of_row.len()],
            ends: BinaryHeap::new(),
            peaks: vec![0; counter_of_row.len()],
            total_peak: 0,
        }
    }

    fn add(&mut self, during: Range<Instant>, row: usize) {
        while let Some(&Reverse((end, counter))) = self.ends.peek()
            && end <= during.start
        {
            self.running[counter] -= 1;
            self.ends.pop();
        }
        let counter = self.counter_of_row[row];
        self.running[counter] += 1;
        self.ends.push(Reverse((during.end, counter)));
        self.peaks[row] = self.peaks[row].max(self.running[counter]);
        self.total_peak = self.total_peak.max(self.ends.len() as u32);
    }
}
