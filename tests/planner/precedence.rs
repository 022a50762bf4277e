//! Routings of different priorities, and the routing of all users.

use sluice_operator::{
    api::Reason::*,
    model::{Depth, EngineState, Scope},
};

use crate::rig::{Rig, assert_sent};

const EVERYONE: &str = "allUsers: true, defaultGroupRef: {name: a}";
const THROTTLE: &str = "user: ann, priority: 9, defaultGroupRef: {name: c}, \
    expiresAt: '1970-01-01T01:00:00Z'";

fn with_groups(dialect: &str) -> Rig {
    let mut rig = Rig::on(dialect);
    rig.slice = Some(1);
    rig.add_user("root");
    rig.add_user("admin");
    rig.install(&[("wg/a", ""), ("wg/b", ""), ("wg/c", "")]);
    rig
}

fn default_groups(rig: &Rig) -> String {
    let users = rig.engine.accounts.users.keys();
    let routed =
        users.filter_map(|user| Some(format!("{user}:{}", rig.engine.default_group(user)?)));
    routed.collect::<Vec<_>>().join(" ")
}

fn classifiers(rig: &Rig) -> Vec<String> {
    let classifiers = rig.engine.items.keys().filter(|item| item.is_classifier());
    classifiers
        .map(|item| item.key().replace("classify/", ""))
        .collect()
}

#[test]
fn all_users_leaves_out_the_reserved_accounts_and_follows_new_ones() {
    let mut rig = with_groups("doris-4");
    rig.install(&[("ar/all", &format!("{EVERYONE}, exceptUsers: [bob]"))]);
    assert_eq!(default_groups(&rig), "ann:a cy:a");
    rig.add_user("dee");
    rig.apply("ar/all", &format!("{EVERYONE}, exceptUsers: [cy]"));
    rig.settle();
    assert_eq!(default_groups(&rig), "ann:a bob:a dee:a");
    assert!(!rig.has("grant/a/cy@%"));
    rig.delete("ar/all");
    rig.settle();
    assert_eq!(default_groups(&rig), "");
}

#[test]
fn a_new_routing_covers_a_user_that_the_resync_under_way_has_missed() {
    let mut rig = with_groups("doris-4");
    rig.stale_reading = Some(EngineState::of(&rig.engine));
    rig.add_user("dee");
    rig.apply("ar/all", EVERYONE);
    let mut writes = usize::MAX;
    rig.pass(&mut writes);
    assert_eq!(default_groups(&rig), "ann:a bob:a cy:a dee:a");
}

#[test]
fn a_pass_acts_only_on_its_slice_of_all_users() {
    for dialect in ["doris-4", "starrocks-3.5"] {
        let mut rig = with_groups(dialect);
        rig.install(&[("ar/all", EVERYONE)]);
        rig.apply("ar/all", "allUsers: true, defaultGroupRef: {name: b}");
        let bob = "bob".parse().unwrap();
        for depth in [Depth::Protection, Depth::Everything] {
            let slice = Scope::of_users(depth, [Clone::clone(&bob)].into());
            let plan = rig.plan_for(&rig.listed(), &slice);
            assert!(plan.steps().count() >= 2);
            assert!(plan.steps().all(|step| step.user.as_ref() == Some(&bob)));
            let plan = rig.plan_for(&rig.listed(), &Scope::of_objects(depth));
            assert_eq!(plan.steps().count(), 0);
        }
    }
}

