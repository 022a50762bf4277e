//! The overload gate, and small queries first.

use sluice_e2e::{Id, WAREHOUSE, World, group, policy, repository, routing};

use super::{QUEUE_ON, limit};

const GATE: Id = policy("shed");
const SPEC: &str = "groupRef: {name: adhoc}, action: RejectBigQueries";

#[test]
fn the_gate_lowers_the_limit_on_rows_while_the_queue_is_long() {
    let Some(world) = super::on_3_5() else {
        return;
    };
    world.engine.add_user("ann");
    world.install(group("adhoc"), "maxConcurrency: 1");
    world.install(routing("ann"), "user: ann, defaultGroupRef: {name: adhoc}");
    world.apply(
        GATE,
        &format!("{SPEC}, overload: {{bigQueryPartitions: 3}}"),
    );
    world.reports(GATE, "Unsupported", &["bigQueryPartitions", "bigQueryRows"]);
    world.apply(
        GATE,
        &format!("{SPEC}, overload: {{bigQueryRows: 5000, hold: 1s}}"),
    );
    world.reports(
        GATE,
        "InvalidSpec",
        &["cannot pass 0", "enableQueryQueueSelect"],
    );
    world.connect(&format!("{QUEUE_ON}, sampleInterval: 1s"));
    world.ready(GATE);

    let shows = |reason: &str, rows: &str| {
        world.wait_for(GATE, reason, |gate| {
            gate.condition("Engaged")["reason"] == reason
        });
        assert_eq!(
            world
                .engine
                .resource_group("adhoc", ["big_query_scan_rows_limit"])
                .unwrap(),
            [rows]
        );
    };
    for usual in ["0", "90000"] {
        if usual != "0" {
            world.install(policy("always"), &limit("BeScanRows", usual));
        }
        shows("Released", usual);
        let queries = world.engine.hold_slots::<2>("ann", "adhoc");
        shows("Overloaded", "5000");
        world.assert_quiet();
        drop(queries);
        shows("Released", usual);
    }
    world.assert_no_event("DriftRepaired");
}

#[test]
fn a_limit_on_the_whole_cluster_is_enough_for_a_gate() {
    let Some(world) = super::on_3_5() else { return };
    world.engine.add_user("ann");
    world
        .connect("enableQueryQueueSelect: true, queryQueueConcurrencyLimit: 1, sampleInterval: 1s");
    world.apply(group("adhoc"), "");
    world.install(GATE, &format!("{SPEC}, overload: {{bigQueryRows: 5000}}"));
    let _queries = world.engine.hold_slots::<2>("ann", "adhoc");
    world.wait_for(GATE, "engaged", |gate| gate.is("Engaged"));
}

#[test]
fn an_engaged_gate_follows_edits_and_never_raises_a_limit() {
    let Some(world) = super::on_3_5() else {
        return;
    };
    let rows = || {
        world
            .engine
            .resource_group("adhoc", ["big_query_scan_rows_limit"])
            .unwrap()
    };
    let gate = |rows: u32| {
        world.install(
            GATE,
            &format!("{SPEC}, overload: {{bigQueryRows: {rows}, hold: 1h}}"),
        )
    };
    world.engine.add_user("ann");
    world.connect(QUEUE_ON);
    world.ready(WAREHOUSE);
    world.install(group("adhoc"), "maxConcurrency: 1");
    world
        .engine
        .sql("ALTER RESOURCE GROUP adhoc WITH ('big_query_scan_rows_limit'='7000')");
    gate(5000);
    let _queries = world.engine.hold_slots::<2>("ann", "adhoc");
    world.wait_for(GATE, "engaged", |gate| gate.is("Engaged"));

    for (asked, holds) in [(6000, "6000"), (8000, "7000")] {
        gate(asked);
        assert_eq!(rows(), [holds]);
    }
    for (asked, holds) in [("100", "100"), ("90000", "8000")] {
        world.install(policy("always"), &limit("BeScanRows", asked));
        assert_eq!(rows(), [holds]);
    }
    world.remove(policy("always"));
    assert_eq!(rows(), ["7000"]);
    world.assert_quiet();
}

#[test]
fn the_example_sends_cheap_plans_to_the_heavier_weight() {
    let Some(world) = World::starrocks() else {
        return;
    };
    world.engine.add_user("ann");
    world.kubectl(&[
        "apply",
        "-f",
        repository("config/examples/small-first-starrocks.yaml")
            .to_str()
            .unwrap(),
    ]);
    world.all_ready();
    assert_eq!(world.engine.group_chosen_for("ann"), "small");
    let costly = world
        .sluice(&["explain", "--user=ann", "--cpu-cost=2e8", "-o=json"], "")
        .stdout;
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&costly).unwrap()["group"],
        "big",
        "{costly}"
    );
    assert_eq!(
        world
            .engine
            .resource_group("small", ["cpu_weight"])
            .unwrap(),
        ["8"]
    );
}

#[test]
fn the_gate_holds_while_the_list_of_queries_is_slow() {
    let Some(world) = super::on_3_5() else {
        return;
    };
    world.engine.add_user("ann");
    world.connect(&format!("{QUEUE_ON}, sampleInterval: 1s"));
    world.ready(WAREHOUSE);
    world.install(group("adhoc"), "maxConcurrency: 1");
    world.install(routing("ann"), "user: ann, defaultGroupRef: {name: adhoc}");
    world.install(
        GATE,
        &format!("{SPEC}, overload: {{bigQueryRows: 5000, hold: 1s}}"),
    );
    let slow = sluice_e2e::proxy::Fault::Delay(std::time::Duration::from_millis(2500));
    world.engine.proxy.inject("global_current_queries", slow);

    let _queries = world.engine.hold_slots::<2>("ann", "adhoc");
    world.wait_for(GATE, "engaged", |gate| gate.is("Engaged"));
    let writes = world.writes_during(|| std::thread::sleep(std::time::Duration::from_secs(8)));
    assert!(writes.is_empty(), "{writes:#?}");
}
