//! What a resource stands for in the engine. The API server lets no edit change that, and it can
//! be read even when the rest of the spec cannot, so it is what a claim is checked against.

use super::{Claim, Claims, Grantee, ManagedItem, Name, User};
use crate::api::{Kind, RawResource};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Identity {
    Cluster,
    Tenant,
    Group(Name),
    Rule(Name),
    Policy(Name),
    /// The routing of one user.
    User(User),
    /// The routing of a role, and so of its members.
    Role(Name),
    /// A routing with `allUsers`.
    AllUsers,
    /// A routing that names no account, and goes by its classifiers alone.
    Everyone,
    /// A schedule, which holds nothing itself.
    Schedule,
    /// The name is not one that an engine takes, so the resource can never have held anything.
    Invalid,
}

impl Identity {
    pub fn of(raw: &RawResource) -> Self {
        let text = |field: &str| raw.spec.get(field)?.as_str();
        let name = text("name").or(raw.metadata.name.as_deref());
        let name = name.unwrap_or_default();
        let identity = match (raw.kind, text("user"), text("role")) {
            (Kind::EngineCluster, ..) => Ok(Self::Cluster),
            (Kind::EngineTenant, ..) => Ok(Self::Tenant),
            (Kind::WorkloadGroup, ..) => name.parse().map(Self::Group),
            (Kind::SqlBlockRule, ..) => name.parse().map(Self::Rule),
            (Kind::WorkloadPolicy, ..) => name.parse().map(Self::Policy),
            (Kind::AccountRouting, Some(user), _) => user.parse().map(Self::User),
            (Kind::AccountRouting, None, Some(role)) => role.parse().map(Self::Role),
            (Kind::AccountRouting, ..) if raw.spec["allUsers"] == true => Ok(Self::AllUsers),
            (Kind::AccountRouting, None, None) => Ok(Self::Everyone),
            (Kind::WorkloadSchedule, ..) => Ok(Self::Schedule),
        };
        identity.unwrap_or(Self::Invalid)
    }

    /// The field of a spec from which [`Self::of`] reads this identity, and its value.
    pub fn to_field(&self) -> (&'static str, &str) {
        match self {
            Self::Group(name) | Self::Rule(name) | Self::Policy(name) => ("name", name),
            Self::User(user) => ("user", user),
            Self::Role(role) => ("role", role),
            _ => ("name", ""),
        }
    }

    /// The user, if this is one user's own routing.
    pub fn user(&self) -> Option<&User> {
        match self {
            Self::User(user) => Some(user),
            _ => None,
        }
    }

    /// Whether it is the routing of a role or of all users.
    pub fn has_members(&self) -> bool {
        matches!(self, Self::Role(_) | Self::AllUsers)
    }

    /// Refuses claims that no spec with this identity could have made, so that a forged claim
    /// gains no more than an edit of the spec would.
    pub fn check(&self, claims: &Claims) -> Result<(), String> {
        match claims.iter().find_map(|claim| self.foreign_item(claim)) {
            Some(item) => Err(format!("{item} does not go with this spec")),
            None => Ok(()),
        }
    }

    fn foreign_item(&self, claim: &Claim) -> Option<ManagedItem> {
        if self.user().is_some() {
            return claim.items().find(|item| !self.could_hold(item));
        }
        // For the other identities it makes no difference whose item it is.
        let mut items = claim.distinct().map(|(item, _)| item);
        items.find(|item| !self.could_hold(item))
    }

    fn could_hold(&self, item: &ManagedItem) -> bool {
        match (self, item) {
            (Self::Cluster, ManagedItem::Setting(_)) => true,
            (Self::Group(own), ManagedItem::Group { name, .. }) => own == name,
            (
                Self::Rule(own) | Self::Policy(own),
                ManagedItem::Rule(name) | ManagedItem::Binding { rule: name, .. },
            )
            | (Self::Policy(own), ManagedItem::Policy(name)) => is_derived_from(own, name),
            // A pattern has no name, and a policy's group can be edited.
            (
                Self::Rule(_),
                ManagedItem::Pattern(_) | ManagedItem::Digest(_) | ManagedItem::GroupPattern { .. },
            ) => true,
            (Self::Policy(_), ManagedItem::Limit { .. } | ManagedItem::Switch) => true,
            (
                Self::User(_) | Self::Role(_) | Self::Everyone,
                ManagedItem::Classifier { criteria, .. },
            ) => criteria.user.as_deref() == self.user().map(|user| &**user),
            (
                Self::Role(own),
                ManagedItem::Grant {
                    grantee: Grantee::Role(role),
                    ..
                },
            ) => own == role,
            (Self::Role(_), _) => item.user().is_some(),
            (Self::AllUsers, _) => item.concerns_a_user(),
            (Self::User(own), _) => item.user() == Some(own),
            _ => false,
        }
    }
}

/// Stand-ins and copies add a suffix to their resource's name, for which a long one is cut short.
fn is_derived_from(own: &Name, name: &Name) -> bool {
    let mut suffixes = name.match_indices('_').map(|(at, _)| &name[at + 1..]);
    own == name || suffixes.any(|suffix| own.suffixed(suffix).as_ref() == Ok(name))
}
