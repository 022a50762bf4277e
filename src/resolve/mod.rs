//! The first thing that a pass does. It turns the resources of one cluster into *effective specs*,
//! which say what each asks for at this moment. For that it works out everything that depends on
//! the time, on a gate, or on another resource.
//!
//! It is pure: the time is an argument. A feature that cuts across kinds belongs here, so that the
//! planner sees only what each resource asks for at this moment.

mod counts;
mod overrides;
mod pause;
mod permission;
mod precedence;
mod schedules;
mod tenants;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::OnceLock,
};

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use self::{overrides::Overrides, tenants::Tenancies};
pub use self::{
    pause::cluster_pause,
    precedence::Precedence,
    schedules::{Combination, ScheduleSet, Scheduled},
    tenants::Tenancy,
};
use crate::{
    api::{Override, Reason},
    model::{Claims, Desired, Id, Identity, Node, Problem, Resource},
};

/// Argo CD prunes a renamed resource before it applies the new one. This is 15 s, plus the second
/// by which a deletion timestamp is rounded down.
const SUCCESSOR_WAIT: SignedDuration = SignedDuration::from_secs(16);

/// The gates that are to be engaged, by overload policy. A policy that is not listed stays as its
/// status says.
pub type GateStates = BTreeMap<Id, BTreeSet<Node>>;

pub struct Resolution<'a> {
    /// In the order in which they were given. The rest of the pass refers to a resource by its
    /// position in this list.
    pub resources: Vec<Resolved<'a>>,
    pub bystanders: &'a dyn Bystanders,
    tenancies: Tenancies<'a>,
    /// The schedules that apply whenever they are active. An earlier one wins over a later one.
    pub schedules: Vec<Scheduled<'a>>,
    /// Why nothing may be written to the engine: Observe mode, or a pause of the whole cluster.
    pub paused: Option<Problem>,
    /// The moment that this is for.
    pub now: Timestamp,
    /// When the passing of time alone will give another resolution.
    pub next_change: Option<Timestamp>,
    /// The live resources that refer to each one that is being deleted or changed, with the
    /// identity of each. Few passes ask for them.
    referrers: OnceLock<BTreeMap<Id, Vec<(Id, Identity)>>>,
}

/// The routings that a pass does not resolve, because their users are outside its scope. There may
/// be thousands, and few passes need to know anything of them.
pub trait Bystanders: Sync {
    fn list(&self) -> Vec<&Resource>;
}

impl Bystanders for Vec<Resource> {
    fn list(&self) -> Vec<&Resource> {
        self.iter().collect()
    }
}

static NO_BYSTANDERS: Vec<Resource> = Vec::new();

/// Whether a resource may be a bystander. It must be a user's own routing, with no deadline to wake
/// up for and no claim that has yet to be fetched.
pub fn may_stand_by(resource: &Resource) -> bool {
    resource.identity.user().is_some()
        && deadlines(resource).next().is_none()
        && !resource.claims.is_unread()
}

/// A resource as it stands at one moment.
#[derive(Clone)]
pub struct Resolved<'a> {
    pub resource: &'a Resource,
    /// As they were last recorded. A pass keeps this up to date with its own writes.
    pub claims: Cow<'a, Claims>,
    /// The annotation or the finalizer was removed, so the claims have to be written again.
    pub claims_unrecorded: bool,
    /// The end of the resource's own pause, if that lies ahead.
    pub paused_until: Option<Timestamp>,
    /// It is being deleted, but that may be the first half of a rename, so it waits a moment for
    /// the resource that replaces it.
    pub awaits_successor: bool,
    pub revision: Revision,
    /// For a guest, the EngineTenant that it falls under, if there is one in force.
    pub tenancy: Option<Tenancy<'a>>,
    /// See [`Self::forbidden`].
    forbidden: OnceLock<Option<Box<Problem>>>,
    /// The gates that the load would engage, unless a schedule or the expiry disables the policy.
    wanted_gates: BTreeSet<Node>,
    /// Set where the effective spec differs from the declared one, apart from a tenant's prefix.
    effective: Option<Box<Result<Desired, Problem>>>,
    /// The effective spec with the prefix. It is made on first use, since a pass looks at only a few
    /// of the rules.
    prefixed: OnceLock<Box<Result<Desired, Problem>>>,
}

/// Tells one effective spec of a resource from another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Revision {
    generation: i64,
    is_terminating: bool,
    /// The gates that are to be engaged.
    pub engaged: BTreeSet<Node>,
    has_expired: bool,
    /// The fields that schedules or the expiry set.
    pub overrides: Vec<Override>,
}

impl Revision {
    /// The revision apart from its gates, whose moves do not change which users a resource has.
    pub fn without_gates(&self) -> Self {
        Self {
            engaged: BTreeSet::new(),
            ..self.clone()
        }
    }
}

