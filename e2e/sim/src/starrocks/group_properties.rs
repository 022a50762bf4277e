//! The properties of a resource group: what each accepts, and how it reads back.

use std::collections::BTreeMap;

use super::{analysis_error, is_4_1, nodes};
use crate::cluster::Cluster;
use crate::java;
use crate::reply::Result;

pub const WEIGHT: &str = "cpu_weight";
pub const WEIGHT_PERCENT: &str = "cpu_weight_percent";
pub const EXCLUSIVE: &str = "exclusive_cpu_cores";
pub const EXCLUSIVE_PERCENT: &str = "exclusive_cpu_percent";
const MAX_CORES: &str = "max_cpu_cores";
const DEFAULT_POOL: &str = "default_mem_pool";
/// A shared-nothing cluster has no other.
const WAREHOUSE: &str = "default_warehouse";
pub const SHORT_QUERY: &str = "SHORT_QUERY";
pub const MV: &str = "MV";
const MAX_CPU_SECONDS: i64 = 9_223_372_036;

#[derive(Clone, Default)]
pub struct Properties {
    pub integers: BTreeMap<String, i64>,
    /// A fraction of a backend's memory.
    pub memory: Option<f64>,
    pub spill: Option<f64>,
    /// The group's `type`, in upper case.
    pub kind: Option<String>,
    pub pool: Option<String>,
    /// Whether `warehouses` names the only warehouse. It is `None` if that was never set.
    pub bound: Option<bool>,
}

impl Properties {
    /// Checks each value by itself. The allowed numbers of cores depend on the current backends.
    pub fn check(cluster: &Cluster, pairs: Vec<(String, String)>) -> Result<Self> {
        let mut properties = Self::default();
        for (typed, value) in pairs {
            let not_numeric = || {
                let fault = format!(
                    "The value type of the property `{typed}` must be a valid numeric type"
                );
                analysis_error(1064, format_args!("{fault}, but it is set to `{value}`"))
            };
            let (digits, divisor) = value
                .strip_suffix('%')
                .map_or((value.as_str(), 1.0), |digits| (digits, 100.0));
            let fraction = digits
                .trim()
                .parse()
                .map(|number: f64| number / divisor)
                .map_err(|_| not_numeric());
            let key = typed.to_lowercase().replace("cpu_core_limit", WEIGHT);
            match key.as_str() {
                "mem_limit" => match fraction? {
                    memory if memory > 0.0 && memory <= 1.0 => properties.memory = Some(memory),
                    _ => invalid!("{key} should range from 0.00(exclude) to 1.00(include)"),
                },
                "spill_mem_limit_threshold" => match fraction? {
                    spill if spill > 0.0 && spill < 1.0 => properties.spill = Some(spill),
                    _ => invalid!("{key} should range from 0.00(exclude) to 1.00(exclude)"),
                },
                "type" => match value.to_uppercase().as_str() {
                    kind @ ("NORMAL" | SHORT_QUERY | MV) => properties.kind = Some(kind.into()),
                    _ => invalid!("Only support 'normal', 'mv' and 'short_query' type"),
                },
                "mem_pool" if is_4_1(cluster) => properties.pool = Some(value),
                "warehouses" if is_4_1(cluster) => properties.bound = Some(binds(&value)?),
                WEIGHT_PERCENT | EXCLUSIVE_PERCENT if !is_4_1(cluster) => {
                    invalid!("Unknown property: {typed}")
                }
                WEIGHT | WEIGHT_PERCENT | EXCLUSIVE | EXCLUSIVE_PERCENT | MAX_CORES
                | "concurrency_limit" => {
                    properties.set(
                        cluster,
                        key,
                        value.parse::<i32>().map_err(|_| not_numeric())?.into(),
                    )?;
                }
                "big_query_mem_limit"
                | "big_query_scan_rows_limit"
                | "big_query_cpu_second_limit" => {
                    properties.set(cluster, key, value.parse().map_err(|_| not_numeric())?)?;
                }
                _ => invalid!("Unknown property: {typed}"),
            }
        }
        if properties.bound.is_some() {
            properties.check_unbound(&[WEIGHT, EXCLUSIVE, MAX_CORES])?;
        }
        Ok(properties)
    }

