//! The units of ownership in an engine, and the order in which they depend on each other.

use std::{fmt, sync::Arc};

use super::{Criteria, Digest, Field, Grantee, Login, Name, Settings, User, Word};

/// The user property that names a group.
pub const DEFAULT_GROUP: &str = "defaultGroup";
/// The setting of a policy that names a group.
pub const GROUP: &str = "group";
/// Marks an entry that the engine still lists, but that can never apply again.
pub const INERT: &str = "inert";
/// The user property that limits scanned partitions, in an engine that has no rules for that.
pub const PARTITION_LIMIT: &str = "partitionNum";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ManagedItem {
    /// One copy of a group. `None` is the default compute group.
    Group {
        name: Name,
        compute_group: Option<Name>,
    },
    Rule(Name),
    Policy(Name),
    /// The right to use a group, held directly.
    Grant {
        grantee: Grantee,
        group: Name,
    },
    /// One property of a user name. It counts as absent while it has the engine's default.
    Property {
        user: User,
        field: Field,
    },
    /// One entry in a user's list of block rules.
    Binding {
        user: User,
        rule: Name,
    },
    /// One cluster-wide setting. It counts as absent while it has the engine's default.
    Setting(Field),
    /// Sends the queries that meet some criteria to a group.
    Classifier {
        criteria: Arc<Criteria>,
        group: Name,
    },
    /// One limit on each query of a group, in an engine that has no policy objects. It counts as
    /// absent while there is no limit.
    Limit {
        group: Name,
        field: Field,
    },
    /// One entry in the cluster's list of refused statements, in an engine whose rules have no
    /// names. It is never empty and has no NUL character.
    Pattern(Arc<str>),
    /// One entry in the cluster's list of refused statement digests.
    Digest(Digest),
    /// One entry in a group's list of refused statements, in an engine where each group has such a
    /// list.
    GroupPattern {
        group: Word,
        pattern: Arc<str>,
    },
    /// Says which nodes refuse big queries. It cannot be read back and nodes forget it, so it is
    /// sent again after each sample.
    Switch,
}

impl ManagedItem {
    /// The name of an item that is an object in its own right, rather than an entry of an account.
    pub fn object(&self) -> Option<&Name> {
        match self {
            Self::Group { name, .. } | Self::Rule(name) | Self::Policy(name) => Some(name),
            _ => None,
        }
    }

    /// The user name that an entry belongs to.
    pub fn user(&self) -> Option<&User> {
        match self {
            Self::Grant {
                grantee: Grantee::Login(Login { user, .. }),
                ..
            }
            | Self::Property { user, .. }
            | Self::Binding { user, .. } => Some(user),
            _ => None,
        }
    }

    /// The user whose queries a classifier is limited to. The classifier belongs to its group, but
    /// it is planned together with that user's items.
    pub fn classified_user(&self) -> Option<User> {
        match self {
            Self::Classifier { criteria, .. } => criteria.user.as_ref()?.parse().ok(),
            _ => None,
        }
    }

    /// Whether it is planned only in the slice of one user.
    pub fn concerns_a_user(&self) -> bool {
        self.user().is_some() || self.classified_user().is_some()
    }

    /// The same item for another user. An item that belongs to no user is returned unchanged.
    pub fn for_user(&self, other: &User) -> Self {
        let mut item = self.clone();
        if let Self::Grant {
            grantee: Grantee::Login(Login { user, .. }),
            ..
        }
        | Self::Property { user, .. }
        | Self::Binding { user, .. } = &mut item
        {
            user.clone_from(other);
        }
        item
    }

    pub fn default_group_of(user: &User) -> Self {
        Self::Property {
            user: user.clone(),
            field: DEFAULT_GROUP.into(),
        }
    }

    /// Classifiers with equal criteria compete for the same queries, and sort next to each other.
    /// This returns an item that sorts before all of them, from which to search.
    pub fn first_alternative(&self) -> Option<Self> {
        let Self::Classifier { criteria, .. } = self else {
            return None;
        };
        Some(Self::Classifier {
            criteria: criteria.clone(),
            group: Name::least(),
        })
    }

    /// The group that cannot be dropped while this item has these settings.
    pub fn group_used<'a>(&'a self, settings: &'a Settings) -> Option<&'a str> {
        match self {
            Self::Property { .. } => settings.text(DEFAULT_GROUP),
            Self::Policy(_) => settings.text(GROUP),
            Self::Classifier { .. } if settings.is(INERT) => None,
            Self::Classifier { group, .. } | Self::Limit { group, .. } => Some(group),
            _ => None,
        }
    }
}

impl fmt::Display for ManagedItem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Group {
                name,
                compute_group: None,
            } => write!(f, "group {name}"),
            Self::Group {
                name,
                compute_group: Some(compute_group),
            } => write!(f, "group {name} in compute group {compute_group}"),
            Self::Rule(name) => write!(f, "rule {name}"),
            Self::Policy(name) => write!(f, "policy {name}"),
            Self::Grant { grantee, group } => write!(f, "the grant of group {group} to {grantee}"),
            Self::Property { user, field } if field == DEFAULT_GROUP => {
                write!(f, "the default group of user {user}")
            }
            Self::Property { user, field } => write!(f, "the {field} of user {user}"),
            Self::Binding { user, rule } => write!(f, "the binding of rule {rule} to user {user}"),
            Self::Setting(field) => write!(f, "the cluster's {field}"),
            Self::Classifier { criteria, group } => {
                write!(f, "classifier ({criteria}) of group {group}")
            }
            Self::Limit { group, field } => write!(f, "the {field} limit of group {group}"),
            Self::Pattern(pattern) => write!(f, "the blacklist entry {pattern:?}"),
            Self::Digest(digest) => write!(f, "the blacklisted digest {digest}"),
            Self::GroupPattern { group, pattern } => {
                write!(f, "the blacklist entry {pattern:?} of {group}")
            }
            Self::Switch => f.write_str("the switch for big queries"),
        }
    }
}
