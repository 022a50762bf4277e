//! Samples the load of StarRocks. The cluster has a single queue, which the leader frontend keeps.
//! So all counts are for the whole cluster, and there are none for each frontend.
//!
//! The counts come from `SHOW RUNNING QUERIES`, which the leader answers from its own memory. The
//! list of all queries gives further figures. StarRocks asks the backends about each query in that
//! list, which can be slow, so it is read in the background.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;

use super::{
    groups::{self, QUERIES},
    queue::{Excess, Queue},
    session::SET_UP,
    settings::{self, CAPACITY, FrontendFlags, SHOW_FLAGS, SLOTS},
    variables,
};
use crate::{
    api::QueryType,
    engine::{
        Sampler, Target,
        background::{Background, Recent},
        connection::Table,
        frontend_pool::FrontendPool,
    },
    model::{
        Consumption, Detail, GroupSample, Load, Problem, QueryState, RunningQuery, Sample, Settings,
    },
};

/// Lists the queries that hold a slot or wait for one. It lists none while the queue is turned off.
const QUEUE: &str = "SHOW RUNNING QUERIES";
const USAGE: &str = "SHOW USAGE RESOURCE GROUPS";
const SESSIONS: &str = "SHOW FULL PROCESSLIST";

pub(super) struct StarRocksSampler {
    detail: Detail,
    frontend_pool: FrontendPool,
    slow_reads: Background<FrontendPool>,
    replies: Arc<Replies>,
    queue_v2: bool,
    /// How many connections had been made when `queue_v2` was read. It changes only with a restart.
    queue_v2_read_at: Option<u32>,
    /// Whether SELECTs passed through the queue at the last sample.
    queues_selects: bool,
}

/// The global variables that concern the queue.
struct Variables {
    settings: Settings,
    globals: Settings,
}

impl Variables {
    fn read(table: &Table) -> Result<Self, Problem> {
        Ok(Self {
            settings: settings::read(table)?,
            globals: variables::read_globals(table)?,
        })
    }
}

#[derive(Default)]
struct Replies {
    queries: Recent<Vec<Query>>,
    /// The bytes of memory that each group uses, by the group's name.
    memory: Recent<BTreeMap<String, f64>>,
    /// The statement of each session, by connection and user.
    texts: Recent<BTreeMap<[String; 2], String>>,
}

struct Group {
    id: String,
    name: String,
    concurrency: Option<i64>,
}

/// A query that runs or waits.
struct Query {
    id: String,
    group: String,
    user: String,
    connection: String,
    seconds: f64,
    /// Whether the query was waiting in the queue just before the list of all queries was read.
    /// That list does not tell waiting queries from running ones.
    was_waiting: bool,
    /// Whether it had begun by then, and yet neither held a slot nor waited for one.
    has_no_slot: bool,
}

/// The queries that hold a slot or wait for one.
#[derive(Default)]
struct Listing {
    /// The id of each waiting query's group, by the query's id.
    waiting: BTreeMap<String, String>,
    /// How many queries hold a slot, by the id of their group.
    admitted: BTreeMap<String, u64>,
    /// The ids of the queries in any state.
    ids: BTreeSet<String>,
}

impl Listing {
    fn holds_back(&self, query: &Query) -> bool {
        self.waiting.contains_key(&query.id)
    }

    fn lets_run(&self, query: &Query) -> bool {
        !query.was_waiting && !self.holds_back(query)
    }

    /// How many seconds the oldest waiting query has waited. It is `None` if queries are waiting
    /// but none of them is in `listed`, since only that list gives their ages.
    fn oldest_wait<'a>(
        &self,
        waiting: u64,
        listed: impl Iterator<Item = &'a Query>,
    ) -> Option<f64> {
        if waiting == 0 {
            return Some(0.0);
        }
        let waits = listed.filter(|query| self.holds_back(query));
        waits.map(|query| query.seconds).reduce(f64::max)
    }
}

impl StarRocksSampler {
    pub(super) fn new(target: &Target, detail: Detail) -> Self {
        Self {
            detail,
            frontend_pool: FrontendPool::new(target, SET_UP),
            slow_reads: Background::new(FrontendPool::new(target, SET_UP)),
            replies: Arc::default(),
            queue_v2: false,
            queue_v2_read_at: None,
            queues_selects: false,
        }
    }

    /// Asks every frontend for the global variables, which also shows which of them are up.
    async fn read_variables(&mut self, sample: &mut Sample) -> Option<Variables> {
        if let Err(problem) = self.frontend_pool.follow().await {
            sample.gaps.add_unread("the list of frontends", problem);
        }
        let mut known = None;
        for (frontend, reply) in self
            .frontend_pool
            .ask_each(settings::SHOW, Variables::read)
            .await
        {
            sample.frontends.insert(frontend, reply.is_ok());
            match reply {
                Ok(variables) => known = Some(variables),
                Err(problem) => sample.gaps.add(problem),
            }
        }
        // While a frontend is down, StarRocks silently leaves its queries out of the list, so the
        // counts may be too low.
        sample.partial = known.is_none() || !sample.all_frontends_answer();
        known
    }

