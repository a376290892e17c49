//! The HTTP routes: `POST /rpc`, `POST /sql`, the WebSocket handshake and CORS.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Daemon, PASSWORD, PATIENCE, basic, token};

const JSON: (&str, &str) = ("content-type", "application/json");

async fn post(daemon: &Daemon, path: &str, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
    let (status, _, body) = daemon.http(&format!("POST {path}"), headers, body.as_bytes()).await;
    (
        status,
        serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into()),
    )
}

#[tokio::test]
async fn the_headers_of_a_post_make_its_session() {
    let daemon = Daemon::start().await;
    daemon
        .root()
        .await
        .run("DEFINE USER u ON DATABASE PASSWORD 'a:b é'")
        .await;
    let (root, user, bearer) = (
        basic("root", PASSWORD),
        basic("u", "a:b é"),
        format!("Bearer {}", token(json!({ "id": "user:1" }))),
    );
    let query = "RETURN [$auth, $session.db]";
    let envelope = json!({ "id": 1, "method": "query", "params": [query] }).to_string();
    for (headers, expected) in [
        (
            vec![
                ("authorization", &*root),
                ("surreal-ns", "app"),
                ("surreal-db", "app"),
                JSON,
            ],
            json!([null, "app"]),
        ),
        (vec![("authorization", &*root), JSON], json!([null, null])),
        (
            vec![
                ("authorization", &*user),
                ("surreal-auth-ns", "app"),
                ("surreal-auth-db", "app"),
                JSON,
            ],
            json!([null, "app"]),
        ),
        (vec![("authorization", &*bearer), JSON], json!(["user:1", "app"])),
    ] {
        assert_eq!(post(&daemon, "/sql", &headers, query).await.1[0]["result"], expected);
        assert_eq!(
            post(&daemon, "/rpc", &headers, &envelope).await.1["result"][0]["result"],
            expected
        );
    }
    for wrong in [
        &*basic("root", "wrong"),
        &user,
        "Basic !",
        "Bearer a.b.c",
        "Digest x",
        "Bearer",
    ] {
        for path in ["/sql", "/rpc"] {
            assert_eq!(
                post(&daemon, path, &[("authorization", wrong), JSON], &envelope)
                    .await
                    .0,
                401,
                "{wrong}"
            );
        }
    }
    assert_eq!(post(&daemon, "/sql", &[], query).await.1["code"], 403);
    let (status, reply) = post(&daemon, "/rpc", &[JSON], &envelope).await;
    assert_eq!((status, &reply["error"]["code"]), (200, &json!(-32002)));

    let signin = json!({ "method": "signin", "params": [{ "user": "root", "pass": PASSWORD }] }).to_string();
    let bearer = format!(
        "Bearer {}",
        post(&daemon, "/rpc", &[JSON], &signin).await.1["result"]
            .as_str()
            .unwrap()
    );
    let reply = post(
        &daemon,
        "/sql?n=1&s=a%20b",
        &[("authorization", &bearer)],
        "RETURN [$n, $s]",
    )
    .await
    .1;
    assert_eq!(reply[0]["result"], json!(["1", "a b"]));
}

