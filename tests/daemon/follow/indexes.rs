//! A mirror has PostgreSQL's indexes.

use serde_json::json;

use super::{Database, Sidecar};

/// The fields of each index, in the order of their names.
async fn indexes(sidecar: &mut Sidecar, table: &str) -> Vec<String> {
    let info = sidecar.read(&format!("INFO FOR TABLE {table}")).await;
    let fields = |definition: &str| {
        let (_, rest) = definition.split_once(" FIELDS ").unwrap();
        rest.split(" COMMENT").next().unwrap().to_owned()
    };
    let definitions = info["indexes"].as_object().unwrap().values();
    definitions
        .map(|definition| fields(definition.as_str().unwrap()))
        .collect()
}

#[tokio::test]
async fn indexes_come_and_go_with_postgresqls_and_need_no_copy() {
    let database = Database::new(
        "CREATE TABLE unfollowed (code text PRIMARY KEY);
        CREATE TABLE t (id int PRIMARY KEY, a int, b int, code text REFERENCES unfollowed, body text, tags text[]);
        CREATE TABLE pairs (t_id int REFERENCES t, n int, PRIMARY KEY (t_id, n));
        CREATE INDEX ON t (a); CREATE INDEX wide ON t (a, b DESC, lower(body), code) WHERE b > 0;
        CREATE INDEX ON t USING gin (tags); CREATE INDEX ON t (lower(body));
        INSERT INTO t SELECT n, n % 7, n, NULL, repeat('x', 100) || n FROM generate_series(1, 2000) n;
        INSERT INTO t (id, body) VALUES (0, repeat('y', 100000))",
    );
    database.publish(&["t", "pairs"]);
    let config = database.section(&["t", "pairs"]) + "[limits]\ntransaction_size = '64KiB'";
    let mut sidecar = Sidecar::start(&config).await;
    assert_eq!(indexes(&mut sidecar, "t").await, ["a, b", "code"]);
    assert_eq!(indexes(&mut sidecar, "pairs").await, ["t_id, n"]);

    database.run("DROP INDEX wide; CREATE INDEX ON t (body); ALTER TABLE t ADD c int DEFAULT 3; CREATE INDEX ON t (c)");
    database.run("UPDATE t SET body = 'z' WHERE id = 5");
    assert_eq!(indexes(&mut sidecar, "t").await, ["a", "body", "c", "code"]);
    for (condition, count) in [("body = 'z'", 1), ("body > 'y'", 2), ("c = 3", 2001)] {
        let query = format!("SELECT id FROM t WHERE {condition}");
        assert!(
            sidecar
                .read(&format!("{query} EXPLAIN"))
                .await
                .to_string()
                .contains("_mirrored")
        );
        assert_eq!(sidecar.read(&format!("count({query})")).await, json!(count));
    }
    assert_eq!(sidecar.copies().await, 2.0);
}
