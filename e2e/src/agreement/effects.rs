//! What is Ready has the effect that a query can show.
//!
//! The expectations follow from the specs and the manual alone. A resource that lacks an effect is
//! excused only if its Ready message names what takes that effect away.

use std::time::Duration;

use anyhow::ensure;
use serde_json::Value;

use super::case::Resource;
use super::choices::{FILLER, MEMBERS, SHORT_TIMEOUT};
use super::probe::{Fate, HELD, Probe, sign_in};
use super::trial::{Count, Trial};
use crate::engine::PASSWORD;
use crate::object::Kind;
use crate::sql::Session;
use crate::wait::{OrFail, poll};
use crate::{Object, dialect};

/// Limits above this are not tried, since a query or a connection would be needed for each place.
const SMALL: u64 = 3;

/// A resource with its status.
type Installed = (Resource, Object);

/// An effect that a Ready resource should have, and how that turned out.
struct Effect {
    of: Installed,
    what: String,
    holds: bool,
    /// The words, any of which in the Ready message explains why it does not hold.
    excuses: Vec<String>,
}

impl Trial<'_> {
    pub fn test_effects(&mut self) {
        let mut effects = Vec::new();
        for user in self.case.users() {
            effects.extend(self.default_group(user));
            effects.extend(self.timeout(user));
            effects.extend(self.connections(user));
        }
        for rule in self.active(Kind::RULE) {
            effects.extend(self.blocking(&rule));
        }
        for policy in self.active(Kind::POLICY) {
            effects.extend(self.session_variables(&policy));
        }
        self.judge(effects);
    }

    /// Fills each small group, and asks for `explain`'s verdicts while it is full.
    pub fn test_full_groups(&mut self) {
        if dialect::is_like_2_0() {
            return;
        }
        for group in self.active(Kind::GROUP) {
            let mut fields = group.0.fields();
            for (schedule, _) in self.active(Kind::SCHEDULE) {
                let entry = &schedule.fields()["groups"][0];
                if entry["groupRef"]["name"] == group.0.name {
                    fields["maxConcurrency"] = entry["set"]["maxConcurrency"].clone();
                }
            }
            if let Some(slots @ ..=SMALL) = fields["maxConcurrency"].as_u64() {
                self.fill(&group, &fields, slots);
            }
        }
    }

    fn fill(&mut self, group: &Installed, fields: &Value, slots: u64) {
        let engine = &self.world.engine;
        let name = fields["name"].as_str().unwrap_or(group.0.name);
        let variable = if engine.is_starrocks {
            "resource_group"
        } else {
            "workload_group"
        };
        let send = || {
            let session = sign_in(engine, FILLER);
            session
                .query(&format!("SET {variable} = '{name}'"))
                .or_fail();
            Probe::send_on(engine, session, HELD)
        };
        let running: Vec<Probe> = (0..slots).map(|_| send()).collect();
        let comparisons = self.compare_verdicts_in(name);
        let excess = send();

        let has_queue = fields["maxQueueSize"].as_u64() > Some(0);
        let expected: &[Fate] = match (engine.is_starrocks, has_queue) {
            (true, _) => &[Fate::Waits, Fate::Rejected],
            (false, true) => &[Fate::Waits],
            (false, false) => &[Fate::Rejected],
        };
        let mut effects = vec![Effect {
            of: group.clone(),
            what: format!("after {slots} queries, the next is {:?}", excess.seen),
            holds: expected.contains(&excess.seen.fate) || excess.seen.is_blocked(),
            excuses: Vec::new(),
        }];
        if excess.seen.fate == Fate::Waits {
            effects.extend(self.gates_of(group.0.name));
        }
        drop((excess, running));
        self.note_verdicts(comparisons);
        self.judge(effects);
    }

    fn judge(&mut self, effects: Vec<Effect>) {
        self.report.add(Count::Effects, effects.len());
        for effect in effects {
            let (resource, object) = &effect.of;
            let is_named = |excuse: &String| object.message().contains(excuse);
            if !effect.holds && !effect.excuses.iter().any(is_named) {
                let (id, what) = (resource.id(), effect.what);
                self.report.disagree(format!("{id} is Ready, but {what}"));
            }
        }
    }

    /// The resources of a kind that are Ready and enabled.
    fn active(&self, kind: Kind) -> Vec<Installed> {
        let mut active = self.installed.clone();
        active.retain(|(resource, object)| {
            resource.kind == kind && object.is_ready() && resource.fields()["enabled"] != false
        });
        active
    }

    /// The routings that cover a user and set a field, each with its rank in precedence.
    fn routings(&self, user: &str, field: &str) -> Vec<((i64, u8), &Installed)> {
        let mut routings = Vec::new();
        for installed in &self.installed {
            let fields = installed.0.fields();
            let closeness = if fields["user"] == user {
                2
            } else if fields["role"].is_string() && MEMBERS.contains(&user) {
                1
            } else if fields["allUsers"] == true {
                0
            } else {
                continue;
            };
            if !fields[field].is_null() {
                let priority = fields["priority"].as_i64().unwrap_or(0);
                routings.push(((priority, closeness), installed));
            }
        }
        routings
    }

    /// The routing that decides a field for a user, if it is Ready, and its value.
    fn winner(&self, user: &str, field: &str) -> Option<(Installed, Value)> {
        let routings = self.routings(user, field).into_iter();
        let (_, winner) = routings.max_by_key(|(rank, _)| *rank)?;
        let value = winner.0.fields()[field].clone();
        winner.1.is_ready().then(|| (winner.clone(), value))
    }

    fn default_group(&self, user: &str) -> Option<Effect> {
        let (routing, reference) = self.winner(user, "defaultGroupRef")?;
        // Where classifiers have conditions, `explain` is the judge.
        if !self.routings(user, "classifiers").is_empty() {
            return None;
        }
        let seen = Probe::send(&self.world.engine, user, HELD).seen.clone();
        let Some(group) = seen.group.clone() else {
            // The other rejections are the effects of rules and of groups without slots.
            let is_denied = seen.error.contains("denied") && !seen.is_blocked();
            return is_denied.then(|| Effect {
                of: routing,
                what: format!("a query of {user} fails: {}", seen.error),
                holds: false,
                excuses: vec!["policy".into()],
            });
        };
        let mut excuses = vec![format!("sessions of user {user}")];
        if routing.0.fields()["user"] != user {
            excuses.push(user.into());
        }
        excuses.extend((!group.is_empty()).then(|| format!("group {group}")));
        Some(Effect {
            of: routing,
            what: format!("a query of {user} runs in group {group:?}"),
            holds: reference["name"] == group,
            excuses,
        })
    }

    fn timeout(&self, user: &str) -> Option<Effect> {
        let (routing, timeout) = self.winner(user, "queryTimeout")?;
        if timeout != SHORT_TIMEOUT || dialect::is_like_2_0() {
            return None;
        }
        let mut probe = Probe::send(&self.world.engine, user, HELD);
        (probe.seen.fate == Fate::Runs).then(|| Effect {
            of: routing,
            what: format!("a query of {user} outlasts {SHORT_TIMEOUT}"),
            holds: probe.times_out(),
            excuses: vec!["query_timeout".into()],
        })
    }

    fn connections(&self, user: &str) -> Option<Effect> {
        let (routing, most) = self.winner(user, "maxUserConnections")?;
        let most = most.as_u64().filter(|most| *most <= SMALL)?;
        let connect = |_| Session::connect(&self.world.engine.address, user, PASSWORD);
        let sessions: Vec<_> = (0..=most).map(connect).collect();
        Some(Effect {
            of: routing,
            what: format!("{user} can open more than {most} connections"),
            holds: sessions.iter().any(Result::is_err),
            excuses: Vec::new(),
        })
    }

    /// Sends a rule's statement as each user whom the rule binds.
    fn blocking(&self, rule: &Installed) -> Vec<Effect> {
        let Some(statement) = rule.0.target else {
            return Vec::new();
        };
        let lists_it = |(_, (routing, object)): &(_, &Installed)| {
            let references = routing.fields()["blockRuleRefs"].to_string();
            object.is_ready() && references.contains(rule.0.name)
        };
        let mut users = self.case.users();
        users.retain(|user| self.routings(user, "blockRuleRefs").iter().any(lists_it));
        if rule.0.fields()["global"] == true {
            users = vec![FILLER];
        } else if statement.starts_with("DROP") {
            // These users lack the privilege, which would hide what the rule does.
            users.clear();
        }
        let verb = statement.split(' ').next().unwrap_or_default();
        let effect = |user| {
            let seen = Probe::send(&self.world.engine, user, statement)
                .seen
                .clone();
            Effect {
                of: rule.clone(),
                what: format!("{user} sends {statement}, and that is {seen:?}"),
                // An engine may refuse a query for its group before it tries the rules.
                holds: seen.fate == Fate::Rejected,
                excuses: vec![format!("begin with {verb}")],
            }
        };
        users.into_iter().map(effect).collect()
    }

    fn session_variables(&self, policy: &Installed) -> Option<Effect> {
        let fields = policy.0.fields();
        let (name, value) = fields["sessionVariables"].as_object()?.iter().next()?;
        let user = fields["conditions"][0]["value"].as_str()?;
        let session = sign_in(&self.world.engine, user);
        // A real frontend applies its policies every ten seconds.
        let outcome = poll(Duration::from_secs(25), || {
            let rows = session.query(&format!("SHOW VARIABLES LIKE '{name}'"))?;
            ensure!(*value == rows[0]["Value"]);
            Ok(())
        });
        Some(Effect {
            of: policy.clone(),
            what: format!("a session of {user} does not get {name} = {value}"),
            holds: outcome.is_ok(),
            excuses: vec!["only one policy".into()],
        })
    }

    /// A query waits in this group, so each of its gates must engage.
    fn gates_of(&self, group: &str) -> Vec<Effect> {
        let mut gates = self.active(Kind::POLICY);
        gates.retain(|(gate, _)| {
            let fields = gate.fields();
            fields["overload"].is_object() && fields["groupRef"]["name"] == group
        });
        let effect = |gate: Installed| {
            let engaged = poll(Duration::from_secs(20), || {
                ensure!(
                    self.world
                        .get(gate.0.id())
                        .is_some_and(|it| it.is("Engaged"))
                );
                Ok(())
            });
            Effect {
                of: gate,
                what: format!("it does not engage while a query waits in group {group}"),
                holds: engaged.is_ok(),
                excuses: Vec::new(),
            }
        };
        gates.into_iter().map(effect).collect()
    }
}
