//! Judges `recommend` on history that it has not seen. It is given the first half of a load, and
//! the second half is replayed under its manifests, and under an even split of the same slots.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use engine_sim::{Engine, PastQuery};
use fastrand::Rng;
use serde_json::{Value, json};
use sluice_e2e::loads::{self, Account, DASHBOARD, HOUR, START};
use sluice_e2e::process::Scratch;

use super::{count, recommend, replay, row};

const SLOTS: &str = "maxConcurrency";
const WAIT_TARGET_SECONDS: f64 = 1.0;

#[derive(clap::Args)]
pub struct Args {
    /// How many loads to make up
    #[arg(long, default_value_t = 20)]
    loads: u64,
    /// The length of each half of such a load
    #[arg(long, default_value_t = 7)]
    days: i64,
    /// The seed of the first load
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Use this *.all.csv of the Cloud Analytics Benchmark instead, and protect each of its tenants
    /// in turn
    #[arg(long, value_name = "FILE", conflicts_with_all = ["loads", "days", "seed"])]
    trace: Option<PathBuf>,
}

/// The logs of a load's two halves.
struct Halves {
    files: Scratch,
}

/// What became of the second half.
struct Verdict {
    slots: u64,
    protected_wait: f64,
    protected_stopped: u64,
    others_stopped: u64,
    wait: f64,
    even_wait: f64,
}

pub fn run(args: &Args) -> Result<()> {
    println!(
        "| Load | Slots | Protected: longest wait | Protected: stopped | Others: stopped | All \
         waiting | With an even split |\n|---|---|---|---|---|---|---|"
    );
    let mut verdicts = Vec::new();
    if let Some(path) = &args.trace {
        let queries = read_trace(path)?;
        let last = queries.iter().map(|query| query.start).max();
        let halves = Halves::new(&queries, START.midpoint(last.unwrap_or(START)))?;
        for user in BTreeSet::from_iter(queries.iter().map(|query| &query.user)) {
            verdicts.push(halves.judge(user)?.printed(user));
        }
    } else {
        for seed in args.seed..args.seed + args.loads {
            let mut random = Rng::with_seed(seed);
            let (accounts, frontends) = (varied_warehouse(&mut random), random.u8(1..=3));
            let hours = 0..2 * 24 * args.days;
            let queries = Vec::from_iter(loads::queries(&accounts, hours, frontends, seed));
            let halves = Halves::new(&queries, START + 24 * args.days * HOUR)?;
            verdicts.push(halves.judge(DASHBOARD)?.printed(&format!("Seed {seed}")));
        }
    }

    let cases = |holds: fn(&Verdict) -> bool| verdicts.iter().filter(|it| holds(it)).count();
    let sum = |figure: fn(&Verdict) -> f64| verdicts.iter().map(figure).sum::<f64>();
    println!(
        "\nOf {} cases, the protected account met its target with nothing stopped in {}, and the \
         waiting was at most half that of an even split in {}.\nIn all, the waiting was {:.0} s, and \
         {:.0} s with an even split. Of the others' queries, {} were stopped.",
        verdicts.len(),
        cases(|it| it.protected_wait <= WAIT_TARGET_SECONDS && it.protected_stopped == 0),
        cases(|it| it.wait <= it.even_wait / 2.0),
        sum(|it| it.wait),
        sum(|it| it.even_wait),
        sum(|it| it.others_stopped as f64),
    );
    Ok(())
}

/// Each account's rate, running time and largest burst are from half to twice the usual.
fn varied_warehouse(random: &mut Rng) -> Vec<Account> {
    let mut factor = || 2_f64.powf(2.0 * random.f64() - 1.0);
    let mut accounts = loads::warehouse();
    for account in &mut accounts {
        account.bursts_per_hour *= factor();
        account.median_millis *= factor();
        account.largest_burst = (f64::from(account.largest_burst) * factor()).ceil() as u32;
    }
    accounts
}

