//! The policies that set variables in a user's sessions. A frontend looks at its connections every
//! ten seconds, and applies to each only the matching policy with the highest priority.

use super::{Doris, policies};
use crate::model::{Clause, Name, Settings, Snapshot, User, Word};

/// Doris shows a policy in lower case, so the user, the names and the values here are too.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionPolicy {
    pub(super) name: Name,
    /// `None` if Sluice cannot read the policy's condition.
    pub(super) user: Option<User>,
    pub(super) priority: i64,
    pub(super) is_enabled: bool,
    pub(super) variables: Vec<(Word, Word)>,
}

impl SessionPolicy {
    /// `None` if the policy sets no variable.
    pub(super) fn new(name: &Name, settings: &Settings) -> Option<Self> {
        let mut user = None;
        let mut variables = Vec::new();
        for clause in policies::readable_clauses(settings).iter() {
            match clause {
                Clause::User(name) => user = Some(name.clone()),
                Clause::Set(name, value) => variables.push((name.clone(), value.clone())),
                Clause::Threshold(..) | Clause::Cancel => return None,
            }
        }
        if variables.is_empty() {
            return None;
        }
        Some(Self {
            name: name.clone(),
            user,
            priority: settings.number("priority").unwrap_or_default(),
            is_enabled: settings.is("enabled"),
            variables,
        })
    }

    pub(super) fn is_for(&self, user: &str) -> bool {
        let own = self.user.as_ref();
        own.is_some_and(|own| policies::is_shown_as(user, own))
    }

    pub(super) fn value_of(&self, variable: &str) -> Option<&str> {
        let mut variables = self.variables.iter();
        let (_, value) = variables.find(|(name, _)| **name == *variable)?;
        Some(value)
    }
}

pub(super) fn listed_in(snapshot: &Snapshot) -> Vec<SessionPolicy> {
    let policies = snapshot.policies();
    let of_sessions = policies.filter_map(|(name, settings)| SessionPolicy::new(name, settings));
    of_sessions.collect()
}

impl Doris {
    pub(super) fn session_policies(&self, snapshot: &Snapshot) -> Vec<SessionPolicy> {
        let mut policies = listed_in(snapshot);
        policies.extend_from_slice(&self.unlisted_policies);
        policies
    }

    /// The enabled ones that no policy of a higher priority keeps from acting.
    pub(super) fn acting_policies(&self, snapshot: &Snapshot) -> Vec<SessionPolicy> {
        let mut enabled = self.session_policies(snapshot);
        enabled.retain(|policy| policy.is_enabled);
        let is_outranked = |policy: &SessionPolicy| {
            let mut rivals = enabled.iter().filter(|rival| rival.user == policy.user);
            rivals.any(|rival| rival.priority > policy.priority)
        };
        let acting = enabled.iter().filter(|policy| !is_outranked(policy));
        acting.cloned().collect()
    }
}
