//! Ends queries on an engine that has `KILL QUERY`.

use super::{Target, frontend_pool::FrontendPool, sql};
use crate::model::Problem;

/// Sends the statement to every frontend. Some releases pass it on to the others themselves, but
/// Doris 2.1 misses a query that waits elsewhere. A frontend that does not know the query refuses,
/// so a refusal is a failure only if the query lives on, which is for the caller to find out.
///
/// Returns the last refusal.
pub(super) async fn on_every_frontend(
    target: &Target,
    set_up: &str,
    ids: &[&str],
) -> Result<Option<Problem>, Problem> {
    let mut frontends = FrontendPool::new(target, set_up);
    frontends.follow().await?;
    let mut refusal = None;
    for id in ids {
        let statement = format!("KILL QUERY {}", sql::literal(id));
        for reply in frontends
            .ask_each(&statement, |_| Ok(()))
            .await
            .into_values()
        {
            refusal = reply.err().or(refusal);
        }
    }
    Ok(refusal)
}
