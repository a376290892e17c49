//! The RPC protocol over a WebSocket: methods, errors, attached sessions and CBOR.

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use crate::support::{Client, Daemon, PASSWORD, token};

#[tokio::test]
async fn each_method_gives_its_documented_result() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    let (row, patch) = (
        |n: i32| json!({ "id": "t:1", "n": n }),
        |n: i32| json!([{ "op": "replace", "path": "/n", "value": n }]),
    );
    let place = |namespace: Value, database: Value| json!({ "namespace": namespace, "database": database });
    for (method, params, result) in [
        ("ping", json!([]), json!(null)),
        (
            "version",
            json!([]),
            json!(concat!("surrealdb-3.2.3+lqrouter.", env!("CARGO_PKG_VERSION"))),
        ),
        ("info", json!([]), json!(null)),
        ("use", json!(["app", null]), place("app".into(), Value::Null)),
        ("use", json!([null, null]), place(Value::Null, Value::Null)),
        ("use", json!(["new", "new"]), place("new".into(), "new".into())),
        ("create", json!(["t:1", { "n": 1 }]), row(1)),
        ("create", json!(["u", { "id": 1 }]), json!({ "id": "u:1" })),
        ("select", json!(["t"]), json!([row(1)])),
        ("select", json!(["t:1"]), row(1)),
        ("select", json!(["t:9"]), json!(null)),
        ("update", json!(["t:1", { "n": 2 }]), row(2)),
        ("update", json!(["t", { "n": 3 }]), json!([row(3)])),
        ("update", json!(["t:9", {}]), json!(null)),
        ("merge", json!(["t:9", {}]), json!(null)),
        ("merge", json!(["t:1", { "n": 4 }]), row(4)),
        ("patch", json!(["t:1", patch(5)]), row(5)),
        ("patch", json!(["t:1", patch(6), true]), patch(6)),
        ("upsert", json!(["t:2", {}]), json!({ "id": "t:2" })),
        ("insert", json!(["t", [{ "id": 3 }]]), json!([{ "id": "t:3" }])),
        ("insert", json!([null, { "id": "t:4" }]), json!([{ "id": "t:4" }])),
        ("delete", json!(["t:1"]), row(6)),
        (
            "delete",
            json!(["t"]),
            json!([{ "id": "t:2" }, { "id": "t:3" }, { "id": "t:4" }]),
        ),
        ("let", json!(["a", 1]), json!(null)),
        ("set", json!(["b", 2]), json!(null)),
        ("let", json!(["c", 3]), json!(null)),
        ("unset", json!(["c"]), json!(null)),
    ] {
        assert_eq!(root.must(method, params.clone()).await, result, "{method} {params}");
    }
    root.run("LET $a = 9; USE NS app DB app").await;
    assert_eq!(
        root.run_with("RETURN [$a, $b, $c, $session.ns]", json!({ "b": 5 }))
            .await,
        json!([1, 5, null, "new"])
    );

    let id = root.must("live", json!(["t", true])).await;
    root.run("CREATE t:1 SET n = 1").await;
    assert_eq!(
        root.notification().await["result"],
        json!([{ "op": "replace", "path": "", "value": row(1) }])
    );
    assert_eq!(root.must("kill", json!([id])).await, json!(null));
    assert_eq!(root.notification().await["action"], "KILLED");
    let entries = root.must("query", json!(["LIVE SELECT * FROM t; RETURN 1"])).await;
    assert_eq!(json!([entries[0]["type"], entries[1]["type"]]), json!(["live", null]));

    for (method, kept) in [("invalidate", json!([1, "new"])), ("reset", json!([null, null]))] {
        root.must(method, json!([])).await;
        assert_eq!(root.call("query", json!(["RETURN 1"])).await["error"]["code"], -32002);
        root.must("signin", json!([{ "user": "root", "pass": PASSWORD }])).await;
        assert_eq!(root.run("RETURN [$a, $session.ns]").await, kept, "{method}");
    }
}

