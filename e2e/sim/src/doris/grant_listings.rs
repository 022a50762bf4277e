//! The statements and the system table that list grants.

use std::collections::BTreeMap;

use super::accounts::{Account, Identity, OWN_ROLE, Role};
use super::privileges::{Grants, Object, Privilege, Privileges, join_names};
use super::{Context, release};
use crate::options::Engine;
use crate::reply::{Cell, Reply, Result, Rows};
use crate::sql::Parser;

/// The grants that belong in a column of a listing.
fn cell(engine: Engine, grants: &Grants, column: &str, wildcards: bool) -> Cell {
    let entries = grants.iter().filter_map(|(object, held)| {
        let held = || {
            if engine.is_2_0() {
                held.iter().map(|it| it.name() + " ").collect()
            } else {
                join_names(held, ",")
            }
        };
        match (object, column) {
            (Object::Global, "GlobalPrivs") => Some(held()),
            (Object::Catalog, "CatalogPrivs")
            | (Object::Database(_), "DatabasePrivs")
            | (Object::Table(_), "TablePrivs")
            | (Object::Group(_), "WorkloadGroupPrivs") => {
                Some(format!("{}: {}", object.label(engine, wildcards), held()))
            }
            (Object::Compute(name), "CloudClusterPrivs" | "ComputeGroupPrivs") => Some(format!(
                "{name}: {}",
                held().replace("Usage", "Cluster_usage")
            )),
            _ => None,
        }
    });
    let text = entries.collect::<Vec<_>>().join("; ");
    if text.is_empty() { None } else { Some(text) }
}

/// The columns that follow `TablePrivs`.
fn last_columns(engine: Engine) -> String {
    let mut columns = String::from("ResourcePrivs,");
    if release::SINCE_3_0.contains(&engine) {
        columns += "CloudClusterPrivs,CloudStagePrivs,StorageVaultPrivs,";
    }
    columns += "WorkloadGroupPrivs";
    if release::SINCE_3_1.contains(&engine) {
        columns += ",ComputeGroupPrivs";
    }
    columns
}

fn is_listed(cx: &Context, role: &str) -> bool {
    !role.starts_with(OWN_ROLE) || cx.variable("show_user_default_role") == "true"
}

/// An account's direct and inherited grants, without those that were revoked.
fn merged(cx: &Context, (user, host): &Identity) -> Grants {
    let mut merged = BTreeMap::<_, Privileges>::new();
    for (object, held) in cx
        .doris
        .accounts
        .grants(user, host)
        .filter(|(_, held)| !held.is_empty())
    {
        merged.entry(object.clone()).or_default().extend(held);
    }
    merged.into_iter().collect()
}

fn list_accounts(cx: &Context, identities: impl Iterator<Item = Identity>) -> Result<Reply> {
    let comment = if cx.engine.is_2_0() { "" } else { "Comment," };
    let privileges = format!(
        "GlobalPrivs,CatalogPrivs,DatabasePrivs,TablePrivs,ColPrivs,{}",
        last_columns(cx.engine)
    );
    let columns = format!("UserIdentity,{comment}Password,Roles,{privileges}");
    let accounts = identities.filter_map(|id| {
        Some((
            cx.doris.accounts.account(&id.0, &id.1)?,
            merged(cx, &id),
            id,
        ))
    });
    Rows::by_column(&columns, accounts, |(account, grants, identity), column| {
        account_cell(cx, identity, account, grants, column)
    })
    .into()
}

fn account_cell(
    cx: &Context,
    identity: &Identity,
    account: &Account,
    grants: &Grants,
    column: &str,
) -> Cell {
    match column {
        "UserIdentity" => Some(cx.engine.account(identity)),
        "Comment" => Some(account.comment.clone()),
        "Password" if account.password.is_empty() => Some("No".into()),
        "Password" => Some("Yes".into()),
        "Roles" => {
            let listed = account.roles.iter().filter(|role| is_listed(cx, role));
            let names: Vec<_> = listed.map(|role| cx.engine.qualify(role)).collect();
            Some(names.join(","))
        }
        _ => cell(cx.engine, grants, column, false),
    }
}

pub fn show(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let own = cx.session.identity();
    let identity = sql
        .after("FOR", Parser::account)?
        .unwrap_or_else(|| own.clone());
    sql.end()?;
    if identity != own {
        cx.check_user_name(&identity)?;
        cx.require(Privilege::Grant, "GRANT")?;
    }
    if !cx.doris.accounts.exists(&identity) {
        refuse!("User: {} does not exist", cx.engine.account(&identity));
    }
    list_accounts(cx, [identity].into_iter())
}

pub fn show_all(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.end()?;
    cx.require(Privilege::Grant, "GRANT")?;
    list_accounts(cx, cx.doris.accounts.identities())
}

pub fn show_roles(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.end()?;
    cx.require(Privilege::Grant, "GRANT")?;
    let comment = if cx.engine.is_2_0() { "" } else { "Comment," };
    let mut columns =
        format!("Name,{comment}Users,GlobalPrivs,CatalogPrivs,DatabasePrivs,TablePrivs,");
    columns += &last_columns(cx.engine);
    if cx.engine.is_2_0() {
        columns = columns.replace(",WorkloadGroupPrivs", "");
    }
    let roles = cx
        .doris
        .accounts
        .roles
        .iter()
        .filter(|(name, _)| is_listed(cx, name));
    let roles = roles.map(|(name, role)| {
        let mut grants = role.grants.clone();
        grants.sort_by_cached_key(|(object, _)| object.bucket(cx.engine, role.grants.len()));
        (name, role, grants)
    });
    let rows = Rows::by_column(
        &columns,
        roles,
        |(name, role, grants), column| match column {
            "Name" => Some(cx.engine.qualify(name)),
            "Comment" => role.comment.clone(),
            "Users" => Some(
                role.members
                    .iter()
                    .map(|member| cx.engine.account(member))
                    .collect::<Vec<_>>()
                    .join(", "),
            ),
            _ => cell(cx.engine, grants, column, true),
        },
    );
    rows.into()
}

/// The rows of `information_schema.workload_group_privileges`.
pub fn table(cx: &Context) -> Rows {
    let sees_all = cx.has(Privilege::Grant);
    let own = cx.session.identity();
    let is_visible = |role: &Role| sees_all || role.members.contains(&own);
    let mut rows = Vec::new();
    for identity in cx.doris.accounts.identities() {
        if sees_all || identity == own {
            rows.extend(group_rows(
                &cx.engine.account(&identity),
                &merged(cx, &identity),
            ));
        }
    }
    for (name, role) in &cx.doris.accounts.roles {
        if !name.starts_with(OWN_ROLE) && is_visible(role) {
            rows.extend(group_rows(name, &role.grants));
        }
    }
    Rows::new(
        "GRANTEE,WORKLOAD_GROUP_NAME,PRIVILEGE_TYPE,IS_GRANTABLE",
        rows,
    )
}

/// One row for each workload group on which a user or role has a privilege.
fn group_rows(grantee: &str, grants: &Grants) -> Vec<[String; 4]> {
    let may_grant = grants.iter().any(|(object, held)| {
        *object == Object::Global
            && (held.contains(&Privilege::Admin) || held.contains(&Privilege::Grant))
    });
    let grantable = if may_grant { "YES" } else { "NO" };
    let mut rows = Vec::new();
    for (object, held) in grants {
        if let Object::Group(group) = object
            && !held.is_empty()
        {
            rows.push([
                grantee.into(),
                group.clone(),
                join_names(held, ","),
                grantable.into(),
            ]);
        }
    }
    rows
}
