//! Materialized views, which are modelled only because they can name a group.

use super::privileges::Object;
use super::{Context, properties};
use crate::catalog::{self, TableName};
use crate::reply::{Error, Reply, Result, Rows};
use crate::sql::Parser;

fn name(cx: &Context, sql: &mut Parser) -> Result<TableName> {
    Ok(catalog::resolve(cx.session, &sql.partial().path()?))
}

pub fn create(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let (database, name) = name(cx, sql)?;
    sql.expect("REFRESH DEFERRED MANUAL")?;
    let properties = sql.after("PROPERTIES", properties)?.unwrap_or_default();
    sql.expect("AS")?;
    sql.skip_rest();
    sql.end()?;
    for (key, group) in &properties {
        if key == "resource_group" && !cx.groups.by_name.contains_key(group) {
            invalid!("{key} {group} does not exist.");
        }
    }
    let views = &mut cx.cluster.catalog.database(&database)?.views;
    views.insert(name, properties);
    Ok(Reply::Done)
}

pub fn drop(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let (database, name) = name(cx, sql)?;
    sql.end()?;
    match cx.cluster.catalog.database(&database)?.views.remove(&name) {
        Some(_) => Ok(Reply::Done),
        None => Err(Error::declined("the error for a missing view")),
    }
}

/// Of the definition, only the properties are modelled.
pub fn show(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let (database, name) = name(cx, sql)?;
    sql.end()?;
    if !cx.has("REFRESH", &Object::AllViews) {
        return Err(cx.denial("ANY", &format!("TABLE {name}")));
    }
    let Some(properties) = cx.cluster.catalog.database(&database)?.views.get(&name) else {
        invalid!("Table {name} is not found")
    };
    let lines: Vec<_> = properties
        .iter()
        .map(|(key, value)| format!("{key:?} = {value:?}"))
        .collect();
    let text = format!(
        "CREATE MATERIALIZED VIEW `{name}`\nREFRESH DEFERRED MANUAL\nPROPERTIES (\n{}\n)",
        lines.join(",\n")
    );
    Rows::new("Materialized View,Create Materialized View", [[name, text]]).into()
}

/// `SHOW PROC '/dbs'` and `SHOW PROC '/dbs/ID'`, with their first columns and without the engine's
/// own databases.
pub fn show_proc(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let path = sql.partial().literal()?;
    sql.end()?;
    cx.require("OPERATE")?;
    let databases = &cx.cluster.catalog.databases;
    if path == "/dbs" {
        let rows = databases.iter();
        let rows = rows.map(|(name, it)| [it.id.to_string(), name.clone()]);
        return Rows::new("DbId,DbName", rows).into();
    }
    let mut databases = databases.values();
    let Some(database) = databases.find(|it| path == format!("/dbs/{}", it.id)) else {
        return Err(Error::declined(format_args!("SHOW PROC '{path}'")));
    };
    let tables = database.tables.keys().map(|name| (name, "OLAP"));
    let views = database.views.keys().map(|it| (it, "MATERIALIZED_VIEW"));
    let rows = tables.chain(views);
    Rows::new(
        "TableName,Type",
        rows.map(|(name, kind)| [name.clone(), kind.into()]),
    )
    .into()
}
