//! Many users open the same permitted result, and the table is read once.

use futures_util::future::join_all;

use super::chat::{IN_SUBQUERY, OR_PUBLIC, Schema};
use super::for_each;
use super::work::{App, Viewer};
use crate::support::replica::Held;

const ROWS: usize = 600;

/// No index spares any of these from reading the whole room.
const WINDOW: &str = "* FROM message WHERE room = room:0 ORDER BY likes DESC, at LIMIT 10";
const QUERIES: [&str; 5] = [
    WINDOW,
    "id, at FROM message WHERE room = room:0 AND at % 100 = 0",
    "likes, count() AS messages FROM message WHERE room = room:0 GROUP BY likes",
    "id, count(SELECT id FROM message WHERE room = $parent.id) AS messages FROM room WHERE id = room:0",
    "* FROM message ORDER BY likes DESC, at LIMIT 10",
];
/// Each user has their own result, but all have the same subquery.
const ROOM_LIST: &str =
    "room, count(SELECT id FROM message WHERE room = $parent.room) AS messages FROM member WHERE user = $auth";

async fn chat(schema: Schema, users: usize) -> App {
    let mut app = schema.start().await;
    app.post(0, ROWS).await;
    app.join(0..users, 0).await;
    app
}

/// Connects each user, and then all subscribe at once. Gives the rows that this read.
async fn hold_at_once(app: &mut App, results: Vec<(usize, Held)>) -> usize {
    let mut viewers = Vec::new();
    for (user, _) in &results {
        viewers.push(Viewer::connect(&app.daemon, *user).await);
    }
    let before = app.work().await;
    join_all(
        viewers
            .iter_mut()
            .zip(results)
            .map(|(viewer, (_, held))| viewer.hold(held)),
    )
    .await;
    app.viewers.extend(viewers);
    (app.work().await - before).rows_read
}

async fn open_at_once(app: &mut App, query: &str, users: usize) -> usize {
    hold_at_once(app, (0..users).map(|user| (user, Held::new(query))).collect()).await
}

/// All have the same rights, so one SELECT judges them all.
async fn verify_alike(app: &mut App) {
    let first = &mut app.viewers[0];
    let select = first.replica.results.values().next().unwrap().select();
    let selected = first.client.run(&select).await;
    assert_ne!(selected, serde_json::json!([]));
    for viewer in &mut app.viewers {
        viewer.catch_up().await;
        for held in viewer.replica.results.values() {
            assert_eq!(held.check(&selected), Ok(()));
        }
    }
}

/// The users' own questions, such as their memberships, together read less than the table has.
#[track_caller]
fn assert_read_at_most(times: usize, rows_read: usize) {
    assert!(
        rows_read < (times + 1) * ROWS,
        "{rows_read} rows were read, of a table of {ROWS}"
    );
}

#[tokio::test]
async fn a_hundred_users_one_after_another_read_the_table_once() {
    let mut app = chat(Schema::declared(IN_SUBQUERY), 100).await;
    let mut rows_read = 0;
    for user in 0..100 {
        rows_read += app.open(user, &[WINDOW]).await.rows_read;
    }
    assert!(rows_read >= ROWS);
    assert_read_at_most(1, rows_read);
    verify_alike(&mut app).await;
}

#[tokio::test]
async fn a_hundred_users_at_once_read_the_table_once() {
    let mut app = chat(Schema::declared(IN_SUBQUERY), 100).await;
    assert_read_at_most(1, open_at_once(&mut app, WINDOW, 100).await);
    assert_eq!(app.daemon.metric("flows").await, 1.0);
    verify_alike(&mut app).await;
}

#[tokio::test]
async fn the_table_is_read_once_however_the_rule_is_written() {
    for_each(Schema::all(), async |schema| {
        let mut app = chat(*schema, 8).await;
        // Their rights differ in other rooms.
        app.join(0..3, 1).await;
        assert_read_at_most(1, open_at_once(&mut app, WINDOW, 8).await);
        verify_alike(&mut app).await;
    })
    .await;
}

