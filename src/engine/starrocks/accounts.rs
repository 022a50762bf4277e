//! Users, roles and user properties. Reading them takes the role user_admin, which routing by
//! classifier can do without.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, stream};

use super::variables::{self, GROUP_ID, GROUP_NAME, TIMEOUT};
use crate::{
    api::Reason,
    engine::{
        failure::Cause,
        pool::Pool,
        property::{Properties, Property, property},
        sql,
    },
    model::{
        Accounts, Effect, Grantee, PARTITION_LIMIT, Problem, Settings, Snapshot, Statement,
        Unit::*, User, Value, list,
    },
};

pub(super) const CONNECTIONS: &str = "maxUserConnections";
const CONNECTION_LIMIT: Property = property(CONNECTIONS, "max_user_connections", Count, "1024");
/// The field that names a user's other session variables, which Sluice neither reads nor writes.
pub(super) const OTHER_VARIABLES: &str = "otherVariables";

/// The properties that Sluice writes.
pub(super) fn properties() -> Properties {
    Properties::new(vec![
        property(TIMEOUT.field, "session.query_timeout", Seconds, ""),
        property(
            PARTITION_LIMIT,
            "session.scan_olap_partition_num_limit",
            Count,
            "",
        ),
        property(GROUP_NAME.field, "session.resource_group", Text, ""),
        CONNECTION_LIMIT,
    ])
}

pub(super) fn may_exist(user: &User, snapshot: &Snapshot) -> bool {
    snapshot.accounts_unknown.is_some() || snapshot.accounts.users.contains_key(user)
}

/// Classifiers and properties go by the user name, so any host will do.
pub(super) fn check_exists(account: &Grantee, snapshot: &Snapshot) -> Result<(), Problem> {
    let (exists, account) = match account {
        Grantee::Login(login) => (
            may_exist(&login.user, snapshot),
            format!("user {}", login.user),
        ),
        Grantee::Role(role) => (
            snapshot.accounts_unknown.is_some() || snapshot.accounts.roles.contains_key(role),
            account.to_string(),
        ),
    };
    if exists {
        return Ok(());
    }
    Err(Reason::AccountNotFound.because(format!(
        "{account} does not exist, and Sluice creates no accounts; create it, or correct the name"
    )))
}

/// An empty value removes a property. The default connection limit cannot be written out, because
/// it may be above `qe_max_connection`.
pub(super) fn render(user: &User, field: &str, to: Option<&Settings>) -> Option<Statement> {
    let properties = properties();
    let values = match to {
        Some(to) => properties.write(to),
        None => vec![(properties.get(field)?.key, String::new())],
    };
    Some(set_properties(user, values))
}

pub(super) fn set_properties(user: &User, values: Vec<(&'static str, String)>) -> Statement {
    let text = format!(
        "ALTER USER {} SET PROPERTIES ({})",
        sql::literal(user),
        sql::assignments(values.clone())
    );
    let user = user.clone();
    Statement::new(text, Effect::SetProperties { user, values })
}

/// The accounts that one read has found.
#[derive(Default)]
pub(super) struct AccountReading {
    pub accounts: Accounts,
    /// The users whose names no resource can have, if they have properties.
    pub unmanaged_users: Vec<(String, Settings)>,
}

impl AccountReading {
    /// Each user whose `session.resource_group_id` is set, and that id.
    pub fn group_ids(&self) -> impl Iterator<Item = (&str, i64)> {
        let managed = self.accounts.users.iter();
        let managed = managed.map(|(user, account)| (&**user, &*account.properties));
        let unmanaged = self.unmanaged_users.iter().map(|(user, it)| (&**user, it));
        let users = managed.chain(unmanaged);
        users.filter_map(|(user, properties)| Some((user, properties.number(GROUP_ID.field)?)))
    }
}

/// Reads every role, and the users whose name is wanted. No statement lists the properties of all
/// users, so this takes one for each.
pub(super) async fn read(
    pool: &Pool,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<AccountReading, Problem> {
    let (users, roles) = tokio::try_join!(pool.query("SHOW USERS"), pool.query("SHOW ROLES"))?;
    let mut accounts = Accounts::default();
    for [name] in roles.select(["Name"])? {
        if let Ok(name) = name.parse() {
            accounts.roles.entry(name).or_default();
        }
    }
    let mut names = BTreeSet::new();
    for [identity] in users.select(["User"])? {
        // `'name'@'host'`, or `'name'@['domain']`
        let parts = identity
            .strip_prefix('\'')
            .and_then(|rest| rest.rsplit_once("'@"));
        let Some((name, host)) = parts.filter(|(name, _)| is_wanted(name)) else {
            continue;
        };
        names.insert(name.to_owned());
        let Ok(user) = name.parse() else {
            continue;
        };
        let hosts = &mut accounts.users.entry(user).or_default().hosts;
        if let Ok(host) = host.replace('\'', "").parse() {
            hosts.reserve_exact(1);
            hosts.push((host, Default::default()));
        }
    }
    drop((users, roles));

    // Half of the connections are left for whatever else is under way.
    let mut replies = stream::iter(names)
        .map(|name| async move { (read_properties(pool, &name).await, name) })
        .buffered(pool.room().div_ceil(2));
    let mut unmanaged_users = Vec::new();
    let mut distinct: BTreeSet<Arc<Settings>> = BTreeSet::new();
    while let Some((reply, name)) = replies.next().await {
        let Some(set) = reply? else {
            accounts.users.remove(name.as_str());
            continue;
        };
        if let Some(account) = accounts.users.get_mut(name.as_str()) {
            account.properties = distinct.get(&set).cloned().unwrap_or_else(|| Arc::new(set));
            distinct.insert(account.properties.clone());
        } else if !set.is_empty() {
            unmanaged_users.push((name, set));
        }
    }
    // A map that is built in one go has full nodes, and takes half the memory.
    accounts.users = accounts.users.into_iter().collect();
    Ok(AccountReading {
        accounts,
        unmanaged_users,
    })
}

/// The properties that are not at their default, or `None` if the user has just been dropped.
async fn read_properties(pool: &Pool, name: &str) -> Result<Option<Settings>, Problem> {
    let query = format!("SHOW PROPERTY FOR {}", sql::literal(name));
    let table = match pool.try_query(&query).await {
        Err(failure) if failure.cause == Cause::UnknownUser => return Ok(None),
        reply => reply?,
    };
    let (mut set, mut others) = (Settings::default(), Vec::new());
    for [key, text] in table.select(["Key", "Value"])? {
        if key == CONNECTION_LIMIT.key && text != CONNECTION_LIMIT.default {
            set = set.with(CONNECTIONS, CONNECTION_LIMIT.read(text));
        } else if let Some(name) = key.strip_prefix("session.") {
            match variables::named(name) {
                Some(variable) => set = set.with(variable.field, variable.read(text)),
                None => others.push(key),
            }
        }
    }
    if !others.is_empty() {
        set = set.with(OTHER_VARIABLES, Value::text(&list(others)));
    }
    Ok(Some(set))
}

/// The `max_user_connections` of a user with these properties.
pub(super) fn connection_limit(set: &Settings) -> Option<i64> {
    properties().defaults().overlaid(set).number(CONNECTIONS)
}
