//! Resources and an engine in memory, and an operator for them that can crash at any write.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::FutureExt;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value as Json, json};
use sluice_operator::{
    api::{Kind, RawResource, Reason},
    converge::{Audit, Backlog, EngineAccess, News, Pass, Sent, Task, Turn},
    engine::{
        doris::{Doris, Release},
        offline::Premises,
    },
    model::{
        Desired, EngineState, Id, Login, ManagedItem, Problem, Referents, Resource, Role, Scope,
        Settings, Snapshot, Usage,
    },
    plan::{Activity, Coverage, Outcome, Plan, PlanContext, plan},
    resolve::{GateStates, resolve},
};

use crate::engine::{InMemory, Outside};

pub const USERS: [&str; 3] = ["ann", "bob", "cy"];
/// `team` has ann and bob, and `crew` has bob and cy.
pub const ROLES: [(&str, [&str; 2]); 2] = [("team", ["ann", "bob"]), ("crew", ["bob", "cy"])];

#[derive(Clone)]
pub struct Rig {
    outside: Outside,
    pub now: Timestamp,
    pub context: PlanContext,
    pub gates: GateStates,
    /// Stands for the EngineCluster where a test has none.
    pub cluster: Resource,
    pub offline: Option<Problem>,
    /// If set, a resync goes through the backlog with so many users to a pass. Otherwise it is one
    /// pass over everything.
    pub slice: Option<usize>,
    /// What the next audit goes by, in place of the engine as it is.
    pub stale_reading: Option<EngineState>,
    /// Whether refusals outlast a resync, as they do until the operator restarts.
    pub remembers_refusals: bool,
    draining_since: BTreeMap<ManagedItem, Timestamp>,
    /// The last verdict on each resource.
    pub outcomes: BTreeMap<Id, Outcome>,
}

impl Deref for Rig {
    type Target = Outside;

    fn deref(&self) -> &Outside {
        &self.outside
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Outside {
        &mut self.outside
    }
}

/// `wg/adhoc`, by short name. `wg/etl@growth` is in the namespace `growth`, and so a guest.
pub fn id(text: &str) -> Id {
    let (kind, name) = text.split_once('/').unwrap();
    let (name, namespace) = name.split_once('@').unwrap_or((name, "ns"));
    let kind = match kind {
        "et" => Kind::EngineTenant,
        "ec" => Kind::EngineCluster,
        "wg" => Kind::WorkloadGroup,
        "sbr" => Kind::SqlBlockRule,
        "ar" => Kind::AccountRouting,
        "ws" => Kind::WorkloadSchedule,
        _ => Kind::WorkloadPolicy,
    };
    Id {
        kind,
        namespace: namespace.into(),
        name: name.into(),
    }
}

pub fn item(key: &str) -> ManagedItem {
    key.parse().unwrap()
}

pub fn manifest(name: &str, spec: &str) -> Json {
    let (id, mut spec) = (
        id(name),
        serde_saphyr::from_str::<Json>(&format!("{{{spec}}}")).unwrap(),
    );
    if id.kind != Kind::EngineCluster {
        spec["clusterRef"] = json!({"name": "warehouse", "namespace": "ns"});
    }
    json!({"kind": id.kind, "metadata": {"namespace": id.namespace, "name": id.name}, "spec": spec})
}

pub fn resource(manifest: Json) -> Resource {
    Resource::new(&serde_json::from_value::<RawResource>(manifest).unwrap())
}

fn login(user: &str) -> Login {
    Login {
        user: user.parse().unwrap(),
        host: "%".parse().unwrap(),
    }
}

pub fn doris() -> Doris {
    Doris::new(Release::V4, "sluice", None, |_| true)
}

impl Rig {
    pub fn new() -> Self {
        let outside = Outside {
            engine: Snapshot::empty(Arc::new(doris()), "1".into()),
            resources: BTreeMap::new(),
            usage: Usage {
                jobs: Ok(Vec::new()),
                busy: Some(Vec::new()),
            },
            refuse: None,
            ignore: None,
            unwritable: BTreeSet::new(),
            claim_room: 200 << 10,
            sent: Vec::new(),
            claim_writes: 0,
        };
        let cluster = "endpoint: {host: doris}, credentialsSecretRef: {name: login}";
        let mut rig = Self {
            outside,
            now: Timestamp::UNIX_EPOCH,
            context: PlanContext {
                drain_timeout: Duration::from_secs(60),
                ..PlanContext::default()
            },
            gates: GateStates::new(),
            cluster: resource(manifest("ec/warehouse", cluster)),
            offline: None,
            slice: None,
            stale_reading: None,
            remembers_refusals: false,
            draining_since: BTreeMap::new(),
            outcomes: BTreeMap::new(),
        };
        for user in USERS.into_iter().chain(["sluice"]) {
            rig.add_user(user);
        }
        for (role, members) in ROLES {
            for member in members {
                rig.set_member(role, member, true);
            }
        }
        rig.engine
            .put(&item("group/normal"), Some(Settings::default()));
        rig.by_hand("wg/normal", "");
        rig
    }

