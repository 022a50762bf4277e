//! Users and roles. Grants belong to an account or a role, and properties to a user's name.

use std::collections::{BTreeMap, BTreeSet};

use super::privileges::Granted;
use super::{Context, properties, user_properties, variables};
use crate::cluster::{Cluster, Session};
use crate::reply::{Error, Reply, Result, Rows};
use crate::settings::Values;
use crate::sql::{Parser, like};
use crate::wire::Credentials;

const BUILT_IN_ROLES: [(&str, &str); 6] = [
    (
        "root",
        "built-in root role which has all privileges on all objects",
    ),
    ("db_admin", "built-in database administration role"),
    ("cluster_admin", "built-in cluster administration role"),
    ("user_admin", "built-in user administration role"),
    ("security_admin", "built-in security administration role"),
    ("public", "built-in public role which is owned by any user"),
];

/// A user's name and a host pattern.
pub type Identity = (String, String);

pub struct Accounts {
    pub users: BTreeMap<String, User>,
    pub roles: BTreeMap<String, Role>,
}

#[derive(Default)]
pub struct User {
    /// The user's accounts, by host pattern.
    accounts: BTreeMap<String, Account>,
    pub properties: Values,
}

#[derive(Default)]
pub struct Account {
    password: String,
    pub granted: Granted,
    /// The roles that are active after a login.
    pub default_roles: BTreeSet<String>,
}

#[derive(Default)]
pub struct Role {
    /// The engine lists an account's roles in the order of their ids.
    pub id: u64,
    comment: Option<String>,
    pub granted: Granted,
}

pub fn is_built_in(role: &str) -> bool {
    BUILT_IN_ROLES.iter().any(|(name, _)| *name == role)
}

/// Whether a text matches `\w+`.
pub fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub fn label((user, host): &Identity) -> String {
    format!("'{user}'@'{host}'")
}

impl Accounts {
    pub fn new() -> Self {
        let role = |(name, comment): (&str, &str)| {
            (
                name.into(),
                Role {
                    comment: Some(comment.into()),
                    ..Role::default()
                },
            )
        };
        let mut accounts = Self {
            users: BTreeMap::new(),
            roles: BUILT_IN_ROLES.map(role).into(),
        };
        accounts.add(
            ("root".into(), "%".into()),
            String::new(),
            ["root".into()].into(),
        );
        accounts
    }

    fn add(&mut self, (user, host): Identity, password: String, default_roles: BTreeSet<String>) {
        let granted = Granted {
            roles: default_roles.clone(),
            ..Granted::default()
        };
        self.users.entry(user).or_default().accounts.insert(
            host,
            Account {
                password,
                granted,
                default_roles,
            },
        );
    }

    pub fn account(&self, user: &str, host: &str) -> Option<&Account> {
        self.users.get(user)?.accounts.get(host)
    }

    pub fn account_mut(&mut self, identity @ (user, host): &Identity) -> Result<&mut Account> {
        match self
            .users
            .get_mut(user)
            .and_then(|user| user.accounts.get_mut(host))
        {
            Some(account) => Ok(account),
            None => invalid!("cannot find user {}!", label(identity)),
        }
    }

    pub fn role_mut(&mut self, name: &str) -> Result<&mut Role> {
        match self.roles.get_mut(name) {
            Some(role) => Ok(role),
            None => invalid!("cannot find role {name}!"),
        }
    }

    /// Returns the user, host pattern and account that the client may log in to, if there is one.
    fn authenticate(
        &self,
        session: &Session,
        credentials: &Credentials,
    ) -> Option<(&User, &str, &Account)> {
        let client = session.client.to_string();
        let user = self.users.get(&credentials.user)?;
        // `%` sorts first, so searching from the end tries the more specific hosts first.
        let (host, account) = user
            .accounts
            .iter()
            .rfind(|(host, _)| like(host, &client))?;
        if !credentials.match_password(&account.password) {
            return None;
        }
        Some((user, host, account))
    }

    pub fn login(
        &self,
        cluster: &Cluster,
        session: &mut Session,
        credentials: &Credentials,
    ) -> Result<()> {
        let name = &credentials.user;
        let Some((user, host, account)) = self.authenticate(session, credentials) else {
            return Err(Error::sent(
                1045,
                format_args!(
                    "Access denied for user '{name}' {}",
                    credentials.password_note()
                ),
            ));
        };
        let limit = user_properties::connection_limit(user);
        if cluster.sessions_of_same_user(session) >= limit {
            refuse!(
                "Reach user-level(qualifiedUser: {name}) connection limit, currentUserMaxConn={limit}"
            );
        }
        let activates_all =
            variables::changed_globally(cluster, "activate_all_roles_on_login").is_some();
        let roles = if activates_all {
            &account.granted.roles
        } else {
            &account.default_roles
        };
        session.active_roles = roles.iter().cloned().collect();
        session.host = host.into();
        user_properties::apply(cluster, user, session);
        Ok(())
    }
}

