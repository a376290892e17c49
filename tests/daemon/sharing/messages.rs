//! A message or a reaction is worked out once for those who see it, and not at all for the others.

use super::chat::{IN_SUBQUERY, OR_PUBLIC, Schema, latest, new_message, screen};
use super::for_each;
use super::work::{App, Change, Work};

/// Users from this one on are no members of room 0.
const OUTSIDERS: usize = 1000;

/// Rooms 0 to 3 have messages. The members of room 0 differ in which other rooms they have joined.
async fn chat(schema: Schema, members: usize) -> App {
    let mut app = schema.start().await;
    for room in 0..4 {
        app.post(room, 30).await;
    }
    app.join(0..members, 0).await;
    app.join(1..members / 2, 4).await;
    app.join(2..members, 5).await;
    for room in 1..4 {
        app.join(OUTSIDERS + room..OUTSIDERS + room + 1, room).await;
    }
    app
}

/// Adds a viewer to each of the rooms 1 to 3.
async fn open_other_rooms(app: &mut App, query: fn(usize) -> String) {
    for room in 1..4 {
        app.open(OUTSIDERS + room, &[query(room)]).await;
    }
}

/// Requires that a change in room 0 costs the same with one viewer as with all members and other rooms' viewers.
async fn assert_shared(schema: Schema, members: usize, query: fn(usize) -> String, change: &Change) -> Work {
    let mut app = chat(schema, members).await;
    app.open(0, &[query(0)]).await;
    let alone = app.cost(change).await;
    assert!(alone.sent > 0 && alone.evaluations > 0, "{alone:?}");

    for user in 1..members {
        app.open(user, &[query(0)]).await;
    }
    open_other_rooms(&mut app, query).await;
    let together = app.cost(change).await;
    assert_eq!(together.without_sending(), alone.without_sending());
    assert_eq!(together.sent, members * alone.sent);
    assert_eq!(together.encodings, 1);
    together
}

/// Requires that viewers of other rooms add nothing to the cost of a change in room 0.
async fn assert_others_rest(schema: Schema, query: fn(usize) -> String, change: &Change) {
    let mut app = chat(schema, 4).await;
    app.open(0, &[query(0)]).await;
    let alone = app.cost(change).await;
    assert!(alone.sent > 0, "{alone:?}");
    open_other_rooms(&mut app, query).await;
    assert_eq!(app.cost(change).await, alone);
}

#[tokio::test]
async fn a_message_for_200_members_is_evaluated_and_encoded_once() {
    let work = assert_shared(Schema::declared(IN_SUBQUERY), 200, latest, &new_message(0)).await;
    assert_eq!(work.evaluations, 1);
}

#[tokio::test]
async fn a_message_is_evaluated_once_however_the_rule_is_written() {
    for_each(Schema::all(), async |schema| {
        assert_shared(*schema, 6, screen, &new_message(0)).await;
    })
    .await;
}

#[tokio::test]
async fn a_message_is_evaluated_once_for_each_kind_of_query() {
    let queries: [fn(usize) -> String; 5] = [
        |room| format!("* FROM message WHERE room = room:{room}"),
        |room| format!("DIFF FROM message WHERE room = room:{room} AND at > 20"),
        |room| format!("* FROM message WHERE room = type::record('room', {room}) FETCH author, room"),
        |room| format!("count() FROM message WHERE room = room:{room} GROUP ALL"),
        |room| {
            format!("id, count(SELECT id FROM message WHERE room = $parent.id) AS n FROM room WHERE id = room:{room}")
        },
    ];
    for_each(0..queries.len(), async |at| {
        assert_shared(Schema::declared(OR_PUBLIC), 6, queries[*at], &new_message(0)).await;
    })
    .await;
}

#[tokio::test]
async fn a_message_is_evaluated_once_for_plain_live_queries() {
    for_each(
        [Schema::declared(IN_SUBQUERY), Schema::undeclared(OR_PUBLIC)],
        async |schema| {
            let mut app = chat(*schema, 6).await;
            let mut clients = Vec::new();
            for user in (0..6).chain([OUTSIDERS + 1]) {
                let mut client = app.daemon.user(&format!("user:{user}")).await;
                client
                    .run("LIVE SELECT VALUE body FROM message WHERE room = room:0")
                    .await;
                client.settle().await;
                clients.push(client);
            }
            let before = app.work().await;
            app.root
                .run("CREATE message SET room = room:0, author = user:author, body = 'new'")
                .await;
            let mut heard = Vec::new();
            for client in &mut clients {
                heard.push(client.settle().await.len());
            }
            let work = app.work().await - before;
            assert_eq!(heard, [1, 1, 1, 1, 1, 1, 0]);
            assert_eq!(work.encodings, 1, "{work:?}");
        },
    )
    .await;
}

