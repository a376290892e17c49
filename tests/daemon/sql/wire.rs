//! The method `sql`: its params, its replies and its errors, and resuming.

use serde_json::{Value, json};

use super::app::App;
use crate::roles::signed;
use crate::support::postgres::Database;
use crate::support::{Client, Daemon};

const SCHEMA: &str = "
    CREATE DOMAIN percent AS int CHECK (VALUE BETWEEN 0 AND 100);
    CREATE DOMAIN share AS percent NOT NULL;
    CREATE TABLE notes (id int PRIMARY KEY, title text, done percent);
    INSERT INTO notes VALUES (1, 'same', 10), (2, 'same', 90);
    GRANT SELECT ON notes TO member";

async fn member(app: &App) -> Client {
    let mut client = app.daemon.connect().await;
    let token = signed(json!({ "role": "member" }));
    client.must("authenticate", json!([token])).await;
    client.hello().await;
    client
}

async fn error_of(client: &mut Client, params: Value) -> Value {
    let mut reply = client.call("sql", params.clone()).await;
    assert!(reply.get("error").is_some(), "{params}: {reply}");
    reply["error"].take()
}

/// The frames of a subscription up to its first checkpoint, and what to resume it with.
async fn subscribe(client: &mut Client, text: &str, since: &Value) -> (Vec<Value>, Value) {
    let options = json!({ "live": true, "since": since });
    let reply = client.must("sql", json!([text, [], options])).await;
    let mut frames = Vec::new();
    let mut handle = None;
    loop {
        let frame = client.notification().await;
        match (frame["action"].as_str().unwrap(), &handle) {
            ("CHECKPOINT", Some(handle)) => return (frames, json!({ "handle": handle, "cursor": frame["cursor"] })),
            _ if frame["id"] != reply["id"] => {}
            ("READY", _) => {
                assert_eq!(frame["columns"], reply["columns"]);
                handle = Some(frame["handle"].clone());
            }
            _ => frames.push(frame),
        }
    }
}

#[tokio::test]
async fn a_reply_has_typed_columns_and_rows_as_objects_or_arrays() {
    let app = App::start(SCHEMA).await;
    let mut client = member(&app).await;
    let text = "SELECT id, title FROM notes WHERE id = ANY ($1) ORDER BY id DESC;";
    let reply = client.must("sql", json!([text, [[1, 2]]])).await;
    let columns = json!([{ "name": "id", "type": "int4" }, { "name": "title", "type": "text" }]);
    assert_eq!(reply["columns"], columns);
    assert_eq!(reply["rows"][0], json!({ "id": 2, "title": "same" }));

    let unused = "WITH unread AS (SELECT $1::int) SELECT 1 AS one";
    assert_eq!(
        client.must("sql", json!([unused, [7]])).await["rows"],
        json!([{ "one": 1 }])
    );

    let twice = "SELECT id, id FROM notes WHERE id = 1";
    assert_eq!(error_of(&mut client, json!([twice])).await["sqlstate"], "42701");
    let reply = client.must("sql", json!([twice, null, { "arrays": true }])).await;
    assert_eq!(reply["rows"], json!([[1, 1]]));

    let explained = client
        .must("sql", json!(["EXPLAIN LIVE SELECT * FROM notes WHERE id = 1"]))
        .await;
    assert_eq!(explained["plan"]["input"]["index"], "primary key");
}

#[tokio::test]
async fn an_error_has_its_sqlstate_its_position_and_the_way_out() {
    let app = App::start(SCHEMA).await;
    let mut client = member(&app).await;
    let error = error_of(&mut client, json!(["LIVE SELECT 'é', titel FROM notes"])).await;
    assert_eq!((&error["sqlstate"], &error["position"]), (&json!("42703"), &json!(18)));
    assert!(error["message"].as_str().unwrap().contains("title"), "{error}");

    for (text, sqlstate) in [
        ("SELECT * FROM", "42601"),
        ("SELECT 1; SELECT 2", "42601"),
        ("DELETE FROM notes", "25006"),
        ("SELECT random()", "0A000"),
        ("SELECT * FROM notes FOR UPDATE", "0A000"),
        ("SELECT $1::int", "08P01"),
        ("SELECT (done + 50)::percent FROM notes", "23514"),
        ("SELECT 101::share", "23514"),
        ("SELECT NULL::share", "23502"),
    ] {
        assert_eq!(
            error_of(&mut client, json!([text])).await["sqlstate"],
            sqlstate,
            "{text}"
        );
    }
    for (text, feature) in [
        ("EXPLAIN ANALYZE SELECT 1", "EXPLAIN ANALYZE"),
        ("/* plan */ explain (format json) SELECT 1", "EXPLAIN FORMAT"),
        ("SELECT JSON_OBJECT('a': 1)", "JSON_OBJECT"),
        ("SELECT JSON_ARRAYAGG(id) FROM notes", "JSON_ARRAYAGG"),
        ("SELECT JSON_VALUE('1', '$')", "JSON_VALUE"),
        ("SELECT title IS JSON FROM notes", "IS JSON"),
        ("SELECT * FROM JSON_TABLE('[]', '$' COLUMNS (a int))", "JSON_TABLE"),
        ("SELECT XMLELEMENT(NAME a)", "XML"),
        ("SELECT * FROM notes TABLESAMPLE SYSTEM (1)", "TABLESAMPLE"),
        (
            "SELECT rank(1) WITHIN GROUP (ORDER BY id) FROM notes",
            "rank … WITHIN GROUP",
        ),
    ] {
        let error = error_of(&mut client, json!([text])).await;
        assert_eq!(error["sqlstate"], "0A000", "{text}");
        assert!(error["message"].as_str().unwrap().starts_with(feature), "{error}");
    }
    for params in [json!(["SELECT 1", 1]), json!(["SELECT 1", [], { "lvie": true }])] {
        let error = error_of(&mut client, params).await;
        assert!(error["message"].as_str().unwrap().contains("[text, values?"), "{error}");
    }
    let deep = format!("SELECT {}1{}", "(SELECT ".repeat(500), ")".repeat(500));
    let long = format!("SELECT 1{}", " + 1".repeat(50_000));
    for text in [deep, long] {
        let error = error_of(&mut client, json!([text])).await;
        assert!(error["message"].as_str().unwrap().contains("limits.nesting"), "{error}");
    }
}

