//! Tables with no key, under `REPLICA IDENTITY FULL`.

use serde_json::json;

use super::{Database, Sidecar};

const TABLE: &str = "CREATE TABLE t (id int, n numeric, big text); ALTER TABLE t REPLICA IDENTITY FULL, ALTER big SET STORAGE EXTERNAL;
    INSERT INTO t VALUES (1, 1.0, NULL), (1, 1.0, NULL), (1, 1.00, NULL), (1, 1.0, ''), (NULL, NULL, NULL), (2, 2, repeat('x', 9000))";

const QUERIES: [&str; 4] = [
    "SELECT id, n::text, length(big) AS big FROM t ORDER BY 1, 2, 3",
    "SELECT DISTINCT id FROM t ORDER BY 1",
    "SELECT a.id, count(b.id)::int AS pairs FROM t a LEFT JOIN t b ON a.id = b.id GROUP BY 1 ORDER BY 1",
    "SELECT count(*)::int AS pairs FROM t a, t b",
];

async fn assert_same(database: &Database, sidecar: &mut Sidecar, after: &str) {
    sidecar.read("1").await;
    for query in QUERIES {
        let found = sidecar.root.must("sql", json!([query])).await["rows"].take();
        assert_eq!(found, database.rows(query), "{query} after {after}");
    }
}

#[tokio::test]
async fn equal_rows_are_kept_apart_and_changed_one_at_a_time() {
    let database = Database::new(TABLE);
    database.publish(&["t"]);
    let config = database.section(&["t"]);
    let mut sidecar = Sidecar::start(&format!("{config}[limits]\ntransaction_size = '512KiB'")).await;
    assert_same(&database, &mut sidecar, "the copy").await;
    let one = "ctid = (SELECT min(ctid) FROM t WHERE id = 1 AND big IS NULL)";
    for sql in [
        &format!("DELETE FROM t WHERE {one}"),
        "INSERT INTO t SELECT 1, 1.0 FROM generate_series(1, 9)",
        &format!("UPDATE t SET id = NULL, n = NULL WHERE {one}"),
        "UPDATE t SET n = n",
        "UPDATE t SET n = 3 WHERE id = 2",
        "UPDATE t SET id = 3 - id",
        // Too large for memory.
        "INSERT INTO t SELECT 7, n % 3 FROM generate_series(1, 500) n; DELETE FROM t WHERE id = 7 AND ctid NOT IN (SELECT ctid FROM t WHERE id = 7 LIMIT 5)",
    ] {
        database.run(sql);
        assert_same(&database, &mut sidecar, sql).await;
    }
    assert_eq!(sidecar.copies().await, 1.0);

    // A copy gives the rows the ids that the stream did.
    let all = "SELECT id, id_, n FROM t";
    let mut other = Sidecar::start(&format!("{config}temporary_slot = true")).await;
    assert_eq!(other.read(all).await, sidecar.read(all).await);

    for sql in ["ALTER TABLE t ADD c int DEFAULT 1", "DELETE FROM t WHERE id = 2"] {
        database.run(sql);
        assert_same(&database, &mut sidecar, sql).await;
    }
    assert_eq!(sidecar.copies().await, 2.0);
}
