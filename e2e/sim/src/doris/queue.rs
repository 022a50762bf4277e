//! The queues of workload groups. Each frontend has its own queue for a group. A queue is not
//! stored: it is the set of that frontend's queries whose tickets name it.

use super::groups::Group;
use super::privileges::Privilege;
use super::{Context, refused};
use crate::reply::{Error, Reply, Result, Rows};
use crate::running::{Limits, Query, Ticket};
use crate::sql::Parser;

/// A ticket for a group's current queue. An ALTER starts a new, empty queue on 4.x, and on those
/// frontends of 2.0 that are not the master.
pub fn ticket(cx: &Context, group: &Group) -> Ticket {
    let renewed = cx.engine.is_4() || (cx.engine.is_2_0() && cx.frontend != cx.cluster.master);
    Ticket {
        group: group.id,
        generation: if renewed { group.version } else { 0 },
        limits: group.limits,
    }
}

fn is_in(query: &Query, frontend: usize, queue: Ticket) -> bool {
    let same =
        |ticket: Ticket| (ticket.group, ticket.generation) == (queue.group, queue.generation);
    query.frontend == frontend && query.ticket.is_some_and(same)
}

/// How many of a queue's queries are running, and how many are waiting.
#[derive(Default)]
pub struct Occupancy {
    pub running: usize,
    pub waiting: usize,
}

pub fn occupancy(cx: &Context, queue: Ticket) -> Occupancy {
    let mut occupancy = Occupancy::default();
    for query in &cx.cluster.queries {
        if !is_in(query, cx.frontend, queue) {
            continue;
        }
        if query.is_waiting() {
            occupancy.waiting += 1;
        } else {
            occupancy.running += 1;
        }
    }
    occupancy
}

/// A queue follows its group's limits until the group is dropped or gets a new queue. After that,
/// the limits on the ticket apply.
fn limits(cx: &Context, queue: Ticket) -> Limits {
    if let Some(group) = cx.doris.groups.iter().find(|group| group.id == queue.group)
        && ticket(cx, group).generation == queue.generation
    {
        return group.limits;
    }
    queue.limits
}

fn failure(cx: &Context, reason: String) -> Error {
    refused(if cx.engine.is_2_0() {
        format!("queue failed, reason={reason}")
    } else {
        reason
    })
}

/// Starts a query, makes it wait, or rejects it.
pub fn enter(cx: &mut Context, mut query: Query) -> Result<Reply> {
    if let Some(ticket) = query.ticket {
        check_slot_count(cx, ticket)?;
    }
    if let Some(ticket) = query.ticket
        && !has_free_slot(cx, ticket)
    {
        check_room_to_wait(cx, ticket)?;
    } else {
        query.start();
    }
    cx.cluster.queries.push(query);
    resume(cx, cx.cluster.queries.len() - 1)
}

/// On 4.x, a variable can make a query take several slots.
fn check_slot_count(cx: &Context, ticket: Ticket) -> Result<()> {
    let count: usize = cx.variable("query_slot_count").parse().unwrap_or(1);
    let slots = ticket.limits.slots;
    if slots > 0 && count > slots {
        return Err(refused(format!(
            "query slot count {count} should be smaller than workload group's max concurrency {slots} and > 0"
        )));
    }
    if count > 1 && occupancy(cx, ticket).running > 0 {
        return Err(Error::declined(
            "sharing a group with a query of several slots",
        ));
    }
    Ok(())
}

fn has_free_slot(cx: &Context, ticket: Ticket) -> bool {
    occupancy(cx, ticket).running < ticket.limits.slots
}

fn check_room_to_wait(cx: &Context, ticket: Ticket) -> Result<()> {
    let waiting = occupancy(cx, ticket).waiting;
    let capacity = ticket.limits.capacity;
    if waiting < capacity {
        return Ok(());
    }
    let size = if cx.engine.is_4() {
        format!("capacity={capacity}, waiting num={waiting}")
    } else {
        format!("length={capacity}")
    };
    Err(failure(
        cx,
        format!("query waiting queue is full, queue {size}"),
    ))
}

