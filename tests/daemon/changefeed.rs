//! `CHANGEFEED` and `SHOW CHANGES`.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Client, Daemon, column, eventually};

async fn show(client: &mut Client, rest: &str) -> Vec<Value> {
    let commits = client.run(&format!("SHOW CHANGES FOR {rest}")).await;
    commits.as_array().unwrap().clone()
}

#[tokio::test]
async fn each_commit_is_shown_with_its_changes_in_order() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(
        "DEFINE TABLE t CHANGEFEED 1h PERMISSIONS FULL; DEFINE TABLE o CHANGEFEED 1h INCLUDE ORIGINAL; DEFINE FIELD n ON t;
        CREATE t:1 SET n = 1; UPDATE t:1 SET n = 1; CREATE plain:1;
        BEGIN; UPDATE t:1 SET n = 2; CREATE o:1 SET n = 1; DELETE t:1; COMMIT;
        UPDATE o:1 SET n = 2; DELETE o:1",
    )
    .await;
    root.error("{ CREATE t:2; THROW 'no' }").await;
    let of_t = show(&mut root, "TABLE t SINCE 0").await;
    assert_eq!(of_t[0]["changes"][0]["define_table"]["name"], "t");
    let expected = json!([
        [{ "update": { "id": "t:1", "n": 1 } }],
        [{ "update": { "id": "t:1", "n": 2 } }, { "delete": { "id": "t:1" } }],
    ]);
    assert_eq!(column(&of_t[1..], "changes"), expected);

    let since = &of_t[2]["versionstamp"];
    let expected = json!([
        [{ "update": { "id": "o:1", "n": 1 } }],
        [{ "current": { "id": "o:1", "n": 2 }, "update": [{ "op": "replace", "path": "/n", "value": 1 }] }],
        [{ "delete": { "id": "o:1", "original": { "id": "o:1", "n": 2 } } }],
    ]);
    assert_eq!(
        column(&show(&mut root, &format!("TABLE o SINCE {since}")).await, "changes"),
        expected
    );
    let all = show(&mut root, "DATABASE SINCE d'2020-01-01' LIMIT 4").await;
    let sizes: Vec<_> = all
        .iter()
        .map(|commit| commit["changes"].as_array().unwrap().len())
        .collect();
    assert_eq!(sizes, [1, 1, 1, 3]);
    assert!(show(&mut root, "TABLE t SINCE time::now() + 1h").await.is_empty());
    assert!(show(&mut root, "TABLE plain SINCE 0").await.is_empty());

    let refusal = daemon
        .user("user:ann")
        .await
        .error("SHOW CHANGES FOR TABLE t SINCE 0")
        .await;
    assert!(refusal.contains("Not enough permissions"), "{refusal}");

    root.run("DEFINE DATABASE OVERWRITE app CHANGEFEED 1h; CREATE plain:2; CREATE new:1")
        .await;
    for table in ["plain", "new"] {
        assert_eq!(show(&mut root, &format!("TABLE {table} SINCE 0")).await.len(), 1);
    }
}

#[tokio::test]
async fn a_table_has_its_own_retention() {
    let daemon = Daemon::with_config("events.retention = '50ms'").await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE long CHANGEFEED 1h; DEFINE TABLE short CHANGEFEED 200ms; CREATE long:1, short:1")
        .await;
    eventually("the short one has expired", async || {
        show(&mut root, "TABLE short SINCE 0").await.is_empty()
    })
    .await;
    assert_eq!(show(&mut root, "TABLE long SINCE 0").await.len(), 2);

    // A write deletes what has expired, so a longer retention does not bring it back.
    root.run("CREATE short:2; ALTER TABLE short CHANGEFEED 1h").await;
    let kept = Value::from(show(&mut root, "TABLE short SINCE 0").await).to_string();
    assert!(kept.contains("short:2") && !kept.contains("short:1"), "{kept}");
}

#[tokio::test]
async fn a_reader_who_goes_on_from_the_last_versionstamp_misses_nothing() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t CHANGEFEED 1h").await;
    // It begins first and commits last, and does not conflict with those in between.
    let mut slow = daemon.root().await;
    let transaction = slow.must("begin", json!([])).await;
    slow.request(json!({ "method": "query", "params": ["CREATE t"], "txn": transaction }))
        .await;
    let write = async |_| {
        let mut client = daemon.root().await;
        for _ in 0..10 {
            client.run("CREATE t").await;
        }
    };
    let writing = async {
        join_all((0..4).map(write)).await;
        slow.must("commit", json!([transaction])).await;
    };
    let (mut since, mut seen) = (0, 0);
    let reading = eventually("every commit is seen", async || {
        for commit in show(&mut root, &format!("TABLE t SINCE {since}")).await {
            since = commit["versionstamp"].as_u64().unwrap() + 1;
            seen += 1;
        }
        seen == 42
    });
    tokio::join!(writing, reading);
}