pub fn resolve<'a>(
    resources: impl IntoIterator<Item = &'a Resource>,
    gates: &GateStates,
    now: Timestamp,
) -> Resolution<'a> {
    resolve_beside(resources, &NO_BYSTANDERS, gates, now)
}

/// Resolves some of a cluster's resources. `bystanders` are the rest.
pub fn resolve_beside<'a>(
    resources: impl IntoIterator<Item = &'a Resource>,
    bystanders: &'a dyn Bystanders,
    gates: &GateStates,
    now: Timestamp,
) -> Resolution<'a> {
    let resources: Vec<&Resource> = resources.into_iter().collect();
    let cluster = resources.iter().find(|resource| resource.is_cluster());
    let paused = cluster.and_then(|cluster| cluster_pause(cluster, now));
    let resolved = resources
        .iter()
        .map(|resource| Resolved::new(resource, gates, paused.is_some(), now));
    let mut resolved: Vec<Resolved> = resolved.collect();
    let tenancies = Tenancies::admit(&mut resolved);
    tenancies.apply(&mut resolved, bystanders);
    counts::refuse_excess(&mut resolved);
    let mut resolution = Resolution {
        resources: resolved,
        bystanders,
        tenancies,
        schedules: Vec::new(),
        paused,
        now,
        next_change: None,
        referrers: OnceLock::new(),
    };
    precedence::put_roles_above_all_users(&mut resolution.resources);
    resolution.apply_schedules();

    let transitions = resolution.schedules.iter().filter_map(|it| it.phase.until);
    let changes = resources.into_iter().flat_map(deadlines).chain(transitions);
    resolution.next_change = changes.filter(|time| *time > now).min();
    resolution
}

impl<'a> Resolution<'a> {
    /// Every resource as it was declared, the bystanders included.
    pub fn declared(&self) -> impl Iterator<Item = &'a Resource> {
        let resources = self.resources.iter().map(|resolved| resolved.resource);
        resources.chain(self.bystanders.list())
    }

    /// A user's routing has no gate and follows no schedule, so it depends only on the time and on
    /// its tenant.
    pub fn resolve_bystanders(&self) -> Vec<Resolved<'a>> {
        let resolve = |routing: &'a Resource| Resolved {
            tenancy: self.tenancies.of(routing),
            ..Resolved::new(routing, &GateStates::new(), false, self.now)
        };
        self.bystanders.list().into_iter().map(resolve).collect()
    }

    /// The live resources that refer to one that is being deleted or changed.
    pub fn referrers(&self, id: &Id) -> &[(Id, Identity)] {
        let all = self.referrers.get_or_init(|| find_referrers(self));
        all.get(id).map_or(&[], Vec::as_slice)
    }
}

impl<'a> Resolved<'a> {
    fn new(
        resource: &'a Resource,
        gates: &GateStates,
        cluster_is_paused: bool,
        now: Timestamp,
    ) -> Self {
        let paused_until = resource.paused_until.filter(|until| *until > now);
        // A pause or a deletion releases the gates, since nobody would release them afterwards.
        let may_engage = !resource.is_terminating() && !cluster_is_paused && paused_until.is_none();
        let mut wanted_gates = BTreeSet::new();
        if may_engage && resource.has_gate() {
            wanted_gates.clone_from(gates.get(&resource.id).unwrap_or(&resource.engaged));
        }
        let mut resolved = Self {
            resource,
            claims: Cow::Borrowed(&resource.claims),
            claims_unrecorded: resource.claims_unrecorded,
            paused_until,
            awaits_successor: successor_deadline(resource).is_some_and(|end| end > now),
            revision: Revision {
                generation: resource.generation,
                is_terminating: resource.is_terminating(),
                has_expired: resource.expires_at.is_some_and(|expiry| expiry <= now),
                ..Revision::default()
            },
            tenancy: None,
            forbidden: OnceLock::new(),
            wanted_gates,
            effective: None,
            prefixed: OnceLock::new(),
        };
        resolved.set_overrides(&resolved.own_overrides());
        resolved
    }

