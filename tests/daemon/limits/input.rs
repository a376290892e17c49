//! Short input that asks for much, under a cap on memory and time.

use futures_util::SinkExt;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use super::{capped, refuses};
use crate::support::{PASSWORD, basic, column};

/// With these, one statement may hold 64 MiB.
const SMALL: &str = "[limits]\nvalue_size = '1MiB'\ntransaction_size = '8MiB'\nquery_timeout = '10m'";
const MOST_MIB: usize = 600;

fn list(count: usize, between: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(between)
}

#[tokio::test]
async fn values_that_are_built_too_large_or_too_deep_are_refused() {
    let daemon = capped(SMALL).await;
    let mut root = daemon.root().await;
    root.run("CREATE t:1 SET a = [1], o = {}; DEFINE FUNCTION fn::twice($v: any) { fn::twice([$v, $v]) }")
        .await;
    for (start, doubled) in [
        ("'x'", "$v + $v"),
        ("'x'", "string::concat($v, $v)"),
        ("'x'", "string::replace($v, 'x', 'xx')"),
        ("'\"'", "<string> [$v, $v]"),
        ("[1]", "$v + $v"),
        ("[1]", "[$v, $v]"),
        ("[1]", "array::concat($v, $v)"),
        ("{}", "{ a: $v, b: $v }"),
        ("{}", "$v.{ a: $this, b: $this }"),
        ("1", "t:[$v, $v]"),
        ("1", "($v..$v)"),
    ] {
        let query = format!("{{ LET $v = {start}; {} }}", format!("LET $v = {doubled};").repeat(40));
        refuses(&mut root, &query, "limits.value_size").await;
    }
    for query in [
        "fn::twice(1)".into(),
        format!(
            "UPDATE t:1 PATCH [{}]",
            list(40, ",", |n| format!("{{ op: 'copy', from: '/o', path: '/o/{n}' }}"))
        ),
        "FOR $n IN 0..40 { UPDATE t:1 SET a = [a, a] RETURN NONE }".into(),
        "array::repeat(0, 9223372036854775807)".into(),
        "array::range(-9223372036854775807, 9223372036854775807)".into(),
        "<array> (0..9223372036854775807)".into(),
        "array::combine(array::range(0, 30000), array::range(0, 30000))".into(),
        "array::join(array::range(0, 30000), string::repeat('x', 500000))".into(),
        "string::distance::levenshtein(string::repeat('a', 500000), string::repeat('b', 500000))".into(),
        format!("'a' = /{}/", r"\w".repeat(100_000)),
        r"string::matches('a', string::repeat('\\w', 100000))".into(),
    ] {
        refuses(&mut root, &query, "limits.value_size").await;
    }
    refuses(&mut root, r"'a' = /(\w{1000}){1000}/", "too large").await;
    for deeper in ["[$v]", "{ a: $v }", "t:[$v]", "(..$v)", "array::repeat($v, 1)"] {
        let query = format!("LET $v = 1; {}", format!("LET $v = {deeper};").repeat(101));
        refuses(&mut root, &query, "limits.nesting").await;
    }
    refuses(
        &mut root,
        "FOR $n IN 0..101 { UPDATE t:1 SET a = [a] RETURN NONE }",
        "limits.nesting",
    )
    .await;
    assert!(daemon.peak_memory() < MOST_MIB, "{} MiB", daemon.peak_memory());
}

#[tokio::test]
async fn many_values_that_each_fit_cannot_add_up_to_all_of_the_memory() {
    let daemon = capped(SMALL).await;
    let mut root = daemon.root().await;
    root.must("let", json!(["s", "x".repeat(500_000)])).await;
    root.run(
        "CREATE t:1; DEFINE FUNCTION fn::deeper($v: any) { LET $a = $v + 'x'; LET $b = $a + 'x'; fn::deeper($b) }",
    )
    .await;
    let many = |item: &str| list(20_000, ",", |n| item.replace('#', &n.to_string()));
    for query in [
        "fn::deeper($s)".into(),
        format!("SELECT id FROM {}", many("$s")),
        format!("'a'.concat({})", many("$s")),
        format!("{{}}.{{ {} }}", many("a#: $s")),
        format!("INSERT INTO t (a) VALUES {}", many("($s)")),
        format!("SELECT * FROM t WHERE {}", many("a = $s").replace(',', " OR ")),
        format!("SELECT $s AS a FROM t ORDER BY {}", many("a")),
        "SELECT $s AS a FROM array::range(0, 20000) ORDER BY a".into(),
        "SELECT $this AS n, $s AS a FROM array::range(0, 20000) GROUP BY n".into(),
        format!("RETURN [{}]", "a,".repeat(2_000_000)),
    ] {
        refuses(&mut root, &query, "`limits.").await;
    }
    // Multiplied out, the long constant would be copied for each number.
    root.run("SELECT * FROM t WHERE a = $s AND b IN array::range(0, 20000)")
        .await;
    assert!(daemon.peak_memory() < MOST_MIB, "{} MiB", daemon.peak_memory());
}

