//! What the commands know of an engine, beyond what the planner does. Each engine implements it
//! with pure functions.

use std::{collections::BTreeMap, net::Ipv4Addr};

use serde::Serialize;

use super::{
    Admission, Desired, Exposure, Host, Id, ManagedItem, Problem, Settings, Snapshot, User, Warning,
};

pub trait Analyzer {
    /// The specs that describe an engine as it is, with defaults left out. `import` plans them and
    /// drops any that would send a statement, so this need only pass over what would spoil an
    /// otherwise good spec.
    fn export(&self, snapshot: &Snapshot) -> Export;

    /// Warns of settings that the engine accepts but its manual advises against. `world` holds just
    /// what some files declare.
    fn advise(&self, world: &Snapshot) -> Vec<Advice>;

    /// What escapes protection in a live engine in a way that only this engine has. `snapshot` has
    /// every user, and the usage.
    fn exposures(&self, snapshot: &Snapshot) -> Vec<Exposure>;

    /// Whether anything keeps a group with these settings from taking the whole cluster.
    fn is_limited(&self, group: &Settings) -> bool;

    /// How many queries a group with these settings can run and queue, on this many frontends
    /// together.
    fn capacity(&self, group: &Settings, frontends: i64) -> Capacity;

    /// Whether a routing has to name one of its user's hosts.
    fn tells_hosts_apart(&self) -> bool {
        false
    }

    /// What would happen to a user's query.
    fn explain(&self, question: &Question, snapshot: &Snapshot) -> Result<Explanation, Problem>;

    /// `None` for an engine whose past queries cannot be replayed.
    fn admission(&self) -> Option<&dyn Admission> {
        None
    }
}

#[derive(Debug, Default)]
pub struct Export {
    /// Each under a label such as its engine name, which references use too. `import` maps labels
    /// to resource names.
    pub specs: Vec<(Id, Desired)>,
    /// What no spec can say, or may say wrongly.
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    pub warning: Warning,
    pub item: ManagedItem,
    /// The field of the spec to point at, or empty.
    pub field: &'static str,
    pub message: String,
}

/// `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Capacity {
    pub running: Option<i64>,
    pub waiting: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Question {
    pub user: User,
    /// Needed only if the name has several identities.
    pub host: Option<Host>,
    pub sql: Option<String>,
    pub facts: QueryFacts,
    /// From `Engine::defaults`.
    pub defaults: BTreeMap<String, String>,
}

/// What classifiers go by, as far as it is known.
#[derive(Clone, Debug, Default)]
pub struct QueryFacts {
    /// Those that are active in the session.
    pub roles: Option<Vec<String>>,
    pub source: Option<Ipv4Addr>,
    /// Empty if they are not known.
    pub databases: Vec<String>,
    pub cpu_cost: Option<f64>,
    pub memory_cost: Option<f64>,
}

/// A classifier that was tried.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Candidate {
    pub group: String,
    pub score: f64,
    pub conditions: String,
    /// Whether it wins, merely matches, fails, or depends on what is not known.
    pub verdict: String,
}

/// Each text is a phrase that can stand alone on a line.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Explanation {
    /// The identity that is meant.
    pub account: String,
    pub group: String,
    /// Why it is that group.
    pub why: String,
    /// Best first, on an engine that picks the group by classifiers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Candidate>,
    /// The copies of the group whose queue the query may meet.
    #[serde(skip)]
    pub copies: Vec<ManagedItem>,
    /// Whether the query stays out of every queue, so that a full group rejects it.
    #[serde(skip)]
    pub skips_queue: bool,
    pub usable: bool,
    /// Why the user may use the group, or may not.
    pub access: String,
    pub rules: Vec<String>,
    pub policies: Vec<String>,
    pub timeouts: Vec<String>,
    /// What is settled before the query reaches the queue, and why.
    #[serde(skip)]
    pub settled: Option<(Fate, String)>,
    /// What may reject the query or change its fate, but depends on something that Sluice cannot
    /// see. While there is any, only a settled rejection is certain.
    #[serde(skip)]
    pub doubts: Vec<String>,
    /// How the user could get round all this.
    pub escapes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Runs,
    Waits,
    Rejected,
}
