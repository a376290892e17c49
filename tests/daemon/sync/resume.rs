//! `SINCE`: only the difference, or a `RESET` that says why not.

use serde_json::{Value, json};

use super::{holding, told};
use crate::support::replica::{Held, Replica};
use crate::support::{Client, Daemon, eventually, until_metric};

async fn held(client: Client, query: &str) -> Held {
    holding(client, &[query]).await.1.disconnect().remove(0)
}

/// What a resume is told. The result must come out exact.
async fn resume(mut client: Client, held: &Held, may_reset: Option<&'static str>) -> Vec<String> {
    let (mut replica, mut held) = (Replica::default(), held.clone());
    held.may_reset = may_reset;
    client.hello().await;
    replica.subscribe(&mut client, held).await;
    told(&replica.verify(&mut client).await)
}

#[tokio::test]
async fn only_the_difference_is_sent_also_after_a_crash() {
    let mut daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(
        "DEFINE TABLE item PERMISSIONS FOR select WHERE room IN (SELECT VALUE room FROM member WHERE user = $auth)",
    )
    .await;
    root.run("DEFINE TABLE member PERMISSIONS FULL; FOR $n IN 1..3 { CREATE type::record('member', $n) SET user = user:1, room = $n }").await;
    root.run("FOR $n IN 1..50 { CREATE type::record('item', $n) SET n = $n, room = IF $n = 4 { 2 } ELSE { 1 } }")
        .await;
    let filter = held(daemon.user("user:1").await, "* FROM item").await;
    let window = held(daemon.user("user:1").await, "DIFF FROM item ORDER BY n LIMIT 5").await;
    let groups = held(daemon.user("user:1").await, "room, count() FROM item GROUP BY room").await;
    let local = held(daemon.root().await, "* FROM item").await;
    assert!(resume(daemon.user("user:1").await, &filter, None).await.is_empty());
    root.run(
        "DELETE item:1; UPDATE item:2 SET x = 1; UPDATE item:3 SET n = 0; UPDATE item:3 SET n = 3; DELETE member:2",
    )
    .await;
    root.run("CREATE item:60 SET n = 60, room = 1; CREATE item:61 SET room = 1; DELETE item:61")
        .await;
    for _ in 0..2 {
        let missed = async |held| resume(daemon.user("user:1").await, held, None).await;
        assert_eq!(
            missed(&filter).await,
            ["delete item:1", "leave item:4", "update item:2", "enter item:60"]
        );
        assert_eq!(
            missed(&window).await,
            [
                "delete item:1",
                "leave item:4",
                "update item:2",
                "enter item:6",
                "enter item:7"
            ]
        );
        assert_eq!(missed(&groups).await, ["leave item:[2]"]);
        assert_eq!(
            resume(daemon.root().await, &local, None).await,
            ["delete item:1", "update item:2", "enter item:60"]
        );
        daemon.restart().await;
    }
}

#[tokio::test]
async fn a_row_that_aged_out_while_away_leaves() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("CREATE offer:2 SET ends = time::now() + 1h").await;
    // On a busy machine the row may be gone before it is first read.
    for seconds in 1.. {
        root.run(&format!("UPSERT offer:1 SET ends = time::now() + {seconds}s"))
            .await;
        let held = held(daemon.root().await, "id FROM offer WHERE ends > time::now()").await;
        if held.rows.len() == 2 {
            eventually("it has ended", async || {
                root.run("offer:1.ends < time::now()").await == true
            })
            .await;
            return assert_eq!(resume(daemon.root().await, &held, None).await, ["leave offer:1"]);
        }
    }
}

