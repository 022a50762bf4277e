//! One version of one Kubernetes resource, as the store keeps it.

use k8s_openapi::jiff::Timestamp;

use super::changes::SpecHistory;
use crate::{
    api::{
        self, BackendStatus, ClusterFacts, EngineClusterSpec, Kind, RawResource, Reason, Spec,
        Status, TenantClaimSpec,
    },
    model::{Desired, Id, Overload, Problem, Resource},
};

/// The API server's limit on all annotations of a resource, less some room for them to grow.
const ANNOTATION_BYTES: usize = 240 << 10;
/// A longer claim continues in parts.
const LONGEST_CLAIM: usize = 200 << 10;

#[derive(Clone, Debug)]
pub struct CachedResource {
    pub resource: Resource,
    /// The EngineCluster that it is, or belongs to.
    pub cluster: Id,
    pub uid: Box<str>,
    pub version: Box<str>,
    pub finalizers: Box<[String]>,
    /// How long its claim annotation may be.
    pub claim_room: usize,
    pub status: Status,
    /// Whether it is a group with CPU settings.
    pub sets_cpu: bool,
    pub engine_cluster: Option<Box<EngineCluster>>,
    /// Only for the kinds whose changes get an Event.
    pub history: Option<Box<SpecHistory>>,
    /// `sluice throttle` or `sluice block` made it, so it is deleted once it has expired.
    pub is_incident_action: bool,
    /// Kubernetes no longer has it, but it still holds items in the engine. It counts as
    /// terminating, and stays in the store until it has given them back.
    pub is_orphan: bool,
}

/// What only an EngineCluster has.
#[derive(Clone, Debug)]
pub struct EngineCluster {
    pub spec: Result<EngineClusterSpec, Problem>,
    pub facts: ClusterFacts,
    pub backends: Vec<BackendStatus>,
}

impl EngineCluster {
    fn of(raw: &RawResource) -> Option<Self> {
        if raw.kind != Kind::EngineCluster {
            return None;
        }
        let spec = match raw.decode() {
            Ok(Spec::Cluster(spec)) => Ok(spec),
            Ok(_) => return None,
            Err(error) => Err(Reason::InvalidSpec.because(format!("spec: {error}"))),
        };
        Some(Self {
            spec,
            facts: raw.status.facts.clone(),
            backends: raw.status.backends.clone(),
        })
    }
}

impl CachedResource {
    pub fn new(mut raw: RawResource) -> Self {
        let resource = Resource::new(&raw);
        raw.status.status.conditions.shrink_to_fit();
        let annotations = raw.metadata.annotations.iter().flatten();
        let others = annotations.filter(|(key, _)| *key != api::CLAIM);
        let used: usize = others.map(|(key, value)| key.len() + value.len()).sum();
        let sets = |field: &&str| raw.spec.get(field).is_some();
        Self {
            cluster: Id::cluster_of(&raw),
            engine_cluster: EngineCluster::of(&raw).map(Box::new),
            history: SpecHistory::of(&raw).map(Box::new),
            is_incident_action: raw.is_incident_action(),
            sets_cpu: api::CPU_FIELDS.iter().any(sets),
            claim_room: match resource.guest {
                Some(_) => LONGEST_CLAIM,
                None => ANNOTATION_BYTES.saturating_sub(used).min(LONGEST_CLAIM),
            },
            uid: raw.metadata.uid.unwrap_or_default().into(),
            version: raw.metadata.resource_version.unwrap_or_default().into(),
            finalizers: raw.metadata.finalizers.unwrap_or_default().into(),
            status: raw.status.status,
            resource,
            is_orphan: false,
        }
    }

    /// The orphan that a deleted resource leaves, if the API server has overlooked its finalizer.
    /// That happens when the finalizer is added while a request to delete it is under way.
    pub fn orphan_of(deleted: RawResource) -> Option<Self> {
        let mut cached = Self::new(deleted);
        let was_overlooked = cached.has_finalizer() && !cached.is_terminating();
        if !was_overlooked || cached.resource.is_cluster() || cached.resource.claims.is_empty() {
            return None;
        }
        cached.resource.deleted = Some(Timestamp::now());
        cached.is_orphan = true;
        Some(cached)
    }

