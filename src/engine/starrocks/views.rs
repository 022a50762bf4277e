//! The materialized views that name a group for their refreshes. The engine would drop such a group
//! without a word.
//!
//! `SHOW MATERIALIZED VIEWS` needs a backend, and silently leaves out the views whose tables the
//! account may not read. So the views are listed by `SHOW PROC`, and read one by one.

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    api::Reason,
    engine::{pool::Pool, sql},
    model::{Dependent, Problem, Worker},
};

pub(super) const DEFINITION: &str = "Create Materialized View";
/// Each property has a line of its own, such as `"resource_group" = "etl",`.
pub(super) const GROUP_PROPERTY: &str = "\n\"resource_group\" = \"";

pub(super) async fn read(pool: &Pool, own_user: &str) -> Result<Vec<Dependent>, Problem> {
    let mut views = Vec::new();
    let databases = pool.query("SHOW PROC '/dbs'").await?;
    for [id, database] in databases.select(["DbId", "DbName"])? {
        let path = sql::literal(&format!("/dbs/{id}"));
        let tables = pool.query(&format!("SHOW PROC {path}")).await?;
        for [name, kind] in tables.select(["TableName", "Type"])? {
            if kind.ends_with("MATERIALIZED_VIEW") {
                views.push((database.to_owned(), name.to_owned()));
            }
        }
    }
    // Half of the connections are left for whatever else is under way.
    let dependents: Vec<Option<Dependent>> = stream::iter(views)
        .map(|(database, name)| async move { read_view(pool, &database, &name, own_user).await })
        .buffered(pool.room().div_ceil(2))
        .try_collect()
        .await?;
    Ok(dependents.into_iter().flatten().collect())
}

async fn read_view(
    pool: &Pool,
    database: &str,
    name: &str,
    own_user: &str,
) -> Result<Option<Dependent>, Problem> {
    let description = format!("materialized view {database}.{name}");
    let query = format!(
        "SHOW CREATE MATERIALIZED VIEW default_catalog.{}.{}",
        sql::identifier(database),
        sql::identifier(name)
    );
    let table = match pool.query(&query).await {
        Err(problem) if problem.reason == Reason::PrivilegeMissing => {
            return Err(Reason::InUse.because(format!(
                "{description} may name the group, and Sluice may not read it; run GRANT REFRESH ON \
                 ALL MATERIALIZED VIEWS IN ALL DATABASES TO USER {}",
                sql::literal(own_user)
            )));
        }
        reply => reply?,
    };
    let mut definitions = table.select([DEFINITION])?;
    let group = definitions.find_map(|[definition]| group_in(definition));
    Ok(group.map(|group| Dependent {
        worker: Some(Worker::View),
        description,
        group: Some(group.into()),
        rules: Vec::new(),
    }))
}

pub(super) fn group_in(definition: &str) -> Option<&str> {
    let (_, rest) = definition.split_once(GROUP_PROPERTY)?;
    Some(rest.split_once('"')?.0)
}
