//! Following must not crash PostgreSQL, fail its owner's writes, or hold them up.

use std::process::Child;

use serde_json::json;

use super::{Database, PATIENT, Sidecar, assert_mirrored, assert_no_crash, caught_up, lqrouter, obey_check, unready};
use crate::support::postgres::{Cluster, version};
use crate::support::{Daemon, eventually};

const ONE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int)";

#[tokio::test]
async fn rows_from_before_a_change_of_type_do_not_crash_the_server() {
    let database = Cluster::start().database(ONE);
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    sidecar.stop(&database).await;
    database.run("INSERT INTO t VALUES (1, 100000000); ALTER TABLE t ALTER n TYPE text");
    sidecar.restart_harmlessly(&database).await;
    assert_eq!(sidecar.read("SELECT VALUE n FROM t").await, json!(["100000000"]));
    assert_no_crash(&database);
}

#[tokio::test]
async fn a_publication_that_was_away_during_a_write_loses_nothing() {
    let database = Database::new(&format!("{ONE}; INSERT INTO t VALUES (1, 0)"));
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let absences = [
        (
            "ALTER PUBLICATION lqrouter RENAME TO away",
            "ALTER PUBLICATION away RENAME TO lqrouter",
        ),
        ("DROP PUBLICATION lqrouter", "CREATE PUBLICATION lqrouter FOR TABLE t"),
    ];
    for (leave, come_back) in absences {
        let sql = format!("BEGIN; {leave}; COMMIT; BEGIN; UPDATE t SET n = n + 1; COMMIT; {come_back}");
        sidecar.stop(&database).await;
        database.run(&sql);
        sidecar.restart().await;
        assert_mirrored(&database, &mut sidecar, "t", leave).await;
        database.run(&sql);
        assert_mirrored(&database, &mut sidecar, "t", leave).await;
        database.run("UPDATE t SET n = n + 1");
        assert_mirrored(&database, &mut sidecar, "t", leave).await;
    }
    assert_eq!(database.slots("count(*)"), "1");
}

#[tokio::test]
async fn generated_columns_neither_fail_writes_nor_cause_copies() {
    let columns = "(id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED, last int)";
    let database = Database::new(&format!(
        "CREATE TABLE t {columns}; ALTER TABLE t REPLICA IDENTITY FULL;
        CREATE TABLE parted {columns} PARTITION BY RANGE (id);
        CREATE TABLE rest PARTITION OF parted DEFAULT; ALTER TABLE rest REPLICA IDENTITY FULL"
    ));
    let config = database.section(&["t", "parted"]);
    // `check` makes the first publication, and mends the second.
    for publication in ["", "DROP PUBLICATION lqrouter; CREATE PUBLICATION lqrouter"] {
        database.run(publication);
        obey_check(&database, &config);
        let mut sidecar = Sidecar::start(&format!("{config}temporary_slot = true")).await;
        for table in ["t", "parted"] {
            database.run(&format!(
                "DELETE FROM {table}; INSERT INTO {table} (id, n) VALUES (1, 1), (2, 2)"
            ));
            database.run(&format!(
                "UPDATE {table} SET n = 5, last = 6; DELETE FROM {table} WHERE id = 2"
            ));
            assert_mirrored(&database, &mut sidecar, table, publication).await;
        }
        assert_eq!(sidecar.copies().await, 2.0);
    }
}

#[tokio::test]
async fn no_sql_that_check_prints_makes_a_write_fail() {
    let generated = "g int NOT NULL GENERATED ALWAYS AS (n) STORED";
    let parted = "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL) PARTITION BY RANGE (id);
        CREATE TABLE rest PARTITION OF t DEFAULT";
    let mut schemas = vec![
        format!("CREATE TABLE t (id int, n int, {generated} UNIQUE); ALTER TABLE t REPLICA IDENTITY FULL"),
        format!("CREATE TABLE t (id int, n int, {generated} PRIMARY KEY)"),
        format!("{parted}; ALTER TABLE rest REPLICA IDENTITY NOTHING"),
        format!("{parted}; ALTER TABLE rest REPLICA IDENTITY FULL; CREATE PUBLICATION lqrouter FOR TABLE t (id, n) WITH (publish_via_partition_root, publish = 'insert')"),
        "CREATE TABLE t (id int NOT NULL UNIQUE, n int); ALTER TABLE t REPLICA IDENTITY FULL; CREATE PUBLICATION theirs FOR TABLE t WHERE (n > 0)".into(),
        format!("{ONE}; CREATE PUBLICATION lqrouter FOR TABLE t, keyless WITH (publish = 'insert')"),
    ];
    if version() >= 18 {
        schemas.push(format!(
            "{ONE}; ALTER TABLE t ADD v int GENERATED ALWAYS AS (n) VIRTUAL, REPLICA IDENTITY FULL"
        ));
    }
    let database = Database::new("");
    for schema in schemas {
        database.run(&format!(
            "SET client_min_messages = error; DROP PUBLICATION IF EXISTS lqrouter, theirs; DROP TABLE IF EXISTS t, keyless;
            CREATE TABLE keyless (n int); {schema}"
        ));
        // What it prints can depend on what was run before.
        obey_check(&database, &database.section(&["t"]));
        let text = obey_check(&database, &database.section(&["t"]));
        // A table that has no key can be followed by its whole rows.
        let is_keyless = schema.contains("TABLE t REPLICA IDENTITY FULL");
        assert_eq!(text.contains("-- Problem"), !is_keyless, "{schema}: {text}");
        database.run("INSERT INTO t (id, n) VALUES (1, 1); UPDATE t SET n = 2; DELETE FROM t; DELETE FROM keyless");
    }
}

