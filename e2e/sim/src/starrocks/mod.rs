//! StarRocks 3.5 and 4.1.

/// Returns the engine's general error, with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::reply::Error::sent(1064, format_args!($($message)*))) };
}

/// Like `refuse`, for the errors that the engine finds while it analyses a statement.
macro_rules! invalid {
    ($($message:tt)*) => { return Err($crate::starrocks::analysis_error(1064, format_args!($($message)*))) };
}

mod accounts;
mod blacklist;
mod classifiers;
mod digests;
mod exclusive_cores;
mod explain;
mod grants;
mod group_properties;
mod groups;
mod nodes;
mod privileges;
mod query;
mod query_listings;
mod queue;
mod statements;
mod user_properties;
mod variables;
mod views;

use std::fmt::Display;

use crate::cluster::{Cluster, Session};
use crate::dialect::{Batches, Dialect, Protocol};
use crate::options::Engine;
use crate::reply::{Error, Reply, Result};
use crate::sql::{Escapes, Parser, Syntax};
use crate::wire::Credentials;

pub struct StarRocks {
    groups: groups::Groups,
    blacklist: blacklist::Blacklist,
    accounts: accounts::Accounts,
    refreshes: variables::Refreshes,
}

/// All that a statement's handler works with.
struct Context<'a> {
    groups: &'a mut groups::Groups,
    blacklist: &'a mut blacklist::Blacklist,
    accounts: &'a mut accounts::Accounts,
    refreshes: &'a mut variables::Refreshes,
    cluster: &'a mut Cluster,
    session: &'a mut Session,
}

impl Context<'_> {
    fn is_4_1(&self) -> bool {
        is_4_1(self.cluster)
    }
}

fn is_4_1(cluster: &Cluster) -> bool {
    cluster.engine == Engine::StarRocks4_1
}

fn analysis_error(code: u16, message: impl Display) -> Error {
    Error::sent(
        code,
        format_args!("Getting analyzing error. Detail message: {message}."),
    )
}

impl StarRocks {
    pub fn new() -> Self {
        Self {
            groups: Default::default(),
            blacklist: Default::default(),
            accounts: accounts::Accounts::new(),
            refreshes: Default::default(),
        }
    }
}

impl Dialect for StarRocks {
    fn protocol(&self, _: &Cluster) -> Protocol {
        Protocol {
            version: "8.0.33",
            resets_connections: true,
            batches: Batches::EveryReply,
        }
    }

    fn syntax(&self, _: &Cluster, _: &Session) -> Syntax {
        let error = |token: &str, at| {
            let place = format!("Getting syntax error at line 1, column {at}");
            Error::sent(
                1064,
                format_args!("{place}. Detail message: Unexpected input '{token}'."),
            )
        };
        Syntax {
            escapes: Escapes::Standard,
            decodes_names: true,
            around_domain: ["[", "]"],
            reserved: "check function replace schema",
            error,
        }
    }

    fn login(
        &mut self,
        cluster: &Cluster,
        session: &mut Session,
        credentials: &Credentials,
    ) -> Result<()> {
        self.accounts.login(cluster, session, credentials)
    }

    fn execute(
        &mut self,
        cluster: &mut Cluster,
        session: &mut Session,
        sql: &mut Parser,
    ) -> Result<Reply> {
        let Self {
            groups,
            blacklist,
            accounts,
            refreshes,
        } = self;
        refreshes.apply_to(session);
        statements::run(
            &mut Context {
                groups,
                blacklist,
                accounts,
                refreshes,
                cluster,
                session,
            },
            sql,
        )
    }

    fn start(&mut self, cluster: &mut Cluster, _: usize) {
        self.groups.reload();
        self.groups.add_built_in(cluster);
    }
}

/// Reads `('key' = 'value', ...)`.
fn properties(sql: &mut Parser) -> Result<Vec<(String, String)>> {
    sql.list(|sql| sql.pair(Parser::literal))
}