/// Looks at the session's query again, and frees its slot if it has ended.
pub fn resume(cx: &mut Context, index: usize) -> Result<Reply> {
    let ticket = cx.cluster.queries[index].ticket;
    // On 2.0 a waiting query is woken only when another one ends, so raising the limit starts none.
    if !cx.engine.is_2_0()
        && let Some(ticket) = ticket
    {
        admit(cx, ticket);
    }
    let ending = check(cx, &cx.cluster.queries[index]);
    if let Err(Error::Pending) = ending {
        return Err(Error::Pending);
    }
    let query = cx.cluster.queries.remove(index);
    if !query.is_waiting()
        && let Some(ticket) = ticket
    {
        admit(cx, ticket);
    }
    ending?;
    query.outcome
}

/// Starts as many waiting queries as there are free slots.
fn admit(cx: &mut Context, queue: Ticket) {
    let running = occupancy(cx, queue).running;
    let free = limits(cx, queue).slots.saturating_sub(running);
    let frontend = cx.frontend;
    let waiting = cx
        .cluster
        .queries
        .iter_mut()
        .filter(|query| query.is_waiting() && is_in(query, frontend, queue));
    for query in waiting.take(free) {
        query.start();
        // Doris 2.0 looks the group up again after the wait, and fails the query if it is gone.
        if let Some((_, name)) = &query.group
            && cx.engine.is_2_0()
            && !cx.doris.groups.iter().any(|group| group.name == *name)
        {
            query.abort(refused(format_args!(
                "Workload group {name} does not exist"
            )));
        }
    }
}

/// Tells how a query has ended, or returns `Error::Pending` if it has not.
fn check(cx: &Context, query: &Query) -> Result<()> {
    let Some(started) = query.started else {
        return keep_waiting(cx, query);
    };
    if query.is_done() {
        return Ok(());
    }
    if started.elapsed() >= cx.query_timeout() {
        refuse!("query timeout");
    }
    Err(Error::Pending)
}

/// Returns `Error::Pending` until a waiting query times out.
fn keep_waiting(cx: &Context, query: &Query) -> Result<()> {
    let query_timeout = cx.query_timeout();
    let mut wait = query
        .ticket
        .map_or(query_timeout, |ticket| ticket.limits.wait);
    // Doris 2.0 takes the queue's time-out literally, so with 0 a query does not wait.
    let is_literal = cx.engine.is_2_0();
    if !is_literal && (wait.is_zero() || wait > query_timeout) {
        wait = query_timeout;
    }
    if query.arrived.elapsed() < wait {
        return Err(Error::Pending);
    }
    let millis = wait.as_millis();
    let reason = if is_literal {
        format!("query wait timeout {millis} ms")
    } else {
        format!("query queue timeout, timeout: {millis} ms ")
    };
    Err(failure(cx, reason))
}

pub fn kill(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let id = sql.partial().quoted()?;
    sql.end()?;
    let is_admin = cx.has(Privilege::Admin);
    match cx.cluster.queries.iter_mut().find(|query| query.id() == id) {
        Some(query) if is_admin || query.user == cx.session.user => {
            query.abort(refused("cancel query by user"))
        }
        Some(_) => refuse!("You are not owner of thread or query: {id}"),
        None if cx.engine.is_4() => refuse!("Unknown query id: {id}"),
        None => {}
    }
    Ok(Reply::Done)
}

/// `SHOW PROCESSLIST`, with some of its columns, and without the sessions that have no query.
pub fn show_sessions(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.partial().end()?;
    let is_admin = cx.has(Privilege::Admin);
    let shown = cx.cluster.queries.iter().filter(|query| {
        query.frontend == cx.frontend && (is_admin || query.user == cx.session.user)
    });
    let columns = "Id,User,Command,QueryId,Info";
    let rows = Rows::by_column(columns, shown, |query, column| match column {
        "Id" => query.session.to_string(),
        "User" => query.user.clone(),
        "Command" => "Query".into(),
        "QueryId" => query.id(),
        _ => query.text.clone(),
    });
    rows.into()
}
