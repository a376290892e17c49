//! The routes beside `/rpc` and `/sql`: records by key, signing in, and export and import.

use serde_json::{Value, json};

use crate::support::{Daemon, PASSWORD, basic};

/// The status and the body, with any chunks joined.
async fn send(daemon: &Daemon, authorization: &str, database: &str, request: &str, body: &str) -> (u16, String) {
    let mut headers = vec![("surreal-ns", "app"), ("surreal-db", database)];
    if !authorization.is_empty() {
        headers.push(("authorization", authorization));
    }
    let (status, head, body) = daemon.http(request, &headers, body.as_bytes()).await;
    let body = String::from_utf8(body).unwrap();
    if !head.contains("chunked") {
        return (status, body);
    }
    // Each chunk follows a line with its length.
    (status, body.split("\r\n").skip(1).step_by(2).collect())
}

async fn result(daemon: &Daemon, authorization: &str, request: &str, body: &str) -> Value {
    let (status, body) = send(daemon, authorization, "app", request, body).await;
    assert_eq!(status, 200, "{request}: {body}");
    serde_json::from_str::<Value>(&body).unwrap()[0]["result"].take()
}

async fn token(daemon: &Daemon, route: &str, credentials: Value) -> Result<String, u16> {
    match send(daemon, "", "app", route, &credentials.to_string()).await {
        (200, body) => {
            let reply: Value = serde_json::from_str(&body).unwrap();
            Ok(format!("Bearer {}", reply["token"].as_str().unwrap()))
        }
        (status, _) => Err(status),
    }
}

#[tokio::test]
async fn a_user_signs_up_and_works_on_records_by_key_under_the_rules() {
    let daemon = Daemon::start().await;
    let schema = "
        DEFINE ACCESS member ON DATABASE TYPE RECORD
            SIGNUP (CREATE user SET name = $name) SIGNIN (SELECT * FROM user WHERE name = $name);
        DEFINE TABLE note PERMISSIONS FOR select, create, update, delete WHERE !secret;
        CREATE note:9 SET secret = true";
    daemon.root().await.run(schema).await;
    let as_member = |name: &str| json!({ "ns": "app", "db": "app", "ac": "member", "name": name });
    assert_eq!(token(&daemon, "POST /signin", as_member("ann")).await, Err(401));
    token(&daemon, "POST /signup", as_member("ann")).await.unwrap();
    let ann = token(&daemon, "POST /signin", as_member("ann")).await.unwrap();

    for (request, body, expected) in [
        ("POST /key/note/1", r#"{"n": 1}"#, json!([{ "id": "note:1", "n": 1 }])),
        (
            "PUT /key/note/a%20b",
            "{ n: -2 }",
            json!([{ "id": "note:`a b`", "n": -2 }]),
        ),
        (
            "PATCH /key/note/1",
            r#"{"m": null}"#,
            json!([{ "id": "note:1", "m": null, "n": 1 }]),
        ),
        ("GET /key/note?fields=n&start=1&limit=5", "", json!([{ "n": -2 }])),
        ("GET /key/note/9", "", json!([])),
        ("DELETE /key/note/a%20b", "", json!([{ "id": "note:`a b`", "n": -2 }])),
        (
            "PUT /key/note/1",
            r#"{"b": 9223372036854775808}"#,
            json!([{ "id": "note:1", "b": "9223372036854775808" }]),
        ),
        ("PUT /key/note", "{}", json!([{ "id": "note:1" }])),
    ] {
        assert_eq!(result(&daemon, &ann, request, body).await, expected, "{request}");
    }
    for (authorization, request, body, expected) in [
        (&*ann, "POST /key/note", "{ n: (DELETE note) }", 400),
        (&*ann, "GET /export", "", 403),
        (&*ann, "POST /import", "RETURN 1", 403),
        ("", "GET /key/note", "", 403),
        ("", "GET /status", "", 200),
    ] {
        assert_eq!(
            send(&daemon, authorization, "app", request, body).await.0,
            expected,
            "{request}"
        );
    }
}

#[tokio::test]
async fn an_export_imports_as_the_same_database() {
    let daemon = Daemon::start().await;
    let mut client = daemon.root().await;
    let schema = "
        DEFINE ANALYZER words TOKENIZERS blank; DEFINE INDEX by_text ON item FIELDS text FULLTEXT ANALYZER words;
        DEFINE FUNCTION fn::twice($n: int) { $n * 2 }; DEFINE FIELD n ON item VALUE fn::twice($value);
        DEFINE TABLE a_total AS SELECT count() FROM item GROUP ALL;
        FOR $n IN 0..30 { CREATE item SET n = $n, text = 'a'.repeat(10000), links = <set> [item:1], kind = type::table('t') };
        RELATE item:1->likes->item:2";
    client.run(schema).await;
    // Its key would be redacted.
    client.run("REMOVE ACCESS account ON DATABASE").await;
    let root = basic("root", PASSWORD);
    let (status, exported) = send(&daemon, &root, "app", "GET /export", "").await;
    assert_eq!((status, exported.matches("INSERT").count()), (200, 3));
    assert_eq!(
        send(&daemon, &root, "copy", "POST /import", &exported).await,
        (200, "[]".into())
    );
    assert_eq!(send(&daemon, &root, "copy", "POST /export", "{}").await.1, exported);
    let copied = client
        .run("USE DB copy; RETURN [(SELECT VALUE count FROM a_total), item:1->likes->item]")
        .await;
    assert_eq!(copied, json!([[30], ["item:2"]]));

    let (status, body) = send(&daemon, &root, "copy", "POST /import", "RETURN 1; THROW 'no'").await;
    assert!(status == 400 && body.contains("Statement 2 failed"), "{body}");
}
