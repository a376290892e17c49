//! Ordered and Complete: each committed change arrives once and in order, or the subscription ends with a reason.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Daemon, column, summary};

#[tokio::test]
async fn sixty_four_connections_increment_one_row_and_each_value_arrives_in_order() {
    let daemon = Daemon::start().await;
    let mut reader = daemon.root().await;
    reader
        .run("CREATE counter:1 SET n = 0; LIVE SELECT VALUE n FROM counter")
        .await;
    let results = join_all((0..64).map(async |_| {
        let (mut writer, mut results) = (daemon.root().await, Vec::new());
        for _ in 0..8 {
            results.push(
                writer.run("UPDATE ONLY counter:1 SET n += 1").await["n"]
                    .as_u64()
                    .unwrap(),
            );
        }
        results
    }));
    let (mut results, all) = (results.await.concat(), (1..=512).collect::<Vec<u64>>());
    results.sort_unstable();
    assert_eq!(results, all, "each writer was told its own value");
    let received = reader.settle().await;
    assert_eq!(column(&received, "result"), json!(all), "Ordered, Complete");
    assert!(received.is_sorted_by(|a, b| a["versionstamp"].as_u64() < b["versionstamp"].as_u64()));
}

#[tokio::test]
async fn what_is_not_committed_is_not_announced() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("CREATE item:kept SET n = 1; LIVE SELECT * FROM item").await;
    for aborted in [
        "BEGIN; CREATE item:1; CANCEL",
        "BEGIN; CREATE item:1; DELETE item:kept; THROW 'no'; COMMIT",
        "BEGIN; CREATE item:1; CREATE item:kept; COMMIT",
        "BEGIN; CREATE item:1",
        "INSERT INTO item [{ id: 1 }, { id: 'kept' }]",
        "FOR $n IN [1, 2, 1] { CREATE type::record('item', $n) }",
    ] {
        root.error(aborted).await;
    }
    let mut leaver = daemon.root().await;
    for client in [&mut root, &mut leaver] {
        let txn = client.must("begin", json!([])).await;
        client
            .request(json!({ "method": "query", "params": ["CREATE item:1"], "txn": txn }))
            .await;
    }
    drop(leaver);
    root.run("UPDATE item:kept SET n = 1; UPDATE item:missing SET n = 1; DELETE item:missing")
        .await;
    assert_eq!(root.settle().await, [Value::Null; 0]);
    assert_eq!(
        root.run("SELECT * FROM item").await,
        json!([{ "id": "item:kept", "n": 1 }])
    );
}

#[tokio::test]
async fn every_way_to_write_a_row_gives_the_same_events() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t; LIVE SELECT * FROM t").await;
    root.run("DEFINE FUNCTION fn::put($n: int) { UPSERT t:1 SET n = $n }")
        .await;
    let (one, two) = (json!({ "id": "t:1", "n": 1 }), json!({ "id": "t:1", "n": 2 }));
    let expected = json!([["CREATE", one], ["UPDATE", two], ["DELETE", two]]);
    let scripts = [
        "CREATE t:1 SET n = 1; UPDATE t:1 SET n += 1; DELETE t:1",
        "CREATE t CONTENT { id: 1, n: 1 }; UPDATE t CONTENT { n: 2 }; DELETE t",
        "INSERT INTO t { id: 1, n: 1 }; UPDATE t MERGE { n: 2 } WHERE n = 1; DELETE t WHERE n = 2",
        "INSERT INTO t (id, n) VALUES (1, 1); INSERT INTO t { id: 1 } ON DUPLICATE KEY UPDATE n = 2; DELETE t:0..5",
        "INSERT IGNORE INTO t [{ id: 1, n: 1 }, { id: 1, n: 9 }]; UPDATE t:1 REPLACE { n: 2 }; DELETE [t:1]",
        "UPSERT t:1 SET n = 1; UPSERT t SET n = 2 WHERE n = 1; DELETE (SELECT VALUE id FROM t)",
        "fn::put(1); UPDATE t:1 PATCH [{ op: 'replace', path: '/n', value: 2 }]; RETURN (DELETE t:1)",
        "FOR $n IN [1, 2] { fn::put($n) }; LET $gone = (DELETE t:1)",
        "BEGIN; CREATE t:1 SET n = 1; UPDATE t:1 SET n = 2; DELETE t:1; COMMIT",
    ];
    for script in scripts {
        root.run(script).await;
        assert_eq!(summary(&root.settle().await), expected, "{script}");
    }
    let patch = json!([{ "op": "replace", "path": "/n", "value": 2 }]);
    for (create, update) in [
        (
            ("create", json!(["t:1", { "n": 1 }])),
            ("update", json!(["t:1", { "n": 2 }])),
        ),
        (("insert", json!(["t", one])), ("merge", json!(["t", { "n": 2 }]))),
        (("upsert", json!(["t:1", { "n": 1 }])), ("patch", json!(["t:1", patch]))),
    ] {
        let calls = [create, update, ("delete", json!(["t:1"]))];
        for is_interactive in [false, true] {
            let txn = if is_interactive {
                root.must("begin", json!([])).await
            } else {
                Value::Null
            };
            for (method, params) in &calls {
                root.request(json!({ "method": method, "params": params, "txn": txn }))
                    .await;
            }
            if is_interactive {
                root.must("commit", json!([txn])).await;
            }
            assert_eq!(summary(&root.settle().await), expected, "{calls:?} in {txn}");
        }
    }
    assert_eq!(daemon.sql(scripts[0]).await.0, 200);
    assert_eq!(summary(&root.settle().await), expected, "POST /sql");
}

#[tokio::test]
async fn a_large_commit_arrives_whole_and_in_order() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t; LIVE SELECT VALUE n FROM t").await;
    root.run("FOR $n IN 0..3000 { CREATE t SET n = $n, pad = string::repeat('x', 1000) }")
        .await;
    assert_eq!(
        column(&root.settle().await, "result"),
        json!((0..3000).collect::<Vec<_>>())
    );
}

#[tokio::test]
async fn removal_ends_a_subscription_with_a_reason_after_its_last_change() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    for removal in ["REMOVE TABLE t", "REMOVE DATABASE app", "REMOVE NAMESPACE app"] {
        root.run("USE NS app DB app; DEFINE TABLE OVERWRITE t; LIVE SELECT * FROM t")
            .await;
        root.run(&format!(
            "CREATE t:1; {removal}; USE NS app DB app; CREATE t:2; DELETE t"
        ))
        .await;
        let received = root.settle().await;
        assert_eq!(column(&received, "action"), json!(["CREATE", "KILLED"]), "{removal}");
        assert_eq!(received[1]["reason"], "REMOVED");
        assert!(received[1]["message"].is_string());
    }
    let id = root.run("LIVE SELECT * FROM t").await;
    root.run_with("CREATE t:1; KILL $id; CREATE t:2", json!({ "id": id }))
        .await;
    assert_eq!(column(&root.settle().await, "reason"), json!([null, "KILLED"]));
    assert_eq!(daemon.metric("subscriptions").await, 0.0);
}
