//! The data folder: what survives a crash, and what retention trims.

use std::cell::RefCell;

use futures_util::future::{join, join_all};
use serde_json::{Value, json};

use crate::support::{Client, Daemon, eventually};

#[tokio::test]
async fn what_was_acknowledged_or_announced_survives_a_kill_in_the_middle_of_writes() {
    let mut daemon = Daemon::start().await;
    let mut reader = daemon.root().await;
    reader
        .run("CREATE total:1 SET n = 0; DEFINE INDEX by_n ON t FIELDS n; LIVE SELECT VALUE n FROM t")
        .await;
    let (mut writers, told) = (join_all((0..8).map(|_| daemon.root())).await, RefCell::new(Vec::new()));
    let query = "BEGIN; UPDATE total:1 SET n += 1; CREATE ONLY t SET n = total:1.n; COMMIT";
    for writer in &mut writers {
        for _ in 0..100 {
            writer.send(json!({ "method": "query", "params": [query] })).await;
        }
    }
    let acknowledged = join_all(writers.iter_mut().map(async |writer| {
        while let Ok(reply) = writer.frame().await {
            told.borrow_mut()
                .push(reply["result"][2]["result"]["n"].as_u64().unwrap());
        }
    }));
    let announced = async {
        while let Ok(frame) = reader.frame().await {
            told.borrow_mut().push(frame["result"]["result"].as_u64().unwrap());
            if frame["result"]["result"] == 50 {
                daemon.signal("KILL");
            }
        }
    };
    join(acknowledged, announced).await;
    daemon.restart().await;
    let mut root = daemon.root().await;
    let total = root.run("RETURN total:1.n").await.as_u64().unwrap();
    assert!(told.into_inner().into_iter().all(|n| n <= total), "Durable");
    let all = json!((1..=total).collect::<Vec<_>>());
    assert_eq!(
        root.run("SELECT VALUE n FROM t WHERE n > 0 ORDER BY n").await,
        all,
        "each commit is whole"
    );
}

/// Makes a commit, and gives the cursor just after it.
pub async fn cursor(root: &mut Client) -> Value {
    root.hello().await;
    let id = root.run("DEFINE TABLE t; LIVE CHANGES FOR TABLE t").await;
    root.run("CREATE t:first").await;
    let mut commit = root
        .settle()
        .await
        .into_iter()
        .rfind(|frame| frame["action"] == "COMMIT")
        .unwrap();
    root.must("kill", json!([id])).await;
    commit["cursor"].take()
}

async fn resume(daemon: &Daemon, cursor: &Value) -> Value {
    let mut root = daemon.root().await;
    root.hello().await;
    root.must(
        "query",
        json!(["LIVE CHANGES FOR TABLE t SINCE $cursor", { "cursor": cursor }]),
    )
    .await[0]
        .take()
}

pub async fn is_truncated(daemon: &Daemon, cursor: &Value) -> bool {
    resume(daemon, cursor).await["result"]
        .as_str()
        .unwrap()
        .contains("TRUNCATED")
}

#[tokio::test]
async fn events_past_their_age_are_trimmed_and_rows_stay() {
    let mut daemon = Daemon::with_config("events.retention = '300ms'").await;
    let mut root = daemon.root().await;
    let cursor = cursor(&mut root).await;
    root.run("CREATE t:second SET pad = string::repeat('x', 100000)").await;
    eventually("the cursor is too old", async || is_truncated(&daemon, &cursor).await).await;
    eventually("the events go", async || {
        daemon.metric("events_bytes").await < 100_000.0
    })
    .await;
    daemon.restart().await;
    assert!(is_truncated(&daemon, &cursor).await);
    assert_eq!(
        daemon.root().await.run("SELECT VALUE id FROM t").await,
        json!(["t:first", "t:second"])
    );
}

#[tokio::test]
async fn events_past_their_size_are_trimmed_oldest_first() {
    let daemon = Daemon::with_config("events.max_size = '256KiB'").await;
    let mut root = daemon.root().await;
    let cursor = cursor(&mut root).await;
    let write = "CREATE t SET pad = string::repeat('x', 20000) RETURN NONE;";
    root.run(write).await;
    assert_eq!(resume(&daemon, &cursor).await["status"], "OK");
    root.run(&write.repeat(40)).await;
    eventually("the events fit", async || {
        daemon.metric("events_bytes").await <= 262_144.0
    })
    .await;
    assert!(daemon.metric("events_bytes").await > 200_000.0, "the newest are kept");
    assert!(is_truncated(&daemon, &cursor).await);
    assert_eq!(root.run("RETURN count(SELECT id FROM t)").await, 42);
}
