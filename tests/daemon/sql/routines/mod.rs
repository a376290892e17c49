//! The database's own functions give PostgreSQL's rows or its SQLSTATE: guards, handlers, many branches and domains.

use super::listed::assert_answers_as_postgres;

const SCHEMA: &str = include_str!("schema.sql");
const QUERIES: &str = include_str!("queries.sql");

const WRITES: &str = "UPDATE members SET level = 2 WHERE team = 2;
    DELETE FROM members WHERE team = 1;
    INSERT INTO members VALUES (person(2), 3, 3);
    UPDATE notes SET code = '50' WHERE id = 2;
    INSERT INTO notes VALUES (6, 3, '-', NULL)";

#[tokio::test]
async fn functions_answer_as_in_postgres() {
    assert_answers_as_postgres(SCHEMA, QUERIES, WRITES).await;
}
