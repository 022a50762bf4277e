//! The table of fields by engine in `docs/engines.md` is what the dialects answer when asked.

use serde_json::{Value, json};
use sluice_operator::{
    api::{Kind, RawResource, Reason},
    engine::offline::{Premises, dialects},
    model::{Problem, Referents, Resource},
};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/engines.md");

/// Sluice itself honours these, whatever the engine.
const NEUTRAL: &[&str] = &[
    "adopt",
    "backends",
    "clusterRef",
    "credentialsSecretRef",
    "deletionPolicy",
    "drainTimeout",
    "endpoint",
    "engine",
    "exceptUsers",
    "expiresAt",
    "grants",
    "mode",
    "name",
    "rejectionInterval",
    "resyncInterval",
    "sampleInterval",
    "samples",
    "tls",
];

const CLUSTER: &str = "endpoint: {host: fe}, credentialsSecretRef: {name: a}";
const POLICY: &str = "groupRef: {name: a}, action: CancelQuery, \
    conditions: [{metric: BeScanRows, operator: '>', value: 1000}]";

/// For each kind, a base spec and the samples to lay over it. Each line of the samples is one row
/// of the table, written as `TITLE => SAMPLE + PREREQUISITES`. The prerequisites are optional, and
/// so is the title, which defaults to the names of the sample's fields. A `null` removes a field of
/// the base.
const SAMPLES: [(Kind, &str, &str); 5] = [
    (
        Kind::WorkloadGroup,
        "",
        "maxConcurrency: 1
        maxQueueSize: 1, queueTimeout: 1s
        computeGroups: [etl]
        warehouses: [etl]
        tag: cold
        type: mv
        minCpuPercent: 1, maxCpuPercent: 9
        cpuShare: 10
        cpuHardLimit: 10
        cpuWeight: 1
        cpuCoreLimit: 1
        exclusiveCpuCores: 1
        cpuWeightPercent: 10
        exclusiveCpuPercent: 10
        maxCpuCores: 1
        minMemoryPercent: 1
        maxMemoryPercent: 9
        memPool: shared
        memoryLimit: 10
        enableMemoryOvercommit: true
        memoryLowWatermark: 50, memoryHighWatermark: 60
        spillThresholdLowWatermark: 50, spillThresholdHighWatermark: 60
        spillMemLimitThreshold: 50
        slotMemoryPolicy: fixed
        scanThreadNum: 1, minRemoteScanThreadNum: 1, maxRemoteScanThreadNum: 1
        readBytesPerSecond: 1Mi, remoteReadBytesPerSecond: 1Mi",
    ),
    (
        Kind::AccountRouting,
        "user: ann",
        "user: ann, defaultGroupRef: {name: a}
        host: 10.% + defaultGroupRef: {name: a}
        `role` with a group => role: team, user: null, defaultGroupRef: {name: a}
        allUsers: true + user: null, defaultGroupRef: {name: a}
        priority: 1 + defaultGroupRef: {name: a}
        groupRefs: [{name: a}]
        blockRuleRefs: [{name: a}]
        classifiers: [{sourceIp: 10.0.0.0/8}] + defaultGroupRef: {name: a}
        queryTimeout: 1m
        insertTimeout: 1m
        maxUserConnections: 10
        execMemLimit: 1Gi
        cpuResourceLimit: 1
        maxQueryInstances: 9
        parallelFragmentExecInstanceNum: 1
        resourceTags: [etl]
        defaultComputeGroup: etl",
    ),
    (
        Kind::WorkloadPolicy,
        POLICY,
        "`groupRef`, `CancelQuery`, `BeScanRows` => action: CancelQuery, groupRef: {name: a}
        allQueries: true + groupRef: null
        `QueryTime` => conditions: [{metric: QueryTime, operator: '>', value: 1m}]
        `CpuTime` => conditions: [{metric: CpuTime, operator: '>', value: 1m}]
        `BeScanBytes` => conditions: [{metric: BeScanBytes, operator: '>', value: 1Gi}]
        `BeScanBytesFromRemoteStorage` => \
            conditions: [{metric: BeScanBytesFromRemoteStorage, operator: '>', value: 1Gi}]
        `QueryBeMemoryBytes` => \
            conditions: [{metric: QueryBeMemoryBytes, operator: '>', value: 1Gi}]
        `Username` with `CancelQuery` => \
            conditions: [{metric: Username, operator: '=', value: ann}]
        `SetSessionVariable` => sessionVariables: {a: b}, action: SetSessionVariable, \
            groupRef: null, allQueries: true, \
            conditions: [{metric: Username, operator: '=', value: ann}]
        `RejectBigQueries` => overload: {bigQueryRows: 1000}, action: RejectBigQueries, \
            conditions: null
        `RejectBigQueries` with `allQueries` => overload: {}, action: RejectBigQueries, \
            conditions: null, groupRef: null, allQueries: true
        priority: 1
        enabled: false",
    ),
    (
        Kind::SqlBlockRule,
        "",
        "sql: cross join, global: true
        `sql` for some accounts => sql: cross join
        sqlHash: d41d8cd98f00b204e9800998ecf8427e + global: true
        sqlDigest: d41d8cd98f00b204e9800998ecf8427e + global: true
        partitionNum: 1
        tabletNum: 1
        cardinality: 1
        requirePartitionFilter: true
        `enabled` of a scan limit => enabled: false + partitionNum: 1
        `enabled` of a regex => enabled: false + sql: cross join, global: true",
    ),
    (
        Kind::EngineCluster,
        CLUSTER,
        "cpuMode: Soft
        enableSqlBlacklist: true
        enableSqlDigest: true
        enableQueryQueueSelect: true, enableQueryQueueLoad: true, \
            enableQueryQueueStatistic: true
        enableGroupLevelQueryQueue: true
        queryQueueMaxQueuedQueries: 1, queryQueuePendingTimeout: 1m, \
            queryQueueConcurrencyLimit: 1
        queryQueueMemUsedPctLimit: 90, queryQueueCpuUsedPermilleLimit: 900
        queryLimitEnabled: true, applyLimitInfoToSourceScanRowsEnabled: true
        shareStateSwitchImplement: jdbc
        bigQuerySourceScanRowsThreshold: 1, bigQueryDuration: 10s
        autoAdjustBigQueryRowsThresholdEnabled: true, bigQueryThresholdUpdateInterval: 1h",
    ),
];

