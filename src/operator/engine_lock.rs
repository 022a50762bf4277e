//! Decides which EngineCluster may write to an engine that several name. The one that has the lock
//! keeps it, even over a restart of the operator.

use k8s_openapi::jiff::Timestamp;

use super::store::{Clusters, EngineLock, Members, Store};
use crate::{
    api::Reason,
    model::{Claim, Id},
};

/// The least is the likeliest to have held an engine under the last leader.
#[derive(PartialEq, PartialOrd)]
struct Precedence<'a> {
    had_lost: bool,
    lacks_claims: bool,
    created: Timestamp,
    id: &'a Id,
}

/// Gives a cluster the right to write to the engine with this fingerprint, or names the cluster
/// that has that right.
pub fn acquire(store: &Store, cluster: &Id, fingerprint: &str) -> Result<(), Id> {
    let mut clusters = store.lock();
    let holder = holder(&clusters, cluster, fingerprint);
    if let Some(members) = clusters.get_mut(cluster) {
        members.engine_lock = match holder {
            Some(_) => EngineLock::NotHeld,
            None => EngineLock::Held(fingerprint.into()),
        };
    }
    holder.map_or(Ok(()), Err)
}

pub fn give_up(store: &Store, cluster: &Id) {
    if let Some(members) = store.lock().get_mut(cluster) {
        members.engine_lock = EngineLock::NotHeld;
    }
}

fn holder(clusters: &Clusters, cluster: &Id, engine: &str) -> Option<Id> {
    let own = clusters.get(cluster)?;
    for (id, rival) in clusters.iter().filter(|(id, _)| *id != cluster) {
        let held_it_before =
            || may_have_held(rival, id, engine) && precedence(rival, id) < precedence(own, cluster);
        if holds(rival, engine) || (!holds(own, engine) && held_it_before()) {
            return Some(id.clone());
        }
    }
    None
}

fn holds(members: &Members, engine: &str) -> bool {
    matches!(&members.engine_lock, EngineLock::Held(held) if is_same_engine(held, engine))
}

/// Whether a cluster that has not reached its engine yet may have had this one.
fn may_have_held(members: &Members, id: &Id, engine: &str) -> bool {
    let (EngineLock::Unknown, Some(cluster)) = (&members.engine_lock, members.resources.get(id))
    else {
        return false;
    };
    if cluster.resource.observes {
        return false;
    }
    let status = cluster.engine_cluster.as_ref();
    match status.and_then(|it| it.facts.fingerprint.as_deref()) {
        Some(known) => is_same_engine(known, engine),
        // After a restore from backup there is no status, and only the claims tell.
        None => latest_claims(members).any(|claim| *claim.engine == *split(engine).0),
    }
}

fn latest_claims(members: &Members) -> impl Iterator<Item = &Claim> {
    let resources = members.resources.iter();
    resources.filter_map(|cached| cached.resource.claims.latest())
}

fn precedence<'a>(members: &Members, id: &'a Id) -> Option<Precedence<'a>> {
    let cluster = members.resources.get(id)?;
    let mut conditions = cluster.status.conditions.iter();
    Some(Precedence {
        had_lost: conditions.any(|it| it.reason == Reason::Conflict.as_str()),
        lacks_claims: latest_claims(members).next().is_none(),
        created: cluster.resource.created,
        id,
    })
}

/// A fingerprint is a cluster id and a list of frontends, which come and go.
fn split(fingerprint: &str) -> (&str, &str) {
    fingerprint.split_once('/').unwrap_or((fingerprint, ""))
}

fn is_same_engine(a: &str, b: &str) -> bool {
    let ((our_id, ours), (their_id, theirs)) = (split(a), split(b));
    let is_theirs = |frontend| theirs.split(',').any(|other| other == frontend);
    our_id == their_id && ours.split(',').any(is_theirs)
}
