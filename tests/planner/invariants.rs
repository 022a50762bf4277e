//! The invariants, over random histories on every dialect. The engine in memory also checks each
//! step: it is claimed, and a real engine would allow it.

use std::collections::{BTreeMap, BTreeSet};

use proptest::{prelude::*, sample::subsequence};
use sluice_operator::{
    api::Reason,
    converge::Backlog,
    model::{Depth, ManagedItem, Resource, Scope, Settings, User},
    plan::{Plan, Purpose, Step},
};

use crate::{
    rig::{Rig, USERS, id},
    scenarios::{Event, Manifest, Setting, config, with},
};

fn history(adopts: bool) -> impl Strategy<Value = (Setting, Vec<Event>)> {
    with(move |setting| setting.history(adopts))
}

fn one_spec() -> impl Strategy<Value = (Setting, Vec<Manifest>)> {
    with(Setting::consistent)
}

fn two_specs() -> impl Strategy<Value = (Setting, (Vec<Manifest>, Vec<Manifest>))> {
    with(|setting| (setting.consistent(), setting.consistent()))
}

fn after(setting: Setting, events: &[Event]) -> Rig {
    let mut rig = setting.lived_in();
    rig.play(events);
    rig
}

fn installed(setting: Setting, manifests: &[Manifest]) -> Rig {
    let mut rig = setting.lived_in();
    rig.sync(manifests);
    rig.settle();
    rig
}

/// Every hold of every resource.
fn held(rig: &Rig) -> Vec<ManagedItem> {
    let claims = rig.resources.values().flat_map(|it| it.claims.iter());
    let mut items: Vec<ManagedItem> = claims.flat_map(|claim| claim.items()).collect();
    items.sort();
    items
}

fn changes(plan: &Plan) -> impl Iterator<Item = (ManagedItem, Option<Settings>)> {
    let steps = plan.steps().flat_map(Step::parts);
    steps.map(|step| (step.change.item.clone(), step.change.to.clone()))
}

/// What the engine holds, but for the copies that Doris keeps of a group that is someone's default.
fn without_spare_copies(rig: &Rig, edited: &Rig) -> BTreeMap<ManagedItem, Settings> {
    let mut items = rig.engine.items.clone();
    items.retain(|item, _| {
        let ManagedItem::Group { name, .. } = item else {
            return true;
        };
        let outcome = edited.outcomes.get(&id(&format!("wg/{name}")));
        !outcome.is_some_and(|it| it.notes.iter().any(|note| note.contains("spare copy")))
    });
    items
}

