//! An engine's replies, kept so that another process can read the engine without logging in.
//!
//! The operator records the replies while it reads the engine. A command then runs the very same
//! code, with connections that play those replies back. So no dialect or snapshot is ever
//! serialised. This holds as long as a read's statements follow from the earlier replies alone, and
//! not from the time or from chance.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::{Arc, Mutex, MutexGuard},
};

use serde::{Deserialize, Serialize};

/// Why a request fails when it is played back.
pub(super) const NOT_RECORDED: &str =
    "the operator got no answer to this request, or is of a version that does not send it";

#[derive(Default, Serialize, Deserialize)]
pub struct Recording {
    /// The account that was logged in.
    pub(super) user: String,
    statements: ByFrontend<Replies>,
    pages: ByFrontend<Page>,
}

/// By the frontend's address, which is empty for the endpoint, and then by the request.
type ByFrontend<T> = BTreeMap<String, BTreeMap<String, T>>;

#[derive(Default, Serialize, Deserialize)]
struct Replies {
    /// In their order, since one statement can have several, as it does after each `USE`.
    replies: VecDeque<Reply>,
    #[serde(skip)]
    used_columns: UsedColumns,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Reply {
    Rows {
        columns: Vec<String>,
        /// Row after row.
        cells: Vec<Arc<str>>,
    },
    /// The engine's error message.
    Refusal(String),
}

/// A reply over HTTP.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Page {
    pub status: u16,
    pub body: String,
}

/// The positions of the columns that Sluice has looked at in the replies to one statement.
#[derive(Clone, Default)]
pub(super) struct UsedColumns(Arc<Mutex<BTreeSet<usize>>>);

impl UsedColumns {
    fn positions(&self) -> MutexGuard<'_, BTreeSet<usize>> {
        self.0.lock().expect("no holder panics")
    }

    pub fn add(&self, position: usize) {
        self.positions().insert(position);
    }
}

impl Recording {
    pub(super) fn is_over_http(&self) -> bool {
        !self.pages.is_empty()
    }

    /// Empties the columns that Sluice has not looked at, since they could hold anything.
    pub(super) fn blank_unused_columns(&mut self) {
        let blank = Arc::<str>::default();
        for statement in self.statements.values_mut().flat_map(BTreeMap::values_mut) {
            let used = statement.used_columns.positions();
            for reply in &mut statement.replies {
                let Reply::Rows { columns, cells } = reply else {
                    continue;
                };
                for (index, cell) in cells.iter_mut().enumerate() {
                    if !used.contains(&(index % columns.len())) {
                        *cell = blank.clone();
                    }
                }
            }
        }
    }

    /// Calls `rewrite` with the statement and the text of each cell in the columns of this name.
    /// The cell stays as it is if that returns `None`.
    pub(super) fn rewrite_cells(
        &mut self,
        column: &str,
        rewrite: impl Fn(&str, &str) -> Option<String>,
    ) {
        for (sql, statement) in self.statements.values_mut().flatten() {
            for reply in &mut statement.replies {
                let Reply::Rows { columns, cells } = reply else {
                    continue;
                };
                let is_wanted = |name: &String| name.eq_ignore_ascii_case(column);
                let Some(position) = columns.iter().position(is_wanted) else {
                    continue;
                };
                for row in cells.chunks_mut(columns.len()) {
                    if let Some(text) = rewrite(sql, &row[position]) {
                        row[position] = text.into();
                    }
                }
            }
        }
    }

    pub(super) fn rewrite_pages(&mut self, rewrite: impl Fn(&str) -> String) {
        for page in self.pages.values_mut().flat_map(BTreeMap::values_mut) {
            page.body = rewrite(&page.body);
        }
    }
}

/// What a target's connections record their replies on, or play them back from.
#[derive(Clone)]
pub(super) struct Tape {
    recording: Arc<Mutex<Recording>>,
    /// The endpoint is kept apart from the frontend that it leads to, because their connections are
    /// set up differently, and so get different replies to one statement.
    frontend: String,
    pub is_playing: bool,
}

impl PartialEq for Tape {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.recording, &other.recording)
    }
}

impl Tape {
    pub fn blank(user: &str) -> Self {
        let recording = Recording {
            user: user.into(),
            ..Recording::default()
        };
        Self {
            is_playing: false,
            ..Self::playing(recording)
        }
    }

    pub fn playing(recording: Recording) -> Self {
        Self {
            recording: Arc::new(recording.into()),
            frontend: String::new(),
            is_playing: true,
        }
    }

    /// The same tape, for the connections to one frontend.
    pub fn at(&self, host: &str, port: u16) -> Self {
        Self {
            frontend: format!("{host}:{port}"),
            ..self.clone()
        }
    }

    fn recording(&self) -> MutexGuard<'_, Recording> {
        self.recording.lock().expect("no holder panics")
    }

    /// Takes what has been recorded. A reply that arrives later is not part of it.
    pub fn finish(self) -> Recording {
        std::mem::take(&mut self.recording())
    }

    /// Returns where the reply's reader has to note the columns that it uses.
    pub fn record(&self, sql: &str, reply: Reply) -> UsedColumns {
        let mut recording = self.recording();
        let frontend = recording.statements.entry(self.frontend.clone());
        let statement = frontend.or_default().entry(sql.into()).or_default();
        statement.replies.push_back(reply);
        statement.used_columns.clone()
    }

    /// After the last reply to a statement, it begins again with the first.
    pub fn play(&self, sql: &str) -> Option<Reply> {
        let mut recording = self.recording();
        let statement = recording.statements.get_mut(&self.frontend)?.get_mut(sql)?;
        let reply = statement.replies.front()?.clone();
        statement.replies.rotate_left(1);
        Some(reply)
    }

    pub fn record_page(&self, request: String, page: Page) {
        let mut recording = self.recording();
        let frontend = recording.pages.entry(self.frontend.clone());
        frontend.or_default().insert(request, page);
    }

    pub fn play_page(&self, request: &str) -> Option<Page> {
        let recording = self.recording();
        recording.pages.get(&self.frontend)?.get(request).cloned()
    }
}

#[cfg(test)]
impl Reply {
    pub fn of<const N: usize>(columns: [&str; N], row: [&str; N]) -> Self {
        Self::Rows {
            columns: columns.map(String::from).into(),
            cells: row.map(Arc::from).into(),
        }
    }

    pub fn cells(&self) -> Vec<&str> {
        match self {
            Self::Rows { cells, .. } => cells.iter().map(|cell| &**cell).collect(),
            Self::Refusal(message) => vec![message],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_come_back_in_their_order_with_only_the_columns_that_were_used() {
        let tape = Tape::blank("sluice");
        let load = |name| Reply::of(["Name", "CustomProperties"], [name, "password=hunter2"]);
        tape.record("SHOW ROUTINE LOAD", load("clicks")).add(0);
        tape.record("SHOW ROUTINE LOAD", load("orders"));
        let refusal = Reply::Refusal("not here".into());
        tape.at("fe-1", 9030).record("SHOW ROUTINE LOAD", refusal);
        let mut recording = tape.finish();
        recording.blank_unused_columns();

        let tape = Tape::playing(recording);
        for name in ["clicks", "orders", "clicks"] {
            assert_eq!(tape.play("SHOW ROUTINE LOAD").unwrap().cells(), [name, ""]);
        }
        let at = |host| tape.at(host, 9030).play("SHOW ROUTINE LOAD");
        assert_eq!(at("fe-1").unwrap().cells(), ["not here"]);
        assert!(at("fe-2").is_none() && tape.play("SHOW ROLES").is_none());
    }
}
