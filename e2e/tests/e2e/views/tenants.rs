//! The role `inspect` beside a cluster shows its tenants too, and no role of a tenant shows
//! anything.

use sluice_e2e::namespace::manifest;
use sluice_e2e::{group, routing};

use super::{Caller, answer_to, decoded, request};
use crate::permissions::may;
use crate::tenants::{GROWTH, documents, lending, with_a_team};

const PLAN: &[&str] = &["plan", "-f", "-"];

#[test]
fn a_plan_sees_the_resources_and_claims_of_tenants() {
    let (world, team) = with_a_team();
    let caller = Caller::with_role(&world, "inspect");
    assert!(!may(&team, &caller.name, "list workloadgroups"));

    let narrowed = manifest(GROWTH, "namespaces: []").to_string();
    caller
        .sees_the_same(PLAN, &narrowed)
        .says(1, &["DROP WORKLOAD GROUP `growth_etl`", "NotPermitted"]);
    let unchanged = manifest(GROWTH, &lending(&team, "growth", "")).to_string();
    caller
        .sees_the_same(&["plan", "--prune", "-f", "-"], &unchanged)
        .says(0, &[]);
    let rival = manifest(group("rival"), "name: growth_etl, adopt: true").to_string();
    caller.sees_the_same(PLAN, &rival).says(
        1,
        &["Conflict: group growth_etl belongs to WorkloadGroup rival"],
    );

    let of_the_team = |slots: u32| {
        let mut etl = manifest(
            group("etl"),
            &team.spec(&format!("maxConcurrency: {slots}")),
        );
        etl["metadata"]["namespace"] = team.name.as_str().into();
        caller.sees_the_same(PLAN, &etl.to_string())
    };
    of_the_team(9).says(2, &["ALTER WORKLOAD GROUP `growth_etl`"]);
    of_the_team(11).says(1, &["QuotaExceeded"]);
}

#[test]
fn an_import_leaves_out_what_tenants_hold_but_not_its_namesakes() {
    let (world, _team) = with_a_team();
    world
        .engine
        .sql("CREATE WORKLOAD GROUP etl PROPERTIES ('max_concurrency'='2')");
    let imported = Caller::with_role(&world, "inspect")
        .sees_the_same(&["import"], "")
        .says(0, &["name: etl", "maxConcurrency: 2"]);
    assert!(!imported.stdout.contains("growth"), "{imported:?}");
}

#[test]
fn an_owner_who_cannot_see_the_tenants_is_told_so_and_can_still_release() {
    let (world, team) = with_a_team();
    let owner = Caller::with_role(&world, "admin");
    let narrowed = manifest(GROWTH, "namespaces: []").to_string();
    owner
        .sluice(PLAN, &narrowed)
        .says(1, &["resources of the tenants", "The role `inspect`"]);
    owner.sluice(&["release", "--dry-run"], "").says(
        0,
        &[
            &team.name,
            "keep their finalizers",
            "EngineCluster warehouse",
        ],
    );
}

#[test]
fn the_view_has_only_the_resources_that_are_on_its_cluster() {
    let (world, team) = with_a_team();
    let elsewhere = "clusterRef: {name: warehouse}, user: private";
    team.create_object(&manifest(routing("private"), elsewhere));
    let told = decoded(&answer_to(&world, &request("by-hand", "Tenants")));
    assert!(told.contains("growth_ann"), "{told}");
    assert!(!told.contains("private"), "{told}");
}

#[test]
fn no_role_in_a_teams_namespace_gives_a_view_of_the_cluster() {
    let (world, team) = with_a_team();
    let folder = documents(&team, &[(group("etl"), "maxConcurrency: 9")]);
    for role in ["tenant", "view", "edit", "admin", "inspect"] {
        let member = Caller::with_role(&team, role);
        for verb in ["create", "get", "list", "watch"] {
            let request = format!("{verb} engineviews");
            assert!(!may(&world, &member.name, &request), "{role} may {verb}");
        }
        let refused = member.sluice(PLAN, &folder).says(1, &["cannot list"]);
        assert!(!refused.stdout.contains("growth_etl"), "{refused:?}");
    }

    // Whoever has `inspect` only in the team's namespace can ask only there.
    let status = answer_to(&team, &request("from-a-team", "Tenants"));
    assert!(status["part"].is_null(), "{status}");
    assert!(status["error"].to_string().contains("does not exist"));
}
