//! Reads users, roles, grants and properties, in bulk or for a few identities.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::Hash,
    sync::Arc,
};

use futures::{StreamExt, stream};

use super::{
    Doris, NORMAL, Release, account_properties::RULE_LIST, release::Quirk::HidesRoleGrants,
};
use crate::{
    api::Reason,
    engine::{connection::Table, pool::Pool, sql},
    model::{
        Account, Accounts, DEFAULT_GROUP, Dependent, Host, Login, Name, Privileges, Problem,
        Settings, User, Worker,
    },
};

/// Names the hidden role that holds an identity's direct grants. Nothing else tells those from
/// inherited ones.
const OWN_ROLE: &str = "default_role_rbac_";

pub(super) const ADMIN: &str = "Admin_priv";

pub(super) const ROLES: &str = "SHOW ROLES";
pub(super) const ALL_GRANTS: &str = "SHOW ALL GRANTS";
const ALL_PROPERTIES: &str = "SHOW ALL PROPERTIES";

pub(super) fn grants_of(release: Release, login: &Login) -> String {
    format!("SHOW GRANTS FOR {}", release.login(login))
}

fn properties_of(user: &User) -> String {
    format!("SHOW PROPERTY FOR {}", sql::literal(user))
}

/// Every kind of statement in this file.
pub(super) fn reads(release: Release, login: &Login) -> [String; 5] {
    [
        ROLES.into(),
        ALL_GRANTS.into(),
        ALL_PROPERTIES.into(),
        grants_of(release, login),
        properties_of(&login.user),
    ]
}

/// The cells that [`read_privileges`] takes. Earlier releases lack some.
fn privileges(table: &Table) -> impl Iterator<Item = [&str; 3]> {
    let columns = ["GlobalPrivs", "WorkloadGroupPrivs", "ComputeGroupPrivs"];
    table
        .records()
        .map(move |cell| columns.map(|column| cell(column).unwrap_or_default()))
}

/// 2.0 puts this before the names of users and roles.
pub(super) fn bare(name: &str) -> &str {
    name.strip_prefix("default_cluster:").unwrap_or(name)
}

/// What a user name has, whatever the host. Clones share their content.
#[derive(Clone, Default)]
pub(super) struct UserProperties {
    /// Those that are not at their default.
    pub set: Arc<Settings>,
    pub rules: Arc<[Name]>,
    rule_list: Arc<str>,
}

/// The accounts that one read has found so far.
#[derive(Default)]
pub(super) struct AccountReading {
    pub accounts: Accounts,
    /// Each role with a group that it has been granted.
    pub role_grants: Vec<(Name, Name)>,
    /// Users whose names Sluice cannot manage.
    pub unmanaged_dependents: Vec<Dependent>,
    /// One copy of each host and group name, for all users to share.
    hosts: HashSet<Host>,
    groups: HashSet<Name>,
}

impl Doris {
    pub(super) async fn read_all_accounts(&self, pool: &Pool) -> Result<AccountReading, Problem> {
        let (mut reading, properties) =
            tokio::try_join!(self.read_all_identities(pool), pool.query(ALL_PROPERTIES))?;
        // Most users have the same properties as many others.
        let mut parsed = HashMap::new();
        for [user, json] in properties.select(["User", "Properties"])? {
            if !parsed.contains_key(json) {
                let cells: BTreeMap<String, String> =
                    serde_json::from_str(json).map_err(|error| {
                        Reason::Unsupported.because(format!(
                            "cannot read the properties of user {user}: {error}"
                        ))
                    })?;
                parsed.insert(
                    json,
                    self.parse_properties(|key| cells.get(key).map(String::as_str)),
                );
            }
            reading.add_properties(bare(user), &parsed[json]);
        }
        drop(parsed);
        drop(properties);
        // A map that is built in one go has full nodes, and takes half the memory.
        reading.accounts.users = reading.accounts.users.into_iter().collect();
        Ok(reading)
    }

    async fn read_all_identities(&self, pool: &Pool) -> Result<AccountReading, Problem> {
        let mut reading = AccountReading::default();
        let shows_direct_grants = !self.release.has(HidesRoleGrants);
        let roles = pool.query(ROLES).await?;
        for ([name, members], privileges) in
            roles.select(["Name", "Users"])?.zip(privileges(&roles))
        {
            let members = members.split(", ").filter_map(read_login);
            if !name.starts_with(OWN_ROLE) {
                if let Ok(name) = bare(name).parse() {
                    reading.add_role(&name, privileges);
                    members.for_each(|member| reading.add_member(&name, member));
                }
            } else if shows_direct_grants {
                // A hidden role without a member is the trace of a grant to an unknown user.
                members.for_each(|login| reading.add_login(login, privileges));
            }
        }
        drop(roles);
        if !shows_direct_grants {
            let grants = pool.query(ALL_GRANTS).await?;
            for ([identity], privileges) in
                grants.select(["UserIdentity"])?.zip(privileges(&grants))
            {
                if let Some(login) = read_login(identity) {
                    reading.add_login(login, privileges);
                }
            }
        }
        Ok(reading)
    }

