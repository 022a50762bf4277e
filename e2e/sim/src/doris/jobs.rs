//! Routine loads and materialized views. They never run, and are modelled because they can name a
//! workload group. The engine lets that group be dropped anyway.

use std::collections::BTreeMap;

use super::privileges::Privilege;
use super::statements::schema_change;
use super::{Context, insert_jobs};
use crate::catalog::{self, TableName};
use crate::reply::{Error, Reply, Result, Rows};
use crate::sql::Parser;

pub struct Job {
    id: u64,
    name: TableName,
    kind: Kind,
    creator: String,
    properties: BTreeMap<String, String>,
}

#[derive(PartialEq)]
enum Kind {
    Load { table: String },
    StoppedLoad { table: String },
    View,
}

impl Job {
    /// A cell in any of the listings, which spell the same column in different ways.
    fn cell(&self, column: &str) -> String {
        match (column.replace('_', "").to_lowercase().as_str(), &self.kind) {
            ("id" | "jobid" | "mvid", _) => self.id.to_string(),
            ("name" | "jobname" | "mvname", _) => self.name.1.clone(),
            ("dbname" | "mvdatabasename", _) => self.name.0.clone(),
            ("tablename", Kind::Load { table } | Kind::StoppedLoad { table }) => table.clone(),
            ("state", Kind::Load { .. }) => "RUNNING".into(),
            ("state", Kind::StoppedLoad { .. }) => "STOPPED".into(),
            ("state", Kind::View) => "NORMAL".into(),
            ("tablename", Kind::View) => self.name.1.clone(),
            ("type", Kind::View) => "MATERIALIZED_VIEW".into(),
            ("user" | "username", _) => self.creator.clone(),
            ("jobproperties", _) => serde_json::to_string(&self.properties).unwrap_or_default(),
            ("mvproperties", _) => {
                let pairs: Vec<_> = self
                    .properties
                    .iter()
                    .map(|(key, value)| format!("{key}={value}"))
                    .collect();
                format!("{{{}}}", pairs.join(", "))
            }
            _ => String::new(),
        }
    }

    fn is_live_load(&self) -> bool {
        matches!(self.kind, Kind::Load { .. })
    }
}

fn add(
    cx: &mut Context,
    name: TableName,
    kind: Kind,
    properties: BTreeMap<String, String>,
) -> Result<Reply> {
    schema_change(cx)?.cluster.catalog.database(&name.0)?;
    if cx
        .doris
        .jobs
        .iter()
        .any(|job| job.name == name && job.kind == kind)
    {
        refuse!("Name {} already used in db {}", name.1, name.0);
    }
    cx.doris.jobs.push(Job {
        id: cx.cluster.next_id(),
        name,
        kind,
        creator: cx.session.user.clone(),
        properties,
    });
    Ok(Reply::Done)
}

/// `CREATE ROUTINE LOAD [db.]job ON table [PROPERTIES (...)] FROM KAFKA (...)`.
pub fn create_load(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let name = catalog::resolve(cx.session, &sql.partial().path()?);
    sql.expect("ON")?;
    let table = sql.identifier()?;
    let mut properties = cx.folded_properties(sql)?;
    sql.expect("FROM KAFKA")?;
    sql.list(|sql| sql.pair(Parser::value))?;
    sql.end()?;
    cx.cluster.catalog.table(&(name.0.clone(), table.clone()))?;
    if let Some(named) = properties.get_mut("workload_group") {
        let Some(group) = cx.doris.groups.iter().find(|group| group.name == *named) else {
            refuse!("Can not find workload group {named}")
        };
        // Earlier releases keep the group's id in place of its name.
        if !cx.engine.is_4() {
            *named = group.id.to_string();
        }
    }
    add(cx, name, Kind::Load { table }, properties)
}

pub fn stop_load(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let name = catalog::resolve(cx.session, &sql.path()?);
    sql.end()?;
    let Some(job) = schema_change(cx)?
        .doris
        .jobs
        .iter_mut()
        .find(|job| job.name == name && job.is_live_load())
    else {
        refuse!(
            "There is not operable routine load job with name {}",
            name.1
        )
    };
    job.kind = Kind::StoppedLoad {
        table: job.cell("TableName"),
    };
    Ok(Reply::Done)
}

pub fn show_loads(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.partial().end()?;
    if cx.session.database.is_empty() {
        refuse!("No database selected");
    }
    let columns = "Id,Name,CreateTime,PauseTime,EndTime,DbName,TableName,IsMultiTable,State,DataSourceType,\
        CurrentTaskNum,JobProperties,DataSourceProperties,CustomProperties,Statistic,Progress,Lag,\
        ReasonOfStateChanged,ErrorLogUrls,OtherMsg,User,Comment";
    let mut columns = columns.to_owned();
    if cx.engine.is_4() {
        columns += ",ComputeGroup";
    }
    let loads = cx
        .doris
        .jobs
        .iter()
        .filter(|job| job.is_live_load() && job.name.0 == cx.session.database);
    Rows::by_column(&columns, loads, |job, column| job.cell(column)).into()
}

