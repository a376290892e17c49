//! The method `named`, `only_named`, the options of `query`, and errors that say what to do.

use serde_json::{Value, json};

use super::{ADD, NOTES, entering, greeted, open, refusal, start};
use crate::roles::{provider, signed};
use crate::support::{Daemon, token};

#[tokio::test]
async fn a_named_query_runs_as_its_caller_and_takes_only_its_own_parameters() {
    let few = (
        "queries/few.surql",
        "SELECT VALUE n FROM note WHERE n <= $most OR n = $also",
    );
    let both =
        "LET $first = CREATE ONLY note SET owner = $auth, n = $n; IF $n < 0 { THROW 'negative' }; RETURN $first.n";
    let daemon = start("", &[NOTES, ADD, few, ("queries/both.surql", both)]).await;
    let mut ann = greeted(&daemon, "user:ann").await;
    let mut bob = greeted(&daemon, "user:bob").await;

    let reply = bob.must("named", json!(["notes", { "limit": 5 }])).await;
    assert_eq!(reply["rows"], json!([{ "n": 100 }]));
    assert_eq!(reply["language"], "surrealql");
    let live = open(&mut ann, "named", "notes", json!({ "limit": 2 }), &Value::Null).await;
    assert_eq!(live.changes, entering(1..=2));

    ann.must("let", json!(["also", 9])).await;
    ann.must("let", json!(["most", 9])).await;
    assert_eq!(ann.must("named", json!(["few"])).await["rows"], json!([1, 2]));
    let injected = json!(["few", { "also": "1 OR true" }]);
    assert_eq!(ann.must("named", injected).await["rows"], json!([1, 2]));
    for name in ["auth", "most", "other"] {
        let message = refusal(&mut ann, "named", json!(["few", { name: 9 }])).await;
        assert!(message.ends_with("It takes also"), "{message}");
    }
    assert!(
        refusal(&mut ann, "named", json!(["few", [1]]))
            .await
            .contains("an object")
    );

    let add = |owner| json!(["add", { "owner": owner, "n": 0 }]);
    let saved = bob.must("named", add("user:bob")).await;
    assert_eq!([&saved["rows"], &saved["written"]], [&json!([{ "n": 0 }]), &json!(1)]);
    let refused = bob.must("named", add("user:ann")).await;
    assert_eq!([&refused["rows"], &refused["written"]], [&json!([]), &json!(0)]);
    let message = refusal(&mut bob, "named", json!(["add", {}, { "live": true }])).await;
    assert!(message.contains("writes, so it cannot be live"), "{message}");

    assert_eq!(bob.must("named", json!(["both", { "n": 7 }])).await["rows"], json!([7]));
    assert!(
        refusal(&mut bob, "named", json!(["both", { "n": -7 }]))
            .await
            .contains("negative")
    );
    assert_eq!(bob.run("SELECT VALUE n FROM note ORDER BY n").await, json!([0, 7, 100]));
}

#[tokio::test]
async fn only_named_leaves_users_and_guests_no_other_way_to_the_data() {
    let daemon = start("only_named = true\n[auth]\nguests = true", &[NOTES]).await;
    let closed = "query sql run info select create insert update upsert merge patch delete relate insert_relation \
        begin snapshot commit cancel live ack let set unset token backup generate";
    for mut client in [daemon.user("user:ann").await, daemon.connect().await] {
        for method in closed.split_whitespace() {
            let message = refusal(&mut client, method, json!(["user"])).await;
            assert!(message.contains("queries.only_named"), "{method}: {message}");
        }
        client.must("use", json!(["app", "app"])).await;
        client.hello().await;
        let live = client
            .must("named", json!(["notes", { "limit": 1 }, { "live": true }]))
            .await;
        client.must("wait", json!([])).await;
        client.must("kill", json!([live["id"]])).await;
    }
    let bearer = format!("Bearer {}", token(json!({ "id": "user:ann" })));
    let place = [("surreal-ns", "app"), ("surreal-db", "app")];
    for headers in [place.to_vec(), vec![("authorization", bearer.as_str())]] {
        for route in [
            "POST /sql",
            "GET /key/user",
            "DELETE /key/note/1",
            "POST /import",
            "GET /export",
        ] {
            assert_eq!(daemon.http(route, &headers, b"").await.0, 403, "{route}");
        }
    }
    assert_eq!(daemon.root().await.run("count(SELECT * FROM note)").await, 10);

    let mut users = Vec::new();
    for claims in [
        json!({ "id": "user:ann" }),
        json!({ "id": "user:ann", "exp": 4_000_000_000u64 }),
        json!({ "id": "user:bob" }),
    ] {
        users.push(daemon.with_claims(claims).await.must("whoami", json!([])).await);
    }
    assert!(users[0] == users[1] && users[0] != users[2]);
}

