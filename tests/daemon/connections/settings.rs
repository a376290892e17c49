//! What a role or a database has set for the app must not reach our sessions.

use serde_json::json;

use super::{check, node_config};
use crate::support::postgres::{Cluster, Database, version};
use crate::support::{Daemon, eventually};

pub fn set_odd_defaults(database: &Database) {
    let mut settings = vec![
        "statement_timeout = 700",
        "lock_timeout = 1",
        "idle_in_transaction_session_timeout = 10",
        "standard_conforming_strings = off",
        "search_path = nowhere",
        "default_transaction_isolation = serializable",
        "default_transaction_deferrable = on",
        "default_transaction_read_only = on",
        "quote_all_identifiers = on",
        "array_nulls = off",
        "transform_null_equals = on",
        "extra_float_digits = -5",
        "IntervalStyle = sql_standard",
        "client_encoding = LATIN1",
        "exit_on_error = on",
        "wal_sender_timeout = 500",
    ];
    if version() >= 17 {
        settings.push("transaction_timeout = 700");
    }
    for setting in settings {
        database.run(&format!("ALTER ROLE {} SET {setting}", database.name));
    }
}

/// Until one of our sessions has been in this state for longer than any of the role's timeouts.
async fn until_one_has_lasted(database: &Database, state: &str) {
    let sql = format!(
        "SELECT count(*) FROM pg_stat_activity
        WHERE usename = current_database() AND {state} AND state_change < now() - interval '1.2s'"
    );
    eventually(state, async || database.run(&sql) != "0").await;
}

#[tokio::test]
async fn a_sidecar_follows_whatever_its_role_has_set() {
    let database = Cluster::start().database(
        r"CREATE TABLE t (id int PRIMARY KEY, text text, list text[], ratio float8);
        INSERT INTO t VALUES (1, 'a\b€', '{NULL,x}', 0.1234567890123)",
    );
    database.publish(&["t"]);
    set_odd_defaults(&database);
    database.run(&format!("ALTER ROLE {} SET idle_session_timeout = 700", database.name));
    let config = database.section(&["t"]) + "[limits]\nquery_timeout = '80s'";
    let (passed, text) = check(&config).await;
    assert!(passed, "{text}");

    // Making the slot waits for a lock that this transaction holds.
    let mut open = database
        .psql()
        .args(["-c", "SELECT txid_current(), pg_sleep(600)"])
        .spawn()
        .unwrap();
    let sleeper = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    eventually("it is open", async || {
        database.run(&format!("SELECT count(*) {sleeper}")) == "1"
    })
    .await;
    let daemon = Daemon::with_config(&config).await;
    until_one_has_lasted(&database, "wait_event_type = 'Lock'").await;
    database.run(&format!("SELECT pg_cancel_backend(pid) {sleeper}"));
    open.wait().unwrap();

    let mut root = daemon.root().await;
    root.settle().await;
    database.run("INSERT INTO t SELECT 2, text, list, ratio FROM t");
    root.settle().await;
    let row = json!([r"a\b€", [null, "x"], 0.1234567890123]);
    assert_eq!(
        root.run("SELECT VALUE [text, list, ratio] FROM t").await,
        json!([row, row])
    );
    assert_eq!(daemon.metric("follow_failures_total").await, 0.0);
}

#[tokio::test]
async fn a_node_keeps_its_log_whatever_its_role_has_set() {
    let database = Database::new("").for_log();
    set_odd_defaults(&database);
    database.run(&format!("ALTER ROLE {} SET idle_session_timeout = 700", database.name));
    let config = node_config(&database.url()) + "timeout = '80s'\nretention = '8s'";
    let (passed, text) = check(&config).await;
    assert!(passed, "{text}");
    let first = Daemon::with_config(&config).await;
    first
        .root()
        .await
        .run("CREATE t:1; CREATE removed:1; REMOVE TABLE removed")
        .await;
    let second = Daemon::with_config(&config).await;
    assert_eq!(second.root().await.run("SELECT VALUE id FROM t").await, json!(["t:1"]));
    until_one_has_lasted(&database, "query LIKE 'SELECT lq.trim%'").await;
    assert_eq!(first.metric("cluster_failures_total").await, 0.0);
    assert!(!first.log().contains("could not trim"));
}
