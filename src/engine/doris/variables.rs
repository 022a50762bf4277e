//! The global variables, with which every new session starts.

use std::{collections::BTreeMap, sync::Arc};

use crate::{engine::connection::Table, model::Problem};

pub(super) const SHOW: &str = "SHOW GLOBAL VARIABLES";

/// The group of the session's queries. It comes before the user's default group.
pub(super) const GROUP: &str = "workload_group";
pub(super) const BYPASS: &str = "bypass_workload_group";
/// Before 4.x it exempts a session from every block rule.
pub(super) const INTERNAL_SESSION: &str = "internal_session";
/// How many of its group's slots each query takes.
pub(super) const SLOT_COUNT: &str = "query_slot_count";
pub(super) const QUERY_TIMEOUT: &str = "query_timeout";
pub(super) const INSERT_TIMEOUT: &str = "insert_timeout";
pub(super) const MEMORY_LIMIT: &str = "exec_mem_limit";

/// It is empty for an engine that cannot be asked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variables(Arc<BTreeMap<String, String>>);

impl Variables {
    pub(super) fn read(table: &Table) -> Result<Self, Problem> {
        let rows = table.select(["Variable_name", "Value"])?;
        let values = rows.map(|[name, value]| (bare(name).into(), value.into()));
        Ok(Self(Arc::new(values.collect())))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(bare(name)).map(String::as_str)
    }

    pub(super) fn flag(&self, name: &str) -> Option<bool> {
        flag(self.get(name)?)
    }

    pub(super) fn number(&self, name: &str) -> Option<i64> {
        self.get(name)?.parse().ok()
    }

    /// The group in which every session starts, whatever its user's default.
    pub(super) fn forced_group(&self) -> Option<&str> {
        self.get(GROUP).filter(|group| !group.is_empty())
    }

    /// Why a session cannot take this value for a variable, if that is known.
    pub(super) fn refusal(&self, name: &str, value: &str) -> Option<&'static str> {
        if self.0.is_empty() {
            return None;
        }
        // The engine does not show a variable's type, but its present value tells.
        match self.get(name) {
            None => Some("the engine has no such variable"),
            Some("true" | "false") if flag(value).is_none() => Some("it takes true or false"),
            Some(_) if self.number(name).is_some() && value.starts_with(char::is_alphabetic) => {
                Some("it takes a number")
            }
            Some(_) => None,
        }
    }
}

/// The engine lists some variables with a prefix, and takes their names with or without it.
fn bare(name: &str) -> &str {
    name.trim_start_matches("experimental_")
        .trim_start_matches("deprecated_")
}

pub(super) fn flag(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "on" | "1" => Some(true),
        "false" | "off" | "0" => Some(false),
        _ => None,
    }
}
