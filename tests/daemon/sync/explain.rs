//! `EXPLAIN LIVE` says how a query is found, and when it is run again.

use serde_json::json;

use crate::support::Daemon;

#[tokio::test]
async fn it_names_the_index_the_scan_and_the_rerun() {
    let daemon = Daemon::start().await;
    let schema =
        "DEFINE TABLE item PERMISSIONS FULL; DEFINE TABLE member PERMISSIONS FULL; DEFINE TABLE room PERMISSIONS FULL;
        DEFINE FIELD room ON item TYPE record<room>; DEFINE FIELD shelf ON item TYPE record<room>;
        DEFINE INDEX room ON item FIELDS room, n; DEFINE INDEX ends ON item FIELDS ends;
        DEFINE TABLE post PERMISSIONS FOR select WHERE room IN (SELECT VALUE room FROM member WHERE user = $auth)";
    daemon.root().await.run(schema).await;
    let mut user = daemon.user("user:1").await;
    let mine = "(SELECT VALUE room FROM member WHERE user = $auth)";
    for (query, is_indexed, rerun) in [
        ("item", false, None),
        ("item WHERE n + 1 = 2", false, None),
        ("item WHERE room = room:1 ORDER BY n LIMIT 10", true, None),
        (
            "item WHERE room = room:1 ORDER BY title LIMIT 10",
            true,
            Some("ORDER BY"),
        ),
        (&format!("item WHERE room IN {mine}"), true, None),
        (&format!("item WHERE shelf IN {mine}"), true, Some("index on shelf")),
        (&format!("item WHERE room = room:1 AND shelf IN {mine}"), true, None),
        (
            &format!("item WHERE room = room:1 OR shelf IN {mine}"),
            true,
            Some("index on shelf"),
        ),
        ("post", true, Some("index on room")),
        ("item WHERE ends > time::now()", true, None),
        ("item WHERE starts < time::now()", true, Some("index on starts")),
        ("item WHERE ends - 1h > time::now()", false, Some("not a comparison")),
        (
            "item WHERE $auth.role = 'admin' OR room = room:1",
            true,
            Some("not a comparison"),
        ),
        ("item WHERE room.owner = $auth", true, None),
        ("item WHERE shelf.owner = $auth", true, Some("index on shelf")),
    ] {
        let plan = user.run(&format!("EXPLAIN LIVE SELECT * FROM {query} SYNC")).await;
        assert_eq!(
            [&plan["indexed"], &plan["incremental"]],
            [is_indexed, rerun.is_none()],
            "{query}: {plan}"
        );
        assert_eq!(plan["reason"].is_string(), !is_indexed, "{query}: {plan}");
        assert!(
            rerun.is_none_or(|why| plan["reruns"].as_str().unwrap().contains(why)),
            "{query}: {plan}"
        );
    }
    assert_eq!(
        user.run("EXPLAIN LIVE SELECT * FROM post SYNC").await["depends_on"],
        json!(["member", "post"])
    );
    assert_eq!(daemon.metric("subscriptions").await, 0.0);
}

#[tokio::test]
async fn it_names_what_keeps_a_query_from_the_index() {
    let daemon = Daemon::start().await;
    let schema = "DEFINE TABLE item PERMISSIONS FULL; DEFINE TABLE room PERMISSIONS FULL;
        DEFINE FIELD room ON item TYPE record<room>; DEFINE FIELD size ON item TYPE object;
        DEFINE TABLE post PERMISSIONS FOR select WHERE owner = $auth OR $auth.role = 'admin';
        UPSERT user:1 SET role = 'admin'";
    daemon.root().await.run(schema).await;
    let mut user = daemon.user("user:1").await;
    for (query, field, words) in [
        ("item WHERE at > time::now() - 1h", "reason", Some("only under SYNC")),
        ("item WHERE at > time::now() - 1h SYNC", "reason", None),
        ("item WHERE at > time::now() - 1h AND n = 1", "reason", None),
        ("post", "reason", Some("Nothing narrows")),
        (
            "item WHERE shelf.name = 'a' SYNC",
            "hint",
            Some("shelf is declared TYPE record"),
        ),
        (
            "item WHERE n = 1 OR shelf.name = 'a' SYNC",
            "hint",
            Some("shelf is declared TYPE record"),
        ),
        ("item WHERE n = 1 AND shelf.name = 'a' SYNC", "hint", None),
        ("item WHERE shelf.name = 'a'", "hint", None),
        ("item WHERE room.name = 'a' SYNC", "hint", None),
        ("item WHERE size.width = 1 SYNC", "hint", None),
    ] {
        let plan = user.run(&format!("EXPLAIN LIVE SELECT * FROM {query}")).await;
        assert_eq!(plan[field].is_string(), words.is_some(), "{query}: {plan}");
        assert!(
            words.is_none_or(|words| plan[field].as_str().unwrap().contains(words)),
            "{query}: {plan}"
        );
    }
}

#[tokio::test]
async fn it_says_why_a_feed_is_scanned() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE item").await;
    for (filter, reason) in [
        ("WHERE n = 1", None),
        ("WHERE n + 1 = 2", Some("compares a field")),
        ("", Some("Nothing narrows")),
    ] {
        let plan = root.run(&format!("EXPLAIN LIVE CHANGES FOR TABLE item {filter}")).await;
        assert_eq!(plan["indexed"], reason.is_none(), "{filter}: {plan}");
        assert!(
            reason.is_none_or(|why| plan["reason"].as_str().unwrap().contains(why)),
            "{filter}: {plan}"
        );
    }
}
