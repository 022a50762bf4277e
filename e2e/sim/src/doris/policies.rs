//! Workload policies. The simulator carries out those that run in the frontend, and only stores
//! those that a backend would enforce.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::privileges::Privilege;
use super::{Context, variables};
use crate::options::Engine;
use crate::reply::{Reply, Result, Rows};
use crate::sql::Parser;

const USERNAME: &str = "username";
const SET_VARIABLE: &str = "set_session_variable";

pub struct Policy {
    pub group: Option<u64>,
    id: u64,
    conditions: Vec<Condition>,
    actions: Vec<Action>,
    priority: i64,
    enabled: bool,
    version: u64,
}

struct Condition {
    metric: String,
    operator: &'static str,
    value: String,
}

struct Action {
    kind: String,
    argument: Option<String>,
}

impl Condition {
    fn parse(engine: Engine, sql: &mut Parser) -> Result<Self> {
        let metric = sql.identifier()?.to_lowercase();
        let operator = sql.one_of(&["=", ">", ">=", "<", "<=", "!=", "<>"])?;
        if let Ok(value) = sql.quoted() {
            return Ok(Self {
                metric,
                operator,
                value,
            });
        }
        let mut value = sql.number()?;
        // Before 4.x, the parser converts an unquoted integer to a number, which drops leading
        // zeros.
        if !engine.is_4()
            && let Ok(number) = value.parse::<i64>()
        {
            value = number.to_string();
        }
        Ok(Self {
            metric,
            operator,
            value,
        })
    }

    fn check(&self) -> Result<()> {
        let Self {
            metric,
            operator,
            value,
        } = self;
        let quantity = match metric.as_str() {
            USERNAME => None,
            "query_time" => Some("query time"),
            "be_scan_rows" => Some("scan rows"),
            "be_scan_bytes" => Some("scan bytes"),
            "query_be_memory_bytes" => Some("query be memory"),
            _ => refuse!("invalid metric name:{metric}"),
        };
        if ["!=", "<>"].contains(operator) {
            refuse!("unexpected compare operator {operator}");
        }
        if let Some(quantity) = quantity
            && !matches!(value.parse::<i64>(), Ok(0..))
        {
            refuse!("invalid {quantity} value: {value}, it requires >= 0");
        }
        Ok(())
    }

    fn text(&self) -> String {
        format!("{} {} {}", self.metric, self.operator, self.value)
    }
}

impl Action {
    fn parse(sql: &mut Parser) -> Result<Self> {
        Ok(Self {
            kind: sql.identifier()?.to_lowercase(),
            argument: sql.quoted().ok(),
        })
    }

    /// The name and value of the variable that the action sets, if it is well formed.
    fn assignment(&self) -> Option<(&str, &str)> {
        if self.kind != SET_VARIABLE {
            return None;
        }
        let (name, value) = self.argument.as_ref()?.split_once('=')?;
        let name = name.trim();
        let value = value.trim();
        if name.is_empty() || value.is_empty() || value.contains('=') {
            return None;
        }
        Some((name, value))
    }

    fn check(&self) -> Result<()> {
        match self.kind.as_str() {
            "cancel_query" => Ok(()),
            SET_VARIABLE if self.assignment().is_some() => Ok(()),
            SET_VARIABLE => {
                refuse!("illegal arguments, it should be like set_session_variable \"xxx=xxx\"")
            }
            "move_query_to_group" => refuse!("invalid action type MOVE_QUERY_TO_GROUP"),
            kind => refuse!("invalid action type {kind}"),
        }
    }

    fn text(&self) -> String {
        match &self.argument {
            Some(argument) => format!("{} \"{argument}\"", self.kind),
            None => self.kind.clone(),
        }
    }
}

/// Checks a new policy, which must run either wholly in the frontend or wholly in the backends.
fn check_definition(cx: &Context, conditions: &[Condition], actions: &[Action]) -> Result<()> {
    for condition in conditions {
        condition.check()?;
    }
    for action in actions {
        action.check()?;
    }
    if conditions.is_empty() {
        refuse!("At least one condition needs to be specified");
    }
    if actions.is_empty() {
        refuse!("At least one action needs to be specified");
    }
    if conditions_run_in_frontend(cx, conditions)? != actions_run_in_frontend(cx, actions)? {
        refuse!("action and metric must run in FE together or run in BE together");
    }
    Ok(())
}

