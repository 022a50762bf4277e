//! Which statements there are, and which of them need the leader.

use std::time::Duration;

use super::privileges::Object;
use super::{
    Context, accounts, blacklist, digests, explain, grants, groups, nodes, query, query_listings,
    queue, user_properties, variables, views,
};
use crate::catalog;
use crate::cluster::Health;
use crate::reply::{Error, Reply, Result, Rows};
use crate::sql::Parser;

#[derive(PartialEq)]
enum Route {
    Local,
    Leader,
}
use Route::{Leader, Local};

type Handler = fn(&mut Context, &mut Parser) -> Result<Reply>;

/// A statement is handled by the first row whose words it starts with.
const STATEMENTS: &[(&str, Route, Handler)] = &[
    ("SELECT", Local, query::select),
    ("INSERT INTO", Leader, query::insert),
    ("EXPLAIN", Local, explain::explain),
    ("KILL QUERY", Local, queue::kill),
    ("USE", Local, enter_database),
    ("SET PROPERTY", Leader, user_properties::set),
    ("SET PASSWORD", Leader, accounts::set_password),
    ("SET DEFAULT ROLE", Leader, grants::set_default_roles),
    ("SET ROLE", Local, grants::set_roles),
    ("SET GLOBAL", Leader, |cx, sql| {
        variables::set(cx, sql, true)
    }),
    ("SET", Local, |cx, sql| variables::set(cx, sql, false)),
    ("REFRESH CONNECTIONS FORCE", Leader, variables::refresh),
    ("CREATE RESOURCE GROUP", Leader, groups::create),
    ("ALTER RESOURCE GROUP", Leader, groups::alter),
    ("DROP RESOURCE GROUP", Leader, groups::drop),
    ("SHOW RESOURCE", Local, |cx, sql| {
        groups::show(cx, sql, false)
    }),
    ("SHOW VERBOSE RESOURCE", Local, |cx, sql| {
        groups::show(cx, sql, true)
    }),
    ("SHOW USAGE RESOURCE", Local, query_listings::show_usage),
    ("SHOW RUNNING QUERIES", Leader, query_listings::show_slots),
    (
        "SHOW PROC '/global_current_queries'",
        Local,
        query_listings::show_queries,
    ),
    ("SHOW PROC", Local, views::show_proc),
    (
        "SHOW FULL PROCESSLIST",
        Local,
        query_listings::show_sessions,
    ),
    ("SYNC", Leader, |_, sql| sql.end().map(|()| Reply::Done)),
    ("ADD SQLBLACKLIST", Leader, blacklist::add),
    ("DELETE SQLBLACKLIST", Leader, blacklist::delete),
    ("SHOW SQLBLACKLIST", Local, blacklist::show),
    ("ADD SQL DIGEST BLACKLIST", Leader, digests::add),
    ("DELETE SQL DIGEST BLACKLIST", Leader, digests::delete),
    ("SHOW SQL DIGEST BLACKLIST", Local, digests::show),
    ("CREATE USER", Leader, accounts::create_user),
    ("ALTER USER", Leader, accounts::alter_user),
    ("DROP USER", Leader, accounts::drop_user),
    ("CREATE ROLE", Leader, accounts::create_role),
    ("DROP ROLE", Leader, accounts::drop_role),
    ("GRANT", Leader, |cx, sql| grants::change(cx, sql, true)),
    ("REVOKE", Leader, |cx, sql| grants::change(cx, sql, false)),
    ("SHOW USERS", Local, accounts::show_users),
    ("SHOW ROLES", Local, accounts::show_roles),
    ("SHOW GRANTS", Local, grants::show),
    ("SHOW PROPERTY", Local, user_properties::show),
    ("SHOW VARIABLES", Local, |cx, sql| {
        variables::show(cx, sql, false, false)
    }),
    ("SHOW SESSION VARIABLES", Local, |cx, sql| {
        variables::show(cx, sql, false, false)
    }),
    ("SHOW VERBOSE VARIABLES", Local, |cx, sql| {
        variables::show(cx, sql, false, true)
    }),
    ("SHOW GLOBAL VARIABLES", Local, |cx, sql| {
        variables::show(cx, sql, true, false)
    }),
    ("ADMIN SHOW FRONTEND CONFIG", Local, nodes::show_config),
    ("ADMIN SET FRONTEND CONFIG", Local, nodes::set_config),
    ("SHOW FRONTENDS", Leader, nodes::show_frontends),
    ("SHOW BACKENDS", Leader, nodes::show_backends),
    ("SHOW COMPUTE NODES", Leader, nodes::show_compute_nodes),
    ("ALTER SYSTEM", Leader, nodes::alter_system),
    ("SHOW DATABASES", Local, show_databases),
    ("CREATE DATABASE", Leader, |cx, sql| {
        may_change_schemas(cx).and_then(|()| catalog::create_database(cx.cluster, sql))
    }),
    ("DROP DATABASE", Leader, |cx, sql| {
        may_change_schemas(cx).and_then(|()| cx.cluster.catalog.drop_database(sql))
    }),
    ("CREATE TABLE", Leader, |cx, sql| {
        may_change_schemas(cx).and_then(|()| query::create_table(cx, sql))
    }),
    ("CREATE MATERIALIZED VIEW", Leader, |cx, sql| {
        may_change_schemas(cx).and_then(|()| views::create(cx, sql))
    }),
    ("DROP MATERIALIZED VIEW", Leader, |cx, sql| {
        may_change_schemas(cx).and_then(|()| views::drop(cx, sql))
    }),
    ("SHOW CREATE MATERIALIZED VIEW", Local, views::show),
    ("DROP TABLE", Leader, |cx, sql| {
        may_change_schemas(cx).and_then(|()| cx.cluster.catalog.drop_table(cx.session, sql))
    }),
];

