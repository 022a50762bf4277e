//! The most that a tenant's resources may add up to.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::{Problem, Settings, Unit, Value, spec::fields};
use crate::api::{self, Kind};

/// Every schedule adds to the work of checking the others, so there is always a limit.
const DEFAULT_SCHEDULES: u16 = 4;

/// The kinds that are counted, each with its field in a quota.
pub const COUNTED_KINDS: [(Kind, &str); 4] = [
    (Kind::WorkloadGroup, "groups"),
    (Kind::WorkloadPolicy, "policies"),
    (Kind::SqlBlockRule, "rules"),
    (Kind::WorkloadSchedule, "schedules"),
];

/// How a field of the groups counts.
#[derive(Clone, Copy, PartialEq)]
enum Nature {
    /// A group without it is unlimited.
    Ceiling,
    /// A group without it has none.
    Amount,
    /// A group without it has none, and what it has is taken from all other groups.
    Reservation,
    /// A ceiling that the engine also takes from a total that all groups share.
    ReservedCeiling,
}

const SUMS: [(&str, Unit, Nature); 19] = [
    ("maxConcurrency", Unit::Count, Nature::Ceiling),
    ("maxQueueSize", Unit::Count, Nature::Amount),
    ("maxCpuPercent", Unit::Percent, Nature::Ceiling),
    ("maxMemoryPercent", Unit::Percent, Nature::Ceiling),
    ("minCpuPercent", Unit::Percent, Nature::Reservation),
    ("minMemoryPercent", Unit::Percent, Nature::Reservation),
    ("cpuHardLimit", Unit::Percent, Nature::ReservedCeiling),
    ("memoryLimit", Unit::Percent, Nature::ReservedCeiling),
    ("exclusiveCpuCores", Unit::Count, Nature::Reservation),
    ("exclusiveCpuPercent", Unit::Percent, Nature::Reservation),
    ("cpuShare", Unit::Count, Nature::Ceiling),
    ("cpuWeight", Unit::Count, Nature::Ceiling),
    ("cpuWeightPercent", Unit::Percent, Nature::Ceiling),
    ("maxCpuCores", Unit::Count, Nature::Ceiling),
    ("scanThreadNum", Unit::Count, Nature::Ceiling),
    ("minRemoteScanThreadNum", Unit::Count, Nature::Amount),
    ("maxRemoteScanThreadNum", Unit::Count, Nature::Ceiling),
    ("readBytesPerSecond", Unit::Bytes, Nature::Ceiling),
    ("remoteReadBytesPerSecond", Unit::Bytes, Nature::Ceiling),
];

/// A group can have only one of these. Any one that the quota limits does for them all.
const ALTERNATIVES: [&str; 4] = [
    "cpuWeight",
    "cpuWeightPercent",
    "exclusiveCpuCores",
    "exclusiveCpuPercent",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    /// How many resources of a kind there may be. A kind that is not listed is unlimited.
    pub counts: BTreeMap<Kind, usize>,
    pub sums: Vec<Sum>,
}

/// A limit on the sum of one field over a tenant's groups.
#[derive(Clone, Debug, PartialEq)]
pub struct Sum {
    pub field: &'static str,
    pub limit: i64,
    /// Whether the EngineTenant sets it. Otherwise it is a reservation's default of 0.
    pub is_declared: bool,
    /// Whether each group has to set the field, since it would otherwise be unlimited.
    is_required: bool,
    unit: Unit,
}

impl Quota {
    pub(super) fn new(spec: &api::TenantQuota) -> Result<Self, Problem> {
        let declared = fields(spec);
        let mut quota = Self::default();
        quota
            .counts
            .insert(Kind::WorkloadSchedule, DEFAULT_SCHEDULES.into());
        for (kind, field) in COUNTED_KINDS {
            if let Some(count) = declared.get(field).and_then(Json::as_u64) {
                quota.counts.insert(kind, count as usize);
            }
        }
        for (field, unit, nature) in SUMS {
            let is_reserved = matches!(nature, Nature::Reservation | Nature::ReservedCeiling);
            let is_ceiling = matches!(nature, Nature::Ceiling | Nature::ReservedCeiling);
            let invalid = |error| Problem::invalid(&format!("quota.{field}"), error);
            let limit = match declared.get(field) {
                Some(json) => unit.parse(json).map_err(invalid)?.number(),
                None if is_reserved => None,
                None => continue,
            };
            quota.sums.push(Sum {
                field,
                limit: limit.unwrap_or(0),
                is_declared: limit.is_some(),
                is_required: limit.is_some() && is_ceiling,
                unit,
            });
        }
        Ok(quota)
    }

    /// A sum that this group would escape, because it leaves that field unlimited.
    pub fn escaped_by(&self, group: &Settings) -> Option<&Sum> {
        let is_alternative = |sum: &Sum| ALTERNATIVES.contains(&sum.field);
        let number = |sum: &Sum| group.number(sum.field).unwrap_or(-1);
        let is_limited = |sum: &Sum| {
            if is_alternative(sum) {
                return (self.sums.iter()).any(|it| is_alternative(it) && number(it) > 0);
            }
            number(sum) >= 0
        };
        let mut sums = self.sums.iter();
        sums.find(|sum| sum.is_required && !is_limited(sum))
    }

    /// The limits, as a status shows them.
    pub fn to_status(&self) -> api::Amounts {
        let mut amounts = api::Amounts::new();
        for (kind, field) in COUNTED_KINDS {
            if let Some(count) = self.counts.get(&kind) {
                amounts.insert(field.into(), api::Amount((*count).into()));
            }
        }
        for sum in self.sums.iter().filter(|sum| sum.is_declared) {
            amounts.insert(sum.field.into(), sum.amount(sum.limit));
        }
        amounts
    }
}

impl Sum {
    /// A number of this field's unit, as a spec would write it.
    pub fn amount(&self, number: i64) -> api::Amount {
        api::Amount(self.unit.to_json(&self.value(number)))
    }

    pub fn value(&self, number: i64) -> Value {
        match self.unit {
            Unit::Percent => Value::Percent(number),
            _ => Value::Count(number),
        }
    }
}
