//! One test for each key that `bad_input` and `transactions` do not reach: past it, the refusal names it.

use serde_json::json;

use super::refuses;
use crate::support::{Daemon, column, eventually, until_metric};

#[tokio::test]
async fn connections_past_the_limit_get_503_until_one_closes() {
    let daemon = Daemon::with_config("limits.connections = 8").await;
    let open = async || tokio_tungstenite::connect_async(format!("ws://{}/rpc", daemon.address)).await;
    let mut held = Vec::new();
    eventually("all places are taken", async || {
        held.extend(open().await.ok());
        held.len() == 8
    })
    .await;
    let (status, _, body) = daemon.http("GET /health", &[], b"").await;
    assert!(status == 503 && String::from_utf8(body).unwrap().contains("limits.connections"));
    held.pop();
    eventually("a place is free", async || open().await.is_ok()).await;
}

#[tokio::test]
async fn message_size_also_bounds_the_variables_of_all_of_a_connections_sessions() {
    let daemon = Daemon::with_config("limits.message_size = '64KiB'").await;
    let (mut anyone, session, text) = (
        daemon.connect().await,
        uuid::Uuid::new_v4().to_string(),
        "x".repeat(40_000),
    );
    anyone.must("let", json!(["a", text])).await;
    anyone.request(json!({ "method": "attach", "session": session })).await;
    let set = json!({ "method": "let", "params": ["b", text], "session": session });
    assert!(
        anyone.request(set.clone()).await["error"]["message"]
            .as_str()
            .unwrap()
            .contains("limits.message_size")
    );
    anyone.must("unset", json!(["a"])).await;
    assert!(anyone.request(set).await["error"].is_null());
    assert!(
        anyone.call("use", json!([text, "app"])).await["error"]["message"]
            .as_str()
            .unwrap()
            .contains("1024")
    );
}

#[tokio::test]
async fn transaction_size_bounds_writes_results_and_open_transactions() {
    let daemon = Daemon::with_config("[limits]\ntransaction_size = '256KiB'\nvalue_size = '1MiB'").await;
    let mut root = daemon.root().await;
    root.must("let", json!(["s", "x".repeat(100_000)])).await;
    root.run("CREATE t:1 SET s = $s RETURN NONE; CREATE t:2, t:3 SET s = $s RETURN NONE")
        .await;
    for query in [
        "FOR $n IN 0..3 { CREATE t SET s = $s }".into(),
        "SELECT * FROM t".into(),
        "$s; $s; $s".into(),
        "1;".repeat(20_000),
    ] {
        refuses(&mut root, &query, "limits.transaction_size").await;
    }
    for query in [
        "THROW $s;".repeat(50),
        format!("BEGIN; CREATE t; {} COMMIT", "$s;".repeat(50)),
    ] {
        let reply = root.call("query", json!([query])).await.to_string();
        assert!(
            reply.len() < 300_000 && reply.contains("limits.transaction_size"),
            "{query}"
        );
    }
    assert_eq!(
        root.run("count(SELECT id FROM t)").await,
        3,
        "what is refused writes nothing"
    );

    let mut replies = Vec::new();
    for _ in 0..4 {
        let txn = root.must("begin", json!([])).await;
        let write = json!({ "method": "query", "params": ["CREATE t SET s = $s RETURN NONE"], "txn": txn });
        replies.push(
            root.request(write)
                .await
                .to_string()
                .contains("limits.transaction_size"),
        );
    }
    assert_eq!(replies, [false, false, false, true]);
}

#[tokio::test]
async fn transaction_timeout_also_bounds_begin_to_commit_in_one_query() {
    let daemon = Daemon::with_config("limits.transaction_timeout = '1ms'").await;
    let mut root = daemon.root().await;
    let reply = root
        .call(
            "query",
            json!(["BEGIN; FOR $n IN 0..200000 { $n }; CREATE t:1; COMMIT"]),
        )
        .await;
    assert!(
        reply["result"][1]["result"]
            .as_str()
            .unwrap()
            .contains("limits.transaction_timeout"),
        "{reply}"
    );
    refuses(&mut root, "SELECT * FROM t", "does not exist").await;
}

#[tokio::test]
async fn state_is_bounded_for_each_user_and_for_all() {
    let daemon = Daemon::with_config("[limits]\nstate_per_identity = '1MiB'\nstate_total = '1536KiB'").await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t PERMISSIONS FULL").await;
    // A constant that is folded in, one that is written out, and a variable of queries that share a flow.
    for query in [
        "LIVE SELECT * FROM t WHERE a != string::repeat('x', 400000) + <string> $n".into(),
        format!("LIVE SELECT [a, '{}'] FROM t", "x".repeat(12_000)),
        "LIVE SELECT [a, $s] FROM t".into(),
    ] {
        let mut user = daemon.user("user:1").await;
        user.must("let", json!(["s", "x".repeat(200_000)])).await;
        let mut replies = Vec::new();
        for n in 0..6 {
            replies.push(user.call("query", json!([query, { "n": n }])).await["result"][0].take());
        }
        assert_eq!(replies[0]["status"], "OK", "{query:.80}");
        assert!(
            replies[5]["result"]
                .as_str()
                .unwrap()
                .contains("limits.state_per_identity"),
            "{query:.80}"
        );
        drop(user);
        until_metric(&daemon, "flow_state_bytes", 0.0).await;
    }

    let (mut first, mut second) = (daemon.user("user:1").await, daemon.user("user:2").await);
    let large = "LIVE SELECT * FROM t WHERE a != string::repeat(<string> $auth, 150000)";
    first.run(large).await;
    refuses(&mut second, large, "limits.state_total").await;

    // State that grows later ends that subscription alone.
    second.hello().await;
    second
        .run("LIVE SELECT id FROM t; LIVE SELECT a, count() FROM t GROUP BY a SYNC")
        .await;
    root.run("FOR $n IN 0..100 { CREATE t SET a = string::repeat('x', 20000) + <string> $n }")
        .await;
    let mut created = 0;
    let ending = loop {
        match second.notification().await {
            frame if frame["action"] == "KILLED" => break frame,
            frame => created += usize::from(frame["action"] == "CREATE"),
        }
    };
    assert!(ending["reason"] == "TOO_COSTLY" && ending["message"].as_str().unwrap().contains("limits.state_"));
    assert_eq!(created + second.settle().await.len(), 100);
}

#[tokio::test]
async fn outbox_total_parks_readers_that_their_own_outbox_would_not() {
    let config = "storage.sync = false\n[limits]\noutbox = '1GiB'\noutbox_total = '512KiB'";
    let daemon = Daemon::with_config(config).await;
    let (mut root, mut stalled) = (daemon.root().await, daemon.root().await);
    stalled
        .run("DEFINE TABLE t; LIVE SELECT VALUE string::repeat('x', 100000) FROM t")
        .await;
    root.run("LIVE SELECT VALUE n FROM t").await;
    for n in 0..120 {
        root.run(&format!("CREATE t:{n} SET n = {n}")).await;
    }
    assert_eq!(
        column(&root.settle().await, "result"),
        json!((0..120).collect::<Vec<_>>())
    );
    until_metric(&daemon, "parked_connections", 1.0).await;
    assert!(daemon.metric("outbox_bytes").await < 700_000.0);
    assert_eq!(stalled.settle().await.len(), 120);
}
