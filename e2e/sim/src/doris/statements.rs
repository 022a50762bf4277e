//! Which statements there are, in which releases, and which frontend answers each.

use super::privileges::Privilege;
use super::release::{ALL, BEFORE_4, ONLY_4, SINCE_2_1, SINCE_3_0, SINCE_3_1};
use super::{
    Context, account_statements, audit, config, grant_listings, grants, groups, insert_jobs, jobs,
    journal, nodes, policies, query, queue, rules,
};
use super::{system_tables, user_properties, variables};
use crate::catalog;
use crate::options::Engine;
use crate::reply::{Error, Reply, Result, Rows};
use crate::sql::{Parser, like};

#[derive(PartialEq)]
enum Route {
    Local,
    Master,
    /// The master answers if the variable `forward_to_master` is true.
    Forwarded,
}
use Route::{Forwarded, Local, Master};

type Handler = fn(&mut Context, &mut Parser) -> Result<Reply>;

/// A statement is handled by the first row whose words it starts with. In a release that the row
/// does not list, the statement is a syntax error.
const STATEMENTS: &[(&str, &[Engine], Route, Handler)] = &[
    ("SET PROPERTY", ALL, Master, user_properties::set),
    (
        "SET PASSWORD",
        ALL,
        Master,
        account_statements::set_password,
    ),
    ("SET GLOBAL", ALL, Master, |cx, sql| {
        variables::set(cx, sql, true)
    }),
    ("SET", ALL, Local, |cx, sql| variables::set(cx, sql, false)),
    ("GRANT", ALL, Master, |cx, sql| {
        grants::change(cx, sql, true)
    }),
    ("REVOKE", ALL, Master, |cx, sql| {
        grants::change(cx, sql, false)
    }),
    ("SELECT", ALL, Local, query::select),
    ("EXPLAIN", ALL, Local, |_, _| {
        Err(Error::declined("EXPLAIN"))
    }),
    ("INSERT INTO", ALL, Master, query::insert),
    ("KILL QUERY", ALL, Local, queue::kill),
    ("SHOW PROCESSLIST", ALL, Local, queue::show_sessions),
    ("SYNC", ALL, Master, |_, sql| {
        sql.end().map(|()| Reply::Done)
    }),
    ("USE", ALL, Local, enter_database),
    ("CREATE WORKLOAD GROUP", ALL, Master, groups::create),
    ("ALTER WORKLOAD GROUP", ALL, Master, groups::alter),
    ("DROP WORKLOAD GROUP", ALL, Master, groups::drop),
    ("SHOW WORKLOAD GROUPS", ALL, Forwarded, groups::show),
    (
        "CREATE WORKLOAD POLICY",
        SINCE_2_1,
        Master,
        policies::create,
    ),
    ("ALTER WORKLOAD POLICY", SINCE_2_1, Master, policies::alter),
    ("DROP WORKLOAD POLICY", SINCE_2_1, Master, policies::drop),
    ("CREATE SQL_BLOCK_RULE", ALL, Master, rules::create),
    ("ALTER SQL_BLOCK_RULE", ALL, Master, rules::alter),
    ("DROP SQL_BLOCK_RULE", ALL, Master, rules::drop),
    ("SHOW SQL_BLOCK_RULE", ALL, Local, rules::show),
    ("CREATE USER", ALL, Master, account_statements::create_user),
    ("ALTER USER", ALL, Master, account_statements::alter_user),
    ("DROP USER", ALL, Master, account_statements::drop_user),
    ("CREATE ROLE", ALL, Master, account_statements::create_role),
    ("DROP ROLE", ALL, Master, account_statements::drop_role),
    ("SHOW ROLES", ALL, Local, grant_listings::show_roles),
    ("SHOW GRANTS", ALL, Local, grant_listings::show),
    ("SHOW ALL GRANTS", ALL, Local, grant_listings::show_all),
    ("SHOW PROPERTY", ALL, Local, user_properties::show),
    ("SHOW ALL PROPERTIES", ALL, Local, user_properties::show_all),
    ("SHOW VARIABLES", ALL, Local, |cx, sql| {
        variables::show(cx, sql, false)
    }),
    ("SHOW SESSION VARIABLES", ALL, Local, |cx, sql| {
        variables::show(cx, sql, false)
    }),
    ("SHOW GLOBAL VARIABLES", ALL, Local, |cx, sql| {
        variables::show(cx, sql, true)
    }),
    ("ADMIN SHOW FRONTEND CONFIG", ALL, Forwarded, config::show),
    ("SHOW FRONTEND CONFIG", SINCE_2_1, Forwarded, config::show),
    ("ADMIN SET FRONTEND CONFIG", ALL, Local, |cx, sql| {
        config::set(cx, sql, false)
    }),
    (
        "ADMIN SET ALL FRONTENDS CONFIG",
        SINCE_2_1,
        Local,
        |cx, sql| config::set(cx, sql, true),
    ),
    ("SHOW FRONTENDS", ALL, Forwarded, nodes::show_frontends),
    ("SHOW BACKENDS", ALL, Forwarded, nodes::show_backends),
    (
        "SHOW BACKEND CONFIG",
        SINCE_3_1,
        Local,
        nodes::show_backend_config,
    ),
    (
        "SHOW COMPUTE GROUPS",
        ONLY_4,
        Local,
        nodes::show_compute_groups,
    ),
    ("SHOW CLUSTERS", SINCE_3_0, Local, |_, _| {
        Err(Error::declined("SHOW CLUSTERS"))
    }),
    ("ALTER SYSTEM", ALL, Master, nodes::alter_system),
    ("CREATE DATABASE", ALL, Master, |cx, sql| {
        catalog::create_database(schema_change(cx)?.cluster, sql)
    }),
    ("DROP DATABASE", ALL, Master, jobs::drop_database),
    ("SHOW DATABASES", ALL, Local, show_databases),
    ("CREATE TABLE", ALL, Master, |cx, sql| {
        schema_change(cx).and_then(|cx| cx.cluster.catalog.create_table(cx.session, sql))
    }),
    ("DROP TABLE", ALL, Master, |cx, sql| {
        schema_change(cx).and_then(|cx| cx.cluster.catalog.drop_table(cx.session, sql))
    }),
    ("ALTER TABLE", ALL, Master, set_statistics),
    (
        "SHOW TABLES FROM information_schema LIKE",
        ALL,
        Local,
        system_tables::show,
    ),
    ("CREATE JOB", SINCE_2_1, Master, insert_jobs::create),
    ("DROP JOB", SINCE_2_1, Master, insert_jobs::drop),
    ("CREATE ROUTINE LOAD", ALL, Master, jobs::create_load),
    ("STOP ROUTINE LOAD FOR", ALL, Master, jobs::stop_load),
    ("SHOW ROUTINE LOAD", ALL, Master, jobs::show_loads),
    (
        "CREATE MATERIALIZED VIEW",
        SINCE_2_1,
        Master,
        jobs::create_view,
    ),
    ("DROP MATERIALIZED VIEW", SINCE_2_1, Master, jobs::drop_view),
    (
        "SHOW CREATE MATERIALIZED VIEW",
        SINCE_2_1,
        Local,
        jobs::show_create_view,
    ),
    ("SHOW PROC", ALL, Forwarded, jobs::show_proc),
    ("SHOW WORKLOAD", &[], Local, no_such_statement),
    ("SHOW RESOURCE GROUPS", &[], Local, no_such_statement),
    ("SHOW VERBOSE RESOURCE", &[], Local, no_such_statement),
];

