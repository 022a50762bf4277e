//! What the chart renders, and what its ServiceAccount may do.

use anyhow::Context;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};
use sluice_e2e::namespace::Namespace;
use sluice_e2e::object::Kind;
use sluice_e2e::process::output;
use sluice_e2e::sandbox::{Sandbox, install_chart};
use sluice_e2e::tools::{HELM_3, HELM_4, Tool};
use sluice_e2e::{eventually, repository};

pub fn render(helm: Tool, arguments: &[&str]) -> Vec<Value> {
    let mut helm = helm.command().unwrap();
    helm.args(["template", "sluice", "--kube-version=1.33.0"]).arg(repository("charts/sluice")).args(arguments);
    serde_saphyr::from_multiple(&output(&mut helm).unwrap()).unwrap()
}

#[test]
fn both_helms_render_the_same_objects_with_the_generated_crds_kept() {
    let objects = render(HELM_4, &[]);
    assert_eq!(objects, render(HELM_3, &[]));
    // As JSON, 1 and 1.0 would differ.
    let as_crd = |object: &Value| serde_json::from_value::<CustomResourceDefinition>(object.clone()).ok();
    for kind in Kind::ALL {
        let text = std::fs::read_to_string(repository(&format!("crds/{}.yaml", kind.plural))).unwrap();
        let mut crd: Value = serde_saphyr::from_str(&text).unwrap();
        // kubectl apply keeps a copy in an annotation, which may hold 262,144 bytes.
        assert!(crd.to_string().len() < 65_536, "{}", kind.name);
        crd["metadata"]["annotations"]["helm.sh/resource-policy"] = json!("keep");
        let kept = as_crd(&crd).unwrap();
        assert!(
            objects.iter().any(|object| as_crd(object).as_ref() == Some(&kept)),
            "the chart's {} differs from crds/",
            kind.name
        );
    }
}

#[test]
fn the_pod_is_fit_for_a_restricted_namespace_and_its_arguments_parse() {
    let namespace = Namespace::create(&Sandbox::shared().control_plane, "restricted");
    namespace.kubectl(&["label", "namespace", "restricted", "pod-security.kubernetes.io/enforce=restricted"]);
    namespace.kubectl(&["create", "serviceaccount", "sluice"]);
    let objects =
        render(HELM_4, &["--set=watchNamespaces={a,b},log.format=json,priorityClassName=system-node-critical"]);
    let pod = &objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"];
    let overrides = format!("--overrides={}", json!({"spec": pod}));
    namespace.kubectl(&["run", "sluice", "--image=sluice", "--dry-run=server", &overrides]);

    let container = &pod["containers"][0];
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    let arguments: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
    output(std::process::Command::new(sluice_e2e::operator::binary()).args(arguments).arg("--help")).unwrap();
}

#[test]
fn the_service_account_has_no_more_than_it_needs() {
    let control_plane = &Sandbox::shared().control_plane;
    let namespace = Namespace::create(control_plane, "narrow");
    let values = ["--set=crds.install=false,watchNamespaces={narrow}"];
    install_chart(control_plane, "narrow", &values).unwrap();
    let may = |request: &str| {
        let mut kubectl = namespace.kubectl_command();
        kubectl.args(["auth", "can-i", "--as=system:serviceaccount:narrow:sluice"]).args(request.split(' '));
        output(&mut kubectl).is_ok()
    };
    eventually(|| {
        (may("watch secrets") && may("update leases/sluice")).then_some(()).context("a permission is missing")
    });
    for request in [
        "get secrets --namespace=default",
        "create secrets",
        "get configmaps",
        "delete workloadgroups",
        "update leases/other",
    ] {
        assert!(!may(request), "it may {request}");
    }
}
