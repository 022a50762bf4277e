//! The running operator. Watches feed a store, and one task for each engine cluster runs passes
//! over what the store holds. Start reading at `cluster.rs`, which has that task's loop.
//!
//! Only the leader watches and writes. It starts from a fresh list, and so never acts on a
//! standby's stale view.

mod alarm;
mod availability;
mod backends;
mod bystanders;
mod cached;
mod changes;
pub mod claim_parts;
mod claim_store;
mod cluster;
mod cluster_status;
mod connection;
mod context;
mod counts;
mod engine_lock;
mod fence;
mod fenced_engine;
mod files;
mod gate_keeper;
mod gates;
mod intervals;
mod kubernetes;
mod lease;
mod part_reader;
mod passes;
mod repeats;
mod resync;
mod roster;
mod rule_tests;
mod secrets;
mod status;
mod store;
mod tenant_claims;
mod timekeeper;
mod views;
mod watch;

use std::{net::SocketAddr, sync::Arc};

use tokio::{runtime::Runtime, task::JoinSet};

pub use self::lease::{LEASE_LABEL, LeaseOptions};
use self::{
    context::Context, fence::WriteFence, kubernetes::Kubernetes, lease::Election, store::Store,
};
use crate::{
    backend::webhook,
    listen::listen,
    telemetry::{Telemetry, counting_client},
};

/// With two threads, a cluster that is planning for many users does not hold up the other clusters.
const WORKER_THREADS: usize = 2;

pub struct Options {
    pub metrics_addr: SocketAddr,
    /// Empty means all.
    pub namespaces: Vec<String>,
    pub lease: Option<LeaseOptions>,
    pub backends: webhook::Options,
}

/// Runs until `stop` ends, then lets the writes in flight finish and hands the Lease over.
///
/// The calling thread serves only the Lease, the probes and the webhook. Everything that depends on
/// the number or the size of the resources runs on other threads, and so can never delay those.
pub async fn run(
    config: kube::Config,
    options: Options,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let workers = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(WORKER_THREADS)
        .enable_all()
        .build()?;
    let result = serve(&workers, config, options, stop).await;
    workers.shutdown_background();
    result
}

async fn serve(
    workers: &Runtime,
    config: kube::Config,
    mut options: Options,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let client = counting_client(config.clone())?;
    let telemetry = Arc::new(Telemetry::default());
    let listener = listen(options.metrics_addr)?;
    tokio::spawn(telemetry.clone().serve(listener));
    webhook::start(client.clone(), &options.backends).await?;

    let mut election = Election::new(client, options.lease.take());
    let options = Arc::new(options);
    let mut stop = std::pin::pin!(stop);
    loop {
        let fence = tokio::select! {
            fence = election.acquire(|| telemetry.set_ready()) => fence,
            () = &mut stop => return Ok(()),
        };
        // The term is this process's time as the leader. Dropping the set ends it, and with it
        // every watch and cluster task.
        let mut term = JoinSet::new();
        let leading = lead(
            config.clone(),
            options.clone(),
            fence.clone(),
            telemetry.clone(),
        );
        term.spawn_on(leading, workers.handle());
        let stopping = async {
            (&mut stop).await;
            fence.close().await
        };
        let writes_have_ended = tokio::select! {
            Some(failure) = term.join_next() => return failure?,
            () = election.keep(&fence) => {
                tracing::warn!("lost the Lease; standing by");
                continue;
            }
            writes_have_ended = stopping => writes_have_ended,
        };
        // With a write still in flight, a successor had better wait for the Lease to run out.
        if writes_have_ended {
            election.resign().await;
        }
        return Ok(());
    }
}

/// Keeps a task running for each cluster that some resource names. Ends only if one of them panics.
async fn lead(
    config: kube::Config,
    options: Arc<Options>,
    fence: Arc<WriteFence>,
    telemetry: Arc<Telemetry>,
) -> anyhow::Result<()> {
    // A client runs on the runtime that made it, so the worker threads need their own client.
    let client = counting_client(config.clone())?;
    let (store, mut new_clusters) = Store::new();
    let context = Arc::new(Context {
        kubernetes: Kubernetes::new(client.clone(), store.clone(), fence.clone()),
        store: store.clone(),
        fence,
        telemetry: telemetry.clone(),
        view_targets: Default::default(),
        backend_namespaces: options.backends.backend_namespaces.clone(),
    });
    telemetry.lead(Arc::<Store>::downgrade(&store));
    let mut tasks = JoinSet::new();
    // This waits until every kind is listed. A plan that saw only some of the resources would take
    // the items of the others to be unclaimed.
    watch::start(&client, &options.namespaces, &store, &mut tasks).await;
    telemetry.set_ready();
    tracing::info!("watching");
    tasks.spawn(views::serve(
        config,
        options.namespaces.clone(),
        context.view_targets.clone(),
        context.fence.clone(),
    ));
    loop {
        tokio::select! {
            Some((id, signals)) = new_clusters.recv() => {
                tasks.spawn(cluster::run(context.clone(), id, signals));
            }
            Some(Err(error)) = tasks.join_next() => {
                return Err(anyhow::Error::new(error).context("a task failed"));
            }
        }
    }
}
