//! Resource groups.

use sluice_e2e::{World, group, routing};

use super::{by_hand, simulator};
use crate::NOTHING;

const COLUMNS: [&str; 6] = [
    "cpu_weight",
    "exclusive_cpu_cores",
    "max_cpu_cores",
    "mem_limit",
    "concurrency_limit",
    "spill_mem_limit_threshold",
];

#[test]
fn each_edit_is_one_alter_of_what_differs_and_a_removed_field_is_undone() {
    let Some(world) = super::on_3_5() else {
        return;
    };
    let shown = || world.engine.resource_group("ad-hoc", COLUMNS).unwrap();
    let edit = |spec: &str| world.writes_during(|| world.install(group("ad-hoc"), spec));
    let all = "cpuWeight: 4, maxCpuCores: 8, maxMemoryPercent: 29, maxConcurrency: 3, \
        spillMemLimitThreshold: 57%";
    assert!(
        world
            .install(group("ad-hoc"), all)
            .message()
            .contains("maxCpuCores can only make new queries wait")
    );
    assert_eq!(shown(), ["4", "0", "8", "28.999999999999996%", "3", "57%"]);
    world.assert_quiet();

    assert_eq!(edit(&all.replace("cpuWeight", "cpuCoreLimit")), NOTHING);
    let switch = all.replace("cpuWeight: 4", "exclusiveCpuCores: 2");
    assert_eq!(
        edit(&switch),
        ["ALTER RESOURCE GROUP `ad-hoc` WITH ('cpu_weight'='0', 'exclusive_cpu_cores'='2')"]
    );
    assert_eq!(edit("").len(), 1);
    assert_eq!(shown(), ["16", "0", "0", "100.0%", "0", "100%"]);

    world
        .engine
        .sql("ALTER RESOURCE GROUP `ad-hoc` WITH ('concurrency_limit'='9')");
    world.event(
        group("ad-hoc"),
        "DriftRepaired",
        &["maxConcurrency", "9", "0"],
    );
    world.assert_quiet();
}

#[test]
fn a_field_of_doris_is_never_given_another_meaning() {
    let Some(world) = World::starrocks() else {
        return;
    };
    for (spec, words) in [
        (
            "maxCpuPercent: 30",
            ["spec.maxCpuPercent", "exclusiveCpuCores"],
        ),
        ("minCpuPercent: 30", ["spec.minCpuPercent", "cpuWeight"]),
        (
            "queueTimeout: 30s",
            ["spec.queueTimeout", "queryQueuePendingTimeout"],
        ),
        (
            "memoryLowWatermark: 30",
            ["spec.memoryLowWatermark", "spillMemLimitThreshold"],
        ),
        ("maxConcurrency: 0", ["spec.maxConcurrency", "no limit"]),
        ("computeGroups: [etl]", ["spec.computeGroups", "remove"]),
    ] {
        world.apply(group("adhoc"), spec);
        world.reports(group("adhoc"), "Unsupported", &words);
    }
    assert_eq!(world.engine.proxy.writes(), NOTHING);
}

#[test]
fn exclusive_cores_shrink_before_others_grow() {
    let Some(world) = World::starrocks() else {
        return;
    };
    world.install(group("a"), "exclusiveCpuCores: 10");
    world.install(group("b"), "exclusiveCpuCores: 5");
    world.apply(group("b"), "exclusiveCpuCores: 12");
    world.reports(group("b"), "BudgetExceeded", &["22", "15", "group a"]);
    world.install(group("a"), "exclusiveCpuCores: 3");
    world.ready(group("b"));
    assert_eq!(
        world.engine.proxy.count("ALTER RESOURCE GROUP"),
        2,
        "a statement was refused"
    );
}

#[test]
fn a_type_is_set_once_and_never_by_dropping_the_group() {
    let Some(world) = super::on_3_5() else {
        return;
    };
    world.install(group("points"), "type: short_query, cpuWeight: 4");
    world.install(group("views"), "type: mv");
    assert_eq!(
        world.engine.resource_group("points", ["type"]).unwrap(),
        ["SHORT_QUERY"]
    );
    assert_eq!(
        world.engine.resource_group("views", ["type"]).unwrap(),
        ["MV"]
    );
    world.install(
        group("points"),
        "type: short_query, cpuWeight: 4, maxConcurrency: 2",
    );

    let writes = world.writes_during(|| {
        world.apply(group("points"), "type: short_query, cpuWeight: 5");
        world.reports(group("points"), "Unsupported", &["cpuWeight: 4"]);
        world.apply(group("views"), "");
        world.reports(group("views"), "Unsupported", &["type: mv"]);
        world.apply(group("more"), "type: short_query, cpuWeight: 1");
        world.reports(group("more"), "BudgetExceeded", &["short_query", "points"]);
        world.apply(group("more"), "exclusiveCpuCores: 12");
        world.reports(group("more"), "BudgetExceeded", &["16", "points"]);
    });
    assert_eq!(writes, NOTHING);
}

