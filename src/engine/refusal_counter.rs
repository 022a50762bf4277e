//! Counts the queries that the frontends refuse, which shows a gate when a surge is over.

use std::collections::BTreeMap;

use super::{
    identity::SHOW_FRONTENDS, metrics_pages, reconnecting::ReconnectingConnection, target::Target,
};
use crate::{
    api::Reason,
    model::{Problem, RefusalTotals},
};

/// Finds one frontend's totals on its Prometheus page.
type Parse = fn(&str) -> anyhow::Result<RefusalTotals>;

pub struct RefusalCounter {
    target: Target,
    endpoint: ReconnectingConnection,
    parse: Parse,
    /// What each frontend showed last.
    shown: BTreeMap<String, RefusalTotals>,
    totals: RefusalTotals,
}

impl RefusalCounter {
    /// `set_up` is sent first on the connection that lists the frontends.
    pub(super) fn new(target: &Target, set_up: &str, parse: Parse) -> Self {
        Self {
            target: target.clone(),
            endpoint: ReconnectingConnection::to(target, set_up),
            parse,
            shown: BTreeMap::new(),
            totals: RefusalTotals::default(),
        }
    }

    /// The totals of all frontends since the first count. It fails if one of them does not answer,
    /// since that one may be taking the whole surge.
    pub async fn count(&mut self) -> Result<RefusalTotals, Problem> {
        metrics_pages::check_allowed(&self.target)?;
        let frontends = self.endpoint.ask(SHOW_FRONTENDS).await?;
        let mut shown = BTreeMap::new();
        for (frontend, page) in metrics_pages::read(&self.target, &frontends, self.parse).await? {
            let counts = page.map_err(|why| Reason::ClusterUnreachable.because(why))?;
            shown.insert(frontend, counts);
        }
        for (frontend, counts) in &shown {
            if let Some(before) = self.shown.get(frontend) {
                self.totals.add_growth(before, counts);
            }
        }
        self.shown = shown;
        Ok(self.totals.clone())
    }
}
