//! Serves `/metrics`, `/healthz` and `/readyz`. A scrape reads only memory, so it never waits for
//! an engine.
//!
//! Only the leader samples engines and watches resources. A standby therefore has no series about
//! clusters, and a sum over all replicas counts nothing twice.

mod api_client;
mod engine_metrics;
mod meters;
mod pace;
mod page;
mod refusals;
mod resource_metrics;
mod sampling;

use std::{
    collections::BTreeMap,
    sync::{
        Arc, LazyLock, Mutex, MutexGuard, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use prometheus::TEXT_FORMAT;
use tokio::{net::TcpListener, sync::watch};

use self::page::{Labels, Page};
pub use self::{
    api_client::counting_client,
    meters::{ClusterCounters, METERS},
    refusals::RefusalFeed,
    resource_metrics::ResourceCounts,
    sampling::{Latest, REJECTION_INTERVAL, Reading, SAMPLE_INTERVAL, Sampling},
};
use crate::model::{Id, Rejections};

/// Counts the resources in the leader's watch cache, for each EngineCluster.
pub trait Inventory: Send + Sync {
    fn resource_counts(&self) -> BTreeMap<Id, ResourceCounts>;
}

#[derive(Default)]
pub struct Telemetry {
    ready: AtomicBool,
    sources: Mutex<Sources>,
}

#[derive(Default)]
struct Sources {
    inventory: Option<Weak<dyn Inventory>>,
    clusters: BTreeMap<Id, ClusterSource>,
}

struct ClusterSource {
    reading: Latest,
    rejections: watch::Receiver<Rejections>,
}

impl ClusterSource {
    fn is_closed(&self) -> bool {
        self.reading.has_changed().is_err()
    }
}

impl Telemetry {
    /// The process is ready once it is the leader with full caches, or has seen another leader.
    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    /// The process counts as the leader for as long as this inventory exists.
    pub fn lead(&self, inventory: Weak<dyn Inventory>) {
        self.sources().inventory = Some(inventory);
    }

    /// A cluster's samples are exported until the returned value is dropped.
    pub fn sampling(&self, cluster: &Id) -> Sampling {
        let sampling = Sampling::default();
        let source = ClusterSource {
            reading: sampling.subscribe(),
            rejections: sampling.subscribe_to_rejections(),
        };
        self.sources().clusters.insert(cluster.clone(), source);
        sampling
    }

    fn sources(&self) -> MutexGuard<'_, Sources> {
        let mut sources = self.sources.lock().expect("no holder of the lock panics");
        sources.clusters.retain(|_, source| !source.is_closed());
        sources
    }

    fn render(&self) -> prometheus::Result<String> {
        let sources = self.sources();
        let inventory = sources.inventory.as_ref().and_then(Weak::upgrade);
        let is_leader = inventory.is_some();
        let resources = match inventory {
            Some(inventory) => inventory.resource_counts(),
            None => BTreeMap::new(),
        };
        let mut readings = Vec::new();
        let mut rejections = Vec::new();
        for (id, source) in &sources.clusters {
            if let Some(reading) = source.reading.borrow().clone() {
                readings.push((id.clone(), reading));
            }
            rejections.push((id.clone(), source.rejections.borrow().clone()));
        }

        // The meters are registered when they are first used, which on a standby may be never.
        LazyLock::force(&METERS);
        let mut page = Page::new()?;
        page.add(
            "sluice_leader",
            "1 on the replica that reconciles and samples",
            vec![(Labels::default(), is_leader.into())],
        );
        resource_metrics::add_resources(&mut page, &resources);
        resource_metrics::add_backends(&mut page, &resources);
        engine_metrics::add_groups(&mut page, &readings, &resources);
        engine_metrics::add_clusters(&mut page, &readings, &resources);
        engine_metrics::add_rejections(&mut page, &rejections, &resources);
        Ok(page.into_text())
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> std::io::Result<()> {
        let routes = Router::new()
            .route("/metrics", get(metrics))
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready));
        axum::serve(listener, routes.with_state(self)).await
    }
}

async fn ready(State(telemetry): State<Arc<Telemetry>>) -> (StatusCode, &'static str) {
    if telemetry.ready.load(Ordering::Relaxed) {
        return (StatusCode::OK, "ok\n");
    }
    (
        StatusCode::SERVICE_UNAVAILABLE,
        "waiting for the API server; see the log\n",
    )
}

async fn metrics(State(telemetry): State<Arc<Telemetry>>) -> Result<impl IntoResponse, StatusCode> {
    let text = telemetry
        .render()
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text))
}
