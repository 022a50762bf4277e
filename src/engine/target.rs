//! Where an engine is and how to log in, resolved from an EngineCluster and its Secrets.

use std::{collections::BTreeMap, fmt, net::SocketAddr, sync::Arc};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;

use super::{
    login_backoff::LoginBackoff,
    recording::{Recording, Tape},
};
use crate::{
    api::{EngineClusterSpec, Grants, Product, Reason},
    model::Problem,
};

#[derive(Clone, PartialEq)]
pub struct Target {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub(super) password: String,
    pub(super) tls: Option<Tls>,
    pub product: Option<Product>,
    pub grants: Grants,
    pub(super) login_backoff: LoginBackoff,
    pub(super) tape: Option<Tape>,
    tunnel: Option<Arc<dyn Tunnel>>,
}

/// A way to addresses that cannot be reached from here.
#[async_trait]
pub trait Tunnel: Send + Sync {
    /// A local address that leads there, good for one connection.
    async fn open(&self, host: &str, port: u16) -> anyhow::Result<SocketAddr>;
}

impl PartialEq for dyn Tunnel {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self, other)
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Tls {
    /// Stays the endpoint's name when `Target::host` is pointed at one frontend or a tunnel.
    pub server_name: String,
    pub authorities: Option<Vec<u8>>,
    /// A certificate chain and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
    pub skip_verify: bool,
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}:{}", self.user, self.host, self.port)
    }
}

/// The Secrets that [`Target::new`] needs.
pub fn secret_names(spec: &EngineClusterSpec) -> Vec<&str> {
    let tls = spec
        .tls
        .iter()
        .flat_map(|tls| tls.ca_secret_ref.iter().chain(&tls.client_cert_secret_ref));
    let mut names: Vec<&str> = tls
        .chain([&spec.credentials_secret_ref])
        .map(|secret| secret.name.as_str())
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}

impl Target {
    pub fn new(
        spec: &EngineClusterSpec,
        namespace: &str,
        secrets: &BTreeMap<String, Secret>,
    ) -> Result<Self, Problem> {
        let missing = |message: String| Reason::SecretNotFound.because(message);
        let bytes = |name: &str, key: &str| {
            let secret = secrets
                .get(name)
                .ok_or_else(|| missing(format!("Secret {name} does not exist; create it")))?;
            let value = secret.data.as_ref().and_then(|data| data.get(key));
            value
                .map(|value| value.0.clone())
                .ok_or_else(|| missing(format!("Secret {name} has no key {key}; add it")))
        };
        let text = |key: &str| {
            let name = &spec.credentials_secret_ref.name;
            String::from_utf8(bytes(name, key)?)
                .map_err(|_| missing(format!("key {key} of Secret {name} is not UTF-8")))
        };
        let user = text("username")?;
        let password = text("password")?;
        let host = &spec.endpoint.host;
        let mut tls = None;
        if let Some(spec) = &spec.tls {
            let authorities = match &spec.ca_secret_ref {
                Some(secret) => Some(bytes(&secret.name, "ca.crt")?),
                None => None,
            };
            let identity = match &spec.client_cert_secret_ref {
                Some(secret) => Some((
                    bytes(&secret.name, "tls.crt")?,
                    bytes(&secret.name, "tls.key")?,
                )),
                None => None,
            };
            tls = Some(Tls {
                server_name: spec.server_name.as_ref().unwrap_or(host).clone(),
                authorities,
                identity,
                skip_verify: spec.insecure_skip_verify == Some(true),
            });
        }
        Ok(Self {
            password,
            tls,
            ..Self::without_secrets(spec, namespace, user)
        })
    }

    /// A target whose connections lead nowhere, and answer from a recording.
    pub fn playing(spec: &EngineClusterSpec, namespace: &str, recording: Recording) -> Self {
        let mut target = Self::without_secrets(spec, namespace, recording.user.clone());
        if recording.is_over_http() {
            target.product = Some(Product::Kylin);
        }
        target.tape = Some(Tape::playing(recording));
        target
    }

    fn without_secrets(spec: &EngineClusterSpec, namespace: &str, user: String) -> Self {
        let host = &spec.endpoint.host;
        // The operator runs in another namespace, where a Service's short name would mean another
        // Service.
        let is_service = !host.contains(['.', ':']) && host != "localhost";
        Self {
            host: if is_service {
                format!("{host}.{namespace}.svc")
            } else {
                host.clone()
            },
            port: spec.endpoint.port,
            user,
            password: String::new(),
            tls: None,
            product: spec.engine,
            grants: spec.grants,
            login_backoff: LoginBackoff::default(),
            tape: None,
            tunnel: None,
        }
    }

    /// The same login at another address, such as one frontend's.
    pub fn at(&self, host: &str, port: u16) -> Self {
        Self {
            host: host.into(),
            port,
            tape: self.tape.as_ref().map(|tape| tape.at(host, port)),
            ..self.clone()
        }
    }

    pub fn through(self, tunnel: Arc<dyn Tunnel>) -> Self {
        Self {
            tunnel: Some(tunnel),
            ..self
        }
    }

    /// The tape that answers in place of the engine, if there is one.
    pub(super) fn playing_tape(&self) -> Option<&Tape> {
        self.tape.as_ref().filter(|tape| tape.is_playing)
    }

    /// What to dial for the next connection.
    pub(super) async fn dial(&self) -> anyhow::Result<(String, u16)> {
        let Some(tunnel) = &self.tunnel else {
            return Ok((self.host.clone(), self.port));
        };
        let local = tunnel.open(&self.host, self.port).await?;
        Ok((local.ip().to_string(), local.port()))
    }
}
