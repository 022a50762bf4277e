//! Users, roles and user properties. Reading them takes the role user_admin, which routing by
//! classifier can do without.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, stream};

use crate::{
    api::Reason,
    engine::{
        failure::Cause,
        pool::Pool,
        property::{Properties, or_default, property},
        sql,
    },
    model::{
        Accounts, DEFAULT_GROUP, Dependent, Effect, Grantee, PARTITION_LIMIT, Problem, Settings,
        Snapshot, Statement, Unit::*, User,
    },
};

pub(super) const TIMEOUT: &str = "queryTimeout";
pub(super) const CONNECTIONS: &str = "maxUserConnections";
/// Comes before every classifier. Sluice reads it, and never writes it.
const PINNED_GROUP: &str = "session.resource_group";

/// An empty value removes a `session.` key.
pub(super) fn properties() -> Properties {
    Properties(vec![
        property(TIMEOUT, "session.query_timeout", Seconds, ""),
        property(
            PARTITION_LIMIT,
            "session.scan_olap_partition_num_limit",
            Count,
            "",
        ),
        property(CONNECTIONS, "max_user_connections", Count, "1024"),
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

pub(super) fn render(user: &User, field: &str, to: Option<&Settings>) -> Statement {
    set_properties(
        user,
        properties().write(&or_default(&properties(), field, to)),
    )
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
    /// Users whose names Sluice cannot manage, and who are pinned to a group.
    pub unmanaged_dependents: Vec<Dependent>,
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
    let mut unmanaged_dependents = Vec::new();
    let mut distinct: BTreeSet<Arc<Settings>> = BTreeSet::new();
    while let Some((reply, name)) = replies.next().await {
        let Some(set) = reply? else {
            accounts.users.remove(name.as_str());
            continue;
        };
        if let Some(account) = accounts.users.get_mut(name.as_str()) {
            account.properties = distinct.get(&set).cloned().unwrap_or_else(|| Arc::new(set));
            distinct.insert(account.properties.clone());
        } else if let Some(group) = set.text(DEFAULT_GROUP) {
            unmanaged_dependents.push(Dependent {
                description: format!("the default group of user {name:?}"),
                group: Some(group.into()),
                rules: Vec::new(),
            });
        }
    }
    // A map that is built in one go has full nodes, and takes half the memory.
    accounts.users = accounts.users.into_iter().collect();
    Ok(AccountReading {
        accounts,
        unmanaged_dependents,
    })
}

/// The properties that are not at their default, or `None` if the user has just been dropped.
async fn read_properties(pool: &Pool, name: &str) -> Result<Option<Settings>, Problem> {
    let query = format!("SHOW PROPERTY FOR {}", sql::literal(name));
    let table = match pool.try_query(&query).await {
        Err(failure) if failure.cause == Cause::UnknownUser => return Ok(None),
        reply => reply?,
    };
    let pairs: Vec<[&str; 2]> = table.select(["Key", "Value"])?.collect();
    let value = |key: &str| {
        pairs
            .iter()
            .find(|[known, _]| known.eq_ignore_ascii_case(key))
            .map(|[_, value]| *value)
    };
    let mut properties = properties();
    properties
        .0
        .push(property(DEFAULT_GROUP, PINNED_GROUP, Text, ""));
    Ok(Some(properties.read(value).unlike(&properties.defaults())))
}

/// The `max_user_connections` of a user with these properties.
pub(super) fn connection_limit(set: &Settings) -> Option<i64> {
    properties().defaults().overlaid(set).number(CONNECTIONS)
}
