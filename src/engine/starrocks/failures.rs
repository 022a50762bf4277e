//! Counts the queries that a gate has stopped. StarRocks counts them only among all failed queries
//! of their group, so any other error in that group counts too.

use super::session::SET_UP;
use crate::{
    engine::{RefusalCounter, Target, metrics_pages},
    model::RefusalTotals,
};

const OF_ALL: &str = "starrocks_fe_query_err";
/// A group has no line until its first failure.
const OF_GROUP: &str = "starrocks_fe_query_resource_group_err";

pub(super) fn counter(target: &Target) -> RefusalCounter {
    RefusalCounter::new(target, SET_UP, read)
}

fn read(page: &str) -> anyhow::Result<RefusalTotals> {
    // Without this, any other page would pass for one with no failures.
    metrics_pages::counter(page, OF_ALL)?;
    Ok(RefusalTotals {
        of_any_group: 0,
        by_group: metrics_pages::counters_by_name(page, OF_GROUP)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_group_has_its_own_count() {
        let page = "starrocks_fe_query_err_rate 0.0\n\
            starrocks_fe_query_err 9\n\
            starrocks_fe_query_resource_group{name=\"adhoc\"} 20\n\
            starrocks_fe_query_resource_group_err{name=\"adhoc\"} 7\n";
        let totals = read(page).unwrap();
        assert_eq!([totals.of("adhoc"), totals.of("etl")], [7, 0]);
        assert!(read("<html>").is_err());
    }
}
