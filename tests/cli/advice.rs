//! What `sluice check` warns about, and that following each remedy removes the warning.

use crate::{check, sluice};

const QUEUE: &str = "maxConcurrency: 2, maxQueueSize: 2";

/// Asserts that the `risky` resources get one warning with these words, and the `safe` ones none.
#[track_caller]
fn warns(risky: &[&str], words: &str, safe: &[&str]) {
    let normal = format!("WorkloadGroup normal: {QUEUE}");
    let with_normal =
        |resources: &[&str]| check(&[], &[resources, &["EngineCluster c:", &normal]].concat());
    with_normal(risky).says(0, &[words, "0 errors, 1 warning"]);
    with_normal(safe).says(0, &["0 errors, 0 warnings"]);
}

#[test]
fn slots_with_no_queue() {
    warns(
        &["WorkloadGroup g: maxConcurrency: 2"],
        "has no queue",
        &[&format!("WorkloadGroup g: {QUEUE}")],
    );
}

#[test]
fn a_hard_memory_limit_with_no_queue() {
    let words = "hard memory limit with no queue";
    let queued = format!("WorkloadGroup g: maxMemoryPercent: 30, {QUEUE}");
    warns(
        &["WorkloadGroup g: maxMemoryPercent: 30"],
        words,
        &[&queued],
    );
    let soft = "WorkloadGroup g: memoryLimit: 30%";
    warns(
        &[&format!("{soft}, enableMemoryOvercommit: false")],
        words,
        &[soft],
    );
}

#[test]
fn shares_that_leave_no_headroom() {
    let fields = [
        ("minCpuPercent", "CPU"),
        ("maxCpuPercent", "CPU"),
        ("cpuHardLimit", "CPU"),
        ("minMemoryPercent", "memory"),
    ];
    for (field, resource) in fields {
        let [a, b, less] = [("a", 60), ("b", 40), ("b", 30)]
            .map(|(name, percent)| format!("WorkloadGroup {name}: {field}: {percent}"));
        warns(&[&a, &b], &format!("no {resource} headroom"), &[&a, &less]);
    }
    // Before 4.x, normal has 30% of the memory.
    warns(
        &["WorkloadGroup g: memoryLimit: 70%"],
        "no memory headroom",
        &["WorkloadGroup g: memoryLimit: 60%"],
    );
}

#[test]
fn a_share_outside_the_cgroups_range() {
    warns(
        &["WorkloadGroup g: cpuShare: 1"],
        "outside the cgroup's range",
        &["WorkloadGroup g: cpuShare: 2"],
    );
    warns(
        &["WorkloadGroup g: cpuShare: 10001"],
        "outside the cgroup's range",
        &["WorkloadGroup g: cpuShare: 10000"],
    );
}

#[test]
fn a_normal_group_with_no_limit() {
    check(&[], &["WorkloadGroup g:"]).says(0, &["group normal is unlimited"]);
    check(
        &[],
        &["WorkloadGroup g:", "WorkloadGroup normal: scanThreadNum: 4"],
    )
    .says(0, &[":2: warning: WorkloadGroup normal"]);
    check(
        &[],
        &[
            "WorkloadGroup g:",
            "WorkloadGroup normal: maxCpuPercent: 50",
        ],
    )
    .says(0, &[])
    .never("unlimited");
}

#[test]
fn a_policy_or_rule_that_binds_everyone() {
    let policy = "WorkloadPolicy p: action: CancelQuery, conditions: [{metric: QueryTime, operator: '>', value: 1h}]";
    let wide = format!("{policy}, allQueries: true");
    let narrow = format!("{policy}, groupRef: {{name: normal}}");
    warns(&[&wide], "the policy binds everyone", &[&narrow]);
    warns(
        &["SqlBlockRule r: tabletNum: 9, global: true"],
        "the rule binds everyone",
        &["SqlBlockRule r: tabletNum: 9"],
    );
}

#[test]
fn a_regex_that_the_engine_may_refuse() {
    warns(
        &[r"SqlBlockRule r: sql: 'a\X'"],
        "cannot run the regex",
        &[r"SqlBlockRule r: sql: '\Q(a\E'"],
    );
}

/// Checks a cluster and a group `g`, each with this value in the annotation.
fn accepting(cluster: &str, group: &str, spec: &str) -> crate::Ran {
    let document = |kind: &str, name: &str, accepted: &str, spec: &str| {
        format!(
            "--- {{apiVersion: sluice.dev/v1alpha1, kind: {kind}, spec: {{{spec}}}, metadata: \
             {{name: {name}, annotations: {{sluice.dev/accept-warnings: {accepted:?}}}}}}}\n"
        )
    };
    let connection = "endpoint: {host: 127.0.0.1}, credentialsSecretRef: {name: s}";
    let spec = format!("clusterRef: {{name: c}}, {spec}");
    let files = document("EngineCluster", "c", cluster, connection)
        + &document("WorkloadGroup", "g", group, &spec);
    sluice(&["check", "--engine=doris-4", "-f", "-"], files)
}

#[test]
fn a_resource_or_its_cluster_can_accept_a_warning() {
    let slots = "maxConcurrency: 2";
    accepting("", "", slots).says(0, &["[NoQueue]", "[UnlimitedGroup]", "2 warnings\n"]);
    for (cluster, group) in [
        ("", "NoQueue, UnlimitedGroup"),
        ("UnlimitedGroup", "NoQueue"),
        ("# Why.\nNoQueue: WorkloadGroup g\nUnlimitedGroup", ""),
    ] {
        accepting(cluster, group, slots).says(0, &["0 warnings, 2 accepted"]);
    }
    accepting("NoQueue: WorkloadGroup other", "", slots).says(0, &["[NoQueue]"]);
    accepting("", "noqueue", slots).says(0, &["[NoQueue]", "did you mean NoQueue?"]);
}

#[test]
fn an_error_cannot_be_accepted() {
    accepting("Unsupported", "Unsupported", "cpuWeight: 2").says(1, &["error: WorkloadGroup g"]);
}
