//! A row that a policy hides makes no expression of the user's fail, and no error quotes it.

use serde_json::{Value, json};

use super::app::App;
use super::viewer::Answer;

/// Every expression below fails on the hidden rows, and on no other. Each table is hidden in another way.
const SCHEMA: &str = "CREATE TABLE members (who uuid, team int, PRIMARY KEY (who, team));
    INSERT INTO members VALUES (person(1), 1);
    CREATE FUNCTION is_member(wanted int) RETURNS bool LANGUAGE sql SECURITY DEFINER
        AS 'SELECT EXISTS (SELECT FROM members WHERE who = auth.uid() AND team = wanted)';
    CREATE FUNCTION checked(code text) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
        IF length(code) > 3 THEN RAISE EXCEPTION 'bad code %', code; END IF;
        RETURN true;
    END $$;

    CREATE TABLE plain (id int PRIMARY KEY, team int, n int, code text);
    CREATE INDEX ON plain (n);
    INSERT INTO plain VALUES (1, 1, 1, '1'), (2, 2, 0, 'secret');
    CREATE TABLE joined (LIKE plain INCLUDING ALL); INSERT INTO joined TABLE plain;
    CREATE TABLE called (LIKE plain INCLUDING ALL); INSERT INTO called TABLE plain;
    CREATE TABLE base (LIKE plain INCLUDING ALL); INSERT INTO base TABLE plain;
    ALTER TABLE plain ENABLE ROW LEVEL SECURITY;
    ALTER TABLE joined ENABLE ROW LEVEL SECURITY;
    ALTER TABLE called ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON plain USING (team = 1);
    CREATE POLICY own ON joined USING (EXISTS (SELECT FROM members WHERE who = auth.uid() AND members.team = joined.team));
    CREATE POLICY own ON called USING (is_member(team));
    CREATE VIEW barrier WITH (security_barrier) AS SELECT base.* FROM base JOIN members USING (team) WHERE who = auth.uid();
    GRANT SELECT ON members, plain, joined, called, barrier TO member";

const RELATIONS: [&str; 4] = ["plain", "joined", "called", "barrier"];

/// Each gives the row `{id: 1}`. `@` stands for the relation.
const QUERIES: [&str; 13] = [
    "SELECT id FROM @ WHERE 1 / n = 1",
    "SELECT id FROM @ WHERE code::int = 1",
    "SELECT id FROM @ WHERE checked(code)",
    "SELECT id FROM @ WHERE id IN (1, 2, 3) AND code::int > 0",
    "SELECT id FROM @ ORDER BY code::int LIMIT 1",
    "SELECT id FROM @ ORDER BY n, 1 / n LIMIT 1",
    "SELECT sum(1 / n) AS id FROM @",
    "SELECT code::int AS id FROM @ GROUP BY 1",
    "SELECT a.id FROM @ a JOIN @ b ON b.id = a.code::int",
    "SELECT a.id FROM @ a LEFT JOIN @ b ON b.code::int = a.id",
    "SELECT team AS id FROM members WHERE team IN (SELECT code::int FROM @)",
    "SELECT id FROM (SELECT id, 1 / n AS share FROM @ UNION ALL SELECT 9, 0) both_kinds WHERE share = 1",
    "SELECT id FROM @ a WHERE (SELECT 1 FROM generate_series(a.n, 1)) = 1",
];

fn write_all(app: &App, statement: &str) {
    let tables = ["plain", "joined", "called", "base"];
    app.database
        .run(&tables.map(|table| statement.replace('@', table)).join(";"));
}

#[tokio::test]
async fn an_expression_that_would_fail_only_on_hidden_rows_succeeds() {
    let app = App::start(SCHEMA).await;
    let mut viewer = app.member(1).await;
    let queries = RELATIONS
        .map(|relation| QUERIES.map(|query| query.replace('@', relation)))
        .concat();
    let expected: Answer = Ok(vec![json!({ "id": 1 })]);
    for query in &queries {
        assert_eq!(viewer.once(query, &[]).await, expected, "{query}");
        viewer.hold(query).await;
    }
    for write in [
        "INSERT INTO @ VALUES (3, 2, 0, 'another secret')",
        "UPDATE @ SET code = 'changed secret' WHERE id = 2",
        "DELETE FROM @ WHERE id = 3",
    ] {
        write_all(&app, write);
        viewer.catch_up().await;
        for (query, live) in queries.iter().zip(&viewer.results) {
            assert_eq!(live.answer(), expected, "{query} after {write}");
        }
    }

    // The commit that spoils the row also hides it.
    app.database.run(
        "DELETE FROM members; UPDATE joined SET n = 0, code = 'secret'; UPDATE called SET n = 0, code = 'secret';
        UPDATE base SET n = 0, code = 'secret'; UPDATE plain SET team = 2, n = 0, code = 'secret'",
    );
    viewer.catch_up().await;
    for (query, live) in queries.iter().zip(&viewer.results) {
        assert_eq!(live.interruptions, [] as [Value; 0], "{query}");
        assert_ne!(live.answer(), expected, "{query}");
    }
}

#[tokio::test]
async fn an_error_on_a_visible_row_ends_the_subscription_and_quotes_only_that_row() {
    let app = App::start(SCHEMA).await;
    let mut viewer = app.member(1).await;
    let queries = RELATIONS.map(|relation| format!("SELECT id FROM {relation} WHERE code::int > 0"));
    for query in &queries {
        viewer.hold(query).await;
    }
    write_all(&app, "INSERT INTO @ VALUES (3, 2, 0, 'secret'), (4, 1, 1, 'visible')");
    viewer.catch_up().await;
    for (place, query) in queries.iter().enumerate() {
        let live = viewer.results[place].answer().expect_err(query);
        let once = viewer.once(query, &[]).await.expect_err(query);
        assert_eq!([&live.code, &once.code], ["FAILED", "22P02"], "{query}");
        for message in [live.message, once.message] {
            assert!(
                message.contains("visible") && !message.contains("secret"),
                "{query}: {message}"
            );
        }
    }
}
