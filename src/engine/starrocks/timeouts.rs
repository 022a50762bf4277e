//! Reads each group's queue time-outs from each frontend's Prometheus page. StarRocks counts no
//! rejections there.
//!
//! The page needs no login, and is given none. It has no TLS, so it is not read where the spec
//! requires that.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, ensure};
use async_trait::async_trait;
use futures::future::join_all;
use hyper::Request;
use tokio::time::timeout;

use super::{groups, session::SET_UP};
use crate::{
    api::Reason,
    engine::{Tally, Target, http::Http, identity, reconnecting::ReconnectingConnection},
    model::{Problem, Rejections},
};

const DEADLINE: Duration = Duration::from_secs(5);
const OF_ALL: &str = "starrocks_fe_query_queue_timeout ";
const OF_GROUP: &str = "starrocks_fe_resource_group_query_queue_timeout{name=\"";

pub(super) struct Timeouts {
    target: Target,
    endpoint: ReconnectingConnection,
}

/// A group has no line until its first time-out.
fn by_group(page: &str) -> anyhow::Result<BTreeMap<String, u64>> {
    let all = page
        .lines()
        .find_map(|line| line.strip_prefix(OF_ALL))
        .context("it counts no time-outs")?;
    let lines = page
        .lines()
        .filter_map(|line| line.strip_prefix(OF_GROUP)?.rsplit_once("\"} "));
    let counts = lines.map(|(group, count)| Ok((group.into(), count.parse()?)));
    let counts = counts.collect::<anyhow::Result<BTreeMap<_, _>>>()?;
    ensure!(
        all == "0" || !counts.is_empty(),
        "it does not count time-outs by group"
    );
    Ok(counts)
}

async fn fetch(mut http: Http) -> Result<BTreeMap<String, u64>, String> {
    let read = async {
        let exchange = http.exchange(Request::get("/metrics").body(String::new())?);
        let reply = timeout(DEADLINE, exchange)
            .await
            .context("no answer in time")??;
        ensure!(reply.status().is_success(), "it answers {}", reply.status());
        by_group(&String::from_utf8_lossy(reply.body()))
    };
    read.await
        .map_err(|error| format!("cannot use http://{}/metrics: {error}", http.address()))
}

impl Timeouts {
    pub(super) fn new(target: &Target) -> Self {
        Self {
            target: target.clone(),
            endpoint: ReconnectingConnection::to(target, SET_UP),
        }
    }

    async fn read(&mut self) -> Result<Rejections, Problem> {
        if self.target.tls.is_some() {
            return Err(Reason::Unsupported
                .because("the spec requires TLS, which the frontends' /metrics lacks"));
        }
        let (groups, frontends) = (
            self.endpoint.ask(groups::SHOW_PLAIN).await?,
            self.endpoint.ask(identity::SHOW_FRONTENDS).await?,
        );
        let pages =
            frontends
                .select(["IP", "QueryPort", "HttpPort"])?
                .map(|[host, port, http_port]| {
                    let http =
                        Http::new(self.target.at(host, http_port.parse().unwrap_or_default()));
                    async move { (format!("{host}:{port}"), fetch(http).await) }
                });
        let mut rejections = Rejections::default();
        for (frontend, page) in join_all(pages).await {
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
        let page = format!("{OF_ALL}3\n{OF_GROUP}a\"}} b\"}} 3\n");
        assert_eq!(by_group(&page).unwrap(), [("a\"} b".into(), 3)].into());
        assert!(by_group(&format!("{OF_ALL}0\n")).unwrap().is_empty());
        for page in [
            format!("{OF_ALL}3\n"),
            format!("{OF_ALL}3\n{OF_GROUP}a\"}} x\n"),
            "<html>".into(),
        ] {
            assert!(by_group(&page).is_err(), "{page}");
        }
    }

    #[test]
    fn fuzz_pages() {
        check(
            near([format!("{OF_ALL}3\n{OF_GROUP}a\"}} 1\n{OF_GROUP}b\"}} 2\n")]),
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
