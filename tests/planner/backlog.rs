//! What goes first, and how a resource with many users gets through in slices.

use sluice_operator::{
    api::Reason,
    converge::{Backlog, Footprint, News, Turn, Urgency, Work},
    model::{Depth, Resource, User},
};

use crate::rig::{Rig, assert_sent, manifest, resource};

/// The routing of a user. `ann@growth` is a guest's.
fn routing(name: &str) -> Resource {
    let user = name.split('@').next().unwrap();
    resource(manifest(&format!("ar/{name}"), &format!("user: '{user}'")))
}

fn news_of(users: &[&str]) -> News {
    let mut news = News::default();
    users
        .iter()
        .for_each(|user| news.note(&routing(user), None));
    news
}

fn users(work: &Work) -> Vec<String> {
    let users = work.scope.users.iter().flatten();
    users.map(User::to_string).collect()
}

/// The role `big` has the members `u00` and so on, and a pass takes ten of them.
fn with_a_large_role(members: usize) -> Rig {
    let mut rig = Rig::new();
    for number in 0..members {
        let name = format!("u{number:02}");
        rig.add_user(&name);
        rig.set_member("big", &name, true);
    }
    rig.slice = Some(10);
    rig.claim_room = 300;
    rig
}

#[test]
fn gates_go_before_policies_and_those_before_users() {
    let mut backlog = Backlog::default();
    backlog.add(news_of(&["ann"]));
    backlog.add(News {
        policies: true,
        gate_or_pause: true,
        ..News::default()
    });
    let order: Vec<_> = std::iter::from_fn(|| backlog.next(10))
        .map(|work| (work.urgency, work.scope.depth))
        .collect();
    let expected = [
        (Urgency::Objects, Depth::Protection),
        (Urgency::Policies, Depth::Policies),
        (Urgency::Users, Depth::Protection),
    ];
    assert_eq!(order, expected);
}

#[test]
fn a_new_routing_goes_before_older_ones_but_a_stream_of_them_does_not_starve_those() {
    let mut backlog = Backlog::default();
    backlog.add(news_of(&["a", "b", "c"]));
    let interrupted = backlog.next(2).unwrap();
    assert_eq!(users(&interrupted), ["a", "b"]);
    backlog.put_back(&interrupted);

    let mut served = Vec::new();
    for newcomer in ["s", "t", "u", "v", "w", "x", "y", "z"] {
        backlog.add(news_of(&[newcomer]));
        served.push(users(&backlog.next(2).unwrap()).concat());
    }
    assert_eq!(served, ["s", "t", "u", "v", "w", "x", "y", "ab"]);
}

#[test]
fn new_routings_always_go_first_while_older_work_makes_progress_between_them() {
    let mut backlog = Backlog::default();
    backlog.postpone(&routing("old"));
    for newcomer in ["q", "r", "s", "t", "u", "v", "w", "x", "y", "z"] {
        let older = backlog.next(2).unwrap();
        backlog.note_progress(&older);
        backlog.put_back(&older);
        backlog.add(news_of(&[newcomer]));
        assert_eq!(users(&backlog.next(2).unwrap()), [newcomer]);
    }
}

#[test]
fn a_new_routing_cuts_older_work_short_unless_that_was_due_its_turn() {
    let is_cut_short = |waiting, news| {
        let (_sender, news) = tokio::sync::watch::channel(news);
        Turn::new(Urgency::Bulk, waiting, news).is_cut_short()
    };
    assert!(is_cut_short(Urgency::Bulk, Urgency::Users));
    assert!(!is_cut_short(Urgency::Users, Urgency::Users));
    assert!(is_cut_short(Urgency::Users, Urgency::Policies));
    assert!(!is_cut_short(Urgency::Bulk, Urgency::Resync));
}

#[test]
fn a_slice_is_smaller_if_its_users_have_many_rules() {
    let mut rig = Rig::new();
    rig.apply("ar/team", "role: team, queryTimeout: 1m");
    assert_eq!(
        Footprint::slice_size(rig.resources.values().map(Footprint::of)),
        500
    );
    let rules: Vec<_> = (0..192).map(|at| format!("{{name: r{at}}}")).collect();
    rig.apply(
        "ar/team",
        &format!("role: team, blockRuleRefs: [{}]", rules.join(", ")),
    );
    assert_eq!(
        Footprint::slice_size(rig.resources.values().map(Footprint::of)),
        40
    );
}

#[test]
fn a_small_role_and_a_users_own_routing_do_not_wait_for_a_large_role() {
    let mut rig = with_a_large_role(35);
    rig.apply("ar/big", "role: big, queryTimeout: 1m");
    rig.apply("ar/team", "role: team, queryTimeout: 2m");
    rig.apply("ar/cy", "user: cy, queryTimeout: 3m");
    let sent = rig.settle();
    assert_eq!(sent.len(), 38);
    let first = ["cy", "ann", "bob", "u00"].map(|user| format!("SET PROPERTY FOR '{user}'"));
    assert_sent(sent[..4].to_vec(), &first.each_ref().map(String::as_str));
}

