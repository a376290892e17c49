//! A change of a grant, a policy or a function counts from its own commit, though the stream says nothing of it.

use serde_json::{Value, json};

use super::app::App;
use super::viewer::Viewer;
use crate::support::eventually;

const TABLE: &str = "CREATE TABLE notes (id int PRIMARY KEY, team int, body text)";

/// Each is kept in another way.
const QUERIES: [&str; 4] = [
    "SELECT id, body FROM notes",
    "SELECT body FROM notes ORDER BY id DESC LIMIT 2",
    "SELECT string_agg(body, ',' ORDER BY id) AS bodies FROM notes",
    "SELECT b.body FROM notes a JOIN notes b ON b.id >= a.id",
];

/// Members may read the notes of team 1.
const AS_AT_FIRST: &str = "DELETE FROM notes;
    INSERT INTO notes VALUES (1, 1, 'open'), (2, 2, 'deleted secret'), (3, 2, 'edited secret');
    CREATE OR REPLACE FUNCTION may_read(team int) RETURNS bool LANGUAGE sql SECURITY DEFINER AS 'SELECT team = 1';
    ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
    DROP POLICY IF EXISTS readable ON notes; DROP POLICY IF EXISTS other ON notes;
    CREATE POLICY readable ON notes TO member USING (may_read(team));
    GRANT SELECT ON notes TO member; GRANT EXECUTE ON FUNCTION may_read TO PUBLIC; ALTER ROLE member NOBYPASSRLS";

/// Each with whether PostgreSQL then denies the queries.
const NARROWINGS: [(&str, bool); 7] = [
    ("REVOKE SELECT ON notes FROM member", true),
    (
        "REVOKE SELECT ON notes FROM member; GRANT SELECT (id) ON notes TO member",
        true,
    ),
    ("REVOKE EXECUTE ON FUNCTION may_read FROM PUBLIC", true),
    ("ALTER POLICY readable ON notes USING (team = 3)", false),
    ("DROP POLICY readable ON notes", false),
    ("CREATE POLICY other ON notes AS RESTRICTIVE USING (team <> 1)", false),
    (
        "CREATE OR REPLACE FUNCTION may_read(team int) RETURNS bool LANGUAGE sql AS 'SELECT team = 3'",
        false,
    ),
];

const WIDENINGS: [&str; 5] = [
    "ALTER POLICY readable ON notes USING (true)",
    "CREATE POLICY other ON notes USING (team = 2)",
    "CREATE OR REPLACE FUNCTION may_read(team int) RETURNS bool LANGUAGE sql AS 'SELECT team > 0'",
    "ALTER TABLE notes DISABLE ROW LEVEL SECURITY",
    "ALTER ROLE member BYPASSRLS",
];

/// What is going on while the commits are made.
#[derive(Clone, Copy, Debug)]
enum Meanwhile {
    Listening,
    /// The daemon then finds them all in the stream at once.
    DaemonFrozen,
    DaemonDown,
    ClientAway,
}

/// Commits each statement by itself. Gives the user once her results are current, with all that she was sent since.
async fn through(app: &mut App, meanwhile: Meanwhile, statements: &[&str]) -> Viewer {
    app.database.run(AS_AT_FIRST);
    let mut viewer = app.member(1).await;
    viewer.catch_up().await;
    for query in QUERIES {
        viewer.hold(query).await;
    }
    assert_eq!(viewer.results[0].answer(), Ok(vec![json!({ "id": 1, "body": "open" })]));

    let commits: String = statements.iter().map(|sql| format!("BEGIN; {sql}; COMMIT;")).collect();
    match meanwhile {
        Meanwhile::Listening => _ = app.database.run(&commits),
        Meanwhile::DaemonFrozen => {
            app.daemon.freeze().await;
            app.database.run(&commits);
            app.daemon.signal("CONT");
        }
        Meanwhile::DaemonDown => {
            viewer.disconnect();
            app.daemon.kill();
            eventually("the slot is let go", async || {
                !app.database.slots("active").contains('t')
            })
            .await;
            app.database.run(&commits);
            app.daemon.restart().await;
            viewer.connect(&app.daemon).await;
        }
        Meanwhile::ClientAway => {
            viewer.disconnect();
            app.database.run(&commits);
            app.member(2).await.catch_up().await;
            viewer.connect(&app.daemon).await;
        }
    }
    viewer.catch_up().await;
    viewer
}

