//! The slow part of a Doris sample: up to three system tables, each of which a backend must scan.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;

use super::{
    consumption::{self, ConsumptionReader},
    counts::Active,
    queries,
    release::{ONLY_4, Release, SINCE_2_1, SINCE_2_1_7},
};
use crate::{
    engine::{
        background::Recent,
        connection::Table,
        frontend_pool::{FrontendPool, Route},
    },
    model::{Consumption, Detail, Problem, RunningQuery},
};

const COUNTED_COLUMNS: &str =
    "WORKLOAD_GROUP_ID, FRONTEND_INSTANCE, QUERY_STATUS, QUERY_START_TIME, QUEUE_START_TIME";
/// The hint keeps the global variable from leaving out the other frontends. It came with the table.
const RULE_HITS: &str = "SELECT /*+ SET_VAR(fetch_all_fe_for_system_table = true) */ \
    NAME, BLOCKS, PARTITION_NUM, TABLET_NUM, CARDINALITY \
    FROM internal.information_schema.sql_block_rule_status";

/// The frontends are asked for their names no more often than this.
const ASK_NAMES_EVERY: Duration = Duration::from_secs(10);

fn select_queries(release: Release, detail: Detail) -> String {
    let details = match detail {
        Detail::Counts => "",
        // Only 4.x shows whose a query is.
        Detail::Queries if release.is_in(ONLY_4) => ", QUERY_ID, QUERY_TIME_MS, `USER`, `SQL`",
        Detail::Queries => ", QUERY_ID, QUERY_TIME_MS, `SQL`",
    };
    format!("SELECT {COUNTED_COLUMNS}{details} FROM internal.information_schema.active_queries")
}

/// A query that finds itself in the table by its `mark`.
fn select_own_row(mark: i64) -> String {
    format!(
        "SELECT FRONTEND_INSTANCE, `SQL`, {mark} FROM internal.information_schema.active_queries"
    )
}

/// Every SELECT that a sample may send to this release, in any mode.
pub(super) fn selects(release: Release) -> Vec<String> {
    let mut selects = Vec::new();
    if release.is_in(SINCE_2_1) {
        selects.push(select_queries(release, Detail::Counts));
        selects.push(select_queries(release, Detail::Queries));
        selects.push(select_own_row(0));
    }
    if release.is_in(SINCE_2_1_7) {
        selects.push(consumption::select(None));
    }
    if release.is_in(ONLY_4) {
        selects.push(RULE_HITS.into());
    }
    selects
}

#[derive(Default)]
pub(super) struct Replies {
    pub queries: Recent<Queries>,
    /// By the id of the group.
    pub consumption: Recent<BTreeMap<u64, Consumption>>,
    pub rule_hits: Recent<BTreeMap<String, u64>>,
}

pub(super) struct Queries {
    pub active: Vec<Active>,
    /// Each with the id of its group. It is empty with [`Detail::Counts`].
    pub running: Vec<(Option<u64>, RunningQuery)>,
}

pub(super) struct SystemTables {
    release: Release,
    detail: Detail,
    frontend_pool: FrontendPool,
    names_asked_at: Option<Instant>,
    consumption: ConsumptionReader,
}

impl SystemTables {
    pub(super) fn new(release: Release, detail: Detail, frontend_pool: FrontendPool) -> Self {
        Self {
            release,
            detail,
            frontend_pool,
            names_asked_at: None,
            consumption: ConsumptionReader::new(release),
        }
    }

    /// In cloud mode, `busy_places` are the compute groups that have a query.
    pub(super) async fn read(
        &mut self,
        routes: Vec<Route>,
        busy_places: &[String],
        replies: &Replies,
    ) {
        let all_frontends_answer = routes.iter().all(Route::is_open);
        self.frontend_pool.take_routes(routes);
        replies.queries.set(self.read_queries().await);
        if self.release.is_in(SINCE_2_1_7) {
            let consumption = self.consumption.read(&mut self.frontend_pool, busy_places);
            replies.consumption.set(consumption.await);
        }
        // One frontend that fails makes this whole table fail.
        if all_frontends_answer && self.release.is_in(ONLY_4) {
            let table = self.frontend_pool.ask_by_any_route(RULE_HITS).await;
            replies
                .rule_hits
                .set(table.and_then(|table| read_rule_hits(&table)));
        }
    }

