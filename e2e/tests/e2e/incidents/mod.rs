//! The commands for an incident. Most tests are repeated on Doris 2.1 and on StarRocks.

mod actions;
mod night;
mod queries;
mod tenants;

use serde_json::Value;
use sluice_e2e::{World, group, routing};

use crate::starrocks::is_4_1;

/// Runs a command whose arguments have no spaces.
#[track_caller]
fn sluice(world: &World, line: &str) -> sluice_e2e::command::Ran {
    world.sluice(&line.split(' ').collect::<Vec<_>>(), "")
}

#[track_caller]
fn json(world: &World, line: &str) -> Value {
    let ran = sluice(world, &format!("{line} -o json")).says(0, &[]);
    serde_json::from_str(&ran.stdout).unwrap()
}

/// Has the groups `adhoc` and `slow`, with one slot and a queue each. Everyone is routed to
/// `adhoc`, and Ann has a routing of her own as well.
fn with_users() -> World {
    let world = World::start();
    let mut limits = "maxConcurrency: 1, maxQueueSize: 5, queueTimeout: 5m";
    if world.engine.is_starrocks {
        // On 4.1, queries wait only in the queue that all groups share.
        let queue = if is_4_1(&world) {
            "queryQueueConcurrencyLimit: 1"
        } else {
            "enableGroupLevelQueryQueue: true"
        };
        world.connect(&format!(
            "enableQueryQueueSelect: true, enableSqlBlacklist: true, {queue}"
        ));
        limits = "maxConcurrency: 1";
    }
    world.engine.add_user("ann");
    world.engine.add_user("bob");
    world.apply(group("adhoc"), limits);
    world.apply(group("slow"), limits);
    let to_adhoc = "defaultGroupRef: {name: adhoc}";
    world.apply(routing("all"), &format!("allUsers: true, {to_adhoc}"));
    world.apply(routing("ann"), &format!("user: ann, {to_adhoc}"));
    world.all_ready();
    world
}

macro_rules! on_each_engine {
    ($($module:ident::$test:ident)+) => {
        on_each_engine!(@on doris_4, |test: fn()| test(), $($module::$test)+);
        on_each_engine!(@on doris_2_1, |test| dialect::on(Engine::Doris2_1, test), $($module::$test)+);
        on_each_engine!(@on starrocks, |test| dialect::within(Engine::StarRocks3_5, test), $($module::$test)+);
        on_each_engine!(@on starrocks_4_1, |test| dialect::within(Engine::StarRocks4_1, test), $($module::$test)+);
    };
    (@on $engine:ident, $run:expr, $($module:ident::$test:ident)+) => {
        mod $engine {
            #[allow(unused_imports)]
            use {engine_sim::Engine, sluice_e2e::dialect};
            $(#[test]
            fn $test() {
                ($run)(super::$module::$test);
            })+
        }
    };
}

on_each_engine! {
    actions::a_throttle_wins_over_the_users_routing_and_then_goes_without_a_trace
    actions::a_users_queries_are_blocked_until_that_is_lifted
    actions::a_blocked_statement_is_refused_from_anyone_and_no_other_is
    night::windows_open_and_close_while_a_new_user_gets_the_default_group
    queries::top_lists_every_query_and_sums_them_by_user
    queries::kill_ends_what_it_has_shown_and_nothing_else
}
