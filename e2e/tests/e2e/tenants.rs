//! Teams that manage their own share of a cluster from their own namespaces.

use anyhow::ensure;
use serde_json::json;
use sluice_e2e::namespace::manifest;
use sluice_e2e::object::Kind;
use sluice_e2e::process::{Scratch, output};
use sluice_e2e::team::Team;
use sluice_e2e::{Id, WAREHOUSE, World, eventually, group, policy, routing, rule, tenant};

use crate::CANCEL_SLOW;

pub const GROWTH: Id = tenant("growth");
const ROUTED: &str = "user: growth_ann, defaultGroupRef: {name: etl}";

pub fn lending(team: &Team, name: &str, more: &str) -> String {
    format!("namespaces: [{}], users: ['{name}_*'], {more}", team.name)
}

/// The tenant `growth` with the user growth_ann, whom it has routed to its group `etl`.
pub fn with_a_team() -> (World, Team<'static>) {
    let (world, [team]) = World::with_teams(["growth"]);
    world.engine.add_user("growth_ann");
    world.install(
        GROWTH,
        &lending(&team, "growth", "quota: {groups: 1, maxConcurrency: 10}"),
    );
    team.install(group("etl"), "maxConcurrency: 8");
    team.install(routing("ann"), ROUTED);
    (world, team)
}

fn default_group(world: &World) -> String {
    world
        .engine
        .property("growth_ann", "default_workload_group")
}

#[track_caller]
fn wait_until_undone(world: &World) {
    eventually(|| {
        ensure!(
            world.engine.group("growth_etl").is_none(),
            "the group is still there"
        );
        ensure!(
            world.list(Kind::TENANT_CLAIM).is_empty(),
            "a claim is still there"
        );
        Ok(())
    });
    assert_eq!(default_group(world), "normal");
}

pub fn documents(team: &Team, resources: &[(Id, &str)]) -> String {
    let document = |(id, spec): &(Id, &str)| format!("---\n{}\n", manifest(*id, &team.spec(spec)));
    resources.iter().map(document).collect()
}

#[test]
fn six_teams_manage_their_shares_under_the_charts_roles() {
    let names = ["ads", "billing", "growth", "risk", "search", "support"];
    let (world, teams) = World::with_teams(names);
    world.install(group("adhoc"), "maxConcurrency: 2");
    names
        .iter()
        .for_each(|name| world.engine.add_user(&format!("{name}_ann")));
    let found = world.engine.state();
    let files = Scratch::new().unwrap();
    let as_member = |team: &Team, arguments: &[&str]| {
        output(
            team.kubectl_command()
                .args(["--as", &team.name])
                .args(arguments),
        )
    };

    for (name, team) in names.iter().zip(&teams) {
        let more = "sharedGroupRefs: [{name: adhoc}], quota: {groups: 1, maxConcurrency: 4}";
        world.apply(tenant(name), &lending(team, name, more));
        let role = "--clusterrole=sluice.sluice-system.tenant";
        team.kubectl(&["create", "rolebinding", "team", role, "--user", &team.name]);
        let routed = format!(
            "user: {name}_ann, defaultGroupRef: {{name: etl}}, blockRuleRefs: [{{name: scans}}], \
             groupRefs: [{{name: adhoc, namespace: $OWNER}}]"
        );
        let guard = format!("groupRef: {{name: etl}}, {CANCEL_SLOW}");
        let resources = [
            (group("etl"), "maxConcurrency: 3"),
            (rule("scans"), "partitionNum: 30"),
            (policy("guard"), &guard),
            (routing("ann"), &routed),
        ];
        let file = files
            .write("team.yaml", documents(team, &resources))
            .unwrap();
        as_member(team, &["apply", "-f", &file.to_string_lossy()]).unwrap();
    }
    for (name, team) in names.iter().zip(&teams) {
        team.all_ready();
        let property = |key| world.engine.property(&format!("{name}_ann"), key);
        assert_eq!(property("default_workload_group"), format!("{name}_etl"));
        assert_eq!(property("sql_block_rules"), format!("{name}_scans"));
        assert!(world.engine.policy(&format!("{name}_guard")).is_some());
        world.wait_for(tenant(name), "its usage", |it| {
            it["status"]["used"]["maxConcurrency"] == 3
        });
        assert_eq!(
            team.ready(group("etl"))["status"]["quota"]["maxConcurrency"],
            4
        );
    }
    world.assert_quiet();

    let (team, other) = (&teams[0], &teams[1]);
    for (kind, namespace) in [
        ("secrets", &world.name),
        ("tenantclaims", &world.name),
        ("enginetenants", &world.name),
        ("wg", &other.name),
    ] {
        let refusal = as_member(team, &["get", kind, "-n", namespace]).unwrap_err();
        assert!(format!("{refusal:#}").contains("Forbidden"), "{refusal:#}");
    }
    let listing = as_member(team, &["get", "sluice"]).unwrap();
    assert!(listing.contains("ads_etl"), "{listing}");
    let sent = world.writes_during(|| {
        team.apply(routing("theirs"), "user: billing_ann, queryTimeout: 1s");
        team.reports(routing("theirs"), "NotPermitted", &["add it to spec.users"]);
        team.apply(group("etl"), "maxConcurrency: 5");
        team.reports(group("etl"), "QuotaExceeded", &["above its quota of 4"]);
    });
    assert_eq!(sent, [""; 0]);

    for team in &teams {
        team.kubectl(&["delete", "namespace", &team.name, "--wait=false"]);
    }
    eventually(|| {
        ensure!(world.engine.state() == found, "the engine is not as it was");
        ensure!(
            teams.iter().all(|team| team.objects().is_empty()),
            "a resource is left"
        );
        Ok(())
    });
}

