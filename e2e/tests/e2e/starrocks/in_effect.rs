//! A resource is Ready only while it has its effect, and a group stays while anything names it.

use engine_sim::Options;
use sluice_e2e::world::ACCOUNT;
use sluice_e2e::{WAREHOUSE, World, group, policy, routing, rule};

use super::{QUEUE_ON, by_hand, on_3_5, simulator};
use crate::NOTHING;

#[track_caller]
fn notes(world: &World, id: sluice_e2e::Id, words: &str) {
    world.wait_for(id, words, |object| {
        object.is_ready() && object.message().contains(words)
    });
}

#[test]
fn a_variable_that_leaves_the_queue_is_reported_by_everything_that_counts_on_it() {
    let Some(world) = on_3_5() else { return };
    let engine = &world.engine;
    engine.add_user("ann");
    world.connect(QUEUE_ON);
    world.apply(group("adhoc"), "maxConcurrency: 1");
    world.apply(group("capped"), "maxCpuCores: 2");
    world.apply(routing("ann"), "user: ann, defaultGroupRef: {name: adhoc}");
    world.apply(
        policy("shed"),
        "groupRef: {name: adhoc}, action: RejectBigQueries, overload: {bigQueryRows: 5000}",
    );
    world.all_ready();
    let _query = engine.hold_slot("ann", "adhoc");
    let explains = |words| {
        world
            .sluice(&["explain", "--user=ann"], "")
            .says(0, &[words])
    };
    explains("it would wait");

    engine.sql("ALTER USER 'ann' SET PROPERTIES ('session.enable_query_queue'='false')");
    notes(&world, routing("ann"), "session.enable_query_queue");
    explains("it would be rejected");
    engine.sql("ALTER USER 'ann' SET PROPERTIES ('session.enable_query_queue'='')");

    engine.sql("SET GLOBAL enable_query_queue = false");
    let remedy = "SET GLOBAL enable_query_queue = DEFAULT";
    for defeated in [WAREHOUSE, policy("shed"), group("capped")] {
        world.reports(defeated, "SwitchedOff", &[remedy]);
    }
    notes(&world, group("adhoc"), "are rejected");
    explains("it would be rejected");
    engine.sql(remedy);
    world.all_ready();
}

#[test]
fn a_group_id_in_a_variable_overrides_routings_and_keeps_its_group() {
    let Some(world) = World::starrocks() else {
        return;
    };
    let engine = &world.engine;
    engine.add_user("ann");
    world.apply(group("adhoc"), "");
    world.install(group("shared"), "");
    world.install(routing("ann"), "user: ann, defaultGroupRef: {name: adhoc}");
    let [id] = engine.resource_group("shared", ["id"]).unwrap();

    engine.sql(&format!("SET GLOBAL resource_group_id = {id}"));
    let global = "the global variable resource_group_id";
    world.reports(routing("ann"), "Overridden", &[global, "group shared"]);
    notes(&world, group("adhoc"), global);
    assert_eq!(engine.group_chosen_for("ann"), "shared");
    world
        .sluice(&["explain", "--user=ann"], "")
        .says(0, &[&format!("shared: {global}")]);
    world.delete(group("shared"));
    world.reports(group("shared"), "InUse", &[global]);

    let set = |id: &str| {
        engine.sql(&format!(
            "ALTER USER 'ann' SET PROPERTIES ('session.resource_group_id'='{id}')"
        ))
    };
    set(&id);
    engine.sql("SET GLOBAL resource_group_id = DEFAULT");
    let own = "session.resource_group_id of user ann";
    world.reports(routing("ann"), "Overridden", &[own]);
    world.reports(group("shared"), "InUse", &[own]);
    set("");
    world.gone(group("shared"));
    world.ready(routing("ann"));
}

#[test]
fn a_routing_is_overridden_only_if_all_its_queries_go_elsewhere() {
    let Some(world) = World::starrocks() else {
        return;
    };
    let engine = &world.engine;
    engine.add_user("ann");
    world.apply(group("adhoc"), "");
    let ann = "user: ann, defaultGroupRef: {name: adhoc}";
    let each_type = "user='ann', query_type in ('select')), (user='ann', query_type in ('insert')";
    engine.sql(&by_hand("other", each_type));
    world.apply(routing("ann"), ann);
    world.reports(routing("ann"), "Overridden", &["group other"]);

    let two = "classifiers: [{queryType: [select]}, {sourceIp: 127.0.0.0/8}]";
    world.apply(routing("ann"), &format!("{ann}, {two}"));
    notes(&world, routing("ann"), "may go to either group");
    assert_eq!(engine.group_chosen_for("ann"), "adhoc");
}

