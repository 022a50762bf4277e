//! The users and roles of an engine, with their privileges.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Grantee, Host, Login, Name, Problem, Settings, User, list};
use crate::api::Reason;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accounts {
    pub users: BTreeMap<User, Account>,
    pub roles: BTreeMap<Name, Role>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    pub hosts: Vec<(Host, Privileges)>,
    pub roles: Vec<(Host, Name)>,
    /// The groups that an identity has been granted directly, sorted.
    pub grants: Vec<(Host, Name)>,
    /// The properties that differ from the engine's defaults. To save memory, users with equal
    /// properties share one copy, and the same goes for the two fields below.
    pub properties: Arc<Settings>,
    /// The block rules in the user's list, sorted, whether or not they exist.
    pub rules: Arc<[Name]>,
    /// The list of block rules as it was typed, so that an edit keeps the other entries as they
    /// are.
    pub rule_list: Arc<str>,
}

impl Account {
    /// Edits the list as it was typed so that it names exactly these rules. An entry that is not a
    /// valid name is kept, since Sluice cannot have added it.
    pub fn list_of(&self, rules: &BTreeSet<&Name>) -> String {
        let mut entries: Vec<&str> = Vec::new();
        if !self.rule_list.is_empty() {
            entries.extend(self.rule_list.split(','));
        }
        entries.retain(|entry| match entry.trim().parse::<Name>() {
            Ok(name) => rules.contains(&name),
            Err(_) => true,
        });
        for rule in rules {
            if !entries.iter().any(|entry| entry.trim() == &***rule) {
                entries.push(rule);
            }
        }
        entries.join(",")
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Role {
    pub members: Vec<Login>,
    pub privileges: Privileges,
}

/// What a grantee may use, beyond the groups that it has a grant for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Privileges {
    pub administrator: bool,
    pub every_group: bool,
    /// The grants that match some groups by a wildcard, such as `batch%`.
    pub group_patterns: Vec<Box<str>>,
    pub every_compute_group: bool,
    pub compute_groups: Vec<Name>,
}

impl Accounts {
    /// The identities that a grantee stands for, or `None` if it does not exist.
    pub fn logins(&self, grantee: &Grantee) -> Option<Vec<Login>> {
        match grantee {
            Grantee::Login(login) => self
                .logins_of(&login.user)
                .find(|known| known == login)
                .map(|it| vec![it]),
            Grantee::Role(role) => self.roles.get(role).map(|role| role.members.clone()),
        }
    }

    /// Finds the identity that a person means. If no host is given, that is the user's only
    /// identity, or else the one with the host `%`.
    pub fn identity(&self, user: &User, host: Option<&Host>) -> Result<Login, Problem> {
        let logins: Vec<Login> = self.logins_of(user).collect();
        if logins.is_empty() {
            return Err(Reason::AccountNotFound.because(format!("user {user} does not exist")));
        }
        for login in &logins {
            let is_meant = match host {
                Some(host) => login.host == *host,
                None => logins.len() == 1 || &*login.host == "%",
            };
            if is_meant {
                return Ok(login.clone());
            }
        }
        let hosts = list(logins.iter().map(|login| &login.host));
        Err(Reason::AccountNotFound.because(format!("choose a host of user {user}: {hosts}")))
    }

    /// Every identity with this user name.
    pub fn logins_of<'a>(&'a self, user: &'a User) -> impl Iterator<Item = Login> {
        let hosts = self
            .users
            .get(user)
            .into_iter()
            .flat_map(|account| &account.hosts);
        hosts.map(|(host, _)| Login {
            user: user.clone(),
            host: host.clone(),
        })
    }

    /// An identity and its roles, each with its privileges.
    pub fn grantees<'a>(
        &'a self,
        login: &'a Login,
    ) -> impl Iterator<Item = (Grantee, &'a Privileges)> {
        let mut grantees = Vec::new();
        let Some(account) = self.users.get(&login.user) else {
            return grantees.into_iter();
        };
        for (host, privileges) in &account.hosts {
            if *host == login.host {
                grantees.push((Grantee::Login(login.clone()), privileges));
            }
        }
        for (host, name) in &account.roles {
            if *host == login.host
                && let Some(role) = self.roles.get(name)
            {
                grantees.push((Grantee::Role(name.clone()), &role.privileges));
            }
        }
        grantees.into_iter()
    }
}
