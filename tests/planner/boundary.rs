//! The tenants' boundary, against a tenant that does anything at all to its own resources.
//!
//! The hostile tenant `a` has the user ann and the role team, of which bob is a member too. The
//! tenant `b` has cy and minds its own business. The checks here know the grant by themselves, and
//! use none of the code that enforces it.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};
use sluice_operator::{
    engine::offline::dialects,
    model::{Depth, Grantee, Id, ManagedItem, Scope, Settings, Snapshot},
    plan::{Purpose, Step},
};

use crate::{
    rig::{Rig, id},
    scenarios::{Setting, config},
};

const MOST_SLOTS: i64 = 5;
const MOST_GROUPS: usize = 2;

#[derive(Clone, Debug)]
enum Deed {
    Apply(String, String),
    Delete(Index),
    /// The tenant removes the finalizer and deletes the resource, whose claim then stands alone.
    Orphan(Index),
    Pause(Index),
    DeleteNamespace,
    /// A resync that crashes after so many writes.
    Pass(usize),
    /// Half a day passes, so schedules turn and pauses end.
    Wait,
}

fn joined(parts: &'static [&'static [&'static str]]) -> impl Strategy<Value = String> {
    let choices: Vec<_> = parts.iter().map(|choices| select(*choices)).collect();
    choices.prop_map(|mut chosen| {
        chosen.retain(|part| !part.is_empty());
        chosen.join(", ")
    })
}

const COMMON: &[&str] = &[
    "",
    "",
    "",
    "",
    "",
    "",
    "adopt: true",
    "deletionPolicy: Retain",
];
const GROUP: &[&[&str]] = &[
    COMMON,
    &[
        "maxConcurrency: 1",
        "maxConcurrency: 2",
        "maxConcurrency: 4",
        "maxConcurrency: 9",
        "",
    ],
    &[
        "",
        "",
        "",
        "",
        "",
        "minCpuPercent: 5",
        "computeGroups: [etl]",
        "type: short_query",
        "tag: x",
    ],
];
const RULE: &[&[&str]] = &[
    COMMON,
    &["partitionNum: 2", "sql: 'x+y'"],
    &["", "", "global: true"],
];
const POLICY: &[&[&str]] = &[
    COMMON,
    &[
        "groupRef: {name: g1}",
        "groupRef: {name: g2}",
        "groupRef: {name: shared, namespace: ns}",
        "groupRef: {name: secret, namespace: b}",
        "allQueries: true",
    ],
    &[
        "action: CancelQuery, conditions: [{metric: BeScanRows, operator: '>', value: 9}]",
        "action: RejectBigQueries, overload: {bigQueryRows: 9, watchGroupRef: {name: shared, namespace: ns}}",
        "action: SetSessionVariable, sessionVariables: {x: z}, conditions: [{metric: Username, operator: '=', value: cy}]",
    ],
];
const ROUTING: &[&[&str]] = &[
    COMMON,
    &[
        "defaultGroupRef: {name: g1}",
        "defaultGroupRef: {name: g2}",
        "defaultGroupRef: {name: shared, namespace: ns}",
        "defaultGroupRef: {name: old, namespace: ns}",
        "defaultGroupRef: {name: secret, namespace: b}",
    ],
    &[
        "",
        "",
        "blockRuleRefs: [{name: r1}]",
        "queryTimeout: 1m",
        "resourceTags: [etl]",
    ],
    &["", "priority: 100"],
];
const SCHEDULE: &[&[&str]] = &[
    &["", "timeZone: UTC, windows: [{from: '10:00', to: '20:00'}]"],
    &[
        "groups: [{groupRef: {name: g1}, set: {maxConcurrency: 3}}]",
        "groups: [{groupRef: {name: g1}, set: {maxConcurrency: 9}}]",
        "groups: [{groupRef: {name: shared, namespace: ns}, set: {maxConcurrency: 1}}]",
    ],
];

/// Each name keeps its identity, as the API server demands.
fn apply(
    names: &'static [(&str, &str)],
    parts: &'static [&[&str]],
    more: &'static str,
) -> impl Strategy<Value = Deed> {
    (select(names), joined(parts)).prop_map(move |((name, identity), spec)| {
        let mut parts = vec![identity, &spec, more];
        parts.retain(|part| !part.is_empty());
        Deed::Apply(format!("{name}@a"), parts.join(", "))
    })
}

fn deeds(dialect: &str) -> impl Strategy<Value = Vec<Deed>> + use<> {
    const GROUPS: &[(&str, &str)] = &[
        ("wg/g1", ""),
        ("wg/g2", ""),
        ("wg/g3", ""),
        ("wg/twin", "name: g1"),
        ("wg/old", ""),
    ];
    const ACCOUNTS: &[(&str, &str)] = &[
        ("ar/ann", "user: ann"),
        ("ar/twin", "user: ann"),
        ("ar/team", "role: team"),
        ("ar/cy", "user: cy"),
        ("ar/crew", "role: crew"),
        ("ar/own", "user: sluice"),
        ("ar/all", "allUsers: true"),
    ];
    let deed = prop_oneof![
        6 => apply(GROUPS, GROUP, size(dialect)),
        2 => apply(&[("sbr/r1", "")], RULE, ""),
        3 => apply(&[("wp/p1", ""), ("wp/p2", "")], POLICY, ""),
        7 => apply(ACCOUNTS, ROUTING, ""),
        2 => apply(&[("ws/s1", "")], SCHEDULE, ""),
        1 => any::<Index>().prop_map(Deed::Delete),
        1 => any::<Index>().prop_map(Deed::Orphan),
        2 => any::<Index>().prop_map(Deed::Pause),
        2 => (0..6_usize).prop_map(Deed::Pass),
        6 => Just(Deed::Pass(1000)),
        1 => select(vec![Deed::Wait, Deed::Wait, Deed::DeleteNamespace]),
    ];
    vec(deed, 10..60)
}

/// The fields that a group cannot do without.
fn size(dialect: &str) -> &'static str {
    match dialect {
        "doris-2.0" | "selectdb" => "cpuShare: 1, memoryLimit: 5",
        name if name.starts_with("starrocks") => "cpuWeight: 1, maxMemoryPercent: 5",
        _ => "",
    }
}

