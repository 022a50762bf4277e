//! StarRocks as the planner sees it. Each method hands over to the file for the kind in question.

use super::{
    StarRocks, accounts, all_users, cpu, group_properties, groups, policies, refusals, rules,
    settings,
    statement::{Words, blacklist_scope},
};
use crate::{
    engine::{
        java,
        property::{Properties, unless_default},
    },
    model::{
        Analyzer, Change, Charge, Desired, Dialect, Effect, Fields, ManagedItem, NoAnswer, Problem,
        Referents, Routing, Settings, Snapshot, Statement, Value, Want, Wants,
    },
};

impl Dialect for StarRocks {
    fn name(&self) -> &'static str {
        self.release.dialect()
    }

    fn own_user(&self) -> Option<&str> {
        Some(&self.own_user)
    }

    fn analyzer(&self) -> &dyn Analyzer {
        self
    }

    fn wants(
        &self,
        desired: &Desired,
        referents: &Referents,
        snapshot: &Snapshot,
    ) -> Result<Wants, Problem> {
        match desired {
            Desired::Cluster(fields) => self.cluster_wants(fields),
            Desired::Group(group) => self.group_wants(group, snapshot),
            Desired::Rule(rule) => self.rule_wants(rule),
            Desired::Routing(routing) => match &routing.all_users {
                Some(all_users) => self.all_users_wants(routing, all_users, referents, snapshot),
                None => self.routing_wants(routing, referents, snapshot),
            },
            Desired::Tenant(_) | Desired::Schedule(_) => Ok(Wants::default()),
            Desired::Policy(policy) => match &policy.overload {
                Some(overload) => self.gate_wants(policy, overload, referents),
                None => self.policy_wants(policy, referents),
            },
        }
    }

    fn matches_each(&self, rule: &Fields, statements: &[&str]) -> Result<Vec<bool>, NoAnswer> {
        let Some(pattern) = rule.get("sql").and_then(|sql| sql.as_str()) else {
            return Err(NoAnswer::depends_on_scans());
        };
        let statements: Vec<String> = statements
            .iter()
            .map(|text| rules::normalise(text))
            .collect();
        java::finds_in_each(&rules::normalise(pattern), &statements)
    }

    fn exemption(&self, statement: &str) -> Option<&'static str> {
        if Words::of(statement).meets_blacklist(self.release) {
            return None;
        }
        Some(blacklist_scope(self.release))
    }

    fn is_built_in(&self, item: &ManagedItem) -> bool {
        matches!(item, ManagedItem::Group { name, .. } if groups::is_built_in(name))
    }

    /// The default weight follows the nodes, so the share is remembered even if it is the default.
    fn remembered(&self, actual: &Settings, defaults: &Settings) -> Settings {
        let share: Settings = cpu::share_in(actual).into_iter().collect();
        actual.unlike(defaults).overlaid(&share)
    }

    fn remnant(&self, item: &ManagedItem) -> Option<ManagedItem> {
        match item {
            ManagedItem::Classifier { criteria, group } => self.remnant_of(criteria, group),
            _ => None,
        }
    }

    fn restored(
        &self,
        item: &ManagedItem,
        found: Option<&Fields>,
        snapshot: &Snapshot,
    ) -> Option<Settings> {
        let value = |properties: Properties, field: &str| {
            unless_default(&properties, field, &properties.remembered(found?))
        };
        match item {
            ManagedItem::Group { name, .. } if self.is_built_in(item) => {
                self.restored_group(name, found, snapshot)
            }
            ManagedItem::Limit { group, field } if snapshot.copies(group).next().is_some() => {
                value(group_properties::limits(), field)
            }
            ManagedItem::Property { user, field } if accounts::may_exist(user, snapshot) => {
                let mut restored = value(accounts::properties(), field)?;
                // `qe_max_connection` may have been lowered since.
                if let Some(most) = self.config.most_connections
                    && restored.number(accounts::CONNECTIONS) > Some(most)
                {
                    restored = restored.with(accounts::CONNECTIONS, Value::Count(most));
                }
                // A claim can be edited, so it gets no more trust than a spec.
                if **user == *self.own_user && self.check_properties(user, &restored).is_err() {
                    return None;
                }
                Some(restored)
            }
            ManagedItem::Setting(field) => value(settings::properties(), field),
            _ => None,
        }
    }

    /// Exclusive cores are no plain sum, so [`refusals`] adds them up.
    fn charges(&self, _: &ManagedItem, _: &Settings) -> Vec<Charge> {
        Vec::new()
    }

    fn check_change(&self, change: &Change, world: &Snapshot) -> Result<(), Problem> {
        refusals::check(self, change, world)
    }

    fn stand_ins(&self, _: &Change, _: &Snapshot) -> Option<Vec<Want>> {
        None
    }

    fn render(&self, change: &Change, _: &Snapshot) -> Vec<Statement> {
        let of_group = policies::as_group_change(change);
        if let ManagedItem::Group { name, .. } = &of_group.item {
            let texts = self.render_group(name, &of_group);
            return texts.into_iter().map(Statement::from).collect();
        }
        let wanted = change.to.is_some();
        let statement = match &change.item {
            ManagedItem::Classifier { criteria, group } => self
                .render_classifier(group, criteria, wanted)
                .map(|text| Statement::new(text, Effect::ChangeClassifier)),
            ManagedItem::Pattern(pattern) => self
                .render_pattern(pattern, wanted)
                .map(|text| Statement::new(text, Effect::ChangeRule)),
            ManagedItem::Digest(digest) => {
                let text = rules::render_digest(digest, wanted);
                Some(Statement::new(text, Effect::ChangeRule))
            }
            ManagedItem::Property { user, field } => {
                accounts::render(user, field, change.to.as_ref())
            }
            ManagedItem::Setting(field) => settings::render(field, change.to.as_ref())
                .map(|text| Statement::new(text, Effect::ChangeSetting)),
            // A claim that was made on another family is void, so these are never held here.
            _ => None,
        };
        statement.into_iter().collect()
    }

    fn joined(&self, earlier: &Statement, later: &Statement) -> Option<Statement> {
        let (user, values) = earlier.joined_properties(later)?;
        Some(accounts::set_properties(user, values))
    }

    fn disruption(&self, change: &Change) -> Option<&'static str> {
        let alters = matches!(change.item, ManagedItem::Group { .. })
            && change.from.is_some()
            && change.to.is_some();
        (alters || matches!(change.item, ManagedItem::Limit { .. }))
            .then_some("backends count the group's running queries anew from 0")
    }

    fn merged(&self, earlier: &Change, later: &Change) -> Option<Change> {
        let (earlier, later) = (
            policies::as_group_change(earlier),
            policies::as_group_change(later),
        );
        if earlier.item != later.item {
            return None;
        }
        let to = earlier.to.clone()?.overlaid(&later.to?);
        Some(Change {
            to: Some(to),
            ..earlier
        })
    }

    fn may_take_queries(&self, theirs: &Routing, ours: &Routing) -> bool {
        all_users::may_take_queries(theirs, ours)
    }

    fn edits_reach_accounts(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::{
        engine::starrocks::{
            config::Config,
            nodes::{Node, Nodes},
            release::Release,
        },
        model::{Group, Rule},
    };

    /// What 3.2, on so many frontends, is sent for a new resource.
    fn sent_to_an_old_release(desired: Desired, frontends: usize) -> Result<Vec<String>, Problem> {
        let config = Config {
            nodes: Nodes(vec![Node {
                warehouse: "w".into(),
                cores: 8,
            }]),
            frontends,
            ..Config::default()
        };
        let shows = |column: &str| {
            !matches!(column, "cpu_weight" | "exclusive_cpu_cores")
                && !group_properties::SINCE_4_1.contains(&column)
        };
        let engine = Arc::new(StarRocks::new(
            "sluice",
            Release([3, 2, 9]),
            Arc::new(config),
            shows,
        ));
        let snapshot = Snapshot::empty(engine.clone(), "1".into());
        let want = engine
            .wants(&desired, &Referents::default(), &snapshot)?
            .items
            .remove(0);
        let change = Change {
            to: want.target(),
            item: want.item,
            from: None,
            write_only: want.write_only,
            write_only_differs: false,
        };
        Ok(engine
            .render(&change, &snapshot)
            .into_iter()
            .map(|statement| statement.text)
            .collect())
    }

    #[test]
    fn an_old_release_gets_the_weight_by_its_old_name_and_has_no_exclusive_cores() {
        let group = |fields| {
            let fields = serde_json::from_value(fields).unwrap();
            let group = Group {
                name: "g".parse().unwrap(),
                compute_groups: Vec::new(),
                fields,
            };
            sent_to_an_old_release(Desired::Group(group), 1)
        };
        let created =
            group(json!({"cpuWeight": 4, "maxMemoryPercent": 20, "type": "short_query"})).unwrap();
        assert!(
            created[0]
                .ends_with("WITH ('cpu_core_limit'='4', 'mem_limit'='20%', 'type'='short_query')"),
            "{created:?}"
        );
        assert!(
            group(json!({"exclusiveCpuCores": 4}))
                .unwrap_err()
                .message
                .contains("spec.exclusiveCpuCores")
        );
        assert!(
            group(json!({"cpuWeight": 4}))
                .unwrap_err()
                .message
                .contains("spec.maxMemoryPercent")
        );
    }

    #[test]
    fn a_release_whose_frontends_keep_their_own_blacklists_takes_text_rules_on_one_only() {
        let fields = serde_json::from_value(json!({"sql": "join", "global": true})).unwrap();
        let rule = Desired::Rule(Rule::new("r".parse().unwrap(), fields, Default::default()));
        assert_eq!(
            sent_to_an_old_release(rule.clone(), 1).unwrap(),
            ["ADD SQLBLACKLIST 'join'"]
        );
        assert!(
            sent_to_an_old_release(rule, 3)
                .unwrap_err()
                .message
                .contains("upgrade to 3.5")
        );
    }
}
