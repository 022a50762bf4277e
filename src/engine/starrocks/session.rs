//! The statement with which a connection to StarRocks begins.

/// No global variable or user property may decide how long a statement has to reach the leader, how
/// it is parsed, or which frontend answers it. Some of the variables that Sluice reads are listed
/// only with the last of these.
pub(super) const SET_UP: &str = "SET query_timeout = 8, sql_dialect = 'starrocks', \
    forward_to_leader = false, enable_show_all_variables = true";
