//! StarRocks as its administrator sees it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::engine::{Cleanup, Engine};
use crate::sql::{Row, Session};
use crate::wait::OrFail;

pub(crate) const GROUPS: &str = "SHOW VERBOSE RESOURCE GROUPS ALL";
const BLACKLIST: &str = "SHOW SQLBLACKLIST";
const DIGESTS: &str = "SHOW SQL DIGEST BLACKLIST";
/// The global variables that tests change.
const GLOBALS: [&str; 4] = [
    "%query_queue%",
    "resource_group_id",
    "query_timeout",
    "scan_olap_partition_num_limit",
];

const CLEANUPS: &[Cleanup] = &[
    Cleanup {
        list: BLACKLIST,
        drop_statement: |row| format!("DELETE SQLBLACKLIST {}", row["Id"]),
    },
    Cleanup {
        list: DIGESTS,
        drop_statement: |row| format!("DELETE SQL DIGEST BLACKLIST {}", row["Digests"]),
    },
    Cleanup {
        list: "SHOW DATABASES",
        drop_statement: |row| format!("DROP DATABASE `{}` FORCE", row["Database"]),
    },
    Cleanup {
        list: "SHOW USERS",
        drop_statement: |row| format!("DROP USER {}", row["User"]),
    },
    Cleanup {
        list: "SHOW ROLES",
        drop_statement: |row| format!("DROP ROLE `{}`", row["Name"]),
    },
    Cleanup {
        list: GROUPS,
        drop_statement: |row| format!("DROP RESOURCE GROUP `{}`", row["name"]),
    },
];

/// Leaves out the kinds of object that this release lacks.
pub(crate) fn cleanups(root: &Session) -> Vec<&'static Cleanup> {
    let is_known = |cleanup: &&Cleanup| cleanup.list != DIGESTS || root.query(DIGESTS).is_ok();
    CLEANUPS.iter().filter(is_known).collect()
}

/// Tells StarRocks from Doris by a statement that only StarRocks understands.
pub(crate) fn is_starrocks(session: &Session) -> bool {
    session.query(GROUPS).is_ok()
}

/// The grants that docs/starrocks.md asks for. Only user properties need the last two.
pub fn grants(user: &str) -> [String; 5] {
    [
        format!("GRANT CREATE RESOURCE GROUP, BLACKLIST, OPERATE ON SYSTEM TO USER {user}"),
        format!("GRANT ALTER, DROP ON ALL RESOURCE GROUPS TO USER {user}"),
        format!("GRANT REFRESH ON ALL MATERIALIZED VIEWS IN ALL DATABASES TO USER {user}"),
        format!("GRANT user_admin TO USER {user}"),
        format!("SET DEFAULT ROLE user_admin TO {user}"),
    ]
}

/// The statements that would bring the global settings and the built-in groups back to what they
/// are now.
pub(crate) fn restoration(root: &Session) -> Result<Vec<String>> {
    let mut statements = Vec::new();
    root.query("SET enable_show_all_variables = true")?;
    for pattern in GLOBALS {
        for row in root.query(&format!("SHOW GLOBAL VARIABLES LIKE '{pattern}'"))? {
            statements.push(format!(
                "SET GLOBAL {} = {}",
                row["Variable_name"], row["Value"]
            ));
        }
    }
    for key in ["enable_sql_blacklist", "enable_sql_digest"] {
        for row in root.query(&format!("ADMIN SHOW FRONTEND CONFIG LIKE '{key}'"))? {
            let value = &row["Value"];
            statements.push(format!("ADMIN SET FRONTEND CONFIG ('{key}'='{value}')"));
        }
    }
    for group in root.query(GROUPS)? {
        let name = &group["name"];
        if !["default_wg", "default_mv_wg"].contains(&name.as_str()) {
            continue;
        }
        let mut pairs = Vec::new();
        for (column, value) in &group {
            let is_limit = column.ends_with("_limit") || column.contains("cpu");
            if is_limit {
                pairs.push(format!("'{column}'='{}'", value.replace("null", "0")));
            }
            if column == "spill_mem_limit_threshold" {
                // The engine refuses the very default that it shows.
                pairs.push(format!(
                    "'{column}'='{}'",
                    value.replace("100%", "0.999999")
                ));
            }
        }
        statements.push(format!(
            "ALTER RESOURCE GROUP {name} WITH ({})",
            pairs.join(", ")
        ));
    }
    Ok(statements)
}

