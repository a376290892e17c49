//! An index that one node builds in the background is every node's.

use super::{database, nodes};
use crate::builds::{ROWS, assert_index_is_right, ending, fill};

#[tokio::test]
async fn another_node_takes_a_build_over_and_all_keep_it_up_to_date() {
    let database = database();
    let [mut a, b] = nodes(&database, "").await;
    let mut on_b = b.root().await;
    fill(&mut on_b).await;
    assert!(a.restart_to_die_at("build:1").await);
    let mut on_a = a.root().await;
    // So that the first step is not its own.
    b.freeze().await;
    on_a.run("DEFINE INDEX by_n ON t FIELDS n UNIQUE CONCURRENTLY").await;
    a.died_at_failpoint().await;
    b.signal("CONT");

    on_b.settle().await;
    on_b.run("UPDATE t:0, t:2499 SET n += 10000; DELETE t:1, t:2498").await;
    assert_eq!(ending(&mut on_b, "INDEX by_n ON t").await["status"], "ready");
    assert!(b.metric("built_rows_total").await < (ROWS - 1) as f64);
    a.restart().await;
    let mut on_a = a.root().await;
    on_a.settle().await;
    assert_index_is_right(&mut on_a, "by_n").await;
}
