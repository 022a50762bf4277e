//! Counts the queries that a gate has refused. Doris counts the hits of a scan rule only in one
//! total for all block rules, so those of other rules count too.

use super::{release::Release, sampler};
use crate::{
    engine::{RefusalCounter, Target, metrics_pages},
    model::RefusalTotals,
};

const OF_ALL_RULES: &str = "doris_fe_counter_hit_sql_block_rule";

pub(super) fn counter(target: &Target, release: Release) -> RefusalCounter {
    RefusalCounter::new(target, &sampler::session(release), |page| {
        Ok(RefusalTotals {
            of_any_group: metrics_pages::counter(page, OF_ALL_RULES)?,
            ..RefusalTotals::default()
        })
    })
}
