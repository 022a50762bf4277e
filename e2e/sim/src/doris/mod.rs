//! Apache Doris, from 2.0 to 4.x, and SelectDB.

/// Returns the engine's general error, with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::doris::refused(format_args!($($message)*))) };
}

mod account_statements;
mod accounts;
mod audit;
mod config;
mod context;
mod grant_listings;
mod grants;
mod group_properties;
mod groups;
mod insert_jobs;
mod jobs;
mod journal;
mod nodes;
mod policies;
mod privileges;
mod query;
mod queue;
mod release;
mod rules;
mod statements;
mod system_tables;
mod user_properties;
mod variables;

use std::collections::BTreeMap;
use std::fmt::Display;

use self::context::Context;
use crate::cluster::{Cluster, Session};
use crate::dialect::{Batches, Dialect, Protocol};
use crate::options::Engine;
use crate::reply::{Error, Reply, Result};
use crate::sql::{Parser, Syntax};
use crate::wire::Credentials;

pub struct Doris {
    /// The release that last wrote this metadata.
    written_by: Engine,
    groups: Vec<groups::Group>,
    policies: BTreeMap<String, policies::Policy>,
    rules: BTreeMap<String, rules::Rule>,
    accounts: accounts::Accounts,
    jobs: Vec<jobs::Job>,
    insert_jobs: BTreeMap<String, insert_jobs::InsertJob>,
    audit: audit::AuditLog,
    journal: journal::Journal,
}

fn coded(code: u16, message: impl Display) -> Error {
    Error::sent(code, format_args!("errCode = 2, detailMessage = {message}"))
}

fn refused(message: impl Display) -> Error {
    coded(1105, message)
}

impl Doris {
    pub fn new(engine: Engine) -> Self {
        Self {
            written_by: engine,
            groups: Vec::new(),
            policies: BTreeMap::new(),
            rules: BTreeMap::new(),
            accounts: accounts::Accounts::new(),
            jobs: Vec::new(),
            insert_jobs: BTreeMap::new(),
            audit: audit::AuditLog::default(),
            journal: journal::Journal::default(),
        }
    }
}

impl Dialect for Doris {
    fn protocol(&self, cluster: &Cluster) -> Protocol {
        let batches = match cluster.engine {
            Engine::Doris4 => Batches::LastReplyUnlessRows,
            engine if engine.is_2_0() => Batches::EveryReply,
            _ => Batches::LastReply,
        };
        Protocol {
            version: "5.7.99",
            resets_connections: release::SINCE_3_1.contains(&cluster.engine),
            batches,
        }
    }

    fn syntax(&self, cluster: &Cluster, session: &Session) -> Syntax {
        let mode = variables::get(cluster.engine, session, "sql_mode");
        cluster
            .engine
            .syntax(mode.to_uppercase().contains("NO_BACKSLASH_ESCAPES"))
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
        let mut cx = Context {
            doris: self,
            engine: cluster.engine,
            frontend: session.frontend,
            cluster,
            session,
        };
        statements::run(&mut cx, sql)
    }

    fn start(&mut self, cluster: &mut Cluster, frontend: usize) {
        if self.written_by != cluster.engine {
            self.written_by = cluster.engine;
            groups::upgrade(&mut self.groups, cluster);
        }
        groups::sync_normal_groups(&mut self.groups, cluster);
        for rule in self.rules.values_mut() {
            rule.reload(cluster.engine, frontend);
        }
    }

    fn set_lagging(&mut self, frontend: usize, lagging: bool) -> anyhow::Result<()> {
        journal::set_lagging(self, frontend, lagging);
        Ok(())
    }
}