#[test]
fn a_rule_that_can_block_nothing_is_refused() {
    let Some(world) = World::starrocks() else {
        return;
    };
    world.connect("enableSqlBlacklist: true");
    for (spec, reason, words) in [
        (
            "sql: drop database, samples: {mustMatch: [DROP DATABASE sales]}",
            "Unsupported",
            "only on SELECT",
        ),
        (r"sql: 'cross\njoin'", "Unsupported", "line break"),
        (
            r#"sql: "(?x) cross # why\n join""#,
            "Unsupported",
            "comment",
        ),
        ("sql: 'count(*'", "InvalidSpec", "regular expression"),
    ] {
        world.apply(rule("r"), &format!("{spec}, global: true"));
        world.reports(rule("r"), reason, &[words]);
    }
    assert_eq!(world.engine.blacklist(), NOTHING);
}

#[test]
fn a_pattern_for_statements_that_the_blacklist_never_sees_says_so() {
    let Some(world) = World::starrocks() else {
        return;
    };
    world.connect("enableSqlBlacklist: true");
    let apply = |pattern: &str| world.apply(rule("r"), &format!("sql: '{pattern}', global: true"));

    apply(r"(?i)^(DROP\s+database|delete)");
    world.reports(rule("r"), "Unsupported", &["begin with DELETE, DROP"]);
    apply(r"^submit task");
    world.reports(rule("r"), "Unsupported", &["begin with SUBMIT TASK"]);
    apply(r"^truncate|cross join");
    notes(&world, rule("r"), "begin with TRUNCATE");
    apply("update_time");
    world.wait_for(rule("r"), "no note", |rule| {
        rule.is_ready() && rule.message().is_empty()
    });
    assert_eq!(world.engine.blacklist(), ["update_time"]);
}

#[test]
fn routings_of_many_users_name_the_classifiers_that_take_their_queries() {
    let Some(world) = World::starrocks() else {
        return;
    };
    let engine = &world.engine;
    engine.add_role("analyst", &["ann", "bob"]);
    engine.add_user("cyd");
    for name in ["adhoc", "etl", "rest"] {
        world.apply(group(name), "");
    }
    let (analysts, everyone) = (routing("analysts"), routing("everyone"));
    world.apply(routing("ann"), "user: ann, defaultGroupRef: {name: etl}");
    world.apply(analysts, "role: analyst, defaultGroupRef: {name: adhoc}");
    world.apply(everyone, "allUsers: true, defaultGroupRef: {name: rest}");
    for routing in [analysts, everyone] {
        world.wait_for(routing, "no note", |routing| {
            routing.is_ready() && routing.message().is_empty()
        });
    }
    world.all_ready();
    let chosen = || ["ann", "bob", "cyd"].map(|user| engine.group_chosen_for(user));
    assert_eq!(chosen(), ["etl", "adhoc", "rest"]);

    engine.sql(&by_hand("own", "user='bob', query_type in ('select')"));
    for routing in [analysts, everyone] {
        notes(&world, routing, "(user=bob; queryType=select) of group own");
    }
    engine.sql(&by_hand("wide", "query_type in ('select', 'insert')"));
    world.reports(everyone, "Overridden", &["group wide"]);
    assert_eq!(chosen(), ["etl", "own", "wide"]);
}

#[test]
fn a_materialized_view_keeps_the_group_that_it_names() {
    let Some(world) = World::starrocks() else {
        return;
    };
    let engine = &world.engine;
    world.install(group("views"), "type: mv");
    let table = engine.table_for(ACCOUNT);
    engine.sql(&format!(
        "CREATE MATERIALIZED VIEW held.daily REFRESH DEFERRED MANUAL \
         PROPERTIES ('resource_group'='views') AS SELECT k FROM {table}"
    ));
    let right = "REFRESH ON ALL MATERIALIZED VIEWS IN ALL DATABASES";
    engine.sql(&format!("REVOKE {right} FROM USER {ACCOUNT}"));
    world.delete(group("views"));
    world.reports(group("views"), "InUse", &[right]);
    engine.sql(&format!("GRANT {right} TO USER {ACCOUNT}"));
    let words = "in use by: materialized view held.daily";
    world.reports(group("views"), "InUse", &[words]);
    engine.sql("DROP MATERIALIZED VIEW held.daily");
    world.gone(group("views"));
}

