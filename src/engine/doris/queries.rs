//! The single queries of `active_queries`, which only the commands look at.

use std::collections::BTreeMap;

use k8s_openapi::jiff::civil::DateTime;

use crate::{
    engine::{connection::Table, frontend_pool::FrontendPool, pool::Pool, sql},
    model::{Problem, QueryState, RunningQuery},
};

/// Lists one frontend's connections, each with its user and its latest query.
const CONNECTIONS: &str = "SHOW PROCESSLIST";

/// The present by the engine's clock. The youngest query is the one that read the table.
pub(super) fn present(table: &Table) -> Result<Option<DateTime>, Problem> {
    let youngest = table.select(["QUERY_START_TIME"])?.max();
    Ok(youngest.and_then(|[time]| time.parse().ok()))
}

/// Each query with the id of its group. It is empty if the table was read only for the counts.
pub(super) fn read(
    table: &Table,
    is_own: impl Fn(&str) -> bool,
) -> Result<Vec<(Option<u64>, RunningQuery)>, Problem> {
    let now = present(table)?;
    let mut queries = Vec::new();
    for cell in table.records() {
        let (Some(id), Some(text)) = (cell("QUERY_ID"), cell("SQL")) else {
            continue;
        };
        if is_own(text) {
            continue;
        }
        let state = match cell("QUERY_STATUS").unwrap_or_default() {
            "RUNNING" => QueryState::Running,
            "" => QueryState::Bypassing,
            _ => QueryState::Waiting,
        };
        let waited = || {
            let queued_at = cell("QUEUE_START_TIME")?.parse().ok()?;
            Some(now?.duration_since(queued_at).as_secs_f64())
        };
        let ran = || Some(cell("QUERY_TIME_MS")?.parse::<f64>().ok()? / 1000.0);
        let seconds = match state {
            QueryState::Waiting => waited(),
            _ => ran(),
        };
        let query = RunningQuery {
            id: id.into(),
            group: None,
            user: cell("USER").map(Into::into),
            state,
            seconds: seconds.unwrap_or_default().max(0.0),
            sql: text.into(),
        };
        let group = cell("WORKLOAD_GROUP_ID").and_then(|id| id.parse().ok());
        queries.push((group, query));
    }
    Ok(queries)
}

/// Fills in whose each query is, which the table does not say before 4.x. The queries of a frontend
/// that does not answer stay without a user.
pub(super) async fn find_users(frontends: &mut FrontendPool, queries: &mut [RunningQuery]) {
    if queries.iter().all(|query| query.user.is_some()) {
        return;
    }
    let read_users = |table: &Table| {
        let rows = table.select(["QueryId", "User"])?;
        Ok(rows
            .map(|[id, user]| (id.to_owned(), user.to_owned()))
            .collect::<Vec<_>>())
    };
    let replies = frontends.ask_each(CONNECTIONS, read_users).await;
    let users: BTreeMap<String, String> = replies.into_values().flatten().flatten().collect();
    for query in queries {
        query.user = users.get(&query.id).cloned();
    }
}

pub(super) async fn text_of(pool: &Pool, id: &str) -> Result<Option<String>, Problem> {
    let select = format!(
        "SELECT `SQL` FROM internal.information_schema.active_queries WHERE QUERY_ID = {}",
        sql::literal(id)
    );
    let table = pool.query(&select).await?;
    Ok(table.select(["SQL"])?.next().map(|[text]| text.into()))
}
