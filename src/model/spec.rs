//! Validates the spec of a resource, and turns it into what the resource desires.

use std::str::FromStr;

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{
    AllUsers, Clause, Criteria, Desired, Fields, Grantee, Group, Id, Login, Name, Overload, Policy,
    Problem, Routing, Rule, Schedule, Tenant, Value,
};
use crate::api::{self, Action, Kind, Reason, Reference, Spec};

impl Desired {
    /// Validates the spec of the resource `id`. An error names the field that is wrong.
    pub fn new(id: &Id, spec: &Spec) -> Result<Self, Problem> {
        Ok(match spec {
            Spec::Cluster(spec) => Self::Cluster(fields(&spec.settings)),
            Spec::Group(spec) => Self::Group(group(id, spec)?),
            Spec::Tenant(spec) => Self::Tenant(Box::new(Tenant::new(id, spec)?)),
            Spec::Rule(spec) => Self::Rule(rule(id, spec)?),
            Spec::Routing(spec) => Self::Routing(routing(id, spec)?),
            Spec::Policy(spec) => Self::Policy(policy(id, spec)?),
            Spec::Schedule(spec) => Self::Schedule(Schedule::new(id, spec)?),
        })
    }
}

fn group(id: &Id, spec: &api::WorkloadGroupSpec) -> Result<Group, Problem> {
    let mut compute_groups = Vec::new();
    for compute_group in spec.compute_groups.iter().flatten() {
        compute_groups.push(parse("computeGroups", &compute_group.0)?);
    }
    Ok(Group {
        name: engine_name(id, spec.name.as_ref())?,
        compute_groups: sorted(compute_groups),
        fields: fields(&spec.properties),
    })
}

fn rule(id: &Id, spec: &api::SqlBlockRuleSpec) -> Result<Rule, Problem> {
    let name = engine_name(id, spec.name.as_ref())?;
    let samples = spec.samples.clone().unwrap_or_default();
    Ok(Rule::new(name, fields(&spec.properties), samples))
}

fn routing(id: &Id, spec: &api::AccountRoutingSpec) -> Result<Routing, Problem> {
    let group_id = |group| id.referred_group(group);
    let rule_id = |rule: &Reference| id.sibling(Kind::SqlBlockRule, &rule.name);
    Ok(Routing {
        account: account(spec)?,
        all_users: all_users(spec)?,
        is_above_all_users: false,
        classifiers: classifiers(spec)?,
        default_group: spec.default_group_ref.as_ref().map(group_id),
        groups: spec.group_refs.iter().map(group_id).collect(),
        rules: spec.block_rule_refs.iter().map(rule_id).collect(),
        fields: fields(&spec.properties),
        adopt: spec.common.adopt == Some(true),
    })
}

fn policy(id: &Id, spec: &api::WorkloadPolicySpec) -> Result<Policy, Problem> {
    let group = match (&spec.group_ref, spec.all_queries.unwrap_or(false)) {
        (Some(group), false) => Some(id.referred_group(group)),
        (None, true) => None,
        _ => {
            let message = "set either spec.groupRef or spec.allQueries: true";
            return Err(Reason::InvalidSpec.because(message).at("groupRef"));
        }
    };
    let name = engine_name(id, spec.name.as_ref())?;
    let clauses = clauses(spec)?.into();
    let overload = match &spec.overload {
        Some(overload) => Some(Box::new(Overload::new(id, overload, group.as_ref())?)),
        None => None,
    };
    let fields = fields(&json!({"priority": spec.priority, "enabled": spec.enabled}));
    Ok(Policy {
        name,
        group,
        clauses,
        overload,
        fields,
    })
}

/// The name in the engine is `spec.name`, or else the name of the resource.
fn engine_name(id: &Id, name: Option<&api::EngineName>) -> Result<Name, Problem> {
    match name {
        Some(name) => parse("name", &name.0),
        None => parse("name", &id.name),
    }
}

