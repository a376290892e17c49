//! Named views and COUNT indexes: what a write costs, concurrent writers, and what is stored. `tests/scripts` has their meaning.

use futures_util::future::join_all;
use serde_json::json;

use crate::cli_support::{folder, run};
use crate::stored::backup::restore;
use crate::support::{Client, Daemon};

const SCHEMA: &str = "DEFINE TABLE sale CHANGEFEED 1h; DEFINE TABLE shop; DEFINE INDEX all ON sale COUNT;
    DEFINE TABLE priced AS SELECT shop, shop.city AS city, price FROM sale WHERE price > 0;
    DEFINE TABLE by_city AS SELECT city, count() AS rows, math::sum(price) AS sum, math::max(price) AS most FROM priced GROUP BY city;
    DEFINE TABLE total AS SELECT math::sum(rows) AS rows, math::min(most) AS least FROM by_city GROUP ALL;
    DEFINE EVENT log ON sale WHEN $event = 'DELETE' THEN (CREATE gone SET price = $before.price);
    FOR $n IN 0..10 { CREATE type::record('shop', $n) SET city = $n % 2 }";

fn sales(from: usize, to: usize) -> String {
    format!(
        "FOR $n IN {from}..{to} {{ CREATE type::record('sale', $n) SET shop = type::record('shop', $n % 10), price = $n }}"
    )
}

async fn rows_read_by(daemon: &Daemon, root: &mut Client, query: &str) -> f64 {
    let before = daemon.metric("rows_read_total").await;
    root.run(query).await;
    daemon.metric("rows_read_total").await - before
}

#[tokio::test]
async fn a_write_costs_one_group_however_many_rows_it_has() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(SCHEMA).await;
    let mut costs = Vec::new();
    for (from, to) in [(0, 20), (20, 200)] {
        root.run(&sales(from, to)).await;
        let mut cost = Vec::new();
        for write in [
            "CREATE sale:new SET shop = shop:1, price = 1000",
            // It is the greatest of its group, so the next one has to be found.
            "UPDATE sale:new SET price = 1",
            "DELETE sale:new",
            "UPDATE shop:1 SET seen = rand()",
            "SELECT count() FROM sale GROUP ALL",
        ] {
            cost.push(rows_read_by(&daemon, &mut root, write).await);
        }
        costs.push(cost);
    }
    assert_eq!(costs[0], costs[1]);
    assert!(costs[0].iter().all(|rows| *rows <= 6.0), "{costs:?}");

    root.run("LIVE SELECT * FROM by_city; CREATE sale:new SET shop = shop:1, price = 5")
        .await;
    assert_eq!(root.settle().await.len(), 1, "one group is written, once");
    let moved = rows_read_by(&daemon, &mut root, "UPDATE shop:3 SET city = 7").await;
    assert!(
        moved <= 4.0 * 20.0,
        "only that shop's sales are evaluated again, but {moved} rows were read"
    );
    assert_eq!(root.assert_views_equal_their_queries().await, 3);
}

#[tokio::test]
async fn a_view_misses_no_write_that_runs_while_it_is_defined() {
    let daemon = Daemon::start().await;
    let (mut root, mut writer) = (daemon.root().await, daemon.root().await);
    root.run("DEFINE TABLE t").await;
    let transaction = writer.must("begin", json!([])).await;
    writer
        .request(json!({ "method": "query", "params": ["CREATE t:1"], "txn": transaction }))
        .await;
    root.run("DEFINE TABLE v AS SELECT count() AS rows FROM t GROUP ALL")
        .await;
    let reply = writer.call("commit", json!([transaction])).await;
    assert!(
        reply["error"]["message"].as_str().unwrap().contains("conflict"),
        "{reply}"
    );
}

#[tokio::test]
async fn concurrent_writers_to_one_group_lose_nothing() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(SCHEMA).await;
    let write = async |first: usize| {
        let mut client = daemon.root().await;
        for n in first..first + 10 {
            client.run(&sales(n, n + 1)).await;
        }
    };
    join_all([0, 10, 20, 30].map(write)).await;
    assert_eq!(root.assert_views_equal_their_queries().await, 3);
    assert_eq!(root.run("count(SELECT id FROM sale)").await, 40);
}

#[tokio::test]
async fn views_events_counts_and_history_go_on_after_a_crash_and_a_restore() {
    let mut daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(&format!("{SCHEMA}; {}", sales(0, 20))).await;
    let history = root.run("SHOW CHANGES FOR DATABASE SINCE 0").await;
    run(&daemon, &["backup", "copy"]).await.succeeded();
    let target = folder(&[]);
    restore(&daemon.path("copy"), target.path()).await.succeeded();
    daemon.restart().await;
    for daemon in [daemon, Daemon::in_folder(target).await] {
        let mut root = daemon.root().await;
        assert_eq!(root.run("SHOW CHANGES FOR DATABASE SINCE 0").await, history);
        root.run("DELETE sale:19; UPDATE shop:8 SET city = 1").await;
        assert_eq!(root.assert_views_equal_their_queries().await, 3);
        let read = "[(SELECT VALUE price FROM gone), count(SELECT id FROM sale), by_city:[1].most]";
        assert_eq!(root.run(read).await, json!([[19], 19, 18]));
    }
}

#[tokio::test]
async fn a_dropped_row_enters_no_kept_result() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.hello().await;
    root.run("DEFINE TABLE t DROP; LIVE SELECT * FROM t SYNC; LIVE SELECT count() FROM t GROUP ALL SYNC")
        .await;
    root.settle().await;
    root.run("CREATE t:1; BEGIN; CREATE t:1; CREATE t:1; COMMIT").await;
    let frames = root.settle().await;
    let mut changes = frames.iter().filter_map(|frame| frame["changes"].as_array()).flatten();
    // The count's first result may come only now.
    assert!(
        changes.all(|change| change["result"] == json!({ "count": 0 })),
        "{frames:?}"
    );
}

#[tokio::test]
async fn a_writer_near_the_nesting_limit_does_not_get_round_an_async_event() {
    let daemon = Daemon::with_config("[limits]\nnesting = 16").await;
    let mut root = daemon.root().await;
    root.run(
        "DEFINE TABLE t; DEFINE TABLE audit;
        DEFINE FUNCTION fn::write($n: int) { IF $n > 0 { fn::write($n - 1) } ELSE { CREATE t } };
        DEFINE FUNCTION fn::audit($n: int) { IF $n > 0 { fn::audit($n - 1) } ELSE { CREATE audit } };
        DEFINE EVENT audit ON t ASYNC THEN fn::audit(3)",
    )
    .await;
    for depth in 0..70 {
        root.call("query", json!([format!("fn::write({depth})")])).await;
    }
    let counts = root.run("[count(SELECT id FROM t), count(SELECT id FROM audit)]").await;
    assert!((1..70).contains(&counts[0].as_i64().unwrap()), "{counts}");
    assert_eq!(counts[0], counts[1]);
}
