//! The engine as some resources make it at one moment, and what it then does with each query.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::jiff::Timestamp;

use super::guards::Guard;
use crate::{
    history::queries::{History, Profile},
    model::{
        Admission, Caller, Claims, Id, Identity, ManagedItem, Name, Privileges, Problem, Queues,
        Resource, Route, Scope, Snapshot, User,
    },
    plan::{PlanContext, Step, plan},
    resolve::{GateStates, Resolution, Revision, resolve},
};

/// The engine to which the resources are applied.
#[derive(Clone)]
pub struct Baseline {
    pub engine: Snapshot,
    /// It was read from the engine. Otherwise it is a newly installed one, and what has been set by
    /// hand is not known.
    pub is_live: bool,
}

impl Baseline {
    /// `None` for an engine whose queries cannot be replayed.
    pub fn admission(&self) -> Option<&dyn Admission> {
        self.engine.dialect.analyzer().admission()
    }

    /// A newly installed engine gets the users of the history, so that `allUsers` covers them.
    fn engine_with_users(&self, history: &History) -> Snapshot {
        let mut engine = self.engine.clone();
        if self.is_live {
            return engine;
        }
        let accounts = Arc::make_mut(&mut engine.accounts);
        for user in history
            .profiles
            .iter()
            .filter_map(|profile| profile.user.parse().ok())
        {
            let hosts = &mut accounts.users.entry(user).or_default().hosts;
            if hosts.is_empty() {
                hosts.push(("%".parse().expect("a valid host"), Privileges::default()));
            }
        }
        engine.directory = engine.accounts.clone();
        engine
    }
}

pub struct World {
    pub engine: Snapshot,
    pub queues: Queues,
    pub guards: Vec<Guard>,
    /// Why a resource would not be Ready.
    pub problems: Vec<(Id, Problem)>,
    /// The users whose default group a routing sets, even if only to the engine's own default.
    routed: BTreeSet<User>,
    revisions: Vec<(Revision, bool)>,
}

/// The worlds that the resources make over time. A schedule makes the same few again and again.
pub struct Worlds<'a> {
    pub all: Vec<World>,
    pub admission: &'a dyn Admission,
    pub baseline: &'a Baseline,
    history: &'a History,
    resources: &'a [Resource],
    engine: Snapshot,
    context: PlanContext,
}

/// Why a query is in its group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    Resources,
    /// Nothing sends it anywhere, so it is in the default group.
    Default,
    /// Its session or a hint names the group.
    Choice,
    /// The resources do not settle it, so it stays in the group that it ran in.
    History,
    /// Nothing sends it anywhere, and the group that it ran in is not known to exist.
    Displaced,
}

impl<'a> Worlds<'a> {
    pub fn new(history: &'a History, resources: &'a [Resource], baseline: &'a Baseline) -> Self {
        Self {
            all: Vec::new(),
            admission: baseline
                .admission()
                .expect("its queries have been collected"),
            baseline,
            history,
            resources,
            engine: baseline.engine_with_users(history),
            context: PlanContext {
                is_forecast: true,
                ..PlanContext::default()
            },
        }
    }

    /// The position of the world at this time, and when it may next change.
    pub fn at(&mut self, time: Timestamp) -> (usize, Option<Timestamp>) {
        let mut resolution = resolve(self.resources, &GateStates::new(), time);
        let next_change = resolution.next_change;
        let revisions = resolution.resources.iter();
        let revisions: Vec<_> = revisions
            .map(|it| (it.revision.clone(), it.desired().is_ok()))
            .collect();
        if let Some(known) = self
            .all
            .iter()
            .position(|world| world.revisions == revisions)
        {
            return (known, next_change);
        }
        self.context
            .schedule_check
            .apply(&mut resolution, &self.engine);
        self.all.push(World {
            revisions,
            ..self.apply(&resolution)
        });
        (self.all.len() - 1, next_change)
    }

    fn apply(&self, resolution: &Resolution) -> World {
        let plan = plan(
            resolution,
            &Scope::everything(),
            Ok(&self.engine),
            &self.context,
        );
        let mut engine = self.engine.clone();
        for step in plan.steps().flat_map(Step::parts) {
            engine.apply(&step.change);
        }
        let (mut guards, mut problems, mut routed) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (position, outcome) in &plan.outcomes {
            let resolved = &resolution.resources[*position];
            guards.extend(Guard::new(
                resolved,
                outcome.problem.as_ref(),
                resolution,
                self.history,
            ));
            problems.extend(
                outcome
                    .problem
                    .clone()
                    .map(|problem| (resolved.id().clone(), problem)),
            );
            let claim = outcome.grown.as_ref().and_then(Claims::latest);
            for item in claim.into_iter().flat_map(|claim| claim.items()) {
                if let Some(user) = item.user()
                    && item == ManagedItem::default_group_of(user)
                {
                    routed.insert(user.clone());
                }
            }
        }
        World {
            queues: self.admission.queues(&engine),
            engine,
            guards,
            problems,
            routed,
            revisions: Vec::new(),
        }
    }

    /// The route always has a group.
    pub fn route(&self, world: &World, profile: &Profile) -> (Route, Basis) {
        let caller = Caller {
            user: profile.user.parse().ok(),
            is_write: profile.is_write,
            bypasses: profile.bypasses,
            facts: &profile.facts,
        };
        let mut route = self.admission.route(&caller, &world.engine);
        let default = self.admission.default_group();
        let is_routed =
            route.group.is_some() || caller.user.is_some_and(|user| world.routed.contains(&user));
        let is_open = !is_routed && !self.baseline.is_live;
        let ran_elsewhere = !profile.group.is_empty() && profile.group != default;

        let mut basis = if is_routed {
            Basis::Resources
        } else {
            Basis::Default
        };
        if let Some(named) = profile
            .named_group
            .as_deref()
            .and_then(|name| world.group(name))
        {
            (route.group, basis) = (Some(named), Basis::Choice);
        } else if route.rivals.contains(&profile.group) || (is_open && ran_elsewhere) {
            route.group = world.group(&profile.group);
            basis = if route.group.is_some() {
                Basis::History
            } else {
                Basis::Displaced
            };
        }
        route.group = route.group.or_else(|| world.group(default)).or_else(|| {
            Some(ManagedItem::Group {
                name: default.parse().ok()?,
                compute_group: None,
            })
        });
        (route, basis)
    }

    /// Whether some routing is for a role, whose members only a live Doris tells.
    pub fn has_role_routing(&self) -> bool {
        self.resources
            .iter()
            .any(|resource| matches!(resource.identity, Identity::Role(_)))
    }
}

impl World {
    /// The first copy of a group, if the group exists.
    fn group(&self, name: &str) -> Option<ManagedItem> {
        let name: Name = name.parse().ok()?;
        self.engine.copies(&name).next().cloned()
    }
}
