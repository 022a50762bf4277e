//! Queries that sleep in the engine, with which a test fills a group's slots and its queue.

use std::collections::BTreeMap;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Engine, PASSWORD};
use crate::sql::{Row, Session};
use crate::wait::{OrFail, eventually};

/// A query that runs or waits until this value is dropped.
pub struct LongQuery<'a> {
    engine: &'a Engine,
    id: String,
    thread: JoinHandle<Result<Vec<Row>>>,
}

impl Engine {
    /// Starts a query that holds a slot of a group, or waits for one, until it is dropped.
    #[track_caller]
    pub fn hold_slot(&self, user: &str, group: &str) -> LongQuery<'_> {
        self.hold_slot_at(&self.address, user, group)
    }

    /// Starts `N` such queries, one after the other.
    pub fn hold_slots<const N: usize>(&self, user: &str, group: &str) -> [LongQuery<'_>; N] {
        std::array::from_fn(|_| self.hold_slot(user, group))
    }

    /// Like [`hold_slot`](Self::hold_slot), but through the frontend at `address`.
    #[track_caller]
    pub fn hold_slot_at(&self, address: &str, user: &str, group: &str) -> LongQuery<'_> {
        let session = Session::connect(address, user, PASSWORD).or_fail();
        let (variable, table) = if self.is_starrocks {
            ("resource_group", self.table_for(user))
        } else {
            ("workload_group", "numbers('number'='1')")
        };
        let choose_group = format!("SET {variable} = '{group}'");
        session.query(&choose_group).or_fail();

        let before = self.queries_of(user);
        let sleep = format!("SELECT sleep(120) FROM {table}");
        let thread = thread::spawn(move || session.query(&sleep));
        let is_new = |id: &String| !before.contains_key(id);
        let id = eventually(|| {
            let mut ids = self.queries_of(user).into_keys();
            ids.find(is_new).context("no query started")
        });
        LongQuery {
            engine: self,
            id,
            thread,
        }
    }

    /// The status, by id, of each of a user's queries that runs in a slot or waits for one. Doris
    /// before 4.x does not name the user, so there the result holds everyone's queries.
    #[track_caller]
    pub fn queries_of(&self, user: &str) -> BTreeMap<String, String> {
        if self.is_starrocks {
            self.starrocks_queries_of(user)
        } else {
            self.doris_queries_of(user)
        }
    }
}

impl LongQuery<'_> {
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }
}

impl Drop for LongQuery<'_> {
    fn drop(&mut self) {
        let kill = format!("KILL QUERY '{}'", self.id);
        // A real frontend can miss a kill that arrives just as the query leaves the queue.
        for _ in 0..20 {
            let _ = self.engine.admin.query(&kill);
            if self.engine.simulator.is_some() || self.has_ended() {
                break;
            }
            thread::sleep(Duration::from_millis(100));
        }
    }
}
