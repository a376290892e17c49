//! Tables that are added to those followed, or taken from them, while the daemon runs.

use serde_json::json;

use super::{Database, Sidecar, ready_says, subscribe, unready};
use crate::support::eventually;
use crate::support::postgres::Cluster;

const TABLES: &str = "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY, secret text);
    CREATE TABLE keyless (n int); INSERT INTO b VALUES (1, 'x')";

async fn reload(sidecar: &Sidecar, config: &str) {
    let reloads = || sidecar.daemon.log().matches("reloaded").count();
    let before = reloads();
    std::fs::write(sidecar.daemon.path("config.toml"), config).unwrap();
    sidecar.daemon.signal("HUP");
    eventually("it has reloaded", async || reloads() > before).await;
}

#[tokio::test]
async fn sighup_adds_and_removes_tables_and_the_others_go_on() {
    let database = Cluster::start().database(TABLES);
    database.publish(&["a", "b"]);
    let mut sidecar = Sidecar::start(&database.section(&["a"])).await;
    subscribe(&mut sidecar.root, "SELECT * FROM a", json!(null)).await;
    sidecar.root.settle().await;

    let mut open = database.begin("INSERT INTO b VALUES (2, 'y')");
    reload(
        &sidecar,
        &(database.section(&["b", "a", "keyless"]) + "columns = { b = ['id'] }"),
    )
    .await;
    ready_says(&sidecar.daemon, "public.b: waiting for transaction").await;
    ready_says(&sidecar.daemon, "public.keyless: refused").await;
    database.run("INSERT INTO a VALUES (1)");
    assert_eq!(sidecar.root.settle().await[0]["changes"][0]["record"], "a:1");
    open.run("COMMIT");
    assert_eq!(
        sidecar.read("SELECT * FROM b").await,
        json!([{ "id": "b:1" }, { "id": "b:2" }])
    );
    assert!(sidecar.root.error("CREATE b:3").await.contains("read-only"));

    reload(&sidecar, &database.section(&["a"])).await;
    database.run("INSERT INTO a VALUES (2); INSERT INTO b VALUES (3)");
    assert_eq!(sidecar.read("SELECT VALUE id FROM a, b").await, json!(["a:1", "a:2"]));
    assert_eq!(sidecar.daemon.http("GET /ready", &[], b"").await.2, b"ready\n");
    assert_eq!(sidecar.copies().await, 2.0);
    assert_eq!(sidecar.daemon.metric("follow_failures_total").await, 0.0);
}

#[tokio::test]
async fn with_no_list_the_tables_change_with_the_publication() {
    let database = Database::new(TABLES);
    database.publish(&["a"]);
    let mut sidecar = Sidecar::start(&format!("[follow]\nurl = '{}'\nmax_lag = '2s'\n", database.url())).await;
    sidecar.root.run("CREATE b:local").await;
    database.run("ALTER PUBLICATION lqrouter ADD TABLE b, keyless; INSERT INTO a VALUES (1)");
    assert_eq!(
        sidecar.read("SELECT VALUE id FROM a, b").await,
        json!(["a:1", "b:local"])
    );
    ready_says(&sidecar.daemon, "public.b: refused: The table 'b' has rows of its own").await;
    sidecar.root.run("DELETE b").await;
    assert_eq!(sidecar.read("SELECT VALUE id FROM b").await, json!(["b:1"]));
    let rows = sidecar.root.must("sql", json!(["SELECT secret FROM b"])).await["rows"].take();
    assert_eq!(rows, json!([{ "secret": "x" }]));

    database.run("DROP TABLE a");
    assert_eq!(sidecar.read("SELECT VALUE id FROM a, b").await, json!(["b:1"]));
    assert_eq!(sidecar.daemon.metric("follow_failures_total").await, 0.0);
    sidecar.restart().await;
    assert_eq!(sidecar.copies().await, 0.0);

    sidecar.root.run("DEFINE TABLE banned AS SELECT secret FROM b").await;
    // With `b` emptied, this rule would let everyone in.
    sidecar
        .root
        .run("DEFINE TABLE local PERMISSIONS FOR select WHERE $auth NOT IN (SELECT VALUE id FROM banned)")
        .await;
    database.run("ALTER PUBLICATION lqrouter DROP TABLE b");
    unready(&sidecar.daemon, "further behind").await;
    assert_eq!(sidecar.root.run("SELECT VALUE id FROM b").await, json!(["b:1"]));
}
