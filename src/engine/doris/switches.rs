//! The engine settings that decide whether a group's limits do anything, and the one that Sluice
//! sets: the CPU mode.

use super::{
    Doris,
    config::CPU_MODE_KEY,
    group_properties::{CPU_HARD_LIMIT, CPU_SHARE},
    release::Quirk::*,
};
use crate::{
    api::Reason,
    engine::{
        property::{Properties, property},
        sql,
    },
    model::{
        Dialect, Fields, ManagedItem, Problem, Settings, Snapshot, Unit, Value, Want, Wants, list,
    },
};

const CPU_MODE: &str = "cpuMode";
const HARD: &str = "Hard";
const SOFT: &str = "Soft";
/// The frontends that differ from the master, which would change the mode by being elected.
const DISSENTERS: &str = "frontendsInTheOtherMode";

/// The settings that stand for a CPU mode. They exist even for the default, Soft, because Sluice
/// has to keep every frontend in that mode too.
fn mode(hard: bool, dissenters: &[String]) -> Settings {
    let mode = Value::text(if hard { HARD } else { SOFT });
    Settings::default()
        .with(CPU_MODE, mode)
        .with(DISSENTERS, Value::text(&list(dissenters)))
}

fn item() -> ManagedItem {
    ManagedItem::Setting(CPU_MODE.into())
}

impl Doris {
    /// Why a group with these settings limits less than they say.
    pub(super) fn switched_off(&self, declared: &Settings) -> Option<Problem> {
        let remedy = if self.release.has(Hosted) {
            "ask SelectDB's support to set it to true"
        } else {
            "set it to true"
        };
        let off = |setting, frontends: &[String]| {
            let frontends = list(frontends);
            format!(
                "the frontend setting {setting} is false on {frontends}, so these limits do nothing there; {remedy}"
            )
        };
        let config = &self.config;
        let message = if !config.groups_off.is_empty() {
            off("enable_workload_group", &config.groups_off)
        } else if config.pipeline_off {
            "the variable enable_pipeline_engine is false, and these limits depend on that engine; \
             run SET GLOBAL enable_pipeline_engine = true"
                .into()
        } else if !config.queue_off.is_empty() && declared.get("maxConcurrency").is_some() {
            off("enable_query_queue", &config.queue_off)
        } else {
            return None;
        };
        Some(Reason::SwitchedOff.because(message))
    }

    pub(super) fn ignored_by_cpu_mode(&self, declared: &Settings) -> Option<Problem> {
        let (ignored, now, other) = if self.config.hard_cpu {
            (CPU_SHARE, HARD, SOFT)
        } else {
            (CPU_HARD_LIMIT, SOFT, HARD)
        };
        if !self.release.has(CpuMode) || declared.get(ignored).is_none() {
            return None;
        }
        Some(Reason::SwitchedOff.because(format!(
            "the cluster's CPU mode is {now}, which ignores spec.{ignored}; remove it, or set {CPU_MODE}: {other} in \
             the EngineCluster"
        )).at(ignored))
    }

    pub(super) fn cluster_wants(
        &self,
        fields: &Fields,
        snapshot: &Snapshot,
    ) -> Result<Wants, Problem> {
        let mut known = Properties::default();
        if self.release.has(CpuMode) {
            known
                .0
                .push(property(CPU_MODE, CPU_MODE_KEY, Unit::Text, SOFT));
        }
        let remedy = |field: &str| match field {
            CPU_MODE => "remove it, since this release always applies the CPU settings that it has",
            "enableSqlBlacklist" => "remove it, since each SqlBlockRule has its own spec.enabled",
            _ => {
                "each group has its own queue, so use a WorkloadGroup's maxConcurrency, maxQueueSize and queueTimeout"
            }
        };
        let remedies: Vec<_> = fields
            .keys()
            .map(|field| (field.as_str(), remedy(field)))
            .collect();
        let declared = known.declared_or(fields, self.name(), &remedies)?;
        let Some(hard) = declared.text(CPU_MODE).map(|mode| mode == HARD) else {
            return Ok(Wants::default());
        };

        // In hard mode a group without a limit has none at all, not even its share.
        let unlimited = snapshot
            .groups()
            .filter(|(_, group)| group.number(CPU_HARD_LIMIT).is_none_or(|it| it <= 0));
        let unlimited = list(unlimited.map(|(item, _)| item));
        if hard && !self.config.hard_cpu && !unlimited.is_empty() {
            return Err(Reason::DependencyNotReady.because(format!(
                "{CPU_MODE}: {HARD} waits until every group has a {CPU_HARD_LIMIT}; set one on {unlimited}"
            )));
        }
        Ok(Wants {
            items: vec![Want::new(item(), Some(mode(hard, &[])))],
            ..Wants::default()
        })
    }

    pub(super) fn cpu_mode(&self) -> Option<(ManagedItem, Settings)> {
        self.release.has(CpuMode).then(|| {
            (
                item(),
                mode(self.config.hard_cpu, &self.config.cpu_dissenters),
            )
        })
    }

    /// The master's mode as it was found. An upgrade to 4.x leaves nothing to restore.
    pub(super) fn restored_cpu_mode(&self, found: Option<&Fields>) -> Option<Settings> {
        let hard = found
            .and_then(|found| found.get(CPU_MODE))
            .is_some_and(|mode| mode == HARD);
        self.release.has(CpuMode).then(|| mode(hard, &[]))
    }
}

/// The frontend passes the setting on to every live frontend. Each keeps it only until it restarts.
pub(super) fn render_cpu_mode(to: Option<&Settings>) -> String {
    let hard = to.is_some_and(|to| to.text(CPU_MODE) == Some(HARD));
    format!(
        "ADMIN SET ALL FRONTENDS CONFIG ({})",
        sql::assignments([(CPU_MODE_KEY, hard.to_string())])
    )
}
