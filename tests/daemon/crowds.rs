//! Many users, each within their own budget, are held to one together. System users and open results go on.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Client, Daemon, column, until_metric};

const PATIENT: &str = "auth.guests = true\nlimits.query_timeout = '10m'\n";
const SPIN: &str = "FOR $n IN 0..9223372036854775807 {}";

async fn guest(daemon: &Daemon) -> Client {
    let mut guest = daemon.connect().await;
    guest.must("use", json!(["app", "app"])).await;
    guest
}

fn query(text: &str) -> Value {
    json!({ "method": "query", "params": [text] })
}

/// Sends a query until it is refused in a way that can be retried, and gives the message.
async fn until_busy(client: &mut Client, text: &str) -> String {
    for _ in 0..1000 {
        let mut reply = client.request(query(text)).await;
        let failure = match reply.get("error") {
            Some(_) => reply["error"].take(),
            None if reply["result"][0]["status"] == "ERR" => reply["result"][0].take(),
            None => continue,
        };
        assert_eq!(failure["retryable"], true, "{failure}");
        return failure.to_string();
    }
    panic!("{text} was never refused");
}

#[tokio::test]
async fn guests_share_some_threads_and_all_users_the_rest() {
    let daemon = Daemon::with_config(&format!("{PATIENT}limits.user_threads = 2")).await;
    daemon.root().await.run("DEFINE TABLE t PERMISSIONS FULL").await;
    let mut watcher = daemon.user("user:watcher").await;
    watcher.run("LIVE SELECT VALUE id FROM t").await;

    let mut slow_guest = guest(&daemon).await;
    slow_guest.send(query(SPIN)).await;
    let refusal = until_busy(&mut guest(&daemon).await, "1").await;
    assert!(refusal.contains("limits.guest_share"), "{refusal}");
    assert_eq!(daemon.user("user:1").await.run("1").await, 1);

    let mut slow_user = daemon.user("user:2").await;
    slow_user.send(query(SPIN)).await;
    let refusal = until_busy(&mut daemon.user("user:3").await, "1").await;
    assert!(refusal.contains("limits.user_threads"), "{refusal}");

    // It is a guest until it has signed in, and SDKs call `use` first.
    let mut root = guest(&daemon).await;
    let credentials = json!([{ "user": "root", "pass": crate::support::PASSWORD }]);
    root.must("signin", credentials).await;
    root.run("CREATE t:1").await;
    assert_eq!(column(&watcher.settle().await, "result"), json!(["t:1"]));
    assert_eq!(daemon.metric("busy_refusals_total").await, 2.0);
}

#[tokio::test]
async fn a_long_line_of_quick_requests_is_served_whole() {
    let daemon = Daemon::with_config(&format!("{PATIENT}limits.user_threads = 1")).await;
    daemon.root().await.run("DEFINE TABLE t PERMISSIONS FULL").await;
    let reconnect = async |number: usize| {
        let mut user = daemon.user(&format!("user:{number}")).await;
        user.hello().await;
        user.run(&format!("LIVE SELECT * FROM t WHERE n = {number} SYNC")).await;
        while user.notification().await["action"] != "READY" {}
    };
    join_all((0..200).map(reconnect)).await;
    assert_eq!(daemon.metric("busy_refusals_total").await, 0.0);
}

#[tokio::test]
async fn the_memory_of_statements_loads_and_open_transactions_is_bounded_together() {
    let daemon = Daemon::with_config(&format!("{PATIENT}limits.user_memory = '32MiB'")).await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t PERMISSIONS FULL; DEFINE TABLE scratch PERMISSIONS FULL; CREATE t:1 SET n = 9000000")
        .await;
    let large = "string::len(string::repeat('x', 9000000) + 'y')";
    let large_result = "LIVE SELECT VALUE string::len(string::repeat('x', n) + 'y') FROM t SYNC";
    let mut user = daemon.user("user:1").await;
    user.hello().await;
    assert_eq!(user.run(large).await, 9_000_001);

    // What could never fit is not worth trying again.
    let refusal = user.request(query("string::repeat('x', 40000000) + 'y'")).await;
    assert!(refusal.to_string().contains("limits.user_memory"), "{refusal:.300}");
    assert!(!refusal.to_string().contains("retryable"), "{refusal}");

    let mut hoarder = daemon.user("user:2").await;
    let transaction = hoarder.must("begin", json!([])).await;
    for _ in 0..8 {
        let mut write = query("CREATE scratch SET pad = string::repeat('x', 1000000) RETURN NONE");
        write["txn"] = transaction.clone();
        assert_eq!(hoarder.request(write).await["result"][0]["status"], "OK");
    }
    assert!(until_busy(&mut user, large).await.contains("limits.user_memory"));
    user.run(large_result).await;
    let ending = loop {
        let frame = user.notification().await;
        if frame["action"] != "CHECKPOINT" {
            break frame;
        }
    };
    assert_eq!(ending["reason"], "BUSY", "{ending}");
    assert_eq!(user.run("SELECT VALUE id FROM t").await, json!(["t:1"]));
    assert_eq!(root.run(large).await, 9_000_001);

    hoarder.must("cancel", json!([transaction])).await;
    until_metric(&daemon, "user_memory_bytes", 0.0).await;
    user.run(large_result).await;
    while user.notification().await["action"] != "READY" {}
}

#[tokio::test]
async fn new_subscriptions_leave_room_for_open_ones_and_for_system_users() {
    let daemon = Daemon::with_config(&format!("{PATIENT}limits.state_total = '2MiB'")).await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t PERMISSIONS FULL").await;
    let mut early = guest(&daemon).await;
    early.hello().await;
    early.run("LIVE SELECT a, count() FROM t GROUP BY a SYNC").await;
    while early.notification().await["action"] != "READY" {}

    let heavy = format!("LIVE SELECT * FROM t WHERE b = '{}'", "x".repeat(1000));
    let mut guests = [guest(&daemon).await, guest(&daemon).await];
    for guest in &mut guests {
        assert!(until_busy(guest, &heavy).await.contains("limits.guest_share"));
    }
    assert!(daemon.metric("guest_state_bytes").await <= 1_048_576.0);
    let mut user = daemon.user("user:1").await;
    user.run(&heavy).await;
    assert!(until_busy(&mut user, &heavy).await.contains("limits.state_total"));

    root.run(&heavy).await;
    root.run("CREATE t SET a = 1; CREATE t SET a = 2").await;
    let frames = early.settle().await;
    assert!(
        !frames.is_empty() && frames.iter().all(|frame| frame["action"] == "ROWS"),
        "{frames:?}"
    );
    drop((guests, early));
    until_metric(&daemon, "guest_state_bytes", 0.0).await;
    user.run(&heavy).await;
}
