//! Kylin as the planner sees it. Each method hands over to the file for the kind in question.

use super::{Kylin, NAME, blacklist, projects, unsupported};
use crate::{
    engine::java,
    model::{
        Analyzer, Change, Charge, Desired, Dialect, Fields, ManagedItem, NoAnswer, Problem,
        Referents, Settings, Snapshot, Statement, Want, Wants,
    },
};

impl Dialect for Kylin {
    fn name(&self) -> &'static str {
        NAME
    }

    fn analyzer(&self) -> &dyn Analyzer {
        self
    }

    fn wants(
        &self,
        desired: &Desired,
        _: &Referents,
        snapshot: &Snapshot,
    ) -> Result<Wants, Problem> {
        match desired {
            Desired::Cluster(fields) => self.cluster_wants(fields),
            Desired::Group(group) => self.group_wants(group),
            Desired::Rule(rule) => self.rule_wants(rule),
            Desired::Policy(policy) => self.gate_wants(policy, snapshot),
            Desired::Tenant(_) | Desired::Schedule(_) => Ok(Wants::default()),
            Desired::Routing(_) => Err(unsupported(
                "an AccountRouting",
                "each client chooses its project, so delete this resource",
            )),
        }
    }

    fn matches_each(&self, rule: &Fields, statements: &[&str]) -> Result<Vec<bool>, NoAnswer> {
        match rule.get("sql").and_then(|sql| sql.as_str()) {
            Some(pattern) => java::finds_in_each(pattern, statements),
            None => Err(NoAnswer::Unsupported("it has no sql".into())),
        }
    }

    fn is_built_in(&self, item: &ManagedItem) -> bool {
        matches!(item, ManagedItem::Group { .. })
    }

    fn restored(
        &self,
        item: &ManagedItem,
        found: Option<&Fields>,
        snapshot: &Snapshot,
    ) -> Option<Settings> {
        // What has been deleted in Kylin is not brought back.
        snapshot.items.get(item)?;
        match item {
            ManagedItem::Group { .. } => Some(projects::restored(found)),
            ManagedItem::GroupPattern { .. } => blacklist::restored(found?),
            _ => None,
        }
    }

    fn charges(&self, _: &ManagedItem, _: &Settings) -> Vec<Charge> {
        Vec::new()
    }

    fn stand_ins(&self, _: &Change, _: &Snapshot) -> Option<Vec<Want>> {
        None
    }

    fn render(&self, change: &Change, _: &Snapshot) -> Vec<Statement> {
        let statement = match &change.item {
            ManagedItem::Group { name, .. } => change
                .to
                .as_ref()
                .map(|to| projects::render(name, to).into()),
            ManagedItem::GroupPattern { group, pattern } => self
                .render_entry(group, pattern, change)
                .map(Statement::from),
            ManagedItem::Switch => self.render_switch(change),
            _ => None,
        };
        statement.into_iter().collect()
    }

    fn disruption(&self, _: &Change) -> Option<&'static str> {
        None
    }
}
