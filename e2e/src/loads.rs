//! Makes up the queries of a warehouse, for the demo and the benchmarks of the history commands.

use std::f64::consts::TAU;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use engine_sim::{Engine, PastQuery};
use fastrand::Rng;

pub const HOUR: i64 = 3_600_000;
/// Monday, 7 September 2026, at midnight in UTC.
pub const START: i64 = 1_788_739_200_000;

pub const DASHBOARD: &str = "bi_dashboard_user";

const CHARTS: &[&str] = &[
    "SELECT day, sum(total) FROM shop.orders WHERE store_id = # AND day >= '2026-08-#' GROUP BY day",
    "SELECT region, count(*) FROM shop.orders WHERE status IN ('paid', 'sent') AND store_id = # GROUP BY region",
    "SELECT sku, units FROM shop.best_sellers WHERE store_id = # ORDER BY units DESC LIMIT 20",
];
const LOOKUPS: &[&str] = &["SELECT * FROM shop.orders WHERE customer_id = # LIMIT 50"];
const EXPLORATIONS: &[&str] = &[
    "SELECT c.segment, avg(o.total)\nFROM shop.orders o JOIN shop.customers c ON c.id = o.customer_id\nWHERE o.total > # GROUP BY c.segment",
    "SELECT count(DISTINCT visitor) FROM web.events WHERE url LIKE '%/item/#%'",
    "SELECT * FROM web.events WHERE campaign = 'autumn-#' ORDER BY at DESC",
];
const JOBS: &[&str] = &[
    "INSERT INTO shop.daily_sales SELECT day, sku, sum(units) FROM shop.order_lines WHERE shard = # GROUP BY day, sku",
    "INSERT INTO web.sessions SELECT visitor, min(at), max(at) FROM web.events WHERE shard = # GROUP BY visitor",
];

/// How one account behaves. It sends bursts of queries, which arrive at random.
#[derive(Clone)]
pub struct Account {
    pub user: String,
    pub bursts_per_hour: f64,
    /// The hours of the day in which it is busy, and what is left of its rate outside them.
    pub busy: Range<i64>,
    pub idle_share: f64,
    /// A burst has from one to this many queries, within two seconds.
    pub largest_burst: u32,
    /// Running times are log-normal, with this median and this standard deviation of the logarithm.
    pub median_millis: f64,
    pub spread: f64,
    /// Each `#` becomes a number.
    pub statements: &'static [&'static str],
}

/// A dashboard, an application, five analysts by day, and jobs at night.
pub fn warehouse() -> Vec<Account> {
    let dashboard = Account {
        user: DASHBOARD.into(),
        bursts_per_hour: 240.0,
        busy: 7..20,
        idle_share: 0.05,
        largest_burst: 6,
        median_millis: 400.0,
        spread: 0.6,
        statements: CHARTS,
    };
    let application = Account {
        user: "shop_api".into(),
        bursts_per_hour: 300.0,
        idle_share: 0.2,
        largest_burst: 1,
        median_millis: 80.0,
        statements: LOOKUPS,
        ..dashboard.clone()
    };
    let jobs = Account {
        user: "etl".into(),
        bursts_per_hour: 20.0,
        busy: 1..5,
        idle_share: 0.02,
        largest_burst: 5,
        median_millis: 200_000.0,
        spread: 0.4,
        statements: JOBS,
    };
    let analyst = |(user, bursts_per_hour): (&str, f64)| Account {
        user: user.into(),
        bursts_per_hour,
        busy: 9..18,
        idle_share: 0.01,
        largest_burst: 3,
        median_millis: 25_000.0,
        spread: 1.1,
        statements: EXPLORATIONS,
    };
    let analysts = [
        ("adhoc_analyst", 70.0),
        ("ann", 40.0),
        ("bob", 25.0),
        ("cyd", 12.0),
        ("dan", 6.0),
    ];
    let mut accounts = vec![dashboard, application, jobs];
    accounts.extend(analysts.map(analyst));
    accounts
}

/// The queries of some hours after [`START`], in the order of their ends, which is that of a log.
pub fn queries(
    accounts: &[Account],
    hours: Range<i64>,
    frontends: u8,
    seed: u64,
) -> impl Iterator<Item = PastQuery> {
    let mut random = Rng::with_seed(seed);
    hours.flat_map(move |hour| {
        let mut queries = Vec::new();
        for account in accounts {
            account.add_hour(hour, frontends, &mut random, &mut queries);
        }
        queries.sort_by_key(|query| query.start + i64::from(query.run_millis));
        queries
    })
}

impl Account {
    fn add_hour(&self, hour: i64, frontends: u8, random: &mut Rng, queries: &mut Vec<PastQuery>) {
        let share = if self.busy.contains(&(hour % 24)) {
            1.0
        } else {
            self.idle_share
        };
        // No hour is quite like the same one of another day.
        let rate = self.bursts_per_hour * share * (0.8 + 0.4 * random.f64());
        let mut into_hour = 0.0;
        loop {
            into_hour -= (1.0 - random.f64()).ln() / rate;
            if into_hour >= 1.0 {
                return;
            }
            let burst = START + hour * HOUR + (into_hour * HOUR as f64) as i64;
            for _ in 0..random.u32(1..=self.largest_burst) {
                queries.push(self.query(burst + random.i64(0..2000), frontends, random));
            }
        }
    }

    fn query(&self, start: i64, frontends: u8, random: &mut Rng) -> PastQuery {
        let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos();
        let millis = (self.median_millis * (self.spread * normal).exp()) as u64 + 1;
        let template = self.statements[random.usize(..self.statements.len())];
        PastQuery {
            id: random.u64(..1 << 48),
            start,
            user: self.user.clone(),
            frontend: random.u8(1..=frontends),
            run_millis: millis as u32,
            cpu_millis: millis * 3,
            memory_bytes: (8 << 20) + millis * 9_000,
            scan_bytes: millis * 40_000,
            scan_rows: millis * 900,
            statement: template.replace('#', &random.u8(10..29).to_string()),
            ..PastQuery::default()
        }
    }
}

/// Writes queries as an engine's `fe.audit.log`, and stops once it has this many bytes.
pub fn write_log(
    path: &Path,
    engine: Engine,
    queries: impl Iterator<Item = PastQuery>,
    most_bytes: u64,
) -> Result<()> {
    let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
    let mut log = BufWriter::with_capacity(1 << 20, file);
    let mut written = 0;
    for query in queries {
        if written >= most_bytes {
            break;
        }
        let record = query.log_record(engine);
        log.write_all(record.as_bytes())?;
        written += record.len() as u64;
    }
    Ok(log.flush()?)
}
