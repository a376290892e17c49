//! Changes that alter rows with no word in the stream, or that are undone before the next look at the catalog.

use serde_json::json;

use super::{Database, Sidecar, assert_mirrored, lqrouter, unready};
use crate::support::postgres::Cluster;

const PARTED: &str = "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); INSERT INTO t VALUES (1, 1), (2, 2)";

/// Each step is one transaction, so no look at the catalog falls within it.
async fn assert_followed(database: &Database, sidecar: &mut Sidecar, table: &str, steps: &[&str]) {
    for sql in steps {
        database.run(sql);
        assert_mirrored(database, sidecar, table, sql).await;
    }
}

#[tokio::test]
async fn a_partition_that_came_and_went_leaves_no_rows() {
    let database = Database::new(PARTED);
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let made = "CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20); INSERT INTO t VALUES (11, 1)";
    let steps = [
        &format!("{made}; DROP TABLE high"),
        &format!("{made}; ALTER TABLE t DETACH PARTITION high"),
        "ALTER TABLE t ATTACH PARTITION high DEFAULT; UPDATE t SET id = 12 WHERE id = 2; DROP TABLE high",
    ];
    assert_followed(&database, &mut sidecar, "t", &steps).await;
    sidecar.stop(&database).await;
    database.run(made);
    database.run("DROP TABLE high");
    sidecar.restart().await;
    assert_mirrored(&database, &mut sidecar, "t", "a stop").await;
}