    fn set(&mut self, cluster: &Cluster, key: String, value: i64) -> Result<()> {
        let (mean, least) = nodes::mean_and_least_cores(cluster);
        match key.as_str() {
            WEIGHT | MAX_CORES if value > mean => {
                invalid!("{key} should range from 0 to {mean}")
            }
            WEIGHT_PERCENT if !(0..=100).contains(&value) => {
                invalid!("{key} should range from [0, 100]")
            }
            EXCLUSIVE_PERCENT if !(0..100).contains(&value) => {
                invalid!("{key} should range from [0, 100)")
            }
            EXCLUSIVE if value >= least => invalid!("{}", too_many_cores(EXCLUSIVE, least)),
            "concurrency_limit" if value < 0 => invalid!("{key} should be greater than 0"),
            "big_query_cpu_second_limit" if !(0..=MAX_CPU_SECONDS).contains(&value) => {
                invalid!("The range of `{key}` should be (0, {MAX_CPU_SECONDS}]")
            }
            _ if key.starts_with("big_query") && value < 0 => {
                invalid!("{key} should greater than 0 or equal to 0")
            }
            _ => self.integers.insert(key, value),
        };
        Ok(())
    }

    fn check_unbound(&self, keys: &[&str]) -> Result<()> {
        match keys.iter().find(|key| self.positive(key) > 0) {
            Some(key) => invalid!("'{key}' cannot be set when 'warehouses' is specified"),
            None => Ok(()),
        }
    }

    fn check_cpu_of_4_1(&self, cluster: &Cluster) -> Result<()> {
        let keys = [WEIGHT, WEIGHT_PERCENT, EXCLUSIVE, EXCLUSIVE_PERCENT];
        let positive: Vec<_> = keys
            .into_iter()
            .filter(|it| self.positive(it) > 0)
            .collect();
        let [key] = positive[..] else {
            invalid!(
                "Exactly one of '{}' must be a positive value",
                keys.join("', '")
            )
        };
        if self.is(SHORT_QUERY) && key != WEIGHT {
            invalid!("short query resource group should not set '{key}'");
        }
        if self.is_bound() {
            self.check_unbound(&[EXCLUSIVE, MAX_CORES])?;
        }
        let (_, least) = nodes::mean_and_least_cores(cluster);
        if key == EXCLUSIVE_PERCENT && self.reserved(least) == 0 {
            invalid!(
                "{EXCLUSIVE} is too small, it must be at least {}% to reserve one core on the \
                 smallest BE (with {least} cores)",
                (100 + least) / least
            );
        }
        Ok(())
    }

    /// Checks the CPU settings of a whole group.
    pub fn check_cpu(&self, cluster: &Cluster) -> Result<()> {
        if is_4_1(cluster) {
            return self.check_cpu_of_4_1(cluster);
        }
        match (self.positive(WEIGHT), self.positive(EXCLUSIVE)) {
            (0, 0) => invalid!("property '{WEIGHT}' or '{EXCLUSIVE}' must be positive"),
            (1.., 1..) => {
                invalid!(
                    "property '{WEIGHT}' and '{EXCLUSIVE}' cannot be present and positive at the same time"
                )
            }
            (_, 1..) if self.is(SHORT_QUERY) => {
                invalid!(
                    "'short_query' ResourceGroup cannot set '{EXCLUSIVE}', since it use '{WEIGHT}' as '{EXCLUSIVE}'"
                )
            }
            _ => Ok(()),
        }
    }

