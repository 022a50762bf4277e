//! The backends and compute nodes, by whose cores the engine checks every CPU setting.

use crate::{engine::pool::Pool, model::Problem};

/// The only warehouse of a shared-nothing cluster, whose lists of nodes name none.
pub(super) const DEFAULT_WAREHOUSE: &str = "default_warehouse";

/// Every node that has ever reported its cores. A dead one counts until it is dropped.
#[derive(Clone, Debug, Default)]
pub(super) struct Nodes(pub Vec<Node>);

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub warehouse: String,
    pub cores: i64,
}

impl Nodes {
    pub async fn read(pool: &Pool) -> Result<Self, Problem> {
        let (backends, compute_nodes) = tokio::try_join!(
            pool.query("SHOW BACKENDS"),
            pool.query("SHOW COMPUTE NODES")
        )?;
        let mut nodes = Vec::new();
        for cell in backends.records().chain(compute_nodes.records()) {
            if let Some(Ok(cores @ 1..)) = cell("CpuCores").map(str::parse) {
                let warehouse = cell("WarehouseName").unwrap_or(DEFAULT_WAREHOUSE).into();
                nodes.push(Node { warehouse, cores });
            }
        }
        Ok(Self(nodes))
    }

    pub fn mean_cores(&self) -> Option<i64> {
        let total: i64 = self.0.iter().map(|node| node.cores).sum();
        total.checked_div(self.0.len() as i64)
    }

    pub fn least_cores(&self) -> Option<i64> {
        self.least_cores_in(|_| true)
    }

    /// The cores of the smallest node in the warehouses that pass the test.
    pub fn least_cores_in(&self, is_meant: impl Fn(&str) -> bool) -> Option<i64> {
        let nodes = self.0.iter().filter(|node| is_meant(&node.warehouse));
        nodes.map(|node| node.cores).min()
    }
}
