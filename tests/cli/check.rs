//! What `sluice check` refuses.

use crate::{check, sluice};

const CLUSTER: &str = "EngineCluster c:";
const DORIS_4: &[&str] = &["--engine", "doris-4"];

#[test]
fn the_runbook_passes_and_capacity_is_summed_over_the_frontends() {
    let files = [
        "check",
        "-f",
        "config/examples/cluster.yaml",
        "config/examples/runbook.yaml",
        "--frontends",
        "3",
    ];
    let row = "dashboard  24         60       84             8 running, 20 waiting";
    sluice(&files, "").says(0, &["8 resources: 0 errors, 1 warning", row]);
    let group = "WorkloadGroup g: maxConcurrency: 8, maxQueueSize: 1, queueTimeout: 1s, cpuShare: 9, memoryLimit: 9%";
    check(&["--engine=selectdb", "--frontends=3"], &[group])
        .says(0, &["g       48         6        54"]);
}

#[test]
fn a_mistake_has_its_line_and_a_suggestion() {
    let text = "\
# One.
apiVersion: sluice.dev/v1alpha1
kind: WorkloadGroup
metadata: {name: a}
maxQueueSize: 1
spec:
  clusterRef: {name: c}
  max_concurrency: 3
  queueTimeout: 30
---
---
kind: List
items:
- apiVersion: sluice.dev/v1alpha1
  kind: WorkloadPolicy
  metadata: {name: p}
  spec:
    clusterRef: {name: c}
    allQueries: true
    action: cancel_query
    conditions:
    - {metric: QueryTime, operator: '>', value: 60s}
    - {metric: QueryTime, operator: '>', value: 60}
- {apiVersion: sluice.dev/v1alpha1, kind: WorkloadGrop}
- {apiVersion: sluice.dev/v1, kind: WorkloadGroup}
- {apiVersion: sluice.dev/v1alpha1, kind: WorkloadGroup, metadata: {name: Ad_hoc}}
";
    sluice(&["check", "-f", "-"], text).says(
        1,
        &[
            "<stdin>:5: error: WorkloadGroup a: maxQueueSize: unknown field; did you mean to indent it under spec?",
            "<stdin>:8: error: WorkloadGroup a: spec.max_concurrency: unknown field; did you mean maxConcurrency?",
            "<stdin>:9: error: WorkloadGroup a: spec.queueTimeout: 30 is not a duration with a unit",
            "<stdin>:20: error: WorkloadPolicy p: spec.action: \"cancel_query\" is not one of",
            "did you mean CancelQuery?",
            "<stdin>:23: error: WorkloadPolicy p: spec.conditions[1]: value of QueryTime must be a duration",
            "<stdin>:24: error: unknown kind \"WorkloadGrop\"; did you mean WorkloadGroup?",
            "<stdin>:25: error: apiVersion is \"sluice.dev/v1\"",
            "<stdin>:26: error: WorkloadGroup Ad_hoc: metadata.name: \"Ad_hoc\" is not a Kubernetes name",
            "<stdin>:26: error: WorkloadGroup Ad_hoc: spec: is required",
        ],
    );
}

#[test]
fn a_gate_is_out_of_reach_only_if_its_group_is_in_the_files_and_has_no_queue() {
    let gate = "WorkloadPolicy shed: groupRef: {name: adhoc}, action: RejectBigQueries, \
                overload: {bigQueryRows: 100}";
    check(&[], &[gate]).says(0, &["WorkloadGroup adhoc is not in the files"]);
    check(&[], &["WorkloadGroup adhoc:", gate]).says(1, &["cannot pass 0.00"]);
}

#[test]
fn a_reference_outside_the_files_is_a_warning_and_hides_no_conflict() {
    let ann =
        "AccountRouting ann: user: ann, defaultGroupRef: {name: adhok}, blockRuleRefs: [{name: r}]";
    let outside = [
        "WorkloadGroup adhok is not in the files",
        "did you mean adhoc?",
        "SqlBlockRule r is",
        "EngineCluster c is",
    ];
    check(&[], &["WorkloadGroup adhoc:", ann]).says(0, &outside);
    let rival = "AccountRouting rival: user: ann, defaultGroupRef: {name: other}";
    check(&[], &[ann, rival]).says(1, &[":2: error: AccountRouting rival: Conflict", "1 error"]);
    check(&[], &["WorkloadGroup adhok: clusterRef: {name: d}", ann])
        .says(1, &["belongs to EngineCluster d"]);
}

