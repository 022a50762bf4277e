//! The API server deletes a resource outright if it had no finalizer when the request arrived, even
//! if Sluice adds one before that request ends. The claim that came with it must not be lost.

use std::{net::TcpListener, thread, time::Duration};

use anyhow::ensure;
use serde_json::json;
use sluice_e2e::{Id, World, group, wait::eventually};

const SLOW: &str = "slow-to-delete";

/// Deletes `slow`, and runs `meanwhile` while that request waits for a webhook that never answers.
fn while_deleting(world: &World, slow: Id, meanwhile: impl FnOnce()) {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let name = format!("{}.example.com", world.name);
    world.kubectl(&[
        "label",
        slow.kind.name,
        slow.name,
        &format!("{SLOW}={}", world.name),
    ]);
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [{
            "name": name,
            "clientConfig": {"url": format!("https://{}", silent.local_addr().unwrap())},
            "objectSelector": {"matchLabels": {SLOW: world.name}},
            "rules": [{
                "operations": ["DELETE"],
                "apiGroups": ["sluice.dev"],
                "apiVersions": ["*"],
                "resources": ["*"],
            }],
            "failurePolicy": "Ignore",
            "timeoutSeconds": 30,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }],
    });
    world.create_object(&configuration);

    // A dry run shows when the API server has taken in the webhook.
    silent.set_nonblocking(true).unwrap();
    let arguments = ["delete", slow.kind.name, slow.name, "--dry-run=server"];
    thread::scope(|scope| {
        loop {
            let dry_run = scope.spawn(|| world.kubectl(&arguments));
            let mut was_called = false;
            while !dry_run.is_finished() {
                was_called |= silent.accept().is_ok();
                thread::sleep(Duration::from_millis(10));
            }
            if was_called {
                break;
            }
        }
    });

    silent.set_nonblocking(false).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| world.delete(slow));
        let call = silent.accept().unwrap();
        meanwhile();
        drop((call, silent));
    });
    world.gone(slow);
    world.kubectl(&["delete", "validatingwebhookconfiguration", &name]);
}

/// Makes `first` hand group adhoc over to `second` while `second` is being deleted.
fn hand_over_into_a_deletion(world: &World) {
    while_deleting(world, group("second"), || {
        world.remove(group("first"));
        world.ready(group("second"));
    });
}

fn world_with_rivals(names: &[&str]) -> World {
    let world = World::start();
    world.install(group("first"), "name: adhoc, maxConcurrency: 1");
    for name in names {
        world.apply(group(name), "name: adhoc, maxConcurrency: 2");
        world.reports(group(name), "Conflict", &["first"]);
    }
    world
}

fn has_dropped(world: &World) -> bool {
    let writes = world.engine.proxy.writes();
    writes.iter().any(|sql| sql.starts_with("DROP"))
}

#[test]
fn its_claim_is_handed_on() {
    let world = world_with_rivals(&["second", "third"]);
    hand_over_into_a_deletion(&world);
    world.ready(group("third"));
    assert!(!has_dropped(&world));
}

#[test]
fn its_object_is_dropped() {
    let world = world_with_rivals(&["second"]);
    hand_over_into_a_deletion(&world);
    eventually(|| {
        ensure!(has_dropped(&world), "the group is still there");
        Ok(())
    });
}
