//! The way of a commit: groups, conflicts between nodes, lost answers and frozen writers.

use futures_util::future::{join, join_all};
use serde_json::json;

use super::relay::{Mishap, Relay};
use super::{PATIENT, attempt, config, database, node, nodes};
use crate::support::postgres::Database;
use crate::support::{Daemon, column, eventually};
use crate::transactions::{ANOMALIES, SCHEMA, begin, conflicts};

async fn behind_relay(database: &Database, keys: &str) -> (Daemon, Relay) {
    let relay = Relay::to(database).await;
    (Daemon::with_config(&config(&relay.url, keys)).await, relay)
}

#[tokio::test]
async fn writes_that_wait_together_go_as_one_group_also_under_a_unique_index() {
    let (node, relay) = behind_relay(&database(), PATIENT).await;
    let mut writers = join_all((0..32).map(|_| node.root())).await;
    writers[0].run("DEFINE INDEX by_n ON t FIELDS n UNIQUE").await;
    let (groups, requests) = (
        node.metric("cluster_groups_total").await,
        node.metric("requests_total").await,
    );
    relay.arm(Mishap::Delay);
    let written = writers
        .iter_mut()
        .zip(0..)
        .map(|(writer, n)| writer.run_with("CREATE t SET n = $n", json!({ "n": n })));
    join(join_all(written), async {
        eventually("all have asked", async || {
            node.metric("requests_total").await >= requests + 32.0
        })
        .await;
        relay.struck().await;
        relay.release();
    })
    .await;
    assert!(node.metric("cluster_groups_total").await - groups <= 16.0);
    assert_eq!(node.metric("conflicts_total").await, 0.0);
}

/// The second of each pair is on its way when the first commits, so only PostgreSQL can see the clash.
#[tokio::test]
async fn a_commit_that_its_node_has_not_seen_yet_conflicts_exactly_when_it_should() {
    let database = database();
    let (near, (far, relay)) = join(node(&database, ""), behind_relay(&database, PATIENT)).await;
    let mut first = near.root().await;
    first
        .run(&format!(
            "{SCHEMA}; DELETE doctor:2..; FOR $n IN 0..300 {{ CREATE type::record('many', $n) }}"
        ))
        .await;
    let mut second = far.root().await;
    let long = |end| format!("UPSERT type::record('long', string::repeat('x', 3000) + '{end}') SET n += 1");
    let (long_a, long_b) = (long("a"), long("b"));
    let read_many = "FOR $n IN 0..300 { type::record('many', $n).n }; CREATE other";
    let anomalies = ANOMALIES.map(|(_, body, _)| (body, body, true));
    for (earlier, later, clashes) in anomalies.into_iter().chain([
        ("UPDATE account:1 SET n += 1", "UPDATE account:1 SET n += 1", true),
        ("DEFINE FIELD n ON seat TYPE option<int>", "CREATE seat", true),
        ("UPDATE many SET n += 1", "UPDATE many:7 SET n += 1", true),
        ("UPDATE many:7 SET n += 1", read_many, true),
        (&long_a, &long_a, true),
        (&long_a, &long_b, false),
        ("CREATE many:300", read_many, false),
        ("UPDATE many:..280 SET n += 1", "UPDATE many:290 SET n += 1", false),
        (
            "CREATE booking SET room = 1",
            "SELECT * FROM booking WHERE room = 2; CREATE other",
            false,
        ),
    ]) {
        second.settle().await;
        let txn = begin(&mut second, &format!("LET $me = 1; {later}")).await;
        relay.arm(Mishap::Delay);
        let overtake = async {
            relay.struck().await;
            first.run(&format!("BEGIN; LET $me = 0; {earlier}; COMMIT")).await;
            relay.release();
        };
        assert_eq!(
            join(conflicts(&mut second, &txn), overtake).await.0,
            clashes,
            "{later} after {earlier}"
        );
    }
}

