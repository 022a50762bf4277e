//! One Kubernetes resource, reduced to what planning needs.

use std::{collections::BTreeSet, fmt, sync::Arc};

use k8s_openapi::jiff::{Timestamp, fmt::temporal::Pieces};

use super::{Claims, Desired, Identity, Node, Problem};
use crate::api::{self, DeletionPolicy, Kind, Override, RawResource, Reason, TenantClaimSpec};

const TIME_REMEDY: &str = "write an RFC 3339 time such as 2030-01-31T18:00:00Z, or remove it";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub kind: Kind,
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Id {
    pub fn of(raw: &RawResource) -> Self {
        let text = |text: &Option<String>| text.as_deref().unwrap_or_default().into();
        Self {
            kind: raw.kind,
            namespace: text(&raw.metadata.namespace),
            name: text(&raw.metadata.name),
        }
    }

    /// Stands for a resource that has no name or namespace yet.
    pub fn label(kind: Kind, label: &str) -> Self {
        Self {
            kind,
            namespace: Arc::default(),
            name: label.into(),
        }
    }

    /// Another resource of the same namespace.
    pub fn sibling(&self, kind: Kind, name: &str) -> Self {
        Self {
            kind,
            namespace: self.namespace.clone(),
            name: name.into(),
        }
    }

    pub fn cluster(namespace: &str, name: &str) -> Self {
        Self {
            kind: Kind::EngineCluster,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The EngineCluster that a resource is, or belongs to.
    pub fn cluster_of(raw: &RawResource) -> Self {
        Self::cluster(raw.cluster_namespace(), raw.cluster())
    }

    /// The WorkloadGroup that a reference in this resource's spec names.
    pub fn referred_group(&self, reference: &api::NamespacedReference) -> Self {
        let mut group = self.sibling(Kind::WorkloadGroup, &reference.name);
        if let Some(namespace) = &reference.namespace {
            group.namespace = namespace.0[..].into();
        }
        group
    }

    /// The name, after its namespace if that is not the other resource's.
    pub fn name_seen_from(&self, other: &Self) -> String {
        if self.namespace == other.namespace {
            return self.name.to_string();
        }
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn path(&self) -> String {
        format!("{}/{}/{}", self.namespace, self.kind, self.name)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub id: Id,
    pub identity: Identity,
    pub guest: Option<Box<Guest>>,
    pub generation: i64,
    pub created: Timestamp,
    pub deleted: Option<Timestamp>,
    /// Argo CD tracks it, and so may prune it just before applying its successor.
    pub tracked: bool,
    pub paused_until: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    /// Of a routing or a schedule. Like the expiry, it counts even while the spec is invalid.
    pub priority: i32,
    /// It is an EngineCluster in Observe mode.
    pub observes: bool,
    pub adopt: bool,
    pub deletion_policy: Option<DeletionPolicy>,
    /// Deletion needs only the claims, so a resource with a bad spec can still be deleted.
    pub desired: Result<Desired, Problem>,
    pub claims: Claims,
    /// The annotation lacks the claims, or the finalizer is gone, as after `kubectl replace`.
    pub claims_unrecorded: bool,
    /// The last generation that the engine was seen to match.
    pub applied_generation: Option<i64>,
    /// The overload gates that were engaged when the status was written.
    pub engaged: BTreeSet<Node>,
    /// What the engine was last seen to have in place of fields of the spec.
    pub overrides: Vec<Override>,
    /// It is a schedule that was active when the status was written.
    pub was_active: bool,
}

/// What only a resource outside its cluster's namespace has.
#[derive(Clone, Debug, PartialEq)]
pub struct Guest {
    pub cluster: Id,
    /// Stands for the resource in the cluster's namespace, where its claim is kept.
    pub claim_owner: Id,
    /// The name of the EngineTenant under which its claim was last written.
    pub tenant: Option<Arc<str>>,
}

impl Guest {
    fn of(raw: &RawResource) -> Option<Self> {
        if raw.cluster_namespace() == raw.metadata.namespace.as_deref().unwrap_or_default() {
            return None;
        }
        let uid = raw.metadata.uid.as_deref().unwrap_or_default();
        Some(Self::new(Id::cluster_of(raw), raw.kind, uid))
    }

    pub fn new(cluster: Id, kind: Kind, uid: &str) -> Self {
        Self {
            claim_owner: cluster.sibling(kind, uid),
            cluster,
            tenant: None,
        }
    }
}

impl Resource {
    pub fn new(raw: &RawResource) -> Self {
        let id = Id::of(raw);
        let identity = Identity::of(raw);
        let pause = paused_until(raw);
        let guest = Guest::of(raw).map(Box::new);
        // A guest's annotations prove nothing, since its tenant writes them.
        let claims = match guest {
            Some(_) => Ok(Default::default()),
            None => read_claims(raw, &id, &identity),
        };
        let expiry = expires_at(raw);
        let desired = match (&claims, &pause, &expiry) {
            (Err(fault), ..) | (_, Err(fault), _) => Err(Reason::InvalidSpec.because(fault)),
            (.., Err(problem)) => Err(problem.clone()),
            _ => read_spec(raw, &id),
        };
        let (claims, is_annotated) = claims.unwrap_or_default();
        let is_recorded = claims.is_empty() || (is_annotated && raw.has_finalizer());
        let common = raw.common_spec();
        let (metadata, status) = (&raw.metadata, &raw.status.status);
        let engaged = status.gates.iter().filter(|gate| gate.engaged);
        let nodes = engaged.map(|gate| gate.node.as_deref().unwrap_or_default().into());
        let created = metadata.creation_timestamp.as_ref();
        let deleted = metadata.deletion_timestamp.as_ref();
        let mut resource = Self {
            guest,
            generation: metadata.generation.unwrap_or_default(),
            // What is not yet created is the youngest.
            created: created.map_or(Timestamp::MAX, |time| time.0),
            deleted: deleted.map(|time| time.0),
            tracked: raw.is_tracked_by_argo_cd(),
            // Whoever mistyped a pause still meant that nothing be written.
            paused_until: pause.unwrap_or(Some(Timestamp::MAX)),
            expires_at: expiry.unwrap_or_default(),
            priority: priority(raw),
            observes: id.kind == Kind::EngineCluster && raw.spec["mode"] == "Observe",
            adopt: common.as_ref().is_some_and(|it| it.adopt == Some(true)),
            deletion_policy: common.and_then(|it| it.deletion_policy),
            desired,
            claims,
            claims_unrecorded: !is_recorded && deleted.is_none(),
            applied_generation: status.last_applied(),
            engaged: nodes.collect(),
            overrides: status.overrides.clone(),
            was_active: status
                .condition(api::ACTIVE)
                .is_some_and(|active| active.status == "True"),
            identity,
            id,
        };
        resource.take_tenant_claim(raw.tenant_claim.as_deref());
        resource
    }

    /// Gives a guest the claims that its TenantClaim has, or none.
    pub fn take_tenant_claim(&mut self, stored: Option<&TenantClaimSpec>) {
        let Some(guest) = &mut self.guest else {
            return;
        };
        guest.tenant = stored.map(|it| it.tenant[..].into());
        match stored.map_or(Ok(None), |it| Claims::decode(&it.text, &guest.claim_owner)) {
            Ok(claims) => self.claims = claims.unwrap_or_default(),
            Err(fault) => {
                let message = format!(
                    "TenantClaim {} cannot be used: {fault}; ask the cluster's owner to restore it",
                    guest.claim_owner.name
                );
                self.desired = Err(Reason::ClaimNotRecorded.because(message));
            }
        }
    }

    pub fn is_guest(&self) -> bool {
        self.guest.is_some()
    }

    /// Whose name its claims and their parts bear.
    pub fn claim_owner(&self) -> &Id {
        self.guest
            .as_ref()
            .map_or(&self.id, |guest| &guest.claim_owner)
    }

    /// A resource that exists only as a spec. It is younger than any other, and holds nothing.
    pub fn declared(id: Id, identity: Identity, desired: Desired) -> Self {
        Self {
            id,
            identity,
            guest: None,
            generation: 0,
            created: Timestamp::MAX,
            deleted: None,
            tracked: false,
            paused_until: None,
            expires_at: None,
            priority: 0,
            observes: false,
            adopt: false,
            deletion_policy: None,
            desired: Ok(desired),
            claims: Claims::default(),
            claims_unrecorded: false,
            applied_generation: None,
            engaged: BTreeSet::new(),
            overrides: Vec::new(),
            was_active: false,
        }
    }

    pub fn is_cluster(&self) -> bool {
        self.id.kind == Kind::EngineCluster
    }

    pub fn is_schedule(&self) -> bool {
        self.id.kind == Kind::WorkloadSchedule
    }

    pub fn is_terminating(&self) -> bool {
        self.deleted.is_some()
    }

    /// Whether the engine has matched an earlier spec, and not yet this one.
    pub fn is_edited(&self) -> bool {
        self.applied_generation
            .is_some_and(|applied| applied != self.generation)
    }

    /// Also true after an edit, for as long as the gate that it had is engaged.
    pub fn has_gate(&self) -> bool {
        let desired = self.desired.as_ref().ok();
        !self.engaged.is_empty() || desired.and_then(Desired::overload).is_some()
    }

    /// Completes claims that continue in parts, given the joined text of those.
    pub fn read_claim_parts(&mut self, text: &str) -> Result<(), String> {
        let claims = self.claims.joined(text, self.claim_owner())?;
        if !self.is_guest() {
            self.identity.check(&claims)?;
        }
        self.claims = claims;
        Ok(())
    }
}

fn read_spec(raw: &RawResource, id: &Id) -> Result<Desired, Problem> {
    let spec = raw
        .decode()
        .map_err(|error| Reason::InvalidSpec.because(format!("spec: {error}")))?;
    Desired::new(id, &spec)
}

fn paused_until(raw: &RawResource) -> Result<Option<Timestamp>, String> {
    let Some(text) = raw.annotation(api::PAUSE_UNTIL) else {
        return Ok(None);
    };
    match parse_time(text) {
        Some(time) => Ok(Some(time)),
        None => Err(format!(
            "annotation {} is {text:?}: {TIME_REMEDY}",
            api::PAUSE_UNTIL
        )),
    }
}

fn expires_at(raw: &RawResource) -> Result<Option<Timestamp>, Problem> {
    let Some(text) = raw.spec["expiresAt"].as_str() else {
        return Ok(None);
    };
    match parse_time(text) {
        Some(time) => Ok(Some(time)),
        None => Err(Problem::invalid(
            "expiresAt",
            format!("{text:?} is no time: {TIME_REMEDY}"),
        )),
    }
}

fn parse_time(text: &str) -> Option<Timestamp> {
    if let Ok(time) = text.parse() {
        return Some(time);
    }
    // People write the last second of the year 9999 for "no end", and a Timestamp ends a day
    // earlier.
    let time = Pieces::parse(text).ok()?;
    (time.offset().is_some() && time.date().year() == 9999).then_some(Timestamp::MAX)
}

/// A policy's `priority` is another matter, since it is a setting in the engine.
fn priority(raw: &RawResource) -> i32 {
    if !matches!(raw.kind, Kind::AccountRouting | Kind::WorkloadSchedule) {
        return 0;
    }
    let priority = raw.spec["priority"].as_i64().unwrap_or(0);
    priority.try_into().unwrap_or(0)
}

/// The newer of the annotation and its copy in the status, and whether that is the annotation.
/// Either may be missing, stale or damaged.
fn read_claims(raw: &RawResource, id: &Id, identity: &Identity) -> Result<(Claims, bool), String> {
    let read = |text: Option<&str>| -> Result<Option<Claims>, String> {
        let Some(text) = text else { return Ok(None) };
        let Some(claims) = Claims::decode(text, id)? else {
            return Ok(None);
        };
        identity.check(&claims)?;
        Ok(Some(claims))
    };
    let annotation = raw.annotation(api::CLAIM);
    let copy = raw.status.status.claim.as_deref();
    let copy = copy.filter(|copy| Some(*copy) != annotation);
    match (read(annotation), read(copy)) {
        (Ok(Some(annotated)), Ok(Some(copied))) if copied.revision > annotated.revision => {
            Ok((copied, false))
        }
        (Ok(Some(annotated)), _) => Ok((annotated, true)),
        (_, Ok(Some(copied))) => Ok((copied, false)),
        (Err(fault), _) | (_, Err(fault)) => Err(format!(
            "annotation {} cannot be used: {fault}. Put it back, or re-create the resource with adopt: true",
            api::CLAIM
        )),
        (Ok(None), Ok(None)) => Ok((Claims::default(), false)),
    }
}
