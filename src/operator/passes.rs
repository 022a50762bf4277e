//! Does one piece of a cluster's backlog from start to end: resolve, converge, and publish.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::{
    cached::CachedResource,
    claim_store::KubernetesClaims,
    context::Context,
    fenced_engine::FencedEngine,
    repeats::Repeats,
    rule_tests::{self, RuleTests},
    status::StatusWriter,
    timekeeper::Timekeeper,
};
use crate::{
    api::Kind,
    converge::{
        API_CONCURRENCY, Backlog, EngineAccess, Pass, Sent, Stop, Task, Turn, Work,
        run_concurrently,
    },
    engine::Engine,
    model::{Depth, Id, ManagedItem, Problem, User, list_clauses},
    plan::{Coverage, Outcome, Plan, PlanContext},
    resolve::{Bystanders, Resolution, resolve_beside},
    telemetry::{ClusterCounters, METERS},
};

/// The state that one cluster keeps from each pass to the next.
pub struct Passes {
    pub backlog: Backlog,
    pub plan_context: PlanContext,
    /// What the last pass said of the EngineCluster's own settings.
    pub cluster_outcome: Option<Outcome>,
    pub repeats: Repeats,
    pub counters: ClusterCounters,
    rule_tests: RuleTests,
    draining_since: BTreeMap<ManagedItem, Instant>,
}

/// What one piece of work needs in addition to [`Passes`].
pub struct Inputs<'a> {
    pub context: &'a Arc<Context>,
    /// All but the bystanders.
    pub resources: &'a [Arc<CachedResource>],
    pub bystanders: &'a dyn Bystanders,
    pub engine: &'a Result<Arc<dyn Engine>, Problem>,
    pub writer: StatusWriter<'a>,
    pub timekeeper: &'a Timekeeper,
    pub turn: &'a Turn,
}

/// What the cluster's task has to act on after a piece of work.
#[derive(Default)]
pub struct Aftermath {
    pub stop: Option<Stop>,
    /// A group is draining, or the API server has failed.
    pub look_again_soon: bool,
    pub needs_resync: bool,
    /// The users for whom a statement got no answer.
    pub unanswered_users: BTreeSet<User>,
}

impl Passes {
    pub fn new(cluster: Id) -> Self {
        Self {
            backlog: Backlog::default(),
            plan_context: PlanContext {
                skips_untested_rules: true,
                ..PlanContext::default()
            },
            cluster_outcome: None,
            repeats: Repeats::default(),
            counters: ClusterCounters::new(cluster),
            rule_tests: RuleTests::new(),
            draining_since: BTreeMap::new(),
        }
    }

    pub async fn run(&mut self, work: &Work, inputs: Inputs<'_>) -> Aftermath {
        let resources = inputs.resources.iter().map(|cached| &cached.resource);
        let gates = inputs.writer.gates.gates().engaged();
        let mut resolution = resolve_beside(resources, inputs.bystanders, &gates, Timestamp::now());
        if let Some(time) = resolution.next_change {
            inputs.timekeeper.wake_at(time);
        }
        let claims = KubernetesClaims::new(inputs.context, inputs.resources, &resolution);
        let waits = self.draining_since.iter();
        let waits = waits.map(|(group, since)| (group.clone(), since.elapsed()));
        self.plan_context.draining_for = waits.collect();

        let mut aftermath = Aftermath::default();
        let is_audit = work.task == Task::Audit;
        let _timer = (!is_audit).then(|| METERS.pass_seconds.start_timer());
        let mut sent = Sent::default();
        let outcomes = if is_audit {
            Ok(self.audit(work, &mut resolution, &inputs))
        } else {
            self.converge(work, &mut resolution, &claims, &inputs, &mut sent)
                .await
        };
        aftermath.unanswered_users = sent.unanswered_users;
        match outcomes {
            Ok(outcomes) => {
                let unwritten = self.publish(outcomes, &claims, &inputs).await;
                for cached in &unwritten {
                    self.backlog.postpone(&cached.resource);
                }
                if unwritten.iter().any(|it| !it.resource.is_guest()) {
                    aftermath.stop = Some(Stop::Interrupted);
                }
                // The verdict on a role or a gate is collected over several slices of users. It is
                // lost if it cannot be written, so a resync has to collect it again. The verdict on
                // a guest's object is lost too, because the pass is not repeated for a guest.
                let is_lost = |it: &Arc<CachedResource>| {
                    work.task == Task::Members
                        || (it.resource.is_guest() && it.resource.identity.user().is_none())
                };
                aftermath.needs_resync = unwritten.iter().any(is_lost);
            }
            Err(stop) => aftermath.stop = Some(stop),
        }
        aftermath.look_again_soon = claims.writes().met_failure || !self.draining_since.is_empty();
        // If a group or a rule is waiting to be deleted, the users of this pass may have been the
        // last ones to use it. Only a pass that reads every account can tell, and a resync leads
        // to one.
        let is_waiting =
            |it: &Arc<CachedResource>| it.is_terminating() && it.resource.identity.user().is_none();
        aftermath.needs_resync |= work.scope.depth < Depth::Everything
            && !work.scope.has_no_users()
            && inputs.resources.iter().any(is_waiting);
        aftermath
    }

