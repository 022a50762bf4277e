//! The watch cache, grouped by cluster. It also collects each cluster's [`News`]: the changes that
//! the cluster's task has not picked up yet.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::sync::{Notify, mpsc, watch};

use super::{cached::CachedResource, roster::Roster, tenant_claims::Record};
use crate::{
    api::{Kind, RawResource},
    converge::{News, Urgency},
    model::{Claims, Desired, Id, Name, Resource},
};

pub struct Store {
    clusters: Mutex<Clusters>,
    /// Announces each cluster that needs a task.
    new_clusters: mpsc::UnboundedSender<(Id, Signals)>,
}

pub(super) type Clusters = BTreeMap<Id, Members>;

/// An EngineCluster, which may be missing, and the resources that name it.
#[derive(Default)]
pub(super) struct Members {
    pub resources: Roster,
    /// By the uid of the resource that each is for.
    pub tenant_claims: BTreeMap<Box<str>, Record>,
    pub engine_lock: EngineLock,
    news: News,
    signals: Signals,
}

/// How a cluster's task learns that there is news.
#[derive(Clone, Default)]
pub struct Signals {
    /// Wakes the task while it is idle.
    pub wake: Arc<Notify>,
    /// Tells a running pass how urgent the news is, so that it can stop for more urgent work.
    pub urgency: watch::Sender<Urgency>,
}

/// Whether a cluster has the right to write to its engine.
#[derive(Default)]
pub enum EngineLock {
    /// The cluster has not connected since this process became the leader, so only its status and
    /// its resources' claims show whether it had the right before.
    #[default]
    Unknown,
    /// It has the right to the engine with this fingerprint.
    Held(String),
    NotHeld,
}

/// Where a version of a resource comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source<'a> {
    /// A list is believed even if it looks older, as it does after etcd was restored.
    List,
    Watch,
    /// The reply to a request may outrun the watch, or arrive after the resource's deletion.
    Reply,
    /// A fresh read, made while the store had the given version. It cannot be older than that
    /// version, so it replaces it even if its resource version is lower.
    Reread(&'a str),
}

impl Source<'_> {
    fn replaces(self, new: &CachedResource, old: Option<&CachedResource>) -> bool {
        match (self, old) {
            (Self::List, _) | (Self::Watch, None) => true,
            (Self::Reply | Self::Reread(_), None) => false,
            (Self::Reread(version), Some(old)) if *old.version == *version => true,
            // Removing the last finalizer deletes the resource without raising its version.
            (Self::Reply, Some(old)) if old.uid == new.uid && new.is_gone() => true,
            (_, Some(old)) => new.is_newer_than(old),
        }
    }
}

impl Members {
    pub fn tell(&mut self, add: impl FnOnce(&mut News)) {
        add(&mut self.news);
        self.signals.urgency.send_replace(self.news.urgency());
        self.signals.wake.notify_one();
    }

    /// Lets the resources of a namespace share one copy of its name. Each pass looks up the tenant
    /// of every guest by that name, which is slow if there are thousands of copies to fetch.
    fn share_namespace(&self, id: &mut Id) {
        let first = id.sibling(id.kind, "");
        if let Some(known) = self.resources.starting_at(first).next()
            && known.id().namespace == id.namespace
        {
            id.namespace = known.id().namespace.clone();
        }
    }

    fn remove(&mut self, id: &Id) {
        let Some(old) = self.resources.remove(id) else {
            return;
        };
        if old.resource.is_cluster() {
            self.engine_lock = EngineLock::Unknown;
        }
        if old.resource.is_guest() && !old.is_orphan {
            self.follow_claim(&old.uid);
        }
        self.tell(|news| {
            if !old.is_terminating() || old.resource.is_cluster() {
                news.note(&old.resource, None);
            } else if old.resource.identity.user().is_none() {
                // A pass ran when its deletion began. Now that it is gone, another resource may be
                // able to use its name or its share of a budget.
                news.needs_resync = true;
            }
        });
    }
}

/// Whether a version of a resource calls for a pass.
fn is_news(new: &CachedResource, old: Option<&CachedResource>) -> bool {
    let resource = &new.resource;
    if new.is_gone() && !resource.is_cluster() && old.is_some_and(CachedResource::is_terminating) {
        return false;
    }
    let Some(old) = old else {
        // A restart lists every resource as new. A user's routing whose status is up to date gets
        // no pass of its own, since there may be thousands. The first resync checks it.
        let seems_at_rest = new.status.observed_generation == resource.generation
            && !resource.is_terminating()
            && resource.expires_at.is_none()
            && !resource.claims_unrecorded;
        return !seems_at_rest || resource.identity.user().is_none();
    };
    let lost_its_status = new.status.observed_generation < old.status.observed_generation;
    !old.asks_the_same(new) || lost_its_status || resource.claims_unrecorded
}