#[tokio::test]
async fn a_cursor_or_handle_that_is_not_ours_resets() {
    let (daemon, other) = (Daemon::start().await, Daemon::start().await);
    for daemon in [&daemon, &other] {
        daemon
            .root()
            .await
            .run("DEFINE TABLE item PERMISSIONS FULL; CREATE item:1")
            .await;
    }
    let (own, foreign) = (
        held(daemon.root().await, "* FROM item").await,
        held(other.root().await, "* FROM item").await,
    );
    let cursor = own.since["cursor"].as_str().unwrap();
    let altered = |at: usize| {
        json!(format!(
            "{}{}{}",
            &cursor[..at],
            if &cursor[at..=at] == "z" { "y" } else { "z" },
            &cursor[at + 1..]
        ))
    };
    let cursors = [
        json!(""),
        json!("é?"),
        json!(7),
        json!(null),
        json!(cursor[1..]),
        foreign.since["cursor"].clone(),
    ];
    let mut feed = daemon.root().await;
    feed.hello().await;
    // Into its version, epoch, versionstamp, commit time and evaluation time.
    for cursor in cursors.into_iter().chain([0, 5, 14, 25, 35].map(altered)) {
        let mut held = own.clone();
        held.since["cursor"] = cursor.clone();
        assert_eq!(
            resume(daemon.root().await, &held, Some("TRUNCATED")).await,
            ["RESET TRUNCATED", "enter item:1"],
            "{cursor}"
        );
        if !cursor.is_null() {
            assert!(
                feed.error(&format!("LIVE CHANGES FOR DATABASE SINCE {cursor}"))
                    .await
                    .contains("TRUNCATED"),
                "{cursor}"
            );
        }
    }
    let changed = ["RESET CHANGED", "enter item:1"];
    assert_eq!(
        resume(daemon.user("user:1").await, &own, Some("CHANGED")).await,
        changed
    );
    for (query, since) in [
        ("id FROM item", own.since.clone()),
        ("* FROM item", json!("text")),
        ("* FROM item", json!({})),
    ] {
        let mut held = Held::new(query);
        held.since = since;
        assert_eq!(resume(daemon.root().await, &held, Some("CHANGED")).await, changed);
    }
}

#[tokio::test]
async fn without_sync_only_a_clean_stop_keeps_the_epoch() {
    let mut daemon = Daemon::with_config("storage.sync = false").await;
    daemon.root().await.run("CREATE item:1").await;
    let held = held(daemon.root().await, "* FROM item").await;
    daemon.signal("TERM");
    daemon.exited().await;
    daemon.restart().await;
    assert!(resume(daemon.root().await, &held, None).await.is_empty());
    daemon.restart().await;
    assert_eq!(
        resume(daemon.root().await, &held, Some("TRUNCATED")).await,
        ["RESET TRUNCATED", "enter item:1"]
    );
}

/// Cursors of every age are resumed while writes move the floor past them.
#[tokio::test]
async fn at_the_edge_of_retention_a_resume_is_exact_or_resets() {
    let mut daemon = Daemon::with_config("events.retention = '200ms'").await;
    let mut root = daemon.root().await;
    root.run(
        "DEFINE INDEX n ON item FIELDS n; FOR $n IN 0..8 { CREATE type::record('item', $n) SET n = $n, next = item:0 }",
    )
    .await;
    let queries = [
        "* FROM item",
        "* FROM item ORDER BY n LIMIT 3 FETCH next",
        "math::sum(n) FROM item GROUP ALL",
    ];
    let (mut resets, mut kept) = (0, Vec::new());
    while resets < 24 {
        kept.extend(holding(daemon.root().await, &queries).await.1.disconnect());
        root.run("UPDATE item SET n = (n * 3 + 1) % 17").await;
        let (mut client, mut replica) = holding(daemon.root().await, &[]).await;
        // The oldest are tried again and again, until they reset.
        let (mut ids, tried) = (Vec::new(), std::mem::take(&mut kept));
        for held in tried.iter().take(9) {
            let mut held = held.clone();
            held.may_reset = Some("TRUNCATED");
            ids.push(replica.subscribe(&mut client, held).await);
        }
        let frames = replica.verify(&mut client).await;
        let was_reset = |id: &str| {
            frames
                .iter()
                .any(|frame: &Value| frame["action"] == "RESET" && frame["id"] == id)
        };
        kept.extend(
            tried
                .into_iter()
                .zip(&ids)
                .filter(|(_, id)| !was_reset(id))
                .map(|(held, _)| held),
        );
        resets += ids.len() - kept.len();
    }
    // The floor itself can be resumed from, however old it is. One commit before it cannot.
    let before = held(daemon.root().await, queries[0]).await;
    root.run("DELETE item:7").await;
    let at_floor = held(daemon.root().await, queries[0]).await;
    until_metric(&daemon, "events_bytes", 0.0).await;
    std::fs::write(daemon.path("config.toml"), "").unwrap();
    daemon.restart().await;
    daemon.root().await.run("DELETE item:6").await;
    assert_eq!(resume(daemon.root().await, &at_floor, None).await, ["delete item:6"]);
    assert_eq!(
        resume(daemon.root().await, &before, Some("TRUNCATED")).await[0],
        "RESET TRUNCATED"
    );
}
