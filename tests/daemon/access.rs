//! Who gets in, where, and what the server's own words give away. `tokens`, `identity` and `http` have the rest.

use serde_json::{Value, json};

use crate::support::{Client, Daemon, JWT_KEY, PASSWORD, basic, token};

#[tokio::test]
async fn an_anonymous_client_gets_nothing() {
    let daemon = Daemon::with_config("server.heartbeat = '20ms'").await;
    let (mut anyone, mut root) = (daemon.connect().await, daemon.root().await);
    let live = root
        .run("DEFINE TABLE t PERMISSIONS FULL; CREATE t:1; LIVE SELECT * FROM t")
        .await;
    anyone.hello().await;
    anyone.must("use", json!(["app", "app"])).await;
    let calls = json!({
        "query": ["RETURN 1"], "info": [], "select": ["t"], "live": ["t"], "kill": [live], "create": ["t"], "insert": ["t", {}],
        "update": ["t"], "upsert": ["t"], "merge": ["t", {}], "patch": ["t", []], "delete": ["t"], "begin": [], "wait": [],
        "ack": [live, ""], "token": ["user:1"],
    });
    for (method, params) in calls.as_object().unwrap() {
        assert_eq!(
            anyone.call(method, params.clone()).await["error"]["code"],
            -32002,
            "{method}"
        );
    }
    root.hello().await;
    for _ in 0..5 {
        assert_eq!(root.notification().await["action"], "CHECKPOINT");
    }
    anyone.must("ping", json!([])).await;
    assert_eq!(anyone.inbox, [Value::Null; 0]);
}

#[tokio::test]
async fn nobody_but_an_owner_ends_anothers_query() {
    let daemon = Daemon::start().await;
    let (mut root, mut user, mut editor) = (daemon.root().await, daemon.user("user:1").await, daemon.connect().await);
    root.run("DEFINE TABLE t PERMISSIONS FULL; DEFINE USER e ON DATABASE PASSWORD 'p' ROLES EDITOR")
        .await;
    editor
        .must(
            "signin",
            json!([{ "ns": "app", "db": "app", "user": "e", "pass": "p" }]),
        )
        .await;
    let (id, unknown) = (
        user.run("LIVE SELECT * FROM t").await,
        json!(uuid::Uuid::new_v4().to_string()),
    );
    for mut other in [daemon.user("user:2").await, editor] {
        let refusal = other.error(&format!("KILL u{id}")).await;
        let expected = other.error(&format!("KILL u{unknown}")).await;
        assert_eq!(
            refusal,
            expected.replace(unknown.as_str().unwrap(), id.as_str().unwrap())
        );
    }
    assert!(user.settle().await.is_empty());
    root.must("kill", json!([id])).await;
    assert_eq!(user.notification().await["reason"], "KILLED");
}

#[tokio::test]
async fn an_editors_definitions_gain_nothing_when_an_owner_runs_them() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    for code in [
        "DEFINE USER extra ON ROOT PASSWORD 'x' ROLES OWNER",
        "DEFINE USER extra ON DATABASE PASSWORD 'x' ROLES OWNER",
        "DEFINE DATABASE other",
        "REMOVE USER root ON ROOT",
        "INFO FOR ROOT",
    ] {
        let body = format!("{{ LET $done = ({code}); 1 }}");
        root.run(&format!(
            "DEFINE FIELD OVERWRITE x ON t VALUE {body}; DEFINE FUNCTION OVERWRITE fn::f() {body}"
        ))
        .await;
        for query in ["CREATE t", "fn::f()"] {
            assert!(
                root.error(query).await.contains("at most an Editor's rights"),
                "{code} by {query}"
            );
        }
    }
    root.run("DEFINE FUNCTION OVERWRITE fn::f() { DEFINE TABLE made; INFO FOR DB }; fn::f(); INFO FOR TABLE made")
        .await;
}