#[test]
fn priority_comes_first_and_then_user_role_and_all_users() {
    let mut rig = with_groups("doris-4");
    rig.install(&[
        ("ar/all", &format!("{EVERYONE}, queryTimeout: 9s")),
        ("ar/team", "role: team, defaultGroupRef: {name: b}"),
        ("ar/ann", "user: ann, defaultGroupRef: {name: c}"),
    ]);
    assert_eq!(default_groups(&rig), "ann:c bob:b cy:a");
    assert!(rig.has("set/queryTimeout/ann"));
    rig.install(&[("ar/all", &format!("{EVERYONE}, priority: 1"))]);
    assert_eq!(default_groups(&rig), "ann:a bob:a cy:a");
    assert_eq!(rig.problem("ar/ann"), None);
    assert!(rig.outcome("ar/ann").notes[0].contains("gives way to AccountRouting all"));

    rig.delete("ar/all");
    let sent = rig.settle().join("\n");
    assert_eq!(default_groups(&rig), "ann:c bob:b");
    assert_eq!(
        sent.matches("'normal'").count(),
        1,
        "only cy goes back: {sent}"
    );
}

#[test]
fn a_throttle_takes_over_from_a_routing_and_hands_back_with_no_gap() {
    let mut rig = with_groups("doris-4");
    rig.install(&[("ar/ann", "user: ann, defaultGroupRef: {name: a}")]);
    rig.install(&[("ar/throttle", THROTTLE)]);
    assert_eq!(default_groups(&rig), "ann:c");
    rig.set_time("01T01:00");
    assert_sent(
        rig.settle(),
        &[
            "SET PROPERTY FOR 'ann' 'default_workload_group'='a'",
            "REVOKE USAGE_PRIV ON WORKLOAD GROUP 'c'",
        ],
    );
    assert!(rig.sent.iter().all(|step| !step.repairs_drift));
    rig.delete("ar/ann");
    rig.settle();
    assert_eq!(default_groups(&rig), "");
}

#[test]
fn on_starrocks_a_throttle_replaces_the_users_classifiers_and_hands_back_with_no_gap() {
    for conditions in ["", ", classifiers: [{db: [sales]}]"] {
        let mut rig = with_groups("starrocks-3.5");
        let own = format!("user: ann, defaultGroupRef: {{name: a}}{conditions}");
        rig.install(&[("ar/ann", &own)]);
        let before = classifiers(&rig);

        rig.refuse = Some("ADD");
        rig.apply("ar/throttle", THROTTLE);
        rig.settle();
        assert_eq!(classifiers(&rig), before);
        rig.refuse = None;
        rig.settle();
        assert_eq!(classifiers(&rig), ["c/user=ann; queryType=select,insert"]);
        assert_eq!(
            (rig.problem("ar/ann"), rig.problem("ar/throttle")),
            (None, None)
        );

        rig.set_time("01T01:00");
        rig.settle();
        let additions: Vec<bool> = rig.sent.iter().map(|it| it.change.to.is_some()).collect();
        assert_eq!(additions, [true, false]);
        assert_eq!(classifiers(&rig), before);
    }
}

#[test]
fn on_starrocks_a_role_scores_between_all_users_and_a_user() {
    let mut rig = with_groups("starrocks-3.5");
    rig.install(&[("ar/team", "role: team, defaultGroupRef: {name: b}")]);
    rig.install(&[("ar/all", &format!("{EVERYONE}, exceptUsers: [bob]"))]);
    assert_eq!(
        classifiers(&rig),
        [
            "b/role=team; planCpuCostRange=[-1.0, 1e308)",
            "a/user=ann",
            "a/user=cy"
        ]
    );
    rig.delete("ar/all");
    rig.settle();
    assert_eq!(classifiers(&rig), ["b/role=team"]);
}

#[test]
fn on_starrocks_a_priority_that_the_scores_cannot_honour_is_overridden() {
    for wide in ["role: team", "allUsers: true"] {
        let mut rig = with_groups("starrocks-3.5");
        rig.install(&[("ar/ann", "user: ann, defaultGroupRef: {name: a}")]);
        rig.apply(
            "ar/wide",
            &format!("{wide}, priority: 1, defaultGroupRef: {{name: b}}"),
        );
        rig.settle();
        rig.assert_problem("ar/wide", Overridden, &["AccountRouting ann"]);
        rig.delete("ar/ann");
        rig.settle();
        assert_eq!(rig.problem("ar/wide"), None);
    }
}
