//! `sluice replay` on log files.

use serde_json::json;

use super::*;

const ANN_IN_ADHOC: &str = "AccountRouting ann: user: ann, defaultGroupRef: {name: adhoc}";
const QUEUE: [&str; 5] = ["name", "queries", "waited", "rejected", "timedOut"];

fn replay(engine: Engine, queries: &[PastQuery], resources: &[&str]) -> Value {
    let (log, resources) = (file(log(engine, queries)), file(manifests(resources)));
    json(&["replay", "--audit-log", &log, "-f", &resources])
}

/// Ann's queries, which start within a few milliseconds and run for 10 s each.
fn burst(start: f64, count: u32) -> Vec<PastQuery> {
    let starts = (0..count).map(|at| start + f64::from(at) / 500.0);
    starts.map(|start| query("ann", start, 10.0)).collect()
}

#[test]
fn queries_run_wait_time_out_and_are_rejected_beside_what_really_happened() {
    let resources = [
        "WorkloadGroup adhoc: maxConcurrency: 2, maxQueueSize: 3, queueTimeout: 15s",
        ANN_IN_ADHOC,
    ];
    let queries = [burst(0.0, 7), vec![query("bob", 1.0, 5.0)]].concat();
    for engine in [Engine::Doris4, Engine::Doris2_1] {
        let answer = replay(engine, &queries, &resources);
        assert_eq!(
            columns(&answer["groups"], &QUEUE),
            ["adhoc 7 2 2 1", "normal 1 0 0 0"]
        );
        assert_eq!(
            (
                &answer["queries"],
                &answer["groups"][0]["actual"]["rejected"]
            ),
            (&json!(8), &json!(0))
        );
        assert_eq!(
            columns(&answer["examples"], &["user", "outcome", "waitSeconds"]),
            ["ann served 9.996", "ann rejected 0.0", "ann timedOut 15.0"]
        );
        assert!(answer["notes"][0].as_str().unwrap().contains("contention"));
    }
}

#[test]
fn a_slot_that_is_freed_in_the_same_millisecond_is_taken() {
    let resources = ["WorkloadGroup adhoc: maxConcurrency: 1", ANN_IN_ADHOC];
    let queries = [
        query("ann", 0.0, 10.0),
        query("ann", 10.0, 10.0),
        query("ann", 19.5, 1.0),
    ];
    let answer = replay(Engine::Doris4, &queries, &resources);
    assert_eq!(columns(&answer["groups"], &QUEUE), ["adhoc 3 0 1 0"]);
}

#[test]
fn doris_has_a_queue_on_each_frontend_and_starrocks_one_for_all_if_it_is_on() {
    let mut queries = burst(0.0, 4);
    queries[3].frontend = 2;
    let groups = |engine, cluster: &[&str]| {
        let resources = [
            cluster,
            &["WorkloadGroup adhoc: maxConcurrency: 1", ANN_IN_ADHOC],
        ]
        .concat();
        columns(&replay(engine, &queries, &resources)["groups"], &QUEUE)
    };
    assert_eq!(groups(Engine::Doris4, &[]), ["adhoc 4 0 2 0"]);
    assert_eq!(groups(Engine::StarRocks3_5, &[]), ["adhoc 4 0 3 0"]);
    let queue = "EngineCluster c: enableQueryQueueSelect: true, enableGroupLevelQueryQueue: true";
    assert_eq!(groups(Engine::StarRocks3_5, &[queue]), ["adhoc 4 3 0 0"]);
}

#[test]
fn writes_share_the_leaders_queue_whichever_frontend_received_them() {
    let write = |frontend| PastQuery {
        frontend,
        ..saying("INSERT INTO a SELECT * FROM b", query("ann", 0.0, 10.0))
    };
    let resources = ["WorkloadGroup adhoc: maxConcurrency: 1", ANN_IN_ADHOC];
    let answer = replay(Engine::Doris4, &[1, 2, 3].map(write), &resources);
    assert_eq!(columns(&answer["groups"], &QUEUE), ["adhoc 3 0 2 0"]);
}