    /// The same accounts on a new engine of another dialect, whose queue is on.
    pub fn on(dialect: &str) -> Self {
        let switches = ["enableQueryQueueSelect", "enableGroupLevelQueryQueue"];
        let premises = Premises {
            own_user: "sluice".into(),
            settings: switches.map(|switch| (switch.into(), json!(true))).into(),
            compute_groups: ["etl".parse().unwrap()].into(),
            ..Premises::default()
        };
        let mut engines = premises.engines().into_iter();
        let engine = engines.find(|engine| engine.dialect.name() == dialect);
        let mut rig = Self::new();
        rig.engine = Snapshot {
            accounts: rig.engine.accounts.clone(),
            ..engine.unwrap()
        };
        rig
    }

    pub fn add_user(&mut self, name: &str) {
        let Login { user, host } = login(name);
        let users = &mut Arc::make_mut(&mut self.engine.accounts).users;
        let account = users.entry(user).or_default();
        account.hosts.push((host, Default::default()));
    }

    pub fn set_member(&mut self, role: &str, user: &str, member: bool) {
        let (accounts, login) = (Arc::make_mut(&mut self.engine.accounts), login(user));
        let Role { members, .. } = accounts.roles.entry(role.parse().unwrap()).or_default();
        members.retain(|it| *it != login);
        members.extend(member.then(|| login.clone()));
        let roles = &mut accounts.users.get_mut(user).unwrap().roles;
        roles.retain(|(_, it)| **it != *role);
        roles.extend(member.then(|| (login.host, role.parse().unwrap())));
    }

    /// Makes in the engine what a resource would, with no claim. References name objects that were
    /// made this way.
    #[track_caller]
    pub fn by_hand(&mut self, name: &str, spec: &str) {
        self.try_by_hand(name, spec).unwrap();
    }

    pub fn try_by_hand(&mut self, name: &str, spec: &str) -> Result<(), Problem> {
        let desired = resource(manifest(name, spec)).desired?;
        let referent = |id: &Id| match id.kind {
            Kind::WorkloadGroup => resource(manifest(&format!("wg/{}", id.name), "")),
            _ => resource(manifest(&format!("sbr/{}", id.name), "tabletNum: 1")),
        };
        let resources: Vec<Resource> = desired.references().into_iter().map(referent).collect();
        let mut referents = Referents::default();
        for referent in &resources {
            let spec: &Desired = referent.desired.as_ref().unwrap();
            referents.0.insert(&referent.id, spec);
        }
        let wants = self
            .engine
            .dialect
            .wants(&desired, &referents, &self.engine)?;
        for want in wants.items {
            self.engine.put(&want.item, want.target());
        }
        Ok(())
    }

    /// Creates or edits a resource. One that is terminating stays so.
    pub fn apply(&mut self, name: &str, spec: &str) -> &mut Resource {
        self.advance(1);
        let new = Resource {
            created: self.now,
            ..resource(manifest(name, spec))
        };
        let old = self.resources.entry(new.id.clone()).or_insert(new.clone());
        old.generation += 1;
        old.desired = new.desired;
        old.adopt = new.adopt;
        old.expires_at = new.expires_at;
        old.priority = new.priority;
        old.deletion_policy = new.deletion_policy;
        old
    }

    /// Applies and settles, and expects each resource to be Ready.
    pub fn install(&mut self, resources: &[(&str, &str)]) {
        for (name, spec) in resources {
            self.apply(name, spec);
        }
        self.settle();
        for (name, _) in resources {
            assert_eq!(self.problem(name), None, "{name}");
        }
    }

    pub fn delete(&mut self, name: &str) {
        self.delete_id(&id(name));
    }

    /// Only a resource with a claim has a finalizer.
    pub fn delete_id(&mut self, id: &Id) {
        let now = self.now;
        match self.resources.get_mut(id) {
            Some(resource) if !resource.claims.is_empty() => {
                resource.deleted.get_or_insert(now);
            }
            _ => drop(self.resources.remove(id)),
        }
    }

