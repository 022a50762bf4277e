//! Resources and an engine in memory, and what a test can do to them.

mod checks;
mod manifests;
mod operator;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::json;
use sluice_operator::{
    api::{Kind, Reason},
    converge::Task,
    engine::{
        doris::{Doris, Release},
        offline::Premises,
    },
    model::{
        Desired, EngineState, Id, Login, ManagedItem, Problem, Referents, Resource, Role, Settings,
        Snapshot, Usage,
    },
    plan::{Outcome, PlanContext},
    resolve::GateStates,
};

pub use self::{
    checks::{assert_sent, is_active},
    manifests::{id, item, manifest, resource},
};
use crate::engine::Outside;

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
    /// What the backlog has handed out so far.
    pub tasks: Vec<Task>,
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
            tasks: Vec::new(),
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
}
