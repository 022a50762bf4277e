//! Finds the way to an engine for the commands that read one: from the kubeconfig to the
//! EngineCluster, its Secrets and its endpoint, through a tunnel if the endpoint is out of reach.
//! A caller who may not read those Secrets is sent to the operator.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, Config, ResourceExt,
    config::{KubeConfigOptions, Kubeconfig},
};
use tokio::{net::TcpStream, time::timeout};

use super::{engine_source::EngineSource, tunnel::ServiceTunnel, view_client::ViewClient};
use crate::{
    api::EngineCluster,
    engine::{self, Target, secret_names},
    kubernetes_error::{describe, is_forbidden},
    model::{Id, list},
};

const API_DEADLINE: Duration = Duration::from_secs(30);
/// An address inside a cluster often drops packets from outside instead of refusing them.
const DIRECT_DEADLINE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(next_help_heading = "Reaching the engine")]
pub struct ConnectionArgs {
    /// The namespace of the EngineCluster [default: the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The EngineCluster [default: the only one in the namespace]
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// Connect to this frontend instead of the EngineCluster's endpoint
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_endpoint)]
    pub endpoint: Option<(String, u16)>,
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

pub fn parse_endpoint(text: &str) -> Result<(String, u16), &'static str> {
    let (host, port) = text.rsplit_once(':').unwrap_or_default();
    let host = host.trim_matches(['[', ']']);
    if host.is_empty() {
        return Err("use HOST:PORT");
    }
    match port.parse() {
        Ok(port @ 1..) => Ok((host.into(), port)),
        _ => Err("the port must be from 1 to 65535"),
    }
}

impl ConnectionArgs {
    /// Returns a client whose default namespace is the one that the user chose.
    pub async fn client(&self) -> anyhow::Result<Client> {
        let mut config = self
            .config()
            .await
            .context("cannot find a Kubernetes cluster")?;
        if let Some(namespace) = &self.namespace {
            config.default_namespace = namespace.clone();
        }
        config.read_timeout = Some(API_DEADLINE);
        Ok(config.try_into()?)
    }

