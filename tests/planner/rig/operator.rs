//! An operator for the rig. It runs the real passes, and can crash at any write.

use std::{collections::BTreeSet, sync::Mutex};

use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;
use sluice_operator::{
    converge::{Audit, Backlog, EngineAccess, News, Pass, Sent, Task, Turn},
    model::{EngineState, Objects, Resource, Scope},
    plan::{Coverage, Outcome, Plan, Step, plan},
    resolve::{may_stand_by, resolve, resolve_beside},
};

use super::{Rig, is_active};
use crate::engine::InMemory;

impl Rig {
    /// The resources as a pass gets them. The stand-in for the EngineCluster comes last.
    pub fn listed(&self) -> Vec<Resource> {
        let mut resources: Vec<Resource> = self.resources.values().cloned().collect();
        if self.cluster.observes || self.cluster.paused_until.is_some() {
            resources.push(self.cluster.clone());
        }
        resources
    }

    /// The resources that a pass over a scope takes, and the bystanders.
    fn listed_for(&self, scope: &Scope) -> (Vec<Resource>, Vec<Resource>) {
        let is_taken = |it: &Resource| scope.includes(it) || !may_stand_by(it);
        self.listed().into_iter().partition(is_taken)
    }

    pub fn next_change(&self) -> Option<Timestamp> {
        resolve(&self.listed(), &self.gates, self.now).next_change
    }

    pub fn plan(&self) -> Plan {
        self.plan_for(&self.listed(), &Scope::everything())
    }

    pub fn plan_for(&self, resources: &[Resource], scope: &Scope) -> Plan {
        let snapshot = self.read(scope);
        let snapshot = self.offline.as_ref().map_or(Ok(&snapshot), Err);
        let mut context = self.context.clone();
        context.attempts.begin_pass();
        plan(
            &resolve(resources, &self.gates, self.now),
            scope,
            snapshot,
            &context,
        )
    }

    /// Checks that a plan of only the needed objects has the steps of a plan of all of them, and
    /// gives the same verdicts. That holds as long as nothing has drifted.
    pub fn assert_that_needed_objects_suffice(&self, scope: Scope) {
        let resources = self.listed();
        let all = self.plan_for(&resources, &scope);
        let needed = self.plan_for(&resources, &scope.with_objects(Objects::Needed));
        let changes = |plan: &Plan| -> BTreeSet<String> {
            let steps = plan.steps().flat_map(Step::parts);
            steps.map(|step| step.change.to_string()).collect()
        };
        assert_eq!(changes(&needed), changes(&all));
        for (position, outcome) in &needed.outcomes {
            let (id, expected) = (&resources[*position].id, &all.outcomes[position]);
            assert_eq!(format!("{outcome:?}"), format!("{expected:?}"), "{id}");
        }
    }

    /// Resyncs until that writes nothing, and returns the statements.
    pub fn settle(&mut self) -> Vec<String> {
        self.sent.clear();
        let is_quiet = (0..6).any(|_| {
            let mut left = usize::MAX;
            self.pass(&mut left);
            left == usize::MAX || self.refuse.or(self.ignore).is_some()
        });
        assert!(is_quiet, "every resync writes: {:#?}", self.statements());
        self.statements()
    }

    pub fn statements(&self) -> Vec<String> {
        let statements = self.sent.iter().flat_map(|step| &step.statements);
        statements.map(|statement| statement.text.clone()).collect()
    }

    /// One resync, which crashes once it has made `writes` writes to the engine or to claims.
    pub fn pass(&mut self, writes: &mut usize) -> Option<()> {
        if self.remembers_refusals {
            self.context.attempts.count_resync();
        } else {
            self.context.attempts = Default::default();
        }
        let mut backlog = Backlog::default();
        let Some(slice) = self.slice else {
            return self.converge(&Scope::everything(), &mut backlog, writes);
        };
        // As in the operator, the quick passes for objects and users come before the resync.
        let mut news = News::default();
        for resource in self.resources.values() {
            if resource.applied_generation != Some(resource.generation) || resource.is_terminating()
            {
                news.note(resource, None);
            }
        }
        backlog.add(news);
        self.work_off(&mut backlog, slice, writes)?;
        let state = self.stale_reading.take();
        if state.is_none() {
            backlog.begin_reading();
        }
        let state = state.unwrap_or_else(|| EngineState::of(&self.engine));
        let reading = self.offline.clone().map_or(Ok(state), Err);
        backlog.begin_audit(Audit::new(reading));
        self.work_off(&mut backlog, slice, writes)
    }

