//! The owner's incident commands, where a tenant routes the user.

use anyhow::ensure;
use sluice_e2e::{World, eventually, group, policy, routing, tenant};

use super::{json, sluice};
use crate::permissions::may;
use crate::views::Caller;

const QUEUE: &str = "maxConcurrency: 1, maxQueueSize: 5, queueTimeout: 5m";

#[test]
fn the_owners_throttle_and_block_win_over_a_tenants_routing() {
    let (world, [team]) = World::with_teams(["growth"]);
    world.engine.add_user("growth_ann");
    let lending = format!("namespaces: [{}], users: ['growth_*']", team.name);
    world.install(tenant("growth"), &lending);
    world.install(group("slow"), QUEUE);
    team.install(group("etl"), QUEUE);
    let highest = "user: growth_ann, priority: 2147483647, defaultGroupRef: {name: etl}";
    team.install(routing("ann"), highest);
    let before = world.engine.state();
    let property = |key| world.engine.property("growth_ann", key);

    sluice(&world, "throttle --user growth_ann --group slow --for 1h").says(0, &["In effect"]);
    assert_eq!(property("default_workload_group"), "slow");
    sluice(&world, "block --user growth_ann --for 1h").says(0, &["In effect"]);
    assert!(property("sql_block_rules").starts_with("block-user-growth"));
    team.all_ready();

    sluice(&world, "lift --all").says(0, &[]);
    assert_eq!(property("default_workload_group"), "growth_etl");
    world.engine.assert_state(&before);

    // The tenant cannot hold on to its user with a pause either.
    let pause = "sluice.dev/pause-until";
    team.annotate(routing("ann"), pause, "2999-01-01T00:00:00Z");
    world.resync();
    let throttle = "throttle --user growth_ann --group slow --for 1h --timeout 20s";
    sluice(&world, throttle).says(0, &["In effect"]);
    assert_eq!(property("default_workload_group"), "slow");
    // Nor can it keep the owner's resource from going.
    sluice(&world, "lift --all --timeout 20s").says(0, &["Lifted"]);
    assert_ne!(property("default_workload_group"), "slow");
    team.annotate(routing("ann"), pause, "2000-01-01T00:00:00Z");
    team.all_ready();
    world.engine.assert_state(&before);
}

#[test]
fn top_shows_a_tenants_gate_or_says_why_it_cannot() {
    let (world, [team]) = World::with_teams(["growth"]);
    let lending = format!("namespaces: [{}], users: ['growth_*']", team.name);
    world.install(tenant("growth"), &lending);
    team.install(group("etl"), QUEUE);
    let gate = "groupRef: {name: etl}, action: RejectBigQueries, overload: {bigQueryRows: 5000}";
    team.install(policy("shed"), gate);

    let name = format!("{}/shed", team.name);
    assert_eq!(json(&world, "top")["gates"][&name]["engaged"], false);
    sluice(&world, "top").says(0, &[&name, "growth_etl"]);
    let unread = format!("cannot read the overload policies in {}", team.name);
    let admin = Caller::with_role(&world, "admin");
    let secrets = ["--verb=get", "--resource=secrets"];
    world.kubectl(&[&["create", "role", "secrets"], &secrets[..]].concat());
    let binding = ["--role=secrets", "--user", &admin.name];
    world.kubectl(&[&["create", "rolebinding", "secrets"], &binding[..]].concat());
    eventually(|| {
        ensure!(may(&world, &admin.name, "get secrets"), "not bound yet");
        Ok(())
    });
    admin.sluice(&["top"], "").says(0, &[&unread]);
    let on_call = Caller::with_role(&world, "inspect").sluice(&["top"], "");
    on_call.says(0, &[&format!("Gate {name} is released")]);
}
