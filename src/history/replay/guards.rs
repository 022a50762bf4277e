//! Rules and policies, as far as the history can tell what they would have done.

use crate::{
    api::{Metric, Operator},
    history::queries::{History, Profile, Query},
    model::{Clause, Desired, Id, Name, Policy, Problem, Rule, Snapshot, User},
    resolve::{Resolution, Resolved},
};

/// A rule or a policy at one moment.
pub struct Guard {
    pub id: Id,
    pub name: Name,
    /// It is enabled, has not expired, and the engine honours it.
    pub is_on: bool,
    scope: Scope,
    /// Or why the history cannot tell which queries it catches.
    pub test: Result<Test, String>,
}

/// The queries that a guard looks at.
enum Scope {
    Rule {
        is_global: bool,
    },
    Policy {
        group: Option<Name>,
        users: Vec<User>,
    },
}

pub enum Test {
    /// The position of a rule in [`History::rules`].
    Text(usize),
    /// A policy acts once each of these metrics has reached its value.
    Thresholds {
        least: Vec<(Metric, u64)>,
        cancels: bool,
    },
}

impl Guard {
    /// `None` for a resource of another kind, or one that is going away.
    pub fn new(
        resolved: &Resolved,
        problem: Option<&Problem>,
        resolution: &Resolution,
        history: &History,
    ) -> Option<Self> {
        if resolved.resource.is_terminating() {
            return None;
        }
        let desired = resolved.desired().ok()?;
        let (fields, scope, test) = match desired {
            Desired::Rule(rule) => (
                &*rule.fields,
                rule_scope(rule),
                text_test(resolved.id(), history),
            ),
            Desired::Policy(policy) => (
                &policy.fields,
                policy_scope(policy, resolution)?,
                policy_test(policy),
            ),
            _ => return None,
        };
        let is_enabled = fields.get("enabled").is_none_or(|enabled| enabled == true);
        Some(Self {
            id: resolved.id().clone(),
            name: desired.name()?.clone(),
            is_on: is_enabled && problem.is_none(),
            scope,
            test,
        })
    }

    pub fn is_rule(&self) -> bool {
        matches!(self.scope, Scope::Rule { .. })
    }

    /// Whether it looks at the queries of this profile, while they are in this group.
    pub fn covers(&self, profile: &Profile, group: &str, engine: &Snapshot) -> bool {
        match &self.scope {
            Scope::Rule { is_global: true } => true,
            Scope::Rule { is_global: false } => profile
                .user
                .parse()
                .is_ok_and(|user| engine.rules_of(&user).any(|rule| *rule == self.name)),
            Scope::Policy {
                group: watched,
                users,
            } => {
                watched.as_deref().is_none_or(|watched| watched == group)
                    && users
                        .iter()
                        .all(|user| user.eq_ignore_ascii_case(&profile.user))
            }
        }
    }

    pub fn matches_text(&self, profile: &Profile) -> bool {
        matches!(&self.test, Ok(Test::Text(position)) if profile.matches.contains(position))
    }

    pub fn cancels(&self) -> bool {
        self.is_on && matches!(self.test, Ok(Test::Thresholds { cancels: true, .. }))
    }

    /// How long the query would run before this policy acts on it, if it does. The history has only
    /// a query's final scans and memory, so those count as reached at its end.
    pub fn acts_after(&self, query: &Query) -> Option<u32> {
        let Ok(Test::Thresholds { least, .. }) = &self.test else {
            return None;
        };
        let mut after = 0;
        for (metric, least) in least {
            if measure(query, *metric)? < *least {
                return None;
            }
            after = after.max(match metric {
                Metric::QueryTime => *least as u32,
                _ => query.timing.running,
            });
        }
        Some(after)
    }

    /// Whether the engine compares each backend's part, where the history has only their sum.
    pub fn overcounts(&self) -> bool {
        let is_summed = |(metric, _): &(Metric, u64)| {
            matches!(
                metric,
                Metric::BeScanRows | Metric::BeScanBytes | Metric::CpuTime
            )
        };
        matches!(&self.test, Ok(Test::Thresholds { least, .. }) if least.iter().any(is_summed))
    }
}

/// A query's final value of a metric, in the unit of a policy's threshold.
pub fn measure(query: &Query, metric: Metric) -> Option<u64> {
    match metric {
        Metric::QueryTime => Some(query.timing.running.into()),
        Metric::CpuTime => Some(query.cost.cpu_millis),
        Metric::BeScanRows => Some(query.cost.scan_rows),
        Metric::BeScanBytes => Some(query.cost.scan_bytes),
        Metric::QueryBeMemoryBytes => Some(query.cost.memory_bytes),
        Metric::BeScanBytesFromRemoteStorage | Metric::Username => None,
    }
}

fn rule_scope(rule: &Rule) -> Scope {
    Scope::Rule {
        is_global: rule
            .fields
            .get("global")
            .is_some_and(|global| global == true),
    }
}

fn text_test(id: &Id, history: &History) -> Result<Test, String> {
    let position = history.rules.iter().position(|(tried, _)| tried == id);
    let position = position.ok_or("it was not tried on the history")?;
    match &history.rules[position].1 {
        Some(why) => Err(why.to_string()),
        None => Ok(Test::Text(position)),
    }
}

/// `None` if its group is missing.
fn policy_scope(policy: &Policy, resolution: &Resolution) -> Option<Scope> {
    let mut group = None;
    if let Some(id) = &policy.group {
        let resolved = resolution
            .resources
            .iter()
            .find(|resolved| resolved.id() == id)?;
        group = Some(resolved.desired().ok()?.name()?.clone());
    }
    let mut users = Vec::new();
    for clause in policy.clauses.iter() {
        if let Clause::User(user) = clause {
            users.push(user.clone());
        }
    }
    Some(Scope::Policy { group, users })
}

fn policy_test(policy: &Policy) -> Result<Test, String> {
    if policy.overload.is_some() {
        return Err("the history does not record what the planner expected a query to scan".into());
    }
    let mut least = Vec::new();
    for clause in policy.clauses.iter() {
        let Clause::Threshold(metric, operator, value) = clause else {
            continue;
        };
        if *metric == Metric::BeScanBytesFromRemoteStorage {
            return Err("Sluice does not read the scans of remote storage from the history".into());
        }
        let value = value.number().unwrap_or(0).max(0) as u64;
        match operator {
            Operator::Above => least.push((*metric, value + 1)),
            Operator::AtLeast => least.push((*metric, value)),
            _ => {
                return Err(format!(
                    "with {}, it depends on when a backend looks at a query",
                    operator.symbol()
                ));
            }
        }
    }
    let cancels = policy.clauses.contains(&Clause::Cancel);
    Ok(Test::Thresholds { least, cancels })
}
