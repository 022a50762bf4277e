//! User properties, and the privileges that they take.

use sluice_e2e::world::ACCOUNT;
use sluice_e2e::{World, group, routing, rule};

const PARTITIONS: &str = "session.scan_olap_partition_num_limit";

#[test]
fn a_routing_sets_only_its_fields_and_restores_what_it_found() {
    let Some(world) = super::on_3_5() else {
        return;
    };
    let engine = &world.engine;
    engine.add_user("ann");
    engine.sql(
        "ALTER USER 'ann' SET PROPERTIES ('session.query_timeout'='90', \
         'session.query_mem_limit'='1000000000')",
    );
    let before = engine.state();
    world.install(
        routing("ann"),
        "user: ann, queryTimeout: 10m, maxUserConnections: 5",
    );
    assert_eq!(
        ["session.query_timeout", "max_user_connections"].map(|key| engine.property("ann", key)),
        ["600", "5"]
    );

    engine.sql("SET GLOBAL query_timeout = 301");
    world.reports(
        routing("ann"),
        "SwitchedOff",
        &["301", "SET GLOBAL query_timeout = DEFAULT"],
    );
    engine.sql("SET GLOBAL query_timeout = DEFAULT");
    world.ready(routing("ann"));
    world.apply(routing("ann"), "user: ann, queryTimeout: 73h");
    world.reports(routing("ann"), "Unsupported", &["72h"]);
    world.remove(routing("ann"));
    engine.assert_state(&before);

    engine.sql("CREATE ROLE analyst");
    world.apply(routing("analysts"), "role: analyst, queryTimeout: 10m");
    world.reports(
        routing("analysts"),
        "Unsupported",
        &["spec.queryTimeout", "spec.user"],
    );
    world.apply(
        routing("own"),
        &format!("user: {ACCOUNT}, maxUserConnections: 1"),
    );
    world.reports(routing("own"), "SelfLockout", &["maxUserConnections"]);
}

#[test]
fn the_lowest_partition_limit_of_a_users_rules_holds() {
    let Some(world) = World::starrocks() else {
        return;
    };
    // No resync comes to the rescue of a pass that looks at too little.
    world.connect("resyncInterval: 1h");
    world.engine.add_user("ann");
    let before = world.engine.state();
    world.apply(rule("loose"), "partitionNum: 50");
    world.apply(rule("strict"), "partitionNum: 2");
    world.install(
        routing("ann"),
        "user: ann, blockRuleRefs: [{name: loose}, {name: strict}]",
    );
    assert_eq!(world.engine.property("ann", PARTITIONS), "2");
    world.install(rule("strict"), "partitionNum: 3");
    assert_eq!(world.engine.property("ann", PARTITIONS), "3");
    world.install(rule("strict"), "partitionNum: 3, enabled: false");
    assert_eq!(world.engine.property("ann", PARTITIONS), "50");
    world.assert_no_event("DriftRepaired");

    world.delete(rule("loose"));
    world.reports(rule("loose"), "InUse", &["AccountRouting ann"]);
    assert_eq!(world.engine.property("ann", PARTITIONS), "50");
    world.remove(routing("ann"));
    world.gone(rule("loose"));
    world.engine.assert_state(&before);
}

#[test]
fn without_user_admin_classifiers_work_and_properties_wait() {
    let Some(mut world) = World::starrocks() else {
        return;
    };
    world.engine.add_user("ann");
    world.install(routing("held"), "user: ann, maxUserConnections: 5");
    world
        .engine
        .sql(&format!("REVOKE user_admin FROM USER {ACCOUNT}"));
    world.start_operator();
    world.apply(group("adhoc"), "");
    assert!(
        world
            .install(routing("ann"), "user: ann, defaultGroupRef: {name: adhoc}")
            .message()
            .contains("not checked")
    );
    world.reports(routing("held"), "PrivilegeMissing", &["user_admin"]);
    world.delete(routing("held"));
    world.reports(routing("held"), "EngineRejected", &["GRANT"]);

    for grant in &sluice_e2e::starrocks::grants(ACCOUNT)[3..] {
        world.engine.sql(grant);
    }
    world.gone(routing("held"));
    assert_eq!(world.engine.property("ann", "max_user_connections"), "1024");
}