    async fn converge(
        &mut self,
        work: &Work,
        resolution: &mut Resolution<'_>,
        claims: &KubernetesClaims<'_>,
        inputs: &Inputs<'_>,
        sent: &mut Sent,
    ) -> Result<Vec<(usize, Outcome)>, Stop> {
        let rules = rule_tests::rules(resolution, &work.scope, inputs.resources);
        let engine = inputs.engine.as_ref().map(|engine| FencedEngine {
            engine,
            context: inputs.context,
            resources: inputs.resources,
            rule_tests: &self.rule_tests,
            rules: &rules,
        });
        let engine = match &engine {
            Ok(engine) => Ok(engine as &dyn EngineAccess),
            Err(offline) => Err(*offline),
        };
        let pass = Pass {
            resolution,
            scope: &work.scope,
            context: &mut self.plan_context,
            store: claims,
            turn: inputs.turn,
            sent,
        };
        let plan = pass.converge(engine).await;
        self.announce_repairs(sent, inputs);
        if plan.is_ok() || sent.steps > 0 {
            self.backlog.note_progress(work);
        }
        let mut plan = plan?;
        self.keep_for_later_passes(&mut plan, work);
        Ok(self.backlog.finish(resolution, &work.scope, plan, sent))
    }

    fn audit(
        &mut self,
        work: &Work,
        resolution: &mut Resolution,
        inputs: &Inputs,
    ) -> Vec<(usize, Outcome)> {
        self.plan_context.attempts.begin_pass();
        self.plan_context.unwritable.clear();
        let is_published = |position: usize, outcome: &Outcome| {
            let cached = &inputs.resources[position];
            if !cached.resource.is_cluster() {
                return inputs.writer.is_written(cached, outcome);
            }
            self.cluster_outcome.as_ref().is_some_and(|known| {
                known.problem == outcome.problem
                    && known.notes == outcome.notes
                    && known.pending == outcome.pending
            })
        };
        let context = &mut self.plan_context;
        self.backlog
            .audit(resolution, &work.scope, context, is_published)
    }

    /// Keeps the statements to repeat, and the time at which each group began to drain.
    fn keep_for_later_passes(&mut self, plan: &mut Plan, work: &Work) {
        self.repeats.statements = std::mem::take(&mut plan.repeats);
        if work.scope.depth == Depth::Everything {
            let since = &mut self.draining_since;
            since.retain(|group, _| plan.draining.contains(group));
            for group in &plan.draining {
                since.entry(group.clone()).or_insert_with(Instant::now);
            }
        }
    }

