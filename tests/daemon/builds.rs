//! Indexes and views of large tables are built in the background, and nobody reads one that is not whole.

use serde_json::{Value, json};

use crate::support::{Client, Daemon, eventually, until_metric};

/// More than two batches.
pub const ROWS: usize = 2500;

pub async fn fill(root: &mut Client) {
    let rows: Vec<Value> = (0..ROWS).map(|n| json!({ "id": n, "n": n, "kind": n % 5 })).collect();
    root.run_with("INSERT INTO t $rows RETURN NONE", json!({ "rows": rows }))
        .await;
}

/// What INFO says once the build is no longer running.
pub async fn ending(root: &mut Client, subject: &str) -> Value {
    let mut building = Value::Null;
    eventually("the build ends", async || {
        building = root.run(&format!("INFO FOR {subject}")).await["building"].take();
        building["status"] != "indexing"
    })
    .await;
    building
}

pub async fn assert_index_is_right(root: &mut Client, index: &str) {
    let read = |hint: &str| format!("SELECT id, n FROM t WITH {hint} WHERE n >= 0 ORDER BY n, id");
    let through_index = read(&format!("INDEX {index}"));
    assert!(
        root.run(&format!("{through_index} EXPLAIN"))
            .await
            .to_string()
            .contains(index)
    );
    assert_eq!(root.run(&through_index).await, root.run(&read("NOINDEX")).await);
}

#[tokio::test]
async fn writes_go_on_during_builds_and_every_read_is_right() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    fill(&mut root).await;
    let mut feed = daemon.root().await;
    feed.hello().await;
    feed.run("LIVE CHANGES FOR DATABASE WHERE rows > 0").await;

    // One transaction, so that these reads come before the builder's first step.
    let begin = "BEGIN;
        DEFINE INDEX by_n ON t FIELDS n UNIQUE CONCURRENTLY;
        DEFINE INDEX ones ON t COUNT WHERE kind = 1 CONCURRENTLY;
        DEFINE TABLE kinds AS SELECT kind, count() AS rows, math::max(n) AS most FROM t GROUP BY kind CONCURRENTLY;
        UPDATE t:7 SET kind = 1;
        RETURN [(INFO FOR INDEX by_n ON t).building, (INFO FOR TABLE kinds).building, object::keys((INFO FOR DB).tables),
            kinds:[1].rows, (SELECT VALUE id FROM t WHERE n = 2499)];
        COMMIT";
    let begun = root.must("query", json!([begin])).await;
    let none_yet = json!({ "status": "indexing", "initial": 0 });
    assert_eq!(
        begun[5]["result"],
        json!([none_yet, none_yet, ["t"], null, ["t:2499"]]),
        "{begun}"
    );

    // Rows change on both sides of the builder.
    let mut round = 0;
    eventually("the builds end", async || {
        round += 1;
        let (changed, deleted, added) = (round * 811 % ROWS, round * 397 % ROWS, ROWS + round);
        let write = format!(
            "UPDATE t:{changed} SET n = {}, kind = (kind + 1) % 5; DELETE t:{deleted}; CREATE t:{added} SET n = {added}, kind = 1",
            100_000 + round
        );
        root.run(&write).await;
        round > 3 && daemon.metric("builds").await == 0.0 && daemon.metric("built_rows_total").await > 0.0
    })
    .await;
    assert_index_is_right(&mut root, "by_n").await;
    let count = "SELECT count() FROM t WHERE kind = 1 GROUP ALL";
    assert!(root.run(&format!("{count} EXPLAIN")).await.to_string().contains("ones"));
    let counted = root.run("count(SELECT id FROM t WITH NOINDEX WHERE kind = 1)").await;
    assert_eq!(root.run(count).await[0]["count"], counted);
    assert_eq!(root.assert_views_equal_their_queries().await, 1);
    assert!(root.error("CREATE t SET n = t:2501.n").await.contains("by_n"));

    // A feed hears nothing of the view until it is whole, and is then told to read it.
    let frames = feed.settle().await;
    assert_eq!(
        (&frames[0]["action"], &frames[0]["table"]),
        (&json!("RESET"), &json!("kinds"))
    );
}