/// Fails if there are too many conditions, or if only some of them run in the frontend.
fn conditions_run_in_frontend(cx: &Context, conditions: &[Condition]) -> Result<bool> {
    let limit = cx.limit("workload_max_condition_num_in_policy");
    if conditions.len() > limit {
        refuse!("condition num in a policy can not exceed {limit}");
    }
    let in_frontend = conditions
        .iter()
        .filter(|condition| condition.metric == USERNAME)
        .count();
    if in_frontend > 0 && in_frontend < conditions.len() {
        refuse!(
            "one policy can not contains fe and be metric, FE metric list is [USERNAME], \
             BE metric list is [BE_SCAN_ROWS, BE_SCAN_BYTES, QUERY_TIME, QUERY_BE_MEMORY_BYTES]"
        );
    }
    Ok(in_frontend > 0)
}

/// Fails if there are too many actions, if one is repeated, or if only some run in the frontend.
fn actions_run_in_frontend(cx: &Context, actions: &[Action]) -> Result<bool> {
    let limit = cx.limit("workload_max_action_num_in_policy");
    if actions.len() > limit {
        refuse!("action num in one policy can not exceed {limit}");
    }
    let variables: Vec<_> = actions
        .iter()
        .filter_map(Action::assignment)
        .map(|(name, _)| name)
        .collect();
    if variables.is_empty() {
        if actions.len() > 1 {
            refuse!("duplicate action in one policy");
        }
        return Ok(false);
    }
    if variables.len() < actions.len() {
        refuse!(
            "one policy can not contains fe and be action, FE action list is [SET_SESSION_VARIABLE], \
             BE action list is [MOVE_QUERY_TO_GROUP, CANCEL_QUERY]"
        );
    }
    for (index, name) in variables.iter().enumerate() {
        if variables[..index].contains(name) {
            refuse!("duplicate set_session_variable action args one policy, {name}");
        }
    }
    Ok(true)
}

/// The properties that a statement sets.
#[derive(Default)]
struct Changes {
    enabled: Option<bool>,
    priority: Option<i64>,
    group: Option<Option<u64>>,
}

impl Changes {
    fn check(cx: &Context, properties: &BTreeMap<String, String>) -> Result<Self> {
        let mut changes = Self::default();
        for (key, value) in properties {
            match (key.as_str(), value.parse()) {
                ("enabled", _) if let Ok(enabled) = value.parse() => {
                    changes.enabled = Some(enabled)
                }
                ("enabled", _) => refuse!(
                    "invalid enabled property value, it can only true or false with lower case"
                ),
                ("priority", Ok(priority @ 0..=100)) => changes.priority = Some(priority),
                ("priority", Ok(_)) => refuse!("policy's priority can only between 0 ~ 100"),
                ("priority", _) => refuse!(
                    "invalid priority property value, it must be a number, input value={value}"
                ),
                ("workload_group", _) => changes.group = Some(group_id(cx, value)?),
                _ => refuse!("illegal policy properties {key}"),
            }
        }
        Ok(changes)
    }

    fn apply(self, policy: &mut Policy) {
        policy.enabled = self.enabled.unwrap_or(policy.enabled);
        policy.priority = self.priority.unwrap_or(policy.priority);
        policy.group = self.group.unwrap_or(policy.group);
    }
}

/// Looks up the group that a policy names. An empty name means that the policy has no group.
fn group_id(cx: &Context, path: &str) -> Result<Option<u64>> {
    if path.is_empty() {
        return Ok(None);
    }
    if !cx.engine.is_4() {
        let Some(group) = cx.group("", path) else {
            refuse!("unknown workload group:{path}")
        };
        return Ok(Some(group.id));
    }
    let parts: Vec<_> = path.split_terminator('.').collect();
    let group = match parts[..] {
        [name] => cx.group_in(cx.cluster.default_compute_group(), name)?,
        [compute_group, name] => cx.group_in(compute_group, name)?,
        _ => refuse!("invalid workload group format: {path}"),
    };
    Ok(Some(group.id))
}

