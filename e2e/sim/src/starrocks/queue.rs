//! The query queue, of which there is one for the whole cluster.
//!
//! Waiting queries are let in only when some query arrives, ends or loses its slot.

use std::time::Duration;

use super::{Context, nodes};
use crate::reply::{Error, Reply, Result};
use crate::running::{Limits, Query, Ticket};
use crate::sql::Parser;

const NO_RESOURCE: &str = "Failed to allocate resource to query";

/// Starts a query at once, or puts it in the queue if it is `queued`.
pub fn enter(cx: &mut Context, mut query: Query, queued: bool) -> Result<Reply> {
    if queued {
        check_room_to_wait(cx)?;
        query.ticket = Some(ticket(cx, &query));
        cx.cluster.queries.push(query);
        admit(cx);
    } else {
        query.start();
        cx.cluster.queries.push(query);
    }
    resume(cx, cx.cluster.queries.len() - 1)
}

fn check_room_to_wait(cx: &Context) -> Result<()> {
    let capacity = cx.number("query_queue_max_queued_queries");
    let waiting = cx
        .cluster
        .queries
        .iter()
        .filter(|query| query.is_waiting())
        .count();
    if !is_below(waiting, capacity) {
        refuse!(
            "{NO_RESOURCE}: com.starrocks.common.StarRocksException: Resource is not enough and the number of pending \
             queries exceeds capacity [{capacity}], you could modify the session variable \
             [query_queue_max_queued_queries] to make more query can be queued"
        );
    }
    Ok(())
}

fn ticket(cx: &Context, query: &Query) -> Ticket {
    let wait = Duration::from_secs(cx.number("query_queue_pending_timeout_second") as u64);
    Ticket {
        group: query.group.as_ref().map_or(0, |(id, _)| id.unsigned_abs()),
        generation: 0,
        limits: Limits {
            wait,
            ..Limits::default()
        },
    }
}

/// A limit of 0 means that there is no limit.
fn is_below(count: usize, limit: usize) -> bool {
    limit == 0 || count < limit
}

/// Looks at the session's query again, and frees its slot if it has ended.
pub fn resume(cx: &mut Context, index: usize) -> Result<Reply> {
    let keeps_slots = cx.is_4_1();
    let query = &mut cx.cluster.queries[index];
    // On 3.5, even a running query loses its slot at the pending time-out, though it keeps running.
    let can_expire = query.is_waiting() || !keeps_slots;
    let arrived = query.arrived;
    let is_done = query.is_done();
    let (frontend, group) = (query.frontend, query.group.clone());
    let given_up = query
        .ticket
        .take_if(|ticket| is_done || (can_expire && arrived.elapsed() >= ticket.limits.wait));
    let outcome = if is_done {
        cx.cluster.queries.remove(index).outcome
    } else if let Some(ticket) = given_up
        && query.is_waiting()
    {
        Err(time_out(cx, index, ticket))
    } else {
        Err(Error::Pending)
    };
    if given_up.is_some() {
        admit(cx);
    }
    if let Err(Error::Sent { .. }) = outcome {
        let group = group.map_or("default_wg".into(), |(_, name)| name);
        let failures = &mut cx.cluster.frontends[frontend].counters.failures;
        *failures.entry(group).or_default() += 1;
    }
    outcome
}

/// Removes a query that has waited for too long, counts it, and returns its error.
fn time_out(cx: &mut Context, index: usize, ticket: Ticket) -> Error {
    let query = cx.cluster.queries.remove(index);
    let group = query.group.map_or("default_wg".into(), |(_, name)| name);
    let timeouts = &mut cx.cluster.frontends[query.frontend].counters.timeouts;
    *timeouts.entry(group).or_default() += 1;
    let seconds = ticket.limits.wait.as_secs();
    let message = format!(
        "{NO_RESOURCE}: pending timeout [{seconds}s], you could modify the session variable \
         [query_queue_pending_timeout_second] to pending more time"
    );
    Error::sent(1064, message)
}

/// Starts each waiting query for which there is a free slot, in order of arrival.
fn admit(cx: &mut Context) {
    for index in 0..cx.cluster.queries.len() {
        let query = &cx.cluster.queries[index];
        if query.is_waiting()
            && let Some(ticket) = query.ticket
            && has_free_slot(cx, ticket.group)
        {
            cx.cluster.queries[index].start();
        }
    }
}

fn has_free_slot(cx: &Context, group: u64) -> bool {
    let running = cx
        .cluster
        .queries
        .iter()
        .filter(|query| !query.is_waiting());
    let taken: Vec<_> = running.filter_map(|query| query.ticket).collect();
    let taken_in_group = taken.iter().filter(|slot| slot.group == group).count();
    let has_room = if cx.config("enable_query_queue_v2") == "true" {
        taken.len() < small_query_slots(cx)
    } else {
        is_below(taken_in_group, group_limit(cx, group))
    };
    has_room && is_below(taken.len(), cx.number("query_queue_concurrency_limit"))
}

/// How many queries of no cost the second version of the queue lets run. It ignores groups.
fn small_query_slots(cx: &Context) -> usize {
    let (cores, _) = nodes::mean_and_least_cores(cx.cluster);
    let level = cx.config("query_queue_v2_concurrency_level").parse();
    cores as usize * (level.unwrap_or(4) * cx.cluster.backends.len() + 1)
}

/// The number of slots that the queue allows a group, or 0 for no limit.
fn group_limit(cx: &Context, id: u64) -> usize {
    if cx.variable("enable_group_level_query_queue") != "true" {
        return 0;
    }
    let group = cx.groups.by_name.values().find(|group| group.id == id);
    group.map_or(0, |group| {
        group.properties.positive("concurrency_limit") as usize
    })
}

/// A query's id, in the form of a UUID.
pub fn id(query: &Query) -> String {
    let hex = query.id().replace('-', "");
    [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ]
    .join("-")
}

pub fn kill(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let wanted = sql.partial().literal()?;
    sql.end()?;
    let Some(index) = cx
        .cluster
        .queries
        .iter()
        .position(|query| id(query) == wanted)
    else {
        refuse!("Unknown query id: {wanted}")
    };
    if cx.cluster.queries[index].user != cx.session.user {
        cx.require("OPERATE")?;
    }
    cx.cluster.queries[index].abort(Error::sent(1064, "killed by kill statement"));
    Ok(Reply::Done)
}
