//! What is the same on every node.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{PATIENT, config, database, hold, lqrouter, node, nodes, until_ready};
use crate::cli_support::{Running, command, finish, folder};
use crate::support::replica::Held;
use crate::support::{Client, column};

async fn commits(client: &mut Client) -> Vec<Value> {
    let frames = client.settle().await.into_iter();
    frames
        .filter(|frame| frame["changes"].as_array().is_some_and(|changes| !changes.is_empty()))
        .collect()
}

#[tokio::test]
async fn writes_to_one_row_through_every_node_all_succeed_and_reach_every_node_alike() {
    let nodes = nodes::<3>(&database(), "").await;
    nodes[0].root().await.run("CREATE counter:1 SET n = 0").await;
    let mut readers = join_all(nodes.iter().map(|node| node.root())).await;
    for reader in &mut readers {
        reader.hello().await;
        reader.run("LIVE CHANGES FOR TABLE counter").await;
    }
    let mut writers = join_all(nodes.iter().cycle().take(9).map(|node| node.root())).await;
    let acknowledged = join_all(writers.iter_mut().map(async |writer| {
        let mut told = Vec::new();
        for _ in 0..20 {
            let entry = writer.entry("UPDATE ONLY counter:1 SET n += 1", json!({})).await;
            told.push((
                entry["versionstamp"].as_u64().unwrap(),
                entry["result"]["n"].as_u64().unwrap(),
            ));
        }
        told
    }));
    let mut acknowledged = acknowledged.await.concat();
    acknowledged.sort_unstable();
    assert!(
        acknowledged.iter().map(|(_, n)| *n).eq(1..=180),
        "Serializable: {acknowledged:?}"
    );
    let mut times = Vec::new();
    for reader in &mut readers {
        let commits = commits(reader).await;
        let seen = commits
            .iter()
            .map(|commit| json!([commit["versionstamp"], commit["changes"][0]["after"]["n"]]));
        assert_eq!(seen.collect::<Value>(), json!(acknowledged), "Ordered and Complete");
        times.push(column(&commits, "timestamp"));
    }
    assert!(times[0][0].is_string() && times.iter().all(|own| *own == times[0]));
}

#[tokio::test]
async fn users_tokens_and_cursors_of_one_node_work_on_another() {
    let [one, other] = nodes(&database(), "").await;
    let mut root = one.root().await;
    root.run(
        "DEFINE TABLE note PERMISSIONS FOR select WHERE owner = $auth; DEFINE USER ann ON ROOT PASSWORD 'pw' ROLES VIEWER;
         DEFINE ACCESS own ON DATABASE TYPE RECORD SIGNUP (CREATE user:bob); CREATE note:1 SET owner = user:bob; CREATE note:2",
    )
    .await;
    for (method, credentials, visible) in [
        (
            "signin",
            json!({ "user": "ann", "pass": "pw" }),
            json!(["note:1", "note:2"]),
        ),
        (
            "signup",
            json!({ "ns": "app", "db": "app", "ac": "own" }),
            json!(["note:1"]),
        ),
    ] {
        let (token, mut moved) = (
            one.connect().await.must(method, json!([credentials])).await,
            other.connect().await,
        );
        moved.must("authenticate", json!([token])).await;
        assert_eq!(moved.run("USE NS app DB app; SELECT VALUE id FROM note").await, visible);
    }

    let (held, _) = hold(&one, Held::new("* FROM note")).await;
    root.hello().await;
    let feed = "LIVE CHANGES FOR TABLE note CURSOR search";
    let id = root.run(feed).await;
    root.run("CREATE note:3; CREATE note:4").await;
    assert_eq!(hold(&other, held).await.1, ["note:3", "note:4"], "Resumable");

    let cursor = commits(&mut root).await[0]["cursor"].take();
    root.must("ack", json!([id, cursor])).await;
    let mut successor = other.root().await;
    successor.hello().await;
    successor.run(feed).await;
    assert_eq!(successor.notification().await["changes"][0]["record"], "note:4");
    assert_eq!(
        column(&root.settle().await, "action"),
        json!(["KILLED"]),
        "a named cursor has one consumer"
    );
}

#[tokio::test]
async fn nodes_that_start_together_apply_each_migration_once_and_generate_one_password() {
    let database = database();
    let config = config(&database.url(), &format!("{PATIENT}\n[schema]\nmigrations = 'schema'"));
    let files = [
        ("config.toml", &*config),
        ("schema/1.surql", "CREATE run"),
        ("schema/2.surql", "UPDATE run SET n += 1"),
    ];
    let folders = [(); 3].map(|()| folder(&files));
    let without_password = |folder: &tempfile::TempDir, arguments: &[&str]| {
        let mut command = command(folder.path(), arguments);
        command.env_remove("LQROUTER_AUTH__ROOT_PASSWORD");
        command
    };
    let mut running = folders
        .each_ref()
        .map(|folder| Running::start(&mut without_password(folder, &["serve"])));
    for node in &mut running {
        node.until(|_, log| log.contains("listening")).await;
    }
    for folder in &folders {
        let selected = finish(&mut without_password(folder, &["sql", "SELECT VALUE n FROM run"]), "").await;
        assert_eq!(selected.json(), json!([[1]]));
    }
    assert_eq!(database.run("SELECT version FROM lq.migration"), "1");
    // The root user, and the two migrations.
    assert_eq!(database.run("SELECT max(vs) FROM lq.log"), "3");
}

#[tokio::test]
async fn a_newer_schema_or_entry_is_refused() {
    let database = database();
    let node = node(&database, "").await;
    database.run(
        r"INSERT INTO lq.log SELECT max(vs) + 1, max(time) + 1, 0, gen_random_uuid(), '{}', '{}', '\x0002' FROM lq.log",
    );
    until_ready(
        &node,
        503,
        "has data of format 2, and this lqrouter reads up to 1. Upgrade this node",
    )
    .await;
    database.run("INSERT INTO lq.migration (version) VALUES (2)");
    let refusal = "schema has version 2, and this lqrouter knows up to 1";
    until_ready(&node, 503, refusal).await;
    lqrouter(&config(&database.url(), ""), &["serve"])
        .await
        .failed(1, &[refusal]);
}
