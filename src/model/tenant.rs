//! What an EngineTenant lends to a team.

use std::sync::Arc;

use super::{Id, Name, Problem, Quota};
use crate::api::{self, Kind, Reason};

/// The engines' own accounts, which no list can lend.
const BUILT_IN_USERS: [&str; 2] = ["root", "admin"];
const BUILT_IN_ROLES: [&str; 4] = ["root", "admin", "operator", "public"];

#[derive(Clone, Debug, PartialEq)]
pub struct Tenant {
    pub prefix: Name,
    pub namespaces: Vec<Arc<str>>,
    users: Vec<UserPattern>,
    roles: Vec<Name>,
    pub shared_groups: Vec<Id>,
    /// `None` allows any. Only a command that has to assume a tenant uses that.
    pub compute_groups: Option<Vec<String>>,
    pub allows_short_query: bool,
    pub quota: Quota,
    /// Texts by which to find the few tenants that may [overlap](Self::overlap) with this one. Two
    /// can overlap only if a stem of one begins with a stem of the other.
    pub stems: Vec<String>,
}

/// A user's name, in which one `*` may stand for any text.
#[derive(Clone, Debug, PartialEq)]
enum UserPattern {
    Exact(String),
    Around { start: String, end: String },
}

impl Tenant {
    pub(super) fn new(id: &Id, spec: &api::EngineTenantSpec) -> Result<Self, Problem> {
        let prefix = spec.name_prefix.clone();
        let prefix = prefix.unwrap_or_else(|| format!("{}_", id.name));
        let prefix = prefix
            .parse()
            .map_err(|error| Problem::invalid("namePrefix", error))?;
        let namespaces: Vec<Arc<str>> = spec.namespaces.iter().map(|it| it.0[..].into()).collect();
        if namespaces.contains(&id.namespace) {
            let error = format!("{} is the cluster's own namespace; remove it", id.namespace);
            return Err(Problem::invalid("namespaces", error));
        }
        let mut roles = Vec::new();
        for role in &spec.roles {
            roles.push(
                role.0
                    .parse()
                    .map_err(|error| Problem::invalid("roles", error))?,
            );
        }
        let users = spec.users.iter().map(|it| UserPattern::new(&it.0));
        let users: Vec<UserPattern> = users.collect();
        let shared_groups = spec.shared_group_refs.iter();
        Ok(Self {
            stems: stems(&prefix, &namespaces, &users, &roles),
            prefix,
            namespaces,
            users,
            roles,
            shared_groups: shared_groups
                .map(|it| id.sibling(Kind::WorkloadGroup, &it.name))
                .collect(),
            compute_groups: Some(spec.compute_groups.iter().map(|it| it.0.clone()).collect()),
            allows_short_query: spec.allow_short_query == Some(true),
            quota: Quota::new(&spec.quota.clone().unwrap_or_default())?,
        })
    }

    pub fn has_user(&self, user: &str) -> bool {
        !is_among(user, &BUILT_IN_USERS) && self.users.iter().any(|it| it.matches(user))
    }

    pub fn has_role(&self, role: &str) -> bool {
        !is_among(role, &BUILT_IN_ROLES) && self.roles.iter().any(|it| **it == *role)
    }

    pub fn has_compute_group(&self, name: &str) -> bool {
        let allowed = self.compute_groups.as_ref();
        allowed.is_none_or(|allowed| allowed.iter().any(|it| it == name))
    }

    /// The name that one of the tenant's groups, policies or rules has in the engine.
    pub fn engine_name(&self, name: &Name) -> Result<Name, Problem> {
        let prefixed = format!("{}{name}", self.prefix);
        prefixed.parse().map_err(|error| {
            let message = format!("with the tenant's prefix, {error}; set a shorter spec.name");
            Reason::InvalidSpec.because(message).at("name")
        })
    }

    /// What two tenants of one cluster have in common and must not, with the field that says it.
    pub fn overlap(&self, other: &Self) -> Option<(&'static str, String)> {
        let mut namespaces = self.namespaces.iter();
        if let Some(namespace) = namespaces.find(|it| other.namespaces.contains(it)) {
            return Some(("namespaces", format!("the namespace {namespace}")));
        }
        if let Some(role) = self.roles.iter().find(|it| other.roles.contains(it)) {
            return Some(("roles", format!("the role {role}")));
        }
        for ours in &self.users {
            if other.users.iter().any(|theirs| ours.overlaps(theirs)) {
                return Some(("users", "some of the same users".into()));
            }
        }
        // Some engines compare names without regard to case.
        let mut pairs = self.prefix.chars().zip(other.prefix.chars());
        if pairs.all(|(ours, theirs)| ours.to_lowercase().eq(theirs.to_lowercase())) {
            return Some((
                "namePrefix",
                format!("the overlapping prefix {}", other.prefix),
            ));
        }
        None
    }
}

fn stems(
    prefix: &Name,
    namespaces: &[Arc<str>],
    users: &[UserPattern],
    roles: &[Name],
) -> Vec<String> {
    let prefix: String = prefix.chars().flat_map(char::to_lowercase).collect();
    let mut stems = vec![format!("prefix {prefix}")];
    stems.extend(namespaces.iter().map(|it| format!("namespace {it}.")));
    stems.extend(roles.iter().map(|it| format!("role {it}.")));
    stems.extend(users.iter().map(|pattern| match pattern {
        UserPattern::Exact(name) => format!("user {name}."),
        UserPattern::Around { start, .. } => format!("user {start}"),
    }));
    stems
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

impl UserPattern {
    fn new(text: &str) -> Self {
        match text.split_once('*') {
            Some((start, end)) => Self::Around {
                start: start.into(),
                end: end.into(),
            },
            None => Self::Exact(text.into()),
        }
    }

    fn matches(&self, user: &str) -> bool {
        match self {
            Self::Exact(name) => name == user,
            Self::Around { start, end } => {
                let rest = user.strip_prefix(start);
                rest.is_some_and(|rest| rest.ends_with(end))
            }
        }
    }

    /// Whether some name matches both.
    fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Exact(name), pattern) | (pattern, Self::Exact(name)) => pattern.matches(name),
            (Self::Around { start: a, end: y }, Self::Around { start: b, end: z }) => {
                (a.starts_with(b) || b.starts_with(a)) && (y.ends_with(z) || z.ends_with(y))
            }
        }
    }
}
