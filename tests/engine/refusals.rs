//! The count of refused queries, by which a gate knows that a surge is over.

use sluice_operator::engine::connection::Connection;

use crate::rig::{FAMILIES, Rig};

/// Returns a query whose failure the engine counts together with those that a gate causes.
async fn prepare_refusal(rig: &mut Rig) -> &'static str {
    if !rig.is_starrocks() {
        let rule = "PROPERTIES ('sql'='rig_[u]nwanted', 'global'='true')";
        rig.create("SQL_BLOCK_RULE rig_refuse", rule).await;
        return "SELECT 'rig_unwanted'";
    }
    rig.create("DATABASE rig_db", "").await;
    rig.sql("CREATE TABLE rig_db.t (k INT) DISTRIBUTED BY HASH(k) BUCKETS 1")
        .await;
    rig.sql("INSERT INTO rig_db.t VALUES (1)").await;
    "SELECT /*+ SET_VAR(query_timeout = 1) */ sleep(5) FROM rig_db.t"
}

#[tokio::test]
async fn the_count_has_just_the_refusals_since_it_began() {
    for mut rig in Rig::each_of(&FAMILIES).await {
        let query = prepare_refusal(&mut rig).await;
        let mut counter = rig.engine.refusal_counter(&rig.target).unwrap();
        let mut client = Connection::open(&rig.target).await.unwrap();
        for expected in [0, 1, 2] {
            assert!(client.query(query).await.is_err());
            // A frontend counts a failure after it has replied, but before the next statement.
            client.query("SHOW DATABASES").await.unwrap();
            let totals = counter.count().await.unwrap();
            assert_eq!(totals.of("default_wg"), expected);
        }
        rig.clean_up().await;
    }
}
