//! The totals that an engine caps, and what each object takes from them.

use std::{fmt, sync::Arc};

/// A share of a budget.
#[derive(Clone, Debug, PartialEq)]
pub struct Charge {
    pub budget: BudgetId,
    /// The setting that is summed, or `None` where objects are counted.
    pub field: Option<&'static str>,
    pub limit: i64,
}

/// A total that the engine caps. The planner only compares these, and shows them in messages.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BudgetId {
    Groups(Among),
    Policies,
    /// The sum of one setting of the groups.
    Sum(&'static str, Among),
    /// The same over the groups of the tenant with this name.
    Quota(Arc<str>, &'static str),
}

/// The groups that count towards a total.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Among {
    All,
    /// All of them, and a `normal` that the engine has yet to create.
    AllAndNormal,
    ComputeGroup(String),
    Tag(String),
    Untagged,
}

impl fmt::Display for BudgetId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Groups(among) => write!(
                f,
                "the number of groups{among} (see workload_group_max_num)"
            ),
            Self::Policies => f.write_str("the number of policies (see workload_max_policy_num)"),
            Self::Sum(field, among) => write!(f, "the sum of {field}{among}"),
            Self::Quota(tenant, field) => write!(f, "the sum of {field} of tenant {tenant}"),
        }
    }
}

/// The words that follow the name of a total.
impl fmt::Display for Among {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::All => Ok(()),
            Self::AllAndNormal => f.write_str(", with room kept for group normal,"),
            Self::ComputeGroup(name) => write!(f, " in compute group {name}"),
            Self::Tag(name) => write!(f, " in tag {name}"),
            Self::Untagged => f.write_str(" among groups with no tag"),
        }
    }
}
