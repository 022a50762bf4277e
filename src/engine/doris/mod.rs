//! Apache Doris. [`Doris`] is the pure dialect, with a module for each kind; [`Frontend`] reads and runs.

mod accounts;
mod frontend;
mod groups;
mod lockout;
mod policies;
mod routing;
mod rules;
mod usage;

pub use self::frontend::Frontend;
use super::property::Properties;
use crate::{
    api::Grants,
    model::{
        Change, Charge, Desired, Dialect, Fields, Name, Problem, Referents, Settings, Slot, Snapshot, Statement, Want,
        Wants,
    },
};

/// Only Doris answers this, and the columns tell its release.
pub(super) const PROBE: &str = groups::SHOW;

/// The group that always exists, and that everyone may use.
const NORMAL: &str = "normal";

/// One cluster's version, mode and limits.
#[derive(Clone, Debug)]
pub struct Doris {
    /// The account that Sluice logs in with.
    pub own_user: String,
    pub grants: Grants,
    /// In cloud mode, the compute groups that exist. Otherwise any name will do.
    pub cloud: Option<Vec<Name>>,
    pub config: Config,
    group_properties: Properties,
    rule_properties: Properties,
    account_properties: Properties,
}

/// The frontend settings that bear on workloads.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub groups_on: bool,
    pub queue_on: bool,
    pub max_groups: i64,
    pub max_policies: i64,
    pub max_conditions: i64,
}

impl Default for Config {
    fn default() -> Self {
        Self { groups_on: true, queue_on: true, max_groups: 15, max_policies: 25, max_conditions: 5 }
    }
}

impl Doris {
    /// The dialect of an engine whose SHOW replies have the columns that `shows` accepts.
    pub fn new(own_user: &str, cloud: Option<Vec<Name>>, shows: impl Fn(&str) -> bool) -> Self {
        let shown = |table: &[super::property::Property]| {
            Properties(table.iter().filter(|it| shows(it.column)).copied().collect())
        };
        Self {
            own_user: own_user.into(),
            grants: Grants::Managed,
            config: Config::default(),
            group_properties: shown(groups::PROPERTIES),
            rule_properties: shown(rules::PROPERTIES),
            account_properties: routing::properties(cloud.is_some()),
            cloud,
        }
    }

    fn default_compute_group(&self) -> &'static str {
        if self.cloud.is_some() { "default_compute_group" } else { "default" }
    }

    /// The slot of a group's copy in a compute group.
    fn copy(&self, name: &Name, compute_group: Option<&Name>) -> Slot {
        let compute_group = compute_group.filter(|it| ***it != *self.default_compute_group()).cloned();
        Slot::Group { name: name.clone(), compute_group }
    }

    /// The compute group to name in a statement. Cloud mode has no implied one.
    fn explicit<'a>(&self, compute_group: Option<&'a str>) -> Option<&'a str> {
        compute_group.or(self.cloud.is_some().then(|| self.default_compute_group()))
    }
}

impl Dialect for Doris {
    fn name(&self) -> &'static str {
        "doris-4"
    }

    fn wants(&self, desired: &Desired, referents: &Referents, snapshot: &Snapshot) -> Result<Wants, Problem> {
        match desired {
            Desired::Cluster(fields) => Properties::default().declared(fields, self.name()).map(|_| Wants::default()),
            Desired::Group(group) => self.group_wants(group, snapshot),
            Desired::Rule(rule) => self.rule_wants(rule, snapshot),
            Desired::Routing(routing) => self.routing_wants(routing, referents, snapshot),
            Desired::Policy(policy) => self.policy_wants(policy, referents),
        }
    }

    fn is_built_in(&self, slot: &Slot) -> bool {
        matches!(slot, Slot::Group { name, .. } if **name == *NORMAL)
    }

    fn restored(&self, slot: &Slot, found: Option<&Fields>, snapshot: &Snapshot) -> Option<Settings> {
        match slot {
            Slot::Group { .. } if self.is_built_in(slot) => {
                let found = found.map(|found| self.group_properties.remembered(found)).unwrap_or_default();
                snapshot.slots.get(slot).map(|_| self.group_properties.defaults().overlaid(&found))
            }
            Slot::Grant { .. } if self.grants == Grants::External => snapshot.slots.get(slot).cloned(),
            Slot::Property { user, field } => self.restored_property(user, field, found?, snapshot),
            _ => None,
        }
    }

    fn charges(&self, slot: &Slot, _: &Settings) -> Vec<Charge> {
        match slot {
            Slot::Group { compute_group, .. } => self.group_charges(compute_group.as_deref()),
            Slot::Policy(_) => {
                vec![Charge { pool: "the number of policies".into(), field: None, limit: self.config.max_policies }]
            }
            _ => Vec::new(),
        }
    }

    fn stand_ins(&self, change: &Change, snapshot: &Snapshot) -> Option<Vec<Want>> {
        let (from, to) = (change.from.as_ref()?, change.to.as_ref()?);
        match &change.slot {
            Slot::Rule(name) => rules::stand_ins(name, from, to, snapshot),
            Slot::Policy(name) => policies::stand_ins(name, change, to),
            _ => None,
        }
    }

    fn render(&self, change: &Change, snapshot: &Snapshot) -> Vec<Statement> {
        let statement = match &change.slot {
            Slot::Group { name, compute_group } => self.render_group(name, compute_group.as_deref(), change).into(),
            Slot::Rule(name) => self.render_rule(name, change).into(),
            Slot::Policy(name) => self.render_policy(name, change).into(),
            Slot::Grant { grantee, group } => routing::render_grant(grantee, group, change.to.is_some()).into(),
            Slot::Property { user, field } => self.render_property(user, field, change.to.as_ref()).into(),
            Slot::Binding { user, rule } => routing::render_binding(user, rule, change.to.is_some(), snapshot),
            _ => return Vec::new(),
        };
        vec![statement]
    }

    fn disruption(&self, change: &Change) -> Option<&'static str> {
        let timeout = |settings: &Option<Settings>| settings.as_ref()?.number("queryTimeout").filter(|it| *it > 0);
        match (&change.slot, timeout(&change.to)) {
            (Slot::Group { .. }, _) if change.from.is_some() && change.to.is_some() => {
                Some("resets the group's queue: running and waiting queries are no longer counted")
            }
            (_, Some(new)) if timeout(&change.from).is_none_or(|old| new < old) => {
                Some("ends queries that have already run for longer")
            }
            _ => None,
        }
    }
}