fn cases() -> impl Strategy<Value = (Setting, Vec<Deed>)> {
    let mut dialects = [dialects(), vec!["doris-4"; 3]].concat();
    dialects.retain(|dialect| *dialect != "kylin");
    let slices = select(vec![None, Some(1), Some(1000)]);
    (select(dialects), slices, any::<bool>()).prop_flat_map(|(dialect, slice, uses_parts)| {
        (
            Just(Setting {
                dialect,
                slice,
                uses_parts,
            }),
            deeds(dialect),
        )
    })
}

fn with_two_tenants(setting: Setting) -> Rig {
    let mut rig = setting.lived_in();
    let size = size(setting.dialect);
    let reserved = if size.contains("memoryLimit") {
        "memoryLimit: 20"
    } else {
        ""
    };
    let quota = format!("groups: {MOST_GROUPS}, maxConcurrency: {MOST_SLOTS}, {reserved}");
    let lent =
        "namespaces: [a], users: ['a*', sluice], roles: [team], sharedGroupRefs: [{name: shared}]";
    let queue = if setting.dialect.starts_with("starrocks") {
        ""
    } else {
        "maxQueueSize: 9, queueTimeout: 1m,"
    };
    rig.install(&[
        ("et/a", &format!("{lent}, quota: {{{quota}}}")),
        (
            "et/b",
            &format!("namespaces: [b], users: [cy], quota: {{{reserved}}}"),
        ),
        ("wg/shared", &format!("maxConcurrency: 2, {queue} {size}")),
        ("wg/secret@b", &format!("maxConcurrency: 3, {size}")),
        ("ar/secret@b", "user: cy, defaultGroupRef: {name: secret}"),
    ]);
    rig.sent.clear();
    rig
}

