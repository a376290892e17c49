//! Writes that are safe to repeat, and telling a refused write from a saved one.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{ADD, NOTES, refusal, start};
use crate::support::postgres::Database;
use crate::support::{Client, Daemon, eventually};

const RAISE: &str = "UPDATE note SET n += 1 WHERE n >= 100 RETURN VALUE n";

async fn keyed(client: &mut Client, text: &str, key: &str) -> Value {
    client.must("query", json!([text, {}, { "key": key }])).await
}

#[tokio::test]
async fn a_repeat_gets_the_first_reply_also_after_a_crash() {
    let mut daemon = start("", &[ADD]).await;
    let mut bob = daemon.user("user:bob").await;
    let script = format!("{RAISE}; BEGIN; {RAISE}; COMMIT; RETURN rand::uuid()");
    let first = keyed(&mut bob, &script, "a").await;
    assert_eq!(
        [&first[0]["result"], &first[2]["result"]],
        [&json!([101]), &json!([102])]
    );
    let add = json!(["add", { "owner": "user:bob", "n": 5 }, { "key": "b" }]);
    let added = bob.must("named", add.clone()).await;
    bob.run(RAISE).await;

    daemon.restart().await;
    let mut bob = daemon.user("user:bob").await;
    assert_eq!(keyed(&mut bob, &script, "a").await, first);
    assert_eq!(bob.must("named", add).await, added);
    assert_eq!(bob.run("SELECT VALUE n FROM note ORDER BY n").await, json!([5, 103]));

    for (method, params) in [
        ("query", json!([RAISE, {}, { "key": "a" }])),
        ("query", json!([script, { "other": 1 }, { "key": "a" }])),
        ("named", json!(["add", { "owner": "user:bob", "n": 6 }, { "key": "b" }])),
    ] {
        assert!(
            refusal(&mut bob, method, params)
                .await
                .contains("used for another request")
        );
    }
    // A key is one user's.
    let mut ann = daemon.user("user:ann").await;
    assert_eq!(keyed(&mut ann, &script, "a").await[0]["result"], json!([]));
}

#[tokio::test]
async fn a_request_with_a_key_is_all_or_nothing_and_its_key_goes_in_time() {
    let daemon = start("[limits]\nkey_retention = '200ms'", &[NOTES]).await;
    let mut bob = daemon.user("user:bob").await;
    for last in ["THROW 'no'", "RETURN string::repeat('x', 300000)"] {
        let entries = keyed(&mut bob, &format!("{RAISE}; {last}"), "a").await;
        assert_eq!([&entries[0]["status"], &entries[1]["status"]], ["ERR", "ERR"]);
    }
    for (text, key) in [
        ("BEGIN; DELETE note".into(), "a".into()),
        ("DELETE note; LIVE SELECT * FROM note".into(), "a".into()),
        (String::from("DELETE note"), "a".repeat(129)),
    ] {
        refusal(&mut bob, "query", json!([text, {}, { "key": key }])).await;
    }
    assert_eq!(keyed(&mut bob, RAISE, "a").await[0]["result"], json!([101]));
    eventually("the key is forgotten", async || {
        keyed(&mut bob, RAISE, "a").await[0]["result"] == json!([102])
    })
    .await;
}

#[tokio::test]
async fn repeats_that_reach_two_nodes_at_once_run_once() {
    let database = Database::new("").for_log();
    let config = format!("[cluster]\nurl = '{}'\ntimeout = '80s'", database.url());
    let nodes = [Daemon::with_config(&config).await, Daemon::with_config(&config).await];
    nodes[0].root().await.run("CREATE total:1 SET n = 0").await;
    let mut clients = join_all([0, 0, 1, 1].map(|node| nodes[node].root())).await;
    for round in 1..=5 {
        let key = &round.to_string();
        let repeats = clients
            .iter_mut()
            .map(|client| keyed(client, "UPDATE total:1 SET n += 1", key));
        let replies = join_all(repeats).await;
        assert_eq!(replies[0][0]["result"][0]["n"], round);
        assert!(replies.iter().all(|reply| *reply == replies[0]), "{replies:?}");
    }
}

#[tokio::test]
async fn written_counts_what_was_saved_and_tells_of_no_hidden_row() {
    let daemon = start("", &[NOTES]).await;
    let blind = "DEFINE TABLE inbox PERMISSIONS FOR create, update, delete FULL; CREATE inbox:1";
    daemon.root().await.run(blind).await;
    let mut ann = daemon.user("user:ann").await;
    for (text, written) in [
        ("SELECT * FROM note", Value::Null),
        ("UPDATE note SET n = n RETURN NONE", json!(9)),
        ("DELETE note:1", json!(1)),
        ("UPDATE note:2 SET owner = user:bob", json!(0)),
        ("CREATE note SET owner = user:bob, n = 1", json!(0)),
        ("UPDATE note:bobs SET n = 1", json!(0)),
        ("CREATE inbox", json!(1)),
        // A row that she may not see counts as one that is not there does.
        ("UPDATE inbox:1 SET a = 1", json!(0)),
        ("UPDATE inbox:2 SET a = 1", json!(0)),
        ("UPSERT inbox:1 SET a = 2", json!(1)),
        ("UPSERT inbox:2 SET a = 2", json!(1)),
        ("DELETE inbox", json!(0)),
    ] {
        assert_eq!(ann.entry(text, json!({})).await["written"], written, "{text}");
    }
}
