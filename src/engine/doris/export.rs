//! Turns a snapshot into specs that would leave the engine as it is, for `sluice import`.

use std::collections::{BTreeMap, BTreeSet};

use super::{Doris, NORMAL, policies, release::Quirk::HidesRoleGrants};
use crate::{
    api::{Grants, Kind},
    model::{
        Clause, DEFAULT_GROUP, Desired, Export, GROUP, Grantee, Group, Id, Login, ManagedItem,
        Name, Policy, Privileges, Routing, Rule, Settings, Snapshot, User,
    },
};

/// The copies of a group that one spec stands for, the default compute group's first.
type Copies<'a> = Vec<Option<&'a Name>>;

struct Exporter<'a> {
    doris: &'a Doris,
    snapshot: &'a Snapshot,
    export: Export,
    groups: BTreeMap<&'a str, Vec<(Id, Copies<'a>)>>,
    /// The policies that the spec of another stands for.
    covered: BTreeSet<Name>,
}

impl Doris {
    pub(super) fn exported(&self, snapshot: &Snapshot) -> Export {
        let mut exporter = Exporter {
            doris: self,
            snapshot,
            export: Export::default(),
            groups: BTreeMap::new(),
            covered: BTreeSet::new(),
        };
        let names: BTreeSet<&Name> = snapshot
            .groups()
            .filter_map(|(item, _)| item.object())
            .collect();
        names.into_iter().for_each(|name| exporter.group(name));
        for (item, settings) in &snapshot.items {
            match item {
                ManagedItem::Rule(name) => {
                    let fields = self
                        .rule_properties
                        .exported(&settings.unlike(&self.rule_properties.defaults()));
                    let rule = Rule::new(name.clone(), fields, Default::default());
                    exporter
                        .export
                        .specs
                        .push((Id::label(Kind::SqlBlockRule, name), Desired::Rule(rule)));
                }
                ManagedItem::Policy(name) if !exporter.covered.contains(name) => {
                    exporter.policy(name, settings)
                }
                _ => {}
            }
        }
        exporter.routings();
        if self.config.hard_cpu {
            exporter.remark(
                "the CPU mode is left out; to keep it, set cpuMode: Hard in the EngineCluster"
                    .into(),
            );
        }
        if let Some(group) = self.config.variables.forced_group() {
            exporter.remark(format!(
                "the global variable workload_group, which sends every query to group {group}, is left out: \
                 no spec sets it"
            ));
        }
        if self.release.has(HidesRoleGrants) {
            exporter.remark(format!(
                "{} does not show a role's grants, so its members' routings list them",
                self.release.name()
            ));
        }
        exporter.export
    }
}

impl<'a> Exporter<'a> {
    fn remark(&mut self, remark: String) {
        self.export.remarks.push(remark);
    }

