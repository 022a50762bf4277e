//! Commands read an engine through the operator when their caller may not read its Secret.

mod commands;
mod limits;
mod rights;
mod tenants;

use std::process::Command;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use sluice_e2e::command::Ran;
use sluice_e2e::engine::PASSWORD;
use sluice_e2e::namespace::Namespace;
use sluice_e2e::process::{Scratch, output};
use sluice_e2e::{WAREHOUSE, eventually};

use crate::permissions::may;

/// A person who has one of the chart's roles in a namespace, and no other right.
pub struct Caller<'a> {
    namespace: &'a Namespace<'a>,
    pub name: String,
    kubeconfig: String,
    _files: Scratch,
}

impl<'a> Caller<'a> {
    pub fn with_role(namespace: &'a Namespace<'a>, role: &str) -> Self {
        let name = format!("{}-{role}", namespace.name);
        let cluster_role = format!("--clusterrole=sluice.sluice-system.{role}");
        namespace.kubectl(&[
            "create",
            "rolebinding",
            role,
            &cluster_role,
            "--user",
            &name,
        ]);
        eventually(|| {
            let is_bound = may(namespace, &name, "list workloadgroups");
            ensure!(is_bound, "not bound yet");
            Ok(())
        });

        let text = std::fs::read_to_string(&namespace.control_plane.kubeconfig).unwrap();
        let mut kubeconfig: Value = serde_json::from_str(&text).unwrap();
        kubeconfig["users"][0]["user"]["as"] = json!(name);
        let files = Scratch::new().unwrap();
        let path = files.write("kubeconfig", kubeconfig.to_string()).unwrap();
        Self {
            namespace,
            name,
            kubeconfig: format!("--kubeconfig={}", path.display()),
            _files: files,
        }
    }

    pub fn sluice(&self, arguments: &[&str], input: &str) -> Ran {
        let arguments = [arguments, &[&self.kubeconfig]].concat();
        self.namespace.sluice(&arguments, input)
    }

    /// Asserts that a command ends as it does for an administrator, and prints the same.
    #[track_caller]
    pub fn sees_the_same(&self, arguments: &[&str], input: &str) -> Ran {
        let own = self.sluice(arguments, input);
        let direct = self.namespace.sluice(arguments, input);
        assert_eq!(
            (own.status, &own.stdout, &own.stderr),
            (direct.status, &direct.stdout, &direct.stderr)
        );
        own
    }
}

fn request(name: &str, subject: &str) -> Value {
    json!({
        "apiVersion": "sluice.dev/v1alpha1",
        "kind": "EngineView",
        "metadata": {"name": name},
        "spec": {"clusterRef": {"name": WAREHOUSE.name}, "subject": subject},
    })
}

fn requests(namespace: &Namespace) -> Vec<Value> {
    let list = namespace.kubectl(&["get", "engineviews", "--output=json"]);
    let mut list: Value = serde_json::from_str(&list).unwrap();
    serde_json::from_value(list["items"].take()).unwrap()
}

/// Creates a request by hand, and returns its status once that has an error or the last part.
fn answer_to(namespace: &Namespace, request: &Value) -> Value {
    namespace.create_object(request);
    eventually(|| {
        let mut all = requests(namespace).into_iter();
        let own = all.find(|it| it["metadata"]["name"] == request["metadata"]["name"]);
        let status = own.context("it is gone")?["status"].take();
        let part = &status["part"];
        let is_whole = part.is_object() && part["number"] == part["of"];
        ensure!(is_whole || status["error"].is_string(), "{status}");
        Ok(status)
    })
}

/// Returns all that the operator tells about the engine's state, and asserts that the password is
/// not in it.
pub fn published_state(namespace: &Namespace) -> String {
    let state = decoded(&answer_to(namespace, &request("by-hand", "State")));
    assert!(!state.contains(PASSWORD), "{state}");
    state
}

/// The JSON of an answer that has one part.
fn decoded(status: &Value) -> String {
    let files = Scratch::new().unwrap();
    let text = status["part"]["text"].as_str().unwrap();
    let file = files.write("answer", text).unwrap();
    let decode = r#"base64 -d <"$0" | gzip -d"#;
    output(Command::new("sh").args(["-c", decode]).arg(file)).unwrap()
}
