//! A fault shows on the object with its remedy, loses nothing, and heals when its cause is gone.

use anyhow::ensure;
use engine_sim::Options;
use sluice_e2e::engine::Engine;
use sluice_e2e::world::{ACCOUNT, connection};
use sluice_e2e::{Fault, WAREHOUSE, World, cluster, eventually, group, policy, routing, rule};

use crate::{CANCEL_SLOW, NOTHING};

#[test]
fn an_unreachable_frontend() {
    let world = World::start();
    world.install(group("edited"), "maxConcurrency: 1");
    world.install(group("deleted"), "");
    world.engine.proxy.cut();
    world.reports(
        WAREHOUSE,
        "ClusterUnreachable",
        &[&world.engine.proxy.address.to_string(), "endpoint"],
    );

    world.apply(group("edited"), "maxConcurrency: 2");
    world.delete(group("deleted"));
    assert!(
        world
            .reports(group("edited"), "ClusterUnreachable", &[])
            .is("Reconciling")
    );
    world.reports(group("deleted"), "ClusterUnreachable", &[]);

    world.engine.proxy.heal();
    world.gone(group("deleted"));
    world.all_ready();
    assert_eq!(
        world.engine.group("edited").unwrap()["max_concurrency"],
        "2"
    );
    assert_eq!(world.engine.group("deleted"), None);
}

#[test]
fn a_retry_does_not_wait_for_the_next_resync() {
    let world = World::start();
    world.connect("resyncInterval: 1h");
    world.ready(WAREHOUSE);
    world.engine.proxy.cut();
    world.apply(group("adhoc"), "");
    world.reports(group("adhoc"), "ClusterUnreachable", &[]);
    world.engine.proxy.heal();
    world.ready(group("adhoc"));
}

/// Without the privilege, some reads succeed and come back short.
#[test]
pub fn a_missing_privilege() {
    let world = World::start();
    world.install(group("adhoc"), "");
    let writes = world.writes_during(|| {
        world
            .engine
            .sql("REVOKE ADMIN_PRIV ON *.*.* FROM 'sluice'@'%'");
        world.reports(
            WAREHOUSE,
            "PrivilegeMissing",
            &["GRANT ADMIN_PRIV", "sluice"],
        );
        world.reports(group("adhoc"), "PrivilegeMissing", &["ADMIN_PRIV"]);
        world
            .engine
            .sql("GRANT ADMIN_PRIV ON *.*.* TO 'sluice'@'%'");
        world.all_ready();
    });
    assert_eq!(writes, NOTHING);
}

#[test]
fn a_rejected_statement_holds_up_only_what_depends_on_it() {
    let world = World::start();
    world.engine.add_user("ann");
    world
        .engine
        .proxy
        .inject("`bad`", Fault::Reject("the journal is full"));
    world.apply(group("bad"), "");
    world.apply(routing("ann"), "user: ann, defaultGroupRef: {name: bad}");
    world.install(group("good"), "");
    world.reports(group("bad"), "EngineRejected", &["the journal is full"]);
    world.reports(routing("ann"), "DependencyNotReady", &["bad"]);

    world.engine.proxy.heal();
    world.all_ready();
    assert_eq!(
        world.engine.property("ann", "default_workload_group"),
        "bad"
    );
}

#[test]
fn a_bad_edit_leaves_the_last_good_state_and_going_back_cures_it() {
    let world = World::start();
    let guard = rule("guard");
    world.install(guard, "sql: cross join");
    world.apply(guard, r"sql: '\p{nope}'");
    world.reports(guard, "EngineRejected", &["nope"]);
    assert_eq!(world.engine.rule("guard").unwrap()["Sql"], "cross join");
    world.install(guard, "sql: cross join");
    world.assert_quiet();
}

#[test]
fn a_write_that_changes_nothing_never_gives_ready() {
    let world = World::start();
    world.install(group("adhoc"), "maxConcurrency: 1");
    world
        .engine
        .proxy
        .inject("ALTER WORKLOAD GROUP", Fault::Ignore);
    let generation =
        world.apply(group("adhoc"), "maxConcurrency: 2")["metadata"]["generation"].clone();
    world.reports(group("adhoc"), "EngineRejected", &[]);
    world.resync();
    let versions = world.history.versions();
    let mut edited = versions.iter().filter(|version| {
        version.name() == "adhoc" && version["metadata"]["generation"] == generation
    });
    assert!(!edited.any(|version| version.is_ready()));

    world.engine.proxy.heal();
    world.ready(group("adhoc"));
}

