//! What a cluster is like, apart from its groups, rules and accounts.

use super::{
    nodes::Nodes,
    queue::Queue,
    session::SET_UP_AGAIN,
    settings::{self, BLACKLIST, DIGESTS, FrontendFlags, SHOW_FLAGS},
    variables::{self, GROUP_ID},
};
use crate::{
    engine::{
        connection::Table, frontend_pool::FrontendPool, identity::SHOW_FRONTENDS, pool::Pool,
    },
    model::{Problem, Settings, Value, list},
};

const SHOW_VARIABLES: &str = "SHOW GLOBAL VARIABLES";
const SHOW_CONNECTION_LIMIT: &str = "ADMIN SHOW FRONTEND CONFIG LIKE 'qe_max_connection'";

#[derive(Clone, Debug, Default)]
pub(super) struct Config {
    pub nodes: Nodes,
    pub frontends: usize,
    /// Every setting of an EngineCluster that the engine has, including those at their default.
    pub settings: Settings,
    /// The global values of the session [`variables`].
    pub globals: Settings,
    pub blacklist: Switch,
    pub digests: Switch,
    /// The leader's value decides. Any frontend may become the leader, so this is true if it is
    /// true on any.
    pub queue_v2: bool,
    /// `qe_max_connection`, which no user's own limit may exceed.
    pub most_connections: Option<i64>,
}

/// Where a feature is switched on. Each frontend has its own switch, and forgets it when it
/// restarts.
#[derive(Clone, Debug, Default)]
pub(super) struct Switch {
    pub on: Vec<String>,
    pub off: Vec<String>,
    /// Frontends that are listed as alive, but did not answer.
    pub unknown: Vec<String>,
}

impl Switch {
    /// `flags` has the value on each frontend that answered.
    fn new<'a>(flags: impl IntoIterator<Item = (&'a str, Option<bool>)>) -> Self {
        let mut switch = Self::default();
        for (frontend, flag) in flags {
            match flag {
                Some(true) => switch.on.push(frontend.into()),
                Some(false) => switch.off.push(frontend.into()),
                None => switch.unknown.push(frontend.into()),
            }
        }
        switch
    }

    pub fn doubt(&self) -> Option<String> {
        if self.unknown.is_empty() {
            return None;
        }
        Some(format!(
            "Sluice cannot reach {} to see whether the blacklist is on there",
            list(&self.unknown)
        ))
    }

    fn value(&self) -> Value {
        match (self.on.is_empty(), self.off.is_empty()) {
            (false, false) => Value::text(&format!("false on {}", list(&self.off))),
            (_, on) => Value::Flag(on),
        }
    }
}

impl Config {
    /// The pool dials only if there are several frontends.
    pub async fn read(pool: &Pool, frontend_pool: &mut FrontendPool) -> Result<Self, Problem> {
        let (frontends, flags, connection_limit, variables, nodes) = tokio::try_join!(
            pool.query(SHOW_FRONTENDS),
            pool.query(SHOW_FLAGS),
            pool.query(SHOW_CONNECTION_LIMIT),
            read_variables(pool),
            Nodes::read(pool),
        )?;
        let here = FrontendFlags::read(&flags)?;
        let flags = read_each_frontend(here, &frontends, frontend_pool).await?;
        let switch = |flag: fn(FrontendFlags) -> bool| {
            Switch::new(flags.iter().map(|(name, it)| (&**name, it.map(flag))))
        };
        let blacklist = switch(|flags| flags.blacklist);
        let digests = switch(|flags| flags.digests == Some(true));

        let mut settings = settings::read(&variables)?.with(BLACKLIST.field, blacklist.value());
        if here.digests.is_some() {
            settings = settings.with(DIGESTS.field, digests.value());
        }
        let [connection_limit] = connection_limit
            .select(["Value"])?
            .next()
            .unwrap_or_default();
        Ok(Self {
            nodes,
            frontends: frontends.records().count(),
            settings,
            globals: variables::read_globals(&variables)?,
            queue_v2: !switch(|flags| flags.queue_v2).on.is_empty(),
            blacklist,
            digests,
            most_connections: connection_limit.parse().ok(),
        })
    }

    /// The queue as a session with the global variables meets it.
    pub fn queue(&self) -> Queue<'_> {
        Queue::new(&self.settings, &self.globals, self.queue_v2)
    }
}

/// From 4.1, `REFRESH CONNECTIONS FORCE` undoes what a session has set. The list then lacks the hidden
/// variables, which decide whether queries wait and which group they reach.
async fn read_variables(pool: &Pool) -> Result<Table, Problem> {
    let table = pool.query(SHOW_VARIABLES).await?;
    if variables::read_globals(&table)?
        .get(GROUP_ID.field)
        .is_some()
    {
        return Ok(table);
    }
    pool.refresh_each(SET_UP_AGAIN);
    pool.query(SHOW_VARIABLES).await
}

/// The flags of each live frontend, or `None` if it does not answer. `here` are those of the
/// frontend at the endpoint.
async fn read_each_frontend(
    here: FrontendFlags,
    frontends: &Table,
    frontend_pool: &mut FrontendPool,
) -> Result<Vec<(String, Option<FrontendFlags>)>, Problem> {
    let mut live = Vec::new();
    for [host, port, alive] in frontends.select(["IP", "QueryPort", "Alive"])? {
        if alive == "true" {
            live.push(format!("{host}:{port}"));
        }
    }
    if let [only] = &live[..] {
        return Ok(vec![(only.clone(), Some(here))]);
    }
    // If the pool cannot follow, the frontends that it lacks are unknown.
    frontend_pool.follow().await.ok();
    let mut replies = frontend_pool
        .ask_each(SHOW_FLAGS, FrontendFlags::read)
        .await;
    let mut flags = Vec::new();
    for frontend in live {
        let reply = replies.remove(&*frontend).and_then(Result::ok);
        flags.push((frontend, reply));
    }
    if !flags.iter().any(|(_, reply)| *reply == Some(here)) {
        flags.push(("the frontend at the endpoint".into(), Some(here)));
    }
    Ok(flags)
}
