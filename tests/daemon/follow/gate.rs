//! Under PostgreSQL's permissions, each commit has the policies that it was made under.
//!
//! Each test has a cluster of its own, since a role that another test makes is a change of the catalog too.

use lqrouter::catalog::Place;
use lqrouter::store::View;
use serde_json::json;

use super::history::{History, relation, rows, schema};
use super::{Database, Sidecar};
use crate::support::eventually;
use crate::support::postgres::Cluster;

/// Every change of the policy below also writes its number to the row 0, so that a state tells which policy it had.
const TABLES: &str = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (0, 0);
    CREATE POLICY p ON t USING (n = 0);
    CREATE TABLE other (id int PRIMARY KEY); CREATE POLICY p ON other USING (id > 0); CREATE VIEW v AS TABLE other";

async fn start() -> (Database, Sidecar) {
    let database = Cluster::start().database(TABLES);
    database.publish(&["t", "other"]);
    let sidecar = Sidecar::start(&(database.section(&["t", "other"]) + "permissions = 'postgres'")).await;
    (database, sidecar)
}

fn policy(view: &View) -> Option<String> {
    let schema = schema(view)?;
    Some(relation(&schema, "t")?.policies[0].condition.clone())
}

fn change(n: u32) -> String {
    format!("ALTER POLICY p ON t USING (n = {n}); UPDATE t SET n = {n} WHERE id = 0")
}

/// Requires that each commit is a state that PostgreSQL had, and has no event from a state between two policies.
fn assert_in_order(history: &History) {
    for applied in &history.commits {
        let Some(policy) = policy(&applied.view) else { continue };
        // Nothing reads the rows of a table that is held.
        if applied
            .view
            .definitions()
            .is_held_by_name(&Place::new("app", "app"), "t")
        {
            continue;
        }
        for row in rows(&applied.view, "t") {
            assert_eq!(format!("(n = {})", row.field("n")), policy);
        }
        let written = applied.commit.events.iter().filter(|event| event.id.table() == "t");
        for row in written.filter_map(|event| event.after.as_ref()) {
            assert_eq!(format!("(n = {})", row.field("n")), policy);
        }
    }
}

#[tokio::test]
async fn no_commit_has_an_earlier_or_a_later_policy_than_its_own() {
    let (database, mut sidecar) = start().await;
    // A row comes and goes under each policy, in transactions of their own.
    let round = |n: u32| {
        format!(
            "BEGIN; {}; COMMIT; BEGIN; INSERT INTO t VALUES (1, {n}); COMMIT; BEGIN; DELETE FROM t WHERE id = 1; COMMIT;",
            change(n)
        )
    };
    database.run(&(1..40).map(round).collect::<String>());
    sidecar.read("1").await;

    // A change that is undone before we look.
    sidecar.daemon.freeze().await;
    database.run(&(round(40) + &round(39)));
    sidecar.daemon.signal("CONT");
    sidecar.read("1").await;

    sidecar.stop(&database).await;
    database.run(&(round(41) + &round(39)));
    sidecar.restart().await;
    database.run(&round(42));
    sidecar.read("1").await;
    assert_eq!(sidecar.copies().await, 0.0);

    // With a copy, and with a table that is staged.
    database.run(&round(43));
    database.run("ALTER TABLE t ALTER id TYPE int8");
    database.run(&format!("TRUNCATE other; {}", change(44)));
    sidecar.read("SELECT * FROM t").await;
    let history = History::of(&mut sidecar.daemon);
    assert_in_order(&history);
    assert_eq!(policy(&history.last).unwrap(), "(n = 44)");
}

#[tokio::test]
async fn a_commit_that_no_snapshot_sees_yet_waits() {
    let (database, mut sidecar) = start().await;
    database.run("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
    database.run("SELECT pg_reload_conf()");
    let waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    // Until the checkpointer has read the setting, no commit waits.
    let mut commit: Option<std::process::Child> = None;
    let mut n = 0;
    eventually("a commit waits", async || {
        if commit.as_mut().is_none_or(|psql| psql.try_wait().unwrap().is_some()) {
            n += 1;
            commit = Some(database.psql().args(["-c", &change(n)]).spawn().unwrap());
        }
        database.run(&format!("SELECT count(*) {waiting}")) == "1"
    })
    .await;
    let since = database.run("SELECT extract(epoch FROM now())");
    let has_looked = format!(
        "SELECT count(*) FROM pg_stat_activity WHERE query = 'EXECUTE digest' AND extract(epoch FROM query_start) > {since} + 0.1"
    );
    eventually("it has looked", async || database.run(&has_looked) != "0").await;
    database.run(&format!("SELECT pg_cancel_backend(pid) {waiting}"));
    commit.unwrap().wait().unwrap();
    assert_eq!(sidecar.read("SELECT VALUE n FROM t").await, json!([n]));
    assert_in_order(&History::of(&mut sidecar.daemon));
}

#[tokio::test]
async fn a_change_with_no_commit_after_it_counts_by_a_wait_for_its_position() {
    let (database, mut sidecar) = start().await;
    database.run("ALTER POLICY p ON t USING (n = 1)");
    let position = database.run("SELECT pg_current_wal_lsn()");
    sidecar.root.must("wait", json!([position])).await;
    assert_eq!(policy(&History::of(&mut sidecar.daemon).last).unwrap(), "(n = 1)");
}

#[tokio::test]
async fn commits_stay_apart_through_temporary_tables_analyze_a_lock_and_a_restart() {
    let (database, mut sidecar) = start().await;
    let lock = database.begin("LOCK TABLE other");
    database.run(&change(1));
    sidecar.read("1").await;
    sidecar.stop(&database).await;
    for id in 1..=3 {
        database.run(&format!("INSERT INTO t VALUES ({id}, 1)"));
        database.run("CREATE TEMP TABLE scratch (id serial PRIMARY KEY); CREATE TEMP VIEW s AS TABLE scratch");
        database.run("VACUUM ANALYZE t");
    }
    sidecar.restart().await;
    drop(lock);
    let history = History::of(&mut sidecar.daemon);
    assert_in_order(&history);
    let sizes: Vec<usize> = history
        .commits
        .iter()
        .map(|applied| rows(&applied.view, "t").len())
        .collect();
    assert!(sizes.ends_with(&[1, 2, 3, 4]), "{sizes:?}");
}
