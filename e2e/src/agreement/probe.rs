//! Sends a statement as a user would, and sees what the engine does with it.

use std::collections::BTreeMap;
use std::thread::{self, JoinHandle, sleep};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::dialect;
use crate::engine::{Engine, PASSWORD, real_frontend};
use crate::sql::{Row, Session};
use crate::wait::{OrFail, eventually, poll};

/// The words with which the engines refuse a statement because of a rule.
const BLOCKED: [&str; 3] = ["sql block rule", "blacklist", "partitions to be scanned"];
/// Those with which they end a wait in the queue.
const WAITED: [&str; 3] = ["queue timeout", "wait timeout", "pending timeout"];

/// The names are those of `sluice explain -o json`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Runs,
    Waits,
    Rejected,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    pub fate: Fate,
    /// `None` if the statement ended before it could be seen in a list, and empty if it is listed
    /// with no group.
    pub group: Option<String>,
    /// In lower case, and empty if there is none.
    pub error: String,
}

impl Seen {
    pub fn is_blocked(&self) -> bool {
        BLOCKED.iter().any(|words| self.error.contains(words))
    }

    fn of_reply(reply: Result<Vec<Row>>) -> Self {
        let error = match reply {
            Ok(_) => String::new(),
            Err(error) => error.root_cause().to_string().to_lowercase(),
        };
        assert!(!error.contains("engine-sim:"), "{error}");
        let fate = if WAITED.iter().any(|words| error.contains(words)) {
            Fate::Waits
        } else if error.is_empty() || is_timeout(&error) {
            Fate::Runs
        } else {
            Fate::Rejected
        };
        Self {
            fate,
            group: None,
            error,
        }
    }
}

pub fn is_timeout(error: &str) -> bool {
    error.contains("timeout") && !BLOCKED.iter().any(|words| error.contains(words))
}

/// Fills in a statement of `choices`. Doris 2.0 lists no queries, and so none can be killed there.
pub fn text(engine: &Engine, statement: &str) -> String {
    let held = if engine.is_starrocks {
        "sleep(120) FROM sales.small"
    } else if dialect::is_like_2_0() {
        "sleep(0) FROM numbers('number'='1')"
    } else {
        "sleep(120) FROM numbers('number'='1')"
    };
    statement.replace("{held}", held)
}

/// A query that runs until it is killed, and that no narrow rule matches.
pub const HELD: &str = "SELECT {held}";

/// A statement that has been sent. If it is still there when this is dropped, it is killed.
pub struct Probe<'a> {
    engine: &'a Engine,
    pub seen: Seen,
    id: Option<String>,
    reply: Option<JoinHandle<Result<Vec<Row>>>>,
}

impl<'a> Probe<'a> {
    pub fn send(engine: &'a Engine, user: &str, statement: &str) -> Self {
        Self::send_on(engine, sign_in(engine, user), statement)
    }

    pub fn send_on(engine: &'a Engine, session: Session, statement: &str) -> Self {
        let backends_count = engine.is_starrocks && backends_count_queries(&session);
        let before = held_queries(engine);
        let sql = text(engine, statement);
        let is_held = sql.contains("sleep(120)");
        let reply = thread::spawn(move || session.query(&sql));
        let new_query = || {
            let mut queries = held_queries(engine).into_iter();
            queries.find(|(id, _)| !before.contains_key(id))
        };
        let listed = eventually(|| {
            if reply.is_finished() {
                return Ok(None);
            }
            ensure!(is_held, "{statement} does not end");
            let first = new_query().context("the query is not listed")?;
            // A real frontend lists a query before it has decided what becomes of it.
            if real_frontend().is_some() {
                sleep(Duration::from_millis(300));
            }
            ensure!(
                new_query().as_ref() == Some(&first),
                "the query is on its way"
            );
            Ok(Some(first))
        });
        let Some((id, mut seen)) = listed else {
            return Self {
                engine,
                seen: Seen::of_reply(reply.join().expect("a query does not panic")),
                id: None,
                reply: None,
            };
        };
        if backends_count && exceeds_concurrency_limit(engine, &seen) {
            seen.fate = Fate::Rejected;
        }
        Self {
            engine,
            seen,
            id: Some(id),
            reply: Some(reply),
        }
    }

