//! What ends when a user is deleted or removed, and what goes on. `follow::users` has the same for mirrors.

use serde_json::{Value, json};

use crate::support::signer::Signer;
use crate::support::{Client, Daemon, JWT_KEY, column, until_metric};

/// `own` signs in with an id alone, and also takes the tokens of `support::token`.
pub fn define_own_access() -> String {
    format!(
        "DEFINE TABLE t PERMISSIONS FULL;
        DEFINE ACCESS own ON DATABASE TYPE RECORD
            SIGNUP (CREATE type::record('users', $key)) SIGNIN (SELECT * FROM type::record('users', $key))
            WITH JWT ALGORITHM HS256 KEY '{JWT_KEY}'"
    )
}

pub fn provider_config() -> String {
    format!("auth.providers = [{{ name = 'p', algorithm = 'HS256', key = '{JWT_KEY}', audience = 'app' }}]\n")
}

pub async fn from_provider(daemon: &Daemon, key: &str) -> Client {
    let claims = json!({ "sub": key, "aud": "app", "exp": 4_102_444_800u64 });
    let mut client = daemon.connect().await;
    client
        .must(
            "authenticate",
            json!([Signer::Secret(JWT_KEY.into()).sign("HS256", "", &claims)]),
        )
        .await;
    client
}

/// `method` is `signin` or `signup`. Also gives the token.
pub async fn enter(daemon: &Daemon, method: &str, key: &str) -> (Client, Value) {
    let mut client = daemon.connect().await;
    let token = client
        .must(method, json!([{ "ns": "app", "db": "app", "ac": "own", "key": key }]))
        .await;
    (client, token)
}

pub async fn is_accepted(daemon: &Daemon, token: &Value) -> bool {
    let over_socket = daemon.connect().await.call("authenticate", json!([token])).await["error"].is_null();
    let bearer = format!("Bearer {}", token.as_str().unwrap());
    let (status, ..) = daemon
        .http("POST /sql", &[("authorization", &bearer)], b"RETURN 1")
        .await;
    assert_eq!(status, if over_socket { 200 } else { 401 });
    over_socket
}

async fn start() -> (Daemon, Client) {
    let daemon = Daemon::with_config(&provider_config()).await;
    let mut root = daemon.root().await;
    root.run(&define_own_access()).await;
    (daemon, root)
}

async fn until_ready(client: &mut Client) {
    while client.notification().await["action"] != "READY" {}
}

#[tokio::test]
async fn a_users_sessions_end_at_the_commit_that_takes_their_row() {
    for removal in [
        "DELETE users:ann",
        "DELETE users",
        "REMOVE TABLE users",
        "BEGIN; DELETE users:ann; CREATE users:ann; COMMIT",
        "BEGIN; REMOVE TABLE users; CREATE users:ann; COMMIT",
    ] {
        let (daemon, mut root) = start().await;
        let (signed_up, token) = enter(&daemon, "signup", "ann").await;
        let (signed_in, _) = enter(&daemon, "signin", "ann").await;
        let mut by_token = daemon.connect().await;
        by_token.must("authenticate", json!([token])).await;
        let mut clients = [signed_up, signed_in, by_token, from_provider(&daemon, "ann").await];
        let mut from_back_end = daemon.with_claims(json!({ "ac": "own", "id": "users:ann" })).await;
        from_back_end.run("LIVE SELECT VALUE n FROM t").await;
        let mut ids = Vec::new();
        for client in &mut clients {
            client.hello().await;
            let plain = client.run("LIVE SELECT VALUE n FROM t").await;
            let sync = client.run("LIVE SELECT VALUE n FROM t SYNC").await;
            until_ready(client).await;
            ids.push([plain, sync]);
        }

        root.run(&format!(
            "UPDATE users:ann SET a = 1; CREATE t SET n = 1; {removal}; CREATE t SET n = 2"
        ))
        .await;
        root.run("UPSERT users:ann").await;
        assert_eq!(
            column(&from_back_end.settle().await, "result"),
            json!([1, 2]),
            "{removal}"
        );
        for (client, [plain, sync]) in clients.iter_mut().zip(ids) {
            assert!(client.error("RETURN 1").await.contains("REVOKED"), "{removal}");
            let mut frames = Vec::new();
            while frames
                .iter()
                .filter(|frame: &&Value| frame["reason"] == "REVOKED")
                .count()
                < 2
            {
                frames.push(client.notification().await);
            }
            let of = |id: &Value| {
                frames
                    .iter()
                    .filter(|frame| frame["id"] == *id)
                    .cloned()
                    .collect::<Vec<_>>()
            };
            assert_eq!(column(&of(&plain), "result"), json!([1, null]), "{removal}");
            assert_eq!(column(&of(&sync), "action"), json!(["ROWS", "KILLED"]), "{removal}");
            assert_eq!(of(&sync)[0]["changes"].as_array().unwrap().len(), 1, "{removal}");
        }
        assert!(!is_accepted(&daemon, &token).await, "{removal}");
    }
}

