//! The statement with which a connection to StarRocks begins.

use crate::engine::pool::Refresh;

/// No global variable or user property may decide how long a statement has to reach the leader, how
/// it is parsed, or which frontend answers it. Some of the variables that Sluice reads are listed
/// only with the last of these.
pub(super) const SET_UP: &str = "SET query_timeout = 8, sql_dialect = 'starrocks', \
    forward_to_leader = false, enable_show_all_variables = true";

pub(super) const SET_UP_AGAIN: Refresh = Refresh {
    sql: SET_UP,
    failure: "Sluice cannot set the variables of its session",
};
