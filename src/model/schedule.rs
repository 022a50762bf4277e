//! What a schedule asks for: some times, and the fields of other resources that differ then.

use serde_json::json;

use super::{Calendar, Fields, Id, Problem, Unit, spec::fields};
use crate::api::{self, BYTE_LIMITS, Kind, OPTIONAL_PERCENT_LIMIT, Reason};

/// The field by which a policy or a rule is switched on and off.
pub const ENABLED: &str = "enabled";

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub calendar: Calendar,
    pub targets: Vec<ScheduleTarget>,
}

/// A group, policy or rule, with the fields that a schedule gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct ScheduleTarget {
    pub id: Id,
    pub fields: Fields,
    /// Where it is in the schedule's spec, such as `groups[1]`.
    pub path: String,
}

impl Schedule {
    pub(super) fn new(id: &Id, spec: &api::WorkloadScheduleSpec) -> Result<Self, Problem> {
        let mut targets = Vec::new();
        for (index, group) in spec.groups.iter().enumerate() {
            targets.push(ScheduleTarget {
                id: id.referred_group(&group.group_ref),
                fields: fields(&group.set),
                path: format!("groups[{index}]"),
            });
        }
        let switch = |enabled: bool| Fields::from([(ENABLED.into(), json!(enabled))]);
        for (index, policy) in spec.policies.iter().enumerate() {
            targets.push(ScheduleTarget {
                id: id.sibling(Kind::WorkloadPolicy, &policy.policy_ref.name),
                fields: switch(policy.enabled),
                path: format!("policies[{index}]"),
            });
        }
        for (index, rule) in spec.rules.iter().enumerate() {
            targets.push(ScheduleTarget {
                id: id.sibling(Kind::SqlBlockRule, &rule.rule_ref.name),
                fields: switch(rule.enabled),
                path: format!("rules[{index}]"),
            });
        }

        for (index, target) in targets.iter().enumerate() {
            if targets[..index].iter().any(|other| other.id == target.id) {
                let error = format!("{} is listed twice; remove one", target.id);
                return Err(Problem::invalid(&target.path, error));
            }
            target.check_limits()?;
        }
        Ok(Self {
            calendar: Calendar::new(spec.time_zone.as_deref(), &spec.windows)?,
            targets,
        })
    }
}

impl ScheduleTarget {
    /// Checks what the schema cannot, because Kubernetes limits the cost of rules inside a list.
    fn check_limits(&self) -> Result<(), Problem> {
        let path = format!("{}.set", self.path);
        let bytes = BYTE_LIMITS.map(|field| (field, Unit::Bytes));
        for (field, unit) in bytes
            .into_iter()
            .chain([(OPTIONAL_PERCENT_LIMIT, Unit::Percent)])
        {
            let Some(limit) = self.fields.get(field) else {
                continue;
            };
            let error = match unit.parse(limit) {
                Ok(value) if value.number() == Some(0) => {
                    "must be above 0, or -1 for no limit".to_owned()
                }
                Ok(_) => continue,
                Err(error) => error,
            };
            return Err(Problem::invalid(&format!("{path}.{field}"), error));
        }
        let mut cpu_fields = api::CPU_ALTERNATIVES.to_vec();
        cpu_fields.retain(|field| self.fields.contains_key(*field));
        if let [first, second, ..] = cpu_fields[..] {
            let message = format!("spec.{path} has both {first} and {second}; set only one");
            return Err(Reason::InvalidSpec.because(message).at(&path));
        }
        Ok(())
    }
}
