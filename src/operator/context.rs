//! What the tasks of one term of leadership share.

use std::sync::Arc;

use super::{fence::WriteFence, kubernetes::Kubernetes, store::Store, views::ViewTargets};
use crate::telemetry::Telemetry;

pub struct Context {
    pub kubernetes: Kubernetes,
    pub store: Arc<Store>,
    pub fence: Arc<WriteFence>,
    pub telemetry: Arc<Telemetry>,
    pub view_targets: ViewTargets,
    /// The namespaces whose backend pods may be made privileged.
    pub backend_namespaces: Vec<String>,
}