fn fields(yaml: &str) -> serde_json::Map<String, Value> {
    serde_saphyr::from_str(&format!("{{{yaml}}}")).unwrap()
}

fn resource(kind: Kind, layers: &[&str]) -> Resource {
    let mut spec = fields("clusterRef: {name: a}");
    spec.extend(layers.iter().flat_map(|layer| fields(layer)));
    spec.retain(|_, value| !value.is_null());
    let manifest = json!({
        "apiVersion": "sluice.dev/v1alpha1",
        "kind": kind.resource().kind,
        "metadata": {"name": "a", "namespace": "a"},
        "spec": spec,
    });
    Resource::new(&serde_json::from_value::<RawResource>(manifest).unwrap())
}

/// Why a dialect refuses a spec, or `None` if the engine accepts it in at least one of its modes.
fn refusal(dialect: &str, subject: &Resource) -> Option<Problem> {
    let group = resource(Kind::WorkloadGroup, &["maxConcurrency: 1, maxQueueSize: 9"]);
    let others = [group, resource(Kind::SqlBlockRule, &["partitionNum: 1"])];
    let referents = Referents(
        others
            .iter()
            .map(|it| (&it.id, it.desired.as_ref().unwrap()))
            .collect(),
    );
    let desired = subject.desired.as_ref().unwrap();
    let mut premises = Premises::default();
    // A gate needs a queue to watch.
    premises.settings.extend(fields(
        "enableQueryQueueSelect: true, enableGroupLevelQueryQueue: true",
    ));
    premises.suppose(desired);
    let mut refusal = None;
    for engine in premises.engines() {
        if engine.dialect.name() != dialect {
            continue;
        }
        match engine.dialect.wants(desired, &referents, &engine) {
            Ok(wants) => match wants.caveat {
                Some(problem) if problem.reason == Reason::Unsupported => refusal = Some(problem),
                _ => return None,
            },
            Err(problem) => refusal = Some(problem),
        }
    }
    let problem = refusal?;
    assert_eq!(problem.reason, Reason::Unsupported, "{dialect}: {problem}");
    Some(problem)
}