#[test]
fn a_classifier_that_has_lost_a_database_is_replaced_or_removed() {
    let Some(world) = World::starrocks() else {
        return;
    };
    let engine = &world.engine;
    engine.sql("CREATE DATABASE sales");
    engine.sql("CREATE DATABASE hr");
    world.apply(group("etl"), "");
    let spec = "defaultGroupRef: {name: etl}, classifiers: [{db: [sales, hr]}, {db: [hr]}]";
    world.install(routing("any"), spec);
    let whole = engine.classifiers("etl").len();

    engine.sql("DROP DATABASE hr FORCE");
    world.reports(routing("any"), "DependencyNotReady", &["hr"]);
    engine.sql("CREATE DATABASE hr");
    world.ready(routing("any"));
    let replaced = engine.classifiers("etl");
    assert_eq!(replaced.len(), whole, "{replaced:?}");
    assert!(!replaced.concat().contains("unknown"), "{replaced:?}");

    engine.sql("DROP DATABASE hr FORCE");
    world.reports(routing("any"), "DependencyNotReady", &["hr"]);
    world.remove(routing("any"));
    assert_eq!(engine.classifiers("etl"), NOTHING);
    world.remove(group("etl"));
}

#[test]
fn nodes_come_and_go_without_a_weight_being_rewritten() {
    let Some(world) = World::simulated(simulator()) else {
        return;
    };
    let engine = &world.engine;
    let before = engine.state();
    world.apply(group("adhoc"), "");
    world.apply(group("rest"), "name: default_wg, maxConcurrency: 5");
    world.all_ready();
    engine.sql("ALTER SYSTEM ADD BACKEND '127.0.0.1:9051'");
    let resize = |backend, cores| {
        let simulator = engine.simulator();
        simulator.set_backend_config(backend, "num_cores", cores);
        world.resync();
        world.resync();
    };
    let writes = world.writes_during(|| {
        resize(1, "4");
        resize(1, "64");
        resize(0, "64");
    });
    assert_eq!(writes, NOTHING);

    world.remove(group("adhoc"));
    for port in [9050, 9051] {
        engine.sql(&format!("ALTER SYSTEM DROP BACKEND '127.0.0.1:{port}'"));
    }
    world.remove(group("rest"));
    engine.assert_state(&before);
}

#[test]
fn a_connection_limit_stays_within_that_of_the_frontend() {
    let Some(world) = World::simulated(Options {
        config: vec![("qe_max_connection".into(), "1000".into())],
        ..simulator()
    }) else {
        return;
    };
    world.engine.add_user("ann");
    let before = world.engine.state();
    world.install(routing("ann"), "user: ann, maxUserConnections: 5");
    world.apply(routing("ann"), "user: ann, maxUserConnections: 1001");
    world.reports(routing("ann"), "Unsupported", &["qe_max_connection"]);
    world.remove(routing("ann"));
    world.engine.assert_state(&before);
}

#[test]
fn a_user_whom_no_classifier_can_name_is_routed_by_a_property() {
    let Some(world) = World::starrocks() else {
        return;
    };
    let users = [("digits", "40417"), ("service", "_svc"), ("short", "x")];
    for (_, user) in users {
        world.engine.add_user(user);
    }
    let before = world.engine.state();
    world.apply(group("adhoc"), "");
    for (name, user) in users {
        let spec = format!("user: '{user}', defaultGroupRef: {{name: adhoc}}, queryTimeout: 1m");
        world.install(routing(name), &spec);
        assert_eq!(world.engine.group_chosen_for(user), "adhoc");
    }
    let import = world.sluice(&["import"], "").says(0, &["4 resources"]);
    assert!(!import.stderr.contains("left out"), "{}", import.stderr);
    world.kubectl(&["delete", "sar,swg", "--all"]);
    world.engine.assert_state(&before);
}

#[test]
fn what_no_resource_can_name_is_counted_and_mentioned() {
    let Some(world) = World::starrocks() else {
        return;
    };
    let engine = &world.engine;
    engine.add_user("ann");
    engine.add_user("etl/host");
    for statement in [
        "CREATE RESOURCE GROUP `1st.team` TO (user='ann') \
         WITH ('exclusive_cpu_cores'='10', 'mem_limit'='10%')",
        &by_hand("_etl", "role='_ops'"),
        "ALTER USER 'ann' SET PROPERTIES ('session.query_mem_limit'='1000000000', \
         'session.resource_group'='_etl')",
        "ALTER USER 'etl/host' SET PROPERTIES ('session.query_timeout'='60')",
        "SET GLOBAL query_timeout = 60",
    ] {
        engine.sql(statement);
    }
    let left_out = [
        "group 1st.team is left out",
        "group _etl is left out",
        "session.query_mem_limit of user ann",
        "session.resource_group of user ann",
        "user \"etl/host\"",
        "the global variable query_timeout",
    ];
    world.sluice(&["import"], "").says(0, &left_out);
    world
        .sluice(&["explain", "--user=ann"], "")
        .says(0, &["_etl: the property session.resource_group"]);
    world.apply(group("more"), "exclusiveCpuCores: 6");
    world.reports(group("more"), "BudgetExceeded", &["group 1st.team (10)"]);
    assert_eq!(engine.proxy.writes(), NOTHING);
}