    async fn read_queue_version(&mut self) {
        let members = self.frontend_pool.members().values();
        let connections = Some(members.map(|member| member.connections()).sum());
        if self.queue_v2_read_at == connections {
            return;
        }
        let replies = self
            .frontend_pool
            .ask_each(SHOW_FLAGS, FrontendFlags::read)
            .await;
        let flags: Vec<_> = replies.into_values().flatten().collect();
        if !flags.is_empty() {
            self.queue_v2 = flags.iter().any(|flags| flags.queue_v2);
            self.queue_v2_read_at = connections;
        }
    }

    async fn read<T>(
        &mut self,
        sql: &str,
        parse: fn(&Table) -> Result<T, Problem>,
    ) -> Result<Option<T>, Problem> {
        parse(&self.frontend_pool.ask_any(sql).await?).map(Some)
    }

    async fn start_slow_reads(&mut self, listing: Arc<Listing>, patience: Duration) {
        let (routes, replies, detail) = (
            self.frontend_pool.routes(),
            self.replies.clone(),
            self.detail,
        );
        self.slow_reads
            .run(patience, |mut frontend_pool| async move {
                frontend_pool.take_routes(routes);
                let table = frontend_pool.ask_by_any_route(QUERIES).await;
                replies
                    .queries
                    .set(table.and_then(|table| read_queries(&table, &listing)));
                let table = frontend_pool.ask_by_any_route(USAGE).await;
                replies
                    .memory
                    .set(table.and_then(|table| read_memory(&table)));
                if detail == Detail::Queries {
                    let table = frontend_pool.ask_by_any_route(SESSIONS).await;
                    replies
                        .texts
                        .set(table.and_then(|table| read_texts(&table)));
                }
            })
            .await;
    }

    fn add_running_queries(&self, queries: &[Query], listing: &Listing, sample: &mut Sample) {
        let texts = self.replies.texts.get().transpose();
        let texts = sample
            .or_gap("the queries' text", texts)
            .unwrap_or_default();
        let mut running = Vec::new();
        for query in queries {
            let state = if listing.holds_back(query) {
                QueryState::Waiting
            } else if query.has_no_slot && sample.shared_queue.is_some() {
                QueryState::Bypassing
            } else {
                QueryState::Running
            };
            let session = [query.connection.clone(), query.user.clone()];
            running.push(RunningQuery {
                id: query.id.clone(),
                group: (!query.group.is_empty()).then(|| query.group.clone()),
                user: Some(query.user.clone()),
                state,
                seconds: query.seconds,
                sql: texts.get(&session).cloned().unwrap_or_default(),
            });
        }
        sample.set_queries(running);
    }
}

#[async_trait]
impl Sampler for StarRocksSampler {
    /// While the queue is off it lists nothing, and only the list of all queries shows any.
    async fn glance(&mut self) -> bool {
        let list = if self.queues_selects { QUEUE } else { QUERIES };
        let is_empty = |table: &Table| Ok(table.records().next().is_none());
        let replies = self.frontend_pool.ask_each(list, is_empty).await;
        replies.values().all(|reply| *reply == Ok(true))
    }

    async fn sample_within(&mut self, patience: Duration) -> Sample {
        let mut sample = Sample::default();
        let Some(Variables { settings, globals }) = self.read_variables(&mut sample).await else {
            return sample;
        };
        self.read_queue_version().await;
        let queue = Queue::new(&settings, &globals, self.queue_v2);
        self.queues_selects = queue.takes(QueryType::Select);
        let groups = sample.or_gap(
            "the groups",
            self.read(groups::SHOW_PLAIN, read_groups).await,
        );
        let listing = sample
            .or_gap("the queue", self.read(QUEUE, read_listing).await)
            .map(Arc::new);

        self.start_slow_reads(listing.clone().unwrap_or_default(), patience)
            .await;
        let queries = sample.or_gap("the queries", self.replies.queries.get().transpose());
        let memory = sample.or_gap("the groups' memory", self.replies.memory.get().transpose());
        sample.partial |= groups.is_none() || listing.is_none() || queries.is_none();

        let (listing, queries) = (listing.as_deref(), queries.as_deref().map(Vec::as_slice));
        for group in groups.unwrap_or_default() {
            // An idle group has no row, so a missing row means 0 bytes. The same table has a CPU
            // figure, but Sluice does not use it, because the backends wrongly cap it.
            let memory_bytes = memory
                .as_ref()
                .map(|memory| memory.get(&group.name).copied().unwrap_or_default());
            sample.groups.push(GroupSample {
                compute_group: "default".into(),
                item: group.name.parse().ok().as_ref().map(groups::item),
                load: group_load(&group, queue, listing, queries),
                consumption: Consumption {
                    memory_bytes,
                    ..Consumption::default()
                },
                waits_for_cluster: queue.slots_of_group(group.concurrency).is_none(),
                name: group.name,
                ..GroupSample::default()
            });
        }
        if settings::is_queue_on(&settings) {
            sample.shared_queue = Some(shared_load(queue, listing, queries));
        }
        if let (Some(queries), Some(listing), Detail::Queries) = (queries, listing, self.detail) {
            self.add_running_queries(queries, listing, &mut sample);
        }
        sample
    }
}