#[tokio::test]
async fn query_is_made_live_by_an_option_and_its_text_is_left_alone() {
    let daemon = start("", &[NOTES]).await;
    let mut ann = greeted(&daemon, "user:ann").await;
    for text in [
        "SELECT n FROM note ORDER BY n LIMIT $n -- the first",
        "LIVE SELECT n FROM note ORDER BY n LIMIT $n SYNC;",
    ] {
        let live = open(&mut ann, "query", text, json!({ "n": 2 }), &Value::Null).await;
        assert_eq!(live.changes, entering(1..=2));
        let resumed = open(&mut ann, "query", text, json!({ "n": 2 }), &live.since).await;
        assert_eq!((resumed.changes, resumed.was_reset), (json!([]), false));
    }
    let live = |text| json!([text, {}, { "live": true }]);
    assert_eq!(ann.must("query", live("SELECT DIFF FROM user")).await[0]["diff"], true);
    for (text, why) in [
        ("SELECT * FROM", "line 1, column 14"),
        ("DELETE note", "Only a SELECT"),
        ("SELECT * FROM note; DELETE note", "one statement"),
    ] {
        let message = refusal(&mut ann, "query", live(text)).await;
        assert!(message.contains(why), "{message}");
    }

    let feed = json!(["CHANGES FOR DATABASE CURSOR a", {}, { "live": true, "since": "b" }]);
    assert!(
        refusal(&mut daemon.root().await, "query", feed)
            .await
            .contains("not both")
    );

    let mut bob = greeted(&daemon, "user:bob").await;
    bob.must("query", json!(["SELECT n FROM note", {}, { "live": "plain" }]))
        .await;
    bob.run("UPDATE note SET n += 1").await;
    let frames = bob.settle().await;
    assert_eq!((frames.len(), &frames[0]["action"]), (1, &json!("UPDATE")));
}

#[tokio::test]
async fn errors_say_that_a_user_has_no_row_or_that_the_text_is_sql() {
    let daemon = Daemon::with_config(&provider("app", "record = 'users'")).await;
    let mut client = daemon.connect().await;
    let reply = client
        .call("authenticate", json!([signed(json!({ "sub": "new" }))]))
        .await;
    let details = json!({ "kind": "Unavailable", "details": { "kind": "NoUserRow" } });
    assert_eq!(reply["error"]["details"], details);
    assert_eq!(reply["error"]["retryable"], true);

    let mut root = daemon.root().await;
    for text in [
        "SELECT * FROM a JOIN b ON a.id = b.id",
        "LIVE SELECT * FROM a WHERE id IN (1, 2)",
        "LIVE SELECT * FROM a ORDER BY id LIMIT 5 OFFSET 5",
    ] {
        let error = root.call("query", json!([text])).await["error"].take();
        let title = error["message"].as_str().unwrap().lines().next().unwrap();
        assert!(
            title.starts_with("Parse error: line 1, column ") && title.contains("`sql`"),
            "{title}"
        );
        assert!(!title.contains("SYNC") && !title.contains("geometry"), "{title}");
        assert_eq!(error["details"]["kind"], "LooksLikeSql");
    }
    assert!(
        root.error("LIVE SELECT * FROM a ORDER BY id")
            .await
            .contains("add SYNC")
    );
}

#[tokio::test]
async fn a_caller_cannot_choose_the_table() {
    let files = [
        ("queries/raise.surql", "UPDATE <record<note>> $id SET n += 10 RETURN n"),
        ("queries/me.surql", "SELECT name FROM $auth"),
        (
            "queries/through.surql",
            "LET $row = $id; SELECT * FROM <record<note>> $row",
        ),
    ];
    let daemon = start("only_named = true", &files).await;
    let mut ann = greeted(&daemon, "user:ann").await;
    let raised = ann.call("named", json!(["raise", { "id": "note:1" }])).await;
    assert_eq!(raised["result"]["rows"], json!([{ "n": 11 }]), "{raised}");
    let message = refusal(&mut ann, "named", json!(["raise", { "id": "user:ann" }])).await;
    assert!(message.contains("record<note>"), "{message}");
    for name in ["raise", "through"] {
        let message = refusal(&mut ann, "named", json!([name, { "id": "note:1..9" }])).await;
        assert!(message.contains("a range of ids"), "{message}");
    }

    std::fs::write(daemon.path("queries/any.surql"), "FOR $id IN $ids { DELETE $id }").unwrap();
    super::reload(&daemon, "a row of any table").await;
}
