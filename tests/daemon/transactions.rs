//! Transactions are serializable, in one query and between the methods `begin` and `commit`.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Client, Daemon, column};

/// The entries of a query inside an interactive transaction.
async fn within(client: &mut Client, txn: &Value, query: &str) -> Vec<Value> {
    let reply = client
        .request(json!({ "method": "query", "params": [query], "txn": txn }))
        .await;
    reply["result"]
        .as_array()
        .unwrap_or_else(|| panic!("{query}: {reply}"))
        .clone()
}

pub async fn begin(client: &mut Client, query: &str) -> Value {
    let txn = client.must("begin", json!([])).await;
    let entries = within(client, &txn, query).await;
    assert!(
        entries.iter().all(|entry| entry["status"] == "OK"),
        "{query}: {entries:?}"
    );
    txn
}

pub async fn conflicts(client: &mut Client, txn: &Value) -> bool {
    let error = client.call("commit", json!([txn])).await["error"].take();
    if !error.is_null() {
        assert_eq!(
            (&error["code"], &error["details"]["kind"]),
            (&json!(-32009), &json!("TransactionConflict"))
        );
    }
    !error.is_null()
}

pub const SCHEMA: &str = "
    CREATE account:1 SET n = 0;
    FOR $n IN 0..12 { CREATE type::record('doctor', $n) SET on_call = true };
    DEFINE TABLE seat; DEFINE INDEX by_room ON booking FIELDS room; DEFINE INDEX by_email ON user FIELDS email UNIQUE";

/// An anomaly, a transaction that shows it if run twice at once, and what is 1 after running it any number of times in turn.
pub const ANOMALIES: [(&str, &str, &str); 5] = [
    (
        "phantom in a scan",
        "IF count(SELECT * FROM seat) = 0 { CREATE seat }",
        "count(SELECT * FROM seat)",
    ),
    (
        "phantom in an index",
        "IF !(SELECT * FROM booking WHERE room = 7) { CREATE booking SET room = 7 }",
        "count(SELECT * FROM booking)",
    ),
    (
        "write skew",
        "IF count(SELECT * FROM doctor WHERE on_call) > 1 { UPDATE type::record('doctor', $me) SET on_call = false }",
        "count(SELECT * FROM doctor WHERE on_call)",
    ),
    (
        "unique index",
        "INSERT IGNORE INTO user { email: 'a@example.com' }",
        "count(SELECT * FROM user)",
    ),
    (
        "missing row",
        "IF !account:2.id { UPSERT account:2 SET n += 1 }",
        "account:2.n",
    ),
];

#[tokio::test]
async fn racing_queries_come_out_as_if_run_in_turn_and_none_fails() {
    let daemon = Daemon::start().await;
    let mut clients = join_all((0..12).map(|_| daemon.root())).await;
    clients[0].run(SCHEMA).await;
    let lost_update = (
        "lost update",
        "LET $n = account:1.n; UPDATE account:1 SET n = $n + 1",
        "account:1.n - 11",
    );
    for (name, body, one) in ANOMALIES.into_iter().chain([lost_update]) {
        // Slow enough before its commit for the others to start.
        let query = format!("BEGIN; {body}; array::len(array::range(0, 20000)); COMMIT");
        join_all(
            clients
                .iter_mut()
                .enumerate()
                .map(|(me, client)| client.run_with(&query, json!({ "me": me }))),
        )
        .await;
        assert_eq!(clients[0].run(&format!("RETURN {one}")).await, 1, "{name}");
    }
    let create = json!(["CREATE user SET email = 'b@example.com'"]);
    let replies = join_all(clients.iter_mut().map(|client| client.must("query", create.clone()))).await;
    let refusals: Vec<_> = replies.iter().filter(|reply| reply[0]["status"] == "ERR").collect();
    assert_eq!(refusals.len(), 11);
    assert!(
        refusals
            .iter()
            .all(|reply| reply[0]["result"].as_str().unwrap().contains("by_email")),
        "{refusals:?}"
    );
}

#[tokio::test]
async fn of_two_interactive_transactions_that_clash_the_second_commit_is_refused() {
    let daemon = Daemon::start().await;
    let (mut ann, mut bob) = (daemon.root().await, daemon.root().await);
    ann.run(SCHEMA).await;
    ann.run("DELETE doctor:2..").await;
    for (name, body, one) in
        ANOMALIES
            .into_iter()
            .chain([("lost update", "UPDATE account:1 SET n += 1", "account:1.n")])
    {
        let first = begin(&mut ann, &format!("LET $me = 0; {body}")).await;
        let second = begin(&mut bob, &format!("LET $me = 1; {body}")).await;
        assert!(
            !conflicts(&mut ann, &first).await && conflicts(&mut bob, &second).await,
            "{name}"
        );
        assert_eq!(bob.run(&format!("RETURN {one}")).await, 1, "{name}");
    }
    let first = begin(&mut ann, "UPDATE doctor:0 SET n = 1; CREATE booking SET room = 1").await;
    let second = begin(
        &mut bob,
        "UPDATE doctor:1 SET n = 1; SELECT * FROM booking WHERE room = 2",
    )
    .await;
    assert!(
        !conflicts(&mut ann, &first).await && !conflicts(&mut bob, &second).await,
        "they do not clash"
    );

    for definition in [
        "DEFINE INDEX by_n ON seat FIELDS n",
        "DEFINE FIELD n ON seat TYPE option<int>",
        "REMOVE TABLE seat",
    ] {
        let txn = begin(&mut ann, "CREATE seat SET n = 1").await;
        bob.run(definition).await;
        assert!(conflicts(&mut ann, &txn).await, "{definition}");
    }
}

