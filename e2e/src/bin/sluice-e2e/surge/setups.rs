//! The four set-ups that are compared.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;
use sluice_e2e::{group, policy, routing};

use super::record::Record;
use super::site::Site;
use super::workload::{ANALYST, DASHBOARD_USER};

const QUEUE: &str = "maxConcurrency: 4, maxQueueSize: 100, queueTimeout: 60s";
/// Doris loads its audit table about once a minute.
const HISTORY_PATIENCE: Duration = Duration::from_mins(3);

#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    NoLimits,
    StaticGroups,
    GroupsAndGate,
    Recommended,
}

impl Setup {
    /// In the order in which they run. The third adds to the second.
    pub const ALL: [Self; 4] = [
        Self::NoLimits,
        Self::StaticGroups,
        Self::GroupsAndGate,
        Self::Recommended,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::NoLimits => "No limits",
            Self::StaticGroups => "Static groups",
            Self::GroupsAndGate => "Groups and gate",
            Self::Recommended => "Recommended",
        }
    }
}

pub fn add_groups(site: &Site) {
    let (dashboard_cpu, adhoc_cpu) = match site.dialect.as_str() {
        "doris-4" => ("minCpuPercent: 80", "minCpuPercent: 10"),
        _ => ("cpuShare: 8000", "cpuShare: 1000"),
    };
    for (user, name, limits) in [
        (DASHBOARD_USER, "surge-dashboard", dashboard_cpu.into()),
        (ANALYST, "surge-adhoc", format!("{adhoc_cpu}, {QUEUE}")),
    ] {
        site.namespace.apply(group(name), &limits);
        let routed = format!("user: {user}, defaultGroupRef: {{name: {name}}}");
        site.namespace.apply(routing(name), &routed);
    }
}

/// All that decides when the gate moves is left at its default.
pub fn add_gate(site: &Site) {
    let spec = "groupRef: {name: surge-adhoc}, action: RejectBigQueries, \
                overload: {bigQueryPartitions: 7}";
    site.namespace.apply(policy("surge-shed"), spec);
}

/// Applies what `sluice recommend` makes of an earlier run. `source` has the flags that say where
/// the history is.
pub fn add_recommended(site: &Site, earlier: &Record, source: &[String]) -> Result<()> {
    let sluice = |command: &[&str]| {
        let since = format!("--since={}", earlier.period.start);
        let until = format!("--until={}", earlier.period.end);
        let mut arguments = [command, &[&since, &until]].concat();
        arguments.extend(source.iter().map(String::as_str));
        let ran = site.namespace.sluice(&arguments, "");
        ensure!(ran.status == 0, "sluice {}: {}", command[0], ran.stderr);
        Ok(ran.stdout)
    };

    let (sent, began) = (earlier.outcomes.len() as u64, Instant::now());
    loop {
        let usage: Value = serde_json::from_str(&sluice(&["usage", "-o", "json"])?)?;
        let recorded = usage["queries"].as_u64().unwrap_or_default();
        // A few are missed if the engine's clock differs from this one.
        if recorded >= sent * 9 / 10 {
            break;
        }
        ensure!(
            began.elapsed() < HISTORY_PATIENCE,
            "the history has only {recorded} of the first run's {sent} queries; check the audit \
             log and the engine's clock"
        );
        site.check_not_interrupted()?;
        sleep(Duration::from_secs(5));
    }

    let manifests = sluice(&["recommend", "--protect", DASHBOARD_USER])?;
    eprintln!("{manifests}");
    site.namespace.apply_text(&manifests);
    Ok(())
}
