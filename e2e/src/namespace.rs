//! What a user does in one namespace: apply, delete, and wait for a status. A failure is a panic.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams};
use serde_json::{Value, json};

use crate::control_plane::ControlPlane;
use crate::object::{Id, Kind, Object};
use crate::process::{Scratch, output};
use crate::tools::KUBECTL;
use crate::wait::{OrFail, eventually};
use crate::{RUNTIME, WAREHOUSE};

pub struct Namespace<'a> {
    pub name: String,
    pub control_plane: &'a ControlPlane,
}

/// Parses the inside of a YAML flow mapping, such as `maxConcurrency: 1, queueTimeout: 30s`.
#[track_caller]
pub fn fields(yaml: &str) -> Value {
    serde_saphyr::from_str(&format!("{{{yaml}}}")).or_fail()
}

/// Builds a whole resource. `spec` is written as for [`fields`]; its `clusterRef` is `warehouse`
/// unless it says otherwise. A group gets the fields that the dialect demands.
#[track_caller]
pub fn manifest(id: Id, spec: &str) -> Value {
    let mut spec = fields(spec);
    if id.kind != Kind::CLUSTER && spec["clusterRef"].is_null() {
        spec["clusterRef"] = json!({"name": WAREHOUSE.name});
    }
    if crate::dialect::is_like_2_0() && id.kind == Kind::GROUP && id.name != "normal" {
        for required in ["cpuShare", "memoryLimit"] {
            if spec.get(required).is_none() {
                spec[required] = json!(1);
            }
        }
    }
    json!({
        "apiVersion": "sluice.dev/v1alpha1",
        "kind": id.kind.name,
        "metadata": {"name": id.name},
        "spec": spec,
    })
}

fn server_side() -> PatchParams {
    PatchParams::apply("e2e").force().validation_strict()
}

fn is_about(event: &Event, id: Id) -> bool {
    let regarding = event.regarding.as_ref();
    regarding.is_some_and(|object| object.name.as_deref() == Some(id.name))
}

impl<'a> Namespace<'a> {
    #[track_caller]
    pub fn create(control_plane: &'a ControlPlane, name: &str) -> Self {
        let namespace = Patch::Apply(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        );
        let api = Api::<core::Namespace>::all(control_plane.client.clone());
        RUNTIME
            .block_on(api.patch(name, &server_side(), &namespace))
            .or_fail();
        Self {
            name: name.into(),
            control_plane,
        }
    }

    pub fn api(&self, kind: Kind) -> Api<DynamicObject> {
        Api::namespaced_with(
            self.control_plane.client.clone(),
            &self.name,
            &kind.resource(),
        )
    }

