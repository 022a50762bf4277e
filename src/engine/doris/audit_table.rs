//! The table in which Doris keeps its past queries.

use super::{
    audit::TABLE,
    release::{Quirk::FirstGroups, Release},
    session,
};
use crate::engine::audit_table::{AuditTable, STATEMENT};

const COLUMNS: &[(&str, &str)] = &[
    ("query_id", "QueryId"),
    ("time", "Timestamp"),
    ("client_ip", "Client"),
    ("user", "User"),
    ("frontend_ip", "FeIp"),
    ("state", "State"),
    ("error_message", "ErrorMessage"),
    ("query_time", "Time(ms)"),
    ("queue_time_ms", "QueueTimeMs"),
    ("cpu_time_ms", "CpuTimeMS"),
    ("peak_memory_bytes", "PeakMemoryBytes"),
    ("scan_bytes", "ScanBytes"),
    ("scan_rows", "ScanRows"),
    ("plan_times_ms", "PlanTimesMs"),
    ("schedule_times_ms", "ScheduleTimesMs"),
    ("hit_sql_cache", "HitSqlCache"),
    ("handled_in_fe", "isHandledInFe"),
    ("changed_variables", "ChangedVariables"),
    ("stmt_id", "StmtId"),
    ("sql_hash", "SqlHash"),
    ("is_internal", "IsInternal"),
    ("workload_group", "WorkloadGroup"),
    ("stmt", STATEMENT),
];

/// Doris 2.0 has no such table.
pub(super) fn of(release: Release) -> Option<AuditTable> {
    if release.has(FirstGroups) {
        return None;
    }
    Some(AuditTable {
        name: TABLE,
        time: "time",
        // The operator's own samples, of which a week has hundreds of thousands, are left out too.
        filter: "(is_query = 1 OR scan_rows > 0 OR state = 'ERR') \
                 AND stmt NOT LIKE 'SELECT % FROM internal.information_schema.%'",
        columns: COLUMNS,
        session: format!(
            "SET query_timeout = 8, parallel_pipeline_task_num = 1, cpu_resource_limit = 1, {}",
            session::unhindered(release)
        ),
        remedy: "Doris fills it once a minute, while the global variable enable_audit_plugin is true",
    })
}
