//! What still uses a group although Doris would let it be dropped: queries, routine loads and materialized views.

use std::collections::BTreeSet;

use super::{Doris, groups};
use crate::{
    api::Reason,
    engine::{connection::Connection, sql, unless_outage},
    model::{Dependent, Problem, Slot, Usage},
};

pub(super) const ACTIVE: &str = "SELECT WORKLOAD_GROUP_ID FROM information_schema.active_queries";
pub(super) const VIEW_DATABASES: &str = "SELECT MvDatabaseName FROM jobs('type'='mv')";

pub(super) fn views_in(database: &str) -> String {
    format!("SELECT Name, MvProperties FROM mv_infos('database'={})", sql::literal(database))
}

impl Doris {
    pub(super) async fn read_usage(&self, connection: &mut Connection) -> Result<Usage, Problem> {
        let busy = unless_outage(self.busy_groups(connection).await)?.ok();
        let jobs = async { Ok([routine_loads(connection).await?, views(connection).await?].concat()) };
        Ok(Usage { jobs: unless_outage(jobs.await)?, busy })
    }

    /// SHOW forgets queries at each ALTER and knows one frontend, so `active_queries` decides as well.
    async fn busy_groups(&self, connection: &mut Connection) -> Result<Vec<Slot>, Problem> {
        let active: BTreeSet<String> = match connection.query(ACTIVE).await {
            Ok(table) => table.select(["WORKLOAD_GROUP_ID"])?.map(|[id]| id.into()).collect(),
            // Without a backend nothing runs.
            Err(problem) if problem.reason == Reason::BackendUnavailable => BTreeSet::new(),
            Err(problem) => return Err(problem),
        };
        let table = connection.query(groups::SHOW).await?;
        let rows = table.select(["Id", "Name", "compute_group", "running_query_num", "waiting_query_num"])?;
        let busy =
            rows.filter(|[id, _, _, running, waiting]| active.contains(*id) || *running != "0" || *waiting != "0");
        Ok(busy.filter_map(|[_, name, compute_group, ..]| self.group_slot(name, compute_group)).collect())
    }
}

async fn databases(connection: &mut Connection, query: &str, column: &str) -> Result<BTreeSet<String>, Problem> {
    Ok(connection.query(query).await?.select([column])?.map(|[name]| name.into()).collect())
}

/// Finds the group in JSON (`"workload_group":"g"`), a Java map (`workload_group=g`) or DDL (`"workload_group" = "g"`).
fn job(description: String, properties: &str) -> Option<Dependent> {
    let (_, after) = properties.split_once("workload_group")?;
    let group = after.trim_start_matches(['"', ':', '=', ' ']).split(['"', ',', '}']).next()?;
    Some(Dependent { description, group: Some(group.into()), rules: Vec::new() })
}

async fn routine_loads(connection: &mut Connection) -> Result<Vec<Dependent>, Problem> {
    let mut jobs = Vec::new();
    for database in databases(connection, "SHOW PROC '/routine_loads'", "DbName").await? {
        // The history also names databases that have been dropped.
        if unless_outage(connection.query(&format!("USE {}", sql::identifier(&database))).await)?.is_ok() {
            let loads = connection.query("SHOW ROUTINE LOAD").await?;
            let loads = loads.select(["Name", "JobProperties"])?;
            jobs.extend(
                loads.filter_map(|[name, properties]| job(format!("routine load {database}.{name}"), properties)),
            );
        }
    }
    Ok(jobs)
}

async fn views(connection: &mut Connection) -> Result<Vec<Dependent>, Problem> {
    let with_views = match databases(connection, VIEW_DATABASES, "MvDatabaseName").await {
        Err(problem) if problem.reason == Reason::BackendUnavailable => return views_one_by_one(connection).await,
        result => result?,
    };
    let mut jobs = Vec::new();
    for database in with_views {
        let views = connection.query(&views_in(&database)).await?;
        let views = views.select(["Name", "MvProperties"])?;
        jobs.extend(
            views.filter_map(|[name, properties]| job(format!("materialized view {database}.{name}"), properties)),
        );
    }
    Ok(jobs)
}

/// Takes a statement for each database and each view, but no backend.
async fn views_one_by_one(connection: &mut Connection) -> Result<Vec<Dependent>, Problem> {
    let mut jobs = Vec::new();
    let all = connection.query("SHOW PROC '/dbs'").await?;
    for [id, database] in all.select(["DbId", "DbName"])?.collect::<Vec<_>>() {
        let tables = connection.query(&format!("SHOW PROC {}", sql::literal(&format!("/dbs/{id}")))).await?;
        let views: Vec<_> =
            tables.select(["TableName", "Type"])?.filter(|[_, kind]| *kind == "MATERIALIZED_VIEW").collect();
        for [name, _] in views {
            let show = format!("SHOW CREATE MATERIALIZED VIEW {}.{}", sql::identifier(database), sql::identifier(name));
            let ddl = connection.query(&show).await?;
            let ddl = ddl.select(["Create Materialized View"])?;
            jobs.extend(ddl.filter_map(|[ddl]| {
                job(format!("materialized view {database}.{name}"), ddl.split_once("PROPERTIES")?.1)
            }));
        }
    }
    Ok(jobs)
}
