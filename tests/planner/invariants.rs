//! The invariants, over random histories. The rig checks every step besides: it is claimed, and the engine allows it.

use proptest::prelude::*;
use sluice_operator::{
    api::Reason,
    model::{Resource, Slot},
    plan::plan,
};

use crate::{
    rig::id,
    scenarios::{config, consistent, history, lived_in},
};

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_history_converges_and_then_is_quiet(events in history(true)) {
        let mut rig = lived_in();
        rig.play(&events);
        rig.settle();
        let plan = rig.plan();
        prop_assert!(plan.steps.is_empty());
        prop_assert!(plan.outcomes.iter().all(|outcome| outcome.grown.is_none() && outcome.settled.is_none()));
    }

    #[test]
    fn a_slot_that_cannot_be_shared_ends_with_one_holder(events in history(true)) {
        let mut rig = lived_in();
        rig.play(&events);
        rig.settle();
        let mut held: Vec<&Slot> = rig.resources.values().flat_map(|it| it.claim.slots()).filter(|it| !it.is_shared()).collect();
        held.sort();
        prop_assert!(held.windows(2).all(|pair| pair[0] != pair[1]), "{held:?}");
    }

    #[test]
    fn deleting_everything_ends_and_leaves_the_engine_as_it_was(events in history(true)) {
        let (mut rig, before) = (lived_in(), lived_in().engine.slots);
        rig.play(&events);
        rig.sync(&[]);
        rig.settle();
        prop_assert!(rig.resources.is_empty(), "{:#?}", rig.outcomes);
        prop_assert_eq!(rig.engine.slots, before);
    }

    #[test]
    fn going_from_one_spec_to_another_equals_installing_it_afresh(a in consistent(), b in consistent(), crash in 0..30_usize) {
        let (mut edited, mut fresh) = (lived_in(), lived_in());
        edited.sync(&a);
        edited.settle();
        edited.sync(&b);
        edited.pass(&mut crash.clone());
        edited.settle();
        fresh.sync(&b);
        fresh.settle();
        for (name, _) in &b {
            prop_assert_eq!((name, edited.problem(name), fresh.problem(name)), (name, None, None));
        }
        // Doris keeps every copy of a group that is someone's default.
        let spare = |slot: &Slot| matches!(slot, Slot::Group { name, .. }
            if !edited.outcomes[&id(&format!("wg/{}", if **name == *"old" { "normal" } else { name }))].notes.is_empty());
        let kept = |rig: &crate::rig::Rig| rig.engine.slots.clone().into_iter().filter(|(slot, _)| !spare(slot)).collect::<Vec<_>>();
        prop_assert_eq!(kept(&edited), kept(&fresh));
    }

    #[test]
    fn a_crash_at_any_write_removes_nothing_that_a_clean_run_keeps(a in consistent(), b in consistent(), crash in 0..30_usize) {
        let mut clean = lived_in();
        clean.sync(&a);
        clean.settle();
        clean.sync(&b);
        clean.sent.clear();
        let mut crashed = clean.clone();
        crashed.pass(&mut crash.clone());
        let removals = |sent: Vec<String>| sent.into_iter().filter(|it| it.starts_with("DROP") || it.starts_with("REVOKE"));
        let before: Vec<String> = crashed.sent.iter().map(|step| step.statements[0].text.clone()).collect();
        let allowed: Vec<String> = removals(clean.settle()).collect();
        for removal in removals(before).chain(removals(crashed.settle())) {
            prop_assert!(allowed.contains(&removal), "{removal}");
        }
        prop_assert_eq!(crashed.engine.slots, clean.engine.slots);
    }

    #[test]
    fn resources_that_vanish_take_nothing_with_them(manifests in consistent(), vanished in any::<u16>()) {
        let mut rig = lived_in();
        rig.sync(&manifests);
        rig.settle();
        let (before, mut bits) = (rig.engine.slots.clone(), (0..16).map(|bit| vanished >> bit & 1 == 1));
        rig.resources.retain(|_, _| bits.next() == Some(false));
        rig.settle();
        prop_assert!(before.keys().filter(|slot| !slot.is_value()).all(|slot| rig.engine.slots.contains_key(slot)));
    }

    #[test]
    fn renaming_every_routing_and_policy_sends_nothing(manifests in consistent(), crash in 0..10_usize) {
        let mut rig = lived_in();
        rig.sync(&manifests);
        rig.settle();
        let renamed = |name: &String| if name.starts_with("ar") || name.starts_with("wp") { format!("{name}-new") } else { name.clone() };
        let manifests: Vec<_> = manifests.iter().map(|(name, spec)| (renamed(name), spec.clone())).collect();
        rig.sync(&manifests);
        rig.sent.clear();
        rig.pass(&mut crash.clone());
        prop_assert!(rig.sent.is_empty());
        prop_assert_eq!(rig.settle(), Vec::<String>::new());
        prop_assert_eq!(rig.resources.len(), manifests.len());
        rig.sync(&[]);
        rig.settle();
        prop_assert_eq!(rig.engine.slots, lived_in().engine.slots);
    }

    #[test]
    fn an_outage_loses_no_claim(events in history(false)) {
        let mut rig = lived_in();
        rig.play(&events);
        let held = |rig: &crate::rig::Rig| rig.resources.values().flat_map(|it| it.claim.slots().cloned()).collect::<std::collections::BTreeSet<_>>();
        let before = held(&rig);
        rig.offline = Some(Reason::ClusterUnreachable.because("down"));
        prop_assert_eq!(rig.settle(), Vec::<String>::new());
        prop_assert_eq!(held(&rig), before);
    }

    #[test]
    fn observing_sends_nothing_and_foretells_what_applying_sends(a in consistent(), b in consistent()) {
        let mut rig = lived_in();
        rig.sync(&a);
        rig.settle();
        rig.sync(&b);
        rig.circumstances.held = Some(Reason::Observing.because("observing"));
        rig.outcomes.clear();
        prop_assert_eq!(rig.settle(), Vec::<String>::new());
        let pending: std::collections::BTreeSet<String> = rig.outcomes.values().flat_map(|it| it.pending.clone()).collect();
        rig.circumstances.held = None;
        prop_assert_eq!(pending, rig.settle().into_iter().collect());
        rig.sync(&[]);
        rig.settle();
        prop_assert_eq!(rig.engine.slots, lived_in().engine.slots);
    }

    #[test]
    fn the_order_of_the_resources_does_not_change_who_gets_what(events in history(false)) {
        let mut rig = lived_in();
        rig.play(&events);
        let changes = |resources: Vec<&Resource>| {
            let steps = plan(&resources, Ok(&rig.engine), &rig.circumstances).steps;
            steps.into_iter().map(|step| (step.change.slot, step.change.to)).collect::<std::collections::BTreeSet<_>>()
        };
        prop_assert_eq!(changes(rig.resources.values().collect()), changes(rig.resources.values().rev().collect()));
    }
}
