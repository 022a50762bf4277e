//! The conditions by which a classifier picks queries. A classifier has no name and is known only
//! by its conditions, so they are kept in one normal form.

use std::{collections::BTreeSet, fmt, net::Ipv4Addr, str::FromStr};

use super::Word;
use crate::api::QueryType;

/// Every condition that is set must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Criteria {
    pub user: Option<Word>,
    pub role: Option<Word>,
    pub query_types: BTreeSet<QueryType>,
    pub source: Option<Subnet>,
    pub databases: BTreeSet<Word>,
    pub cpu_cost: Option<CostRange>,
    pub memory_cost: Option<CostRange>,
}

impl Criteria {
    /// Sets the condition that the API calls `field`. A list has commas between its items.
    pub fn set(&mut self, field: &str, text: &str) -> Result<(), String> {
        match field {
            "user" => self.user = Some(text.parse()?),
            "role" => self.role = Some(text.parse()?),
            "queryType" => self.query_types = query_types(text)?,
            "sourceIp" => self.source = Some(text.parse()?),
            "db" => self.databases = text.split(',').map(str::parse).collect::<Result<_, _>>()?,
            "planCpuCostRange" => self.cpu_cost = Some(text.parse()?),
            "planMemCostRange" => self.memory_cost = Some(text.parse()?),
            _ => {
                return Err(format!(
                    "{field:?} is not a condition that a classifier can have"
                ));
            }
        }
        Ok(())
    }

    /// The conditions as [`Self::set`] takes them.
    pub fn conditions(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
            items
                .into_iter()
                .map(|item| item.to_string())
                .collect::<Vec<_>>()
                .join(",")
        }
        let all = [
            ("user", joined(&self.user)),
            ("role", joined(&self.role)),
            ("queryType", joined(&self.query_types)),
            ("sourceIp", joined(self.source)),
            ("db", joined(&self.databases)),
            ("planCpuCostRange", joined(self.cpu_cost)),
            ("planMemCostRange", joined(self.memory_cost)),
        ];
        all.into_iter().filter(|(_, text)| !text.is_empty())
    }
}

fn query_types(list: &str) -> Result<BTreeSet<QueryType>, String> {
    let mut types = BTreeSet::new();
    for word in list.split(',') {
        let Ok(query_type) = word.trim().parse() else {
            return Err(format!("{word:?} is not select or insert"));
        };
        types.insert(query_type);
    }
    Ok(types)
}

/// Claims store this form, so it must never change.
impl fmt::Display for Criteria {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let conditions: Vec<String> = self
            .conditions()
            .map(|(field, text)| format!("{field}={text}"))
            .collect();
        f.write_str(&conditions.join("; "))
    }
}

impl FromStr for Criteria {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut criteria = Self::default();
        for condition in text.split("; ") {
            let (field, text) = condition
                .split_once('=')
                .ok_or_else(|| format!("{condition:?} is not of the form field=value"))?;
            criteria.set(field, text)?;
        }
        Ok(criteria)
    }
}

/// An IPv4 range. The address keeps its host bits, as it does in the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subnet {
    address: Ipv4Addr,
    pub prefix: u8,
}

impl Subnet {
    /// Whether every address of `other` is in this range.
    pub fn covers(self, other: Self) -> bool {
        let equal_bits = (self.address.to_bits() ^ other.address.to_bits()).leading_zeros();
        self.prefix <= other.prefix && equal_bits >= self.prefix.into()
    }
}

impl From<Ipv4Addr> for Subnet {
    fn from(address: Ipv4Addr) -> Self {
        Self {
            address,
            prefix: 32,
        }
    }
}

impl FromStr for Subnet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some((address, prefix)) = text.split_once('/')
            && let Ok(address) = address.parse()
            && let Ok(prefix @ 0..=32) = prefix.parse::<u8>()
        {
            return Ok(Self { address, prefix });
        }
        Err(format!("{text:?} is not an IPv4 range such as 10.0.0.0/24"))
    }
}

impl fmt::Display for Subnet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.address, self.prefix)
    }
}

/// A range of finite costs that excludes its upper bound. The bounds are held as bits, because
/// floats cannot be sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CostRange([u64; 2]);

impl CostRange {
    /// Holds for every query. One that has no estimate, such as a load, has the cost -1.
    pub const ANY: Self = Self([(-1.0_f64).to_bits(), 1e308_f64.to_bits()]);

    pub fn bounds(self) -> std::ops::Range<f64> {
        f64::from_bits(self.0[0])..f64::from_bits(self.0[1])
    }
}

impl FromStr for CostRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(rest) = text.strip_prefix('[')
            && let Some(bounds) = rest.strip_suffix(')')
            && let Some((low, high)) = bounds.split_once(',')
            && let (Some(low), Some(high)) = (finite_cost(low), finite_cost(high))
            && low < high
        {
            return Ok(Self([low.to_bits(), high.to_bits()]));
        }
        Err(format!(
            "{text:?} is not a range from a lower cost to a higher one, such as [0, 1e9)"
        ))
    }
}

fn finite_cost(text: &str) -> Option<f64> {
    let cost: f64 = text.trim().parse().ok()?;
    if cost.is_finite() { Some(cost) } else { None }
}

impl fmt::Display for CostRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let bounds = self.bounds();
        write!(f, "[{:?}, {:?})", bounds.start, bounds.end)
    }
}
