//! What in an engine depends on a group, a rule or a grant, whether Sluice or a person made it.
//!
//! A snapshot has items only for the users of one pass. The rest are looked up in its directory.

use std::collections::{BTreeMap, BTreeSet};

use super::{Account, DEFAULT_GROUP, Dependent, Grantee, Login, ManagedItem, Name, Snapshot, User};

impl Snapshot {
    /// The users that were read, but have no items here.
    pub fn other_users(&self) -> impl Iterator<Item = (&User, &Account)> {
        let users = self.directory.users.iter();
        users.filter(|(user, _)| !self.accounts.users.contains_key(*user))
    }

    fn other_user(&self, user: &User) -> Option<&Account> {
        if self.accounts.users.contains_key(user) {
            return None;
        }
        self.directory.users.get(user)
    }

    /// Every user that was read, with the default group if one is set.
    pub fn default_groups(&self) -> impl Iterator<Item = (&User, Option<&str>)> {
        let here = self.accounts.users.keys();
        let others = self.other_users();
        here.map(|user| (user, self.default_group(user)))
            .chain(others.map(|(user, account)| (user, account.properties.text(DEFAULT_GROUP))))
    }

    /// Every user that was read, and whose list has this rule.
    pub fn all_bound_to<'a>(&'a self, rule: &'a Name) -> BTreeSet<&'a User> {
        let others = self.other_users().filter(|(_, it)| it.rules.contains(rule));
        let others = others.map(|(user, _)| user);
        self.bound_to(rule).chain(others).collect()
    }

    /// For each rule that some user's list names, those users.
    pub fn users_by_rule(&self) -> BTreeMap<Name, Vec<User>> {
        let mut users = BTreeMap::<Name, Vec<User>>::new();
        for item in self.items.keys() {
            if let ManagedItem::Binding { user, rule } = item {
                users.entry(rule.clone()).or_default().push(user.clone());
            }
        }
        for (user, account) in self.other_users() {
            for rule in account.rules.iter() {
                users.entry(rule.clone()).or_default().push(user.clone());
            }
        }
        users
    }

    /// The items that would stop working without this copy of a group.
    pub fn items_using_group(&self, name: &Name) -> Vec<ManagedItem> {
        let is_last_copy = self.is_last_copy(name);
        let mut items = Vec::new();
        for (item, settings) in &self.items {
            // A policy does not show which copy it is bound to, so the engine's own guard decides.
            let may_use_another_copy = matches!(item, ManagedItem::Policy(_)) && !is_last_copy;
            if item.group_used(settings) == Some(name) && !may_use_another_copy {
                items.push(item.clone());
            }
        }
        for (user, account) in self.other_users() {
            if account.properties.text(DEFAULT_GROUP) == Some(name) {
                items.push(ManagedItem::default_group_of(user));
            }
        }
        items
    }

    pub fn is_last_copy(&self, group: &Name) -> bool {
        self.copies(group).nth(1).is_none()
    }

    /// Whether a grantee holds the right to use a group directly.
    pub fn has_grant(&self, grantee: &Grantee, group: &Name) -> bool {
        if let Grantee::Login(login) = grantee
            && let Some(account) = self.other_user(&login.user)
        {
            let mut grants = account.grants.iter();
            return grants.any(|(host, granted)| *host == login.host && granted == group);
        }
        self.items.contains_key(&ManagedItem::Grant {
            grantee: grantee.clone(),
            group: group.clone(),
        })
    }

    /// The default groups that would fail every query of their user without this grant.
    pub fn defaults_resting_on(&self, grantee: &Grantee, group: &Name) -> Vec<ManagedItem> {
        let logins = self.directory.logins(grantee);
        let logins = logins.or_else(|| self.accounts.logins(grantee));
        let mut defaults = Vec::new();
        for login in logins.unwrap_or_default() {
            let default = match self.other_user(&login.user) {
                Some(account) => account.properties.text(DEFAULT_GROUP),
                None => self.default_group(&login.user),
            };
            if default == Some(group) && !self.may_use_without(&login, group, grantee) {
                defaults.push(ManagedItem::default_group_of(&login.user));
            }
        }
        defaults
    }

    fn may_use_without(&self, login: &Login, group: &Name, revoked: &Grantee) -> bool {
        let accounts = match self.other_user(&login.user) {
            Some(_) => &self.directory,
            None => &self.accounts,
        };
        accounts.grantees(login).any(|(grantee, privileges)| {
            self.is_privileged_to_use(privileges, group)
                || (grantee != *revoked && self.has_grant(&grantee, group))
        })
    }

    /// What names a group or a rule but is no item: jobs, and accounts and policies with odd names.
    pub fn outside_dependents(&self) -> impl Iterator<Item = &Dependent> {
        let jobs = self.usage.iter().flat_map(|usage| &usage.jobs).flatten();
        self.unmanaged_dependents.iter().chain(jobs)
    }
}
