//! The cluster-wide settings: the one queue that all groups share, and the blacklists' switches.

use crate::{
    engine::{
        connection::Table,
        property::{Properties, Property, or_default, property},
        sql,
    },
    model::{Problem, Settings, Unit::*, Value},
};

pub(super) const SHOW: &str = "SHOW GLOBAL VARIABLES LIKE '%query_queue%'";

/// Lists the [`FrontendFlags`], among others.
pub(super) const SHOW_FLAGS: &str = "ADMIN SHOW FRONTEND CONFIG LIKE 'enable_%'";

/// This and the next are frontend settings. The rest are global variables.
pub(super) const BLACKLIST: Property =
    property("enableSqlBlacklist", "enable_sql_blacklist", Flag, "false");
pub(super) const DIGESTS: Property =
    property("enableSqlDigest", "enable_sql_digest", Flag, "false");
pub(super) const SELECTS: &str = "enableQueryQueueSelect";
pub(super) const LOADS: &str = "enableQueryQueueLoad";
const STATISTICS: &str = "enableQueryQueueStatistic";
pub(super) const BY_GROUP: &str = "enableGroupLevelQueryQueue";
pub(super) const CAPACITY: &str = "queryQueueMaxQueuedQueries";
pub(super) const PENDING_TIMEOUT: &str = "queryQueuePendingTimeout";
pub(super) const SLOTS: &str = "queryQueueConcurrencyLimit";
/// The engine has it as a fraction of 1.
pub(super) const MEMORY: Property = property(
    "queryQueueMemUsedPctLimit",
    "query_queue_mem_used_pct_limit",
    Percent,
    "0",
);
pub(super) const CPU: &str = "queryQueueCpuUsedPermilleLimit";
pub(super) const QUEUES: [&str; 3] = [SELECTS, LOADS, STATISTICS];

pub(super) fn properties() -> Properties {
    Properties::new(
        variables()
            .iter()
            .copied()
            .chain([BLACKLIST, DIGESTS])
            .collect(),
    )
}

fn variables() -> Properties {
    Properties::new(vec![
        property(SELECTS, "enable_query_queue_select", Flag, "false"),
        property(LOADS, "enable_query_queue_load", Flag, "false"),
        property(STATISTICS, "enable_query_queue_statistic", Flag, "false"),
        property(BY_GROUP, "enable_group_level_query_queue", Flag, "false"),
        property(CAPACITY, "query_queue_max_queued_queries", Count, "1024"),
        property(
            PENDING_TIMEOUT,
            "query_queue_pending_timeout_second",
            Seconds,
            "300",
        ),
        property(SLOTS, "query_queue_concurrency_limit", Count, "0"),
        MEMORY,
        property(CPU, "query_queue_cpu_used_permille_limit", Count, "0"),
    ])
}

/// The switches that each frontend has for itself.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FrontendFlags {
    pub blacklist: bool,
    /// `None` if this release lacks the setting.
    pub digests: Option<bool>,
    pub queue_v2: bool,
}

impl FrontendFlags {
    pub fn read(table: &Table) -> Result<Self, Problem> {
        let pairs: Vec<[&str; 2]> = table.select(["Key", "Value"])?.collect();
        let flag = |key: &str| {
            let [_, value] = pairs.iter().find(|[known, _]| *known == key)?;
            Some(*value == "true")
        };
        Ok(Self {
            blacklist: flag(BLACKLIST.key) == Some(true),
            digests: flag(DIGESTS.key),
            queue_v2: flag("enable_query_queue_v2") == Some(true),
        })
    }
}

/// Whether any kind of query is queued.
pub(super) fn is_queue_on(settings: &Settings) -> bool {
    QUEUES.iter().any(|switch| settings.is(switch))
}

/// The queue's settings, from a list of global variables.
pub(super) fn read(table: &Table) -> Result<Settings, Problem> {
    let pairs: Vec<[&str; 2]> = table.select(["Variable_name", "Value"])?.collect();
    let value = |key: &str| {
        pairs
            .iter()
            .find(|[known, _]| *known == key)
            .map(|[_, value]| *value)
    };
    let percent = value(MEMORY.key)
        .and_then(|it| it.parse::<f64>().ok())
        .map(|fraction| (fraction * 100.0).to_string());
    Ok(variables().read(|key| {
        if key == MEMORY.key {
            percent.as_deref()
        } else {
            value(key)
        }
    }))
}

pub(super) fn render(field: &str, to: Option<&Settings>) -> Option<String> {
    let to = or_default(&properties(), field, to);
    let (key, value) = properties().write(&to).pop()?;
    Some(match to.get(field)? {
        _ if key == BLACKLIST.key || key == DIGESTS.key => format!(
            "ADMIN SET FRONTEND CONFIG ({})",
            sql::assignments([(key, value)])
        ),
        Value::Percent(parts) => format!(
            "SET GLOBAL {key} = {:?}",
            *parts as f64 / (100 * Value::PERCENT) as f64
        ),
        // A flag or a whole number.
        _ => format!("SET GLOBAL {key} = {value}"),
    })
}
