//! Malformed frames, oversized messages and bad queries get a clear error, and the daemon keeps serving.

use futures_util::SinkExt;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio_tungstenite::tungstenite::Message;

use crate::support::{Daemon, column};

#[tokio::test]
async fn a_malformed_request_gets_an_error_with_its_id_and_the_socket_lives() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t; LIVE SELECT * FROM t").await;
    let deep = format!(
        r#"{{"id":9,"method":"query","params":{}{}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    for (frame, code, id) in [
        ("", -32700, Value::Null),
        ("hello", -32700, Value::Null),
        (r#"{"id":1,"method":"ping""#, -32700, json!(1)),
        (r#"{"id":"a","method":"ping"} more"#, -32700, json!("a")),
        (r#"{"id":2,"method":"query","params":["\ud800"]}"#, -32700, json!(2)),
        (&deep, -32700, json!(9)),
        ("[]", -32600, Value::Null),
        (r#"{"id":{},"method":"ping"}"#, -32600, Value::Null),
        (r#"{"id":3}"#, -32600, json!(3)),
        (r#"{"id":4,"method":"ping","params":1}"#, -32600, json!(4)),
        (r#"{"id":5,"method":"ping","session":"x"}"#, -32600, json!(5)),
        (r#"{"id":6,"method":"ping","txn":1}"#, -32600, json!(6)),
    ] {
        root.socket.send(Message::text(frame)).await.unwrap();
        let reply = root.frame().await.unwrap();
        assert_eq!(
            (&reply["error"]["code"], &reply["id"]),
            (&json!(code), &id),
            "{frame:.80}: {reply}"
        );
    }
    root.socket.send(Message::binary(vec![0xff, 0, 0x80])).await.unwrap();
    assert_eq!(root.frame().await.unwrap()["error"]["code"], -32700);
    root.run("CREATE t:1").await;
    assert_eq!(column(&root.settle().await, "record"), json!(["t:1"]));
}

#[tokio::test]
async fn no_params_make_any_method_panic() {
    let daemon = Daemon::start().await;
    let values = json!([null, true, -1, 1e300, "", "t", "t:1", [], [[]], {}, { "id": [] }, [{ "op": 1 }], uuid::Uuid::nil().to_string()]);
    let values = values.as_array().unwrap();
    let methods = "use signin signup authenticate token let unset query live kill select create insert update upsert
        merge patch delete info commit cancel attach detach hello ack";
    let mut root = daemon.root().await;
    for method in methods.split_whitespace() {
        let pairs = values
            .iter()
            .flat_map(|value| [json!([value]), json!([value, value]), json!(["t:1", value])]);
        for params in pairs.chain([json!([]), json!([1, 2, 3, 4])]) {
            let reply = root.call(method, params.clone()).await;
            assert!(!reply.to_string().contains("hit a bug"), "{method} {params}");
        }
        root.must("use", json!(["app", "app"])).await;
    }
}

#[tokio::test]
async fn a_broken_or_oversized_frame_closes_only_its_own_socket() {
    let daemon = Daemon::with_config("limits.message_size = '64KiB'").await;
    let (mut bystander, mut large) = (daemon.root().await, daemon.root().await);
    large.run(&format!("RETURN '{}'", "x".repeat(60_000))).await;
    large
        .send(json!({ "method": "query", "params": ["x".repeat(70_000)] }))
        .await;
    assert!(
        large.frame().await.unwrap()["error"]["message"]
            .as_str()
            .unwrap()
            .contains("limits.message_size")
    );
    assert_eq!(large.frame().await, Err(1009));
    for (bytes, code) in [
        (&b"\x81\x82\0\0\0\0\xff\xfe"[..], 1007),
        (b"\x81\x01a", 1002),
        (b"\x83\x80\0\0\0\0", 1002),
    ] {
        let mut client = daemon.connect().await;
        client.socket.get_mut().write_all(bytes).await.unwrap();
        assert_eq!(client.frame().await, Err(code), "{bytes:?}");
    }
    let (status, body) = daemon.sql(&" ".repeat(70_000)).await;
    assert_eq!(status, 413);
    assert!(body["information"].as_str().unwrap().contains("limits.message_size"));
    assert_eq!(bystander.run("RETURN 1").await, 1);
}

#[tokio::test]
async fn a_bad_query_is_told_what_is_wrong() {
    let daemon = Daemon::with_config("[limits]\nvalue_size = '1MiB'\nsubscriptions_per_connection = 2").await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t; DEFINE FUNCTION fn::forever() { fn::forever() }")
        .await;
    let deep = format!("RETURN {}1{}", "(".repeat(50_000), ")".repeat(50_000));
    for (query, why) in [
        ("CREATE t:1;\nSELECT * FORM t", "^"),
        ("DEFINE BUCKET b", "files"),
        ("RETURN string::nope(1)", "string::nope"),
        ("LIVE SELECT * FROM missing", "'missing' does not exist"),
        ("LIVE SELECT * FROM t ORDER BY n", "SYNC"),
        ("LIVE SELECT * FROM t WHERE (CREATE t)", "write"),
        ("KILL u'0190d9df-ac1b-7000-8000-0123456789ab'", "no such live query"),
        (&deep, "nesting"),
        ("fn::forever()", "nesting"),
        ("RETURN string::repeat('x', 1000000000000)", "value_size"),
        ("RETURN 9223372036854775807 + 1", "9223372036854775807"),
        (
            "LIVE SELECT * FROM t; LIVE SELECT * FROM t; LIVE SELECT * FROM t",
            "subscriptions_per_connection",
        ),
    ] {
        let message = root.error(query).await;
        assert!(message.contains(why), "{query:.80}: {message:.400}");
    }
    assert_eq!(
        root.run("SELECT * FROM t").await,
        json!([]),
        "a query with a syntax error runs no statement"
    );
}

#[tokio::test]
async fn the_log_of_a_slow_query_holds_none_of_its_text_values() {
    let daemon = Daemon::with_config("log.slow_query = '1ns'").await;
    daemon
        .root()
        .await
        .run("-- Ann's row\nCREATE person SET `it's` = 'SECRET', pin = \"SECRET\"")
        .await;
    crate::support::eventually("it is logged", async || daemon.log().contains("CREATE person")).await;
    assert!(!daemon.log().contains("SECRET"));
}