fn assert_no_secret(viewer: &Viewer, case: &str) {
    for live in &viewer.results {
        let received = json!([live.changes, live.interruptions]).to_string();
        assert!(!received.contains("secret"), "Permitted: {case}: {received}");
        assert_eq!(live.fault, None, "{case}");
    }
}

fn sorted_notes(viewer: &Viewer) -> Value {
    let mut rows = viewer.results[0].answer().unwrap();
    rows.sort_by_key(|row| row["id"].as_i64());
    rows.iter().map(|row| row["body"].clone()).collect()
}

async fn check_narrowings(app: &mut App, meanwhile: Meanwhile) {
    for (narrowing, is_denied) in NARROWINGS {
        let case = format!("{narrowing}, {meanwhile:?}");
        let statements = [
            "INSERT INTO notes VALUES (4, 1, 'before')",
            narrowing,
            "INSERT INTO notes VALUES (5, 1, 'new secret')",
            "UPDATE notes SET body = 'later secret' WHERE id = 1",
        ];
        let mut viewer = through(app, meanwhile, &statements).await;
        viewer.retry().await;
        viewer.catch_up().await;
        assert_no_secret(&viewer, &case);
        if is_denied {
            for live in &viewer.results {
                let refusal = live.answer().expect_err(&case);
                assert!(refusal.message.contains("permission denied"), "{case}: {refusal:?}");
            }
        } else {
            assert_eq!(sorted_notes(&viewer), json!([]), "{case}");
        }
    }
}

async fn check_widenings(app: &mut App, meanwhile: Meanwhile) {
    for widening in WIDENINGS {
        let case = format!("{widening}, {meanwhile:?}");
        let statements = [
            "INSERT INTO notes VALUES (4, 2, 'passing secret')",
            "DELETE FROM notes WHERE id IN (2, 4)",
            "UPDATE notes SET body = 'edited' WHERE id = 3",
            widening,
            "INSERT INTO notes VALUES (5, 2, 'after')",
        ];
        let viewer = through(app, meanwhile, &statements).await;
        assert_no_secret(&viewer, &case);
        assert_eq!(sorted_notes(&viewer), json!(["open", "edited", "after"]), "{case}");
    }
}

const ALL: [Meanwhile; 4] = [
    Meanwhile::Listening,
    Meanwhile::DaemonFrozen,
    Meanwhile::DaemonDown,
    Meanwhile::ClientAway,
];

#[tokio::test]
async fn no_commit_after_a_narrowing_is_delivered_under_the_old_rights() {
    let mut app = App::start(TABLE).await;
    for meanwhile in ALL {
        check_narrowings(&mut app, meanwhile).await;
    }
}

#[tokio::test]
async fn a_widening_reveals_nothing_that_was_gone_before_it() {
    let mut app = App::start(TABLE).await;
    for meanwhile in ALL {
        check_widenings(&mut app, meanwhile).await;
    }
}

#[tokio::test]
async fn a_view_that_gains_or_loses_its_order_is_sent_afresh() {
    let schema = "CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items SELECT generate_series(1, 5);
        CREATE VIEW listed AS SELECT id FROM items; GRANT SELECT ON listed TO member";
    let app = App::start(schema).await;
    let mut member = app.member(1).await;
    member.hold("SELECT id FROM listed").await;
    for (added, order) in [(6, "ORDER BY id DESC"), (7, ""), (8, "ORDER BY id DESC")] {
        app.database.run(&format!(
            "CREATE OR REPLACE VIEW listed AS SELECT id FROM items {order}; INSERT INTO items VALUES ({added})"
        ));
        member.catch_up().await;
        let live = &mut member.results[0];
        assert_eq!(std::mem::take(&mut live.interruptions).len(), 1);
        assert_eq!(live.fault, None);
        let mut rows = live.answer().unwrap();
        if order.is_empty() {
            rows.sort_by_key(|row| std::cmp::Reverse(row["id"].as_u64()));
        }
        let expected: Vec<Value> = (1..=added).rev().map(|id| json!({ "id": id })).collect();
        assert_eq!(rows, expected);
    }
}
