//! What still uses a group although Doris would let it be dropped: queries, routine loads,
//! materialized views and other jobs.

use std::collections::BTreeSet;

use super::{Doris, groups, insert_jobs, release::Quirk::FirstGroups};
use crate::{
    api::Reason,
    engine::{
        connection::{Connection, Table},
        sql, unless_outage,
    },
    model::{Dependent, ManagedItem, Problem, Usage, Worker},
};

pub(super) const ACTIVE: &str =
    "SELECT WORKLOAD_GROUP_ID FROM internal.information_schema.active_queries";
pub(super) const VIEW_DATABASES: &str = "SELECT MvDatabaseName FROM jobs('type'='mv')";

pub(super) fn views_in(database: &str) -> String {
    format!(
        "SELECT Name, MvProperties FROM mv_infos('database'={})",
        sql::literal(database)
    )
}

const LOAD_DATABASES: &str = "SHOW PROC '/routine_loads'";
const LOADS: &str = "SHOW ROUTINE LOAD";

fn enter(database: &str) -> String {
    format!("USE internal.{}", sql::identifier(database))
}

fn show_proc(path: &str) -> String {
    format!("SHOW PROC {}", sql::literal(path))
}

fn definition(database: &str, view: &str) -> String {
    format!(
        "SHOW CREATE MATERIALIZED VIEW internal.{}.{}",
        sql::identifier(database),
        sql::identifier(view)
    )
}

/// Every kind of statement in this file that is no SELECT.
pub(super) fn shows(name: &str) -> [String; 5] {
    [
        LOAD_DATABASES.into(),
        LOADS.into(),
        enter(name),
        show_proc("/dbs"),
        definition(name, name),
    ]
}

impl Doris {
    pub(super) async fn read_usage(&self, connection: &mut Connection) -> Result<Usage, Problem> {
        if self.release.has(FirstGroups) {
            // No job can name a group, and no query shows.
            return Ok(Usage {
                jobs: Ok(Vec::new()),
                busy: None,
            });
        }
        let active = unless_outage(active_groups(connection).await)?.ok();
        let groups = connection.query(groups::SHOW).await?;
        let jobs = async {
            Ok([
                routine_loads(connection, &groups).await?,
                views(connection).await?,
                insert_jobs::read(connection, self.release).await?,
            ]
            .concat())
        };
        let jobs = unless_outage(jobs.await)?;
        Ok(Usage {
            jobs,
            busy: active
                .map(|active| self.busy_groups(&groups, &active))
                .transpose()?,
        })
    }

    /// SHOW forgets queries at each ALTER and knows one frontend, so `active_queries` decides as
    /// well.
    fn busy_groups(
        &self,
        groups: &Table,
        active: &BTreeSet<String>,
    ) -> Result<Vec<ManagedItem>, Problem> {
        let rows = groups
            .select(["Id", "running_query_num", "waiting_query_num"])?
            .zip(groups.records());
        let busy = rows.filter(|([id, running, waiting], _)| {
            active.contains(*id) || *running != "0" || *waiting != "0"
        });
        Ok(busy.filter_map(|(_, cell)| self.group_item(cell)).collect())
    }
}

/// The ids of the groups that have a query.
async fn active_groups(connection: &mut Connection) -> Result<BTreeSet<String>, Problem> {
    match connection.query(ACTIVE).await {
        Ok(table) => Ok(table
            .select(["WORKLOAD_GROUP_ID"])?
            .map(|[id]| id.into())
            .collect()),
        // Without a backend nothing runs.
        Err(problem) if problem.reason == Reason::BackendUnavailable => Ok(BTreeSet::new()),
        Err(problem) => Err(problem),
    }
}

async fn databases(
    connection: &mut Connection,
    query: &str,
    column: &str,
) -> Result<BTreeSet<String>, Problem> {
    Ok(connection
        .query(query)
        .await?
        .select([column])?
        .map(|[name]| name.into())
        .collect())
}

