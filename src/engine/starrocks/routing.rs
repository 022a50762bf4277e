//! Account routing: classifiers for the group, and user properties for the rest. Everyone may use
//! every group.

use std::sync::Arc;

use super::{
    StarRocks, accounts,
    classifiers::looks_dead,
    effect,
    group_properties::{MV, SHORT_QUERY, TYPE},
    groups, rivals,
    rules::Ban,
    variables::{GROUP_NAME, TIMEOUT},
};
use crate::{
    api::{QueryType, Reason},
    engine::{FEWEST_CONNECTIONS, property::unless_default},
    model::{
        CostRange, Criteria, Dialect, Grantee, Group, ManagedItem, PARTITION_LIMIT, Problem,
        Referents, Routing, Settings, Snapshot, User, Value, Want, Wants, list,
    },
};

/// The engine leaves these out of a session's roles when it tries the classifiers.
pub(super) const BUILT_IN_ROLES: [&str; 6] = [
    "root",
    "db_admin",
    "cluster_admin",
    "user_admin",
    "security_admin",
    "public",
];
/// SET refuses a longer time-out, but the engine does not check a user property.
const LONGEST_TIMEOUT: Value = Value::Millis(259_200_000);

const REMEDIES: &[(&str, &str)] = &[("execMemLimit", "use a WorkloadPolicy on QueryBeMemoryBytes")];

/// A user's classifier names both query types. It matches all the same queries, and so outweighs a
/// role's.
pub(super) fn default_criteria(account: &Grantee) -> Criteria {
    match account {
        Grantee::Login(login) => {
            let query_types = [QueryType::Select, QueryType::Insert].into();
            Criteria {
                user: login.user.parse().ok(),
                query_types,
                ..Criteria::default()
            }
        }
        Grantee::Role(role) => Criteria {
            role: role.parse().ok(),
            ..Criteria::default()
        },
    }
}

/// The classifiers of a routing that is not for all users.
pub(super) fn criteria_of(routing: &Routing) -> Vec<Criteria> {
    let (Some(account), []) = (&routing.account, &routing.classifiers[..]) else {
        return routing.classifiers.clone();
    };
    let mut criteria = default_criteria(account);
    if routing.is_above_all_users {
        // A role alone would tie with the classifiers of all users. This condition matches every
        // query, and still leaves the score below that of a user's own routing. A subnet would do
        // the same, but would fail the queries of IPv6 clients.
        criteria.cpu_cost = Some(CostRange::ANY);
    }
    vec![criteria]
}

fn is_word(text: &[u8]) -> bool {
    text.iter()
        .all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}

/// Whether a classifier can name this user on every release. Users such as `40417` and `_svc` can
/// be created, but not named.
pub(super) fn is_classifiable(user: &str) -> bool {
    user.is_ascii()
        && user.len() < 128
        && user.starts_with(char::is_alphabetic)
        && user.as_bytes().get(..2).is_some_and(is_word)
}

fn type_of(group: &Group) -> Option<&str> {
    group.fields.get(TYPE)?.as_str()
}

pub(super) fn is_short_query(group: &Group) -> bool {
    type_of(group) == Some(SHORT_QUERY)
}

impl StarRocks {
    pub(super) fn routing_wants(
        &self,
        routing: &Routing,
        referents: &Referents,
        snapshot: &Snapshot,
    ) -> Result<Wants, Problem> {
        let declared = self.declared_account(routing, referents)?;
        let mut wants = Wants::default();
        let user = match &routing.account {
            Some(Grantee::Login(login)) if *login.host != *"%" => {
                return Err(self
                    .unsupported(
                        "spec.host",
                        "remove it, and match addresses by spec.classifiers[].sourceIp",
                    )
                    .at("host"));
            }
            Some(Grantee::Login(login)) => Some(&login.user),
            _ => None,
        };
        if user.is_none()
            && let Some((field, _)) = declared.iter().next()
        {
            let field = if field == PARTITION_LIMIT {
                "blockRuleRefs"
            } else {
                field
            };
            let what = format!("spec.{field} without spec.user");
            return Err(self.unsupported(
                &what,
                "only users have properties, so make an AccountRouting for each",
            ));
        }
        let mut session = self.session();
        if let Some(user) = user {
            session = session.of(user, snapshot);
            self.set_properties(user, &declared, &mut wants)?;
            effect::judge_properties(self, &declared, &mut wants);
        }
        if let Some(group) = routing.default_group.as_ref().map(|id| referents.group(id)) {
            self.check_takes_classifiers(group)?;
            match user {
                Some(user) if routing.classifiers.is_empty() && !is_classifiable(user) => {
                    self.pin(user, group, &mut wants)?;
                }
                _ => {
                    self.classify(routing, group, &mut wants)?;
                    effect::judge_classified(session, group, &mut wants);
                }
            }
            effect::judge_queued(self, session, &mut wants);
        }
        if let Some(account) = &routing.account {
            accounts::check_exists(account, snapshot)?;
            wants.notes.extend(
                snapshot
                    .accounts_unknown
                    .as_ref()
                    .map(|why| format!("the account is not checked: {why}")),
            );
        }
        Ok(wants)
    }

