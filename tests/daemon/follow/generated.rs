//! Generated columns that the stream lacks are computed here.

use serde_json::json;

use super::{Database, Sidecar, assert_mirrored, lqrouter, obey_check};
use crate::support::postgres::version;

/// Stored columns are computed on every version, since the tests' publications do not send them.
fn kind() -> &'static str {
    if version() >= 18 { "VIRTUAL" } else { "STORED" }
}

#[tokio::test]
async fn they_have_postgresqls_values_in_the_copy_the_stream_and_an_index() {
    let database = Database::new(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text,
            third numeric(6, 2) GENERATED ALWAYS AS (n / 3.0) STORED,
            size int GENERATED ALWAYS AS (length(body) + id) {});
        ALTER TABLE t ALTER body SET STORAGE EXTERNAL; CREATE INDEX ON t (third);
        INSERT INTO t VALUES (1, 1, repeat('x', 9000)), (2, NULL, NULL)",
        kind()
    ));
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    for sql in [
        "",
        "INSERT INTO t VALUES (3, 5, 'abc')",
        "UPDATE t SET n = 2, id = 4 WHERE id = 1",
        "ALTER TABLE t ADD more int DEFAULT 1; UPDATE t SET n = 9 WHERE id = 2",
    ] {
        database.run(sql);
        assert_mirrored(&database, &mut sidecar, "t", sql).await;
    }
    let query = "SELECT VALUE n FROM t WHERE third = 1.67";
    assert_eq!(sidecar.read(query).await, json!([5]));
    assert!(
        sidecar
            .read(&format!("{query} EXPLAIN"))
            .await
            .to_string()
            .contains("third_mirrored")
    );
    assert_eq!(sidecar.copies().await, 1.0);
}

#[tokio::test]
async fn a_stored_one_keeps_its_value_until_an_input_is_written() {
    let function =
        |factor| format!("CREATE OR REPLACE FUNCTION scaled(n int) RETURNS int IMMUTABLE RETURN n * {factor};");
    let database = Database::new(&format!(
        "{} CREATE TABLE t (id int PRIMARY KEY, n int, note text, more int GENERATED ALWAYS AS (scaled(n)) STORED);
        INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b');
        {}",
        function(2),
        function(3)
    ));
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    for sql in ["", "UPDATE t SET note = 'c'", "UPDATE t SET n = 5 WHERE id = 1"] {
        database.run(sql);
        assert_mirrored(&database, &mut sidecar, "t", sql).await;
    }
}

#[tokio::test]
async fn naming_one_that_is_not_computed_says_why() {
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, body text, secret text,
            words tsvector GENERATED ALWAYS AS (to_tsvector('simple', body)) STORED,
            leak int GENERATED ALWAYS AS (length(secret)) STORED,
            unlisted int GENERATED ALWAYS AS (id) STORED,
            listed int GENERATED ALWAYS AS (id + 1) STORED);
        INSERT INTO t VALUES (1, 'a', 'b')",
    );
    database.publish(&["t"]);
    database.run(&format!("REVOKE ALL ON t FROM {}", database.name));
    let config = database.section(&["t"]) + "columns = { t = ['id', 'body', 'words', 'leak', 'listed'] }";
    obey_check(&database, &config);
    let (is_ready, text) = lqrouter(&config, &["check"]);
    assert!(
        is_ready && text.contains("'words' of public.t cannot be computed"),
        "{text}"
    );
    let mut sidecar = Sidecar::start(&config).await;
    assert_eq!(
        sidecar.read("SELECT * FROM t").await,
        json!([{ "id": "t:1", "body": "a", "listed": 2 }])
    );
    for (column, reason) in [
        ("words", "not computed here"),
        ("leak", "secret"),
        ("unlisted", "`follow.columns`"),
    ] {
        let error = sidecar.root.error(&format!("SELECT {column} FROM t")).await;
        assert!(
            error.contains("is a generated column") && error.contains(reason),
            "{error}"
        );
    }
}

#[tokio::test]
async fn one_that_fails_on_a_row_is_left_out_and_the_rest_goes_on() {
    // PostgreSQL allows values of up to 1 GB.
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int, size int GENERATED ALWAYS AS (length(repeat('x', n))) STORED);
        INSERT INTO t VALUES (1, 1)",
    );
    database.publish(&["t"]);
    let mut sidecar = Sidecar::start(&(database.section(&["t"]) + "[limits]\nvalue_size = '1MiB'")).await;
    assert_eq!(sidecar.read("SELECT VALUE size FROM t").await, json!([1]));
    database.run("INSERT INTO t VALUES (2, 2000000)");
    assert_eq!(sidecar.read("SELECT VALUE n FROM t").await, json!([1, 2_000_000]));
    assert!(
        sidecar
            .root
            .error("SELECT size FROM t")
            .await
            .contains("failed on a row")
    );
}