    /// Writes the statuses that differ. The EngineCluster's status also describes the connection
    /// and the backends, so its outcome is only kept here, and `Cluster::report` writes it.
    ///
    /// Returns the resources that it did not get to before other work had to go first.
    async fn publish(
        &mut self,
        outcomes: Vec<(usize, Outcome)>,
        claims: &KubernetesClaims<'_>,
        inputs: &Inputs<'_>,
    ) -> Vec<Arc<CachedResource>> {
        let met_outdated = claims.writes().met_outdated;
        let mut due = Vec::new();
        for (position, outcome) in outcomes {
            let cached = claims.latest(position);
            let (id, is_whole) = (cached.id(), outcome.coverage == Coverage::Whole);
            for left in &outcome.abandoned {
                tracing::warn!(namespace = %id.namespace, resource = %id, "let go, leaving in the engine: {left}");
            }
            let is_unwritable = self.plan_context.unwritable.contains_key(id);
            if met_outdated && (is_unwritable || (is_whole && outcome.problem.is_some())) {
                // Some resource changed during the pass, and that may be the only cause of this
                // problem. So look again instead of writing a status that may not last.
                inputs.context.store.revisit(&cached);
            } else if cached.resource.is_cluster() {
                if is_whole {
                    self.cluster_outcome = Some(outcome);
                }
            } else if !inputs.writer.is_written(&cached, &outcome) {
                due.push((position, cached, outcome));
            }
        }
        // The pass may have to stop before every status is written. So the namespaces with the
        // fewest statuses go first, and within each, the routings of single users go last.
        let mut counts = BTreeMap::<Arc<str>, usize>::new();
        for (_, cached, _) in &due {
            *counts.entry(cached.id().namespace.clone()).or_default() += 1;
        }
        due.sort_by_cached_key(|(_, cached, _)| {
            let is_routing = cached.resource.identity.user().is_some();
            (counts[&cached.id().namespace], is_routing)
        });

        // Nobody waits for an EngineTenant's new sums, so they do not compete with the statuses
        // that a team is waiting for.
        let (sums, verdicts): (Vec<_>, Vec<_>) = due.into_iter().partition(|(_, cached, _)| {
            let resource = &cached.resource;
            resource.id.kind == Kind::EngineTenant
                && resource.applied_generation == Some(resource.generation)
        });
        let mut unwritten = write_statuses(&verdicts, claims, inputs).await;
        unwritten.extend(write_statuses(&sums, claims, inputs).await);
        unwritten
    }

    /// Posts one Event for each resource whose drift was repaired. No pass waits for that.
    fn announce_repairs(&self, sent: &Sent, inputs: &Inputs<'_>) {
        let mut by_resource = BTreeMap::<usize, Vec<&str>>::new();
        for (position, repair) in &sent.repairs {
            by_resource.entry(*position).or_default().push(repair);
        }
        let mut events = Vec::new();
        for (position, repairs) in by_resource {
            let (cached, found) = (inputs.resources[position].clone(), list_clauses(&repairs));
            tracing::info!(resource = %cached.id(), "repaired drift: {found}");
            self.counters.add_repairs(cached.id(), repairs.len());
            let note = format!("Sluice undid a change made in the engine. What it found: {found}");
            events.push((cached, note));
        }
        if events.is_empty() {
            return;
        }
        let context = inputs.context.clone();
        tokio::spawn(async move {
            let post = |index: usize| {
                let (cached, note) = &events[index];
                let kubernetes = &context.kubernetes;
                kubernetes.post_event(cached, "Warning", "DriftRepaired", note)
            };
            run_concurrently(events.len(), API_CONCURRENCY, post).await;
        });
    }
}

/// Returns the resources that it did not get to before other work had to go first.
async fn write_statuses(
    due: &[(usize, Arc<CachedResource>, Outcome)],
    claims: &KubernetesClaims<'_>,
    inputs: &Inputs<'_>,
) -> Vec<Arc<CachedResource>> {
    inputs.turn.extend();
    let written = run_concurrently(due.len(), API_CONCURRENCY, |index| async move {
        let (position, cached, outcome) = &due[index];
        let is_guest = cached.resource.is_guest();
        if inputs.turn.is_over() || (is_guest && inputs.turn.is_over_for_guests()) {
            return Some(cached.clone());
        }
        if let Err(failure) = inputs.writer.write(cached, outcome).await {
            claims.note_failure(*position, &failure);
        }
        None
    });
    written.await.into_iter().flatten().collect()
}