#[tokio::test]
async fn a_statement_replies_once_its_build_is_whole_or_has_failed() {
    let daemon = Daemon::with_config("limits.transaction_size = '512KiB'").await;
    let mut root = daemon.root().await;
    fill(&mut root).await;
    let mut watcher = daemon.root().await;
    root.run("CREATE link:1 SET target = v:3").await;
    watcher.hello().await;
    watcher.run("LIVE SELECT VALUE target.n FROM link SYNC").await;
    while watcher.notification().await["action"] != "READY" {}

    let by_name = "DEFINE INDEX $name ON t FIELDS n; INFO FOR INDEX by_n ON t";
    let info = root.run_with(by_name, json!({ "name": "by_n" })).await;
    assert_eq!(info["building"]["status"], "ready");
    // No one transaction could have held this.
    let copy = "DEFINE TABLE v AS SELECT n, string::repeat('x', 200) AS pad FROM t WHERE kind > 0; v:2499.n";
    assert_eq!(root.run(copy).await, 2499);
    until_metric(&daemon, "built_rows_total", 2.0 * ROWS as f64).await;
    let frames = watcher.settle().await;
    assert_eq!(
        frames.iter().filter(|frame| frame["action"] == "ROWS").count(),
        1,
        "{frames:?}"
    );

    // A failure leaves what there was.
    let before = root
        .run("[(INFO FOR DB), (INFO FOR TABLE t), (INFO FOR INDEX by_n ON t)]")
        .await;
    let error = root.error("DEFINE INDEX OVERWRITE by_n ON t FIELDS kind UNIQUE").await;
    assert!(error.contains("already contains"), "{error}");
    let error = root
        .error("DEFINE TABLE bad AS SELECT string::len(n) AS x FROM t")
        .await;
    assert!(error.contains("View 'bad'"), "{error}");
    assert!(root.error("INFO FOR TABLE bad").await.contains("does not exist"));
    assert_eq!(
        root.run("[(INFO FOR DB), (INFO FOR TABLE t), (INFO FOR INDEX by_n ON t)]")
            .await,
        before
    );

    // With CONCURRENTLY, INFO tells. The name is free again, and writers are held to nothing.
    root.run("DEFINE INDEX by_kind ON t FIELDS kind UNIQUE CONCURRENTLY")
        .await;
    let building = ending(&mut root, "INDEX by_kind ON t").await;
    assert!(
        building["error"].as_str().unwrap().contains("already contains"),
        "{building}"
    );
    root.run("CREATE t SET kind = 0; DEFINE INDEX by_kind ON t FIELDS kind CONCURRENTLY; REMOVE INDEX by_kind ON t")
        .await;
    assert!(
        root.error("INFO FOR INDEX by_kind ON t")
            .await
            .contains("does not exist")
    );
}

#[tokio::test]
async fn builds_go_on_after_a_crash_from_where_they_were() {
    let mut daemon = Daemon::start().await;
    fill(&mut daemon.root().await).await;
    assert!(daemon.restart_to_die_at("build:6").await);
    let define = "BEGIN; DEFINE INDEX by_n ON t FIELDS n CONCURRENTLY; DEFINE INDEX total ON t COUNT CONCURRENTLY;
        DEFINE TABLE v AS SELECT count() AS rows FROM t GROUP ALL CONCURRENTLY; COMMIT";
    daemon.root().await.run(define).await;
    daemon.died_at_failpoint().await;
    daemon.restart().await;

    let mut root = daemon.root().await;
    root.run("DELETE t:0, t:2499").await;
    // These wait for the builds that are running.
    root.run("DEFINE INDEX IF NOT EXISTS by_n ON t FIELDS n; DEFINE INDEX IF NOT EXISTS total ON t COUNT")
        .await;
    ending(&mut root, "TABLE v").await;
    assert!(daemon.metric("built_rows_total").await < 3.0 * (ROWS - 2) as f64);
    assert_index_is_right(&mut root, "by_n").await;
    let counts = "[v:[].rows, (SELECT count() FROM t GROUP ALL)[0].count]";
    assert_eq!(root.run(counts).await, json!([ROWS - 2, ROWS - 2]));
}
