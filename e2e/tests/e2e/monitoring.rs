//! The operator's own series, and the alerts and the dashboard under a real Prometheus.

use std::fs::{File, read_to_string};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use sluice_e2e::operator::{Operator, get};
use sluice_e2e::process::{Process, Scratch, free_addresses, output};
use sluice_e2e::tools::{HELM_3, HELM_4, PROMETHEUS, promtool};
use sluice_e2e::{WAREHOUSE, World, eventually, group, policy, repository, routing, rule};

use crate::chart::render;
use crate::metrics::{OFTEN, load, three_frontends, with_adhoc};
use crate::rejections;

const ALL_ON: &str = "--set=monitoring.serviceMonitor.enabled=true,\
    monitoring.prometheusRule.enabled=true,monitoring.dashboard.enabled=true";

fn rendered(kind: &str, values: &[&str]) -> Option<Value> {
    render(HELM_4, values)
        .into_iter()
        .find(|object| object["kind"] == kind)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[test]
fn resources_deletions_and_drift_are_counted_until_the_cluster_goes() {
    let world = with_adhoc(World::start());
    world
        .engine
        .sql("CREATE WORKLOAD GROUP taken PROPERTIES ('max_concurrency'='7')");
    world.apply(group("taken"), "maxConcurrency: 1");
    world.apply(
        routing("nobody"),
        "user: nobody, defaultGroupRef: {name: adhoc}",
    );
    let own_groups = format!("owner_namespace={} kind=WorkloadGroup", world.name);
    let repairs = &*format!("sluice_drift_repairs_total {own_groups} cluster=warehouse");
    let blocked = &*format!("sluice_blocked_deletions {own_groups}");
    let scrape = world.operator().exports(&[
        (
            "sluice_resources kind=WorkloadGroup state=Ready reason=Applied",
            &[1],
        ),
        (
            "sluice_resources kind=WorkloadGroup state=Stalled reason=Conflict",
            &[1],
        ),
        (
            "sluice_resources kind=AccountRouting state=Reconciling reason=AccountNotFound",
            &[1],
        ),
        ("sluice_group_owner_info", &[1]),
        ("sluice_statement_duration_seconds_count", &[1]),
        (
            &format!("sluice_build_info version={}", env!("CARGO_PKG_VERSION")),
            &[1],
        ),
        (repairs, &[0]),
        (blocked, &[0]),
    ]);
    assert!(scrape.values("sluice_pass_duration_seconds_count")[0] >= 2.0);

    world
        .engine
        .sql("ALTER WORKLOAD GROUP adhoc PROPERTIES ('max_concurrency'='9')");
    world.operator().exports(&[(repairs, &[1])]);
    world
        .engine
        .sql("SET PROPERTY FOR 'ann' 'default_workload_group' = 'adhoc'");
    for id in [routing("nobody"), group("taken"), group("adhoc")] {
        world.delete(id);
    }
    world.operator().exports(&[
        (blocked, &[1]),
        ("sluice_resources kind=WorkloadGroup reason=InUse", &[1]),
    ]);

    world
        .engine
        .sql("SET PROPERTY FOR 'ann' 'default_workload_group' = 'normal'");
    world.remove(WAREHOUSE);
    eventually(|| {
        let scrape = world.operator().scrape().0;
        ensure!(!scrape.contains("warehouse"), "{scrape}");
        Ok(())
    });
}

#[test]
fn a_request_that_the_api_server_refuses_is_counted() {
    let world = World::idle();
    let operator = world.spawn_operator(&["--lease-namespace=kube-system"]);
    eventually(|| operator.get("/healthz"));
    eventually(|| {
        operator
            .scrape()
            .values("sluice_api_errors_total code=403")
            .pop()
            .context("nothing is counted")
    });
}

#[test]
fn only_the_leader_of_two_replicas_has_series_about_the_cluster() {
    let world = World::idle();
    world.connect(OFTEN);
    let lease = format!("--lease-name={}", world.name);
    let kubeconfig = &world.control_plane.kubeconfig;
    let start = || {
        let arguments = ["--watch-namespaces", &world.name, &lease];
        let operator = Operator::spawn(kubeconfig, &arguments, "info").unwrap();
        operator.wait_until_ready();
        operator
    };
    let first = start();
    let second = start();
    let leading = [
        ("sluice_leader", &[1][..]),
        ("sluice_group_running_queries", &[0]),
        ("sluice_resources", &[1]),
    ];
    first.exports(&leading);
    assert!(
        !second
            .exports(&[("sluice_leader", &[0])])
            .0
            .contains("warehouse")
    );
    first.terminate();
    second.exports(&leading);
}

#[test]
fn the_alerts_fire_when_they_should_and_link_to_their_remedies() {
    if let Some(mut promtool) = promtool() {
        let tests = repository("config/monitoring/alerts.test.yaml");
        output(promtool.args(["test", "rules"]).arg(tests)).unwrap();
    }

    let values = [
        ALL_ON,
        "--set=monitoring.prometheusRule.docsUrl=https://docs.example/sluice/",
    ];
    let page = read_to_string(repository("docs/metrics.md")).unwrap();
    for rule in items(&rendered("PrometheusRule", &values).unwrap()["spec"]["groups"][0]["rules"]) {
        let name = rule["alert"].as_str().unwrap();
        let link = format!(
            "https://docs.example/sluice/metrics.md#{}",
            name.to_lowercase()
        );
        assert_eq!(rule["annotations"]["runbook_url"], link);
        assert!(
            page.contains(&format!("\n### {name}\n")),
            "docs/metrics.md has no remedy for {name}"
        );
    }
}

#[test]
fn each_object_has_a_switch_and_the_monitor_finds_the_pods() {
    for (switch, kind) in [
        ("serviceMonitor", "ServiceMonitor"),
        ("prometheusRule", "PrometheusRule"),
        ("dashboard", "ConfigMap"),
    ] {
        assert_eq!(rendered(kind, &[]), None);
        let values =
            format!("--set=monitoring.{switch}.enabled=true,monitoring.{switch}.labels.release=1");
        assert_eq!(
            rendered(kind, &[&values]).unwrap()["metadata"]["labels"]["release"],
            "1"
        );
    }
    let objects = render(HELM_4, &[ALL_ON]);
    assert_eq!(objects, render(HELM_3, &[ALL_ON]));
    let [monitor, service, deployment] = ["ServiceMonitor", "Service", "Deployment"].map(|kind| {
        objects
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()
    });
    let selects = |selector: &Value, object: &Value| {
        selector
            .as_object()
            .unwrap()
            .iter()
            .all(|(name, value)| object["metadata"]["labels"][name] == *value)
    };
    let endpoint = &monitor["spec"]["endpoints"][0];
    let port = &service["spec"]["ports"][0];
    let pod = &deployment["spec"]["template"];
    assert!(
        selects(&monitor["spec"]["selector"]["matchLabels"], service)
            && selects(&service["spec"]["selector"], pod)
    );
    assert_eq!(endpoint["port"], port["name"]);
    assert_eq!(endpoint["honorLabels"], true);
    assert_eq!(
        port["targetPort"],
        pod["spec"]["containers"][0]["ports"][0]["name"]
    );
}

#[test]
fn a_real_scrape_is_well_formed_and_feeds_every_panel_and_alert() {
    let Some(world) = three_frontends() else {
        return;
    };
    world.connect(&format!("{OFTEN}, {}", rejections::OFTEN));
    world.install(rule("forbidden"), "sql: forbidden_word, global: true");
    world.install(group("capped"), "maxCpuPercent: 30");
    world.install(
        policy("shed"),
        "groupRef: {name: adhoc}, action: RejectBigQueries, overload: {bigQueryPartitions: 9}",
    );
    let _queries = load(&world, &[0, 1, 1, 1]);
    let scrape = world
        .operator()
        .exports(&[
            ("sluice_group_waiting_queries group=adhoc", &[2]),
            (rejections::REJECTED, &[0]),
        ])
        .0;
    let files = Scratch::new().unwrap();
    let page = File::open(files.write("metrics", &scrape).unwrap()).unwrap();
    if let Some(mut promtool) = promtool() {
        output(promtool.args(["check", "metrics"]).stdin(page)).unwrap();
    }
    let manual = read_to_string(repository("docs/metrics.md")).unwrap();
    let exported: Vec<_> = scrape
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
        .collect();
    for name in &exported {
        assert!(
            manual.contains(&format!("`{name}`")),
            "docs/metrics.md lacks {name}"
        );
    }
    let alerts = rendered("PrometheusRule", &[ALL_ON]).unwrap()["spec"].to_string();
    let words = alerts.split(|letter: char| !letter.is_alphabetic() && letter != '_');
    for name in words.filter(|word| word.starts_with("sluice_")) {
        assert!(
            exported.contains(&name),
            "an alert uses {name}, which is not exported"
        );
    }

    let targets = json!([{"targets": [world.operator().metrics_address.to_string()]}]);
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [files.write("alerts.json", alerts).unwrap()],
        "scrape_configs": [{"job_name": "sluice", "static_configs": targets}],
    });
    files.write("prometheus.yml", config.to_string()).unwrap();
    let [address] = free_addresses().unwrap();
    let mut command = PROMETHEUS.command().unwrap();
    command
        .current_dir(files.path(""))
        .arg(format!("--web.listen-address={address}"));
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    let prometheus = Process::spawn(&mut command, &files.path("log")).unwrap();
    let has_data = |query: &str| {
        eventually(|| {
            let escaped: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
            let reply = get(address, &format!("/api/v1/query?query={escaped}"))
                .with_context(|| prometheus.log())?;
            let series = serde_json::from_str::<Value>(&reply)?["data"]["result"].take();
            ensure!(
                items(&series)
                    .iter()
                    .any(|sample| sample["value"][1] != "NaN"),
                "{query} gives {series}"
            );
            Ok(())
        })
    };
    has_data(&format!(
        r#"ALERTS{{alertname="SluiceQueueSaturated", group="adhoc", owner_namespace="{}"}}"#,
        world.name
    ));
    // A percentile of writes needs one between two scrapes.
    world.install(group("late"), "maxConcurrency: 1");

    let mut dashboard = rendered("ConfigMap", &[ALL_ON]).unwrap()["data"]["sluice.json"]
        .as_str()
        .unwrap()
        .to_owned();
    let choices = [
        ("$namespace", &*world.name),
        ("$cluster", "warehouse"),
        ("$owner", &*world.name),
        ("$group", ".*"),
        ("$__rate_interval", "5m"),
    ];
    for (variable, value) in choices {
        dashboard = dashboard.replace(variable, value);
    }
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    for variable in items(&dashboard["templating"]["list"]) {
        if variable["type"] != "query" {
            continue;
        }
        let arguments = variable["query"]
            .as_str()
            .unwrap()
            .strip_prefix("label_values(")
            .unwrap();
        let (series, label) = arguments.trim_end_matches(')').rsplit_once(", ").unwrap();
        has_data(&format!(r#"{series} and on ({label}) {{{label}!=""}}"#));
    }
    for target in items(&dashboard["panels"])
        .iter()
        .flat_map(|panel| items(&panel["targets"]))
    {
        has_data(target["expr"].as_str().unwrap());
    }
}
