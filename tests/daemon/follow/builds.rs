//! An index and a view of a large mirror are built while PostgreSQL goes on writing.

use serde_json::json;

use super::Sidecar;
use crate::builds::{assert_index_is_right, ending};
use crate::support::postgres::Database;

#[tokio::test]
async fn builds_follow_changes_to_rows_and_a_mirror_that_is_replaced() {
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT n, n FROM generate_series(1, 2500) n",
    );
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let define = "DEFINE INDEX by_n ON t FIELDS n CONCURRENTLY;
        DEFINE TABLE v AS SELECT count() AS rows, math::max(n) AS most FROM t GROUP ALL CONCURRENTLY";
    sidecar.root.run(define).await;
    database.run("UPDATE t SET n = n + 5000 WHERE id % 100 = 1; DELETE FROM t WHERE id % 100 = 2");
    assert_eq!(ending(&mut sidecar.root, "INDEX by_n ON t").await["status"], "ready");
    ending(&mut sidecar.root, "TABLE v").await;
    assert_eq!(sidecar.read("[v:[].rows, v:[].most]").await, json!([2475, 7401]));
    assert_index_is_right(&mut sidecar.root, "by_n").await;

    // The crash holds the build back, so that it is unfinished when the rows are replaced.
    assert!(sidecar.daemon.restart_to_die_at("build:1").await);
    let mut root = sidecar.daemon.root().await;
    root.run("REBUILD INDEX by_n ON t CONCURRENTLY").await;
    sidecar.daemon.died_at_failpoint().await;
    database.run("TRUNCATE t; INSERT INTO t SELECT n, 2 * n FROM generate_series(1, 300) n");
    sidecar.restart().await;
    assert_eq!(ending(&mut sidecar.root, "INDEX by_n ON t").await["status"], "ready");
    assert_eq!(sidecar.read("SELECT VALUE id FROM t WHERE n = 6").await, json!(["t:3"]));
    assert_index_is_right(&mut sidecar.root, "by_n").await;
}
