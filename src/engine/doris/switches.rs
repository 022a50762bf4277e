//! The engine settings that decide whether groups, queues and rules do anything, and the one that
//! Sluice sets: the CPU mode.

use super::{
    Doris,
    config::CPU_MODE_KEY,
    group_properties::{CPU_HARD_LIMIT, CPU_SHARE},
    release::Quirk::*,
    variables::{BYPASS, INTERNAL_SESSION},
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

/// Groups depend on the engine that this variable turns on.
pub(super) const PIPELINE: &str = "enable_pipeline_engine";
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
        let groups_off = self.groups_off();
        if groups_off.is_none() && declared.get("maxConcurrency").is_some() {
            return self.queue_off();
        }
        groups_off
    }

    /// Why queries run in no group at all.
    pub(super) fn groups_off(&self) -> Option<Problem> {
        const EFFECT: &str = "groups do nothing";
        let off = self.setting_off("enable_workload_group", &self.config.groups_off, EFFECT);
        if off.is_none() && self.release.has(PipelineSwitch) {
            return self.variable_at(PIPELINE, false, EFFECT);
        }
        off
    }

    /// Why queries take no slot in their group.
    pub(super) fn queue_off(&self) -> Option<Problem> {
        const EFFECT: &str = "slots and queues do nothing";
        self.setting_off("enable_query_queue", &self.config.queue_off, EFFECT)
            .or_else(|| self.variable_at(BYPASS, true, EFFECT))
    }

    /// Why no rule refuses anything.
    pub(super) fn rules_off(&self) -> Option<Problem> {
        if !self.release.has(ExemptSessions) {
            return None;
        }
        self.variable_at(INTERNAL_SESSION, true, "block rules do nothing")
    }

    fn setting_off(&self, setting: &str, frontends: &[String], effect: &str) -> Option<Problem> {
        if frontends.is_empty() {
            return None;
        }
        let remedy = if self.release.has(Hosted) {
            "ask SelectDB's support to set it to true"
        } else {
            "set it to true"
        };
        Some(Reason::SwitchedOff.because(format!(
            "the frontend setting {setting} is false on {}, so {effect} there; {remedy}",
            list(frontends)
        )))
    }

    fn variable_at(&self, variable: &str, value: bool, effect: &str) -> Option<Problem> {
        if self.config.variables.flag(variable) != Some(value) {
            return None;
        }
        Some(Reason::SwitchedOff.because(format!(
            "the global variable {variable} is {value}, so {effect}; run SET GLOBAL {variable} = {}",
            !value
        )))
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
            known = Properties::new(vec![property(CPU_MODE, CPU_MODE_KEY, Unit::Text, SOFT)]);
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

        let mut want = Want::new(item(), Some(mode(hard, &[])));
        let unlimited = list(groups_without_hard_limit(snapshot));
        if hard && !self.config.hard_cpu && !unlimited.is_empty() {
            want.premature = Some(Box::new(Reason::DependencyNotReady.because(format!(
                "{CPU_MODE}: {HARD} waits until every group has a {CPU_HARD_LIMIT}; set one on {unlimited}"
            ))));
        }
        Ok(Wants {
            items: vec![want],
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

/// In hard mode such a group has no limit on its CPU at all, not even its share.
pub(super) fn groups_without_hard_limit(snapshot: &Snapshot) -> Vec<&ManagedItem> {
    let is_limited = |group: &Settings| group.number(CPU_HARD_LIMIT) > Some(0);
    let unlimited = snapshot.groups().filter(|(_, group)| !is_limited(group));
    unlimited.map(|(item, _)| item).collect()
}

/// The frontend passes the setting on to every live frontend. Each keeps it only until it restarts.
pub(super) fn render_cpu_mode(to: Option<&Settings>) -> String {
    let hard = to.is_some_and(|to| to.text(CPU_MODE) == Some(HARD));
    format!(
        "ADMIN SET ALL FRONTENDS CONFIG ({})",
        sql::assignments([(CPU_MODE_KEY, hard.to_string())])
    )
}
