//! A count of distinct values works on the group that changed, and on no other.

use super::chat::{IN_SUBQUERY, Schema};
use super::for_each;
use super::work::Change;

const GROUP: usize = 30;

const QUERIES: [&str; 5] = [
    "room, array::len(array::distinct(likes)) AS kinds FROM message GROUP BY room",
    "room, count() AS messages, array::len(array::distinct(likes)) AS kinds FROM message GROUP BY room
    ORDER BY kinds DESC, room LIMIT 3",
    "array::len(array::distinct(likes)) AS kinds FROM message WHERE room = room:0 GROUP ALL",
    "id, count(SELECT likes FROM message WHERE room = $parent.id GROUP BY likes) AS kinds FROM room",
    "id, array::len(array::distinct(SELECT VALUE likes FROM message WHERE room = $parent.id)) AS kinds FROM room",
];

async fn assert_reads_one_group(definition: &str) {
    for_each(QUERIES, async |query| {
        let mut app = Schema::declared(IN_SUBQUERY).start().await;
        app.root.run(definition).await;
        for room in 0..8 {
            app.post(room, GROUP).await;
            app.join(0..1, room).await;
        }
        app.root.run("UPDATE message:r0n1 SET likes = 50").await;
        app.open(0, &[query]).await;
        let new_value = Change::create("message:new", "room = room:0, author = user:author, likes = 99");
        let last_of_its_value = Change::set("message:r0n1", "likes", "50", "0");
        let one_of_several = Change::set("message:r0n2", "likes", "2", "3");
        for (change, is_seen) in [(new_value, true), (last_of_its_value, true), (one_of_several, false)] {
            let work = app.cost(&change).await;
            assert_eq!(work.sent > 0, is_seen, "{work:?}");
            assert!(work.rows_read <= GROUP + 5, "{work:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_count_of_distinct_values_reads_at_most_one_group() {
    assert_reads_one_group("NONE").await;
}

#[tokio::test]
async fn a_count_of_distinct_values_reads_at_most_one_group_without_an_index() {
    assert_reads_one_group("REMOVE INDEX by_time ON message").await;
}