#[test]
fn a_namespace_without_a_tenant_gets_nothing_and_blocks_nothing() {
    let (world, [team]) = World::with_teams(["stranger"]);
    team.apply(group("etl"), "maxConcurrency: 1");
    let words = ["ask whoever manages", &world.name, "EngineTenant"];
    let message = team.reports(group("etl"), "NotPermitted", &words).summary();
    world.remove(WAREHOUSE);
    assert_eq!(
        team.reports(group("etl"), "NotPermitted", &words).summary(),
        message
    );
    assert_eq!(world.engine.proxy.writes(), [""; 0]);
}

#[test]
fn a_tenants_annotations_prove_nothing() {
    let (mut world, team) = with_a_team();
    world.install(group("dashboard"), "maxConcurrency: 1");
    let mut claim: serde_json::Value = serde_json::from_str(
        world.ready(group("dashboard"))["status"]["claim"]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    claim["of"] = json!(format!("{}/WorkloadGroup/thief", team.name));
    team.apply(group("thief"), "name: dashboard, maxConcurrency: 1");
    team.annotate(group("thief"), "sluice.dev/claim", &claim.to_string());
    team.patch(
        group("thief"),
        "metadata: {finalizers: [sluice.dev/finalizer]}",
    );
    team.annotate(group("etl"), "sluice.dev/claim", "nonsense");

    world.start_operator();
    assert_eq!(world.writes_during(|| team.remove(group("thief"))), [""; 0]);
    team.ready(group("etl"));
    world.assert_quiet();
}

#[test]
fn what_a_tenant_orphans_still_counts_and_is_cleaned_up() {
    let (mut world, team) = with_a_team();
    world.crash_operator();
    team.patch(group("etl"), "metadata: {finalizers: null}");
    team.remove(group("etl"));
    team.apply(group("second"), "maxConcurrency: 8");
    world.start_operator();
    team.reports(group("second"), "QuotaExceeded", &["groups"]);

    team.delete(routing("ann"));
    team.ready(group("second"));
    team.remove(group("second"));
    wait_until_undone(&world);
}

#[test]
fn a_resource_that_is_made_again_takes_over_with_no_statement() {
    let (mut world, team) = with_a_team();
    world.crash_operator();
    for id in [group("etl"), routing("ann")] {
        team.patch(id, "metadata: {finalizers: null}");
        team.remove(id);
    }
    team.apply(group("etl"), "maxConcurrency: 8");
    team.apply(routing("ann"), ROUTED);
    let written = world.engine.proxy.writes().len();
    world.start_operator();
    team.all_ready();
    eventually(|| {
        ensure!(
            world.list(Kind::TENANT_CLAIM).len() == 2,
            "the old claims are still there"
        );
        Ok(())
    });
    assert_eq!(world.engine.proxy.writes().len(), written);
}

#[test]
fn a_claim_that_is_deleted_by_hand_is_written_again() {
    let (mut world, team) = with_a_team();
    world.kubectl(&["delete", "tenantclaims", "--all", "--wait=false"]);
    eventually(|| {
        ensure!(
            world.list(Kind::TENANT_CLAIM).len() == 2,
            "a claim is missing"
        );
        Ok(())
    });
    world.start_operator();
    team.delete(group("etl"));
    team.delete(routing("ann"));
    wait_until_undone(&world);
}

#[test]
fn a_tenant_is_in_use_until_it_is_narrowed_to_nothing() {
    let (world, team) = with_a_team();
    team.annotate(
        routing("ann"),
        "sluice.dev/pause-until",
        "2999-01-01T00:00:00Z",
    );
    world.delete(GROWTH);
    world.reports(GROWTH, "InUse", &["spec.namespaces"]);
    assert_eq!(default_group(&world), "growth_etl");

    world.patch(GROWTH, "spec: {namespaces: []}");
    wait_until_undone(&world);
    world.gone(GROWTH);
    team.reports(group("etl"), "NotPermitted", &[]);
}

#[test]
fn the_commands_understand_tenants() {
    let (world, team) = with_a_team();
    let lent = world.kubectl(&["get", "enginetenant", "growth", "-o", "yaml"]);
    let folder = |slots| {
        documents(
            &team,
            &[
                (
                    group("etl"),
                    &format!("maxConcurrency: {slots}, maxQueueSize: 9, queueTimeout: 1m"),
                ),
                (routing("ann"), ROUTED),
            ],
        )
    };
    let check = |text: &str| team.sluice(&["check", "-f", "-"], text);
    check(&folder(11)).says(0, &["no EngineTenant", "kubectl get enginetenant"]);
    let fitting = check(&format!("{lent}{}", folder(9))).says(0, &["0 errors"]);
    assert!(!fitting.stdout.contains("normal"), "{}", fitting.stdout);
    check(&format!("{lent}{}", folder(11))).says(1, &["QuotaExceeded", "above its quota of 10"]);

    team.sluice(&["plan", "-f", "-"], &folder(9))
        .says(2, &["ALTER WORKLOAD GROUP `growth_etl`"]);
    team.sluice(&["plan", "-f", "-"], &folder(11))
        .says(1, &["QuotaExceeded"]);
    let narrowed = manifest(GROWTH, "namespaces: []").to_string();
    let cause = format!("etl in {} (unchanged, but NotPermitted)", team.name);
    world
        .sluice(&["plan", "-f", "-"], &narrowed)
        .says(1, &["DROP WORKLOAD GROUP `growth_etl`", &cause]);
    let unchanged = manifest(GROWTH, &lending(&team, "growth", "")).to_string();
    world
        .sluice(&["plan", "--prune=all", "-f", "-"], &unchanged)
        .says(0, &[]);

    let imported = world.sluice(&["import"], "").says(0, &[]);
    assert!(!imported.stdout.contains("growth"), "{}", imported.stdout);
    world
        .sluice(&["release", "--dry-run"], "")
        .says(0, &[&format!("WorkloadGroup etl in {}", team.name)]);
}