#[tokio::test]
async fn a_401_says_how_to_authenticate() {
    let daemon = Daemon::start().await;
    for (credentials, more) in [
        ("Bearer a.b.c", r#", error="invalid_token""#),
        (&basic("root", "wrong"), ""),
    ] {
        let (status, head, _) = daemon
            .http("POST /sql", &[("authorization", credentials)], b"RETURN 1")
            .await;
        assert_eq!(status, 401);
        assert!(
            head.contains(&format!("www-authenticate: Bearer realm=\"lqrouter\"{more}\r\n")),
            "{head}"
        );
    }
}

#[tokio::test]
async fn an_idle_connection_outlasts_those_that_are_slow_with_their_headers() {
    async fn ask(stream: &mut TcpStream) {
        stream
            .write_all(b"GET /health HTTP/1.1\r\nhost: test\r\n\r\n")
            .await
            .unwrap();
        let mut response = Vec::new();
        while !response.ends_with(b"\r\n\r\n") {
            response.push(stream.read_u8().await.expect("the connection is open"));
        }
        assert!(response.starts_with(b"HTTP/1.1 200"));
    }
    let daemon = Daemon::start().await;
    let mut socket = daemon.root().await;
    let connect = async || TcpStream::connect(&daemon.address).await.unwrap();
    let mut idle = connect().await;
    ask(&mut idle).await;
    let mut slow = connect().await;
    ask(&mut slow).await;
    slow.write_all(b"GET /health HTTP/1.1\r\n").await.unwrap();
    let silent = connect().await;
    for mut stream in [slow, silent] {
        _ = tokio::time::timeout(PATIENCE, stream.read_to_end(&mut Vec::new()))
            .await
            .expect("it is closed");
    }
    ask(&mut idle).await;
    socket.run("RETURN 1").await;
}

#[tokio::test]
async fn formats_are_negotiated_and_what_needs_a_socket_is_refused() {
    let daemon = Daemon::start().await;
    daemon.root().await.run("DEFINE TABLE t").await;
    let root = basic("root", PASSWORD);
    let with = |more: &[(&'static str, &'static str)]| {
        [
            &[("authorization", &*root), ("surreal-ns", "app"), ("surreal-db", "app")],
            more,
        ]
        .concat()
    };
    for (method, params, code) in [("live", json!(["t"]), -32604), ("begin", json!([]), -32601)] {
        let (status, reply) = post(
            &daemon,
            "/rpc",
            &with(&[JSON]),
            &json!({ "method": method, "params": params }).to_string(),
        )
        .await;
        assert_eq!((status, &reply["error"]["code"]), (200, &json!(code)));
    }
    assert_eq!(
        daemon.sql("LIVE SELECT * FROM t").await.1[0]["details"]["kind"],
        "LiveQueryNotSupported"
    );
    for (path, more, body, status) in [
        ("/sql", &[][..], "SELECT", 400),
        ("/sql?auth=1", &[], "RETURN 1", 400),
        ("/sql", &[("accept", "text/csv")], "RETURN 1", 415),
        ("/rpc", &[JSON], "{", 400),
        ("/rpc", &[], "{}", 415),
        ("/rpc", &[JSON, ("accept", "application/cbor")], "{}", 415),
    ] {
        let (given, reply) = post(&daemon, path, &with(more), body).await;
        assert!(
            given == status && reply["code"] == status && reply["information"].is_string(),
            "{path} {more:?}: {reply}"
        );
    }
    let cbor = with(&[
        ("content-type", "application/cbor"),
        ("accept", "application/cbor; v=2"),
    ]);
    let (_, head, body) = daemon.http("POST /rpc", &cbor, b"\xa1\x66method\x64ping").await;
    assert!(head.contains("content-type: application/cbor\r\n"));
    assert_eq!(body, b"\xa1\x66result\xc6\xf6");
    assert!(
        daemon
            .http("POST /sql", &cbor, b"RETURN 1")
            .await
            .2
            .starts_with(b"\x81\xa4\x66result\x01")
    );
    assert_eq!(daemon.http("GET /health", &[], b"").await.0, 200);
    assert!(
        daemon
            .http("GET /version", &[], b"")
            .await
            .2
            .starts_with(b"surrealdb-3.2.3")
    );
}

/// The subprotocol that a handshake agrees on, or the status of its refusal.
async fn handshake(daemon: &Daemon, name: &'static str, value: &str) -> Result<Option<String>, u16> {
    use tokio_tungstenite::tungstenite::Error;
    use tokio_tungstenite::tungstenite::client::IntoClientRequest;
    let mut request = format!("ws://{}/rpc", daemon.address).into_client_request().unwrap();
    request.headers_mut().insert(name, value.parse().unwrap());
    match tokio_tungstenite::connect_async(request).await {
        Ok((_, response)) => Ok(response
            .headers()
            .get("sec-websocket-protocol")
            .map(|name| name.to_str().unwrap().into())),
        Err(Error::Http(response)) => Err(response.status().as_u16()),
        Err(other) => panic!("{other}"),
    }
}

#[tokio::test]
async fn any_origin_is_served_unless_some_are_listed() {
    let (open, listed) = (
        Daemon::start().await,
        Daemon::with_config(
            "server.allowed_origins = ['https://App.example/', 'https://b.example:443', '*.c.example']",
        )
        .await,
    );
    assert_eq!(listed.log().matches("matches no page").count(), 1);
    assert_eq!(
        handshake(&open, "sec-websocket-protocol", "cbor, json").await,
        Ok(Some("json".into()))
    );
    assert_eq!(
        handshake(&open, "sec-websocket-protocol", "flatbuffers").await,
        Err(400)
    );
    for (daemon, origin, allowed) in [
        (&open, "https://other.example", Some("*")),
        (&listed, "https://app.example", Some("https://app.example")),
        (&listed, "https://app.example.other.example", None),
        (&listed, "https://b.example", Some("https://b.example")),
        (&listed, "null", None),
    ] {
        let asked = [
            ("origin", origin),
            ("access-control-request-method", "POST"),
            ("access-control-request-headers", "authorization,surreal-ns"),
        ];
        let preflight = daemon.http("OPTIONS /sql", &asked, b"").await.1;
        assert!(preflight.contains("access-control-allow-headers: authorization,surreal-ns"));
        let (status, head, _) = daemon
            .http(
                "POST /sql",
                &[("origin", origin), ("authorization", &basic("root", PASSWORD))],
                b"RETURN 1",
            )
            .await;
        for head in [preflight, head] {
            assert_eq!(
                head.lines()
                    .find_map(|line| line.strip_prefix("access-control-allow-origin: ")),
                allowed,
                "{origin}"
            );
        }
        assert_eq!(status, if allowed.is_some() { 200 } else { 403 });
        assert_eq!(
            handshake(daemon, "origin", origin).await,
            allowed.map(|_| None).ok_or(403)
        );
    }
}
