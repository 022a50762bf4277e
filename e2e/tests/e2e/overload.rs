//! The overload gate on Doris.

use std::time::Duration;

use anyhow::ensure;
use engine_sim::Fault;
use sluice_e2e::engine::{LongQuery, real_frontend};
use sluice_e2e::proxy::Fault as ProxyFault;
use sluice_e2e::wait::poll;
use sluice_e2e::{Id, WAREHOUSE, World, eventually, group, policy, routing};

const GATE: Id = policy("shed");
const SPEC: &str = "groupRef: {name: adhoc}, action: RejectBigQueries";
const BIG: &str = "SELECT sum(v) FROM sales.facts";

/// `ann` runs in `adhoc`, which has one slot, and `bob` does not. `sales.facts` is big.
fn guarded(overload: &str) -> World {
    let world = World::start();
    world.connect("sampleInterval: 1s");
    world.engine.add_table("sales.facts", 1_000_000);
    for user in ["ann", "bob"] {
        world.engine.add_user(user);
        world
            .engine
            .sql(&format!("GRANT SELECT_PRIV ON *.*.* TO {user}"));
    }
    world.install(
        group("adhoc"),
        "maxConcurrency: 1, maxQueueSize: 4, queueTimeout: 10m",
    );
    world.install(routing("ann"), "user: ann, defaultGroupRef: {name: adhoc}");
    world.install(
        GATE,
        &format!("{SPEC}, overload: {{bigQueryRows: 5000, {overload}}}"),
    );
    world
}

/// One query runs and one waits, which is the default mark.
fn surge(world: &World) -> [LongQuery<'_>; 2] {
    let queries = world.engine.hold_slots::<2>("ann", "adhoc");
    shows(world, "Overloaded");
    queries
}

#[track_caller]
fn shows(world: &World, reason: &str) {
    let gate = world.wait_for(GATE, reason, |gate| {
        gate.condition("Engaged")["reason"] == reason
    });
    assert_eq!(gate.is("Engaged"), reason == "Overloaded");
    assert_eq!(is_refusing(world), reason == "Overloaded");
}

fn is_refusing(world: &World) -> bool {
    world
        .engine
        .rule("shed")
        .is_some_and(|rule| rule["Enable"] == "true")
}

fn sluice(world: &World, arguments: &[&str]) -> String {
    let ran = world.sluice(arguments, "");
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    ran.stdout
}

#[test]
fn big_queries_are_refused_only_while_the_queue_is_long() {
    let world = guarded("hold: 1s");
    shows(&world, "Released");
    world
        .operator()
        .exports(&[("sluice_gate_engaged policy=shed", &[0])]);
    let ann = world.engine.sign_in("ann");
    ann.query("SET enable_sql_cache = false").unwrap();
    ann.query(BIG).unwrap();

    let writes = world.writes_during(|| {
        let queries = surge(&world);
        let refusal = ann.query(BIG).unwrap_err();
        assert!(
            format!("{refusal:#}").contains("sql block rule: shed"),
            "{refusal:#}"
        );
        world.engine.sign_in("bob").query(BIG).unwrap();
        world.event(GATE, "Engaged", &["reached 1", "0.5 for 1s"]);
        world
            .operator()
            .exports(&[("sluice_gate_engaged policy=shed", &[1])]);
        assert!(sluice(&world, &["top", "--once"]).contains("Gate shed is engaged"));
        assert!(
            !sluice(&world, &["import"]).contains("SqlBlockRule"),
            "the gate's rule is not to be imported"
        );
        world.assert_quiet();

        drop(queries);
        shows(&world, "Released");
    });
    assert_eq!(writes.len(), 2, "{writes:#?}");
    assert!(
        writes
            .iter()
            .all(|sql| sql.starts_with("ALTER SQL_BLOCK_RULE `shed`")),
        "{writes:#?}"
    );
    ann.query(BIG).unwrap();
    world.event(GATE, "Released", &["served"]);
    assert!(world.ready(GATE).is_ready());
    world.assert_no_event("DriftRepaired");
}

