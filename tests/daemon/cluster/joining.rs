//! New and long-absent nodes, trimming, and a log that is rewound.

use std::cell::Cell;

use futures_util::future::join;
use serde_json::Value;

use super::{database, hold, node, nodes};
use crate::support::postgres::Database;
use crate::support::replica::Held;
use crate::support::{Daemon, eventually};

/// Long keys, index entries, deletions and a removed table.
const DATA: &str = "DEFINE INDEX by_name ON item FIELDS name UNIQUE;
    FOR $n IN 0..50 { CREATE type::record('item', $n) SET name = <string> $n; CREATE gone };
    FOR $end IN ['a', 'b', 'c'] {
        LET $long = rand::string(5000) + $end; CREATE type::record('item', $long) SET name = $long
    };
    DELETE item:40..50; DELETE item WHERE string::ends_with(name, 'c'); REMOVE TABLE gone";

async fn contents(daemon: &Daemon) -> Value {
    let query = "RETURN [(SELECT * FROM item), (SELECT VALUE id FROM item WHERE name > ''), (INFO FOR DB).tables]";
    daemon.root().await.run(query).await
}

async fn until_trimmed(database: &Database) {
    let left = "SELECT (SELECT count(*) FROM lq.log), (SELECT count(*) FROM lq.retired)";
    eventually("only the last commit is left", async || database.run(left) == "1|0").await;
}

fn truncated(mut held: Held) -> Held {
    held.may_reset = Some("TRUNCATED");
    held
}

/// A node that rebuilds listens anew.
async fn rebuilt(daemon: &mut Daemon) {
    eventually("it rebuilds", async || daemon.log().contains("rebuilding it")).await;
    assert!(daemon.listens().await);
}

#[tokio::test]
async fn a_new_node_joins_during_writes_and_takes_cursors_from_before_it() {
    let database = database();
    let old = node(&database, "").await;
    let mut root = old.root().await;
    root.run("CREATE item:first SET name = 'first'; CREATE item:second SET name = 'second'")
        .await;
    let (held, _) = hold(&old, Held::new("* FROM item WHERE name IN ['first', 'second']")).await;
    root.run(&format!("{DATA}; UPDATE item:first SET n = 1")).await;
    let has_joined = Cell::new(false);
    let write = async {
        while !has_joined.get() {
            root.run("UPDATE item:1 SET n += 1").await;
        }
    };
    let start = async {
        let new = node(&database, "").await;
        has_joined.set(true);
        new
    };
    let new = join(start, write).await.0;
    assert_eq!(contents(&new).await, contents(&old).await);
    assert_eq!(hold(&new, held).await.1, ["item:first"], "Resumable");
}

#[tokio::test]
async fn the_log_is_trimmed_and_a_node_that_missed_that_part_rebuilds() {
    let database = database();
    let present = node(&database, "retention = '3s'").await;
    let mut absent = node(&database, "").await;
    absent.root().await.run("CREATE item:45 SET name = 'stale'").await;
    let (held, _) = hold(&absent, Held::new("* FROM item")).await;
    absent.kill();
    present.root().await.run(&format!("DELETE item:45; {DATA}")).await;
    until_trimmed(&database).await;
    // Of the spaces that are not the catalog's: the table's rows, and their index entries.
    assert_eq!(
        database.run(r"SELECT count(*) FROM lq.record WHERE key > '\x00000000000001'"),
        "84"
    );
    absent.restart().await;
    assert!(absent.log().contains("rebuilding it") && !present.log().contains("rebuilding it"));
    assert_eq!(contents(&absent).await, contents(&present).await);
    assert!(
        absent
            .root()
            .await
            .error("CREATE item SET name = '7'")
            .await
            .contains("by_name")
    );
    assert_eq!(hold(&absent, truncated(held)).await.1.len(), 42);
}

#[tokio::test]
async fn the_log_is_trimmed_by_size_too() {
    let database = database();
    let node = node(&database, "max_size = '100KiB'").await;
    node.root()
        .await
        .run(&"CREATE item SET pad = rand::string(10000) RETURN NONE;".repeat(30))
        .await;
    let size = || {
        database
            .run("SELECT sum(length(entry)) FROM lq.log")
            .parse::<usize>()
            .unwrap()
    };
    eventually("it fits", async || size() < 150_000).await;
    assert!(size() > 102_400, "the newest are kept");
}

#[tokio::test]
async fn a_rewound_log_is_detected_even_once_it_has_grown_past_a_node() {
    let database = database();
    let [mut awake, mut asleep] = nodes(&database, "").await;
    let mut root = awake.root().await;
    let mut consumer = awake.root().await;
    consumer.hello().await;
    consumer.run("LIVE CHANGES FOR DATABASE CURSOR feed").await;
    root.run("CREATE item:kept").await;
    database.run("CREATE TABLE log AS TABLE lq.log; CREATE TABLE record AS TABLE lq.record");
    root.run("CREATE item:lost").await;
    let (held, _) = hold(&asleep, Held::new("* FROM item")).await;
    asleep.freeze().await;
    database.run(
        "DELETE FROM lq.log; DELETE FROM lq.record; INSERT INTO lq.log TABLE log; INSERT INTO lq.record TABLE record",
    );
    assert_eq!(root.frame().await, Err(1012));
    rebuilt(&mut awake).await;
    awake.root().await.run("CREATE item:new; CREATE item:newer").await;
    asleep.signal("CONT");
    rebuilt(&mut asleep).await;
    let (_, sent) = hold(&asleep, truncated(held)).await;
    assert_eq!(sent, ["item:kept", "item:new", "item:newer"]);
    let mut consumer = awake.root().await;
    consumer.hello().await;
    assert!(
        consumer
            .error("LIVE CHANGES FOR DATABASE CURSOR feed")
            .await
            .contains("TRUNCATED")
    );
}

#[tokio::test]
async fn a_node_does_not_join_from_a_dump_that_is_half_restored() {
    let database = database();
    let mut node = node(&database, "[events]\nretention = '1ms'").await;
    node.root().await.run("CREATE item:kept").await;
    database.run("CREATE TABLE log AS TABLE lq.log; CREATE TABLE record AS TABLE lq.record");
    let mut root = node.root().await;
    root.run("CREATE item:lost").await;
    database.run(
        "ALTER TABLE lq.record DROP CONSTRAINT record_pkey; DELETE FROM lq.record; DELETE FROM lq.log; INSERT INTO lq.log TABLE log",
    );
    eventually("it waits", async || node.log().contains("being restored")).await;
    database.run("INSERT INTO lq.record TABLE record; ALTER TABLE lq.record ADD PRIMARY KEY (key)");
    rebuilt(&mut node).await;
    assert_eq!(
        node.root().await.run("SELECT VALUE id FROM item").await,
        serde_json::json!(["item:kept"])
    );
}