#[tokio::test]
async fn a_regular_expression_is_no_credential_and_no_users_data() {
    let daemon = Daemon::start().await;
    let (mut root, mut user) = (daemon.root().await, daemon.user("user:1").await);
    root.run(
        "CREATE user:ann SET code = 'secret'; DEFINE ACCESS code ON DATABASE TYPE RECORD SIGNIN (SELECT * FROM user WHERE code = $code);
         DEFINE TABLE t PERMISSIONS FULL; DEFINE FIELD filter ON t TYPE option<regex>; CREATE t:1 SET owner = /a/",
    )
    .await;
    for (code, succeeds) in [(&b"\x66secret"[..], true), (b"\xd8\x23\x61.", false)] {
        let head =
            b"\xa3\x62id\x01\x66method\x66signin\x66params\x81\xa4\x62ns\x63app\x62db\x63app\x62ac\x64code\x64code";
        let reply = daemon
            .http(
                "POST /rpc",
                &[("content-type", "application/cbor")],
                &[head, code].concat(),
            )
            .await
            .2;
        let reply = String::from_utf8_lossy(&reply);
        assert_eq!(reply.contains("eyJ"), succeeds, "{reply}");
    }
    for query in [
        "CREATE t SET owner = /./",
        "UPDATE t:1 SET owner = /./",
        "CREATE t SET a.b = [/./]",
    ] {
        assert!(user.error(query).await.contains("TYPE regex"), "{query}");
    }
    assert_eq!(
        user.run("UPDATE ONLY t:1 SET filter = /./ RETURN VALUE id").await,
        "t:1"
    );
}

#[tokio::test]
async fn a_revoked_session_gets_no_more_checkpoints() {
    let daemon = Daemon::with_config("server.heartbeat = '20ms'").await;
    let (mut root, mut user) = (daemon.root().await, daemon.user("user:1").await);
    user.hello().await;
    assert_eq!(user.notification().await["action"], "CHECKPOINT");
    root.run("REMOVE ACCESS account ON DATABASE").await;
    root.hello().await;
    for _ in 0..2 {
        user.inbox.clear();
        root.settle().await;
        for _ in 0..5 {
            root.notification().await;
        }
        user.must("ping", json!([])).await;
    }
    assert_eq!(user.inbox, [Value::Null; 0]);
}

#[tokio::test]
async fn a_transaction_is_only_its_own_sessions_to_use_or_end() {
    let daemon = Daemon::start().await;
    let (mut root, other) = (daemon.root().await, uuid::Uuid::new_v4().to_string());
    let txn = root.must("begin", json!([])).await;
    root.request(json!({ "method": "query", "params": ["CREATE t:1"], "txn": txn }))
        .await;
    root.request(json!({ "method": "attach", "session": other })).await;
    for method in ["commit", "cancel"] {
        let reply = root
            .request(json!({ "method": method, "params": [txn], "session": other }))
            .await;
        assert_eq!(reply["error"]["code"], -32603, "{method}");
    }
    root.must("commit", json!([txn])).await;
    assert_eq!(root.run("SELECT VALUE id FROM t").await, json!(["t:1"]));
}

#[tokio::test]
async fn a_passhash_must_be_one_that_can_be_checked() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    let hash = root
        .run("crypto::argon2::generate('p')")
        .await
        .as_str()
        .unwrap()
        .to_owned();
    for (wrong, why) in [
        ("junk", "not an argon2 hash"),
        ("[REDACTED]", "not an argon2 hash"),
        (hash.rsplit_once('$').unwrap().0, "not an argon2 hash"),
        (&hash.replace("argon2id", "scrypt"), "not an argon2 hash"),
        (&hash.replace("m=19456", "m=4000000"), "costs too much"),
    ] {
        let message = root.error(&format!("DEFINE USER u ON ROOT PASSHASH '{wrong}'")).await;
        assert!(message.contains(why) && !message.contains(wrong), "{wrong}: {message}");
    }
    root.run(&format!("DEFINE USER u ON ROOT PASSHASH '{hash}'")).await;
    root.must("signin", json!([{ "user": "u", "pass": "p" }])).await;
}