    /// Reads users that have one identity each. SHOW GRANTS merges what is inherited with what is
    /// held directly, so the result is exact only if none of the roles in it gives a group. `None`
    /// means that a user cannot be read so.
    pub(super) async fn read_accounts(
        &self,
        logins: Vec<Login>,
        pool: &Pool,
    ) -> Result<Option<AccountReading>, Problem> {
        let read_one = |login: Login| async move {
            let query = grants_of(self.release, &login);
            let (grants, properties) =
                tokio::try_join!(pool.query(&query), self.read_properties(&login.user, pool))?;
            Ok::<_, Problem>((login, grants, properties))
        };
        // Each user takes two connections.
        let mut replies = stream::iter(logins)
            .map(read_one)
            .buffered(pool.room().div_ceil(2));
        let mut reading = AccountReading::default();
        while let Some(reply) = replies.next().await {
            let (login, grants, properties) = match reply {
                Ok(reply) => reply,
                // The name may still exist with another host, and have properties that a claim must
                // restore. Or a text rule matches the name, which the bulk reads do not mention.
                Err(problem)
                    if matches!(problem.reason, Reason::EngineRejected | Reason::SelfLockout) =>
                {
                    return Ok(None);
                }
                Err(problem) => return Err(problem),
            };
            for ([roles], privileges) in grants.select(["Roles"])?.zip(privileges(&grants)) {
                for role in roles.split(',') {
                    if role.is_empty() || role.starts_with(OWN_ROLE) {
                        continue;
                    }
                    let Ok(role) = bare(role).parse() else {
                        return Ok(None);
                    };
                    reading.add_member(&role, login.clone());
                }
                reading.add_login(login.clone(), privileges);
            }
            reading.add_properties(&login.user, &properties);
        }
        Ok(Some(reading))
    }

    pub(super) async fn read_properties(
        &self,
        user: &User,
        pool: &Pool,
    ) -> Result<UserProperties, Problem> {
        let table = pool.query(&properties_of(user)).await?;
        let cells: BTreeMap<&str, &str> = table
            .select(["Key", "Value"])?
            .map(|[key, value]| (key, value))
            .collect();
        Ok(self.parse_properties(|key| cells.get(key).copied()))
    }

    fn parse_properties<'a>(&self, cell: impl Fn(&str) -> Option<&'a str>) -> UserProperties {
        let set = self.account_properties.iter().filter_map(|property| {
            let value =
                property.read(cell(property.column).filter(|text| *text != property.default)?);
            (value != property.default_value()).then_some((property.field, value))
        });
        UserProperties::new(set.collect(), cell(RULE_LIST).unwrap_or_default())
    }
}

impl UserProperties {
    fn new(set: Settings, rule_list: &str) -> Self {
        let entries = rule_list.split(',');
        let rules: BTreeSet<Name> = entries
            .filter_map(|entry| entry.trim().parse().ok())
            .collect();
        Self {
            set: Arc::new(set),
            rules: rules.into_iter().collect(),
            rule_list: rule_list.into(),
        }
    }

    pub fn of(account: &Account) -> Self {
        Self {
            set: account.properties.clone(),
            rules: account.rules.clone(),
            rule_list: account.rule_list.clone(),
        }
    }
}

/// `'ann'@'%'`, or `'ann'@['example.org']` for a domain.
pub(super) fn read_login(text: &str) -> Option<Login> {
    let (user, host) = text.strip_prefix('\'')?.rsplit_once("'@")?;
    Some(Login {
        user: bare(user).parse().ok()?,
        host: host.replace('\'', "").parse().ok()?,
    })
}

/// Lists are grown by one entry at a time, since nearly all have just one and there is a set of
/// them for each user.
impl AccountReading {
    /// The roles that give their members no group and no compute group.
    pub fn plain_roles(&self) -> BTreeSet<Name> {
        let mut plain = BTreeSet::new();
        for (name, role) in &self.accounts.roles {
            if role.privileges == Privileges::default() {
                plain.insert(name.clone());
            }
        }
        for (role, _) in &self.role_grants {
            plain.remove(role);
        }
        plain
    }

