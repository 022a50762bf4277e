//! On Doris, a resource is Ready only while it has its effect, and a group stays while anything
//! names it. Each test also asks the engine what a query really does.

use engine_sim::Engine;
use sluice_e2e::engine::real_frontend;
use sluice_e2e::namespace::manifest;
use sluice_e2e::{World, dialect, group, policy, routing, rule};

use crate::{CANCEL_SLOW, NOTHING};

const QUERY: &str = "SELECT sleep(0) FROM numbers('number'='1')";

/// A world in which the queries of `ann` go to `adhoc`, which lets none run, and not to `shared`.
fn routed() -> World {
    let world = World::start();
    world.engine.add_user("ann");
    world.apply(group("adhoc"), "maxConcurrency: 0");
    world.apply(group("shared"), "");
    world
        .engine
        .sql("GRANT USAGE_PRIV ON WORKLOAD GROUP '%' TO 'ann'@'%'");
    world.apply(routing("ann"), "user: ann, defaultGroupRef: {name: adhoc}");
    world.all_ready();
    world
}

/// Asserts what `explain` says of a query of `ann`, and that it agrees with the engine.
#[track_caller]
fn assert_runs(world: &World, runs: bool) {
    let verdict = if runs { "run" } else { "be rejected" };
    world
        .sluice(&["explain", "--user=ann", "--sql", QUERY], "")
        .says(0, &[&format!("Now          it would {verdict}")]);
    let reply = world.engine.sign_in("ann").query(QUERY);
    assert_eq!(reply.is_ok(), runs, "{reply:?}");
}

fn sets(user: &str, variables: &str) -> String {
    format!(
        "allQueries: true, action: SetSessionVariable, sessionVariables: {{{variables}}}, \
         conditions: [{{metric: Username, operator: '=', value: {user}}}]"
    )
}

#[test]
pub fn a_global_group_overrides_routings_and_keeps_its_group() {
    let world = routed();
    assert_runs(&world, false);
    let on_adhoc = format!("groupRef: {{name: adhoc}}, {CANCEL_SLOW}");
    world.install(policy("slow"), &on_adhoc);
    world.engine.sql("SET GLOBAL workload_group = 'shared'");
    let variable = "the global variable workload_group";
    world.notes(policy("slow"), variable);
    world.reports(routing("ann"), "Overridden", &[variable, "group shared"]);
    assert_runs(&world, true);
    world.delete(group("shared"));
    world.reports(group("shared"), "InUse", &[variable]);

    world.engine.sql("SET GLOBAL workload_group = ''");
    world.gone(group("shared"));
    world.ready(routing("ann"));
}

#[test]
pub fn a_policy_that_sets_the_group_is_told_of_and_keeps_it() {
    let world = routed();
    world.install(policy("move"), &sets("ann", "workload_group: shared"));
    world.notes(routing("ann"), "policy move sets workload_group");
    world
        .sluice(&["explain", "--user=ann"], "")
        .says(0, &["unknown: policy move sets workload_group to shared"]);
    world.delete(group("shared"));
    world.reports(group("shared"), "InUse", &["policy move"]);

    world.remove(policy("move"));
    world.gone(group("shared"));
}

#[test]
fn a_policy_whose_variables_cannot_take_effect_is_not_ready() {
    let world = World::start();
    world.engine.add_user("ann");
    world.apply(policy("p"), &sets("ann", "query_timout: '5'"));
    world.reports(policy("p"), "InvalidSpec", &["no such variable"]);

    world.install(policy("p"), &sets("ann", "query_timeout: '5'"));
    world.install(routing("ann"), "user: ann, queryTimeout: 10m");
    world.reports(policy("p"), "Overridden", &["queryTimeout of user ann"]);
    world.remove(routing("ann"));

    let rival = sets("ann", "enable_profile: 'true'");
    world.install(policy("rival"), &format!("{rival}, priority: 9"));
    world.reports(policy("p"), "Overridden", &["policy rival"]);
}

#[test]
pub fn a_variable_that_skips_the_queue_is_reported() {
    let world = routed();
    world.engine.sql("SET GLOBAL bypass_workload_group = true");
    let remedy = "SET GLOBAL bypass_workload_group = false";
    world.reports(group("adhoc"), "SwitchedOff", &[remedy]);
    world.ready(group("shared"));
    assert_runs(&world, true);
    world.engine.sql(remedy);
    world.all_ready();
}

#[test]
pub fn a_rule_against_a_command_is_ready_only_where_it_blocks() {
    const DROP: &str = "DROP DATABASE sales";
    let world = World::start();
    world.engine.sql("CREATE DATABASE sales");
    let spec = r"global: true, sql: '(?i)^drop\s+database'";
    let with_sample = format!("{spec}, samples: {{mustMatch: [{DROP}]}}");
    let blocks = dialect::present() != Engine::Doris4;
    for spec in [&with_sample, spec] {
        world.apply(rule("guard"), spec);
        if blocks {
            world.ready(rule("guard"));
        } else {
            world.reports(rule("guard"), "Unsupported", &["revoke the privilege"]);
        }
    }
    let verdict = if blocks { "be rejected" } else { "run" };
    world
        .sluice(&["explain", "--user=root", "--sql", DROP], "")
        .says(0, &[&format!("it would {verdict}")]);
    assert_eq!(world.engine.admin.query(DROP).is_err(), blocks);

    if !blocks {
        let spec = "global: true, sql: '(?i)^(truncate|delete)'";
        world.apply(rule("guard"), spec);
        world.notes(rule("guard"), "begin with TRUNCATE");
    }
}