fn group_load(
    group: &Group,
    queue: Queue,
    listing: Option<&Listing>,
    queries: Option<&[Query]>,
) -> Load {
    let mut load = Load::default();
    let excess = queue.excess(QueryType::Select);
    if let Some(slots) = group.concurrency
        && excess != Excess::Runs
    {
        load.slots = Some(slots.unsigned_abs());
        // To be rejected is the same as to meet a queue with no room.
        if excess == Excess::Rejected {
            load.queue_capacity = Some(0);
        }
    }
    let Some(listing) = listing else {
        return load;
    };
    let listed = || {
        queries
            .into_iter()
            .flatten()
            .filter(|query| query.group == group.name)
    };
    let waiting = listing
        .waiting
        .values()
        .filter(|id| **id == group.id)
        .count() as u64;
    let admitted = listing.admitted.get(&group.id).copied().unwrap_or_default();

    load.waiting = Some(waiting);
    load.oldest_wait_seconds = listing.oldest_wait(waiting, listed());
    // The list of all queries also has those that bypass the queue, so it gives the fuller count.
    // But it was read at another moment than the queue, so it is not used while queries are
    // waiting. A query that ended or arrived between the two reads would count as running, which
    // would hide the overload from a gate.
    if waiting == 0 && queries.is_some() {
        let running = listed().filter(|query| listing.lets_run(query)).count() as u64;
        load.running = Some(running.max(admitted));
    } else if waiting > 0 || queue.takes(QueryType::Select) {
        load.running = Some(admitted);
    }
    load
}

fn shared_load(queue: Queue, listing: Option<&Listing>, queries: Option<&[Query]>) -> Load {
    let limit = |field| queue.limit(field).map(i64::unsigned_abs);
    let mut load = Load {
        slots: limit(SLOTS),
        queue_capacity: limit(CAPACITY),
        ..Load::default()
    };
    if let Some(listing) = listing {
        let waiting = listing.waiting.len() as u64;
        load.running = Some(listing.admitted.values().sum());
        load.waiting = Some(waiting);
        load.oldest_wait_seconds = listing.oldest_wait(waiting, queries.into_iter().flatten());
    }
    load
}

/// Returns the groups in the order of their names.
fn read_groups(table: &Table) -> Result<Vec<Group>, Problem> {
    // The table has a row for each classifier of a group.
    let mut groups = BTreeMap::new();
    for [name, id, slots] in table.select(["name", "id", "concurrency_limit"])? {
        let group = Group {
            id: id.into(),
            name: name.into(),
            concurrency: slots.parse().ok().filter(|slots| *slots > 0),
        };
        groups.insert(name, group);
    }
    Ok(groups.into_values().collect())
}

fn read_listing(table: &Table) -> Result<Listing, Problem> {
    let mut listing = Listing::default();
    for [query, group, state] in table.select(["QueryId", "ResourceGroupId", "State"])? {
        listing.ids.insert(query.into());
        if state == "PENDING" {
            listing.waiting.insert(query.into(), group.into());
        } else if state == "RUNNING" {
            *listing.admitted.entry(group.into()).or_default() += 1;
        }
    }
    Ok(listing)
}

fn read_queries(table: &Table, listing: &Listing) -> Result<Vec<Query>, Problem> {
    let mut seen = BTreeSet::new();
    let mut queries = Vec::new();
    for [id, group, user, connection, time] in table.select([
        "QueryId",
        "ResourceGroup",
        "User",
        "ConnectionId",
        "ExecTime",
    ])? {
        if seen.insert(id)
            && let Some(Ok(seconds)) = time.strip_suffix(" s").map(str::parse)
        {
            queries.push(Query {
                id: id.into(),
                group: group.into(),
                user: user.into(),
                connection: connection.into(),
                seconds,
                has_no_slot: seconds >= 1.0 && !listing.ids.contains(id),
                was_waiting: listing.waiting.contains_key(id),
            });
        }
    }
    Ok(queries)
}

/// Adds up each group's memory over the backends, since the table has a row for each busy group on
/// each backend.
fn read_memory(table: &Table) -> Result<BTreeMap<String, f64>, Problem> {
    let mut memory = BTreeMap::new();
    for [group, bytes] in table.select(["Name", "BEInUseMemBytes"])? {
        *memory.entry(group.into()).or_default() += bytes.parse::<f64>().unwrap_or_default();
    }
    Ok(memory)
}

fn read_texts(table: &Table) -> Result<BTreeMap<[String; 2], String>, Problem> {
    let rows = table.select(["Id", "User", "Info"])?;
    Ok(rows
        .map(|[id, user, text]| ([id.into(), user.into()], text.into()))
        .collect())
}
