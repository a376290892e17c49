//! Moving a single node into a cluster and out again, the folders that are refused, and `lqrouter check`.

use std::fs;

use serde_json::json;

use super::{PATIENT, config, database, hold, lqrouter, node};
use crate::cli_support::run;
use crate::support::Daemon;
use crate::support::postgres::Database;
use crate::support::replica::Held;

fn configure(daemon: &Daemon, config: &str) {
    fs::write(daemon.path("config.toml"), config).unwrap();
}

#[tokio::test]
async fn a_single_nodes_data_is_refused_until_it_is_imported_and_then_shared() {
    let (database, mut first) = (database(), Daemon::start().await);
    let mut root = first.root().await;
    root.run("DEFINE INDEX by_n ON t FIELDS n UNIQUE; CREATE t:1 SET n = 1; CREATE gone; REMOVE TABLE gone")
        .await;
    // More than one batch.
    root.run("FOR $n IN 0..50 { CREATE large SET pad = string::repeat('x', 100000) }")
        .await;
    let token = root
        .must("signin", json!([{ "user": "root", "pass": crate::support::PASSWORD }]))
        .await;
    let (held, _) = hold(&first, Held::new("* FROM t")).await;
    configure(&first, &config(&database.url(), PATIENT));
    run(&first, &["cluster", "import"])
        .await
        .failed(1, &["Another lqrouter is using the data folder"]);
    first.kill();
    for command in ["serve", "check"] {
        let ended = run(&first, &[command]).await;
        assert!(ended.code == Some(1) && (ended.out + &ended.err).contains("holds a single node's data"));
    }
    assert_eq!(database.run("SELECT to_regnamespace('lq')"), "");

    assert!(
        run(&first, &["cluster", "import"])
            .await
            .succeeded()
            .starts_with("Moved")
    );
    run(&first, &["cluster", "import"])
        .await
        .failed(1, &["There is already a cluster"]);
    first.restart().await;
    assert!(!first.log().contains("snapshot"), "its own data is kept");
    let second = node(&database, "").await;
    let mut moved = second.connect().await;
    moved.must("authenticate", json!([token])).await;
    moved.must("use", json!(["app", "app"])).await;
    assert!(moved.error("CREATE t:2 SET n = 1").await.contains("by_n"));
    assert_eq!(
        moved
            .run("CREATE t:2 SET n = 2; RETURN count(SELECT id FROM large)")
            .await,
        50
    );
    for node in [&first, &second] {
        assert_eq!(hold(node, held.clone()).await.1, ["t:2"], "Resumable");
    }
}

#[tokio::test]
async fn a_nodes_folder_serves_only_its_cluster_until_it_is_taken_out() {
    let (own, other, empty) = (database(), database(), database());
    let (mut daemon, _founder) = (node(&own, "").await, node(&other, "").await);
    daemon.root().await.run("CREATE t:1").await;
    daemon.kill();
    for (config, refusal) in [
        (config(&other.url(), ""), "belongs to another cluster"),
        (config(&empty.url(), ""), "there is none at `cluster.url`"),
        (String::new(), "belongs to a cluster. Set `cluster.url`"),
    ] {
        configure(&daemon, &config);
        run(&daemon, &["serve"]).await.failed(1, &[refusal]);
    }
    assert_eq!(empty.run("SELECT to_regnamespace('lq')"), "");
    fs::remove_file(daemon.path("data/CLUSTER")).unwrap();
    daemon.restart().await;
    assert_eq!(
        daemon.root().await.run("CREATE t:2; SELECT VALUE id FROM t").await,
        json!(["t:1", "t:2"])
    );
}

#[tokio::test]
async fn a_lost_cluster_is_made_anew_from_a_nodes_folder_or_its_backup() {
    let mut survivor = node(&database(), "").await;
    survivor.root().await.run("CREATE t:1").await;
    run(&survivor, &["backup", "copy"]).await.succeeded();
    for is_from_backup in [false, true] {
        survivor.kill();
        let database = database();
        configure(&survivor, &config(&database.url(), PATIENT));
        if is_from_backup {
            fs::remove_dir_all(survivor.path("data")).unwrap();
            run(&survivor, &["restore", "copy"]).await.succeeded();
        }
        run(&survivor, &["cluster", "import"]).await.succeeded();
        survivor.restart().await;
        survivor.root().await.run("CREATE t:2").await;
        assert_eq!(
            hold(&node(&database, "").await, Held::new("* FROM t")).await.1,
            ["t:1", "t:2"]
        );
    }
}

#[tokio::test]
async fn check_prints_the_sql_that_is_missing_and_changes_nothing() {
    let database = Database::new("");
    let config = config(&database.url(), "");
    lqrouter(&config, &["serve"])
        .await
        .failed(1, &["Cannot create the schema lq", "lqrouter check"]);
    let checked = lqrouter(&config, &["check"]).await;
    checked.failed(1, &["PostgreSQL has 1 problem"]);
    assert!(checked.out.contains("-- Warning: `fsync` is off"), "{checked:?}");
    database.run(checked.out.split_once("The config is valid.").unwrap().1);
    assert!(
        lqrouter(&config, &["check"])
            .await
            .succeeded()
            .contains("PostgreSQL is ready for this node")
    );
    assert_eq!(database.run("SELECT to_regclass('lq.log')"), "");
    let node = node(&database, "").await;
    assert!(
        run(&node, &["check"])
            .await
            .succeeded()
            .contains("PostgreSQL is ready for this node")
    );
}

#[tokio::test]
async fn a_wrong_config_is_refused_with_its_key() {
    let url = database().url();
    for (config, refusal) in [
        (config("localhost", ""), "`cluster.url` must look like"),
        (
            config(&url.replace("s3cret", "wrong"), ""),
            "password authentication failed",
        ),
        (config(&url, "retention = '1ms'"), "`cluster.retention` must be from 1s"),
        (
            config(&url, "[events]\ncapture = 'on-demand'"),
            "Remove `events.capture`",
        ),
        (
            config(&url, &format!("[follow]\nurl = '{url}'\ntables = ['t']")),
            "cannot be used together",
        ),
    ] {
        for command in ["serve", "check"] {
            lqrouter(&config, &[command]).await.failed(1, &[refusal]);
        }
    }
    lqrouter("", &["cluster", "import"])
        .await
        .failed(1, &["Set `cluster.url`"]);
    lqrouter(&config(&url, ""), &["cluster", "import"])
        .await
        .failed(1, &["holds no data"]);
}
