//! What an operator sees: `INFO FOR LIVE`, and the log's warnings.

use serde_json::{Value, json};

use crate::support::{Daemon, eventually};

const SCHEMA: &str = "DEFINE TABLE item PERMISSIONS FULL";

fn having<'a>(list: &'a Value, field: &str, value: &Value) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|entry| entry[field] == *value);
    found.unwrap_or_else(|| panic!("no {field} is {value} in {list}"))
}

#[tokio::test]
async fn info_for_live_lists_every_connection_and_subscription() {
    let daemon = Daemon::start().await;
    let (mut root, mut user, idle) = (
        daemon.root().await,
        daemon.user("user:1").await,
        daemon.user("user:2").await,
    );
    root.run(SCHEMA).await;
    let keyed = user.run("LIVE SELECT * FROM item WHERE room = 1").await;
    let scanned = user.run("LIVE SELECT * FROM item WHERE n + 1 = 2").await;
    root.run("CREATE item SET room = 1, n = 1").await;
    assert_eq!(user.settle().await.len(), 2);

    let info = root.run("INFO FOR LIVE").await;
    let connection = having(&info["connections"], "identity", &json!("user:1"));
    assert_eq!(
        connection["address"],
        user.socket.get_ref().local_addr().unwrap().to_string()
    );
    assert_eq!(
        [
            &connection["subscriptions"],
            &connection["lag"],
            &info["total_subscriptions"]
        ],
        [2, 0, 2]
    );
    assert_eq!(
        having(&info["connections"], "identity", &json!("user:2"))["subscriptions"],
        0
    );
    let [keyed, scanned] = [&keyed, &scanned].map(|id| having(&info["subscriptions"], "id", id));
    assert_eq!(keyed["query"], "LIVE SELECT * FROM item WHERE room = 1");
    assert_eq!(
        [&keyed["identity"], &keyed["connection"]],
        [&connection["identity"], &connection["id"]]
    );
    assert_eq!([&keyed["indexed"], &scanned["indexed"]], [true, false]);
    assert!(
        keyed["index"][0].as_str().unwrap().contains("room") && scanned["reason"].is_string(),
        "{info}"
    );
    assert!(
        keyed["evaluation_time"].as_str().is_some_and(|time| time != "0ns"),
        "{keyed}"
    );
    assert!(user.error("INFO FOR LIVE").await.contains("Not enough permissions"));

    drop((user, idle));
    eventually("only the root is left", async || {
        root.run("INFO FOR LIVE").await["total_connections"] == 1
    })
    .await;
}

#[tokio::test]
async fn info_for_live_shows_a_tenant_only_its_own() {
    let daemon = Daemon::start().await;
    let (mut root, mut user, mut tenant) = (daemon.root().await, daemon.user("user:1").await, daemon.connect().await);
    root.run(&format!(
        "{SCHEMA}; USE DB other; {SCHEMA}; DEFINE USER tenant ON DATABASE PASSWORD 'p'"
    ))
    .await;
    // More than are listed, so that the tenant's own must not be crowded out.
    user.run(
        &(0..1001)
            .map(|n| format!("LIVE SELECT * FROM item WHERE n = {n};"))
            .collect::<String>(),
    )
    .await;
    root.run("CREATE item SET n = 1000").await;
    user.settle().await;
    tenant
        .must(
            "signin",
            json!([{ "ns": "app", "db": "other", "user": "tenant", "pass": "p" }]),
        )
        .await;
    let own = tenant.run("LIVE SELECT * FROM item WHERE n = 1").await;
    tenant.settle().await;

    let info = tenant.run("INFO FOR LIVE").await;
    assert_eq!(
        [&info["total_connections"], &info["total_subscriptions"]],
        [1, 1],
        "{info}"
    );
    assert_eq!(having(&info["subscriptions"], "id", &own)["indexed"], true);
    let info = root.run("INFO FOR LIVE").await;
    assert_eq!(
        (
            &info["total_subscriptions"],
            info["subscriptions"].as_array().unwrap().len()
        ),
        (&json!(1002), 1000)
    );
    assert_eq!(
        info["subscriptions"][0]["query"], "LIVE SELECT * FROM item WHERE n = 1000",
        "the costliest is first"
    );
}

#[tokio::test]
async fn info_for_live_shows_how_far_a_stalled_reader_is_behind() {
    let daemon = Daemon::with_config("limits.outbox = '64KiB'\nserver.stall_timeout = '10m'").await;
    let (mut root, mut stalled) = (daemon.root().await, daemon.user("user:1").await);
    root.run(SCHEMA).await;
    stalled.run("LIVE SELECT * FROM item").await;
    eventually("it is parked, and behind", async || {
        root.run("CREATE item SET text = string::repeat('x', 500000) RETURN NONE")
            .await;
        let first = root.run("INFO FOR LIVE").await["connections"][0].take();
        let is_behind = first["lag"].as_u64() > Some(1) && first["lag_time"] != "0ns";
        is_behind && first["identity"] == "user:1" && first["parked"] == true && first["outbox"] != 0
    })
    .await;
}

#[tokio::test]
async fn a_slow_query_is_logged_by_its_own_statement() {
    let daemon = Daemon::with_config("log.slow_query = '1ns'").await;
    let mut root = daemon.root().await;
    root.run("BEGIN; RETURN one; RETURN two; COMMIT; CREATE first SET a1 = 42 / 2; RETURN [/'/, 'SECRET']")
        .await;
    root.must("select", json!(["first"])).await;
    let log = daemon.log();
    for query in [
        "RETURN one",
        "CREATE first SET a1 = ? / ?",
        "RETURN […",
        "SELECT * FROM first",
    ] {
        assert!(
            log.contains(&format!("identity=\"root\" query=\"{query}\"")),
            "{query}: {log}"
        );
    }
    assert!(!log.contains("RETURN two") && !log.contains("SECRET"), "{log}");
    assert_eq!(
        daemon.metric("slow_queries_total").await,
        log.matches("slow query").count() as f64
    );
}

#[tokio::test]
async fn only_a_costly_subscription_that_an_index_could_serve_is_warned_of() {
    let daemon = Daemon::with_config("log.slow_query = '1ns'").await;
    let (mut root, mut user) = (daemon.root().await, daemon.user("user:1").await);
    root.run(SCHEMA).await;
    let scanned = "LIVE SELECT * FROM item WHERE name.lowercase() =";
    for (queries, count) in [
        (
            "LIVE SELECT * FROM item; LIVE SELECT * FROM item WHERE name = 'a'".into(),
            0.0,
        ),
        (format!("{scanned} 'SECRET'; {scanned} 'SECRET too'"), 2.0),
    ] {
        user.run(&queries).await;
        root.run("CREATE item SET name = 'a'; CREATE item SET name = 'a'").await;
        user.settle().await;
        assert_eq!(daemon.metric("costly_scans_total").await, count);
    }
    let log = daemon.log();
    let warning = log
        .lines()
        .find(|line| line.contains("a costly subscription is not indexed"))
        .unwrap();
    assert!(
        ["user:1", "lowercase()", "Under OR"]
            .iter()
            .all(|part| warning.contains(part)),
        "{warning}"
    );
    assert!(!log.contains("SECRET"));
}
