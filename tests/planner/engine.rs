//! An engine and a claim store in memory, for the real loop to run against.
//!
//! The engine applies changes rather than SQL. It fails the test on any step that is not claimed,
//! that a real engine would refuse, or that leaves a user unable to query.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard},
};

use async_trait::async_trait;
use sluice_operator::{
    api::Reason,
    converge::{ClaimStore, EngineAccess, MaySend},
    model::{
        Claims, Delivery, Depth, EngineState, Grantee, Id, Login, ManagedItem, Name, Problem,
        Resource, Scope, Snapshot, Usage, Value,
    },
    plan::{Purpose, Step},
};

/// What outlives a crash of the operator.
#[derive(Clone)]
pub struct Outside {
    pub engine: Snapshot,
    pub resources: BTreeMap<Id, Resource>,
    pub usage: Usage,
    /// Statements that contain this are refused.
    pub refuse: Option<&'static str>,
    /// Statements that contain this are accepted and do nothing.
    pub ignore: Option<&'static str>,
    /// The resources whose claims cannot be written.
    pub unwritable: BTreeSet<Id>,
    /// A claim that is longer than this continues in parts.
    pub claim_room: usize,
    pub sent: Vec<Step>,
    pub claim_writes: usize,
}

/// Lends [`Outside`] to one pass, which hangs for good once it has used up its writes.
pub struct InMemory<'a> {
    /// In the order of the resolution.
    pub ids: Vec<Id>,
    pub outside: Mutex<&'a mut Outside>,
    pub writes_left: Mutex<&'a mut usize>,
}

impl<'a> InMemory<'a> {
    fn outside(&self) -> MutexGuard<'_, &'a mut Outside> {
        self.outside.lock().unwrap()
    }

    async fn use_a_write(&self) {
        let has_crashed = {
            let mut left = self.writes_left.lock().unwrap();
            let has_crashed = **left == 0;
            **left = left.saturating_sub(1);
            has_crashed
        };
        if has_crashed {
            std::future::pending().await
        }
    }
}

#[async_trait]
impl EngineAccess for InMemory<'_> {
    async fn read(&self, scope: &Scope) -> Result<Snapshot, Problem> {
        Ok(self.outside().read(scope))
    }

    async fn usage(&self) -> Result<Usage, Problem> {
        Ok(self.outside().usage.clone())
    }

    async fn send(&self, step: &Step, _: MaySend<'_>) -> Result<Delivery, Problem> {
        self.use_a_write().await;
        self.outside().execute(&self.ids, step)
    }

    fn parallelism(&self) -> usize {
        1
    }
}

#[async_trait]
impl ClaimStore for InMemory<'_> {
    async fn record(&self, resource: usize, claims: Claims) -> Result<Claims, Problem> {
        let id = &self.ids[resource];
        if self.outside().unwritable.contains(id) {
            return Err(Reason::ClaimNotRecorded.because("denied"));
        }
        self.use_a_write().await;
        Ok(self.outside().record(id, claims))
    }

    async fn confirm(&self, _: &BTreeSet<usize>) -> Vec<(usize, Problem)> {
        Vec::new()
    }
}

impl Outside {
    /// Shows no more than a real read of this scope is sure to.
    pub fn read(&self, scope: &Scope) -> Snapshot {
        let Some(users) = &scope.users else {
            return self.engine.clone();
        };
        let mut snapshot = EngineState::of(&self.engine).snapshot(Some(users));
        if scope.depth < Depth::Everything {
            snapshot.directory = snapshot.accounts.clone();
            snapshot.complete = false;
        }
        if scope.depth < Depth::Policies {
            snapshot.items.retain(|item, _| !item.is_policy());
            snapshot.policies_unknown = Some(Reason::DependencyNotReady.because("not read"));
        }
        snapshot
    }

