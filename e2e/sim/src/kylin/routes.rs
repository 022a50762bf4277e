//! Kylin's REST controllers. Each returns the `data` field of its reply, or a refusal.

use serde_json::{Value, json};

use super::blacklist;
use super::state::{Health, Node, Project, State};

/// The node that owns every project, to which the others pass their writes.
const LEADER: usize = 0;

pub struct Refusal {
    pub status: u16,
    pub code: Option<&'static str>,
    pub message: String,
}

impl Refusal {
    /// A `KylinException`, which has status 500 whoever is at fault.
    pub fn coded(code: &'static str, message: &str) -> Self {
        Self {
            status: 500,
            code: Some(code),
            message: format!("{code}:{message}"),
        }
    }

    /// A refusal that has only an HTTP status.
    pub fn bare(status: u16) -> Self {
        Self {
            status,
            code: None,
            message: String::new(),
        }
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn declined(what: &str) -> Self {
        Self {
            status: 501,
            code: None,
            message: format!("engine-sim: {what} is not modelled"),
        }
    }
}

impl State {
    pub fn project(&mut self, name: &str) -> Result<&mut Project, Refusal> {
        let missing = || Refusal::coded("KE-010001201", &format!("Can't find project \"{name}\"."));
        self.projects.get_mut(name).ok_or_else(missing)
    }
}

pub fn route(
    state: &mut State,
    node: usize,
    method: &str,
    target: &str,
    body: &Value,
) -> Result<Value, Refusal> {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let parameter = |name: &str| {
        query
            .split('&')
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    };
    let text = |field: &str| body[field].as_str().unwrap_or_default();
    if method != "GET" {
        check_writable(state)?;
    }
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let data = match (method, segments.as_slice()) {
        // Kylin would pass it on to any job node, and only the project's owner may write.
        ("POST" | "DELETE", ["query_sql_blacklist", _, project, ..])
            if parameter("project") != Some(*project) =>
        {
            return Err(Refusal::declined("a write without ?project="));
        }
        ("GET", ["config", "is_cloud"]) => json!(false),
        ("GET", ["config"]) => match parameter("project") {
            Some(project) => json!(state.project(project)?.overrides),
            None => json!(state.nodes[node].properties),
        },
        ("GET", ["system", "host"]) => json!(state.nodes[node].address),
        ("GET", ["query", "servers"]) => servers(state, parameter("ext") == Some("true")),
        ("GET", ["projects"]) => {
            let number = |name, default| {
                parameter(name)
                    .and_then(|text| text.parse().ok())
                    .unwrap_or(default)
            };
            projects(state, number("page_offset", 0), number("page_size", 10))
        }
        ("POST", ["projects"])
            if !state.projects.contains_key(text("name")) && !text("name").is_empty() =>
        {
            state.add_project(text("name"));
            json!({"name": text("name")})
        }
        ("DELETE", ["projects", project]) => {
            state.project(project)?;
            state.projects.remove(*project);
            json!("")
        }
        ("PUT", ["projects", project, "config"]) => {
            set_overrides(state, project, body)?;
            json!("")
        }
        ("POST", ["projects", "config", "deletion"]) => {
            state
                .project(text("project"))?
                .overrides
                .remove(text("config_name"));
            json!("")
        }
        ("GET", ["query_sql_blacklist", project]) => blacklist::show(state, project),
        ("POST", ["query_sql_blacklist", "add_item", project]) => {
            blacklist::put(state, project, body, false)?
        }
        ("POST", ["query_sql_blacklist", "update_item", project]) => {
            blacklist::put(state, project, body, true)?
        }
        ("DELETE", ["query_sql_blacklist", "delete_item", project, id]) => {
            blacklist::delete(state, project, id)?
        }
        ("POST", ["monitor", "alert"]) => alert(state, body)?,
        _ => return Err(Refusal::declined(&format!("{method} {path}"))),
    };
    Ok(data)
}

fn check_writable(state: &State) -> Result<(), Refusal> {
    if state.nodes[LEADER].health != Health::Up {
        return Err(Refusal::coded(
            "KE-010021004",
            "There is no active leader node.",
        ));
    }
    if state.maintenance {
        return Err(Refusal::coded(
            "KE-040024201",
            "The system is in maintenance mode.",
        ));
    }
    Ok(())
}

fn set_overrides(state: &mut State, project: &str, body: &Value) -> Result<(), Refusal> {
    let Some(overrides) = body.as_object().filter(|overrides| !overrides.is_empty()) else {
        return Err(Refusal::declined("an empty configuration"));
    };
    let project = state.project(project)?;
    for (key, value) in overrides {
        let text = match value.as_str() {
            Some(text) => text.trim().into(),
            None => value.to_string(),
        };
        project.overrides.insert(key.clone(), text);
    }
    Ok(())
}

fn servers(state: &State, with_modes: bool) -> Value {
    let listed = state
        .nodes
        .iter()
        .enumerate()
        .filter(|(_, node)| node.health != Health::Stopped);
    let server = |(at, node): (usize, &Node)| {
        if !with_modes {
            return json!(node.name());
        }
        let mode = if at == LEADER { "all" } else { "query" };
        json!({"host": node.name(), "mode": mode})
    };
    listed.map(server).collect()
}

fn projects(state: &State, offset: usize, size: usize) -> Value {
    let project = |(name, project): (&String, &Project)| {
        json!({
            "uuid": project.uuid, "name": name, "owner": "ADMIN", "status": "ENABLED", "permission": "ADMINISTRATION",
            "create_time_utc": project.created, "override_kylin_properties": project.overrides,
        })
    };
    let page: Vec<Value> = state
        .projects
        .iter()
        .skip(offset.saturating_mul(size))
        .take(size)
        .map(project)
        .collect();
    json!({"value": page, "offset": offset, "limit": size, "total_size": state.projects.len()})
}

/// Sets and clears switches as Kylin's `MonitorService.handleAlertMessage` does. The call succeeds
/// even if it changes nothing.
fn alert(state: &mut State, body: &Value) -> Result<Value, Refusal> {
    let empty = || Refusal {
        status: 400,
        code: None,
        message: "alerts:must not be empty".into(),
    };
    let alerts = body["alerts"]
        .as_array()
        .filter(|alerts| !alerts.is_empty())
        .ok_or_else(empty)?;
    let label = |alert: &'_ Value, name: &str| {
        alert["labels"][name]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    let related = alerts
        .iter()
        .filter(|it| label(it, "alertname").eq_ignore_ascii_case("Spark Utilization Is Too High"));
    let (cleared, set): (Vec<_>, Vec<_>) = related.partition(|alert| alert["status"] == "resolved");
    // A switch that one call both sets and clears ends up cleared.
    for (alerts, is_set) in [(set, true), (cleared, false)] {
        for alert in alerts {
            if state.use_switches(LEADER)
                && let Some(switch) = state.switches.get_mut(&label(alert, "instance"))
            {
                *switch = is_set;
            }
        }
    }
    Ok(Value::Null)
}