#[tokio::test]
async fn a_row_that_is_made_again_is_another_user_also_after_a_restart() {
    let (mut daemon, mut root) = start().await;
    let (_, old) = enter(&daemon, "signup", "ann").await;
    let (mut bob, bobs) = enter(&daemon, "signup", "bob").await;
    bob.run("LIVE SELECT * FROM t").await;
    root.run("DELETE users:ann").await;
    let (_, new) = enter(&daemon, "signup", "ann").await;
    // Neither another database's row of that id nor a delete that is cancelled counts.
    root.run("USE DB other; CREATE users:bob; DELETE users:bob; REMOVE TABLE users")
        .await;
    root.call("query", json!(["BEGIN; DELETE users:bob; CANCEL"])).await;
    assert!(bob.settle().await.is_empty());
    daemon.restart().await;
    assert!(!is_accepted(&daemon, &old).await);
    assert!(is_accepted(&daemon, &new).await);
    assert!(is_accepted(&daemon, &bobs).await);
}

#[tokio::test]
async fn a_parked_subscription_gets_what_came_before_the_delete_and_no_more() {
    let daemon = Daemon::with_config("limits.outbox = '16KiB'\nserver.stall_timeout = '10m'").await;
    let mut root = daemon.root().await;
    root.run(&define_own_access()).await;
    let (mut ann, _) = enter(&daemon, "signup", "ann").await;
    ann.run("LIVE SELECT * FROM t").await;
    for n in 0..20 {
        root.run(&format!(
            "CREATE t SET n = {n}, text = string::repeat('x', 1000000) RETURN NONE"
        ))
        .await;
    }
    until_metric(&daemon, "parked_connections", 1.0).await;
    root.run("DELETE users:ann; CREATE users:ann; CREATE t SET n = 20")
        .await;
    for n in 0..20 {
        assert_eq!(ann.notification().await["result"]["n"], n);
    }
    assert_eq!(ann.notification().await["reason"], "REVOKED");
}

#[tokio::test]
async fn a_removed_system_users_script_stops() {
    let (daemon, mut root) = start().await;
    root.run("LIVE SELECT * FROM t").await;
    let wait = "IF !t:removed.id { FOR $n IN 0..20000 {} };".repeat(5000);
    root.run("DEFINE USER e ON DATABASE PASSWORD 'p' ROLES OWNER").await;
    let mut editor = daemon.connect().await;
    editor
        .must(
            "signin",
            json!([{ "ns": "app", "db": "app", "user": "e", "pass": "p" }]),
        )
        .await;
    // As an export does, it first defines its own user again.
    let script =
        format!("DEFINE USER OVERWRITE e ON DATABASE PASSWORD 'p' ROLES OWNER; CREATE t:begun; {wait} CREATE t:late");
    editor.send(json!({ "method": "query", "params": [script] })).await;
    root.notification().await;
    root.run("REMOVE USER e ON DATABASE; CREATE t:removed").await;
    let reply = editor.frame().await.unwrap();
    assert!(
        reply["result"][5002]["result"]
            .as_str()
            .is_some_and(|message| message.contains("REVOKED"))
    );
    assert_eq!(
        root.run("SELECT VALUE id FROM t").await,
        json!(["t:begun", "t:removed"])
    );
}

#[tokio::test]
async fn a_named_cursor_can_be_used_again_once_its_user_is_defined_again() {
    let (daemon, mut root) = start().await;
    let consumer = async || {
        let mut client = daemon.connect().await;
        client
            .must(
                "signin",
                json!([{ "ns": "app", "db": "app", "user": "u", "pass": "p" }]),
            )
            .await;
        client.hello().await;
        client.run("LIVE CHANGES FOR TABLE t CURSOR indexer").await;
        client
    };
    root.run("DEFINE USER u ON DATABASE PASSWORD 'p'").await;
    let mut first = consumer().await;
    root.run("REMOVE USER u ON DATABASE; CREATE t:1; DEFINE USER u ON DATABASE PASSWORD 'q'")
        .await;
    while first.notification().await["reason"] != "REVOKED" {}
    root.run("DEFINE USER OVERWRITE u ON DATABASE PASSWORD 'p'; CREATE t:2")
        .await;
    let mut second = consumer().await;
    let frames = second.settle().await;
    let records: Vec<_> = frames.iter().map(|frame| &frame["changes"][0]["record"]).collect();
    assert_eq!(records, ["t:1", "t:2"], "{frames:?}");
    root.run("REMOVE USER u ON DATABASE").await;
    while second.notification().await["reason"] != "REVOKED" {}
}