#[test]
fn a_recorded_wait_is_not_running_time_and_a_rejected_query_lasts_like_its_twin() {
    let past = |statement, query| PastQuery {
        group: "adhoc".into(),
        ..saying(statement, query)
    };
    let queries = [
        past("select 1 from t", query("ann", 0.0, 30.0)),
        PastQuery {
            wait_millis: 29_000,
            ..past("select 2 from t", query("ann", 1.0, 2.0))
        },
        PastQuery {
            error: "query waiting queue is full".into(),
            ..past("select 2 from t", query("ann", 3.0, 0.0))
        },
        past("select 3 from t", query("ann", 4.0, 1.0)),
    ];
    let answer = replay(
        Engine::Doris4,
        &queries,
        &["WorkloadGroup adhoc: maxConcurrency: 2, maxQueueSize: 9"],
    );
    let group = &answer["groups"][0];
    assert_eq!(
        (&group["waitSeconds"], &group["rejected"]),
        (&json!(1.0), &json!(0))
    );
    assert_eq!(
        (
            &group["actual"]["waitSeconds"],
            &group["actual"]["rejected"]
        ),
        (&json!(29.0), &json!(1))
    );
}

#[test]
fn routings_decide_by_their_precedence_and_a_hint_comes_first() {
    let queries = [
        query("ann", 0.0, 1.0),
        query("bob", 0.0, 1.0),
        query("root", 0.0, 1.0),
        saying(
            "select /*+ SET_VAR(workload_group='vip') */ a from t",
            query("cyd", 0.0, 1.0),
        ),
        saying(
            "select /*+ SET_VAR(bypass_workload_group=true) */ a from t",
            query("bob", 0.5, 1.0),
        ),
    ];
    let resources = [
        "WorkloadGroup adhoc: maxConcurrency: 1",
        "WorkloadGroup vip:",
        "AccountRouting all: allUsers: true, defaultGroupRef: {name: adhoc}",
        "AccountRouting ann: user: ann, defaultGroupRef: {name: vip}",
    ];
    assert_eq!(
        columns(
            &replay(Engine::Doris4, &queries, &resources)["users"],
            &["name", "group", "rejected"]
        ),
        ["ann vip 0", "bob adhoc 0", "cyd vip 0", "root normal 0"]
    );
}

#[test]
fn starrocks_classifiers_go_by_the_recorded_facts() {
    let costing = |scan_rows, query| PastQuery { scan_rows, ..query };
    let queries = [
        costing(99, query("ann", 0.0, 1.0)),
        costing(100, query("ann", 0.0, 1.0)),
        costing(
            100,
            saying("INSERT INTO a SELECT * FROM b", query("ann", 0.0, 1.0)),
        ),
    ];
    let resources = [
        "WorkloadGroup small:",
        "WorkloadGroup loads:",
        "AccountRouting small: defaultGroupRef: {name: small}, classifiers: [{sourceIp: 10.1.0.0/16, planCpuCostRange: '[0, 100)'}]",
        "AccountRouting loads: defaultGroupRef: {name: loads}, classifiers: [{queryType: [insert]}]",
    ];
    assert_eq!(
        columns(
            &replay(Engine::StarRocks3_5, &queries, &resources)["groups"],
            &["name", "queries"]
        ),
        ["default_wg 1", "loads 1", "small 1"]
    );
}

#[test]
fn schedules_and_expiry_apply_at_the_time_of_each_query() {
    let resources = [
        "WorkloadGroup adhoc: maxConcurrency: 1",
        "AccountRouting ann: user: ann, defaultGroupRef: {name: adhoc}, expiresAt: '2027-01-06T00:00:00Z'",
        "WorkloadSchedule night: timeZone: Europe/Berlin, windows: [{from: '22:00', to: '06:00'}], \
         groups: [{groupRef: {name: adhoc}, set: {maxConcurrency: 3}}]",
    ];
    // Berlin is an hour ahead of the log.
    for (hour, rejected) in [(4.99, 1), (5.0, 3), (20.99, 3), (21.0, 1), (48.0, 0)] {
        let queries = [vec![query("bob", 0.0, 1.0)], burst(hour * HOUR, 4)].concat();
        let answer = replay(Engine::Doris4, &queries, &resources);
        assert_eq!(answer["total"]["rejected"], rejected, "at {hour}");
    }
}