/// The openings of Doris's statements, by which a client tells the engines apart.
const FOREIGN: [&str; 4] = [
    "SHOW WORKLOAD",
    "SHOW SQL_BLOCK_RULE",
    "CREATE WORKLOAD",
    "CREATE SQL_BLOCK_RULE",
];

pub fn run(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    if let Some(index) = cx.cluster.query_of(cx.session) {
        return queue::resume(cx, index);
    }
    if FOREIGN.iter().any(|words| sql.sees(words)) {
        return sql.word().and(Err(sql.unexpected()));
    }
    let (_, route, handler) = STATEMENTS
        .iter()
        .find(|(words, ..)| sql.eat(words))
        .ok_or_else(|| Error::declined(sql.text.trim()))?;
    if *route == Leader && !sql.is_checking() {
        let timeout = Duration::from_secs(cx.number("query_timeout") as u64);
        if !cx.cluster.answers(cx.cluster.master, cx.session, timeout)? {
            match cx.cluster.frontends[cx.cluster.master].health {
                Health::Hung => refuse!("java.net.SocketTimeoutException: Read timed out"),
                _ => refuse!("java.net.ConnectException: Connection refused"),
            }
        }
    }
    handler(cx, sql)
}

/// Lets administrators change schemas. The finer privileges for that are left out.
fn may_change_schemas(cx: &Context) -> Result<()> {
    let allowed = cx.has("CREATE DATABASE", &Object::System);
    if allowed {
        Ok(())
    } else {
        Err(Error::declined("a schema change without db_admin"))
    }
}

fn show_databases(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.partial().end()?;
    if !cx.has("SELECT", &Object::AllTables) {
        return Err(Error::declined(
            "which databases a user without privileges on all of them sees",
        ));
    }
    let names = cx
        .cluster
        .catalog
        .databases
        .keys()
        .map(String::as_str)
        .chain(["information_schema", "sys"]);
    Rows::new("Database", names.map(|name| [name.into()])).into()
}

fn enter_database(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let name = sql.partial().identifier()?;
    sql.end()?;
    catalog::enter(cx.cluster, cx.session, &name)
        .map_err(|_| Error::sent(5501, format_args!("Unknown database '{name}'")))
}
