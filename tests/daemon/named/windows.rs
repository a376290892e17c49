//! Going on from rows that the client has: a smaller window, or a page that a server rendered.

use serde_json::{Value, json};

use super::{NOTES, entering, greeted, open, refusal, start, with};
use crate::support::token;

#[tokio::test]
async fn a_window_that_grows_is_sent_only_the_added_rows() {
    let daemon = start("", &[NOTES]).await;
    let mut ann = greeted(&daemon, "user:ann").await;
    let limit = |limit: u64| json!({ "limit": limit });
    for (method, query) in [("named", "notes"), ("query", NOTES.1)] {
        let small = open(&mut ann, method, query, limit(3), &Value::Null).await;
        let since = with(&small.since, "values", limit(3));
        let large = open(&mut ann, method, query, limit(6), &since).await;
        assert_eq!((large.changes, large.was_reset), (entering(4..=6), false));
        let shrunk = open(
            &mut ann,
            method,
            query,
            limit(5),
            &with(&large.since, "values", limit(6)),
        )
        .await;
        assert_eq!(shrunk.changes, json!([["leave", null, null]]));

        // Other values than it had, and another user's handle.
        let wrong = open(
            &mut ann,
            method,
            query,
            limit(6),
            &with(&small.since, "values", limit(4)),
        )
        .await;
        assert_eq!((wrong.changes, wrong.was_reset), (entering(1..=6), true));
        let bobs = open(&mut greeted(&daemon, "user:bob").await, method, query, limit(6), &since).await;
        assert_eq!((bobs.records, bobs.was_reset), (vec![json!("note:bobs")], true));
    }

    let text = |limit: u64| format!("SELECT n FROM note ORDER BY n LIMIT {limit}");
    let small = open(&mut ann, "query", &text(2), json!({}), &Value::Null).await;
    let since = with(&small.since, "text", text(2));
    assert!(
        refusal(
            &mut ann,
            "named",
            json!(["notes", {}, { "live": true, "since": since }])
        )
        .await
        .contains("since.text")
    );
    assert!(
        open(
            &mut ann,
            "query",
            "SELECT id FROM note ORDER BY n LIMIT 3",
            json!({}),
            &since
        )
        .await
        .was_reset
    );
    ann.run("DELETE note:1").await;
    let large = open(&mut ann, "query", &text(3), json!({}), &since).await;
    let changes = json!([["delete", null, null], ["enter", { "n": 3 }, 1], ["enter", { "n": 4 }, 2]]);
    assert_eq!((large.changes, large.was_reset), (changes, false));
}

#[tokio::test]
async fn a_browser_goes_on_from_what_a_server_read_over_http() {
    let daemon = start("", &[NOTES]).await;
    let bearer = format!("Bearer {}", token(json!({ "id": "user:ann", "exp": 4_000_000_000u64 })));
    let headers = [("authorization", bearer.as_str()), ("content-type", "application/json")];
    let request = json!({ "method": "named", "params": ["notes", { "limit": 2 }, { "resumable": true }] });
    let (_, _, body) = daemon.http("POST /rpc", &headers, request.to_string().as_bytes()).await;
    let page = serde_json::from_slice::<Value>(&body).unwrap()["result"].take();
    assert_eq!(page["rows"], json!([{ "n": 1 }, { "n": 2 }]));
    assert_eq!(page["records"], json!(["note:1", "note:2"]));
    assert_eq!(page["ordered"], true);

    let mut ann = greeted(&daemon, "user:ann").await;
    ann.run("DELETE note:2").await;
    let since = json!({ "handle": page["handle"], "cursor": page["cursor"] });
    let live = open(&mut ann, "named", "notes", json!({ "limit": 2 }), &since).await;
    assert_eq!(
        (live.records, live.was_reset),
        (vec![json!("note:2"), json!("note:3")], false)
    );

    let text = "SELECT VALUE n FROM note WHERE n > 7";
    let page = ann.must("query", json!([text, {}, { "resumable": true }])).await[0]["result"].take();
    assert_eq!([&page["rows"], &page["ordered"]], [&json!([8, 9]), &json!(false)]);
    let since = json!({ "handle": page["handle"], "cursor": page["cursor"] });
    let live = open(&mut ann, "query", text, json!({}), &since).await;
    assert_eq!((live.changes, live.was_reset), (json!([]), false));
}
