//! Policies, which are the big-query limits of their groups.

use sluice_e2e::{World, group, policy};

use super::limit;
use crate::NOTHING;

fn rows(world: &World) -> String {
    let [rows] = world
        .engine
        .resource_group("adhoc", ["big_query_scan_rows_limit"])
        .unwrap();
    rows
}

#[test]
fn the_lowest_limit_holds_and_the_last_policy_restores_what_was_found() {
    let Some(world) = World::starrocks() else {
        return;
    };
    world.install(group("adhoc"), "");
    world
        .engine
        .sql("ALTER RESOURCE GROUP adhoc WITH ('big_query_scan_rows_limit'='7000')");
    world.install(policy("loose"), &limit("BeScanRows", "5000"));
    world.install(policy("strict"), &limit("BeScanRows", "100"));
    world.ready(policy("loose"));
    assert_eq!(rows(&world), "100");

    // An edit that cannot be followed takes no protection away.
    world.apply(policy("strict"), &limit("QueryTime", "1s"));
    world.reports(policy("strict"), "Unsupported", &["QueryTime"]);
    world.resync();
    assert_eq!(rows(&world), "100");

    world.install(
        policy("strict"),
        &format!("{}, enabled: false", limit("BeScanRows", "100")),
    );
    assert_eq!(rows(&world), "5000");
    world.install(policy("strict"), &limit("BeScanRows", "200"));
    world.remove(policy("loose"));
    assert_eq!(rows(&world), "200");
    world.assert_no_event("DriftRepaired");
    world.remove(policy("strict"));
    assert_eq!(rows(&world), "7000");
}

#[test]
fn a_group_and_all_its_limits_change_in_one_statement() {
    let Some(mut world) = World::starrocks() else {
        return;
    };
    let mut change = |slots: u8, values: [&str; 3]| {
        world.crash_operator();
        world.apply(
            group("adhoc"),
            &format!("cpuWeight: 2, maxConcurrency: {slots}"),
        );
        for (metric, value) in ["BeScanRows", "QueryBeMemoryBytes", "CpuTime"]
            .into_iter()
            .zip(values)
        {
            world.apply(policy(&metric.to_lowercase()), &limit(metric, value));
        }
        let before = world.engine.proxy.writes().len();
        world.start_operator();
        world.all_ready();
        world.engine.proxy.writes().split_off(before)
    };
    assert_eq!(change(1, ["10", "1Gi", "1m"]).len(), 1);
    let altered = "ALTER RESOURCE GROUP `adhoc` WITH ('concurrency_limit'='2', \
        'big_query_scan_rows_limit'='20', 'big_query_cpu_second_limit'='120')";
    assert_eq!(change(2, ["20", "1Gi", "2m"]), [altered]);
    let columns = [
        "big_query_scan_rows_limit",
        "big_query_mem_limit",
        "big_query_cpu_second_limit",
    ];
    assert_eq!(
        world.engine.resource_group("adhoc", columns).unwrap(),
        ["20", "1073741824", "120"]
    );
}

#[test]
fn a_refused_edit_of_the_group_does_not_hold_up_its_limit() {
    let Some(mut world) = World::starrocks() else {
        return;
    };
    world.install(group("adhoc"), "");
    world.crash_operator();
    let refusal = sluice_e2e::Fault::Reject("not now");
    world.engine.proxy.inject("'cpu_weight'='9'", refusal);
    world.apply(group("adhoc"), "cpuWeight: 9");
    world.apply(policy("rows"), &limit("BeScanRows", "10"));
    world.start_operator();
    world.reports(group("adhoc"), "EngineRejected", &["not now"]);
    world.ready(policy("rows"));
    assert_eq!(rows(&world), "10");
}

#[test]
fn what_is_no_big_query_limit_is_refused() {
    let Some(world) = World::starrocks() else {
        return;
    };
    world.install(group("adhoc"), "");
    let writes = world.writes_during(|| {
        for (spec, word) in [
            (limit("BeScanBytes", "1Gi"), "BeScanRows"),
            (limit("BeScanRows", "0"), "no limit"),
            (limit("BeScanRows", "5").replace("'>'", "'<'"), "use >"),
            (
                limit(
                    "BeScanRows",
                    "5}, {metric: CpuTime, operator: '>', value: 1s",
                ),
                "one policy for each",
            ),
            (
                limit("BeScanRows", "5").replace("groupRef: {name: adhoc}", "allQueries: true"),
                "spec.allQueries",
            ),
        ] {
            world.apply(policy("p"), &spec);
            world.reports(policy("p"), "Unsupported", &[word]);
        }
    });
    assert_eq!(writes, NOTHING);
}