pub fn create(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let if_not_exists = sql.eat("IF NOT EXISTS");
    let name = sql.name()?;
    let conditions = sql
        .after("CONDITIONS", |sql| {
            sql.list(|sql| Condition::parse(cx.engine, sql))
        })?
        .unwrap_or_default();
    let actions = sql
        .after("ACTIONS", |sql| sql.list(Action::parse))?
        .unwrap_or_default();
    let properties = cx.folded_properties(sql)?;
    sql.end()?;
    cx.require(Privilege::Admin, "ADMIN")?;
    cx.engine.check_name("workload schedule policy", &name)?;
    check_definition(cx, &conditions, &actions)?;
    let changes = Changes::check(cx, &properties)?;
    let cap = cx.limit("workload_max_policy_num");
    if cx.doris.policies.contains_key(&name) {
        if if_not_exists {
            return Ok(Reply::Done);
        }
        refuse!("workload schedule policy {name} already exists ");
    }
    if cx.doris.policies.len() >= cap {
        refuse!("workload scheduler policy num can not exceed {cap}");
    }
    let policy = Policy {
        group: None,
        id: cx.cluster.next_id(),
        conditions,
        actions,
        priority: 0,
        enabled: true,
        version: 0,
    };
    changes.apply(cx.doris.policies.entry(name).or_insert(policy));
    Ok(Reply::Done)
}

pub fn alter(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let name = sql.name()?;
    let properties = cx.folded_properties(sql)?;
    sql.end()?;
    cx.require(Privilege::Admin, "ADMIN")?;
    if properties.is_empty() {
        refuse!("properties can't be null when alter workload schedule policy");
    }
    let changes = Changes::check(cx, &properties);
    let Some(policy) = cx.doris.policies.get_mut(&name) else {
        refuse!("can not find workload schedule policy {name}")
    };
    changes?.apply(policy);
    policy.version += 1;
    Ok(Reply::Done)
}

pub fn drop(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let if_exists = sql.eat("IF EXISTS");
    let name = sql.name()?;
    sql.end()?;
    cx.require(Privilege::Admin, "ADMIN")?;
    cx.engine.check_name("workload schedule policy", &name)?;
    if cx.doris.policies.remove(&name).is_none() && !if_exists {
        refuse!("workload schedule policy {name} not exists");
    }
    Ok(Reply::Done)
}

/// The rows of `information_schema.workload_policy`.
pub fn table(cx: &Context) -> Rows {
    let mut rows = Vec::new();
    for (name, policy) in &cx.doris.policies {
        // The engine checks the privilege on the policy's name as though it were a group's.
        if !cx.may_use(name) {
            continue;
        }
        let conditions: Vec<_> = policy.conditions.iter().map(Condition::text).collect();
        let actions: Vec<_> = policy.actions.iter().map(Action::text).collect();
        rows.push([
            policy.id.to_string(),
            name.clone(),
            conditions.join(";").to_lowercase(),
            actions.join(";").to_lowercase(),
            policy.priority.to_string(),
            u8::from(policy.enabled).to_string(),
            policy.version.to_string(),
            group_name(cx, policy).into(),
        ]);
    }
    Rows::new(
        "ID,NAME,CONDITION,ACTION,PRIORITY,ENABLED,VERSION,WORKLOAD_GROUP",
        rows,
    )
}

fn group_name<'a>(cx: &'a Context, policy: &Policy) -> &'a str {
    let Some(id) = policy.group else {
        return "";
    };
    match cx.doris.groups.iter().find(|group| group.id == id) {
        Some(group) => &group.name,
        None => "null",
    }
}

/// Sets the session's variables as the matching policy with the highest priority says. Like the
/// engine, this looks at a session only once in each interval.
pub fn apply_to_session(cx: &mut Context) {
    let interval = Duration::from_millis(cx.limit("workload_sched_policy_interval_ms") as u64);
    if cx.session.policies_checked.elapsed() < interval {
        return;
    }
    cx.session.policies_checked = Instant::now();
    let is_user =
        |it: &Condition| it.metric == USERNAME && it.operator == "=" && it.value == cx.session.user;
    let matching = cx
        .doris
        .policies
        .values()
        .filter(|policy| policy.enabled && policy.conditions.iter().all(is_user));
    let Some(policy) = matching.max_by_key(|policy| policy.priority) else {
        return;
    };
    for (name, value) in policy.actions.iter().filter_map(Action::assignment) {
        if let Ok((name, value)) = variables::assignment(cx, name, value) {
            cx.session.variables.insert(name, value);
        }
    }
}
