//! A copy runs beside the stream, and only what reads its table waits.
//!
//! Each test has a cluster of its own, since an open transaction keeps every new slot of the server waiting.

use serde_json::{Value, json};

use super::{Database, Sidecar, assert_mirrored, ready_says, subscribe};
use crate::support::postgres::{Cluster, Transaction};
use crate::support::{Client, column, eventually};

const TABLES: &str = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2);
    CREATE TABLE other (id int PRIMARY KEY, t_id int REFERENCES t)";
/// It changes every row, and the stream says nothing.
const REWRITE: &str = "ALTER TABLE t ALTER n TYPE int USING n * 10";

async fn start(config: &str) -> (Database, Sidecar) {
    let database = Cluster::start().database(TABLES);
    database.publish(&["t", "other"]);
    let sidecar = Sidecar::start(&(database.section(&["t", "other"]) + config)).await;
    (database, sidecar)
}

/// Makes `t` need a copy, which cannot start until the result is dropped.
async fn hold(database: &Database, sidecar: &Sidecar, sql: &str) -> Transaction {
    let open = database.begin("SELECT txid_current()");
    database.run(sql);
    ready_says(&sidecar.daemon, "public.t: waiting for transaction").await;
    open
}

async fn taking_held(mut client: Client) -> Client {
    client.must("hello", json!([1, "held"])).await;
    client
}

/// The frames up to the first that passes the test, with that one.
async fn until(client: &mut Client, test: impl Fn(&Value) -> bool) -> Vec<Value> {
    let mut frames = Vec::new();
    while !frames.last().is_some_and(&test) {
        frames.push(client.notification().await);
    }
    frames
}

/// The next reply. Notifications go to the inbox.
async fn reply(client: &mut Client) -> Value {
    loop {
        let mut frame = client.frame().await.unwrap();
        if frame.get("id").is_some() {
            return frame;
        }
        client.inbox.push_back(frame["result"].take());
    }
}

fn actions(frames: &[Value], id: &Value) -> Value {
    let own = frames.iter().filter(|frame| frame["id"] == *id);
    own.map(|frame| frame["action"].clone()).collect()
}

/// The `result` of each change to a SYNC result.
fn results(frames: &[Value], id: &Value) -> Value {
    let own = frames.iter().filter(|frame| frame["id"] == *id);
    let changes = own.flat_map(|frame| frame["changes"].as_array().into_iter().flatten());
    changes.map(|change| change["result"].clone()).collect()
}

