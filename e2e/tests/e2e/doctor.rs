//! `sluice doctor` finds what escapes protection, and following each remedy ends the finding.

use engine_sim::Options;
use serde_json::Value;
use sluice_e2e::{WAREHOUSE, World, dialect, group, routing, tenant};

use crate::NOTHING;
use crate::views::Caller;

const ACCEPT: &str = "sluice.dev/accept-warnings";
const QUEUE: &str = "maxConcurrency: 4, maxQueueSize: 5";

/// Asserts the code and the subject of each finding, and the exit status.
#[track_caller]
fn assert_finds(world: &World, expected: &[&str]) {
    let ran = world.sluice(&["doctor", "-o", "json"], "");
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    let mut found = Vec::new();
    for finding in report["findings"].as_array().unwrap() {
        let [code, subject] = ["code", "subject"].map(|key| finding[key].as_str().unwrap());
        found.push(format!("{code}: {subject}"));
    }
    found.sort();
    assert_eq!(found, expected, "{report:#}");
    assert_eq!(ran.status, if expected.is_empty() { 0 } else { 2 });
}

/// Ann runs in the group `adhoc`, and that and the built-in group are limited.
fn protected() -> World {
    let world = World::start();
    world.engine.add_user("ann");
    world.apply(group("adhoc"), QUEUE);
    world.apply(group("normal"), QUEUE);
    world.apply(routing("ann"), "user: ann, defaultGroupRef: {name: adhoc}");
    world.all_ready();
    world
}

#[test]
fn a_new_user_is_unlimited_until_a_routing_covers_everyone() {
    let world = World::start();
    world.engine.add_user("ann");
    world.engine.add_user("bob");
    let unlimited = [
        "UnlimitedAccount: user ann",
        "UnlimitedAccount: user bob",
        "UnlimitedGroup: group normal",
    ];
    assert_eq!(
        world.writes_during(|| assert_finds(&world, &unlimited)),
        NOTHING
    );
    Caller::with_role(&world, "inspect")
        .sees_the_same(&["doctor"], "")
        .says(
            2,
            &[
                "UnlimitedAccount: user ann, user bob",
                "allUsers",
                "3 findings",
            ],
        );

    world.install(group("adhoc"), QUEUE);
    world.install(
        routing("all"),
        "allUsers: true, defaultGroupRef: {name: adhoc}",
    );
    assert_finds(&world, &unlimited[2..]);
    world.install(group("normal"), QUEUE);
    assert_finds(&world, &[]);
    let throttle = ["throttle", "--user=ann", "--group=normal", "--for=1h"];
    world.sluice(&throttle, "").says(0, &[]);
    assert_finds(&world, &[]);
}

#[test]
pub fn what_was_made_by_hand_is_found_with_no_operator() {
    let mut world = protected();
    world.crash_operator();
    for user in ["bob", "carol", "dave"] {
        world.engine.add_user(user);
    }
    for sql in [
        "CREATE WORKLOAD GROUP tmp PROPERTIES ('scan_thread_num'='2')",
        "GRANT USAGE_PRIV ON WORKLOAD GROUP 'tmp' TO 'bob'@'%'",
        "SET PROPERTY FOR 'bob' 'default_workload_group'='tmp'",
        "SET PROPERTY FOR 'carol' 'default_workload_group'='adhoc'",
        "GRANT USAGE_PRIV ON WORKLOAD GROUP '%' TO 'dave'@'%'",
        "ALTER WORKLOAD GROUP adhoc PROPERTIES ('max_concurrency'='99')",
    ] {
        world.engine.sql(sql);
    }
    let query = "SELECT sleep(0) FROM numbers('number'='1')";
    assert!(world.engine.sign_in("carol").query(query).is_err());
    assert_finds(
        &world,
        &[
            "NotApplied: WorkloadGroup adhoc",
            "UndeclaredGrant: the grant of group tmp to user 'bob'@'%'",
            "UndeclaredGrant: user 'dave'@'%'",
            "UndeclaredGroup: group tmp",
            "UnlimitedAccount: user bob",
            "UnusableGroup: user carol",
        ],
    );
}

#[test]
fn a_global_variable_is_found_with_what_it_defeats() {
    let world = protected();
    world.engine.sql("SET GLOBAL workload_group = 'normal'");
    assert_finds(
        &world,
        &[
            "GlobalOverride: variable workload_group",
            "Overridden: AccountRouting ann",
        ],
    );
    let remedy = "SET GLOBAL workload_group = ''";
    world.sluice(&["doctor"], "").says(2, &[remedy]);
    world.engine.sql(remedy);
    assert_finds(&world, &[]);
}

pub fn add_table(world: &World) {
    world.engine.sql("CREATE DATABASE shop");
    world.engine.sql("USE shop");
    world.engine.sql(
        "CREATE TABLE orders (k INT, v INT) DISTRIBUTED BY HASH(k) BUCKETS 1 \
         PROPERTIES ('replication_num'='1')",
    );
}

#[test]
pub fn a_view_needs_a_group_that_exists() {
    let world = protected();
    add_table(&world);
    for (name, property) in [
        ("plain", ""),
        ("placed", ", 'workload_group'='adhoc'"),
        ("lost", ", 'workload_group'='gone'"),
    ] {
        world
            .engine
            .sql("CREATE WORKLOAD GROUP gone PROPERTIES ('scan_thread_num'='2')");
        world.engine.sql(&format!(
            "CREATE MATERIALIZED VIEW {name} BUILD DEFERRED REFRESH AUTO ON MANUAL \
             DISTRIBUTED BY RANDOM BUCKETS 1 PROPERTIES ('replication_num'='1'{property}) \
             AS SELECT k, v FROM orders"
        ));
        world.engine.sql("DROP WORKLOAD GROUP gone");
    }
    assert_finds(
        &world,
        &[
            "JobInDefaultGroup: materialized view shop.plain",
            "UnusableGroup: materialized view shop.lost",
        ],
    );
    Caller::with_role(&world, "inspect").sees_the_same(&["doctor"], "");
}

