//! Databases and their tables, which are modelled only because block rules limit scans.

use std::collections::BTreeMap;

use crate::cluster::{Cluster, Session};
use crate::reply::{Error, Reply, Result};
use crate::sql::Parser;
use crate::table::Table;

#[derive(Default)]
pub struct Catalog {
    pub databases: BTreeMap<String, Database>,
}

pub struct Database {
    pub id: u64,
    pub tables: BTreeMap<String, Table>,
    /// The properties of each materialized view.
    pub views: BTreeMap<String, Vec<(String, String)>>,
}

/// The names of a database and of a table in it.
pub type TableName = (String, String);

/// Completes a table's path with the session's database.
pub fn resolve(session: &Session, path: &[String]) -> TableName {
    let mut parts = path.iter().rev().cloned();
    let table = parts.next().unwrap_or_default();
    let database = parts.next().unwrap_or_else(|| session.database.clone());
    (database, table)
}

pub fn enter(cluster: &Cluster, session: &mut Session, database: &str) -> Result<Reply> {
    if database != "information_schema" && !cluster.catalog.databases.contains_key(database) {
        return Err(missing(database));
    }
    session.database = database.into();
    Ok(Reply::Done)
}

fn missing(name: &str) -> Error {
    Error::declined(format_args!("the error for the missing '{name}'"))
}

fn already_exists(name: &str, if_not_exists: bool) -> Result<Reply> {
    if if_not_exists {
        return Ok(Reply::Done);
    }
    Err(Error::declined(format_args!(
        "the error for a second '{name}'"
    )))
}

pub fn create_database(cluster: &mut Cluster, sql: &mut Parser) -> Result<Reply> {
    let if_not_exists = sql.partial().eat("IF NOT EXISTS");
    let name = sql.identifier()?;
    sql.end()?;
    if cluster.catalog.databases.contains_key(&name) {
        return already_exists(&name, if_not_exists);
    }
    let id = cluster.next_id();
    cluster.catalog.databases.insert(
        name,
        Database {
            id,
            tables: BTreeMap::new(),
            views: BTreeMap::new(),
        },
    );
    Ok(Reply::Done)
}

impl Catalog {
    pub fn database(&mut self, name: &str) -> Result<&mut Database> {
        self.databases.get_mut(name).ok_or_else(|| missing(name))
    }

    pub fn table(&mut self, (database, name): &TableName) -> Result<&mut Table> {
        self.database(database)?
            .tables
            .get_mut(name)
            .ok_or_else(|| missing(name))
    }

    pub fn drop_database(&mut self, sql: &mut Parser) -> Result<Reply> {
        let if_exists = sql.partial().eat("IF EXISTS");
        let name = sql.identifier()?;
        sql.eat("FORCE");
        sql.end()?;
        if self.databases.remove(&name).is_some() || if_exists {
            Ok(Reply::Done)
        } else {
            Err(missing(&name))
        }
    }

    pub fn create_table(&mut self, session: &Session, sql: &mut Parser) -> Result<Reply> {
        let if_not_exists = sql.partial().eat("IF NOT EXISTS");
        let (database, name) = resolve(session, &sql.path()?);
        let table = Table::parse(sql)?;
        sql.end()?;
        let tables = &mut self.database(&database)?.tables;
        if tables.contains_key(&name) {
            return already_exists(&name, if_not_exists);
        }
        tables.insert(name, table);
        Ok(Reply::Done)
    }

    pub fn drop_table(&mut self, session: &Session, sql: &mut Parser) -> Result<Reply> {
        let if_exists = sql.partial().eat("IF EXISTS");
        let (database, name) = resolve(session, &sql.path()?);
        sql.eat("FORCE");
        sql.end()?;
        let dropped = self.database(&database)?.tables.remove(&name).is_some();
        if dropped || if_exists {
            Ok(Reply::Done)
        } else {
            Err(missing(&name))
        }
    }
}
