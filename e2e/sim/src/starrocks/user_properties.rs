//! The properties of a user's name. They are defaults that apply at login, and users may edit their
//! own.

use super::accounts::User;
use super::{Context, is_4_1, variables};
use crate::cluster::{Cluster, Session};
use crate::reply::{Error, Reply, Result, Rows};
use crate::settings::Values;
use crate::sql::{Parser, like};

const CONNECTIONS: &str = "max_user_connections";
const DEFAULTS: [(&str, &str); 3] = [
    (CONNECTIONS, "1024"),
    ("catalog", "default_catalog"),
    ("database", ""),
];

fn with_defaults(user: &User) -> Values {
    DEFAULTS
        .into_iter()
        .map(|(key, value)| (key.into(), value.into()))
        .chain(user.properties.clone())
        .collect()
}

pub fn connection_limit(user: &User) -> usize {
    with_defaults(user)[CONNECTIONS].parse().unwrap_or_default()
}

/// On 3.5, a `session.` property is ignored while the variable's global value differs from its
/// default.
pub fn apply(cluster: &Cluster, user: &User, session: &mut Session) {
    for (key, value) in &user.properties {
        let Some(name) = key.strip_prefix("session.") else {
            continue;
        };
        if !is_4_1(cluster) && variables::changed_globally(cluster, name).is_some() {
            continue;
        }
        if let Ok((name, value)) = variables::check_assignment(cluster, name, Some(value), false) {
            session.variables.insert(name, value);
        }
    }
    session.database = user.properties.get("database").cloned().unwrap_or_default();
}

pub fn set(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let name = sql
        .after("FOR", Parser::literal)?
        .unwrap_or_else(|| cx.session.user.clone());
    let pairs = sql.separated(",", |sql| sql.pair(Parser::literal))?;
    sql.end()?;
    if pairs
        .iter()
        .any(|(key, _)| !key.eq_ignore_ascii_case(CONNECTIONS))
    {
        refuse!(
            "Getting syntax error. Detail message: Please use ALTER USER syntax to set user properties.."
        );
    }
    change(cx, &name, pairs)
}

/// Sets all of the properties, or none if one is invalid. An empty value removes its property.
pub fn change(cx: &mut Context, name: &str, pairs: Vec<(String, String)>) -> Result<Reply> {
    if name != cx.session.user {
        cx.require("GRANT")?;
    }
    let fold = |key: String| {
        if key.contains('.') {
            key
        } else {
            key.to_lowercase()
        }
    };
    let pairs: Vec<_> = pairs
        .into_iter()
        .map(|(key, value)| (fold(key), value))
        .collect();
    for (key, value) in &pairs {
        check(cx, key, value)?;
    }
    let Some(user) = cx.accounts.users.get_mut(name) else {
        refuse!("user '{name}' doesn't exist")
    };
    user.properties.extend(pairs);
    user.properties.retain(|_, value| !value.is_empty());
    Ok(Reply::Done)
}

fn check(cx: &Context, key: &str, value: &str) -> Result<()> {
    if let Some(name) = key.strip_prefix("session.") {
        let text = if value.is_empty() { None } else { Some(value) };
        variables::check_assignment(cx.cluster, name, text, false)?;
        return Ok(());
    }
    let most = cx.config("qe_max_connection").parse().unwrap_or(i64::MAX);
    match (key, value.parse::<i64>()) {
        (CONNECTIONS | "catalog" | "database", _) if value.is_empty() => Ok(()),
        (CONNECTIONS, Err(_)) => refuse!("{key} is not a number"),
        (CONNECTIONS, Ok(..1 | 10_001..)) => {
            refuse!("{key} is not valid, the value must be between 1 and 10000")
        }
        (CONNECTIONS, Ok(limit)) if limit > most => {
            refuse!("{key} is not valid, the value must be less than qe_max_connection({most})")
        }
        ("catalog", _) if value != "default_catalog" => Err(Error::declined("another catalog")),
        ("database", _) if !cx.cluster.catalog.databases.contains_key(value) => {
            refuse!("{value} not exists")
        }
        (CONNECTIONS | "catalog" | "database", _) => Ok(()),
        _ => refuse!("Unknown user property({key})"),
    }
}

/// Lists a user's properties. The engine matches LIKE only against the part of a key before its
/// dot.
pub fn show(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let name = sql
        .after("FOR", Parser::literal)?
        .unwrap_or_else(|| cx.session.user.clone());
    let pattern = sql
        .after("LIKE", Parser::literal)?
        .unwrap_or_else(|| "%".into());
    sql.end()?;
    if name != cx.session.user {
        cx.require("GRANT")?;
    }
    let Some(user) = cx.accounts.users.get(&name) else {
        invalid!("Unknown user: {name}")
    };
    let rows = with_defaults(user)
        .into_iter()
        .filter(|(key, _)| key.split('.').take(1).any(|head| like(&pattern, head)));
    Rows::new("Key,Value", rows.map(Into::into)).into()
}