fn is_removal(statement: &str) -> bool {
    statement.starts_with("DROP") || statement.starts_with("REVOKE")
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_history_converges_and_then_is_quiet((setting, events) in history(true)) {
        let mut rig = after(setting, &events);
        rig.settle();
        let plan = rig.plan();
        prop_assert_eq!(Vec::from_iter(changes(&plan)), []);
        for outcome in plan.outcomes.values() {
            prop_assert!(outcome.grown.is_none() && outcome.settled.is_none(), "{outcome:?}");
        }
    }

    #[test]
    fn an_item_that_cannot_be_shared_ends_with_one_holder((setting, events) in history(true)) {
        let mut rig = after(setting, &events);
        rig.play(&[Event::Wait]);
        rig.settle();
        let mut held = held(&rig);
        held.retain(|item| !item.is_shared());
        prop_assert!(held.windows(2).all(|pair| pair[0] != pair[1]), "{held:?}");
    }

    #[test]
    fn deleting_everything_leaves_the_engine_as_it_was((setting, events) in history(false)) {
        let mut rig = after(setting, &events);
        rig.play(&[Event::Wait]);
        rig.sync(&[]);
        rig.settle();
        prop_assert!(rig.resources.is_empty(), "{:#?}", rig.outcomes);
        prop_assert_eq!(&rig.engine.items, &setting.lived_in().engine.items);
    }

    #[test]
    fn what_was_adopted_is_never_dropped((setting, events) in history(true)) {
        let mut rig = after(setting, &events);
        rig.play(&[Event::Wait]);
        rig.sync(&[]);
        rig.settle();
        for item in setting.lived_in().engine.items.keys().filter(|it| it.object().is_some()) {
            prop_assert!(rig.engine.items.contains_key(item), "{item}");
        }
    }

    #[test]
    fn a_pause_sends_nothing_but_releases_every_gate((setting, events) in history(true)) {
        let mut rig = after(setting, &events);
        rig.play(&[Event::Overload(true), Event::Wait, Event::Pass(1000), Event::PauseCluster]);
        rig.settle();
        prop_assert!(rig.sent.iter().all(|step| step.purpose == Purpose::ReleaseGate), "{:?}", rig.sent);
        prop_assert!(rig.resources.values().all(|it| it.engaged.is_empty()));
        let lowered = rig.engine.items.iter().filter(|(item, settings)| {
            item.is_ceiling() && settings.number("BeScanRows") == Some(100)
        });
        prop_assert_eq!(Vec::from_iter(lowered), []);
    }

    /// Once the objects are in place, users do not depend on each other.
    #[test]
    fn a_narrow_plan_has_the_same_steps_for_its_users_as_a_full_one(
        (setting, events) in history(true),
        names in subsequence(USERS.to_vec(), 1..3),
        depth in prop::sample::select(vec![Depth::Protection, Depth::Everything]),
    ) {
        let mut rig = after(setting, &events);
        let objects = Scope::of_objects(Depth::Everything);
        rig.converge(&objects, &mut Backlog::default(), &mut { usize::MAX });
        let full = rig.plan();
        // A rule that changes its kind moves all of its users, between steps of its own.
        prop_assume!(full.steps().all(|step| step.user.is_some() || step.purpose == Purpose::GiveBack));
        prop_assume!(full.steps().all(|step| step.purpose != Purpose::Replace));

        let users: BTreeSet<User> = names.iter().map(|name| name.parse().unwrap()).collect();
        let narrow = rig.plan_for(&rig.listed(), &Scope::of_users(depth, users.clone()));
        for user in &users {
            let of_user = |plan: &Plan| -> Vec<String> {
                let steps = plan.steps().filter(|step| step.user.as_ref() == Some(user));
                steps.flat_map(Step::parts).map(|step| step.change.to_string()).collect()
            };
            prop_assert_eq!(of_user(&narrow), of_user(&full));
        }
        let is_in_scope = |step: &Step| step.user.as_ref().is_none_or(|user| users.contains(user));
        prop_assert!(narrow.steps().all(is_in_scope));
    }

    #[test]
    fn an_edit_needs_none_of_the_objects_that_are_left_out(
        (setting, (a, b)) in two_specs(),
        edited in any::<u16>(),
        names in subsequence(USERS.to_vec(), 0..3),
        depth in prop::sample::select(vec![Depth::Protection, Depth::Policies]),
    ) {
        let mut rig = installed(setting, &a);
        for (index, (name, spec)) in b.iter().enumerate() {
            if edited >> (index % 16) & 1 == 1 {
                rig.apply(name, spec);
            }
        }
        let users = names.iter().map(|name| name.parse().unwrap()).collect();
        rig.assert_that_needed_objects_suffice(Scope::of_users(depth, users));
    }

    #[test]
    fn slices_end_as_one_full_pass_does((setting, (a, b)) in two_specs(), slice in 1..3_usize) {
        let ends = [None, Some(slice)].map(|slice| {
            let mut rig = installed(Setting { slice, ..setting }, &a);
            rig.sync(&b);
            rig.settle();
            let problems: Vec<_> = b.iter().map(|(name, _)| rig.problem(name).cloned()).collect();
            (rig.engine.items.clone(), held(&rig), problems)
        });
        prop_assert_eq!(&ends[0], &ends[1]);
    }

    #[test]
    fn going_from_one_spec_to_another_equals_installing_it_afresh(
        (setting, (a, b)) in two_specs(),
        crash in 0..30_usize,
    ) {
        let mut edited = installed(setting, &a);
        edited.sync(&b);
        edited.pass(&mut crash.clone());
        edited.settle();
        let fresh = installed(setting, &b);
        for (name, _) in &b {
            prop_assert_eq!((name, edited.problem(name), fresh.problem(name)), (name, None, None));
        }
        prop_assert_eq!(without_spare_copies(&edited, &edited), without_spare_copies(&fresh, &edited));
    }

    #[test]
    fn a_crash_at_any_write_removes_nothing_that_a_clean_run_keeps(
        (setting, (a, b)) in two_specs(),
        crash in 0..30_usize,
    ) {
        let mut clean = installed(setting, &a);
        clean.sync(&b);
        clean.sent.clear();
        let mut crashed = clean.clone();
        crashed.pass(&mut crash.clone());
        let allowed = clean.settle();
        for statement in [crashed.statements(), crashed.settle()].concat() {
            prop_assert!(!is_removal(&statement) || allowed.contains(&statement), "{statement}");
        }
        prop_assert_eq!(&crashed.engine.items, &clean.engine.items);
    }

    #[test]
    fn resources_that_vanish_take_nothing_with_them(
        (setting, manifests) in one_spec(),
        vanished in any::<u16>(),
    ) {
        let mut rig = installed(setting, &manifests);
        let before = rig.engine.items.clone();
        let mut bits = (0..16).map(|bit| vanished >> bit & 1 == 1);
        rig.resources.retain(|_, _| bits.next() == Some(false));
        rig.settle();
        // A gate follows the users' default groups, which a role may now decide.
        let is_gate = |item: &ManagedItem| matches!(item, ManagedItem::Binding { rule, .. } if rule.starts_with('p'));
        for item in before.keys().filter(|item| !item.is_value() && !is_gate(item)) {
            prop_assert!(rig.engine.items.contains_key(item), "{item}");
        }
    }

    #[test]
    fn renaming_every_routing_and_policy_sends_nothing(
        (setting, mut manifests) in one_spec(),
        crash in 0..10_usize,
    ) {
        let mut rig = installed(setting, &manifests);
        for (name, _) in &mut manifests {
            if name.starts_with("ar") || name.starts_with("wp") {
                name.push_str("-new");
            }
        }
        rig.sync(&manifests);
        rig.sent.clear();
        rig.pass(&mut crash.clone());
        prop_assert_eq!([rig.statements(), rig.settle()].concat(), [""; 0]);
        prop_assert_eq!(rig.resources.len(), manifests.len());
        rig.sync(&[]);
        rig.settle();
        prop_assert_eq!(&rig.engine.items, &setting.lived_in().engine.items);
    }

    #[test]
    fn an_outage_loses_no_claim((setting, events) in history(false)) {
        let mut rig = after(setting, &events);
        let before = BTreeSet::from_iter(held(&rig));
        rig.offline = Some(Reason::ClusterUnreachable.because("down"));
        prop_assert_eq!(rig.settle(), [""; 0]);
        prop_assert_eq!(BTreeSet::from_iter(held(&rig)), before);
    }

    #[test]
    fn claims_survive_while_the_endpoint_names_another_engine((setting, manifests) in one_spec()) {
        let mut rig = installed(setting, &manifests);
        let mut other = setting.lived_in().engine.clone();
        other.engine = "another".into();
        let first = std::mem::replace(&mut rig.engine, other);
        rig.settle();
        rig.engine = first;
        prop_assert_eq!(rig.settle(), [""; 0]);
        for (name, _) in &manifests {
            prop_assert_eq!(rig.problem(name), None);
        }
        rig.sync(&[]);
        rig.settle();
        prop_assert!(rig.resources.is_empty());
        prop_assert_eq!(&rig.engine.items, &setting.lived_in().engine.items);
    }

    #[test]
    fn observing_sends_nothing_and_foretells_what_applying_sends((setting, (a, b)) in two_specs()) {
        // A gate takes up its users only once they have moved, which is a second plan.
        let has_gate = |(_, spec): &Manifest| spec.contains("overload");
        let [a, b] = [a, b].map(|all| Vec::from_iter(all.into_iter().filter(|it| !has_gate(it))));
        let mut rig = installed(Setting { slice: None, ..setting }, &a);
        rig.sync(&b);
        rig.cluster.observes = true;
        rig.outcomes.clear();
        prop_assert_eq!(rig.settle(), [""; 0]);
        let pending: BTreeSet<String> = rig.outcomes.values().flat_map(|it| it.pending.clone()).collect();
        rig.cluster.observes = false;
        prop_assert_eq!(pending, BTreeSet::from_iter(rig.settle()));
        rig.sync(&[]);
        rig.settle();
        prop_assert_eq!(&rig.engine.items, &setting.lived_in().engine.items);
    }

    #[test]
    fn the_order_of_the_resources_does_not_change_who_gets_what((setting, events) in history(false)) {
        let rig = after(setting, &events);
        let planned = |resources: &[Resource]| {
            BTreeSet::from_iter(changes(&rig.plan_for(resources, &Scope::everything())))
        };
        let mut reversed = rig.listed();
        reversed.reverse();
        prop_assert_eq!(planned(&rig.listed()), planned(&reversed));
    }
}
