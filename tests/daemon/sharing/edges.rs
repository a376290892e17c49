//! A step is an indexed read that results share, so an edge costs only the results that pass through its ends.

use super::work::{App, Change, Work};

/// User `n` follows user `n + 1`, and wrote two posts, each with a comment.
fn schema(users: usize) -> String {
    format!(
        "DEFINE TABLE user PERMISSIONS FOR select FULL;
        DEFINE TABLE post PERMISSIONS FOR select WHERE !draft;
        DEFINE TABLE comment PERMISSIONS FOR select FULL;
        DEFINE FIELD post ON comment TYPE record<post> REFERENCE;
        DEFINE TABLE follows TYPE RELATION PERMISSIONS FOR select WHERE in = $auth;
        DEFINE TABLE wrote TYPE RELATION PERMISSIONS FOR select FULL;
        FOR $n IN 0..{users} {{
            LET $user = CREATE ONLY type::record('user', $n);
            RELATE $user->follows->(type::record('user', $n + 1));
            FOR $key IN [2 * $n, 2 * $n + 1] {{
                LET $post = CREATE ONLY type::record('post', $key) SET title = 'a';
                RELATE $user->wrote->$post;
                CREATE comment SET post = $post.id;
            }}
        }}"
    )
}

const FEED: &str =
    "id, ->follows->user->wrote->post.{ title, comments: count(<~comment) } AS feed FROM user WHERE id = $auth";

fn edge(from: &str, table: &str, to: &str) -> Change {
    Change::new(
        &format!("RELATE {from}->{table}:new->{to}"),
        &format!("DELETE {table}:new"),
    )
}

/// What opening a feed costs, and then each of three writes that change user 0's.
async fn costs(users: usize, viewers: usize) -> [Work; 4] {
    let mut app = App::start(&schema(users)).await;
    let opening = app.open(0, &[FEED]).await;
    for user in 1..viewers {
        app.open(user, &[FEED]).await;
    }
    let elsewhere = app.cost(&edge("user:15", "wrote", "post:2")).await;
    assert_eq!((elsewhere.evaluations, elsewhere.loads), (0, 0), "{elsewhere:?}");

    let first_hop = app.cost(&edge("user:0", "follows", "user:15")).await;
    let second_hop = app.cost(&edge("user:1", "wrote", "post:30")).await;
    let reference = app.cost(&Change::create("comment:new", "post = post:2")).await;
    for work in [first_hop, second_hop, reference] {
        assert_eq!(work.sent, 1, "{work:?}");
        // The step's own list, and the one result.
        assert_eq!(work.evaluations, 2, "{work:?}");
    }
    [opening, first_hop, second_hop, reference]
}

#[tokio::test]
async fn an_edge_costs_the_same_however_many_edges_and_results_lie_elsewhere() {
    assert_eq!(costs(20, 1).await, costs(100, 8).await);
}

#[tokio::test]
async fn users_share_a_path_whose_rules_do_not_tell_them_apart() {
    let query = "id, ->wrote->post.title AS titles FROM user WHERE id = user:3";
    let mut app = App::start(&schema(10)).await;
    app.open(0, &[query]).await;
    let second = app.open(1, &[query]).await;
    assert_eq!((second.loads, second.rows_read), (0, 0), "{second:?}");

    let work = app.cost(&edge("user:3", "wrote", "post:0")).await;
    assert_eq!((work.evaluations, work.encodings, work.sent), (2, 1, 2), "{work:?}");
}

#[tokio::test]
async fn a_rule_that_steps_from_the_user_reads_only_their_rows() {
    let rule = "DEFINE TABLE OVERWRITE post PERMISSIONS FOR select WHERE id IN $auth->follows->user->wrote->post";
    let mut app = App::start(&format!("{}; {rule}", schema(60))).await;
    let opening = app.open(0, &["* FROM post"]).await;
    assert_eq!(app.viewers[0].rows().len(), 2);
    assert!(opening.rows_read < 20, "{opening:?}");

    let granted = app.cost(&edge("user:0", "follows", "user:15")).await;
    assert!(granted.sent == 2 && granted.rows_read < 20, "{granted:?}");
}
