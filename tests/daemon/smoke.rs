//! The main job, end to end.

use serde_json::json;

use crate::support::Daemon;

#[tokio::test]
async fn a_write_reaches_its_subscriber_and_survives_a_crash() {
    let mut daemon = Daemon::start().await;
    let (mut root, mut user) = (daemon.root().await, daemon.user("user:1").await);
    root.run("DEFINE TABLE note PERMISSIONS FOR select WHERE owner = $auth")
        .await;
    let id = user.run("LIVE SELECT * FROM note").await;
    let written = root
        .entry(
            "CREATE note:2 SET owner = user:2; CREATE note:1 SET owner = user:1",
            json!({}),
        )
        .await;
    let expected = json!({ "id": id, "action": "CREATE", "record": "note:1", "result": written["result"][0], "versionstamp": written["versionstamp"] });
    assert_eq!(user.notification().await, expected);
    assert!(user.settle().await.is_empty());
    assert_eq!(daemon.metric("subscriptions").await, 1.0);

    daemon.restart().await;
    assert_eq!(
        daemon.root().await.run("SELECT VALUE id FROM note").await,
        json!(["note:1", "note:2"])
    );
}

#[tokio::test]
async fn sync_sends_rows_then_ready_then_changes() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("CREATE item:1 SET n = 1").await;
    assert!(root.error("LIVE SELECT * FROM item SYNC").await.contains("hello"));
    root.hello().await;
    root.run("LIVE SELECT n FROM item ORDER BY n DESC LIMIT 1 SYNC").await;
    assert_eq!(
        root.notification().await["changes"],
        json!([{ "op": "enter", "record": "item:1", "result": { "n": 1 }, "index": 0 }])
    );
    assert_eq!(root.notification().await["action"], "READY");
    root.run("CREATE item:2 SET n = 2").await;
    let changes = json!([{ "op": "leave", "record": "item:1" }, { "op": "enter", "record": "item:2", "result": { "n": 2 }, "index": 0 }]);
    assert_eq!(root.settle().await[0]["changes"], changes);
}

#[tokio::test]
async fn sigterm_closes_sockets_with_1012_and_no_killed() {
    let mut daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE item; LIVE SELECT * FROM item").await;
    daemon.signal("TERM");
    assert_eq!(root.frame().await, Err(1012));
    assert!(daemon.exited().await.success());
}
