//! What can keep a resource from having its effect, although the engine holds all that it asks for.
//!
//! A resource that is wholly defeated gets a caveat, and so is not Ready. One that is partly
//! defeated gets a note. `explain` goes by the same [`Session`] and [`Queue`](super::queue::Queue).
//! Classifiers that defeat each other are in [`rivals`](super::rivals).

use std::collections::BTreeSet;

use super::{
    StarRocks,
    config::Switch,
    group_properties::{CONCURRENCY, MAX_CORES, SPILL},
    queue::Excess,
    rules::Ban,
    settings::{
        BLACKLIST, BY_GROUP, CAPACITY, CPU, DIGESTS, MEMORY, PENDING_TIMEOUT, SELECTS, SLOTS,
        is_queue_on,
    },
    statement::{blacklist_scope, may_name_a_command, partly_listed_command, unlisted_command},
    variables::{HAS_DIGESTS, PARTITIONS, SPILLS, Session, TIMEOUT},
};
use crate::{
    api::{QueryType, Reason},
    engine::{openings, property::Property},
    model::{Fields, Group, Problem, Settings, Value, Wants, list},
};

const WITHOUT_V2: &str = "set enable_query_queue_v2 = false in every frontend's fe.conf";

pub(super) fn judge_cluster(engine: &StarRocks, declared: &Settings, wants: &mut Wants) {
    if declared.is(BLACKLIST.field) {
        wants.notes.extend(engine.config.blacklist.doubt());
    }
    if engine.config.queue_v2 {
        wants.caveat = unsupported_under_v2(engine, declared);
    }
    if wants.caveat.is_none() {
        wants.caveat = idle_queue(engine, declared);
    }
}

fn is_set(settings: &Settings, field: &str) -> bool {
    settings.is(field) || settings.number(field) > Some(0)
}

fn unsupported_under_v2(engine: &StarRocks, declared: &Settings) -> Option<Problem> {
    let fields = [BY_GROUP, MEMORY.field, CPU];
    let field = fields.into_iter().find(|field| is_set(declared, field))?;
    let why = if field == BY_GROUP {
        format!("it would switch off every group's {CONCURRENCY}, so Sluice keeps it false")
    } else {
        "that queue ignores it".into()
    };
    let what = format!("spec.{field} while enable_query_queue_v2 is true");
    let remedy = format!("{why}; remove it and use {SLOTS}, or {WITHOUT_V2}");
    Some(engine.unsupported(&what, &remedy).at(field))
}

/// Reports a setting of the queue that does nothing, because no query enters the queue.
fn idle_queue(engine: &StarRocks, declared: &Settings) -> Option<Problem> {
    let fields = [SELECTS, BY_GROUP, SLOTS, MEMORY.field, CPU];
    let limit = fields.into_iter().find(|field| is_set(declared, field));
    if let Some(source) = engine.session().leaves_queue()
        && (limit.is_some() || is_queue_on(declared))
    {
        let remedy = source.remedy();
        let message = format!("no query enters the queue while {source} is false; {remedy}");
        return Some(Reason::SwitchedOff.because(message));
    }
    let field = limit?;
    if is_queue_on(&engine.config.settings.clone().overlaid(declared)) {
        return None;
    }
    let message =
        format!("spec.{field} does nothing while no kind of query is queued; set {SELECTS}: true");
    Some(Reason::SwitchedOff.because(message).at(field))
}

pub(super) fn judge_group(engine: &StarRocks, group: &Group, wants: &mut Wants) {
    let (fields, session) = (&group.fields, engine.session());
    if fields.contains_key(CONCURRENCY) {
        judge_concurrency(engine, wants);
    }
    if fields.contains_key(MAX_CORES) {
        judge_max_cores(engine, fields, wants);
    }
    if fields.contains_key(SPILL) && !session.is(SPILLS) {
        let variable = SPILLS.key;
        wants.notes.push(format!(
            "{SPILL} applies only to sessions with {variable} = true, and the global value is false"
        ));
    }
    judge_reach(engine, &group.name, wants);
}

