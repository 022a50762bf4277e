//! Account routing. Grants belong to an identity or a role; properties belong to a user name, and a
//! role has none.

use std::collections::BTreeSet;

use super::{
    Doris, NORMAL, Release,
    account_properties::{RULE_LIST, TAGS},
    lockout,
    release::Quirk::*,
};
use crate::{
    api::{Grants, Reason},
    engine::sql,
    model::{
        Account, DEFAULT_GROUP, Dialect, Effect, Fields, Grantee, Group, Login, ManagedItem, Name,
        Precondition, Problem, Referents, Routing, Settings, Snapshot, Statement, User, Value,
        Want, Wants,
    },
};

impl Doris {
    /// The engine's name for a message about an account's properties.
    fn name_with_mode(&self) -> &'static str {
        if self.cloud.is_some() {
            "Doris in cloud mode"
        } else {
            self.name()
        }
    }

    pub(super) fn declared_account(&self, routing: &Routing) -> Result<Settings, Problem> {
        let engine = self.name_with_mode();
        self.account_properties.declared(&routing.fields, engine)
    }

    pub(super) fn routing_wants(
        &self,
        routing: &Routing,
        referents: &Referents,
        snapshot: &Snapshot,
    ) -> Result<Wants, Problem> {
        let engine = self.name_with_mode();
        let mut declared = self.declared_account(routing)?;
        self.check_places(&declared)?;
        let account = routing.account.as_ref().ok_or_else(|| {
            Reason::InvalidSpec
                .because("set spec.user or spec.role")
                .at("user")
        })?;
        // GRANT would not refuse an unknown account. It would create the role, or a hidden role
        // that a later user of that name inherits.
        let logins = snapshot.accounts.logins(account).ok_or_else(|| {
            Reason::AccountNotFound.because(format!(
                "{} does not exist, and Sluice creates no accounts; create it, or correct the name",
                account
            ))
        })?;
        let users: BTreeSet<&User> = logins.iter().map(|login| &login.user).collect();
        if users.iter().any(|user| ***user == *self.own_user) {
            lockout::check_account(&self.own_user, &declared)?;
            for rule in routing.rules.iter().map(|id| referents.rule(id)) {
                self.check_rule(rule, snapshot)?;
            }
        }

        let default = routing.default_group.as_ref().map(|id| referents.group(id));
        let mut items = Vec::new();
        for id in &routing.groups {
            items.extend(self.grant(account, referents.group(id), snapshot));
        }
        let default_grant = |grantee: &Grantee| {
            let group = default?;
            if routing.adopt && has_only_indirectly(grantee, &group.name, snapshot) {
                return None;
            }
            self.grant(grantee, group, snapshot)
        };
        items.extend(default_grant(account));
        let grants_to_role = |want: &Want| {
            matches!(
                want.item,
                ManagedItem::Grant {
                    grantee: Grantee::Role(_),
                    ..
                }
            )
        };
        if self.release.has(HidesRoleGrants) && items.iter().any(grants_to_role) {
            return Err(Reason::Unsupported.because(format!(
                "{engine} does not show a role's grants, so it cannot honour spec.defaultGroupRef or spec.groupRefs \
                 with spec.role; route each user instead, or set grants: External in the EngineCluster"
            )).at("defaultGroupRef"));
        }
        if let Some(group) = default {
            declared = declared.with(DEFAULT_GROUP, Value::text(&group.name));
        }
        let covered: BTreeSet<&Login> = logins.iter().collect();
        for user in users {
            // Every identity of the name gets the default, so each needs the grant.
            let others = snapshot
                .accounts
                .logins_of(user)
                .filter(|login| !covered.contains(login));
            let grantees = others.map(Grantee::Login).chain([account.clone()]);
            let grants: Vec<Want> = grantees
                .filter_map(|grantee| default_grant(&grantee))
                .collect();
            items.extend(self.property_wants(user, &declared, &grants, snapshot));
            items.extend(grants);
            for rule in routing.rules.iter().map(|id| &referents.rule(id).name) {
                items.push(Want::present(
                    ManagedItem::Binding {
                        user: user.clone(),
                        rule: rule.clone(),
                    },
                    vec![ManagedItem::Rule(rule.clone())],
                ));
            }
        }
        let members = snapshot.directory.logins(account).unwrap_or_default();
        Ok(Wants {
            items,
            users: members.into_iter().map(|login| login.user).collect(),
            ..Wants::default()
        })
    }

    /// Refuses compute groups that the engine would not take in a user's properties.
    fn check_places(&self, declared: &Settings) -> Result<(), Problem> {
        const LONGEST_TAG: usize = 33;
        if let Some(Value::Names(tags)) = declared.get(TAGS)
            && let Some(tag) = tags.iter().find(|tag| tag.len() > LONGEST_TAG)
        {
            let why =
                format!("{tag} is longer than the {LONGEST_TAG} characters of a location tag");
            return Err(Problem::invalid(TAGS, why));
        }
        if let (Some(known), Some(place)) = (&self.cloud, declared.text("defaultComputeGroup"))
            && !known.iter().any(|name| **name == *place)
        {
            let message = format!(
                "compute group {place} does not exist; add it, or correct spec.defaultComputeGroup"
            );
            return Err(Reason::DependencyNotReady
                .because(message)
                .at("defaultComputeGroup"));
        }
        Ok(())
    }

    /// With external grants Sluice cannot tell, and supposes so.
    pub(super) fn may_use(&self, login: &Login, group: &Name, snapshot: &Snapshot) -> bool {
        **group == *NORMAL
            || self.grants == Grants::External
            || !snapshot.ways_to_use(login, group).is_empty()
    }

    /// A grant names no compute group, but the engine takes it only once some copy of the group
    /// exists.
    fn grant(&self, grantee: &Grantee, group: &Group, snapshot: &Snapshot) -> Option<Want> {
        // The built-in roles may use every group, and the engine refuses any grant to them.
        let is_built_in =
            matches!(grantee, Grantee::Role(role) if matches!(&**role, "admin" | "operator"));
        if self.grants == Grants::External || *group.name == *NORMAL || is_built_in {
            return None;
        }
        let copies = self.copies(group);
        let copy = copies
            .iter()
            .find(|copy| snapshot.items.contains_key(copy))
            .or(copies.first());
        Some(Want::present(
            ManagedItem::Grant {
                grantee: grantee.clone(),
                group: group.name.clone(),
            },
            copy.into_iter().cloned().collect(),
        ))
    }

    /// A user's properties. The default group needs these grants first.
    fn property_wants(
        &self,
        user: &User,
        declared: &Settings,
        grants: &[Want],
        snapshot: &Snapshot,
    ) -> Vec<Want> {
        let mut wants = Vec::new();
        for (field, value) in declared.iter() {
            let Some(mut want) = self.property_want(user, field, value) else {
                continue;
            };
            if field == DEFAULT_GROUP {
                want.needs
                    .extend(grants.iter().map(|grant| grant.item.clone()));
            }
            if field == DEFAULT_GROUP || field == TAGS {
                want.needs
                    .extend(self.needed_copies(user, declared, snapshot));
            }
            wants.push(want);
        }
        wants
    }

    fn property_want(&self, user: &User, field: &str, value: &Value) -> Option<Want> {
        let property = self.account_properties.get(field)?;
        let settings = (*value != property.default_value())
            .then(|| Settings::default().with(property.field, value.clone()));
        Some(Want::new(
            ManagedItem::Property {
                user: user.clone(),
                field: property.field.into(),
            },
            settings,
        ))
    }

    /// A user's queries fail unless the default group has a copy in every compute group that they
    /// can reach.
    pub(super) fn needed_copies(
        &self,
        user: &User,
        declared: &Settings,
        snapshot: &Snapshot,
    ) -> Vec<ManagedItem> {
        let group = declared
            .text(DEFAULT_GROUP)
            .or(snapshot.default_group(user))
            .filter(|group| *group != NORMAL);
        let Some(Ok(group)) = group.map(str::parse::<Name>) else {
            return Vec::new();
        };
        let reach = self.reach(user, declared.get(TAGS), snapshot);
        reach
            .iter()
            .map(|compute_group| self.copy(&group, compute_group.as_ref()))
            .collect()
    }

    /// The compute groups that a user's queries can reach, if given these tags. `None` is the
    /// default one.
    pub fn reach(
        &self,
        user: &User,
        tags: Option<&Value>,
        snapshot: &Snapshot,
    ) -> Vec<Option<Name>> {
        if !self.release.has(ComputeGroups) {
            return vec![None];
        }
        let with_backends = self.places_with_backends(snapshot);
        if self.cloud.is_some() {
            let logins: Vec<Login> = snapshot.accounts.logins_of(user).collect();
            let allowed = |place: &Option<Name>| {
                let place = place.as_deref().unwrap_or(self.default_compute_group());
                let mut privileges = logins
                    .iter()
                    .flat_map(|login| snapshot.accounts.grantees(login));
                privileges.any(|(_, it)| {
                    it.every_compute_group || it.compute_groups.iter().any(|it| **it == *place)
                })
            };
            return with_backends.filter(allowed).collect();
        }
        match tags.or(snapshot.property(user, TAGS)) {
            _ if matches!(&**user, "root" | "admin") => with_backends.collect(),
            Some(Value::Names(tags)) => tags.iter().cloned().map(Some).collect(),
            _ => vec![None],
        }
    }

    pub(super) fn restored_property(
        &self,
        user: &User,
        field: &str,
        found: &Fields,
        snapshot: &Snapshot,
    ) -> Option<Settings> {
        let found = self.account_properties.remembered(found);
        let exists = |group: &str| {
            group
                .parse()
                .is_ok_and(|group| snapshot.copies(&group).next().is_some())
        };
        if !snapshot.accounts.users.contains_key(user)
            || found
                .text(DEFAULT_GROUP)
                .is_some_and(|group| !exists(group))
        {
            return None;
        }
        let restored = self
            .property_want(user, field, found.get(field)?)?
            .declared?;
        // A claim can be edited, so it gets no more trust than a spec.
        if **user == *self.own_user && lockout::check_account(user, &restored).is_err() {
            return None;
        }
        Some(restored)
    }

    pub(super) fn render_property(
        &self,
        user: &User,
        field: &str,
        to: Option<&Settings>,
    ) -> Statement {
        let default = || {
            self.account_properties
                .defaults()
                .filter(|known, _| known == field)
        };
        set_properties(
            user,
            self.account_properties
                .write(&to.cloned().unwrap_or_else(default)),
        )
    }

    /// The property is the whole list, so the other entries are written back as they were typed.
    pub(super) fn render_binding(
        &self,
        user: &User,
        rule: &Name,
        bound: bool,
        snapshot: &Snapshot,
    ) -> Statement {
        let unknown = Account::default();
        let account = snapshot.accounts.users.get(user).unwrap_or(&unknown);
        let before: BTreeSet<&Name> = snapshot.rules_of(user).collect();
        // Some releases refuse a list that still names a dropped rule.
        let acceptable =
            |name: &Name| snapshot.has_rule(name) || !self.release.has(ChecksRuleLists);
        let after = before
            .iter()
            .copied()
            .filter(|name| *name != rule && acceptable(name))
            .chain(bound.then_some(rule))
            .collect();
        Statement {
            only_if: Some(Precondition::RuleList {
                user: user.clone(),
                list: account.list_of(&before),
            }),
            ..set_properties(user, vec![(RULE_LIST, account.list_of(&after))])
        }
    }
}

