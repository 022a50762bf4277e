//! The statements that grant, revoke, activate and list privileges and roles.

use std::collections::BTreeSet;

use super::accounts::{Identity, is_built_in, label};
use super::privileges::{Granted, Object};
use super::{Context, groups};
use crate::catalog;
use crate::reply::{Error, Reply, Result, Rows};
use crate::sql::Parser;

/// The modelled privileges, in the order in which the engine lists them.
const PRIVILEGES: [&str; 13] = [
    "BLACKLIST",
    "GRANT",
    "NODE",
    "OPERATE",
    "ALTER",
    "DELETE",
    "DROP",
    "INSERT",
    "REFRESH",
    "SELECT",
    "UPDATE",
    "USAGE",
    "CREATE RESOURCE GROUP",
];

enum Grantee {
    User(Identity),
    Role(String),
}

fn granted_to<'a>(cx: &'a mut Context, grantee: &Grantee) -> Result<&'a mut Granted> {
    match grantee {
        Grantee::User(identity) => Ok(&mut cx.accounts.account_mut(identity)?.granted),
        Grantee::Role(role) if is_built_in(role) && role != "public" => {
            refuse!("role {role} is not mutable!")
        }
        Grantee::Role(role) => Ok(&mut cx.accounts.role_mut(role)?.granted),
    }
}

fn grantee(sql: &mut Parser) -> Result<Grantee> {
    if sql.eat("ROLE") {
        return sql.name().map(Grantee::Role);
    }
    sql.eat("USER");
    sql.account().map(Grantee::User)
}

fn object(cx: &mut Context, sql: &mut Parser) -> Result<Object> {
    let kinds = [
        "SYSTEM",
        "ALL RESOURCE GROUPS",
        "RESOURCE GROUP",
        "ALL MATERIALIZED VIEWS IN ALL DATABASES",
        "ALL TABLES IN ALL DATABASES",
        "ALL TABLES IN DATABASE",
        "TABLE",
    ];
    Ok(match sql.one_of(&kinds).unwrap_or("TABLE") {
        "SYSTEM" => Object::System,
        "ALL RESOURCE GROUPS" => Object::AllGroups,
        "RESOURCE GROUP" => match cx.groups.by_name.get(&groups::name(sql)?) {
            Some(group) => Object::Group(group.id),
            None => invalid!("cannot find resource group"),
        },
        "ALL MATERIALIZED VIEWS IN ALL DATABASES" => Object::AllViews,
        "ALL TABLES IN ALL DATABASES" => Object::AllTables,
        "ALL TABLES IN DATABASE" => Object::Database(sql.identifier()?),
        _ => {
            let part = |sql: &mut Parser| {
                if sql.eat("*") {
                    Ok("*".into())
                } else {
                    sql.identifier()
                }
            };
            match catalog::resolve(cx.session, &sql.separated(".", part)?) {
                (database, _) if database == "*" => Object::AllTables,
                (database, table) if table == "*" => Object::Database(database),
                table => {
                    cx.cluster.catalog.table(&table)?;
                    Object::Table(table)
                }
            }
        }
    })
}

/// Handles GRANT if `adding` is true, and REVOKE otherwise.
pub fn change(cx: &mut Context, sql: &mut Parser, adding: bool) -> Result<Reply> {
    let names = sql.partial().separated(",", |sql| {
        sql.one_of(&PRIVILEGES)
            .map(String::from)
            .or_else(|_| sql.name())
    })?;
    let object = sql.after("ON", |sql| object(cx, sql))?;
    sql.expect(if adding { "TO" } else { "FROM" })?;
    let grantee = grantee(sql)?;
    sql.end()?;
    cx.require("GRANT")?;
    let Some(object) = object else {
        return change_membership(cx, &grantee, names, adding);
    };
    let (kind, possible) = object.kind();
    let mut privileges = BTreeSet::new();
    for name in &names {
        match possible.iter().find(|privilege| *privilege == name) {
            Some(&("GRANT" | "NODE")) => {
                invalid!(
                    "Operation not permitted, '{name}' cannot be granted to user or role directly, \
                     use built-in role instead"
                )
            }
            Some(privilege) => privileges.insert(*privilege),
            None if PRIVILEGES.contains(&name.as_str()) => {
                invalid!("Cannot grant or revoke {name} on '{kind}' type object")
            }
            None => return Err(Error::declined(format_args!("the privilege {name}"))),
        };
    }
    let grants = &mut granted_to(cx, &grantee)?.grants;
    if !adding && !grants.contains_key(&object) {
        refuse!("There is no such grant defined");
    }
    let held = grants.entry(object).or_default();
    if adding {
        held.extend(privileges);
    } else {
        held.retain(|privilege| !privileges.contains(privilege));
    }
    grants.retain(|_, held| !held.is_empty());
    Ok(Reply::Done)
}

