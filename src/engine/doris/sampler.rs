//! Samples Doris: SHOW on each frontend, then three system tables through any one of them. None takes a queue slot.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use k8s_openapi::jiff::{Timestamp, civil::DateTime};

use super::{
    Doris,
    counts::{self, Active, Shown},
    groups,
};
use crate::{
    api::Reason,
    engine::{Sampler, Target, connection::Table, roster::Roster},
    model::{Consumption, Detail, GroupSample, Load, Problem, RunningQuery, Sample},
};

/// Each frontend answers for itself, and so does not wait for a master that hangs.
const SESSION: &str = "SET forward_to_master = false, enable_strong_consistency_read = false, \
    bypass_workload_group = true, workload_group = 'normal', enable_sql_cache = false, time_zone = 'UTC', \
    query_timeout = 3";

const COUNTS: &str = "SELECT WORKLOAD_GROUP_ID, FRONTEND_INSTANCE, QUERY_STATUS, QUERY_START_TIME, QUEUE_START_TIME \
    FROM information_schema.active_queries";
const QUERIES: &str = "SELECT WORKLOAD_GROUP_ID, FRONTEND_INSTANCE, QUERY_STATUS, QUERY_START_TIME, QUEUE_START_TIME, \
    QUERY_ID, QUERY_TIME_MS, `USER`, `SQL` FROM information_schema.active_queries";
const CONSUMPTION: &str = "SELECT WORKLOAD_GROUP_ID, CPU_USAGE_PERCENT, MEMORY_USAGE_BYTES, \
    LOCAL_SCAN_BYTES_PER_SECOND, REMOTE_SCAN_BYTES_PER_SECOND FROM information_schema.workload_group_resource_usage";
const RULE_HITS: &str =
    "SELECT NAME, BLOCKS, PARTITION_NUM, TABLET_NUM, CARDINALITY FROM information_schema.sql_block_rule_status";

const REINTRODUCE: Duration = Duration::from_secs(10);

/// A query that finds itself in the table by its `mark`.
fn introduction(mark: i64) -> String {
    format!("SELECT FRONTEND_INSTANCE, `SQL`, {mark} FROM information_schema.active_queries")
}

pub(super) fn selects() -> impl Iterator<Item = String> {
    [COUNTS, QUERIES, CONSUMPTION, RULE_HITS].map(String::from).into_iter().chain([introduction(0)])
}

pub(super) struct DorisSampler {
    dialect: Arc<Doris>,
    roster: Roster,
    detail: Detail,
    /// When the frontends were last asked for their names.
    introduced: Option<Instant>,
}

impl DorisSampler {
    pub(super) fn new(dialect: Arc<Doris>, target: &Target, detail: Detail) -> Self {
        Self { dialect, roster: Roster::new(target, SESSION), detail, introduced: None }
    }

    async fn read_groups(
        &mut self,
        shown: Vec<(Arc<str>, Vec<Shown>)>,
        sample: &mut Sample,
    ) -> Vec<(u64, GroupSample)> {
        let (mut active, mut unheard) = (Vec::new(), 0);
        let table = self.roster.ask_any(if self.detail == Detail::Queries { QUERIES } else { COUNTS }).await;
        let read = async {
            let table = table?;
            self.learn_aliases(&table).await?;
            active = self.read_active(&table)?;
            Ok::<_, Problem>(table)
        };
        let table = read.await.inspect_err(|problem| {
            // Without a backend no query runs that SHOW could have forgotten.
            sample.partial |= problem.reason != Reason::BackendUnavailable;
            sample.gaps.push(format!("cannot list the queries: {problem}"));
        });
        if table.is_ok() {
            let members = self.roster.members().iter();
            unheard = members.filter(|(address, it)| it.listed_alive && !sample.frontends[*address]).count() as u64;
        }
        let groups = counts::merge(shown, &active, unheard);
        if let (Ok(table), Detail::Queries) = (table, self.detail) {
            sample.set_queries(read_queries(&table, &groups));
        }
        groups
    }

    /// SHOW FRONTENDS may give an address where `active_queries` gives the name that the frontend looked up for it.
    /// To match the two, each frontend is sent a query that looks for its own row.
    async fn learn_aliases(&mut self, active: &Table) -> Result<(), Problem> {
        if active.select(["FRONTEND_INSTANCE"])?.all(|[instance]| self.frontend(instance).is_some()) {
            return Ok(());
        }
        // A name may also belong to a frontend that cannot be asked, and then it stays unknown.
        if self.introduced.is_some_and(|at| at.elapsed() < REINTRODUCE) {
            return Ok(());
        }
        self.introduced = Some(Instant::now());
        for member in self.roster.members().values_mut().filter(|it| it.is_connected()) {
            let sql = introduction(Timestamp::now().as_microsecond());
            let table = member.ask(&sql).await?;
            let own = table.select(["FRONTEND_INSTANCE", "SQL"])?.find(|[_, text]| *text == sql);
            member.alias = Some(own.map_or(member.host(), |[instance, _]| instance).into());
        }
        Ok(())
    }

    /// The one frontend that goes by a name.
    fn frontend(&mut self, instance: &str) -> Option<Arc<str>> {
        let members = self.roster.members();
        let alone = members.len() == 1;
        let mut named = members.iter().filter(|(_, it)| alone || it.alias.as_deref().unwrap_or(it.host()) == instance);
        named.next().filter(|_| named.next().is_none()).map(|(address, _)| address.clone())
    }