    /// Takes a guest away as if its finalizer had been removed, which leaves its claim by itself.
    pub fn orphan(&mut self, id: &Id) {
        let mut orphan = self.resources.remove(id).unwrap();
        self.advance(1);
        orphan.id.name = format!("{}@{}", id.name, self.now.as_second()).into();
        orphan.deleted = Some(self.now);
        orphan.paused_until = None;
        orphan.desired = Err(Reason::InvalidSpec.because("it has no spec"));
        if !orphan.claims.is_empty() {
            self.resources.insert(orphan.id.clone(), orphan);
        }
    }

    pub fn resource(&mut self, name: &str) -> &mut Resource {
        self.resources.get_mut(&id(name)).unwrap()
    }

    /// Pauses a resource for an hour.
    pub fn pause(&mut self, name: &str) {
        self.resource(name).paused_until = Some(self.after(3600));
    }

    pub fn advance(&mut self, seconds: i64) {
        self.now = self.after(seconds);
    }

    /// Sets the clock to a day and time of January 1970, such as `02T06:00`.
    pub fn set_time(&mut self, time: &str) {
        self.now = format!("1970-01-{time}Z").parse().unwrap();
    }

    pub fn after(&self, seconds: i64) -> Timestamp {
        self.now + SignedDuration::from_secs(seconds)
    }

    /// The resources as a pass gets them. The stand-in for the EngineCluster comes last.
    pub fn listed(&self) -> Vec<Resource> {
        let mut resources: Vec<Resource> = self.resources.values().cloned().collect();
        if self.cluster.observes || self.cluster.paused_until.is_some() {
            resources.push(self.cluster.clone());
        }
        resources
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
        let state = state.unwrap_or_else(|| EngineState::of(&self.engine));
        let reading = self.offline.clone().map_or(Ok(state), Err);
        backlog.begin_audit(Audit::new(reading));
        self.work_off(&mut backlog, slice, writes)
    }

    fn work_off(&mut self, backlog: &mut Backlog, slice: usize, writes: &mut usize) -> Option<()> {
        for _ in 0..200 {
            match backlog.next(slice) {
                None => return Some(()),
                Some(work) if work.task == Task::Audit => self.audit(&work.scope, backlog),
                Some(work) => self.converge(&work.scope, backlog, writes)?,
            }
        }
        panic!("the backlog does not end: {:#?}", self.statements())
    }

    fn audit(&mut self, scope: &Scope, backlog: &mut Backlog) {
        let resources = self.listed();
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
        let mut resolution = resolve(&resources, &self.gates, self.now);
        let verdicts = backlog.audit(&mut resolution, scope, &mut self.context, is_published);
        self.publish(&resources, verdicts);
    }

    pub fn converge(
        &mut self,
        scope: &Scope,
        backlog: &mut Backlog,
        writes: &mut usize,
    ) -> Option<()> {
        let (resources, now) = (self.listed(), self.now);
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
        let mut resolution = resolve(&resources, &self.gates, now);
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

    pub fn problem(&self, name: &str) -> Option<&Problem> {
        self.outcome(name).problem.as_ref()
    }

    pub fn outcome(&self, name: &str) -> &Outcome {
        &self.outcomes[&id(name)]
    }

    #[track_caller]
    pub fn assert_problem(&self, name: &str, reason: Reason, words: &[&str]) {
        let problem = self
            .problem(name)
            .unwrap_or_else(|| panic!("{name} has no problem"));
        assert_eq!(problem.reason, reason, "{problem}");
        words.iter().for_each(|word| {
            assert!(
                problem.message.contains(word),
                "{word:?} is not in: {problem}"
            )
        });
    }

    pub fn has(&self, key: &str) -> bool {
        self.engine.items.contains_key(&item(key))
    }

    pub fn value(&self, key: &str, field: &str) -> Option<String> {
        Some(self.engine.items.get(&item(key))?.get(field)?.to_string())
    }

    pub fn exists(&self, name: &str) -> bool {
        self.resources.contains_key(&id(name))
    }

    pub fn claimed(&self, name: &str) -> Vec<String> {
        let claim = self.resources[&id(name)].claims.on(&self.engine.engine);
        let holds = claim.into_iter().flat_map(|claim| claim.iter());
        // A hold on what the engine refused to make is only a reservation.
        let made = holds.filter(|(_, hold)| !hold.refused);
        made.map(|(item, _)| item.key()).collect()
    }
}

/// Checks that each statement begins as expected.
#[track_caller]
pub fn assert_sent(sent: Vec<String>, beginnings: &[&str]) {
    let matches = sent.len() == beginnings.len()
        && sent
            .iter()
            .zip(beginnings)
            .all(|(sent, it)| sent.starts_with(it));
    assert!(matches, "sent {sent:#?}, not {beginnings:#?}");
}

pub fn is_active(outcome: &Outcome) -> bool {
    matches!(outcome.activity, Some(Activity::Follows(phase)) if phase.is_active)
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
