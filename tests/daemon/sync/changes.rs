//! `LIVE CHANGES`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::told;
use crate::support::{Client, Daemon, until_all_is_freed, until_metric};

/// A connection with one feed, and that feed's id.
async fn feed(daemon: &Daemon, clauses: &str) -> (Client, Value) {
    let mut client = daemon.root().await;
    client.hello().await;
    let id = client.run(&format!("LIVE CHANGES FOR {clauses}")).await;
    (client, id)
}

async fn next(client: &mut Client) -> Value {
    loop {
        let frame = client.notification().await;
        if frame["action"] != "CHECKPOINT" {
            return frame;
        }
    }
}

/// The next commit that has changes.
async fn commit(client: &mut Client) -> Value {
    loop {
        let frame = next(client).await;
        if frame["changes"] != json!([]) {
            return frame;
        }
    }
}

#[tokio::test]
async fn a_commit_is_one_frame_of_net_changes_across_tables() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("CREATE a:1 SET same = 1, changed = 1, dropped = 1; CREATE a:2 SET n = 1")
        .await;
    let (mut client, id) = feed(&daemon, "DATABASE").await;
    let script =
        "{ UPDATE a:1 SET changed = 2; UPDATE a:1 SET changed = 3, added = 1, dropped = NONE; CREATE b:1 SET n = 1;
        CREATE b:2; DELETE b:2; UPDATE a:2 SET n = 2; DELETE a:2 }";
    let at = root.entry(script, json!({})).await["versionstamp"].take();
    let frame = commit(&mut client).await;
    let changes = json!([
        { "action": "UPDATE", "record": "a:1", "set": ["added", "changed"], "removed": ["dropped"],
          "before": { "id": "a:1", "same": 1, "changed": 1, "dropped": 1 }, "after": { "id": "a:1", "same": 1, "changed": 3, "added": 1 } },
        { "action": "CREATE", "record": "b:1", "set": ["n"], "removed": [], "before": null, "after": { "id": "b:1", "n": 1 } },
        { "action": "DELETE", "record": "a:2", "set": [], "removed": ["n"], "before": { "id": "a:2", "n": 1 }, "after": null },
    ]);
    let (timestamp, cursor) = (frame["timestamp"].as_str().unwrap(), frame["cursor"].as_str().unwrap());
    assert!(timestamp.parse::<jiff::Timestamp>().unwrap() <= jiff::Timestamp::now());
    let expected = json!({ "id": id, "action": "COMMIT", "versionstamp": at, "sequence": at, "suspect": false,
        "changes": changes, "timestamp": timestamp, "cursor": cursor });
    assert_eq!(frame, expected);

    root.run("CREATE b:3; REMOVE TABLE b; CREATE b:4").await;
    let (mut resumed, _) = feed(&daemon, &format!("DATABASE SINCE '{cursor}'")).await;
    for client in [&mut client, &mut resumed] {
        assert_eq!(told(&[commit(client).await]), ["CREATE b:3"]);
        let reset = commit(client).await;
        assert_eq!([&reset["action"], &reset["table"]], ["RESET", "b"]);
        assert_eq!(told(&[commit(client).await]), ["CREATE b:4"]);
    }
    root.run("REMOVE DATABASE app").await;
    assert_eq!(told(&[commit(&mut client).await]), ["KILLED REMOVED"]);
}

#[tokio::test]
async fn a_deleted_records_edges_are_in_its_commit_with_their_ends() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("CREATE p:1, p:2; RELATE p:1->knows:a->p:2; RELATE p:2->knows:b->p:1; RELATE p:2->knows:c->p:2")
        .await;
    let (mut client, _) = feed(&daemon, "DATABASE").await;
    root.run("DELETE p:1").await;
    let frame = commit(&mut client).await;
    let changes = frame["changes"].as_array().unwrap();
    let deleted: Vec<_> = changes.iter().map(|change| &change["before"]).collect();
    let expected = json!([
        { "id": "p:1" },
        { "id": "knows:a", "in": "p:1", "out": "p:2" },
        { "id": "knows:b", "in": "p:2", "out": "p:1" },
    ]);
    assert_eq!(json!(deleted), expected);
    assert!(changes.iter().all(|change| change["action"] == "DELETE"));
}

#[tokio::test]
async fn where_passes_either_image_and_a_large_commit_comes_in_pieces() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE a; DEFINE TABLE b").await;
    let (mut client, _) = feed(&daemon, "TABLE a WHERE n > 0").await;
    root.run("CREATE b:1 SET n = 1; CREATE a:1 SET n = 0; UPDATE a:1 SET n = 1; UPDATE a:1 SET n = 0; DELETE a:1")
        .await;
    assert_eq!(told(&client.settle().await), ["UPDATE a:1", "UPDATE a:1"]);
    root.run("FOR $n IN 1..=100 { CREATE type::record('a', $n) SET n = $n, text = string::repeat('x', 10000) }")
        .await;
    let pieces = client.settle().await;
    assert_eq!(
        told(&pieces),
        Vec::from_iter((1..=100).map(|n| format!("CREATE a:{n}")))
    );
    let pieces: Vec<_> = pieces.iter().filter(|piece| piece["changes"] != json!([])).collect();
    let (last, earlier) = pieces.split_last().unwrap();
    assert!(earlier.len() > 1 && last["cursor"].is_string());
    assert!(
        earlier
            .iter()
            .all(|piece| piece.get("cursor").is_none() && piece["versionstamp"] == last["versionstamp"])
    );
}

