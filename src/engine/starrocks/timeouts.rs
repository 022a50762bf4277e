//! Reads each group's queue time-outs from each frontend's Prometheus page. StarRocks counts no
//! rejections there.

use std::collections::BTreeMap;

use anyhow::ensure;
use async_trait::async_trait;

use super::{groups, session::SET_UP};
use crate::{
    engine::{Tally, Target, identity, metrics_pages, reconnecting::ReconnectingConnection},
    model::{Problem, Rejections},
};

const OF_ALL: &str = "starrocks_fe_query_queue_timeout";
const OF_GROUP: &str = "starrocks_fe_resource_group_query_queue_timeout";

pub(super) struct Timeouts {
    target: Target,
    endpoint: ReconnectingConnection,
}

/// A group has no line until its first time-out.
fn by_group(page: &str) -> anyhow::Result<BTreeMap<String, u64>> {
    let all = metrics_pages::counter(page, OF_ALL)?;
    let counts = metrics_pages::counters_by_name(page, OF_GROUP)?;
    ensure!(
        all == 0 || !counts.is_empty(),
        "it does not count time-outs by group"
    );
    Ok(counts)
}

impl Timeouts {
    pub(super) fn new(target: &Target) -> Self {
        Self {
            target: target.clone(),
            endpoint: ReconnectingConnection::to(target, SET_UP),
        }
    }

    async fn read(&mut self) -> Result<Rejections, Problem> {
        metrics_pages::check_allowed(&self.target)?;
        let (groups, frontends) = (
            self.endpoint.ask(groups::SHOW_PLAIN).await?,
            self.endpoint.ask(identity::SHOW_FRONTENDS).await?,
        );
        let mut rejections = Rejections::default();
        for (frontend, page) in metrics_pages::read(&self.target, &frontends, by_group).await? {
            let Ok(counts) = page.map_err(|gap| rejections.gaps.push(gap)) else {
                continue;
            };
            // A line outlives its group.
            let count =
                |[group]: [&str; 1]| (group.into(), counts.get(group).copied().unwrap_or_default());
            rejections
                .timeouts
                .insert(frontend, groups.select(["name"])?.map(count).collect());
        }
        Ok(rejections)
    }
}

#[async_trait]
impl Tally for Timeouts {
    async fn count(&mut self) -> Rejections {
        self.read()
            .await
            .unwrap_or_else(|problem| Rejections::unknown(&problem))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, near};

    #[test]
    fn a_missing_line_is_0_only_on_a_page_that_would_have_it() {
        let page = format!("{OF_ALL} 3\n{OF_GROUP}{{name=\"a\"}} b\"}} 3\n");
        assert_eq!(by_group(&page).unwrap(), [("a\"} b".into(), 3)].into());
        assert!(by_group(&format!("{OF_ALL} 0\n")).unwrap().is_empty());
        for page in [
            format!("{OF_ALL} 3\n"),
            format!("{OF_ALL} 3\n{OF_GROUP}{{name=\"a\"}} x\n"),
            "<html>".into(),
        ] {
            assert!(by_group(&page).is_err(), "{page}");
        }
    }

    #[test]
    fn fuzz_pages() {
        check(
            near([format!(
                "{OF_ALL} 3\n{OF_GROUP}{{name=\"a\"}} 1\n{OF_GROUP}{{name=\"b\"}} 2\n"
            )]),
            |page| {
                assert!(
                    by_group(&page)
                        .iter()
                        .all(|counts| counts.len() <= page.matches(OF_GROUP).count())
                );
            },
        );
    }
}
