//! `sluice plan` says what the operator then does.

use serde_json::Value;
use sluice_e2e::world::connection;
use sluice_e2e::{Id, WAREHOUSE, World, group, policy, routing, rule};

use super::documents;
use crate::{CANCEL_SLOW, NOTHING};

/// Plans with `--prune=all`, so that these resources are the only ones left, has the operator take
/// them in one pass, and compares the statements.
#[track_caller]
fn assert_plan_comes_true(world: &mut World, resources: &[(Id, &str)]) -> Value {
    let text = documents(resources);
    let ran = world
        .sluice(
            &[
                "plan",
                "--prune=all",
                "--cluster=warehouse",
                "-o",
                "json",
                "-f",
                "-",
            ],
            &text,
        )
        .says(2, &[]);
    let plan: Value = serde_json::from_str(&ran.stdout).unwrap();
    let statements = plan["clusters"][0]["statements"].as_array().unwrap();
    let planned: Vec<&str> = statements
        .iter()
        .map(|statement| statement["sql"].as_str().unwrap())
        .collect();

    world.crash_operator();
    let before = world.engine.proxy.writes().len();
    for (id, spec) in resources {
        world.apply(*id, spec);
    }
    let mut pruned = Vec::new();
    for change in plan["clusters"][0]["resources"].as_array().unwrap() {
        if change["action"] != "delete" {
            continue;
        }
        let kind = sluice_e2e::object::Kind::ALL
            .into_iter()
            .find(|kind| change["kind"] == kind.name)
            .unwrap();
        let name = change["name"].as_str().unwrap();
        let id = Id { kind, name };
        world.delete(id);
        pruned.push(id);
    }
    world.start_operator();
    for id in pruned {
        world.gone(id);
    }
    for (id, _) in resources {
        world.ready(*id);
    }
    let sent = world.engine.proxy.writes().split_off(before);
    assert_eq!(sent.len(), planned.len(), "{sent:#?}\n{planned:#?}");
    // Independent resources are served side by side, so only the order of each one's own is fixed.
    for statement in statements {
        let own: Vec<&str> = statements
            .iter()
            .filter(|other| other["resource"] == statement["resource"])
            .map(|other| other["sql"].as_str().unwrap())
            .collect();
        crate::assert_order(&sent, &own);
    }
    world
        .sluice(
            &["plan", "--prune=all", "--cluster=warehouse", "-f", "-"],
            &text,
        )
        .says(0, &["No changes"]);
    plan
}

#[test]
fn the_statements_are_those_that_the_operator_sends() {
    let mut world = World::start();
    world.engine.add_user("ann");
    let guard = format!("groupRef: {{name: adhoc}}, {CANCEL_SLOW}");
    let ann = (
        routing("ann"),
        "user: ann, defaultGroupRef: {name: adhoc}, blockRuleRefs: [{name: r}, {name: s}]",
    );
    let scans = (rule("s"), "tabletNum: 9");
    let first = [
        (group("adhoc"), "maxConcurrency: 1"),
        (rule("r"), "partitionNum: 2"),
        (policy("p"), &guard),
        ann,
        scans,
    ];
    assert_plan_comes_true(&mut world, &first);

    let guard = guard.replace("60s", "90s");
    let second = [
        (group("adhoc"), "maxConcurrency: 4"),
        (rule("r"), "sql: join"),
        (policy("p"), &guard),
        ann,
        scans,
    ];
    let plan = assert_plan_comes_true(&mut world, &second);
    let change = &plan["clusters"][0]["resources"][0]["engine"][0]["fields"][0];
    assert_eq!(
        *change,
        serde_json::json!({"field": "maxConcurrency", "from": "1", "to": "4"})
    );
    assert_plan_comes_true(&mut world, &[]);
}