#[tokio::test]
async fn a_script_that_is_running_does_not_outlive_its_revocation() {
    let daemon = Daemon::with_config("limits.query_timeout = '10m'").await;
    let (mut root, mut user, mut owner) = (daemon.root().await, daemon.user("user:1").await, daemon.connect().await);
    root.run("DEFINE TABLE t PERMISSIONS FULL; DEFINE USER o ON ROOT PASSWORD 'p' ROLES OWNER; LIVE SELECT * FROM t")
        .await;
    let script = format!(
        "CREATE t:begun; {}",
        "IF !t:secret.id { FOR $n IN 0..20000 {} } ELSE { t:secret.v };".repeat(5000)
    );
    user.send(json!({ "method": "query", "params": [script] })).await;
    root.notification().await;
    root.run("REMOVE ACCESS account ON DATABASE; CREATE t:secret SET v = 'SECRET'")
        .await;
    let reply = user.frame().await.unwrap();
    assert!(
        reply["result"][5000]["result"]
            .as_str()
            .unwrap()
            .contains("removed or changed")
    );
    assert!(!reply.to_string().contains("SECRET"));

    // A script that removes its own user stops there.
    owner.must("signin", json!([{ "user": "o", "pass": "p" }])).await;
    let message = owner
        .error("USE NS app DB app; REMOVE USER o ON ROOT; LIVE SELECT * FROM t")
        .await;
    assert!(message.contains("removed or changed"), "{message}");
}

#[tokio::test]
async fn no_error_plan_info_metric_or_log_line_holds_a_hidden_value_or_a_secret() {
    let provider = "[[auth.providers]]\nalgorithm = 'HS256'\nkey = 'SECRET-of-the-provider-0123456789'";
    let daemon = Daemon::with_config(&format!("log.level = 'trace'\nlog.slow_query = '1ns'\n{provider}")).await;
    let (mut root, mut user, mut viewer) = (daemon.root().await, daemon.user("user:1").await, daemon.connect().await);
    root.run(
        "CREATE user:1 SET team = 'SECRET'; CREATE vault:1 SET code = 'SECRET', pin = 90817263;
         DEFINE PARAM $closed VALUE 'SECRET' PERMISSIONS NONE;
         DEFINE TABLE t PERMISSIONS FOR select, create, update WHERE team = $auth.team;
         DEFINE FIELD team ON t PERMISSIONS NONE; DEFINE FIELD pin ON t TYPE string PERMISSIONS FOR select NONE;
         DEFINE INDEX team ON t FIELDS team; DEFINE INDEX pin ON t FIELDS pin UNIQUE;
         CREATE t:1 SET team = 'SECRET', pin = 'SECRET'; CREATE t:2 SET team = 'SECRET', pin = 'other';
         DEFINE TABLE broken PERMISSIONS FOR select WHERE code + 1; CREATE broken:1 SET code = 'SECRET';
         DEFINE USER v ON ROOT PASSWORD 'SECRET'; DEFINE ACCESS failing ON DATABASE TYPE RECORD SIGNIN (vault:1.code + 1);
         DEFINE ACCESS keyed ON DATABASE TYPE JWT URL 'http://127.0.0.1:1/keys?key=SECRET'",
    )
    .await;
    let session = viewer.must("signin", json!([{ "user": "v", "pass": "SECRET" }])).await;
    let mut told = vec![
        user.call("signin", json!([{ "ns": "app", "db": "app", "ac": "failing" }]))
            .await,
    ];
    told.push(
        user.call("signin", json!([{ "user": "v", "pass": "SECRET, mistyped" }]))
            .await,
    );
    user.hello().await;
    for query in [
        "SELECT * FROM t EXPLAIN FULL; UPDATE t SET n = 1 EXPLAIN",
        "EXPLAIN LIVE SELECT * FROM t; EXPLAIN LIVE SELECT * FROM t ORDER BY pin LIMIT 1 SYNC",
        "LIVE SELECT * FROM t; LIVE SELECT <int> pin FROM t SYNC; LIVE SELECT * FROM broken SYNC",
        "SELECT * FROM broken; THROW broken:1.code; THROW [$auth.*, vault:1.*, t:1.*]; THROW $closed",
        "UPDATE t:1 SET pin += 1; UPDATE t:1 SET pin.a += 1, team -= 1; UPDATE t:1 SET pin = 1",
        "UPDATE t:1 PATCH [{ op: 'test', path: '/pin', value: 1 }]; UPDATE t:2 SET pin = 'SEC' + 'RET'",
        "INFO FOR DB; INFO FOR TABLE t; INFO FOR LIVE",
    ] {
        told.push(user.call("query", json!([query])).await);
    }
    told.extend(user.settle().await);
    told.push(
        viewer
            .run("USE NS app DB app; [(INFO FOR ROOT), (INFO FOR USER v ON ROOT), (INFO FOR DB).accesses]")
            .await,
    );
    told.push(viewer.run("INFO FOR LIVE").await);
    let metrics = String::from_utf8(daemon.http("GET /metrics", &[], b"").await.2).unwrap();
    assert!(daemon.log().contains("CREATE vault"));
    let bearer = token(json!({ "id": "user:1" }));
    for (place, text) in [
        ("replies", json!(told).to_string()),
        ("metrics", metrics),
        ("log", daemon.log()),
    ] {
        for secret in [
            "SECRET",
            "90817263",
            "$argon2",
            PASSWORD,
            JWT_KEY,
            &bearer,
            session.as_str().unwrap(),
        ] {
            assert!(!text.contains(secret), "{secret} is in the {place}: {text}");
        }
    }
}

