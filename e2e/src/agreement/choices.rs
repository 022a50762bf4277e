//! What a case is drawn from. Each table has values that are ordinary, values at an edge, and
//! values that an engine refuses or ignores. To have a new field tried, add a row.

use engine_sim::Engine::{
    self, Doris2_0, Doris2_1, Doris3_0, Doris3_1, Doris4, SelectDb, StarRocks3_5, StarRocks4_1,
};

const ALL: &[Engine] = &[
    Doris4,
    Doris3_1,
    Doris3_0,
    Doris2_1,
    Doris2_0,
    SelectDb,
    StarRocks3_5,
    StarRocks4_1,
];
const DORIS: &[Engine] = &[Doris4, Doris3_1, Doris3_0, Doris2_1, Doris2_0, SelectDb];
const DORIS_4: &[Engine] = &[Doris4];
const SINCE_2_1: &[Engine] = &[Doris4, Doris3_1, Doris3_0, Doris2_1];
const BEFORE_4: &[Engine] = &[Doris3_1, Doris3_0, Doris2_1, Doris2_0, SelectDb];
const FROM_2_1_TO_3_1: &[Engine] = &[Doris3_1, Doris3_0, Doris2_1];
const STARROCKS: &[Engine] = &[StarRocks3_5, StarRocks4_1];
const STARROCKS_3: &[Engine] = &[StarRocks3_5];
const STARROCKS_4: &[Engine] = &[StarRocks4_1];

