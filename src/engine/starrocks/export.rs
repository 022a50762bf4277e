//! Turns a snapshot into specs that would leave the engine as it is, for `sluice import`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use serde_json::{Value as Json, json};

use super::{
    StarRocks,
    accounts::{self, OTHER_VARIABLES},
    classifiers::has_lost_database,
    cpu,
    group_properties::LIMITS,
    groups,
    routing::{default_criteria, is_classifiable},
    variables::{self, ENTERS_QUEUE, GROUP_ID, PARTITIONS, TIMEOUT},
};
use crate::{
    api::{Kind, Operator},
    engine::property::Property,
    model::{
        Clause, Criteria, DEFAULT_GROUP, Desired, Export, Fields, Grantee, Group, Id, Login,
        ManagedItem, Name, PARTITION_LIMIT, Policy, Routing, Rule, Settings, Snapshot, User,
    },
};

/// One for each account and group. A user's properties go with the first of theirs.
type Routings = BTreeMap<(Option<Grantee>, Option<Name>), Routing>;

fn left_out(what: impl Display) -> String {
    format!("{what} is left out: no spec can say it")
}

fn login(user: User) -> Option<Grantee> {
    Some(Grantee::Login(Login {
        user,
        host: "%".parse().ok()?,
    }))
}

/// The engine has no name for it, so the label will do.
fn rule(label: &str, fields: Json) -> Option<(Id, Desired)> {
    let rule = Rule::new(
        label.parse().ok()?,
        serde_json::from_value(fields).ok()?,
        Default::default(),
    );
    Some((Id::label(Kind::SqlBlockRule, label), Desired::Rule(rule)))
}

fn policy(group: &Name, limit: &Settings) -> Option<(Id, Desired)> {
    let (metric, property) = LIMITS
        .iter()
        .find(|(_, property)| limit.get(property.field).is_some())?;
    let clauses = [
        Clause::Threshold(*metric, Operator::Above, limit.get(property.field)?.clone()),
        Clause::Cancel,
    ];
    let purpose = property.key.trim_start_matches("big_query_");
    let policy = Policy {
        name: group.suffixed(purpose).ok()?,
        group: Some(Id::label(Kind::WorkloadGroup, group)),
        clauses: clauses.into(),
        overload: None,
        fields: Fields::new(),
    };
    Some((
        Id::label(Kind::WorkloadPolicy, &format!("{group}_{purpose}")),
        Desired::Policy(policy),
    ))
}

/// As an entry of `spec.classifiers`, which gets the routing's account without naming it.
fn entry(criteria: &Criteria) -> Json {
    let account = if criteria.user.is_some() {
        "user"
    } else {
        "role"
    };
    let conditions = criteria.conditions().filter(|(field, _)| *field != account);
    let condition = |(field, text): (&str, String)| match field {
        "queryType" | "db" => (field.to_owned(), text.split(',').collect()),
        _ => (field.to_owned(), json!(text)),
    };
    Json::Object(conditions.map(condition).collect())
}

fn route(criteria: &Criteria, group: &Name, routings: &mut Routings) -> Result<(), String> {
    if has_lost_database(criteria) {
        return Err("it names a database that has been dropped".into());
    }
    let account = match (&criteria.user, &criteria.role) {
        (Some(user), _) => login(user.parse()?),
        (_, Some(role)) => Some(Grantee::Role(role.parse()?)),
        _ => None,
    };
    let routing = routing_to(group, account, routings);
    routing.classifiers.push(criteria.clone());
    Ok(())
}

fn routing_to<'a>(
    group: &Name,
    account: Option<Grantee>,
    routings: &'a mut Routings,
) -> &'a mut Routing {
    routings
        .entry((account.clone(), Some(group.clone())))
        .or_insert_with(|| Routing {
            default_group: Some(Id::label(Kind::WorkloadGroup, group)),
            ..Routing::adopting(account)
        })
}

/// Says what is left out, if a property is not one that a routing sets.
fn unmanaged_property(user: &User, field: &str, content: &Settings) -> Option<String> {
    if field == OTHER_VARIABLES {
        return Some(format!("{} of user {user}", content.text(field)?));
    }
    if field != DEFAULT_GROUP && accounts::properties().get(field).is_some() {
        return None;
    }
    Some(format!(
        "session.{} of user {user}",
        variables::name_of(field)?
    ))
}