    fn policies_of(
        &self,
        group: &'a Name,
    ) -> impl Iterator<Item = (&'a Name, &'a Settings)> + use<'a> {
        let objects = self
            .snapshot
            .items
            .iter()
            .map_while(|(item, settings)| Some((item.object()?, settings)));
        objects.filter(move |(_, settings)| settings.text(GROUP) == Some(group))
    }

    /// Equal copies of a group share a spec. A policy's spec would make a policy for each of those
    /// copies, so they share one only if each has its policies already.
    fn group(&mut self, name: &'a Name) {
        let mut alike: Vec<(&Settings, Copies)> = Vec::new();
        for item in self.snapshot.copies(name) {
            let (ManagedItem::Group { compute_group, .. }, settings) =
                (item, &self.snapshot.items[item])
            else {
                continue;
            };
            match alike.iter_mut().find(|(known, _)| *known == settings) {
                Some((_, copies)) => copies.push(compute_group.as_ref()),
                None => alike.push((settings, vec![compute_group.as_ref()])),
            }
        }
        let policies: BTreeMap<&Name, &Settings> = self.policies_of(name).collect();
        if let Some((settings, first)) = alike
            .first()
            .cloned()
            .filter(|(_, copies)| copies.len() > 1)
        {
            let twins = |(policy, settings): (&&Name, &&Settings)| {
                let names = first[1..]
                    .iter()
                    .flatten()
                    .map(|place| policy.suffixed(place).ok());
                names
                    .map(|twin| twin.filter(|twin| policies.get(twin) == Some(settings)))
                    .collect::<Option<Vec<_>>>()
            };
            let twins: Vec<Vec<Name>> = policies.iter().filter_map(twins).collect();
            if twins.len() * first.len() == policies.len() {
                self.covered.extend(twins.into_iter().flatten());
            } else {
                alike.splice(
                    ..1,
                    [
                        (settings, first[..1].to_vec()),
                        (settings, first[1..].to_vec()),
                    ],
                );
            }
        }

        for (at, (settings, copies)) in alike.into_iter().enumerate() {
            let place = |copy: &Option<&Name>| {
                copy.cloned()
                    .or_else(|| self.doris.default_compute_group().parse().ok())
            };
            let mut compute_groups: Vec<Name> = Vec::new();
            if copies != [None] {
                compute_groups.extend(copies.iter().filter_map(place));
            }
            let label = match compute_groups.first() {
                Some(first) if at > 0 => format!("{name}/{first}"),
                _ => name.to_string(),
            };
            compute_groups.sort();
            let (id, fields) = (
                Id::label(Kind::WorkloadGroup, &label),
                self.doris
                    .group_properties
                    .exported(&settings.unlike(&self.doris.group_defaults(name))),
            );
            if **name == *NORMAL && fields.is_empty() && (policies.is_empty() || at > 0) {
                continue;
            }
            self.groups
                .entry(name)
                .or_default()
                .push((id.clone(), copies));
            self.export.specs.push((
                id,
                Desired::Group(Group {
                    name: name.clone(),
                    compute_groups,
                    fields,
                }),
            ));
        }
    }

    fn group_id(&self, name: &str) -> Option<Id> {
        self.groups.get(name)?.first().map(|(id, _)| id.clone())
    }

    fn policy(&mut self, name: &Name, settings: &Settings) {
        let Some(clauses) = policies::clauses(settings) else {
            return self.remark(format!(
                "policy {name} is left out: no spec has such conditions or actions"
            ));
        };
        let bound_to = settings.text(GROUP);
        let group = bound_to.and_then(|group| self.group_id(group));
        match bound_to.map(|group| (group, self.groups.get(group).map(Vec::as_slice))) {
            Some((_, None)) => {
                return self.remark(format!("policy {name} is left out: its group is gone"));
            }
            Some((group, Some([(_, copies), _, ..]))) => {
                let place = copies[0].map_or(self.doris.default_compute_group(), |place| place);
                self.remark(format!(
                    "Doris does not show which copy of group {group} policy {name} watches; its groupRef supposes \
                     the one in compute group {place}"
                ));
            }
            _ => {}
        }
        if clauses
            .iter()
            .any(|clause| matches!(clause, Clause::User(_) | Clause::Set(..)))
        {
            self.remark(format!("Doris shows policy {name} in lower case; correct any user name or value that is not"));
        }
        let properties = policies::properties();
        let fields = properties.exported(
            &settings
                .unlike(&properties.defaults())
                .filter(|field, _| field != GROUP),
        );
        let policy = Policy {
            name: name.clone(),
            group,
            clauses: clauses.into(),
            overload: None,
            fields,
        };
        self.export.specs.push((
            Id::label(Kind::WorkloadPolicy, name),
            Desired::Policy(policy),
        ));
    }

    fn routings(&mut self) {
        let mut routings = BTreeMap::new();
        for (item, settings) in &self.snapshot.items {
            if let Err(why) = self.route(item, settings, &mut routings) {
                self.remark(format!("{item} is left out: {why}"));
            }
        }
        for (account, mut routing) in routings {
            routing
                .groups
                .retain(|group| Some(group) != routing.default_group.as_ref());
            let label = match &account {
                Grantee::Role(role) => format!("role/{role}"),
                Grantee::Login(Login { user, host }) if **host == *"%" => user.to_string(),
                Grantee::Login(Login { user, host }) => format!("{user}@{host}"),
            };
            self.export.specs.push((
                Id::label(Kind::AccountRouting, &label),
                Desired::Routing(routing),
            ));
        }

        self.remark_on_wildcards();
        for dependent in &self.snapshot.unmanaged_dependents {
            self.remark(format!(
                "{} is left out: Sluice cannot quote that name safely",
                dependent.description
            ));
        }
    }

    fn remark_on_wildcards(&mut self) {
        let accounts = &self.snapshot.accounts;
        let mut grantees: Vec<(Grantee, &Privileges)> = Vec::new();
        for (user, account) in &accounts.users {
            for (host, privileges) in &account.hosts {
                let (user, host) = (user.clone(), host.clone());
                grantees.push((Grantee::Login(Login { user, host }), privileges));
            }
        }
        for (name, role) in &accounts.roles {
            grantees.push((Grantee::Role(name.clone()), &role.privileges));
        }
        for (grantee, privileges) in grantees {
            let mut granted = Vec::new();
            if privileges.every_group && !privileges.administrator {
                granted.push("every group ('%')".into());
            }
            let patterns = privileges.group_patterns.iter();
            granted.extend(patterns.map(|pattern| format!("the groups like '{pattern}'")));
            for what in granted {
                self.remark(format!(
                    "the grant of {what} to {grantee} is left out: a spec names its groups"
                ));
            }
        }
    }

    /// Adds one entry of an account to its routing.
    fn route(
        &self,
        item: &ManagedItem,
        settings: &Settings,
        routings: &mut BTreeMap<Grantee, Routing>,
    ) -> Result<(), String> {
        fn of(routings: &mut BTreeMap<Grantee, Routing>, account: Grantee) -> &mut Routing {
            routings
                .entry(account.clone())
                .or_insert_with(|| Routing::adopting(Some(account)))
        }
        let group_id = |name: &str| {
            self.group_id(name)
                .ok_or_else(|| format!("group {name} does not exist"))
        };
        match item {
            ManagedItem::Grant { grantee, group } if self.doris.grants == Grants::Managed => {
                let group = group_id(group)?;
                of(routings, grantee.clone()).groups.push(group);
            }
            ManagedItem::Binding { rule, .. } if !self.snapshot.has_rule(rule) => {
                return Err("the rule does not exist".into());
            }
            ManagedItem::Binding { user, rule } => of(routings, self.main(user)?)
                .rules
                .push(Id::label(Kind::SqlBlockRule, rule)),
            ManagedItem::Property { user, .. } => match settings.text(DEFAULT_GROUP) {
                Some(name) => {
                    let group = group_id(name)?;
                    self.may_use(user, name)?;
                    of(routings, self.main(user)?).default_group = Some(group);
                }
                None => of(routings, self.main(user)?)
                    .fields
                    .extend(self.doris.account_properties.exported(settings)),
            },
            _ => {}
        }
        Ok(())
    }

    /// Properties belong to the name, so one of its identities stands for all. A spec cannot name a
    /// domain.
    fn main(&self, user: &User) -> Result<Grantee, String> {
        let logins = self.snapshot.accounts.logins_of(user);
        let login = logins.min_by_key(|login| {
            (
                login.host.starts_with('['),
                login.host.len(),
                login.host.clone(),
            )
        });
        login
            .map(Grantee::Login)
            .ok_or_else(|| "the user has no identity that Sluice can name".into())
    }

    fn may_use(&self, user: &User, group: &str) -> Result<(), String> {
        let group = group.parse()?;
        let mut logins = self.snapshot.accounts.logins_of(user);
        match logins.find(|login| !self.doris.may_use(login, &group, self.snapshot)) {
            Some(login) => Err(format!(
                "{} may not use {group}, and a spec would grant it",
                Grantee::Login(login)
            )),
            None => Ok(()),
        }
    }
}