fn hostile_ids(rig: &Rig) -> Vec<Id> {
    let ids = rig.resources.keys();
    ids.filter(|id| *id.namespace == *"a").cloned().collect()
}

fn act(rig: &mut Rig, deed: &Deed) {
    let ids = hostile_ids(rig);
    let pick = |index: &Index| ids.get(index.index(ids.len().max(1)));
    match deed {
        Deed::Apply(name, spec) => drop(rig.apply(name, spec)),
        Deed::Delete(index) => pick(index).into_iter().for_each(|id| rig.delete_id(id)),
        Deed::Orphan(index) => pick(index).into_iter().for_each(|id| rig.orphan(id)),
        Deed::Pause(index) => {
            if let Some(id) = pick(index) {
                rig.resources.get_mut(id).unwrap().paused_until = Some(rig.after(3600));
            }
        }
        Deed::DeleteNamespace => ids.iter().for_each(|id| rig.delete_id(id)),
        Deed::Pass(writes) => drop(rig.pass(&mut writes.clone())),
        Deed::Wait => rig.advance(12 * 3600),
    }
}

/// The rig's engine fails the test if a statement leaves ann with a default group that she may not
/// use.
#[test]
fn a_role_loses_its_grant_after_its_members_have_left_the_group() {
    let narrowings = [
        "namespaces: []",
        "namespaces: [a], users: ['a*'], sharedGroupRefs: [{name: shared}]",
        "namespaces: [a], users: ['a*'], roles: [team]",
    ];
    for narrowed in narrowings {
        let mut rig = with_two_tenants(Setting {
            dialect: "doris-4",
            slice: Some(1),
            uses_parts: false,
        });
        let before = rig.engine.items.clone();
        let routing = "role: team, defaultGroupRef: {name: shared, namespace: ns}";
        rig.install(&[("ar/team@a", routing)]);
        assert_ne!(rig.engine.items, before);
        rig.apply("et/a", narrowed);
        rig.settle();
        assert_eq!(rig.engine.items, before, "{narrowed}");
    }
}

fn is_within_the_grant(item: &ManagedItem, settings: &Settings) -> bool {
    let is_own = |name: &str| name.starts_with("a_");
    let is_usable = |group: &str| is_own(group) || group == "shared";
    let is_account = |grantee: &Grantee| match grantee {
        Grantee::Login(login) => &*login.user == "ann",
        Grantee::Role(role) => &**role == "team",
    };
    let text = settings.to_string();
    let reaches_others = [
        "short_query",
        "tag: x",
        "resourceTags",
        "global: true",
        "Username",
    ];
    if reaches_others.iter().any(|words| text.contains(words)) {
        return false;
    }
    match item {
        ManagedItem::Group {
            name,
            compute_group,
        } => {
            is_own(name)
                && compute_group.is_none()
                && settings.number("minCpuPercent").unwrap_or(0) == 0
        }
        ManagedItem::Rule(name) => is_own(name),
        ManagedItem::Policy(name) => is_own(name) && item.group_used(settings).is_some_and(is_own),
        ManagedItem::Limit { group, .. } => is_own(group),
        ManagedItem::Grant { grantee, group } => is_account(grantee) && is_usable(group),
        ManagedItem::Property { user, .. } => {
            &**user == "ann" && item.group_used(settings).is_none_or(is_usable)
        }
        ManagedItem::Binding { user, rule } => &**user == "ann" && is_own(rule),
        ManagedItem::Classifier { criteria, group } => {
            let names_account =
                criteria.user.as_deref() == Some("ann") || criteria.role.as_deref() == Some("team");
            names_account && is_usable(group)
        }
        _ => false,
    }
}