impl Engine {
    /// Some columns of a resource group.
    #[track_caller]
    pub fn resource_group<const N: usize>(
        &self,
        name: &str,
        columns: [&str; N],
    ) -> Option<[String; N]> {
        let group = self
            .sql(GROUPS)
            .into_iter()
            .find(|row| row["name"] == name)?;
        Some(columns.map(|column| group[column].clone()))
    }

    /// The conditions of a group's classifiers, oldest first, without the one that Sluice creates a
    /// group with.
    #[track_caller]
    pub fn classifiers(&self, group: &str) -> Vec<String> {
        self.sql(GROUPS)
            .into_iter()
            .filter(|row| row["name"] == group)
            .filter_map(|row| conditions(&row))
            .filter(|text| !text.contains("sluice_placeholder"))
            .collect()
    }

    #[track_caller]
    pub fn blacklist(&self) -> Vec<String> {
        self.sql(BLACKLIST)
            .iter()
            .map(|row| row["Forbidden SQL"].clone())
            .collect()
    }

    #[track_caller]
    pub fn global(&self, variable: &str) -> String {
        self.sql(&format!("SHOW GLOBAL VARIABLES LIKE '{variable}'"))[0]["Value"].clone()
    }

    /// The group that the engine itself picks for a user's SELECT.
    #[track_caller]
    pub fn group_chosen_for(&self, user: &str) -> String {
        let plan = self
            .sign_in(user)
            .query("EXPLAIN VERBOSE SELECT 1")
            .or_fail();
        let group = plan
            .iter()
            .find_map(|row| row["Explain String"].strip_prefix("RESOURCE GROUP: "));
        group.expect("the plan names no group").into()
    }

    /// Makes a table with one row, and lets the user read it. Only a query that scans such a table
    /// queues.
    #[track_caller]
    pub fn table_for(&self, user: &str) -> &'static str {
        if self.admin.query("CREATE DATABASE held").is_ok() {
            self.sql(
                "CREATE TABLE held.t (k INT) DISTRIBUTED BY HASH(k) BUCKETS 1 \
                 PROPERTIES ('replication_num'='1')",
            );
            self.sql("INSERT INTO held.t VALUES (1)");
        }
        self.sql(&format!("GRANT SELECT ON held.t TO USER {user}"));
        "held.t"
    }

    /// Each status is empty, because the list of StarRocks gives none.
    #[track_caller]
    pub(crate) fn starrocks_queries_of(&self, user: &str) -> BTreeMap<String, String> {
        let rows = self.sql("SHOW PROC '/global_current_queries'").into_iter();
        rows.filter(|row| row["User"] == user)
            .map(|row| (row["QueryId"].clone(), String::new()))
            .collect()
    }

    #[track_caller]
    pub(crate) fn starrocks_state(&self) -> BTreeSet<String> {
        let mut state: BTreeSet<String> = restoration(&self.admin).or_fail().into_iter().collect();
        for row in self.admin.query(DIGESTS).unwrap_or_default() {
            state.insert(format!("digest {}", row["Digests"]));
        }
        for pattern in self.blacklist() {
            state.insert(format!("blacklist {pattern}"));
        }
        for mut group in self.sql(GROUPS) {
            if let Some(text) = conditions(&group) {
                state.insert(format!("classifier of {} {text}", group["name"]));
            }
            group.retain(|column, _| column != "id" && column != "classifiers");
            state.insert(format!("group {group:?}").replace("null", "0"));
        }
        for user in self.sql("SHOW USERS") {
            let name = user["User"].split('@').next().unwrap_or_default();
            for row in self.sql(&format!("SHOW PROPERTY FOR {name}")) {
                state.insert(format!("user {name} {row:?}"));
            }
        }
        state
    }
}

/// A classifier's text without its id and weight.
fn conditions(row: &Row) -> Option<String> {
    let text = row["classifiers"].splitn(3, ", ").nth(2)?;
    Some(text.strip_suffix(')')?.into())
}