#[tokio::test]
async fn other_tables_go_on_and_what_reads_the_copied_one_waits() {
    let (database, mut sidecar) = start("").await;
    let mut client = taking_held(sidecar.daemon.root().await).await;
    let held = subscribe(&mut client, "SELECT VALUE n FROM t ORDER BY id", json!(null)).await;
    let going = subscribe(&mut client, "SELECT VALUE id FROM other", json!(null)).await;
    // It reads `t` only once `other` has a row.
    let linked = subscribe(&mut client, "SELECT VALUE id FROM other WHERE t_id.n > 20", json!(null)).await;
    client.settle().await;

    let open = hold(&database, &sidecar, REWRITE).await;
    database.run("INSERT INTO t VALUES (3, 30); INSERT INTO other VALUES (1, 3)");
    assert_eq!(sidecar.read("SELECT VALUE id FROM other").await, json!(["other:1"]));
    let mut frames = until(&mut client, |frame| frame["id"] == going).await;
    frames.extend(until(&mut client, |frame| frame["action"] == "CHECKPOINT").await);
    assert_eq!(results(&frames, &going), json!(["other:1"]));
    assert_eq!(actions(&frames, &held), json!(["HELD"]));
    assert_eq!(actions(&frames, &linked), json!(["HELD"]));

    let late = client.must("sql", json!(["LIVE SELECT sum(n) AS total FROM t"])).await["id"].take();
    let frames = until(&mut client, |frame| frame["id"] == late).await;
    assert_eq!(actions(&frames, &late), json!(["HELD"]));
    eventually("they are counted", async || {
        sidecar.daemon.metric("held_subscriptions").await == 3.0
    })
    .await;
    assert_eq!(
        sidecar
            .daemon
            .metric(r#"follow_table_state{table="public.t",state="waiting"}"#)
            .await,
        1.0
    );

    // Requests that are sent later overtake those that wait.
    client.send(json!({ "method": "wait", "params": [] })).await;
    let mut readers = [sidecar.daemon.root().await, sidecar.daemon.root().await];
    readers[0]
        .send(json!({ "method": "query", "params": ["SELECT VALUE n FROM t"] }))
        .await;
    readers[1]
        .send(json!({ "method": "sql", "params": ["SELECT n FROM other JOIN t ON t.id = t_id"] }))
        .await;
    for waiting in readers.iter_mut().chain([&mut client]) {
        assert_eq!(waiting.run("count(SELECT id FROM other)").await, 1);
    }
    assert_eq!(sidecar.copies().await, 2.0);

    drop(open);
    assert_eq!(reply(&mut readers[0]).await["result"][0]["result"], json!([10, 20, 30]));
    assert_eq!(reply(&mut readers[1]).await["result"]["rows"], json!([{ "n": 30 }]));
    assert!(reply(&mut client).await.get("error").is_none());
    let frames = Vec::from_iter(client.inbox.drain(..));
    for id in [&held, &linked, &late] {
        assert_eq!(actions(&frames, id), json!(["ROWS", "READY"]));
    }
    assert_eq!(results(&frames, &held), json!([10, 20, 30]));
    assert_eq!(results(&frames, &linked), json!(["other:1"]));
    assert_eq!(results(&frames, &late), json!([{ "total": 60 }]));
    assert_eq!(frames.last().unwrap()["action"], "CHECKPOINT");
    assert_eq!(sidecar.daemon.http("GET /ready", &[], b"").await.2, b"ready\n");
    assert_eq!(sidecar.daemon.metric("follow_failures_total").await, 0.0);
}

#[tokio::test]
async fn a_client_that_cannot_hold_one_result_back_stands_still() {
    let (database, mut sidecar) = start("[server]\nheartbeat = '200ms'").await;
    let mut client = sidecar.daemon.root().await;
    client.hello().await;
    let held = subscribe(&mut client, "SELECT VALUE n FROM t ORDER BY id", json!(null)).await;
    let going = subscribe(&mut client, "SELECT VALUE id FROM other", json!(null)).await;
    client.settle().await;
    let before = sidecar.daemon.metric("commits_total").await;

    let open = hold(&database, &sidecar, REWRITE).await;
    database.run("INSERT INTO other VALUES (1)");
    assert_eq!(sidecar.read("count(SELECT id FROM other)").await, 1);
    for _ in 0..3 {
        for frame in until(&mut client, |frame| frame["stale"] == true).await {
            assert_eq!(frame["action"], "CHECKPOINT");
            assert_eq!(frame["versionstamp"].as_f64(), Some(before), "Exact");
        }
    }
    drop(open);
    let frames = client.settle().await;
    assert_eq!(results(&frames, &held), json!([10, 20]));
    assert_eq!(results(&frames, &going), json!(["other:1"]));
}

#[tokio::test]
async fn nothing_is_judged_by_a_rule_whose_table_is_held() {
    let (database, mut sidecar) = start("").await;
    let rule = "DEFINE TABLE OVERWRITE other PERMISSIONS FOR select WHERE t_id.n < 15";
    sidecar.root.run(rule).await;
    let mut user = taking_held(sidecar.daemon.user("u:1").await).await;
    let sync = subscribe(&mut user, "SELECT VALUE id FROM other", json!(null)).await;
    let plain = user.run("LIVE SELECT VALUE id FROM other").await;
    user.settle().await;

    // By the old rows of `t`, the user could see all three.
    let open = hold(&database, &sidecar, REWRITE).await;
    database.run("INSERT INTO other VALUES (1, 1), (2, 2), (3, 1)");
    database.run("DELETE FROM other WHERE id = 3");
    assert_eq!(sidecar.read("count(SELECT id FROM other)").await, 2);
    let mut frames = until(&mut user, |frame| frame["action"] == "HELD").await;
    drop(open);
    frames.extend(user.settle().await);
    assert_eq!(results(&frames, &sync), json!(["other:1"]), "Permitted");
    frames.retain(|frame| frame["id"] == plain);
    assert_eq!(column(&frames, "result"), json!(["other:1"]), "Permitted");

    database.run("INSERT INTO other VALUES (4, 1)");
    assert_eq!(actions(&user.settle().await, &plain), json!(["CREATE"]));
}

#[tokio::test]
async fn policies_and_grants_keep_their_order_during_a_copy() {
    let database = Cluster::start().database(&format!(
        "{TABLES}; CREATE ROLE anon; GRANT SELECT ON t, other TO anon; ALTER TABLE other ENABLE ROW LEVEL SECURITY;
        CREATE POLICY p ON other USING (t_id IN (SELECT id FROM t WHERE n < 15));
        CREATE TABLE news (id int PRIMARY KEY); GRANT SELECT ON news TO anon"
    ));
    database.run(&format!("ALTER ROLE {} BYPASSRLS", database.name));
    let tables = ["t", "other", "news"];
    database.publish(&tables);
    let config = "permissions = 'postgres'\n[auth]\nguests = true\nguest_role = 'anon'";
    let sidecar = Sidecar::start(&(database.section(&tables) + config)).await;
    let mut guest = taking_held(sidecar.daemon.connect().await).await;
    let mut ids = Vec::new();
    for query in ["LIVE SELECT id FROM other", "LIVE SELECT id FROM news"] {
        ids.push(guest.must("sql", json!([query])).await["id"].take());
        until(&mut guest, |frame| frame["action"] == "READY").await;
    }

    let open = hold(&database, &sidecar, "ALTER TABLE t ADD r float8 DEFAULT random()").await;
    database.run("UPDATE t SET n = n * 10; INSERT INTO other VALUES (1, 1), (2, 2); INSERT INTO news VALUES (1)");
    let mut frames = until(&mut guest, |frame| frame["action"] == "ROWS").await;
    database.run("REVOKE SELECT ON news FROM anon; INSERT INTO news VALUES (2)");
    frames.extend(until(&mut guest, |frame| frame["reason"] == "REVOKED").await);
    assert_eq!(results(&frames, &ids[1]), json!([{ "id": 1 }]), "Permitted");
    assert_eq!(results(&frames, &ids[0]), json!([]), "Permitted");
    drop(open);
    assert_eq!(results(&guest.settle().await, &ids[0]), json!([{ "id": 1 }]));
}

#[tokio::test]
async fn a_hold_outlasts_a_crash_and_covers_views_and_the_sessions_of_its_rows() {
    let (database, mut sidecar) = start("[limits]\nquery_timeout = '2s'").await;
    let definitions =
        "DEFINE TABLE linked AS SELECT t_id.n AS n FROM other; DEFINE TABLE OVERWRITE other PERMISSIONS FULL;
        DEFINE ACCESS own ON DATABASE TYPE RECORD SIGNIN (SELECT * FROM t:2)";
    sidecar.root.run(definitions).await;
    let signing_in = json!([{ "ns": "app", "db": "app", "ac": "own" }]);
    let token = sidecar.daemon.connect().await.must("signin", signing_in).await;

    let open = hold(&database, &sidecar, REWRITE).await;
    database.run("DELETE FROM t WHERE id = 2; INSERT INTO other VALUES (1, 1)");
    sidecar.read("1").await;
    sidecar.restart().await;
    let mut user = sidecar.daemon.connect().await;
    user.must("authenticate", json!([token])).await;
    let mut reader = sidecar.daemon.root().await;
    let errors = tokio::join!(
        sidecar.root.error("SELECT * FROM t"),
        reader.error("SELECT * FROM linked"),
        user.error("SELECT * FROM other")
    );
    for error in <[String; 3]>::from(errors) {
        assert!(error.contains("being copied"), "{error}");
    }
    drop(open);
    eventually("it is swapped in", async || {
        sidecar.daemon.http("GET /ready", &[], b"").await.2 == b"ready\n"
    })
    .await;
    assert_eq!(sidecar.read("SELECT VALUE n FROM linked").await, json!([10]));
    assert!(user.error("SELECT * FROM other").await.contains("REVOKED"));
}

#[tokio::test]
async fn a_copy_says_which_lock_it_waits_for_and_takes_in_what_changes_after_its_start() {
    let database = Cluster::start().database(&format!(
        "{TABLES}; CREATE TABLE locked (id int PRIMARY KEY, n int); ALTER TABLE t ADD text text"
    ));
    let mut sidecar = Sidecar::of(&database, &["t", "other", "locked"]).await;
    // The lock is taken once the slot has stopped looking for transactions to wait for. It does that twice.
    let first = hold(
        &database,
        &sidecar,
        &format!("{REWRITE}; ALTER TABLE locked ALTER n TYPE int8"),
    )
    .await;
    let mut second = database.begin("SELECT txid_current()");
    drop(first);
    let xid = database.run(
        "SELECT backend_xid FROM pg_stat_activity WHERE state = 'idle in transaction' AND backend_xid IS NOT NULL",
    );
    ready_says(
        &sidecar.daemon,
        &format!("public.t: waiting for transaction {xid} (process"),
    )
    .await;
    let lock = database.begin("LOCK TABLE locked");
    second.run("ROLLBACK");
    ready_says(&sidecar.daemon, "waiting for a lock on public.locked").await;

    // More than the spool keeps in memory.
    database.run("INSERT INTO t SELECT n, n, repeat('x', 1000) FROM generate_series(3, 400) n");
    database
        .run("UPDATE t SET id = -id WHERE id % 3 = 0; DELETE FROM t WHERE id % 5 = 0; INSERT INTO other VALUES (1, 1)");
    assert_eq!(sidecar.read("count(SELECT id FROM other)").await, 1);
    drop(lock);
    assert_mirrored(&database, &mut sidecar, "t", "a copy").await;
    assert_eq!(sidecar.copies().await, 5.0);
}