/// Notes that a group, and so each limit on it, is passed by.
pub(super) fn judge_reach(engine: &StarRocks, group: &str, wants: &mut Wants) {
    if let Some((other, source)) = engine.session().pinned_group()
        && other != group
    {
        wants.notes.push(format!(
            "only sessions that name group {group} reach it, because {source} sends the others to \
             group {other}; {}",
            source.remedy()
        ));
    }
}

fn judge_concurrency(engine: &StarRocks, wants: &mut Wants) {
    let queue = engine.config.queue();
    let lifted = |queries: &str| {
        format!(
            "nothing holds {queries} to spec.{CONCURRENCY}, because enable_group_level_query_queue \
             and enable_query_queue_v2 are both true; set {BY_GROUP}: false in the EngineCluster"
        )
    };
    match queue.excess(QueryType::Select) {
        Excess::Runs => {
            let problem = Reason::SwitchedOff.because(lifted("queries"));
            wants.caveat = Some(problem.at(CONCURRENCY));
        }
        Excess::Rejected => {
            let remedy = how_to_queue_by_group(engine);
            wants.notes.push(format!(
                "queries beyond {CONCURRENCY} are rejected; to let them wait, {remedy}"
            ));
            if queue.excess(QueryType::Insert) == Excess::Runs {
                wants.notes.push(lifted("loads"));
            }
        }
        Excess::Waits => {
            if let Some(places) = queue.limit(CAPACITY) {
                wants.notes.push(format!(
                    "once {places} queries wait, those of every group are rejected; to prevent \
                     that, set {CAPACITY}: 0 in the EngineCluster"
                ));
            }
            if let Some(timeout) = engine.config.globals.get(TIMEOUT.field) {
                wants.notes.extend(outlasts_slot(engine, timeout));
            }
        }
    }
}

/// The queue alone looks at `maxCpuCores`.
fn judge_max_cores(engine: &StarRocks, fields: &Fields, wants: &mut Wants) {
    const HARD_LIMIT: &str = "exclusiveCpuCores is the hard limit";
    if engine.config.queue().excess(QueryType::Select) == Excess::Waits {
        let note = format!("{MAX_CORES} can only make new queries wait; {HARD_LIMIT}");
        wants.notes.push(note);
        return;
    }
    let message = format!(
        "{MAX_CORES} can only make new queries wait, and does nothing until you {}; {HARD_LIMIT}",
        how_to_queue_by_group(engine)
    );
    if fields.len() == 1 {
        wants.caveat = Some(Reason::SwitchedOff.because(message).at(MAX_CORES));
    } else {
        wants.notes.push(message);
    }
}

/// The next thing to do so that SELECTs wait for a slot of their group.
pub(super) fn how_to_queue_by_group(engine: &StarRocks) -> String {
    if engine.config.queue_v2 {
        return WITHOUT_V2.into();
    }
    match engine.session().leaves_queue() {
        Some(source) => source.remedy(),
        None => format!("set {SELECTS} and {BY_GROUP} in the EngineCluster"),
    }
}

/// Says so if a query with this time-out can run on after it has stopped counting against limits.
fn outlasts_slot(engine: &StarRocks, timeout: &Value) -> Option<String> {
    let queue = engine.config.queue();
    let limit = queue.settings.get(PENDING_TIMEOUT)?;
    if engine.release.keeps_slots() || !queue.takes(QueryType::Select) || timeout <= limit {
        return None;
    }
    Some(format!(
        "a query frees its slot after {limit}, though it runs on; raise {PENDING_TIMEOUT} in the \
         EngineCluster"
    ))
}

/// Judges a routing to `group` by the variables of the sessions that it is for.
pub(super) fn judge_classified(session: Session, group: &Group, wants: &mut Wants) {
    if let Some((other, source)) = session.pinned_group()
        && other != &*group.name
    {
        wants.caveat = Some(Reason::Overridden.because(format!(
            "{source} sends every query to group {other}, before any classifier; {}",
            source.remedy()
        )));
    }
}

