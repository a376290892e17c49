//! Changes that the stream tells badly or not at all.

use serde_json::json;

use super::{Database, Sidecar, subscribe, unready};
use crate::support::eventually;
use crate::support::postgres::Cluster;

const TWO: &str = "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TABLE t (id int PRIMARY KEY, n int, m mood);
    CREATE TABLE other (id int PRIMARY KEY); INSERT INTO t VALUES (1, 1, 'ok'), (2, 2, 'sad')";

/// Runs each statement, and then requires `t` to be as PostgreSQL has it, after so many more copies.
async fn assert_followed(database: &Database, sidecar: &mut Sidecar, steps: &[(&str, f64)]) {
    for (sql, copies) in steps {
        let before = sidecar.copies().await;
        database.run(sql);
        let found = sidecar.read("SELECT *, id.id() AS id FROM t").await;
        assert_eq!(found, database.rows("SELECT * FROM t ORDER BY id"), "{sql}");
        assert_eq!(sidecar.copies().await - before, *copies, "copies after {sql}");
    }
}

#[tokio::test]
async fn a_routine_added_column_or_label_causes_no_copy() {
    let database = Database::new(TWO);
    let mut sidecar = Sidecar::of(&database, &["t", "other"]).await;
    let steps = [
        ("ALTER TABLE t ADD a text", 0.0),
        (
            "INSERT INTO t VALUES (3); ALTER TABLE t ADD b int NOT NULL DEFAULT 7; UPDATE t SET b = 8 WHERE id = 1",
            0.0,
        ),
        (
            "ALTER TABLE t ADD c text DEFAULT 'a \"b\"'; ALTER TABLE t ALTER c DROP DEFAULT; INSERT INTO t VALUES (4)",
            0.0,
        ),
        ("ALTER TABLE t ADD d int[] DEFAULT '{1,2}'", 0.0),
        (
            "ALTER TYPE mood ADD VALUE 'glad'; CREATE INDEX ON t (n); ALTER TABLE t ALTER id SET DEFAULT 9",
            0.0,
        ),
        ("UPDATE t SET m = 'glad', a = 'x'", 0.0),
    ];
    assert_followed(&database, &mut sidecar, &steps).await;
    sidecar.restart().await;
    assert_eq!(sidecar.copies().await, 0.0);
}

#[tokio::test]
async fn an_added_foreign_key_column_is_an_indexed_link_with_no_copy() {
    let database = Database::new(&format!(
        "{TWO}; INSERT INTO other VALUES (7), (8); CREATE TABLE pair (a int, b int, PRIMARY KEY (a, b)); INSERT INTO pair VALUES (1, 5)"
    ));
    let mut sidecar = Sidecar::of(&database, &["t", "other", "pair"]).await;
    database.run("ALTER TABLE t ADD o int REFERENCES other; UPDATE t SET o = 7 WHERE id = 2");
    database.run("ALTER TABLE t ADD p int DEFAULT 8 REFERENCES other; INSERT INTO t (id, o, p) VALUES (3, 7, 7)");
    database.run("ALTER TABLE t ADD b int, ADD CONSTRAINT ab FOREIGN KEY (n, b) REFERENCES pair; UPDATE t SET b = 5 WHERE id = 1");
    let links = json!([
        [null, "other:8", 5],
        ["other:7", "other:8", null],
        ["other:7", "other:7", null]
    ]);
    assert_eq!(sidecar.read("SELECT VALUE [o, p, ab.b] FROM t").await, links);
    assert_eq!(sidecar.copies().await, 3.0);
    database.run("UPDATE t SET p = 7 WHERE id = 1");
    sidecar.restart().await;
    for (condition, ids) in [
        ("o = 7", json!(["t:2", "t:3"])),
        ("p = 8", json!(["t:2"])),
        ("p = 7", json!(["t:1", "t:3"])),
    ] {
        let query = format!("SELECT VALUE id FROM t WHERE {condition}");
        assert_eq!(sidecar.read(&query).await, ids);
        assert!(
            sidecar
                .root
                .run(&format!("{query} EXPLAIN"))
                .await
                .to_string()
                .contains("_link"),
            "{query}"
        );
    }
    assert_eq!(sidecar.copies().await, 0.0);
}