#[test]
fn after_a_lost_reply_it_reads_before_it_repeats() {
    let world = World::start();
    world
        .engine
        .proxy
        .inject("WORKLOAD GROUP `adhoc`", Fault::LoseReply);
    world.install(group("adhoc"), "maxConcurrency: 1");
    world.install(group("adhoc"), "maxConcurrency: 2");
    world.remove(group("adhoc"));
    assert_eq!(world.engine.group("adhoc"), None);
    assert_eq!(world.engine.proxy.writes().len(), 3);
}

#[test]
fn a_call_that_is_never_answered_has_a_deadline() {
    let world = World::start();
    world
        .engine
        .proxy
        .inject("CREATE WORKLOAD GROUP", Fault::Hang);
    world.apply(group("adhoc"), "");
    world.engine.wait_for_write();
    world.engine.proxy.heal();
    world.ready(group("adhoc"));
}

#[test]
fn a_failed_read_is_not_an_empty_one() {
    let world = World::start();
    world.engine.add_user("ann");
    world.apply(group("adhoc"), "");
    world.apply(
        policy("guard"),
        &format!("groupRef: {{name: adhoc}}, {CANCEL_SLOW}"),
    );
    world.apply(routing("ann"), "user: ann, defaultGroupRef: {name: adhoc}");
    world.all_ready();
    let writes = world.writes_during(|| {
        for read in [
            "SHOW WORKLOAD GROUPS",
            "workload_policy",
            "SHOW ALL PROPERTIES",
            "SHOW ROLES",
        ] {
            world
                .engine
                .proxy
                .inject(read, Fault::Reject("out of memory"));
            eventually(|| {
                ensure!(
                    world
                        .objects()
                        .iter()
                        .any(|object| object.message().contains("out of memory")),
                    "{read}"
                );
                Ok(())
            });
            world.engine.proxy.heal();
            world.all_ready();
        }
    });
    assert_eq!(writes, NOTHING);
}

#[test]
pub fn with_no_live_backend_only_policies_wait() {
    let Some(world) = World::simulated(Options::new(sluice_e2e::dialect::present())) else {
        return;
    };
    let guard = policy("guard");
    world.engine.add_user("ann");
    world.install(guard, &format!("allQueries: true, {CANCEL_SLOW}"));
    world.engine.simulator().set_backends_alive(false);
    world.reports(guard, "BackendUnavailable", &[]);
    world.install(group("adhoc"), "");
    world.install(routing("ann"), "user: ann, defaultGroupRef: {name: adhoc}");

    world.engine.simulator().set_backends_alive(true);
    world.ready(guard);
    assert_eq!(world.engine.proxy.count("WORKLOAD POLICY"), 1);
}

#[test]
fn a_crash_at_any_step_of_a_replacement_leaves_nothing_behind() {
    let mut world = World::start();
    let guard = policy("guard");
    let spec = |seconds: usize| {
        format!(
            "allQueries: true, {}",
            CANCEL_SLOW.replace("60s", &format!("{seconds}s"))
        )
    };
    world.install(guard, &spec(60));
    let steps = world.writes_during(|| world.install(guard, &spec(61)));

    for (index, step) in steps.iter().enumerate() {
        let step = step.split(" CONDITIONS").next().unwrap();
        let sent = world.engine.proxy.count(step);
        world.engine.proxy.inject(step, Fault::Hang);
        world.apply(guard, &spec(70 + index));
        eventually(|| {
            ensure!(world.engine.proxy.count(step) > sent, "no {step}");
            Ok(())
        });
        world.crash_operator();
        world.engine.proxy.heal();
        world.start_operator();
        world.ready(guard);
        let left: Vec<_> = world
            .engine
            .policies()
            .iter()
            .map(|row| format!("{} {}", row["NAME"], row["CONDITION"]))
            .collect();
        assert_eq!(left, [format!("guard query_time > {}000", 70 + index)]);
    }
}

#[test]
fn a_dead_cluster_does_not_hold_up_another() {
    let Some(world) = World::simulated(Options::default()) else {
        return;
    };
    let other = Engine::simulate(Options::default()).unwrap();
    other.add_administrator(ACCOUNT);
    world.engine.simulator().hang(0);
    world.apply(group("stuck"), "");
    world.install(cluster("other"), &connection(&other));
    world.install(group("adhoc"), "clusterRef: {name: other}");
    assert!(other.group("adhoc").is_some() && other.group("stuck").is_none());
}
