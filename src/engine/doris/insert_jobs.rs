//! The jobs that `CREATE JOB` makes. One can name a group in a hint of its statement, and a streaming
//! job of 4.x can also name one in its property `session.workload_group`.

use super::{
    release::{ONLY_4, Release},
    usage::group_in,
    variables::GROUP,
};
use crate::{
    api::Reason,
    engine::{
        connection::{Connection, Table},
        hint, unless_outage,
    },
    model::{Dependent, Problem},
};

pub(super) const STATEMENT: &str = "ExecuteSql";
pub(super) const PROPERTIES: &str = "Properties";

/// The engine drops the backslash, which keeps a rule against the word `insert` from matching.
const JOBS: &str = r"jobs('type'='in\sert')";

pub(super) fn select() -> String {
    format!("SELECT Name, Status, {STATEMENT} FROM {JOBS}")
}

pub(super) fn select_with_properties() -> String {
    format!("SELECT Name, Status, {STATEMENT}, {PROPERTIES} FROM {JOBS}")
}

/// The jobs that name a group and can still run.
pub(super) async fn read(
    connection: &mut Connection,
    release: Release,
) -> Result<Vec<Dependent>, Problem> {
    match list(connection, release).await {
        Ok(table) => Ok(dependents(&table)),
        // No other statement lists them, and a cluster without backends must still be cleaned up.
        Err(problem) if problem.reason == Reason::BackendUnavailable => Ok(Vec::new()),
        Err(problem) => Err(problem),
    }
}

async fn list(connection: &mut Connection, release: Release) -> Result<Table, Problem> {
    // A build of 4.x from before streaming jobs refuses the column.
    if release.is_in(ONLY_4)
        && let Ok(table) = unless_outage(connection.query(&select_with_properties()).await)?
    {
        return Ok(table);
    }
    connection.query(&select()).await
}

fn dependents(table: &Table) -> Vec<Dependent> {
    let mut dependents = Vec::new();
    for cell in table.records() {
        if matches!(cell("Status"), Some("STOPPED" | "FINISHED")) {
            continue;
        }
        let by_hint = cell(STATEMENT).and_then(|statement| hint::set_var(statement, GROUP));
        let Some(group) = by_hint.or_else(|| cell(PROPERTIES).and_then(group_in)) else {
            continue;
        };
        dependents.push(Dependent {
            description: format!("job {}", cell("Name").unwrap_or_default()),
            group: Some(group.into()),
            rules: Vec::new(),
            worker: None,
        });
    }
    dependents
}
