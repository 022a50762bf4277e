//! Reads the Prometheus page of each frontend of Doris or StarRocks, for the counts that no
//! statement shows. A frontend answers from its own memory.
//!
//! The page needs no login, and is given none. It has no TLS, so it is not read where the spec
//! requires that.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, ensure};
use futures::future::join_all;
use hyper::Request;
use tokio::time::timeout;

use super::{connection::Table, http::Http, target::Target};
use crate::{api::Reason, model::Problem};

const DEADLINE: Duration = Duration::from_secs(5);

/// What a page says, or why it could not be used.
pub(super) type Parsed<T> = Result<T, String>;

pub(super) fn check_allowed(target: &Target) -> Result<(), Problem> {
    if target.tls.is_some() {
        return Err(Reason::Unsupported
            .because("the spec requires TLS, which the frontends' /metrics lacks"));
    }
    Ok(())
}

/// Reads the page of each frontend that the reply to `SHOW FRONTENDS` lists as alive. The result is
/// by the frontend's host and query port.
pub(super) async fn read<T>(
    target: &Target,
    frontends: &Table,
    parse: fn(&str) -> anyhow::Result<T>,
) -> Result<BTreeMap<String, Parsed<T>>, Problem> {
    let host = match frontends.position("Host") {
        Some(_) => "Host",
        None => "IP",
    };
    let mut pages = Vec::new();
    for [host, port, http_port, alive] in
        frontends.select([host, "QueryPort", "HttpPort", "Alive"])?
    {
        if alive == "true" {
            let http = Http::new(target.at(host, http_port.parse().unwrap_or_default()));
            pages.push(async move { (format!("{host}:{port}"), fetch(http, parse).await) });
        }
    }
    Ok(join_all(pages).await.into_iter().collect())
}

async fn fetch<T>(mut http: Http, parse: fn(&str) -> anyhow::Result<T>) -> Parsed<T> {
    let read = async {
        let exchange = http.exchange(Request::get("/metrics").body(String::new())?);
        let reply = timeout(DEADLINE, exchange)
            .await
            .context("no answer in time")??;
        ensure!(reply.status().is_success(), "it answers {}", reply.status());
        parse(&String::from_utf8_lossy(reply.body()))
    };
    read.await
        .map_err(|error| format!("cannot use http://{}/metrics: {error}", http.address()))
}

/// The value of a counter that has no labels.
pub(super) fn counter(page: &str, name: &str) -> anyhow::Result<u64> {
    let value = page
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    Ok(value.with_context(|| format!("it lacks {name}"))?.parse()?)
}

/// The values of a counter by its only label, which is `name`.
pub(super) fn counters_by_name(page: &str, counter: &str) -> anyhow::Result<BTreeMap<String, u64>> {
    let start = format!("{counter}{{name=\"");
    page.lines()
        .filter_map(|line| line.strip_prefix(&start)?.rsplit_once("\"} "))
        .map(|(name, count)| Ok((name.into(), count.parse()?)))
        .collect()
}