    /// Takes over from an earlier version what is costly to get: the results of a rule's tests, and
    /// the claims that were read from parts.
    pub fn carry_over(&mut self, earlier: &Self) {
        if self.uid != earlier.uid {
            return self.succeed(earlier);
        }
        let (resource, earlier) = (&mut self.resource, &earlier.resource);
        if let (Ok(Desired::Rule(rule)), Ok(Desired::Rule(tested))) =
            (&mut resource.desired, &earlier.desired)
        {
            rule.share_tests(tested);
        }
        if earlier.claims.parts.is_none() {
            return;
        }
        if resource.claims.parts == earlier.claims.parts {
            resource.claims.clone_from(&earlier.claims);
        } else if resource.claims.revision < earlier.claims.revision && !resource.is_guest() {
            // `kubectl replace` has dropped the annotation, and its copy names parts that are gone.
            resource.claims.clone_from(&earlier.claims);
            resource.claims_unrecorded = !resource.is_terminating();
        }
    }

    /// Learns from another version which spec was last applied.
    pub fn carry_over_history(&mut self, other: &Self) {
        if self.uid == other.uid
            && let (Some(history), Some(earlier)) = (&mut self.history, &other.history)
        {
            history.carry_over(earlier, &self.status);
        }
    }

    /// Takes the claims of an orphan that had the same name, since it replaces that in the store.
    fn succeed(&mut self, earlier: &Self) {
        let resource = &mut self.resource;
        if earlier.is_orphan
            && resource.identity == earlier.resource.identity
            && resource.claims.is_empty()
        {
            resource.claims.clone_from(&earlier.resource.claims);
            resource.claims_unrecorded = !resource.is_terminating();
        }
    }

    pub fn id(&self) -> &Id {
        &self.resource.id
    }

    /// The name that it has in Kubernetes, or that the resource had for which it is an orphan.
    pub fn name_in_kubernetes(&self) -> &str {
        let name = &*self.id().name;
        name.split_once('@').map_or(name, |(name, _uid)| name)
    }

    /// Gives a guest the claims that its TenantClaim has, or none.
    pub fn take_tenant_claim(&mut self, stored: Option<&TenantClaimSpec>) {
        self.resource.take_tenant_claim(stored);
        let lacks_finalizer = !self.has_finalizer() && !self.is_terminating();
        self.resource.claims_unrecorded = lacks_finalizer && !self.resource.claims.is_empty();
    }

    pub fn overload(&self) -> Option<&Overload> {
        self.resource.desired.as_ref().ok()?.overload()
    }

    /// The spec, if this is an EngineCluster and its spec can be read.
    pub fn cluster_spec(&self) -> Option<&EngineClusterSpec> {
        self.engine_cluster.as_ref()?.spec.as_ref().ok()
    }

    pub fn is_terminating(&self) -> bool {
        self.resource.is_terminating()
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|it| it == api::FINALIZER)
    }

    /// It is terminating and no longer Sluice's to hold, whatever its annotation says.
    pub fn is_gone(&self) -> bool {
        // A tenant can remove the finalizer, and so a guest stays for as long as it has claims.
        let is_kept_by_claims = self.resource.is_guest() && !self.resource.claims.is_empty();
        self.is_terminating() && !self.has_finalizer() && !is_kept_by_claims
    }

    /// Whether the two ask for the same. Sluice's own patches never change that.
    pub fn asks_the_same(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.resource, &other.resource);
        self.uid == other.uid
            && ours.generation == theirs.generation
            && ours.deleted == theirs.deleted
            && ours.paused_until == theirs.paused_until
    }

    pub fn is_newer_than(&self, other: &Self) -> bool {
        is_later(&self.version, &other.version)
    }
}

/// The resource versions of one kind rise, as etcd's revisions do.
pub fn is_later(version: &str, than: &str) -> bool {
    (version.len(), version) > (than.len(), than)
}
