//! Views, events and changefeeds, written on several nodes.

use futures_util::future::join_all;
use serde_json::json;

use super::{database, node, nodes};
use crate::support::Daemon;

#[tokio::test]
async fn nodes_keep_one_view_and_one_history_and_a_new_node_has_both() {
    let database = database();
    let [a, b] = nodes(&database, "").await;
    let schema =
        "DEFINE TABLE t CHANGEFEED 1h; DEFINE TABLE plain CHANGEFEED 1h; DEFINE EVENT e ON t THEN (CREATE log);
        DEFINE TABLE v AS SELECT count() AS rows, math::max(n) AS most FROM t GROUP ALL";
    a.root().await.run(schema).await;
    let write = async |daemon: &Daemon| {
        let mut root = daemon.root().await;
        root.settle().await;
        for n in 0..5 {
            root.run(&format!("CREATE t SET n = {n}; CREATE plain")).await;
        }
    };
    join_all([&a, &b].map(write)).await;
    let late = node(&database, "").await;
    let mut root = late.root().await;
    root.settle().await;
    root.run("DELETE t WHERE n = 4").await;
    let read = "[v:[].rows, v:[].most, count(SELECT id FROM log)]";
    assert_eq!(root.run(read).await, json!([8, 3, 12]));
    let history = root.run("SHOW CHANGES FOR DATABASE SINCE 0").await;
    assert_eq!(history.as_array().unwrap().len(), 2 + 20 + 1);
}