#[tokio::test]
async fn a_slow_transaction_gets_its_turn_against_another_nodes_stream_of_writes() {
    let [busy, other] = nodes(&database(), "").await;
    let mut writers = join_all((0..4).map(|_| busy.root())).await;
    writers[0].run("CREATE counter:1 SET n = 0").await;
    let mut slow = other.root().await;
    let stream =
        join_all(writers.iter_mut().map(
            async |writer| {
                while writer.run("UPDATE ONLY counter:1 SET n += 1").await["slow"] != 3 {}
            },
        ));
    join(stream, async {
        for _ in 0..3 {
            slow.run("BEGIN; UPDATE counter:1 SET slow += 1; FOR $n IN 0..100000 { $n }; COMMIT")
                .await;
        }
    })
    .await;
    assert!(other.metric("conflicts_total").await <= 24.0, "it won by luck");
}

#[tokio::test]
async fn a_node_that_freezes_while_the_others_give_way_to_it_stalls_nobody() {
    let [busy, frozen] = nodes(&database(), "").await;
    let mut writer = busy.root().await;
    writer.run("CREATE counter:1 SET n = 0").await;
    let (mut slow, write) = (frozen.root().await, "UPDATE counter:1 SET n += 1");
    let query = format!("BEGIN; {write}; FOR $n IN 0..100000 {{ $n }}; COMMIT");
    for _ in 0..50 {
        slow.send(json!({ "method": "query", "params": [query] })).await;
    }
    let stream = async {
        loop {
            writer.run(write).await;
        }
    };
    tokio::select! {
        _ = stream => {}
        () = eventually("it pleads", async || frozen.metric("conflicts_total").await >= 2.0) => frozen.freeze().await,
    }
    busy.root().await.run(&format!("{write}; {write}")).await;
}

#[tokio::test]
async fn a_write_whose_answer_is_lost_is_committed_once() {
    let (node, relay) = behind_relay(&database(), PATIENT).await;
    let mut root = node.root().await;
    root.run("CREATE counter:1 SET n = 0; LIVE SELECT VALUE n FROM counter")
        .await;
    relay.arm(Mishap::LoseAnswer);
    let mend = async {
        relay.struck().await;
        relay.release();
    };
    let (entry, ()) = join(root.entry("UPDATE ONLY counter:1 SET n += 1", json!({})), mend).await;
    let told = root.settle().await;
    assert_eq!(
        (column(&told, "result"), &told[0]["versionstamp"]),
        (json!([1]), &entry["versionstamp"])
    );
    assert_eq!(node.metric("cluster_resends_total").await, 1.0);
}

#[tokio::test]
async fn a_write_whose_answer_stays_away_has_an_unknown_outcome() {
    let (node, relay) = behind_relay(&database(), "timeout = '4s'").await;
    let mut root = node.root().await;
    relay.arm(Mishap::LoseAnswer);
    let entry = attempt(&mut root, "CREATE t:1").await;
    assert_eq!(
        (&entry["details"]["kind"], &entry["retryable"]),
        (&json!("OutcomeUnknown"), &json!(null)),
        "{entry}"
    );
    relay.struck().await;
    relay.release();
    root.settle().await;
    assert_eq!(root.run("SELECT VALUE id FROM t").await, json!(["t:1"]));
}

#[tokio::test]
async fn a_node_that_freezes_with_the_lock_stalls_nobody_and_loses_nothing() {
    let database = database();
    let (other, (frozen, relay)) = join(node(&database, ""), behind_relay(&database, PATIENT)).await;
    let mut free = other.root().await;
    free.run("CREATE counter:1 SET n = 0").await;
    let mut stuck = frozen.root().await;
    relay.arm(Mishap::Freeze);
    let overtake = async {
        relay.struck().await;
        let holders = "SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE locktype = 'advisory' AND objid = 0 AND datname = current_database()";
        eventually("it holds the lock", async || database.run(holders) == "1").await;
        assert_eq!(free.run("UPDATE ONLY counter:1 SET n += 1").await["n"], 1);
        relay.release();
    };
    assert_eq!(
        join(stuck.run("UPDATE ONLY counter:1 SET n += 10"), overtake).await.0["n"],
        11
    );
    assert!(other.log().contains("ended a session that held the log's lock"));
}