    /// Goes through the stored form, as the operator does.
    fn record(&mut self, id: &Id, mut claims: Claims) -> Claims {
        self.claim_writes += 1;
        let owner = &self.resources[id].claim_owner().clone();
        let parts = claims.split(owner, self.claim_room).concat();
        let resource = self.resources.get_mut(id).unwrap();
        resource.claims = Claims::decode(&claims.encode(owner), owner)
            .unwrap()
            .unwrap();
        resource.claims_unrecorded = false;
        if resource.claims.is_unread() {
            resource.read_claim_parts(&parts).unwrap();
        }
        assert_eq!(resource.claims, claims);
        match &mut resource.guest {
            // In these tests, each tenant is named after its namespace.
            Some(guest) => guest.tenant = (!claims.is_empty()).then(|| id.namespace.clone()),
            None => assert_eq!(resource.identity.check(&claims), Ok(())),
        }
        claims
    }

    fn execute(&mut self, ids: &[Id], step: &Step) -> Result<Delivery, Problem> {
        let text = step.statements.first().map_or("", |it| &it.text);
        for part in step.parts() {
            let owner = &ids[part.owner];
            let claim = self.resources[owner].claims.on(&self.engine.engine);
            let is_claimed = claim.is_some_and(|it| it.items().any(|it| it == part.change.item));
            assert!(is_claimed, "{owner} has not claimed: {text}");
        }
        self.sent.push(step.clone());
        if self.refuse.is_some_and(|it| text.contains(it)) {
            return Err(Reason::EngineRejected.because("refused"));
        }
        if self.ignore.is_some_and(|it| text.contains(it)) {
            return Ok(Delivery::Sent);
        }

        let item = &step.change.item;
        let wrong_verb = match self.engine.items.contains_key(item) {
            true => "CREATE",
            false => "ALTER",
        };
        assert!(
            item.object().is_none() || !text.starts_with(wrong_verb),
            "{text}"
        );
        let faults_before = self.faults();
        for part in step.parts() {
            self.engine.apply(&part.change);
        }
        let new_faults = &self.faults() - &faults_before;
        // Giving a user back the default that they had is right, even if they could not use it
        // then.
        let restores =
            |part: &Step| part.change.item.is_value() && part.purpose == Purpose::GiveBack;
        // A rule that is being replaced keeps its bindings.
        let is_replaced = item.is_rule() && step.purpose == Purpose::Replace;
        assert!(
            new_faults.is_empty() || step.parts().any(restores) || is_replaced,
            "{text}: {new_faults:?}"
        );
        Ok(Delivery::Sent)
    }

    /// What an engine would not allow, or what fails a user's queries.
    fn faults(&self) -> BTreeSet<String> {
        let (engine, mut faults) = (&self.engine, BTreeSet::new());
        for field in ["minCpuPercent", "minMemoryPercent"] {
            let mut sums = BTreeMap::new();
            for (item, settings) in engine.groups() {
                if let ManagedItem::Group { compute_group, .. } = item {
                    *sums.entry(compute_group).or_insert(0) += settings.number(field).unwrap_or(0);
                }
            }
            sums.retain(|_, sum| *sum > 100 * Value::PERCENT);
            faults.extend(sums.iter().map(|it| format!("{field}: {it:?}")));
        }
        for (item, settings) in &engine.items {
            let group: Option<Name> = item.group_used(settings).map(|it| it.parse().unwrap());
            let works = match (item, &group) {
                (_, Some(group)) if engine.copies(group).next().is_none() => false,
                (ManagedItem::Property { user, .. }, Some(group)) => {
                    let host = "%".parse().unwrap();
                    let user = user.clone();
                    let ways: Vec<Grantee> = engine.ways_to_use(&Login { user, host }, group);
                    !ways.is_empty()
                }
                (ManagedItem::Binding { rule, .. }, _) => engine.has_rule(rule),
                _ => true,
            };
            if !works {
                faults.insert(format!("{item} does not work with {settings}"));
            }
        }
        faults
    }
}