#[tokio::test]
async fn a_table_that_left_the_publication_for_a_while_misses_nothing() {
    let database = Database::new(
        "CREATE SCHEMA away; CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2);
        CREATE TABLE parent (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
        CREATE PUBLICATION lqrouter FOR TABLES IN SCHEMA public WITH (publish_via_partition_root)",
    );
    let mut sidecar = Sidecar::start(&database.section(&["t"])).await;
    let steps = [
        "ALTER TABLE t SET SCHEMA away; DELETE FROM away.t WHERE id = 1; ALTER TABLE away.t SET SCHEMA public",
        "ALTER TABLE parent ATTACH PARTITION t DEFAULT; UPDATE t SET n = 9; ALTER TABLE parent DETACH PARTITION t",
    ];
    assert_followed(&database, &mut sidecar, "t", &steps).await;
}

#[tokio::test]
async fn a_partition_can_be_followed_alone_unless_it_is_published_as_its_parent() {
    let database = Database::new(&format!("{PARTED}; CREATE PUBLICATION lqrouter FOR TABLE t"));
    let config = database.section(&["low"]);
    let mut sidecar = Sidecar::start(&config).await;
    let steps = [
        "UPDATE t SET n = 3",
        "ALTER TABLE t DETACH PARTITION low; UPDATE low SET n = 4; ALTER TABLE t ATTACH PARTITION low DEFAULT",
        "ALTER PUBLICATION lqrouter DROP TABLE t; UPDATE t SET n = 5; ALTER PUBLICATION lqrouter ADD TABLE t",
    ];
    assert_followed(&database, &mut sidecar, "low", &steps).await;
    database.run("ALTER PUBLICATION lqrouter SET (publish_via_partition_root)");
    assert!(
        lqrouter(&config, &["check"])
            .1
            .contains("public.low is published as a part of public.t")
    );
}

#[tokio::test]
async fn a_type_that_changes_within_a_column_is_noticed() {
    let database = Database::new(
        "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TYPE pair AS (a int, b int, m mood);
        CREATE DOMAIN pairs AS pair[]; CREATE TYPE nest AS (within pairs); CREATE TYPE moods AS RANGE (subtype = mood);
        CREATE TABLE t (id int PRIMARY KEY, p pair); INSERT INTO t VALUES (1, (1, 2, 'ok'));
        CREATE TABLE nested (id int PRIMARY KEY, n nest); INSERT INTO nested SELECT id, ROW(ARRAY[p])::nest FROM t;
        CREATE TABLE ranged (id int PRIMARY KEY, r moods); INSERT INTO ranged VALUES (1, '[sad,ok]');
        CREATE TABLE plain (id int PRIMARY KEY, m mood)",
    );
    let tables = ["t", "nested", "ranged", "plain"];
    let mut sidecar = Sidecar::of(&database, &tables).await;
    let steps = [
        "ALTER TYPE pair DROP ATTRIBUTE a",
        "ALTER TYPE pair ADD ATTRIBUTE c int",
        "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'",
        "ALTER TYPE pair ADD ATTRIBUTE d int; UPDATE t SET p.d = 4; ALTER TYPE pair DROP ATTRIBUTE d",
        "BEGIN; ALTER TYPE mood ADD VALUE 'new'; COMMIT; INSERT INTO plain VALUES (1, 'new'); ALTER TYPE mood RENAME VALUE 'new' TO 'old'",
    ];
    for sql in steps {
        sidecar.daemon.freeze().await;
        database.run(sql);
        sidecar.daemon.signal("CONT");
        for table in tables {
            assert_mirrored(&database, &mut sidecar, table, sql).await;
        }
    }
}

#[tokio::test]
async fn a_name_that_passes_to_another_column_takes_no_values_along() {
    let database = Database::new("CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 1, 2)");
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let swap = "ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b";
    let steps = [
        &format!("{swap}; UPDATE t SET a = 7; {swap}"),
        "ALTER TABLE t ADD c int; UPDATE t SET c = 1; ALTER TABLE t DROP c; ALTER TABLE t ADD c int",
        "ALTER TABLE t ADD d int; UPDATE t SET d = 1; ALTER TABLE t RENAME d TO e; ALTER TABLE t ADD d int",
    ];
    assert_followed(&database, &mut sidecar, "t", &steps).await;
}

#[tokio::test]
async fn an_added_columns_default_may_have_commas() {
    let database = Database::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let steps = [
        "ALTER TABLE t ADD a box DEFAULT '(1,1),(0,0)'",
        "ALTER TABLE t ADD b box[] DEFAULT '{(1,1),(0,0);(2,2),(1,1)}'",
        r#"ALTER TABLE t ADD c text DEFAULT 'NULL', ADD d text DEFAULT '', ADD e text DEFAULT '{a,"\}'"#,
    ];
    assert_followed(&database, &mut sidecar, "t", &steps).await;
    assert_eq!(sidecar.copies().await, 1.0);
}

#[tokio::test]
async fn a_partitions_own_identity_must_have_the_key() {
    let database = Database::new(&format!(
        "{PARTED}; ALTER TABLE t REPLICA IDENTITY FULL;
        CREATE UNIQUE INDEX wider ON low (n, id); CREATE UNIQUE INDEX other ON low (n)"
    ));
    database.publish(&["t"]);
    let config = database.section(&["t"]);
    let mut sidecar = Sidecar::start(&config).await;
    for identity in ["FULL", "USING INDEX wider", "DEFAULT"] {
        let sql = format!(
            "ALTER TABLE low REPLICA IDENTITY {identity};
            DELETE FROM t WHERE id = 1; UPDATE t SET id = 1, n = 1; INSERT INTO t VALUES (2, 2)"
        );
        assert_followed(&database, &mut sidecar, "t", &[&sql]).await;
    }
    assert_eq!(sidecar.copies().await, 1.0);
    let other = "ALTER TABLE low REPLICA IDENTITY USING INDEX other";
    let sql = format!("{other}; UPDATE t SET id = 3 WHERE id = 2; ALTER TABLE low REPLICA IDENTITY DEFAULT");
    assert_followed(&database, &mut sidecar, "t", &[&sql]).await;
    database.run(other);
    let (passed, text) = lqrouter(&config, &["check"]);
    assert!(!passed && text.contains("its partition public.low lacks it"), "{text}");
}

#[tokio::test]
async fn a_table_with_heirs_is_refused_and_an_heir_is_not() {
    let database = Database::new("CREATE TABLE t (id int PRIMARY KEY)");
    database.publish(&["t"]);
    let mut sidecar = Sidecar::start(&(database.section(&["t"]) + "max_lag = '1s'")).await;
    database.run("CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (t); INSERT INTO heir VALUES (1)");
    assert!(
        lqrouter(&database.section(&["t"]), &["check"])
            .1
            .contains("public.t is inherited by public.heir")
    );
    unready(&sidecar.daemon, "inherited by").await;

    database.run("ALTER PUBLICATION lqrouter ADD TABLE heir");
    let mut other = Sidecar::start(&(database.section(&["heir"]) + "temporary_slot = true")).await;
    assert_followed(&database, &mut other, "heir", &["INSERT INTO heir VALUES (2)"]).await;
    assert_followed(
        &database,
        &mut sidecar,
        "t",
        &["DROP TABLE heir; INSERT INTO t VALUES (3)"],
    )
    .await;
}

#[tokio::test]
async fn bytes_that_are_not_utf8_stop_nothing() {
    let cluster = Cluster::start();
    let database = cluster.database_in(
        "SQL_ASCII",
        r"CREATE TABLE t (id text PRIMARY KEY, body text); INSERT INTO t VALUES (E'a\xe9', E'caf\xc3\xa9 \xff')",
    );
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    sidecar.root.run("LIVE CHANGES FOR TABLE t").await;
    database.run(r"INSERT INTO t VALUES (E'a\xe8', E'\xc3'), (E'a\xe7', ''); DELETE FROM t WHERE body = ''");
    assert_eq!(sidecar.root.settle().await[0]["suspect"], true);
    database.run(r"ALTER TABLE t ADD c text[] DEFAULT E'{\xfe}'");
    assert_eq!(
        sidecar.read("SELECT VALUE [id.id(), body, c[0]] FROM t").await,
        json!([
            ["a\u{FFFD}E8", "\u{FFFD}C3", "\u{FFFD}FE"],
            ["a\u{FFFD}E9", "café \u{FFFD}FF", "\u{FFFD}FE"]
        ])
    );
    assert_eq!(sidecar.copies().await, 1.0);

    // PostgreSQL cannot convert this byte at all, so the stream has to get past it.
    let database = cluster.database_in("WIN1252", "CREATE TABLE t (id int PRIMARY KEY, body text)");
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    database.run(r"INSERT INTO t VALUES (1, E'\x81'), (2, E'\xe9'); DELETE FROM t WHERE id = 1");
    assert_eq!(sidecar.read("SELECT VALUE body FROM t").await, json!(["é"]));
}
