//! StarRocks. With a real StarRocks frontend, run these alone.

mod blacklist;
mod classifiers;
mod commands;
mod groups;
mod in_effect;
mod limits;
mod overload;
mod queue;
mod runbook;
mod users;
mod version_4;

use engine_sim::{Engine, Options};
use sluice_e2e::{World, dialect, engine::skip};

const QUEUE_ON: &str = "enableQueryQueueSelect: true, enableGroupLevelQueryQueue: true";

fn simulator() -> Options {
    Options::new(Engine::StarRocks3_5)
}

pub fn is_4_1(world: &World) -> bool {
    world.engine.global("version_comment").starts_with("4.1")
}

/// For a test of what only one release does. A real frontend of the other release skips it.
pub fn on(release: Engine) -> Option<World> {
    let world = dialect::within(release, World::starrocks)?;
    if is_4_1(&world) != (release == Engine::StarRocks4_1) {
        skip("the frontend is of another release");
        return None;
    }
    Some(world)
}

fn on_3_5() -> Option<World> {
    on(Engine::StarRocks3_5)
}

fn on_4_1() -> Option<World> {
    on(Engine::StarRocks4_1)
}

/// A group that Sluice did not make, with this classifier.
fn by_hand(name: &str, classifier: &str) -> String {
    format!(
        "CREATE RESOURCE GROUP {name} TO ({classifier}) WITH ('cpu_weight'='2', 'mem_limit'='10%')"
    )
}

/// The spec of a policy on the group `adhoc`.
fn limit(metric: &str, value: &str) -> String {
    format!(
        "groupRef: {{name: adhoc}}, conditions: [{{metric: {metric}, operator: '>', \
         value: {value}}}], action: CancelQuery"
    )
}
