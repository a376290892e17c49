//! The data folder: what survives a crash, and what retention trims.

use std::cell::RefCell;

use futures_util::future::{join, join_all};
use serde_json::{Value, json};

use crate::support::{Client, Daemon, eventually, until_metric};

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

fn size_of_folder(folder: &std::path::Path) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => size_of_folder(&entry.path()),
        Ok(metadata) => metadata.len(),
        // The daemon has just deleted it.
        Err(_) => 0,
    };
    std::fs::read_dir(folder).unwrap().flatten().map(size).sum()
}

#[tokio::test]
async fn a_removed_tables_space_returns_once_retention_passes_and_nobody_reads_it() {
    let daemon = Daemon::with_config("events.retention = '300ms'").await;
    let mut root = daemon.root().await;
    // Text that does not compress.
    let pad: String = (0..20_000).map(|_| format!("{:016x}", rand::random::<u64>())).collect();
    let fill = "CREATE kept:1; FOR $n IN 0..12 { CREATE t SET n = $n, pad = $pad }; UPDATE t SET n += 1 RETURN NONE";
    root.run_with(fill, json!({ "pad": pad })).await;
    let mut watcher = daemon.root().await;
    watcher.hello().await;
    watcher
        .run("LIVE SELECT * FROM kept; LIVE SELECT * FROM kept SYNC")
        .await;
    let mut reader = daemon.root().await;
    let snapshot = reader.must("snapshot", json!([])).await;

    root.run("REMOVE TABLE t").await;
    until_metric(&daemon, "events_bytes", 0.0).await;
    let count = json!({ "method": "query", "params": ["count(SELECT id FROM t)"], "txn": snapshot });
    assert_eq!(reader.request(count).await["result"][0]["result"], 12);
    let folder = daemon.path("data");
    assert!(size_of_folder(&folder) > 3_000_000);

    drop(reader);
    eventually("the folder shrinks", async || size_of_folder(&folder) < 300_000).await;
    assert_eq!(root.run("SELECT VALUE id FROM kept").await, json!(["kept:1"]));
}

#[tokio::test]
async fn a_small_change_to_a_large_row_stores_little_and_is_read_back_whole() {
    const WRITES: usize = 40;
    let mut daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    let cursor = cursor(&mut root).await;
    let pad: String = (0..2000).map(|_| format!("{:016x}", rand::random::<u64>())).collect();
    let create = "CREATE t:big SET a = 0, pad = $pad, z = '' RETURN NONE";
    root.run_with(create, json!({ "pad": pad })).await;
    let subscribe = "LIVE SELECT a, pad FROM t WHERE a < 1 SYNC SINCE $since";
    root.run(subscribe).await;
    let handle = loop {
        if let Some(handle) = root.notification().await.get("handle") {
            break handle.clone();
        }
    };
    root.must("wait", json!([])).await;
    let since = json!({ "handle": handle, "cursor": root.inbox.back().unwrap()["cursor"] });

    // Fields change on both sides of the large one, and move it.
    let stored = daemon.metric("events_bytes").await;
    let mut writer = daemon.root().await;
    writer
        .run(&"UPDATE t:big SET a += 1, z += 'z' RETURN NONE;".repeat(WRITES))
        .await;
    let grown = daemon.metric("events_bytes").await - stored;
    assert!(grown < 10.0 * pad.len() as f64, "{grown} bytes");
    let rest = "UPDATE t:big SET pad = string::reverse(pad); UPDATE t:big SET a = 99; UPDATE t:big SET pad = 'short'; DELETE t:big";
    writer.run(rest).await;

    // After a restart, all of it comes from the disk.
    daemon.restart().await;
    let mut root = daemon.root().await;
    root.hello().await;
    root.run_with("LIVE CHANGES FOR TABLE t SINCE $cursor", json!({ "cursor": cursor }))
        .await;
    let mut expected = vec![Value::Null];
    expected.extend((0..=WRITES).map(|n| json!({ "id": "t:big", "a": n, "pad": pad, "z": "z".repeat(n) })));
    let reversed: String = pad.chars().rev().collect();
    for (a, pad) in [(WRITES, &*reversed), (99, &*reversed), (99, "short")] {
        expected.push(json!({ "id": "t:big", "a": a, "pad": pad, "z": "z".repeat(WRITES) }));
    }
    expected.push(Value::Null);
    for images in expected.windows(2) {
        let change = loop {
            let mut frame = root.notification().await;
            if frame["action"] == "COMMIT" {
                break frame["changes"][0].take();
            }
        };
        assert!(
            change["before"] == images[0] && change["after"] == images[1],
            "{:.200}",
            change.to_string()
        );
    }

    // A scan of the past finds the row as it was, so the client is told that it has left.
    let mut resumed = daemon.root().await;
    resumed.hello().await;
    resumed.run_with(subscribe, json!({ "since": since })).await;
    let frame = resumed.notification().await;
    assert!(
        frame["action"] == "ROWS" && frame.to_string().contains("t:big"),
        "{frame}"
    );
}