    /// What takes the place of fields of the spec even if no schedule is active.
    fn own_overrides(&self) -> Overrides<'a> {
        if self.has_expired() && self.id().kind.has_engine_name() {
            return Overrides::expired();
        }
        Overrides::default()
    }

    /// Works out the effective spec from the declared one, these overrides and the gates.
    fn set_overrides(&mut self, overrides: &Overrides) {
        self.revision.overrides = overrides.to_status();
        self.revision.engaged.clone_from(&self.wanted_gates);
        if overrides.disables() {
            self.revision.engaged.clear();
        }
        self.effective = None;
        self.prefixed.take();
        if self.resource.claims.is_unread() {
            return self.refuse(unread_claims());
        }
        let engaged = &self.revision.engaged;
        if let Ok(declared) = &self.resource.desired
            && (!overrides.is_empty() || !engaged.is_empty())
        {
            let mut effective = declared.clone();
            overrides.apply_to(&mut effective);
            if let Desired::Policy(policy) = &mut effective
                && let Some(overload) = &mut policy.overload
            {
                overload.engaged.clone_from(engaged);
            }
            self.effective = Some(Box::new(Ok(effective)));
        }
    }

    fn with_prefix(&self, mut desired: Desired) -> Result<Desired, Problem> {
        if let (Some(tenancy), Some(name)) = (self.tenancy, desired.name_mut()) {
            *name = tenancy.tenant.engine_name(name)?;
        }
        Ok(desired)
    }

    fn refuse(&mut self, problem: Problem) {
        self.effective = Some(Box::new(Err(problem)));
    }

    pub fn id(&self) -> &'a Id {
        &self.resource.id
    }

    /// The effective spec, or why there is none. A routing or a schedule that has expired keeps its
    /// spec here, but asks for nothing: see [`Self::has_lapsed`].
    pub fn desired(&self) -> Result<&Desired, &Problem> {
        if let Some(problem) = self.forbidden()
            && !self.resource.claims.is_unread()
        {
            return Err(problem);
        }
        let desired = self.effective.as_deref().unwrap_or(&self.resource.desired);
        let desired = desired.as_ref()?;
        if self.tenancy.is_none() || !self.id().kind.has_engine_name() {
            return Ok(desired);
        }
        let with_prefix = || Box::new(self.with_prefix(desired.clone()));
        self.prefixed.get_or_init(with_prefix).as_ref().as_ref()
    }

    /// The spec as it is when no schedule is active.
    pub fn declared(&self) -> Result<Desired, Problem> {
        self.with_prefix(self.resource.desired.clone()?)
    }

    pub fn has_expired(&self) -> bool {
        self.revision.has_expired
    }

    /// Whether it has expired and so asks for nothing. A policy or a rule that has expired still
    /// asks for its object, but disabled.
    pub fn has_lapsed(&self) -> bool {
        self.has_expired() && !self.id().kind.has_engine_name()
    }

    /// Whether the engine has matched this very revision. If so, any difference now is drift.
    pub fn was_applied(&self) -> bool {
        let resource = self.resource;
        resource.applied_generation == Some(resource.generation)
            && !self.is_in_transition()
            && !resource.is_terminating()
    }

    /// Whether the effective spec differs from what the status reports, although nobody has edited
    /// the resource.
    pub fn is_in_transition(&self) -> bool {
        self.gate_is_changing() || self.overrides_are_changing()
    }

    /// Whether the gate is wanted in another state than the status reports.
    pub fn gate_is_changing(&self) -> bool {
        self.resource.engaged != self.revision.engaged
    }

    /// Whether a schedule or the expiry has changed something since the status was written.
    pub fn overrides_are_changing(&self) -> bool {
        self.resource.overrides != self.revision.overrides
    }

    /// Whether the engine has matched other fields than the effective spec now has.
    pub fn is_changed(&self) -> bool {
        self.resource.is_edited() || self.overrides_are_changing()
    }
}

pub fn unread_claims() -> Problem {
    Reason::ClaimNotRecorded.because(
        "the claim continues in ClaimParts that cannot be read, so nothing is sent; restore them \
         from the same backup as this resource, or re-create it with adopt: true",
    )
}

/// The times at which a resource begins to ask for something else, apart from schedules.
fn deadlines(resource: &Resource) -> impl Iterator<Item = Timestamp> {
    let successor = successor_deadline(resource);
    let times = [resource.paused_until, resource.expires_at, successor];
    times.into_iter().flatten()
}

fn successor_deadline(resource: &Resource) -> Option<Timestamp> {
    if !resource.tracked {
        return None;
    }
    resource.deleted?.checked_add(SUCCESSOR_WAIT).ok()
}

fn find_referrers(resolution: &Resolution) -> BTreeMap<Id, Vec<(Id, Identity)>> {
    let mut referrers = BTreeMap::new();
    let mut terminating_cluster = None;
    for resolved in &resolution.resources {
        let resource = resolved.resource;
        let is_referent = resource.id.kind.has_engine_name();
        if is_referent && (resource.is_terminating() || resolved.is_changed()) {
            referrers.insert(resource.id.clone(), Vec::new());
        } else if resource.is_cluster() && resource.is_terminating() {
            referrers.insert(resource.id.clone(), Vec::new());
            terminating_cluster = Some(&resource.id);
        }
    }
    let bystanders = resolution.resolve_bystanders();
    for resolved in resolution.resources.iter().chain(&bystanders) {
        let resource = resolved.resource;
        if resource.is_terminating() || resolved.forbidden().is_some() {
            continue;
        }
        let in_force = resource.desired.iter().filter(|_| !resolved.has_lapsed());
        let references = in_force.flat_map(Desired::references);
        // Every resource refers to its cluster.
        for id in references.chain(terminating_cluster) {
            if let Some(known) = referrers.get_mut(id) {
                known.push((resource.id.clone(), resource.identity.clone()));
            }
        }
    }
    referrers
}
