//! A frontend's `/metrics`, as far as it counts the queries that were turned away. It is plain HTTP
//! and needs no login.

use std::time::Duration;

use anyhow::{Result, ensure};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use crate::cluster::{Counters, Health};
use crate::state::Shared;

pub async fn serve(listener: TcpListener, shared: Shared, frontend: usize) {
    while let Ok((stream, _)) = listener.accept().await {
        let shared = shared.clone();
        let service = service_fn(move |request| answer(shared.clone(), frontend, request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer(
    shared: Shared,
    frontend: usize,
    request: Request<Incoming>,
) -> Result<Response<String>> {
    let health = || shared.lock().cluster.frontends[frontend].health;
    while health() == Health::Hung {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    ensure!(health() == Health::Up, "the frontend is stopped");
    if request.uri() != "/metrics" || request.headers().contains_key("authorization") {
        return Ok(Response::builder()
            .status(501)
            .body("engine-sim: only /metrics with no login is modelled".into())?);
    }
    let cluster = &shared.lock().cluster;
    let counters = &cluster.frontends[frontend].counters;
    if cluster.engine.is_starrocks() {
        return Ok(Response::new(starrocks_page(counters)));
    }
    let hits = counters.rule_hits;
    Ok(Response::new(format!(
        "doris_fe_counter_hit_sql_block_rule {hits}\n"
    )))
}

fn starrocks_page(counters: &Counters) -> String {
    let mut page = String::new();
    for (of_all, of_group, counts) in [
        (
            "query_queue_timeout",
            "resource_group_query_queue_timeout",
            &counters.timeouts,
        ),
        ("query_err", "query_resource_group_err", &counters.failures),
    ] {
        page += &format!("starrocks_fe_{of_all} {}\n", counts.values().sum::<u64>());
        for (group, count) in counts {
            page += &format!("starrocks_fe_{of_group}{{name=\"{group}\"}} {count}\n");
        }
    }
    page
}