    fn work_off(&mut self, backlog: &mut Backlog, slice: usize, writes: &mut usize) -> Option<()> {
        for _ in 0..200 {
            let Some(work) = backlog.next(slice) else {
                return Some(());
            };
            self.tasks.push(work.task);
            match work.task {
                Task::Audit => self.audit(&work.scope, backlog),
                _ => self.converge(&work.scope, backlog, writes)?,
            }
        }
        panic!("the backlog does not end: {:#?}", self.statements())
    }

    fn audit(&mut self, scope: &Scope, backlog: &mut Backlog) {
        let (resources, bystanders) = self.listed_for(scope);
        let is_published = |position: usize, new: &Outcome| {
            let (resource, old) = (
                &resources[position],
                self.outcomes.get(&resources[position].id),
            );
            let applied = (new.problem.is_none()).then_some(resource.generation);
            let is_current = applied.is_none() || applied == resource.applied_generation;
            is_current && old.is_some_and(|old| told(old) == told(new))
        };
        self.context.attempts.begin_pass();
        let mut resolution = resolve_beside(&resources, &bystanders, &self.gates, self.now);
        let verdicts = backlog.audit(&mut resolution, scope, &mut self.context, is_published);
        self.publish(&resources, verdicts);
    }

    pub fn converge(
        &mut self,
        scope: &Scope,
        backlog: &mut Backlog,
        writes: &mut usize,
    ) -> Option<()> {
        let (resources, bystanders) = self.listed_for(scope);
        let now = self.now;
        let waited = |since: &Timestamp| now.duration_since(*since).unsigned_abs();
        let draining = self.draining_since.iter();
        self.context.draining_for = draining
            .map(|(it, since)| (it.clone(), waited(since)))
            .collect();
        let memory = InMemory {
            ids: resources.iter().map(|it| it.id.clone()).collect(),
            outside: Mutex::new(&mut self.outside),
            writes_left: Mutex::new(writes),
        };
        let mut resolution = resolve_beside(&resources, &bystanders, &self.gates, now);
        let mut sent = Sent::default();
        let pass = Pass {
            resolution: &mut resolution,
            scope,
            context: &mut self.context,
            store: &memory,
            turn: &Turn::endless(),
            sent: &mut sent,
        };
        let engine = self
            .offline
            .as_ref()
            .map_or(Ok(&memory as &dyn EngineAccess), Err);
        let plan = finish_or_crash(pass.converge(engine))?.unwrap();
        for group in &plan.draining {
            self.draining_since.entry(group.clone()).or_insert(now);
        }
        let outcomes = backlog.finish(&resolution, scope, plan, &sent);
        self.publish(&resources, outcomes);
        Some(())
    }

    /// Does to the resources what writing their statuses would.
    fn publish(&mut self, resources: &[Resource], outcomes: Vec<(usize, Outcome)>) {
        for (position, outcome) in outcomes {
            let id = &resources[position].id;
            let wanted_gates = self.gates.get(id).cloned();
            if let Some(resource) = self.resources.get_mut(id) {
                match (outcome.engaged, wanted_gates) {
                    (Some(false), _) => resource.engaged.clear(),
                    (Some(true), Some(gates)) if !gates.is_empty() => resource.engaged = gates,
                    _ => {}
                }
                if outcome.coverage == Coverage::Whole {
                    if let Some(overrides) = &outcome.overrides {
                        resource.overrides.clone_from(overrides);
                    }
                    resource.was_active = is_active(&outcome);
                }
                if outcome.coverage == Coverage::Whole && outcome.problem.is_none() {
                    resource.applied_generation = Some(resource.generation);
                }
            }
            if outcome.coverage == Coverage::Whole {
                self.outcomes.insert(id.clone(), outcome);
            }
        }
        self.resources
            .retain(|_, it| !it.is_terminating() || !it.claims.is_empty());
    }
}

/// The part of an outcome that a status shows.
fn told(outcome: &Outcome) -> impl PartialEq + '_ {
    (
        &outcome.problem,
        &outcome.notes,
        &outcome.pending,
        outcome.engaged,
        &outcome.overrides,
        outcome.has_expired,
        outcome.activity,
    )
}

/// Nothing in memory ever has to wait, so a pass that does has crashed.
fn finish_or_crash<T>(pass: impl Future<Output = T>) -> Option<T> {
    pass.now_or_never()
}
