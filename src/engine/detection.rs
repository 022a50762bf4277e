//! Finds out which family of engine is at an address, and connects to it.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    connection::Connection,
    doris,
    failure::{Cause, unless_outage},
    identity,
    interface::Engine,
    kylin, starrocks,
    target::Target,
};
use crate::{
    api::{ClusterFacts, Product, Reason},
    model::{Fields, Problem},
};

/// Connects, detects the engine, and checks the account's privileges.
pub async fn connect(target: &Target) -> Result<Arc<dyn Engine>, Problem> {
    if target.product != Some(Product::Kylin) {
        let failure = match Connection::try_open(target).await {
            Ok(connection) => return detect_sql_engine(connection, target).await,
            Err(failure) => failure,
        };
        // A MySQL server speaks first and an HTTP server does not, so silence may mean Kylin.
        let may_be_kylin = target.product.is_none() && failure.cause == Cause::Silence;
        if !may_be_kylin || !kylin::answers(target).await {
            return Err(failure.problem);
        }
    }
    Ok(Arc::new(kylin::Cluster::connect(target).await?))
}

/// Vendors rename their builds, so a family is recognised by a statement that only it understands.
async fn detect_sql_engine(
    mut connection: Connection,
    target: &Target,
) -> Result<Arc<dyn Engine>, Problem> {
    let version = identity::read_version(&mut connection).await?;
    let refusal = match unless_outage(connection.query(doris::PROBE).await)? {
        Ok(groups) => {
            let frontend = doris::Frontend::new(connection, target, version, &groups).await?;
            return Ok(Arc::new(frontend));
        }
        Err(refusal) if refusal.reason == Reason::SelfLockout => return Err(refusal),
        Err(refusal) => refusal,
    };
    if let Ok(groups) = unless_outage(connection.query(starrocks::PROBE).await)? {
        let frontend = starrocks::Frontend::new(connection, target, version, &groups).await?;
        return Ok(Arc::new(frontend));
    }
    Err(Reason::Unsupported.because(format!(
        "Sluice does not know the engine that reports {version:?}: {refusal}"
    )))
}

/// A target for further connections to an engine that has been detected. Detecting Kylin again
/// would take as long as the wait for a MySQL server's greeting.
pub fn as_detected(target: &Target, engine: &dyn Engine) -> Target {
    let mut target = target.clone();
    if engine.facts().engine.as_deref() == Some(kylin::NAME) {
        target.product = Some(Product::Kylin);
    }
    target
}

/// The configuration files that hold these settings, by name. It is `None` unless the engine, as it
/// is declared or else as it was found, takes its settings only from files.
pub fn files(
    declared: Option<Product>,
    found: &ClusterFacts,
    settings: &Fields,
) -> Option<BTreeMap<String, String>> {
    let is_kylin = match declared {
        Some(product) => product == Product::Kylin,
        None => found.engine.as_deref() == Some(kylin::NAME),
    };
    is_kylin.then(|| kylin::files(settings))
}
