//! An overload gate is a scan rule, bound to the users whose default is the group. Engaging it
//! flips `enable` and nothing else, since an ALTER of the group would reset its queue.

use std::collections::BTreeSet;

use super::{Doris, NORMAL, release::Quirk::FirstGroups};
use crate::{
    api::Reason,
    model::{
        Dialect, Group, ManagedItem, Overload, Policy, Problem, Referents, Settings, Snapshot,
        Value, Want, Wants, list,
    },
};

impl Doris {
    pub(super) fn gate_wants(
        &self,
        policy: &Policy,
        overload: &Overload,
        referents: &Referents,
        snapshot: &Snapshot,
    ) -> Result<Wants, Problem> {
        let unsupported = |what: &str| {
            Reason::Unsupported.because(format!("{} cannot honour {what}", self.name()))
        };
        if self.release.has(FirstGroups) {
            return Err(unsupported(
                "spec.overload, since it shows no counts of queries; use a SqlBlockRule",
            )
            .at("overload"));
        }
        let (Some(group), Some(watched)) = (&policy.group, &overload.watch) else {
            return Err(
                unsupported("spec.overload with allQueries; set spec.groupRef").at("overload"),
            );
        };
        let (group, watched) = (&referents.group(group).name, referents.group(watched));
        let (slots, places) = self.queue(watched, snapshot);
        overload.check_reachable(
            &watched.name,
            slots,
            places,
            "set that group's maxConcurrency and raise its maxQueueSize",
        )?;

        let limits = [
            ("cardinality", overload.rows),
            ("partitionNum", overload.partitions),
        ];
        let limits: Settings = limits
            .into_iter()
            .filter_map(|(field, limit)| Some((field, Value::Count(limit?))))
            .collect();
        let rule = ManagedItem::Rule(policy.name.clone());
        let declared = limits.with("enabled", Value::Flag(!overload.engaged.is_empty()));
        let mut items = vec![Want {
            defaults: self.rule_properties.defaults(),
            ..Want::new(rule.clone(), Some(declared))
        }];

        let mut members = BTreeSet::new();
        for (user, default_group) in snapshot.default_groups() {
            if default_group.unwrap_or(NORMAL) == &**group {
                members.insert(user);
            }
        }
        for user in snapshot.accounts.users.keys() {
            if members.contains(user) {
                let binding = ManagedItem::Binding {
                    user: user.clone(),
                    rule: policy.name.clone(),
                };
                items.push(Want::present(binding, vec![rule.clone()]));
            }
        }

        let mut notes = Vec::new();
        let bound = snapshot.all_bound_to(&policy.name);
        let outsiders = list(bound.difference(&members));
        if !outsiders.is_empty() {
            notes.push(format!("someone else has bound {rule} to: {outsiders}"));
        }
        if members.is_empty() {
            notes.push(format!(
                "no user's default is group {group}, so nobody is held back"
            ));
        }
        Ok(Wants {
            items,
            notes,
            users: members.into_iter().cloned().collect(),
            caveat: None,
        })
    }

    /// A group's slots, if they are limited, and the places in its queue.
    fn queue(&self, group: &Group, snapshot: &Snapshot) -> (Option<i64>, Option<i64>) {
        // A built-in group keeps what its spec leaves out.
        let found = self
            .copies(group)
            .first()
            .filter(|item| self.is_built_in(item))
            .and_then(|item| snapshot.items.get(item));
        let settings = found
            .cloned()
            .unwrap_or_default()
            .overlaid(&self.group_properties.remembered(&group.fields));
        let slots = settings
            .number("maxConcurrency")
            .filter(|slots| *slots < i32::MAX.into());
        (slots, settings.number("maxQueueSize").or(Some(0)))
    }
}
