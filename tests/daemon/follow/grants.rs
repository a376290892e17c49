//! The mirror holds only what PostgreSQL's grants let our role read.

use serde_json::json;

use super::{Database, Sidecar, assert_mirrored, caught_up, lqrouter, obey_check, unready};
use crate::support::eventually;
use crate::support::postgres::Cluster;

/// A table that the role may not read.
fn ungranted() -> Database {
    let database = Database::new("CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, 'Ada')");
    database.run(&format!("REVOKE ALL ON t FROM {}", database.name));
    database
}

#[tokio::test]
async fn a_column_that_is_added_later_is_stored_only_once_it_is_granted() {
    let database = ungranted();
    let config = database.section(&["t"]);
    let text = obey_check(&database, &config);
    assert!(
        text.contains(r#"GRANT SELECT ("id", "name") ON "public"."t""#),
        "{text}"
    );
    assert!(!lqrouter(&config, &["check"]).1.contains("any column that it gains"));
    let mut sidecar = Sidecar::start(&config).await;
    sidecar.root.run("LIVE CHANGES FOR DATABASE").await;

    database.run("ALTER TABLE t REPLICA IDENTITY FULL, ADD reset_token text DEFAULT 'never-stored'");
    database.run("UPDATE t SET name = 'Ann', reset_token = 'never-stored-2'; INSERT INTO t VALUES (2, 'Bob')");
    let sent = json!(sidecar.root.settle().await).to_string();
    assert!(sent.contains("Ann") && !sent.contains("reset_token"), "{sent}");
    assert_eq!(sidecar.copies().await, 1.0);
    sidecar.stop(&database).await;
    database.run("UPDATE t SET name = 'Cy'; ALTER TABLE t ADD other text DEFAULT 'never-stored'");
    sidecar.restart().await;
    assert_mirrored(&database, &mut sidecar, "t", "a restart").await;
    assert_eq!(sidecar.copies().await, 0.0);
    for file in std::fs::read_dir(sidecar.daemon.path("data/db")).unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains("never-stored"));
    }

    let role = &database.name;
    let steps = [
        format!("GRANT SELECT (reset_token) ON t TO {role}"),
        format!(
            "UPDATE t SET other = 'x'; ALTER TABLE t DROP other, ADD other text; GRANT SELECT (other) ON t TO {role}"
        ),
        format!("GRANT SELECT ON t TO {role}; ALTER TABLE t ADD open int DEFAULT 1"),
    ];
    for sql in steps {
        database.run(&sql);
        assert_mirrored(&database, &mut sidecar, "t", &sql).await;
    }
    assert_eq!(
        sidecar.read("SELECT VALUE [reset_token, open] FROM t:1").await,
        json!([["never-stored-2", 1]])
    );
}

#[tokio::test]
async fn a_revoked_column_leaves_the_rows_and_their_history() {
    let database = ungranted();
    let config = database.section(&["t"]) + "max_lag = '1s'";
    obey_check(&database, &config);
    let mut sidecar = Sidecar::start(&config).await;
    let view = "DEFINE TABLE v AS SELECT * FROM t CHANGEFEED 1h INCLUDE ORIGINAL";
    let history = "SHOW CHANGES FOR TABLE v SINCE 0";
    sidecar.root.run(view).await;
    sidecar.root.run("LIVE CHANGES FOR DATABASE").await;
    database.run("UPDATE t SET name = 'Ann'");
    let cursor = sidecar.root.settle().await[0]["cursor"].clone();
    database.run("UPDATE t SET name = 'Bob'");
    sidecar.read("1").await;
    let replay = json!(["LIVE CHANGES FOR DATABASE SINCE $cursor", { "cursor": cursor }]);
    let mut client = caught_up(&sidecar.daemon).await;
    client.must("query", replay.clone()).await;
    assert!(json!(client.settle().await).to_string().contains("Bob"));
    assert!(sidecar.read(history).await.to_string().contains("Bob"));

    database.run(&format!("REVOKE SELECT (name) ON t FROM {}", database.name));
    assert_eq!(sidecar.read("SELECT * FROM t").await, json!([{ "id": "t:1" }]));
    eventually("the old events are gone", async || {
        caught_up(&sidecar.daemon)
            .await
            .call("query", replay.clone())
            .await
            .to_string()
            .contains("TRUNCATED")
    })
    .await;
    assert_eq!(sidecar.read(history).await, json!([]));

    // The owner's choice stands: only the key is asked for again.
    database.run(&format!(
        "GRANT SELECT (name) ON t TO {0}; REVOKE SELECT (id) ON t FROM {0}",
        database.name
    ));
    database.run("ALTER TABLE t ADD secret text");
    unready(&sidecar.daemon, r#"GRANT SELECT ("id") ON"#).await;
}

#[tokio::test]
async fn a_crash_just_after_a_revocation_keeps_none_of_the_columns_history() {
    let database = ungranted();
    let config = database.section(&["t"]);
    obey_check(&database, &config);
    let mut sidecar = Sidecar::start(&config).await;
    let view = "DEFINE TABLE v AS SELECT * FROM t CHANGEFEED 1h INCLUDE ORIGINAL";
    sidecar.root.run(view).await;
    sidecar.root.run("LIVE CHANGES FOR DATABASE").await;
    database.run("UPDATE t SET name = 'Ann'");
    let cursor = sidecar.root.settle().await[0]["cursor"].clone();
    database.run("UPDATE t SET name = 'Bob'");
    sidecar.read("1").await;

    assert!(sidecar.daemon.restart_to_die_at("purge:1").await);
    database.run(&format!("REVOKE SELECT (name) ON t FROM {}", database.name));
    sidecar.daemon.died_at_failpoint().await;
    sidecar.restart().await;
    let read = "[(SELECT * FROM v), (SELECT * FROM t)]";
    assert_eq!(sidecar.read(read).await, json!([[{ "id": "v:1" }], [{ "id": "t:1" }]]));
    assert_eq!(sidecar.read("SHOW CHANGES FOR TABLE v SINCE 0").await, json!([]));
    let replay = json!(["LIVE CHANGES FOR DATABASE SINCE $cursor", { "cursor": cursor }]);
    eventually("the old events are gone", async || {
        let reply = caught_up(&sidecar.daemon).await.call("query", replay.clone()).await;
        reply.to_string().contains("TRUNCATED")
    })
    .await;
}

#[test]
fn check_prints_the_grant_that_rds_needs() {
    let database = Cluster::start().database("CREATE TABLE t (id int PRIMARY KEY); CREATE ROLE rds_replication");
    database.run(&format!("ALTER ROLE {} NOREPLICATION", database.name));
    let (passed, text) = lqrouter(&database.section(&["t"]), &["check"]);
    assert!(
        !passed && text.contains(&format!("GRANT rds_replication TO \"{}\";", database.name)),
        "{text}"
    );
    assert!(
        !text.contains("ALTER ROLE") && !text.contains("ALTER SYSTEM"),
        "RDS allows neither: {text}"
    );
}