#[tokio::test]
async fn a_default_that_its_own_transaction_replaces_is_never_seen() {
    let database = Database::new(TWO);
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    // The rule is deployed before its column. It cannot name one that is not there yet.
    let rule = "DEFINE TABLE OVERWRITE t PERMISSIONS FOR select WHERE (<string> $this) CONTAINS 'public'";
    sidecar.root.run(rule).await;
    let mut user = sidecar.daemon.user("u:1").await;
    user.run("LIVE SELECT * FROM t").await;
    database
        .run("ALTER TABLE t ADD visibility text DEFAULT 'public'; UPDATE t SET visibility = 'private' WHERE id = 1");
    assert_eq!(
        crate::support::column(&user.settle().await, "record"),
        json!(["t:2"]),
        "Permitted"
    );
    assert_eq!(sidecar.copies().await, 1.0);
}

#[tokio::test]
async fn a_copy_that_waits_long_keeps_the_stream_alive() {
    let database = Cluster::start().database(&format!("{TWO}; ALTER TABLE other ADD text text"));
    database.run(&format!("ALTER ROLE {} SET wal_sender_timeout = '4s'", database.name));
    database.publish(&["t", "other"]);
    let config = database.section(&["t", "other"]) + "[limits]\ntransaction_size = '64KiB'\nquery_timeout = '80s'";
    let mut sidecar = Sidecar::start(&config).await;
    // The copy waits for this transaction, for longer than PostgreSQL waits for a silent stream.
    let mut open = database
        .psql()
        .args(["-c", "SELECT txid_current(), pg_sleep(600)"])
        .spawn()
        .unwrap();
    let sleeper = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    eventually("it is open", async || {
        database.run(&format!("SELECT count(*) {sleeper}")) == "1"
    })
    .await;
    database.run("DELETE FROM t; ALTER TABLE t DROP n");
    let waited =
        "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'CREATE_REP%' AND query_start < now() - interval '5s'";
    eventually("the copy has waited", async || database.run(waited) == "1").await;
    database.run(
        "DO $$ BEGIN FOR n IN 1..40 LOOP INSERT INTO other VALUES (n, repeat('x', 500)); COMMIT; END LOOP; END $$",
    );
    database.run(&format!("SELECT pg_cancel_backend(pid) {sleeper}"));
    open.wait().unwrap();
    assert_eq!(
        sidecar
            .read("[count(SELECT id FROM t), count(SELECT id FROM other)]")
            .await,
        json!([0, 40])
    );
    assert_eq!(
        (
            sidecar.copies().await,
            sidecar.daemon.metric("follow_failures_total").await
        ),
        (3.0, 0.0)
    );
}

#[tokio::test]
async fn other_schema_changes_copy_that_table_alone_and_keep_its_rules() {
    let database = Database::new(TWO);
    let mut sidecar = Sidecar::of(&database, &["t", "other"]).await;
    let rules = "DEFINE TABLE OVERWRITE t PERMISSIONS FOR select WHERE id = t:1; DEFINE FIELD OVERWRITE m ON t PERMISSIONS NONE";
    sidecar.root.run(rules).await;
    let steps = [
        ("ALTER TABLE t ALTER n TYPE int USING n * 10", 1.0),
        ("ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'", 1.0),
        ("ALTER TABLE t DROP n; ALTER TABLE t ADD n int", 1.0),
        ("ALTER TABLE t RENAME n TO k; UPDATE t SET k = id", 1.0),
        ("ALTER TABLE t ADD r float8 DEFAULT floor(random() * 9) + 0.5", 1.0),
        ("ALTER TABLE t DROP r", 1.0),
        (
            "ALTER TYPE mood RENAME VALUE 'sad' TO 'x'; UPDATE t SET m = 'x'; ALTER TYPE mood RENAME VALUE 'x' TO 'sad'",
            1.0,
        ),
        ("ALTER TABLE t RENAME m TO feeling", 1.0),
        (
            "ALTER PUBLICATION lqrouter DROP TABLE t; UPDATE t SET k = 5; ALTER PUBLICATION lqrouter ADD TABLE t",
            1.0,
        ),
    ];
    assert_followed(&database, &mut sidecar, &steps).await;
    assert_eq!(
        sidecar.daemon.user("u:1").await.run("SELECT * FROM t").await,
        json!([{ "id": "t:1", "k": 5 }])
    );
    sidecar.root.run("REMOVE TABLE t").await;
    assert_eq!(sidecar.read("SELECT VALUE k FROM t").await, json!([5, 5]));
}