    /// Whether the engine has ended the query for its time-out, or does so within ten seconds.
    pub fn times_out(&mut self) -> bool {
        let Some(reply) = &self.reply else {
            return is_timeout(&self.seen.error);
        };
        let has_ended = || reply.is_finished().then_some(()).context("it runs on");
        if poll(Duration::from_secs(10), has_ended).is_err() {
            return false;
        }
        let reply = self.reply.take().expect("it was there").join();
        is_timeout(&Seen::of_reply(reply.expect("a query does not panic")).error)
    }
}

impl Drop for Probe<'_> {
    fn drop(&mut self) {
        let (Some(id), Some(reply)) = (&self.id, &self.reply) else {
            return;
        };
        // A real frontend can miss a kill, and frees the slot a moment after it has answered.
        let kill = || {
            let _ = self.engine.admin.query(&format!("KILL QUERY '{id}'"));
            ensure!(reply.is_finished() && !held_queries(self.engine).contains_key(id));
            Ok(())
        };
        let killed = poll(Duration::from_secs(20), kill);
        assert!(
            killed.is_ok() || thread::panicking(),
            "{id} outlives a kill"
        );
    }
}

/// Tries again, since the user's earlier connections may still count against a limit.
pub fn sign_in(engine: &Engine, user: &str) -> Session {
    let session = eventually(|| Session::connect(&engine.address, user, PASSWORD));
    if !engine.is_starrocks {
        // A rule may block this, but then it blocks every query too.
        let _ = session.query("SET enable_sql_cache = false");
    }
    session
}

/// The queries that run or wait, by their id.
fn held_queries(engine: &Engine) -> BTreeMap<String, Seen> {
    let seen = |waits, group: &str| Seen {
        fate: if waits { Fate::Waits } else { Fate::Runs },
        group: Some(group.into()),
        error: String::new(),
    };
    let mut queries = BTreeMap::new();
    if engine.is_starrocks {
        let listed = engine.sql("SHOW PROC '/global_current_queries'");
        let slots = engine.sql("SHOW RUNNING QUERIES");
        // The frontend's own queries, such as those for statistics, run as root.
        for row in listed
            .iter()
            .filter(|row| !["root", ""].contains(&&*row["User"]))
        {
            let id = &row["QueryId"];
            let is_pending = |slot: &Row| slot["QueryId"] == *id && slot["State"] == "PENDING";
            let waits = slots.iter().any(is_pending);
            queries.insert(id.clone(), seen(waits, &row["ResourceGroup"]));
        }
    } else if !dialect::is_like_2_0() {
        let groups = engine.group_ids();
        for row in engine.sql("SELECT * FROM information_schema.active_queries") {
            if row["SQL"].contains("sleep(120)") {
                let waits = !["RUNNING", ""].contains(&&*row["QUERY_STATUS"]);
                let group = groups
                    .iter()
                    .find(|(_, id)| **id == row["WORKLOAD_GROUP_ID"]);
                let group = group.map_or("", |(name, _)| name);
                queries.insert(row["QUERY_ID"].clone(), seen(waits, group));
            }
        }
    }
    queries
}

/// A frontend of StarRocks leaves a group's `concurrency_limit` to the backends unless all these
/// variables are true.
fn backends_count_queries(session: &Session) -> bool {
    session
        .query("SET enable_show_all_variables = true")
        .or_fail();
    let rows = session
        .query("SHOW VARIABLES LIKE '%query_queue%'")
        .or_fail();
    let is_on = |name: &&str| {
        let is_it = |row: &Row| row["Variable_name"] == *name && row["Value"] == "true";
        rows.iter().any(is_it)
    };
    let variables = [
        "enable_query_queue",
        "enable_query_queue_select",
        "enable_group_level_query_queue",
    ];
    !variables.iter().all(is_on)
}

/// Whether a real backend would reject a query that has just started. Neither the simulator nor a
/// stand-in does.
fn exceeds_concurrency_limit(engine: &Engine, query: &Seen) -> bool {
    let group = query.group.as_deref().unwrap_or_default();
    let Some([limit]) = engine.resource_group(group, ["concurrency_limit"]) else {
        return false;
    };
    let running = held_queries(engine).into_values().filter(|it| it == query);
    query.fate == Fate::Runs && (1..running.count()).contains(&limit.parse().unwrap_or(0))
}
