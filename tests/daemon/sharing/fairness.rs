//! What one user opens makes nobody else's queries slower, and is charged to nobody else.

use serde_json::Value;

use super::for_each;
use super::work::{App, CONFIG, Change, Viewer};
use crate::support::replica::Held;
use crate::support::{Client, eventually};

const SCHEMA: &str = "DEFINE TABLE item PERMISSIONS FULL";

/// A filter for each subset of ten fields, so that no two have the same shape.
fn shape(n: usize) -> String {
    let fields = (0..10).filter(|field| n & (1 << field) != 0);
    let tests: Vec<_> = fields.map(|field| format!("f{field} = 1")).collect();
    tests.join(" AND ")
}

/// Twenty users each watch a room of their own.
async fn open_rooms(app: &mut App) {
    for user in 1..=20 {
        app.open(user, &[format!("* FROM item WHERE room = {user} AND at > 0")])
            .await;
    }
}

async fn subscriptions_of(root: &mut Client, user: &str) -> Vec<Value> {
    let info = root.run("INFO FOR LIVE").await;
    let all = info["subscriptions"].as_array().unwrap();
    all.iter()
        .filter(|subscription| subscription["identity"] == user)
        .cloned()
        .collect()
}

#[tokio::test]
async fn a_thousand_shapes_of_one_user_leave_the_others_queries_indexed() {
    let item = Change::create("item:new", "room = 1, at = 1");
    let mut quiet = App::start(SCHEMA).await;
    open_rooms(&mut quiet).await;
    let usual = quiet.cost(&item).await;
    assert_eq!([usual.candidates, usual.sent], [1, 1]);

    for_each(["", "SYNC"], async |kind| {
        let mut app = App::start(SCHEMA).await;
        let mut hog = app.daemon.user("user:0").await;
        hog.hello().await;
        let statements = (1..=1000).map(|n| format!("LIVE SELECT id FROM item WHERE {} {kind};", shape(n)));
        hog.run(&statements.collect::<String>()).await;
        eventually("all are loaded", async || app.daemon.metric("flows").await == 1000.0).await;
        hog.settle().await;

        // The hog's own queries may be tested against the item. What the others add to that must be as usual.
        let before = app.work().await;
        app.root.run("CREATE item:first SET room = 99, at = 1").await;
        hog.settle().await;
        let of_the_hog = app.work().await - before;
        open_rooms(&mut app).await;
        let before = app.work().await;
        let sent = app.write("CREATE item:second SET room = 1, at = 1").await.sent;
        hog.settle().await;
        let of_all = app.work().await - before;
        assert_eq!(sent, 1);
        assert!(
            of_all.candidates <= of_the_hog.candidates + usual.candidates,
            "{of_the_hog:?} {of_all:?}"
        );
        app.verify().await;
    })
    .await;
}

#[tokio::test]
async fn a_result_is_not_held_up_by_the_costly_queries_of_the_user_who_opened_it_first() {
    let mut app = App::start(&format!(
        "{SCHEMA}; DEFINE PARAM $hash VALUE crypto::argon2::generate('7')"
    ))
    .await;
    let shared = "count() FROM item GROUP ALL";
    app.open(
        0,
        &[shared, "id FROM item WHERE crypto::argon2::compare($hash, <string> n)"],
    )
    .await;
    let _hog = app.viewers.pop();
    app.open(1, &[shared]).await;

    // Hours of work for the first.
    app.root.run("FOR $n IN 0..3000 { CREATE item SET n = $n }").await;
    app.verify().await;
    assert_eq!(app.write("CREATE item SET n = 0").await.sent, 1);
    app.verify().await;
    let [subscription] = &subscriptions_of(&mut app.root, "user:1").await[..] else {
        panic!("it has one")
    };
    assert_eq!(subscription["parked"], false);
}

/// A result that must keep every group. Each `n` gives another result of the same size.
fn large(n: usize) -> String {
    format!("text, count() AS n{n} FROM item GROUP BY text")
}

/// An app in which one user may keep two and a half large results.
async fn with_room_for_two() -> App {
    let rows = "FOR $n IN 0..300 { CREATE item SET text = string::repeat('x', 500) + <string> $n }";
    let mut app = App::start(&format!("{SCHEMA}; {rows}")).await;
    app.open(0, &[large(0)]).await;
    let limit = app.daemon.metric("flow_state_bytes").await as usize * 5 / 2;
    app.viewers.clear();
    std::fs::write(
        app.daemon.path("config.toml"),
        format!("{CONFIG}limits.state_per_identity = '{limit}B'"),
    )
    .unwrap();
    app.daemon.restart().await;
    app.root = app.daemon.root().await;
    app
}

/// Subscribes, and says whether the result was loaded or was too costly.
async fn is_afforded(viewer: &mut Viewer, query: &str) -> bool {
    let id = viewer.replica.subscribe(&mut viewer.client, Held::new(query)).await;
    loop {
        let frame = viewer.client.notification().await;
        if frame["reason"] == "TOO_COSTLY" {
            return false;
        }
        viewer.replica.take(&frame).unwrap();
        if viewer.replica.results[&id].is_ready() {
            return true;
        }
    }
}

#[tokio::test]
async fn the_state_of_a_shared_result_is_charged_in_shares() {
    let mut app = with_room_for_two().await;
    for user in 0..5 {
        app.viewers.push(Viewer::connect(&app.daemon, user).await);
    }
    // The same user is first each time, and could not keep four alone.
    for n in 0..4 {
        for viewer in &mut app.viewers {
            assert!(is_afforded(viewer, &large(n)).await, "result {n}");
        }
    }
    app.write("CREATE item SET text = 'a'").await;
    app.verify().await;

    let mut loner = Viewer::connect(&app.daemon, 9).await;
    assert!(is_afforded(&mut loner, &large(10)).await);
    assert!(is_afforded(&mut loner, &large(11)).await);
    assert!(!is_afforded(&mut loner, &large(12)).await);
    app.verify().await;
}

#[tokio::test]
async fn the_first_user_of_a_result_stops_paying_when_they_leave_it() {
    let mut app = with_room_for_two().await;
    app.open(0, &[large(0), large(1)]).await;
    app.open(1, &[large(0), large(1)]).await;
    app.viewers.remove(0);
    eventually("the first has left", async || {
        app.daemon.metric("subscriptions").await == 2.0
    })
    .await;

    app.open(0, &[large(2), large(3)]).await;
    app.write("CREATE item SET text = 'a'").await;
    app.verify().await;
    assert!(
        !is_afforded(&mut app.viewers[0], &large(4)).await,
        "the one who stayed pays for both"
    );
}