#[test]
pub fn what_the_engine_would_refuse_is_refused_by_check_plan_and_status() {
    let world = World::start();
    let watermark = match dialect::present() {
        Engine::Doris4 => "memoryLowWatermark: 90",
        _ => "spillThresholdLowWatermark: 90",
    };
    let never = "allQueries: true, action: CancelQuery, conditions: [\
        {metric: QueryTime, operator: '>', value: 9m}, {metric: QueryTime, operator: '<', value: 1m}]";
    let engine = format!("--engine={}", dialect::name());
    for (id, spec, words) in [
        (rule("all"), "sql: '.*'", "matches its name"),
        (rule("open"), "sql: 'count('", "never closed"),
        (rule("block"), r#"sql: "cross join\n""#, "line break"),
        (rule("null"), "name: no_NULL, tabletNum: 9", "the word NULL"),
        (group("spilling"), watermark, "set both"),
        (policy("never"), never, "no query can meet"),
    ] {
        let file = manifest(id, spec).to_string();
        world
            .sluice(&["check", &engine, "-f", "-"], &file)
            .says(1, &[words]);
        world.sluice(&["plan", "-f", "-"], &file).says(1, &[words]);
        world.apply(id, spec);
        world.reports(id, "InvalidSpec", &[words]);
    }
    assert_eq!(world.engine.proxy.writes(), NOTHING);
}

#[test]
fn a_policy_that_needs_a_later_patch_names_the_release_and_is_not_sent() {
    let world = World::start();
    let slow = "{metric: QueryTime, operator: '>', value: 60s}";
    for (condition, way_round) in [
        ("{metric: Username, operator: '=', value: ann}", "groupRef"),
        (
            "{metric: BeScanBytesFromRemoteStorage, operator: '>', value: 1Gi}",
            "BeScanBytes instead",
        ),
    ] {
        world.apply(
            policy("p"),
            &format!("allQueries: true, action: CancelQuery, conditions: [{slow}, {condition}]"),
        );
        world.reports(policy("p"), "Unsupported", &["4.1.3", way_round]);
    }
    assert_eq!(world.engine.proxy.writes(), NOTHING);
}

#[test]
fn explain_is_certain_only_of_what_it_can_know() {
    let world = World::start();
    for user in ["ann", "bob"] {
        world.engine.add_user(user);
    }
    world.engine.sql(
        "CREATE WORKLOAD POLICY odd CONDITIONS (username = 'bob') \
         ACTIONS (set_session_variable 'sql_mode=a,b')",
    );
    world.install(rule("scans"), "global: true, tabletNum: 1");
    let explain = |sql| world.sluice(&["explain", "--user=ann", "--sql", sql], "");
    explain("SELECT * FROM shop.orders").says(0, &["unknown: rule scans may block it"]);
    explain(QUERY).says(0, &["Policies     none", "Now          it would run"]);
    explain("SHOW TABLES").says(0, &["it would run: it is no query"]);
}

pub fn a_tag_that_no_backend_carries_is_told_of() {
    let world = World::start();
    world.apply(group("cold"), "tag: cold, cpuShare: 10");
    if dialect::present() == Engine::Doris3_0 {
        return world.notes(group("cold"), "whatever its tag");
    }
    world.notes(group("cold"), "no backend has the tag cold");
    if real_frontend().is_some() {
        return;
    }
    world.engine.sql(
        "ALTER SYSTEM ADD BACKEND '127.0.0.1:19051' PROPERTIES ('tag.workload_group' = 'warm,cold')",
    );
    world.wait_for(group("cold"), "Ready without a note", |group| {
        group.is_ready() && !group.message().contains("no backend")
    });
}

pub fn a_variable_that_exempts_every_session_switches_rules_off() {
    let world = World::start();
    world.engine.add_user("ann");
    world.install(rule("sleepy"), r"global: true, sql: 'sleep\('");
    assert_runs(&world, false);
    world.engine.sql("SET GLOBAL internal_session = true");
    let remedy = "SET GLOBAL internal_session = false";
    world.reports(rule("sleepy"), "SwitchedOff", &[remedy]);
    assert_runs(&world, true);
}

#[test]
fn a_variable_that_asks_for_more_slots_than_a_group_has_is_reported() {
    let world = routed();
    world.install(group("adhoc"), "maxConcurrency: 2");
    world.install(group("shared"), "maxConcurrency: 6");
    world.engine.sql("SET GLOBAL query_slot_count = 3");
    world.reports(group("adhoc"), "Overridden", &["query_slot_count is 3"]);
    world.notes(group("shared"), "only 2 queries run at once");
    assert_runs(&world, false);

    // A group with no slots at all lets such a query wait.
    let closed = "maxConcurrency: 0, maxQueueSize: 5, queueTimeout: 1s";
    world.install(group("adhoc"), closed);
    let answer = world.sluice(&["explain", "--user", "ann", "-o=json"], "");
    let answer: serde_json::Value = serde_json::from_str(&answer.stdout).unwrap();
    assert_eq!(answer["now"][0]["fate"], "waits", "{answer}");
}