#[tokio::test]
async fn partitions_split_by_the_documented_hash_and_idle_cursors_move() {
    let daemon = Daemon::with_config("server.heartbeat = '100ms'").await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE a").await;
    let partition = |key: Value| {
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, json!([key]).to_string().as_bytes());
        u64::from_be_bytes(*digest.as_ref().first_chunk().unwrap()) % 3
    };
    let mut consumers = Vec::new();
    for index in 0..3 {
        let by_id = feed(&daemon, &format!("TABLE a PARTITION {index} OF 3")).await.0;
        consumers.push([
            by_id,
            feed(&daemon, &format!("TABLE a PARTITION {index} OF 3 BY team"))
                .await
                .0,
        ]);
    }
    root.run("FOR $n IN 0..20 { CREATE type::record('a', $n) SET team = $n % 5 }")
        .await;
    let elsewhere = (1..)
        .find(|team| partition(json!(team)) != partition(json!(0)))
        .unwrap();
    let at = root
        .entry(&format!("UPDATE a:0 SET team = {elsewhere}"), json!({}))
        .await["versionstamp"]
        .take();
    for (index, clients) in (0..).zip(&mut consumers) {
        for (client, is_by_team) in clients.iter_mut().zip([false, true]) {
            let is_ours = |n, team| {
                partition(if is_by_team {
                    json!(team)
                } else {
                    json!(format!("a:{n}"))
                }) == index
            };
            let mut expected: BTreeSet<_> = (0..20)
                .filter(|n| is_ours(*n, n % 5))
                .map(|n| format!("CREATE a:{n}"))
                .collect();
            expected.extend((is_ours(0, 0) || is_ours(0, elsewhere)).then(|| "UPDATE a:0".into()));
            let mut frames = vec![next(client).await];
            while frames.last().unwrap()["versionstamp"] != at {
                frames.push(next(client).await);
            }
            assert!(frames.iter().all(|frame| frame["cursor"].is_string()));
            assert_eq!(BTreeSet::from_iter(told(&frames)), expected);
        }
    }
    root.hello().await;
    assert!(
        root.error("LIVE CHANGES FOR TABLE a PARTITION 3 OF 3")
            .await
            .contains("from 0")
    );
}

#[tokio::test]
async fn a_named_cursor_is_durable_and_has_one_consumer() {
    let mut daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE a").await;
    let (mut first, id) = feed(&daemon, "TABLE a CURSOR search").await;
    root.run("CREATE a:1; CREATE a:2; CREATE a:3").await;
    let commits = [commit(&mut first).await, commit(&mut first).await];
    // An earlier cursor does not move it back.
    for commit in commits.iter().rev() {
        first.must("ack", json!([id, commit["cursor"]])).await;
    }
    assert!(first.call("ack", json!([id, "nonsense"])).await["error"].is_object());

    daemon.restart().await;
    let mut root = daemon.root().await;
    root.hello().await;
    let (mut second, id) = feed(&daemon, "TABLE a CURSOR search").await;
    let third_commit = commit(&mut second).await;
    assert_eq!(told(std::slice::from_ref(&third_commit)), ["CREATE a:3"]);
    assert!(
        root.error("LIVE CHANGES FOR DATABASE CURSOR search")
            .await
            .contains("another query")
    );
    let (mut third, _) = feed(&daemon, "TABLE a CURSOR search").await;
    assert_eq!(told(&[commit(&mut second).await]), ["KILLED KILLED"]);
    assert!(second.call("ack", json!([id, third_commit["cursor"]])).await["error"].is_object());
    assert_eq!(told(&[commit(&mut third).await]), ["CREATE a:3"]);
    root.run("REMOVE CURSOR search").await;
    assert_eq!(told(&[commit(&mut third).await]), ["KILLED REMOVED"]);
    assert!(root.error("REMOVE CURSOR search").await.contains("search"));
    until_all_is_freed(&daemon).await;
}

#[tokio::test]
async fn a_named_cursor_does_not_extend_retention() {
    let daemon = Daemon::with_config("events.retention = '100ms'").await;
    let mut root = daemon.root().await;
    root.hello().await;
    root.run("DEFINE TABLE a").await;
    drop(feed(&daemon, "TABLE a CURSOR search").await);
    root.run("CREATE a:1").await;
    until_metric(&daemon, "events_bytes", 0.0).await;
    let error = root.error("LIVE CHANGES FOR TABLE a CURSOR search").await;
    assert!(
        error.contains("TRUNCATED") && error.contains("REMOVE CURSOR"),
        "{error}"
    );
    until_all_is_freed(&daemon).await;
}

#[tokio::test]
async fn on_demand_capture_starts_with_the_first_subscription() {
    let mut daemon = Daemon::with_config("events.capture = 'on-demand'").await;
    let mut root = daemon.root().await;
    root.run("CREATE a:1; CREATE a:2").await;
    assert_eq!(daemon.metric("events_bytes").await, 0.0);
    let (mut client, _) = feed(&daemon, "TABLE a").await;
    root.run("CREATE a:3").await;
    let first = commit(&mut client).await;
    assert_eq!(told(std::slice::from_ref(&first)), ["CREATE a:3"]);
    daemon.restart().await;
    daemon.root().await.run("CREATE a:4").await;
    let (mut client, _) = feed(&daemon, &format!("TABLE a SINCE {}", first["cursor"])).await;
    assert_eq!(told(&[commit(&mut client).await]), ["CREATE a:4"]);
}

#[tokio::test]
async fn only_system_users_have_a_feed() {
    let daemon = Daemon::start().await;
    daemon.root().await.run("DEFINE TABLE a PERMISSIONS FULL").await;
    let mut user = daemon.user("user:1").await;
    user.hello().await;
    for clauses in ["DATABASE", "TABLE a", "TABLE a CURSOR mine"] {
        assert!(
            user.error(&format!("LIVE CHANGES FOR {clauses}"))
                .await
                .contains("system users")
        );
    }
}
