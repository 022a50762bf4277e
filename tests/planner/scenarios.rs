//! Random resources over a few names, so that they often meet, on an engine of any dialect.

use std::collections::BTreeMap;

use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};
use sluice_operator::{engine::offline::dialects, model::Id};

use crate::rig::{ROLES, Rig, USERS, id};

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` widen the search.
pub fn config() -> Config {
    let mut config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 96;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(7);
    }
    config
}

/// A resource by short name, and its spec.
pub type Manifest = (String, String);

/// An engine, and how the operator goes about it.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub dialect: &'static str,
    /// How many users one pass takes. `None` is a single pass over everything.
    pub slice: Option<usize>,
    /// Whether every claim continues in parts.
    pub uses_parts: bool,
}

#[derive(Clone, Debug)]
pub enum Event {
    Apply(Manifest),
    Delete(Index),
    /// A resync that crashes after so many writes.
    Pass(usize),
    Membership(&'static str, &'static str, bool),
    /// Engages or releases every gate.
    Overload(bool),
    Pause(Index),
    PauseCluster,
    /// Lets every pause run out.
    Wait,
}

/// What the specs for an engine look like.
#[derive(Clone, Copy, PartialEq)]
enum Family {
    Doris,
    StarRocks,
    Kylin,
}

const GROUPS: [&str; 3] = ["g1", "g2", "g3"];
const RULES: [&str; 2] = ["r1", "r2"];
const POLICIES: [&str; 2] = ["p1", "p2"];

type Part = BoxedStrategy<Option<String>>;

pub fn setting() -> impl Strategy<Value = Setting> {
    // The engines that people run most get more of the cases.
    let dialects = [dialects(), vec!["doris-4", "doris-4", "starrocks-3.5"]].concat();
    let slices = select(vec![None, Some(1), Some(2), Some(1000)]);
    (select(dialects), slices, any::<bool>()).prop_map(|(dialect, slice, uses_parts)| Setting {
        dialect,
        slice,
        uses_parts,
    })
}

/// A setting, with whatever `cases` makes for it.
pub fn with<T: Strategy>(
    cases: impl Fn(Setting) -> T,
) -> impl Strategy<Value = (Setting, T::Value)> {
    setting().prop_flat_map(move |setting| (Just(setting), cases(setting)))
}

fn join(parts: Vec<Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn always(text: impl Strategy<Value: ToString> + 'static) -> Part {
    text.prop_map(|text| Some(text.to_string())).boxed()
}

fn field(name: &'static str, value: impl Strategy<Value: ToString> + 'static) -> Part {
    option::of(value.prop_map(move |value| format!("{name}: {}", value.to_string()))).boxed()
}

fn reference(names: &'static [&'static str]) -> impl Strategy<Value = String> {
    select(names).prop_map(|name| format!("{{name: {name}}}"))
}

fn references(names: &'static [&'static str]) -> impl Strategy<Value = String> {
    reference(names).prop_map(|it| format!("[{it}]"))
}

/// Resources of one kind. Each name keeps its identity, as the API server demands.
fn named(
    kind: &'static str,
    identities: Vec<(String, String)>,
    spec: impl Strategy<Value = String>,
) -> impl Strategy<Value = Manifest> {
    (select(identities), spec).prop_map(move |((name, identity), spec)| {
        (format!("{kind}/{name}"), format!("{identity}, {spec}"))
    })
}

/// With twins, each identity has two names, which makes rivals and renames.
fn identities(field: &str, names: &[&str], twins: bool) -> Vec<(String, String)> {
    let mut identities = Vec::new();
    for name in names {
        identities.push((name.to_string(), format!("{field}: {name}")));
        if twins {
            identities.push((format!("{name}-twin"), format!("{field}: {name}")));
        }
    }
    identities
}

impl Setting {
    fn family(self) -> Family {
        match self.dialect {
            "kylin" => Family::Kylin,
            name if name.starts_with("starrocks") => Family::StarRocks,
            _ => Family::Doris,
        }
    }

    fn is_doris_4(self) -> bool {
        self.dialect == "doris-4"
    }

    /// Shares go up to `most`, which decides whether groups can exceed the budget.
    fn group(self, most: u8) -> impl Strategy<Value = String> + use<> {
        let shares = || select(vec![0, most / 2, most]);
        let concurrency = always(select(&["maxConcurrency: 1", "maxConcurrency: 2"][..]));
        let queue = always(Just("maxQueueSize: 9, queueTimeout: 1m"));
        let parts = match self.family() {
            Family::Doris if self.is_doris_4() => vec![
                concurrency,
                queue,
                field("minCpuPercent", shares()),
                field("minMemoryPercent", shares()),
                field(
                    "computeGroups",
                    select(&["[default]", "[default, etl]"][..]),
                ),
            ],
            Family::Doris => vec![concurrency, queue, always(Just(SHARES))],
            Family::StarRocks => vec![
                concurrency,
                always(Just("cpuWeight: 1, maxMemoryPercent: 5")),
            ],
            Family::Kylin => vec![concurrency],
        };
        parts.prop_map(join)
    }

    fn rule(self) -> impl Strategy<Value = String> + use<> {
        let kinds: &[&str] = match self.family() {
            Family::Doris => &[
                "sql: 'x+y'",
                "sql: 'z{3}', global: true",
                "partitionNum: 2",
                "tabletNum: 9, global: true",
            ],
            Family::StarRocks => &[
                "sql: 'x+y', global: true",
                "partitionNum: 2",
                "partitionNum: 3",
            ],
            Family::Kylin => &["sql: 'x+y', global: true", "sql: 'z{3}', global: true"],
        };
        vec![always(select(kinds)), field("enabled", any::<bool>())].prop_map(join)
    }

    fn policy(self) -> impl Strategy<Value = String> + use<> {
        if self.family() == Family::Kylin {
            return Just("allQueries: true, action: RejectBigQueries, overload: {}".into()).boxed();
        }
        let actions = select(
            &[
                "action: CancelQuery, conditions: [{metric: BeScanRows, operator: '>', value: 900}]",
                "action: CancelQuery, conditions: [{metric: BeScanRows, operator: '>', value: 500}]",
                "action: RejectBigQueries, overload: {bigQueryRows: 100}",
            ][..],
        );
        let policy = (reference(&GROUPS), actions);
        let spec = |(group, action)| format!("groupRef: {group}, {action}");
        policy.prop_map(spec).boxed()
    }

    fn routing(self) -> impl Strategy<Value = String> + use<> {
        let mut parts = vec![
            field("blockRuleRefs", references(&RULES)),
            field("queryTimeout", select(&["1m", "2m"][..])),
            field("defaultGroupRef", reference(&GROUPS)),
        ];
        if self.family() == Family::Doris {
            parts.push(field("groupRefs", references(&GROUPS)));
        }
        parts.prop_map(join)
    }

    /// Any resource. It may be a rival of another, break a budget, or refer to nothing.
    fn manifest(self, adopts: bool) -> impl Strategy<Value = Manifest> + use<> {
        let roles = ROLES.map(|(role, _)| role);
        let accounts = [
            identities("user", &USERS, true),
            identities("role", &roles, true),
        ]
        .concat();
        let mut groups = GROUPS.to_vec();
        let mut rules = RULES.to_vec();
        if self.is_doris_4() {
            groups.push("normal");
        }
        if adopts {
            groups.push("old");
            rules.push("legacy");
        }
        let manifest = prop_oneof![
            3 => named("wg", identities("name", &groups, true), self.group(60)),
            2 => named("sbr", identities("name", &rules, true), self.rule()),
            2 => named("wp", identities("name", &POLICIES, true), self.policy()),
            4 => named("ar", accounts, self.routing()),
        ];
        let adoption = prop::bool::weighted(if adopts { 0.3 } else { 0.0 });
        (manifest, adoption)
            .prop_map(|((name, spec), adopt)| (name, format!("adopt: {adopt}, {spec}")))
    }

    /// Resources that are no rivals and fit every budget. Those that the dialect cannot honour are
    /// left out, so all of them can be Ready together.
    pub fn consistent(self) -> impl Strategy<Value = Vec<Manifest>> + use<> {
        let accounts = [
            identities("user", &USERS, false),
            identities("role", &["team"], false),
        ];
        let other = prop_oneof![
            2 => named("ar", accounts.concat(), self.routing()),
            1 => named("wp", identities("name", &POLICIES, false), self.policy()),
        ];
        let others = btree_map(0..6, other, 0..6);
        (vec(self.group(32), 3), vec(self.rule(), 2), others).prop_map(
            move |(groups, rules, others)| {
                let groups = GROUPS.iter().map(|name| format!("wg/{name}")).zip(groups);
                let rules = RULES.iter().map(|name| format!("sbr/{name}")).zip(rules);
                let all: BTreeMap<_, _> = groups.chain(rules).chain(others.into_values()).collect();
                self.honoured(all.into_iter().collect())
            },
        )
    }

    fn honoured(self, mut manifests: Vec<Manifest>) -> Vec<Manifest> {
        let mut rig = Setting {
            slice: None,
            ..self
        }
        .lived_in();
        rig.sync(&manifests);
        rig.settle();
        manifests.retain(|(name, _)| rig.problem(name).is_none());
        manifests
    }

    /// `adopts` lets resources take over what people have made.
    pub fn history(self, adopts: bool) -> impl Strategy<Value = Vec<Event>> + use<> {
        let membership = (
            select(vec!["team", "crew"]),
            select(&USERS[..]),
            any::<bool>(),
        );
        let event = prop_oneof![
            16 => self.manifest(adopts).prop_map(Event::Apply),
            4 => any::<Index>().prop_map(Event::Delete),
            4 => (0..8_usize).prop_map(Event::Pass),
            4 => Just(Event::Pass(1000)),
            3 => membership.prop_map(|(role, user, member)| Event::Membership(role, user, member)),
            3 => any::<bool>().prop_map(Event::Overload),
            1 => any::<Index>().prop_map(Event::Pause),
            1 => Just(Event::PauseCluster),
            2 => Just(Event::Wait),
        ];
        vec(event, 0..50)
    }

    /// An engine that people have already worked on.
    pub fn lived_in(self) -> Rig {
        let mut rig = Rig::on(self.dialect);
        rig.slice = self.slice;
        if self.uses_parts {
            rig.claim_room = 0;
        }
        let made: &[(&str, &str)] = match self.family() {
            Family::Doris if self.is_doris_4() => &[
                ("wg/normal", "maxQueueSize: 7"),
                ("wg/old", "minCpuPercent: 4"),
                ("sbr/legacy", "cardinality: 1000"),
                ("wp/guard", GUARD),
                ("ar/x", BOB),
            ],
            Family::Doris => &[
                ("wg/old", SHARES),
                ("sbr/legacy", "cardinality: 1000"),
                ("ar/x", BOB),
            ],
            Family::StarRocks => &[
                ("wg/old", "cpuWeight: 1, maxMemoryPercent: 5"),
                ("wp/guard", GUARD),
                ("ar/x", "user: bob, queryTimeout: 5m"),
            ],
            Family::Kylin => &[],
        };
        for (name, spec) in made {
            // The oldest releases lack some of these.
            rig.try_by_hand(name, spec).ok();
        }
        if self.family() == Family::Kylin {
            // Only people make projects.
            for project in GROUPS.iter().chain(&["old"]) {
                rig.by_hand(&format!("wg/{project}"), "");
            }
        }
        rig
    }
}

const SHARES: &str = "cpuShare: 10, memoryLimit: 5";
const GUARD: &str = "groupRef: {name: old}, action: CancelQuery, \
    conditions: [{metric: BeScanRows, operator: '>', value: 5000}]";
const BOB: &str =
    "user: bob, defaultGroupRef: {name: old}, blockRuleRefs: [{name: legacy}], queryTimeout: 5m";

impl Rig {
    pub fn play(&mut self, events: &[Event]) {
        for event in events {
            match event {
                Event::Apply((name, spec)) => drop(self.apply(name, spec)),
                Event::Delete(index) => {
                    if let Some(id) = self.pick(index) {
                        self.delete_id(&id);
                    }
                }
                Event::Pass(writes) => drop(self.pass(&mut writes.clone())),
                Event::Membership(role, user, member) => self.set_member(role, user, *member),
                Event::Overload(is_overloaded) => self.overload(*is_overloaded),
                Event::Pause(index) => {
                    let until = self.after(3600);
                    if let Some(id) = self.pick(index) {
                        self.resources.get_mut(&id).unwrap().paused_until = Some(until);
                    }
                }
                Event::PauseCluster => self.cluster.paused_until = Some(self.after(3600)),
                Event::Wait => self.advance(3601),
            }
        }
    }

    fn pick(&self, index: &Index) -> Option<Id> {
        let at = index.index(self.resources.len().max(1));
        self.resources.keys().nth(at).cloned()
    }

    pub fn overload(&mut self, is_overloaded: bool) {
        for name in POLICIES {
            for id in [id(&format!("wp/{name}")), id(&format!("wp/{name}-twin"))] {
                let nodes = self.gates.entry(id).or_default();
                nodes.clear();
                if is_overloaded {
                    nodes.insert("node".into());
                }
            }
        }
    }

    /// Applies these and deletes all others, as a sync with pruning does.
    pub fn sync(&mut self, manifests: &[Manifest]) {
        let mut surplus: Vec<Id> = self.resources.keys().cloned().collect();
        surplus.retain(|known| !manifests.iter().any(|(name, _)| id(name) == *known));
        for id in surplus {
            self.delete_id(&id);
        }
        for (name, spec) in manifests {
            self.apply(name, spec);
        }
    }
}
