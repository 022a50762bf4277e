//! One case: what an administrator has done by hand, and two versions of some resources.

use std::fmt;

use engine_sim::Engine;
use fastrand::Rng;
use serde_json::Value;

use super::choices::{self, Ban, Choice, FILLER, MEMBERS, NUMBERED_USER, Pin, ROLE};
use crate::dialect;
use crate::namespace::fields;
use crate::object::{Id, Kind};

pub struct Case {
    pub engine: Engine,
    pub seed: u64,
    pub(super) by_hand: Vec<String>,
    pub(super) globals: Vec<String>,
    pub(super) pin: Option<&'static Pin>,
    /// The resources as they are first applied. The EngineCluster is the first.
    pub(super) resources: Vec<Resource>,
    /// Later versions of some of them.
    pub(super) edits: Vec<Resource>,
}

#[derive(Clone)]
pub(super) struct Resource {
    pub kind: Kind,
    pub name: &'static str,
    /// The inside of a YAML flow mapping.
    pub spec: String,
    /// For a rule, a statement that it is meant to block.
    pub target: Option<&'static str>,
}

impl Resource {
    fn new(kind: Kind, name: &'static str, fields: Vec<String>) -> Self {
        Self {
            kind,
            name,
            spec: fields.join(", "),
            target: None,
        }
    }

    pub fn id(&self) -> Id<'static> {
        Id {
            kind: self.kind,
            name: self.name,
        }
    }

    pub fn fields(&self) -> Value {
        fields(&self.spec)
    }

    /// A version that every engine takes, if this is a resource that others refer to.
    pub fn plain(&self) -> Option<Self> {
        let spec = match self.name {
            "warehouse" | "adhoc" | "etl" => "",
            "first" | "second" => "partitionNum: 1000",
            _ => return None,
        };
        Some(Self::new(self.kind, self.name, vec![spec.into()]))
    }
}

impl Case {
    pub fn generate(engine: Engine, seed: u64) -> Self {
        let mut dice = Dice {
            engine,
            rng: Rng::with_seed(seed),
        };
        let by_hand = dice.statements(choices::BY_HAND);
        let globals = dice.statements(choices::GLOBALS);
        let mut pins = Vec::from_iter(choices::PINS);
        pins.retain(|Pin(engines, ..)| engines.contains(&engine));
        let pin = dice.rng.choice(pins);
        let mut resources = dice.resources();
        resources.retain(|resource| dice.chance(chance_of(resource)));
        let mut edits = dice.resources();
        edits.retain(|edit| resources.iter().any(|it| it.name == edit.name) && dice.chance(40));
        Self {
            engine,
            seed,
            by_hand,
            // Undoing the pin would undo the other value of that variable too.
            pin: pin.filter(|_| dice.chance(20) && !globals.concat().contains("workload_group")),
            globals,
            resources,
            edits,
        }
    }

    /// The users whom routings can cover.
    pub(super) fn users(&self) -> Vec<&'static str> {
        let mut users = vec!["ann", MEMBERS[0], MEMBERS[1]];
        if self.engine.is_starrocks() {
            users.push(NUMBERED_USER);
        }
        users
    }
}

/// The percentage of cases that have a resource.
fn chance_of(resource: &Resource) -> u8 {
    match resource.name {
        _ if resource.plain().is_some() => 100,
        "built-in" | "night" => 30,
        _ => 60,
    }
}

struct Dice {
    engine: Engine,
    rng: Rng,
}

