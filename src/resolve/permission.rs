//! What a tenant's spec may ask for, as far as that can be told without the engine.

use super::Tenancy;
use crate::{
    api::{DeletionPolicy, Reason},
    model::{Clause, Desired, Grantee, Group, Id, Policy, Problem, Resource, Routing},
};

pub(super) fn check(resource: &Resource, tenancy: &Tenancy) -> Result<(), Problem> {
    if resource.adopt {
        return Err(never("adopt", "take over what exists in the engine"));
    }
    if resource.deletion_policy == Some(DeletionPolicy::Retain) {
        return Err(never(
            "deletionPolicy",
            "leave anything behind in the engine",
        ));
    }
    match &resource.desired {
        Ok(Desired::Group(group)) => check_pool(group, tenancy),
        Ok(Desired::Routing(routing)) => check_routing(routing, tenancy),
        Ok(Desired::Policy(policy)) => check_policy(policy, tenancy),
        Ok(Desired::Rule(rule)) if rule.fields.get("global").is_some_and(|it| it == true) => {
            Err(never("global", "block other people's queries"))
        }
        Ok(Desired::Schedule(schedule)) => {
            let mut targets = schedule.targets.iter();
            targets.try_for_each(|target| check_own(&target.id, &target.path, tenancy))
        }
        _ => Ok(()),
    }
}

/// Refuses a field that no EngineTenant can allow.
fn never(field: &str, deed: &str) -> Problem {
    let message = format!("a tenant may not {deed}; remove spec.{field}");
    Reason::NotPermitted.because(message).at(field)
}

fn check_pool(group: &Group, tenancy: &Tenancy) -> Result<(), Problem> {
    let prefix = &tenancy.tenant.prefix;
    let pool = group.fields.get("memPool").and_then(|it| it.as_str());
    if pool.is_none_or(|pool| pool.starts_with(&**prefix)) {
        return Ok(());
    }
    let message = format!(
        "the groups of a pool share their memory, so a tenant's pool must be its own; begin \
         spec.memPool with {prefix}"
    );
    Err(Reason::NotPermitted.because(message).at("memPool"))
}

fn check_routing(routing: &Routing, tenancy: &Tenancy) -> Result<(), Problem> {
    match &routing.account {
        Some(Grantee::Login(login)) => tenancy
            .check_user(&login.user)
            .map_err(|it| it.at("user"))?,
        Some(Grantee::Role(role)) => tenancy.check_role(role).map_err(|it| it.at("role"))?,
        None if routing.all_users.is_some() => return Err(never("allUsers", "route all users")),
        None => {
            let message = "a tenant may not route everyone's queries; set spec.user or spec.role";
            return Err(Reason::NotPermitted.because(message).at("classifiers"));
        }
    }
    if let Some(group) = &routing.default_group {
        check_usable(group, "defaultGroupRef", tenancy)?;
    }
    let mut groups = routing.groups.iter();
    groups.try_for_each(|group| check_usable(group, "groupRefs", tenancy))
}

fn check_policy(policy: &Policy, tenancy: &Tenancy) -> Result<(), Problem> {
    let Some(group) = &policy.group else {
        return Err(never(
            "allQueries",
            "have a policy on other people's queries",
        ));
    };
    check_own(group, "groupRef", tenancy)?;
    if let Some(watched) = policy.overload.as_ref().and_then(|it| it.watch.as_ref()) {
        check_usable(watched, "overload.watchGroupRef", tenancy)?;
    }
    let mut names_a_user = false;
    for clause in policy.clauses.iter() {
        if let Clause::User(user) = clause {
            tenancy.check_user(user).map_err(|it| it.at("conditions"))?;
            names_a_user = true;
        }
    }
    // The engine sets session variables whatever the policy's group is.
    let sets_variables = policy
        .clauses
        .iter()
        .any(|it| matches!(it, Clause::Set(..)));
    if sets_variables && !names_a_user {
        let message = "a tenant may not set other people's session variables; add a condition \
                       on Username";
        return Err(Reason::NotPermitted.because(message).at("conditions"));
    }
    Ok(())
}

/// Allows only a reference to one of the tenant's own resources.
fn check_own(id: &Id, field: &str, tenancy: &Tenancy) -> Result<(), Problem> {
    if tenancy.tenant.namespaces.contains(&id.namespace) {
        return Ok(());
    }
    let message = format!(
        "{id} in namespace {} is not the tenant's own, so the tenant may not change how it works; \
         refer to a group of the tenant's namespaces",
        id.namespace
    );
    Err(Reason::NotPermitted.because(message).at(field))
}

/// Also allows a reference to a shared group. The message is the same whether or not the group
/// exists.
fn check_usable(group: &Id, field: &str, tenancy: &Tenancy) -> Result<(), Problem> {
    let tenant = tenancy.tenant;
    if tenant.namespaces.contains(&group.namespace) || tenant.shared_groups.contains(group) {
        return Ok(());
    }
    let message = format!(
        "{group} in namespace {} is not shared with this tenant; refer to another group, or {}",
        group.namespace,
        tenancy.ask_to("list one in spec.sharedGroupRefs")
    );
    Err(Reason::NotPermitted.because(message).at(field))
}

impl Tenancy<'_> {
    pub fn check_user(&self, user: &str) -> Result<(), Problem> {
        if self.tenant.has_user(user) {
            return Ok(());
        }
        Err(self.not_lent(&format!("user {user}"), "users"))
    }

    pub fn check_role(&self, role: &str) -> Result<(), Problem> {
        if self.tenant.has_role(role) {
            return Ok(());
        }
        Err(self.not_lent(&format!("role {role}"), "roles"))
    }

    fn not_lent(&self, account: &str, list: &str) -> Problem {
        Reason::NotPermitted.because(format!(
            "{account} is not one of this tenant's accounts; name another, or {} (the engine's \
             built-in accounts cannot be added)",
            self.ask_to(&format!("add it to spec.{list}"))
        ))
    }
}
