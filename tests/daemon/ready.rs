//! Ready: a subscription gets every commit after its start and none before, and its reply comes first.

use std::cell::Cell;

use futures_util::future::{join, join_all};
use serde_json::json;

use crate::support::{Client, Daemon, column};

#[tokio::test]
async fn a_write_sent_right_after_the_reply_arrives() {
    let daemon = Daemon::start().await;
    let (mut writer, mut reader) = (daemon.root().await, daemon.root().await);
    writer.run("DEFINE TABLE item").await;
    for n in 0..30 {
        let id = reader
            .run_with("LIVE SELECT VALUE n FROM item WHERE n = $n", json!({ "n": n }))
            .await;
        writer.run_with("CREATE item SET n = $n", json!({ "n": n })).await;
        let notification = reader.notification().await;
        assert_eq!((&notification["id"], &notification["result"]), (&id, &json!(n)));
    }
    assert!(reader.settle().await.is_empty());
}

#[tokio::test]
async fn within_one_query_it_starts_at_its_statement_and_the_reply_comes_first() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("CREATE item:before; LIVE SELECT * FROM item; CREATE item:after; CREATE item:last")
        .await;
    assert!(root.inbox.is_empty(), "Ready: a notification overtook the reply");
    assert_eq!(
        column(&root.settle().await, "record"),
        json!(["item:after", "item:last"])
    );
}

#[tokio::test]
async fn within_a_transaction_it_starts_at_the_commit() {
    let daemon = Daemon::start().await;
    let (mut root, mut other) = (daemon.root().await, daemon.root().await);
    root.run("BEGIN; CREATE a:1; LIVE SELECT * FROM a; CREATE a:2; COMMIT; CREATE a:3; DEFINE TABLE b")
        .await;
    let txn = root.must("begin", json!([])).await;
    root.request(json!({ "method": "query", "params": ["LIVE SELECT * FROM b; CREATE b:1"], "txn": txn }))
        .await;
    other.run("CREATE b:2").await;
    root.must("commit", json!([txn])).await;
    other.run("CREATE b:3").await;
    root.error("BEGIN; LIVE SELECT * FROM b; THROW 'no'; COMMIT").await;
    other.run("CREATE b:4").await;
    assert_eq!(column(&root.settle().await, "record"), json!(["a:3", "b:3", "b:4"]));
}

#[tokio::test]
async fn a_select_and_a_live_select_in_one_transaction_leave_no_gap() {
    let daemon = Daemon::start().await;
    let (mut writer, mut reader) = (daemon.root().await, daemon.root().await);
    writer.run("CREATE counter:1 SET n = 0").await;
    let query = "BEGIN; SELECT VALUE n FROM ONLY counter:1; LIVE SELECT VALUE n FROM counter; COMMIT";
    for _ in 0..10 {
        writer
            .send(json!({ "method": "query", "params": ["UPDATE counter:1 SET n += 1;".repeat(10)] }))
            .await;
        let entries = reader.must("query", json!([query])).await;
        writer.frame().await.unwrap();
        let (read, last) = (
            entries[1]["result"].as_u64().unwrap(),
            writer.run("counter:1.n").await.as_u64().unwrap(),
        );
        let mut received = reader.settle().await;
        received.retain(|notification| notification["id"] == entries[2]["result"]);
        assert_eq!(
            column(&received, "result"),
            json!((read + 1..=last).collect::<Vec<_>>()),
            "Ready"
        );
    }
}

/// Subscribes to the counter, and gives the versionstamp that the subscription starts at.
async fn subscribe(client: &mut Client, before: &str) -> u64 {
    let entry = client
        .entry(&format!("{before} LIVE SELECT VALUE n FROM counter"), json!({}))
        .await;
    assert!(client.inbox.is_empty(), "Ready: a notification overtook the reply");
    entry["versionstamp"].as_u64().unwrap()
}

/// Each commit writes the counter, so the versionstamps must run on from the start, and the values by one.
async fn check(client: &mut Client, start: u64, last: u64) {
    let mut received = client.settle().await;
    assert!(
        received.is_sorted_by(|a, b| a["result"].as_u64().map(|n| n + 1) == b["result"].as_u64()),
        "Complete"
    );
    received.dedup_by_key(|notification| notification["versionstamp"].clone());
    assert_eq!(
        column(&received, "versionstamp"),
        json!((start + 1..=last).collect::<Vec<_>>()),
        "Ready: from {start}"
    );
}

#[tokio::test]
async fn joining_a_shared_flow_while_the_router_lags_gives_nothing_from_before() {
    let daemon = Daemon::with_config("storage.sync = false\nrouter.workers = 1").await;
    let (mut writer, mut first) = (daemon.root().await, daemon.root().await);
    writer.run("CREATE counter:1 SET n = 0").await;
    let (start, mut late) = (subscribe(&mut first, "").await, Vec::new());
    let burst = "UPDATE counter:1 SET n += 1;".repeat(10);
    // The commit before the subscription grows until the router is seen to be still behind after the reply.
    let (mut size, mut lagged) = (100, 0);
    while lagged < 3 {
        assert!(late.len() < 12, "the router never lagged");
        let mut client = daemon.root().await;
        let start = subscribe(
            &mut client,
            &format!("{burst} FOR $n IN 0..{size} {{ UPDATE counter:1 SET n += 1 }};"),
        )
        .await;
        if daemon.metric("router_lag_commits").await > 0.0 {
            lagged += 1;
        } else {
            size *= 2;
        }
        late.push((client, start));
    }
    let last = writer.entry(&burst, json!({})).await["versionstamp"].as_u64().unwrap();
    check(&mut first, start, last).await;
    for (client, start) in &mut late {
        check(client, *start, last).await;
    }
    assert_eq!(daemon.metric("flows").await, 1.0, "the same query is one flow");
}

#[tokio::test]
async fn a_thousand_connections_subscribe_at_once_during_writes() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let daemon = Daemon::start().await;
    let mut writer = daemon.root().await;
    writer
        .run("DEFINE TABLE counter PERMISSIONS FULL; CREATE counter:1 SET n = 0")
        .await;
    let mut clients = Vec::new();
    for _ in 0..20 {
        clients.extend(join_all((0..50).map(|_| daemon.user("user:1"))).await);
    }
    let subscribed = Cell::new(0);
    let subscribing = join_all(clients.iter_mut().map(async |client| {
        let start = subscribe(client, "").await;
        subscribed.update(|count| count + 1);
        start
    }));
    // A bounded number of writes, spread over the subscribing, with the last after it.
    let writing = async {
        let mut last = 0;
        for share in 0..=20 {
            crate::support::eventually("more have subscribed", async || subscribed.get() >= share * 50).await;
            last = writer.entry("UPDATE counter:1 SET n += 1", json!({})).await["versionstamp"]
                .as_u64()
                .unwrap();
        }
        last
    };
    let (last, starts) = join(writing, subscribing).await;
    assert_eq!(daemon.metric("subscriptions").await, 1000.0);
    join_all(
        clients
            .iter_mut()
            .zip(starts)
            .map(|(client, start)| check(client, start, last)),
    )
    .await;
}
