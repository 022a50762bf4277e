//! Answers the API server's admission requests for pods. Every pod is admitted: one that cannot be
//! patched is left unchanged, with a warning.

use anyhow::{Context, Result};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use json_patch::Patch;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DynamicObject, ListParams};
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube::{Api, Client};
use serde::Deserialize;
use tracing::{info, warn};

use super::selection::Selection;
use super::{mutation, with_deadline};
use crate::api::{Backends, Kind};
use crate::kubernetes_error::describe;

#[derive(Clone)]
pub struct Admission {
    pub client: Client,
    /// The namespaces in which pods may be patched.
    pub namespaces: Vec<String>,
}

pub async fn review(
    State(admission): State<Admission>,
    body: String,
) -> Result<Json<AdmissionReview<DynamicObject>>, StatusCode> {
    // axum's JSON extractor would add a second decoder for pods to the binary, at over half a MiB.
    let review: AdmissionReview<Pod> =
        serde_json::from_str(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let request: AdmissionRequest<Pod> = review.try_into().map_err(|_| StatusCode::BAD_REQUEST)?;
    let namespace = request.namespace.as_deref();
    let pod = &request.name;
    let mut response = AdmissionResponse::from(&request);
    match admission.patch(&request).await {
        Ok(patch) if patch.is_empty() => {}
        Ok(patch) => {
            let dry_run = request.dry_run;
            info!(
                namespace,
                pod, dry_run, "set up a BE pod to enforce CPU limits"
            );
            response = response
                .with_patch(patch)
                .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        }
        Err(error) => {
            let cause = describe(&*error);
            warn!(namespace, pod, "admitted a pod unchanged: {cause}");
            response.warnings = Some(vec![format!("Sluice left this pod as it is: {cause}")]);
        }
    }
    Ok(Json(response.into_review()))
}

impl Admission {
    /// The patch is empty unless an EngineCluster selects the pod as one of its BEs.
    async fn patch(&self, request: &AdmissionRequest<Pod>) -> Result<Patch> {
        if let Some(namespace) = &request.namespace
            && self.namespaces.contains(namespace)
            && let Some(pod) = &request.object
            && let Some(spec) = &pod.spec
        {
            for selection in self.selections(namespace).await? {
                if selection.matches(pod)
                    && let Some(index) = selection.container_index(spec)
                {
                    return Ok(mutation::patch(spec, index, &["spec"])?);
                }
            }
        }
        Ok(Patch::default())
    }

    /// The EngineClusters are not cached, because a pod may be created right after its cluster.
    async fn selections(&self, namespace: &str) -> Result<Vec<Selection>> {
        let resource = Kind::EngineCluster.resource();
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &resource);
        let clusters = with_deadline(api.list(&ListParams::default()))
            .await
            .context("cannot list EngineClusters")?;
        let mut selections = Vec::new();
        for cluster in clusters {
            // One cluster with an invalid selector must not affect the pods of the others.
            if let Ok(backends) = Backends::deserialize(&cluster.data["spec"]["backends"])
                && let Ok(selection) = Selection::new(&backends)
            {
                selections.push(selection);
            }
        }
        Ok(selections)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, reshaped};

    #[test]
    fn fuzz_reviews() {
        let context = serde_json::json!({"runAsUser": 0, "privileged": false, "allowPrivilegeEscalation": true});
        let ports = serde_json::json!([{"name": "webserver-port", "containerPort": 8040}]);
        let pod = serde_json::json!({
            "metadata": {"labels": {"app": "be"}},
            "spec": {"containers": [{"name": "a"}, {"name": "be", "command": ["start"], "securityContext": context, "ports": ports}]},
            "status": {"podIP": "::1", "containerStatuses": [{"name": "be", "containerID": "c", "state": {"running": {}}}]},
        });
        let request = serde_json::json!({
            "uid": "1", "name": "be-0", "operation": "CREATE", "userInfo": {}, "object": pod,
            "kind": {"group": "", "version": "v1", "kind": "Pod"}, "resource": {"group": "", "version": "v1", "resource": "pods"},
        });
        let review = serde_json::json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let selector = serde_json::json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["be"]}]});
        let backends = serde_json::json!({"selector": selector, "container": "be"});
        let patched = |review: &serde_json::Value, backends| {
            let request: AdmissionRequest<Pod> =
                AdmissionReview::deserialize(review).ok()?.try_into().ok()?;
            let selection = Selection::new(&Backends::deserialize(backends).ok()?).ok()?;
            let spec = request.object.filter(|pod| selection.matches(pod))?.spec?;
            let (index, mut pod) = (
                selection.container_index(&spec)?,
                review["request"]["object"].clone(),
            );
            json_patch::patch(&mut pod, &mutation::patch(&spec, index, &["spec"]).ok()?).unwrap();
            Some((Pod::deserialize(pod).unwrap(), index, selection))
        };
        assert!(patched(&review, backends.clone()).is_some());
        check(
            (reshaped(vec![review]), reshaped(vec![backends])),
            |(review, backends)| {
                if let Some((pod, index, selection)) = patched(&review, backends) {
                    assert_eq!(
                        mutation::patch(pod.spec.as_ref().unwrap(), index, &["spec"]),
                        Ok(Patch::default())
                    );
                    let condition =
                        crate::backend::cpu_condition::find_running_backend(&pod, &selection, true)
                            .err();
                    assert!(condition.is_none_or(
                        |condition| condition.reason == crate::api::CpuReason::Starting
                    ));
                }
            },
        );
    }
}