    /// The routing's own fields, and the lowest partition limit of its rules.
    pub(super) fn declared_account(
        &self,
        routing: &Routing,
        referents: &Referents,
    ) -> Result<Settings, Problem> {
        let mut fields = routing.fields.clone();
        fields.remove("classifiers");
        let declared = accounts::properties().declared_or(&fields, self.name(), REMEDIES)?;
        let mut limits = Vec::new();
        for id in &routing.rules {
            let waiting = |_| {
                Reason::DependencyNotReady.because(format!("{id} is not ready; see its status"))
            };
            if let Some(Ban::Partitions(most)) = self.ban(referents.rule(id)).map_err(waiting)? {
                limits.push((PARTITION_LIMIT, Value::Count(most)));
            }
        }
        Ok(declared.overlaid(&limits.into_iter().min().into_iter().collect()))
    }

    pub(super) fn check_properties(&self, user: &User, declared: &Settings) -> Result<(), Problem> {
        if !self.release.has_user_properties()
            && let Some((field, _)) = declared.iter().next()
        {
            return Err(self.unsupported(&format!("a user's {field}"), "upgrade to 3.3.3 or later"));
        }
        if declared
            .get(TIMEOUT.field)
            .is_some_and(|timeout| *timeout > LONGEST_TIMEOUT)
        {
            return Err(self
                .unsupported(
                    "so long a spec.queryTimeout",
                    &format!("use up to {LONGEST_TIMEOUT}"),
                )
                .at("queryTimeout"));
        }
        if **user == *self.own_user
            && declared
                .number(accounts::CONNECTIONS)
                .is_some_and(|n| n < FEWEST_CONNECTIONS)
        {
            return Err(Reason::SelfLockout
                .because(format!(
                    "spec.maxUserConnections is too low for user {user}, which Sluice logs in as; \
                 raise it to {FEWEST_CONNECTIONS}, or give Sluice an account of its own"
                ))
                .at("maxUserConnections"));
        }
        Ok(())
    }

    pub(super) fn set_properties(
        &self,
        user: &User,
        declared: &Settings,
        wants: &mut Wants,
    ) -> Result<(), Problem> {
        self.check_properties(user, declared)?;
        for (field, _) in declared.split() {
            let content = unless_default(&accounts::properties(), &field, declared);
            wants.items.push(Want::new(
                ManagedItem::Property {
                    user: user.clone(),
                    field,
                },
                content,
            ));
        }
        Ok(())
    }

    pub(super) fn check_takes_classifiers(&self, group: &Group) -> Result<(), Problem> {
        let name = &group.name;
        if groups::is_built_in(name) || type_of(group) == Some(MV) {
            let what = format!("spec.defaultGroupRef, since group {name} takes no classifiers");
            return Err(self.unsupported(
                &what,
                "name another, or remove it: unrouted queries run in default_wg",
            ));
        }
        Ok(())
    }

    /// Routes a user whom no classifier can name, by the property `session.resource_group`.
    fn pin(&self, user: &User, group: &Group, wants: &mut Wants) -> Result<(), Problem> {
        let content = Settings::default().with(GROUP_NAME.field, Value::text(&group.name));
        self.check_properties(user, &content)?;
        wants.items.push(Want {
            needs: vec![groups::item(&group.name)],
            ..Want::new(ManagedItem::default_group_of(user), Some(content))
        });
        Ok(())
    }

    fn classify(&self, routing: &Routing, group: &Group, wants: &mut Wants) -> Result<(), Problem> {
        let classifiers = criteria_of(routing);
        rivals::judge(
            self,
            &classifiers,
            &group.name,
            is_short_query(group),
            wants,
        );
        for criteria in classifiers {
            self.check_names(&criteria)?;
            let item = ManagedItem::Classifier {
                criteria: Arc::new(criteria),
                group: group.name.clone(),
            };
            let needs = vec![groups::item(&group.name)];
            wants.items.push(Want::present(item, needs));
        }
        Ok(())
    }

    /// Some accounts and databases can exist and yet not be named in a classifier.
    pub(super) fn check_names(&self, criteria: &Criteria) -> Result<(), Problem> {
        let can_name = |user: &str| is_classifiable(user) || self.release.classifies_any_user();
        let (what, remedy) = match (&criteria.user, &criteria.role) {
            (Some(user), _) if !can_name(user) => (
                format!("user {user}"),
                "it takes ASCII names that begin with a letter and then a letter, digit or _; \
                 remove spec.classifiers, or route a role of the user",
            ),
            (_, Some(role)) if !is_word(role.as_bytes()) => (
                format!("role {role}"),
                "use a role whose name has only ASCII letters, digits and _",
            ),
            (_, Some(role)) if BUILT_IN_ROLES.contains(&&**role) => (
                format!("role {role}"),
                "a built-in role never matches, so use another",
            ),
            _ if looks_dead(criteria) => (
                format!("database {}", list(&criteria.databases)),
                "it shows a dropped database by that name, so match by other conditions",
            ),
            _ => return Ok(()),
        };
        Err(self.unsupported(&format!("a classifier for {what}"), remedy))
    }
}
