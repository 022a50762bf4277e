//! Each statement leaves a row in the engine's audit log, so an idle cluster is asked very little.

use std::collections::BTreeMap;

use anyhow::ensure;
use engine_sim::Options;
use sluice_e2e::world::ACCOUNT;
use sluice_e2e::{World, eventually};

use crate::gated;

const SHOW_GROUPS: &str = "SHOW WORKLOAD GROUPS";
/// Each whole sample begins with this.
const SHOW_FRONTENDS: &str = "SHOW FRONTENDS";
const FRONTENDS: usize = 3;

fn only_sampling() -> Option<World> {
    let world = World::simulated(Options {
        frontends: FRONTENDS,
        ..Options::default()
    })?;
    world.connect("resyncInterval: 1h, rejectionInterval: 0s, sampleInterval: 100ms");
    Some(world)
}

/// Waits until the statements from one whole sample to the next hold this many glances at each
/// frontend, and nothing else but that sample. The sample stands for 30 ticks, in which a busy
/// cluster would get 30 samples.
fn settles_at(world: &World, glances: usize) {
    let simulator = world.engine.simulator();
    simulator.take_statements();
    eventually(|| {
        let mut statements = simulator.statements();
        statements.retain(|statement| statement.user == ACCOUNT);
        let mut rounds = statements.rsplit(|statement| statement.text == SHOW_FRONTENDS);
        let mut counts = BTreeMap::new();
        for statement in rounds.nth(1).unwrap_or_default() {
            *counts.entry(statement.text.as_str()).or_insert(0) += 1;
        }
        let shows = counts.remove(SHOW_GROUPS);
        let selects: usize = counts.values().sum();
        ensure!(
            shows == Some((glances + 1) * FRONTENDS) && selects == 3,
            "{shows:?} and {counts:?}"
        );
        Ok(())
    });
}

#[test]
fn without_a_gate_it_gets_one_sample_and_one_glance_in_30_ticks() {
    let Some(world) = only_sampling() else {
        return;
    };
    settles_at(&world, 1);

    world.engine.add_user("ann");
    let _query = world.engine.hold_slot("ann", "normal");
    let running = "sluice_group_running_queries group=normal";
    world.operator().exports(&[(running, &[1])]);
    settles_at(&world, 0);
}

#[test]
fn with_a_gate_it_gets_one_statement_for_each_frontend_at_each_tick() {
    let Some(world) = only_sampling() else {
        return;
    };
    world.engine.add_user(gated::USER);
    gated::install(&world, "1s");
    settles_at(&world, 29);

    let _queries = gated::overload(&world);
    gated::shows(&world, "Overloaded");
}