#[tokio::test]
async fn with_admin_listen_the_public_address_serves_no_system_user_and_no_metrics() {
    let mut daemon = Daemon::with_config("server.admin_listen = '127.0.0.1:0'").await;
    let (mut root, mut admin) = (daemon.root().await, daemon.connect().await);
    root.run(&format!(
        "DEFINE ACCESS service ON DATABASE TYPE JWT ALGORITHM HS256 KEY '{JWT_KEY}'"
    ))
    .await;
    let session = admin
        .must("signin", json!([{ "user": "root", "pass": PASSWORD }]))
        .await;
    assert_eq!(daemon.http("GET /metrics", &[], b"").await.0, 200);

    daemon.address = daemon
        .log()
        .split_once(" url=\"ws://")
        .unwrap()
        .1
        .split('/')
        .next()
        .unwrap()
        .into();
    let mut public: Client = daemon.user("user:1").await;
    for (method, param) in [
        ("signin", json!({ "user": "root", "pass": PASSWORD })),
        (
            "signin",
            json!({ "user": "root", "pass": "a wrong one gets the same answer" }),
        ),
        ("authenticate", session),
        ("authenticate", token(json!({ "ac": "service" })).into()),
    ] {
        let reply = public.call(method, json!([param])).await;
        assert!(
            reply["error"]["message"]
                .as_str()
                .unwrap()
                .contains("server.admin_listen"),
            "{reply}"
        );
    }
    assert_eq!(public.run("$auth").await, "user:1");
    assert_eq!(
        daemon
            .http("POST /sql", &[("authorization", &basic("root", PASSWORD))], b"1")
            .await
            .0,
        401
    );
    for (request, status) in [("GET /metrics", 404), ("GET /", 404), ("GET /ready", 200)] {
        assert_eq!(daemon.http(request, &[], b"").await.0, status, "{request}");
    }
}

#[tokio::test]
async fn a_user_is_not_shown_the_text_of_an_assert() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t PERMISSIONS FULL; DEFINE FIELD code ON t ASSERT $value = 'SECRET'")
        .await;
    let message = daemon.user("user:1").await.error("CREATE t SET code = 'guess'").await;
    assert!(message.contains("`code`") && !message.contains("SECRET"), "{message}");
    assert!(root.error("CREATE t SET code = 'guess'").await.contains("SECRET"));
}

#[tokio::test]
async fn a_logged_query_has_no_record_keys() {
    let daemon = Daemon::with_config("log.slow_query = '1ns'").await;
    daemon
        .root()
        .await
        .run("CREATE invite:SECRET_a1 SET n = math::abs(m ?? 1)")
        .await;
    assert!(
        daemon.log().contains("CREATE invite:? SET n = math::abs(m ?? ?)"),
        "{}",
        daemon.log()
    );
}
