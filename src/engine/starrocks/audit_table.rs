//! The table in which StarRocks's AuditLoader plugin keeps past queries.

use crate::engine::audit_table::{AuditTable, STATEMENT};

const COLUMNS: &[(&str, &str)] = &[
    ("queryId", "QueryId"),
    ("timestamp", "Timestamp"),
    ("clientIp", "Client"),
    ("user", "User"),
    ("resourceGroup", "ResourceGroup"),
    ("state", "State"),
    ("errorCode", "ErrorCode"),
    ("queryTime", "Time"),
    ("pendingTimeMs", "PendingTimeMs"),
    ("scanBytes", "ScanBytes"),
    ("scanRows", "ScanRows"),
    ("cpuCostNs", "CpuCostNs"),
    ("memCostBytes", "MemCostBytes"),
    ("stmtId", "StmtId"),
    ("feIp", "feIp"),
    ("planCpuCosts", "PlanCpuCost"),
    ("planMemCosts", "PlanMemCost"),
    ("stmt", STATEMENT),
];

pub(super) fn table() -> AuditTable {
    AuditTable {
        name: "default_catalog.starrocks_audit_db__.starrocks_audit_tbl__",
        time: "timestamp",
        filter: "isQuery = 1 OR scanRows > 0 OR state = 'ERR'",
        columns: COLUMNS,
        session: "SET query_timeout = 8, pipeline_dop = 1, enable_query_queue = false, \
                  resource_group = 'default_wg'"
            .into(),
        remedy: "StarRocks fills it only if the AuditLoader plugin is installed, and Sluice's account \
                 needs SELECT on starrocks_audit_db__.starrocks_audit_tbl__",
    }
}