/// `information_schema.routine_load_jobs`.
pub fn table(cx: &Context) -> Rows {
    let columns = "JOB_ID,JOB_NAME,CREATE_TIME,PAUSE_TIME,END_TIME,DB_NAME,TABLE_NAME,STATE,CURRENT_TASK_NUM,\
        JOB_PROPERTIES,DATA_SOURCE_PROPERTIES,CUSTOM_PROPERTIES,STATISTIC,PROGRESS,LAG,REASON_OF_STATE_CHANGED,\
        ERROR_LOG_URLS,USER_NAME,CURRENT_ABORT_TASK_NUM,IS_ABNORMAL_PAUSE,COMPUTE_GROUP";
    Rows::by_column(
        columns,
        cx.doris.jobs.iter().filter(|job| job.kind != Kind::View),
        |job, column| job.cell(column),
    )
}

/// `CREATE MATERIALIZED VIEW [db.]view ... PROPERTIES (...) AS ...`. The group need not exist.
pub fn create_view(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let name = catalog::resolve(cx.session, &sql.partial().path()?);
    let properties = if sql.skip_past("PROPERTIES") {
        sql.list(|sql| sql.pair(Parser::value))?
    } else {
        Vec::new()
    };
    sql.expect("AS")?;
    sql.skip_rest();
    sql.end()?;
    let properties = properties
        .into_iter()
        .filter(|(key, _)| key != "replication_num")
        .collect();
    add(cx, name, Kind::View, properties)
}

pub fn show_create_view(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let name = catalog::resolve(cx.session, &sql.partial().path()?);
    sql.end()?;
    let Some(view) = cx
        .doris
        .jobs
        .iter()
        .find(|job| job.name == name && job.kind == Kind::View)
    else {
        refuse!("Unknown table '{}' in {}", name.1, name.0)
    };
    let properties: Vec<_> = view
        .properties
        .iter()
        .map(|(key, value)| format!("\"{key}\" = \"{value}\""))
        .collect();
    let text = format!(
        "CREATE MATERIALIZED VIEW {}\nPROPERTIES (\n{}\n)",
        name.1,
        properties.join(",\n")
    );
    Rows::new(
        "Materialized View,Create Materialized View,Session Variables",
        [[name.1, text, String::new()]],
    )
    .into()
}

/// Handles the paths of `SHOW PROC` that list loads and views, which work without a backend.
pub fn show_proc(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let path = sql.partial().quoted()?;
    sql.end()?;
    cx.require(Privilege::Admin, "ADMIN")?;
    let jobs = cx.doris.jobs.iter();
    let databases = &cx.cluster.catalog.databases;
    let rows = match path.as_str() {
        "/routine_loads" => {
            let loads = jobs.filter(|job| job.kind != Kind::View);
            Rows::by_column(
                "Name,Id,DbName,Statistic,TaskStatistic",
                loads,
                |load, column| load.cell(column),
            )
        }
        "/dbs" => Rows::new(
            "DbId,DbName",
            databases
                .iter()
                .map(|(name, it)| [it.id.to_string(), name.clone()]),
        ),
        _ if let Some((name, database)) = databases
            .iter()
            .find(|(_, it)| path == format!("/dbs/{}", it.id)) =>
        {
            let views = jobs.filter(|job| job.kind == Kind::View && job.name.0 == *name);
            let views = views.map(|view| ["TableName", "Type"].map(|column| view.cell(column)));
            Rows::new(
                "TableName,Type",
                database
                    .tables
                    .keys()
                    .map(|name| [name.clone(), "OLAP".into()])
                    .chain(views),
            )
        }
        _ => return Err(Error::declined(sql.text)),
    };
    rows.into()
}

pub fn drop_view(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let if_exists = sql.partial().eat("IF EXISTS");
    let name = catalog::resolve(cx.session, &sql.path()?);
    sql.end()?;
    let jobs = &mut schema_change(cx)?.doris.jobs;
    let dropped = jobs
        .extract_if(.., |job| job.name == name && job.kind == Kind::View)
        .count();
    if dropped == 0 && !if_exists {
        refuse!("Unknown table '{}' in {}", name.1, name.0);
    }
    Ok(Reply::Done)
}

pub fn drop_database(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    schema_change(cx)?.cluster.catalog.drop_database(sql)?;
    cx.doris
        .jobs
        .retain(|job| cx.cluster.catalog.databases.contains_key(&job.name.0));
    Ok(Reply::Done)
}

/// The table functions that list views and other jobs.
pub fn function(cx: &Context, name: &str, arguments: &[(String, String)]) -> Result<Rows> {
    cx.reach_master()?;
    let views = cx.doris.jobs.iter().filter(|job| job.kind == Kind::View);
    if cx.engine.is_2_0() {
        refuse!("Could not find table function {name}");
    }
    match (name, arguments) {
        ("mv_infos", [(key, database)]) if key == "database" => {
            let columns = "Id,Name,JobName,State,SchemaChangeDetail,RefreshState,RefreshInfo,QuerySql,MvProperties,\
                MvPartitionInfo,SyncWithBaseTables";
            Ok(Rows::by_column(
                columns,
                views.filter(|view| view.name.0 == *database),
                |view, column| view.cell(column),
            ))
        }
        ("jobs", [(key, kind)]) if key == "type" && kind == "mv" => {
            let columns = "Id,Name,MvId,MvName,MvDatabaseId,MvDatabaseName,ExecuteType,RecurringStrategy,Status,CreateTime";
            Ok(Rows::by_column(columns, views, |view, column| {
                view.cell(column)
            }))
        }
        ("jobs", [(key, kind)]) if key == "type" && kind == "insert" => Ok(insert_jobs::table(cx)),
        _ => Err(Error::declined(format_args!("this call of {name}"))),
    }
}
