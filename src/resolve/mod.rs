//! The first thing that a pass does. It turns the resources of one cluster into *effective specs*,
//! which say what each asks for at this moment. For that it works out everything that depends on
//! the time, on a gate, or on another resource.
//!
//! It is pure: the time is an argument. A feature that cuts across kinds belongs here, so that the
//! planner sees only what each resource asks for at this moment.

mod pause;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use k8s_openapi::jiff::{SignedDuration, Timestamp};

pub use self::pause::cluster_pause;
use crate::{
    api::{Kind, Reason},
    model::{Claims, Desired, Id, Node, Problem, Resource},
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
    /// Why nothing may be written to the engine: Observe mode, or a pause of the whole cluster.
    pub paused: Option<Problem>,
    /// When the passing of time alone will give another resolution.
    pub next_change: Option<Timestamp>,
    /// The live resources that refer to each one that is being deleted or edited.
    referrers: BTreeMap<&'a Id, Vec<&'a Resource>>,
}

/// A resource as it stands at one moment.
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
    /// Set where the effective spec differs from the declared one.
    effective: Option<Box<Result<Desired, Problem>>>,
}

/// Tells one effective spec of a resource from another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Revision {
    generation: i64,
    is_terminating: bool,
    /// The gates that are to be engaged.
    pub engaged: BTreeSet<Node>,
}

pub fn resolve<'a>(
    resources: impl IntoIterator<Item = &'a Resource>,
    gates: &GateStates,
    now: Timestamp,
) -> Resolution<'a> {
    let resources: Vec<&Resource> = resources.into_iter().collect();
    let cluster = resources.iter().find(|resource| resource.is_cluster());
    let paused = cluster.and_then(|cluster| cluster_pause(cluster, now));
    let waits = resources
        .iter()
        .flat_map(|resource| [resource.paused_until, successor_deadline(resource)]);
    let resolved = resources
        .iter()
        .map(|resource| Resolved::new(resource, gates, paused.is_some(), now));
    Resolution {
        resources: resolved.collect(),
        next_change: waits.flatten().filter(|end| *end > now).min(),
        referrers: find_referrers(&resources),
        paused,
    }
}

impl<'a> Resolution<'a> {
    /// The live resources that refer to one that is being deleted or edited.
    pub fn referrers(&self, id: &Id) -> &[&'a Resource] {
        self.referrers.get(id).map_or(&[], Vec::as_slice)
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
        let mut engaged = BTreeSet::new();
        if may_engage && resource.has_gate() {
            engaged.clone_from(gates.get(&resource.id).unwrap_or(&resource.engaged));
        }
        Self {
            resource,
            claims: Cow::Borrowed(&resource.claims),
            claims_unrecorded: resource.claims_unrecorded,
            paused_until,
            awaits_successor: successor_deadline(resource).is_some_and(|end| end > now),
            effective: effective_spec(resource, &engaged).map(Box::new),
            revision: Revision {
                generation: resource.generation,
                is_terminating: resource.is_terminating(),
                engaged,
            },
        }
    }

    pub fn id(&self) -> &'a Id {
        &self.resource.id
    }

    /// The effective spec, or why there is none.
    pub fn desired(&self) -> Result<&Desired, &Problem> {
        let desired = self.effective.as_deref().unwrap_or(&self.resource.desired);
        desired.as_ref()
    }

    /// Whether the engine has matched this very revision. If so, any difference now is drift.
    pub fn was_applied(&self) -> bool {
        let resource = self.resource;
        resource.applied_generation == Some(resource.generation)
            && !self.is_gate_moving()
            && !resource.is_terminating()
    }

    /// Whether the gate is wanted in another state than the status reports.
    pub fn is_gate_moving(&self) -> bool {
        self.resource.engaged != self.revision.engaged
    }
}

fn effective_spec(
    resource: &Resource,
    engaged: &BTreeSet<Node>,
) -> Option<Result<Desired, Problem>> {
    if resource.claims.is_unread() {
        return Some(Err(unread_claims()));
    }
    let Ok(Desired::Policy(policy)) = &resource.desired else {
        return None;
    };
    if engaged.is_empty() {
        return None;
    }
    let mut policy = policy.clone();
    policy.overload.as_mut()?.engaged.clone_from(engaged);
    Some(Ok(Desired::Policy(policy)))
}

pub fn unread_claims() -> Problem {
    Reason::ClaimNotRecorded.because(
        "the claim continues in ClaimParts that cannot be read, so nothing is sent; restore them \
         from the same backup as this resource, or re-create it with adopt: true",
    )
}

fn successor_deadline(resource: &Resource) -> Option<Timestamp> {
    if !resource.tracked {
        return None;
    }
    resource.deleted?.checked_add(SUCCESSOR_WAIT).ok()
}

fn find_referrers<'a>(resources: &[&'a Resource]) -> BTreeMap<&'a Id, Vec<&'a Resource>> {
    let mut referrers = BTreeMap::new();
    let mut terminating_cluster = None;
    for resource in resources {
        let is_referent = matches!(resource.id.kind, Kind::WorkloadGroup | Kind::SqlBlockRule);
        if is_referent && (resource.is_terminating() || resource.is_edited()) {
            referrers.insert(&resource.id, Vec::new());
        } else if resource.is_cluster() && resource.is_terminating() {
            referrers.insert(&resource.id, Vec::new());
            terminating_cluster = Some(&resource.id);
        }
    }
    if referrers.is_empty() {
        return referrers;
    }
    for resource in resources {
        if resource.is_terminating() {
            continue;
        }
        let references = resource.desired.iter().flat_map(Desired::references);
        // Every resource refers to its cluster.
        for id in references.chain(terminating_cluster) {
            if let Some(known) = referrers.get_mut(id) {
                known.push(*resource);
            }
        }
    }
    referrers
}