#[tokio::test]
async fn numbers_have_the_scale_that_this_version_of_postgresql_gives() {
    let app = App::start(SCHEMA).await;
    let text = "SELECT power(8.57, 2)::text AS square, (2.5 ^ 3)::text AS cube";
    let reply = member(&app).await.must("sql", json!([text])).await;
    assert_eq!(reply["rows"], app.database.rows(text));
}

#[tokio::test]
async fn a_resume_sends_only_the_difference_unless_its_cursor_did_not_speak_for_it() {
    let app = App::start(SCHEMA).await;
    let titles = "SELECT title FROM notes";
    let (frames, since) = subscribe(&mut member(&app).await, titles, &Value::Null).await;
    let changes = &frames[0]["changes"];
    assert_ne!(
        changes[0]["record"], changes[1]["record"],
        "equal rows have different keys"
    );

    app.database.run("UPDATE notes SET title = 'other' WHERE id = 2");
    let mut client = member(&app).await;
    client.settle().await;
    let (frames, _) = subscribe(&mut client, titles, &since).await;
    let resumed = frames[0]["changes"].as_array().unwrap();
    assert_eq!(
        (frames.len(), resumed.len(), &resumed[0]["op"]),
        (1, 1, &json!("update"))
    );
    assert!([&changes[0]["record"], &changes[1]["record"]].contains(&&resumed[0]["record"]));

    // This client takes the checkpoint of another result for one of the result that it has yet to resume.
    let mut client = member(&app).await;
    let (_, other) = subscribe(&mut client, "SELECT id FROM notes", &Value::Null).await;
    let mispaired = json!({ "handle": since["handle"], "cursor": other["cursor"] });
    let (frames, _) = subscribe(&mut client, titles, &mispaired).await;
    assert_eq!(frames[0]["action"], "RESET");
    assert_eq!(frames[1]["changes"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn under_rules_sql_obeys_them_and_a_hidden_field_is_null() {
    let database = Database::new(
        "CREATE TABLE people (id int PRIMARY KEY, name text, wage int, is_listed bool);
         INSERT INTO people VALUES (1, 'ann', 10, false), (2, 'bob', 20, true), (3, 'cy', 30, false)",
    );
    database.publish(&["people"]);
    let daemon = Daemon::with_config(&database.section(&["people"])).await;
    let mut root = daemon.root().await;
    root.settle().await;
    root.run(
        "DEFINE TABLE OVERWRITE people PERMISSIONS FOR select WHERE is_listed = true OR id = $auth;
         DEFINE FIELD OVERWRITE wage ON people PERMISSIONS FOR select WHERE id = $auth",
    )
    .await;
    let mut ann = daemon.user("people:1").await;
    ann.hello().await;
    let text = "SELECT name, wage FROM people WHERE wage IS NULL OR wage < 15 ORDER BY id";
    let visible = json!([{ "name": "ann", "wage": 10 }, { "name": "bob", "wage": null }]);
    assert_eq!(ann.must("sql", json!([text])).await["rows"], visible);
    let total = "SELECT sum(wage) AS wages, count(*) AS people FROM people";
    let all = root.must("sql", json!([total])).await;
    assert_eq!(all["rows"], json!([{ "wages": 60, "people": 3 }]));

    let (frames, _) = subscribe(&mut ann, total, &Value::Null).await;
    assert_eq!(frames[0]["changes"][0]["result"], json!({ "wages": 10, "people": 2 }));
    database.run("UPDATE people SET is_listed = true, wage = wage + 1");
    let frames = ann.settle().await;
    assert_eq!(frames[0]["changes"][0]["result"], json!({ "wages": 11, "people": 3 }));
}

#[tokio::test]
async fn a_server_that_follows_nothing_says_so() {
    let daemon = Daemon::with_config("").await;
    let error = error_of(&mut daemon.root().await, json!(["SELECT 1"])).await;
    assert!(error["message"].as_str().unwrap().contains("follow.url"), "{error}");
}