impl StarRocks {
    pub(super) fn exported(&self, snapshot: &Snapshot) -> Export {
        let (mut export, mut routings, mut partition_limits) =
            (Export::default(), Routings::new(), BTreeSet::new());
        for (item, content) in &snapshot.items {
            match item {
                ManagedItem::Group { name, .. } => {
                    export.specs.extend(self.group(name, content, snapshot))
                }
                ManagedItem::Limit { group, .. } => export.specs.extend(policy(group, content)),
                ManagedItem::Pattern(pattern) => {
                    let label = format!("blacklist_{}", self.blacklist[pattern]);
                    export
                        .specs
                        .extend(rule(&label, json!({"sql": pattern, "global": true})));
                }
                ManagedItem::Digest(digest) => {
                    let label = format!("digest_{digest}");
                    export.specs.extend(rule(
                        &label,
                        json!({"sqlDigest": digest.to_string(), "global": true}),
                    ));
                }
                ManagedItem::Classifier { criteria, group } => {
                    let fault = self
                        .check_is_not_routed(criteria, snapshot)
                        .and_then(|()| route(criteria, group, &mut routings))
                        .err();
                    export
                        .remarks
                        .extend(fault.map(|fault| format!("{item} is left out: {fault}")));
                }
                ManagedItem::Setting(_) => export.remarks.push(format!(
                    "{content} is left out: add it to the EngineCluster"
                )),
                _ => {}
            }
        }
        for (item, content) in &snapshot.items {
            let ManagedItem::Property { user, field } = item else {
                continue;
            };
            if let Some(Ok(group)) = content.text(DEFAULT_GROUP).map(str::parse::<Name>)
                && !is_classifiable(user)
                && !groups::is_built_in(&group)
                && self.group_named(&group, snapshot).is_some()
            {
                routing_to(&group, login(user.clone()), &mut routings);
                continue;
            }
            if let Some(what) = unmanaged_property(user, field, content) {
                // One that names a group is among the dependents already.
                let id = content.number(GROUP_ID.field);
                if id.and_then(|id| self.group_with_id(id)).is_none() {
                    export.remarks.push(left_out(what));
                }
                continue;
            }
            let account = login(user.clone());
            let first = routings
                .range((account.clone(), None)..)
                .next()
                .map(|(key, _)| key.clone());
            let key = first
                .filter(|(known, _)| *known == account)
                .unwrap_or((account.clone(), None));
            let routing = routings
                .entry(key)
                .or_insert_with(|| Routing::adopting(account));
            match content.number(PARTITION_LIMIT) {
                Some(most) => {
                    let label = format!("partitions_{most}");
                    if partition_limits.insert(most) {
                        export
                            .specs
                            .extend(rule(&label, json!({PARTITION_LIMIT: most})));
                    }
                    routing.rules.push(Id::label(Kind::SqlBlockRule, &label));
                }
                None => routing.fields.extend(content.to_fields()),
            }
        }
        export.specs.extend(
            routings
                .into_iter()
                .map(|((_, group), routing)| finished(routing, group.as_ref())),
        );
        export.remarks.extend(self.unmanaged_remarks(snapshot));
        export
    }

    /// Of two routings with the same conditions, only one keeps its classifier. `rest` lacks those of
    /// the resources that exist already.
    fn check_is_not_routed(&self, criteria: &Criteria, rest: &Snapshot) -> Result<(), String> {
        for twin in self.classifiers_of(criteria.user.as_ref()) {
            if *twin.criteria == *criteria
                && let Ok(group) = twin.group.parse()
            {
                let criteria = twin.criteria.clone();
                let item = ManagedItem::Classifier { criteria, group };
                if !rest.items.contains_key(&item) {
                    let group = &twin.group;
                    return Err(format!("a routing sends the same queries to group {group}"));
                }
            }
        }
        Ok(())
    }

    fn unmanaged_remarks(&self, snapshot: &Snapshot) -> Vec<String> {
        let dependents = snapshot.unmanaged_dependents.iter();
        let mut remarks: Vec<_> = dependents.map(|it| left_out(&it.description)).collect();
        remarks.extend(self.unmanaged.iter().map(left_out));
        for name in self.unmanaged_groups.keys() {
            if let Err(fault) = name.parse::<Name>() {
                remarks.push(format!(
                    "group {name} is left out, with its classifiers and limits: {fault}"
                ));
            }
        }
        for variable in [TIMEOUT, PARTITIONS, ENTERS_QUEUE] {
            if let Some((value, source)) = self.session().get(variable)
                && value != variable.default_value()
            {
                remarks.push(left_out(source));
            }
        }
        remarks
    }

    /// A built-in group that is as the engine made it needs a spec only for its policies to refer
    /// to.
    fn group(
        &self,
        name: &Name,
        settings: &Settings,
        snapshot: &Snapshot,
    ) -> Option<(Id, Desired)> {
        let changed = settings.unlike(&self.group_defaults(name, snapshot));
        let has_limit = |(_, it): &(_, Property)| {
            snapshot.items.contains_key(&ManagedItem::Limit {
                group: name.clone(),
                field: it.field.into(),
            })
        };
        if groups::is_built_in(name) && changed.is_empty() && !LIMITS.iter().any(has_limit) {
            return None;
        }
        // The default share follows the backends, so it is spelt out to keep it as it is.
        let share: Settings = cpu::share_in(settings).into_iter().collect();
        let fields = changed
            .filter(|field, _| !cpu::FIELDS.contains(&field))
            .overlaid(&share);
        let group = Group {
            name: name.clone(),
            compute_groups: Vec::new(),
            fields: fields.to_fields(),
        };
        Some((Id::label(Kind::WorkloadGroup, name), Desired::Group(group)))
    }
}

fn finished(mut routing: Routing, group: Option<&Name>) -> (Id, Desired) {
    if let Some(criteria) = routing.account.as_ref().map(default_criteria)
        && criteria.user.as_deref().is_none_or(is_classifiable)
        && routing.classifiers == [criteria]
    {
        routing.classifiers.clear();
    }
    if !routing.classifiers.is_empty() {
        routing.fields.insert(
            "classifiers".into(),
            routing.classifiers.iter().map(entry).collect(),
        );
    }
    // No user's name has a slash, so no two routings get one label.
    let account = match &routing.account {
        Some(Grantee::Login(login)) => login.user.to_string(),
        Some(Grantee::Role(role)) => format!("role/{role}"),
        None => "/anyone".into(),
    };
    let label = group.map_or(account.clone(), |group| format!("{account}/{group}"));
    (
        Id::label(Kind::AccountRouting, &label),
        Desired::Routing(routing),
    )
}
