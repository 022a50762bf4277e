//! What a dialect adds to a plan: samples, settings, and what older releases hide or forget.

use std::sync::Arc;

use sluice_operator::{
    api::Reason::*,
    engine::doris::{Doris, Release},
};

use crate::rig::{Rig, assert_sent};

#[test]
fn a_rule_is_applied_only_if_it_passes_its_samples() {
    let mut rig = Rig::new();
    let rule = |samples| format!("sql: 'cross join', samples: {{{samples}}}");
    for (samples, words) in [
        (
            "mustMatch: [a cross join b, a join b]",
            "does not match spec.samples.mustMatch[1]",
        ),
        (
            "mustNotMatch: [a cross join b]",
            "matches spec.samples.mustNotMatch[0]",
        ),
    ] {
        rig.apply("sbr/r", &rule(samples));
        assert_sent(rig.settle(), &[]);
        rig.assert_problem("sbr/r", InvalidSpec, &[words]);
    }
    rig.install(&[(
        "sbr/r",
        &rule("mustMatch: [a cross join b], mustNotMatch: [a join b]"),
    )]);
}

#[test]
fn a_pattern_is_sent_again_after_a_restart_but_a_command_does_not_foretell_that() {
    let mut rig = Rig::on("doris-2.0");
    rig.install(&[("sbr/r", "sql: 'cross join'")]);
    let mut restarted = Doris::new(Release::V2_0, "sluice", None, |_| true);
    restarted.config.starts = "later".into();
    rig.engine.dialect = Arc::new(restarted);
    rig.context.is_forecast = true;
    assert_sent(rig.settle(), &[]);
    rig.context.is_forecast = false;
    assert_sent(
        rig.settle(),
        &["ALTER SQL_BLOCK_RULE `r` PROPERTIES ('sql'="],
    );
}

#[test]
fn a_grant_that_still_shows_after_its_revoke_counts_as_gone_only_where_it_may_be_inherited() {
    for (dialect, required, revokes, stays) in [
        ("doris-2.0", "cpuShare: 1, memoryLimit: 1", 1, false),
        ("doris-4", "", 2, true),
    ] {
        let mut rig = Rig::on(dialect);
        rig.install(&[
            ("wg/g", required),
            ("ar/ann", "user: ann, groupRefs: [{name: g}]"),
        ]);
        rig.ignore = Some("REVOKE");
        rig.delete("ar/ann");
        assert_eq!(
            (rig.settle().len(), rig.exists("ar/ann")),
            (revokes, stays),
            "{dialect}"
        );
    }
}

#[test]
fn a_drain_that_cannot_be_watched_ends_when_no_query_can_be_waiting() {
    let mut rig = Rig::on("doris-2.0");
    rig.install(&[(
        "wg/g",
        "cpuShare: 1, memoryLimit: 1, maxQueueSize: 1, queueTimeout: 5s",
    )]);
    rig.usage.busy = None;
    rig.delete("wg/g");
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("wg/g", Draining, &["after 5s"]);
    rig.advance(5);
    assert_sent(rig.settle(), &["DROP"]);
}

#[test]
fn a_setting_goes_back_only_after_every_other_resource() {
    let mut rig = Rig::on("doris-2.1");
    let cluster = "endpoint: {host: fe}, credentialsSecretRef: {name: login}, cpuMode: Hard";
    rig.apply("wg/normal", "cpuHardLimit: 10, deletionPolicy: Retain");
    rig.apply("ec/warehouse", cluster);
    assert_sent(rig.settle(), &["ALTER WORKLOAD GROUP", "ADMIN SET"]);
    rig.delete("ec/warehouse");
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("ec/warehouse", InUse, &["WorkloadGroup normal"]);
    rig.delete("wg/normal");
    assert_sent(
        rig.settle(),
        &["ADMIN SET ALL FRONTENDS CONFIG ('enable_cpu_hard_limit'='false')"],
    );
}