pub fn create_user(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let if_not_exists = sql.eat("IF NOT EXISTS");
    let identity = sql.account()?;
    let password = sql
        .partial()
        .after("IDENTIFIED BY", Parser::literal)?
        .unwrap_or_default();
    let roles = sql
        .after("DEFAULT ROLE", |sql| sql.separated(",", Parser::name))?
        .unwrap_or_default();
    sql.end()?;
    let name = &identity.0;
    if !name.get(..1).is_some_and(is_word) || !is_word(&name.replace(['.', '-', '/'], "")) {
        invalid!("invalid user name: {name}");
    }
    for role in &roles {
        cx.accounts.role_mut(role)?;
    }
    cx.require("GRANT")?;
    match cx.accounts.account(name, &identity.1) {
        Some(_) if if_not_exists => {}
        Some(_) => invalid!(
            "Operation CREATE USER failed for {} : user already exists",
            label(&identity)
        ),
        None => cx
            .accounts
            .add(identity, password, roles.into_iter().collect()),
    }
    Ok(Reply::Done)
}

pub fn alter_user(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.eat("IF EXISTS");
    let identity = sql.account()?;
    if let Some(pairs) = sql.after("SET PROPERTIES", properties)? {
        sql.end()?;
        return user_properties::change(cx, &identity.0, pairs);
    }
    sql.partial().expect("IDENTIFIED BY")?;
    let password = sql.literal()?;
    sql.end()?;
    change_password(cx, &identity, password)
}

pub fn set_password(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let identity = sql
        .partial()
        .after("FOR", Parser::account)?
        .unwrap_or_else(|| cx.session.identity());
    sql.expect("= PASSWORD")?;
    let password = sql.list(Parser::literal)?.swap_remove(0);
    sql.end()?;
    change_password(cx, &identity, password)
}

fn change_password(cx: &mut Context, identity: &Identity, password: String) -> Result<Reply> {
    if *identity != cx.session.identity() {
        cx.require("GRANT")?;
    }
    cx.accounts.account_mut(identity)?.password = password;
    Ok(Reply::Done)
}

pub fn drop_user(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let if_exists = sql.eat("IF EXISTS");
    let identity = sql.account()?;
    sql.end()?;
    cx.require("GRANT")?;
    let (name, host) = &identity;
    if cx.accounts.account(name, host).is_none() {
        if if_exists {
            return Ok(Reply::Done);
        }
        invalid!(
            "Operation DROP USER failed for {} : user not exists",
            label(&identity)
        );
    }
    if name == "root" {
        invalid!(
            "Operation DROP USER failed for {} : cannot drop user root",
            label(&identity)
        );
    }
    if let Some(user) = cx.accounts.users.get_mut(name) {
        user.accounts.remove(host);
        if user.accounts.is_empty() {
            cx.accounts.users.remove(name);
        }
    }
    Ok(Reply::Done)
}

pub fn create_role(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let if_not_exists = sql.eat("IF NOT EXISTS");
    let name = sql.name()?;
    let comment = sql.partial().after("COMMENT", Parser::literal)?;
    sql.end()?;
    if !is_word(&name) || name.starts_with(|c: char| c.is_ascii_digit()) {
        invalid!("invalid role format: {name}");
    }
    cx.require("GRANT")?;
    if cx.accounts.roles.contains_key(&name) && !if_not_exists {
        invalid!("Operation CREATE ROLE failed for {name} : role already exists");
    }
    cx.accounts.roles.entry(name).or_insert_with(|| Role {
        id: cx.cluster.next_id(),
        comment,
        ..Role::default()
    });
    Ok(Reply::Done)
}

pub fn drop_role(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let if_exists = sql.eat("IF EXISTS");
    let name = sql.name()?;
    sql.partial().end()?;
    cx.require("GRANT")?;
    if is_built_in(&name) {
        refuse!("role {name} cannot be dropped!");
    }
    if cx.accounts.roles.remove(&name).is_none() && !if_exists {
        invalid!("Operation DROP ROLE failed for {name} : role not exists");
    }
    for account in cx
        .accounts
        .users
        .values_mut()
        .flat_map(|user| user.accounts.values_mut())
    {
        account.granted.roles.remove(&name);
        account.default_roles.remove(&name);
    }
    for role in cx.accounts.roles.values_mut() {
        role.granted.roles.remove(&name);
    }
    Ok(Reply::Done)
}

pub fn show_users(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.end()?;
    cx.require("GRANT")?;
    let accounts = cx.accounts.users.iter().flat_map(|(name, user)| {
        user.accounts
            .keys()
            .map(|host| (name.clone(), host.clone()))
    });
    Rows::new("User", accounts.map(|identity| [label(&identity)])).into()
}

pub fn show_roles(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.end()?;
    cx.require("GRANT")?;
    let rows = Rows::by_column(
        "Name,Builtin,Comment",
        &cx.accounts.roles,
        |&(name, role), column| match column {
            "Name" => Some(name.clone()),
            "Builtin" => Some(is_built_in(name).to_string()),
            _ => role.comment.clone(),
        },
    );
    rows.into()
}
