//! Clauses that the seeded test does not write, and the grants that each part of a query needs.

use super::listed::assert_answers_as_postgres;

const SCHEMA: &str = include_str!("schema.sql");

#[tokio::test]
async fn grants_are_checked_and_reported_as_in_postgres() {
    let changes = "GRANT auditor TO member; GRANT SELECT ON vault TO auditor; UPDATE sales SET amount = 9 WHERE id = 1";
    assert_answers_as_postgres(SCHEMA, include_str!("grants.sql"), changes).await;
}

#[tokio::test]
async fn grouping_sets_and_ordered_sets_answer_as_in_postgres() {
    let writes = "UPDATE sales SET region = 'south', amount = 7 WHERE id = 1;
        DELETE FROM sales WHERE region = 'west';
        INSERT INTO sales VALUES (8, 'east', NULL, 100, '3 days', person(2))";
    assert_answers_as_postgres(SCHEMA, include_str!("grouping.sql"), writes).await;
}
