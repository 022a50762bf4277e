//! `sluice explain` says what the engine then does.

use sluice_e2e::{World, group, policy, routing, rule};

use crate::{CANCEL_SLOW, NOTHING};

const QUERY: &str = "SELECT sleep(0) FROM numbers('number'='1')";

fn routed() -> World {
    let world = World::start();
    world.engine.add_user("ann");
    world.apply(
        group("adhoc"),
        "maxConcurrency: 1, maxQueueSize: 1, queueTimeout: 5m",
    );
    world.apply(group("etl"), "");
    world.apply(group("vip"), "");
    world.apply(
        policy("guard"),
        &format!("groupRef: {{name: adhoc}}, {CANCEL_SLOW}"),
    );
    world.apply(rule("secrets"), "sql: '(?i)salary'");
    world.apply(rule("scans"), "partitionNum: 2");
    world.apply(rule("others"), "sql: numbers");
    let groups = "defaultGroupRef: {name: adhoc}, groupRefs: [{name: etl}]";
    world.apply(
        routing("ann"),
        &format!(
            "user: ann, {groups}, blockRuleRefs: [{{name: secrets}}, {{name: scans}}], \
             queryTimeout: 10m"
        ),
    );
    world.all_ready();
    world
}

#[test]
fn it_names_what_binds_a_user_and_follows_the_queue() {
    let world = routed();
    let explain = || world.sluice(&["explain", "--user", "ann"], "");
    let writes = world.writes_during(|| {
        let ran = explain().says(
            0,
            &[
                "adhoc: it is the user's default group",
                "yes: through the privileges of user 'ann'@'%'",
                "scans (in the user's list), partitionNum: 2",
                "guard (on the group), QueryTime > 1m, CancelQuery",
                "query 10m: the user's property, which a session cannot raise",
                "queue 5m",
                "it would run: 0 of 1 slots",
                "picks another group: etl, normal\n",
                "bypass_workload_group",
                "SQL cache (on)",
            ],
        );
        assert!(!ran.stdout.contains("others"), "{}", ran.stdout);
    });
    assert_eq!(writes, NOTHING);

    let _running = world.engine.hold_slot("ann", "adhoc");
    explain().says(0, &["it would wait"]);
    let _waiting = world.engine.hold_slot("ann", "adhoc");
    assert_eq!(world.engine.queries_of("ann").len(), 2);
    explain().says(0, &["it would be rejected: 1 of 1 slots and 1 of 1 places"]);
    let refusal = world.engine.sign_in("ann").query(QUERY).unwrap_err();
    assert!(
        format!("{refusal:#}").contains("queue is full"),
        "{refusal:#}"
    );
}

#[test]
fn a_statement_is_tried_on_the_rules_and_its_hint_picks_the_group() {
    let world = routed();
    let explain = |sql: &str| world.sluice(&["explain", "--user=ann", "--sql", sql], "");
    let blocked = format!("{QUERY} /* SALARY */");
    explain(&blocked).says(
        0,
        &["it would be rejected: rule secrets matches the statement (approximate"],
    );
    assert!(world.engine.sign_in("ann").query(&blocked).is_err());
    explain(QUERY).says(
        0,
        &[
            "does not match",
            "the statement scans no table",
            "it would run",
        ],
    );
    explain("SELECT * FROM shop.orders")
        .says(0, &["may block it: it depends on what the query scans"]);
    assert_eq!(
        world.engine.proxy.count("numbers("),
        0,
        "the statement was sent"
    );

    let hinted = |group| {
        QUERY.replacen(
            ' ',
            &format!(" /*+ SET_VAR(query_timeout=5, workload_group='{group}') */ "),
            1,
        )
    };
    let ran = explain(&hinted("etl")).says(
        0,
        &[
            "etl: the statement's SET_VAR hint",
            "it would run: slots are unlimited",
        ],
    );
    assert!(!ran.stdout.contains("guard"), "{}", ran.stdout);
    explain(&hinted("vip")).says(
        0,
        &[
            "no: neither the user nor a role",
            "rejected: the user may not use group vip",
        ],
    );
}

#[test]
fn a_user_with_no_routing_gets_normal_and_an_unknown_one_an_error() {
    let world = World::start();
    for host in ["10.%", "192.%"] {
        world.engine.sql(&format!("CREATE USER 'bob'@'{host}'"));
    }
    world
        .sluice(&["explain", "--user=bob"], "")
        .says(1, &["choose a host of user bob", "10.%"]);
    world
        .sluice(&["explain", "--user=ann"], "")
        .says(1, &["user ann does not exist"]);
    let ran = world
        .sluice(&["explain", "--user=bob", "--host=10.%", "-o=json"], "")
        .says(0, &["query 15m: the global"]);
    let answer: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(
        [&answer["group"], &answer["now"][0]["fate"]],
        ["normal", "runs"]
    );
}
