//! Doris as the planner sees it. Each method hands over to the file for the kind in question.

use std::time::Duration;

use super::{
    Doris, NORMAL, account_properties::TAGS, lockout, policies, release::Quirk::*, routing, rules,
    switches, variables,
};
use crate::{
    api::Grants,
    engine::java,
    model::{
        Analyzer, BudgetId, Change, Charge, Desired, Dialect, Effect, Fields, ManagedItem, Name,
        NoAnswer, OwnMatches, Problem, Referents, Rule, Settings, Snapshot, Statement, Value, Want,
        Wants,
    },
};

impl Dialect for Doris {
    fn name(&self) -> &'static str {
        self.release.name()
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
        let mut wants = match desired {
            Desired::Cluster(fields) => self.cluster_wants(fields, snapshot),
            Desired::Group(group) => self.group_wants(group, snapshot),
            Desired::Rule(rule) => self.rule_wants(rule, snapshot),
            Desired::Routing(routing) => match &routing.all_users {
                Some(all_users) => self.all_users_wants(routing, all_users, referents, snapshot),
                None => self.routing_wants(routing, referents, snapshot),
            },
            Desired::Tenant(_) | Desired::Schedule(_) => Ok(Wants::default()),
            Desired::Policy(policy) => match &policy.overload {
                Some(overload) => self.gate_wants(policy, overload, referents, snapshot),
                None => self.policy_wants(policy, referents),
            },
        }?;
        self.add_defeats(&mut wants, desired, referents, snapshot);
        Ok(wants)
    }

    fn try_on_own_statements(&self, rule: &Rule, snapshot: &Snapshot) -> OwnMatches {
        self.test_rule(rule, snapshot)
    }

    fn matches_each(&self, rule: &Fields, statements: &[&str]) -> Result<Vec<bool>, NoAnswer> {
        let text_of = |field| rule.get(field)?.as_str().filter(|text| !text.is_empty());
        if let Some(pattern) = text_of("sql") {
            return java::finds_in_each(pattern, statements);
        }
        let Some(hash) = text_of("sqlHash") else {
            return Err(NoAnswer::depends_on_scans());
        };
        Ok(statements
            .iter()
            .map(|statement| lockout::has_hash(statement, hash))
            .collect())
    }

    fn exemption(&self, statement: &str) -> Option<&'static str> {
        if !self.exempt(statement)?.is_certain {
            return None;
        }
        Some(
            "this release of Doris tries no rule on that kind of statement; revoke the privilege for it instead",
        )
    }

    fn grant_covers(&self, granted: &str, group: &str) -> bool {
        routing::is_like(granted, group)
    }

    /// Doris would drop the group, and the queries that a variable sends to it would then fail.
    fn other_dependents(&self, group: &Name, snapshot: &Snapshot) -> Vec<String> {
        let mut dependents = Vec::new();
        if self.config.variables.forced_group() == Some(group) {
            dependents.push(format!("the global variable {}", variables::GROUP));
        }
        for policy in self.session_policies(snapshot) {
            let named = policy.value_of(variables::GROUP);
            if named.is_some_and(|named| policies::is_shown_as(group, named)) {
                dependents.push(format!("policy {}", policy.name));
            }
        }
        dependents
    }

    fn check_change(&self, change: &Change, _: &Snapshot) -> Result<(), Problem> {
        self.refusal(change)
    }

    fn is_built_in(&self, item: &ManagedItem) -> bool {
        matches!(item, ManagedItem::Group { name, .. } if **name == *NORMAL)
    }

    fn restored(
        &self,
        item: &ManagedItem,
        found: Option<&Fields>,
        snapshot: &Snapshot,
    ) -> Option<Settings> {
        match item {
            ManagedItem::Group { name, .. } if self.is_built_in(item) => {
                let found = found
                    .map(|found| self.group_properties.remembered(found))
                    .unwrap_or_default();
                let kept = self.irreversible(name, snapshot.items.get(item)?);
                Some(self.group_defaults(name).overlaid(&kept).overlaid(&found))
            }
            ManagedItem::Grant { .. } if self.grants == Grants::External => {
                snapshot.items.get(item).cloned()
            }
            ManagedItem::Property { user, field } => {
                self.restored_property(user, field, found?, snapshot)
            }
            ManagedItem::Setting(_) => self.restored_cpu_mode(found),
            _ => None,
        }
    }

    fn needs_to_restore(&self, change: &Change, snapshot: &Snapshot) -> Vec<ManagedItem> {
        match &change.item {
            ManagedItem::Property { user, field } if field == TAGS => {
                // With no tags a user reaches the default compute group.
                let tags = change
                    .to
                    .clone()
                    .unwrap_or_else(|| Settings::default().with(TAGS, Value::text("")));
                self.needed_copies(user, &tags, snapshot)
            }
            _ => Vec::new(),
        }
    }

    fn implied(&self, item: &ManagedItem) -> Option<Settings> {
        let ManagedItem::Property { field, .. } = item else {
            return None;
        };
        // A negative number means that there is no limit.
        let named =
            |known: &str, value: &Value| known == field && value.number().is_none_or(|it| it >= 0);
        Some(self.account_properties.defaults().filter(named))
    }

    fn charges(&self, item: &ManagedItem, settings: &Settings) -> Vec<Charge> {
        match item {
            ManagedItem::Group { compute_group, .. } => {
                self.group_charges(compute_group.as_deref(), settings)
            }
            ManagedItem::Policy(_) => {
                vec![Charge {
                    budget: BudgetId::Policies,
                    field: None,
                    limit: self.config.max_policies,
                }]
            }
            _ => Vec::new(),
        }
    }

    fn stand_ins(&self, change: &Change, snapshot: &Snapshot) -> Option<Vec<Want>> {
        let (from, to) = (change.from.as_ref()?, change.to.as_ref()?);
        match &change.item {
            ManagedItem::Rule(name) => rules::stand_ins(name, from, to, snapshot),
            ManagedItem::Policy(name) => policies::stand_ins(name, change, to),
            _ => None,
        }
    }

    fn render(&self, change: &Change, snapshot: &Snapshot) -> Vec<Statement> {
        let statements = |texts: Vec<String>, action: Effect| {
            let statement = |text| Statement::new(text, action.clone());
            texts.into_iter().map(statement).collect()
        };
        let to = change.to.as_ref();
        match &change.item {
            ManagedItem::Group {
                name,
                compute_group,
            } => statements(
                self.render_group(name, compute_group.as_deref(), change),
                Effect::Other,
            ),
            ManagedItem::Rule(name) => {
                statements(self.render_rule(name, change), Effect::ChangeRule)
            }
            ManagedItem::Policy(name) => vec![self.render_policy(name, change).into()],
            ManagedItem::Grant { grantee, group } => {
                vec![routing::render_grant(
                    self.release,
                    grantee,
                    group,
                    to.is_some(),
                )]
            }
            ManagedItem::Property { user, field } => vec![self.render_property(user, field, to)],
            ManagedItem::Binding { user, rule } => {
                vec![self.render_binding(user, rule, to.is_some(), snapshot)]
            }
            ManagedItem::Setting(_) => vec![Statement::new(
                switches::render_cpu_mode(to),
                Effect::ChangeSetting,
            )],
            _ => Vec::new(),
        }
    }

    fn joined(&self, earlier: &Statement, later: &Statement) -> Option<Statement> {
        let (user, values) = earlier.joined_properties(later)?;
        Some(Statement {
            // If both write the list of rules, the later one expects what the earlier one would
            // have written.
            only_if: earlier.only_if.as_ref().or(later.only_if.as_ref()).cloned(),
            ..routing::set_properties(user, values)
        })
    }

    fn disruption(&self, change: &Change) -> Option<&'static str> {
        let timeout = |settings: &Option<Settings>| {
            settings
                .as_ref()?
                .number("queryTimeout")
                .filter(|it| *it > 0)
        };
        let alters_group = matches!(change.item, ManagedItem::Group { .. })
            && change.from.is_some()
            && change.to.is_some();
        let shortens = timeout(&change.to)
            .is_some_and(|new| timeout(&change.from).is_none_or(|old| new < old));
        if alters_group && self.release.has(AlterResetsQueue) {
            Some("resets the group's queue: running and waiting queries are no longer counted")
        } else if alters_group && self.release.has(FirstGroups) {
            Some("resets the group's queue on every frontend but the master")
        } else {
            (shortens && self.release.has(LiveTimeouts))
                .then_some("ends queries that have already run for longer")
        }
    }

    fn may_linger(&self, item: &ManagedItem) -> bool {
        matches!(item, ManagedItem::Grant { .. }) && self.release.has(HidesRoleGrants)
    }

    fn longest_drain(&self, group: &Settings) -> Option<Duration> {
        self.longest_wait(group)
    }
}