impl Dice {
    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn one_of(&mut self, alternatives: &[&'static str]) -> &'static str {
        alternatives[self.rng.usize(..alternatives.len())]
    }

    fn draw(&mut self, table: &[Choice]) -> Vec<String> {
        let mut drawn = Vec::new();
        for Choice(engines, percent, alternatives) in table {
            if engines.contains(&self.engine) && self.chance(*percent) {
                drawn.push(self.one_of(alternatives).into());
            }
        }
        drawn
    }

    fn statements(&mut self, table: &[Choice]) -> Vec<String> {
        let required = match self.engine {
            Engine::Doris2_0 | Engine::SelectDb => "'cpu_share'='10', 'memory_limit'='5%', ",
            _ => "",
        };
        let script = self.draw(table).join("; ").replace("{required}", required);
        script.split_terminator("; ").map(String::from).collect()
    }

    /// A version of every resource that a case can have.
    fn resources(&mut self) -> Vec<Resource> {
        let cluster = self.draw(choices::CLUSTER);
        let mut resources = vec![Resource::new(Kind::CLUSTER, "warehouse", cluster)];
        for name in ["adhoc", "etl"] {
            resources.push(Resource::new(Kind::GROUP, name, self.draw(choices::GROUP)));
        }
        resources.push(self.built_in_group());
        resources.extend(["first", "second"].map(|name| self.rule(name)));
        for name in ["guard", "shield"] {
            let mut fields = self.draw(choices::POLICY);
            if !fields.is_empty() {
                fields.extend(self.chance(15).then(|| "enabled: false".into()));
                resources.push(Resource::new(Kind::POLICY, name, fields));
            }
        }
        resources.push(self.routing("ann", "user: ann".into()));
        resources.push(self.routing("bob", "user: bob".into()));
        resources.push(self.routing("analysts", format!("role: {ROLE}")));
        let everyone = format!("allUsers: true, exceptUsers: [{FILLER}]");
        resources.push(self.routing("everyone", everyone));
        if self.engine.is_starrocks() {
            resources.push(self.routing("numbered", format!("user: '{NUMBERED_USER}'")));
        }
        let slots = self.rng.u8(1..=2);
        let night =
            format!("groups: [{{groupRef: {{name: adhoc}}, set: {{maxConcurrency: {slots}}}}}]");
        resources.push(Resource::new(Kind::SCHEDULE, "night", vec![night]));
        resources
    }

    fn built_in_group(&mut self) -> Resource {
        let name = if self.engine.is_starrocks() {
            "default_wg"
        } else {
            "normal"
        };
        let mut fields = vec![format!("name: {name}")];
        fields.extend(self.draw(choices::GROUP));
        Resource::new(Kind::GROUP, "built-in", fields)
    }

    fn rule(&mut self, name: &'static str) -> Resource {
        let mut bans = Vec::from_iter(choices::BANS);
        bans.retain(|Ban(engines, ..)| engines.contains(&self.engine));
        let Ban(_, terms, target) = bans[self.rng.usize(..bans.len())];
        let is_global = match (self.engine.is_starrocks(), terms.starts_with("sql")) {
            (true, true) => self.chance(95),
            (true, false) => self.chance(5),
            (false, _) => self.chance(40),
        };
        let mut fields = vec![terms.to_string(), format!("global: {is_global}")];
        fields.extend(self.chance(10).then(|| "enabled: false".into()));
        Resource {
            target: Some(target),
            ..Resource::new(Kind::RULE, name, fields)
        }
    }

    fn routing(&mut self, name: &'static str, account: String) -> Resource {
        let has_properties = !self.engine.is_starrocks() || !account.starts_with("role");
        let mut fields = vec![account];
        if self.chance(90) {
            let group = self.one_of(&["adhoc", "etl"]);
            fields.push(format!("defaultGroupRef: {{name: {group}}}"));
        }
        fields.extend(self.draw(choices::ROUTING));
        if has_properties {
            fields.extend(self.draw(choices::USER_PROPERTIES));
        }
        Resource::new(Kind::ROUTING, name, fields)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let dialect = dialect::within(self.engine, dialect::name);
        writeln!(f, "Seed {} on {dialect}", self.seed)?;
        for statement in self.by_hand.iter().chain(&self.globals) {
            writeln!(f, "  by hand: {statement}")?;
        }
        for (verb, resources) in [("apply", &self.resources), ("edit", &self.edits)] {
            for resource in resources {
                writeln!(f, "  {verb} {}: {{{}}}", resource.id(), resource.spec)?;
            }
        }
        if let Some(Pin(_, statement, _)) = self.pin {
            writeln!(f, "  then by hand: {statement}")?;
        }
        Ok(())
    }
}