#[tokio::test]
async fn truncate_is_one_commit_that_resets_what_depends_on_it() {
    let database = Database::new(TWO);
    let mut sidecar = Sidecar::of(&database, &["t", "other"]).await;
    let [plain, sync, feed] = [
        sidecar.root.run("LIVE SELECT * FROM t").await,
        subscribe(&mut sidecar.root, "SELECT n FROM t", json!(null)).await,
        sidecar.root.run("LIVE CHANGES FOR DATABASE").await,
    ];
    sidecar.root.settle().await;
    database.run("INSERT INTO t VALUES (5); TRUNCATE t; INSERT INTO t VALUES (2, 2); INSERT INTO other VALUES (1)");
    let sent = sidecar.root.settle().await;
    let of = |id| sent.iter().filter(|sent| sent["id"] == id).collect::<Vec<_>>();
    assert_eq!(
        of(plain).iter().map(|sent| &sent["reason"]).collect::<Vec<_>>(),
        ["TRUNCATED"]
    );
    assert_eq!(of(sync)[0]["changes"][0]["record"], "t:1");
    assert_eq!(
        of(feed).iter().map(|sent| &sent["action"]).collect::<Vec<_>>(),
        ["RESET", "COMMIT"]
    );
    assert_eq!(
        sidecar.read("SELECT VALUE id FROM t, other").await,
        json!(["t:2", "other:1"])
    );
    assert_eq!(sidecar.copies().await, 2.0);
}

#[tokio::test]
async fn new_files_mean_a_copy_only_if_rows_may_have_changed_unseen() {
    let database = Database::new(TWO);
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let steps = [
        ("TRUNCATE t; INSERT INTO t VALUES (3, 3)", 0.0),
        (
            "TRUNCATE t; COMMIT; INSERT INTO t VALUES (4); COMMIT; TRUNCATE t; INSERT INTO t VALUES (5, 5)",
            0.0,
        ),
        (
            "TRUNCATE t; INSERT INTO t VALUES (6, 6); ALTER TABLE t ALTER n TYPE int USING n * 10",
            1.0,
        ),
        (
            "TRUNCATE t; INSERT INTO t VALUES (7, 7); COMMIT; ALTER TABLE t ALTER n TYPE int USING n * 10",
            1.0,
        ),
        (
            "TRUNCATE t; INSERT INTO t VALUES (8, 8); SAVEPOINT s; ALTER TABLE t ALTER n TYPE int USING n * 10; RELEASE s; GRANT SELECT ON t TO PUBLIC",
            1.0,
        ),
        (
            "TRUNCATE t; ALTER PUBLICATION lqrouter DROP TABLE t; INSERT INTO t VALUES (9); ALTER PUBLICATION lqrouter ADD TABLE t",
            1.0,
        ),
        ("CLUSTER t USING t_pkey", 0.0),
        ("TRUNCATE t", 0.0),
    ];
    for (sql, copies) in steps {
        assert_followed(&database, &mut sidecar, &[(&format!("BEGIN; {sql}; COMMIT"), copies)]).await;
    }
    sidecar.read("1").await;
    sidecar.restart().await;
    assert_eq!(sidecar.copies().await, 0.0);
}

#[tokio::test]
async fn vacuum_full_causes_no_copy_and_hides_no_rewrite() {
    // Only a table with a column such as `text` has a TOAST table.
    for kind in ["text", "int"] {
        let database = Database::new(&format!("{TWO}; ALTER TABLE t ADD a {kind} DEFAULT '7'"));
        let mut sidecar = Sidecar::of(&database, &["t"]).await;
        let steps = [
            ("VACUUM FULL t", 0.0),
            ("UPDATE t SET n = n + 1", 0.0),
            ("VACUUM FULL t", 0.0),
        ];
        assert_followed(&database, &mut sidecar, &steps).await;
        let same_type = format!("ALTER a TYPE {kind} USING id");
        for rewrite in ["ALTER n TYPE int USING n * 10", &same_type, "ADD b int DEFAULT 3"] {
            sidecar.daemon.freeze().await;
            database.run(&format!("ALTER TABLE t {rewrite}"));
            database.run("VACUUM FULL t");
            sidecar.daemon.signal("CONT");
            let found = sidecar.read("SELECT *, id.id() AS id FROM t").await;
            assert_eq!(found, database.rows("SELECT * FROM t ORDER BY id"), "{rewrite}");
        }
        assert_eq!(sidecar.copies().await, 4.0);
    }
}

