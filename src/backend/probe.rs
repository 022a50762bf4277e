//! Reads two facts from a running BE: what `prefix.bash` logged, and which cgroup path the BE uses.
//! Neither needs `pods/exec`, which on a privileged pod would amount to root on its node.

use std::net::SocketAddr;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::LogParams};

use super::with_deadline;
use crate::engine::http;

pub const PATH_SETTING: &str = "doris_cgroup_cpu_path";

const LOG_BYTES: i64 = 2048;
const MAX_REPLY_BYTES: usize = 1 << 20;

/// The outcome of `prefix.bash`, according to the start of the container's log.
#[derive(Debug, PartialEq)]
pub enum Startup {
    Ready,
    NoCpuController,
    Failed(String),
    /// Nothing has been logged so far.
    Pending,
    /// The log has been rotated.
    Lost,
}

impl Startup {
    fn parse(log: &str) -> Self {
        match log
            .lines()
            .find_map(|line| line.strip_prefix("sluice: cgroup "))
        {
            Some("ready") => Self::Ready,
            Some("failed: no cpu controller") => Self::NoCpuController,
            Some(failure) => Self::Failed(failure.trim_start_matches("failed: ").into()),
            None if log.is_empty() => Self::Pending,
            None => Self::Lost,
        }
    }
}

pub async fn startup(pods: &Api<Pod>, pod: &str, container: &str) -> Result<Startup> {
    let params = LogParams {
        container: Some(container.into()),
        limit_bytes: Some(LOG_BYTES),
        ..LogParams::default()
    };
    // The log is read as bytes, because the limit may fall inside a character.
    let mut log = Vec::new();
    let read = async {
        anyhow::Ok(futures::io::copy(pods.log_stream(pod, &params).await?, &mut log).await?)
    };
    with_deadline(read).await?;
    Ok(Startup::parse(&String::from_utf8_lossy(&log)))
}

/// The setting cannot change while the BE runs. Returns `None` for Doris 2.0, which lacks it.
pub async fn cgroup_path(address: SocketAddr) -> Result<Option<String>> {
    let path = format!("/api/show_config?conf_item={PATH_SETTING}");
    let page = with_deadline(http::get(address, &path, MAX_REPLY_BYTES)).await?;
    // A row is a name, a type, a value and whether it is mutable.
    let rows: Vec<[String; 4]> = serde_json::from_slice(&page)?;
    Ok(rows
        .into_iter()
        .find_map(|[name, _, value, _]| (name == PATH_SETTING).then_some(value)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, near};

    #[test]
    fn the_first_line_of_the_prefix_counts() {
        let cases = [
            ("", Startup::Pending),
            (
                "bash: warning: setlocale\nsluice: cgroup ready\nsluice: cgroup failed: later\n",
                Startup::Ready,
            ),
            (
                "sluice: cgroup failed: no cpu controller\n",
                Startup::NoCpuController,
            ),
            (
                "sluice: cgroup failed: mount: permission denied\n",
                Startup::Failed("mount: permission denied".into()),
            ),
            ("I0102 query mentions sluice: cgroup ready\n", Startup::Lost),
        ];
        for (log, expected) in cases {
            assert_eq!(Startup::parse(log), expected, "{log}");
        }
    }

    #[test]
    fn fuzz_logs() {
        check(
            near([
                "bash: warning\nsluice: cgroup ready\n",
                "sluice: cgroup failed: mount: denied\n",
            ]),
            |log| {
                let condition = crate::backend::cpu_condition::from_startup(
                    &Pod::default(),
                    Ok(Startup::parse(&log)),
                );
                assert!(
                    condition.is_some() || log.lines().any(|line| line == "sluice: cgroup ready")
                );
            },
        );
    }
}
