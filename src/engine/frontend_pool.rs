//! One connection to each frontend of a cluster, kept up to date as frontends come and go.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::Instant;

use super::{
    connection::Table,
    identity::SHOW_FRONTENDS,
    reconnecting::{DEADLINE, FIRST_PATIENCE, ReconnectingConnection},
    target::Target,
};
use crate::{
    api::Reason,
    model::{LONGEST_QUERY_TEXT, Problem},
};

const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

pub struct FrontendPool {
    /// The endpoint, which is used only while no frontend's own connection is open.
    endpoint: ReconnectingConnection,
    members: BTreeMap<Arc<str>, Member>,
    /// The statements that failed when they were last sent.
    backoffs: BTreeMap<String, Backoff>,
    /// Counts the connections that [`Self::ask_by_any_route`] has begun, so that each tries another
    /// frontend.
    attempts: usize,
}

/// How one pool reaches a frontend, so that a second one can do so without listing the frontends
/// again.
pub struct Route {
    address: Arc<str>,
    host: String,
    /// `None` if the frontend does not answer.
    target: Option<Target>,
}

impl Route {
    pub fn is_open(&self) -> bool {
        self.target.is_some()
    }
}

pub struct Member {
    host: String,
    /// Whether [`FrontendPool::take_routes`] was told that it answers.
    has_route: bool,
    link: ReconnectingConnection,
    /// Whether the cluster lists it as alive, which lags by some seconds.
    pub listed_alive: bool,
    /// The name by which the engine's tables call it, once a sampler has found that out.
    pub alias: Option<String>,
}

struct Backoff {
    problem: Problem,
    length: Duration,
    until: Instant,
}

impl Member {
    fn new(host: String, link: ReconnectingConnection) -> Self {
        Self {
            host,
            has_route: false,
            link,
            listed_alive: false,
            alias: None,
        }
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn has_route(&self) -> bool {
        self.has_route
    }

    pub fn is_connected(&self) -> bool {
        self.link.connection.is_some()
    }

    /// Rises when a connection has been made anew, as it must be after a restart.
    pub fn connections(&self) -> u32 {
        self.link.opened
    }

    pub async fn ask(&mut self, sql: &str) -> Result<Table, Problem> {
        self.link.ask(sql).await
    }
}

impl FrontendPool {
    pub fn new(target: &Target, set_up: &str) -> Self {
        Self {
            endpoint: ReconnectingConnection::to(target, set_up),
            members: BTreeMap::new(),
            backoffs: BTreeMap::new(),
            attempts: 0,
        }
    }

    /// The members by their `HOST:PORT`.
    pub fn members(&mut self) -> &mut BTreeMap<Arc<str>, Member> {
        &mut self.members
    }

    /// Brings the members up to date. After a failure they stay as they were.
    pub async fn follow(&mut self) -> Result<(), Problem> {
        let by_endpoint = !self.members.values().any(Member::is_connected);
        let table = if by_endpoint {
            self.endpoint.ask(SHOW_FRONTENDS).await?
        } else {
            self.ask_any(SHOW_FRONTENDS).await?
        };
        let host = if table.position("Host").is_some() {
            "Host"
        } else {
            "IP"
        };
        let is_alone = table.records().count() == 1;
        let patience = if self.members.is_empty() {
            FIRST_PATIENCE
        } else {
            DEADLINE
        };
        self.set_members(table.select([host, "QueryPort"])?, patience);
        for ([host, port, alive], cell) in table
            .select([host, "QueryPort", "Alive"])?
            .zip(table.records())
        {
            let Some(member) = self.members.get_mut(format!("{host}:{port}").as_str()) else {
                continue;
            };
            member.listed_alive = alive == "true";
            // This spares a connection, and serves a frontend that cannot be reached by its own
            // address.
            if by_endpoint && (is_alone || cell("CurrentConnected") == Some("Yes")) {
                member.link.take_over(&mut self.endpoint);
            }
        }
        if !by_endpoint {
            self.endpoint.connection = None;
        }
        Ok(())
    }

    /// Makes these hosts and ports the members. `patience` is for the first connection to a new
    /// one.
    pub fn set_members<'a>(
        &mut self,
        frontends: impl Iterator<Item = [&'a str; 2]>,
        patience: Duration,
    ) {
        let mut known = std::mem::take(&mut self.members);
        for [host, port] in frontends {
            let address: Arc<str> = format!("{host}:{port}").into();
            let member = known.remove(&address).unwrap_or_else(|| {
                // A frontend that has never started is listed with port 0, where nothing answers.
                let target = self
                    .endpoint
                    .target
                    .at(host, port.parse().unwrap_or_default());
                let link =
                    ReconnectingConnection::new(target, self.endpoint.set_up.clone(), patience);
                Member::new(host.into(), link)
            });
            self.members.insert(address, member);
        }
    }

