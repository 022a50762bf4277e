//! What Sluice knows about one Kylin cluster, besides the items that it manages there. Other files
//! add the methods for each kind.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::Reason,
    model::{ManagedItem, Node, Problem, Settings, Word},
};

pub const NAME: &str = "kylin";

/// What one reading found, besides the items.
#[derive(Debug, Default)]
pub struct Kylin {
    /// By the address under which the cluster lists them.
    pub(super) servers: BTreeMap<Node, Server>,
    /// `None` offline, where any name will do.
    pub(super) projects: Option<BTreeSet<Word>>,
    /// The id that Kylin gave each blacklist entry.
    pub(super) entry_ids: BTreeMap<ManagedItem, String>,
    /// The blacklist entries that no item can stand for.
    pub(super) exact_entries: usize,
    /// The blacklist entries that come after one which lets some of its matches run.
    pub(super) preceded_entries: BTreeSet<ManagedItem>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Server {
    pub(super) serves_queries: bool,
    /// The `IP:PORT` by which it knows itself, once it has told.
    pub(super) instance: Option<String>,
    /// The restart-only settings that it runs. `None` if it did not answer.
    pub(super) settings: Option<Settings>,
}

pub(super) fn unsupported(what: &str, remedy: &str) -> Problem {
    Reason::Unsupported.because(format!("{NAME} cannot honour {what}; {remedy}"))
}