#[tokio::test]
async fn long_chains_and_an_and_of_ors_are_served_without_multiplying_out() {
    let daemon = capped("limits.query_timeout = '10m'").await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t; DEFINE INDEX f ON t FIELDS f0").await;
    for operator in [" + ", " * ", " ?? ", " = ", " IN ", "."] {
        refuses(&mut root, &list(100_000, operator, |_| "a".into()), "Parse error").await;
    }
    let filters = [
        list(40, " AND ", |n| format!("(f{n} = 1 OR g{n} = NONE)")),
        list(100_000, " OR ", |n| format!("f0 = {n}")),
        format!(
            "f0 IN array::range(0, 5000) AND {}",
            list(5000, " AND ", |_| "f0 > 0".into())
        ),
    ];
    for filter in &filters {
        root.run(&format!("LIVE SELECT VALUE id FROM t WHERE {filter}")).await;
    }
    root.run("CREATE t:1 SET f0 = 1; CREATE t:2 SET f0 = -1, g0 = 1").await;
    assert_eq!(column(&root.settle().await, "result"), json!(["t:1", "t:1", "t:1"]));
    assert_eq!(
        root.run(&format!("SELECT VALUE id FROM t WHERE {}", filters[0])).await,
        json!(["t:1"])
    );
    assert!(daemon.peak_memory() < MOST_MIB, "{} MiB", daemon.peak_memory());
}

/// Each of these would take hours.
#[tokio::test]
async fn slow_work_stops_at_the_timeout_or_does_not_begin() {
    let daemon = capped("limits.query_timeout = '300ms'").await;
    let mut root = daemon.root().await;
    for query in [
        "FOR $a IN 0..9223372036854775807 {}".into(),
        "SELECT (SELECT (SELECT 1 FROM array::range(0, 9999)).len() FROM array::range(0, 9999)).len() FROM array::range(0, 9999)".into(),
        "array::range(0, 300000) ALLINSIDE array::range(0, 300000)".into(),
        "FOR $a IN 0..99999 { crypto::argon2::generate('a') }".into(),
        "string::repeat('ab', 9000000) = /[ab]*a[ab]{9000}c/".into(),
        "string::matches(string::repeat('ab', 9000000), '[ab]*a[ab]{9000}c')".into(),
        "string::replace(string::repeat('ab', 9000000), /[ab]*a[ab]{9000}c/, '')".into(),
        format!("<array<{} | int>> array::repeat(0, 3000000)", list(20_000, "|", |n| (n + 1).to_string())),
        "UPSERT t:1 PATCH [{ op: 'add', path: '/a', value: array::repeat(0, 500000) }] + array::repeat({ op: 'add', path: '/a', value: 0 }, 99999)".into(),
    ] {
        refuses(&mut root, &query, "limits.query_timeout").await;
    }
}

#[tokio::test]
async fn arithmetic_out_of_range_is_an_error_or_nan() {
    let daemon = capped(SMALL).await;
    let mut root = daemon.root().await;
    let edges = "0; -1; 9223372036854775807; -9223372036854775808; 1e308; NaN; 0dec; 1.0000000001dec; 4000000000dec; \
        -79228162514264337593543950335dec; 0s; duration::max; time::maximum; time::minimum";
    let pairs = edges.split("; ").flat_map(|a| edges.split("; ").map(move |b| (a, b)));
    let all =
        pairs.flat_map(|(a, b)| ["+", "-", "*", "/", "%", "**"].map(|operator| format!("({a}) {operator} ({b});")));
    let entries = root.must("query", json!([all.collect::<String>()])).await;
    for entry in entries
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["status"] != "OK")
    {
        assert!(
            entry["result"].as_str().unwrap().starts_with("Cannot compute"),
            "{entry}"
        );
    }
    for query in [
        "9223372036854775807 * 2",
        "1 % 0",
        "2 ** 64",
        "duration::max + 1s",
        "-9223372036854775808 % -1",
    ] {
        refuses(&mut root, query, "out of range, or divides by zero").await;
    }
    assert_eq!(root.run("<string> [1 / 0, 1dec / 0]").await, "[NaN, NaN]");
}

