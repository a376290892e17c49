//! The guarantee Exact, against PostgreSQL's own answers, under load and faults.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::Sidecar;
use crate::support::postgres::{Cluster, succeed};
use crate::support::{Client, eventually};

/// A SYNC result as a client keeps it, across connections.
#[derive(Default)]
struct Held {
    id: Value,
    handle: Value,
    rows: BTreeMap<String, Value>,
}

impl Held {
    fn take(&mut self, frame: &Value) {
        match frame["action"].as_str().filter(|_| frame["id"] == self.id) {
            Some("RESET") => self.rows.clear(),
            Some("READY") => self.handle = frame["handle"].clone(),
            Some("ROWS") => {
                for change in frame["changes"].as_array().unwrap() {
                    match change.get("result") {
                        Some(row) => self.rows.insert(change["record"].to_string(), row.clone()),
                        None => self.rows.remove(&change["record"].to_string()),
                    };
                }
            }
            other => assert_eq!(other, None, "{frame}"),
        }
    }

    async fn subscribe(&mut self, client: &mut Client, query: &str, cursor: &Value) {
        let since = (!cursor.is_null()).then(|| json!({ "handle": self.handle, "cursor": cursor }));
        self.id = super::subscribe(client, query, json!(since)).await;
    }
}

/// Each as we say it, and as PostgreSQL does.
const QUERIES: [(&str, &str); 4] = [
    (
        "SELECT k, n, body.len() AS size FROM item",
        "SELECT k, n, length(body) AS size FROM item",
    ),
    (
        "SELECT k, n FROM item WHERE n > 20 ORDER BY n LIMIT 5",
        "SELECT k, n FROM item WHERE n > 20 ORDER BY n, k LIMIT 5",
    ),
    (
        "SELECT k, box.name AS name FROM item WHERE box = 2",
        "SELECT k, name FROM item JOIN box ON box = id WHERE id = 2",
    ),
    (
        "SELECT n, count() FROM item GROUP BY n",
        "SELECT n, count(*) FROM item GROUP BY n",
    ),
];

fn statement(random: &mut StdRng) -> String {
    let (k, n, id) = (
        random.random_range(0..40),
        random.random_range(0..60),
        random.random_range(1..4),
    );
    match random.random_range(0..100) {
        0..40 => format!(
            "INSERT INTO box VALUES ({id}, 'new') ON CONFLICT DO NOTHING;
            INSERT INTO item VALUES ({k}, {n}, {id}, repeat('x', {n} * 100)) ON CONFLICT (k) DO UPDATE SET box = {id};"
        ),
        40..60 => format!("UPDATE item SET n = (n + {n}) % 60 WHERE k % 4 = {id};"),
        60..70 => format!("UPDATE item SET k = {n} WHERE k = {k} AND NOT EXISTS (SELECT FROM item WHERE k = {n});"),
        70..78 => format!("DELETE FROM item WHERE k = {k};"),
        78..88 => format!("UPDATE box SET name = 'name {n}' WHERE id = {id};"),
        88..91 => "SAVEPOINT s; DELETE FROM item; ROLLBACK TO s;".into(),
        91..93 => format!("DELETE FROM box WHERE id = {id};"),
        93..97 => format!("ALTER TABLE item ADD IF NOT EXISTS c{n} int DEFAULT {k};"),
        97..99 => "ALTER TABLE item ALTER n TYPE int USING (n + 1) % 60;".into(),
        _ => "TRUNCATE item;".into(),
    }
}

