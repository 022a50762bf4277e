//! A window that opens and another that closes by the real clock. That takes up to a minute, so
//! only a real frontend gets this test. The planner's tests do the same with a given clock.

use k8s_openapi::jiff::{SignedDuration, Timestamp, tz::TimeZone};
use sluice_e2e::engine::{real_frontend, skip};
use sluice_e2e::{World, eventually, group, schedule};

use super::{json, sluice, with_users};

fn slots(world: &World, name: &str) -> String {
    if world.engine.is_starrocks {
        let [slots] = world
            .engine
            .resource_group(name, ["concurrency_limit"])
            .unwrap();
        return slots;
    }
    world.engine.group(name).unwrap()["max_concurrency"].clone()
}

pub fn windows_open_and_close_while_a_new_user_gets_the_default_group() {
    if real_frontend().is_none() {
        return skip("it waits for the next minute");
    }
    let world = with_users();
    let soon = Timestamp::now() + SignedDuration::from_secs(80);
    let boundary = Timestamp::from_second(soon.as_second() / 60 * 60).unwrap();
    let [before, at, after] = [-1, 0, 1].map(|hours| {
        let time = boundary + SignedDuration::from_hours(hours);
        time.to_zoned(TimeZone::UTC).strftime("%H:%M").to_string()
    });
    for (name, from, to, target) in [
        ("day", &before, &at, "adhoc"),
        ("night", &at, &after, "slow"),
    ] {
        let spec = format!(
            "timeZone: UTC, windows: [{{from: '{from}', to: '{to}'}}], \
             groups: [{{groupRef: {{name: {target}}}, set: {{maxConcurrency: 7}}}}]"
        );
        world.install(schedule(name), &spec);
    }
    world.event(group("adhoc"), "Applied", &["maxConcurrency: 1 -> 7"]);
    assert_eq!([slots(&world, "adhoc"), slots(&world, "slow")], ["7", "1"]);

    world.engine.add_user("carol");
    sluice(&world, "doctor").says(2, &["UnlimitedGroup"]);
    eventually(|| {
        let explained = json(&world, "explain --user carol");
        anyhow::ensure!(explained["group"] == "adhoc", "{explained}");
        Ok(())
    });

    let wait = boundary.duration_since(Timestamp::now());
    std::thread::sleep(wait.try_into().unwrap_or_default());
    world.event(group("adhoc"), "Applied", &["maxConcurrency: 7 -> 1"]);
    world.event(group("slow"), "Applied", &["maxConcurrency: 1 -> 7"]);
    assert_eq!([slots(&world, "adhoc"), slots(&world, "slow")], ["1", "7"]);
    world.assert_no_event("DriftRepaired");
}
