//! One case on its way through Sluice, and what has been found so far.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::ensure;

use super::case::{Case, Resource};
use super::choices::{FILLER, MEMBERS, ROLE, TABLES};
use crate::sql::Session;
use crate::wait::{OrFail, eventually};
use crate::{Object, WAREHOUSE, World};

/// What a run counts, so that it shows how much was really compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Count {
    SpecsRefused,
    SpecsPassed,
    Statements,
    Ready,
    NotReady,
    Effects,
    Verdicts,
    UnknownVerdicts,
    ImportedFacts,
    Deletions,
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::SpecsRefused => "Specs that `check` refused",
            Self::SpecsPassed => "Specs that `check` passed",
            Self::Statements => "Statements that the operator sent for them",
            Self::Ready => "Resources that ended Ready",
            Self::NotReady => "Resources that ended with another reason",
            Self::Effects => "Effects that a query was asked to show",
            Self::Verdicts => "Verdicts of `explain` that were tried",
            Self::UnknownVerdicts => "Verdicts of `explain` that were \"unknown\"",
            Self::ImportedFacts => "Facts that `import` had to keep or mention",
            Self::Deletions => "Deletions of everything",
        })
    }
}

/// The outcome of one case. It prints as the case, its statuses and its disagreements.
pub struct Report {
    pub counts: BTreeMap<Count, usize>,
    pub disagreements: Vec<String>,
    case: String,
    /// What became of each resource.
    pub(super) outcomes: Vec<String>,
}

impl Report {
    pub(super) fn new(case: &Case) -> Self {
        Self {
            counts: BTreeMap::new(),
            disagreements: Vec::new(),
            case: case.to_string(),
            outcomes: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, count: Count, number: usize) {
        *self.counts.entry(count).or_default() += number;
    }

    pub(super) fn disagree(&mut self, what: String) {
        self.disagreements.push(what);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.case)?;
        for outcome in &self.outcomes {
            writeln!(f, "  {outcome}")?;
        }
        for disagreement in &self.disagreements {
            writeln!(f, "  DISAGREES: {disagreement}")?;
        }
        Ok(())
    }
}

pub(super) struct Trial<'a> {
    pub case: &'a Case,
    pub report: &'a mut Report,
    pub world: World,
    /// The engine as it was before any resource.
    pub start: BTreeSet<String>,
    /// The resources in the cluster, each with its status once all were applied.
    pub installed: Vec<(Resource, Object)>,
    /// Whether the case's pin has been sent.
    pub is_pinned: bool,
}

impl<'a> Trial<'a> {
    pub fn start(case: &'a Case, report: &'a mut Report) -> Self {
        let mut world = world_with_accounts(case);
        for statement in case.by_hand.iter().chain(&case.globals) {
            by_hand(&world, statement);
        }
        let start = world.engine.state();
        world.start_operator();
        Self {
            case,
            report,
            world,
            start,
            installed: Vec::new(),
            is_pinned: false,
        }
    }
}

/// An engine that has only the accounts and tables of a case, and no operator yet.
pub(super) fn world_with_accounts(case: &Case) -> World {
    let mut world = World::idle();
    world.log_filter = "info";
    let engine = &world.engine;
    engine.add_role(ROLE, &MEMBERS);
    for statement in TABLES {
        engine.sql(statement);
    }
    for user in case.users() {
        if !MEMBERS.contains(&user) {
            engine.add_user(user);
        }
        engine.sql(&if engine.is_starrocks {
            format!("GRANT SELECT, INSERT ON ALL TABLES IN DATABASE sales TO USER '{user}'")
        } else {
            format!("GRANT SELECT_PRIV, LOAD_PRIV ON sales.* TO '{user}'@'%'")
        });
    }
    if engine.is_starrocks {
        engine.add_member("db_admin", FILLER);
    } else {
        engine.add_administrator(FILLER);
        if !crate::dialect::is_like_2_0() {
            // Before 4.x, a queue would otherwise follow its group's limits only after 5 seconds.
            engine.sql("ADMIN SET FRONTEND CONFIG ('query_queue_update_interval_ms'='200')");
        }
    }
    world
}

/// Uses a session of its own, because `SET GLOBAL` changes the session that sends it too.
pub(super) fn by_hand(world: &World, statement: &str) {
    let root = Session::connect(&world.engine.address, "root", "").or_fail();
    root.query(statement).or_fail();
}

pub(super) fn apply(world: &World, resource: &Resource) {
    if resource.kind == WAREHOUSE.kind {
        world.connect(&format!("sampleInterval: 1s, {}", resource.spec));
    } else {
        world.apply(resource.id(), &resource.spec);
    }
}

/// Waits until every status is of the present spec, no gate is engaged, and the operator has
/// nothing more to send.
pub(super) fn settle(world: &World) {
    eventually(|| {
        for object in world.objects() {
            ensure!(object.is_observed(), "{} has no status", object.name());
            ensure!(!object.is("Engaged"), "{} stays engaged", object.name());
        }
        let writes = world.writes_during(|| world.resync());
        ensure!(writes.is_empty(), "the operator keeps sending {writes:#?}");
        Ok(())
    });
}