#[test]
pub fn a_routine_load_runs_in_its_own_group_or_its_creators() {
    // A real frontend would go looking for the broker.
    let Some(world) = World::simulated(Options::new(dialect::present())) else {
        return;
    };
    world.install(group("loads"), QUEUE);
    world.install(group("normal"), QUEUE);
    add_table(&world);
    for (name, properties) in [
        ("plain", ""),
        ("placed", "PROPERTIES ('workload_group'='loads')"),
    ] {
        world.engine.sql(&format!(
            "CREATE ROUTINE LOAD shop.{name} ON orders {properties} \
             FROM KAFKA ('kafka_broker_list'='127.0.0.1:9092', 'kafka_topic'='orders')"
        ));
    }
    assert_finds(&world, &["JobInDefaultGroup: routine load shop.plain"]);
    world.install(
        routing("root"),
        "user: root, defaultGroupRef: {name: loads}",
    );
    assert_finds(&world, &[]);
}

#[test]
fn a_finding_is_silenced_only_for_what_was_accepted() {
    let world = World::start();
    for user in ["ann", "bob", "backup"] {
        world.engine.add_user(user);
    }
    world.install(group("dashboard"), "minCpuPercent: 70");
    world.install(
        routing("ann"),
        "user: ann, defaultGroupRef: {name: dashboard}",
    );
    world.annotate(
        group("dashboard"),
        ACCEPT,
        "UnlimitedAccount, UnlimitedGroup",
    );
    world.annotate(
        WAREHOUSE,
        ACCEPT,
        "UnlimitedAccount: user backup\nUnlimitedGruop",
    );
    assert_finds(
        &world,
        &[
            "CpuNotEnforced: WorkloadGroup dashboard",
            "UnlimitedAccount: user bob",
            "UnlimitedGroup: group normal",
        ],
    );
    world.sluice(&["doctor"], "").says(
        2,
        &[
            "spec.backends",
            "3 findings, 2 accepted",
            "did you mean UnlimitedGroup?",
        ],
    );
    world.annotate(
        WAREHOUSE,
        ACCEPT,
        "UnlimitedAccount, UnlimitedGroup, CpuNotEnforced",
    );
    assert_finds(&world, &[]);
}

#[test]
fn a_tenants_groups_count_as_declared_and_it_can_hide_nothing() {
    let (world, [team]) = World::with_teams(["growth"]);
    world.engine.add_user("growth_ann");
    world.install(group("normal"), QUEUE);
    let lending = format!("namespaces: [{}], users: ['growth_*']", team.name);
    world.install(tenant("growth"), &lending);
    team.install(group("etl"), "");
    team.install(
        routing("ann"),
        "user: growth_ann, defaultGroupRef: {name: etl}",
    );
    team.annotate(group("etl"), ACCEPT, "UnlimitedAccount");
    assert_finds(&world, &["UnlimitedAccount: user growth_ann"]);

    let outsider = Caller::with_role(&world, "inspect").sluice(&["doctor"], "");
    outsider.says(2, &["UnlimitedAccount: user growth_ann", "1 finding,"]);
}

mod starrocks {
    use super::*;

    #[test]
    fn classifiers_and_roles_decide_who_is_unlimited() {
        let Some(mut world) = World::starrocks() else {
            return;
        };
        for user in ["ann", "bob"] {
            world.engine.add_user(user);
        }
        world.engine.sql("CREATE ROLE analysts");
        world.engine.sql("GRANT analysts TO USER 'ann'@'%'");
        world.install(group("adhoc"), "maxMemoryPercent: 30");
        world.install(
            routing("analysts"),
            "role: analysts, defaultGroupRef: {name: adhoc}",
        );
        assert_finds(
            &world,
            &[
                "UnlimitedAccount: user bob",
                "UnlimitedGroup: group default_wg",
            ],
        );
        let through_the_operator = Caller::with_role(&world, "inspect").sluice(&["doctor"], "");
        through_the_operator.says(2, &["user ann, user bob", "may run in group default_wg"]);

        world.install(group("rest"), "name: default_wg, maxMemoryPercent: 30");
        assert_finds(&world, &[]);
        world.crash_operator();
        world.engine.sql(
            "CREATE RESOURCE GROUP tmp TO (user='bob') WITH ('cpu_weight'='1', 'mem_limit'='100%')",
        );
        assert_finds(
            &world,
            &[
                // A user's classifier scores the same as a role's, so Bob would escape this one.
                "PartlyInEffect: AccountRouting analysts",
                "UndeclaredGrant: classifier (user=bob) of group tmp",
                "UndeclaredGroup: group tmp",
                "UnlimitedAccount: user bob",
            ],
        );
        world.engine.sql("DROP RESOURCE GROUP tmp");
        let [id] = world.engine.resource_group("default_wg", ["id"]).unwrap();
        world
            .engine
            .sql(&format!("SET GLOBAL resource_group_id = {id}"));
        assert_finds(
            &world,
            &[
                "GlobalOverride: variable resource_group_id",
                "Overridden: AccountRouting analysts",
                "PartlyInEffect: WorkloadGroup adhoc",
            ],
        );
        world.engine.sql("SET GLOBAL resource_group_id = DEFAULT");
    }
}
