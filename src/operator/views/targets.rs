//! The login with which each cluster's views are read. It is all that the views share with the
//! cluster's task.

use std::{collections::BTreeMap, time::Duration};

use tokio::{sync::watch, time::timeout};

use crate::{
    api::Reason,
    engine::Target,
    model::{Id, Problem},
};

/// A new leader needs this long to try each engine for the first time.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct ViewTargets(watch::Sender<BTreeMap<Id, Result<Target, Problem>>>);

impl ViewTargets {
    pub fn set(&self, cluster: &Id, target: Result<Target, Problem>) {
        self.0.send_if_modified(|targets| {
            // Whoever waits only does so for a cluster that is not there yet.
            targets.insert(cluster.clone(), target).is_none()
        });
    }

    pub fn remove(&self, cluster: &Id) {
        self.0.send_modify(|targets| drop(targets.remove(cluster)));
    }

    pub(super) async fn get(&self, cluster: &Id) -> Result<Target, Problem> {
        let mut targets = self.0.subscribe();
        let known = targets.wait_for(|targets| targets.contains_key(cluster));
        match timeout(PATIENCE, known).await {
            Ok(Ok(targets)) => targets[cluster].clone(),
            _ => Err(Reason::ClusterNotFound.because(format!(
                "{cluster} does not exist, or Sluice is still making its first connection to it"
            ))),
        }
    }
}