/// Finds the group in JSON (`"workload_group":"g"`), a Java map (`workload_group=g`) or DDL
/// (`"workload_group" = "g"`).
pub(super) fn group_in(properties: &str) -> Option<&str> {
    let (_, after) = properties.split_once("workload_group")?;
    after
        .trim_start_matches(['"', ':', '=', ' '])
        .split(['"', ',', '}'])
        .next()
}

fn job(worker: Worker, description: String, properties: &str) -> Dependent {
    let group = group_in(properties).filter(|group| !group.is_empty());
    Dependent {
        description,
        group: group.map(Into::into),
        rules: Vec::new(),
        worker: Some(worker),
    }
}

fn view(database: &str, name: &str, properties: &str) -> Dependent {
    job(
        Worker::View,
        format!("materialized view {database}.{name}"),
        properties,
    )
}

async fn routine_loads(
    connection: &mut Connection,
    groups: &Table,
) -> Result<Vec<Dependent>, Problem> {
    let mut jobs = Vec::new();
    for database in databases(connection, LOAD_DATABASES, "DbName").await? {
        // The history also names databases that have been dropped.
        if unless_outage(connection.query(&enter(&database)).await)?.is_ok() {
            let loads = connection.query(LOADS).await?;
            for [name, creator, properties] in loads.select(["Name", "User", "JobProperties"])? {
                let load = Worker::Load {
                    creator: creator.into(),
                };
                jobs.push(job(
                    load,
                    format!("routine load {database}.{name}"),
                    properties,
                ));
            }
        }
    }
    // Before 4.x a load holds its group's id.
    for [id, name] in groups.select(["Id", "Name"])? {
        jobs.iter_mut()
            .filter(|job| job.group.as_deref() == Some(id))
            .for_each(|job| job.group = Some(name.into()));
    }
    Ok(jobs)
}

async fn views(connection: &mut Connection) -> Result<Vec<Dependent>, Problem> {
    let with_views = match databases(connection, VIEW_DATABASES, "MvDatabaseName").await {
        Err(problem) if problem.reason == Reason::BackendUnavailable => {
            return views_one_by_one(connection).await;
        }
        result => result?,
    };
    let mut jobs = Vec::new();
    for database in with_views {
        let views = connection.query(&views_in(&database)).await?;
        let views = views.select(["Name", "MvProperties"])?;
        jobs.extend(views.map(|[name, properties]| view(&database, name, properties)));
    }
    Ok(jobs)
}

/// Takes a statement for each database and each view, but no backend.
async fn views_one_by_one(connection: &mut Connection) -> Result<Vec<Dependent>, Problem> {
    let mut jobs = Vec::new();
    let all = connection.query(&show_proc("/dbs")).await?;
    for [id, database] in all.select(["DbId", "DbName"])?.collect::<Vec<_>>() {
        let tables = connection.query(&show_proc(&format!("/dbs/{id}"))).await?;
        let views: Vec<_> = tables
            .select(["TableName", "Type"])?
            .filter(|[_, kind]| *kind == "MATERIALIZED_VIEW")
            .collect();
        for [name, _] in views {
            let ddl = connection.query(&definition(database, name)).await?;
            for [ddl] in ddl.select(["Create Materialized View"])? {
                let (_, properties) = ddl.split_once("PROPERTIES").unwrap_or_default();
                jobs.push(view(database, name, properties));
            }
        }
    }
    Ok(jobs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, near};

    #[test]
    fn fuzz_the_properties_of_jobs() {
        let texts = [
            r#"{"escape":"\u0000","workload_group":"etl"}"#,
            "{workload_group=etl, grace_period=10}",
        ];
        check(near(texts), |text| {
            let group = group_in(&text);
            assert_eq!(
                group.is_some_and(|group| text.contains(group)),
                text.contains("workload_group")
            );
        });
    }
}