#[tokio::test]
async fn an_interactive_transaction_sees_its_snapshot_and_outlives_a_failed_statement() {
    let daemon = Daemon::start().await;
    let (mut ann, mut bob) = (daemon.root().await, daemon.root().await);
    bob.run("CREATE other:1 SET n = 1; DEFINE INDEX by_n ON t FIELDS n UNIQUE; LIVE SELECT VALUE id FROM t")
        .await;
    let reader = begin(&mut ann, "RETURN 1").await;
    bob.run("UPDATE other:1 SET n = 2").await;
    assert_eq!(within(&mut ann, &reader, "RETURN other:1.n").await[0]["result"], 1);
    assert!(!conflicts(&mut ann, &reader).await, "it only read");

    let txn = begin(&mut ann, "CREATE t:1 SET n = 1").await;
    let entries = within(
        &mut ann,
        &txn,
        "INSERT INTO t [{ id: 2, n: 2 }, { id: 3, n: 1 }]; { DEFINE TABLE gone; DELETE t:1; THROW 'no' };
         CREATE t:4 SET n = 2; SELECT VALUE id FROM t",
    )
    .await;
    assert_eq!(column(&entries, "status"), json!(["ERR", "ERR", "OK", "OK"]));
    assert_eq!(entries[3]["result"], json!(["t:1", "t:4"]));
    assert_eq!(bob.run("SELECT * FROM t").await, json!([]));
    assert!(!conflicts(&mut ann, &txn).await);
    assert_eq!(column(&bob.settle().await, "result"), json!(["t:1", "t:4"]));
    assert!(bob.error("SELECT * FROM gone").await.contains("does not exist"));

    let cancelled = begin(&mut ann, "DELETE t").await;
    assert_eq!(
        bob.call("commit", json!([cancelled])).await["error"]["code"],
        -32603,
        "it is another socket's"
    );
    ann.must("cancel", json!([cancelled])).await;
    for ended in [txn, cancelled] {
        assert_eq!(ann.call("commit", json!([ended])).await["error"]["code"], -32603);
    }
    assert_eq!(
        bob.run("SELECT VALUE id FROM t WHERE n IN [1, 2]").await,
        json!(["t:1", "t:4"])
    );
}

#[tokio::test]
async fn a_transaction_older_than_the_ring_of_recent_commits_is_still_judged_exactly() {
    let daemon = Daemon::with_config("storage.sync = false").await;
    let (mut ann, mut bob) = (daemon.root().await, daemon.root().await);
    bob.run("CREATE t:1, t:2, t:100 SET n = 0").await;
    let (reader, mut open) = (begin(&mut ann, "RETURN 1").await, Vec::new());
    for (query, clashes) in [
        ("UPDATE t:1 SET n += 1", true),
        ("UPDATE t:2 SET n += 1", false),
        ("SELECT * FROM t:10..20; CREATE t:200", true),
        ("SELECT * FROM t:20..30; CREATE t:201", false),
    ] {
        open.push((begin(&mut ann, query).await, query, clashes));
    }
    bob.run("UPDATE t:1 SET n = 10; CREATE t:15").await;
    bob.run(&"UPDATE t:100 SET n += 1 RETURN NONE;".repeat(2100)).await;
    assert_eq!(within(&mut ann, &reader, "RETURN t:100.n").await[0]["result"], 0);
    for (txn, query, clashes) in open {
        assert_eq!(conflicts(&mut ann, &txn).await, clashes, "{query}");
    }
    assert_eq!(bob.run("RETURN [t:1.n, t:2.n]").await, json!([10, 1]));
}

#[tokio::test]
async fn under_on_demand_capture_a_rush_of_writes_to_other_rows_is_no_conflict() {
    let daemon = Daemon::with_config("events.capture = 'on-demand'").await;
    let (mut root, mut writers) = (daemon.root().await, join_all((0..40).map(|_| daemon.root())).await);
    root.run("CREATE t:mine").await;
    let txn = begin(&mut root, "UPDATE t:mine SET n = 1").await;
    for _ in 0..20 {
        join_all(writers.iter_mut().map(|writer| writer.run("CREATE t"))).await;
    }
    assert!(!conflicts(&mut root, &txn).await);
}

#[tokio::test]
async fn a_transaction_that_is_left_open_ends_by_itself() {
    let daemon = Daemon::with_config("limits.transaction_timeout = '50ms'").await;
    let mut root = daemon.root().await;
    let txn = root.must("begin", json!([])).await;
    let request = json!({ "method": "query", "params": ["CREATE t"], "txn": txn });
    crate::support::eventually("it ends", async || {
        root.request(request.clone()).await["error"]["message"]
            .as_str()
            .is_some_and(|why| why.contains("transaction_timeout"))
    })
    .await;
    assert!(root.error("SELECT * FROM t").await.contains("does not exist"));
}
