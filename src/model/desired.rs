//! What a spec asks for, with its names validated. An engine's dialect turns this into items.

use std::{fmt, sync::Arc};

use super::{
    AllUsers, Criteria, Fields, Grantee, Id, Name, Overload, Rule, Schedule, Tenant, Unit, User,
    Value, Word,
};
use crate::api::{Metric, Operator};

#[derive(Clone, Debug, PartialEq)]
pub enum Desired {
    /// The cluster-wide settings that an EngineCluster sets.
    Cluster(Fields),
    Tenant(Box<Tenant>),
    Group(Group),
    Rule(Rule),
    Routing(Routing),
    Policy(Policy),
    Schedule(Schedule),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: Name,
    /// Sorted. Empty means the default compute group.
    pub compute_groups: Vec<Name>,
    pub fields: Fields,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Routing {
    /// Without this or `all_users`, it routes everyone's queries by `classifiers` alone.
    pub account: Option<Grantee>,
    pub all_users: Option<AllUsers>,
    /// It is a role's routing, and the cluster also has one for all users, which it must beat.
    pub is_above_all_users: bool,
    /// Each classifier has the account among its conditions. They also appear in `fields`, so that
    /// an engine without classifiers refuses them like any other unsupported field.
    pub classifiers: Vec<Criteria>,
    pub default_group: Option<Id>,
    pub groups: Vec<Id>,
    pub rules: Vec<Id>,
    pub fields: Fields,
    /// Whether to take the account as it is found. A default group that the account can already use
    /// then needs no further grant.
    pub adopt: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub name: Name,
    /// `None` means every query.
    pub group: Option<Id>,
    /// Sorted.
    pub clauses: Arc<[Clause]>,
    /// An overload policy has this instead of clauses.
    pub overload: Option<Box<Overload>>,
    pub fields: Fields,
}

impl Policy {
    /// The user that a condition names.
    pub fn user(&self) -> Option<&User> {
        self.clauses.iter().find_map(|clause| match clause {
            Clause::User(user) => Some(user),
            _ => None,
        })
    }

    pub fn is_enabled(&self) -> bool {
        self.fields
            .get("enabled")
            .is_none_or(|enabled| enabled == true)
    }
}

/// A condition or an action of a policy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clause {
    Threshold(Metric, Operator, Value),
    User(User),
    Cancel,
    Set(Word, Word),
}

impl Routing {
    /// A routing that adopts the account and asks for nothing yet.
    pub fn adopting(account: Option<Grantee>) -> Self {
        Self {
            account,
            all_users: None,
            is_above_all_users: false,
            classifiers: Vec::new(),
            default_group: None,
            groups: Vec::new(),
            rules: Vec::new(),
            fields: Fields::new(),
            adopt: true,
        }
    }

    /// The user, if this is a user's own routing.
    pub fn user(&self) -> Option<&User> {
        match &self.account {
            Some(Grantee::Login(login)) => Some(&login.user),
            _ => None,
        }
    }
}

impl Metric {
    pub fn unit(self) -> Unit {
        match self {
            Self::QueryTime => Unit::Millis,
            Self::CpuTime => Unit::Seconds,
            Self::BeScanRows => Unit::Count,
            Self::BeScanBytes | Self::BeScanBytesFromRemoteStorage | Self::QueryBeMemoryBytes => {
                Unit::Bytes
            }
            Self::Username => Unit::Text,
        }
    }
}

impl fmt::Display for Clause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Threshold(metric, operator, value) => {
                write!(f, "{metric:?} {} {value}", operator.symbol())
            }
            Self::User(user) => write!(f, "Username = {user}"),
            Self::Cancel => f.write_str("CancelQuery"),
            Self::Set(name, value) => write!(f, "SetSessionVariable {name}={value}"),
        }
    }
}

impl Desired {
    /// The resources that this one depends on.
    pub fn references(&self) -> Vec<&Id> {
        let mut references = Vec::new();
        match self {
            Self::Cluster(_) | Self::Tenant(_) | Self::Group(_) | Self::Rule(_) => {}
            Self::Routing(routing) => {
                references.extend(&routing.default_group);
                references.extend(&routing.groups);
                references.extend(&routing.rules);
            }
            Self::Policy(policy) => {
                references.extend(&policy.group);
                if let Some(overload) = &policy.overload {
                    references.extend(&overload.watch);
                }
            }
            Self::Schedule(schedule) => {
                references.extend(schedule.targets.iter().map(|target| &target.id));
            }
        }
        references
    }

    /// The name of the object in the engine. The other kinds have none.
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Group(Group { name, .. })
            | Self::Rule(Rule { name, .. })
            | Self::Policy(Policy { name, .. }) => Some(name),
            Self::Cluster(_) | Self::Tenant(_) | Self::Routing(_) | Self::Schedule(_) => None,
        }
    }

    pub fn name_mut(&mut self) -> Option<&mut Name> {
        match self {
            Self::Group(Group { name, .. })
            | Self::Rule(Rule { name, .. })
            | Self::Policy(Policy { name, .. }) => Some(name),
            _ => None,
        }
    }

    pub fn overload(&self) -> Option<&Overload> {
        if let Self::Policy(policy) = self {
            policy.overload.as_deref()
        } else {
            None
        }
    }

    /// The user that this routes, if it is the routing of a user.
    pub fn user(&self) -> Option<&User> {
        match self {
            Self::Routing(routing) => routing.user(),
            _ => None,
        }
    }

    /// Whether the two stand for the same thing in the engine, as a resource does before and after
    /// a rename.
    pub fn same_identity(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Group(a), Self::Group(b)) => {
                let overlap = a
                    .compute_groups
                    .iter()
                    .any(|name| b.compute_groups.contains(name));
                a.name == b.name && (overlap || a.compute_groups == b.compute_groups)
            }
            (Self::Rule(a), Self::Rule(b)) => a.name == b.name,
            (Self::Routing(a), Self::Routing(b)) => {
                a.account == b.account
                    && a.all_users.is_some() == b.all_users.is_some()
                    && a.classifiers == b.classifiers
            }
            (Self::Policy(a), Self::Policy(b)) => a.name == b.name,
            _ => false,
        }
    }
}