/// Notes that a user's queries leave a queue in which those of other users wait.
pub(super) fn judge_queued(engine: &StarRocks, session: Session, wants: &mut Wants) {
    if let Some(source) = session.leaves_queue()
        && engine.config.queue().takes(QueryType::Select)
    {
        let remedy = source.remedy();
        let note = format!("the queries never wait, because {source} is false; {remedy}");
        wants.notes.push(note);
    }
}

/// Judges the properties that a routing gives to its users.
pub(super) fn judge_properties(engine: &StarRocks, declared: &Settings, wants: &mut Wants) {
    for variable in [TIMEOUT, PARTITIONS] {
        if declared.get(variable.field).is_some()
            && let Some(problem) = ignored_property(engine, variable)
        {
            wants.caveat = Some(problem);
        }
    }
    if let Some(timeout) = declared.get(TIMEOUT.field) {
        wants.notes.extend(outlasts_slot(engine, timeout));
    }
}

/// Why no user's own value of a variable counts, if none does.
fn ignored_property(engine: &StarRocks, variable: Property) -> Option<Problem> {
    if !engine.ignores_users_own(variable) {
        return None;
    }
    let (value, source) = engine.session().get(variable)?;
    Some(Reason::SwitchedOff.because(format!(
        "{source} is {}, and StarRocks before 3.5.7 ignores each user's own while that is not the \
         default; {}",
        variable.write(&value),
        source.remedy()
    )))
}

pub(super) fn judge_rule(engine: &StarRocks, ban: &Ban, wants: &mut Wants) {
    if let Ban::Partitions(_) = ban {
        wants.caveat = ignored_property(engine, PARTITIONS);
        return;
    }
    wants.notes.extend(engine.config.blacklist.doubt());
    wants.caveat = switched_off(engine, ban);
    if let Ban::Text(pattern) = ban
        && may_name_a_command(pattern)
    {
        judge_pattern(engine, pattern, wants);
    }
}

/// A pattern can be meant for statements that the blacklist never sees.
fn judge_pattern(engine: &StarRocks, pattern: &str, wants: &mut Wants) {
    let scope = blacklist_scope(engine.release);
    let partly = openings::missed(pattern, |it| partly_listed_command(it, engine.release));
    if !partly.commands.is_empty() {
        let note = format!("{scope}, so this rule has no effect on other CREATE statements");
        wants.notes.push(note);
    }
    let missed = openings::missed(pattern, |words| unlisted_command(words, engine.release));
    if missed.commands.is_empty() {
        return;
    }
    let commands = missed.commands.iter().map(|it| it.to_uppercase());
    let commands = list(BTreeSet::from_iter(commands));
    if missed.is_all {
        let message = format!(
            "spec.sql matches only statements that begin with {commands}, and {scope}; revoke the \
             privilege for them instead"
        );
        wants.caveat = Some(Reason::Unsupported.because(message).at("sql"));
    } else {
        wants.notes.push(format!(
            "{scope}, so this rule has no effect on statements that begin with {commands}"
        ));
    }
}

fn switched_off(engine: &StarRocks, ban: &Ban) -> Option<Problem> {
    let switches = switches_of(engine, engine.session(), ban);
    let (setting, switch) = switches.iter().find(|(_, it)| !it.off.is_empty())?;
    Some(Reason::SwitchedOff.because(format!(
        "the blacklist has the entry, but {} is false on {}, so it blocks nothing there; set {}: \
         true in the EngineCluster, or the setting in fe.conf",
        setting.key,
        list(&switch.off),
        setting.field
    )))
}

/// The frontend settings that must all be on before an entry of a blacklist blocks a session.
pub(super) fn switches_of<'a>(
    engine: &'a StarRocks,
    session: Session,
    ban: &Ban,
) -> Vec<(Property, &'a Switch)> {
    let mut switches = vec![(BLACKLIST, &engine.config.blacklist)];
    if matches!(ban, Ban::Digest(_)) && !session.is(HAS_DIGESTS) {
        switches.push((DIGESTS, &engine.config.digests));
    }
    switches
}
