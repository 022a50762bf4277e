//! Calls to one Kylin node, and what their failures mean.
//!
//! Replies to reads hold passwords, so no problem quotes one: not its body, its message, or what a
//! parser said of it.

use std::{collections::BTreeMap, time::Duration};

use axum::body::Bytes;
use base64::{Engine as _, prelude::BASE64_STANDARD};
use hyper::{
    HeaderMap, Request, StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, COOKIE, SET_COOKIE},
    http::request::Builder,
};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::timeout;

use crate::{
    api::Reason,
    engine::{
        Target,
        connection::QUERY_DEADLINE,
        failure::{REJECTION_REMEDY, one_line},
        http::Http,
    },
    model::Problem,
};

const JSON: &str = "application/vnd.apache.kylin-v4-public+json";
pub(super) const METRICS: &str = "/prometheus";

const USER_LOCKED: &str = "KE-010003005";
const ACCESS_DENIED: &str = "KE-010024001";
const NO_JOB_NODE: &str = "KE-010021004";
const MAINTENANCE_MODE: &str = "KE-040024201";

pub(super) struct Api {
    http: Http,
    /// Kylin opens a session for each call that brings none, and keeps it until it times out.
    cookies: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Envelope<T> {
    data: T,
}

#[derive(Default, Deserialize)]
struct Failure {
    error_code: Option<String>,
    msg: Option<String>,
}

/// What a successful reply from `path` carries.
pub(super) fn data<T: DeserializeOwned>(path: &str, reply: &[u8]) -> Result<T, Problem> {
    let unreadable =
        |_| Reason::Unsupported.because(format!("the reply to GET {path} is not that of Kylin 5"));
    serde_json::from_slice(reply)
        .map(|Envelope { data }| data)
        .map_err(unreadable)
}

fn request(method: &str, path: &str) -> Builder {
    let accepted = if path == METRICS { "text/plain" } else { JSON };
    Request::builder()
        .method(method)
        .uri(format!("/kylin/api{path}"))
        .header(ACCEPT, accepted)
}

/// Whether Kylin is at an address. It asks without credentials, since anything may be.
pub async fn answers(target: &Target) -> bool {
    const PATH: &str = "/config/is_cloud";
    let request = request("GET", PATH)
        .body(String::new())
        .expect("a valid request");
    let reply = timeout(
        Duration::from_secs(2),
        Http::new(target.clone()).exchange(request),
    )
    .await;
    matches!(reply, Ok(Ok(reply)) if reply.status() == StatusCode::OK && data::<bool>(PATH, reply.body()).is_ok())
}

impl Api {
    pub fn new(target: Target) -> Self {
        Self {
            http: Http::new(target),
            cookies: BTreeMap::new(),
        }
    }

    pub async fn get(&mut self, path: &str) -> Result<Bytes, Problem> {
        self.call("GET", path, "").await
    }

    pub async fn call(&mut self, method: &str, path: &str, body: &str) -> Result<Bytes, Problem> {
        let Target {
            user,
            password,
            login_backoff,
            ..
        } = &self.http.target;
        if login_backoff.is_resting() {
            return Err(self.login_refused());
        }
        let login = format!(
            "Basic {}",
            BASE64_STANDARD.encode(format!("{user}:{password}"))
        );
        let mut request = request(method, path)
            .header(AUTHORIZATION, login)
            .header(CONTENT_TYPE, "application/json");
        if !self.cookies.is_empty() {
            let pairs = self.cookies.iter();
            let pairs: Vec<_> = pairs
                .map(|(name, value)| format!("{name}={value}"))
                .collect();
            request = request.header(COOKIE, pairs.join("; "));
        }
        let request = request.body(body.into());
        let request = request
            .map_err(|_| Reason::EngineRejected.because(format!("{path:?} is no path in Kylin")))?;
        let (head, reply) = match timeout(QUERY_DEADLINE, self.http.exchange(request)).await {
            Ok(Ok(reply)) => reply.into_parts(),
            Ok(Err(error)) => return Err(self.unreachable(&one_line(&format!("{error:#}")))),
            Err(_) => return Err(self.unreachable("no answer in time")),
        };
        self.keep_cookies(&head.headers);
        if head.status.is_success() {
            self.http.target.login_backoff.forget();
            return Ok(reply);
        }
        let failure = serde_json::from_slice(&reply).unwrap_or_default();
        let problem = self.refusal(method, path, head.status, failure);
        if problem.reason == Reason::PrivilegeMissing {
            // A session keeps the rights that its user had at the login.
            self.cookies.clear();
        }
        Err(problem)
    }

    /// Every call goes to the same host and path, so a cookie's attributes do not matter.
    fn keep_cookies(&mut self, headers: &HeaderMap) {
        for header in headers.get_all(SET_COOKIE) {
            let pair = header.to_str().unwrap_or_default().split(';').next();
            if let Some((name, value)) = pair.and_then(|pair| pair.split_once('=')) {
                self.cookies.insert(name.into(), value.into());
            }
        }
    }

    /// Messages are translated, and most failures have status 500, so they are told by their
    /// code.
    fn refusal(
        &self,
        method: &str,
        path: &str,
        status: StatusCode,
        Failure { error_code, msg }: Failure,
    ) -> Problem {
        let call = format!("{method} {path}");
        match (status, error_code.as_deref(), msg) {
            (StatusCode::UNAUTHORIZED, ..) | (_, Some(USER_LOCKED), _) => {
                self.http.target.login_backoff.note();
                self.login_refused()
            }
            (StatusCode::FORBIDDEN, ..) | (_, Some(ACCESS_DENIED), _) => Reason::PrivilegeMissing
                .because(format!("Kylin denies {call}; add user {:?} to its group ROLE_ADMIN", self.http.target.user)),
            (_, Some(NO_JOB_NODE | MAINTENANCE_MODE), _) => Reason::BackendUnavailable.because(
                "Kylin takes no writes in maintenance mode, or with no job node; Sluice will continue when it takes them again",
            ),
            (.., Some(said)) if method != "GET" => Reason::EngineRejected.because(format!(
                "the engine refused `{call}`: {}; {REJECTION_REMEDY}",
                one_line(&said)
            )),
            _ => self.unreachable(&format!("{call} gave HTTP status {}", status.as_u16())),
        }
    }

    fn login_refused(&self) -> Problem {
        Reason::AuthenticationFailed.because(format!(
            "Kylin refused the login of user {:?}, or has locked it; correct the credentials Secret (a trailing newline \
             counts). The same password is tried ever more rarely, since Kylin counts failures",
            self.http.target.user
        ))
    }

    pub fn unreachable(&self, cause: &str) -> Problem {
        Reason::ClusterUnreachable.because(format!(
            "cannot use the Kylin node at {}: {cause}; check it, and the EngineCluster's endpoint and tls",
            self.http.address()
        ))
    }
}