pub fn run(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let is_query = sql.sees("SELECT") && !sql.is_checking();
    let outcome = dispatch(cx, sql);
    if is_query {
        audit::note(cx, &outcome)?;
    }
    outcome
}

fn dispatch(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    // A statement that returned `Error::Pending` is run again, and must carry on where it waited.
    if let Some(index) = cx.cluster.query_of(cx.session) {
        return queue::resume(cx, index);
    }
    if cx.session.held_reply.is_some() {
        return journal::reply_once_replayed(cx);
    }

    let row = STATEMENTS.iter().find(|(words, ..)| sql.sees(words));
    if !sql.is_checking() {
        policies::apply_to_session(cx);
        if meets_text_rules(cx.engine, sql) {
            rules::check_text(cx, sql.text)?;
        }
        choose_frontend(cx, row.map_or(&Local, |(_, _, route, _)| route))?;
    }
    let Some((words, engines, route, handler)) = row else {
        return Err(Error::declined(sql.text.trim()));
    };
    if !engines.contains(&cx.engine) {
        return no_such_statement(cx, sql);
    }
    sql.expect(words)?;
    if *route == Master && !sql.is_checking() {
        journal::write(cx, *words != "SYNC", |cx| handler(cx, sql))
    } else {
        journal::read(cx, |cx| handler(cx, sql))
    }
}

