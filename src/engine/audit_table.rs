//! Reads the table in which an engine keeps its past queries, a page at a time and on one
//! connection of its own.

use k8s_openapi::jiff::civil::DateTime;

use super::{
    Target,
    connection::{Connection, Table},
    sql,
};
use crate::model::Problem;

/// The key of the statement's column.
pub const STATEMENT: &str = "Stmt";

/// What one engine's audit table is like.
pub struct AuditTable {
    pub(super) name: &'static str,
    /// The column of each query's start, by which the table is partitioned.
    pub(super) time: &'static str,
    /// Leaves out most of the statements that take no slot.
    pub(super) filter: &'static str,
    /// Each column, and the key that `fe.audit.log` has for the same value. Releases differ, so a
    /// table need not have all of them.
    pub(super) columns: &'static [(&'static str, &'static str)],
    /// Keeps the reads out of every queue, and lets them use one thread on each backend.
    pub(super) session: String,
    /// How to get the table filled, for a user who finds it missing or empty.
    pub remedy: &'static str,
}

pub struct AuditReader {
    pub table: AuditTable,
    /// The engine's global `time_zone`, in which the table has its times.
    pub zone: String,
    /// The columns that this table has, each with its key.
    pub columns: Vec<(&'static str, &'static str)>,
    connection: Connection,
}

impl AuditReader {
    pub async fn open(target: &Target, table: AuditTable) -> Result<Self, Problem> {
        let mut connection = Connection::open(target).await?;
        connection.query(&table.session).await?;
        let zones = connection
            .query("SHOW GLOBAL VARIABLES LIKE 'time_zone'")
            .await?;
        let [zone] = zones.select(["Value"])?.next().unwrap_or_default();
        let header = connection
            .query(&format!("SELECT * FROM {} LIMIT 0", table.name))
            .await?;
        let mut columns = table.columns.to_vec();
        columns.retain(|(column, _)| header.position(column).is_some());
        Ok(Self {
            table,
            zone: zone.into(),
            columns,
            connection,
        })
    }

    /// Up to `limit` of the rows that started from `from` and before `to`. They are in no order,
    /// since sorting would make the engine read every row. The engine cuts each statement at
    /// `longest_text` characters.
    pub async fn page(
        &mut self,
        [from, to]: [DateTime; 2],
        limit: usize,
        longest_text: usize,
    ) -> Result<Table, Problem> {
        let mut items = Vec::new();
        for (column, key) in &self.columns {
            let column = sql::identifier(column);
            if *key == STATEMENT {
                items.push(format!("left({column}, {longest_text}) AS {column}"));
            } else {
                items.push(column);
            }
        }
        let [from, to] = [from, to].map(|time| sql::literal(&time.strftime("%F %T").to_string()));
        let AuditTable { name, filter, .. } = self.table;
        let time = sql::identifier(self.table.time);
        let select = format!(
            "SELECT {} FROM {name} WHERE {time} >= {from} AND {time} < {to} AND ({filter}) LIMIT {limit}",
            items.join(", ")
        );
        self.connection.query(&select).await
    }
}