#[test]
fn a_long_hold_lasts_while_big_queries_keep_coming_and_ends_once_they_stop() {
    let world = guarded("");
    drop(surge(&world));
    shows(&world, "Released");
    let queries = surge(&world);
    world.wait_for(GATE, "the second hold", |gate| {
        gate["status"]["gates"][0]["hold"] == "1m"
    });

    let ann = world.engine.sign_in("ann");
    ann.query("SET enable_sql_cache = false").unwrap();
    drop(queries);
    // This lasts longer than the first hold, and than the window in which refusals are counted.
    for _ in 0..40 {
        let refusal = format!("{:#}", ann.query(BIG).unwrap_err());
        assert!(refusal.contains("sql block rule: shed"), "{refusal}");
        std::thread::sleep(Duration::from_millis(250));
    }
    let rest_of_the_hold = Duration::from_secs(45);
    poll(rest_of_the_hold, || {
        ensure!(!is_refusing(&world), "still engaged");
        Ok(())
    })
    .unwrap();
    ann.query(BIG).unwrap();
}

#[test]
fn the_rule_binds_just_those_whose_default_is_the_group_and_is_kept_off() {
    let world = guarded("");
    let bound = || ["ann", "bob"].map(|user| world.engine.property(user, "sql_block_rules"));
    assert_eq!(bound(), ["shed", ""]);
    world.install(routing("bob"), "user: bob, defaultGroupRef: {name: adhoc}");
    world.remove(routing("ann"));
    assert_eq!(bound(), ["", "shed"]);

    world
        .engine
        .sql("ALTER SQL_BLOCK_RULE shed PROPERTIES ('enable'='true')");
    world.event(GATE, "DriftRepaired", &["enabled is true"]);
    world.remove(GATE);
    assert_eq!(bound(), ["", ""]);
    assert_eq!(world.engine.rule("shed"), None);
}

#[test]
fn it_stays_engaged_through_a_restart() {
    let mut world = guarded("hold: 1h");
    drop(surge(&world));
    let before = world.get(GATE).unwrap();
    let writes = world.engine.proxy.writes();
    world.start_operator();
    world
        .operator()
        .exports(&[("sluice_group_waiting_queries group=adhoc", &[0])]);
    world.assert_quiet();
    assert_eq!(world.engine.proxy.writes(), writes);
    assert_eq!(world.get(GATE).unwrap()["status"], before["status"]);
    shows(&world, "Overloaded");
}

#[test]
fn a_pause_a_bad_edit_or_the_lack_of_samples_releases_it() {
    let world = guarded("hold: 1h");
    let _queries = surge(&world);
    for paused in [GATE, WAREHOUSE] {
        world.annotate(paused, "sluice.dev/pause-until", "2999-01-01T00:00:00Z");
        shows(&world, "Paused");
        world.annotate(paused, "sluice.dev/pause-until", "2000-01-01T00:00:00Z");
        shows(&world, "Overloaded");
    }
    world.patch(GATE, "spec: {overload: {engageAt: 5}}");
    world.reports(
        GATE,
        "InvalidSpec",
        &["engageAt is 5", "cannot pass 4.00", "maxQueueSize"],
    );
    shows(&world, "NotReady");
    world.patch(GATE, "spec: {overload: {engageAt: 1}}");
    shows(&world, "Overloaded");

    if real_frontend().is_none() {
        // The sampler loses its connections, and cannot set up another.
        world
            .engine
            .simulator()
            .inject("forward_to_master = false", Fault::Fail("not now".into()));
        world.engine.proxy.cut();
        world.engine.proxy.heal();
        shows(&world, "NoSamples");
    }
}

#[test]
fn deleting_it_with_retain_leaves_nothing_engaged() {
    let world = guarded("hold: 1h");
    let _queries = surge(&world);
    world.patch(GATE, "spec: {deletionPolicy: Retain}");
    world.remove(GATE);
    assert_eq!(world.engine.rule("shed").unwrap()["Enable"], "false");
}

