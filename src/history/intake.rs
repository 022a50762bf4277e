//! What every source hands its records to. It lets each query of the period through once, and
//! counts the rest.

use std::{collections::BTreeMap, ops::Range, sync::Mutex};

use foldhash::{HashMap, HashSet};

use super::record::{Format, Instant, MINUTE, Record, Skip};

const SETS_WITHOUT_START: u64 = 64;

/// Takes queries in batches, on several threads at once and in no order.
pub trait Sink: Sync {
    fn add(&self, queries: &[Record]);
}

/// What was read, and how far it can be trusted.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    pub queries: u64,
    pub skipped: BTreeMap<Skip, u64>,
    /// From the start of the first query to the end of the last.
    pub span: Option<Range<Instant>>,
    pub format: Option<Format>,
    pub without_start: u64,
    /// Of those that took a slot.
    pub without_wait: u64,
    /// What could not be read.
    pub warnings: Vec<String>,
}

impl Coverage {
    pub fn has_waits(&self) -> bool {
        self.without_wait < self.queries.div_ceil(2).max(1)
    }

    /// What a reader of the figures should know.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if !self.has_waits() {
            caveats.push("The history does not record waits, so any wait counts as running time.");
        }
        if self.without_start > 0 {
            caveats.push(
                "This log has no start times, and its records are written every two seconds. So \
                 short queries seem to run together more than they did. The audit table is exact.",
            );
        }
        if self.format.is_some_and(Format::is_starrocks) {
            caveats.push(
                "StarRocks records a rejection like any other error, so past rejections count as \
                 failures.",
            );
        }
        caveats.into_iter().map(String::from).collect()
    }

    fn count(&mut self, query: &Record) {
        self.queries += 1;
        self.format.get_or_insert(query.format);
        self.without_start += u64::from(!query.has_start);
        self.without_wait += u64::from(!query.has_wait && query.outcome.took_a_slot());
        let (start, end) = (query.timing.start, query.timing.end());
        let span = self.span.get_or_insert(start..end);
        *span = span.start.min(start)..span.end.max(end);
    }
}

pub struct Intake<'a> {
    period: Range<Instant>,
    sinks: Vec<&'a dyn Sink>,
    state: Mutex<State>,
}

struct State {
    /// The ids, in many sets. A small set is quick to search, and takes little memory to grow.
    seen: HashMap<i64, HashSet<u64>>,
    coverage: Coverage,
}

/// Some records, and the reason for each thing that was skipped among them.
#[derive(Debug, Default)]
pub struct Batch<'a> {
    pub records: Vec<Record<'a>>,
    pub skipped: Vec<Skip>,
}

impl<'a> Batch<'a> {
    pub fn push(&mut self, record: Result<Record<'a>, Skip>) {
        match record {
            Ok(record) => self.records.push(record),
            Err(reason) => self.skipped.push(reason),
        }
    }
}

impl<'a> Intake<'a> {
    /// A query counts if it started within `period`.
    pub fn new(period: Range<Instant>, sinks: Vec<&'a dyn Sink>) -> Self {
        let state = State {
            seen: HashMap::default(),
            coverage: Coverage::default(),
        };
        Self {
            period,
            sinks,
            state: Mutex::new(state),
        }
    }

    pub fn period(&self) -> Range<Instant> {
        self.period.clone()
    }

    pub fn take(
        &self,
        Batch {
            mut records,
            mut skipped,
        }: Batch,
    ) {
        let mut state = self.state.lock().expect("no holder panics");
        records.retain(|record| {
            if !self.period.contains(&record.timing.start) {
                skipped.push(Skip::OutsideThePeriod);
                return false;
            }
            if !state
                .seen
                .entry(set_of(record))
                .or_default()
                .insert(record.id)
            {
                skipped.push(Skip::Repeated);
                return false;
            }
            state.coverage.count(record);
            true
        });
        for reason in skipped {
            *state.coverage.skipped.entry(reason).or_default() += 1;
        }
        drop(state);
        for sink in &self.sinks {
            sink.add(&records);
        }
    }

    pub fn warn(&self, warning: String) {
        let mut state = self.state.lock().expect("no holder panics");
        state.coverage.warnings.push(warning);
    }

    pub fn finish(self) -> Coverage {
        let mut coverage = self.state.into_inner().expect("no holder panics").coverage;
        coverage.warnings.sort();
        coverage
    }
}

/// A start that is only worked out can differ between the copies of a record.
fn set_of(record: &Record) -> i64 {
    if record.has_start {
        record.timing.start / MINUTE
    } else {
        (record.id % SETS_WITHOUT_START) as i64
    }
}
