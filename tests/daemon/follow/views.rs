//! Named views of mirrors.

use serde_json::json;

use super::{Database, Sidecar};
use crate::cli_support::folder;
use crate::support::eventually;

#[tokio::test]
async fn a_view_follows_its_mirror_through_changes_copies_and_restarts() {
    let database = Database::new(
        "CREATE TABLE shops (id int PRIMARY KEY, city text);
        CREATE TABLE sales (id int PRIMARY KEY, shop int REFERENCES shops, price numeric, n int);
        INSERT INTO shops VALUES (1, 'Oslo'), (2, 'Rome'), (3, NULL);
        INSERT INTO sales SELECT n, 1 + n % 3, NULLIF(n % 4, 0) * 1.25, n FROM generate_series(1, 20) n",
    );
    let mut sidecar = Sidecar::of(&database, &["shops", "sales"]).await;
    sidecar
        .read(
            "DEFINE TABLE by_city AS SELECT shop.city AS city, count() AS rows, math::sum(price) AS sum, math::max(n) AS most
                FROM sales WHERE n != 7 GROUP BY city CHANGEFEED 1h;
            DEFINE TABLE total AS SELECT math::sum(rows) AS rows FROM by_city GROUP ALL;
            DEFINE TABLE cheap AS SELECT n, price FROM sales WHERE price < 2; DEFINE INDEX one ON cheap FIELDS n UNIQUE",
        )
        .await;
    for change in [
        "SELECT 1",
        "UPDATE sales SET price = price + 0.5 WHERE id < 9; DELETE FROM sales WHERE id = 20",
        "UPDATE shops SET city = 'Rome' WHERE id = 1",
        "ALTER TABLE sales ADD note text DEFAULT 'x'; INSERT INTO sales VALUES (30, 3, 1, 13)",
        "ALTER TABLE sales ALTER n TYPE bigint USING n + 1; DELETE FROM sales WHERE id < 3",
        "ALTER TABLE shops ALTER city TYPE varchar(9) USING upper(city)",
        "TRUNCATE sales; INSERT INTO sales VALUES (1, 2, 1.5, 1)",
    ] {
        database.run(change);
        sidecar.read("RETURN 1").await;
        assert_eq!(sidecar.root.assert_views_equal_their_queries().await, 3, "{change}");
    }
    sidecar.stop(&database).await;
    database.run("INSERT INTO sales VALUES (2, 2, 2, 2)");
    sidecar.restart().await;
    let read = "[(SELECT city, rows, most FROM by_city), total:[].rows]";
    let expected = json!([[{ "city": "ROME", "rows": 2, "most": 2 }], 2.0]);
    assert_eq!(sidecar.read(read).await, expected);
    assert!(sidecar.root.run("SHOW CHANGES FOR TABLE by_city SINCE 0").await[3].is_object());

    sidecar
        .read("DEFINE TABLE note; DEFINE TABLE linked AS SELECT shop.city AS city FROM note")
        .await;
    for (definition, problem) in [
        ("DEFINE EVENT e ON sales THEN {}", "come from the mirror 'sales'"),
        ("DEFINE EVENT e ON total THEN {}", "come from the mirror 'sales'"),
        (
            "DEFINE TABLE OVERWRITE shops AS SELECT * FROM sales",
            "cannot be a view",
        ),
        ("DEFINE EVENT e ON linked THEN {}", "'linked' may read a mirror"),
        ("ALTER TABLE shops CHANGEFEED 1h", "cannot have a CHANGEFEED"),
    ] {
        let error = sidecar.root.error(definition).await;
        assert!(error.contains(problem), "{definition}: {error}");
    }
}

#[tokio::test]
async fn a_mirrors_field_keeps_its_altered_rule_when_the_table_changes() {
    let database = Database::new("CREATE TABLE t (id int PRIMARY KEY, secret text); INSERT INTO t VALUES (1, 'x')");
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let rules = "ALTER TABLE t PERMISSIONS FULL; ALTER FIELD secret ON t PERMISSIONS NONE";
    sidecar.read(rules).await;
    database.run("ALTER TABLE t ADD n int DEFAULT 3; UPDATE t SET n = 4");
    assert_eq!(sidecar.read("t:1.n").await, 4);
    let seen = sidecar.daemon.user("user:ann").await.run("SELECT * FROM t").await;
    assert_eq!(seen, json!([{ "id": "t:1", "n": 4 }]));
}

#[tokio::test]
async fn a_view_from_a_migration_is_filled_by_the_first_copy_and_emptied_with_its_mirror() {
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, code text); CREATE TABLE other (id int PRIMARY KEY);
        INSERT INTO t VALUES (1, '5'), (2, 'not a number')",
    );
    database.publish(&["t", "other"]);
    let schema = "DEFINE TABLE IF NOT EXISTS t; DEFINE TABLE v AS SELECT <int> code AS n FROM t";
    let migrations = folder(&[("1.surql", schema)]);
    let config = |tables| {
        format!(
            "schema.migrations = {:?}\n{}",
            migrations.path(),
            database.section(tables)
        )
    };
    let mut sidecar = Sidecar::start(&config(&["t", "other"])).await;
    assert_eq!(sidecar.read("SELECT VALUE n FROM v").await, json!([5]));
    database.run("UPDATE t SET code = CASE id WHEN 1 THEN 'x' ELSE '7' END");
    assert_eq!(sidecar.read("SELECT VALUE n FROM v").await, json!([7]));

    sidecar.stop(&database).await;
    std::fs::write(sidecar.daemon.path("config.toml"), config(&["other"])).unwrap();
    sidecar.restart().await;
    assert_eq!(sidecar.read("SELECT * FROM t, v").await, json!([]));
}

#[tokio::test]
async fn no_limit_of_a_view_stops_the_follower() {
    let database = Database::new("CREATE TABLE t (id int PRIMARY KEY, n int)");
    database.publish(&["t"]);
    let mut sidecar = Sidecar::start(&(database.section(&["t"]) + "\n[limits]\nquery_timeout = '1s'")).await;
    sidecar
        .read(
            "DEFINE FUNCTION fn::slow($n: int) { FOR $i IN 0..$n { FOR $j IN 0..$n { FOR $k IN 0..$n { $k } } }; $n };
            DEFINE TABLE slow AS SELECT fn::slow(n) AS n FROM t;
            DEFINE TABLE ping AS SELECT (pong:3.n ?? 0) + 1 AS n FROM t WHERE n = 0;
            DEFINE TABLE pong AS SELECT n FROM ping",
        )
        .await;
    database.run("INSERT INTO t VALUES (1, 1), (2, 5000), (3, 0)");
    let read = "[count(SELECT id FROM t), (SELECT VALUE n FROM slow), (SELECT * FROM ping, pong)]";
    eventually("the follower has gone on", async || {
        let reply = sidecar.root.call("query", json!([read])).await;
        reply["result"][0]["result"] == json!([3, [1, 0], []])
    })
    .await;
}