    /// The way to each member, as the last statements found it.
    pub fn routes(&self) -> Vec<Route> {
        let own_addresses_work = self
            .members
            .values()
            .any(|it| it.is_connected() && !it.link.is_from_endpoint);
        let mut routes = Vec::new();
        for (address, member) in &self.members {
            let link = if own_addresses_work {
                &member.link
            } else {
                &self.endpoint
            };
            routes.push(Route {
                address: address.clone(),
                host: member.host.clone(),
                target: member.is_connected().then(|| link.target.clone()),
            });
        }
        routes
    }

    /// Takes over the members of another pool, in place of [`Self::follow`]. Long cells of their
    /// replies are cut.
    pub fn take_routes(&mut self, routes: Vec<Route>) {
        let mut known = std::mem::take(&mut self.members);
        for route in routes {
            let new_link = |target: &Target| ReconnectingConnection {
                longest_cell: LONGEST_QUERY_TEXT,
                ..ReconnectingConnection::to(target, &self.endpoint.set_up)
            };
            let mut member = known
                .remove(&route.address)
                .unwrap_or_else(|| Member::new(route.host, new_link(&self.endpoint.target)));
            match &route.target {
                Some(target) if !member.has_route || member.link.target != *target => {
                    member.link = new_link(target);
                    // The statements may have failed because this frontend was away.
                    self.backoffs.clear();
                }
                Some(_) => {}
                None => member.link.connection = None,
            }
            member.has_route = route.target.is_some();
            self.members.insert(route.address, member);
        }
    }

    /// Like [`Self::ask_any`], but it connects to a member that has a route if no connection is
    /// open.
    pub async fn ask_by_any_route(&mut self, sql: &str) -> Result<Table, Problem> {
        let mut address = self.connected_member();
        if address.is_none() {
            let routed: Vec<_> = self.members.iter().filter(|(_, it)| it.has_route).collect();
            let turn = self.attempts % routed.len().max(1);
            address = routed.get(turn).map(|(address, _)| Arc::clone(address));
            self.attempts += 1;
        }
        self.ask_unless_backing_off(address, sql).await
    }

    fn connected_member(&self) -> Option<Arc<str>> {
        let (address, _) = self.members.iter().find(|(_, it)| it.is_connected())?;
        Some(address.clone())
    }

    /// Asks all members at once. Each reply is reduced as it arrives, so that few tables are in
    /// memory together.
    pub async fn ask_each<T>(
        &mut self,
        sql: &str,
        reduce: impl Fn(&Table) -> Result<T, Problem>,
    ) -> BTreeMap<Arc<str>, Result<T, Problem>> {
        let down_before = self.count_down();
        let reduce = &reduce;
        let replies = self.members.iter_mut().map(|(address, member)| async move {
            (
                address.clone(),
                member.ask(sql).await.and_then(|table| reduce(&table)),
            )
        });
        let replies = join_all(replies).await;
        if self.count_down() < down_before {
            self.backoffs.clear();
        }
        replies.into_iter().collect()
    }

    fn count_down(&self) -> usize {
        self.members
            .values()
            .filter(|member| member.link.was_down())
            .count()
    }

    /// Asks one member whose connection is open.
    pub async fn ask_any(&mut self, sql: &str) -> Result<Table, Problem> {
        self.ask_unless_backing_off(self.connected_member(), sql)
            .await
    }

    /// A statement that keeps failing is sent ever more rarely, until a frontend returns: one that
    /// waits for a hung frontend ties up a thread of the engine for minutes each time.
    async fn ask_unless_backing_off(
        &mut self,
        address: Option<Arc<str>>,
        sql: &str,
    ) -> Result<Table, Problem> {
        if let Some(backoff) = self.backoffs.get(sql)
            && backoff.until > Instant::now()
        {
            return Err(backoff.problem.clone());
        }
        let member = address.and_then(|address| self.members.get_mut(&address));
        let reply = member
            .ok_or_else(|| Reason::ClusterUnreachable.because("no frontend answers"))?
            .ask(sql)
            .await;
        let last = self.backoffs.remove(sql);
        if let Err(problem) = &reply
            && problem.reason != Reason::BackendUnavailable
        {
            let length = last.map_or(Duration::ZERO, |last| {
                (last.length * 2 + DEADLINE * 2).min(LONGEST_BACKOFF)
            });
            self.backoffs.insert(
                sql.into(),
                Backoff {
                    problem: problem.clone(),
                    length,
                    until: Instant::now() + length,
                },
            );
        }
        reply
    }
}