#[tokio::test]
async fn errors_have_their_codes_kinds_and_details() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("CREATE t:1").await;
    let (plain, nested) = (
        |kind| json!({ "kind": kind }),
        |kind, details| json!({ "kind": kind, "details": details }),
    );
    for (method, params, code, kind, details) in [
        (
            "Ping",
            json!([]),
            -32601,
            "NotFound",
            nested("Method", json!({ "name": "unknown" })),
        ),
        ("query", json!([]), -32603, "Validation", plain("InvalidParams")),
        ("select", json!(["t", 1]), -32603, "Validation", plain("InvalidParams")),
        (
            "query",
            json!(["1", { "auth": 1 }]),
            -32600,
            "Validation",
            nested("InvalidParameter", json!({ "name": "auth" })),
        ),
        ("query", json!(["SELECT"]), -32000, "Validation", Value::Null),
        (
            "select",
            json!(["gone"]),
            -32000,
            "NotFound",
            nested("Table", json!({ "name": "gone" })),
        ),
        (
            "create",
            json!(["t:1"]),
            -32000,
            "AlreadyExists",
            nested("Record", json!({ "id": "t:1" })),
        ),
        (
            "kill",
            json!([uuid::Uuid::nil().to_string()]),
            -32000,
            "Internal",
            Value::Null,
        ),
        (
            "signin",
            json!([{ "user": "root", "pass": "" }]),
            -32002,
            "NotAllowed",
            nested("Auth", plain("InvalidAuth")),
        ),
    ] {
        let error = root.call(method, params.clone()).await["error"].take();
        assert_eq!(
            json!([error["code"], error["kind"], error["details"]]),
            json!([code, kind, details]),
            "{method} {params}"
        );
    }
    let query = "BEGIN; CREATE t:2; THROW 'no'; CREATE t:3; COMMIT; SELECT array::range(0, 99999).len() FROM t TIMEOUT 1ns; RETURN 1";
    let entries = root.must("query", json!([query])).await;
    let kinds = entries.as_array().unwrap().iter().map(|entry| {
        [&entry["details"]["kind"], &entry["kind"], &entry["status"]]
            .into_iter()
            .find_map(Value::as_str)
            .unwrap()
    });
    assert_eq!(
        kinds.collect::<Vec<_>>(),
        [
            "OK",
            "NotExecuted",
            "Thrown",
            "Cancelled",
            "NotExecuted",
            "TimedOut",
            "OK"
        ]
    );
    for (place, kind) in [
        (json!(["app", null]), "DatabaseEmpty"),
        (json!([null, null]), "NamespaceEmpty"),
    ] {
        root.must("use", place).await;
        let error = root.call("select", json!(["t"])).await["error"].take();
        assert_eq!(json!([error["code"], error["details"]["kind"]]), json!([-32600, kind]));
    }
}

#[tokio::test]
async fn json_text_is_taken_for_another_type_only_if_all_of_it_is_one() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    for (text, kind) in [
        ("person:tobie", "record"),
        ("2024-01-01T00:00:00Z", "datetime"),
        ("0190d9df-ac1b-7000-8000-0123456789ab", "uuid"),
        ("todo: milk", "string"),
        ("user:a@b.c", "string"),
        ("2024-01-01", "string"),
        ("1h", "string"),
    ] {
        assert_eq!(
            root.run_with(&format!("RETURN [type::is_{kind}($v), $v]"), json!({ "v": text }))
                .await,
            json!([true, text])
        );
    }
}

async fn on(client: &mut Client, session: &str, method: &str, params: Value) -> Value {
    let reply = client
        .request(json!({ "method": method, "params": params, "session": session }))
        .await;
    assert_eq!(reply["session"], json!(session));
    reply
}

#[tokio::test]
async fn an_attached_session_has_its_own_identity_variables_and_subscriptions() {
    let daemon = Daemon::start().await;
    let (mut client, mut writer, session) = (
        daemon.root().await,
        daemon.root().await,
        "0190d9df-ac1b-7000-8000-0123456789ab",
    );
    client.run("DEFINE TABLE t PERMISSIONS FULL").await;
    client.must("let", json!(["mine", 1])).await;
    assert_eq!(
        on(&mut client, session, "ping", json!([])).await["error"]["kind"],
        "NotFound"
    );
    on(&mut client, session, "attach", json!([])).await;
    assert_eq!(
        on(&mut client, session, "attach", json!([])).await["error"]["kind"],
        "AlreadyExists"
    );
    assert_eq!(client.must("sessions", json!([])).await, json!([session]));
    assert_eq!(
        on(&mut client, session, "query", json!(["RETURN 1"])).await["error"]["code"],
        -32002
    );
    on(
        &mut client,
        session,
        "authenticate",
        json!([token(json!({ "id": "user:1" }))]),
    )
    .await;
    let reply = on(
        &mut client,
        session,
        "query",
        json!(["RETURN [$auth, $mine]; LIVE SELECT * FROM t"]),
    )
    .await;
    assert_eq!(reply["result"][0]["result"], json!(["user:1", null]));
    writer.run("CREATE t:1").await;
    let frame = client.frame().await.unwrap();
    assert_eq!(
        json!([frame["session"], frame["result"]["id"]]),
        json!([session, reply["result"][1]["result"]])
    );

    let txn = client.must("begin", json!([])).await;
    let borrowed = json!({ "method": "query", "params": ["RETURN 1"], "session": session, "txn": txn });
    assert_eq!(client.request(borrowed).await["error"]["code"], -32603);
    client.must("commit", json!([txn])).await;
    on(&mut client, session, "detach", json!([])).await;
    writer.run("CREATE t:2").await;
    assert!(client.settle().await.is_empty());
    assert_eq!(daemon.metric("subscriptions").await, 0.0);
}

/// Bytes from pairs of hex digits, and from text in quotes as a CBOR string.
fn cbor(notation: &str) -> Vec<u8> {
    let part = |(at, part): (usize, &str)| match at % 2 {
        0 => part
            .split_whitespace()
            .map(|byte| u8::from_str_radix(byte, 16).unwrap())
            .collect(),
        _ => minicbor::to_vec(part).unwrap(),
    };
    notation.split('"').enumerate().flat_map(part).collect()
}