#[test]
fn it_shows_the_difference_marks_disruption_and_writes_nothing() {
    let world = World::start();
    world.install(group("adhoc"), "maxConcurrency: 1");
    world.install(rule("old"), "partitionNum: 2");
    let files = documents(&[
        (group("adhoc"), "maxConcurrency: 4"),
        (rule("ticks"), "sql: 'a```b'"),
    ]);
    let writes = world.writes_during(|| {
        let text = world
            .sluice(&["plan", "-f", "-"], &files)
            .says(2, &[])
            .stdout;
        let expected = format!(
            "EngineCluster warehouse in namespace {} (doris-4)

~ WorkloadGroup adhoc
    ~ group adhoc
        maxConcurrency: 1 -> 4
+ SqlBlockRule ticks
    + rule ticks
        enabled: true
        sql: a```b

-- disruptive: resets the group's queue: running and waiting queries are no longer counted
ALTER WORKLOAD GROUP `adhoc` PROPERTIES ('max_concurrency'='4');
CREATE SQL_BLOCK_RULE `ticks` PROPERTIES ('sql'='a```b', 'global'='false', 'enable'='true');

2 resources to change, 2 statements to send, 1 disruptive
",
            world.name
        );
        assert_eq!(text, expected);
        let markdown = [
            "````diff\n! WorkloadGroup adhoc\n",
            "\n- SqlBlockRule old\n",
            "````sql\n",
            "DROP SQL_BLOCK_RULE",
        ];
        world
            .sluice(
                &["plan", "--prune=all", "-o", "markdown", "-f", "-"],
                &files,
            )
            .says(2, &markdown);
    });
    assert_eq!(writes, NOTHING);
    assert!(world.get(rule("ticks")).is_none());
}

#[test]
fn only_what_the_files_own_tool_has_applied_is_pruned() {
    let world = World::start();
    let by_argo_cd = |application: &str, name: &str, options: &str| {
        let id = format!(
            "{application}:sluice.dev/SqlBlockRule:{}/{name}",
            world.name
        );
        format!(
            "annotations: {{argocd.argoproj.io/tracking-id: '{id}', \
             argocd.argoproj.io/sync-options: '{options}'}}"
        )
    };
    let by_flux = "labels: {kustomize.toolkit.fluxcd.io/name: workloads}";
    let by_helm = "annotations: {meta.helm.sh/release-name: workloads}";
    for (name, marks) in [
        ("argo", by_argo_cd("app", "argo", "")),
        ("argo-old", by_argo_cd("app", "argo-old", "")),
        (
            "argo-spared",
            by_argo_cd("app", "argo-spared", "Replace=true,Prune=false"),
        ),
        ("argo-copy", by_argo_cd("app", "argo", "")),
        ("argo-other", by_argo_cd("other", "argo-other", "")),
        ("flux", by_flux.into()),
        ("flux-old", by_flux.into()),
        ("helm", by_helm.into()),
        ("helm-old", by_helm.into()),
        ("by-hand", "labels: {}".into()),
    ] {
        world.apply(rule(name), "tabletNum: 9");
        world.patch(rule(name), &format!("metadata: {{{marks}}}"));
    }
    world.all_ready();

    for (in_files, expected) in [
        ("argo", &["argo-old"][..]),
        ("flux", &["flux-old"]),
        ("helm", &["helm-old"]),
        (
            "new",
            &["argo", "argo-old", "argo-other", "flux", "flux-old"],
        ),
    ] {
        let files = documents(&[(rule(in_files), "tabletNum: 9")]);
        let ran = world
            .sluice(&["plan", "--prune", "-o=json", "-f", "-"], &files)
            .says(2, &["use --prune=all"]);
        let plan: Value = serde_json::from_str(&ran.stdout).unwrap();
        let changes = plan["clusters"][0]["resources"].as_array().unwrap().iter();
        let deleted = changes.filter(|change| change["action"] == "delete");
        let names: Vec<_> = deleted.map(|it| it["name"].as_str().unwrap()).collect();
        assert_eq!(names, expected, "with {in_files} in the files");
    }
}

#[test]
fn a_replacement_with_no_room_for_a_stand_in_is_marked_as_a_gap() {
    let world = World::start();
    let spec = format!("allQueries: true, {CANCEL_SLOW}");
    world.install(policy("p"), &spec);
    for number in 1..25 {
        world.engine.sql(&format!(
            "CREATE WORKLOAD POLICY p{number} CONDITIONS (query_time > 99000) \
             ACTIONS (cancel_query)"
        ));
    }
    let files = documents(&[(policy("p"), &spec.replace("60s", "90s"))]);
    world.sluice(&["plan", "-f", "-"], &files).says(
        2,
        &["-- disruptive: leaves a gap in protection", "2 statements"],
    );
}

