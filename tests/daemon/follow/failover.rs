//! Standbys: following one, and going on after one is promoted. What PostgreSQL allows depends on its version.

use serde_json::{Value, json};

use super::{Database, Sidecar, assert_mirrored, lqrouter, subscribe};
use crate::support::postgres::{Cluster, version};
use crate::support::{column, eventually};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)";

fn primary_and_standby(schema: &str) -> (Database, Database) {
    let primary = Cluster::start().database(schema);
    primary.publish(&["t"]);
    let standby = Database {
        cluster: primary.cluster.standby(),
        name: primary.name.clone(),
    };
    (primary, standby)
}

fn records(frames: &[Value]) -> Value {
    let changes = frames
        .iter()
        .flat_map(|frame| frame["changes"].as_array().into_iter().flatten());
    changes.map(|change| change["record"].clone()).collect()
}

#[tokio::test]
async fn a_failover_slot_goes_on_with_no_copy_and_sends_nothing_that_is_taken_back() {
    let (primary, standby) = primary_and_standby(TABLE);
    let host = |database: &Database| format!("127.0.0.1:{}", database.cluster.port);
    let both = format!("{},{}", host(&primary), host(&standby));
    let config = primary.section(&["t"]).replace(&host(&primary), &both);
    let has_failover_slots = version() >= 17;
    if has_failover_slots {
        assert!(
            lqrouter(&config, &["check"])
                .1
                .contains("`synchronized_standby_slots` is empty")
        );
        primary.run("ALTER SYSTEM SET synchronized_standby_slots = 'standby'");
        primary.run("SELECT pg_reload_conf()");
    }
    let mut sidecar = Sidecar::start(&config).await;
    subscribe(&mut sidecar.root, "SELECT * FROM t", json!(null)).await;
    primary.run("INSERT INTO t VALUES (2)");
    assert_eq!(records(&sidecar.root.settle().await), json!(["t:1", "t:2"]));
    if has_failover_slots {
        eventually("the standby has the slot", async || {
            primary.run("SELECT pg_log_standby_snapshot()");
            standby.run("SELECT pg_sync_replication_slots()");
            standby.slots("synced AND NOT temporary") == "t"
        })
        .await;
    }

    standby.cluster.must(&["stop"]);
    primary.run("INSERT INTO t VALUES (3)");
    if has_failover_slots {
        let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'WaitForStandbyConfirmation'";
        eventually("the stream waits", async || primary.run(waiting) == "1").await;
    } else {
        sidecar.root.settle().await;
    }
    primary.cluster.must(&["stop", "-m", "immediate"]);
    standby.cluster.must(&["start"]);
    standby.cluster.must(&["promote"]);
    standby.run("INSERT INTO t VALUES (4)");
    let frames = sidecar.root.settle().await;
    assert_mirrored(&standby, &mut sidecar, "t", "a failover").await;
    if has_failover_slots {
        assert_eq!(records(&frames), json!(["t:4"]), "Durable");
        assert!(frames.iter().all(|frame| frame["action"] == "ROWS"), "{frames:?}");
    }
    assert_eq!(sidecar.copies().await, if has_failover_slots { 1.0 } else { 2.0 });
}

#[tokio::test]
async fn a_standby_is_followed_and_wait_goes_by_its_primary() {
    let (primary, standby) = primary_and_standby(&format!("{TABLE}; CREATE POLICY p ON t USING (id > 0)"));
    let alone = standby.section(&["t"]) + "permissions = 'postgres'\n";
    let refusal = if version() < 16 {
        "only from PostgreSQL 16 on"
    } else {
        "Set `follow.primary_url`"
    };
    let (passed, text) = lqrouter(&alone, &["check"]);
    assert!(!passed && text.contains(refusal), "{text}");
    if version() < 16 {
        return;
    }
    primary.run(&format!(
        "GRANT EXECUTE ON FUNCTION pg_log_standby_snapshot TO {}",
        primary.name
    ));
    let mut sidecar = Sidecar::start(&format!("{alone}primary_url = '{}'", primary.url())).await;
    assert_eq!(primary.slots("count(*)"), "0");

    standby.run("SELECT pg_wal_replay_pause()");
    let state = "SELECT pg_get_wal_replay_pause_state()";
    eventually("it has paused", async || standby.run(state) == "paused").await;
    primary.run("INSERT INTO t VALUES (2, 2)");
    let waiting = sidecar.root.send(json!({ "method": "wait", "params": [] })).await;
    let asking = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE '%pg_last_wal_replay_lsn() >=%' AND pid <> pg_backend_pid()";
    eventually("it waits for the standby", async || standby.run(asking) == "1").await;
    assert_eq!(sidecar.root.run("count(SELECT id FROM t)").await, 1);
    standby.run("SELECT pg_wal_replay_resume()");
    while sidecar.root.frame().await.unwrap()["id"] != waiting {}
    assert_eq!(sidecar.root.run("count(SELECT id FROM t)").await, 2);

    primary.run("ALTER TABLE t ALTER n TYPE int USING n * 10");
    assert_mirrored(&primary, &mut sidecar, "t", "a rewrite").await;
    assert_eq!(sidecar.copies().await, 2.0);

    // A cursor moves to it from a sidecar of the primary.
    let mut other = Sidecar::start(&(primary.section(&["t"]) + "permissions = 'postgres'")).await;
    subscribe(&mut other.root, "SELECT * FROM t", json!(null)).await;
    let ready = other.root.inbox.back().unwrap().clone();
    primary.run("INSERT INTO t VALUES (3, 3)");
    other.root.must("wait", json!([])).await;
    let since = json!({ "handle": ready["handle"], "cursor": other.root.inbox.back().unwrap()["cursor"] });
    primary.run("INSERT INTO t VALUES (4, 4)");
    sidecar.root.settle().await;
    subscribe(&mut sidecar.root, "SELECT * FROM t", since).await;
    let frames = sidecar.root.settle().await;
    assert_eq!(column(&frames, "action"), json!(["ROWS", "READY"]));
    assert_eq!(records(&frames), json!(["t:4"]));

    // The stream goes on through the standby's own promotion, and is taken up again after it.
    primary.cluster.must(&["stop"]);
    standby.cluster.must(&["promote"]);
    standby.run("INSERT INTO t VALUES (5, 5)");
    let position = standby.run("SELECT pg_current_wal_lsn()");
    assert_mirrored(&standby, &mut sidecar, "t", "a promotion").await;
    let is_confirmed = format!("confirmed_flush_lsn >= '{position}'");
    eventually("it has confirmed", async || standby.slots(&is_confirmed) == "t").await;
    sidecar.restart().await;
    assert_eq!(sidecar.copies().await, 0.0);
}