#[tokio::test]
async fn a_new_partition_causes_no_copy_unless_it_may_have_brought_rows() {
    let database = Cluster::start().database(
        "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY LIST (id);
        CREATE TABLE p1 PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (1, 1); ALTER TABLE t ADD a int DEFAULT 4",
    );
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let born = |n: u32| format!("CREATE TABLE p{n} PARTITION OF t FOR VALUES IN ({n})");
    let attached = |n: u32, between: &str| {
        format!("CREATE TABLE p{n} (LIKE t); {between}; ALTER TABLE t ATTACH PARTITION p{n} FOR VALUES IN ({n})")
    };
    let steps = [
        (&*born(2), 0.0),
        (&*attached(3, ""), 0.0),
        ("INSERT INTO t VALUES (2), (3)", 0.0),
        (&*format!("BEGIN; {}; COMMIT; INSERT INTO t VALUES (4)", born(4)), 0.0),
        (&*attached(5, "INSERT INTO p5 VALUES (5)"), 1.0),
        (&*format!("{}; INSERT INTO t VALUES (6); TRUNCATE p6", born(6)), 1.0),
    ];
    assert_followed(&database, &mut sidecar, &steps).await;

    // A crash takes away the command ids that tell an attached partition from one that was made as such.
    sidecar.stop(&database).await;
    database.run(&attached(7, "INSERT INTO p7 VALUES (7)"));
    database.cluster.must(&["restart", "-m", "immediate"]);
    sidecar.restart().await;
    assert_eq!(sidecar.read("count(SELECT id FROM t:7)").await, 1);
}

#[tokio::test]
async fn a_change_to_a_row_that_the_mirror_lacks_means_a_copy() {
    let database = Database::new(TWO);
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    // A write that PostgreSQL never sends, and that leaves no trace in the catalog.
    let unsent = |oid: &str| format!("UPDATE pg_publication_rel SET prrelid = '{oid}'::regclass");
    database.run(&format!(
        "{}; GRANT SELECT ON t TO PUBLIC; INSERT INTO t VALUES (3); {}",
        unsent("other"),
        unsent("t")
    ));
    assert_eq!(sidecar.read("count(SELECT id FROM t)").await, 2);
    assert_followed(&database, &mut sidecar, &[("UPDATE t SET n = 9 WHERE id = 3", 1.0)]).await;
}

#[tokio::test]
async fn partitions_are_one_table() {
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE mid PARTITION OF t FOR VALUES FROM (10) TO (20);
        CREATE TABLE high (n int, id int PRIMARY KEY); INSERT INTO high VALUES (0, 25); INSERT INTO t VALUES (1, 1), (2, 2), (11, 3)",
    );
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let steps = [
        ("UPDATE t SET id = 12 WHERE id = 2", 0.0),
        ("ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (20) TO (30)", 1.0),
        ("UPDATE t SET n = n + 1; ALTER TABLE t ADD a int DEFAULT 4", 0.0),
        ("TRUNCATE low", 1.0),
        ("ALTER TABLE t DETACH PARTITION mid", 1.0),
    ];
    assert_followed(&database, &mut sidecar, &steps).await;
}

