//! Readers that stall and queries that are costly: parked, and then caught up exactly or ended with a reason.

use serde_json::{Value, json};

use super::{holding, told};
use crate::support::replica::Held;
use crate::support::{Client, Daemon, eventually, until_all_is_freed, until_metric};

const CONFIG: &str = "limits.outbox = '64KiB'\nstorage.sync = false\nserver.stall_timeout = '10m'\n";
/// So many rows of 100 kB are more than the system buffers for a socket.
const ROWS: usize = 100;

async fn flood(root: &mut Client) {
    for n in 0..ROWS {
        root.run(&format!(
            "CREATE item:{n} SET text = string::repeat('x', 100000) RETURN NONE"
        ))
        .await;
    }
}

async fn reader(daemon: &Daemon, statement: &str, greets: bool) -> Client {
    let mut client = daemon.root().await;
    if greets {
        client.hello().await;
    }
    client.run(statement).await;
    client
}

#[tokio::test]
async fn every_kind_is_parked_and_catches_up_exactly() {
    let daemon = Daemon::with_config(CONFIG).await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE item").await;
    let mut plain = reader(&daemon, "LIVE SELECT * FROM item", false).await;
    let mut feed = reader(&daemon, "LIVE CHANGES FOR TABLE item", true).await;
    let (mut sync, mut replica) = holding(daemon.root().await, &["* FROM item", "count() FROM item GROUP ALL"]).await;
    let (mut quick, mut counts) = holding(daemon.root().await, &["count() FROM item GROUP ALL"]).await;
    flood(&mut root).await;
    root.run("DELETE item WHERE id > item:2").await;
    counts.verify(&mut quick).await;
    until_metric(&daemon, "parked_connections", 3.0).await;
    assert!(daemon.metric("outbox_bytes").await < 3.0 * 500_000.0);

    let events = (0..ROWS)
        .map(|n| format!("CREATE item:{n}"))
        .chain((3..ROWS).map(|n| format!("DELETE item:{n}")));
    let expected: Vec<_> = events.collect();
    let named = |frame: &Value| {
        format!(
            "{} {}",
            frame["action"].as_str().unwrap(),
            frame["record"].as_str().unwrap()
        )
    };
    assert_eq!(Vec::from_iter(plain.settle().await.iter().map(named)), expected);
    assert_eq!(told(&feed.settle().await), expected);
    while replica.checkpoint < counts.checkpoint {
        if replica.take(&sync.notification().await).unwrap() {
            let [rows, count] = [false, true].map(|is_count| {
                replica
                    .results
                    .values()
                    .find(|held| held.query.starts_with("count") == is_count)
                    .unwrap()
            });
            assert_eq!(
                count.values(),
                [json!({ "count": rows.rows.len() })],
                "both stand at one commit"
            );
        }
    }
    replica.verify(&mut sync).await;
    until_metric(&daemon, "parked_connections", 0.0).await;
}

#[tokio::test]
async fn a_reader_that_falls_out_of_retention_is_told() {
    let daemon = Daemon::with_config(&format!("{CONFIG}events.retention = '100ms'")).await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE item").await;
    let mut official = reader(&daemon, "LIVE SELECT * FROM item", false).await;
    let mut plain = reader(&daemon, "LIVE SELECT * FROM item", true).await;
    let mut feed = reader(&daemon, "LIVE CHANGES FOR TABLE item", true).await;
    let (mut sync, mut replica) = holding(daemon.root().await, &["* FROM item"]).await;
    flood(&mut root).await;
    // Enough to push those commits out of memory too.
    root.run(
        "FOR $n IN 0..8 { UPDATE item SET n = $n RETURN NONE }; DELETE item WHERE id > item:2; UPDATE item SET n = 9",
    )
    .await;
    until_metric(&daemon, "events_bytes", 0.0).await;

    let mut next = 0;
    let closed = loop {
        match official.frame().await {
            Ok(frame) => assert_eq!(frame["result"]["record"], format!("item:{next}")),
            Err(code) => break code,
        }
        next += 1;
    };
    assert_eq!(closed, 1013);
    assert_eq!(told(&plain.settle().await), ["KILLED LAGGED"]);
    assert_eq!(told(&feed.settle().await).last().unwrap(), "KILLED TRUNCATED");
    replica
        .results
        .values_mut()
        .for_each(|held| held.may_reset = Some("TRUNCATED"));
    sync.must("wait", json!([])).await;
    for frame in sync.inbox.drain(..) {
        replica.take(&frame).unwrap();
        replica
            .results
            .values_mut()
            .for_each(|held| held.may_reset = Some("TRUNCATED"));
    }
    replica.verify(&mut sync).await;
}

#[tokio::test]
async fn kill_or_a_closed_socket_cancels_an_initial_read() {
    let daemon = Daemon::with_config(CONFIG).await;
    let mut root = daemon.root().await;
    flood(&mut root).await;
    let query = "text, text AS b, text AS c, text AS d FROM item";
    let (mut client, mut replica) = holding(daemon.root().await, &[]).await;
    let id = replica.subscribe(&mut client, Held::new(query)).await;
    let dropped = reader(&daemon, &format!("LIVE SELECT {query} ORDER BY id SYNC"), true).await;
    eventually("both stall", async || daemon.metric("outbox_bytes").await > 500_000.0).await;
    root.run(&format!("KILL u'{id}'")).await;
    let frames = client.settle().await;
    assert_eq!(told(&frames).last().unwrap(), "KILLED KILLED");
    assert!(frames.len() < ROWS && frames.iter().all(|frame| frame["action"] != "READY"));
    drop(dropped);
    until_all_is_freed(&daemon).await;
}

#[tokio::test]
async fn a_costly_user_is_parked_while_others_are_served() {
    let daemon = Daemon::with_config("limits.query_timeout = '10m'").await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE item PERMISSIONS FULL; DEFINE PARAM $hash VALUE crypto::argon2::generate('7')")
        .await;
    let costly = "id FROM item WHERE crypto::argon2::compare($hash, <string> n)";
    let (mut hog, mut hogs) = holding(daemon.user("user:1").await, &[costly]).await;
    let (mut other, mut others) = holding(daemon.user("user:2").await, &["count() FROM item GROUP ALL"]).await;
    root.run("FOR $n IN 0..20 { CREATE type::record('item', $n) SET n = $n }")
        .await;
    assert_eq!(told(&hogs.catch_up(&mut hog).await), ["enter item:7"]);
    // Minutes of work for the one.
    root.run("FOR $n IN 20..5000 { CREATE item SET n = $n }").await;
    root.run("DELETE item:1").await;
    others.verify(&mut other).await;
    assert!(daemon.metric("parked_connections").await >= 1.0);
    assert!(daemon.log().contains("take too long"));
    drop((hog, other));
    until_all_is_freed(&daemon).await;
}