    async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        if let Some(path) = &self.kubeconfig {
            let kubeconfig = Kubeconfig::read_from(path)?;
            return Ok(Config::from_custom_kubeconfig(kubeconfig, &options).await?);
        }
        if self.context.is_some() {
            return Ok(Config::from_kubeconfig(&options).await?);
        }
        Ok(Config::infer().await?)
    }

    /// The EngineCluster that `--cluster` names, or else the only one in the client's namespace.
    pub async fn engine_cluster(&self, client: &Client) -> anyhow::Result<EngineCluster> {
        let api = Api::<EngineCluster>::default_namespaced(client.clone());
        let namespace = client.default_namespace();
        let unreadable = || format!("cannot read the EngineClusters in namespace {namespace}");
        if let Some(name) = &self.cluster {
            let cluster = api.get_opt(name).await.with_context(unreadable)?;
            return cluster
                .with_context(|| format!("namespace {namespace} has no EngineCluster {name}"));
        }
        let mut clusters = api
            .list(&Default::default())
            .await
            .with_context(unreadable)?
            .items;
        if clusters.len() > 1 {
            let names = list(clusters.iter().map(ResourceExt::name_any));
            bail!(
                "namespace {namespace} has several EngineClusters; choose one of {names} with --cluster"
            );
        }
        clusters.pop().with_context(|| {
            format!("namespace {namespace} has no EngineCluster; choose another namespace with -n")
        })
    }

    /// Logs in to the engine, or turns to the operator if the caller may not read the Secrets.
    pub async fn source(
        &self,
        client: &Client,
        cluster: &EngineCluster,
    ) -> anyhow::Result<EngineSource> {
        let secrets = match read_secrets(client, cluster).await {
            Err(error) if is_forbidden(&error) => {
                let operator = self.operator(client, cluster, describe(&*error)).await?;
                return Ok(EngineSource::Operator(
                    operator,
                    cluster.spec.clone().into(),
                ));
            }
            secrets => secrets?,
        };
        let target = self.target_with(client, cluster, &secrets).await?;
        let engine = engine::connect(&target).await?;
        Ok(EngineSource::Login(target, engine))
    }

    /// The operator connects only as the live EngineCluster says, which may not be what the caller
    /// has asked for.
    async fn operator(
        &self,
        client: &Client,
        cluster: &EngineCluster,
        secret_refusal: String,
    ) -> anyhow::Result<ViewClient> {
        ensure!(
            self.endpoint.is_none(),
            "--endpoint needs the engine's Secret, so leave it out to ask the operator: {secret_refusal}"
        );
        let namespace = namespace_of(client, cluster);
        let api = Api::<EngineCluster>::namespaced(client.clone(), namespace);
        let live = api.get_opt(&cluster.name_any()).await;
        let live = live.context("cannot read the EngineCluster")?;
        ensure!(
            live.is_some_and(|live| live.spec.has_same_connection(&cluster.spec)),
            "the operator cannot read an engine by a new endpoint, Secret or tls, so the command \
             must log in by itself: {secret_refusal}"
        );
        let id = Id::cluster(namespace, &cluster.name_any());
        Ok(ViewClient::new(client, id, secret_refusal))
    }

    /// Returns a target that can be reached from this machine. `cluster` may come from a file, but
    /// its Secrets are always read from Kubernetes.
    pub async fn target(&self, client: &Client, cluster: &EngineCluster) -> anyhow::Result<Target> {
        let secrets = read_secrets(client, cluster).await?;
        self.target_with(client, cluster, &secrets).await
    }

    async fn target_with(
        &self,
        client: &Client,
        cluster: &EngineCluster,
        secrets: &BTreeMap<String, Secret>,
    ) -> anyhow::Result<Target> {
        let target = Target::new(&cluster.spec, namespace_of(client, cluster), secrets)?;
        if let Some((host, port)) = &self.endpoint {
            return Ok(target.at(host, *port));
        }
        let Err(cause) = try_direct_connection(&target).await else {
            return Ok(target);
        };
        let unreachable = format!("cannot reach {}:{} ({cause})", target.host, target.port);
        match ServiceTunnel::new(client, &target.host, target.port).await {
            Ok(Some(tunnel)) => Ok(target.through(Arc::new(tunnel))),
            Ok(None) => bail!(
                "{unreachable}, and it names no Service; give a frontend's address with --endpoint"
            ),
            Err(error) => Err(error.context(format!("{unreachable}, nor forward a port to it"))),
        }
    }
}

fn namespace_of<'a>(client: &'a Client, cluster: &'a EngineCluster) -> &'a str {
    let namespace = cluster.metadata.namespace.as_deref();
    namespace.unwrap_or(client.default_namespace())
}

/// A Secret that does not exist is left out, and `Target::new` reports it.
async fn read_secrets(
    client: &Client,
    cluster: &EngineCluster,
) -> anyhow::Result<BTreeMap<String, Secret>> {
    let api = Api::<Secret>::namespaced(client.clone(), namespace_of(client, cluster));
    let mut secrets = BTreeMap::new();
    for name in secret_names(&cluster.spec) {
        let secret = api
            .get_opt(name)
            .await
            .with_context(|| format!("cannot read Secret {name}"))?;
        if let Some(secret) = secret {
            secrets.insert(name.to_owned(), secret);
        }
    }
    Ok(secrets)
}

async fn try_direct_connection(target: &Target) -> std::io::Result<()> {
    let connection = TcpStream::connect((target.host.as_str(), target.port));
    timeout(DIRECT_DEADLINE, connection).await??;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, near};

    #[test]
    fn fuzz_endpoints() {
        check(near(["fe.olap.svc:9030", "[::1]:9030"]), |text| {
            if let Ok((host, port)) = parse_endpoint(&text) {
                assert!(!host.is_empty() && port > 0);
            }
        });
    }
}