#[tokio::test]
async fn results_equal_postgresqls_through_kills_and_restarts() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut random, cluster) = (StdRng::seed_from_u64(seed), Cluster::start());
    let database = cluster.database(
        "CREATE TABLE box (id int PRIMARY KEY, name text);
        CREATE TABLE item (k int PRIMARY KEY, n int, box int REFERENCES box ON DELETE CASCADE, body text);
        ALTER TABLE item ALTER body SET STORAGE EXTERNAL",
    );
    let mut sidecar = Sidecar::of(&database, &["box", "item"]).await;
    let (mut results, mut cursor, mut is_subscribed) = (QUERIES.map(|_| Held::default()), Value::Null, false);
    for round in 0..12 {
        let mut transaction = || {
            let statements: String = (0..random.random_range(1..5)).map(|_| statement(&mut random)).collect();
            format!(
                "BEGIN; {statements} SELECT pg_sleep(0.002); {};",
                if random.random_ratio(1, 10) {
                    "ROLLBACK"
                } else {
                    "COMMIT"
                }
            )
        };
        let script: String = (0..25).map(|_| transaction()).collect();
        let mut writer = database
            .psql()
            .args(["-c", &script])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // Not a wait for anything: it moves the fault about within the writes.
        tokio::time::sleep(std::time::Duration::from_millis(random.random_range(0..150))).await;
        match round % 6 {
            1 | 4 => {
                sidecar.restart().await;
                is_subscribed = false;
            }
            2 => cluster.must(&["restart", "-m", "fast"]),
            5 => cluster.must(&["restart", "-m", "immediate"]),
            _ => {}
        }
        assert!(writer.wait().unwrap().success() || round % 3 == 2);
        if !std::mem::replace(&mut is_subscribed, true) {
            for (held, (query, _)) in results.iter_mut().zip(QUERIES) {
                held.subscribe(&mut sidecar.root, query, &cursor).await;
            }
        }
        sidecar.root.must("wait", json!([])).await;
        for frame in sidecar.root.inbox.drain(..) {
            results.iter_mut().for_each(|held| held.take(&frame));
            cursor = frame.get("cursor").cloned().unwrap_or(cursor);
        }
        for (held, (query, sql)) in results.iter().zip(QUERIES) {
            let [mut found, mut expected] = [
                held.rows.values().cloned().collect(),
                database.rows(sql).as_array().unwrap().clone(),
            ];
            [&mut found, &mut expected]
                .into_iter()
                .for_each(|rows| rows.sort_by_key(Value::to_string));
            assert_eq!(found, expected, "Exact: {query}, in round {round} of SEED={seed}");
        }
    }
}

#[tokio::test]
async fn pgbenchs_balances_agree_at_every_checkpoint() {
    const SUMS: [(&str, &str); 3] = [
        ("pgbench_accounts", "abalance"),
        ("pgbench_tellers", "tbalance"),
        ("pgbench_branches", "bbalance"),
    ];
    let database = Cluster::start().database("");
    let pgbench = |options: &str| {
        let mut pgbench = database.cluster.command("pgbench");
        pgbench.args(options.split(' ')).arg(&database.name);
        pgbench
    };
    // Its own transaction on a fiftieth of its accounts, which a debug build copies in good time.
    succeed(&mut pgbench("-i -I dtp"));
    database.run(
        "INSERT INTO pgbench_branches VALUES (1, 0); INSERT INTO pgbench_tellers SELECT generate_series(1, 10), 1, 0;
        INSERT INTO pgbench_accounts SELECT generate_series(1, 2000), 1, 0",
    );
    let script = pgbench("--show-script=tpcb-like").output().unwrap().stderr;
    let script = String::from_utf8(script).unwrap().replace("100000 * :scale", "2000");
    std::fs::write(database.cluster.folder.join("script"), script).unwrap();
    let mut load = pgbench("-n -c 4 -R 200 -T 300 -f script")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("pgbench writes", async || {
        database.run("SELECT count(*) > 0 FROM pgbench_history") == "t"
    })
    .await;

    let mut sidecar = Sidecar::of(&database, &SUMS.map(|(table, _)| table)).await;
    let mut results = SUMS.map(|_| Held::default());
    for (held, (table, column)) in results.iter_mut().zip(SUMS) {
        held.subscribe(
            &mut sidecar.root,
            &format!("SELECT math::sum({column}) AS sum FROM {table} GROUP ALL"),
            &Value::Null,
        )
        .await;
    }
    let (mut seen, mut goal) = (BTreeSet::new(), usize::MAX);
    while seen.len() < goal {
        let frame = sidecar.root.notification().await;
        results.iter_mut().for_each(|held| held.take(&frame));
        if frame["action"] == "CHECKPOINT" && results.iter().all(|held| !held.handle.is_null()) {
            let sums = results
                .each_ref()
                .map(|held| held.rows.values().next().unwrap()["sum"].as_i64().unwrap());
            assert_eq!(sums, [sums[0]; 3], "Exact: at {frame}");
            seen.insert(sums[0]);
        }
        // One table is copied again meanwhile.
        if seen.len() == 50 && goal == usize::MAX {
            database.run("ALTER TABLE pgbench_tellers ALTER bid TYPE int8");
            sidecar.root.must("wait", json!([])).await;
            goal = 200 + sidecar.root.inbox.len() / 4;
        }
    }
    assert!(sidecar.copies().await >= 4.0);
    load.kill().unwrap();
    load.wait().unwrap();
    eventually("pgbench is gone", async || {
        database.run("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'") == "0"
    })
    .await;
    let total = sidecar
        .read("math::sum(SELECT VALUE abalance FROM pgbench_accounts)")
        .await;
    assert_eq!(
        total.to_string(),
        database.run("SELECT sum(abalance) FROM pgbench_accounts")
    );
}
