//! The pod webhook as the chart installs it, and what the status says of pods that never run.
//! What needs a node is in `e2e/src/bin/node-test`.

use std::process::Command;

use anyhow::ensure;
use serde_json::{Value, json};
use sluice_e2e::namespace::{Namespace, fields};
use sluice_e2e::operator::binary;
use sluice_e2e::process::{Scratch, free_addresses, output};
use sluice_e2e::release::{PRIVILEGED, Release, await_service_account, is_changed, label};
use sluice_e2e::tools::{HELM_3, HELM_4};
use sluice_e2e::{Id, WAREHOUSE, World, eventually, group, repository};

use crate::chart::render;

const SELECTED: &str = "backends: {selector: {matchLabels: {app: be}}, container: be}";

fn pod(name: &str, labels: &str, container: &str) -> Value {
    let mut container = fields(container);
    container["image"] = "be".into();
    let spec =
        json!({"containers": [{"name": "logs", "image": "be", "command": ["tail"]}, container]});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": fields(labels)},
        "spec": spec,
    })
}

fn backend(name: &str) -> Value {
    pod(
        name,
        "app: be",
        "name: be, command: [start], args: [$(FE), 'yes', '0644', '1_000', '1e3', '12:30', 'n']",
    )
}

#[track_caller]
fn cpu_enforced(namespace: &Namespace, id: Id, status: &str, reason: &str, words: &str) {
    namespace.wait_for(id, &format!("{reason} with {words:?}"), |object| {
        let condition = object.condition("CpuEnforced");
        let says = condition["message"]
            .as_str()
            .is_some_and(|message| message.contains(words));
        condition["status"] == status && condition["reason"] == reason && says
    });
}

#[test]
fn only_the_be_container_of_a_selected_pod_changes_just_as_inject_changes_it() {
    let release = Release::start(SELECTED);
    release.await_webhook("app=be", "be");
    let admitted = release.create_object(&backend("be-0"));
    let [logs, be] = [0, 1].map(|index| &admitted["spec"]["containers"][index]);
    assert_eq!(logs["command"], json!(["tail"]));
    assert_eq!(logs["securityContext"], Value::Null);
    assert_eq!(be["securityContext"], json!({"privileged": true}));
    assert!(!is_changed(&release.create_object(&pod(
        "fe-0",
        "app: fe",
        "name: be, command: [start]"
    ))));

    // The output of `sluice inject` goes through kubectl, whose reading of YAML is the one that
    // counts, and then through the webhook again.
    let files = Scratch::new().unwrap();
    let source = files
        .write("source.json", backend("be-1").to_string())
        .unwrap();
    let injected = output(
        Command::new(binary())
            .args(["inject", "--container=be", "-f"])
            .arg(source),
    )
    .unwrap();
    let injected = files.write("injected.yaml", injected).unwrap();
    for dry_run in ["--dry-run=client", "--dry-run=server"] {
        let created = release.kubectl(&[
            "create",
            dry_run,
            "--output=json",
            "-f",
            injected.to_str().unwrap(),
        ]);
        let created: Value = serde_json::from_str(&created).unwrap();
        for field in ["command", "args", "securityContext"] {
            assert_eq!(
                created["spec"]["containers"][1][field], be[field],
                "{field} with {dry_run}"
            );
        }
    }
    cpu_enforced(&release, WAREHOUSE, "Unknown", "Starting", "pod be-0");
}

#[test]
fn the_presets_select_the_pods_of_the_doris_operator() {
    let release = Release::start("backends: {dorisCluster: {name: dw}}");
    for component in ["be", "cn"] {
        let labels = format!(
            "app.doris.ownerreference/name=dw-{component},app.kubernetes.io/component={component}"
        );
        release.await_webhook(&labels, component);
    }
    let other = "app.doris.ownerreference/name: other-be, app.kubernetes.io/component: be";
    assert!(!is_changed(&release.create_object(&pod(
        "other",
        other,
        "name: be, command: [start]"
    ))));

    release.connect("backends: {dorisDisaggregatedCluster: {name: dw}}");
    release.await_webhook(
        "app.doris.disaggregated.cluster=dw,app.doris.disaggregated.type=compute",
        "compute",
    );
    cpu_enforced(
        &release,
        WAREHOUSE,
        "Unknown",
        "NoPods",
        "app.doris.disaggregated.cluster=dw",
    );
}