impl Store {
    pub fn new() -> (Arc<Self>, mpsc::UnboundedReceiver<(Id, Signals)>) {
        let (new_clusters, receiver) = mpsc::unbounded_channel();
        let store = Self {
            clusters: Mutex::default(),
            new_clusters,
        };
        (Arc::new(store), receiver)
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Clusters> {
        self.clusters.lock().expect("no holder panics")
    }

    /// Stores a version of a resource, unless a newer one is there. Returns it either way.
    pub fn put(&self, cached: CachedResource, source: Source) -> Arc<CachedResource> {
        self.put_into(&mut self.lock(), cached, source)
    }

    /// Like [`Self::put`], but reads a version only once. Each of Sluice's own writes comes back
    /// twice, as a reply and from the watch.
    pub fn put_raw(&self, raw: RawResource, source: Source) -> Arc<CachedResource> {
        let version = raw.metadata.resource_version.as_deref();
        match self.get(&Id::cluster_of(&raw), &Id::of(&raw)) {
            // Removing the last finalizer does not raise the version.
            Some(stored) if version == Some(&stored.version) && !stored.is_terminating() => stored,
            _ => self.put(CachedResource::new(raw), source),
        }
    }

    /// Replaces all resources that `is_listed` covers in one step. Otherwise a pass could see the
    /// deletion of a renamed resource without its successor.
    pub fn replace(&self, listed: Vec<CachedResource>, is_listed: impl Fn(&Id) -> bool) {
        let mut clusters = self.lock();
        let present: HashSet<&Id> = listed.iter().map(CachedResource::id).collect();
        for members in clusters.values_mut() {
            let existing = members.resources.iter().filter(|it| !it.is_orphan);
            let ids = existing.map(|cached| cached.id());
            let missing = ids.filter(|id| is_listed(id) && !present.contains(id));
            for id in missing.cloned().collect::<Vec<_>>() {
                members.remove(&id);
            }
        }
        for cached in listed {
            self.put_into(&mut clusters, cached, Source::List);
        }
    }

    fn put_into(
        &self,
        clusters: &mut Clusters,
        mut cached: CachedResource,
        source: Source,
    ) -> Arc<CachedResource> {
        let mut members = clusters.get_mut(&cached.cluster);
        if let Some(members) = &members {
            members.share_namespace(&mut cached.resource.id);
        }
        let id = cached.id().clone();
        let old = members
            .as_ref()
            .and_then(|it| it.resources.get(&id))
            .cloned();
        let replaces = source.replaces(&cached, old.as_deref());
        if let Some(members) = &mut members
            && cached.resource.is_guest()
        {
            members.join_claim(&mut cached, replaces);
        }
        if let Some(old) = &old {
            // A pass goes on with the reply to its write, even if the store does not keep that.
            cached.carry_over_history(old);
            if replaces || cached.resource.claims.is_unread() {
                cached.carry_over(old);
            }
        }
        let cached = Arc::new(cached);
        if !replaces {
            return cached;
        }
        if old.is_none() {
            // It may have been deleted, and made again for another cluster, while the watch was
            // down.
            for members in clusters.values_mut() {
                members.remove(&id);
            }
        }
        let members = self.members(clusters, &cached.cluster);
        if is_news(&cached, old.as_deref()) {
            let before = old.as_ref().map(|old| &old.resource);
            members.tell(|news| news.note(&cached.resource, before));
        } else if old.is_none() {
            members.tell(|news| news.needs_resync = true);
        }
        members.resources.insert(cached.clone());
        if let Some(old) = old.filter(|old| old.resource.is_guest() && old.uid != cached.uid) {
            members.follow_claim(&old.uid);
        }
        cached
    }

    /// A cluster's part of the store. The first resource that names a cluster starts its task.
    pub(super) fn members<'c>(&self, clusters: &'c mut Clusters, cluster: &Id) -> &'c mut Members {
        clusters.entry(cluster.clone()).or_insert_with(|| {
            let members = Members::default();
            let announcement = (cluster.clone(), members.signals.clone());
            // The receiver outlives every writer of the store.
            self.new_clusters.send(announcement).ok();
            members
        })
    }

    /// Puts claims that were too large for the annotation into the stored resource, unless it names
    /// other ClaimParts by now.
    pub fn fill_in_claims(&self, cached: &CachedResource, claims: &Claims) {
        if let Some(members) = self.lock().get_mut(&cached.cluster)
            && let Some(stored) = members.resources.get(cached.id())
            && stored.resource.claims.parts == claims.parts
        {
            let mut filled = CachedResource::clone(stored);
            filled.resource.claims.clone_from(claims);
            members.resources.insert(Arc::new(filled));
        }
    }

    /// Whether a resource is terminating, and the stored version is not.
    pub fn lacks_deletion(&self, live: &CachedResource) -> bool {
        let stored = self.get(&live.cluster, live.id());
        live.is_terminating() && stored.is_some_and(|stored| !stored.is_terminating())
    }

    /// Forgets a resource, unless a new resource of the same name has already replaced it.
    pub fn remove(&self, cluster: &Id, id: &Id, uid: &str) {
        if let Some(members) = self.lock().get_mut(cluster)
            && members.resources.get(id).is_some_and(|it| *it.uid == *uid)
        {
            members.remove(id);
        }
    }

    /// Forgets a resource that is gone. If the watch has left an orphan in its place meanwhile,
    /// that stays.
    pub fn forget(&self, cached: &CachedResource) {
        let is_the_same =
            |it: &Arc<CachedResource>| it.uid == cached.uid && it.is_orphan == cached.is_orphan;
        if let Some(members) = self.lock().get_mut(&cached.cluster)
            && members.resources.get(cached.id()).is_some_and(is_the_same)
        {
            members.remove(cached.id());
        }
    }

    /// Adds to a cluster's news.
    pub fn tell(&self, cluster: &Id, add: impl FnOnce(&mut News)) {
        if let Some(members) = self.lock().get_mut(cluster) {
            members.tell(add);
        }
    }

    /// Asks for another pass over a resource.
    pub fn revisit(&self, cached: &CachedResource) {
        self.tell(&cached.cluster, |news| news.note(&cached.resource, None));
    }

    /// Takes a cluster's news. It returns `None` once no resource names the cluster any more, which
    /// ends the cluster's task.
    pub fn take_news(&self, cluster: &Id) -> Option<News> {
        let mut clusters = self.lock();
        let members = clusters.get_mut(cluster)?;
        if members.resources.is_empty() {
            clusters.remove(cluster);
            return None;
        }
        members.signals.urgency.send_replace(Urgency::Bulk);
        Some(std::mem::take(&mut members.news))
    }

    /// Looks something up among a cluster's resources, which cannot change meanwhile.
    pub fn with_roster<T>(&self, cluster: &Id, look_up: impl FnOnce(&Roster) -> T) -> T {
        match self.lock().get(cluster) {
            Some(members) => look_up(&members.resources),
            None => look_up(&Roster::default()),
        }
    }

    /// A cluster and its resources, all as of one moment.
    pub fn resources(&self, cluster: &Id) -> Vec<Arc<CachedResource>> {
        let clusters = self.lock();
        let resources = clusters
            .get(cluster)
            .into_iter()
            .flat_map(|it| it.resources.iter());
        resources.filter(|it| !it.is_gone()).cloned().collect()
    }

    /// The resources of every cluster.
    pub fn all_resources(&self) -> Vec<Arc<CachedResource>> {
        let clusters = self.lock();
        let resources = clusters.values().flat_map(|it| it.resources.iter());
        resources.filter(|it| !it.is_gone()).cloned().collect()
    }

    /// How many resources of a namespace the store has.
    pub fn count(&self, namespace: &str) -> usize {
        let clusters = self.lock();
        let ids = clusters.values().flat_map(|it| it.resources.ids());
        ids.filter(|id| *id.namespace == *namespace).count()
    }

    /// The live policies of a cluster that have an overload gate.
    pub fn gated(&self, cluster: &Id) -> Vec<Arc<CachedResource>> {
        let clusters = self.lock();
        let Some(members) = clusters.get(cluster) else {
            return Vec::new();
        };
        // Policies sort after the routings, of which there may be thousands.
        let first_policy = Id::label(Kind::WorkloadPolicy, "");
        let policies = members.resources.starting_at(first_policy);
        let gated = policies.filter(|it| it.overload().is_some() && !it.is_terminating());
        gated.cloned().collect()
    }

    pub fn get(&self, cluster: &Id, id: &Id) -> Option<Arc<CachedResource>> {
        self.lock().get(cluster)?.resources.get(id).cloned()
    }

    /// The name that a WorkloadGroup has in the engine.
    pub fn group_name(&self, cluster: &Id, group: &Id) -> Option<Name> {
        let cached = self.get(cluster, group)?;
        if cached.resource.is_guest() {
            // The claim has the name with the tenant's prefix.
            return cached
                .resource
                .claims
                .latest()?
                .items()
                .next()?
                .object()
                .cloned();
        }
        match &cached.resource.desired {
            Ok(Desired::Group(group)) => Some(group.name.clone()),
            _ => None,
        }
    }

    /// The latest version of an EngineCluster.
    pub fn cluster(&self, cluster: &Id) -> Option<Arc<CachedResource>> {
        self.get(cluster, cluster).filter(|it| !it.is_gone())
    }

    /// The kinds of which some resource still names a cluster.
    pub fn dependent_kinds(&self, cluster: &Id) -> BTreeSet<Kind> {
        let resources = self.resources(cluster);
        // A guest that holds nothing may be anybody's. If it is a tenant's, the EngineTenant
        // counts.
        let is_idle_guest = |it: &Resource| it.is_guest() && it.claims.is_empty();
        let counts = |it: &Resource| !it.is_cluster() && !is_idle_guest(it);
        let dependents = resources.iter().filter(|it| counts(&it.resource));
        dependents.map(|it| it.id().kind).collect()
    }
}