fn account(spec: &api::AccountRoutingSpec) -> Result<Option<Grantee>, Problem> {
    match (&spec.user, &spec.role) {
        (Some(user), None) => {
            let host = parse("host", spec.host.as_deref().unwrap_or("%"))?;
            let user = parse("user", &user.0)?;
            Ok(Some(Grantee::Login(Login { user, host })))
        }
        (None, Some(role)) => Ok(Some(Grantee::Role(parse("role", &role.0)?))),
        (None, None) if spec.properties.classifiers.is_some() || spec.all_users == Some(true) => {
            Ok(None)
        }
        _ => Err(Reason::InvalidSpec
            .because("set either spec.user or spec.role")
            .at("user")),
    }
}

fn all_users(spec: &api::AccountRoutingSpec) -> Result<Option<AllUsers>, Problem> {
    if spec.all_users != Some(true) {
        return Ok(None);
    }
    let mut all_users = AllUsers::default();
    for user in &spec.except_users {
        all_users.except.insert(parse("exceptUsers", &user.0)?);
    }
    Ok(Some(all_users))
}

/// Each classifier gets the routing's user or role as a further condition.
fn classifiers(spec: &api::AccountRoutingSpec) -> Result<Vec<Criteria>, Problem> {
    let account = fields(&json!({"user": spec.user, "role": spec.role}));
    let mut classifiers = Vec::new();
    for (index, classifier) in spec.properties.classifiers.iter().flatten().enumerate() {
        let path = format!("classifiers[{index}]");
        if spec.role.is_some() && classifier.role.is_some() {
            return Err(Problem::invalid(
                &format!("{path}.role"),
                "a classifier has one role, and spec.role is set",
            ));
        }
        let mut criteria = Criteria::default();
        for (field, value) in fields(classifier).iter().chain(&account) {
            if let Err(error) = criteria.set(field, &comma_separated(value)) {
                return Err(Problem::invalid(&format!("{path}.{field}"), error));
            }
        }
        if criteria == Criteria::default() {
            let message =
                format!("spec.{path} has no condition; add one, or set spec.user or spec.role");
            return Err(Reason::InvalidSpec.because(message).at(&path));
        }
        classifiers.push(criteria);
    }
    Ok(sorted(classifiers))
}

fn comma_separated(value: &Json) -> String {
    let texts: Vec<&str> = match value {
        Json::Array(items) => items.iter().filter_map(Json::as_str).collect(),
        single => single.as_str().into_iter().collect(),
    };
    texts.join(",")
}

fn clauses(spec: &api::WorkloadPolicySpec) -> Result<Vec<Clause>, Problem> {
    let mut clauses = Vec::new();
    for (index, condition) in spec.conditions.iter().enumerate() {
        let field = format!("conditions[{index}].value");
        let clause = match condition.metric.unit().parse(&condition.value.0) {
            Ok(Value::Text(user)) => Clause::User(parse(&field, &user)?),
            Ok(threshold) => Clause::Threshold(condition.metric, condition.operator, threshold),
            Err(error) => return Err(Problem::invalid(&field, error)),
        };
        clauses.push(clause);
    }
    if spec.action == Action::CancelQuery {
        clauses.push(Clause::Cancel);
    }
    for (name, value) in spec.session_variables.iter().flatten() {
        let name = parse("sessionVariables", name)?;
        let value = parse("sessionVariables", &value.0)?;
        clauses.push(Clause::Set(name, value));
    }
    Ok(sorted(clauses))
}

fn parse<T: FromStr<Err = String>>(field: &str, text: &str) -> Result<T, Problem> {
    text.parse().map_err(|error| Problem::invalid(field, error))
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items.dedup();
    items
}

/// The fields that are set.
pub(super) fn fields(properties: &impl Serialize) -> Fields {
    let Json::Object(mut fields) = json!(properties) else {
        return Fields::new();
    };
    fields.retain(|_, value| !value.is_null());
    fields.into_iter().collect()
}
