//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{Router, extract::State, http::StatusCode, routing::get};
use prometheus::{IntGauge, Opts, Registry, TextEncoder};
use tokio::net::TcpListener;

pub struct Telemetry {
    registry: Registry,
    ready: AtomicBool,
}

impl Telemetry {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let build =
            Opts::new("sluice_build_info", "The version of Sluice").const_label("version", env!("CARGO_PKG_VERSION"));
        let build = IntGauge::with_opts(build)?;
        build.set(1);
        registry.register(Box::new(build))?;
        Ok(Self { registry, ready: AtomicBool::new(false) })
    }

    /// The process is ready once it leads with full caches, or has seen that another leads.
    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> std::io::Result<()> {
        let routes =
            Router::new().route("/metrics", get(metrics)).route("/healthz", get("ok\n")).route("/readyz", get(ready));
        axum::serve(listener, routes.with_state(self)).await
    }
}

async fn ready(State(telemetry): State<Arc<Telemetry>>) -> (StatusCode, &'static str) {
    match telemetry.ready.load(Ordering::Relaxed) {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the API server; see the log\n"),
    }
}

async fn metrics(State(telemetry): State<Arc<Telemetry>>) -> Result<String, StatusCode> {
    TextEncoder::new().encode_to_string(&telemetry.registry.gather()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
