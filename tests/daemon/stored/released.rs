//! Opens what release 0.1.0 stored: a data folder, a backup, a cluster's log and a sidecar's folder.
//!
//! The first three hold what `migrations`, `first.surql` and `second.surql` made. `answers.json` has that release's
//! answers to some queries, and `held.json` what its clients held between the two scripts.

use std::fs;

use serde_json::{Map, Value, json};

use super::backup::restore;
use super::{copy_of, edit, fixture};
use crate::support::postgres::{Cluster, Database, succeed};
use crate::support::{Client, Daemon, column};

fn text(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

fn object(name: &str) -> Map<String, Value> {
    serde_json::from_str(&text(name)).unwrap()
}

async fn assert_answers(daemon: &Daemon, file: &str) {
    let mut root = daemon.root().await;
    for (query, answer) in object(file) {
        assert_eq!(root.run(&query).await, answer, "{query}");
    }
}

async fn assert_has_everything(daemon: &Daemon, held: &Map<String, Value>) {
    assert_answers(daemon, "answers.json").await;
    assert!(
        !daemon.log().contains("migration"),
        "the migration is known, and counts as unchanged"
    );

    for credentials in [
        json!({ "user": "admin", "pass": "admin-password" }),
        json!({ "ns": "app", "user": "editor", "pass": "editor-password" }),
        json!({ "ns": "app", "db": "app", "user": "reader", "pass": "reader-password" }),
        json!({ "ns": "app", "db": "app", "ac": "member", "email": "ada@example.com", "password": "ada-password" }),
    ] {
        daemon.connect().await.must("signin", json!([credentials])).await;
    }
    for (token, expected) in [
        ("member", json!([["note:1", null], ["note:4", null]])),
        ("reader", json!(3)),
    ] {
        let mut client = daemon.connect().await;
        client.must("authenticate", json!([held["tokens"][token]])).await;
        let query =
            "LET $notes = SELECT VALUE [id, secret] FROM note; IF $auth { $notes.sort() } ELSE { $notes.len() }";
        assert_eq!(client.run(query).await, expected, "{token}");
    }

    let mut ada = daemon.with_claims(json!({ "id": "user:ada", "tenant": "a" })).await;
    assert_eq!(ada.run("SELECT VALUE id FROM doc").await, json!(["doc:1"]));
    assert!(ada.error("fn::sum([1])").await.contains("fn::sum"));
    assert!(ada.error("UPDATE doc:1 SET tenant = 'b'").await.contains("tenant"));
    assert_eq!(
        ada.run("CREATE ONLY doc:4 SET tenant = 'a', name = 'NEW' RETURN VALUE [name, level, state, origin]")
            .await,
        json!(["new", 2, "open", "unknown"])
    );
    let mut root = daemon.root().await;
    assert!(
        root.error("CREATE note:5 SET n = 5, title = 'one'")
            .await
            .contains("by_title")
    );
    assert!(root.error("CREATE note:5 SET n = 0").await.contains("$value > 0"));
}

/// The kinds of change that a subscription is sent when it resumes, sorted.
async fn missed(client: &mut Client, query: &str, since: &Value) -> Value {
    client.hello().await;
    client
        .run_with(&format!("LIVE {query} SYNC SINCE $since"), json!({ "since": since }))
        .await;
    let mut missed = Vec::new();
    while let frame = client.notification().await
        && frame["action"] != "READY"
    {
        assert_ne!(frame["action"], "RESET", "{frame}");
        missed.extend(
            frame["changes"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|change| change["op"].clone()),
        );
    }
    missed.sort_by_key(Value::to_string);
    missed.into()
}

async fn assert_cursors_resume(daemon: &Daemon, held: &Map<String, Value>) {
    let mut root = daemon.root().await;
    assert_eq!(
        missed(&mut root, "SELECT n FROM note", &held["since"]).await,
        json!(["delete", "enter", "update"])
    );
    root.run("LIVE CHANGES FOR TABLE note CURSOR indexer").await;
    let commits = root.settle().await;
    let changes = commits[0]["changes"].as_array().unwrap();
    assert_eq!(column(changes, "action"), json!(["UPDATE", "DELETE"]));
    assert_eq!(
        json!([changes[0]["before"]["n"], changes[0]["after"]["n"]]),
        json!([1, 11])
    );
}

/// A copy of the config and the migrations.
fn without_data() -> tempfile::TempDir {
    let folder = copy_of(&fixture(""));
    fs::remove_dir_all(folder.path().join("data")).unwrap();
    folder
}

#[tokio::test]
async fn a_data_folder_opens_with_its_rows_definitions_events_and_cursors() {
    let mut daemon = Daemon::in_folder(copy_of(&fixture(""))).await;
    let held = object("held.json");
    assert_has_everything(&daemon, &held).await;
    assert_cursors_resume(&daemon, &held).await;
    daemon.restart().await;
    assert_eq!(daemon.root().await.run("count(SELECT id FROM doc)").await, 4);
}

#[tokio::test]
async fn a_backup_restores() {
    let target = without_data();
    restore(&fixture("backup"), target.path()).await.succeeded();
    assert_has_everything(&Daemon::in_folder(target).await, &object("held.json")).await;
}

#[tokio::test]
async fn a_new_node_joins_a_clusters_log() {
    let database = Database::new("").for_log();
    let role = format!("SET ROLE {}", database.name);
    succeed(
        database
            .psql()
            .args(["-c", &role, "-f", "-"])
            .stdin(fs::File::open(fixture("cluster/dump.sql")).unwrap()),
    );
    let folder = without_data();
    let section = format!(
        "[cluster]\nurl = '{}'\nretention = '87600h'\ntimeout = '80s'",
        database.url()
    );
    fs::write(folder.path().join("config.toml"), text("config.toml") + &section).unwrap();
    let node = Daemon::in_folder(folder).await;
    let held = object("cluster/held.json");
    assert_has_everything(&node, &held).await;
    assert_cursors_resume(&node, &held).await;
}

/// A stopped server that passes for the one that the sidecar followed: it has the same identifier and tables,
/// and the slot is where the sidecar left it.
fn followed_server(held: &Map<String, Value>) -> std::sync::Arc<Cluster> {
    let cluster = Cluster::start();
    cluster.must(&["stop"]);
    // The identifier is the first thing in the file. `pg_resetwal` then mends the checksum.
    let identifier = held["system"].as_u64().unwrap().to_ne_bytes();
    edit(&cluster.folder.join("data/global/pg_control"), |bytes| {
        bytes[..8].copy_from_slice(&identifier)
    });
    succeed(cluster.command("pg_resetwal").args(["-f", "data"]));
    cluster.must(&["start"]);
    let position = held["position"].as_str().unwrap();
    run(&cluster, &text("follower/schema.sql"));
    run(&cluster, &text("follower/streamed.sql"));
    run(
        &cluster,
        "SELECT pg_create_logical_replication_slot('lqrouter_stored', 'pgoutput')",
    );
    while run(&cluster, &format!("SELECT pg_current_wal_flush_lsn() < '{position}'")) == "t" {
        run(
            &cluster,
            "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()",
        );
    }
    run(
        &cluster,
        &format!("SELECT pg_replication_slot_advance('lqrouter_stored', '{position}')"),
    );
    cluster.must(&["stop"]);
    cluster
}

fn run(cluster: &Cluster, sql: &str) -> String {
    succeed(cluster.command("psql").args(["-XAtq", "-c", sql]))
}

#[tokio::test]
async fn a_sidecar_has_its_mirrors_and_goes_on_from_its_position() {
    let held = object("follower/held.json");
    let cluster = followed_server(&held);
    let folder = copy_of(&fixture("follower"));
    let url = format!(
        "postgres://postgres@/postgres?host={}&port={}",
        cluster.folder.display(),
        cluster.port
    );
    let more = format!("url = '{url}'\n[limits]\nquery_timeout = '80s'");
    fs::write(folder.path().join("config.toml"), text("follower/config.toml") + &more).unwrap();

    let sidecar = Daemon::in_folder(folder).await;
    assert_answers(&sidecar, "follower/answers.json").await;
    let mut root = sidecar.root().await;
    assert_eq!(
        missed(&mut root, "SELECT state FROM issues", &held["since"]).await,
        json!(["enter", "update"])
    );

    cluster.must(&["start"]);
    run(&cluster, "INSERT INTO issues (id, owner) VALUES (4, 2)");
    root.settle().await;
    let mut bo = sidecar.user("users:2").await;
    assert_eq!(
        bo.run("SELECT VALUE id FROM issues ORDER BY id").await,
        json!(["issues:2", "issues:4"])
    );
    // The mirrors have been copied again, so the enum has its declared order, in its index too.
    let closed = root
        .run("SELECT VALUE id FROM issues WITH INDEX by_state WHERE state > 'open'")
        .await;
    assert_eq!(closed, json!(["issues:1"]));
    assert_eq!(
        fs::read_to_string(sidecar.path("data/FORMAT")).unwrap().trim(),
        "lqrouter 2"
    );
    let resumed = format!("position={}", held["position"].as_str().unwrap());
    assert!(sidecar.log().contains(&resumed) && !sidecar.log().contains("does not continue"));
}