#[test]
fn the_default_group_is_altered_and_then_restored() {
    let Some(world) = World::starrocks() else {
        return;
    };
    world
        .engine
        .sql("ALTER RESOURCE GROUP default_wg WITH ('mem_limit'='90%')");
    world.engine.add_user("ann");
    let before = world.engine.state();
    world.install(
        group("rest"),
        "name: default_wg, exclusiveCpuCores: 4, maxConcurrency: 5",
    );
    let columns = ["exclusive_cpu_cores", "concurrency_limit", "mem_limit"];
    assert_eq!(
        world.engine.resource_group("default_wg", columns).unwrap(),
        ["4", "5", "90.0%"]
    );
    world.apply(routing("ann"), "user: ann, defaultGroupRef: {name: rest}");
    world.reports(
        routing("ann"),
        "Unsupported",
        &["default_wg takes no classifiers"],
    );
    world.remove(routing("ann"));
    world.remove(group("rest"));
    world.engine.assert_state(&before);
}

#[test]
fn a_group_without_classifiers_is_still_known() {
    let Some(world) = World::starrocks() else {
        return;
    };
    world.engine.sql(&by_hand("theirs", "user='ann'"));
    world.install(group("ours"), "");
    let writes = world.writes_during(|| {
        world.engine.sql("ALTER RESOURCE GROUP theirs DROP ALL");
        world.engine.sql("ALTER RESOURCE GROUP ours DROP ALL");
        world.apply(group("theirs"), "");
        world.reports(group("theirs"), "Conflict", &["already exists"]);
        world.install(
            group("theirs"),
            "adopt: true, cpuWeight: 2, maxMemoryPercent: 10",
        );
        world.assert_quiet();
    });
    assert_eq!(writes, NOTHING);
}

#[test]
fn a_group_is_dropped_only_once_nothing_made_by_hand_uses_it_and_its_queries_have_ended() {
    let Some(world) = World::starrocks() else {
        return;
    };
    let engine = &world.engine;
    engine.add_user("ann");
    world.install(group("adhoc"), "");
    engine.sql("ALTER RESOURCE GROUP adhoc ADD (user='bob')");
    engine.sql("ALTER RESOURCE GROUP adhoc WITH ('big_query_mem_limit'='1000000000')");
    engine.sql("ALTER USER 'ann' SET PROPERTIES ('session.resource_group'='adhoc')");
    let query = engine.hold_slot("ann", "adhoc");

    world.delete(group("adhoc"));
    world.reports(
        group("adhoc"),
        "InUse",
        &["user=bob", "QueryBeMemoryBytes", "user ann"],
    );
    engine.sql("ALTER RESOURCE GROUP adhoc DROP ALL");
    engine.sql("ALTER RESOURCE GROUP adhoc WITH ('big_query_mem_limit'='0')");
    engine.sql("ALTER USER 'ann' SET PROPERTIES ('session.resource_group'='')");
    world.reports(group("adhoc"), "Draining", &["adhoc"]);
    drop(query);
    world.gone(group("adhoc"));
    assert_eq!(engine.resource_group("adhoc", []), None);
}

#[test]
fn a_group_waits_for_a_backend_and_starts_with_the_weight_of_one() {
    let Some(world) = World::simulated(engine_sim::Options {
        backends: 0,
        ..simulator()
    }) else {
        return;
    };
    world.apply(group("adhoc"), "");
    world.apply(group("heavy"), "cpuWeight: 16");
    world.reports(group("adhoc"), "BackendUnavailable", &["add a backend"]);
    world
        .engine
        .sql("ALTER SYSTEM ADD BACKEND '127.0.0.1:9050'");
    world.all_ready();

    world
        .engine
        .simulator()
        .set_backend_config(0, "num_cores", "8");
    world.resync();
    world.resync();
    world.install(group("later"), "");
    let weight = |name| world.engine.resource_group(name, ["cpu_weight"]).unwrap();
    assert_eq!([weight("adhoc"), weight("later")], [["16"], ["8"]]);
    // The engine would refuse its weight now, if that were sent again.
    world.install(group("heavy"), "cpuWeight: 16, maxConcurrency: 2");
}