#[tokio::test]
async fn admins_who_see_more_share_a_second_result() {
    let mut app = chat(Schema::declared(IN_SUBQUERY), 8).await;
    app.root
        .run(
            "DEFINE TABLE OVERWRITE message PERMISSIONS FOR select
                WHERE room IN (SELECT VALUE room FROM member WHERE user = $auth) AND (deleted != true OR $auth.role = 'admin');
            UPDATE user:0, user:1, user:2 SET role = 'admin';
            UPDATE message:r0n29 SET deleted = true",
        )
        .await;
    for user in 0..8 {
        app.open(user, &[latest(0)]).await;
    }
    let message = app.cost(&new_message(0)).await;
    assert_eq!([message.evaluations, message.encodings], [2, 2], "{message:?}");

    let promotion = app.cost(&Change::set("user:7", "role", "'guest'", "'admin'")).await;
    assert_eq!(promotion.sent, 2, "the deleted message enters, and the oldest leaves");
    assert!(
        promotion.rows_read < 10,
        "the admins' result is loaded already: {promotion:?}"
    );
}

#[tokio::test]
async fn a_message_does_not_wake_those_who_watch_all_of_their_other_rooms() {
    for_each(Schema::all(), async |schema| {
        assert_others_rest(
            *schema,
            |_| "* FROM message ORDER BY at DESC LIMIT 10".into(),
            &new_message(0),
        )
        .await;
    })
    .await;
}

#[tokio::test]
async fn a_message_does_not_wake_the_room_lists_of_others() {
    let list = |_| {
        "room, room.name AS name, count(SELECT id FROM message WHERE room = $parent.room AND at > $parent.last_read) AS unread,
        (SELECT body, at FROM message WHERE room = $parent.room ORDER BY at DESC LIMIT 1)[0] AS latest
        FROM member WHERE user = $auth ORDER BY name"
            .into()
    };
    for_each(Schema::all(), async |schema| {
        assert_others_rest(*schema, list, &new_message(0)).await
    })
    .await;
}

fn new_reaction(message: &str) -> Change {
    Change::create("reaction:new", &format!("message = {message}, emoji = 'up'"))
}

#[tokio::test]
async fn a_reaction_is_counted_once_for_the_viewers_of_its_message() {
    for_each(Schema::all(), async |schema| {
        assert_shared(*schema, 6, screen, &new_reaction("message:r0n29")).await;
    })
    .await;
}

#[tokio::test]
async fn a_reaction_is_listed_once_for_the_viewers_of_its_message() {
    let reactions = |room| format!("* FROM reaction WHERE message = message:r{room}n29");
    for_each(Schema::all(), async |schema| {
        assert_shared(*schema, 6, reactions, &new_reaction("message:r0n29")).await;
    })
    .await;
}

#[tokio::test]
async fn a_reaction_does_not_wake_those_who_watch_the_reactions_of_another_room() {
    let reactions = |room| format!("* FROM reaction WHERE message.room = room:{room}");
    for_each(Schema::all(), async |schema| {
        assert_others_rest(*schema, reactions, &new_reaction("message:r0n29")).await;
    })
    .await;
}

#[tokio::test]
async fn a_reaction_does_not_wake_those_who_watch_all_the_reactions_that_they_may() {
    for_each(Schema::all(), async |schema| {
        assert_others_rest(*schema, |_| "* FROM reaction".into(), &new_reaction("message:r0n29")).await;
    })
    .await;
}

#[tokio::test]
async fn a_reaction_to_a_message_that_nobody_has_in_view_costs_nothing() {
    for_each(Schema::all(), async |schema| {
        let mut app = chat(*schema, 4).await;
        app.open(0, &[screen(0)]).await;
        open_other_rooms(&mut app, screen).await;
        let work = app.cost(&new_reaction("message:r0n0")).await;
        assert!(work.is_nothing(), "{work:?}");
    })
    .await;
}
