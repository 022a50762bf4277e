//! The jobs of `CREATE JOB`. They never run, and are modelled because they can name a workload group.

use std::collections::BTreeMap;

use super::Context;
use crate::reply::{Reply, Result, Rows};
use crate::sql::Parser;

pub struct InsertJob {
    statement: String,
    properties: BTreeMap<String, String>,
}

/// `CREATE JOB name [PROPERTIES (...)] ON ... DO statement`. Only 4.x takes the properties.
pub fn create(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let name = sql.partial().identifier()?;
    let mut properties = BTreeMap::new();
    if cx.engine.is_4() && sql.eat("PROPERTIES") {
        properties.extend(sql.list(|sql| sql.pair(Parser::value))?);
    }
    sql.expect("ON")?;
    if !sql.skip_past("DO") {
        return Err(sql.unexpected());
    }
    let (_, statement) = sql.spelled(|sql| {
        sql.skip_rest();
        Ok(())
    })?;
    sql.end()?;
    if cx.doris.insert_jobs.contains_key(&name) {
        refuse!("job name exist, jobName:{name}");
    }
    let job = InsertJob {
        statement: statement.into(),
        properties,
    };
    cx.doris.insert_jobs.insert(name, job);
    Ok(Reply::Done)
}

/// `DROP JOB WHERE jobName = 'name'`.
pub fn drop(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.partial().expect("WHERE")?;
    let (_, name) = sql.pair(Parser::name)?;
    sql.end()?;
    if cx.doris.insert_jobs.remove(&name).is_none() {
        refuse!("job not exist, jobName:{name}");
    }
    Ok(Reply::Done)
}

/// `jobs('type'='insert')`.
pub fn table(cx: &Context) -> Rows {
    let mut columns = "Id,Name,Definer,ExecuteType,RecurringStrategy,Status,ExecuteSql,CreateTime,\
        SucceedTaskCount,FailedTaskCount,CanceledTaskCount,Comment"
        .to_owned();
    if cx.engine.is_4() {
        columns += ",Properties,CurrentOffset,EndOffset,LoadStatistic,ErrorMsg,JobRuntimeMsg";
    }
    let jobs = &cx.doris.insert_jobs;
    Rows::by_column(&columns, jobs, |(name, job), column| match column {
        "Name" => (*name).clone(),
        "Status" => "RUNNING".into(),
        "ExecuteSql" => job.statement.clone(),
        "Properties" if !job.properties.is_empty() => serde_json::json!(job.properties).to_string(),
        _ => String::new(),
    })
}
