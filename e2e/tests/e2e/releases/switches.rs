//! The CPU mode, and the settings that leave a group without effect.

use anyhow::ensure;
use sluice_e2e::sql::Session;
use sluice_e2e::{WAREHOUSE, World, dialect, eventually, group};

use super::{cluster_of, frontend};
use crate::{NOTHING, assert_order};

fn is_hard(frontend: &Session) -> bool {
    frontend
        .query("ADMIN SHOW FRONTEND CONFIG LIKE '%enable_cpu_hard_limit'")
        .unwrap()[0]["Value"]
        == "true"
}

fn set(frontend: &Session, key: &str, value: bool) {
    frontend
        .query(&format!("ADMIN SET FRONTEND CONFIG ('{key}' = '{value}')"))
        .unwrap();
}

pub fn the_cpu_mode_waits_for_every_limit_and_goes_back() {
    let world = World::start();
    let capped = group("capped");
    let shared = group("shared");
    world.install(shared, "cpuShare: 512");
    world.apply(capped, "cpuHardLimit: 20");
    world.reports(
        capped,
        "SwitchedOff",
        &["Soft", "spec.cpuHardLimit", "cpuMode: Hard"],
    );

    world.connect("cpuMode: Hard");
    world.reports(
        WAREHOUSE,
        "DependencyNotReady",
        &["group normal", "group shared"],
    );
    world.apply(shared, "cpuShare: 512, cpuHardLimit: 30");
    world.wait_for(WAREHOUSE, "waiting for normal alone", |cluster| {
        !cluster.message().contains("shared")
    });
    assert!(!is_hard(&world.engine.admin));

    world.apply(group("normal"), "cpuHardLimit: 50");
    for id in [WAREHOUSE, capped, group("normal")] {
        world.ready(id);
    }
    world.reports(shared, "SwitchedOff", &["Hard", "spec.cpuShare"]);
    assert!(is_hard(&world.engine.admin));
    assert_order(
        &world.engine.proxy.writes(),
        &["`normal`", "ADMIN SET ALL FRONTENDS"],
    );
    world.assert_quiet();

    world.connect("");
    world.reports(capped, "SwitchedOff", &["Soft"]);
    assert!(!is_hard(&world.engine.admin));
}

pub fn the_cpu_mode_is_set_on_every_frontend_and_again_after_a_restart() {
    let Some(world) = cluster_of(3, &[]) else {
        return;
    };
    let all_become = |hard: bool| {
        eventually(|| {
            let modes = [0, 1, 2].map(|index| is_hard(&frontend(&world, index)));
            ensure!(modes == [hard; 3], "the modes are {modes:?}");
            Ok(())
        });
    };
    world.apply(group("normal"), "cpuHardLimit: 50");
    world.connect("cpuMode: Hard");
    all_become(true);
    for index in [2, 0] {
        world.engine.simulator().restart(index).unwrap();
        all_become(true);
    }

    world.connect("cpuMode: Soft");
    all_become(false);
    set(&frontend(&world, 1), "enable_cpu_hard_limit", true);
    all_become(false);

    // One that is down holds nothing up.
    world.engine.simulator().stop(2);
    world.connect("cpuMode: Hard");
    world.all_ready();
    world.assert_quiet();
    world.engine.simulator().restart(2).unwrap();
    all_become(true);
}

pub fn the_hard_mode_comes_back_after_a_restart_whatever_groups_were_added() {
    let Some(world) = cluster_of(1, &[]) else {
        return;
    };
    world.apply(group("normal"), "cpuHardLimit: 50");
    world.connect("cpuMode: Hard");
    world.all_ready();
    world.install(group("free"), "");
    world.wait_for(WAREHOUSE, "naming the group without a limit", |cluster| {
        cluster.is_ready() && cluster.message().contains("group free")
    });
    world.engine.simulator().restart(0).unwrap();
    eventually(|| {
        ensure!(is_hard(&frontend(&world, 0)), "the mode is Soft");
        Ok(())
    });
}

pub fn a_group_says_which_switch_is_off() {
    let world = World::start();
    let adhoc = group("adhoc");
    let admin = &world.engine.admin;
    world.install(adhoc, "maxConcurrency: 1");
    let writes = world.writes_during(|| {
        for key in ["enable_workload_group", "enable_query_queue"] {
            set(admin, key, false);
            world.reports(adhoc, "SwitchedOff", &[key]);
            set(admin, key, true);
            world.ready(adhoc);
        }
        if !dialect::name().starts_with("doris-3") {
            world
                .engine
                .sql("SET GLOBAL enable_pipeline_engine = false");
            world.reports(adhoc, "SwitchedOff", &["enable_pipeline_engine"]);
            world.engine.sql("SET GLOBAL enable_pipeline_engine = true");
            world.ready(adhoc);
        }
    });
    assert_eq!(writes, NOTHING);
}

pub fn a_switch_is_seen_on_any_frontend_and_a_hung_one_holds_nothing_up() {
    let Some(world) = cluster_of(2, &[]) else {
        return;
    };
    world.install(group("adhoc"), "maxConcurrency: 1");
    set(&frontend(&world, 1), "enable_query_queue", false);
    world.reports(
        group("adhoc"),
        "SwitchedOff",
        &[&world.engine.simulator().address(1).to_string()],
    );

    world.engine.simulator().hang(1);
    world.install(group("etl"), "");
}

pub fn nothing_is_sent_while_groups_are_off_and_room_is_kept_for_normal() {
    let Some(world) = cluster_of(1, &[("enable_workload_group", "false")]) else {
        return;
    };
    let remedy = if dialect::name() == "selectdb" {
        "support"
    } else {
        "set it to true"
    };
    world.apply(group("adhoc"), "memoryLimit: 70");
    world.reports(
        group("adhoc"),
        "SwitchedOff",
        &["enable_workload_group", remedy],
    );
    world.resync();
    assert_eq!(world.engine.proxy.writes(), NOTHING);

    set(&world.engine.admin, "enable_workload_group", true);
    world.ready(group("adhoc"));
    world.apply(group("extra"), "memoryLimit: 1");
    world.reports(
        group("extra"),
        "BudgetExceeded",
        &["room kept for group normal", "limit of 70%"],
    );
    world.apply(group("normal"), "maxConcurrency: 5");
    world.reports(group("normal"), "DependencyNotReady", &["restart"]);
}
