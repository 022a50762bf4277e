//! Decides which groups there are, and whose queries each one gets.
//!
//! An account stays where the existing resources put it. The exception is a protected account whose
//! group also has slow accounts, since no size of that group could protect it.

use std::collections::{BTreeMap, BTreeSet};

use super::accounts::{Account, Class};
use crate::{
    api::Kind,
    history::{
        queries::History,
        replay::{Baseline, Basis, Survey},
        statistics::most_common,
    },
    model::{Desired, Id, Resource, User},
};

#[derive(Clone)]
pub struct Group {
    /// Its name in the engine.
    pub name: String,
    /// `None` if it is new.
    pub resource: Option<Id>,
    pub class: Class,
}

pub struct Placement {
    /// The groups to be sized.
    pub groups: Vec<Group>,
    /// For each profile, the position of the group in which its queries take a slot, if that is one
    /// of `groups`.
    pub of_profile: Vec<Option<usize>>,
    pub moves: BTreeMap<User, usize>,
    pub undeclared: BTreeSet<String>,
}

/// The groups before the recommendation.
struct Existing<'a> {
    resources: &'a [Resource],
    baseline: &'a Baseline,
    /// The resources of each group, by its name in the engine.
    declared: BTreeMap<&'a str, Vec<&'a Id>>,
}

impl Placement {
    pub fn new(
        history: &History,
        survey: &Survey,
        accounts: &[Account],
        resources: &[Resource],
        baseline: &Baseline,
    ) -> Self {
        let existing = Existing::new(resources, baseline);
        let mut placement = Self {
            groups: Vec::new(),
            of_profile: Vec::new(),
            moves: BTreeMap::new(),
            undeclared: BTreeSet::new(),
        };
        let mut members = BTreeMap::<&str, Vec<&Account>>::new();
        let mut homeless = Vec::new();
        let homes = homes(history, survey);
        for account in accounts {
            match homes.get(&*account.name) {
                Some(home) => members.entry(home).or_default().push(account),
                None => homeless.push(account),
            }
        }
        for (name, mut members) in members {
            let resource = existing
                .resource_of(name)
                .filter(|_| name != survey.default_group);
            let can_protect = resource.is_some() && members.iter().all(|it| it.class.is_urgent());
            if !can_protect {
                homeless.extend(members.extract_if(.., |it| it.class == Class::Protected));
            }
            if let (Some(resource), Some(class)) = (resource, class_of(&members)) {
                placement.groups.push(Group {
                    name: name.into(),
                    resource: Some(resource.clone()),
                    class,
                });
            }
        }
        homeless.sort_by_key(|account| account.class);
        for account in homeless {
            if let Some(user) = &account.user
                && account.class != Class::Others
            {
                let position = placement.group_for(account.class, &existing);
                placement.moves.insert(user.clone(), position);
            }
        }
        let default = survey.default_group;
        if existing
            .declared
            .get(default)
            .is_none_or(|ids| ids.len() == 1)
        {
            let resource = existing.resource_of(default).cloned();
            placement.groups.push(Group {
                name: default.into(),
                resource,
                class: Class::Others,
            });
        }
        placement.place_profiles(history, survey);
        placement
    }

    /// The position of the first group of this class, which is added if there is none.
    fn group_for(&mut self, class: Class, existing: &Existing) -> usize {
        if let Some(position) = self.groups.iter().position(|group| group.class == class) {
            return position;
        }
        let stem = match class {
            Class::Protected => "protected",
            Class::Interactive => "interactive",
            Class::AdHoc | Class::Others => "adhoc",
            Class::Batch => "batch",
        };
        let mut names = [stem.to_owned()]
            .into_iter()
            .chain((2..).map(|number| format!("{stem}{number}")));
        // A declared group of that name which has no accounts yet is surely meant for them.
        let is_free = |name: &String| {
            let is_in_use = self.groups.iter().any(|group| group.name == *name);
            !is_in_use && (existing.resource_of(name).is_some() || !existing.has(name))
        };
        let name = names.find(is_free).expect("the names do not end");
        let resource = existing.resource_of(&name).cloned();
        self.groups.push(Group {
            name,
            resource,
            class,
        });
        self.groups.len() - 1
    }

    fn place_profiles(&mut self, history: &History, survey: &Survey) {
        for (profile, place) in history.profiles.iter().zip(&survey.places) {
            let moved = self
                .moves
                .get(&*profile.user)
                .copied()
                .filter(|_| place.basis != Basis::Choice);
            let position = moved.or_else(|| {
                self.groups
                    .iter()
                    .position(|group| group.name == place.group)
            });
            self.of_profile.push(position.filter(|_| place.takes_slot));
            if place.basis == Basis::Displaced {
                self.undeclared.insert(profile.group.clone());
            }
        }
    }
}

/// The group of most of each user's queries, among those whose group is settled.
fn homes<'a>(history: &'a History, survey: &'a Survey) -> BTreeMap<&'a str, &'a str> {
    let places = history.counted_profiles().zip(&survey.places);
    let settled =
        places.filter(|(_, place)| matches!(place.basis, Basis::Resources | Basis::History));
    most_common(settled.map(|((profile, count), place)| (&*profile.user, &*place.group, count)))
}

/// A group with a protected member is protected. Any other has the class of most of its queries.
fn class_of(members: &[&Account]) -> Option<Class> {
    let mut counts = BTreeMap::<Class, u64>::new();
    for member in members {
        *counts.entry(member.class).or_default() += member.queries;
    }
    if counts.contains_key(&Class::Protected) {
        return Some(Class::Protected);
    }
    let (class, _) = counts.into_iter().max_by_key(|(_, count)| *count)?;
    // Only the engine's default group is left without a share.
    Some(if class == Class::Others {
        Class::AdHoc
    } else {
        class
    })
}

impl<'a> Existing<'a> {
    fn new(resources: &'a [Resource], baseline: &'a Baseline) -> Self {
        let mut declared = BTreeMap::<_, Vec<_>>::new();
        for resource in resources
            .iter()
            .filter(|resource| !resource.is_terminating())
        {
            if let Ok(Desired::Group(group)) = &resource.desired {
                declared.entry(&*group.name).or_default().push(&resource.id);
            }
        }
        Self {
            resources,
            baseline,
            declared,
        }
    }

    /// `None` also for a group with a resource for each compute group, which is left as it is.
    fn resource_of(&self, name: &str) -> Option<&'a Id> {
        match self.declared.get(name)?[..] {
            [id] => Some(id),
            _ => None,
        }
    }

    /// Whether a group has this name, in Kubernetes or in the engine.
    fn has(&self, name: &str) -> bool {
        let mut in_engine = self
            .baseline
            .engine
            .groups()
            .filter_map(|(item, _)| item.object());
        let mut ids = self.resources.iter().map(|resource| &resource.id);
        self.declared.contains_key(name)
            || in_engine.any(|group| **group == *name)
            || ids.any(|id| id.kind == Kind::WorkloadGroup && *id.name == *name)
    }
}