    /// The client for a kind that is built into Kubernetes.
    pub fn typed<K>(&self) -> Api<K>
    where
        K: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.control_plane.client.clone(), &self.name)
    }

    #[track_caller]
    pub fn kubectl_command(&self) -> Command {
        let mut command = self.control_plane.command(KUBECTL).or_fail();
        command
            .args(["--namespace", &self.name])
            .current_dir(crate::repository(""));
        command
    }

    /// Runs kubectl at the top of the repository, and returns its output.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        output(self.kubectl_command().args(arguments)).or_fail()
    }

    /// Creates an object of any kind with kubectl, and returns it as stored.
    pub fn try_create_object(&self, object: &Value) -> Result<Value> {
        let files = Scratch::new()?;
        let file = files.write("object.json", object.to_string())?;
        let stored = output(
            self.kubectl_command()
                .args(["create", "--output=json", "--filename"])
                .arg(file),
        )?;
        Ok(serde_json::from_str(&stored)?)
    }

    #[track_caller]
    pub fn create_object(&self, object: &Value) -> Value {
        self.try_create_object(object).or_fail()
    }

    /// Applies a [`manifest`], or returns the API server's refusal.
    #[track_caller]
    pub fn try_apply(&self, id: Id, spec: &str) -> Result<Object> {
        let patch = Patch::Apply(manifest(id, spec));
        match RUNTIME.block_on(self.api(id.kind).patch(id.name, &server_side(), &patch)) {
            Ok(object) => Ok(object.into()),
            Err(kube::Error::Api(status)) => anyhow::bail!("{}", status.message),
            Err(error) => Err(error.into()),
        }
    }

    /// Creates a resource or replaces its spec.
    #[track_caller]
    pub fn apply(&self, id: Id, spec: &str) -> Object {
        self.try_apply(id, spec).or_fail()
    }

    /// Applies a resource and waits until it is Ready.
    #[track_caller]
    pub fn install(&self, id: Id, spec: &str) -> Object {
        self.apply(id, spec);
        self.ready(id)
    }

    /// Sends a JSON merge patch, written as for [`fields`].
    #[track_caller]
    pub fn patch(&self, id: Id, patch: &str) {
        let patch = Patch::Merge(fields(patch));
        let api = self.api(id.kind);
        RUNTIME
            .block_on(api.patch(id.name, &PatchParams::default(), &patch))
            .or_fail();
    }

    #[track_caller]
    pub fn annotate(&self, id: Id, key: &str, value: &str) {
        self.patch(
            id,
            &format!("metadata: {}", json!({"annotations": {key: value}})),
        );
    }

    #[track_caller]
    pub fn get(&self, id: Id) -> Option<Object> {
        RUNTIME
            .block_on(self.api(id.kind).get_opt(id.name))
            .or_fail()
            .map(Object::from)
    }

    /// Every resource of the kinds.
    #[track_caller]
    pub fn objects(&self) -> Vec<Object> {
        Kind::ALL
            .into_iter()
            .flat_map(|kind| self.list(kind))
            .collect()
    }

    #[track_caller]
    pub fn list(&self, kind: Kind) -> Vec<Object> {
        RUNTIME
            .block_on(self.api(kind).list(&ListParams::default()))
            .or_fail()
            .into_iter()
            .map(Object::from)
            .collect()
    }

    /// Asks for a deletion, and does not wait.
    #[track_caller]
    pub fn delete(&self, id: Id) {
        RUNTIME
            .block_on(self.api(id.kind).delete(id.name, &DeleteParams::default()))
            .or_fail();
    }

    /// Asks for a deletion in the foreground, as Argo CD does, and does not wait.
    #[track_caller]
    pub fn prune(&self, id: Id) {
        let api = self.api(id.kind);
        RUNTIME
            .block_on(api.delete(id.name, &DeleteParams::foreground()))
            .or_fail();
    }

    /// Deletes a resource and waits until it is gone.
    #[track_caller]
    pub fn remove(&self, id: Id) {
        self.delete(id);
        self.gone(id);
    }

    /// Waits until the status describes the current spec and passes `test`, which `wanted`
    /// describes.
    #[track_caller]
    pub fn wait_for(&self, id: Id, wanted: &str, test: impl Fn(&Object) -> bool) -> Object {
        eventually(|| {
            let object = self
                .get(id)
                .with_context(|| format!("{id} does not exist"))?;
            ensure!(
                object.is_observed() && test(&object),
                "{id} is not {wanted}: {}",
                object.summary()
            );
            Ok(object)
        })
    }

    #[track_caller]
    pub fn ready(&self, id: Id) -> Object {
        self.wait_for(id, "Ready", Object::is_ready)
    }

    /// Waits until a resource is Ready with these words in its message.
    #[track_caller]
    pub fn notes(&self, id: Id, words: &str) {
        self.wait_for(id, words, |object| {
            object.is_ready() && object.message().contains(words)
        });
    }

    /// Waits until every resource is Ready.
    #[track_caller]
    pub fn all_ready(&self) {
        eventually(|| {
            for object in self.objects() {
                ensure!(
                    object.is_ready(),
                    "{} is not Ready: {}",
                    object.name(),
                    object.summary()
                );
            }
            Ok(())
        });
    }

    /// Waits for `Ready=False` with this reason, and a message that holds all of `words`.
    #[track_caller]
    pub fn reports(&self, id: Id, reason: &str, words: &[&str]) -> Object {
        self.wait_for(id, &format!("{reason} with {words:?}"), |object| {
            !object.is("Ready")
                && object.reason() == reason
                && words.iter().all(|word| object.message().contains(word))
        })
    }

    #[track_caller]
    pub fn gone(&self, id: Id) {
        eventually(|| match self.get(id) {
            Some(object) => anyhow::bail!("{id} is still there: {}", object.summary()),
            None => Ok(()),
        });
    }

    /// Creates a Secret or replaces its keys.
    #[track_caller]
    pub fn set_secret(&self, name: &str, keys: &[(&str, &str)]) {
        let data = keys
            .iter()
            .map(|&(key, value)| (key.into(), k8s_openapi::ByteString(value.into())))
            .collect();
        let metadata = ObjectMeta {
            name: Some(name.into()),
            ..Default::default()
        };
        let secret = Patch::Apply(core::Secret {
            metadata,
            data: Some(data),
            ..Default::default()
        });
        let secrets = self.typed::<core::Secret>();
        RUNTIME
            .block_on(secrets.patch(name, &server_side(), &secret))
            .or_fail();
    }

    #[track_caller]
    pub fn delete_secret(&self, name: &str) {
        let secrets = self.typed::<core::Secret>();
        RUNTIME
            .block_on(secrets.delete(name, &DeleteParams::default()))
            .or_fail();
    }

    #[track_caller]
    pub fn events(&self) -> Vec<Event> {
        RUNTIME
            .block_on(self.typed::<Event>().list(&ListParams::default()))
            .or_fail()
            .items
    }

    /// Waits for an Event about a resource with this reason, and a note that holds all of `words`.
    #[track_caller]
    pub fn event(&self, id: Id, reason: &str, words: &[&str]) {
        eventually(|| {
            let notes: Vec<String> = self
                .events()
                .into_iter()
                .filter(|event| event.reason.as_deref() == Some(reason) && is_about(event, id))
                .filter_map(|event| event.note)
                .collect();
            let has_all_words = |note: &String| words.iter().all(|word| note.contains(word));
            ensure!(
                notes.iter().any(has_all_words),
                "no {reason} Event of {id} has {words:?}: {notes:?}"
            );
            Ok(())
        });
    }

    /// Asserts that no Event in this namespace has this reason.
    #[track_caller]
    pub fn assert_no_event(&self, reason: &str) {
        for event in self.events() {
            assert_ne!(event.reason.as_deref(), Some(reason), "{:?}", event.note);
        }
    }

    /// The operators' attempts to write in this namespace, Events included and Leases left out.
    #[track_caller]
    pub fn api_writes(&self) -> Vec<String> {
        let requests = self.control_plane.requests(&self.name).or_fail();
        requests
            .into_iter()
            .filter(|request| request.is_write())
            .map(|write| format!("{} {}", write.verb, write.uri))
            .collect()
    }
}
