//! Queries that a test makes up, as the engines' audit logs and audit tables would record them.

use jiff::{SignedDuration, Timestamp};

use crate::options::Engine;
use crate::reply::Rows;

/// Doris writes a record once the backends have had this long to report on the query.
const DORIS_DELAY: i64 = 5000;

const DORIS_COLUMNS: &str = "query_id,time,client_ip,user,frontend_ip,state,error_message,query_time,\
    cpu_time_ms,peak_memory_bytes,scan_bytes,scan_rows,stmt_id,is_query,workload_group,stmt";
const DORIS_4_COLUMNS: &str = ",schedule_times_ms,is_internal";
const STARROCKS_COLUMNS: &str = "queryId,timestamp,clientIp,user,resourceGroup,state,errorCode,\
    queryTime,scanBytes,scanRows,cpuCostNs,memCostBytes,stmtId,isQuery,feIp,stmt";

#[derive(Clone, Debug)]
pub struct PastQuery {
    pub id: u64,
    /// In milliseconds since 1970.
    pub start: i64,
    pub user: String,
    pub group: String,
    /// The last part of the frontend's address.
    pub frontend: u8,
    pub wait_millis: u32,
    pub run_millis: u32,
    /// Doris's message or StarRocks's code. It is empty if the query succeeded.
    pub error: String,
    pub cpu_millis: u64,
    pub memory_bytes: u64,
    pub scan_bytes: u64,
    pub scan_rows: u64,
    pub statement: String,
}

impl Default for PastQuery {
    fn default() -> Self {
        Self {
            id: 0,
            start: 0,
            user: "root".into(),
            group: "normal".into(),
            frontend: 1,
            wait_millis: 0,
            run_millis: 1000,
            error: String::new(),
            cpu_millis: 0,
            memory_bytes: 0,
            scan_bytes: 0,
            scan_rows: 0,
            statement: "SELECT * FROM shop.orders".into(),
        }
    }
}

fn time(millis: i64) -> String {
    let time = Timestamp::from_millisecond(millis).expect("a time in range");
    time.strftime("%F %T%.3f").to_string()
}

impl PastQuery {
    fn millis(&self) -> i64 {
        i64::from(self.wait_millis) + i64::from(self.run_millis)
    }

