//! A backend whose query we give up on must not go on waiting.

use std::process::Stdio;

use super::node_config;
use crate::support::postgres::{Cluster, Database};
use crate::support::{Daemon, eventually};

async fn until_count(database: &Database, condition: &str, count: &str) {
    let sql = format!("SELECT count(*) FROM pg_stat_activity WHERE {condition}");
    eventually(&format!("{count} with {condition}"), async || {
        database.run(&sql) == count
    })
    .await;
}

#[tokio::test]
async fn a_query_that_times_out_is_cancelled() {
    let database = Cluster::start().database("").for_log();
    let mut node = Daemon::with_config(&(node_config(&database.url()) + "timeout = '80s'")).await;
    std::fs::write(
        node.path("config.toml"),
        node_config(&database.url()) + "timeout = '1s'",
    )
    .unwrap();
    node.restart().await;
    database.run(
        "ALTER TABLE lq.log RENAME TO moved;
        CREATE VIEW lq.log AS SELECT * FROM lq.moved WHERE (SELECT pg_sleep(600)) IS NULL;
        GRANT ALL ON lq.log TO PUBLIC",
    );
    eventually("it cancels", async || {
        database
            .cluster
            .log()
            .contains("canceling statement due to user request")
    })
    .await;
}

#[tokio::test]
async fn a_sidecar_that_stops_while_it_waits_leaves_no_backend_and_no_slot() {
    let database = Cluster::start().database("CREATE TABLE t (id int PRIMARY KEY)");
    database.publish(&["t"]);
    // Making the slot waits for this transaction.
    let mut psql = database.psql();
    let mut open = psql
        .args(["-c", "SELECT txid_current(), pg_sleep(600)"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    until_count(&database, "wait_event = 'PgSleep'", "1").await;
    let mut daemon = Daemon::with_config(&database.section(&["t"])).await;
    until_count(&database, "wait_event_type = 'Lock'", "1").await;
    daemon.signal("TERM");
    daemon.exited().await;
    until_count(&database, "application_name = 'lqrouter'", "0").await;
    assert_eq!(database.slots("count(*)"), "0");
    open.kill().unwrap();
    open.wait().unwrap();
}
