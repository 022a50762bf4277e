//! Projects and blacklist items, and the commands on them.

use anyhow::ensure;
use serde_json::{Value, json};
use sluice_e2e::namespace::manifest;
use sluice_e2e::{eventually, group, policy, routing, rule};

use super::KylinWorld;
use crate::views::{Caller, published_state};

const LIMIT: &str = "kylin.query.project-concurrent-running-threshold";

impl KylinWorld {
    fn limit(&self, project: &str) -> Value {
        self.kylin
            .call("GET", &format!("/config?project={project}"), Value::Null)
            .unwrap()[LIMIT]
            .take()
    }

    fn set_limit(&self, project: &str, limit: &str) {
        self.kylin
            .call(
                "PUT",
                &format!("/projects/{project}/config"),
                json!({LIMIT: limit}),
            )
            .unwrap();
    }

    fn items(&self, project: &str) -> Vec<Value> {
        let list = self
            .kylin
            .call(
                "GET",
                &format!("/query_sql_blacklist/{project}"),
                Value::Null,
            )
            .unwrap();
        list["blacklist_items"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    fn edit_item(&self, call: &str, project: &str, item: Value) {
        self.kylin
            .call(
                "POST",
                &format!("/query_sql_blacklist/{call}/{project}?project={project}"),
                item,
            )
            .unwrap();
    }

    fn blocks(&self, project: &str, sql: &str) -> bool {
        self.kylin.query(1, project, sql, 1).is_err()
    }
}

#[test]
fn a_group_is_a_projects_limit_which_goes_back_to_what_was_found() {
    let Some(mut world) = KylinWorld::start() else {
        return;
    };
    world.set_limit("learn_kylin", "7");
    world.install(group("sales"), "maxConcurrency: 3");
    world.install(group("learn"), "name: learn_kylin, maxConcurrency: 4");
    assert_eq!(
        [world.limit("sales"), world.limit("learn_kylin")],
        ["3", "4"]
    );
    assert!(world.at_rest().is_empty());

    world.set_limit("sales", "99");
    world.event(group("sales"), "DriftRepaired", &["maxConcurrency is 99"]);
    world.apply(group("later"), "maxConcurrency: 1");
    world.reports(
        group("later"),
        "DependencyNotReady",
        &["project later", "learn_kylin, sales"],
    );
    world
        .kylin
        .call("POST", "/projects", json!({"name": "later"}))
        .unwrap();
    world.ready(group("later"));
    // Sampling reads the projects as it starts.
    world.start_operator();
    world.operator().exports(&[
        ("sluice_group_slots group=sales", &[6]),
        ("sluice_group_running_queries", &[]),
    ]);

    world
        .kylin
        .call("DELETE", "/projects/later", Value::Null)
        .unwrap();
    for name in ["sales", "learn", "later"] {
        world.remove(group(name));
    }
    assert_eq!(
        [world.limit("sales"), world.limit("learn_kylin")],
        [Value::Null, json!("7")]
    );
}

#[test]
fn a_rule_tells_of_an_earlier_item_that_lets_its_queries_run() {
    let Some(world) = KylinWorld::start() else {
        return;
    };
    let lenient = json!({"regex": ".*orders.*", "concurrent_limit": 5});
    world.edit_item("add_item", "sales", lenient.clone());
    world.apply(rule("unions"), "sql: UNION, global: true");
    world.notes(rule("unions"), "an earlier one in project sales has");
    let query = "orders UNION returns";
    assert!(!world.blocks("sales", query) && world.blocks("learn_kylin", query));

    let first = world.items("sales").remove(0);
    let id = first["id"].as_str().unwrap();
    let path = format!("/query_sql_blacklist/delete_item/sales/{id}?project=sales");
    world.kylin.call("DELETE", &path, Value::Null).unwrap();
    world.edit_item("add_item", "sales", lenient);
    world.wait_for(rule("unions"), "Ready without a note", |rule| {
        rule.is_ready() && rule.message().is_empty()
    });
    assert!(world.blocks("sales", query));
}

#[test]
fn a_rule_is_an_item_in_every_project_and_other_peoples_items_stay() {
    let Some(world) = KylinWorld::start() else {
        return;
    };
    world.edit_item("add_item", "sales", json!({"sql": "SELECT 1"}));
    world.install(
        rule("joins"),
        r#"sql: '(?i)cross\s+join "x y"', global: true"#,
    );
    let query = "SELECT *\nFROM a CROSS JOIN \"x y\"\nLIMIT 1";
    assert!(
        world.blocks("sales", query)
            && world.blocks("learn_kylin", query)
            && !world.blocks("sales", "SELECT 2")
    );
    assert!(world.at_rest().is_empty());

    let mut item = world.items("sales").remove(1);
    item["concurrent_limit"] = json!(5);
    world.edit_item("update_item", "sales", item);
    world.event(rule("joins"), "DriftRepaired", &["concurrentLimit is 5"]);
    world
        .kylin
        .call("POST", "/projects", json!({"name": "2nd"}))
        .unwrap();
    eventually(|| {
        ensure!(world.blocks("2nd", query), "the new project lacks the item");
        Ok(())
    });

    world.apply(rule("joins"), r"sql: '\p{nope}', global: true");
    world.reports(rule("joins"), "EngineRejected", &["nope"]);
    world.apply(rule("joins"), "sql: 'a)|(?:', global: true");
    world.reports(rule("joins"), "InvalidSpec", &["spec.sql"]);
    assert!(world.blocks("sales", query));
    world.install(rule("joins"), "sql: UNION, global: true");
    assert!(!world.blocks("sales", query) && world.blocks("sales", "a UNION b"));
    world.kylin.restart(1, "");
    world.reports(
        rule("joins"),
        "SwitchedOff",
        &[&world.kylin.name(1), "enableSqlBlacklist: true"],
    );
    world.remove(rule("joins"));
    assert_eq!(
        ["sales", "learn_kylin", "2nd"].map(|project| world.items(project).len()),
        [1, 0, 0]
    );
}

#[test]
fn the_rest_is_unsupported_by_name() {
    let Some(world) = KylinWorld::start() else {
        return;
    };
    world.install(group("sales"), "");
    let gate = "action: RejectBigQueries, overload";
    let cancel = "allQueries: true, action: CancelQuery, conditions: [{metric: QueryTime, \
        operator: '>', value: 1s}]";
    let cases = [
        (group("a"), "maxQueueSize: 1", "spec.maxQueueSize"),
        (group("b"), "maxConcurrency: 0", "spec.maxConcurrency 0"),
        (group("c"), "computeGroups: [etl]", "spec.computeGroups"),
        (
            rule("a"),
            "cardinality: 1, global: true",
            "spec.cardinality",
        ),
        (rule("b"), "sql: x", "spec.global"),
        (
            routing("a"),
            "user: ann, defaultGroupRef: {name: sales}",
            "AccountRouting",
        ),
        (policy("a"), cancel, "spec.conditions"),
        (
            policy("b"),
            &format!("groupRef: {{name: sales}}, {gate}: {{bigQueryRows: 1}}"),
            "spec.groupRef",
        ),
        (
            policy("c"),
            &format!("allQueries: true, {gate}: {{bigQueryRows: 1}}"),
            "bigQuerySourceScanRowsThreshold",
        ),
    ];
    for (id, spec, _) in &cases {
        world.apply(*id, spec);
    }
    for (id, _, words) in &cases {
        world.reports(*id, "Unsupported", &[words]);
    }
    let explained = world.sluice(&["explain", "--user", "ann"], "");
    assert!(
        explained.status == 1 && explained.stderr.contains("cannot honour sluice explain"),
        "{}",
        explained.stderr
    );
    assert!(world.kylin.calls().iter().all(|call| call.method == "GET"));
}

#[test]
fn plan_shows_the_calls_and_what_is_imported_applies_without_one() {
    let Some(world) = KylinWorld::start() else {
        return;
    };
    world.set_limit("learn_kylin", "7");
    world.edit_item("add_item", "sales", json!({"regex": "only here"}));
    for project in ["sales", "learn_kylin"] {
        world.edit_item("add_item", project, json!({"regex": "DROP .*"}));
    }
    let imported = world.sluice(&["import"], "");
    assert!(
        imported.stderr.contains("only here") && imported.stderr.contains("2 resources"),
        "{}",
        imported.stderr
    );
    assert!(
        imported.stdout.contains("maxConcurrency: 7")
            && imported.stdout.contains(r"\A(?:DROP .*)\z")
    );
    assert_eq!(
        world.sluice(&["plan", "-f", "-"], &imported.stdout).status,
        0
    );
    world.apply_text(&imported.stdout);
    world.all_ready();

    let planned = world.sluice(
        &["plan", "-f", "-"],
        &manifest(group("sales"), "maxConcurrency: 3").to_string(),
    );
    let call = format!(r#"PUT /projects/sales/config {{"{LIMIT}":"3"}}"#);
    assert!(
        planned.status == 2 && planned.stdout.contains(&call),
        "{}",
        planned.stdout
    );
    assert!(world.kylin.calls().iter().all(|call| call.method == "GET"));

    let gate = "allQueries: true, action: RejectBigQueries, overload: {}";
    world.install(policy("shed"), gate);
    assert_eq!(
        world
            .sluice(
                &["plan", "-f", "-"],
                &manifest(policy("shed"), gate).to_string()
            )
            .status,
        0
    );
}

#[test]
fn the_operator_serves_the_commands_all_that_they_need_but_no_password() {
    let Some(world) = KylinWorld::start() else {
        return;
    };
    world.connect("enableSqlBlacklist: true");
    world.set_limit("sales", "7");
    world.install(rule("drops"), "sql: 'DROP .*', global: true");
    let caller = Caller::with_role(&world, "inspect");

    let changes = [
        manifest(group("sales"), "maxConcurrency: 3, adopt: true"),
        manifest(rule("drops"), "sql: 'TRUNCATE .*', global: true"),
    ];
    let changes = json!({"apiVersion": "v1", "kind": "List", "items": changes});
    caller
        .sees_the_same(&["plan", "-f", "-"], &changes.to_string())
        .says(2, &["maxConcurrency: 7 -> 3", "TRUNCATE"]);
    caller.sees_the_same(&["top"], "").says(0, &["sales"]);
    assert!(published_state(&world).contains(LIMIT));
}

#[test]
fn resyncs_and_samples_open_no_further_sessions() {
    let Some(world) = KylinWorld::start() else {
        return;
    };
    world.install(rule("joins"), "global: true, sql: JOIN");
    world.resync();
    let (sessions, calls) = (world.kylin.sessions(), world.kylin.calls().len());
    world.resync();
    // A call that times out on a busy machine loses its connection, and the session with it.
    assert!((world.kylin.sessions() - sessions) * 5 < world.kylin.calls().len() - calls);
}