#[test]
fn an_unsuitable_container_is_admitted_as_it_is_and_reported() {
    let release = Release::start(SELECTED);
    release.await_webhook("app=be", "be");
    let cases = [
        ("name: be", "set `command`"),
        (
            "name: be, command: [start], securityContext: {runAsNonRoot: true}",
            "remove `runAsNonRoot: true`",
        ),
        (
            "name: be, command: [start], securityContext: {allowPrivilegeEscalation: false}",
            "allowPrivilegeEscalation",
        ),
        ("name: other, command: [start]", "no container be"),
    ];
    for (index, (container, _)) in cases.iter().enumerate() {
        assert!(!is_changed(&release.create_object(&pod(
            &format!("be-{index}"),
            "app: be",
            container
        ))));
    }
    cpu_enforced(
        &release,
        WAREHOUSE,
        "False",
        "ContainerUnsuitable",
        "3 more",
    );
    let cluster = release.ready(WAREHOUSE);
    for (index, (_, remedy)) in cases.iter().enumerate() {
        let entry = &cluster["status"]["backends"][index];
        assert!(
            entry["enforcing"] == false && entry["message"].as_str().unwrap().contains(remedy),
            "{entry}"
        );
    }
}

#[test]
fn a_pod_created_while_sluice_is_down_is_admitted_and_never_restarted_by_it() {
    let mut release = Release::start(SELECTED);
    release.install(group("adhoc"), "maxCpuPercent: 30");
    release.install(group("queue"), "maxConcurrency: 1");
    release.world.crash_operator();
    let created = release.create_object(&backend("be-0"));
    assert!(!is_changed(&created));

    release.start_operator(|_| true);
    let command = format!("kubectl delete pod --namespace {} be-0", release.name);
    for id in [WAREHOUSE, group("adhoc")] {
        cpu_enforced(&release, id, "False", "RestartNeeded", &command);
        release.ready(id);
    }
    assert!(
        release
            .ready(group("queue"))
            .condition("CpuEnforced")
            .is_null()
    );
    let cluster = format!(r#"namespace="{}",cluster="warehouse""#, release.name);
    let owner = format!(r#"owner_namespace="{}""#, release.name);
    for series in [
        format!(
            r#"sluice_backend_cpu_enforced{{{cluster},backend="be-0",reason="RestartNeeded"}} 0"#
        ),
        format!(
            "sluice_groups_with_cpu_settings\
             {{{cluster},{owner},enforced=\"False\",reason=\"RestartNeeded\"}} 1"
        ),
    ] {
        eventually(|| {
            let metrics = release.operator().get("/metrics")?;
            ensure!(metrics.contains(&series), "there is no {series}");
            Ok(())
        });
    }

    release.resync();
    let writes = release.api_writes();
    release.start_operator(|_| true);
    release.resync();
    release.resync();
    assert_eq!(release.api_writes(), writes, "a restart writes nothing");
    assert_eq!(
        release.kubectl(&["get", "pod", "be-0", "--output=jsonpath={.metadata.uid}"]),
        created["metadata"]["uid"]
    );

    release.connect("");
    cpu_enforced(
        &release,
        group("adhoc"),
        "Unknown",
        "BackendsNotSet",
        "spec.backends",
    );
    let cluster = release.ready(WAREHOUSE);
    assert!(cluster["status"]["backends"].is_null() && cluster.condition("CpuEnforced").is_null());
}

#[test]
fn a_namespace_must_be_both_listed_and_labelled() {
    let mut release = Release::install();
    release.connect(SELECTED);
    release.start_operator(|_| true);
    cpu_enforced(
        &release,
        WAREHOUSE,
        "False",
        "NamespaceNotAllowed",
        PRIVILEGED,
    );
    assert!(!is_changed(&release.create_object(&backend("be-0"))));
    label(&release);
    release.await_webhook("app=be", "be");

    let unlisted = World::start();
    label(&unlisted);
    await_service_account(&unlisted);
    unlisted.connect(SELECTED);
    cpu_enforced(
        &unlisted,
        WAREHOUSE,
        "False",
        "NamespaceNotAllowed",
        "backends.namespaces",
    );
    assert!(!is_changed(&unlisted.create_object(&backend("be-0"))));
}

#[test]
fn two_replicas_share_certificates_that_rotate_and_outlast_an_upgrade() {
    let mut release = Release::install();
    label(&release);
    release.connect(SELECTED);
    let before = release.read(&release.configuration());
    let [second_address] = free_addresses().unwrap();
    let mut flags = release.flags(|flag| !flag.starts_with("--webhook-addr"));
    flags.push(format!("--webhook-addr={second_address}"));
    let second = release.spawn_operator(&flags.iter().map(String::as_str).collect::<Vec<_>>());
    release.start_operator(|_| true);
    second.wait_until_ready();
    release.await_webhook("app=be", "be");

    let mut after = release.read(&release.configuration());
    let first_bundle = after["webhooks"][0]["clientConfig"]
        .as_object_mut()
        .unwrap()
        .remove("caBundle")
        .unwrap();
    assert_eq!(
        after["webhooks"], before["webhooks"],
        "only the caBundle is patched"
    );

    // A certificate's name in the Secret is the second of its issue: make it 70 days old.
    let data = release.read("secret/sluice-webhook")["data"].take();
    let moves = data.as_object().unwrap().keys().map(|name| {
        let (second, extension) = name.split_once('.').unwrap();
        let earlier = second.parse::<u64>().unwrap() - 70 * 86_400;
        json!({
            "op": "move",
            "from": format!("/data/{name}"),
            "path": format!("/data/{earlier}.{extension}"),
        })
    });
    let moves: Vec<_> = moves.collect();
    assert_eq!(moves.len(), 2, "one certificate and its key");
    release.home.kubectl(&[
        "patch",
        "secret",
        "sluice-webhook",
        "--type=json",
        "--patch",
        &json!(moves).to_string(),
    ]);
    let bundle =
        || release.read(&release.configuration())["webhooks"][0]["clientConfig"]["caBundle"].take();
    let second_bundle = eventually(|| {
        let current = bundle();
        ensure!(current != first_bundle, "no new certificate");
        Ok(current)
    });
    release.await_webhook("app=be", "be");

    let secret = release.read("secret/sluice-webhook")["data"].take();
    let mut helm = release.control_plane.command(HELM_3).unwrap();
    helm.args([
        "upgrade",
        "sluice",
        "--namespace",
        &release.home.name,
        &release.values,
    ]);
    output(helm.arg(repository("charts/sluice"))).unwrap();
    assert_eq!(release.read("secret/sluice-webhook")["data"], secret);
    assert_eq!(bundle(), second_bundle);

    release.world.crash_operator();
    release.set_client("service/port", second_address.port().into());
    release.await_webhook("app=be", "be");
}

#[test]
fn a_certificate_from_another_issuer_is_served_and_nothing_is_written() {
    let mut release = Release::install();
    label(&release);
    release.connect(SELECTED);
    let authority = &release.control_plane.authority;
    let identity = authority
        .server(&[&format!("sluice-webhook.{}.svc", release.home.name)])
        .unwrap();
    release.home.set_secret(
        "sluice-webhook",
        &[
            ("tls.crt", &identity.certificate),
            ("tls.key", &identity.key),
        ],
    );
    release.set_client(
        "caBundle",
        json!(k8s_openapi::ByteString(authority.pem().into())),
    );
    release.start_operator(|flag| !flag.starts_with("--webhook-configuration"));
    release.await_webhook("app=be", "be");
    assert_eq!(release.home.api_writes(), crate::NOTHING);
}

#[test]
fn the_chart_grants_only_what_its_values_call_for() {
    let rendered = |values: &str| {
        json!(render(
            HELM_4,
            &[&format!("--set=crds.install=false{values}")]
        ))
        .to_string()
    };
    let plain = rendered("");
    let own = rendered(",backends.namespaces={a}");
    for word in [
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
        "pods/log",
        "--webhook-configuration",
    ] {
        assert!(own.contains(word) && !plain.contains(word), "{word}");
    }
    assert!(!plain.contains("webhook") && !own.contains("caBundle"));
    assert_eq!(own, rendered(",backends.namespaces={a}"));

    let issued = rendered(",backends.namespaces={a},backends.certManager=true");
    assert!(
        issued.contains(r#""secretName":"sluice-webhook-tls""#)
            && issued.contains("-secret=sluice-webhook-tls")
    );
    assert!(
        !issued.contains("mutatingwebhookconfigurations")
            && !issued.contains("--webhook-configuration")
    );
}

#[test]
fn a_choice_of_pods_that_is_ambiguous_or_unbounded_is_refused() {
    let namespace = Namespace::create(
        &sluice_e2e::sandbox::Sandbox::shared().control_plane,
        "backends-schema",
    );
    for (backends, error) in [
        ("", "set one of"),
        (
            "dorisCluster: {name: a}, dorisDisaggregatedCluster: {name: a}",
            "set one of",
        ),
        ("selector: {matchLabels: {a: b}}", "go together"),
        ("selector: {matchLabels: {}}, container: be", "every pod"),
    ] {
        let spec = format!(
            "endpoint: {{host: fe}}, credentialsSecretRef: {{name: a}}, backends: {{{backends}}}"
        );
        let refusal = namespace
            .try_apply(WAREHOUSE, &spec)
            .unwrap_err()
            .to_string();
        assert!(refusal.contains(error), "{refusal}");
    }
    namespace.kubectl(&[
        "apply",
        "--dry-run=server",
        "--filename=config/backend/statefulset.yaml",
    ]);
}