/// On these engines, and in this percentage of the draws, one of the alternatives is taken.
pub struct Choice(pub &'static [Engine], pub u8, pub &'static [&'static str]);

pub const ROLE: &str = "analyst";
pub const MEMBERS: [&str; 2] = ["bob", "cy_1"];
/// No classifier can name this user, and Doris would not create it.
pub const NUMBERED_USER: &str = "40417";
/// The administrator who fills groups. No routing covers it.
pub const FILLER: &str = "filler";

/// The only query time-out that is short enough to wait for.
pub const SHORT_TIMEOUT: &str = "2s";

/// Scans three partitions. The rule by hash is made for it.
pub const WIDE_SCAN: &str = "SELECT k FROM sales.t WHERE k > 0";

pub const TABLES: &[&str] = &[
    "CREATE DATABASE sales",
    "CREATE TABLE sales.t (k INT) DUPLICATE KEY (k) PARTITION BY RANGE (k) \
     (PARTITION p1 VALUES LESS THAN ('10'), PARTITION p2 VALUES LESS THAN ('20'), \
     PARTITION p3 VALUES LESS THAN ('30')) \
     DISTRIBUTED BY HASH (k) BUCKETS 1 PROPERTIES ('replication_num'='1')",
    "INSERT INTO sales.t VALUES (1), (11), (21)",
    "CREATE TABLE sales.small (k INT) DUPLICATE KEY (k) \
     DISTRIBUTED BY HASH (k) BUCKETS 1 PROPERTIES ('replication_num'='1')",
    "INSERT INTO sales.small VALUES (1)",
];

#[rustfmt::skip]
pub const CLUSTER: &[Choice] = &[
    Choice(FROM_2_1_TO_3_1, 15, &["cpuMode: Soft", "cpuMode: Hard"]),
    Choice(STARROCKS, 80, &["enableSqlBlacklist: true"]),
    Choice(STARROCKS_4, 40, &["enableSqlDigest: true"]),
    Choice(STARROCKS, 75, &["enableQueryQueueSelect: true"]),
    Choice(STARROCKS_3, 70, &["enableGroupLevelQueryQueue: true"]),
    Choice(STARROCKS_4, 15, &[
        "enableGroupLevelQueryQueue: true",
        "enableGroupLevelQueryQueue: false",
    ]),
    Choice(STARROCKS, 15, &["enableQueryQueueLoad: true", "enableQueryQueueLoad: false"]),
    Choice(STARROCKS, 35, &[
        "queryQueueConcurrencyLimit: 1",
        "queryQueueConcurrencyLimit: 2",
        "queryQueueConcurrencyLimit: 100",
    ]),
    Choice(STARROCKS, 20, &["queryQueueMaxQueuedQueries: 1", "queryQueueMaxQueuedQueries: 50"]),
    Choice(STARROCKS, 15, &["queryQueuePendingTimeout: 10m", "queryQueuePendingTimeout: 72h"]),
    Choice(STARROCKS_3, 10, &[
        "queryQueueMemUsedPctLimit: 29",
        "queryQueueCpuUsedPermilleLimit: 900",
    ]),
];

#[rustfmt::skip]
pub const GROUP: &[Choice] = &[
    Choice(ALL, 70, &[
        "maxConcurrency: 1",
        "maxConcurrency: 1",
        "maxConcurrency: 2",
        "maxConcurrency: 2",
        "maxConcurrency: 0",
        "maxConcurrency: 2147483647",
    ]),
    Choice(DORIS, 60, &["maxQueueSize: 0", "maxQueueSize: 1", "maxQueueSize: 20"]),
    Choice(DORIS, 40, &["queueTimeout: 5m", "queueTimeout: 0s", "queueTimeout: 596h"]),
    Choice(DORIS_4, 20, &["minCpuPercent: 10", "minCpuPercent: 60"]),
    Choice(DORIS_4, 20, &["maxCpuPercent: 1", "maxCpuPercent: '70%'"]),
    Choice(DORIS_4, 20, &["minMemoryPercent: 10", "minMemoryPercent: 60"]),
    Choice(DORIS_4, 20, &["maxMemoryPercent: 30", "maxMemoryPercent: 100"]),
    Choice(DORIS_4, 10, &["slotMemoryPolicy: fixed", "slotMemoryPolicy: dynamic"]),
    Choice(&[Doris4, Doris3_1], 15, &[
        "memoryLowWatermark: 40",
        "memoryLowWatermark: 90",
        "memoryHighWatermark: 45",
        "memoryLowWatermark: 90, memoryHighWatermark: 95",
    ]),
    Choice(&[Doris3_0, Doris2_1], 15, &[
        "spillThresholdLowWatermark: 40",
        "spillThresholdLowWatermark: 90",
        "spillThresholdHighWatermark: 45",
    ]),
    Choice(SINCE_2_1, 15, &[
        "scanThreadNum: 4",
        "scanThreadNum: -1",
        "minRemoteScanThreadNum: 2, maxRemoteScanThreadNum: 8",
    ]),
    Choice(SINCE_2_1, 10, &[
        "readBytesPerSecond: 100Mi",
        "readBytesPerSecond: 0Mi",
        "remoteReadBytesPerSecond: 1",
    ]),
    Choice(BEFORE_4, 25, &["cpuShare: 1", "cpuShare: 2048"]),
    Choice(FROM_2_1_TO_3_1, 15, &["cpuHardLimit: 20", "cpuHardLimit: 60"]),
    Choice(BEFORE_4, 25, &["memoryLimit: '12.5%'", "memoryLimit: 40"]),
    Choice(BEFORE_4, 10, &["enableMemoryOvercommit: true", "enableMemoryOvercommit: false"]),
    Choice(STARROCKS, 50, &[
        "cpuWeight: 1",
        "cpuWeight: 16",
        "cpuWeight: 17",
        "cpuCoreLimit: 4",
        "exclusiveCpuCores: 2",
        "exclusiveCpuCores: 14",
        "type: short_query, cpuWeight: 2",
        "type: mv",
    ]),
    Choice(STARROCKS_4, 25, &[
        "cpuWeightPercent: 1",
        "cpuWeightPercent: 100",
        "exclusiveCpuPercent: 6",
        "exclusiveCpuPercent: 25",
        "exclusiveCpuPercent: 99",
    ]),
    Choice(STARROCKS, 40, &["maxMemoryPercent: 1", "maxMemoryPercent: 29", "maxMemoryPercent: 100"]),
    Choice(STARROCKS, 12, &["maxCpuCores: 4", "maxCpuCores: 17"]),
    Choice(STARROCKS, 15, &["spillMemLimitThreshold: 57", "spillMemLimitThreshold: 100"]),
    Choice(STARROCKS_4, 15, &["memPool: pool_a", "memPool: default_mem_pool"]),
    Choice(STARROCKS_4, 12, &["warehouses: [default_warehouse]"]),
];

#[rustfmt::skip]
pub const ROUTING: &[Choice] = &[
    Choice(ALL, 25, &["priority: 5", "priority: -5"]),
    Choice(DORIS, 20, &["groupRefs: [{name: etl}]", "groupRefs: [{name: adhoc}, {name: etl}]"]),
    Choice(STARROCKS, 20, &[
        "classifiers: [{queryType: [select]}]",
        "classifiers: [{queryType: [insert]}]",
        "classifiers: [{sourceIp: 127.0.0.1/8}, {db: [sales]}]",
        "classifiers: [{sourceIp: 10.0.0.0/33}]",
        "classifiers: [{role: analyst, planMemCostRange: '[0, 1e30)'}]",
        "classifiers: [{planCpuCostRange: '[5, 5)'}]",
    ]),
];

/// StarRocks has these only for users, and not for roles.
#[rustfmt::skip]
pub const USER_PROPERTIES: &[Choice] = &[
    Choice(ALL, 40, &["blockRuleRefs: [{name: first}]", "blockRuleRefs: [{name: first}, {name: second}]"]),
    Choice(ALL, 25, &["queryTimeout: 2s", "queryTimeout: 5m", "queryTimeout: 73h"]),
    Choice(ALL, 20, &["maxUserConnections: 3", "maxUserConnections: 10000"]),
    Choice(DORIS, 15, &[
        "insertTimeout: 1h",
        "execMemLimit: 2Gi",
        "execMemLimit: 0Mi",
        "cpuResourceLimit: 2",
        "maxQueryInstances: 100",
        "parallelFragmentExecInstanceNum: 2",
    ]),
];

#[rustfmt::skip]
pub const POLICY: &[Choice] = &[
    Choice(SINCE_2_1, 100, &[
        "groupRef: {name: adhoc}, action: CancelQuery, \
         conditions: [{metric: QueryTime, operator: '>', value: 10m}]",
        "allQueries: true, action: CancelQuery, conditions: [\
         {metric: BeScanRows, operator: '>=', value: 1000000}, \
         {metric: BeScanBytes, operator: '>', value: 1Gi}]",
        "groupRef: {name: etl}, action: CancelQuery, priority: 100, \
         conditions: [{metric: QueryBeMemoryBytes, operator: '>', value: 4Gi}]",
        "allQueries: true, action: SetSessionVariable, sessionVariables: {workload_group: etl}, \
         conditions: [{metric: Username, operator: '=', value: ann}]",
        "allQueries: true, action: SetSessionVariable, sessionVariables: {insert_timeout: '77777'}, \
         conditions: [{metric: Username, operator: '=', value: bob}]",
        "groupRef: {name: adhoc}, action: RejectBigQueries, \
         overload: {engageAt: 0.5, hold: 1s, bigQueryPartitions: 2}",
    ]),
    Choice(STARROCKS, 100, &[
        "groupRef: {name: adhoc}, action: CancelQuery, \
         conditions: [{metric: BeScanRows, operator: '>', value: 1000000}]",
        "groupRef: {name: adhoc}, action: CancelQuery, \
         conditions: [{metric: BeScanRows, operator: '>', value: 0}]",
        "groupRef: {name: etl}, action: CancelQuery, \
         conditions: [{metric: CpuTime, operator: '>', value: 90s}]",
        "groupRef: {name: etl}, action: CancelQuery, \
         conditions: [{metric: QueryBeMemoryBytes, operator: '>', value: 4Gi}]",
        "groupRef: {name: adhoc}, action: RejectBigQueries, \
         overload: {engageAt: 0.5, hold: 1s, bigQueryRows: 5000}",
    ]),
];

/// What a rule blocks, and a statement that it is meant to block. `{held}` stands for the end of a
/// query that runs until it is killed.
pub struct Ban(pub &'static [Engine], pub &'static str, pub &'static str);

const ALPHA: &str = "SELECT 1 AS alpha, {held}";

#[rustfmt::skip]
pub const BANS: &[Ban] = &[
    Ban(ALL, "sql: alpha", ALPHA),
    Ban(ALL, r"sql: '(?i)\bAS\s+ALPHA\b'", ALPHA),
    Ban(ALL, r"sql: 'AS \Slpha'", ALPHA),
    Ban(ALL, r#"sql: "alpha\n""#, ALPHA),
    Ban(ALL, "sql: '(?i)^(?=.*alpha)(?!.*where)'", ALPHA),
    Ban(ALL, r#"sql: "'größe'""#, "SELECT 'größe', {held}"),
    Ban(ALL, "sql: '.*'", ALPHA),
    Ban(ALL, "sql: 'alpha('", ALPHA),
    Ban(ALL, r"sql: '(?i)^insert\s+into'", "INSERT INTO sales.small VALUES (2)"),
    Ban(ALL, r"sql: '(?i)^drop\s+database'", "DROP DATABASE IF EXISTS absent"),
    Ban(ALL, r"sql: '(?i)drop\s+table'", "DROP TABLE IF EXISTS sales.absent"),
    Ban(ALL, "sql: '(?i)^set wait_timeout'", "SET wait_timeout = 600"),
    Ban(DORIS, "sqlHash: c8e77ad7f6dd6ed5ab7c1a94be405ef8", WIDE_SCAN),
    Ban(ALL, "partitionNum: 2", WIDE_SCAN),
    Ban(STARROCKS, "partitionNum: 1", WIDE_SCAN),
    Ban(DORIS, "tabletNum: 2", WIDE_SCAN),
    Ban(
        STARROCKS_4,
        "sqlDigest: 5bb5133d3e1cbd2343cee774d4957610",
        "SELECT k FROM sales.t WHERE k = 7",
    ),
];

/// What an administrator has done before Sluice comes. A name that begins with `manual` belongs to
/// no resource. `; ` parts statements.
#[rustfmt::skip]
pub const BY_HAND: &[Choice] = &[
    Choice(DORIS, 50, &[
        "CREATE WORKLOAD GROUP manual_group PROPERTIES ({required}'max_concurrency'='7')",
        "CREATE WORKLOAD GROUP manual_group PROPERTIES ({required}'max_queue_size'='7'); \
         GRANT USAGE_PRIV ON WORKLOAD GROUP 'manual_group' TO 'ann'@'%'; \
         SET PROPERTY FOR 'ann' 'default_workload_group'='manual_group'",
        "CREATE WORKLOAD GROUP manual_group PROPERTIES ({required}'max_queue_size'='7'); \
         GRANT USAGE_PRIV ON WORKLOAD GROUP 'manual_group' TO ROLE 'analyst'; \
         SET PROPERTY FOR 'bob' 'default_workload_group'='manual_group'",
        "CREATE WORKLOAD GROUP manual_group PROPERTIES ({required}'max_queue_size'='7'); \
         SET PROPERTY FOR 'cy_1' 'default_workload_group'='manual_group'",
    ]),
    Choice(DORIS, 30, &[
        "CREATE SQL_BLOCK_RULE manual_rule PROPERTIES ('sql'='omega', 'global'='true')",
        "CREATE SQL_BLOCK_RULE manual_rule PROPERTIES ('partition_num'='30'); \
         SET PROPERTY FOR 'bob' 'sql_block_rules'='manual_rule'",
    ]),
    Choice(SINCE_2_1, 20, &[
        "CREATE WORKLOAD POLICY manual_policy CONDITIONS (query_time > 900000) \
         ACTIONS (cancel_query)",
    ]),
    Choice(DORIS, 30, &[
        "SET PROPERTY FOR 'ann' 'query_timeout'='700'",
        "SET PROPERTY FOR 'bob' 'max_user_connections'='20'",
        "GRANT USAGE_PRIV ON WORKLOAD GROUP '%' TO 'cy_1'@'%'",
    ]),
    Choice(STARROCKS, 50, &[
        "CREATE RESOURCE GROUP manual_group TO (user='ann') \
         WITH ('cpu_weight'='2', 'mem_limit'='10%', 'big_query_mem_limit'='1000000')",
        "CREATE RESOURCE GROUP manual_group TO (role='analyst', query_type in ('select')) \
         WITH ('exclusive_cpu_cores'='3', 'mem_limit'='10%')",
        "CREATE RESOURCE GROUP manual_group TO (db='sales') \
         WITH ('cpu_weight'='2', 'mem_limit'='12.5%')",
        "CREATE RESOURCE GROUP manual_group TO (source_ip='127.0.0.0/8') \
         WITH ('type'='short_query', 'cpu_weight'='2', 'mem_limit'='10%')",
        "CREATE RESOURCE GROUP manual_group TO (query_type in ('select', 'insert')) \
         WITH ('cpu_weight'='2', 'mem_limit'='10%')",
        "CREATE RESOURCE GROUP `_manual` TO (user='bob', query_type in ('select')) \
         WITH ('exclusive_cpu_cores'='3', 'mem_limit'='10%')",
    ]),
    Choice(STARROCKS, 15, &[
        "ALTER RESOURCE GROUP default_wg WITH ('mem_limit'='90%', 'concurrency_limit'='50')",
        "ALTER RESOURCE GROUP default_wg WITH ('big_query_scan_rows_limit'='7000')",
    ]),
    Choice(STARROCKS, 20, &["ADD SQLBLACKLIST 'omega'", "ADD SQLBLACKLIST 'alpha'"]),
    Choice(STARROCKS, 40, &[
        "ALTER USER 'ann' SET PROPERTIES ('session.query_timeout'='700')",
        "ALTER USER 'ann' SET PROPERTIES ('session.enable_query_queue'='false')",
        "ALTER USER 'ann' SET PROPERTIES ('session.query_mem_limit'='1000000000')",
        "ALTER USER 'bob' SET PROPERTIES ('session.scan_olap_partition_num_limit'='9')",
        "ALTER USER 'bob' SET PROPERTIES ('max_user_connections'='20')",
    ]),
];

/// The settings of the whole engine that an administrator has changed.
#[rustfmt::skip]
pub const GLOBALS: &[Choice] = &[
    Choice(ALL, 20, &["SET GLOBAL query_timeout = 600"]),
    Choice(SINCE_2_1, 25, &[
        "SET GLOBAL workload_group = 'normal'",
        "SET GLOBAL bypass_workload_group = true",
        "ADMIN SET FRONTEND CONFIG ('enable_query_queue'='false')",
        "ADMIN SET FRONTEND CONFIG ('enable_workload_group'='false')",
    ]),
    Choice(SINCE_2_1, 15, &["SET GLOBAL sql_select_limit = 1"]),
    Choice(DORIS_4, 10, &["SET GLOBAL query_slot_count = 3"]),
    Choice(FROM_2_1_TO_3_1, 10, &["SET GLOBAL internal_session = true"]),
    Choice(STARROCKS, 40, &[
        "SET GLOBAL enable_query_queue = false",
        "SET GLOBAL enable_query_queue_select = true",
        "SET GLOBAL enable_group_level_query_queue = true",
        "SET GLOBAL enable_query_queue_select = true; \
         SET GLOBAL enable_group_level_query_queue = true",
        "SET GLOBAL scan_olap_partition_num_limit = 50",
        "SET GLOBAL query_queue_max_queued_queries = 1",
        "ADMIN SET FRONTEND CONFIG ('enable_sql_blacklist'='true')",
    ]),
];

/// A statement that names the group `etl` once Sluice has made it, and one that undoes that. `{id}`
/// stands for the group's id.
pub struct Pin(pub &'static [Engine], pub &'static str, pub &'static str);

pub const PINS: &[Pin] = &[
    Pin(
        DORIS,
        "SET GLOBAL workload_group = 'etl'",
        "SET GLOBAL workload_group = ''",
    ),
    Pin(
        STARROCKS,
        "SET GLOBAL resource_group_id = {id}",
        "SET GLOBAL resource_group_id = 0",
    ),
    Pin(
        STARROCKS,
        "ALTER USER 'ann' SET PROPERTIES ('session.resource_group'='etl')",
        "ALTER USER 'ann' SET PROPERTIES ('session.resource_group'='')",
    ),
];