#[tokio::test]
async fn cbor_carries_every_tag_there_and_back() {
    let daemon = Daemon::start().await;
    let mut request = format!("ws://{}/rpc", daemon.address).into_client_request().unwrap();
    request
        .headers_mut()
        .insert("sec-websocket-protocol", "cbor.2, cbor".parse().unwrap());
    let (mut socket, response) = tokio_tungstenite::connect_async(request).await.unwrap();
    assert_eq!(response.headers()["sec-websocket-protocol"], "cbor");
    let mut call = async |method: &str, params: &str| {
        let request = format!(r#"a4 "id" 07 "method" "{method}" "params" {params} "txn" c6 f6"#);
        socket.send(Message::binary(cbor(&request))).await.unwrap();
        loop {
            if let Message::Binary(reply) = socket.next().await.unwrap().unwrap() {
                return reply.to_vec();
            }
        }
    };
    call("signin", &format!(r#"81 a2 "user" "root" "pass" "{PASSWORD}""#)).await;
    call("use", r#"82 "app" "app""#).await;
    assert_eq!(
        call("use", "82 c6 f6 c6 f6").await,
        cbor(r#"a2 "id" 07 "result" a2 "database" "app" "namespace" "app""#)
    );
    let uuid = "d8 25 50 01 90 d9 df ac 1b 70 00 80 00 01 23 45 67 89 ab";
    let as_sent = [
        "c6 f6",
        "f6",
        "f5",
        "3b 7f ff ff ff ff ff ff ff",
        "fb 3f f8 00 00 00 00 00 00",
        "42 00 ff",
        r#""t:1""#,
        r#"c7 "t""#,
        r#"c8 82 "t" 01"#,
        r#"c8 82 "t" "1""#,
        r#"c8 82 "t" 82 "x" 01"#,
        r#"c8 82 "t" a1 "a" 01"#,
        &format!(r#"c8 82 "t" {uuid}"#),
        r#"c8 82 "t" d8 31 82 d8 32 01 f6"#,
        uuid,
        r#"ca "1.5""#,
        "cc 82 20 05",
        "ce 81 00",
        "ce 82 01 02",
        "d8 31 82 d8 33 01 d8 32 03",
    ];
    let respelled = [
        (r#"c8 "t:1""#, r#"c8 82 "t" 01"#),
        (r#"c9 "0190d9df-ac1b-7000-8000-0123456789ab""#, uuid),
        (r#"c0 "1970-01-01T01:00:01+01:00""#, "cc 82 01 00"),
        (r#"cd "2s""#, "ce 81 02"),
        ("cd 82 01 02", "ce 82 01 02"),
        ("ce 80", "ce 81 00"),
        ("d8 38 83 02 01 02", "d8 38 82 01 02"),
        ("f9 3e 00", "fb 3f f8 00 00 00 00 00 00"),
        (r#"bf "b" 01 "a" 9f ff ff"#, r#"a2 "a" 80 "b" 01"#),
    ];
    for (sent, back) in as_sent.map(|value| (value, value)).into_iter().chain(respelled) {
        let reply = call("upsert", &format!(r#"82 c8 82 "t" 01 a1 "v" 81 {sent}"#)).await;
        assert_eq!(
            reply,
            cbor(&format!(r#"a2 "id" 07 "result" a2 "id" c8 82 "t" 01 "v" 81 {back}"#)),
            "{sent}"
        );
        assert_eq!(call("select", r#"81 c8 "t:1""#).await, reply, "{sent}, from the store");
    }
    assert_eq!(
        call("create", r#"82 c7 "t" a1 "id" 02"#).await,
        cbor(r#"a2 "id" 07 "result" 81 a1 "id" c8 82 "t" 02"#)
    );
    for (sent, why) in [
        ("d8 37 80", "files"),
        ("d8 58 80", "geometry"),
        ("d8 63 00", "tag 99"),
        ("d8 25 41 00", "tag 37"),
    ] {
        let reply = call("select", &format!("81 {sent}")).await;
        assert!(
            String::from_utf8_lossy(&reply).contains(why) && reply.ends_with(&cbor(r#""id" 07"#)),
            "{sent}"
        );
    }
}

#[tokio::test]
async fn a_text_patch_of_many_hunks_is_not_too_costly() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    let hunks: String = (1..=20_000)
        .map(|n| format!("@@ -{0} +{0} @@\n-a\n+b\n", n * 10))
        .collect();
    root.run_with("CREATE t:1 SET s = $s", json!({ "s": "123456789a".repeat(20_000) }))
        .await;
    let patch = "UPDATE ONLY t:1 PATCH [{ op: 'change', path: '/s', value: $hunks }] RETURN VALUE s";
    assert!(root.run_with(patch, json!({ "hunks": hunks })).await == "123456789b".repeat(20_000));
}
