//! A model of a backend for the simulator, whose own backends do no work.
//!
//! Each query is sent as a long sleep, and so is refused, queued or admitted as on any frontend. The
//! model credits work to those that run, ends each once it has had its due, and records it in the
//! audit table.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::Scope;
use std::time::{Duration, Instant};

use engine_sim::{PastQuery, RunningQuery};
use sluice_e2e::engine::Engine;

use super::table::{self, SALES};
use super::workload::Kind;

const CORES: f64 = 4.0;
const TICK: Duration = Duration::from_millis(5);

/// What is sent in place of [`table::query`]. It scans the same partitions.
pub fn query(kind: Kind) -> String {
    match kind {
        Kind::Dashboard | Kind::Small => {
            format!("SELECT sleep(3600) FROM {SALES} WHERE sale_day = 0")
        }
        Kind::Big => format!("SELECT sleep(3600) FROM {SALES}"),
    }
}

#[derive(Clone, Copy)]
struct Cost {
    kind: Kind,
    threads: f64,
    core_seconds: f64,
    rows: u64,
}

const SMALL: Cost = Cost {
    kind: Kind::Small,
    threads: 1.0,
    core_seconds: 0.05,
    rows: 1_000_000,
};
const BIG: Cost = Cost {
    kind: Kind::Big,
    threads: 4.0,
    core_seconds: 2.0,
    rows: 60_000_000,
};

/// The model runs until this is dropped.
pub struct Model {
    _dropped_to_stop: mpsc::Sender<()>,
}

impl Model {
    pub fn start<'scope>(scope: &'scope Scope<'scope, '_>, engine: &'scope Engine) -> Self {
        let (sender, stop) = mpsc::channel();
        scope.spawn(move || {
            let mut backend = Backend {
                engine,
                limits: BTreeMap::new(),
                costs: [SMALL, BIG].map(|cost| (query(cost.kind), cost)).into(),
                had: BTreeMap::new(),
                ended: 0,
            };
            let mut last = Instant::now();
            while stop.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let now = Instant::now();
                backend.work(now - last);
                last = now;
            }
        });
        Self {
            _dropped_to_stop: sender,
        }
    }
}

struct Backend<'a> {
    engine: &'a Engine,
    /// Those of the groups in which a query is running. A group's are read when its first starts.
    limits: BTreeMap<String, Limits>,
    /// By the text of the query.
    costs: BTreeMap<String, Cost>,
    /// The core seconds that each query has had so far, by its session.
    had: BTreeMap<u32, f64>,
    ended: u64,
}

impl Backend<'_> {
    fn work(&mut self, time: Duration) {
        let mut running = Vec::new();
        let mut threads = BTreeMap::<String, f64>::new();
        for query in self.engine.simulator().running_queries() {
            if let Some(&cost) = self.costs.get(&query.text) {
                *threads.entry(query.group.clone()).or_default() += cost.threads;
                running.push((query, cost));
            }
        }
        self.limits.retain(|group, _| threads.contains_key(group));
        for group in threads.keys() {
            let limits = self.limits.entry(group.clone());
            limits.or_insert_with(|| Limits::read(self.engine, group));
        }
        let even_share = even_share(&threads, &self.limits);

        let had_before = std::mem::take(&mut self.had);
        for (query, cost) in running {
            let speed = self.limits[&query.group].speed(threads[&query.group], even_share);
            let gain = time.as_secs_f64() * cost.threads * speed;
            let had = had_before.get(&query.session).map_or(0.0, |had| had + gain);
            if had < cost.core_seconds {
                self.had.insert(query.session, had);
            } else {
                self.end(query, cost);
            }
        }
    }

    fn end(&mut self, query: RunningQuery, cost: Cost) {
        let simulator = self.engine.simulator();
        simulator.finish_query(query.session);
        self.ended += 1;
        simulator.add_past_queries([PastQuery {
            id: self.ended,
            start: query.arrived.as_millisecond(),
            user: query.user,
            group: query.group,
            wait_millis: query.waited.as_millis() as u32,
            run_millis: query.ran.as_millis() as u32,
            cpu_millis: (cost.core_seconds * 1000.0) as u64,
            scan_rows: cost.rows,
            scan_bytes: cost.rows * 8,
            statement: table::query(cost.kind),
            ..PastQuery::default()
        }]);
    }
}

/// A group's CPU settings, in cores.
struct Limits {
    reserved: f64,
    most: f64,
}

impl Limits {
    fn read(engine: &Engine, group: &str) -> Self {
        let group = engine.group(group).expect("a query's group exists");
        let cores = |column: &str| {
            let percent = group[column].trim_end_matches('%').parse::<f64>();
            percent.expect("it is a percentage") / 100.0 * CORES
        };
        Self {
            reserved: cores("min_cpu_percent"),
            most: cores("max_cpu_percent"),
        }
    }

    /// The share of a core that each of the group's threads gets. All threads get the even share,
    /// except that a group gets no less than it has reserved, and no more than its limit.
    fn speed(&self, threads: f64, even_share: f64) -> f64 {
        let cores = (threads * even_share).max(self.reserved).min(self.most);
        (cores / threads).min(1.0)
    }
}

/// Finds by bisection the highest even share with which the groups' threads fit the cores.
fn even_share(threads: &BTreeMap<String, f64>, limits: &BTreeMap<String, Limits>) -> f64 {
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..20 {
        let share = f64::midpoint(low, high);
        let mut cores = 0.0;
        for (group, &threads) in threads {
            cores += threads * limits[group].speed(threads, share);
        }
        if cores <= CORES {
            low = share;
        } else {
            high = share;
        }
    }
    low
}
