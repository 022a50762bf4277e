//! What Sluice knows about one StarRocks cluster, besides the items that it manages there. Other
//! files add the methods for each kind.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{config::Config, group_properties, release::Release};
use crate::{
    api::Reason,
    engine::property::Properties,
    model::{Criteria, Dialect, Problem, Settings},
};

/// One cluster's release, and the part of its state that is not in any managed item.
#[derive(Clone, Debug)]
pub struct StarRocks {
    /// The account that Sluice logs in with.
    pub(super) own_user: String,
    pub(super) release: Release,
    pub(super) config: Arc<Config>,
    pub(super) group_properties: Properties,
    /// The id of every group, by its name.
    pub(super) group_ids: BTreeMap<String, i64>,
    /// The groups whose names no resource can have. They take their share of cores all the same.
    pub(super) unmanaged_groups: BTreeMap<String, Settings>,
    /// Every classifier of every group, ordered by criteria.
    pub(super) classifiers: Vec<Classifier>,
    /// The id of each entry of the blacklist, by its pattern.
    pub(super) blacklist: BTreeMap<Arc<str>, u64>,
    /// What the engine holds that no spec can say, for `import` to mention.
    pub(super) unmanaged: BTreeSet<String>,
}

/// A classifier as the engine lists it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Classifier {
    pub criteria: Arc<Criteria>,
    pub group: String,
    pub id: u64,
    /// The engine tries the classifiers of its short_query group before all others.
    pub first: bool,
}

impl StarRocks {
    /// The dialect of an engine whose list of groups has the columns that `shows` accepts.
    pub(super) fn new(
        own_user: &str,
        release: Release,
        config: Arc<Config>,
        shows: impl Fn(&str) -> bool,
    ) -> Self {
        let group_properties = group_properties::properties(shows);
        Self {
            own_user: own_user.into(),
            release,
            config,
            group_properties,
            group_ids: BTreeMap::new(),
            unmanaged_groups: BTreeMap::new(),
            unmanaged: BTreeSet::new(),
            classifiers: Vec::new(),
            blacklist: BTreeMap::new(),
        }
    }

    pub(super) fn unsupported(&self, what: &str, remedy: &str) -> Problem {
        Reason::Unsupported.because(format!("{} cannot honour {what}; {remedy}", self.name()))
    }
}
