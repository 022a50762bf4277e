//! How many connections Sluice makes, and what happens when they fail.

use engine_sim::{Engine as Release, Fault};
use futures::future::join_all;
use sluice_operator::{
    api::Reason,
    engine::{connection::Connection, is_outage},
    model::{Depth, Settings, Value},
};

use crate::rig::{FAMILIES, Rig, SLUICE, eventually, statement, target, users};

async fn read_many_at_once(rig: &Rig) {
    join_all((0..60).map(|_| rig.protection(&[]))).await;
}

#[tokio::test]
async fn an_account_that_is_limited_to_eight_connections_gets_two() {
    for release in FAMILIES {
        let mut rig = Rig::simulated(release).await;
        rig.limit_connections(SLUICE, 8).await;
        rig.everything().await;
        read_many_at_once(&rig).await;
        assert_eq!(rig.engine.parallelism(), 2);
        let connections = rig.simulator.connections_of(SLUICE);
        assert_eq!((connections.opened, connections.refused), (2, 0));

        rig.limit_connections(SLUICE, 200).await;
        rig.everything().await;
        assert_eq!(rig.engine.parallelism(), 48);
    }
}

#[tokio::test]
async fn a_refused_extra_connection_is_no_error_and_is_not_tried_again_at_once() {
    for release in FAMILIES {
        let mut rig = Rig::simulated(release).await;
        rig.limit_connections(SLUICE, 8).await;
        let same_account = target(&rig.simulator.address(0).to_string(), SLUICE);
        let mut others = Vec::new();
        while let Ok(connection) = Connection::open(&same_account).await {
            others.push(connection);
        }
        let refused = || rig.simulator.connections_of(SLUICE).refused;
        let before = refused();
        let started = std::time::Instant::now();
        for _ in 0..5 {
            read_many_at_once(&rig).await;
        }
        let allowed = 1 + started.elapsed().as_secs() as usize / 5;
        assert!(refused() - before <= allowed, "{release:?}");
    }
}

#[tokio::test]
async fn enough_connections_for_a_resync_stay_warm_and_the_rest_are_closed() {
    let rig = Rig::simulated(Release::Doris4).await;
    rig.everything().await;
    let open = || rig.simulator.connections_of(SLUICE).open;
    rig.simulator.inject("SHOW WORKLOAD GROUPS", Fault::Stall);
    tokio::join!(read_many_at_once(&rig), async {
        eventually("the pool is full", || open() == 48).await;
        rig.simulator.clear_faults();
    });
    eventually("ten are left", || open() == 10).await;
    rig.everything().await;
    assert_eq!(rig.simulator.connections_of(SLUICE).opened, 48);
}

#[tokio::test]
async fn a_read_that_is_stuck_holds_up_no_other_and_dropping_it_costs_no_connection() {
    let rig = Rig::simulated(Release::Doris4).await;
    rig.everything().await;
    rig.simulator.inject("SHOW ALL PROPERTIES", Fault::Stall);
    tokio::select! {
        _ = rig.everything() => panic!("the read was to be stuck"),
        () = async {
            eventually("the read is stuck", || rig.simulator.stalled() == 1).await;
            rig.protection(&[]).await;
        } => {}
    }
    rig.simulator.clear_faults();
    rig.everything().await;
    let connections = rig.simulator.connections_of(SLUICE);
    assert_eq!(connections.open, connections.opened);
}

#[tokio::test]
async fn connections_that_were_closed_while_idle_are_no_outage_but_a_stopped_frontend_is() {
    for release in FAMILIES {
        let rig = Rig::simulated(release).await;
        let before = rig.everything().await;
        rig.simulator.restart(0).unwrap();
        assert_eq!(rig.everything().await.items, before.items);

        rig.simulator.stop(0);
        let reply = rig.engine.read(Depth::Protection, &users(&[])).await;
        assert_eq!(reply.unwrap_err().reason, Reason::ClusterUnreachable);
    }
}

#[tokio::test]
async fn another_cluster_behind_the_same_address_is_an_outage() {
    for release in FAMILIES {
        let rig = Rig::simulated(release).await;
        let root = target(&rig.simulator.address(0).to_string(), "root");
        let engine = sluice_operator::engine::connect(&root).await.unwrap();
        let snapshot = rig.everything().await;
        rig.simulator.replace_cluster().unwrap();

        let problem = engine
            .read(Depth::Protection, &users(&[]))
            .await
            .unwrap_err();
        assert!(is_outage(&problem));
        assert!(problem.message.contains("another cluster"), "{problem}");
        let timeout = Settings::default().with("queryTimeout", Value::Millis(9000));
        let write = statement("set/queryTimeout/root", timeout, &snapshot);
        assert_eq!(engine.run(&write, &|| true).await, Err(problem));
        assert!(
            !rig.simulator
                .statements()
                .iter()
                .any(|it| it.text == write.text)
        );
    }
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_not_repeated() {
    for release in FAMILIES {
        let rig = Rig::simulated(release).await;
        let timeout = Settings::default().with("queryTimeout", Value::Millis(9000));
        let write = statement("set/queryTimeout/root", timeout, &rig.everything().await);
        rig.simulator.inject(&write.text, Fault::LoseReply);
        rig.take_statements();
        assert!(is_outage(
            &rig.engine.run(&write, &|| true).await.unwrap_err()
        ));
        assert_eq!(rig.take_statements(), [write.text]);
    }
}
