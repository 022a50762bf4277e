//! Privileges, and the checks that statements make of them. Only a session's active roles count.

use std::collections::{BTreeMap, BTreeSet};

use super::Context;
use crate::catalog::TableName;
use crate::reply::{Error, Result};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    System,
    AllGroups,
    /// A group is known by its id, so a grant does not apply to a later group of the same name.
    Group(u64),
    AllViews,
    AllTables,
    Database(String),
    Table(TableName),
}

/// What an account or a role has been granted.
#[derive(Default)]
pub struct Granted {
    pub roles: BTreeSet<String>,
    pub grants: BTreeMap<Object, BTreeSet<&'static str>>,
}

impl Object {
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::AllGroups, Self::Group(_)) | (Self::AllTables, Self::Table(_)) => true,
            (Self::Database(database), Self::Table((parent, _))) => database == parent,
            _ => self == other,
        }
    }

    /// The kind of object, and the privileges that it has.
    pub fn kind(&self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::System => (
                "SYSTEM",
                &[
                    "BLACKLIST",
                    "GRANT",
                    "NODE",
                    "OPERATE",
                    "CREATE RESOURCE GROUP",
                ],
            ),
            Self::AllGroups | Self::Group(_) => ("RESOURCE GROUP", &["ALTER", "DROP"]),
            Self::AllViews => ("MATERIALIZED VIEW", &["REFRESH"]),
            _ => (
                "TABLE",
                &["ALTER", "DELETE", "DROP", "INSERT", "SELECT", "UPDATE"],
            ),
        }
    }

    /// The object as a GRANT statement names it, or `None` if it no longer exists.
    pub fn label(&self, cx: &Context) -> Option<String> {
        Some(match self {
            Self::System => "SYSTEM".into(),
            Self::AllGroups => "ALL RESOURCE GROUPS".into(),
            Self::Group(id) => format!(
                "RESOURCE GROUP {}",
                cx.groups.by_name.iter().find(|(_, it)| it.id == *id)?.0
            ),
            Self::AllViews => "ALL MATERIALIZED VIEWS IN ALL DATABASES".into(),
            Self::AllTables => "ALL TABLES IN ALL DATABASES".into(),
            Self::Database(name) => format!("ALL TABLES IN DATABASE {name}"),
            Self::Table((database, table)) => format!("TABLE {database}.{table}"),
        })
    }
}

impl Context<'_> {
    pub fn granted(&self) -> Option<&Granted> {
        self.accounts
            .account(&self.session.user, &self.session.host)
            .map(|account| &account.granted)
    }

    /// The roles that the session has activated, and that its account still has.
    pub fn active_roles(&self) -> impl Iterator<Item = &String> {
        self.session.active_roles.iter().filter(|role| {
            self.granted()
                .is_some_and(|granted| granted.roles.contains(*role))
        })
    }

    pub fn has(&self, privilege: &str, target: &Object) -> bool {
        let holds = |granted: &Granted| {
            granted
                .grants
                .iter()
                .any(|(on, held)| held.contains(privilege) && on.covers(target))
        };
        let roles = self.with_parents(self.active_roles().map(String::as_str).chain(["public"]));
        let by_role = |role: &&str| match *role {
            "root" => true,
            "db_admin" => !["GRANT", "NODE"].contains(&privilege),
            "user_admin" => privilege == "GRANT",
            "cluster_admin" => privilege == "NODE",
            "security_admin" => privilege == "OPERATE",
            _ => self
                .accounts
                .roles
                .get(*role)
                .is_some_and(|role| holds(&role.granted)),
        };
        self.granted().is_some_and(holds) || roles.iter().any(by_role)
    }

    /// These roles, and all that they inherit from.
    fn with_parents<'a>(&'a self, roles: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
        let mut found = BTreeSet::new();
        let mut next = Vec::from_iter(roles);
        while let Some(name) = next.pop() {
            if let Some(role) = self.accounts.roles.get(name)
                && found.insert(name)
            {
                next.extend(role.granted.roles.iter().map(String::as_str));
            }
        }
        found
    }

    /// Refuses the statement unless the session has this privilege on the system.
    pub fn require(&self, privilege: &str) -> Result<()> {
        if self.has(privilege, &Object::System) {
            Ok(())
        } else {
            Err(self.denial(privilege, "SYSTEM"))
        }
    }

    pub fn denial(&self, privilege: &str, object: &str) -> Error {
        let roles = self
            .granted()
            .into_iter()
            .flat_map(|granted| &granted.roles)
            .cloned();
        let (active, inactive): (Vec<_>, _) =
            roles.partition(|role| self.session.active_roles.contains(role));
        let [active, inactive] = [active, inactive].map(|roles| {
            if roles.is_empty() {
                "NONE".into()
            } else {
                format!("[{}]", roles.join(", "))
            }
        });
        Error::sent(
            5203,
            format_args!(
                "Access denied; you need (at least one of) the {privilege} privilege(s) on {object} for this \
                 operation. Please ask the admin to grant permission(s) or try activating existing roles using \
                 <set [default] role>. Current role(s): {active}. Inactivated role(s): {inactive}."
            ),
        )
    }
}
