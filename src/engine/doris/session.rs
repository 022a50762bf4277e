//! The statements with which a connection to Doris begins. A session starts with the global
//! variables, which anyone with ADMIN can change, so Sluice sets each one that its reads depend on.

use super::release::{ALL, EARLY, ONLY_4, Release, Releases, SINCE_2_1};

pub(super) const OWN_GRANTS: &str = "SHOW GRANTS";
pub(super) const CLOUD_KEYS: [&str; 2] = ["cloud_unique_id", "deploy_mode"];

/// The variables that could queue, block, shorten or replace a read.
const UNHINDERED: &[(Releases, (&str, &str))] = &[
    (ALL, ("workload_group", "'normal'")),
    (ALL, ("enable_sql_cache", "false")),
    (ALL, ("wait_timeout", "28800")),
    (SINCE_2_1, ("bypass_workload_group", "true")),
    (SINCE_2_1, ("sql_select_limit", "9223372036854775807")),
    (SINCE_2_1, ("dry_run_query", "false")),
    (SINCE_2_1, ("sql_dialect", "'doris'")),
    (SINCE_2_1, ("exec_mem_limit", "2147483648")),
    (SINCE_2_1, ("max_msg_size_of_result_receiver", "104857600")),
    // Later releases may lack the variable, and would then refuse the whole statement.
    (EARLY, ("internal_session", "true")),
    (ONLY_4, ("cloud_cluster", "''")),
];

/// Reads on a follower wait for the master, and backslashes are escapes.
const CONSISTENT: [(&str, &str); 5] = [
    ("enable_strong_consistency_read", "true"),
    ("show_user_default_role", "true"),
    ("forward_to_master", "true"),
    ("sql_mode", "''"),
    ("query_timeout", "8"),
];

fn assignments<'a>(variables: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let each: Vec<_> = variables
        .map(|(name, value)| format!("{name} = {value}"))
        .collect();
    each.join(", ")
}

/// What keeps queues, caches, rules and limits out of the way of a session.
pub(super) fn unhindered(release: Release) -> String {
    assignments(release.rows(UNHINDERED))
}

pub(super) fn set_up(release: Release) -> String {
    let variables = CONSISTENT.into_iter().chain(release.rows(UNHINDERED));
    format!("SET {}", assignments(variables))
}

/// Whether Sluice's reads depend on this variable.
pub(super) fn is_relied_on(release: Release, variable: &str) -> bool {
    let mut variables = CONSISTENT.into_iter().chain(release.rows(UNHINDERED));
    variables.any(|(name, _)| name == variable)
}