/// Whether text rules are tried on a statement before it is handled. A statement escapes them once
/// a release has moved it to its newer planner, and on 4.x only the handlers of queries try them.
fn meets_text_rules(engine: Engine, sql: &Parser) -> bool {
    const MOVED_BY_3_1: [&str; 11] = [
        "SET",
        "USE",
        "SYNC",
        "DROP",
        "CREATE ROLE",
        "CREATE TABLE",
        "CREATE WORKLOAD GROUP",
        "CREATE SQL_BLOCK_RULE",
        "ALTER TABLE",
        "ALTER WORKLOAD",
        "ALTER SQL_BLOCK_RULE",
    ];
    if engine == Engine::Doris3_1 {
        return !MOVED_BY_3_1.iter().any(|words| sql.sees(words));
    }
    BEFORE_4.contains(&engine)
}

/// Decides which frontend answers, and waits until that frontend is able to.
fn choose_frontend(cx: &mut Context, route: &Route) -> Result<()> {
    let goes_to_master = match route {
        Local => false,
        Master => true,
        Forwarded => cx.variable("forward_to_master") == "true",
    };
    if goes_to_master {
        cx.frontend = cx.cluster.master;
    }
    if cx.frontend != cx.session.frontend {
        return cx.reach_master();
    }
    if cx.variable("enable_strong_consistency_read") == "true" {
        cx.reach_master()?;
        journal::await_replay(cx)?;
    }
    Ok(())
}

fn no_such_statement(_: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.word()?;
    Err(sql.unexpected())
}

/// Lets only administrators change a schema, because the finer privileges for that are not
/// modelled.
pub fn schema_change<'a, 'b>(cx: &'a mut Context<'b>) -> Result<&'a mut Context<'b>> {
    if cx.has(Privilege::Admin) {
        Ok(cx)
    } else {
        Err(Error::declined("a schema change without ADMIN_PRIV"))
    }
}

fn enter_database(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.partial().eat("internal .");
    let name = sql.identifier()?;
    sql.end()?;
    catalog::enter(cx.cluster, cx.session, &name)
}

fn show_databases(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.partial().eat("FROM internal");
    let pattern = sql
        .after("LIKE", Parser::quoted)?
        .unwrap_or_else(|| "%".into());
    sql.end()?;
    let made = cx.cluster.catalog.databases.keys().map(String::as_str);
    let mut names: Vec<_> = made
        .chain(["__internal_schema", "information_schema", "mysql"])
        .collect();
    names.retain(|name| like(&pattern, name) && cx.sees_database(name));
    names.sort_unstable();
    Rows::new("Database", names.into_iter().map(|name| [name.into()])).into()
}

/// `ALTER TABLE t MODIFY COLUMN c SET STATS (...)`, of which only the row count matters.
fn set_statistics(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let table = catalog::resolve(cx.session, &sql.partial().path()?);
    sql.expect("MODIFY COLUMN")?;
    sql.identifier()?;
    sql.expect("SET STATS")?;
    let statistics = sql.list(|sql| sql.pair(Parser::value))?;
    sql.end()?;
    let rows = statistics
        .iter()
        .find(|(key, _)| key == "row_count")
        .and_then(|(_, rows)| rows.parse().ok());
    schema_change(cx)?.cluster.catalog.table(&table)?.rows =
        rows.ok_or_else(|| Error::declined(sql.text))?;
    Ok(Reply::Done)
}
