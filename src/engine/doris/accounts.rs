//! Reads users, roles, grants and properties, in bulk or for a few identities.

use std::collections::{BTreeMap, HashMap};

use super::{Doris, NORMAL, routing::RULE_LIST};
use crate::{
    api::Reason,
    engine::{connection::Connection, sql},
    model::{
        Accounts, DEFAULT_GROUP, Dependent, Grantee, Login, Name, Privileges, Problem, Role, Settings, Slot, Snapshot,
        User,
    },
};

/// Names the hidden role that holds an identity's direct grants. Nothing else tells those from inherited ones.
const OWN_ROLE: &str = "default_role_rbac_";

const PRIVILEGES: [&str; 3] = ["GlobalPrivs", "WorkloadGroupPrivs", "ComputeGroupPrivs"];

/// A user's properties that are not at their default, and the list of rules as typed.
struct UserProperties(Settings, String);

impl Doris {
    pub(super) async fn read_all_accounts(
        &self,
        connection: &mut Connection,
        snapshot: &mut Snapshot,
    ) -> Result<Accounts, Problem> {
        let mut accounts = Accounts::default();
        let roles = connection.query("SHOW ROLES").await?;
        for ([name, members], privileges) in roles.select(["Name", "Users"])?.zip(roles.select(PRIVILEGES)?) {
            let members = members.split(", ").filter_map(read_login);
            if name.starts_with(OWN_ROLE) {
                // One without a member is the trace of a grant to an unknown user.
                members.for_each(|login| add_login(login, privileges, &mut accounts, snapshot));
            } else if let Ok(name) = name.parse::<Name>() {
                let members: Vec<Login> = members.collect();
                for Login { user, host } in &members {
                    accounts.users.entry(user.clone()).or_default().roles.push((host.clone(), name.clone()));
                }
                let privileges = read_privileges(&Grantee::Role(name.clone()), privileges, snapshot);
                accounts.roles.insert(name, Role { members, privileges });
            }
        }
        drop(roles);

        let properties = connection.query("SHOW ALL PROPERTIES").await?;
        // Most users have the same properties as many others.
        let mut parsed = HashMap::new();
        for [user, json] in properties.select(["User", "Properties"])? {
            if !parsed.contains_key(json) {
                let unreadable =
                    |error| Reason::Unsupported.because(format!("cannot read the properties of user {user}: {error}"));
                let cells: BTreeMap<String, String> = serde_json::from_str(json).map_err(unreadable)?;
                parsed.insert(json, self.read_properties(|key| cells.get(key).map(String::as_str)));
            }
            add_properties(user, &parsed[json], &mut accounts, snapshot);
        }
        Ok(accounts)
    }

    /// `None` if one of them has a role, since SHOW GRANTS merges what is inherited with what is held directly.
    pub(super) async fn read_accounts(
        &self,
        logins: &[Login],
        connection: &mut Connection,
        snapshot: &mut Snapshot,
    ) -> Result<Option<Accounts>, Problem> {
        let mut accounts = Accounts::default();
        for login in logins {
            let grants = match connection.query(&format!("SHOW GRANTS FOR {}", sql::login(login))).await {
                Ok(grants) => grants,
                // The name may still exist with another host, and have properties that a claim must restore.
                Err(problem) if problem.reason == Reason::EngineRejected => return Ok(None),
                Err(problem) => return Err(problem),
            };
            for ([roles], privileges) in grants.select(["Roles"])?.zip(grants.select(PRIVILEGES)?) {
                if roles.split(',').any(|role| !role.is_empty() && !role.starts_with(OWN_ROLE)) {
                    return Ok(None);
                }
                add_login(login.clone(), privileges, &mut accounts, snapshot);
            }
            let properties = connection.query(&format!("SHOW PROPERTY FOR {}", sql::literal(&login.user))).await?;
            let cells: Vec<[&str; 2]> = properties.select(["Key", "Value"])?.collect();
            let properties =
                self.read_properties(|key| cells.iter().find(|[known, _]| *known == key).map(|[_, value]| *value));
            add_properties(&login.user, &properties, &mut accounts, snapshot);
        }
        Ok(Some(accounts))
    }

    fn read_properties<'a>(&self, cell: impl Fn(&str) -> Option<&'a str>) -> UserProperties {
        let set = self.account_properties.0.iter().filter_map(|property| {
            let value = property.read(cell(property.column).filter(|text| *text != property.default)?);
            (value != property.default_value()).then_some((property.field, value))
        });
        UserProperties(set.collect(), cell(RULE_LIST).unwrap_or_default().into())
    }
}

/// `'ann'@'%'`, or `'ann'@['example.org']` for a domain.
pub(super) fn read_login(text: &str) -> Option<Login> {
    let (user, host) = text.strip_prefix('\'')?.rsplit_once("'@")?;
    Some(Login { user: user.parse().ok()?, host: host.replace('\'', "").parse().ok()? })
}

fn add_login(login: Login, privileges: [&str; 3], accounts: &mut Accounts, snapshot: &mut Snapshot) {
    let privileges = read_privileges(&Grantee::Login(login.clone()), privileges, snapshot);
    let hosts = &mut accounts.users.entry(login.user).or_default().hosts;
    hosts.reserve_exact(1);
    hosts.push((login.host, privileges));
}

/// Cells look like `a: Usage_priv; b: `, where `b` has been revoked.
fn read_privileges(
    grantee: &Grantee,
    [global, groups, compute_groups]: [&str; 3],
    snapshot: &mut Snapshot,
) -> Privileges {
    fn usable(cell: &str) -> impl Iterator<Item = &str> {
        let entries = cell.split(';').filter_map(|entry| entry.split_once(':'));
        entries.filter(|(_, privileges)| privileges.contains("sage_priv")).map(|(name, _)| name.trim())
    }
    for group in usable(groups).filter(|group| *group != NORMAL).filter_map(|group| group.parse().ok()) {
        snapshot.slots.insert(Slot::Grant { grantee: grantee.clone(), group }, Settings::default());
    }
    let admin = global.contains("Admin_priv");
    Privileges {
        every_group: admin || usable(groups).any(|name| name == "%"),
        every_compute_group: admin || usable(compute_groups).any(|name| name == "%"),
        compute_groups: usable(compute_groups).filter_map(|name| name.parse().ok()).collect(),
    }
}

fn add_properties(
    name: &str,
    UserProperties(set, rule_list): &UserProperties,
    accounts: &mut Accounts,
    snapshot: &mut Snapshot,
) {
    let rules = rule_list.split(',').map(str::trim);
    let Ok(user) = name.parse::<User>() else {
        let (group, rules) = (set.text(DEFAULT_GROUP).map(Into::into), rules.map(Into::into).collect());
        return snapshot.strangers.push(Dependent { description: format!("user {name}"), group, rules });
    };
    for (field, settings) in set.split() {
        snapshot.slots.insert(Slot::Property { user: user.clone(), field }, settings);
    }
    for rule in rules.filter(|rule| !rule.is_empty()).filter_map(|rule| rule.parse().ok()) {
        snapshot.slots.insert(Slot::Binding { user: user.clone(), rule }, Settings::default());
    }
    accounts.users.entry(user).or_default().rule_list.clone_from(rule_list);
}
