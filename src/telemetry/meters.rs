//! The counters and histograms that the operator updates as it works.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock, Mutex, MutexGuard},
};

use prometheus::{
    Histogram, IntCounterVec, IntGaugeVec, exponential_buckets, register_histogram,
    register_int_counter_vec, register_int_gauge_vec,
};

use crate::{api::Kind, model::Id};

pub static METERS: LazyLock<Meters> =
    LazyLock::new(|| Meters::register().expect("the names are valid and distinct"));

pub struct Meters {
    pub pass_seconds: Histogram,
    pub statement_seconds: Histogram,
    /// By cluster. A scrape decides which of these counts have a series.
    drift_repairs: Mutex<BTreeMap<Id, Repairs>>,
    resyncs: IntCounterVec,
    api_errors: IntCounterVec,
}

/// The number of repairs for each namespace and kind of resource.
type Repairs = BTreeMap<(Arc<str>, Kind), u64>;

/// The `code` label of a request that got no reply.
const NO_REPLY: &str = "none";

impl Meters {
    fn register() -> prometheus::Result<Self> {
        let build: IntGaugeVec =
            register_int_gauge_vec!("sluice_build_info", "The version of Sluice", &["version"])?;
        build.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
        let seconds = |name: &str, help: &str| {
            register_histogram!(name, help, exponential_buckets(0.001, 3.0, 11)?)
        };
        let meters = Self {
            pass_seconds: seconds(
                "sluice_pass_duration_seconds",
                "How long a pass takes, from its first read to its last status update",
            )?,
            statement_seconds: seconds(
                "sluice_statement_duration_seconds",
                "How long a statement that writes to an engine takes",
            )?,
            drift_repairs: Mutex::default(),
            resyncs: register_int_counter_vec!(
                "sluice_resyncs_total",
                "Times that a cluster was compared with its resources, and left with no work to do",
                &["namespace", "cluster"]
            )?,
            api_errors: register_int_counter_vec!(
                "sluice_api_errors_total",
                "Requests to the API server that failed, by HTTP status",
                &["code"]
            )?,
        };
        // Creating the series at 0 lets a rate see the first error.
        meters.api_errors.with_label_values(&[NO_REPLY]);
        Ok(meters)
    }

    fn repairs(&self) -> MutexGuard<'_, BTreeMap<Id, Repairs>> {
        self.drift_repairs.lock().expect("no holder panics")
    }

    pub(super) fn drift_repairs(&self, cluster: &Id, namespace: &Arc<str>, kind: Kind) -> u64 {
        let clusters = self.repairs();
        let Some(repairs) = clusters.get(cluster) else {
            return 0;
        };
        let count = repairs.get(&(namespace.clone(), kind));
        count.copied().unwrap_or_default()
    }

    /// Counts a reply of the API server if it is an error, or `None` if there was no reply. A 404
    /// or a 409 only means that an object has changed, so it does not count.
    pub fn api_reply(&self, status: Option<u16>) {
        match status {
            Some(..400 | 404 | 409) => {}
            Some(status) => self
                .api_errors
                .with_label_values(&[status.to_string()])
                .inc(),
            None => self.api_errors.with_label_values(&[NO_REPLY]).inc(),
        }
    }
}

/// One cluster's counters. They start at 0, so that a rate sees the first increase, and they vanish
/// when this is dropped.
pub struct ClusterCounters(Id);

impl ClusterCounters {
    pub fn new(cluster: Id) -> Self {
        let counters = Self(cluster);
        METERS.resyncs.with_label_values(&counters.labels());
        counters
    }

    pub fn add_repairs(&self, resource: &Id, count: usize) {
        let mut clusters = METERS.repairs();
        let repairs = clusters.entry(self.0.clone()).or_default();
        let key = (resource.namespace.clone(), resource.kind);
        *repairs.entry(key).or_default() += count as u64;
    }

    pub fn add_resync(&self) {
        METERS.resyncs.with_label_values(&self.labels()).inc();
    }

    fn labels(&self) -> [String; 2] {
        [self.0.namespace.to_string(), self.0.name.to_string()]
    }
}

impl Drop for ClusterCounters {
    fn drop(&mut self) {
        METERS.resyncs.remove_label_values(&self.labels()).ok();
        METERS.repairs().remove(&self.0);
    }
}