#[tokio::test]
async fn a_transaction_too_large_to_hold_is_staged_and_arrives_whole() {
    let database = Database::new(TWO);
    database.publish(&["t", "other"]);
    let mut sidecar =
        Sidecar::start(&(database.section(&["t", "other"]) + "[limits]\ntransaction_size = '512KiB'")).await;
    sidecar.root.run("DEFINE INDEX by_n ON t FIELDS n").await;
    let before = sidecar.root.entry("LIVE SELECT * FROM other", json!({})).await["versionstamp"]
        .as_u64()
        .unwrap();
    database.run("INSERT INTO other VALUES (1); INSERT INTO t SELECT generate_series(3, 3000)");
    assert_eq!(
        sidecar.read("SELECT count() FROM t GROUP ALL").await,
        json!([{ "count": 3000 }])
    );
    assert_eq!(sidecar.copies().await, 2.0);
    assert_eq!(sidecar.root.settle().await[0]["versionstamp"], before + 1);
    assert_eq!(sidecar.daemon.metric("commits_total").await, (before + 1) as f64);

    let kept = sidecar.daemon.metric("events_bytes").await;
    assert!(
        kept > 3000.0 * 30.0,
        "a staged table counts against `events.max_size`: {kept}"
    );
    let steps = [
        "UPDATE t SET n = id % 7; DELETE FROM t WHERE n = 3; UPDATE t SET id = -id WHERE n = 4; UPDATE t SET n = 1 WHERE id < 0",
        "ALTER TABLE t ADD a int DEFAULT 5; UPDATE t SET a = n WHERE n > 0",
        "UPDATE t SET n = 1; TRUNCATE t; INSERT INTO t SELECT n, n % 3 FROM generate_series(1, 2000) n",
    ];
    for sql in steps {
        assert_followed(&database, &mut sidecar, &[(sql, 0.0)]).await;
        let indexed = sidecar.root.run("SELECT id.id() AS id FROM t WHERE n = 1").await;
        assert_eq!(
            indexed,
            database.rows("SELECT id FROM t WHERE n = 1 ORDER BY id"),
            "{sql}"
        );
    }

    let kept = sidecar.daemon.metric("events_bytes").await;
    assert_followed(&database, &mut sidecar, &[("UPDATE t SET n = 2; TRUNCATE t", 0.0)]).await;
    let added = sidecar.daemon.metric("events_bytes").await - kept;
    assert!(
        added < 2000.0 * 10.0,
        "a stage that is thrown away does not count: {added}"
    );
}

#[tokio::test]
async fn a_dropped_table_makes_the_node_stale_until_it_is_back() {
    let database = Database::new(TWO);
    database.publish(&["t"]);
    let mut sidecar = Sidecar::start(&(database.section(&["t"]) + "max_lag = '1s'")).await;
    let mut user = sidecar.daemon.user("u:1").await;
    database.run("DROP TABLE t");
    unready(&sidecar.daemon, "public.t does not exist").await;
    assert!(user.error("SELECT * FROM t").await.contains("max_lag"));
    sidecar.root.inbox.clear();
    let versionstamp = sidecar.daemon.metric("commits_total").await as u64;
    sidecar.root.must("wait", json!([versionstamp])).await;
    assert_eq!(sidecar.root.inbox.back().unwrap()["stale"], true);
    assert!(sidecar.daemon.metric("follow_lag_seconds").await > 1.0);
    let back = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (9); ALTER PUBLICATION lqrouter ADD TABLE t";
    assert_followed(&database, &mut sidecar, &[(back, 1.0)]).await;
    eventually("ready", async || {
        sidecar.daemon.http("GET /ready", &[], b"").await.0 == 200
    })
    .await;
}

#[tokio::test]
async fn a_publication_made_again_around_a_write_loses_nothing() {
    let database = Database::new(TWO);
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    database.run("DROP PUBLICATION lqrouter");
    database.run("UPDATE t SET n = 9");
    database.publish(&["t"]);
    assert_eq!(sidecar.read("SELECT VALUE n FROM t").await, json!([9, 9]));
}

#[tokio::test]
async fn a_table_or_column_taken_out_of_the_config_is_served_no_more() {
    let database = Database::new(&format!("{TWO}; INSERT INTO other VALUES (1)"));
    let mut sidecar = Sidecar::of(&database, &["t", "other"]).await;
    let config = database.section(&["t"]) + "columns = { t = ['id', 'n'] }";
    std::fs::write(sidecar.daemon.path("config.toml"), config).unwrap();
    sidecar.restart().await;
    assert_eq!(
        sidecar.read("SELECT * FROM t, other").await,
        json!([{ "id": "t:1", "n": 1 }, { "id": "t:2", "n": 2 }])
    );

    sidecar.root.run("CREATE other:7").await;
    sidecar.daemon.signal("TERM");
    assert!(sidecar.daemon.exited().await.success());
    std::fs::write(sidecar.daemon.path("config.toml"), database.section(&["t", "other"])).unwrap();
    let output = crate::support::Daemon::command(&sidecar.daemon.path(""))
        .arg("serve")
        .output()
        .unwrap();
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("'other' has rows of its own")
    );
}
