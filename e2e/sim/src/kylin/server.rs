//! One node's HTTP server. It checks media types, and wraps each reply in Kylin's envelope.

use std::time::Duration;

use anyhow::{Result, ensure};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, COOKIE, HeaderName, SET_COOKIE};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::routes::{Refusal, route};
use super::state::{CORES, Call, Health, State};
use super::{Shared, login};
use crate::java;

const JSON: &str = "application/vnd.apache.kylin-v4-public+json";
const SESSION: &str = "JSESSIONID";

pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, shared: Shared, node: usize) {
    while let Ok((stream, _)) = listener.accept().await {
        let tls = tls.clone();
        let shared = shared.clone();
        tokio::spawn(async move {
            let http = http1::Builder::new();
            let service = service_fn(|request| answer(shared.clone(), node, request));
            match tls {
                Some(tls) => {
                    http.serve_connection(TokioIo::new(tls.accept(stream).await?), service)
                        .await?
                }
                None => http.serve_connection(TokioIo::new(stream), service).await?,
            }
            anyhow::Ok(())
        });
    }
}

async fn answer(
    shared: Shared,
    node: usize,
    request: Request<Incoming>,
) -> Result<Response<String>> {
    let health = || shared.lock().nodes[node].health;
    while health() == Health::Hung {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    ensure!(health() == Health::Up, "the node is stopped");
    let (head, body) = request.into_parts();
    let body = String::from_utf8(body.collect().await?.to_bytes().into())?;
    let uri = head.uri.to_string();
    let mut state = shared.lock();
    let (status, media_type, reply) = match reply(&mut state, node, &head, &body) {
        Ok((media_type, reply)) => (200, media_type, reply),
        Err(Refusal {
            status,
            code,
            message,
        }) => {
            let reply = json!({
                "code": "999", "data": null, "msg": message, "exception": message, "error_code": code,
                "suggestion": null, "stacktrace": null, "url": uri,
            });
            (status, JSON, reply.to_string())
        }
    };
    let path = uri.trim_start_matches("/kylin/api").into();
    state.log.push(Call {
        node,
        method: head.method.to_string(),
        path,
        body,
        status,
    });
    let mut response = Response::builder()
        .status(status)
        .header(CONTENT_TYPE, media_type);
    if status == 200 && head.headers.contains_key(AUTHORIZATION) && !has_session(&head) {
        state.sessions += 1;
        let cookie = format!("{SESSION}={}; Path=/kylin; HttpOnly", state.sessions);
        response = response.header(SET_COOKIE, cookie);
    }
    Ok(response.body(reply)?)
}

fn has_session(head: &Parts) -> bool {
    let cookies = head.headers.get(COOKIE).and_then(|it| it.to_str().ok());
    let mut cookies = cookies.unwrap_or_default().split("; ");
    cookies.any(|cookie| cookie.starts_with(SESSION))
}

fn reply(
    state: &mut State,
    node: usize,
    head: &Parts,
    body: &str,
) -> Result<(&'static str, String), Refusal> {
    let header = |name: HeaderName| head.headers.get(name).and_then(|value| value.to_str().ok());
    let method = head.method.as_str();
    let uri = head.uri.to_string();
    let json = serde_json::from_str(body).unwrap_or_default();
    if let Some(path) = uri.strip_prefix("/engine-sim") {
        return Ok(("text/plain", control(state, node, path, &json)?));
    }
    let path = uri
        .strip_prefix("/kylin/api")
        .ok_or_else(|| Refusal::bare(404))?;
    let media_type = if path == "/prometheus" {
        "text/plain"
    } else {
        JSON
    };
    login::authorize(state, path, header(AUTHORIZATION))?;
    let accepts_reply = header(ACCEPT)
        .is_none_or(|accepted| accepted.contains(media_type) || accepted.contains("*/*"));
    if !accepts_reply {
        return Err(Refusal::bare(406));
    }
    let sends_json = header(CONTENT_TYPE).is_some_and(|given| given.contains("json"));
    if !body.is_empty() && !sends_json {
        return Err(Refusal::bare(415));
    }
    let reply = match path {
        "/prometheus" => metrics(state.nodes[node].tasks),
        "/monitor/alert" => route(state, node, method, path, &json).map(|_| String::new())?,
        _ => json!({"code": "000", "data": route(state, node, method, path, &json)?, "msg": ""})
            .to_string(),
    };
    Ok((media_type, reply))
}

fn metrics((pending, running): (u64, u64)) -> String {
    let [pending, running, used] = [
        pending as f64,
        running as f64,
        running as f64 / CORES as f64,
    ]
    .map(java::double);
    format!(
        "# TYPE kylin_sparder_up gauge\nkylin_sparder_up 1.0\n\
         # TYPE spark_tasks_utilization gauge\nspark_tasks_utilization {used}\n\
         # TYPE spark_tasks gauge\n\
         spark_tasks{{state=\"running\",}} {running}\nspark_tasks{{state=\"pending\",}} {pending}\n"
    )
}

/// Handles the calls under `/engine-sim`, which stand in for Spark when the simulator runs as a
/// command.
fn control(state: &mut State, node: usize, path: &str, body: &Value) -> Result<String, Refusal> {
    let count = |field| body[field].as_u64().unwrap_or(0);
    let text = |field| body[field].as_str().unwrap_or_default();
    match path {
        "/tasks" => {
            state.nodes[node].tasks = (count("pending"), count("running"));
            Ok(String::new())
        }
        "/query" => {
            let outcome = state.query(
                node,
                text("project"),
                text("sql"),
                body["rows"].as_i64().unwrap_or(0),
            );
            match outcome {
                Ok(pool) => Ok(format!("runs in pool {pool}\n")),
                Err(refusal) => Ok(format!("{refusal}\n")),
            }
        }
        _ => Err(Refusal::declined(path)),
    }
}
