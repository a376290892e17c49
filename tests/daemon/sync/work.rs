//! A change costs what it changes, whatever the size of the table. Work is counted, never timed.

use serde_json::json;

use super::{holding, told};
use crate::support::{Client, Daemon, until_all_is_freed, until_metric};

const SCHEMA: &str = "DEFINE TABLE user PERMISSIONS FULL; DEFINE TABLE member PERMISSIONS FOR select WHERE user = $auth;
    DEFINE TABLE post PERMISSIONS FOR select WHERE room IN (SELECT VALUE room FROM member WHERE user = $auth);
    DEFINE INDEX room ON post FIELDS room, n; DEFINE INDEX user ON member FIELDS user;
    CREATE user:ann, user:bob SET name = 'a';
    FOR $n IN 0..50 { CREATE type::record('post', -1 - $n) SET room = $n % 2 + 1, n = $n, author = IF $n < 6 { user:ann } ELSE { user:bob } };
    FOR $n IN 0..8 { CREATE member SET user = type::record('user', $n), room = IF $n < 3 { 1 } ELSE { 3 }, last_read = 0 };
    CREATE member SET user = user:big, room = 0, last_read = 0";

const UNREAD: &str =
    "room, count(SELECT id FROM post WHERE room = $parent.room AND n > $parent.last_read) AS unread FROM member";

/// Rows read, candidates, refolds, and changes that subscribers were sent.
type Work = [usize; 4];

async fn counters(daemon: &Daemon) -> Work {
    let mut counters = Work::default();
    for (counter, name) in counters
        .iter_mut()
        .zip(["rows_read", "candidates", "refolds", "parkings"])
    {
        *counter = daemon.metric(&format!("{name}_total")).await as usize;
    }
    counters
}

/// The work of `writes`, which leave the data as it was, while each of `users` holds `query`.
async fn work(daemon: &Daemon, users: &[&str], query: &str, writes: &[&str]) -> Work {
    let mut root = daemon.root().await;
    loop {
        until_all_is_freed(daemon).await;
        let (mut held, mut sent) = (Vec::new(), 0);
        for user in users {
            held.push(holding(daemon.user(&format!("user:{user}")).await, &[query]).await);
        }
        let before = counters(daemon).await;
        for write in writes {
            root.run(write).await;
            for (client, replica) in &mut held {
                sent += told(&replica.catch_up(client).await).len();
            }
        }
        let after = counters(daemon).await;
        // On a busy machine a connection can be parked for time that was not its own, and then reads afresh.
        if after[3] == before[3] {
            return [after[0] - before[0], after[1] - before[1], after[2] - before[2], sent];
        }
    }
}

async fn costs(daemon: &Daemon) -> [Work; 6] {
    let post = |room| format!("CREATE post:new SET room = {room}, n = 1000000, author = user:ann");
    let (in_big_room, in_small_room) = ([&post(0), "DELETE post:new"], [&post(1), "DELETE post:new"]);
    let refill = ["UPDATE post:0..30 SET room = 9", "UPDATE post:0..30 SET room = 0"];
    let rename = ["UPDATE user:ann SET name = 'b'", "UPDATE user:ann SET name = 'a'"];
    let join = ["CREATE member:new SET user = user:0, room = 2", "DELETE member:new"];
    let top = "* FROM post ORDER BY n LIMIT 10 FETCH author";
    [
        work(daemon, &["big"], top, &refill).await,
        work(daemon, &["big"], "count() FROM post GROUP ALL", &in_big_room).await,
        work(daemon, &["big"], UNREAD, &in_big_room).await,
        work(
            daemon,
            &["0", "1", "2", "3", "4", "5", "6", "7"],
            UNREAD,
            &in_small_room,
        )
        .await,
        work(daemon, &["0"], "* FROM post FETCH author", &rename).await,
        work(daemon, &["0"], "* FROM post", &join).await,
    ]
}

async fn grow(root: &mut Client, rows: std::ops::Range<usize>) {
    for first in rows.step_by(1000) {
        let script =
            "FOR $n IN $first..($first + 1000) { CREATE type::record('post', $n) SET room = 0, n = $n RETURN NONE }";
        root.run_with(script, json!({ "first": first })).await;
    }
}

#[tokio::test]
async fn a_write_costs_the_same_on_100_000_rows_as_on_1_000() {
    let daemon =
        Daemon::with_config("storage.sync = false\nlimits.query_timeout = '10m'\nserver.stall_timeout = '10m'").await;
    let mut root = daemon.root().await;
    // Heartbeats show that a long statement is still alive.
    root.hello().await;
    root.run(SCHEMA).await;
    grow(&mut root, 0..1000).await;
    let small = costs(&daemon).await;
    println!("{small:?}");
    let [top, count, unread, members, rename, join] = small;
    assert_eq!([top[3], count[3], unread[3]], [40, 2, 2]);
    assert!(count[0] <= 4 && unread[0] <= 10, "{small:?}");
    assert_eq!(
        members[1..],
        [2, 0, 2 * 3],
        "three of the eight are in that room, and share its count"
    );
    assert!(
        rename[3] == 2 * 3 && rename[0] < 25,
        "three of the 25 posts are hers: {rename:?}"
    );
    assert!(
        join[2..] == [2, 2 * 25] && join[0] < 2 * 25 + 10,
        "the room has 25 posts: {join:?}"
    );
    grow(&mut root, 1000..100_000).await;
    assert_eq!(costs(&daemon).await, small);

    until_metric(&daemon, "subscriptions", 0.0).await;
    let mut watcher = daemon.user("user:big").await;
    watcher.hello().await;
    watcher.run("LIVE SELECT seen FROM post SYNC").await;
    assert_eq!(read_to_checkpoint(&mut watcher, "enter").await, 100_000);
    assert!(
        daemon.metric("flow_state_bytes").await < 10_000.0,
        "a filter keeps no rows"
    );
    root.run("UPDATE post SET seen = true RETURN NONE").await;
    assert_eq!(read_to_checkpoint(&mut watcher, "update").await, 100_000);
}

/// Counts changes up to the first checkpoint that speaks for them. Their frames must be of bounded size.
async fn read_to_checkpoint(client: &mut Client, op: &str) -> usize {
    let (mut count, mut is_ready) = (0, op != "enter");
    loop {
        let frame = client.notification().await;
        is_ready |= frame["action"] == "READY";
        match frame["changes"].as_array() {
            Some(changes) => {
                assert!(changes.len() < 5000 && changes.iter().all(|change| change["op"] == op));
                count += changes.len();
            }
            None if frame["action"] == "CHECKPOINT" && is_ready && count > 0 => return count,
            None => assert!(frame.get("reason").is_none(), "{frame}"),
        }
    }
}