#[test]
fn a_role_reports_a_problem_from_any_slice_and_goes_on_with_the_others() {
    let mut rig = with_a_large_role(35);
    rig.remembers_refusals = true;
    rig.refuse = Some("'u13'");
    rig.apply("ar/big", "role: big, queryTimeout: 1m");
    assert_eq!(rig.settle().len(), 35);
    rig.assert_problem("ar/big", Reason::EngineRejected, &[]);
    rig.refuse = None;
    assert_sent(rig.settle(), &["SET PROPERTY FOR 'u13'"]);
    assert_eq!(rig.problem("ar/big"), None);
}

#[test]
fn a_rule_changes_its_kind_only_once_its_stand_in_binds_every_slice() {
    let mut rig = with_a_large_role(35);
    rig.install(&[
        ("sbr/r", "tabletNum: 1"),
        ("ar/big", "role: big, blockRuleRefs: [{name: r}]"),
    ]);
    rig.apply("sbr/r", "sql: 'cross join'");
    let sent = rig.settle();
    let drop = sent
        .iter()
        .position(|it| it.ends_with("EXISTS `r`"))
        .unwrap();
    let covered = sent[..drop].iter().filter(|it| it.ends_with("'r,r_next'"));
    assert_eq!(covered.count(), 35);
    assert_eq!(
        (rig.problem("sbr/r"), rig.claimed("sbr/r")),
        (None, vec!["rule/r".into()])
    );
    assert!(!rig.has("rule/r_next"));
}

#[test]
fn a_role_that_adopted_one_member_leaves_all_slices_alone_when_it_is_deleted() {
    let mut rig = with_a_large_role(35);
    rig.by_hand("ar/x", "user: u00, queryTimeout: 1m");
    rig.install(&[("ar/big", "role: big, adopt: true, queryTimeout: 1m")]);
    rig.delete("ar/big");
    assert_sent(rig.settle(), &[]);
    assert!(!rig.exists("ar/big"));
}

#[test]
fn a_claim_in_parts_lists_equal_members_together() {
    let mut rig = with_a_large_role(35);
    rig.install(&[("ar/big", "role: big, queryTimeout: 1m, insertTimeout: 2m")]);
    let resource = rig.resource("ar/big");
    let text = resource.claims.clone().split(&resource.id, 0).concat();
    assert_eq!(text.matches("queryTimeout").count(), 1, "{text}");
    assert!(text.contains(r#""u00","u01""#), "{text}");

    let altered = resource.read_claim_parts(&text.replace("u01", "ann"));
    assert_eq!(altered, Err("its parts have been altered".into()));
}

#[test]
fn one_tenants_flood_of_routings_stays_behind_the_routings_of_others() {
    let flood: Vec<String> = (0..100).map(|number| format!("a{number:02}@a")).collect();
    let mut backlog = Backlog::default();
    backlog.add(news_of(&Vec::from_iter(flood.iter().map(String::as_str))));
    backlog.add(news_of(&["yan@b", "zoe"]));
    assert_eq!(users(&backlog.next(10).unwrap()), ["yan", "zoe"]);

    // Work that was put off is served a namespace at a time.
    backlog.postpone(&routing("zed@b"));
    assert_eq!(users(&backlog.next(10).unwrap()).len(), 10);
    assert_eq!(users(&backlog.next(10).unwrap()), ["zed"]);
}

#[test]
fn no_stream_of_a_tenants_changes_keeps_other_work_from_its_turn() {
    let mut paused = resource(manifest("wg/x@a", ""));
    paused.paused_until = Some(Rig::new().after(3600));
    let before = resource(manifest("wg/x@a", ""));
    let kinds = ["wp/x@a", "sbr/x@a", "ws/x@a", "ar/x@a"].map(|name| resource(manifest(name, "")));
    let expiring = resource(manifest(
        "ar/x@a",
        "user: ann, expiresAt: '2999-01-01T00:00:00Z'",
    ));
    for changed in kinds.iter().chain([&paused, &expiring]) {
        let mut backlog = Backlog::default();
        backlog.postpone(&routing("old@b"));
        let mut served = Vec::new();
        for round in 0..20 {
            let mut news = if round == 0 {
                news_of(&["new@b"])
            } else {
                News::default()
            };
            news.note(changed, Some(&before));
            assert!(news.urgency() >= Urgency::Users, "{}", changed.id);
            backlog.add(news);
            let work = backlog.next(10).unwrap();
            backlog.note_progress(&work);
            served.extend(users(&work));
        }
        assert!(
            served[..2].contains(&"new".into()) && served.contains(&"old".into()),
            "{}",
            changed.id
        );
    }
}
