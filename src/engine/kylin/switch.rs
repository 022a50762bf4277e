//! The overload gate is each query node's `QueryLimit` switch, which an Alertmanager-style call
//! sets and clears.
//!
//! No call reads it, and a node forgets it when it restarts. So the item holds what this connection
//! last sent.

use std::{collections::BTreeSet, net::SocketAddr};

use serde_json::{Value as Json, json};

use super::{Kylin, settings::SWITCH, unsupported};
use crate::{
    api::Reason,
    model::{
        Call, Change, Effect, ManagedItem, Node, Policy, Problem, Settings, Snapshot, Statement,
        Value, Want, Wants, list,
    },
};

const PATH: &str = "/monitor/alert";
/// Kylin drops alerts of any other name.
const ALERT: &str = "Spark Utilization Is Too High";
/// The instances whose switch is set, with spaces between.
const SET_ON: &str = "nodes";

/// The item before anything has been sent.
pub(super) fn unknown() -> Settings {
    Settings::default().with(SET_ON, Value::text("unknown"))
}

fn set_on<'a>(instances: impl Iterator<Item = &'a str>) -> Option<Settings> {
    let instances = Vec::from_iter(instances.collect::<BTreeSet<_>>());
    (!instances.is_empty())
        .then(|| Settings::default().with(SET_ON, Value::text(&instances.join(" "))))
}

fn instances(switch: Option<&Settings>) -> BTreeSet<&str> {
    match switch {
        Some(switch) if *switch != unknown() => switch
            .text(SET_ON)
            .unwrap_or_default()
            .split_whitespace()
            .collect(),
        _ => BTreeSet::new(),
    }
}

/// The item after a call that has set and cleared the switches of these instances, given what it
/// was before.
pub(super) fn after(
    set: &[String],
    cleared: &[String],
    before: Option<&Settings>,
) -> Result<Option<Settings>, Problem> {
    let set = set_on(set.iter().map(String::as_str));
    // Kylin ignores a host name without a word, and an earlier leader may have set that node's
    // switch.
    let missed = list(
        cleared
            .iter()
            .filter(|instance| instance.parse::<SocketAddr>().is_err()),
    );
    if set.is_none() && !missed.is_empty() && before == Some(&unknown()) {
        return Err(Reason::BackendUnavailable.because(format!(
            "cannot clear the switch of {missed}, which must first tell its IP address; make it reachable, or stop it"
        )));
    }
    Ok(set)
}

impl Kylin {
    pub(super) fn gate_wants(
        &self,
        policy: &Policy,
        snapshot: &Snapshot,
    ) -> Result<Wants, Problem> {
        let Some(overload) = &policy.overload else {
            return Err(
                unsupported("spec.conditions", "its only action is RejectBigQueries")
                    .at("conditions"),
            );
        };
        let threshold = "set bigQuerySourceScanRowsThreshold in the EngineCluster instead";
        if policy.group.is_some() {
            return Err(unsupported(
                "spec.groupRef",
                "a node's switch covers every project, so set allQueries: true",
            )
            .at("groupRef"));
        }
        if overload.watch.is_some() {
            return Err(unsupported(
                "spec.overload.watchGroupRef",
                "the load is each node's, so remove it",
            )
            .at("overload.watchGroupRef"));
        }
        if overload.rows.is_some() {
            return Err(
                unsupported("spec.overload.bigQueryRows", threshold).at("overload.bigQueryRows")
            );
        }
        if overload.partitions.is_some() {
            return Err(unsupported("spec.overload.bigQueryPartitions", threshold)
                .at("overload.bigQueryPartitions"));
        }
        // An unknown switch needs no step to be cleared, since what is wanted is sent again after
        // each sample.
        let as_found = || {
            snapshot
                .items
                .get(&ManagedItem::Switch)
                .filter(|switch| **switch == unknown())
                .cloned()
        };
        let wanted =
            set_on(overload.engaged.iter().map(|node| self.instance(node))).or_else(as_found);
        // The call is passed on to a job node, where the feature must be on too.
        let caveat = self.switched_off(SWITCH, "jdbc");
        Ok(Wants {
            items: vec![Want::new(ManagedItem::Switch, wanted)],
            caveat,
            ..Wants::default()
        })
    }

    fn instance<'a>(&'a self, node: &'a Node) -> &'a str {
        self.servers
            .get(node)
            .and_then(|server| server.instance.as_deref())
            .unwrap_or(node)
    }

    /// One call says where every switch should stand, that of a node which has just left the list
    /// included.
    pub(super) fn render_switch(&self, change: &Change) -> Option<Statement> {
        let set = instances(change.to.as_ref());
        let listed = self
            .servers
            .iter()
            .filter(|(_, server)| server.serves_queries)
            .map(|(node, _)| self.instance(node));
        let all: BTreeSet<&str> = listed
            .chain(instances(change.from.as_ref()))
            .chain(set.iter().copied())
            .collect();
        let alert = |instance: &&str| {
            let status = if set.contains(instance) {
                "firing"
            } else {
                "resolved"
            };
            json!({"status": status, "labels": {"alertname": ALERT, "instance": instance}})
        };
        let alerts: Vec<Json> = all.iter().map(alert).collect();
        if alerts.is_empty() {
            return None;
        }
        let call = Call {
            method: "POST",
            path: PATH.into(),
            body: json!({"alerts": alerts}).to_string(),
        };
        let text = call.text();
        let action = Effect::SetSwitch {
            call,
            set: set.iter().map(ToString::to_string).collect(),
            cleared: all.difference(&set).map(ToString::to_string).collect(),
        };
        Some(Statement::new(text, action))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_switch_that_may_be_set_is_not_taken_for_cleared_by_a_host_name() {
        let clear = |instance: &str| [instance.to_owned()];
        assert_eq!(
            after(&[], &clear("10.0.0.1:7070"), Some(&unknown())),
            Ok(None)
        );
        assert_eq!(after(&[], &clear("kylin-0:7070"), None), Ok(None));
        assert!(
            after(&[], &clear("kylin-0:7070"), Some(&unknown()))
                .unwrap_err()
                .message
                .contains("kylin-0:7070")
        );
    }
}
