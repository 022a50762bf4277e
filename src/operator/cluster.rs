//! The task of one engine cluster. [`Cluster::run`] is its loop: take the news, connect, do the
//! most urgent piece of the backlog, and report. That piece goes from [`Cluster::work`] to
//! `Passes::run`, which resolves the resources, calls `Pass::converge`, and publishes the statuses.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;
use tokio::time::sleep_until;
use tracing::Instrument;

use super::{
    alarm::Alarm,
    availability::Availability,
    backends::Enforcement,
    bystanders::StoredBystanders,
    cached::CachedResource,
    cluster_status::ClusterReport,
    context::Context,
    files::Files,
    gate_keeper::GateKeeper,
    intervals::Intervals,
    kubernetes::Failure,
    part_reader::PartReader,
    passes::{Inputs, Passes},
    resync::Resync,
    roster::Roster,
    status::StatusWriter,
    store::Signals,
    timekeeper::Timekeeper,
};
use crate::{
    api::{EngineClusterSpec, Reason},
    converge::{Audit, News, Stop, Task, Turn},
    engine::is_outage,
    model::{Id, Problem, User},
    resolve::cluster_pause,
    telemetry::Sampling,
};

/// How long a terminating or missing cluster may be out of reach before its terminating resources
/// are let go.
const GIVE_UP: SignedDuration = SignedDuration::from_mins(2);

/// When an outage ends a pass, this many of its users are tried again first, since reading them may
/// be what failed. The other users wait behind more urgent work.
const USERS_TO_RETRY: usize = 32;

struct Cluster<'a> {
    context: &'a Arc<Context>,
    id: &'a Id,
    signals: Signals,
    gates: &'a GateKeeper,
    timekeeper: &'a Timekeeper,
    intervals: Intervals,
    availability: Availability,
    passes: Passes,
    parts: PartReader,
    resync: Resync,
    monitors: Monitors,
    /// Why Sluice may not write to the engine.
    pause: Option<Problem>,
    alarm: Alarm,
    /// The users to try first after an outage: some from the pass that it ended, and all those
    /// whose statements got no answer.
    users_to_retry: BTreeSet<User>,
    /// A resync's audit has ended, but the work that it found is not done yet.
    is_finishing_resync: bool,
}

/// What runs beside the passes.
struct Monitors {
    sampling: Sampling,
    enforcement: Enforcement,
    files: Files,
}

pub async fn run(context: Arc<Context>, id: Id, signals: Signals) {
    let sampling = context.telemetry.sampling(&id);
    let gates = GateKeeper::new(context.store.clone(), id.clone(), &sampling);
    let timekeeper = Timekeeper::new(context.store.clone(), id.clone());
    let cluster = Cluster {
        context: &context,
        id: &id,
        signals,
        gates: &gates,
        timekeeper: &timekeeper,
        intervals: Intervals::of(None),
        availability: Availability::new(),
        passes: Passes::new(id.clone()),
        parts: PartReader::default(),
        resync: Resync::new(),
        monitors: Monitors {
            sampling,
            enforcement: Enforcement::default(),
            files: Files::default(),
        },
        pause: None,
        alarm: Alarm::default(),
        users_to_retry: BTreeSet::new(),
        is_finishing_resync: false,
    };
    let together = async {
        tokio::select! {
            () = cluster.run() => {}
            () = gates.run() => {}
            () = timekeeper.run() => {}
        }
    };
    let span = tracing::info_span!("cluster", namespace = %id.namespace, name = %id.name);
    together.instrument(span).await;
    context.view_targets.remove(&id);
}