    /// Adds Sluice's own account, which is known to be an administrator's.
    pub fn add_administrator(&mut self, login: Login, properties: &UserProperties) {
        self.add_properties(&login.user, properties);
        self.add_login(login, [ADMIN, "", ""]);
    }

    fn add_role(&mut self, name: &Name, cells: [&str; 3]) {
        let (privileges, groups) = read_privileges(cells);
        self.role_grants
            .extend(groups.into_iter().map(|group| (name.clone(), group)));
        self.accounts
            .roles
            .entry(name.clone())
            .or_default()
            .privileges = privileges;
    }

    fn add_member(&mut self, role: &Name, member: Login) {
        let host = shared(&mut self.hosts, member.host);
        let entry = self.accounts.users.entry(member.user);
        let user = entry.key().clone();
        let roles = &mut entry.or_default().roles;
        roles.reserve_exact(1);
        roles.push((host.clone(), role.clone()));
        let role = self.accounts.roles.entry(role.clone()).or_default();
        role.members.push(Login { user, host });
    }

    fn add_login(&mut self, login: Login, cells: [&str; 3]) {
        let (privileges, groups) = read_privileges(cells);
        let host = shared(&mut self.hosts, login.host);
        let account = self.accounts.users.entry(login.user).or_default();
        account.grants.reserve_exact(groups.len());
        for group in groups {
            account
                .grants
                .push((host.clone(), shared(&mut self.groups, group)));
        }
        account.grants.sort();
        account.hosts.reserve_exact(1);
        account.hosts.push((host, privileges));
    }

    fn add_properties(&mut self, name: &str, properties: &UserProperties) {
        let Ok(user) = name.parse::<User>() else {
            let entries = properties.rule_list.split(',');
            return self.unmanaged_dependents.push(Dependent {
                worker: Some(Worker::Account),
                description: format!("user {name}"),
                group: properties.set.text(DEFAULT_GROUP).map(Into::into),
                rules: entries.map(|entry| entry.trim().into()).collect(),
            });
        };
        let account = self.accounts.users.entry(user).or_default();
        account.properties = properties.set.clone();
        account.rules = properties.rules.clone();
        account.rule_list = properties.rule_list.clone();
    }
}

/// The copy of a name that is in the set already, if there is one.
fn shared<T: Clone + Eq + Hash>(known: &mut HashSet<T>, name: T) -> T {
    if let Some(copy) = known.get(&name) {
        return copy.clone();
    }
    known.insert(name.clone());
    name
}

/// A grantee's privileges, and the groups that it has been granted by name.
fn read_privileges([global, groups, compute_groups]: [&str; 3]) -> (Privileges, Vec<Name>) {
    let admin = global.contains(ADMIN);
    let privileges = Privileges {
        administrator: admin,
        every_group: admin || usable(groups).any(|name| name == "%"),
        group_patterns: usable(groups)
            .filter(|name| *name != "%" && name.contains('%'))
            .map(Into::into)
            .collect(),
        every_compute_group: admin || usable(compute_groups).any(|name| name == "%"),
        compute_groups: usable(compute_groups)
            .filter_map(|name| name.parse().ok())
            .collect(),
    };
    let granted = usable(groups).filter(|group| *group != NORMAL);
    (
        privileges,
        granted.filter_map(|group| group.parse().ok()).collect(),
    )
}

/// A cell looks like `a: Usage_priv; b: `, where `b` has been revoked.
fn usable(cell: &str) -> impl Iterator<Item = &str> {
    let entries = cell.split(';').filter_map(|entry| entry.split_once(':'));
    entries
        .filter(|(_, privileges)| privileges.contains("sage_priv"))
        .map(|(name, _)| name.trim())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, near};

    #[test]
    fn fuzz_identities() {
        check(
            near([
                "'ann'@'%'",
                "'default_cluster:j.doe'@'10.%'",
                "'ann'@['example.org']",
            ]),
            |text| {
                if let Some(login) = read_login(&text) {
                    assert_eq!(read_login(&sql::login(&login)), Some(login));
                }
            },
        );
    }

    #[test]
    fn fuzz_grants_and_lists_of_rules() {
        let cells = [
            "normal: Usage_priv; etl: Usage_priv ; gone: ",
            "%: Cluster_usage_priv; cg1: ",
            "Admin_priv",
            "a, b,,c",
        ];
        check(near(cells), |cell| {
            let (privileges, groups) = read_privileges([&cell; 3]);
            assert!(groups.len() <= cell.matches("sage_priv").count());
            assert!(!privileges.every_group || cell.contains('%') || cell.contains("Admin_priv"));
            let properties = UserProperties::new(Settings::default(), &cell);
            assert!(properties.rules.iter().all(|rule| cell.contains(&**rule)));
        });
    }
}