#[test]
fn a_transition_empties_the_queue_on_doris_4_and_only_widens_it_before() {
    let resources = [
        "WorkloadGroup adhoc: maxConcurrency: 1",
        ANN_IN_ADHOC,
        "WorkloadSchedule s: timeZone: UTC, windows: [{from: '01:00'}], \
         groups: [{groupRef: {name: adhoc}, set: {maxConcurrency: 2}}]",
    ];
    let queries = [burst(HOUR - 1.0, 1), burst(HOUR, 2)].concat();
    for (engine, rejected) in [(Engine::Doris4, 0), (Engine::Doris2_1, 1)] {
        assert_eq!(
            replay(engine, &queries, &resources)["total"]["rejected"],
            rejected
        );
    }
}

#[test]
fn rules_and_policies_count_their_hits_even_when_off_and_are_never_guessed() {
    let queries = [
        saying("select * from a CROSS JOIN b", query("ann", 0.0, 1.0)),
        saying("select * from a cross join b", query("bob", 0.0, 1.0)),
        saying("select * from a order by c", query("ann", 10.0, 60.0)),
        query("ann", 100.0, 60.5),
        // It gets the slot that the cancelled query has given up.
        query("ann", 160.25, 1.0),
    ];
    let resources = [
        "WorkloadGroup adhoc: maxConcurrency: 1",
        "AccountRouting ann: user: ann, defaultGroupRef: {name: adhoc}, blockRuleRefs: [{name: joins}, {name: scans}]",
        "SqlBlockRule joins: sql: '(?i)cross join'",
        "SqlBlockRule sorts: sql: 'order by c', global: true, enabled: false",
        "SqlBlockRule scans: partitionNum: 2",
        "WorkloadPolicy long: groupRef: {name: adhoc}, action: CancelQuery, conditions: [{metric: QueryTime, operator: '>', value: 60s}]",
        "WorkloadPolicy short: groupRef: {name: adhoc}, enabled: false, action: CancelQuery, conditions: [{metric: QueryTime, operator: '>=', value: 60s}]",
    ];
    let answer = replay(Engine::Doris4, &queries, &resources);
    let mut hits = columns(&answer["resources"], &["kind", "name", "hits", "enabled"]);
    hits.sort();
    assert_eq!(
        hits,
        [
            "SqlBlockRule joins 1 true",
            "SqlBlockRule scans null true",
            "SqlBlockRule sorts 1 false",
            "WorkloadPolicy long 1 true",
            "WorkloadPolicy short 2 false"
        ]
    );
    assert_eq!(
        columns(
            &answer["users"],
            &["name", "blocked", "cancelled", "rejected"]
        ),
        ["ann 1 1 0", "bob 0 0 0"]
    );
}

#[test]
fn an_example_names_what_stops_its_query_and_not_what_only_matches() {
    let queries = [
        saying("select secret from t", query("ann", 0.0, 1.0)),
        saying("select a from t", query("ann", 0.0, 1.0)),
        saying("select a from t", query("ann", 0.0, 90.0)),
    ];
    let policy = |name: &str, seconds: u32| {
        format!(
            "WorkloadPolicy {name}: allQueries: true, action: CancelQuery, \
             conditions: [{{metric: QueryTime, operator: '>', value: {seconds}s}}]"
        )
    };
    let resources = [
        "SqlBlockRule all: sql: 'from t', global: true, enabled: false",
        "SqlBlockRule secrets: sql: select.secret, global: true",
        &policy("late", 80),
        &policy("soon", 60),
    ];
    let answer = replay(Engine::Doris4, &queries, &resources);
    let mut examples = columns(&answer["examples"], &["outcome", "resource"]);
    examples.sort();
    assert_eq!(
        examples,
        [
            "blocked SqlBlockRule secrets",
            "cancelled WorkloadPolicy soon",
            "served SqlBlockRule all"
        ]
    );
}

