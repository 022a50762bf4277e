//! Gives each exported spec a resource name that is valid, unique, and the same at the next import.

use std::collections::{BTreeMap, HashMap, HashSet};

use md5::{Digest, Md5};

use crate::{
    api::{Kind, RawResource},
    model::{Desired, Id, Resource},
};

/// This leaves room for a suffix within the 63 characters that Argo CD and Helm can put in a label.
const MAX_SLUG_LENGTH: usize = 56;

/// Replaces the labels that the engine's export uses for its specs, and in their references, with
/// resource names. A spec keeps the name of a live resource that stands for the same thing.
pub fn assign(
    specs: Vec<(Id, Desired)>,
    cluster: &Id,
    live: &BTreeMap<Id, RawResource>,
) -> BTreeMap<Id, Desired> {
    let mut namer = Namer::new(&specs, cluster, live);
    let mut ids = HashMap::new();
    for (label, desired) in &specs {
        let id = match namer.take_live_name(label.kind, desired) {
            Some(id) => id,
            None => namer.new_name(label),
        };
        ids.insert(label.clone(), id);
    }

    let mut named = BTreeMap::new();
    for (label, mut desired) in specs {
        if label.kind == Kind::EngineCluster {
            continue;
        }
        for reference in references_mut(&mut desired) {
            if let Some(id) = ids.get(reference) {
                *reference = id.clone();
            }
        }
        named.insert(ids[&label].clone(), desired);
    }
    named
}

struct Namer<'a> {
    cluster: &'a Id,
    /// The cluster's live resources that no spec has been matched with yet, by kind and engine
    /// name.
    unmatched: HashMap<(Kind, String), Vec<(Id, Desired)>>,
    /// How many specs have each slug.
    slug_counts: HashMap<(Kind, String), usize>,
    taken: HashSet<Id>,
}

impl<'a> Namer<'a> {
    fn new(specs: &[(Id, Desired)], cluster: &'a Id, live: &BTreeMap<Id, RawResource>) -> Self {
        let mut unmatched = HashMap::<_, Vec<_>>::new();
        for object in live.values() {
            // A tenant's resource stands for another object than the owner's of the same name.
            if Id::cluster_of(object) != *cluster || Id::of(object).namespace != cluster.namespace {
                continue;
            }
            let resource = Resource::new(object);
            if resource.deleted.is_none()
                && let Ok(desired) = resource.desired
            {
                let key = (resource.id.kind, engine_name(&desired));
                unmatched
                    .entry(key)
                    .or_default()
                    .push((resource.id, desired));
            }
        }
        let mut slug_counts = HashMap::new();
        for (label, _) in specs {
            *slug_counts.entry((label.kind, slug(label))).or_default() += 1;
        }
        Self {
            cluster,
            unmatched,
            slug_counts,
            taken: live.keys().cloned().collect(),
        }
    }

    fn take_live_name(&mut self, kind: Kind, desired: &Desired) -> Option<Id> {
        let candidates = self.unmatched.get_mut(&(kind, engine_name(desired)))?;
        let position = candidates
            .iter()
            .position(|(_, live)| live.same_identity(desired))?;
        let (id, _) = candidates.remove(position);
        Some(id)
    }

    fn new_name(&mut self, label: &Id) -> Id {
        let slug = slug(label);
        // If `a-b` and `a_b` both exist, the one that is a valid name already keeps it.
        let is_unchanged = *slug == *label.name;
        let is_unique = self.slug_counts[&(label.kind, slug.clone())] == 1;
        if (is_unchanged || is_unique)
            && let Some(id) = self.reserve(label.kind, &slug)
        {
            return id;
        }
        let mut salt = 0;
        loop {
            let hash = Md5::digest(format!("{salt}{}", label.name));
            if let Some(id) = self.reserve(label.kind, &format!("{slug}-{hash:.6x}")) {
                return id;
            }
            salt += 1;
        }
    }

    /// Returns `None` if the name is taken.
    fn reserve(&mut self, kind: Kind, name: &str) -> Option<Id> {
        let id = self.cluster.sibling(kind, name);
        self.taken.insert(id.clone()).then_some(id)
    }
}

fn references_mut(desired: &mut Desired) -> Vec<&mut Id> {
    let mut references = Vec::new();
    match desired {
        Desired::Routing(routing) => {
            references.extend(&mut routing.default_group);
            references.extend(&mut routing.groups);
            references.extend(&mut routing.rules);
        }
        Desired::Policy(policy) => references.extend(&mut policy.group),
        _ => {}
    }
    references
}

/// The name of the object or the account in the engine. Specs with the same identity share it.
fn engine_name(desired: &Desired) -> String {
    let name = match desired {
        Desired::Routing(routing) => routing.account.as_ref().map(ToString::to_string),
        _ => desired.name().map(ToString::to_string),
    };
    name.unwrap_or_default()
}

/// The label as a Kubernetes name, such as `ad-hoc` for `Ad_hoc`.
pub fn slug(label: &Id) -> String {
    let words: Vec<_> = label
        .name
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    if words.is_empty() {
        return label.kind.to_string().to_lowercase();
    }
    let mut slug = words.join("-").to_lowercase();
    slug.truncate(MAX_SLUG_LENGTH);
    slug.trim_end_matches('-').into()
}