#[tokio::test]
async fn a_locked_table_holds_up_nothing() {
    let database = Cluster::start().database(&format!(
        "{ONE}; CREATE TABLE filtered (id int PRIMARY KEY); CREATE TABLE unfollowed (id int PRIMARY KEY);
        CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF parted DEFAULT"
    ));
    database.publish(&["t", "filtered WHERE (id > 0)", "unfollowed WHERE (id > 0)", "parted"]);
    let config = database.section(&["t", "filtered", "parted"]);
    let mut sidecar = Sidecar::start(&config).await;
    let _lock = database.begin("LOCK TABLE filtered, unfollowed, parted");
    database.run("INSERT INTO t VALUES (1, 1)");
    assert_mirrored(&database, &mut sidecar, "t", "the lock").await;
    assert!(lqrouter(&config, &["check"]).0);
    sidecar.restart().await;
    assert_eq!(database.run("SELECT count(*) FROM pg_locks WHERE NOT granted"), "0");
}

/// The transaction that holds a lock also holds up a new slot, and with it any copy.
#[tokio::test]
async fn a_copy_that_is_given_up_leaves_no_backend_or_slot() {
    let database = Cluster::start().database(&format!("{ONE}; CREATE TABLE unfollowed (n int)"));
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let lock = database.begin("LOCK TABLE unfollowed");
    database.run("ALTER TABLE t DROP n; INSERT INTO t VALUES (1)");
    let waiting = || database.run("SELECT pid FROM pg_locks WHERE NOT granted");
    eventually("the copy waits", async || !waiting().is_empty()).await;
    let first = waiting();
    database.run("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE NOT temporary");
    eventually("only the next attempt waits", async || {
        let pids = waiting();
        pids.lines().count() == 1 && pids != first && database.slots("count(*)") == "2"
    })
    .await;
    drop(lock);
    assert_mirrored(&database, &mut sidecar, "t", "the lock").await;
}

#[tokio::test]
async fn a_copy_does_not_deadlock_with_a_migration() {
    let database = Cluster::start().database(&format!("CREATE TABLE first (id int PRIMARY KEY); {ONE}"));
    database.publish(&["first", "t"]);
    // A slot waits for the transactions that are open, and then for those that began meanwhile, but not for a third.
    let mut open = database.begin("INSERT INTO first VALUES (1)");
    let daemon = Daemon::with_config(&(database.section(&["first", "t"]) + PATIENT)).await;
    for next in ["INSERT INTO first VALUES (2)", "LOCK TABLE t"] {
        let xid = database.run("SELECT backend_xid FROM pg_stat_activity WHERE backend_xid IS NOT NULL");
        let blocked = format!("SELECT count(*) FROM pg_locks WHERE NOT granted AND transactionid = '{xid}'");
        eventually("the slot waits", async || database.run(&blocked) == "1").await;
        open = database.begin(next);
    }
    // After `deadlock_timeout` the copy no longer looks for a deadlock, so the migration would be the one to fail.
    let waited = "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND waitstart < now() - interval '1.2s'";
    eventually("the copy waits", async || database.run(waited) == "1").await;
    open.run("ALTER TABLE first ADD n int; INSERT INTO t VALUES (1); COMMIT");
    assert_eq!(
        caught_up(&daemon).await.run("SELECT VALUE id FROM t").await,
        json!(["t:1"])
    );
}

#[tokio::test]
async fn we_are_never_taken_for_a_synchronous_standby() {
    let database = Cluster::start().database(ONE);
    database.publish(&["t"]);
    let mut sidecar = Sidecar::start(&(database.section(&["t"]) + "max_lag = '1s'")).await;
    let set_standbys = |names: &str| {
        database.run(&format!("ALTER SYSTEM SET synchronous_standby_names = '{names}'"));
        database.run("SELECT pg_reload_conf()");
    };
    for (id, names) in (1..).zip(["*", r#"ANY 1 (other, "LQRouter")"#]) {
        set_standbys(names);
        // Until the checkpointer has read the setting, no commit waits.
        let mut commit: Option<Child> = None;
        eventually("a commit waits", async || {
            if commit.as_mut().is_none_or(|psql| psql.try_wait().unwrap().is_some()) {
                let sql = format!("INSERT INTO t VALUES ({id}, 0) ON CONFLICT (id) DO UPDATE SET n = 1");
                commit = Some(database.psql().args(["-c", &sql]).spawn().unwrap());
            }
            database.run("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") == "1"
        })
        .await;
        unready(&sidecar.daemon, "synchronous_standby_names").await;
        let mut commit = commit.unwrap();
        assert!(
            commit.try_wait().unwrap().is_none(),
            "we released a commit that no standby has"
        );
        assert_eq!(database.run("SELECT count(*) FROM pg_stat_replication"), "0");
        set_standbys("lqrouter_standby");
        database.run("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
        commit.wait().unwrap();
        assert_mirrored(&database, &mut sidecar, "t", names).await;
    }
    assert_eq!(sidecar.copies().await, 1.0);
}