#[test]
fn what_an_undeclared_rule_blocked_stays_blocked_and_a_changed_rule_decides_anew() {
    let blocked = |rule: &str| PastQuery {
        error: format!("sql match regex sql block rule: {rule}"),
        ..query("ann", 0.0, 0.0)
    };
    let answer = replay(
        Engine::Doris4,
        &[blocked("by_hand"), blocked("ours")],
        &["SqlBlockRule ours: sql: xyzzy, global: true"],
    );
    assert_eq!(
        (
            &answer["total"]["actual"]["blocked"],
            &answer["total"]["blocked"]
        ),
        (&json!(2), &json!(1))
    );
}

#[test]
fn the_dialect_is_the_logs_and_what_would_not_be_ready_is_said() {
    let log = file(log(Engine::Doris2_1, &burst(0.0, 3)));
    let run = |resources: &[&str], flags: &[&str]| {
        sluice(
            &[&["replay", "--audit-log", &log, "-f", "-"], flags].concat(),
            manifests(resources),
        )
    };
    let four = [
        "WorkloadGroup adhoc: maxConcurrency: 1, maxCpuPercent: 30",
        ANN_IN_ADHOC,
    ];
    run(&four, &[]).says(
        0,
        &[
            "WorkloadGroup adhoc would not be Ready on doris-2.1",
            "0 been rejected",
        ],
    );
    run(&four, &["--engine=doris-4"])
        .says(0, &["2 been rejected", "0 -> 2", "rejected by adhoc"])
        .never("warning");
    run(&four, &["--engine=kylin"]).says(1, &["cannot be replayed"]);
    run(&["WorkloadGroup g: maxConcurrency: many"], &[])
        .says(1, &["spec.maxConcurrency", "the files have 1 error"]);
    let two = ["WorkloadGroup a:", "WorkloadGroup b: clusterRef: {name: d}"];
    run(&two, &[]).says(1, &["several EngineClusters"]);
    run(&two, &["--cluster=d"]).says(0, &["Of 3 queries"]);
    run(&two, &["--cluster=d", "--since=2030-01-01"]).says(0, &["Of 0 queries", "has no query"]);
}

#[test]
fn a_tenants_groups_and_rules_have_its_prefix() {
    let queries = [
        burst(0.0, 3),
        vec![saying("select secret from t", query("ann", 20.0, 1.0))],
        vec![saying("select secret from t", query("bob", 20.0, 1.0))],
    ];
    let log = file(log(Engine::Doris4, &queries.concat()));
    let (tenant, guests) = tenant_of_ann();
    let (tenant, guests) = (file(tenant), file(guests));
    let answer = json(&["replay", "--audit-log", &log, "-f", &tenant, &guests]);
    assert_eq!(
        columns(
            &answer["groups"],
            &["name", "queries", "rejected", "blocked"]
        ),
        ["growth_etl 4 2 1", "normal 1 0 0"]
    );
    assert_eq!(
        columns(&answer["resources"], &["namespace", "name", "hits"]),
        ["growth secrets 1"]
    );
    sluice(&["replay", "--audit-log", &log, "-f", &guests], "")
        .says(1, &["of namespace growth needs its EngineTenant"]);
}

#[test]
fn it_foretells_what_a_real_frontend_did_with_the_same_load() {
    let resources = file(manifests(&[
        "WorkloadGroup tight: maxConcurrency: 3, maxQueueSize: 4, queueTimeout: 3500ms",
        "AccountRouting all: allUsers: true, defaultGroupRef: {name: tight}",
    ]));
    for log in ["doris-4-unlimited", "doris-4-limited"].map(recorded) {
        let answer = json(&["replay", "--audit-log", &log, "-f", &resources]);
        // One query got its slot 9 ms before its time-out, so a count can be off by one.
        for (key, seen) in [("rejected", 41), ("timedOut", 6)] {
            let foretold = answer["groups"][0][key].as_u64().unwrap();
            assert!(foretold.abs_diff(seen) <= 1, "{key}: {foretold}");
        }
    }
}
