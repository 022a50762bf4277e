//! `sluice top` and `sluice kill`.

use std::thread;

use anyhow::ensure;
use serde_json::{Value, json};
use sluice_e2e::engine::LongQuery;
use sluice_e2e::{World, eventually, group};

use super::{json, sluice, with_users};
use crate::metrics::{load, three_frontends};

/// The user and the state of each query, sorted. A real frontend also has queries of its own.
fn states(sample: &Value) -> Vec<String> {
    let mut states = Vec::new();
    for query in sample["queries"].as_array().unwrap() {
        if query["sql"].as_str().unwrap().contains("sleep") {
            let [user, state] = ["user", "state"].map(|key| query[key].as_str().unwrap_or("?"));
            states.push(format!("{user} {state}"));
        }
    }
    states.sort();
    states
}

#[track_caller]
fn wait_for_states(world: &World, expected: &[&str]) {
    eventually(|| {
        let states = states(&json(world, "top"));
        ensure!(states == expected, "{states:?}");
        Ok(())
    });
}

#[track_caller]
fn wait_until_ended(queries: &[LongQuery]) {
    eventually(|| {
        ensure!(queries.iter().all(LongQuery::has_ended), "a query lives on");
        Ok(())
    });
}

pub fn top_lists_every_query_and_sums_them_by_user() {
    let world = with_users();
    let _queries = world.engine.hold_slots::<2>("ann", "adhoc");
    let bob = world.engine.sign_in("bob");
    let (leave_queue, table) = if world.engine.is_starrocks {
        (
            "SET enable_query_queue = false",
            world.engine.table_for("bob"),
        )
    } else {
        ("SET bypass_workload_group = true", "numbers('number'='1')")
    };
    bob.query(leave_queue).unwrap();
    let bypassing = thread::spawn(move || bob.query(&format!("SELECT sleep(120) FROM {table}")));
    wait_for_states(&world, &["ann running", "ann waiting", "bob bypassing"]);

    let of_ann = json(&world, "top --user ann");
    assert_eq!(states(&of_ann), ["ann running", "ann waiting"]);
    let sum = &of_ann["users"][0];
    assert_eq!(
        json!([sum["name"], sum["running"], sum["waiting"]]),
        json!(["ann", 1, 1])
    );
    assert_eq!(states(&json(&world, "top --group slow")), [""; 0]);
    assert_eq!(states(&json(&world, "top --longer-than 1h")), [""; 0]);
    sluice(&world, "top --by user").says(0, &["BYPASSING", "ann ", "bob "]);
    sluice(&world, "top --group fast").says(1, &["no group fast", "adhoc"]);

    sluice(&world, "kill --user bob --yes").says(0, &["bypassing", "Ended 1 query"]);
    assert!(bypassing.join().unwrap().is_err());
}

pub fn kill_ends_what_it_has_shown_and_nothing_else() {
    let world = with_users();
    let of_bob = [world.engine.hold_slot("bob", "adhoc")];
    let of_ann = world.engine.hold_slots::<2>("ann", "adhoc");
    let all = ["ann waiting", "ann waiting", "bob running"];
    wait_for_states(&world, &all);

    sluice(&world, "kill").says(1, &["--user"]);
    sluice(&world, "kill --user ann --dry-run").says(0, &["This ends 2 queries"]);
    let ask = |answer| world.sluice(&["kill", "--user=ann"], answer);
    ask("n\n").says(1, &["SELECT sleep(120)", "nothing was changed"]);
    ask("").says(1, &["nothing was changed"]);
    sluice(&world, "kill --group slow --yes").says(0, &["No query matches"]);
    let id = of_bob[0].id();
    let with_a_typo = format!("kill --query {id} --query x'y --yes");
    sluice(&world, &with_a_typo).says(1, &["no query has the id x'y"]);
    wait_for_states(&world, &all);

    ask("y\n").says(0, &["Ended 2 queries"]);
    wait_until_ended(&of_ann);
    assert!(!of_bob[0].has_ended());
    sluice(&world, &format!("kill --query {id} --yes")).says(0, &["Ended 1 query"]);
    wait_until_ended(&of_bob);
}

#[test]
fn all_of_many_queries_on_every_frontend_are_listed_and_ended_with_no_operator() {
    let Some(mut world) = three_frontends() else {
        return;
    };
    world.install(group("adhoc"), "maxConcurrency: 13, maxQueueSize: 1");
    world.crash_operator();
    let queries = load(&world, &[0, 1, 2].repeat(14));
    let states = states(&json(&world, "top"));
    let running = states.iter().filter(|state| *state == "ann running");
    assert_eq!((running.count(), states.len()), (39, 42));
    let text = sluice(&world, "top --once").says(0, &[]).stdout;
    assert_eq!(text.matches("SELECT sleep").count(), 42);

    sluice(&world, "kill --group adhoc --yes").says(0, &["Ended 42 queries"]);
    wait_until_ended(&queries);
}
