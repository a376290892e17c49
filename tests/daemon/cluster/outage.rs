//! While PostgreSQL is away.

use std::fs;

use futures_util::future::join;
use serde_json::json;

use super::{attempt, config, hold, until_ready};
use crate::support::postgres::Cluster;
use crate::support::replica::Held;
use crate::support::{Daemon, eventually};

#[tokio::test]
async fn writes_fail_then_user_reads_and_the_node_recovers_by_itself() {
    let database = Cluster::start().database("").for_log();
    let config = config(
        &database.url(),
        "timeout = '4s'\nmax_lag = '4s'\n[server]\nheartbeat = '100ms'",
    );
    let (node, mut starting) = join(Daemon::with_config(&config), Daemon::with_config(&config)).await;
    let (mut root, mut user) = (node.root().await, node.user("user:1").await);
    root.run("DEFINE TABLE t PERMISSIONS FULL; CREATE t:1").await;
    user.hello().await;
    user.run("LIVE SELECT * FROM t SYNC").await;

    database.cluster.must(&["stop", "-m", "immediate"]);
    until_ready(&node, 503, "the cluster's log cannot be used").await;
    starting.respawn(Daemon::command(&starting.path("")));
    let refused = attempt(&mut root, "CREATE t:2").await;
    assert_eq!(
        (&refused["details"]["kind"], &refused["retryable"]),
        (&json!("Unavailable"), &json!(true))
    );
    assert!(
        refused["result"].as_str().unwrap().contains("Nothing was written"),
        "{refused}"
    );
    while user.notification().await["stale"] != true {}
    assert!(user.error("SELECT * FROM t").await.contains("max_lag"));
    assert_eq!(
        root.run("SELECT VALUE id FROM t").await,
        json!(["t:1"]),
        "system users still read"
    );
    assert!(node.metric("cluster_lag_seconds").await > 4.0);
    eventually("the other waits", async || {
        starting.log().contains("cannot join the cluster yet")
    })
    .await;

    // A standby is not the log, however far it has come.
    fs::write(database.cluster.folder.join("data/standby.signal"), "").unwrap();
    database.cluster.must(&["start"]);
    until_ready(&node, 503, "is a standby").await;
    database.cluster.must(&["promote"]);
    until_ready(&node, 200, "ready").await;
    root.run("CREATE t:3").await;
    assert_eq!(user.run("SELECT VALUE id FROM t").await, json!(["t:1", "t:3"]));
    assert!(starting.listens().await);
    assert_eq!(hold(&starting, Held::new("* FROM t")).await.1, ["t:1", "t:3"]);
    assert!(!node.log().contains("rebuild") && !node.log().contains("s3cret"));
}