#[test]
fn sluice_release_leaves_nothing_engaged() {
    let mut world = guarded("hold: 1h");
    drop(surge(&world));
    world.crash_operator();
    world.engine.proxy.cut();
    let refused = world.sluice(&["release", "--yes"], "");
    assert!(
        refused.status == 1 && refused.stderr.contains("--leave-engaged"),
        "{}",
        refused.stderr
    );
    world.engine.proxy.heal();
    assert!(is_refusing(&world));
    assert!(sluice(&world, &["release", "--yes"]).contains("its gate will be released"));
    assert!(!is_refusing(&world) && !world.get(GATE).unwrap().is("Engaged"));
}

#[test]
fn it_can_watch_the_dashboards_queue_instead() {
    let world = guarded("");
    world.install(
        group("dashboard"),
        "maxConcurrency: 1, maxQueueSize: 1, queueTimeout: 10m",
    );
    world.install(
        routing("bob"),
        "user: bob, defaultGroupRef: {name: dashboard}",
    );
    world.install(
        GATE,
        &format!("{SPEC}, overload: {{bigQueryPartitions: 3, watchGroupRef: {{name: dashboard}}}}"),
    );
    let _queries = world.engine.hold_slots::<2>("bob", "dashboard");
    eventually(|| {
        ensure!(is_refusing(&world), "not engaged");
        Ok(())
    });
    let rule = world.engine.rule("shed").unwrap();
    assert_eq!([&rule["PartitionNum"], &rule["Cardinality"]], ["3", "0"]);
    assert_eq!(world.engine.property("bob", "sql_block_rules"), "");
}

#[test]
fn the_schema_refuses_a_gate_that_makes_no_sense() {
    let world = World::idle();
    for (spec, words) in [
        (SPEC.to_owned(), "takes overload"),
        (
            format!("{SPEC}, overload: {{}}"),
            "bigQueryRows or bigQueryPartitions",
        ),
        (
            format!("{SPEC}, overload: {{bigQueryRows: 1, engageAt: 1, releaseAt: 1.5}}"),
            "releaseAt must be below",
        ),
        (
            "groupRef: {name: adhoc}, action: CancelQuery, overload: {bigQueryRows: 1}".into(),
            "take conditions",
        ),
    ] {
        let error = format!("{:#}", world.try_apply(GATE, &spec).unwrap_err());
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn the_example_reserves_cpu_for_those_who_send_small_queries() {
    let world = World::start();
    for (user, role) in [("ann", "interactive"), ("bob", "batch")] {
        world.engine.add_user(user);
        world.engine.sql(&format!("CREATE ROLE {role}"));
        world.engine.sql(&format!("GRANT '{role}' TO {user}"));
    }
    world.kubectl(&[
        "apply",
        "-f",
        sluice_e2e::repository("config/examples/small-first-doris.yaml")
            .to_str()
            .unwrap(),
    ]);
    world.all_ready();
    let reserved = |user| {
        let group = world
            .engine
            .group(&world.engine.property(user, "default_workload_group"));
        group.unwrap()["min_cpu_percent"].clone()
    };
    assert_eq!(["ann", "bob"].map(reserved), ["80%", "10%"]);
}

/// The gate engages, and stays as it is for much longer than it would without samples.
fn holds_while_system_tables_meet(fault: ProxyFault) {
    let world = guarded("hold: 1s");
    shows(&world, "Released");
    world.engine.proxy.inject("information_schema", fault);
    let writes = world.writes_during(|| {
        let _queries = surge(&world);
        for _ in 0..20 {
            std::thread::sleep(Duration::from_millis(500));
            assert!(is_refusing(&world));
        }
        world.wait_for(GATE, "the first hold", |gate| {
            gate.condition("Engaged")["message"]
                .as_str()
                .is_some_and(|text| text.ends_with("for 1s"))
        });
    });
    assert!(
        writes.iter().filter(|sql| sql.contains("true")).count() == 1,
        "{writes:#?}"
    );
    shows(&world, "Released");
}

#[test]
fn the_gate_holds_while_the_system_tables_are_slow() {
    holds_while_system_tables_meet(ProxyFault::Delay(Duration::from_millis(1800)));
}

#[test]
fn the_gate_holds_while_the_system_tables_hang() {
    holds_while_system_tables_meet(ProxyFault::Hang);
}