#[test]
fn of_two_resources_for_one_object_the_later_loses_unless_they_agree() {
    let rivals = [
        "WorkloadGroup z: name: g",
        "WorkloadGroup x: name: g",
        "WorkloadGroup a: name: g, maxConcurrency: 1",
    ];
    check(&[], &rivals).says(
        1,
        &[
            ":3: error: WorkloadGroup a: Conflict: group g belongs to WorkloadGroup z",
            "1 error",
        ],
    );
    check(&[], &["WorkloadGroup g:", "WorkloadGroup g:"])
        .says(1, &[":2: error: WorkloadGroup g: it is also at <stdin>:1"]);
    check(
        &[],
        &[
            "WorkloadGroup g:",
            "WorkloadGroup h: name: g, maxConcurrency: 1, clusterRef: {name: d}",
        ],
    )
    .says(0, &[]);
}

#[test]
fn budgets_are_summed_and_a_dependent_is_not_blamed() {
    let routing = "AccountRouting ann: user: ann, defaultGroupRef: {name: b}";
    let groups = [
        CLUSTER,
        "WorkloadGroup a: minCpuPercent: 60",
        "WorkloadGroup b: minCpuPercent: 41%",
        routing,
    ];
    check(&[], &groups)
        .says(1, &[":3: error: WorkloadGroup b: BudgetExceeded", "101%"])
        .never("AccountRouting");
}

#[test]
fn without_the_engine_flag_an_error_is_only_what_every_engine_refuses() {
    let fourteen: Vec<String> = (0..14)
        .map(|number| format!("WorkloadGroup g{number}:"))
        .collect();
    check(&[], &fourteen).says(
        0,
        &["warning: WorkloadGroup g13: on doris-4, BudgetExceeded"],
    );
    check(DORIS_4, &fourteen).says(1, &["error: WorkloadGroup g13: BudgetExceeded"]);

    let older = [CLUSTER, "WorkloadGroup g: cpuHardLimit: 20"];
    check(&[], &older)
        .says(0, &[])
        .never("Unsupported")
        .never("SwitchedOff");
    check(DORIS_4, &older).says(1, &["Unsupported", "spec.cpuHardLimit"]);
    check(&[], &["WorkloadGroup g: cpuShare: 9, minCpuPercent: 9"]).says(1, &["Unsupported"]);
    check(&[], &["EngineCluster c: cpuMode: Soft", older[1]])
        .says(0, &["warning: WorkloadGroup g: SwitchedOff"]);
    check(
        DORIS_4,
        &["AccountRouting ann: user: ann, defaultComputeGroup: etl"],
    )
    .says(0, &[]);
    check(&["--engine=oracle"], &[CLUSTER]).says(1, &["doris-4", "doris-2.1"]);
}

#[test]
fn what_would_lock_sluice_out_is_an_error() {
    let policy = "WorkloadPolicy p: allQueries: true, action: CancelQuery, \
        conditions: [{metric: QueryTime, operator: '>', value: 1ms}]";
    for resource in [
        "SqlBlockRule r: sql: '(?i)select|show', global: true",
        policy,
    ] {
        check(&[], &[resource]).says(1, &["SelfLockout"]);
    }
    let starved = ["AccountRouting a: user: robot, maxUserConnections: 1"];
    check(&[], &starved).says(0, &[]);
    check(&["--account=robot"], &starved).says(1, &["SelfLockout"]);
}

#[test]
fn a_rule_must_pass_its_samples() {
    let rules = [
        r"SqlBlockRule good: sql: '(?i)\bjoin\b', samples: {mustMatch: [a JOIN b], mustNotMatch: [joined]}",
        "SqlBlockRule hash: sqlHash: 900150983cd24fb0d6963f7d28e17f72, samples: {mustMatch: [abc], mustNotMatch: [abc;]}",
        "SqlBlockRule misses: sql: join, samples: {mustMatch: [a join b, a JOIN b]}",
        "SqlBlockRule greedy: sql: join, samples: {mustNotMatch: [joined]}",
        "SqlBlockRule scans: tabletNum: 1, samples: {mustMatch: [a]}",
        "SqlBlockRule broken: sql: '(a', samples: {mustMatch: [a]}",
    ];
    let errors = [
        ":3: error: SqlBlockRule misses: InvalidSpec: the rule does not match spec.samples.mustMatch[1], \"a JOIN b\"",
        ":4: error: SqlBlockRule greedy: InvalidSpec: the rule matches spec.samples.mustNotMatch[0]",
        ":5: error: SqlBlockRule scans: spec: samples go with sql or sqlHash",
        ":6: error: SqlBlockRule broken: InvalidSpec: spec.sql is not a Java regex",
        "4 errors",
    ];
    check(&[], &rules).says(1, &errors);
}