/// Nobody has signed in: a request is decoded before that is known.
#[tokio::test]
async fn false_lengths_deep_values_and_regexes_in_a_request_are_refused() {
    let daemon = capped(SMALL).await;
    let (mut anyone, cbor) = (daemon.connect().await, [("content-type", "application/cbor")]);
    for (body, why) in [
        (b"\x9b\xff\xff\xff\xff\xff\xff\xff\xff".to_vec(), "end of input"),
        (b"\xbb\x00\x00\x00\xff\xff\xff\xff\xff".to_vec(), "end of input"),
        (b"\x5b\x00\x00\x00\xff\xff\xff\xff\xff".to_vec(), "end of input"),
        (b"\x7a\xff\xff\xff\xff".to_vec(), "end of input"),
        (b"\x81".repeat(100_000), "limits.nesting"),
        ([&b"\x9f"[..], &[0; 100_000]].concat(), "limits.value_size"),
        (b"\xd8\x23\x62a\\".to_vec(), "Invalid regular expression"),
        // Compiled, these would be gigabytes. As it is, the request is found not to be an object.
        (
            [&b"\x9f"[..], &b"\xd8\x23\x67\\w{200}".repeat(2000), b"\xff"].concat(),
            "must be an object",
        ),
    ] {
        let (status, _, reply) = daemon.http("POST /rpc", &cbor, &body).await;
        assert!(
            status == 400 && String::from_utf8_lossy(&reply).contains(why),
            "{:?}",
            String::from_utf8(reply)
        );
    }
    let deep = (0..101).fold(Value::Null, |inner, _| json!([inner]));
    for (value, why) in [
        (json!([[[deep]]]), "limits.nesting"),
        (json!(vec![0; 100_000]), "limits.value_size"),
    ] {
        assert!(
            anyone.call("let", json!(["v", value])).await["error"]["message"]
                .as_str()
                .unwrap()
                .contains(why)
        );
    }
    let (root, define) = (
        basic("root", PASSWORD),
        b"\xa2\x66method\x65query\x66params\x82\x78\x18DEFINE PARAM $p VALUE $v",
    );
    let headers = [
        cbor[0],
        ("authorization", &root),
        ("surreal-ns", "app"),
        ("surreal-db", "app"),
    ];
    let reply = daemon
        .http(
            "POST /rpc",
            &headers,
            &[&define[..], b"\xa1\x61v\xd8\x23\x67\\p{Foo}"].concat(),
        )
        .await
        .2;
    assert!(String::from_utf8_lossy(&reply).contains("Invalid regular expression"));
    let text = r"t:[/\w{200}/]";
    assert_eq!(
        daemon.root().await.run_with("type::of($v)", json!({ "v": text })).await,
        "string"
    );

    // A frame and a body that announce far more than comes.
    anyone
        .socket
        .get_mut()
        .write_all(b"\x81\xff\x00\x00\x10\x00\x00\x00\x00\x00\0\0\0\0")
        .await
        .unwrap();
    assert!(
        anyone.frame().await.unwrap()["error"]["message"]
            .as_str()
            .unwrap()
            .contains("limits.message_size")
    );
    let (mut stream, mut status) = (tokio::net::TcpStream::connect(&daemon.address).await.unwrap(), [0; 12]);
    stream
        .write_all(b"POST /sql HTTP/1.1\r\nhost: a\r\ncontent-length: 99999999999999\r\n\r\n")
        .await
        .unwrap();
    stream.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
    assert!(daemon.peak_memory() < MOST_MIB, "{} MiB", daemon.peak_memory());
}

#[tokio::test]
async fn a_message_in_fragments_is_joined_and_held_to_the_limit_as_a_whole() {
    let daemon = capped("limits.message_size = '64KiB'").await;
    let mut root = daemon.root().await;
    for (length, fits) in [(60_000, true), (70_000, false)] {
        let request = json!({ "id": 1, "method": "query", "params": ["$s.len()", { "s": "é".repeat(length / 2) }] });
        let request = request.to_string();
        // An odd size, so that characters are cut in two.
        let parts: Vec<_> = request.as_bytes().chunks(999).collect();
        for (at, part) in parts.iter().enumerate() {
            let opcode = OpCode::Data(if at == 0 { Data::Text } else { Data::Continue });
            root.socket
                .feed(Message::Frame(Frame::message(
                    part.to_vec(),
                    opcode,
                    at + 1 == parts.len(),
                )))
                .await
                .unwrap();
            root.socket.feed(Message::Ping(Default::default())).await.unwrap();
        }
        root.socket.flush().await.unwrap();
        let reply = root.frame().await.unwrap();
        if fits {
            assert_eq!(reply["result"][0]["result"], length / 2);
        } else {
            assert!(
                reply["error"]["message"]
                    .as_str()
                    .unwrap()
                    .contains("limits.message_size")
            );
            assert_eq!(root.frame().await, Err(1009));
        }
    }
}