#[test]
fn claims_count_so_a_rename_is_free_and_drift_shows() {
    let mut world = World::start();
    world.install(group("old"), "name: adhoc, maxConcurrency: 1");
    world.crash_operator();
    let renamed = documents(&[(group("new"), "name: adhoc, maxConcurrency: 1")]);
    let free = [
        "+ WorkloadGroup new (no statement)",
        "- WorkloadGroup old (no statement)",
    ];
    world
        .sluice(&["plan", "--prune=all", "-f", "-"], &renamed)
        .says(0, &free);

    world
        .engine
        .sql("ALTER WORKLOAD GROUP adhoc PROPERTIES ('max_concurrency'='9')");
    let same = documents(&[(group("old"), "name: adhoc, maxConcurrency: 1")]);
    world
        .sluice(&["plan", "-f", "-"], &same)
        .says(2, &["but the engine differs", "maxConcurrency: 9 -> 1"]);
}

#[test]
fn what_would_be_refused_is_an_error_and_what_would_wait_a_warning() {
    let world = World::start();
    world.install(group("adhoc"), "maxConcurrency: 1");
    world
        .engine
        .sql("CREATE WORKLOAD GROUP theirs PROPERTIES ('max_concurrency'='9')");
    let plan = |id, spec| world.sluice(&["plan", "-f", "-"], &documents(&[(id, spec)]));
    plan(group("theirs"), "").says(
        1,
        &[
            "<stdin>:2: error: WorkloadGroup theirs: Conflict",
            "adopt: true",
        ],
    );
    plan(group("adhoc"), "name: other").says(1, &["spec.name is immutable"]);
    plan(group("adhoc"), "clusterRef: {name: other}").says(1, &["clusterRef is immutable"]);
    plan(group("new"), "clusterRef: {name: other}").says(
        1,
        &["EngineCluster other", "neither there nor in the files"],
    );
    plan(routing("ann"), "user: ann").says(0, &["warning: AccountRouting ann: AccountNotFound"]);

    let broken = documents(&[(group("new"), "maxConcurency: 1")]);
    let ran = world
        .sluice(&["plan", "--prune=all", "-o", "json", "-f", "-"], &broken)
        .says(1, &["maxConcurrency?"]);
    assert_eq!(
        serde_json::from_str::<Value>(&ran.stdout).unwrap()["clusters"],
        serde_json::json!([])
    );
    world.engine.proxy.cut();
    plan(group("new"), "").says(1, &["error: EngineCluster warehouse"]);
}

#[test]
fn an_endpoint_that_only_the_files_have_is_used_only_when_its_cluster_is_named() {
    let world = World::idle();
    let files = documents(&[
        (
            WAREHOUSE,
            &format!("{}, mode: Observe", connection(&world.engine)),
        ),
        (group("g"), ""),
    ]);
    world
        .sluice(&["plan", "-f", "-"], &files)
        .says(1, &["add --cluster warehouse"]);
    assert_eq!(world.engine.proxy.statements(), NOTHING);
    world
        .sluice(&["plan", "--cluster", "warehouse", "-f", "-"], &files)
        .says(2, &["CREATE WORKLOAD", "is Observe"]);
}

#[test]
fn a_rule_that_fails_its_samples_is_not_applied() {
    let world = World::start();
    let samples =
        "samples: {mustMatch: [SELECT * FROM t], mustNotMatch: ['SELECT count(*) FROM t']}";
    world.install(
        rule("stars"),
        &format!(r"sql: '(?i)select\s+\*', {samples}"),
    );
    let writes = world.writes_during(|| {
        let greedy = format!(r"sql: '\*', {samples}");
        world
            .sluice(
                &["plan", "-f", "-"],
                &documents(&[(rule("stars"), &greedy)]),
            )
            .says(1, &["mustNotMatch[0]"]);
        world.apply(rule("stars"), &greedy);
        world.reports(
            rule("stars"),
            "InvalidSpec",
            &["matches spec.samples.mustNotMatch[0]", "count(*)"],
        );
        world.apply(rule("lower"), &format!(r"sql: 'select \*', {samples}"));
        world.reports(
            rule("lower"),
            "InvalidSpec",
            &["does not match spec.samples.mustMatch[0]"],
        );
    });
    assert_eq!(writes, NOTHING);
}