    fn state(&self) -> &'static str {
        if self.error.is_empty() { "EOF" } else { "ERR" }
    }

    fn is_query(&self) -> bool {
        !self.statement.starts_with("INSERT") && !self.statement.starts_with("SET")
    }

    fn doris_message(&self) -> String {
        if self.error.is_empty() {
            return String::new();
        }
        format!("errCode = 2, detailMessage = {}", self.error)
    }

    /// Its record in `fe.audit.log`, with the line break, as a frontend in UTC writes it.
    pub fn log_record(&self, engine: Engine) -> String {
        let Self {
            id,
            start,
            user,
            group,
            frontend,
            wait_millis,
            error,
            ..
        } = self;
        let Self {
            cpu_millis,
            memory_bytes,
            scan_bytes,
            scan_rows,
            statement,
            ..
        } = self;
        let (millis, state, is_query) = (self.millis(), self.state(), self.is_query());
        let query_id = format!("{:016x}-{id:016x}", id.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        if engine.is_starrocks() {
            let key_of_4 = if engine == Engine::StarRocks4_1 {
                "|CNGroup="
            } else {
                ""
            };
            return format!(
                "{}Z [query] |Timestamp={start}|Client=10.1.0.7:41000|User={user}\
                 |AuthorizedUser='{user}'@'%'|ResourceGroup={group}|Catalog=default_catalog|Db=shop\
                 |State={state}|ErrorCode={error}|Time={millis}|ScanBytes={scan_bytes}\
                 |ScanRows={scan_rows}|ReturnRows=1|CpuCostNs={}|MemCostBytes={memory_bytes}\
                 |StmtId={id}|QueryId={query_id}|IsQuery={is_query}|feIp=10.0.0.{frontend}\
                 |Stmt={statement}|Digest=|PlanCpuCost={scan_rows}.0|PlanMemCost=0.0\
                 |PendingTimeMs={wait_millis}|Warehouse=default_warehouse{key_of_4}\
                 |IsForwardToLeader=false|QueryFEAllocatedMemory=0\n",
                time(start + millis),
                cpu_millis * 1_000_000
            );
        }
        let written = time(start + millis + DORIS_DELAY).replace('.', ",");
        let statement = statement.replace('\n', r"\n");
        let message = self.doris_message();
        let code = if error.is_empty() { 0 } else { 1105 };
        if engine != Engine::Doris4 {
            return format!(
                "{written} [query] |Client=10.1.0.7:41000|User={user}|Ctl=internal|Db=shop\
                 |State={state}|ErrorCode={code}|ErrorMessage={message}|Time(ms)={millis}\
                 |ScanBytes={scan_bytes}|ScanRows={scan_rows}|ReturnRows=1|StmtId={id}\
                 |QueryId={query_id}|IsQuery={is_query}|isNereids=true|feIp=10.0.0.{frontend}\
                 |Stmt={statement}|CpuTimeMS={cpu_millis}|ShuffleSendBytes=-1|ShuffleSendRows=-1\
                 |SqlHash=|peakMemoryBytes={memory_bytes}|SqlDigest=|TraceId=\
                 |WorkloadGroup={group}|FuzzyVariables=\n"
            );
        }
        format!(
            "{written} [query] |QueryId={query_id}|Timestamp={}|Client=10.1.0.7:41000|User={user}\
             |FeIp=10.0.0.{frontend}|Ctl=internal|Db=shop|State={state}|ErrorCode={code}\
             |ErrorMessage={message}|Time(ms)={millis}|CpuTimeMS={cpu_millis}\
             |PeakMemoryBytes={memory_bytes}|ScanBytes={scan_bytes}|ScanRows={scan_rows}\
             |ReturnRows=1|ShuffleSendRows=-1|ShuffleSendBytes=-1|SpillWriteBytesToLocalStorage=0\
             |SpillReadBytesFromLocalStorage=0|ScanBytesFromLocalStorage={scan_bytes}\
             |ScanBytesFromRemoteStorage=0|ParseTimeMs=0|PlanTimesMs={PLAN_TIMES}\
             |GetMetaTimesMs={META_TIMES}|ScheduleTimesMs={{\"schedule_time_ms\":{wait_millis},\
             \"fragment_assign_time_ms\":0,\"fragment_serialize_time_ms\":{wait_millis},\
             \"fragment_rpc_phase_1_time_ms\":0,\"fragment_rpc_phase_2_time_ms\":-1,\
             \"fragment_compressed_size_byte\":810.0,\"fragment_rpc_count\":1}}|HitSqlCache=false\
             |isHandledInFe=false|queriedTablesAndViews=[\"internal.shop.orders\"]|chosenMViews=[]\
             |ChangedVariables={{}}|FuzzyVariables=|SqlMode=ONLY_FULL_GROUP_BY|CommandType=Query\
             |StmtType=SELECT|StmtId={id}|SqlHash=|SqlDigest=|IsQuery={is_query}|IsNereids=true\
             |IsInternal=false|WorkloadGroup={group}|ComputeGroupName=UNKNOWN|Stmt={statement}\n",
            time(*start)
        )
    }

    fn cell(&self, column: &str, offset: SignedDuration) -> String {
        let start = self.start + offset.as_secs() * 1000;
        match column {
            "query_id" | "queryId" | "stmt_id" | "stmtId" => self.id.to_string(),
            "time" => time(start),
            "timestamp" => time(start)[..19].into(),
            "client_ip" | "clientIp" => "10.1.0.7:41000".into(),
            "user" => self.user.clone(),
            "frontend_ip" | "feIp" => format!("10.0.0.{}", self.frontend),
            "state" => self.state().into(),
            "error_message" => self.doris_message(),
            "errorCode" => self.error.clone(),
            "query_time" | "queryTime" => self.millis().to_string(),
            "cpu_time_ms" => self.cpu_millis.to_string(),
            "cpuCostNs" => (self.cpu_millis * 1_000_000).to_string(),
            "peak_memory_bytes" | "memCostBytes" => self.memory_bytes.to_string(),
            "scan_bytes" | "scanBytes" => self.scan_bytes.to_string(),
            "scan_rows" | "scanRows" => self.scan_rows.to_string(),
            "is_query" | "isQuery" => u8::from(self.is_query()).to_string(),
            "workload_group" | "resourceGroup" => self.group.clone(),
            "schedule_times_ms" => format!("{{\"schedule_time_ms\":{}}}", self.wait_millis),
            "is_internal" => "0".into(),
            "stmt" => self.statement.clone(),
            _ => unreachable!("{column} is not a column of an audit table"),
        }
    }
}

const PLAN_TIMES: &str = "{\"plan\":0,\"garbage_collect\":0,\"lock_tables\":0,\"analyze\":0,\
    \"rewrite\":0,\"fold_const_by_be\":0,\"collect_partitions\":0,\"optimize\":0,\"translate\":0,\
    \"init_scan_node\":-1,\"finalize_scan_node\":-1,\"create_scan_range\":-1,\"distribute\":0}";
const META_TIMES: &str = "{\"get_partition_version_time_ms\":0,\
    \"get_partition_version_count_has_data\":0,\"get_partition_version_count\":0,\
    \"get_table_version_time_ms\":0,\"get_table_version_count\":0}";

/// Their rows in an engine's audit table, with the columns that Sluice reads. `offset` is that of
/// the engine's time zone.
pub fn table(queries: &[PastQuery], engine: Engine, offset: SignedDuration) -> Rows {
    let columns = match engine {
        Engine::StarRocks3_5 | Engine::StarRocks4_1 => STARROCKS_COLUMNS.into(),
        Engine::Doris4 => [DORIS_COLUMNS, DORIS_4_COLUMNS].concat(),
        _ => DORIS_COLUMNS.into(),
    };
    Rows::by_column(&columns, queries, |query, column| {
        query.cell(column, offset)
    })
}