    pub fn merged(&self, changes: Self) -> Self {
        let integers = self
            .integers
            .clone()
            .into_iter()
            .chain(changes.integers)
            .collect();
        Self {
            integers,
            memory: changes.memory.or(self.memory),
            spill: changes.spill.or(self.spill),
            bound: changes.bound.or(self.bound),
            ..self.clone()
        }
    }

    /// An integer property, or 0 if it is unset or negative.
    pub fn positive(&self, key: &str) -> i64 {
        self.integers.get(key).map_or(0, |&value| value.max(0))
    }

    pub fn is(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    /// The cores that the group keeps for itself.
    pub fn exclusive(&self) -> i64 {
        self.positive(if self.is(SHORT_QUERY) {
            WEIGHT
        } else {
            EXCLUSIVE
        })
    }

    /// The cores that the group keeps for itself on a backend that has `cores`.
    pub fn reserved(&self, cores: i64) -> i64 {
        self.exclusive() + cores * self.positive(EXCLUSIVE_PERCENT) / 100
    }

    pub fn is_bound(&self) -> bool {
        self.bound == Some(true)
    }

    /// The memory pool, unless it is the default one.
    pub fn named_pool(&self) -> Option<&str> {
        self.pool.as_deref().filter(|pool| *pool != DEFAULT_POOL)
    }

    /// Checks that an ALTER leaves the memory pool as it is.
    pub fn check_pool_change(&self, changes: &Self) -> Result<()> {
        let is_other_set = !changes.integers.is_empty()
            || changes.memory.or(changes.spill).is_some()
            || changes.bound.is_some();
        if !is_other_set {
            invalid!("At least one of ('{WEIGHT}', 'mem_limit', ...) should be specified");
        }
        let pool = self.shown("mem_pool");
        if changes.pool.as_ref().is_some_and(|new| *new != pool) {
            refuse!("Property `mem_pool` cannot be altered [{pool}].");
        }
        if self.named_pool().is_some() && changes.memory.is_some() && changes.memory != self.memory
        {
            refuse!(
                "Property `mem_limit` cannot be altered for resource groups with mem_pool [{pool}]."
            );
        }
        Ok(())
    }

    pub fn shown(&self, key: &str) -> String {
        match key {
            EXCLUSIVE => self.exclusive().to_string(),
            "mem_pool" => self.named_pool().unwrap_or(DEFAULT_POOL).into(),
            "warehouses" if self.is_bound() => WAREHOUSE.into(),
            "warehouses" => String::new(),
            WEIGHT_PERCENT | EXCLUSIVE_PERCENT | MAX_CORES | "concurrency_limit" => {
                self.integers.get(key).map_or("null".into(), i64::to_string)
            }
            "mem_limit" => java::double(self.memory.unwrap_or_default() * 100.0) + "%",
            "spill_mem_limit_threshold" => {
                let percent = format!("{:.2}", self.spill.unwrap_or(1.0) * 100.0);
                format!("{}%", percent.trim_end_matches('0').trim_end_matches('.'))
            }
            "type" => self.kind.as_deref().unwrap_or("NORMAL").into(),
            _ => self.positive(key).to_string(),
        }
    }
}

/// Whether a list of warehouses names the only one.
fn binds(list: &str) -> Result<bool> {
    let names = list.split(',').map(str::trim).filter(|it| !it.is_empty());
    match names.collect::<Vec<_>>()[..] {
        [] => Ok(false),
        [WAREHOUSE] => Ok(true),
        [WAREHOUSE, WAREHOUSE, ..] => invalid!("Duplicate warehouse in warehouses: {WAREHOUSE}"),
        [WAREHOUSE, other, ..] | [other, ..] => invalid!("Unknown warehouse: {other}"),
    }
}

pub fn too_many_cores(subject: &str, least: i64) -> String {
    format!(
        "{subject} cannot exceed the minimum number of CPU cores available on the backends minus one [{}]",
        least - 1
    )
}
