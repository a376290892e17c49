//! A rule inside `fn::` costs what it costs written out.

use serde_json::Value;

use super::chat::{COUNTED, IN_ARRAY, IN_SUBQUERY, OR_PUBLIC, Schema, new_member, new_message, screen};
use super::for_each;
use super::work::{Change, Work};

const FUNCTIONS: &str = "
    DEFINE FUNCTION fn::counted($room: record<room>) {
        RETURN count(SELECT id FROM member WHERE room = $room AND user = $auth) > 0
    };
    DEFINE FUNCTION fn::listed($room: record<room>) { $auth IN $room.members };
    DEFINE FUNCTION fn::may_read($room: record<room>) -> bool { RETURN $room.public = true OR fn::is_member($room) };
    DEFINE FUNCTION fn::with_let($room: record<room>) {
        LET $mine = SELECT VALUE room FROM member WHERE user = $auth;
        RETURN $room IN $mine
    };
    DEFINE FUNCTION fn::belongs($user: record<user>, $room: record<room>) {
        RETURN $room IN (SELECT VALUE room FROM member WHERE user = $user)
    }";

/// Each call, with the rule that it stands for.
const CALLS: [(&str, &str); 7] = [
    ("fn::is_member(room)", IN_SUBQUERY),
    ("room IN fn::my_rooms()", IN_SUBQUERY),
    ("fn::with_let(room)", IN_SUBQUERY),
    ("fn::belongs($auth, room)", IN_SUBQUERY),
    ("fn::may_read(room)", OR_PUBLIC),
    ("fn::counted(room)", COUNTED),
    ("fn::listed(room)", IN_ARRAY),
];

/// What EXPLAIN says under a rule for messages, and the work of some steps.
async fn measure(rule: &str, query: &str) -> ([Value; 3], Vec<Work>) {
    let mut app = Schema::declared(IN_SUBQUERY).start().await;
    app.root
        .run(&format!(
            "{FUNCTIONS}; DEFINE TABLE OVERWRITE reaction PERMISSIONS FULL;
            DEFINE TABLE OVERWRITE message PERMISSIONS FOR select WHERE {rule}"
        ))
        .await;
    for room in 0..3 {
        app.post(room, 15).await;
    }
    app.join(0..3, 0).await;
    app.join(3..4, 1).await;
    let mut steps = Vec::new();
    for user in 0..4 {
        steps.push(app.open(user, &[query]).await);
    }
    let renaming = Change::set("user:0", "name", "'a'", "'b'");
    for change in [new_message(0), new_message(2), renaming, new_member(3, 0)] {
        steps.push(app.cost(&change).await);
    }
    let plan = app.viewers[0]
        .client
        .run(&format!("EXPLAIN LIVE SELECT {query} SYNC"))
        .await;
    (
        ["indexed", "shared", "incremental"].map(|field| plan[field].clone()),
        steps,
    )
}

async fn assert_as_if_inlined(query: &str) {
    for_each(CALLS, async |(call, rule)| {
        let called = measure(call, query).await;
        let inlined = measure(&rule.replace("{room}", "room"), query).await;
        assert_eq!(called, inlined);
    })
    .await;
}

#[tokio::test]
async fn a_rule_in_a_function_costs_the_same_for_one_room() {
    assert_as_if_inlined(&screen(0)).await;
}

#[tokio::test]
async fn a_rule_in_a_function_costs_the_same_for_all_rooms() {
    assert_as_if_inlined("* FROM message").await;
}
