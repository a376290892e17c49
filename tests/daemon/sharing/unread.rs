//! A change to a row or a field that no result reads costs nothing.

use super::chat::{IN_SUBQUERY, OR_PUBLIC, Schema};
use super::for_each;
use super::work::{App, Change};

const ROOMS_WITH_LATEST: &str =
    "id, (SELECT body, at FROM message WHERE room = $parent.id ORDER BY at DESC LIMIT 1) AS latest FROM room";

/// Two members of two rooms hold the query.
async fn chat(schema: Schema, definition: &str, query: &str) -> App {
    let mut app = schema.start().await;
    app.root.run(definition).await;
    for room in 0..2 {
        app.post(room, 40).await;
        app.join(0..2, room).await;
    }
    for user in 0..2 {
        app.open(user, &[query]).await;
    }
    app
}

async fn assert_costs_nothing(app: &mut App, change: Change) {
    let work = app.cost(&change).await;
    assert!(work.is_nothing(), "{work:?}");
}

async fn assert_only_the_latest_message_counts(app: &mut App) {
    assert_costs_nothing(app, Change::set("message:r0n3", "body", "'hello'", "'edited'")).await;
    assert_costs_nothing(app, Change::set("message:r0n3", "at", "3", "4")).await;
    let edit = app
        .cost(&Change::set("message:r0n39", "body", "'hello'", "'edited'"))
        .await;
    assert_eq!(edit.sent, 2);
    let revival = app.cost(&Change::set("message:r0n3", "at", "3", "100")).await;
    assert_eq!(revival.sent, 2);
}

#[tokio::test]
async fn an_old_message_is_nothing_to_a_subquery_for_the_latest_however_the_rule_is_written() {
    for_each(Schema::all(), async |schema| {
        assert_only_the_latest_message_counts(&mut chat(*schema, "NONE", ROOMS_WITH_LATEST).await).await;
    })
    .await;
}

#[tokio::test]
async fn an_old_message_is_nothing_to_a_subquery_for_the_latest_however_it_is_written() {
    let queries = [
        "room, (SELECT body, at FROM message WHERE room = $parent.room ORDER BY at DESC LIMIT 1)[0] AS latest
        FROM member WHERE user = $auth",
        "id, (SELECT * FROM ONLY message WHERE room = $parent.id ORDER BY at DESC LIMIT 1) AS latest FROM room",
        "id, (SELECT body, at, author.name AS by FROM message WHERE room = $parent.id ORDER BY at DESC LIMIT 3) AS latest
        FROM room ORDER BY id LIMIT 5",
        "id, fn::latest(id) AS latest FROM room",
    ];
    let function = "DEFINE FUNCTION fn::latest($room: record<room>) {
        RETURN SELECT body, at FROM message WHERE room = $room ORDER BY at DESC LIMIT 1
    }";
    for_each(queries, async |query| {
        assert_only_the_latest_message_counts(&mut chat(Schema::declared(IN_SUBQUERY), function, query).await).await;
    })
    .await;
}

#[tokio::test]
async fn an_old_message_is_nothing_to_a_subquery_for_the_latest_without_its_index() {
    let indexes = [
        "REMOVE INDEX by_time ON message",
        "DEFINE INDEX OVERWRITE by_time ON message FIELDS room",
    ];
    for_each(indexes, async |index| {
        let mut app = chat(Schema::declared(IN_SUBQUERY), index, ROOMS_WITH_LATEST).await;
        assert_only_the_latest_message_counts(&mut app).await;
    })
    .await;
}

#[tokio::test]
async fn a_field_of_a_linked_row_that_the_query_does_not_read_is_nothing() {
    let queries = [
        "id, room.name AS name FROM message",
        "id, at, room.name AS name FROM message WHERE room = room:0 ORDER BY at DESC LIMIT 10",
        "id, room.name AS name FROM message ORDER BY name LIMIT 10",
        "id FROM message WHERE room.name = '0'",
        "id, room.{name, public} FROM message",
        "room.name AS name, count() AS messages FROM message GROUP BY name",
        "id, (SELECT VALUE name FROM room WHERE id = $parent.room) AS name FROM message",
        "id, name FROM room",
    ];
    let schemas = [Schema::declared(OR_PUBLIC), Schema::undeclared(OR_PUBLIC)];
    let cases = queries
        .into_iter()
        .flat_map(|query| schemas.map(|schema| (schema, query)));
    for_each(cases, async |(schema, query)| {
        let mut app = chat(*schema, "NONE", query).await;
        assert_costs_nothing(&mut app, Change::set("room:0", "last_seen", "NONE", "1")).await;
        assert!(app.cost(&Change::set("room:0", "name", "'0'", "'renamed'")).await.sent > 0);
    })
    .await;
}

#[tokio::test]
async fn a_field_that_no_rule_reads_is_nothing() {
    for_each(Schema::all(), async |schema| {
        let mut app = chat(
            *schema,
            "NONE",
            "id, author.name AS by FROM message WHERE room = room:0",
        )
        .await;
        app.open(0, &["id, body FROM message"]).await;
        app.root
            .run("CREATE member:more SET user = user:0, room = room:2")
            .await;
        for record in ["room:0", "user:0", "user:author", "member:more", "message:r0n0"] {
            println!("{record}");
            assert_costs_nothing(&mut app, Change::set(record, "last_seen", "NONE", "1")).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_fetched_row_is_read_in_every_field() {
    let query = "id, room FROM message WHERE room = room:0 FETCH room";
    let mut app = chat(Schema::declared(IN_SUBQUERY), "NONE", query).await;
    assert_eq!(
        app.cost(&Change::set("room:0", "last_seen", "NONE", "1")).await.sent,
        2 * 40
    );
}
