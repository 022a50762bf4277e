//! Puts the errors of the Kubernetes client into words.
//!
//! The client's own messages repeat their causes and end in a dump of Rust structs. Whatever prints
//! an error that may have come from the client goes through [`describe`].

use std::error::Error;

use hyper::StatusCode;
use kube::{
    client::{AuthError, UpgradeConnectionError},
    config::{InferConfigError, KubeconfigError},
    core::Status,
    runtime::watcher,
};

/// Joins an error and its causes with colons. A Kubernetes error ends the sentence, with its
/// remedy.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    if let Some(error) = error.downcast_ref::<kube::Error>() {
        return describe_client_error(error);
    }
    if let Some(error) = error.downcast_ref::<KubeconfigError>() {
        return describe_kubeconfig_error(error);
    }
    if let Some(status) = error.downcast_ref::<Box<Status>>() {
        return describe_status(status);
    }
    match error.source() {
        // Its own message repeats the cause.
        Some(cause) if error.is::<watcher::Error>() => describe(cause),
        // Its own message is mostly about not running in a pod, which the user already knows.
        Some(cause) if error.is::<InferConfigError>() => describe(cause),
        Some(cause) => format!("{error}: {}", describe(cause)),
        None => error.to_string(),
    }
}

/// Whether the API server has refused a request for lack of a permission.
pub fn is_forbidden(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 403)
}

fn describe_client_error(error: &kube::Error) -> String {
    let cause = root_cause(error);
    match error {
        kube::Error::Api(status) => describe_status(status),
        kube::Error::Auth(error) => describe_login_error(error),
        kube::Error::InferKubeconfig(error) => describe_kubeconfig_error(error),
        kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)) => {
            describe_port_forward_status(*status)
        }
        // A token that expires while a command runs is renewed inside the client's service.
        kube::Error::Service(error) if let Some(error) = error.downcast_ref() => {
            describe_login_error(error)
        }
        kube::Error::Service(_) | kube::Error::HyperError(_) | kube::Error::ReadEvents(_) => {
            format!(
                "cannot reach the Kubernetes API server ({cause}); check the connection with `kubectl version`"
            )
        }
        kube::Error::RustlsTls(_) => {
            format!("the kubeconfig's certificates cannot be used ({cause}); get a new kubeconfig")
        }
        kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => format!(
            "the API server's reply cannot be understood ({cause}); check that the kubeconfig \
             points at the right server, and that the CRDs belong to this version of Sluice"
        ),
        _ => cause.to_string(),
    }
}

fn describe_status(status: &Status) -> String {
    // A proxy in front of the API server may answer with a whole HTML page.
    let words: Vec<_> = status.message.split_whitespace().collect();
    let message = format!("{:.1000}", words.join(" "));
    let names_an_object = status
        .details
        .as_ref()
        .is_some_and(|details| !details.name.is_empty());
    match status.code {
        401 => "the API server does not accept the credentials; log in to the cluster again".into(),
        403 => format!("{message}; ask the cluster's administrator for that permission"),
        404 if !names_an_object => "the API server does not know that kind of resource; install \
            Sluice's chart or its CRDs, or choose another cluster with --context"
            .into(),
        429 | 500.. => format!(
            "the API server answered with HTTP {} ({message}); try again later",
            status.code
        ),
        _ => message,
    }
}

fn describe_port_forward_status(status: StatusCode) -> String {
    if status == StatusCode::FORBIDDEN {
        return "port forwarding is forbidden; ask the cluster's administrator for permission to \
            get and create pods/portforward, or give a frontend's address with --endpoint"
            .into();
    }
    format!("the API server answered with HTTP {status}; give a frontend's address with --endpoint")
}

fn describe_login_error(error: &AuthError) -> String {
    let cause = match error {
        AuthError::AuthExecRun { out, .. } => {
            let stderr = String::from_utf8_lossy(&out.stderr);
            let last_line = stderr.trim().lines().last();
            last_line.map_or_else(|| out.status.to_string(), String::from)
        }
        AuthError::AuthExecStart(cause) => format!("its login program cannot be started: {cause}"),
        // The parser's message would quote the program's output, which holds a token.
        AuthError::AuthExecParse(_) => "its login program printed no credentials".into(),
        other => other.to_string(),
    };
    format!(
        "cannot log in as the kubeconfig's user ({cause}); check the login with `kubectl version`"
    )
}

fn describe_kubeconfig_error(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::ReadConfig(cause, path) => format!(
            "cannot read {} ({cause}); set KUBECONFIG to a kubeconfig file",
            path.display()
        ),
        KubeconfigError::FindPath => "there is no kubeconfig; set KUBECONFIG to one".into(),
        KubeconfigError::CurrentContextNotSet => {
            "the kubeconfig has no current context; choose one with `kubectl config use-context`"
                .into()
        }
        KubeconfigError::LoadContext(name) => format!(
            "the kubeconfig has no context {name}; `kubectl config get-contexts` lists those it has"
        ),
        // The parser's message would quote lines of the file, which may hold a token.
        KubeconfigError::Parse(_) => {
            "the kubeconfig is not valid; `kubectl config view` shows what is wrong".into()
        }
        other => format!("{other}; check the kubeconfig with `kubectl config view`"),
    }
}

fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error
}