    fn read_active(&mut self, table: &Table) -> Result<Vec<Active>, Problem> {
        // The youngest query is this very one, so its start is the present by the engine's clock.
        let now = table.select(["QUERY_START_TIME"])?.max().and_then(|[time]| time.parse::<DateTime>().ok());
        let waited = |since: &str| Some(now?.duration_since(since.parse().ok()?).as_secs_f64().max(0.0));
        let rows = table.select(["WORKLOAD_GROUP_ID", "FRONTEND_INSTANCE", "QUERY_STATUS", "QUEUE_START_TIME"])?;
        let query = |[group, instance, status, since]: [&str; 4]| {
            let waited_seconds = match status {
                // It skipped the queue.
                "" => return None,
                "RUNNING" => None,
                _ => Some(waited(since)?),
            };
            Some(Active { group: group.parse().ok()?, frontend: self.frontend(instance), waited_seconds })
        };
        Ok(rows.filter_map(query).collect())
    }
}

#[async_trait]
impl Sampler for DorisSampler {
    async fn sample(&mut self) -> Sample {
        let mut sample = Sample::default();
        sample.gaps.extend(self.roster.follow().await.err().map(|it| format!("cannot list the frontends: {it}")));
        let mut shown = Vec::new();
        for (frontend, reply) in self.roster.ask_each(groups::SHOW, read_shown).await {
            sample.frontends.insert(frontend.clone(), reply.is_ok());
            match reply {
                Ok(rows) => shown.push((frontend, rows)),
                Err(problem) => sample.gaps.push(problem.message),
            }
        }
        let all_answer = shown.len() == sample.frontends.len();
        sample.partial = !all_answer || shown.is_empty();
        if shown.is_empty() {
            return sample;
        }

        let groups = self.read_groups(shown, &mut sample).await;
        let consumption = self.roster.ask_any(CONSUMPTION).await.and_then(|table| read_consumption(&table));
        let consumption = sample.or_gap("CPU, memory and scans", consumption);
        let complete = |(id, group): (u64, GroupSample)| GroupSample {
            slot: group
                .name
                .parse()
                .ok()
                .zip(group.compute_group.parse().ok())
                .map(|(name, place)| self.dialect.copy(&name, Some(&place))),
            consumption: consumption.get(&id).copied().unwrap_or_default(),
            ..group
        };
        sample.groups = groups.into_iter().map(complete).collect();
        // One frontend that fails fails the whole table.
        if all_answer {
            let hits = self.roster.ask_any(RULE_HITS).await.and_then(|table| read_rule_hits(&table));
            sample.rule_hits = sample.or_gap("the block rules' hits", hits);
        }
        sample
    }
}

fn read_shown(table: &Table) -> Result<Vec<Shown>, Problem> {
    let rows = table.select(["Id", "Name", "running_query_num", "waiting_query_num"])?.zip(table.records());
    let row = rows.filter_map(|([id, name, running, waiting], cell)| {
        let load = Load {
            running: running.parse().ok(),
            waiting: waiting.parse().ok(),
            slots: counts::limit(cell("max_concurrency")),
            queue_capacity: counts::limit(cell("max_queue_size")),
            oldest_wait_seconds: None,
        };
        let compute_group = cell("compute_group").unwrap_or("default").into();
        Some(Shown { id: id.parse().ok()?, compute_group, name: name.into(), load })
    });
    Ok(row.collect())
}

fn read_queries(table: &Table, groups: &[(u64, GroupSample)]) -> Vec<RunningQuery> {
    let running = table.records().filter(|cell| cell("QUERY_STATUS") == Some("RUNNING"));
    let queries = running.filter_map(|cell| {
        let group = cell("WORKLOAD_GROUP_ID")?.parse().ok();
        Some(RunningQuery {
            id: cell("QUERY_ID")?.into(),
            group: groups.iter().find(|(id, _)| Some(*id) == group).map(|(_, group)| group.name.clone()),
            user: cell("USER").map(Into::into),
            seconds: cell("QUERY_TIME_MS")?.parse::<f64>().ok()? / 1000.0,
            sql: cell("SQL")?.into(),
        })
    });
    queries.collect()
}

/// The table has a row for each group on each backend.
fn read_consumption(table: &Table) -> Result<BTreeMap<u64, Consumption>, Problem> {
    let mut rows: BTreeMap<u64, Vec<[&str; 4]>> = BTreeMap::new();
    for [group, figures @ ..] in table.select([
        "WORKLOAD_GROUP_ID",
        "CPU_USAGE_PERCENT",
        "MEMORY_USAGE_BYTES",
        "LOCAL_SCAN_BYTES_PER_SECOND",
        "REMOTE_SCAN_BYTES_PER_SECOND",
    ])? {
        group.parse().into_iter().for_each(|group| rows.entry(group).or_default().push(figures));
    }
    let total = |(group, rows): (u64, Vec<[&str; 4]>)| {
        let sum = |at: usize| rows.iter().map(|row| row[at].parse::<f64>().ok()).sum::<Option<f64>>();
        let consumption = Consumption {
            cpu_ratio: sum(0).map(|percent| percent / 100.0 / rows.len() as f64),
            memory_bytes: sum(1),
            local_scan_bytes_per_second: sum(2),
            remote_scan_bytes_per_second: sum(3),
        };
        (group, consumption)
    };
    Ok(rows.into_iter().map(total).collect())
}

/// Doris does not count what a scan limit refuses, and shows 0 for such a rule.
fn read_rule_hits(table: &Table) -> Result<BTreeMap<String, u64>, Problem> {
    let rows = table.select(["NAME", "BLOCKS", "PARTITION_NUM", "TABLET_NUM", "CARDINALITY"])?;
    let by_text = rows.filter(|[_, _, limits @ ..]| limits.iter().all(|limit| matches!(*limit, "" | "0")));
    Ok(by_text.filter_map(|[name, hits, ..]| Some((name.into(), hits.parse().ok()?))).collect())
}