/// Whether a user may use a group only through a role, or as an administrator. Adoption leaves such
/// a user as it is.
fn has_only_indirectly(grantee: &Grantee, group: &Name, snapshot: &Snapshot) -> bool {
    let Grantee::Login(login) = grantee else {
        return false;
    };
    let direct = ManagedItem::Grant {
        grantee: grantee.clone(),
        group: group.clone(),
    };
    !snapshot.items.contains_key(&direct) && !snapshot.ways_to_use(login, group).is_empty()
}

/// Doris reads the name in a grant as a pattern: `_` is any character, and `%` is any text.
pub(super) fn is_like(pattern: &str, name: &str) -> bool {
    if !pattern.contains('%') {
        let mut pairs = pattern.chars().zip(name.chars());
        return pairs.all(|(wanted, found)| wanted == '_' || wanted == found)
            && pattern.chars().count() == name.chars().count();
    }
    // Each entry is what is left of the name after one way of matching the pattern so far.
    let mut rests = BTreeSet::from([name]);
    for wanted in pattern.chars() {
        let mut next = BTreeSet::new();
        for rest in rests {
            if wanted == '%' {
                next.extend(rest.char_indices().map(|(at, _)| &rest[at..]).chain([""]));
            } else {
                next.extend(rest.strip_prefix(|c| wanted == '_' || c == wanted));
            }
        }
        rests = next;
    }
    rests.contains("")
}

pub(super) fn set_properties(user: &User, values: Vec<(&'static str, String)>) -> Statement {
    let text = format!(
        "SET PROPERTY FOR {} {}",
        sql::literal(user),
        sql::assignments(values.clone())
    );
    let user = user.clone();
    Statement::new(text, Effect::SetProperties { user, values })
}

pub(super) fn render_grant(
    release: Release,
    grantee: &Grantee,
    group: &Name,
    granted: bool,
) -> Statement {
    let privilege = format!("USAGE_PRIV ON WORKLOAD GROUP {}", sql::literal(group));
    let account = match grantee {
        Grantee::Login(login) => release.login(login),
        Grantee::Role(role) => format!("ROLE {}", sql::literal(role)),
    };
    if !granted {
        return Statement::new(format!("REVOKE {privilege} FROM {account}"), Effect::Revoke);
    }
    Statement {
        text: format!("GRANT {privilege} TO {account}"),
        // GRANT would create a dropped role again, or leave the right to a later user of the same
        // name.
        only_if: Some(Precondition::Exists(grantee.clone())),
        effect: Effect::Grant(grantee.clone()),
    }
}