fn change_membership(
    cx: &mut Context,
    grantee: &Grantee,
    roles: Vec<String>,
    adding: bool,
) -> Result<Reply> {
    for role in &roles {
        cx.accounts.role_mut(role)?;
    }
    if roles.iter().any(|role| role == "public") {
        refuse!(
            "Granting role PUBLIC has no effect.  Every user and role has role PUBLIC implicitly granted."
        );
    }
    let held = &mut granted_to(cx, grantee)?.roles;
    if adding {
        held.extend(roles);
        return Ok(Reply::Done);
    }
    held.retain(|role| !roles.contains(role));
    if let Grantee::User(identity) = grantee {
        cx.accounts
            .account_mut(identity)?
            .default_roles
            .retain(|role| !roles.contains(role));
    }
    Ok(Reply::Done)
}

/// The roles that SET ROLE or SET DEFAULT ROLE asks for.
enum Selection {
    All,
    Only(Vec<String>),
}

fn selection(sql: &mut Parser) -> Result<Selection> {
    if sql.partial().eat("ALL") {
        return Ok(Selection::All);
    }
    if sql.eat("NONE") {
        return Ok(Selection::Only(Vec::new()));
    }
    Ok(Selection::Only(sql.separated(",", Parser::name)?))
}

/// Returns the selected roles, all of which must have been granted to the account.
fn selected(
    cx: &mut Context,
    identity: &Identity,
    selection: Selection,
) -> Result<BTreeSet<String>> {
    let granted = &cx.accounts.account_mut(identity)?.granted.roles;
    let Selection::Only(roles) = selection else {
        return Ok(granted.clone());
    };
    if let Some(role) = roles.iter().find(|role| !granted.contains(*role)) {
        refuse!("Role {role} is not granted to {}", label(identity));
    }
    Ok(roles.into_iter().collect())
}

pub fn set_roles(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let identity = cx.session.identity();
    let selection = if sql.eat("DEFAULT") {
        let defaults = &cx.accounts.account_mut(&identity)?.default_roles;
        Selection::Only(defaults.iter().cloned().collect())
    } else {
        selection(sql)?
    };
    sql.end()?;
    cx.session.active_roles = selected(cx, &identity, selection)?.into_iter().collect();
    Ok(Reply::Done)
}

pub fn set_default_roles(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let selection = selection(sql)?;
    sql.expect("TO")?;
    let identity = sql.account()?;
    sql.end()?;
    if identity != cx.session.identity() {
        cx.require("GRANT")?;
    }
    cx.accounts.account_mut(&identity)?.default_roles = selected(cx, &identity, selection)?;
    Ok(Reply::Done)
}

pub fn show(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let grantee = sql
        .after("FOR", grantee)?
        .unwrap_or_else(|| Grantee::User(cx.session.identity()));
    sql.end()?;
    let is_own = match &grantee {
        Grantee::User(identity) => *identity == cx.session.identity(),
        Grantee::Role(role) => cx
            .granted()
            .is_some_and(|granted| granted.roles.contains(role)),
    };
    if !is_own {
        cx.require("GRANT")?;
    }
    let (name, member, receiver) = match &grantee {
        Grantee::Role(role) if is_built_in(role) => {
            return Err(Error::declined("the grants of a built-in role"));
        }
        Grantee::Role(role) => (
            role.clone(),
            format!("ROLE {role}"),
            format!("ROLE '{role}'"),
        ),
        Grantee::User(identity) => (
            label(identity),
            label(identity),
            format!("USER {}", label(identity)),
        ),
    };
    let granted = granted_to(cx, &grantee)?;
    let mut roles = Vec::from_iter(granted.roles.clone());
    let grants = granted.grants.clone();
    roles.sort_by_key(|name| cx.accounts.roles.get(name).map(|role| role.id));
    let mut rows = Vec::new();
    if !roles.is_empty() {
        let statement = format!("GRANT '{}' TO {member}", roles.join("', '"));
        rows.push(vec![Some(name.clone()), None, Some(statement)]);
    }
    for (object, held) in grants {
        let Some(object) = object.label(cx) else {
            continue;
        };
        let held: Vec<_> = PRIVILEGES
            .into_iter()
            .filter(|privilege| held.contains(privilege))
            .collect();
        let statement = format!("GRANT {} ON {object} TO {receiver}", held.join(", "));
        rows.push(vec![
            Some(name.clone()),
            Some("default_catalog".into()),
            Some(statement),
        ]);
    }
    Rows {
        columns: ["UserIdentity", "Catalog", "Grants"].map(Into::into).into(),
        rows,
    }
    .into()
}
