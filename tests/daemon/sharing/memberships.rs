//! What it costs to join or leave a room, and to be in a room with many members.

use super::chat::{IN_ARRAY, Schema, latest, list_of, new_member, new_message, screen};
use super::for_each;
use super::work::{App, Change};

const QUERIES: usize = 20;
const MEMBERSHIPS: usize = 100;
const NEW_ROWS: usize = 5;

/// User 0 is in many rooms, of which room 0 is large. They are not yet in room 1, and never in the large room 2.
async fn chat(schema: Schema) -> App {
    let mut app = schema.start().await;
    app.post(0, 150).await;
    app.post(1, NEW_ROWS).await;
    app.post(2, 150).await;
    app.join(0..1, 0).await;
    let more_rooms = format!(
        "FOR $n IN 1..{MEMBERSHIPS} {{
            LET $room = type::record('room', 100 + $n);
            CREATE $room SET public = false, members = [user:0];
            CREATE member SET user = user:0, room = $room
        }}"
    );
    app.root.run(&more_rooms).await;
    app
}

#[tokio::test]
async fn joining_reads_the_memberships_once_and_only_that_rooms_rows() {
    let query = |n: usize| match n % 3 {
        0 => format!("id, at + {n} AS n FROM message WHERE likes = 0"),
        1 => format!("id, at, {n} AS n FROM message ORDER BY at LIMIT 10"),
        _ => format!("count() AS n{n} FROM message GROUP ALL"),
    };
    let queries: Vec<_> = (0..QUERIES).map(query).collect();
    for_each(Schema::all(), async |schema| {
        let mut app = chat(*schema).await;
        app.open(0, &queries).await;
        let joining = app.cost(&new_member(0, 1)).await;
        assert!(joining.sent >= QUERIES, "{joining:?}");
        // Each query may read the room and its messages, before and after.
        assert!(
            joining.rows_read <= MEMBERSHIPS + QUERIES * 2 * (NEW_ROWS + 2),
            "{joining:?}"
        );
    })
    .await;
}

#[tokio::test]
async fn joining_and_leaving_cost_nothing_for_the_queries_of_other_rooms() {
    let rooms = [0, 1].into_iter().chain(101..).take(QUERIES);
    let queries: Vec<_> = rooms.map(latest).collect();
    for_each(Schema::all(), async |schema| {
        let mut app = chat(*schema).await;
        app.open(0, &queries).await;
        let joining = app.cost(&new_member(0, 1)).await;
        app.write("CREATE member:new SET user = user:0, room = room:1; UPDATE room:1 SET members += user:0")
            .await;
        let leaving = app.cost(&new_member(0, 1).reversed()).await;
        for work in [joining, leaving] {
            assert_eq!(work.sent, NEW_ROWS);
            assert!(work.rows_read <= MEMBERSHIPS + 2 * NEW_ROWS + 10, "{work:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn joining_a_room_that_others_have_open_reads_none_of_its_messages() {
    for_each(Schema::all(), async |schema| {
        let mut app = schema.start().await;
        app.post(0, 100).await;
        app.join(0..3, 0).await;
        app.join(3..4, 1).await;
        for user in 0..4 {
            app.open(
                user,
                &["likes, count() AS messages FROM message WHERE room = room:0 GROUP BY likes"],
            )
            .await;
        }
        let joining = app.cost(&new_member(3, 0)).await;
        assert_eq!(joining.sent, 7);
        assert!(joining.rows_read < 30, "{joining:?}");
    })
    .await;
}

const LISTENERS: usize = 5;

/// Room 0 lists this many members, of whom the first few hold the query.
async fn room_of(schema: Schema, members: usize, query: &str) -> App {
    let mut app = schema.start().await;
    app.post(0, 30).await;
    app.join(0..LISTENERS, 0).await;
    let all = list_of(0..members);
    app.root
        .run(&format!("UPDATE room:0 SET members = {all} RETURN NONE"))
        .await;
    for user in 0..LISTENERS {
        app.open(user, &[query]).await;
    }
    app
}

#[tokio::test]
async fn forty_times_the_members_make_a_message_no_dearer_and_a_change_of_members_at_most_forty_times() {
    let schemas = [
        Schema::declared(IN_ARRAY),
        Schema::undeclared(IN_ARRAY),
        Schema::declared("{room}.members CONTAINS $auth"),
    ];
    let queries = [screen(0), "* FROM message ORDER BY at DESC LIMIT 10".into()];
    let cases = schemas
        .into_iter()
        .flat_map(|schema| queries.clone().map(|query| (schema, query)));
    for_each(cases, async |(schema, query)| {
        let mut small = room_of(*schema, 25, query).await;
        let mut large = room_of(*schema, 40 * 25, query).await;
        let message = small.cost(&new_message(0)).await;
        assert_eq!(message.sent, 2 * LISTENERS);
        assert_eq!(large.cost(&new_message(0)).await, message);

        let stranger_joins = Change::new(
            "UPDATE room:0 SET members += user:new",
            "UPDATE room:0 SET members -= user:new",
        );
        let listener_leaves = Change::new(
            "UPDATE room:0 SET members -= user:0",
            "UPDATE room:0 SET members += user:0",
        );
        for (change, sent) in [(stranger_joins, 0), (listener_leaves, 10)] {
            let few = small.cost(&change).await;
            let many = large.cost(&change).await;
            assert_eq!([few.sent, many.sent], [sent, sent]);
            assert!(many.rows_read <= 40 * few.rows_read, "{few:?} {many:?}");
            assert!(many.candidates <= 40 * few.candidates, "{few:?} {many:?}");
            assert!(many.evaluations <= 40 * few.evaluations, "{few:?} {many:?}");
        }
    })
    .await;
}