impl Cluster<'_> {
    /// Ends when nothing names the cluster any more.
    async fn run(mut self) {
        loop {
            self.gates.follow_specs();
            let Some(news) = self.context.store.take_news(self.id) else {
                return;
            };
            self.add(news);
            let Ok(cluster) = self.connect().await else {
                // The EngineCluster has just changed, and its news is waiting.
                continue;
            };
            self.handle_timers(cluster.as_deref());
            self.take_reading();
            // A resync's read would slow down the pass for a guest's edit, so it starts after that
            // pass. It never waits for a second one, or a stream of edits could hold it up.
            if !self.passes.backlog.has_guest_objects() {
                self.start_resync();
            }
            let may_have_more = self.work().await;
            self.start_resync();
            self.keep_sampling().await;
            if let Some(cluster) = cluster {
                self.report(&cluster).await;
            }
            if may_have_more {
                // An audit does no I/O and so never yields, but the gates and the other clusters
                // need this thread too.
                tokio::task::yield_now().await;
            } else {
                self.idle().await;
            }
        }
    }

    fn add(&mut self, news: News) {
        if news.cluster {
            self.start_over();
        } else if news.needs_resync {
            self.resync.request();
        }
        self.passes.backlog.add(news);
    }

    /// Forgets the work in progress, since it was for another spec or another connection.
    fn start_over(&mut self) {
        let users = self.users_to_retry.clone();
        self.passes.backlog.restart(users);
        self.passes.cluster_outcome = None;
        self.resync.start_over();
    }

    /// Gets the engine that the EngineCluster names, and returns the EngineCluster if it exists.
    /// Fails if it has just changed, in which case there is news already.
    async fn connect(&mut self) -> Result<Option<Arc<CachedResource>>, Failure> {
        let mut cluster = self.context.store.cluster(self.id);
        let mut spec = self.spec(cluster.as_deref());
        // The finalizer keeps the EngineCluster until its resources have been undone, so it has to
        // be there before anything is claimed.
        if let Some(cached) = cluster.as_mut().filter(|it| !it.has_finalizer()) {
            match self.context.kubernetes.set_finalizer(cached, true).await {
                Ok(patched) => *cached = patched,
                Err(Failure::Outdated) => return Err(Failure::Outdated),
                Err(failure) => {
                    self.alarm.set_soon();
                    let message = format!("cannot add a finalizer to {}: {failure}", self.id);
                    spec = Err(Reason::ClaimNotRecorded.because(message));
                }
            }
        }
        self.intervals = Intervals::of(spec.as_ref().ok());
        let (context, wake) = (self.context, &self.signals.wake);
        let changes = self.availability.follow(context, self.id, spec, wake).await;
        if changes.target {
            // The engine or the login has changed, so earlier refusals no longer apply.
            self.passes.plan_context.attempts = Default::default();
        }
        if changes.engine {
            self.start_over();
        }

        let (cached, wake) = (cluster.as_deref(), &self.signals.wake);
        let enforcement = &mut self.monitors.enforcement;
        if enforcement.update(self.context, cached, self.intervals.resync, wake) {
            self.recheck_everything();
        }
        Ok(cluster)
    }

    fn spec(&self, cluster: Option<&CachedResource>) -> Result<EngineClusterSpec, Problem> {
        match cluster.and_then(|cluster| cluster.engine_cluster.as_ref()) {
            Some(cluster) => cluster.spec.clone(),
            None => Err(Reason::ClusterNotFound.because(format!(
                "{} does not exist in this namespace; create it",
                self.id
            ))),
        }
    }

    /// Handles what depends on the time: alarms, the resync interval, the start or end of a pause,
    /// and giving up on an engine that cannot be reached.
    fn handle_timers(&mut self, cluster: Option<&CachedResource>) {
        let now = Timestamp::now();
        if self.alarm.take_if_due() {
            self.recheck_everything();
        }
        if self.resync.tick(self.intervals.resync) {
            self.passes.plan_context.attempts.count_resync();
            self.monitors.files.is_due = true;
            // While another EngineCluster manages the same engine, this one reads nothing. It has
            // to connect again to notice if its endpoint now leads to a different engine.
            if self.availability.has_lost_to_another() {
                self.availability.connection.disconnect();
                self.signals.wake.notify_one();
            }
        }

        let pause = cluster.and_then(|cluster| cluster_pause(&cluster.resource, now));
        if pause != self.pause {
            match &pause {
                Some(pause) => tracing::info!("no longer writing to the engine: {pause}"),
                None => tracing::info!("writing to the engine again"),
            }
            self.pause = pause;
        }

        // The engine is often deleted together with its namespace. Nothing can be undone in it
        // then, so after `GIVE_UP` the deletions finish without it.
        let ending_since = cluster.map_or(Some(Timestamp::MIN), |it| it.resource.deleted);
        let mut abandon = ending_since.is_some() && cluster.is_some_and(|it| it.resource.observes);
        if let (Some(ending_since), Some(offline_since)) =
            (ending_since, self.availability.offline_since())
        {
            let give_up_at = ending_since.max(offline_since) + GIVE_UP;
            abandon |= give_up_at <= now && self.availability.engine.is_err();
            if give_up_at > now {
                self.alarm.set_at(give_up_at);
            }
        }
        self.passes.plan_context.abandon = abandon;
        self.passes.plan_context.drain_timeout = self.intervals.drain_timeout;
    }

    /// Hands what a resync has read to the backlog.
    fn take_reading(&mut self) {
        match self.resync.take_reading() {
            Some(Err(problem)) if self.availability.engine.is_ok() => self.lose_engine(problem),
            Some(reading) => self.passes.backlog.begin_audit(Audit::new(reading)),
            None => {}
        }
    }

    /// Starts a resync's read, if one is due.
    fn start_resync(&mut self) {
        if self.resync.is_due() && self.passes.backlog.objects_are_settled() {
            let (store, id) = (self.context.store.clone(), self.id.clone());
            let on_read = move || store.tell(&id, |news| news.resync_is_waiting = true);
            self.passes.backlog.begin_reading();
            self.resync.start(&self.availability.engine, on_read);
        }
    }

    /// Does the most urgent piece of the backlog, and tells whether there may be more.
    async fn work(&mut self) -> bool {
        // A connection that has just been lost is replaced, or found to be down, in the next round.
        if self.availability.is_stale() {
            return true;
        }
        if self.passes.backlog.is_empty() {
            return false;
        }
        let store = &self.context.store;
        let mut resources = store.with_roster(self.id, Roster::for_every_pass);
        self.parts.read(self.context, &mut resources).await;
        let mut limit = store.with_roster(self.id, Roster::slice_size);
        if self.parts.has_unknown_claims {
            self.alarm.set_soon();
            limit = 0;
        }
        let Some(work) = self.passes.backlog.next(limit) else {
            return false;
        };
        if let Some(users) = work.scope.users.as_ref().filter(|it| !it.is_empty()) {
            resources.extend(store.with_roster(self.id, |roster| roster.routings_of(users)));
            // Some of these routings were taken already. The sort is stable, so the copy that stays
            // is the one whose parts have been read.
            resources.sort_by(|a, b| a.id().cmp(b.id()));
            resources.dedup_by(|a, b| a.id() == b.id());
        }
        let waiting = self.passes.backlog.urgency();
        let inputs = Inputs {
            context: self.context,
            resources: &resources,
            bystanders: &StoredBystanders::new(store, self.id, &work.scope, &resources),
            engine: &self.availability.engine,
            writer: self.monitors.status_writer(self.context, self.gates),
            timekeeper: self.timekeeper,
            turn: &Turn::new(work.urgency, waiting, self.signals.urgency.subscribe()),
        };
        let began = Instant::now();
        let aftermath = self.passes.run(&work, inputs).await;
        tracing::debug!(
            task = ?work.task,
            users = work.scope.users.as_ref().map(BTreeSet::len),
            took = ?began.elapsed(),
            stopped = aftermath.stop.as_ref().map(Stop::to_string),
            "a pass has ended"
        );

        let shows_engine_works = work.task != Task::Audit
            && self.availability.engine.is_ok()
            && !self.passes.backlog.is_restarting();
        match aftermath.stop {
            None if shows_engine_works => {
                self.availability.note_success();
                self.users_to_retry.clear();
            }
            None => {}
            Some(Stop::Interrupted) => self.passes.backlog.put_back(&work),
            Some(Stop::Outage(problem)) => {
                let users = work.scope.users.iter().flatten().cloned();
                self.users_to_retry.extend(users.take(USERS_TO_RETRY));
                self.users_to_retry.extend(aftermath.unanswered_users);
                self.passes.backlog.put_back(&work);
                self.lose_engine(problem);
            }
        }
        if work.task == Task::Audit && !self.passes.backlog.is_auditing() {
            self.resync.finish();
            self.is_finishing_resync = true;
        }
        if aftermath.needs_resync {
            self.resync.request();
        }
        if aftermath.look_again_soon {
            self.alarm.set_soon();
        }
        true
    }

    fn lose_engine(&mut self, problem: Problem) {
        tracing::debug!("the connection has failed: {problem}");
        self.availability.connection.failed(problem);
        self.start_over();
        self.signals.wake.notify_one();
    }

    async fn keep_sampling(&mut self) {
        let (connection, sampling) = (&self.availability.connection, &mut self.monitors.sampling);
        let target = self.availability.target_to_sample();
        let intervals = self.intervals;
        sampling.set_has_gate(!self.gates.gates().is_empty());
        sampling.follow(
            target,
            connection.connected(),
            intervals.sample,
            intervals.rejections,
        );

        // An engine that forgets the state of its gates is told again after each sample.
        let sampled_at = sampling.subscribe().borrow().as_ref().map(|it| it.at);
        let (repeats, fence) = (&mut self.passes.repeats, &self.context.fence);
        if let Some(engine) = connection.connected()
            && self.passes.backlog.objects_are_settled()
            && let Err(problem) = repeats.send_if_due(sampled_at, engine, fence).await
            && is_outage(&problem)
        {
            self.lose_engine(problem);
        }
    }

    /// Writes the EngineCluster's ConfigMap and status.
    async fn report(&mut self, seen: &CachedResource) {
        // If the EngineCluster has changed since `seen`, another pass follows and reports on it.
        let latest = self.context.store.cluster(self.id);
        let Some(cluster) = latest.filter(|latest| latest.asks_the_same(seen)) else {
            return;
        };
        let Some(mut outcome) = self.passes.cluster_outcome.clone() else {
            return;
        };
        let (facts, is_paused) = (self.availability.facts.as_ref(), self.pause.is_some());
        let monitors = &mut self.monitors;
        monitors
            .files
            .keep(self.context, &cluster, facts, is_paused)
            .await;
        outcome.problem = monitors.files.problem(&cluster, outcome.problem);

        let report = ClusterReport {
            offline: self.availability.engine.as_ref().err(),
            outcome,
            warning: self.availability.connection.warning.as_ref(),
            facts,
            backends: monitors.enforcement.report.as_ref().map(|it| &it.backends),
        };
        let writer = monitors.status_writer(self.context, self.gates);
        let written = report.write(&cluster, &self.context.store, writer).await;
        if let Err(Failure::Api(error)) = written {
            tracing::warn!(error, "cannot write the EngineCluster");
            self.alarm.set_soon();
        }
    }

    /// Waits until there may be something to do.
    async fn idle(&mut self) {
        if !self.resync.is_under_way() && std::mem::take(&mut self.is_finishing_resync) {
            self.passes.counters.add_resync();
        }
        let mut wake_at = self.resync.wake_at(self.intervals.resync);
        for time in [self.alarm.time(), self.availability.connection.retry_at()] {
            wake_at = wake_at.min(time.unwrap_or(wake_at));
        }
        let mut samples = self.monitors.sampling.subscribe();
        let has_repeats = !self.passes.repeats.statements.is_empty();
        tokio::select! {
            () = sleep_until(wake_at) => {}
            () = self.signals.wake.notified() => {}
            _ = samples.changed(), if has_repeats => {}
        }
    }

    fn recheck_everything(&mut self) {
        self.add(News {
            objects: true,
            needs_resync: true,
            ..News::default()
        });
    }
}

impl Monitors {
    fn status_writer<'a>(
        &'a self,
        context: &'a Context,
        gates: &'a GateKeeper,
    ) -> StatusWriter<'a> {
        StatusWriter {
            kubernetes: &context.kubernetes,
            cpu: self.enforcement.condition(),
            gates,
        }
    }
}
