//! What becomes of policies, rules and routings at `expiresAt`.

use sluice_operator::{
    api::Reason::*,
    converge::{Backlog, News, Task},
};

use crate::rig::{Rig, assert_sent};

const AT_ONE: &str = "expiresAt: '1970-01-01T01:00:00Z'";

#[test]
fn a_rule_and_a_policy_are_disabled_and_no_schedule_enables_them_again() {
    let mut rig = Rig::new();
    let policy = "allQueries: true, action: CancelQuery, \
        conditions: [{metric: QueryTime, operator: '>', value: 1m}]";
    rig.install(&[
        ("sbr/r", &format!("{AT_ONE}, tabletNum: 1, global: true")),
        ("wp/p", &format!("{AT_ONE}, {policy}")),
        ("ws/s", "rules: [{ruleRef: {name: r}, enabled: true}]"),
    ]);
    assert_eq!(rig.next_change(), "1970-01-01T01:00Z".parse().ok());
    rig.set_time("01T01:00");
    assert_sent(
        rig.settle(),
        &["ALTER SQL_BLOCK_RULE", "ALTER WORKLOAD POLICY"],
    );
    assert!(rig.sent.iter().all(|step| !step.repairs_drift));
    for (name, item) in [("sbr/r", "rule/r"), ("wp/p", "policy/p")] {
        assert_eq!(rig.value(item, "enabled").unwrap(), "false");
        assert!(rig.outcome(name).has_expired && rig.problem(name).is_none());
    }
}

#[test]
fn a_routing_gives_back_what_it_found_whatever_its_deletion_policy() {
    for account in ["user: ann", "role: team", "allUsers: true"] {
        let mut rig = Rig::new();
        rig.slice = Some(1);
        rig.install(&[("wg/slow", "")]);
        rig.by_hand("ar/x", "user: ann, queryTimeout: 9s, maxUserConnections: 7");
        let found = rig.engine.items.clone();
        let spec = format!(
            "{account}, {AT_ONE}, adopt: true, deletionPolicy: Retain, \
             defaultGroupRef: {{name: slow}}, queryTimeout: 1s, maxUserConnections: 7"
        );
        rig.install(&[("ar/r", &spec)]);
        rig.set_time("01T01:00");
        rig.settle();
        assert_eq!(rig.engine.items, found, "{account}");
        assert!(rig.outcome("ar/r").has_expired && rig.claimed("ar/r").is_empty());

        // It no longer needs its group.
        rig.delete("wg/slow");
        rig.settle();
        assert!(!rig.exists("wg/slow") && rig.problem("ar/r").is_none());
    }
}

#[test]
fn a_pause_delays_an_expiry_and_the_status_says_so() {
    let mut rig = Rig::new();
    rig.install(&[("ar/r", &format!("user: ann, {AT_ONE}, queryTimeout: 1s"))]);
    rig.pause("ar/r");
    rig.set_time("01T01:00");
    assert_sent(rig.settle(), &[]);
    rig.assert_problem("ar/r", Paused, &["has expired, but is still in force"]);
    rig.set_time("01T02:00");
    assert_sent(
        rig.settle(),
        &["SET PROPERTY FOR 'ann' 'query_timeout'='-1'"],
    );
}

#[test]
fn a_routing_that_expires_goes_before_the_other_accounts() {
    let mut rig = Rig::new();
    let mut news = News::default();
    news.note(rig.apply("ar/ann", "user: ann"), None);
    news.note(rig.apply("ar/cy", &format!("user: cy, {AT_ONE}")), None);
    let mut backlog = Backlog::default();
    backlog.add(news);
    let (first, second) = (backlog.next(9).unwrap(), backlog.next(9).unwrap());
    assert_eq!(
        (first.task, second.task),
        (Task::UrgentUsers, Task::NewUsers)
    );
    assert!(first.urgency < second.urgency);
    assert_eq!(first.scope.users, Some(["cy".parse().unwrap()].into()));
}