fn read_trace(path: &Path) -> Result<Vec<PastQuery>> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut queries = Vec::new();
    for (id, line) in (0..).zip(text.lines().skip(1)) {
        let cells: Vec<&str> = line.split(',').collect();
        let [_, _, _, tenant, template, _, start, millis, ..] = cells[..] else {
            anyhow::bail!("{} has too few columns", path.display());
        };
        queries.push(PastQuery {
            id,
            start: START + start.parse::<i64>()?,
            user: format!("tenant_{tenant:0>2}"),
            run_millis: millis.parse()?,
            statement: format!("SELECT * FROM template_{template}"),
            ..PastQuery::default()
        });
    }
    Ok(queries)
}

impl Halves {
    fn new(queries: &[PastQuery], middle: i64) -> Result<Self> {
        let files = Scratch::new()?;
        for (name, is_first) in [("first", true), ("second", false)] {
            let half = queries.iter().filter(|it| (it.start < middle) == is_first);
            loads::write_log(&files.path(name), Engine::Doris4, half.cloned(), u64::MAX)?;
        }
        Ok(Self { files })
    }

    fn judge(&self, protected: &str) -> Result<Verdict> {
        let manifests = recommend(&self.files.path("first"), protected)?;
        let mut documents: Vec<Value> = serde_saphyr::from_multiple(&manifests)?;
        let second = self.files.path("second");
        let advised = replay(&second, &documents)?;
        let slots = split_evenly(&mut documents);
        let even = replay(&second, &documents)?;

        let stopped =
            |row: &Value| ["rejected", "timedOut", "cancelled"].map(|key| count(row, key));
        let stopped = |row: &Value| stopped(row).iter().sum::<u64>();
        let seconds = |row: &Value, key: &str| row[key].as_f64().unwrap_or(0.0);
        let protected = row(&advised["users"], protected);
        Ok(Verdict {
            slots,
            protected_wait: seconds(protected, "longestWaitSeconds"),
            protected_stopped: stopped(protected),
            others_stopped: stopped(&advised["total"]) - stopped(protected),
            wait: seconds(&advised["total"], "waitSeconds"),
            even_wait: seconds(&even["total"], "waitSeconds"),
        })
    }
}

/// Gives each group that has accounts the same number of slots, rounded up, both outside and inside
/// the schedule. Its queue gets no limits, so that no rejection hides a wait. Returns how many
/// slots there are outside the schedule.
fn split_evenly(documents: &mut [Value]) -> u64 {
    let is_sized = |it: &Value| it["kind"] == "WorkloadGroup" && it["metadata"]["name"] != "normal";
    let schedule = documents.iter().find(|it| it["kind"] == "WorkloadSchedule");
    let entries = schedule.and_then(|it| it["spec"]["groups"].as_array());
    let (mut names, mut usual, mut scheduled) = (Vec::new(), 0, 0);
    for group in documents.iter().filter(|it| is_sized(it)) {
        let (name, slots) = (&group["metadata"]["name"], count(&group["spec"], SLOTS));
        let mut entries = entries.into_iter().flatten();
        let entry = entries.find(|it| it["groupRef"]["name"] == *name);
        scheduled += entry
            .and_then(|it| it["set"][SLOTS].as_u64())
            .unwrap_or(slots);
        usual += slots;
        names.push(name.clone());
    }

    let each = |slots: u64| slots.div_ceil(names.len() as u64);
    for document in documents {
        if is_sized(document) {
            document["spec"][SLOTS] = json!(each(usual));
            document["spec"]["maxQueueSize"] = json!(1_000_000);
            document["spec"]["queueTimeout"] = json!("24h");
        } else if document["kind"] == "WorkloadSchedule" {
            let entry = |name| json!({"groupRef": {"name": name}, "set": {SLOTS: each(scheduled)}});
            document["spec"]["groups"] = names.iter().map(entry).collect();
        }
    }
    usual
}

impl Verdict {
    fn printed(self, name: &str) -> Self {
        println!(
            "| {name} | {} | {:.1} s | {} | {} | {:.0} s | {:.0} s |",
            self.slots,
            self.protected_wait,
            self.protected_stopped,
            self.others_stopped,
            self.wait,
            self.even_wait
        );
        self
    }
}