/// The fields that every group needs, which are those that the refusal of an empty group names.
fn required_group_fields(dialect: &str) -> Vec<String> {
    let Some(problem) = refusal(dialect, &resource(Kind::WorkloadGroup, &[])) else {
        return Vec::new();
    };
    let words = problem.message.split([' ', ';']);
    words
        .filter_map(|word| word.strip_prefix("spec."))
        .map(String::from)
        .collect()
}

/// One line of [`SAMPLES`].
struct Row<'a> {
    title: String,
    sample: &'a str,
    /// The fields that the sample needs in order to be valid.
    prerequisites: &'a str,
}

impl<'a> Row<'a> {
    fn parse(line: &'a str) -> Self {
        let (title, rest) = line.split_once(" => ").unwrap_or(("", line));
        let (sample, prerequisites) = rest.split_once(" + ").unwrap_or((rest, ""));
        let mut title = title.to_owned();
        if title.is_empty() {
            let mut names: Vec<String> = fields(sample).keys().cloned().collect();
            names.sort_by_key(|name| sample.find(name));
            title = format!("`{}`", names.join("`, `"));
        }
        Self {
            title,
            sample,
            prerequisites,
        }
    }

    fn cell(&self, dialect: &str, kind: Kind, base: &str) -> &'static str {
        let required = required_group_fields(dialect);
        let mut minimum = String::new();
        if kind == Kind::WorkloadGroup {
            for field in &required {
                minimum += &format!("{field}: 1,");
            }
        }
        let subject = resource(kind, &[&minimum, base, self.prerequisites, self.sample]);
        if refusal(dialect, &subject).is_some() {
            return "";
        }
        let sampled = fields(self.sample);
        if required.iter().any(|field| sampled.contains_key(field)) {
            "required"
        } else {
            "✓"
        }
    }
}

fn markdown_row(title: &str, cells: &[&str]) -> String {
    format!("| {title} | {} |\n", cells.join(" | "))
}

fn table() -> String {
    let dialects = dialects();
    let mut table = markdown_row("", &dialects);
    table += &markdown_row("---", &vec![":-:"; dialects.len()]);
    for (kind, base, samples) in SAMPLES {
        table += &markdown_row(&format!("**{kind}**"), &vec![""; dialects.len()]);
        for line in samples.lines() {
            let row = Row::parse(line.trim());
            let cells: Vec<&str> = dialects
                .iter()
                .map(|dialect| row.cell(dialect, kind, base))
                .collect();
            table += &markdown_row(&row.title, &cells);
        }
    }
    table
}

#[test]
fn every_field_has_a_sample_or_works_on_every_engine() {
    for (kind, base, samples) in SAMPLES {
        let mut covered = fields(base);
        for line in samples.lines() {
            covered.extend(fields(Row::parse(line.trim()).sample));
        }
        for field in crate::crds::spec_fields(kind) {
            let is_covered = covered.contains_key(&field) || NEUTRAL.contains(&field.as_str());
            assert!(is_covered, "add {field} to SAMPLES or NEUTRAL");
        }
    }
}

#[test]
fn the_table_of_fields_is_current() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (before, rest) = page.split_once("<!-- fields -->\n").unwrap();
    let current = format!(
        "{before}<!-- fields -->\n{}{}",
        table(),
        &rest[rest.find("<!-- end -->").unwrap()..]
    );
    if std::env::var_os("SLUICE_UPDATE").is_some() {
        std::fs::write(PAGE, &current).unwrap();
    } else {
        assert!(
            page == current,
            "docs/engines.md is stale: run this test with SLUICE_UPDATE=1"
        );
    }
}