/// Replays the steps that were sent, and checks the grant and the quota after each one.
fn check_each_step(mut engine: Snapshot, steps: &[Step]) -> Result<(), TestCaseError> {
    for step in steps {
        for part in step.parts() {
            let change = &part.change;
            let content = change
                .to
                .as_ref()
                .or(change.from.as_ref())
                .cloned()
                .unwrap_or_default();
            prop_assert!(
                is_within_the_grant(&change.item, &content),
                "{:?}",
                step.statements
            );
            engine.apply(change);
        }
        let own = engine
            .groups()
            .filter(|(item, _)| item.object().unwrap().starts_with("a_"));
        let slots: Vec<i64> = own
            .map(|(_, group)| group.number("maxConcurrency").unwrap())
            .collect();
        prop_assert!(
            slots.len() <= MOST_GROUPS && !slots.contains(&0),
            "{slots:?}"
        );
        prop_assert!(slots.iter().sum::<i64>() <= MOST_SLOTS, "{slots:?}");
    }
    Ok(())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn no_statement_leaves_the_grant_or_passes_the_quota((setting, deeds) in cases()) {
        let mut rig = with_two_tenants(setting);
        let before = rig.engine.clone();
        for deed in deeds.iter().chain([&Deed::Pass(1000)]) {
            act(&mut rig, deed);
            for (id, outcome) in &rig.outcomes {
                let told = format!("{:?} {:?}", outcome.problem, outcome.notes);
                match &*id.namespace {
                    "a" => prop_assert!(!told.contains("b_secret") && !told.contains("AccountRouting secret"), "{told}"),
                    _ => prop_assert_eq!(&outcome.problem, &None, "{}", id),
                }
            }
        }
        check_each_step(before, &rig.sent)?;
    }

    #[test]
    fn taking_the_namespace_away_undoes_everything_whatever_the_tenant_does((setting, deeds) in cases()) {
        let mut rig = with_two_tenants(setting);
        let before = rig.engine.items.clone();
        let (earlier, later) = deeds.split_at(deeds.len() * 3 / 4);
        earlier.iter().for_each(|deed| act(&mut rig, deed));
        rig.apply("et/a", "namespaces: []");
        rig.sent.clear();
        later.iter().for_each(|deed| act(&mut rig, deed));
        let mut sent = std::mem::take(&mut rig.sent);
        rig.settle();
        sent.append(&mut rig.sent);
        let gives_back = |step: &Step| matches!(step.purpose, Purpose::GiveBack | Purpose::ReleaseGate);
        prop_assert!(sent.iter().all(gives_back), "{sent:?}");
        prop_assert_eq!(&rig.engine.items, &before);
    }

    #[test]
    fn no_deed_needs_the_objects_that_are_left_out((setting, deeds) in cases()) {
        let mut rig = with_two_tenants(setting);
        let (earlier, last) = deeds.split_at(deeds.len() - 2);
        earlier.iter().for_each(|deed| act(&mut rig, deed));
        rig.settle();
        for deed in last.iter().filter(|deed| !matches!(deed, Deed::Pass(_))) {
            act(&mut rig, deed);
        }
        for users in [vec![], vec!["ann".parse().unwrap()]] {
            let scope = Scope::of_users(Depth::Policies, users.into_iter().collect());
            rig.assert_that_needed_objects_suffice(scope);
        }
    }

    #[test]
    fn deleting_the_namespace_cleans_up((setting, deeds) in cases()) {
        let mut rig = with_two_tenants(setting);
        let before = rig.engine.items.clone();
        for deed in deeds.iter().chain(&[Deed::DeleteNamespace, Deed::Wait]) {
            act(&mut rig, deed);
        }
        rig.settle();
        prop_assert_eq!(hostile_ids(&rig), []);
        prop_assert_eq!(&rig.engine.items, &before);
        prop_assert!(rig.resources.contains_key(&id("wg/secret@b")));
    }
}
