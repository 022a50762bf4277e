//! The properties of `kylin.properties`. No call sets them and a node reads them as it starts, so
//! they are rendered to a file and compared with what each node runs.

use std::collections::BTreeMap;

use super::{Kylin, NAME};
use crate::{
    api::Reason,
    engine::property::{Properties, Property, property},
    model::{Fields, Problem, Settings, Unit::*, Value, Wants, list},
};

pub(super) const BLACKLIST: &str = "enableSqlBlacklist";
pub(super) const SWITCH: &str = "shareStateSwitchImplement";

const PROPERTIES: &[Property] = &[
    property(
        "queryLimitEnabled",
        "kylin.query.query-limit-enabled",
        Flag,
        "false",
    ),
    property(
        SWITCH,
        "kylin.query.share-state-switch-implement",
        Text,
        "close",
    ),
    property(
        "bigQuerySourceScanRowsThreshold",
        "kylin.query.big-query-source-scan-rows-threshold",
        Count,
        "-1",
    ),
    property(
        "autoAdjustBigQueryRowsThresholdEnabled",
        "kylin.query.auto-adjust-big-query-rows-threshold-enabled",
        Flag,
        "false",
    ),
    property(
        "bigQueryThresholdUpdateInterval",
        "kylin.query.big-query-threshold-update-interval-second",
        Seconds,
        "10800",
    ),
    property(
        "bigQueryDuration",
        "kylin.query.big-query-second",
        Seconds,
        "10",
    ),
    property(
        "applyLimitInfoToSourceScanRowsEnabled",
        "kylin.query.apply-limit-info-to-source-scan-rows-enabled",
        Flag,
        "false",
    ),
    property(BLACKLIST, "kylin.query.blacklist-enabled", Flag, "false"),
];

pub(super) fn properties() -> Properties {
    Properties::new(PROPERTIES.into())
}

/// The lines to add to `kylin.properties`.
pub fn files(fields: &Fields) -> BTreeMap<String, String> {
    let lines = properties().write(&properties().remembered(fields));
    [(
        "kylin.properties".into(),
        lines
            .iter()
            .map(|(key, value)| format!("{key}={value}\n"))
            .collect(),
    )]
    .into()
}

/// The settings that a node runs. Its configuration also holds passwords, so only numbers and flags
/// are kept of it.
pub(super) fn running(config: &BTreeMap<String, String>) -> Settings {
    let setting = |property: &Property| {
        let text = config
            .get(property.key)
            .map_or(property.default, String::as_str);
        let value = match property.unit {
            Flag => Value::Flag(text.eq_ignore_ascii_case("true")),
            // Any word but this one turns on the only implementation.
            Text => Value::text(if text == "close" { "close" } else { "jdbc" }),
            _ => Some(property.read(text)).filter(|value| value.number().is_some())?,
        };
        Some((property.field, value))
    };
    PROPERTIES.iter().filter_map(setting).collect()
}

fn field_names(settings: &Settings) -> String {
    list(settings.iter().map(|(field, _)| field))
}

impl Kylin {
    pub(super) fn cluster_wants(&self, fields: &Fields) -> Result<Wants, Problem> {
        let declared = properties().declared(fields, NAME)?;
        let mut behind = Vec::new();
        let mut silent = Vec::new();
        for (node, server) in &self.servers {
            let Some(running) = &server.settings else {
                silent.push(node);
                continue;
            };
            let lacking = declared.unlike(running);
            if !lacking.is_empty() {
                behind.push(format!("{node} ({})", field_names(&lacking)));
            }
        }

        let mut wants = Wants::default();
        if !silent.is_empty() {
            let silence = format!(
                "these nodes do not answer at their addresses: {}",
                list(silent)
            );
            if !declared.is_empty() {
                let message = format!("{silence}; what they run is unknown until they do");
                wants.caveat = Some(Reason::ClusterUnreachable.because(message));
            }
            wants.notes.push(silence);
        }
        if !behind.is_empty() {
            wants.caveat = Some(Reason::RestartRequired.because(format!(
                "these nodes run other settings: {}; restart them with the new lines in kylin.properties",
                list(behind)
            )));
        }
        let undeclared = self
            .customised()
            .filter(|field, _| declared.get(field).is_none());
        if !undeclared.is_empty() {
            wants.notes.push(format!(
                "not in the spec, nor at Kylin's default: {}",
                field_names(&undeclared)
            ));
        }
        Ok(wants)
    }

    /// The settings that are not at their default on some node.
    pub(super) fn customised(&self) -> Settings {
        let (defaults, known) = (
            properties().defaults(),
            self.servers.values().flat_map(|server| &server.settings),
        );
        known.fold(Settings::default(), |all, settings| {
            all.overlaid(&settings.unlike(&defaults))
        })
    }

    /// Names the nodes on which a feature is off, as it is by default. `on` is the value that turns
    /// it on.
    pub(super) fn switched_off(&self, field: &str, on: &str) -> Option<Problem> {
        let defaults = properties().defaults();
        let is_off = |settings: &Settings| settings.get(field) == defaults.get(field);
        let off = list(
            self.servers
                .iter()
                .filter(|(_, it)| it.settings.as_ref().is_some_and(is_off))
                .map(|it| it.0),
        );
        if off.is_empty() {
            return None;
        }
        Some(Reason::SwitchedOff.because(format!(
            "this has no effect on {off}; set {field}: {on} in the EngineCluster, and restart those nodes with it"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_configuration_is_read_as_java_does_and_none_of_its_text_is_kept() {
        let config = [
            ("kylin.metadata.url", "kylin@jdbc,password=secret"),
            ("kylin.query.share-state-switch-implement", "secret"),
            ("kylin.query.big-query-second", "secret"),
            ("kylin.query.query-limit-enabled", "1"),
            ("kylin.query.blacklist-enabled", "TRUE"),
        ];
        let settings = running(&config.map(|(key, value)| (key.into(), value.into())).into());
        assert!(!format!("{settings:?}").contains("secret"));
        let changed = settings.unlike(&properties().defaults()).to_string();
        assert_eq!(
            changed,
            "enableSqlBlacklist: true, shareStateSwitchImplement: jdbc"
        );
        assert_eq!(settings.get("bigQueryDuration"), None);
    }
}
