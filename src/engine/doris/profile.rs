//! What Sluice knows about one Doris cluster, apart from its objects. Other files add the methods
//! for each kind.

use super::{
    NORMAL, account_properties,
    config::Config,
    group_properties,
    release::{Quirk::ComputeGroups, Release},
    rule_properties,
    session_policies::SessionPolicy,
    version::Version,
};
use crate::{
    api::Grants,
    engine::property::{Properties, Property},
    model::{ManagedItem, Name, Snapshot},
};

/// One cluster's version, mode and limits.
#[derive(Clone, Debug)]
pub struct Doris {
    pub release: Release,
    /// `None` if the engine does not tell, or cannot be asked.
    pub version: Option<Version>,
    /// The account that Sluice logs in with.
    pub own_user: String,
    pub grants: Grants,
    /// In cloud mode, the compute groups that exist. Otherwise any name will do.
    pub cloud: Option<Vec<Name>>,
    pub config: Config,
    /// The policies that set variables, for a snapshot that does not list its policies. A verdict
    /// must not depend on how much a pass has read, so these are recalled from an earlier read.
    pub(super) unlisted_policies: Vec<SessionPolicy>,
    pub(super) group_properties: Properties,
    pub(super) rule_properties: Properties,
    pub(super) account_properties: Properties,
}

impl Doris {
    /// The dialect of an engine whose SHOW replies have the columns that `shows` accepts.
    pub fn new(
        release: Release,
        own_user: &str,
        cloud: Option<Vec<Name>>,
        shows: impl Fn(&str) -> bool,
    ) -> Self {
        let shown = |table| {
            Properties::new(
                release
                    .rows::<Property>(table)
                    .filter(|it| shows(it.column))
                    .collect(),
            )
        };
        Self {
            release,
            version: None,
            unlisted_policies: Vec::new(),
            own_user: own_user.into(),
            grants: Grants::Managed,
            config: Config::default(),
            group_properties: shown(group_properties::PROPERTIES),
            rule_properties: shown(rule_properties::PROPERTIES),
            account_properties: account_properties::properties(cloud.is_some()),
            cloud,
        }
    }

    pub(super) fn default_compute_group(&self) -> &'static str {
        if self.cloud.is_some() {
            "default_compute_group"
        } else {
            "default"
        }
    }

    /// `None` is the default compute group.
    pub(super) fn name_of_place<'a>(&self, compute_group: Option<&'a Name>) -> &'a str {
        compute_group.map_or(self.default_compute_group(), |name| name)
    }

    /// A compute group has a copy of `normal` only while it has a backend, alive or not.
    pub(super) fn places_with_backends<'a>(
        &self,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = Option<Name>> + use<'a> {
        snapshot.groups().filter_map(|(item, _)| match item {
            ManagedItem::Group {
                name,
                compute_group,
            } if **name == *NORMAL => Some(compute_group.clone()),
            _ => None,
        })
    }

    pub(super) fn has_backend(&self, compute_group: Option<&Name>, snapshot: &Snapshot) -> bool {
        let wanted = self.name_of_place(compute_group);
        let mut places = self.places_with_backends(snapshot);
        places.any(|place| self.name_of_place(place.as_ref()) == wanted)
    }

    /// The item of a group's copy in a compute group.
    pub(super) fn copy(&self, name: &Name, compute_group: Option<&Name>) -> ManagedItem {
        let is_apart = |place: &&Name| {
            self.release.has(ComputeGroups) && ***place != *self.default_compute_group()
        };
        let compute_group = compute_group.filter(is_apart).cloned();
        ManagedItem::Group {
            name: name.clone(),
            compute_group,
        }
    }

    /// The compute group to name in a statement. Cloud mode has no implied one.
    pub(super) fn explicit<'a>(&self, compute_group: Option<&'a str>) -> Option<&'a str> {
        if compute_group.is_none() && self.cloud.is_some() {
            return Some(self.default_compute_group());
        }
        compute_group
    }
}