#[tokio::test]
async fn the_table_is_read_once_for_each_kind_of_query() {
    for_each(QUERIES.into_iter().chain([ROOM_LIST]), async |query| {
        let mut app = chat(Schema::declared(IN_SUBQUERY), 8).await;
        let mut rows_read = open_at_once(&mut app, query, 4).await;
        for user in 4..8 {
            // So that each loads at another commit.
            app.write("UPSERT other:1 SET n += 1").await;
            rows_read += app.open(user, &[query]).await.rows_read;
        }
        assert_read_at_most(1, rows_read);
        verify_alike(&mut app).await;
    })
    .await;
}

#[tokio::test]
async fn members_and_visitors_of_a_public_room_share_one_read() {
    let mut app = chat(Schema::declared(OR_PUBLIC), 4).await;
    app.join(4..8, 1).await;
    app.root.run("UPDATE room:0 SET public = true").await;
    assert_read_at_most(1, open_at_once(&mut app, WINDOW, 8).await);
    verify_alike(&mut app).await;
}

#[tokio::test]
async fn an_outsider_gets_nothing_of_a_result_that_is_loaded() {
    for_each(Schema::all(), async |schema| {
        let mut app = schema.start().await;
        app.post(0, 20).await;
        app.join(0..1, 0).await;
        app.join(1..2, 1).await;
        app.open(0, &QUERIES[..4]).await;
        app.open(1, &QUERIES[..4]).await;
        app.write("UPDATE message:r0n0 SET likes = 99").await;
        assert!(app.viewers[1].rows().is_empty());
        app.verify().await;
    })
    .await;
}

#[tokio::test]
async fn a_new_field_reads_the_table_at_most_once_more() {
    for_each(QUERIES.into_iter().chain([ROOM_LIST]), async |query| {
        let mut app = chat(Schema::declared(IN_SUBQUERY), 20).await;
        open_at_once(&mut app, query, 20).await;
        for field in [
            "note ON message TYPE option<string>",
            "body ON message PERMISSIONS FOR select WHERE likes > 3",
        ] {
            let work = app.write(&format!("DEFINE FIELD {field}")).await;
            assert_read_at_most(1, work.rows_read);
            verify_alike(&mut app).await;
        }
    })
    .await;
}

const EDIT: &str = "UPDATE message:r0n0 SET likes += 100, at += 100";

fn disconnect(mut viewer: Viewer) -> (usize, Held) {
    (viewer.user, viewer.replica.disconnect().remove(0))
}

#[tokio::test]
async fn users_who_resume_together_read_the_table_at_most_once_more() {
    for_each(QUERIES, async |query| {
        let mut app = chat(Schema::declared(IN_SUBQUERY), 20).await;
        open_at_once(&mut app, query, 20).await;
        // One stays, so the result is still loaded when the others come back.
        let away = app.viewers.drain(1..).map(disconnect).collect();
        app.write(EDIT).await;
        assert_read_at_most(1, hold_at_once(&mut app, away).await);
        verify_alike(&mut app).await;
    })
    .await;
}

#[tokio::test]
async fn users_who_resume_after_a_restart_load_the_result_and_read_it_at_most_once_more() {
    for_each(QUERIES, async |query| {
        let mut app = chat(Schema::declared(IN_SUBQUERY), 20).await;
        open_at_once(&mut app, query, 20).await;
        let away = app.viewers.drain(..).map(disconnect).collect();
        app.write(EDIT).await;
        // Without fsync, only a clean stop keeps the cursors good.
        app.daemon.signal("TERM");
        while app.root.frame().await.is_ok() {}
        app.daemon.exited().await;
        app.daemon.restart().await;
        assert_read_at_most(2, hold_at_once(&mut app, away).await);
        verify_alike(&mut app).await;
    })
    .await;
}
