//! A commit that is visible in PostgreSQL, but that the synchronous standby does not have.

use serde_json::json;

use super::relay::{Mishap, Relay};
use super::{PATIENT, config, nodes};
use crate::support::postgres::{Cluster, Database};
use crate::support::{Daemon, column, eventually};

const WAITERS: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

/// No standby ever comes, so commits wait until the names are empty again.
fn await_standbys(database: &Database, names: &str) {
    database.run(&format!("ALTER SYSTEM SET synchronous_standby_names = '{names}'"));
    database.cluster.must(&["restart"]);
}

async fn until_waiting(database: &Database, statement: &str, count: usize) {
    let sql = format!("SELECT count(*) {WAITERS} AND query LIKE '%{statement}%'");
    eventually("they wait for the standby", async || {
        database.run(&sql) == count.to_string()
    })
    .await;
}

#[tokio::test]
async fn it_is_neither_acknowledged_nor_shown_until_the_standby_has_it() {
    let database = Cluster::start().database("").for_log();
    database.run(&format!("ALTER ROLE {} SET synchronous_commit = local", database.name));
    let [writer, reader, mut joiner] = nodes(&database, "").await;
    joiner.kill();
    let mut writing = writer.root().await;
    let mut reading = reader.root().await;
    reading.run("DEFINE TABLE t; LIVE SELECT VALUE id FROM t").await;

    let interruptions: [&dyn Fn(); 3] = [
        &|| drop(database.run(&format!("SELECT pg_terminate_backend(pid) {WAITERS}"))),
        &|| drop(database.run(&format!("SELECT pg_cancel_backend(pid) {WAITERS}"))),
        &|| database.cluster.must(&["restart", "-m", "immediate"]),
    ];
    for (id, interrupt) in interruptions.into_iter().enumerate() {
        await_standbys(&database, "standby");
        let create = format!("CREATE t:{id}");
        let mut write = std::pin::pin!(writing.run(&create));
        let meanwhile = async {
            until_waiting(&database, "lq.commit", 1).await;
            interrupt();
            until_waiting(&database, "FOR KEY SHARE", 2).await;
            assert_eq!(reading.run(&format!("SELECT * FROM t:{id}")).await, json!([]));
            if id == 2 {
                std::fs::remove_dir_all(joiner.path("data")).unwrap();
                joiner.respawn(Daemon::command(&joiner.path("")));
                until_waiting(&database, "FOR KEY SHARE", 3).await;
            }
        };
        tokio::select! {
            _ = &mut write => panic!("the write was acknowledged"),
            () = meanwhile => {}
        }
        await_standbys(&database, "");
        write.await;
        assert_eq!(column(&reading.settle().await, "result"), json!([format!("t:{id}")]));
    }
    assert!(joiner.listens().await);
}

#[tokio::test]
async fn a_resent_commit_that_is_found_in_the_log_still_waits_for_the_standby() {
    let database = Cluster::start().database("").for_log();
    let relay = Relay::to(&database).await;
    let node = Daemon::with_config(&config(&relay.url, PATIENT)).await;
    let mut root = node.root().await;
    await_standbys(&database, "standby");
    eventually("it reconnects", async || {
        node.log().contains("the cluster's log is back")
    })
    .await;
    relay.arm(Mishap::Cut);
    let mut write = std::pin::pin!(root.run("CREATE ONLY t:1"));
    let meanwhile = async {
        until_waiting(&database, "lq.commit", 1).await;
        // The first attempt ends while the second waits for its lock.
        let resent = "SELECT FROM pg_stat_activity WHERE wait_event = 'advisory'";
        let end_first = format!("SELECT pg_terminate_backend(pid) {WAITERS} AND EXISTS ({resent})");
        eventually("it is sent again", async || database.run(&end_first) == "t").await;
        until_waiting(&database, "FOR KEY SHARE", 1).await;
    };
    tokio::select! {
        _ = &mut write => panic!("the write was acknowledged"),
        () = meanwhile => {}
    }
    await_standbys(&database, "");
    assert_eq!(write.await["id"], "t:1");
}