    async fn read_queries(&mut self) -> Result<Queries, Problem> {
        let select = select_queries(self.release, self.detail);
        let table = self.frontend_pool.ask_by_any_route(&select).await?;
        self.learn_aliases(&table).await?;
        // The operator samples the engine too, and none of that is anyone's query.
        let own_selects = selects(self.release);
        let is_own = |text: &str| own_selects.iter().any(|own| own == text);
        Ok(Queries {
            active: self.read_active(&table)?,
            running: queries::read(&table, is_own)?,
        })
    }

    /// SHOW FRONTENDS may give an address where `active_queries` gives the name that the frontend
    /// looked up for it. To match the two, each frontend is sent a query that looks for its own
    /// row.
    async fn learn_aliases(&mut self, active: &Table) -> Result<(), Problem> {
        let all_are_known = active
            .select(["FRONTEND_INSTANCE"])?
            .all(|[instance]| self.frontend(instance).is_some());
        // A name may also belong to a frontend that cannot be asked, and then it stays unknown.
        let asked_lately = self
            .names_asked_at
            .is_some_and(|at| at.elapsed() < ASK_NAMES_EVERY);
        if all_are_known || asked_lately {
            return Ok(());
        }
        self.names_asked_at = Some(Instant::now());
        for member in self.frontend_pool.members().values_mut() {
            if !member.has_route() {
                continue;
            }
            let sql = select_own_row(Timestamp::now().as_microsecond());
            let table = member.ask(&sql).await?;
            let own_row = table
                .select(["FRONTEND_INSTANCE", "SQL"])?
                .find(|[_, text]| *text == sql);
            member.alias = Some(
                own_row
                    .map_or(member.host(), |[instance, _]| instance)
                    .into(),
            );
        }
        Ok(())
    }

    /// The address of the one frontend that goes by a name.
    fn frontend(&mut self, instance: &str) -> Option<Arc<str>> {
        let members = self.frontend_pool.members();
        let is_alone = members.len() == 1;
        let mut named = members
            .iter()
            .filter(|(_, it)| is_alone || it.alias.as_deref().unwrap_or(it.host()) == instance);
        match (named.next(), named.next()) {
            (Some((address, _)), None) => Some(address.clone()),
            _ => None,
        }
    }

    fn read_active(&mut self, table: &Table) -> Result<Vec<Active>, Problem> {
        let now = queries::present(table)?;
        let mut active = Vec::new();
        for [group, instance, status, queued_at] in table.select([
            "WORKLOAD_GROUP_ID",
            "FRONTEND_INSTANCE",
            "QUERY_STATUS",
            "QUEUE_START_TIME",
        ])? {
            let Ok(group) = group.parse() else {
                continue;
            };
            let waited_seconds = match (status, now, queued_at.parse()) {
                // It skipped the queue.
                ("", ..) => continue,
                ("RUNNING", ..) => None,
                (_, Some(now), Ok(queued_at)) => {
                    Some(now.duration_since(queued_at).as_secs_f64().max(0.0))
                }
                _ => continue,
            };
            active.push(Active {
                group,
                frontend: self.frontend(instance),
                waited_seconds,
            });
        }
        Ok(active)
    }
}

fn read_rule_hits(table: &Table) -> Result<BTreeMap<String, u64>, Problem> {
    let mut hits = BTreeMap::new();
    for [name, blocks, limits @ ..] in table.select([
        "NAME",
        "BLOCKS",
        "PARTITION_NUM",
        "TABLET_NUM",
        "CARDINALITY",
    ])? {
        // Doris does not count what a scan limit refuses, and shows 0 for such a rule.
        let is_text_rule = limits.iter().all(|limit| matches!(*limit, "" | "0"));
        if is_text_rule && let Ok(blocks) = blocks.parse() {
            hits.insert(name.into(), blocks);
        }
    }
    Ok(hits)
}
